//! The kernels that wavetile ships prebuilt, and the facts that the host plans by.
#![no_std]

#[doc(hidden)]
pub mod activations;
mod chips;
#[doc(hidden)]
pub mod experts;
#[doc(hidden)]
pub mod grouped;
mod hopper;
mod inference;
mod instance;
mod list;
#[doc(hidden)]
pub mod probes;
#[doc(hidden)]
pub mod quantized;
mod radeon;
#[doc(hidden)]
pub mod result;
pub mod support;

pub use instance::{Instance, Kind, Launcher};
pub use list::instances;
