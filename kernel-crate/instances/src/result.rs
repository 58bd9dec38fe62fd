//! The kernel that moves matrices of C's shape between the caller's memory and the product's, where an epilogue cannot.

use wavetile_kernel::arch::loops::rolled;
use wavetile_kernel::gemm::{PACK_TILE, PACK_WAVES, for_each_tile};
use wavetile_kernel::prelude::*;
use wavetile_kernel::tile::{AnyBatch, AnyBatchMut};
use wavetile_kernel::with_element;

const ROWS: u32 = PACK_TILE / 4;

distribution! {
    Quarter: [ROWS, PACK_TILE] = Map::coalesced(ROWS, PACK_TILE, 4, PACK_WAVES);
}

const fn is_usual_float(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::Bf16 | DType::F32)
}

/// Sets `to`, of floats, to `from`, of f16, bf16 or f32, times any `scale` of its matrix; and raises any `largest` to
/// the bits of `from`'s greatest magnitude. Elements of i32 or f64 are only copied. Any grid shares out the tiles.
#[kernel(waves = PACK_WAVES, overlap)]
pub fn pack_result(wg: Workgroup, from: AnyBatch, mut to: AnyBatchMut, scale: Batch<f32>, mut largest: ViewMut<u32>) {
    let mut most = 0;
    for_each_tile([wg.id(), wg.count()], to.count(), to.geometry().shape(), (), |(), matrix, [top, left]| {
        rolled(PACK_TILE / ROWS, (), |(), quarter| {
            let at = [top + quarter * ROWS, left];
            let values: Tile<f32, Quarter> = with_element!(
                T if const { is_usual_float(T::DTYPE) } && from.is(T::DTYPE)
                    => from.typed::<T>().matrix(matrix).window(at).load().cast(),
                else with_element!(T if const { matches!(T::DTYPE, DType::I32 | DType::F64) } && from.is(T::DTYPE) => {
                    let values = from.typed::<T>().matrix(matrix).window::<Quarter>(at).load();
                    return to.reborrow().typed().matrix(matrix).window(at).store(&values);
                }, else panic!())
            );
            // Magnitudes order as their bits do, with NaN last.
            _ = values.map(|value| most = value.abs().to_bits().max(most));
            let values = values * scale.matrix(matrix).get([0, 0]).unwrap_or(1.0);
            with_element!(
                T if const { is_usual_float(T::DTYPE) || T::DTYPE.is_fp8() } && to.is(T::DTYPE)
                    => to.reborrow().typed::<T>().matrix(matrix).window(at).store(&values.cast()),
                else panic!()
            )
        })
    });
    if largest.rows() > 0 {
        let most = wg.reduce(most, u32::max);
        if wg.thread() == 0 {
            largest.slot([0, 0]).atomic_max(most);
        }
    }
}
