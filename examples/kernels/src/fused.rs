//! A layer with 8-bit weights, as one kernel: the library's GEMM, with our own operations on B and on C.

use wavetile_kernel::gemm::{self, FourWaves, Gemm, Input, Output, Pipeline, Spot, Tiling, Work};
use wavetile_kernel::launch::Argument;
use wavetile_kernel::prelude::*;

/// The types that the matrix instructions take, and the tile.
pub struct Layer;

impl Gemm for Layer {
    type A = f16;
    type B = f16;
    const TILING: Tiling = Tiling::new(128, 64, 32).waves(2, 2);
}

/// What becomes of the sums: `y = residual + max(sums * scale, 0)^2`.
#[derive(Argument)]
pub struct Finish<'a> {
    /// One row, with the scale of each column of the weights.
    pub scale: View<'a, f32>,
    /// M x N.
    pub residual: View<'a, f16>,
    /// M x N.
    pub y: ViewMut<'a, f16>,
}

impl Output<f32> for Finish<'_> {
    fn write<D: Distribution>(&mut self, Spot { at, .. }: Spot, sums: &Tile<f32, D>) {
        let scale = self.scale.broadcast(self.y.shape()).window::<D>(at).load();
        let activated = (*sums * scale).map(|x| if x < 0.0 { 0.0 } else { x * x });
        let residual = self.residual.window::<D>(at).load().cast::<f32>();
        self.y.window(at).store(&(residual + activated).cast());
    }
}

/// Multiplies `x` (M x K) by `weights` (K x N). `work` holds `Layer::TILING.schedule(1, [m, n, k])`, and the grid is
/// that schedule's `items()`.
#[kernel(waves = Layer::TILING.wave_count())]
pub fn quantised_layer(
    wg: Workgroup,
    #[lds] lds: <FourWaves<Layer> as Pipeline>::Lds,
    x: View<f16>,
    weights: View<i8>,
    finish: Finish,
    work: Work,
) {
    let weights = Input::new(weights).map(|weight: i8| weight.cast::<f16>());
    gemm::run::<FourWaves<Layer>>(&wg, lds, Input::new(x), weights, finish, work);
}
