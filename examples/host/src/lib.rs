//! The host's side of the manual's kernels: a function that launches each, and one that computes it on the CPU.
#![forbid(unsafe_code)]

pub mod launch;
pub mod reference;

/// The compiled kernels.
pub static KERNELS: wavetile::Kernels = wavetile::include_kernels!();
