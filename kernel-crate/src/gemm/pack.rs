//! Copies an operand that no fast kernel takes into one that they all do: aligned, with K contiguous.

use crate::Element;
use crate::arch::WAVE_SIZE;
use crate::layout::{Map, RowMajor, Transposed};
use crate::tile::{Batch, BatchMut, Lds, Team, Workgroup};

/// The rows and columns that one workgroup of [`pack`] copies.
pub const PACK_TILE: u32 = 64;
/// Waves in a kernel that calls [`pack`].
pub const PACK_WAVES: u32 = 256 / WAVE_SIZE;
/// The LDS of a kernel that calls [`pack`].
pub type PackLds<T> = Lds<T, RowMajor<PACK_TILE, PACK_TILE>>;

crate::distribution! {
    // Neighbouring lanes read neighbouring elements, which coalesces at any alignment.
    Singly: [PACK_TILE, PACK_TILE] = Map::coalesced(PACK_TILE, PACK_TILE, 1, PACK_WAVES);
    InRuns: [PACK_TILE, PACK_TILE] = Map::coalesced(PACK_TILE, PACK_TILE, 8, PACK_WAVES);
}

/// Sets `to` to `op` of `from`, and to `op` of zero where it is the larger. Workgroups share out the tiles of `to`,
/// however many of them there are.
#[inline]
pub fn pack<T: Element, U: Element>(
    wg: &Workgroup,
    mut lds: PackLds<T>,
    from: Batch<'_, T>,
    mut to: BatchMut<'_, U>,
    op: impl Fn(T) -> U,
) {
    let ([x, y, z], [across, down, deep]) = (wg.id(), wg.count());
    let (geometry, mut at) = (to.geometry(), [y * PACK_TILE, x * PACK_TILE, z]);
    while at[2] < to.count() {
        let (source, origin) = (from.matrix(at[2]), [at[0], at[1]]);
        if source.geometry().col_stride <= source.geometry().row_stride {
            lds.store(&source.window::<Singly>(origin).gather_or(T::zeroed()));
        } else {
            lds.store(&source.window::<Transposed<Singly>>(origin).gather_or(T::zeroed()));
        }
        let ready = wg.barrier(lds);
        to.reborrow().matrix(at[2]).window(origin).store(&ready.load::<InRuns>([0, 0]).map(&op));
        lds = wg.barrier(ready);

        at[1] += across * PACK_TILE;
        if at[1] >= geometry.cols {
            (at[1], at[0]) = (x * PACK_TILE, at[0] + down * PACK_TILE);
        }
        if at[0] >= geometry.rows {
            (at[0], at[2]) = (y * PACK_TILE, at[2].saturating_add(deep));
        }
    }
}

/// Writes each matrix of `from`, which is B as N x K, in the [prepared](super::Tiling::prepared) form: N / 16 x 16 K.
/// A thread takes one column of that, and the grid's y and z share out rows and matrices.
#[doc(hidden)]
#[inline]
pub fn prepare<T: Element>(wg: &Workgroup, from: Batch<'_, T>, mut to: BatchMut<'_, T>) {
    let ([x, y, z], [_, down, deep]) = (wg.id(), wg.count());
    let (run, col) = (16 / size_of::<T>() as u32, x * wg.threads() + wg.thread());
    let (turn, k) = (col / run % 16, col / (16 * run) * run + col % run);
    for matrix in (z..to.count()).step_by(deep.max(1) as usize) {
        for row in (y..to.geometry().rows).step_by(down.max(1) as usize) {
            let value = from.matrix(matrix).get([16 * row + turn, k]).unwrap_or(T::zeroed());
            to.reborrow().matrix(matrix).set([row, col], value);
        }
    }
}
