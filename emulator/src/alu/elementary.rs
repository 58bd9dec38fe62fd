//! The less common floating-point instructions, written once for f16, f32 and f64.
//!
//! Approximate instructions give the host's f64 result, rounded, which is within their stated error.

use super::division;
use super::lane_op::{LaneOp, rare};
use super::rounding::{Precision, Rounding, power_of_two, split};
use std::f64::consts::TAU;

/// The bits of 2/pi after the point, as far as `v_trig_preop_f64` reaches.
#[rustfmt::skip]
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561, 0xb7246e3a424dd2e0,
    0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4,
    0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b0000,
];

/// `name` is the mnemonic without `v_` or `v_pk_`.
pub(super) fn bind(name: &str) -> Option<LaneOp> {
    let (stem, precision) = match name.rsplit_once('_')? {
        (stem, "f16") => (stem, Precision::Half),
        (stem, "f32") => (stem, Precision::Single),
        (stem, "f64") => (stem, Precision::Double),
        _ => return None,
    };
    Some(match stem {
        "frexp_exp_i32" => rare(move |a, (), ()| frexp(precision.read(a)).1),
        "frexp_exp_i16" => rare(move |a, (), ()| frexp(precision.read(a)).1 as i16),
        "ldexp" => rare(move |a, by: i32, ()| {
            let by = if precision == Precision::Half { (by as i16).into() } else { by };
            precision.write(precision.scaled(precision.read(a), by, Rounding::Nearest))
        }),
        "trig_preop" => rare(|a, segment, ()| segment_of_two_over_pi(a, segment)),
        _ => match function(stem) {
            Some(rule) => rare(move |a, b, c| precision.write(rule([a, b, c].map(|x| precision.read(x)), precision))),
            None => return division::bind(stem, precision),
        },
    })
}

fn function(stem: &str) -> Option<fn([f64; 3], Precision) -> f64> {
    Some(match stem {
        "trunc" => |[a, ..], _| a.trunc(),
        "ceil" => |[a, ..], _| a.ceil(),
        "floor" => |[a, ..], _| a.floor(),
        "rndne" => |[a, ..], _| a.round_ties_even(),
        "fract" => |[a, ..], precision| (a - a.floor()).clamp(0.0, 1.0 - power_of_two(-1 - precision.mantissa())),
        "frexp_mant" => |[a, ..], _| frexp(a).0,
        "rcp" => |[a, ..], _| 1.0 / a,
        "sqrt" => |[a, ..], _| a.sqrt(),
        "rsq" => |[a, ..], _| 1.0 / a.sqrt(),
        "exp" => |[a, ..], _| a.exp2(),
        "log" => |[a, ..], _| a.log2(),
        "sin" => |[a, ..], _| if a == 0.0 { a } else { sine_of_turns(a - a.round()) },
        "cos" => |[a, ..], _| sine_of_turns(0.25 - (a - a.round()).abs()),
        "mad" | "mac" | "madak" | "madmk" => |terms, precision| unfused(terms, precision, |a, b| a * b),
        // In f16, "legacy" only means that the other half of the register is cleared.
        "mad_legacy" => |terms, precision| match precision {
            Precision::Half => unfused(terms, precision, |a, b| a * b),
            _ => unfused(terms, precision, |a, b| if a == 0.0 || b == 0.0 { 0.0 } else { a * b }),
        },
        "cubeid" => |point, _| cube_face(point)[0],
        "cubesc" => |point, _| cube_face(point)[1],
        "cubetc" => |point, _| cube_face(point)[2],
        "cubema" => |point, _| cube_face(point)[3],
        _ => return None,
    })
}

fn frexp(value: f64) -> (f64, i32) {
    if value == 0.0 || !value.is_finite() {
        return (value, 0);
    }
    let (significand, exponent) = split(value);
    let bits = significand.ilog2() as i32 + 1;
    ((significand as u64 as f64 * power_of_two(-bits)).copysign(value), exponent + bits)
}

/// `turns` is within a half of zero. Folding it makes the zeros exact.
fn sine_of_turns(turns: f64) -> f64 {
    (TAU * if turns.abs() > 0.25 { 0.5f64.copysign(turns) - turns } else { turns }).sin()
}

/// A multiply-add that rounds twice and has no subnormals.
fn unfused(terms: [f64; 3], precision: Precision, multiply: fn(f64, f64) -> f64) -> f64 {
    let round = |value: f64| {
        let value = precision.read(precision.write(value));
        if value.abs() < precision.least_normal() { 0f64.copysign(value) } else { value }
    };
    let [a, b, c] = terms.map(round);
    round(round(multiply(a, b)) + c)
}

/// The face of a cube map that a direction meets, the two coordinates on it, and twice the major axis.
fn cube_face([x, y, z]: [f64; 3]) -> [f64; 4] {
    if z.abs() >= x.abs() && z.abs() >= y.abs() {
        if z < 0.0 { [5.0, -x, -y, 2.0 * z] } else { [4.0, x, -y, 2.0 * z] }
    } else if y.abs() >= x.abs() {
        if y < 0.0 { [3.0, x, -z, 2.0 * y] } else { [2.0, x, z, 2.0 * y] }
    } else if x < 0.0 {
        [1.0, z, -y, 2.0 * x]
    } else {
        [0.0, -z, -y, 2.0 * x]
    }
}

/// 53 bits of 2/pi, counted from the first that matters when reducing `angle`.
fn segment_of_two_over_pi(angle: f64, segment: u32) -> f64 {
    let field = Precision::Double.field(angle);
    let skipped = 53 * (segment & 31) as i32 + (field - 1077).max(0);
    let word = |index: i32| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let bits = (word(skipped / 64) << 64 | word(skipped / 64 + 1)) << (skipped % 64) >> (128 - 53);
    let scale = if field >= 1968 { 128 } else { 0 } - 53 - skipped;
    Precision::Double.scaled(bits as u64 as f64, scale, Rounding::TowardZero)
}
