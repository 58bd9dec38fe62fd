//! The softmax of each row, for rows of any length.

use wavetile_kernel::prelude::*;

distribution! {
    /// As much of a row as a workgroup holds at once.
    Piece<const WIDTH: u32, const WAVES: u32>: [1, WIDTH] = Map::coalesced(1, WIDTH, 1, WAVES);
}

/// Where the waves that share a row combine their results.
type Meeting<D> = Lds<f32, Partials<D>>;

fn softmax<D: Distribution>(wg: Workgroup, mut lds: Meeting<D>, x: View<f32>, mut y: ViewMut<f32>) {
    let (row, width) = (wg.index(), D::MAP.cols());
    let load = |index: u32| x.window::<D>([row, index * width]).load_or(f32::NEG_INFINITY);
    let pieces = x.cols().div_ceil(width);

    // `sum` is that of exp(x - max), and shrinks when `max` grows. A finite start keeps -inf - -inf out of it.
    let (mut max, mut sum) = (Tile::<f32, Rows<D>>::splat(f32::MIN), Tile::<f32, Rows<D>>::zero());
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
        y.window([row, index * width]).store(&((piece - max).map(math::exp) * sum.map(math::recip)));
    }
}

macro_rules! kernels {
    ($($name:ident: $width:literal, $waves:literal;)*) => {$(
        /// Each row of `y` is `exp(x) / sum(exp(x))`. The grid counts rows.
        #[kernel(waves = $waves)]
        pub fn $name(wg: Workgroup, #[lds] lds: Meeting<Piece<$width, $waves>>, x: View<f32>, y: ViewMut<f32>) {
            softmax(wg, lds, x, y);
        }
    )*};
}

kernels! {
    softmax_1024: 1024, 2;
    softmax_4096: 4096, 4;
    softmax_16384: 16384, 16;
}
