//! A format of our own for the library's GEMM: 4-bit codes that pick from a table, with a scale of f16 for each group.

use wavetile_kernel::gemm::quantized::{self, Format, Weights};
use wavetile_kernel::gemm::{FourWaves, Gemm, Order, Output, Pipeline, Spot, Tiling, Work};
use wavetile_kernel::prelude::*;

/// A weight is its code's level times its group's scale.
pub struct Levels;

impl Format for Levels {
    const BITS: u32 = 4;
    type Parameter = f16;

    fn value(code: u32, _: f16) -> f32 {
        // The sizes of the levels, a byte for each. The code's top bit is the sign.
        let sizes = u64::from_le_bytes([1, 13, 25, 38, 53, 72, 96, 127]);
        let size = f32::from((sizes >> (code % 8 * 8)) as u8);
        if code < 8 { size } else { -size }
    }

    fn scale(scale: f16) -> f32 {
        scale.cast()
    }
}

/// The types that the matrix instructions take, and a tile for few rows.
pub struct FewRows;

impl Gemm for FewRows {
    type A = f16;
    type B = f16;
    const TILING: Tiling = Tiling::new(16, 64, 128).waves(1, 4).orders(Order::RowMajor, Order::ColMajor).aligned();
}

struct Rounded<'a>(ViewMut<'a, f16>);

impl Output<f32> for Rounded<'_> {
    fn write<D: Distribution>(&mut self, Spot { at, .. }: Spot, sums: &Tile<f32, D>) {
        self.0.window(at).store(&sums.cast());
    }
}

/// `y = x W'`. `work` holds `FewRows::TILING.schedule(1, [m, n, k])`, and the grid is that schedule's `items()`.
#[kernel(waves = FewRows::TILING.wave_count())]
pub fn table_layer(
    wg: Workgroup,
    #[lds] lds: <FourWaves<FewRows> as Pipeline>::Lds,
    x: View<f16>,
    weights: Weights<f16>,
    y: ViewMut<f16>,
    work: Work,
) {
    quantized::run::<FourWaves<FewRows>, Levels>(&wg, lds, x, weights, Rounded(y), work);
}
