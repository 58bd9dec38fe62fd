//! The scalar ALU.

use super::mode::Mode;
use crate::decode::{EXEC, Encoding, Instruction, M0, Trait};
use crate::exec::Wave;
use crate::memory::map::{LDS_APERTURE, SCRATCH_APERTURE};

/// An instruction's inputs. Sources are zero-extended from their width.
#[derive(Clone, Copy)]
pub(crate) struct In {
    a: u64,
    b: u64,
    /// The old value of the result.
    d: u64,
    scc: bool,
    /// The width of the result, or of `a` if there is none.
    bits: u32,
}

impl In {
    fn signed(self) -> (i64, i64) {
        ((self.a as i32).into(), (self.b as i32).into())
    }

    /// `b` as a bit position.
    fn shift(self) -> u32 {
        self.b as u32 & (self.bits - 1)
    }

    fn sign_extended(self) -> i64 {
        if self.bits == 32 { self.signed().0 } else { self.a as i64 }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum ScalarOp {
    /// SCC, if the opcode writes it, says whether the result is not zero.
    Value(fn(In) -> u64),
    /// The result and SCC.
    Flagged(fn(In) -> (u64, bool)),
    /// Reads or writes a hardware register, or MODE and M0.
    Control(fn(&Instruction, &mut Wave)),
}

/// Numbers of hardware registers.
const MODE: i32 = 1;
const TRAP_STATUS: i32 = 3;
const HARDWARE_ID: i32 = 4;
const MEMORY_BASES: i32 = 15;
const DIE_ID: i32 = 20;

impl ScalarOp {
    pub fn bind(instruction: &Instruction) -> Option<ScalarOp> {
        let name = instruction.name().strip_prefix("s_")?;
        if instruction.opcode.is(Trait::WritesExec) {
            return logic(name.split('_').next()?).map(ScalarOp::Value);
        }
        (value(name).map(ScalarOp::Value)).or_else(|| flagged(name).map(ScalarOp::Flagged)).or_else(|| {
            let control = if instruction.opcode.is_rdna { rdna_control } else { control };
            control(name, instruction.immediate & 63).map(ScalarOp::Control)
        })
    }

    pub fn run(self, instruction: &Instruction, wave: &mut Wave) {
        let (opcode, dst) = (instruction.opcode, &instruction.dst);
        let bits = 32 * u32::from(if dst.exists() { dst.ty.dwords } else { opcode.src[0].dwords }.max(1));
        let (a, b) = (wave.scalar(&instruction.src[0]), wave.scalar(&instruction.src[1]));
        let mut input = In { a, b, d: wave.scalar(dst), scc: wave.scc, bits };
        if opcode.encoding == Encoding::Sopk {
            input.b = (instruction.immediate as u32 & if opcode.name.ends_with("u32") { 0xffff } else { !0 }).into();
        }
        if opcode.is(Trait::WritesExec) {
            input.b = wave.exec();
        }
        let (mut result, scc) = match self {
            ScalarOp::Value(rule) => {
                let result = rule(input) & u64::MAX >> (64 - bits);
                (result, result != 0)
            }
            ScalarOp::Flagged(rule) => rule(input),
            ScalarOp::Control(rule) => return rule(instruction, wave),
        };
        if opcode.is(Trait::WritesExec) {
            wave.set_pair(EXEC, result);
            if opcode.name.contains("saveexec") {
                result = input.b;
            }
        }
        wave.set_scalar(dst, result);
        if opcode.is(Trait::WritesScc) {
            wave.scc = scc;
        }
    }
}

/// The first bit and the mask of the field that `s_getreg` or `s_setreg` names.
pub(crate) fn register_field(instruction: &Instruction) -> (i32, u32) {
    let (offset, size) = (instruction.immediate >> 6 & 31, (instruction.immediate >> 11 & 31) + 1);
    (offset, (((1u64 << size) - 1) << offset) as u32)
}

fn set_m0(wave: &mut Wave, mask: u32, bits: u32) {
    let m0 = &mut wave.sgprs[usize::from(M0)];
    *m0 = *m0 & !mask | bits & mask;
}

fn control(name: &str, register: i32) -> Option<fn(&Instruction, &mut Wave)> {
    Some(match (name, register) {
        ("getreg_b32", MODE | TRAP_STATUS | HARDWARE_ID | MEMORY_BASES | DIE_ID) => |it, wave| {
            // No exception is recorded, and every workgroup runs on the first compute unit of the first die.
            let whole = match it.immediate & 63 {
                MODE => wave.mode,
                HARDWARE_ID => wave.number as u32,
                MEMORY_BASES => (LDS_APERTURE >> 32 | SCRATCH_APERTURE >> 48) as u32,
                _ => 0,
            };
            let (offset, field) = register_field(it);
            wave.set_scalar(&it.dst, ((whole & field) >> offset).into());
        },
        ("setreg_b32" | "setreg_imm32_b32", MODE) => |it, wave| {
            let (offset, field) = register_field(it);
            set_mode(wave, field, (wave.scalar(&it.src[0]) as u32) << offset);
        },
        ("setreg_b32" | "setreg_imm32_b32", TRAP_STATUS) => |_, _| {},
        ("setvskip", _) => |it, wave| {
            let is_set = wave.scalar(&it.src[0]) >> (wave.scalar(&it.src[1]) & 31) & 1 == 1;
            wave.mode = wave.mode & !Wave::SKIPS_VECTORS | if is_set { Wave::SKIPS_VECTORS } else { 0 };
        },
        ("set_gpr_idx_on", _) => |it, wave| {
            set_m0(wave, 0xf0ff, wave.scalar(&it.src[0]) as u32 & 255 | (it.immediate as u32) << 12);
            wave.mode |= Mode::INDEXING;
        },
        ("set_gpr_idx_idx", _) => |it, wave| set_m0(wave, 0xff, wave.scalar(&it.src[0]) as u32),
        ("set_gpr_idx_mode", _) => |it, wave| set_m0(wave, 0xf000, (it.immediate as u32) << 12),
        ("set_gpr_idx_off", _) => |_, wave| wave.mode &= !Mode::INDEXING,
        _ => return None,
    })
}

fn set_mode(wave: &mut Wave, field: u32, bits: u32) {
    wave.mode = wave.mode & !field | bits & field;
}

fn rdna_control(name: &str, register: i32) -> Option<fn(&Instruction, &mut Wave)> {
    /// gfx12's upper half of the count of cycles, and where the wave runs.
    const ZEROS: [i32; 3] = [30, 23, 24];
    /// gfx12's choice of who keeps dependent instructions apart, which changes no value.
    const SCHEDULING: i32 = 26;
    Some(match (name, register) {
        ("setreg_b32" | "setreg_imm32_b32", SCHEDULING) => |_, _| (),
        ("getreg_b32", MODE) => return control(name, register),
        ("getreg_b32", _) if ZEROS.contains(&register) => |it, wave| wave.set_scalar(&it.dst, 0),
        ("setreg_b32" | "setreg_imm32_b32", MODE) => |it, wave| {
            let (offset, field) = register_field(it);
            // RDNA has neither of these, and the bits have no effect on results.
            set_mode(wave, field & !(Mode::INDEXING | Wave::SKIPS_VECTORS), (wave.scalar(&it.src[0]) as u32) << offset);
        },
        ("round_mode", _) => |it, wave| set_mode(wave, 0x0f, it.immediate as u32),
        ("denorm_mode", _) => |it, wave| set_mode(wave, 0xf0, (it.immediate as u32) << 4),
        _ => return None,
    })
}

fn logic(stem: &str) -> Option<fn(In) -> u64> {
    Some(match stem {
        "and" => |x| x.a & x.b,
        "or" => |x| x.a | x.b,
        "xor" => |x| x.a ^ x.b,
        "andn1" => |x| !x.a & x.b,
        "andn2" => |x| x.a & !x.b,
        "orn1" => |x| !x.a | x.b,
        "orn2" => |x| x.a | !x.b,
        "nand" => |x| !(x.a & x.b),
        "nor" => |x| !(x.a | x.b),
        "xnor" => |x| !(x.a ^ x.b),
        "not" => |x| !x.a,
        _ => return None,
    })
}

/// A bit count, or -1 if it reached `width` without finding anything.
fn found(count: u32, width: u32) -> u64 {
    if count >= width { u64::MAX } else { count.into() }
}

fn extract(x: In, signed: bool) -> u64 {
    let width = (x.b as u32 >> 16 & 127).min(64);
    let value = if signed { (x.sign_extended() >> x.shift()) as u64 } else { x.a >> x.shift() };
    match width {
        0 => 0,
        _ if signed => ((value << (64 - width)) as i64 >> (64 - width)) as u64,
        _ => value << (64 - width) >> (64 - width),
    }
}

fn quads(value: u64) -> impl Iterator<Item = u32> {
    (0..16).filter(move |quad| value >> (4 * quad) & 15 != 0)
}

fn value(name: &str) -> Option<fn(In) -> u64> {
    Some(match name {
        "mov_b32" | "mov_b64" => |x| x.a,
        "movrels_b32" | "movrels_b64" | "movreld_b32" | "movreld_b64" => |x| x.a,
        "movk_i32" => |x| x.b,
        "cmov_b32" | "cmov_b64" => |x| if x.scc { x.a } else { x.d },
        "cmovk_i32" => |x| if x.scc { x.b } else { x.d },
        "cselect_b32" | "cselect_b64" => |x| if x.scc { x.a } else { x.b },
        "lshl_b32" | "lshl_b64" => |x| x.a << x.shift(),
        "lshr_b32" | "lshr_b64" => |x| x.a >> x.shift(),
        "ashr_i32" | "ashr_i64" => |x| (x.sign_extended() >> x.shift()) as u64,
        "bfm_b32" | "bfm_b64" => |x| ((1 << (x.a as u32 & (x.bits - 1))) - 1) << x.shift(),
        "bfe_u32" | "bfe_u64" => |x| extract(x, false),
        "bfe_i32" | "bfe_i64" => |x| extract(x, true),
        "mul_i32" => |x| x.a * x.b,
        "add_u64" => |x| x.a.wrapping_add(x.b),
        "sub_u64" => |x| x.a.wrapping_sub(x.b),
        "mul_u64" => |x| x.a.wrapping_mul(x.b),
        "mulk_i32" => |x| x.d * x.b,
        "mul_hi_u32" => |x| (x.a * x.b) >> 32,
        "mul_hi_i32" => |x| ((x.signed().0 * x.signed().1) >> 32) as u64,
        "abs_i32" => |x| x.signed().0.unsigned_abs(),
        "absdiff_i32" => |x| (x.a.wrapping_sub(x.b) as i32).unsigned_abs().into(),
        "pack_ll_b32_b16" => |x| x.a & 0xffff | x.b << 16,
        "pack_lh_b32_b16" => |x| x.a & 0xffff | x.b & 0xffff_0000,
        "pack_hl_b32_b16" => |x| x.a >> 16 | x.b << 16,
        "pack_hh_b32_b16" => |x| x.a >> 16 | x.b & 0xffff_0000,
        "brev_b32" | "brev_b64" => |x| x.a.reverse_bits() >> (64 - x.bits),
        "bcnt0_i32_b32" => |x| (x.a as u32).count_zeros().into(),
        "bcnt0_i32_b64" => |x| x.a.count_zeros().into(),
        "bcnt1_i32_b32" | "bcnt1_i32_b64" => |x| x.a.count_ones().into(),
        "ff0_i32_b32" => |x| found(x.a.trailing_ones(), 32),
        "ff0_i32_b64" => |x| found(x.a.trailing_ones(), 64),
        "ff1_i32_b32" | "ff1_i32_b64" => |x| found(x.a.trailing_zeros(), 64),
        "flbit_i32_b32" => |x| found((x.a as u32).leading_zeros(), 32),
        "flbit_i32_b64" => |x| found(x.a.leading_zeros(), 64),
        "flbit_i32" => |x| found((x.a as i32 ^ x.a as i32 >> 31).leading_zeros(), 32),
        "flbit_i32_i64" => |x| found((x.a as i64 ^ x.a as i64 >> 63).leading_zeros(), 64),
        "sext_i32_i8" => |x| x.a as i8 as u64,
        "sext_i32_i16" => |x| x.a as i16 as u64,
        "bitset0_b32" | "bitset0_b64" => |x| x.d & !(1 << (x.a as u32 & (x.bits - 1))),
        "bitset1_b32" | "bitset1_b64" => |x| x.d | 1 << (x.a as u32 & (x.bits - 1)),
        "wqm_b32" | "wqm_b64" => |x| quads(x.a).map(|quad| 15 << (4 * quad)).sum(),
        "quadmask_b32" | "quadmask_b64" => |x| quads(x.a).map(|quad| 1 << quad).sum(),
        "bitreplicate_b64_b32" => |x| (0..32).map(|bit| ((x.a >> bit & 1) * 3) << (2 * bit)).sum(),
        _ => return logic(name.strip_suffix("_b32").or(name.strip_suffix("_b64"))?),
    })
}

fn carry(sum: u64) -> (u64, bool) {
    (sum, sum >> 32 != 0)
}

fn overflow(sum: i64) -> (u64, bool) {
    (sum as u64, i32::try_from(sum).is_err())
}

fn pick(x: In, first: bool) -> (u64, bool) {
    (if first { x.a } else { x.b }, first)
}

fn flagged(name: &str) -> Option<fn(In) -> (u64, bool)> {
    Some(match name.strip_prefix("cmp_").or(name.strip_prefix("cmpk_")).unwrap_or(name) {
        "add_u32" => |x| carry(x.a + x.b),
        "sub_u32" => |x| carry(x.a.wrapping_sub(x.b)),
        "addc_u32" => |x| carry(x.a + x.b + u64::from(x.scc)),
        "subb_u32" => |x| carry(x.a.wrapping_sub(x.b + u64::from(x.scc))),
        "add_i32" => |x| overflow(x.signed().0 + x.signed().1),
        "sub_i32" => |x| overflow(x.signed().0 - x.signed().1),
        "addk_i32" => |x| overflow(i64::from(x.d as i32) + x.signed().1),
        "lshl1_add_u32" => |x| carry((x.a << 1) + x.b),
        "lshl2_add_u32" => |x| carry((x.a << 2) + x.b),
        "lshl3_add_u32" => |x| carry((x.a << 3) + x.b),
        "lshl4_add_u32" => |x| carry((x.a << 4) + x.b),
        "min_i32" => |x| pick(x, x.signed().0 < x.signed().1),
        "max_i32" => |x| pick(x, x.signed().0 > x.signed().1),
        "min_u32" => |x| pick(x, x.a < x.b),
        "max_u32" => |x| pick(x, x.a > x.b),
        "eq_i32" | "eq_u32" | "eq_u64" => |x| (0, x.a == x.b),
        "lg_i32" | "lg_u32" | "lg_u64" => |x| (0, x.a != x.b),
        "gt_i32" => |x| (0, x.signed().0 > x.signed().1),
        "ge_i32" => |x| (0, x.signed().0 >= x.signed().1),
        "lt_i32" => |x| (0, x.signed().0 < x.signed().1),
        "le_i32" => |x| (0, x.signed().0 <= x.signed().1),
        "gt_u32" => |x| (0, x.a > x.b),
        "ge_u32" => |x| (0, x.a >= x.b),
        "lt_u32" => |x| (0, x.a < x.b),
        "le_u32" => |x| (0, x.a <= x.b),
        "bitcmp0_b32" | "bitcmp0_b64" => |x| (0, x.a >> x.shift() & 1 == 0),
        "bitcmp1_b32" | "bitcmp1_b64" => |x| (0, x.a >> x.shift() & 1 == 1),
        _ => return None,
    })
}
