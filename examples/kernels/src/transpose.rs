//! A transpose that reads and writes global memory along rows, and turns each tile in LDS.

use wavetile_kernel::layout::{Arrangement, LdsLayout, Swizzle};
use wavetile_kernel::prelude::*;
use {Axis::*, Owner::*};

distribution! {
    /// The tile as it arrives: neighbouring lanes go along a row.
    pub Block: [64, 64] = Map::coalesced(64, 64, 4, 4);
    /// The tile as it leaves: each lane holds a square of 4x4, and neighbouring lanes go down a column.
    Squares: [64, 64] = Map::ONE.then(Reg, Row, 4).then(Reg, Col, 4).then(Lane, Row, 16).filling(64, 64, 4);
}

/// Lanes that read together are four rows apart, so bits 2 to 5 of a row's number choose its banks.
struct Staged;

impl Arrangement for Staged {
    const LAYOUT: LdsLayout =
        LdsLayout::new(64, 64, Col).swizzled(Swizzle::NONE.flip(2, 16).flip(3, 32).flip(4, 64).flip(5, 128));
}

/// `y` is the transpose of `x`. The grid is `tile_count(Block::SHAPE, x.shape())`.
#[kernel(waves = 4)]
pub fn transpose(wg: Workgroup, #[lds] mut lds: Lds<f32, Staged>, x: View<f32>, mut y: ViewMut<f32>) {
    let [row, col] = wg.tile_origin(Block::SHAPE, x.shape());
    lds.store(&x.window::<Block>([row, col]).load());
    let squares = wg.barrier(lds).load::<Squares>([0, 0]);
    y.window([col, row]).store(&squares.transposed());
}
