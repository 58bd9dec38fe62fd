//! A transpose that reads and writes global memory along rows, and turns each tile in LDS.

use wavetile_kernel::layout::{Arrangement, LdsLayout, Swizzle};
use wavetile_kernel::prelude::*;
use {Axis::*, Owner::*};

const WAVES: u32 = 8;

distribution! {
    /// Neighbouring lanes go along a row. With one element each, they are coalesced at any alignment.
    pub Block: [64, 64] = Map::ONE.then(Lane, Col, WAVE_SIZE).filling(64, 64, WAVES);
}

/// Row `r` is stored with its columns XORed by `r`, so that a column lies in as many banks as a row does.
struct Staged;

impl Arrangement for Staged {
    const LAYOUT: LdsLayout = LdsLayout::new(64, 64, Col)
        .swizzled(Swizzle::NONE.flip(0, 4).flip(1, 8).flip(2, 16).flip(3, 32).flip(4, 64).flip(5, 128));
}

/// `y` is the transpose of `x`. The grid is `tile_count(Block::SHAPE, x.shape())`.
#[kernel(waves = WAVES)]
pub fn transpose(wg: Workgroup, #[lds] mut lds: Lds<f32, Staged>, x: View<f32>, mut y: ViewMut<f32>) {
    let [row, col] = wg.tile_origin(Block::SHAPE, x.shape());
    lds.store(&x.window::<Block>([row, col]).load());
    let by_columns = wg.barrier(lds).load::<Transposed<Block>>([0, 0]);
    y.window([col, row]).store(&by_columns.transposed());
}
