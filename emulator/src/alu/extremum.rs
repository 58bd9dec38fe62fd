//! Minima, maxima and medians of floats, which come in three kinds that differ in what a NaN does.

use super::lane_op::{Half, LaneOp, binary, rare, ternary};

/// Defines a minimum or a maximum. -0 is below +0, a quiet NaN loses to a number, and a signalling one wins, quietened.
macro_rules! extremum {
    ($name:ident, $float:ty, $beats:tt, $join_zeros:tt) => {
        #[inline(always)]
        fn $name(a: $float, b: $float) -> $float {
            let quiet = 1 << (<$float>::MANTISSA_DIGITS - 2);
            let signals = |value: $float| value.is_nan() & (value.to_bits() & quiet == 0);
            let (a_bits, b_bits) = (a.to_bits(), b.to_bits());
            <$float>::from_bits(match () {
                _ if signals(a) => a_bits | quiet,
                _ if signals(b) => b_bits | quiet,
                _ if a == b => a_bits $join_zeros b_bits,
                _ if (a $beats b) | b.is_nan() => a_bits,
                _ => b_bits,
            })
        }
    };
}

extremum!(min, f32, <, |);
extremum!(max, f32, >, &);
extremum!(min_f64, f64, <, |);
extremum!(max_f64, f64, >, &);

/// gfx12's `_num` forms, in which any NaN loses to a number.
macro_rules! of_numbers {
    ($rule:ident, $float:ty) => {
        |a: $float, b: $float| match (a.is_nan(), b.is_nan()) {
            (true, false) => b,
            (false, true) => a,
            _ => $rule(a, b),
        }
    };
}

/// `minimum` and `maximum`, in which any NaN wins.
macro_rules! of_all {
    ($rule:ident, $float:ty) => {
        |a: $float, b: $float| if a.is_nan() | b.is_nan() { a + b } else { $rule(a, b) }
    };
}

/// `name` is the mnemonic without `v_` or `v_pk_`.
pub(super) fn bind(name: &str) -> Option<LaneOp> {
    // Reductions run these in their loops.
    match name {
        "min_f32" => return Some(binary(min)),
        "max_f32" => return Some(binary(max)),
        "min_num_f32" => return Some(binary(of_numbers!(min, f32))),
        "max_num_f32" => return Some(binary(of_numbers!(max, f32))),
        "max3_num_f32" => return Some(ternary(|a, b, c| of_numbers!(max, f32)(of_numbers!(max, f32)(a, b), c))),
        "min_f64" => return Some(rare(|a, b, ()| min_f64(a, b))),
        "max_f64" => return Some(rare(|a, b, ()| max_f64(a, b))),
        "min_num_f64" => return Some(rare(|a, b, ()| of_numbers!(min_f64, f64)(a, b))),
        "max_num_f64" => return Some(rare(|a, b, ()| of_numbers!(max_f64, f64)(a, b))),
        "minimum_f64" => return Some(rare(|a, b, ()| of_all!(min_f64, f64)(a, b))),
        "maximum_f64" => return Some(rare(|a, b, ()| of_all!(max_f64, f64)(a, b))),
        _ => {}
    }
    type Pair = fn(f32, f32) -> f32;
    let (stem, ty) = name.rsplit_once('_')?;
    let (stem, [min, max]): (_, [Pair; 2]) = match stem.strip_suffix("_num") {
        Some(stem) => (stem.to_owned(), [of_numbers!(min, f32), of_numbers!(max, f32)]),
        None if stem.contains("imum") => (stem.replace("imum", ""), [of_all!(min, f32), of_all!(max, f32)]),
        None => (stem.to_owned(), [min, max]),
    };
    let rule: fn([Pair; 2], [f32; 3]) -> f32 = match &stem[..] {
        "min" => |[min, _], [a, b, _]| min(a, b),
        "max" => |[_, max], [a, b, _]| max(a, b),
        "min3" => |[min, _], [a, b, c]| min(min(a, b), c),
        "max3" => |[_, max], [a, b, c]| max(max(a, b), c),
        "minmax" => |[min, max], [a, b, c]| max(min(a, b), c),
        "maxmin" => |[min, max], [a, b, c]| min(max(a, b), c),
        "med3" => |[min, max], [a, b, c]| match a.is_nan() || b.is_nan() || c.is_nan() {
            true => min(min(a, b), c),
            false => max(min(a, b), min(max(a, b), c)),
        },
        _ => return None,
    };
    match ty {
        "f32" => Some(rare(move |a, b, c| rule([min, max], [a, b, c]))),
        "f16" => Some(rare(move |Half(a), Half(b), Half(c)| Half(rule([min, max], [a, b, c])))),
        _ => None,
    }
}
