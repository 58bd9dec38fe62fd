//! VOPD: two vector instructions in one, which RDNA runs side by side.

use super::{Decoder, Encoding, Instruction, Operand, Trait, VCC};

impl Decoder<'_> {
    pub(super) fn dual(self) -> Option<Instruction> {
        // One result is in an even register, and the other in an odd one.
        let first_result = self.field(56, 8);
        let x = self.dual_half(self.field(22, 4), first_result, 0)?;
        let y = self.dual_half(self.field(17, 5), self.field(49, 7) << 1 | !first_result & 1, 32)?;
        let mut both = self.start(Encoding::Vopd, self.field(22, 4), x.bytes.max(y.bytes))?;
        (both.dst, both.carry) = (x.dst, y.dst);
        both.halves = Some(Box::new([x, y]));
        Some(both)
    }

    /// Its sources' fields start at bit `first`.
    fn dual_half(self, number: u32, result: u32, first: u32) -> Option<Instruction> {
        let mut half = self.start(Encoding::Vopd, number, 8)?;
        let opcode = half.opcode;
        half.dst = Operand::vector(result, false, opcode.dst)?;
        self.set_source(&mut half, 2, 0, self.field(first, 9), opcode.src[0])?;
        half.src[1] = Operand::vector(self.field(first + 9, 8), false, opcode.src[1])?;
        if opcode.is(Trait::CarryIn) {
            half.src[2] = Operand::scalar(VCC.into(), opcode.mask())?;
        }
        self.set_constant(&mut half, 2)?;
        half.repeat_constants();
        Some(half)
    }
}
