//! Composable Kernel's programs as commands, with their flags, lines and JSON.

pub mod batched_gemm;
mod experts;
pub mod fused_moe;
pub mod gemm;
pub mod gemm_universal;
pub mod grouped_gemm;
pub mod moe_sorting;
mod numbers;
mod product;
mod timed;
pub mod topk_softmax;
