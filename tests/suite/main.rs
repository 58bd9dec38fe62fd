//! Tests of the host library and the prebuilt kernels together.
//!
//! They run on `WAVETILE_DEVICE` if it is set, else on a GPU if there is one, and else on the emulator, with checking
//! on, for every chip whose kernels were built. The binary needs no other file, except that the tests on the fake HIP
//! are skipped without its library.

mod devices;
mod drivers;
mod fake_hip;
mod hard_cases;
mod launches;
mod modules;
mod operations;
mod properties;
mod support;
mod tuning;
mod validation;
