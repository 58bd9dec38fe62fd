//! A tile language for GPU kernels.
#![no_std]

pub mod arch;
pub mod element;
pub mod target;

pub use element::{DType, E4m3, E4m3Fnuz, E5m2, E5m2Fnuz, Element, bf16, f16};
pub use target::Target;
