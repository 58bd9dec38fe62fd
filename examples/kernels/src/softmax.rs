//! The softmax of each row, for rows of any length.

use wavetile_kernel::prelude::*;

const WIDTH: u32 = 4096;
const WAVES: u32 = 4;

distribution! {
    /// As much of a row as a workgroup holds at once.
    Piece: [1, WIDTH] = Map::coalesced(1, WIDTH, 4, WAVES);
}

/// Each row of `y` is `exp(x) / sum(exp(x))`. The grid counts rows.
#[kernel(waves = WAVES)]
pub fn softmax(wg: Workgroup, #[lds] mut lds: Lds<f32, Partials<Piece>>, x: View<f32>, mut y: ViewMut<f32>) {
    let (row, pieces) = (wg.index(), x.cols().div_ceil(WIDTH));
    let load = |index: u32| x.window::<Piece>([row, index * WIDTH]).load_or(f32::NEG_INFINITY);

    // `sum` is that of exp(x - max), and shrinks when `max` grows. A finite start keeps -inf - -inf out of it.
    let (mut max, mut sum) = (Tile::<f32, Rows<Piece>>::splat(f32::MIN), Tile::<f32, Rows<Piece>>::zero());
    let mut piece = Tile::zero();
    for index in 0..pieces {
        piece = load(index);
        let new_max = max.zip(&piece.reduce_rows_lds(&wg, &mut lds, f32::max), f32::max);
        let added = (piece - new_max).map(math::exp).reduce_rows_lds(&wg, &mut lds, |a, b| a + b);
        (max, sum) = (new_max, sum * (max - new_max).map(math::exp) + added);
    }

    // Backwards, because the last piece is still in registers, and those just before it are in the cache.
    for index in (0..pieces).rev() {
        if index + 1 < pieces {
            piece = load(index);
        }
        y.window([row, index * WIDTH]).store(&((piece - max).map(math::exp) * sum.map(math::recip)));
    }
}
