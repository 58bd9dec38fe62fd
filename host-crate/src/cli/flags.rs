//! Flag values that several commands take.

use super::{Failure, Outcome};
use crate::Target;
use crate::gemm::{self, Activation, Instance};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ActivationFlag {
    None,
    Relu,
    Gelu,
    #[value(alias = "gelu_tanh")]
    GeluTanh,
    Silu,
}

impl From<ActivationFlag> for Activation {
    fn from(flag: ActivationFlag) -> Activation {
        match flag {
            ActivationFlag::None => Activation::None,
            ActivationFlag::Relu => Activation::Relu,
            ActivationFlag::Gelu => Activation::Gelu,
            ActivationFlag::GeluTanh => Activation::GeluTanh,
            ActivationFlag::Silu => Activation::Silu,
        }
    }
}

pub fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&value: &f64| (value as f32).is_finite())
        .ok_or("expected a finite number that f32 can hold")
}

pub fn instance_named(target: Target, name: &str) -> Outcome<&'static Instance> {
    gemm::planner::instance_named(target, name).ok_or_else(|| no_instance(target, name))
}

pub fn no_instance(target: Target, name: &str) -> Failure {
    Failure::usage(format!("no kernel for {target} is named {name:?}; `wavetile devices --kernels` lists them"))
}
