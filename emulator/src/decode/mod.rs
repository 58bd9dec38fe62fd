//! Turns machine code into [`Instruction`]s, and those into assembly text.

mod dual;
mod instruction;
mod memory;
mod rdna_memory;
mod rdna_words;
mod scalar;
mod table;
mod text;
mod vector;
mod words;

pub(crate) use instruction::*;
pub(crate) use table::{Encoding, Number, Opcode, Trait, Type};

use crate::Chip;
use crate::chip::Family;

/// Decodes the instruction at the start of `words`, if the chip has it.
pub(crate) fn decode(chip: Chip, words: &[u32]) -> Option<Instruction> {
    let decoder = Decoder { chip, words };
    let word = *words.first()?;
    match (word >> 26, chip.family()) {
        (0..=0x1f, _) => decoder.short_vector(),
        (0x20..=0x2f, _) => decoder.scalar(),
        (0x36, _) => decoder.ds(),
        (0x30, Family::Cdna) => decoder.smem(),
        (0x34, Family::Cdna) if word >> 23 == 0x1a7 => decoder.vop3p(),
        (0x34, Family::Cdna) => decoder.vop3(),
        (0x37, Family::Cdna) => decoder.flat(),
        (0x38, Family::Cdna) => decoder.buffer(Encoding::Mubuf),
        (0x3a, Family::Cdna) => decoder.buffer(Encoding::Mtbuf),
        (_, Family::Cdna) => None,
        (0x32, _) => decoder.dual(),
        (0x33, _) if word >> 24 == 0xcc => decoder.vop3p(),
        (0x35, _) => decoder.vop3(),
        (0x3d, _) => decoder.rdna_smem(),
        (0x37, Family::Gfx11) | (0x3b, Family::Gfx12) => decoder.rdna_flat(),
        (0x38, Family::Gfx11) | (0x31, Family::Gfx12) => decoder.rdna_buffer(),
        _ => None,
    }
}

#[derive(Clone, Copy)]
struct Decoder<'a> {
    chip: Chip,
    words: &'a [u32],
}

impl Decoder<'_> {
    /// `len` bits from bit `from` of the instruction, all in one of its words.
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
            halves: None,
        })
    }

    fn signed_field(self, from: u32, len: u32) -> i32 {
        (self.field(from, len) << (32 - len)) as i32 >> (32 - len)
    }

    /// The scalar register with this code.
    fn register(self, code: u32, ty: Type) -> Option<Operand> {
        match code {
            NULL if self.chip.is_rdna() && ty.dwords > 0 => Some(Operand { place: Place::Null, ty }),
            125 if self.chip.is_rdna() => Operand::scalar(M0.into(), ty),
            _ => Operand::scalar(code, ty),
        }
    }

    /// The operand that a source field names, unless it is the literal.
    fn source(self, code: u32, ty: Type) -> Option<Operand> {
        if code < 128 { self.register(code, ty) } else { Operand::source(code, ty) }
    }

    /// Sets a source of an instruction of so many words, which grows if the source is a literal.
    fn set_source(self, instruction: &mut Instruction, words: u8, slot: usize, code: u32, ty: Type) -> Option<()> {
        instruction.src[slot] = if code == LITERAL && ty.dwords > 0 {
            instruction.bytes = 4 * words + 4;
            Operand::literal(*self.words.get(usize::from(words))?, ty)
        } else {
            self.source(code, ty)?
        };
        Some(())
    }

    /// Adds the constant of `fmaak` or `fmamk`, which follows an instruction of so many words.
    fn set_constant(self, instruction: &mut Instruction, words: u8) -> Option<()> {
        let opcode = instruction.opcode;
        if opcode.is(Trait::Literal) || opcode.is(Trait::LiteralFactor) {
            self.set_source(instruction, words, 2, LITERAL, opcode.src[2])?;
        }
        if opcode.is(Trait::LiteralFactor) {
            instruction.src.swap(1, 2);
        }
        Some(())
    }
}

/// The source code that stands for the word after the instruction.
const LITERAL: u32 = 255;
/// RDNA's code for [`Place::Null`], which CDNA has for M0.
const NULL: u32 = 124;
