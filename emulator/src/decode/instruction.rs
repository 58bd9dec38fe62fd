//! A decoded instruction.

use super::table::{Number, Opcode, Type};

/// Numbers of the scalar registers that have names. M0 has CDNA's on every chip.
pub(crate) const VCC: u16 = 106;
pub(crate) const M0: u16 = 124;
pub(crate) const EXEC: u16 = 126;
/// AGPRs are numbered after the VGPRs.
pub(crate) const FIRST_AGPR: u16 = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Place {
    #[default]
    None,
    Scalar(u16),
    Vector(u16),
    /// RDNA's scalar register that reads as zero and drops what is written.
    Null,
    /// A constant that has a code of its own, with its value in the operand's type.
    Inline {
        code: u16,
        value: u64,
    },
    /// A constant that follows the instruction.
    Literal {
        word: u32,
        value: u64,
    },
    VccIsZero,
    ExecIsZero,
    Scc,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Operand {
    pub place: Place,
    pub ty: Type,
}

impl Operand {
    pub fn exists(&self) -> bool {
        self.place != Place::None
    }

    /// The first register of a vector operand.
    pub fn vector_index(&self) -> Option<usize> {
        match self.place {
            Place::Vector(index) => Some(index.into()),
            _ => None,
        }
    }

    /// The value of an inline floating-point constant, in full precision.
    pub fn float_constant(&self) -> Option<f64> {
        match self.place {
            Place::Inline { code: code @ 240.., .. } => Some(FLOAT_CONSTANTS[usize::from(code - 240)]),
            _ => None,
        }
    }

    pub(super) fn scalar(index: u32, ty: Type) -> Option<Operand> {
        let place = if ty.dwords == 0 { Place::None } else { Place::Scalar(index as u16) };
        (ty.dwords == 0 || index + u32::from(ty.dwords) <= 128).then_some(Operand { place, ty })
    }

    pub(super) fn vector(index: u32, agpr: bool, ty: Type) -> Option<Operand> {
        let place =
            if ty.dwords == 0 { Place::None } else { Place::Vector(index as u16 + u16::from(agpr) * FIRST_AGPR) };
        (index + u32::from(ty.dwords) <= 256).then_some(Operand { place, ty })
    }

    pub(super) fn literal(word: u32, ty: Type) -> Operand {
        let value = match ty.number {
            Number::F64 => u64::from(word) << 32,
            Number::I64 => word as i32 as u64,
            _ => word.into(),
        };
        Operand { place: Place::Literal { word, value }, ty }
    }

    /// The operand that a source field names, unless it is the literal.
    pub(super) fn source(code: u32, ty: Type) -> Option<Operand> {
        use crate::memory::map::{LDS_APERTURE, SCRATCH_APERTURE};
        let inline = |value| Place::Inline { code: code as u16, value };
        let place = match code {
            _ if ty.dwords == 0 => Place::None,
            0..=127 => return Operand::scalar(code, ty),
            128..=192 => inline(u64::from(code - 128)),
            193..=208 => inline((192 - i64::from(code)) as u64),
            235 => inline(LDS_APERTURE),
            236 => inline(LDS_APERTURE | 0xffff_ffff),
            237 => inline(SCRATCH_APERTURE),
            238 => inline(SCRATCH_APERTURE | 0xffff_ffff),
            240..=248 => inline(float_constant(code, ty)),
            251 => Place::VccIsZero,
            252 => Place::ExecIsZero,
            253 => Place::Scc,
            256.. => return Operand::vector(code - 256, false, ty),
            _ => return None,
        };
        Some(Operand { place, ty })
    }
}

/// The values of codes 240 to 248. The last is 1/(2 pi), as the hardware rounds it.
pub(super) const FLOAT_CONSTANTS: [f64; 9] =
    [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, f64::from_bits(0x3fc4_5f30_6dc9_c882)];

fn float_constant(code: u32, ty: Type) -> u64 {
    let value = FLOAT_CONSTANTS[code as usize - 240];
    match ty.number {
        Number::F16 => half::f16::from_f64(value).to_bits().into(),
        Number::Bf16 => ((value as f32).to_bits() >> 16).into(),
        Number::F64 => value.to_bits(),
        _ if ty.dwords == 2 && !ty.packed => value.to_bits(),
        _ => (value as f32).to_bits().into(),
    }
}

/// Which of an opcode's encodings was used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Form {
    #[default]
    Native,
    /// The VOP3 form of a VOP1, VOP2 or VOPC opcode.
    Long,
    Sdwa(Sdwa),
    Dpp(Dpp),
    /// DPP in the VOP3 or VOP3P form.
    LongDpp(Dpp),
    /// An MFMA with a prefix that names block scales, which are the fourth and fifth sources.
    Scaled,
}

