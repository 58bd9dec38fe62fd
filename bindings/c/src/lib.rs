//! `libwavetile`. The comments on public items are the header's.

mod device;
mod gemm;
mod grouped;
mod linear;
mod moe;
mod quantized;
mod routing;
mod sized;
mod status;

use std::ffi::c_char;

/// The library's version, such as "0.1.0". The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn wavetile_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
