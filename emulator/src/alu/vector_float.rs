//! What the floating-point vector instructions compute in one lane.
//!
//! Approximate instructions, such as `v_rcp_f32`, give the host's result, which is within their stated error.

use super::float::{F16, Format, flush, narrow_to_bf16, round_to_odd};
use super::lane_op::{Half, LaneOp, binary, compare, flagged, ternary, unary};
use crate::Chip;
use crate::decode::Instruction;

/// `name` is the mnemonic without `v_` or `v_pk_`.
pub(super) fn bind(name: &str, instruction: &Instruction, chip: Chip) -> Option<LaneOp> {
    single(name)
        .or_else(|| half(name))
        .or_else(|| double(name))
        .or_else(|| conversion(name))
        .or_else(|| fp8(name, instruction.modifiers.op_sel.into(), chip))
        .or_else(|| comparison(name))
}

/// A NaN loses to a number, and -0 is below +0.
#[inline(always)]
fn min(a: f32, b: f32) -> f32 {
    if a == b { f32::from_bits(a.to_bits() | b.to_bits()) } else { a.min(b) }
}

#[inline(always)]
fn max(a: f32, b: f32) -> f32 {
    if a == b { f32::from_bits(a.to_bits() & b.to_bits()) } else { a.max(b) }
}

#[inline(always)]
fn median(a: f32, b: f32, c: f32) -> f32 {
    if a.is_nan() || b.is_nan() || c.is_nan() { min(min(a, b), c) } else { max(min(a, b), min(max(a, b), c)) }
}

#[inline(always)]
fn unless_nan(sources: [f32; 3], value: f32) -> f32 {
    if sources.iter().any(|source| source.is_nan()) { f32::NAN } else { value }
}

/// 2 to a power within the range of a normal f64.
#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

fn exponent(value: f32) -> i32 {
    (value.to_bits() >> 23 & 255) as i32
}

/// Scales a division's operands away from the denormals. The flag asks `v_div_fmas` to scale the quotient back.
fn divide_scale(value: f32, denominator: f32, numerator: f32) -> (f32, bool) {
    let (up, down) = (value * 2f32.powi(64), value * 2f32.powi(-64));
    let tiny = |value: f64| value.abs() < f32::MIN_POSITIVE.into();
    let tiny_reciprocal = tiny(1.0 / f64::from(denominator));
    let tiny_quotient = tiny(f64::from(numerator) / f64::from(denominator));
    match () {
        _ if numerator == 0.0 || denominator == 0.0 => (f32::NAN, false),
        _ if exponent(numerator) - exponent(denominator) >= 96 => (if value == denominator { up } else { value }, true),
        _ if denominator.is_subnormal() => (up, false),
        _ if tiny_reciprocal && tiny_quotient => (if value == denominator { down } else { value }, true),
        _ if tiny_reciprocal => (down, false),
        _ if tiny_quotient => (if value == numerator { up } else { value }, true),
        _ if exponent(numerator) <= 23 => (up, false),
        _ => (value, false),
    }
}

fn divide_fma(a: f32, b: f32, c: f32, scaled: bool) -> f32 {
    let scale = power_of_two(if exponent(c) > 127 { 64 } else { -64 });
    if scaled { (f64::from(a).mul_add(b.into(), c.into()) * scale) as f32 } else { a.mul_add(b, c) }
}

/// Gives a quotient its sign, and replaces it where the operands are special.
fn divide_fixup(quotient: f32, denominator: f32, numerator: f32) -> f32 {
    let exact = numerator / denominator;
    let special = |value: f32| value == 0.0 || !value.is_finite();
    let replaced = special(denominator) || special(numerator) || special(exact) || !quotient.is_finite();
    if replaced { exact } else { quotient.copysign(exact) }
}

