//! Dot products of floats within a lane.
//!
//! gfx11's are [inexact](super::inexact). The others round once here; AMD does not document how often hardware does.

use super::float::{F16, Format, narrow_to_bf16, round_to_odd};
use super::inexact::Factors;
use super::lane_op::{Half, LaneOp, rare};
use crate::Chip;
use crate::chip::Family;

/// `name` is the mnemonic without `v_`.
pub(super) fn bind(name: &str, chip: Chip) -> Option<LaneOp> {
    let words: Vec<_> = name.split('_').collect();
    let is_inexact = chip.family() == Family::Gfx11;
    Some(match words[..] {
        ["dot2" | "dot2c", sum, factors @ ("f16" | "bf16")] => {
            let factors = if factors == "f16" { Factors::F16 } else { Factors::Bf16 };
            let add = move |a: u32, b: u32, c: f32| {
                let widen =
                    |bits: u32| if factors == Factors::F16 { F16.widen(bits) } else { f32::from_bits(bits << 16) };
                let [a, b] = [a, b].map(|pair| [widen(pair & 0xffff), widen(pair >> 16)]);
                let product = |at: usize| f64::from(a[at]) * f64::from(b[at]);
                if is_inexact { factors.add(c, a, b) } else { product(0) + product(1) + f64::from(c) }
            };
            match sum {
                "f32" => rare(move |a, b, c| add(a, b, c) as f32),
                "f16" => rare(move |a, b, Half(c)| Half(round_to_odd(add(a, b, c)))),
                _ => rare(move |a, b, c: u32| match add(a, b, f32::from_bits(c << 16)) {
                    sum if is_inexact => (sum as f32).to_bits() >> 16,
                    sum => narrow_to_bf16(round_to_odd(sum)),
                }),
            }
        }
        ["dot4", "f32", first, second] => {
            let (first, second) = (Format::named(first, chip)?, Format::named(second, chip)?);
            rare(move |a: u32, b: u32, c: f32| {
                let product = |at| f64::from(first.widen(first.code(a, at)) * second.widen(second.code(b, at)));
                (0..4).map(product).fold(f64::from(c), |sum, product| sum + product) as f32
            })
        }
        _ => return None,
    })
}
