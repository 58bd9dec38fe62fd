//! The sum of two vectors, each a view of one row.

use wavetile_kernel::prelude::*;

distribution! {
    /// What one workgroup adds. Each lane takes four neighbours at a time, which is one 16-byte access.
    pub Block: [1, 1024] = Map::coalesced(1, 1024, 4, 4);
}

/// `sum = x + y`. The grid is `tile_count(Block::SHAPE, sum.shape())`.
#[kernel(waves = 4)]
pub fn add(wg: Workgroup, x: View<f32>, y: View<f32>, mut sum: ViewMut<f32>) {
    let at = wg.tile_origin(Block::SHAPE, sum.shape());
    let (x, y) = (x.window::<Block>(at).load(), y.window::<Block>(at).load());
    sum.window(at).store(&(x + y));
}
