//! The rows that state a quantised layer. Their problem is the plain product that it is compared with.

use super::{Precision, Shape, words};
use crate::gemm::{self, Bias, Description};
use crate::quantized::trial::Layer;
use crate::quantized::{Form, Problem};
use crate::{DType, Target};

/// The layer whose `dtype` and `b_dtype` these are, if they are a layer's.
pub fn named(a: Precision, b: Option<Precision>) -> Result<Option<Layer>, String> {
    match (a, b.and_then(Precision::format)) {
        (Precision::Named(x @ (DType::F16 | DType::Bf16)), Some(format)) => Ok(Some(Layer { format, wide_x: Some(x) })),
        (Precision::Coded(format), _) if b.is_none_or(|b| b == a) => Ok(Some(Layer { format, wide_x: None })),
        (Precision::Coded(format), _) => {
            Err(format!("the type {format} is for both A and B, so b_dtype cannot be another"))
        }
        (_, Some(format)) if b != Some(a) => Err(format!("beside a B of {format}, dtype is fp16, bf16 or {format}")),
        _ => Ok(None),
    }
}

/// Refuses what a row states and a layer cannot do.
pub fn check(shape: &Shape) -> Result<(), String> {
    let (Some(Layer { format, .. }), stated) = (shape.layer, shape.problem.unchecked) else { return Ok(()) };
    let Description { batch, alpha, beta, bias, scale_a, scale_b, activation, batch_invariant, .. } = stated;
    let faults = [
        (batch != 1, "a batch"),
        (shape.problem.layouts != words::USUAL_LAYOUTS, "layouts or strides of its own"),
        (alpha != 1.0 || beta != 0.0, "alpha or beta"),
        (bias.is_some_and(|it| it != Bias::PerColumn.strides()), "a bias for each row"),
        (scale_a.or(scale_b).is_some(), "further scales"),
        (activation != Default::default(), "an activation"),
        (batch_invariant, "batch invariance"),
    ];
    faults
        .into_iter()
        .find(|fault| fault.0)
        .map_or(Ok(()), |(_, what)| Err(format!("a layer of {format} cannot have {what}")))
}

impl Shape {
    /// The plain product that stands beside its layer. Beside bf16 inputs a result of f16 becomes bf16.
    pub fn plain(&self) -> gemm::Problem {
        let mut plain = self.problem;
        if let Description { a_type: DType::Bf16, c_type: c @ DType::F16, .. } = &mut plain.unchecked {
            *c = DType::Bf16;
        }
        plain
    }

    /// Its `layer`, with weights of this form.
    pub fn quantized(&self, layer: Layer, form: Form) -> Problem {
        let Description { m, c_type, bias, split_k, .. } = self.problem.unchecked;
        layer.problem(form, m, c_type).bias(bias.map(|_| c_type)).split_k(split_k)
    }

    /// The same with no weights at hand, if it has a layer.
    pub fn quantized_on(&self, target: Target) -> Option<crate::Result<Problem>> {
        let (layer, Description { n, k, .. }) = (self.layer?, self.problem.unchecked);
        Some(layer.form([n, k], target).map(|form| self.quantized(layer, form)))
    }
}
