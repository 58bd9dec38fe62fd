//! The sorts of instruction, and the parts of one, that the rules speak of.

use crate::Chip;
use crate::alu::register_field;
use crate::check::registers::{self, FIRST_HARDWARE_REGISTER, FIRST_SGPR, MODE, SCC, sgprs};
use crate::decode::{EXEC, Encoding, FIRST_AGPR, Form, Instruction, M0, Place, Trait, VCC};
use crate::exec::{Current, Shape, Step, Wave};
use std::ops::Range;

/// A bit for each sort. An instruction may be of several.
pub(super) type Sorts = u32;

pub(super) const SALU: Sorts = 1 << 0;
pub(super) const SETREG: Sorts = 1 << 1;
pub(super) const GETREG: Sorts = 1 << 2;
/// `s_movrel`, and LDS accesses whose address is in M0. A buffer load into LDS is none: AMD's kernels do not wait for it.
pub(super) const INDEXED_BY_M0: Sorts = 1 << 3;
pub(super) const LDS: Sorts = 1 << 4;
pub(super) const VMEM: Sorts = 1 << 5;
/// A store of over 8 bytes a lane, unless an SGPR is its buffer offset.
pub(super) const WIDE_STORE: Sorts = 1 << 6;
pub(super) const DOT: Sorts = 1 << 7;
pub(super) const TRANSCENDENTAL: Sorts = 1 << 8;
/// Vector arithmetic other than those two and the matrix instructions.
pub(super) const PLAIN: Sorts = 1 << 9;
pub(super) const DPP: Sorts = 1 << 10;
pub(super) const DIV_FMAS: Sorts = 1 << 11;
pub(super) const READLANE: Sorts = 1 << 12;
pub(super) const WRITELANE: Sorts = 1 << 13;
pub(super) const PERMLANE: Sorts = 1 << 14;
/// Its result is moved to a byte or a half of its register.
pub(super) const SHIFTS_RESULT: Sorts = 1 << 15;
pub(super) const AGPR_READ: Sorts = 1 << 16;
pub(super) const AGPR_WRITE: Sorts = 1 << 17;
/// A matrix instruction on fewer than 32 bits, or on xf32.
pub(super) const XDL: Sorts = 1 << 18;
pub(super) const SGEMM: Sorts = 1 << 19;
pub(super) const DGEMM_4X4: Sorts = 1 << 20;
pub(super) const DGEMM_16X16: Sorts = 1 << 21;
pub(super) const SETVSKIP: Sorts = 1 << 22;

pub(super) const MEMORY: Sorts = LDS | VMEM;
pub(super) const VALU: Sorts = DOT | TRANSCENDENTAL | PLAIN;
pub(super) const DGEMM: Sorts = DGEMM_4X4 | DGEMM_16X16;
pub(super) const MATRIX: Sorts = XDL | SGEMM | DGEMM;

/// How the mnemonics of some sorts start.
const MNEMONICS: [(Sorts, &[&str]); 12] = [
    (SETVSKIP, &["s_setvskip"]),
    (SETREG, &["s_setreg"]),
    (GETREG, &["s_getreg"]),
    (INDEXED_BY_M0, &["s_movrel", "ds_read_addtid", "ds_write_addtid"]),
    (DOT, &["v_dot"]),
    (TRANSCENDENTAL, &["v_exp_", "v_log_", "v_rcp_", "v_rsq_", "v_sqrt_", "v_sin_", "v_cos_"]),
    (DIV_FMAS, &["v_div_fmas"]),
    (READLANE, &["v_readlane", "v_readfirstlane"]),
    (WRITELANE, &["v_writelane"]),
    (PERMLANE, &["v_permlane"]),
    (AGPR_READ, &["v_accvgpr_read"]),
    (AGPR_WRITE, &["v_accvgpr_write"]),
];

/// How the mnemonics start of the conversions whose result is one byte, which two bits of `op_sel` choose.
const WRITE_A_BYTE: [&str; 6] = [
    "v_cvt_sr_fp8",
    "v_cvt_sr_bf8",
    "v_cvt_scalef32_sr_fp8",
    "v_cvt_scalef32_sr_bf8",
    "v_cvt_scalef32_pk_fp4",
    "v_cvt_scalef32_sr_pk_fp4",
];

/// Some of an instruction's registers.
#[derive(Clone, Copy)]
pub(super) enum Part {
    /// The VGPRs and AGPRs that it writes.
    Result,
    /// The VGPRs alone.
    VgprResult,
    /// The SGPRs that it writes, VCC, EXEC and M0 among them.
    ScalarResult,
    /// All that it reads.
    Sources,
    /// Its sources, less a carry or a selector.
    Constants,
    /// One source, by its place.
    Source(usize),
    /// What a product multiplies, with its scales or its sparse indices.
    Factors,
    /// What a product is added to.
    Addend,
    /// VCC or EXEC, where a source says whether it is zero.
    TestedMasks,
    /// The one that `s_setreg` or `s_getreg` names.
    HardwareRegister,
    /// MODE, if the field that `s_setreg` names has VSKIP in it.
    Vskip,
    // These four are used without being named.
    Mode,
    Vcc,
    Exec,
    M0,
}