impl Form {
    pub fn dpp(self) -> Option<Dpp> {
        match self {
            Form::Dpp(dpp) | Form::LongDpp(dpp) => Some(dpp),
            _ => None,
        }
    }
}

/// Selects are 0 to 3 for a byte, 4 and 5 for a half, and 6 for the dword.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sdwa {
    pub src_select: [u8; 2],
    pub sign_extend: [bool; 2],
    pub dst_select: u8,
    /// The result's other bits are zeroed (0), sign-extended (1) or kept (2).
    pub dst_unused: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dpp {
    pub pattern: Pattern,
    pub row_mask: u8,
    pub bank_mask: u8,
    /// A lane with no source reads zero instead of being skipped.
    pub bound_control: bool,
    /// A lane that is off is a source like any other.
    pub fetches_inactive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    /// The code of a move within rows of sixteen lanes, or on CDNA across them.
    Control(u16),
    /// DPP8: three bits for each lane of eight, which name its source among them.
    Selects(u32),
}

/// Masks have a bit for each source; bit 3 of `op_sel` is for the result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Modifiers {
    pub abs: u8,
    pub neg: u8,
    pub neg_hi: u8,
    pub op_sel: u8,
    pub op_sel_hi: u8,
    pub clamp: bool,
    pub omod: u8,
    pub cbsz: u8,
    pub abid: u8,
    pub blgp: u8,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MemoryFlags {
    /// Spelled `sc0` from gfx942 on. On an atomic it asks for the old value.
    pub glc: bool,
    /// Spelled `nt` from gfx942 on.
    pub slc: bool,
    /// Spelled `sc1` from gfx942 on.
    pub scc: bool,
    pub dlc: bool,
    /// gfx12 has these two in place of cache bits. `glc`, `slc` and `scc` then hold what gfx942's would for them.
    pub hint: u8,
    pub scope: u8,
    /// There is an offset register, or for a scalar access an immediate offset.
    pub offen: bool,
    pub idxen: bool,
    /// The load goes straight into LDS.
    pub lds: bool,
    pub gds: bool,
    /// A typed buffer access's format, or the kind of an `s_atc_probe`.
    pub format: u8,
}

/// The sources of a memory instruction are its address, its data, its scalar base or descriptor (for `ds_`, the
/// second data) and its scalar offset.
#[derive(Clone, Debug)]
pub(crate) struct Instruction {
    pub opcode: &'static Opcode,
    pub form: Form,
    pub bytes: u8,
    pub dst: Operand,
    /// The lane mask that an opcode with a carry writes.
    pub carry: Operand,
    pub src: [Operand; 5],
    /// An offset, a 16-bit constant (sign-extended), or the truth table of `v_bitop3`.
    pub immediate: i32,
    pub modifiers: Modifiers,
    pub flags: MemoryFlags,
    /// The two instructions of a VOPD. Their results are then `dst` and `carry`, and `src` is empty.
    pub halves: Option<Box<[Instruction; 2]>>,
}

impl Instruction {
    pub fn name(&self) -> &'static str {
        self.opcode.name
    }

    /// The two halves of a VOPD, or else the instruction itself.
    pub fn parts(&self) -> &[Instruction] {
        self.halves.as_deref().map_or(std::slice::from_ref(self), |halves| halves)
    }

    /// Where a direct branch or call at `address` goes.
    pub fn branch_target(&self, address: u64) -> Option<u64> {
        let name = self.name();
        let direct =
            name == "s_branch" || name == "s_call_b64" || name.starts_with("s_cbranch") && !self.src[0].exists();
        direct.then(|| (address + 4).wrapping_add_signed(4 * i64::from(self.immediate)))
    }

    /// The `vmcnt`, `expcnt` and `lgkmcnt` of an `s_waitcnt`.
    pub fn wait_counts(&self) -> [u32; 3] {
        let bits = self.immediate as u32;
        if self.opcode.is_rdna {
            return [bits >> 10 & 63, bits & 7, bits >> 4 & 63];
        }
        [bits & 15 | (bits >> 14 & 3) << 4, bits >> 4 & 7, bits >> 8 & 15]
    }
}
