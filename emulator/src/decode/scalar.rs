//! The scalar ALU and control encodings.

use super::{Decoder, Encoding, Instruction, LITERAL, Trait, Type};

impl Decoder<'_> {
    pub(super) fn scalar(self) -> Option<Instruction> {
        let (encoding, number) = match self.field(23, 7) {
            0x7f => (Encoding::Sopp, self.field(16, 7)),
            0x7e => (Encoding::Sopc, self.field(16, 7)),
            0x7d => (Encoding::Sop1, self.field(8, 8)),
            0x60.. => (Encoding::Sopk, self.field(23, 5)),
            number => (Encoding::Sop2, number),
        };
        let mut instruction = self.start(encoding, number, 4)?;
        let opcode = instruction.opcode;
        instruction.dst = self.register(self.field(16, 7), opcode.dst)?;
        if matches!(encoding, Encoding::Sopp | Encoding::Sopk) {
            instruction.immediate = (self.field(0, 16) as i16).into();
            instruction.src[0] = self.register(self.field(16, 7), opcode.src[0])?;
            if opcode.is(Trait::Literal) {
                self.set_source(&mut instruction, 1, 0, LITERAL, Type::bits(1))?;
            }
        } else {
            self.set_source(&mut instruction, 1, 0, self.field(0, 8), opcode.src[0])?;
            self.set_source(&mut instruction, 1, 1, self.field(8, 8), opcode.src[1])?;
            self.set_constant(&mut instruction, 1)?;
            match opcode.spelling {
                "s_set_gpr_idx_on" => instruction.immediate = self.field(8, 8) as i32,
                "s_sendmsg_rtn_b32" | "s_sendmsg_rtn_b64" => instruction.immediate = self.field(0, 8) as i32,
                "s_cvt_hi_f32_f16" => instruction.modifiers.op_sel = 1,
                _ => {}
            }
        }
        Some(instruction)
    }
}
