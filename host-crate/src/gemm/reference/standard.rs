//! What one element of C should be, and how far from that it may lie.

use super::formula;
use crate::gemm::problem::{Description, Operand};
use crate::harness::Mismatch;
use crate::harness::matrix::Matrix;
use crate::harness::rounding::Grid;
use crate::{DType, Target};

/// How near to the `f64` reference an element must be. NaN passes none of these, and `i32` output is exact under all
/// but [`Custom`](Self::Custom).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Tolerance {
    /// Within half an ulp of the output, plus (8 + sqrt K) x 2^-22 x sum|a x b|; for f64, 2^-51.
    ///
    /// Alpha and the scales multiply that sum, the bias and beta x C count as two more of its terms, and an activation
    /// multiplies it by its steepest slope.
    #[default]
    Standard,
    /// The exact result, rounded once to nearest even. It suits small integers, whose sums `f32` holds.
    Exact,
    /// [`Standard`](Self::Standard) plus 2^-10 x sum|a x b|, since Hopper's fp8 instructions keep 13 bits of fraction.
    /// gfx950's seem to keep about 14.
    HopperFp8,
    /// Within `atol + rtol x |expected|` of the rounded reference.
    Custom {
        /// The relative part.
        rtol: f64,
        /// The absolute part.
        atol: f64,
    },
    /// [`Standard`](Self::Standard) plus (K + 4) x 2^-24 x sum|a x b|. gfx11's matrix instructions drop bits of each
    /// term, so on terms of one sign their errors do not cancel.
    Gfx11,
}

impl Tolerance {
    /// The bound for real inputs of this type on this chip.
    pub fn for_reals(target: Target, input: DType) -> Tolerance {
        match target.facts().short_fp8_sums && input.is_fp8() {
            true => Tolerance::HopperFp8,
            false if has_inexact_sums(target, input) => Tolerance::Gfx11,
            false => Tolerance::Standard,
        }
    }

    /// The bound for small integers of this type on this chip. gfx11's matrix instructions are exact on floats only if
    /// no two terms differ in sign.
    pub fn for_integers(target: Target, input: DType) -> Tolerance {
        if has_inexact_sums(target, input) { Tolerance::Standard } else { Tolerance::Exact }
    }

    /// The share of sum|a x b| that is allowed, if this tolerance is of that form.
    pub(super) fn share(self, problem: &Description) -> Option<f64> {
        let epsilon = if problem.a_type == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
        let is_share = problem.c_type != DType::I32
            && matches!(self, Tolerance::Standard | Tolerance::HopperFp8 | Tolerance::Gfx11);
        is_share.then(|| self.share_of(problem.k, epsilon))
    }

    /// That share, for `k` products that are summed with this `epsilon`.
    pub(crate) fn share_of(self, k: usize, epsilon: f64) -> f64 {
        let of_the_chip = match self {
            Tolerance::HopperFp8 => 1.0 / 1024.0,
            Tolerance::Gfx11 => (k as f64 + 4.0) * epsilon / 2.0,
            _ => 0.0,
        };
        (8.0 + (k as f64).sqrt()) * 2.0 * epsilon + of_the_chip
    }
}

fn has_inexact_sums(target: Target, input: DType) -> bool {
    target.facts().inexact_sums && input.size() <= 2 && input != DType::I8
}

/// Everything that happens to a sum of products on its way to C.
pub(super) struct Standard<'a> {
    pub problem: &'a Description,
    pub tolerance: Tolerance,
    pub grid: Grid,
    /// Each operand that is read, with C's shape. C's is its old value.
    pub terms: [Option<Matrix<'a>>; Operand::COUNT],
}

impl Standard<'_> {
    #[inline]
    fn term(&self, operand: Operand, index: [usize; 3]) -> Option<f64> {
        self.terms[operand as usize].as_ref().map(|matrix| matrix.get(index))
    }

    #[inline]
    fn finish(&self, index: [usize; 3], product: f64, magnitude: f64) -> (f64, f64) {
        formula::in_reals(self.problem, |operand| self.term(operand, index), product, magnitude)
    }

    /// The element, rounded to C's type.
    pub fn expected(&self, index: [usize; 3], product: f64) -> f64 {
        match self.problem.c_type {
            DType::I32 => formula::in_integers(self.problem, |operand| self.term(operand, index), product),
            _ => self.grid.round(self.finish(index, product, 0.0).0),
        }
    }

    /// Whether `actual` is the rounding of some value within `share` of the magnitude from the reference.
    #[inline]
    pub fn admits(&self, index: [usize; 3], actual: f64, product: f64, magnitude: f64, share: f64) -> bool {
        let (exact, magnitude) = self.finish(index, product, magnitude);
        let slack = share * magnitude;
        slack.is_finite() && self.grid.excess(actual, exact) <= slack
    }

    /// `share` is the tolerance's, worked out once.
    #[inline]
    pub fn judge(
        &self,
        index: [usize; 3],
        actual: f64,
        (product, magnitude): (f64, f64),
        share: Option<f64>,
    ) -> Option<Mismatch> {
        if let Some(share) = share {
            if self.admits(index, actual, product, magnitude, share) {
                return None;
            }
            let (expected, magnitude) = self.finish(index, product, magnitude);
            let allowed = self.grid.half_ulp(actual, expected) + share * magnitude;
            // An infinite input gives an infinite allowance, and must give its own infinity.
            return (actual != expected).then_some(Mismatch { index, actual, expected, allowed });
        }
        let expected = self.expected(index, product);
        let allowed = match self.tolerance {
            Tolerance::Custom { rtol, atol } if expected.is_finite() => atol + rtol * expected.abs(),
            _ => 0.0,
        };
        let passes = actual == expected || (actual - expected).abs() <= allowed;
        (!passes).then_some(Mismatch { index, actual, expected, allowed })
    }
}
