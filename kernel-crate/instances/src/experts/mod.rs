//! The kernels of an expert layer that are no products.

mod combine;
mod route;
mod sort;
mod units;

pub use combine::{COMBINING_WAVES, combine_slots, combined, gather_columns};
pub use route::{MOST_GROUPS, ROUTED, Scoring, route_tokens};
pub use sort::{SORTED_EXPERTS, count_slots, sort_slots};
pub use units::{SLOT_SHIFT, Units, pad_slots};

use wavetile_kernel::prelude::*;
use wavetile_kernel::tile::AnyBatch;

/// The elements `at` these places of a matrix of f16, bf16 or f32, with zeros outside it.
#[inline]
fn floats_at<D: Distribution>(matrix: AnyBatch, at: &Tile<(u32, u32), D>) -> Tile<f32, D> {
    if matrix.is(DType::F32) {
        return matrix.typed().matrix(0).elements_at(at).load();
    }
    wavetile_kernel::gemm::grouped::widen(matrix.bits().matrix(0).elements_at(at).load(), matrix.is(DType::Bf16))
}

/// One of those.
#[inline]
fn float_at(matrix: AnyBatch, at: [u32; 2]) -> f32 {
    if matrix.is(DType::F32) {
        return matrix.typed().matrix(0).get(at).unwrap_or(0.0);
    }
    let bits = matrix.bits().matrix(0).get(at).unwrap_or(0);
    if matrix.is(DType::Bf16) { bf16::from_bits(bits).cast() } else { f16::from_bits(bits).cast() }
}
