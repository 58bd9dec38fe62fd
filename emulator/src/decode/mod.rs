//! Turns machine code into [`Instruction`]s, and those into assembly text.

mod instruction;
mod memory;
mod scalar;
mod table;
mod text;
mod vector;
mod words;

pub(crate) use instruction::*;
pub(crate) use table::{Encoding, Number, Opcode, Trait, Type};

use crate::Chip;

/// Decodes the instruction at the start of `words`, if the chip has it.
pub(crate) fn decode(chip: Chip, words: &[u32]) -> Option<Instruction> {
    let decoder = Decoder { chip, words };
    let word = *words.first()?;
    match word >> 26 {
        0..=0x1f => decoder.short_vector(),
        0x20..=0x2f => decoder.scalar(),
        0x30 => decoder.smem(),
        0x34 if word >> 23 == 0x1a7 => decoder.vop3p(),
        0x34 => decoder.vop3(),
        0x36 => decoder.ds(),
        0x37 => decoder.flat(),
        0x38 => decoder.buffer(Encoding::Mubuf),
        0x3a => decoder.buffer(Encoding::Mtbuf),
        _ => None,
    }
}

#[derive(Clone, Copy)]
struct Decoder<'a> {
    chip: Chip,
    words: &'a [u32],
}

impl Decoder<'_> {
    /// `len` bits from bit `from` of the instruction's first 64.
    fn field(self, from: u32, len: u32) -> u32 {
        self.words.get(from as usize / 32).map_or(0, |word| word >> (from % 32) & ((1 << len) - 1))
    }

    fn bit(self, at: u32) -> bool {
        self.field(at, 1) == 1
    }

    /// An instruction of `bytes` bytes with no operands yet.
    fn start(self, encoding: Encoding, number: u32, bytes: u8) -> Option<Instruction> {
        let opcode = Opcode::find(self.chip, encoding, number)?;
        (self.words.len() * 4 >= bytes.into()).then(|| Instruction {
            opcode,
            form: Form::Native,
            bytes,
            dst: Operand::default(),
            carry: Operand::default(),
            src: Default::default(),
            immediate: 0,
            modifiers: Modifiers::default(),
            flags: MemoryFlags::default(),
        })
    }

    /// Sets a source of a four-byte instruction, which grows if the source is a literal.
    fn short_source(self, instruction: &mut Instruction, slot: usize, code: u32, ty: Type) -> Option<()> {
        instruction.src[slot] = if code == LITERAL && ty.dwords > 0 {
            instruction.bytes = 8;
            Operand::literal(*self.words.get(1)?, ty)
        } else {
            Operand::source(code, ty)?
        };
        Some(())
    }
}

/// The source code that stands for the word after the instruction.
const LITERAL: u32 = 255;
