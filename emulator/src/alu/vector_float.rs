//! What the floating-point vector instructions compute in one lane.
//!
//! Approximate instructions, such as `v_rcp_f32`, give the host's result, which is within their stated error.

use super::float::{flush, round_to_odd};
use super::lane_op::{Half, LaneOp, binary, compare, rare, rare_flagged, ternary, unary};
use super::rounding::power_of_two;
use super::{conversion, dot, elementary, extremum};
use crate::Chip;
use crate::decode::Instruction;

/// `name` is the mnemonic without `v_` or `v_pk_`.
pub(super) fn bind(name: &str, instruction: &Instruction, chip: Chip) -> Option<LaneOp> {
    if let Some(name) = name.strip_prefix("cvt_") {
        // A source of 16 bits has had its half selected already.
        let op_sel = if instruction.src[0].ty.is_half() { 0 } else { instruction.modifiers.op_sel };
        return conversion::bind(name, op_sel.into(), chip);
    }
    (single(name).or_else(|| half(name)).or_else(|| double(name)))
        .or_else(|| extremum::bind(name))
        .or_else(|| dot::bind(name, chip))
        .or_else(|| comparison(name))
        .or_else(|| elementary::bind(name))
}

fn single(name: &str) -> Option<LaneOp> {
    Some(match name {
        "add_f32" => binary(|a: f32, b: f32| a + b),
        "sub_f32" => binary(|a: f32, b: f32| a - b),
        "subrev_f32" => binary(|a: f32, b: f32| b - a),
        "mul_f32" => binary(|a: f32, b: f32| a * b),
        "mul_legacy_f32" => rare(|a: f32, b: f32, ()| if a == 0.0 || b == 0.0 { 0.0 } else { a * b }),
        "fma_f32" | "fmac_f32" | "fmamk_f32" | "fmaak_f32" | "fma_mix_f32" => ternary(f32::mul_add),
        "fma_mixlo_f16" | "fma_mixhi_f16" => ternary(|a: f32, b, c| Half(a.mul_add(b, c))),
        "fma_dx9_zero_f32" | "fmac_dx9_zero_f32" => {
            rare(|a: f32, b: f32, c: f32| if a == 0.0 || b == 0.0 { c } else { a.mul_add(b, c) })
        }
        "trunc_f32" => unary(f32::trunc),
        "rndne_f32" => unary(f32::round_ties_even),
        // These have no subnormals in any mode, which is why compilers scale around them.
        "rcp_f32" | "rcp_iflag_f32" => unary(|a| flush(1.0 / flush(a))),
        "sqrt_f32" => rare(|a, (), ()| flush(a).sqrt()),
        "rsq_f32" => rare(|a, (), ()| (1.0 / f64::from(flush(a)).sqrt()) as f32),
        "exp_f32" | "exp_legacy_f32" => rare(|a: f32, (), ()| flush(a.exp2())),
        "log_f32" | "log_legacy_f32" => rare(|a, (), ()| flush(a).log2()),
        "ldexp_f32" => binary(|a: f32, b: i32| (f64::from(a) * power_of_two(b.clamp(-400, 400))) as f32),
        _ => return None,
    })
}

fn half(name: &str) -> Option<LaneOp> {
    Some(match name {
        "add_f16" => binary(|Half(a), Half(b)| Half(a + b)),
        "sub_f16" => rare(|Half(a), Half(b), ()| Half(a - b)),
        "subrev_f16" => rare(|Half(a), Half(b), ()| Half(b - a)),
        "mul_f16" => binary(|Half(a), Half(b)| Half(a * b)),
        "fma_f16" | "fmac_f16" | "fmamk_f16" | "fmaak_f16" | "fma_legacy_f16" => {
            ternary(|Half(a), Half(b), Half(c)| Half(round_to_odd(f64::from(a * b) + f64::from(c))))
        }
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
        ("class", _) => {
            let (exponent_bits, mantissa_bits) = match ty {
                "f16" => (5, 10),
                "f32" => (8, 23),
                _ => (11, 52),
            };
            rare_flagged(move |[a, b, _], _| (0, class(a, exponent_bits, mantissa_bits) & b as u32 != 0))
        }
        (_, "f16") => compare::<Half>(accepted?),
        (_, "f32") => compare::<f32>(accepted?),
        (_, "f64") => compare::<f64>(accepted?),
        _ => return None,
    })
}
