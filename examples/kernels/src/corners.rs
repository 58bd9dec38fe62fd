//! Kernels for the tests alone, which reach the corners of the language that the examples do not.

use wavetile_kernel::prelude::*;
use {Axis::*, Owner::*};

distribution! {
    Runs<const LEN: u32>: [32, 64] = Map::coalesced(32, 64, LEN, 2);
    /// Registers, lanes and waves each split both axes, and two waves hold copies.
    Mixed: [48, 64] = Map::ONE
        .then(Reg, Row, 3).then(Lane, Col, 4).then(Wave, Row, 2).then(Reg, Col, 2).then(Lane, Row, 8)
        .then(Wave, Replica, 2).then(Wave, Col, 2).then(Lane, Col, WAVE_SIZE / 32).then(Reg, Col, 128 / WAVE_SIZE);
    Short: [2, 4] = Map::coalesced(2, 4, 1, 1);
}

macro_rules! copies {
    ($($name:ident: $element:ty, $distribution:ty;)*) => {$(
        /// Copies the window at `at` to the corner of `y`, with `fill` outside `x`.
        #[kernel(waves = 2)]
        pub fn $name(_: Workgroup, x: View<$element>, at: [u32; 2], fill: $element, mut y: ViewMut<$element>) {
            y.window([0, 0]).store(&x.window::<$distribution>(at).load_or(fill));
        }
    )*};
}

copies! {
    copy_byte_pairs: u8, Runs<2>;
    copy_bytes: u8, Runs<16>;
    copy_doubles: f64, Runs<4>;
    copy_columns: f16, Transposed<Runs<4>>;
}

/// Doubles the corner of `x` in place.
#[kernel(waves = 2)]
pub fn double(_: Workgroup, mut x: ViewMut<f32>) {
    let mut window = x.window::<Runs<4>>([0, 0]);
    window.store(&(window.load() * 2.0));
}

type Meeting = (Lds<i32, Partials<Mixed>>, Lds<i32, Partials<Transposed<Mixed>>>);

/// Each element of `y` is the largest of its row of `x`, less the sum of its column.
#[kernel(waves = 8)]
pub fn margins(wg: Workgroup, #[lds] mut lds: Meeting, x: View<i32>, mut y: ViewMut<i32>) {
    let x = x.window::<Mixed>([0, 0]).load();
    let largest = x.reduce_rows_lds(&wg, &mut lds.0, i32::max).broadcast::<Mixed>();
    let sums = x.transposed().reduce_rows_lds(&wg, &mut lds.1, |a, b| a + b).transposed();
    y.window([0, 0]).store(&largest.zip(&sums.broadcast(), |largest, sum| largest - sum));
}

/// Shows each kind of value, in a loop and under a branch.
#[kernel(waves = 2)]
pub fn show_kinds(wg: Workgroup, rounds: u32) {
    for round in 0..rounds {
        show!(round);
    }
    if wg.thread() == 70 {
        show!(-3i8, u64::MAX, [0.1f64, f64::NAN], 1.5f32.cast::<bf16>());
    }
    show!(Tile::<bool, Short>::from_fn(|[row, col]| row + wg.wave() == col));
}