fn single(name: &str) -> Option<LaneOp> {
    Some(match name {
        "add_f32" => binary(|a: f32, b: f32| a + b),
        "sub_f32" => binary(|a: f32, b: f32| a - b),
        "subrev_f32" => binary(|a: f32, b: f32| b - a),
        "mul_f32" => binary(|a: f32, b: f32| a * b),
        "mul_legacy_f32" => binary(|a: f32, b: f32| if a == 0.0 || b == 0.0 { 0.0 } else { a * b }),
        "fma_f32" | "fmac_f32" | "fmamk_f32" | "fmaak_f32" | "fma_mix_f32" => ternary(f32::mul_add),
        "fma_mixlo_f16" | "fma_mixhi_f16" => ternary(|a: f32, b, c| Half(a.mul_add(b, c))),
        "mad_f32" | "mac_f32" | "madmk_f32" | "madak_f32" => {
            ternary(|a, b, c| flush(flush(flush(a) * flush(b)) + flush(c)))
        }
        "min_f32" => binary(min),
        "max_f32" => binary(max),
        "min3_f32" => ternary(|a, b, c| min(min(a, b), c)),
        "max3_f32" => ternary(|a, b, c| max(max(a, b), c)),
        "med3_f32" => ternary(median),
        "minimum3_f32" => ternary(|a, b, c| unless_nan([a, b, c], min(min(a, b), c))),
        "maximum3_f32" => ternary(|a, b, c| unless_nan([a, b, c], max(max(a, b), c))),
        "trunc_f32" => unary(f32::trunc),
        "ceil_f32" => unary(f32::ceil),
        "floor_f32" => unary(f32::floor),
        "rndne_f32" => unary(f32::round_ties_even),
        "rcp_f32" | "rcp_iflag_f32" => unary(|a| flush(1.0 / flush(a))),
        "sqrt_f32" => unary(|a| flush(a).sqrt()),
        "rsq_f32" => unary(|a| (1.0 / f64::from(flush(a)).sqrt()) as f32),
        "exp_f32" => unary(|a: f32| flush(a.exp2())),
        "log_f32" => unary(|a| flush(a).log2()),
        "ldexp_f32" => binary(|a: f32, b: i32| (f64::from(a) * power_of_two(b.clamp(-400, 400))) as f32),
        "div_scale_f32" => flagged(|a, b, c, _| divide_scale(a, b, c)),
        "div_fmas_f32" => flagged(|a, b, c, scaled| (divide_fma(a, b, c, scaled), false)),
        "div_fixup_f32" => ternary(divide_fixup),
        "dot2_f32_f16" | "dot2c_f32_f16" => ternary(|a: u32, b: u32, c: f32| {
            let product = |shift: u32| f64::from(F16.widen(a >> shift & 0xffff) * F16.widen(b >> shift & 0xffff));
            (product(0) + product(16) + f64::from(c)) as f32
        }),
        _ => return None,
    })
}

fn half(name: &str) -> Option<LaneOp> {
    Some(match name {
        "add_f16" => binary(|Half(a), Half(b)| Half(a + b)),
        "sub_f16" => binary(|Half(a), Half(b)| Half(a - b)),
        "subrev_f16" => binary(|Half(a), Half(b)| Half(b - a)),
        "mul_f16" => binary(|Half(a), Half(b)| Half(a * b)),
        "fma_f16" | "fmac_f16" | "fma_legacy_f16" => {
            ternary(|Half(a), Half(b), Half(c)| Half(round_to_odd(f64::from(a * b) + f64::from(c))))
        }
        "min_f16" => binary(|Half(a), Half(b)| Half(min(a, b))),
        "max_f16" => binary(|Half(a), Half(b)| Half(max(a, b))),
        _ => return None,
    })
}

fn double(name: &str) -> Option<LaneOp> {
    Some(match name {
        "add_f64" => binary(|a: f64, b: f64| a + b),
        "mul_f64" => binary(|a: f64, b: f64| a * b),
        "fma_f64" | "fmac_f64" => ternary(f64::mul_add),
        _ => return None,
    })
}

