//! The kernels. This crate is compiled for each GPU, and for the host, which gets their launchers.
#![no_std]

use wavetile_kernel::prelude::*;

const WAVES: u32 = 4;

distribution! {
    /// The tile of one workgroup. Each lane holds runs of four neighbours: 16 bytes to an access.
    Block: [16, 256] = Map::coalesced(16, 256, 4, WAVES);
}

/// The workgroups to launch for a result of `shape`.
pub fn grid(shape: [u32; 2]) -> u32 {
    tile_count(Block::SHAPE, shape)
}

/// `out = scale * x + y`, for matrices of any size.
#[kernel(waves = WAVES)]
pub fn scale_add(wg: Workgroup, scale: f32, x: View<f32>, y: View<f32>, mut out: ViewMut<f32>) {
    let at = wg.tile_origin(Block::SHAPE, out.shape());
    // A window reads zeros and drops writes outside its view, so edges need no code.
    let x = x.window::<Block>(at).load();
    let y = y.window::<Block>(at).load();
    out.window(at).store(&(x * scale + y));
}
