//! One instruction at a time, for tools that have machine code and no kernel.

use crate::Chip;
use crate::decode::decode;
use crate::exec::Action;

/// An instruction, as [`disassemble`] reads it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Disassembly {
    /// Its assembly, spelled as LLVM spells it.
    pub text: String,
    /// Its length.
    pub bytes: usize,
    /// Whether the emulator runs it.
    pub is_supported: bool,
}

/// Reads the instruction at the start of `code`, if `chip` has such an instruction.
///
/// ```
/// use wavetile_emulator::{Chip, disassemble};
///
/// let instruction = disassemble(Chip::Gfx942, &[0x01, 0x05, 0x00, 0x02]).unwrap();
/// assert_eq!(instruction.text, "v_add_f32_e32 v0, v1, v2");
/// ```
pub fn disassemble(chip: Chip, code: &[u8]) -> Option<Disassembly> {
    let words: Vec<_> = code.as_chunks().0.iter().take(4).map(|&word| u32::from_le_bytes(word)).collect();
    let instruction = decode(chip, &words)?;
    let is_supported = !matches!(Action::bind(&instruction, chip), Action::Unsupported);
    Some(Disassembly { text: instruction.text(chip), bytes: instruction.bytes.into(), is_supported })
}
