//! gfx11's adder for products of f16 and bf16, which serves WMMA and `v_dot2` (ROCm/rocm-systems#12056).
//!
//! A step adds two products to the sum so far. It truncates all three to a common unit, and takes those of the other
//! sign than the sum by ones' complement, which is one unit too much. So even small integers can give a wrong sum.

use super::float::flush;

/// The unit is this share of the larger product, or of a quarter of the sum, each taken down to a power of two.
pub(crate) const UNIT: f32 = 1.0 / (1 << 24) as f32;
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
        // It is rounded to 24 bits before it is flushed.
        if ((2.0 * total) as f32).abs() < 2.0 * f32::MIN_POSITIVE { 0.0 } else { total }
    }
}

/// Whether [`add_moderate`] may be given this factor.
#[inline(always)]
pub(crate) fn is_moderate_factor(value: f32) -> bool {
    lies_within(value, 36)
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

/// [`Factors::add`] rounded to f32, with no branch, so that loops over it vectorise. `least_unit` is [`UNIT`] times the
/// larger product of the factors' [powers](Factors::power).
///
/// # Safety
///
/// The factors must be moderate, and `sum` must be moderate or have come from here, in a chain of under 2^24 steps.
/// f32 then holds every product and unit, and no term has 2^27 units.
#[inline(always)]
pub(crate) unsafe fn add_moderate(sum: f32, products: [f32; 2], least_unit: f32) -> f32 {
    // Positive floats are in the order of their bits. A sum of zero gives a negative number here, and loses.
    let unit = ((sum.to_bits() & EXPONENT) as i32 - (26 << 23)).max(least_unit.to_bits() as i32);
    let unit = unit as u32 | sum.to_bits() & SIGN;
    let per_unit = f32::from_bits((254u32 << 23).wrapping_sub(unit));
    // SAFETY: by the caller's promise, an i32 holds each count. `as` would saturate, and so not vectorise.
    let truncate = |units: f32| unsafe { units.to_int_unchecked::<i32>() };
    let count = |units: f32| truncate(units) + (units.to_bits() as i32 >> 31);
    let total = truncate(sum * per_unit) + count(products[0] * per_unit) + count(products[1] * per_unit);
    // Adding zero clears the sign of a zero.
    (total as f32).mul_add(f32::from_bits(unit), 0.0)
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
            let (factors, spread) = [(Factors::F16, 0), (Factors::F16, 14), (Factors::Bf16, 29)][case % 3];
            let mut number = |spread: u64| {
                let whole = (random(if spread == 0 { 4 } else { 128 }) as f32).copysign(random(2) as f32 - 0.5);
                whole * 2f32.powi(random(2 * spread + 1) as i32 - spread as i32 - 7)
            };
            let mut sum = number(2 * spread);
            assert!(is_moderate_sum(sum));
            for _ in 0..8 {
                let [a, b] = [(); 2].map(|()| [number(spread), number(spread)]);
                assert!(a.into_iter().chain(b).all(is_moderate_factor));
                let power =
                    f32::max(factors.power(a[0]) * factors.power(b[0]), factors.power(a[1]) * factors.power(b[1]));
                // SAFETY: the factors and the first sum were found moderate.
                let quick = unsafe { add_moderate(sum, [a[0] * b[0], a[1] * b[1]], power * UNIT) };
                assert_eq!(quick.to_bits(), (factors.add(sum, a, b) as f32).to_bits(), "{sum:e} {a:?} {b:?}");
                sum = quick;
            }
        }
    }
}
