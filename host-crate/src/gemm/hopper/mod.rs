//! Planning and launching the kernels that use Hopper's copy engine.

mod cost;
mod deal;
mod launch;
#[cfg(test)]
mod tests;

pub(super) use cost::{Candidate, best};
pub(super) use deal::Deal;
pub(super) use launch::launch;

use wavetile_instances::{Instance, Kind};

use super::addresses::VECTOR_BYTES;
use super::intake::Side;

pub(super) fn takes_tensors(instance: &Instance) -> bool {
    matches!(instance.kind, Kind::Persistent | Kind::Swapped)
}

/// Whether a tensor map can describe `side`, with K or else its rows as the contiguous axis.
pub(super) fn has_tensor(side: &Side, k: usize, along_k: bool) -> bool {
    let (strides, size) = (side.strides, side.dtype.size());
    let (inner, leading, extent) =
        if along_k { (strides.col, strides.row, k) } else { (strides.row, strides.col, side.rows) };
    !side.unaligned && inner == 1 && leading >= extent && is_stride(leading * size) && is_stride(strides.batch * size)
}

/// Whether a tensor map takes a stride of `bytes`.
fn is_stride(bytes: usize) -> bool {
    (bytes as u64).is_multiple_of(VECTOR_BYTES) && bytes < 1 << 40
}
