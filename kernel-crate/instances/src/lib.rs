//! The kernels that wavetile ships prebuilt.
#![no_std]

use wavetile_kernel::kernel;
use wavetile_kernel::launch::PointerMut;
use wavetile_kernel::tile::Workgroup;

/// Writes `value` to `out`.
///
/// # Safety
///
/// `out` is the address of an `f32`.
#[kernel(waves = 1)]
pub unsafe fn store_f32(_wg: Workgroup, out: PointerMut<f32>, value: f32) {
    // SAFETY: the caller's promise.
    unsafe { out.as_ptr().write(value) }
}
