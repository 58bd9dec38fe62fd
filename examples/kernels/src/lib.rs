//! The manual's kernels, from vector add to flash attention.
#![no_std]
#![forbid(unsafe_code)]

pub mod add;
pub mod attention;
#[doc(hidden)]
pub mod corners;
pub mod debugging;
pub mod fused;
pub mod gemm;
pub mod rms_norm;
pub mod softmax;
pub mod table;
pub mod transpose;
