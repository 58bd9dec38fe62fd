//! The activation functions of the prebuilt kernels.

use crate::arch::math::{exp, exp2, fma, recip};
use crate::layout::Distribution;
use crate::tile::Tile;
use core::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};

/// A function applied to each element of C before it is rounded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// None.
    #[default]
    None,
    /// `max(x, 0)`, which keeps NaN.
    Relu,
    /// `x` times the normal distribution's integral up to `x`.
    Gelu,
    /// GELU's approximation by `tanh`.
    GeluTanh,
    /// `x / (1 + exp(-x))`.
    Silu,
}

/// Applies the activation whose discriminant is `code`.
#[inline]
pub(in crate::gemm) fn activate<D: Distribution>(code: u32, tile: &mut Tile<f32, D>) {
    if code == Activation::Relu as u32 {
        *tile = tile.map(|x| if x < 0.0 { 0.0 } else { x });
    } else if code == Activation::Gelu as u32 {
        *tile = tile.map(gelu);
    } else if code != Activation::None as u32 {
        logistic(code, tile);
    }
}

/// SiLU, or else GELU by `tanh`. Both are x times the logistic function of an odd cubic, since (1 + tanh z) / 2 is the
/// logistic of 2z.
#[inline]
pub(super) fn logistic<D: Distribution>(code: u32, tile: &mut Tile<f32, D>) {
    let slope = -LOG2_E * 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    let (linear, cubic) = if code == Activation::Silu as u32 { (-LOG2_E, 0.0) } else { (slope, 0.044715 * slope) };
    // In this order SiLU's cubic term is 0 however large x is. An infinite x makes it NaN, which `min` drops.
    *tile = tile.map(|x| x * recip(1.0 + exp2(x * fma(cubic * x, x, linear).min(linear))));
}

/// By Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7 of erfc.
#[inline]
fn gelu(x: f32) -> f32 {
    let z = x.abs() * FRAC_1_SQRT_2;
    let t = recip(fma(0.327_591_1, z, 1.0));
    let series = fma(fma(fma(fma(1.061_405_4, t, -1.453_152_1), t, 1.421_413_8), t, -0.284_496_72), t, 0.254_829_6);
    let tail = 0.5 * series * t * exp(-z * z);
    x * if x < 0.0 { tail } else { 1.0 - tail }
}
