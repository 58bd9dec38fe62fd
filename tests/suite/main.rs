//! Tests of the host library and the prebuilt kernels together.
//!
//! They run on `WAVETILE_DEVICE` if it is set, else on a GPU if there is one, and else on the emulator, with checking
//! on, for every chip whose kernels were built. Those on the fake HIP need `libwavetile_fake_hip.so` beside the
//! binary, and some need gfx942's kernels. `--ignored on_a_gpu on_nvidia` runs those that need such a GPU.

mod arithmetic;
mod attribute;
mod devices;
mod drivers;
mod experts;
#[cfg(not(feature = "link-hip"))]
mod fake_hip;
#[cfg(not(feature = "link-hip"))]
mod first_machine;
mod grouped;
mod hard_cases;
mod invariance;
mod launches;
mod linear_layers;
mod modules;
mod operations;
mod properties;
mod quantized;
mod radeon;
mod released;
mod results;
mod routing;
mod soundness;
mod support;
mod tuner;
mod tuning;
mod validation;
