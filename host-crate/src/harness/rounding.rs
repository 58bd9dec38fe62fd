//! The values that an output type can hold, and which reals round to each.

use wavetile_kernel::element::facts::Number;
use wavetile_kernel::{DType, Element, with_element};

/// The spacing of a floating-point output type.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    /// The step between 1 and 2.
    epsilon: f64,
    smallest_normal: f64,
    /// The power of two that stands where infinity does.
    overflow: f64,
    /// What larger values become, in a type that saturates; and else infinity.
    largest: f64,
}

impl Grid {
    /// The sums of an integer `dtype` are exact, and never rounded.
    pub fn of(dtype: DType) -> Grid {
        let (fraction_bits, bias) = match dtype.facts().number {
            Number::Float { fraction_bits, bias } => (fraction_bits, bias),
            Number::Integer => (0, 0),
        };
        let (overflow, largest) = match dtype.is_fp8() {
            true => (f64::INFINITY, with_element!(dtype, T => f32::MAX.cast::<T>().cast())),
            false => (2f64.powi(bias + 1), f64::INFINITY),
        };
        Grid { epsilon: 2f64.powi(-fraction_bits), smallest_normal: 2f64.powi(1 - bias), overflow, largest }
    }

    #[inline]
    fn step_above(self, magnitude: f64) -> f64 {
        const EXPONENT: u64 = 0x7ff << 52;
        f64::from_bits((magnitude.to_bits() & EXPONENT).max(self.smallest_normal.to_bits())) * self.epsilon
    }

    /// Rounds once, to nearest even. Going through `f32` would round twice.
    #[inline]
    pub fn round(self, value: f64) -> f64 {
        let value = value.clamp(-self.largest, self.largest);
        if self.epsilon == f64::EPSILON {
            return value;
        }
        // Adding a number whose last place is one step does the rounding.
        let anchor = self.step_above(value.abs()) / f64::EPSILON;
        let rounded = value.abs() + anchor - anchor;
        if value.abs() >= self.overflow || rounded >= self.overflow { f64::INFINITY } else { rounded }.copysign(value)
    }

    /// Half the step from `output` to its neighbour on the side of `exact`.
    #[inline]
    pub fn half_ulp(self, output: f64, exact: f64) -> f64 {
        let magnitude = output.abs().min(self.overflow);
        let inward = exact * output.signum() < magnitude;
        self.step_above(f64::from_bits(magnitude.to_bits().saturating_sub(inward.into()))) / 2.0
    }

    /// How far `exact` lies beyond the reals that round to `output`: not positive if among them, NaN if either is.
    #[inline]
    pub fn excess(self, output: f64, exact: f64) -> f64 {
        let exact = exact.clamp(-self.largest, self.largest);
        let distance =
            if output.is_infinite() { self.overflow - exact * output.signum() } else { (output - exact).abs() };
        distance - self.half_ulp(output, exact)
    }
}

#[cfg(test)]
mod tests {
    use wavetile_kernel::{bf16, f16};

    use super::*;

    #[test]
    fn rounds_as_the_half_crate_does() {
        for value in (0..u32::MAX).step_by(4096 * 3).map(f32::from_bits).filter(|value| !value.is_nan()) {
            assert_eq!(Grid::of(DType::F16).round(value.into()), f16::from_f32(value).to_f64(), "{value}");
            assert_eq!(Grid::of(DType::Bf16).round(value.into()), bf16::from_f32(value).to_f64(), "{value}");
            assert_eq!(Grid::of(DType::F32).round(value.into()), f64::from(value));
        }
    }

    #[test]
    fn eight_bit_floats_round_and_saturate_as_their_casts_do() {
        for dtype in DType::ALL.iter().copied().filter(|it| it.is_fp8()) {
            for value in (0..u32::MAX).step_by(1 << 18).map(f32::from_bits).filter(|value| value.is_finite()) {
                let cast: f64 = with_element!(dtype, T => value.cast::<T>().cast());
                assert_eq!(Grid::of(dtype).round(value.into()), cast, "{value} as {dtype}");
                assert!(Grid::of(dtype).excess(cast, value.into()) <= 0.0);
            }
        }
    }

    #[test]
    fn a_value_just_past_a_tie_is_not_rounded_twice() {
        assert_eq!(Grid::of(DType::Bf16).round(257.0 + 1e-9), 258.0);
    }

    #[test]
    fn the_step_below_a_power_of_two_is_the_smaller_one() {
        let grid = Grid::of(DType::F16);
        assert_eq!([grid.excess(2048.0, 2049.0), grid.excess(2048.0, 2047.0)], [0.0, 0.5]);
        assert_eq!([grid.excess(-2048.0, -2049.0), grid.excess(-2048.0, -2047.0)], [0.0, 0.5]);
        assert_eq!([grid.excess(f64::INFINITY, 65520.0), grid.excess(f64::INFINITY, 65504.0)], [0.0, 16.0]);
        assert!(grid.excess(f64::INFINITY, -1e9) > 0.0 && grid.excess(f64::NAN, 1.0).is_nan());
    }
}
