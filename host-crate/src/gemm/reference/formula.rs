//! The operands beside A and B, and what they make of a sum of products.

use wavetile_kernel::gemm::Activation;

use super::Reference;
use crate::Element;
use crate::gemm::problem::{Description, Operand};

impl<'a, C: Element> Reference<'a, C> {
    /// What C held before the product, which is needed unless beta is 0.
    pub fn old_c(self, c: &'a [C]) -> Self {
        self.with(Operand::C, c)
    }

    /// The bias, if the problem has one.
    pub fn bias(self, bias: &'a [C]) -> Self {
        self.with(Operand::Bias, bias)
    }

    /// As [`bias`](Self::bias), where that has not C's type.
    pub fn bias_as<T: Element>(self, bias: &'a [T]) -> Self {
        self.with(Operand::Bias, bias)
    }

    /// What beta multiplies, if the problem has a `c_in`.
    pub fn c_in<T: Element>(self, values: &'a [T]) -> Self {
        self.with(Operand::CIn, values)
    }

    /// C's scale, if the problem has one.
    pub fn scale_c(self, scales: &'a [f32]) -> Self {
        self.with(Operand::ScaleC, scales)
    }

    /// A's scales, if the problem has them.
    pub fn scale_a(self, scales: &'a [f32]) -> Self {
        self.with(Operand::ScaleA, scales)
    }

    /// B's scales, if the problem has them.
    pub fn scale_b(self, scales: &'a [f32]) -> Self {
        self.with(Operand::ScaleB, scales)
    }
}

/// An element before rounding, and the magnitude that its allowance is a share of. `term` gives each operand's value
/// for it.
#[inline]
pub(super) fn in_reals(
    problem: &Description,
    term: impl Fn(Operand) -> Option<f64>,
    product: f64,
    magnitude: f64,
) -> (f64, f64) {
    let ([alpha, beta], last) = (problem.factors, term(Operand::ScaleC).unwrap_or(1.0));
    let factor = alpha * term(Operand::ScaleA).unwrap_or(1.0) * term(Operand::ScaleB).unwrap_or(1.0);
    let bias = term(Operand::Bias).unwrap_or(0.0);
    let old = term(Operand::C).or(term(Operand::CIn)).map_or(0.0, |old| beta * old);
    let (value, slope) = activate(problem.activation, factor * product + bias + old);
    (value * last, last.abs() * slope * (factor.abs() * magnitude + bias.abs() + old.abs()))
}

/// An element of an i32 result, in which everything wraps.
pub(super) fn in_integers(problem: &Description, term: impl Fn(Operand) -> Option<f64>, product: f64) -> f64 {
    let [bias, old] = [term(Operand::Bias), term(Operand::C).or(term(Operand::CIn))].map(|it| it.unwrap_or(0.0) as i32);
    let sum = ((product as i64 as i32).wrapping_mul(problem.alpha as i32))
        .wrapping_add(bias)
        .wrapping_add(old.wrapping_mul(problem.beta as i32));
    activate(problem.activation, sum.into()).0
}

/// The function's value, and its steepest slope anywhere.
#[inline]
pub(crate) fn activate(activation: Activation, x: f64) -> (f64, f64) {
    use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};
    match activation {
        Activation::None => (x, 1.0),
        Activation::Relu => (if x < 0.0 { 0.0 } else { x }, 1.0),
        Activation::Gelu => (x / 2.0 * libm::erfc(-x * FRAC_1_SQRT_2), 1.129),
        Activation::GeluTanh => (x / (1.0 + (-2.0 * FRAC_2_PI.sqrt() * (x + 0.044715 * x * x * x)).exp()), 1.13),
        Activation::Silu => (x / (1.0 + (-x).exp()), 1.1),
        // No result passes for a function that this does not know.
        _ => (f64::NAN, 0.0),
    }
}
