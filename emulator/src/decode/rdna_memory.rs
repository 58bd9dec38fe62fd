//! The memory encodings of gfx11 and gfx12, but for LDS.

use super::{Decoder, Encoding, Instruction, MemoryFlags, NULL, Operand, Type};
use crate::chip::Family;

/// The first bits of the fields of a flat, global or scratch instruction.
struct FlatFields {
    bytes: u8,
    segment: u32,
    /// This and the offset have their widths too.
    opcode: (u32, u32),
    offset: (u32, u32),
    address: u32,
    data: u32,
    base: u32,
    result: u32,
    /// A scratch access has an address register.
    has_address: u32,
}

#[rustfmt::skip]
const FLAT_11: FlatFields = FlatFields {
    bytes: 8, segment: 16, opcode: (18, 7), offset: (0, 13),
    address: 32, data: 40, base: 48, result: 56, has_address: 55,
};
#[rustfmt::skip]
const FLAT_12: FlatFields = FlatFields {
    bytes: 12, segment: 24, opcode: (14, 8), offset: (72, 24),
    address: 64, data: 55, base: 0, result: 32, has_address: 49,
};

impl Decoder<'_> {
    fn is_gfx12(self) -> bool {
        self.chip.family() == Family::Gfx12
    }

    /// gfx12's flags, from its temporal hint and its scope.
    fn policy(self, instruction: &Instruction, hint: u32, scope: u32) -> MemoryFlags {
        const NON_TEMPORAL: u32 = 1;
        let is_atomic = instruction.name().contains("atomic");
        MemoryFlags {
            glc: if is_atomic { hint } else { scope } & 1 == 1,
            slc: !is_atomic && hint == NON_TEMPORAL && scope == 0,
            scc: scope >= 2,
            hint: hint as u8,
            scope: scope as u8,
            ..MemoryFlags::default()
        }
    }

    /// The flags of a vector access. gfx11 has `slc` at a bit that depends on the encoding.
    fn cache_flags(self, instruction: &Instruction, slc: u32) -> MemoryFlags {
        match self.is_gfx12() {
            true => self.policy(instruction, self.field(52, 3), self.field(50, 2)),
            false => MemoryFlags { dlc: self.bit(13), glc: self.bit(14), slc: self.bit(slc), ..MemoryFlags::default() },
        }
    }

    pub(super) fn rdna_smem(self) -> Option<Instruction> {
        let number = if self.is_gfx12() { self.field(13, 6) } else { self.field(18, 8) };
        let mut instruction = self.start(Encoding::Smem, number, 8)?;
        let opcode = instruction.opcode;
        instruction.flags = match self.is_gfx12() {
            true => self.policy(&instruction, self.field(23, 2), self.field(21, 2)),
            false => MemoryFlags { dlc: self.bit(13), glc: self.bit(14), ..MemoryFlags::default() },
        };
        instruction.flags.format = self.field(6, 7) as u8;
        instruction.dst = self.register(self.field(6, 7), opcode.dst)?;
        instruction.src[2] = self.register(2 * self.field(0, 6), opcode.src[0])?;
        if !opcode.name.ends_with("_inv") {
            instruction.immediate = self.signed_field(32, if self.is_gfx12() { 24 } else { 21 });
            instruction.src[3] = self.register(self.field(57, 7), Type::bits(1))?;
        }
        Some(instruction)
    }

    pub(super) fn rdna_flat(self) -> Option<Instruction> {
        let at = if self.is_gfx12() { FLAT_12 } else { FLAT_11 };
        let encoding = *[Encoding::Flat, Encoding::Scratch, Encoding::Global].get(self.field(at.segment, 2) as usize)?;
        let mut instruction = self.start(encoding, self.field(at.opcode.0, at.opcode.1), at.bytes)?;
        let opcode = instruction.opcode;
        instruction.flags = self.cache_flags(&instruction, 15);
        if opcode.dst.dwords + opcode.src[1].dwords == 0 {
            return Some(instruction);
        }
        instruction.immediate = match encoding {
            Encoding::Flat if !self.is_gfx12() => self.field(at.offset.0, at.offset.1) as i32,
            _ => self.signed_field(at.offset.0, at.offset.1),
        };
        let has_base = encoding != Encoding::Flat && self.field(at.base, 7) != NULL;
        let (vector_dwords, scalar_dwords) = match encoding {
            Encoding::Scratch => (u8::from(self.bit(at.has_address)), u8::from(has_base)),
            _ if has_base => (1, 2),
            _ => (2, 0),
        };
        let address = Type::bits(vector_dwords.min(opcode.src[0].dwords));
        instruction.src[0] = Operand::vector(self.field(at.address, 8), false, address)?;
        instruction.src[1] = Operand::vector(self.field(at.data, 8), false, opcode.src[1])?;
        instruction.src[2] = self.register(self.field(at.base, 7), Type::bits(scalar_dwords))?;
        self.loaded(&mut instruction, self.field(at.result, 8))?;
        Some(instruction)
    }

    pub(super) fn rdna_buffer(self) -> Option<Instruction> {
        let pick = |gfx11: u32, gfx12: u32| if self.is_gfx12() { gfx12 } else { gfx11 };
        let mut instruction = self.start(Encoding::Mubuf, self.field(pick(18, 14), 8), pick(8, 12) as u8)?;
        let opcode = instruction.opcode;
        if opcode.src[0].dwords == 0 {
            return Some(instruction);
        }
        // It would return a status in one more register, which only textures need.
        if self.bit(pick(53, 22)) {
            return None;
        }
        let (offen, idxen, data) = (self.bit(pick(54, 62)), self.bit(pick(55, 63)), self.field(pick(40, 32), 8));
        instruction.flags = MemoryFlags { offen, idxen, ..self.cache_flags(&instruction, 12) };
        instruction.immediate = if self.is_gfx12() { self.signed_field(72, 24) } else { self.field(0, 12) as i32 };
        let address = Type::bits(u8::from(offen) + u8::from(idxen));
        instruction.src[0] = Operand::vector(self.field(pick(32, 64), 8), false, address)?;
        instruction.src[1] = Operand::vector(data, false, opcode.src[1])?;
        instruction.src[2] = self.register(pick(4 * self.field(48, 5), self.field(41, 7)), Type::bits(4))?;
        instruction.src[3] = self.source(pick(self.field(56, 8), self.field(0, 7)), Type::bits(1))?;
        self.loaded(&mut instruction, data)?;
        Some(instruction)
    }
}
