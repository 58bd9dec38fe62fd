//! The host's side of the manual's kernels: a function that launches each, and one that computes it on the CPU.
#![forbid(unsafe_code)]

pub mod launch;
pub mod reference;

/// The compiled kernels.
pub static KERNELS: wavetile::Kernels = wavetile::include_kernels!();

/// Compiles and runs the code in the language's reference.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/language.md")]
struct Reference;
