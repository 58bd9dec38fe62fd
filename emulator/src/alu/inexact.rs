//! gfx11's adder for products of f16 and bf16, which serves WMMA and `v_dot2` (ROCm/rocm-systems#12056).
//!
//! A step adds two products to the sum so far. It truncates all three to a common unit, and takes those of the other
//! sign than the sum by ones' complement, which is one unit too much. So even small integers can give a wrong sum.

use super::float::flush;

/// The unit is this share of the larger product, or of a quarter of the sum, each taken down to a power of two.
const UNIT: f32 = 1.0 / (1 << 24) as f32;
const SIGN: u32 = 1 << 31;
const EXPONENT: u32 = 0x7f80_0000;

/// The type of the factors.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Factors {
    F16,
    Bf16,
}

impl Factors {
    /// What a factor's exponent field stands for, or zero if the factor counts as zero.
    #[inline(always)]
    pub fn power(self, factor: f32) -> f32 {
        let power = f32::from_bits(factor.to_bits() & EXPONENT);
        let least = if self == Factors::F16 && power != 0.0 { half::f16::MIN_POSITIVE.to_f32_const() } else { 0.0 };
        if power < least { least } else { power }
    }

    /// One step, before it is rounded to the type of the sums.
    pub fn add(self, sum: f32, a: [f32; 2], b: [f32; 2]) -> f64 {
        let products = [0, 1].map(|at| f64::from(flush(a[at])) * f64::from(flush(b[at])));
        let terms = [flush(sum).into(), products[0], products[1]];
        if !terms.iter().all(|term| term.is_finite()) {
            return terms.iter().sum();
        }
        let powers = [0, 1].map(|at| f64::from(self.power(a[at])) * f64::from(self.power(b[at])));
        let largest = powers[0].max(powers[1]).max(f64::from(f32::from_bits(sum.to_bits() & EXPONENT)) / 4.0);
        if largest == 0.0 {
            return 0.0;
        }
        let unit = (largest * f64::from(UNIT)).copysign(sum.into());
        let units = terms.map(|term| (term / unit).trunc() - f64::from((term / unit).is_sign_negative()));
        let total = units.iter().sum::<f64>() * unit;
        if (total as f32).abs() < f32::MIN_POSITIVE { 0.0 } else { total }
    }
}

/// Whether [`add_moderate`] may be given this factor.
#[inline(always)]
pub(crate) fn is_moderate_factor(value: f32) -> bool {
    lies_within(value, 40)
}

/// Whether [`add_moderate`] may start from this sum.
#[inline(always)]
pub(crate) fn is_moderate_sum(value: f32) -> bool {
    lies_within(value, 96)
}

/// Whether it is zero, or lies between 2 to the power of minus `exponent` and of `exponent`.
#[inline(always)]
fn lies_within(value: f32, exponent: u32) -> bool {
    let magnitude = value.to_bits() & !SIGN;
    (magnitude == 0) | (magnitude.wrapping_sub((127 - exponent) << 23) < (2 * exponent) << 23)
}

/// [`Factors::add`] rounded to f32, with no branch, so that loops over it vectorise. `power` is the larger product of
/// the factors' [powers](Factors::power).
///
/// It is right for a chain of steps whose factors and first sum are moderate: f32 then holds every product and unit.
#[inline(always)]
pub(crate) fn add_moderate(sum: f32, products: [f32; 2], power: f32) -> f32 {
    // Positive floats are in the order of their bits. A sum of zero has no quarter, and loses to any power.
    let largest = ((sum.to_bits() & EXPONENT) as i32 - (2 << 23)).max(power.to_bits() as i32);
    let unit = (f32::from_bits(largest as u32) * UNIT).to_bits() | sum.to_bits() & SIGN;
    let per_unit = f32::from_bits((254u32 << 23).wrapping_sub(unit));
    let count = |term: f32| {
        let units = term * per_unit;
        truncate(units).wrapping_add(units.to_bits() as i32 >> 31)
    };
    let total = truncate(sum * per_unit).wrapping_add(count(products[0])).wrapping_add(count(products[1]));
    total as f32 * f32::from_bits(unit) + 0.0
}

/// Toward zero. `as` would saturate, which keeps a loop from vectorising.
#[inline(always)]
fn truncate(value: f32) -> i32 {
    let bounded = if value.abs() < 2e9 { value } else { 0.0 };
    // SAFETY: `bounded` is a number, and an i32 holds its whole part.
    unsafe { bounded.to_int_unchecked() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_term_of_the_other_sign_is_one_unit_too_large() {
        // A gfx1151 gives 55.0000038 for -1 + 32 + 24.
        assert_eq!(Factors::F16.add(-1.0, [32.0, 24.0], [1.0, 1.0]) as f32, 55f32.next_up());
        assert_eq!(Factors::F16.add(1.0, [32.0, 24.0], [1.0, 1.0]), 57.0);
    }

    #[test]
    fn the_quick_step_agrees_with_the_general_one() {
        let mut state = 1u64;
        let mut random = |end: u64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (state >> 33) % end
        };
        for case in 0..20_000 {
            let (factors, spread) = [(Factors::F16, 0), (Factors::F16, 14), (Factors::Bf16, 33)][case % 3];
            let mut number = |spread: u64| {
                let whole = (random(if spread == 0 { 4 } else { 128 }) as f32).copysign(random(2) as f32 - 0.5);
                whole * 2f32.powi(random(2 * spread + 1) as i32 - spread as i32 - 7)
            };
            let mut sum = number(2 * spread);
            for _ in 0..8 {
                let [a, b] = [(); 2].map(|()| [number(spread), number(spread)]);
                assert!(a.into_iter().chain(b).all(is_moderate_factor));
                let power =
                    f32::max(factors.power(a[0]) * factors.power(b[0]), factors.power(a[1]) * factors.power(b[1]));
                let quick = add_moderate(sum, [a[0] * b[0], a[1] * b[1]], power);
                assert_eq!(quick.to_bits(), (factors.add(sum, a, b) as f32).to_bits(), "{sum:e} {a:?} {b:?}");
                sum = quick;
            }
        }
    }
}
