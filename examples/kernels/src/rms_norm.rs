//! RMSNorm of each row in bf16, computed in f32, for rows of any length.

use wavetile_kernel::prelude::*;

const WIDTH: u32 = 4096;
const WAVES: u32 = 4;

distribution! {
    /// As much of a row as a workgroup holds at once.
    Piece: [1, WIDTH] = Map::coalesced(1, WIDTH, 8, WAVES);
}

/// Each row of `y` is `x / sqrt(mean(x * x) + epsilon) * weight`, where `weight` is one row. The grid counts rows.
#[kernel(waves = WAVES)]
pub fn rms_norm(
    wg: Workgroup,
    #[lds] mut lds: Lds<f32, Partials<Piece>>,
    x: View<bf16>,
    weight: View<bf16>,
    epsilon: f32,
    mut y: ViewMut<bf16>,
) {
    let (row, pieces) = (wg.index(), x.cols().div_ceil(WIDTH));
    let load = |view: View<bf16>, row: u32, index: u32| view.window::<Piece>([row, index * WIDTH]).load();

    let (mut piece, mut squares) = (Tile::zero(), Tile::<f32, Rows<Piece>>::zero());
    for index in 0..pieces {
        piece = load(x, row, index);
        squares = squares + piece.cast::<f32>().map(|x| x * x).reduce_rows_lds(&wg, &mut lds, |a, b| a + b);
    }
    let scale = (squares / x.cols() as f32 + epsilon).map(math::rsqrt);

    for index in (0..pieces).rev() {
        if index + 1 < pieces {
            piece = load(x, row, index);
        }
        let scaled = piece.cast::<f32>() * scale * load(weight, 0, index).cast::<f32>();
        y.window([row, index * WIDTH]).store(&scaled.cast());
    }
}
