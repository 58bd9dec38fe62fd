//! The three instructions around the Newton steps of a correctly rounded division.

use super::lane_op::{LaneOp, rare, rare_flagged};
use super::rounding::{Precision, Rounding, power_of_two};

pub(super) fn bind(stem: &str, precision: Precision) -> Option<LaneOp> {
    let read = move |bits: [u64; 3]| bits.map(|bits| precision.read(bits));
    Some(match stem {
        "div_scale" => rare_flagged(move |bits, _| {
            let (value, flag) = scale(precision, read(bits));
            (precision.write(value), flag)
        }),
        "div_fmas" => rare_flagged(move |bits, scaled| {
            let terms = read(bits);
            // The quotient so far tells which way it was scaled.
            let back = if terms[2].abs() >= 2.0 { step(precision) } else { -step(precision) };
            (precision.write(precision.fused(terms, if scaled { back } else { 0 }, Rounding::Nearest)), false)
        }),
        "div_fixup" | "div_fixup_legacy" => rare(move |a, b, c| precision.write(fix(precision, read([a, b, c])))),
        _ => return None,
    })
}

/// The power of two by which operands are scaled.
fn step(precision: Precision) -> i32 {
    if precision == Precision::Double { 128 } else { 64 }
}

/// Moves an operand away from the subnormals. The flag says that the quotient must be scaled back.
///
/// Where both the reciprocal and the quotient are subnormal, AMD's guides scale the denominator up, which would
/// overflow. It is scaled down, as it is when only the reciprocal is.
fn scale(precision: Precision, [value, denominator, numerator]: [f64; 3]) -> (f64, bool) {
    let (up, down) = (value * power_of_two(step(precision)), value * power_of_two(-step(precision)));
    let tiny = |value: f64| value.abs() < precision.least_normal();
    let (tiny_reciprocal, tiny_quotient) = (tiny(1.0 / denominator), tiny(numerator / denominator));
    let huge_quotient = precision.field(numerator) - precision.field(denominator) >= (precision.bias() + 1) / 4 * 3;
    match () {
        _ if numerator == 0.0 || denominator == 0.0 => (f64::NAN, false),
        _ if huge_quotient => (if value == denominator { up } else { value }, true),
        _ if tiny(denominator) => (up, false),
        _ if tiny_reciprocal && tiny_quotient => (if value == denominator { down } else { value }, true),
        _ if tiny_reciprocal => (down, false),
        _ if tiny_quotient => (if value == numerator { up } else { value }, true),
        _ if precision.field(numerator) <= precision.mantissa() + 1 => (up, false),
        _ => (value, false),
    }
}

/// Gives a quotient its sign, and replaces it where an operand is special or the steps left the format's range.
fn fix(precision: Precision, [quotient, denominator, numerator]: [f64; 3]) -> f64 {
    let special = |value: f64| value == 0.0 || !value.is_finite();
    if special(denominator) || special(numerator) {
        return numerator / denominator;
    }
    let underflows =
        precision.field(numerator) - precision.field(denominator) < -precision.bias() - precision.mantissa();
    let magnitude = match () {
        _ if underflows => 0.0,
        _ if quotient.is_nan() => f64::INFINITY,
        _ => quotient,
    };
    magnitude.copysign(numerator.signum() * denominator.signum())
}
