//! The vector ALU and matrix encodings.

use super::{
    Decoder, Dpp, Encoding, Form, Instruction, LITERAL, Modifiers, Number, Operand, Pattern, Place, Sdwa, Trait, Type,
    VCC,
};

/// Codes of the first source that say that a word with its modifiers follows.
const DPP8: u32 = 233;
const DPP8_OF_INACTIVE: u32 = 234;
const SDWA: u32 = 249;
const DPP: u32 = 250;
/// The VOP3P opcode of the prefix that gives an MFMA its block scales.
const LOAD_SCALE: u32 = 0x2c;

impl Decoder<'_> {
    fn is_dpp(self, code: u32) -> bool {
        code == DPP || self.chip.is_rdna() && matches!(code, DPP8 | DPP8_OF_INACTIVE)
    }

    /// VOP1, VOP2 and VOPC, with their SDWA and DPP forms.
    pub(super) fn short_vector(self) -> Option<Instruction> {
        let (encoding, number) = match self.field(25, 6) {
            0x3f => (Encoding::Vop1, self.field(9, 8)),
            0x3e => (Encoding::Vopc, self.field(17, 8)),
            number => (Encoding::Vop2, number),
        };
        let code = self.field(0, 9);
        let is_sdwa = code == SDWA && !self.chip.is_rdna();
        let mut instruction = self.start(encoding, number, if is_sdwa || self.is_dpp(code) { 8 } else { 4 })?;
        let opcode = instruction.opcode;
        let vcc = Operand::scalar(VCC.into(), opcode.mask())?;
        instruction.dst =
            self.result(&instruction, if encoding == Encoding::Vopc { VCC.into() } else { self.field(17, 8) })?;
        instruction.src[1] = Operand::vector(self.field(9, 8), false, opcode.src[1])?;
        if opcode.is(Trait::CarryOut) {
            instruction.carry = vcc;
        }
        if opcode.is(Trait::CarryIn) {
            instruction.src[2] = vcc;
        }
        if is_sdwa {
            self.sdwa(&mut instruction)?;
        } else if self.is_dpp(code) {
            instruction.form = Form::Dpp(self.dpp(&mut instruction, code, 32)?);
            if code == DPP {
                let pair = |first: u32| (self.field(first, 1) | self.field(first + 2, 1) << 1) as u8;
                (instruction.modifiers.neg, instruction.modifiers.abs) = (pair(52), pair(53));
            }
        } else if opcode.is(Trait::AgprSrc) {
            instruction.src[0] = Operand::vector(code.checked_sub(256)?, true, opcode.src[0])?;
        } else {
            self.set_source(&mut instruction, 1, 0, code, opcode.src[0])?;
        }
        self.set_constant(&mut instruction, 1)?;
        if self.chip.is_rdna() {
            instruction.select_halves();
            instruction.repeat_constants();
        }
        Some(instruction)
    }

    fn result(self, instruction: &Instruction, index: u32) -> Option<Operand> {
        let opcode = instruction.opcode;
        if opcode.is(Trait::ScalarDst) || opcode.is(Trait::Compare) {
            self.register(index, opcode.dst)
        } else {
            Operand::vector(index, opcode.is(Trait::AgprDst), opcode.dst)
        }
    }

    fn sdwa(self, instruction: &mut Instruction) -> Option<()> {
        let opcode = instruction.opcode;
        let code = |index: u32, is_scalar: bool| if is_scalar { index } else { index + 256 };
        instruction.src[0] = Operand::source(code(self.field(32, 8), self.bit(55)), opcode.src[0])?;
        instruction.src[1] = Operand::source(code(self.field(9, 8), self.bit(63)), opcode.src[1])?;
        let pair = |first: u32| (self.field(first, 1) | self.field(first + 8, 1) << 1) as u8;
        instruction.modifiers = Modifiers { neg: pair(52), abs: pair(53), ..Modifiers::default() };
        let mut sdwa = Sdwa {
            src_select: [self.field(48, 3) as u8, self.field(56, 3) as u8],
            sign_extend: [self.bit(51), self.bit(59)],
            dst_select: 6,
            dst_unused: 0,
        };
        if opcode.is(Trait::Compare) {
            if self.bit(47) {
                instruction.dst = Operand::scalar(self.field(40, 7), opcode.mask())?;
            }
        } else {
            // The conversions from fp8 have no result select, and leave those bits zero.
            if !opcode.name.ends_with("_fp8") && !opcode.name.ends_with("_bf8") {
                (sdwa.dst_select, sdwa.dst_unused) = (self.field(40, 3) as u8, self.field(43, 2) as u8);
            }
            (instruction.modifiers.clamp, instruction.modifiers.omod) = (self.bit(45), self.field(46, 2) as u8);
        }
        instruction.form = Form::Sdwa(sdwa);
        (!sdwa.src_select.contains(&7) && sdwa.dst_select != 7 && sdwa.dst_unused != 3).then_some(())
    }

    /// Reads the word at bit `first`, which `code` has announced, and sets the first source from it.
    fn dpp(self, instruction: &mut Instruction, code: u32, first: u32) -> Option<Dpp> {
        self.words.get(first as usize / 32)?;
        instruction.src[0] = Operand::vector(self.field(first, 8), false, instruction.opcode.src[0])?;
        Some(match code {
            DPP => Dpp {
                pattern: Pattern::Control(self.field(first + 8, 9) as u16),
                fetches_inactive: self.chip.is_rdna() && self.bit(first + 18),
                bound_control: self.bit(first + 19),
                bank_mask: self.field(first + 24, 4) as u8,
                row_mask: self.field(first + 28, 4) as u8,
            },
            _ => Dpp {
                pattern: Pattern::Selects(self.field(first + 8, 24)),
                fetches_inactive: code == DPP8_OF_INACTIVE,
                bound_control: true,
                bank_mask: 15,
                row_mask: 15,
            },
        })
    }

    /// On RDNA a literal or a word for DPP may follow.
    fn long_sources(self, instruction: &mut Instruction) -> Option<()> {
        for (slot, mut ty) in instruction.opcode.src.into_iter().enumerate() {
            if slot == 2 && instruction.opcode.is(Trait::CarryIn) {
                ty = instruction.opcode.mask();
            }
            match self.field(32 + 9 * slot as u32, 9) {
                code if !self.chip.is_rdna() => instruction.src[slot] = Operand::source(code, ty)?,
                code if slot == 0 && self.is_dpp(code) => {
                    (instruction.form, instruction.bytes) = (Form::LongDpp(self.dpp(instruction, code, 64)?), 12);
                }
                LITERAL if ty.dwords > 0 && instruction.form.dpp().is_some() => return None,
                code => self.set_source(instruction, 2, slot, code, ty)?,
            }
        }
        if self.chip.is_rdna() {
            instruction.repeat_constants();
        }
        Some(())
    }

    pub(super) fn vop3(self) -> Option<Instruction> {
        let first_vop1 = if self.chip.is_rdna() { 0x180 } else { 0x140 };
        let (encoding, number) = match self.field(16, 10) {
            number @ ..0x100 => (Encoding::Vopc, number),
            number if number < first_vop1 => (Encoding::Vop2, number - 0x100),
            number if number < first_vop1 + 0x80 => (Encoding::Vop1, number - first_vop1),
            number => (Encoding::Vop3, number),
        };
        let mut instruction = self.start(encoding, number, 8)?;
        let opcode = instruction.opcode;
        if opcode.is(Trait::Literal) || opcode.is(Trait::LiteralFactor) || opcode.is(Trait::AgprSrc) {
            return None;
        }
        if encoding != Encoding::Vop3 {
            instruction.form = Form::Long;
        }
        instruction.dst = self.result(&instruction, self.field(0, 8))?;
        self.long_sources(&mut instruction)?;
        if opcode.is(Trait::CarryIn) && instruction.src[2].vector_index().is_some() {
            return None;
        }
        let modifiers = &mut instruction.modifiers;
        (modifiers.clamp, modifiers.omod, modifiers.neg) =
            (self.bit(15), self.field(59, 2) as u8, self.field(61, 3) as u8);
        if opcode.is(Trait::CarryOut) {
            instruction.carry = self.register(self.field(8, 7), opcode.mask())?;
        } else {
            (modifiers.abs, modifiers.op_sel) = (self.field(8, 3) as u8, self.field(11, 4) as u8);
        }
        if self.chip.is_rdna() && matches!(opcode.name, "v_cvt_f32_fp8" | "v_cvt_f32_bf8") {
            // The two bits that choose the byte are in the other order than CDNA's.
            modifiers.op_sel = modifiers.op_sel >> 1 & 1 | modifiers.op_sel << 1 & 2;
        }
        if opcode.name.starts_with("v_bitop3") {
            instruction.immediate = (modifiers.neg | modifiers.abs << 3 | modifiers.omod << 6).into();
            (modifiers.neg, modifiers.abs, modifiers.omod) = (0, 0, 0);
        }
        Some(instruction)
    }

    pub(super) fn vop3p(self) -> Option<Instruction> {
        if self.chip.isa().has_scaled_matrix && self.field(16, 7) == LOAD_SCALE {
            return self.scaled_matrix();
        }
        let mut instruction = self.start(Encoding::Vop3p, self.field(16, 7), 8)?;
        let opcode = instruction.opcode;
        if opcode.is(Trait::Matrix) && !self.chip.is_rdna() {
            return self.matrix(instruction);
        }
        instruction.dst = self.result(&instruction, self.field(0, 8))?;
        self.long_sources(&mut instruction)?;
        if opcode.is(Trait::AgprSrc) {
            instruction.src[0] = Operand::vector(self.field(32, 9).checked_sub(256)?, true, opcode.src[0])?;
        }
        if opcode.is(Trait::AgprSrc) || opcode.is(Trait::AgprDst) {
            return Some(instruction);
        }
        let modifiers = &mut instruction.modifiers;
        *modifiers = self.packed_modifiers();
        if opcode.is(Trait::Mix) {
            modifiers.abs = std::mem::take(&mut modifiers.neg_hi);
        }
        Some(instruction)
    }

    fn packed_modifiers(self) -> Modifiers {
        Modifiers {
            neg_hi: self.field(8, 3) as u8,
            op_sel: self.field(11, 3) as u8,
            op_sel_hi: (self.field(59, 2) | self.field(14, 1) << 2) as u8,
            clamp: self.bit(15),
            neg: self.field(61, 3) as u8,
            ..Modifiers::default()
        }
    }

    fn matrix(self, mut instruction: Instruction) -> Option<Instruction> {
        let opcode = instruction.opcode;
        let (cbsz, abid, blgp) = (self.field(8, 3) as u8, self.field(11, 4) as u8, self.field(61, 3) as u8);
        instruction.modifiers = Modifiers { cbsz, abid, blgp, ..Modifiers::default() };
        let accumulates_in_agprs = !self.chip.isa().unified_registers || self.bit(15);
        instruction.dst = Operand::vector(self.field(0, 8), accumulates_in_agprs, opcode.dst)?;
        let in_agprs = [self.bit(59), self.bit(60), accumulates_in_agprs && !opcode.is(Trait::ReadsDst)];
        for (slot, mut ty) in opcode.src.into_iter().enumerate() {
            if slot < 2 && opcode.name.ends_with("f8f6f4") {
                ty.dwords = *[8, 8, 6, 6, 4].get(usize::from([cbsz, blgp][slot]))?;
            }
            instruction.src[slot] = match self.field(32 + 9 * slot as u32, 9) {
                code @ 256.. => Operand::vector(code - 256, in_agprs[slot], ty)?,
                code @ 128.. => Operand::source(code, ty)?,
                _ => return None,
            };
        }
        Some(instruction)
    }

    fn scaled_matrix(self) -> Option<Instruction> {
        let rest = Decoder { words: self.words.get(2..)?, ..self };
        let instruction = rest.start(Encoding::Vop3p, rest.field(16, 7), 8)?;
        if rest.field(23, 9) != 0x1a7 || !instruction.name().ends_with("f8f6f4") {
            return None;
        }
        let mut instruction = rest.matrix(instruction)?;
        instruction.src[3] = Operand::source(self.field(32, 9), Type::bits(1))?;
        instruction.src[4] = Operand::source(self.field(41, 9), Type::bits(1))?;
        let selects = self.packed_modifiers();
        (instruction.modifiers.op_sel, instruction.modifiers.op_sel_hi) = (selects.op_sel & 3, selects.op_sel_hi & 3);
        (instruction.form, instruction.bytes, instruction.modifiers.abid) = (Form::Scaled, 16, 0);
        Some(instruction)
    }
}

impl Instruction {
    /// In RDNA's short forms, the top bit of a 16-bit operand's VGPR stands for `op_sel`.
    fn select_halves(&mut self) {
        for (slot, operand) in self.src[..3].iter_mut().chain([&mut self.dst]).enumerate() {
            if let (Place::Vector(index @ 128..), true) = (operand.place, operand.ty.is_half()) {
                operand.place = Place::Vector(index - 128);
                self.modifiers.op_sel |= 1 << slot;
            }
        }
    }

    /// RDNA puts an inline constant in both halves of a pair that has no `op_sel`, and of any pair of bf16.
    pub(super) fn repeat_constants(&mut self) {
        let has_selects = self.opcode.encoding == Encoding::Vop3p;
        for Operand { place, ty } in &mut self.src {
            if let (Place::Inline { value, .. }, true) =
                (place, ty.packed && (!has_selects || ty.number == Number::Bf16))
            {
                *value = (*value & 0xffff) * 0x1_0001;
            }
        }
    }
}
