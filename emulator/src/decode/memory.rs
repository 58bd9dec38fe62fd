//! CDNA's memory encodings, and every chip's for LDS.

use super::{Decoder, Encoding, Instruction, MemoryFlags, Operand, Type};
use crate::chip::Family;

/// The scalar address field's code for no register.
const OFF: u32 = 0x7f;

impl Decoder<'_> {
    /// Whether the bit that puts data in AGPRs is set, on a chip that has it.
    fn data_in_agprs(self, bit: u32) -> bool {
        self.chip.isa().unified_registers && self.bit(bit)
    }

    /// Sets the result, which an atomic has only if it asks for the old value, and a load into LDS never has.
    pub(super) fn loaded(self, instruction: &mut Instruction, index: u32) -> Option<()> {
        if !instruction.flags.lds && (instruction.flags.glc || !instruction.name().contains("atomic")) {
            instruction.dst = Operand::vector(index, self.data_in_agprs(55), instruction.opcode.dst)?;
        }
        Some(())
    }

    pub(super) fn smem(self) -> Option<Instruction> {
        let mut instruction = self.start(Encoding::Smem, self.field(18, 8), 8)?;
        let opcode = instruction.opcode;
        let (glc, offen, format) = (self.bit(16), self.bit(17), self.field(6, 7) as u8);
        instruction.flags = MemoryFlags { glc, offen, format, ..MemoryFlags::default() };
        if self.bit(16) || !opcode.name.contains("atomic") {
            instruction.dst = Operand::scalar(self.field(6, 7), opcode.dst)?;
        }
        instruction.src[1] = Operand::scalar(self.field(6, 7), opcode.src[1])?;
        instruction.src[2] = Operand::scalar(2 * self.field(0, 6), opcode.src[0])?;
        if opcode.src[0].dwords > 0 {
            let (has_immediate, has_register) = (self.bit(17), self.bit(14));
            if has_immediate {
                instruction.immediate = self.signed_field(32, 21);
            }
            if has_register || !has_immediate {
                instruction.src[3] = Operand::scalar(self.field(if has_register { 57 } else { 32 }, 7), Type::bits(1))?;
            }
        }
        Some(instruction)
    }

    pub(super) fn ds(self) -> Option<Instruction> {
        let shift = u32::from(self.chip.is_rdna());
        let mut instruction = self.start(Encoding::Ds, self.field(17 + shift, 8), 8)?;
        let (opcode, agprs) = (instruction.opcode, self.data_in_agprs(25));
        instruction.immediate = self.field(0, 16) as i32;
        instruction.flags.gds = self.chip.family() != Family::Gfx12 && self.bit(16 + shift);
        instruction.dst = Operand::vector(self.field(56, 8), agprs, opcode.dst)?;
        for (slot, ty) in opcode.src.into_iter().enumerate() {
            instruction.src[slot] = Operand::vector(
                self.field(32 + 8 * slot as u32, 8),
                agprs && (slot > 0 || opcode.name.contains("gws")),
                ty,
            )?;
        }
        Some(instruction)
    }

    pub(super) fn flat(self) -> Option<Instruction> {
        let encoding = *[Encoding::Flat, Encoding::Scratch, Encoding::Global].get(self.field(14, 2) as usize)?;
        let mut instruction = self.start(encoding, self.field(18, 7), 8)?;
        let opcode = instruction.opcode;
        let modern = self.chip.isa().has_scopes;
        instruction.flags = MemoryFlags {
            glc: self.bit(16),
            slc: self.bit(17),
            scc: self.chip.isa().has_scc_bit && self.bit(25),
            lds: if modern { opcode.name.contains("_lds_") } else { self.bit(13) },
            ..MemoryFlags::default()
        };
        instruction.immediate =
            if encoding == Encoding::Flat { self.field(0, 12) as i32 } else { self.signed_field(0, 13) };
        let has_base = encoding != Encoding::Flat && self.field(48, 7) != OFF;
        let (vector_dwords, scalar_dwords) = match encoding {
            Encoding::Scratch => (u8::from(if modern { self.bit(13) } else { !has_base }), u8::from(has_base)),
            _ if has_base => (1, 2),
            _ => (2, 0),
        };
        instruction.src[0] = Operand::vector(self.field(32, 8), false, Type::bits(vector_dwords))?;
        instruction.src[1] = Operand::vector(self.field(40, 8), self.data_in_agprs(55), opcode.src[1])?;
        instruction.src[2] = Operand::scalar(self.field(48, 7), Type::bits(scalar_dwords))?;
        self.loaded(&mut instruction, self.field(56, 8))?;
        Some(instruction)
    }

    pub(super) fn buffer(self, encoding: Encoding) -> Option<Instruction> {
        let typed = encoding == Encoding::Mtbuf;
        let mut instruction = self.start(encoding, if typed { self.field(15, 4) } else { self.field(18, 7) }, 8)?;
        let opcode = instruction.opcode;
        instruction.immediate = self.field(0, 12) as i32;
        instruction.flags = MemoryFlags {
            offen: self.bit(12),
            idxen: self.bit(13),
            glc: self.bit(14),
            scc: self.chip.isa().has_scc_bit && self.bit(if typed { 53 } else { 15 }),
            lds: !typed && self.bit(16),
            slc: self.bit(if typed { 54 } else { 17 }),
            format: if typed { self.field(19, 7) as u8 } else { 0 },
            ..MemoryFlags::default()
        };
        if opcode.src[0].dwords > 0 || instruction.flags.lds {
            instruction.src[0] =
                Operand::vector(self.field(32, 8), false, Type::bits(self.field(12, 2).count_ones() as u8))?;
            instruction.src[1] = Operand::vector(self.field(40, 8), self.data_in_agprs(55), opcode.src[1])?;
            instruction.src[2] = Operand::scalar(4 * self.field(48, 5), Type::bits(4))?;
            instruction.src[3] = Operand::source(self.field(56, 8), Type::bits(1))?;
            self.loaded(&mut instruction, self.field(40, 8))?;
        }
        Some(instruction)
    }
}
