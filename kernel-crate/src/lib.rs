//! A tile language for GPU kernels.
#![no_std]

// Lets this crate use its own macros.
extern crate self as wavetile_kernel;

pub mod arch;
pub mod element;
pub mod launch;
pub mod target;
pub mod tile;

pub use element::{DType, E4m3, E4m3Fnuz, E5m2, E5m2Fnuz, Element, bf16, f16};
pub use target::Target;
pub use wavetile_macros::kernel;
