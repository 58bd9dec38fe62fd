//! Copies an operand that no fast kernel takes into one that they all do: aligned, with contiguous rows.

use crate::arch::WAVE_SIZE;
use crate::layout::{Map, RowMajor, Transposed};
use crate::tile::{Batch, BatchMut, Lds, Team, Workgroup};
use crate::{Element, Target};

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
    lds: PackLds<T>,
    from: Batch<'_, T>,
    to: BatchMut<'_, U>,
    op: impl Fn(T) -> U,
) {
    pack_as(wg, [wg.id(), wg.count()], lds, from, to, op)
}

/// As [`pack`] for two operands. The first `rows` of the grid's y, which are not all, take the first.
#[doc(hidden)]
#[inline]
pub fn pack_both<T: Element>(
    wg: &Workgroup,
    lds: PackLds<T>,
    rows: u32,
    [first, second]: [(Batch<'_, T>, BatchMut<'_, T>); 2],
) {
    let ([x, y, z], [across, down, deep]) = (wg.id(), wg.count());
    let ((from, to), y, down) = if y < rows { (first, y, rows) } else { (second, y - rows, down - rows) };
    pack_as(wg, [[x, y, z], [across, down, deep]], lds, from, to, |bits| bits)
}

/// As [`pack`], for this place in a grid of this size.
#[inline]
fn pack_as<T: Element, U: Element>(
    wg: &Workgroup,
    place: [[u32; 3]; 2],
    lds: PackLds<T>,
    from: Batch<'_, T>,
    mut to: BatchMut<'_, U>,
    op: impl Fn(T) -> U,
) {
    for_each_tile(place, to.count(), to.geometry().shape(), lds, |mut lds, matrix, origin| {
        let (source, mut target) = (from.matrix(matrix), to.reborrow().matrix(matrix));
        if const { !Target::CURRENT.is_amd() } && source.geometry().col_stride == 1 {
            // L1 serves a lane's neighbouring elements faster than LDS could hand them round.
            target.window(origin).store(&source.window::<InRuns>(origin).load_unrolled().map(&op));
            return lds;
        }
        if source.geometry().col_stride <= source.geometry().row_stride {
            lds.store(&source.window::<Singly>(origin).gather_or(T::zeroed()));
        } else {
            lds.store(&source.window::<Transposed<Singly>>(origin).gather_or(T::zeroed()));
        }
        let ready = wg.barrier(lds);
        target.window(origin).store(&ready.load::<InRuns>([0, 0]).map(&op));
        wg.barrier(ready)
    });
}

/// Folds `visit` over the matrix and the origin of each tile that falls to this place in a grid of this size.
#[doc(hidden)]
#[inline]
pub fn for_each_tile<State>(
    [[x, y, z], [across, down, deep]]: [[u32; 3]; 2],
    count: u32,
    [rows, cols]: [u32; 2],
    mut state: State,
    mut visit: impl FnMut(State, u32, [u32; 2]) -> State,
) -> State {
    let mut at = [y * PACK_TILE, x * PACK_TILE, z];
    while at[2] < count {
        state = visit(state, at[2], [at[0], at[1]]);
        at[1] += across * PACK_TILE;
        if at[1] >= cols {
            (at[1], at[0]) = (x * PACK_TILE, at[0] + down * PACK_TILE);
        }
        if at[0] >= rows {
            (at[0], at[2]) = (y * PACK_TILE, at[2].saturating_add(deep));
        }
    }
    state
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