fn conversion(name: &str) -> Option<LaneOp> {
    Some(match name.strip_prefix("cvt_")? {
        "f32_i32" => unary(|a: i32| a as f32),
        "f32_u32" => unary(|a: u32| a as f32),
        "i32_f32" => unary(|a: f32| a as i32),
        "u32_f32" => unary(|a: f32| a as u32),
        "f64_i32" => unary(|a: i32| f64::from(a)),
        "f64_u32" => unary(|a: u32| f64::from(a)),
        "i32_f64" => unary(|a: f64| a as i32),
        "u32_f64" => unary(|a: f64| a as u32),
        "f32_f64" => unary(|a: f64| a as f32),
        "f64_f32" => unary(|a: f32| f64::from(a)),
        "f16_f32" => unary(Half),
        "f32_f16" => unary(|Half(a)| a),
        "f16_u16" => unary(|a: u16| Half(a.into())),
        "f16_i16" => unary(|a: i16| Half(a.into())),
        "u16_f16" => unary(|Half(a)| a as u16),
        "i16_f16" => unary(|Half(a)| a as i16),
        "f32_bf16" => unary(|a: u32| a << 16),
        "pk_f16_f32" => binary(|a, b| F16.narrow(a) | F16.narrow(b) << 16),
        "pk_bf16_f32" => binary(|a, b| narrow_to_bf16(a) | narrow_to_bf16(b) << 16),
        name => {
            let byte: u32 = name.strip_prefix("f32_ubyte")?.parse().ok()?;
            unary(move |a: u32| f32::from((a >> (8 * byte)) as u8))
        }
    })
}

fn fp8(name: &str, op_sel: u32, chip: Chip) -> Option<LaneOp> {
    let format = if name.contains("bf8") { Format::bf8(chip) } else { Format::fp8(chip) };
    Some(match name.strip_prefix("cvt_")? {
        "f32_fp8" | "f32_bf8" => unary(move |a: u32| format.widen(a >> (8 * (op_sel & 3)) & 255)),
        "pk_f32_fp8" | "pk_f32_bf8" => unary(move |a: u32| {
            let widen = |shift: u32| u64::from(format.widen(a >> (16 * (op_sel & 1) + shift) & 255).to_bits());
            widen(0) | widen(8) << 32
        }),
        "pk_fp8_f32" | "pk_bf8_f32" => ternary(move |a, b, old: u32| {
            let shift = 16 * (op_sel >> 3);
            (format.narrow(a) | format.narrow(b) << 8) << shift | old & !(0xffff << shift)
        }),
        _ => return None,
    })
}

/// The bit that `v_cmp_class` tests for a float with these field widths.
#[inline(always)]
fn class(bits: u64, exponent_bits: u32, mantissa_bits: u32) -> u32 {
    let (exponent, mantissa) = (bits >> mantissa_bits & ((1 << exponent_bits) - 1), bits & ((1 << mantissa_bits) - 1));
    let size = match (exponent, mantissa) {
        (0, 0) => 0,
        (0, _) => 1,
        _ if exponent + 1 < 1 << exponent_bits => 2,
        (_, 0) => 3,
        _ => return 1 << (mantissa >> (mantissa_bits - 1)),
    };
    if bits >> (exponent_bits + mantissa_bits) & 1 == 1 { 1 << (5 - size) } else { 1 << (6 + size) }
}

fn comparison(name: &str) -> Option<LaneOp> {
    const RELATIONS: [&str; 16] =
        ["f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "tru"];
    let (relation, ty) = name.strip_prefix("cmp_").or(name.strip_prefix("cmpx_"))?.split_once('_')?;
    let accepted = RELATIONS.iter().position(|&known| known == relation).map(|accepted| accepted as u32);
    Some(match (relation, ty) {
        ("class", "f16") => flagged(|a: u32, b: u32, _: u32, _| (0u32, class(a.into(), 5, 10) & b != 0)),
        ("class", "f32") => flagged(|a: u32, b: u32, _: u32, _| (0u32, class(a.into(), 8, 23) & b != 0)),
        ("class", "f64") => flagged(|a: u64, b: u32, _: u32, _| (0u32, class(a, 11, 52) & b != 0)),
        (_, "f16") => compare::<Half>(accepted?),
        (_, "f32") => compare::<f32>(accepted?),
        (_, "f64") => compare::<f64>(accepted?),
        _ => return None,
    })
}