pub(super) struct Sorted<'a> {
    current: Current<'a>,
    pub sorts: Sorts,
    /// Of four cycles each. All but matrix instructions count as the shortest of those, which takes two.
    pub passes: u8,
}

impl<'a> Sorted<'a> {
    pub fn of(index: usize, step: &'a Step, chip: Chip) -> Option<Sorted<'a>> {
        let instruction = step.instruction.as_ref()?;
        let (sorts, passes) = matrix_sort(instruction, chip).unwrap_or_else(|| (sorts(instruction), 2));
        Some(Sorted { current: Current { index, step, instruction }, sorts, passes })
    }

    pub fn name(&self) -> &'static str {
        self.current.instruction.name()
    }

    pub fn result(&self) -> Range<usize> {
        registers::of(&self.current.instruction.dst)
    }

    pub fn addend(&self) -> Range<usize> {
        let Instruction { opcode, src, .. } = self.current.instruction;
        if opcode.is(Trait::ReadsDst) { self.result() } else { registers::of(&src[2]) }
    }

    pub fn registers(&self, part: Part) -> Vec<Range<usize>> {
        let instruction @ Instruction { opcode, src, .. } = self.current.instruction;
        let written =
            |file: Range<usize>| registers::written(instruction).into_iter().filter(move |it| file.contains(&it.start));
        let sources_but = |left_out: Option<usize>| {
            (0..src.len()).filter(|&slot| Some(slot) != left_out).map(|slot| registers::of(&src[slot])).collect()
        };
        let tested = |place: Place| match place {
            Place::VccIsZero => Some(sgprs(VCC, 2)),
            Place::ExecIsZero => Some(sgprs(EXEC, 2)),
            _ => None,
        };
        let one = |registers| Vec::from([registers]);
        match part {
            Part::Result => written(0..FIRST_SGPR).collect(),
            Part::VgprResult => written(0..FIRST_AGPR.into()).collect(),
            Part::ScalarResult => written(FIRST_SGPR..SCC).collect(),
            Part::Sources => registers::read(self.current).into(),
            Part::Constants => sources_but(opcode.is(Trait::CarryIn).then_some(2)),
            Part::Source(slot) => one(registers::of(&src[slot])),
            Part::Factors => sources_but((!opcode.is(Trait::ReadsDst)).then_some(2)),
            Part::Addend => one(self.addend()),
            Part::TestedMasks => src.iter().filter_map(|source| tested(source.place)).collect(),
            Part::HardwareRegister => {
                let register = FIRST_HARDWARE_REGISTER + (instruction.immediate & 63) as usize;
                one(register..register + 1)
            }
            Part::Vskip => {
                let sets_it = register_field(instruction).1 & Wave::SKIPS_VECTORS != 0;
                if sets_it { self.registers(Part::HardwareRegister) } else { Vec::new() }
            }
            Part::Mode => one(MODE..MODE + 1),
            Part::Vcc => one(sgprs(VCC, 2)),
            Part::Exec => one(sgprs(EXEC, 2)),
            Part::M0 => one(sgprs(M0, 1)),
        }
    }
}

fn sorts(instruction: &Instruction) -> Sorts {
    use Encoding::*;
    let Instruction { opcode, form, src, modifiers, flags, .. } = instruction;
    let when = |holds: bool, sort: Sorts| if holds { sort } else { 0 };
    let is_named = |starts: &[&str]| starts.iter().any(|start| opcode.name.starts_with(start));
    let named = MNEMONICS.iter().fold(0, |sorts, (sort, starts)| sorts | when(is_named(starts), *sort));
    named
        | match opcode.encoding {
            Sop1 | Sop2 | Sopk | Sopc => SALU,
            Sopp | Smem => 0,
            Ds => LDS,
            Flat | Global | Scratch | Mubuf | Mtbuf => {
                let is_wide = src[1].ty.dwords > 2 && !matches!(src[3].place, Place::Scalar(_));
                VMEM | when(is_wide, WIDE_STORE) | when(flags.lds && opcode.encoding != Mubuf, INDEXED_BY_M0)
            }
            Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Vopd => {
                let shifts = match form {
                    Form::Sdwa(sdwa) => sdwa.dst_select != 6,
                    _ => modifiers.op_sel & if is_named(&WRITE_A_BYTE) { 12 } else { 8 } != 0,
                };
                when(named & VALU == 0, PLAIN) | when(matches!(form, Form::Dpp(_)), DPP) | when(shifts, SHIFTS_RESULT)
            }
        }
}

/// A matrix instruction's sort and passes.
pub(super) fn matrix_sort(instruction: &Instruction, chip: Chip) -> Option<(Sorts, u8)> {
    let (Shape { size, .. }, rest) = Shape::parse(instruction.name())?;
    let sort = match rest.rsplit('_').next()? {
        "f64" if size == 4 => DGEMM_4X4,
        "f64" => DGEMM_16X16,
        "f32" => SGEMM,
        _ => XDL,
    };
    let has_one_block = 64 * usize::from(instruction.dst.ty.dwords) == size * size;
    let is_deep_in_bytes = instruction.src[..2].iter().any(|factor| factor.ty.dwords == 8) && rest.ends_with("f8f6f4");
    let is_quick = chip.isa().has_quick_products && sort == XDL && has_one_block && !is_deep_in_bytes;
    Some((sort, size as u8 / if is_quick { 4 } else { 2 }))
}
