//! Functions of `f32` that `core` lacks, each one instruction or a few.
//!
//! The approximate ones are within about one unit in the last place, and may treat subnormals as zero.
//!
//! ```
//! use wavetile_kernel::prelude::*;
//!
//! fn silu<D: Distribution>(x: &Tile<f32, D>) -> Tile<f32, D> {
//!     x.map(|x| x * math::recip(1.0 + math::exp(-x)))
//! }
//! ```

use core::f32::consts::{LN_2, LOG2_E};

/// 2 to the power `x`, approximately.
#[inline]
pub fn exp2(x: f32) -> f32 {
    super::exp2(x)
}

/// e to the power `x`, as `exp2(x * log2 e)`.
#[inline]
pub fn exp(x: f32) -> f32 {
    exp2(x * LOG2_E)
}

/// The logarithm to base 2, approximately.
#[inline]
pub fn log2(x: f32) -> f32 {
    super::log2(x)
}

/// The natural logarithm, as `log2(x) * ln 2`.
#[inline]
pub fn ln(x: f32) -> f32 {
    log2(x) * LN_2
}

/// `1 / x`, approximately.
#[inline]
pub fn recip(x: f32) -> f32 {
    super::recip(x)
}

/// `1 / sqrt(x)`, approximately.
#[inline]
pub fn rsqrt(x: f32) -> f32 {
    super::rsqrt(x)
}

/// `a * b + c` with one rounding. The compiler never fuses the two by itself.
#[inline]
pub fn fma(a: f32, b: f32, c: f32) -> f32 {
    super::fma(a, b, c)
}
