//! The kernels. This crate is compiled for each GPU, and for the host, which gets their launchers.
#![no_std]

use wavetile_kernel::prelude::*;

/// The rows and columns that one workgroup takes.
pub const TILE: [u32; 2] = [16, 256];
const WAVES: u32 = 4;

distribution! {
    /// Each lane holds runs of four neighbours in a row, which it moves 16 bytes at a time.
    Block: [TILE[0], TILE[1]] = Map::coalesced(TILE[0], TILE[1], 4, WAVES);
}

/// `out = scale * x + y`, for matrices of any size. Launch one workgroup for each tile of `out`.
#[kernel(waves = WAVES)]
pub fn scale_add(wg: Workgroup, scale: f32, x: View<f32>, y: View<f32>, mut out: ViewMut<f32>) {
    let at = wg.tile_origin(TILE, out.shape());
    // A window reads zeros and drops writes outside its view, so edges need no code.
    let x = x.window::<Block>(at).load();
    let y = y.window::<Block>(at).load();
    out.window(at).store(&x.zip(&y, |x, y| scale * x + y));
}
