//! Groups that are products of their own, which a table in memory describes.

use super::{Found, Groups};
use crate::Element;
use crate::arch::scalar;
use crate::gemm::{Gemm, Item, Output, Pipeline, Schedule, Spot, Strip, Sums, Unchanged, Work, finish};
use crate::launch::{Pointer, PointerMut};
use crate::layout::Distribution;
use crate::tile::{Geometry, Team, Tile, View, ViewMut, Workgroup};

/// The words of a row of the table: where the product's tiles end among the launch's; M, N and K; and for each of A, B's
/// transpose and C, its address's low and high halves and its two strides.
pub const WORDS: usize = 16;

struct Rounded<'a, T: Element>(ViewMut<'a, T>);

impl<Acc: Element, T: Element> Output<Acc> for Rounded<'_, T> {
    #[inline]
    fn write<D: Distribution>(&mut self, Spot { at, .. }: Spot, sums: &Tile<Acc, D>) {
        self.0.window(at).store(&sums.cast());
    }

    #[inline]
    fn take_whole<S: Sums<Acc>>(&mut self, _: u32, sums: S) -> Option<S> {
        sums.round_into(self.0.reborrow());
        None
    }
}

/// A whole kernel's body. The `groups` cut as many rows as there are tiles, by the table's first column, in tiles of 1x1.
///
/// # Safety
/// Each row of the table describes matrices that meet the contract of a view.
#[inline]
pub unsafe fn run<P: Pipeline<Gemm = G>, G: Gemm>(
    wg: &Workgroup,
    lds: P::Lds,
    table: View<'_, u32>,
    groups: Groups<'_>,
) {
    let Some(Found { matrices: [group, _], rows: [tile, _], start, .. }) = groups.find(wg.index(), [1, 1]) else {
        return;
    };
    let own = table.get([group, wg.lane()]).unwrap_or(0);
    let word = |index: u32| scalar(wg.shuffle(own, index));
    let ([m, n, k], shape @ [rows, cols, depth]) = ([1, 2, 3].map(word), G::TILING.tile);
    let matrix = |first: u32, [rows, cols]: [u32; 2]| {
        let [low, high, row_stride, col_stride] = [0, 1, 2, 3].map(|at| u64::from(word(first + at)));
        (low | high << 32, Geometry { rows, cols, row_stride, col_stride })
    };
    let ((a, of_a), (b, of_b), (c, of_c)) = (matrix(4, [m, k]), matrix(8, [n, k]), matrix(12, [m, n]));
    // SAFETY: the caller's contract.
    let (a, b, c) = unsafe {
        let c = ViewMut::<G::A>::from_raw(PointerMut::new(c), of_c);
        (View::<G::A>::from_raw(Pointer::new(a), of_a), View::<G::B>::from_raw(Pointer::new(b), of_b), c)
    };
    let down = m.div_ceil(rows).max(1);
    let origin @ [top, left] = [(tile - start) % down * rows, (tile - start) / down * cols].map(scalar);
    let (a, b) =
        (Strip::new(a.part([top, 0], [rows, k]), Unchanged), Strip::new(b.part([left, 0], [cols, k]), Unchanged));
    let item = Item { matrix: 0, origin, first_step: 0, steps: k.div_ceil(depth), partial: None };
    let (sums, lds) = P::multiply(wg, lds, item.steps, &a, &b);
    finish::<P>(wg, lds, &sums, item, Rounded(c), Work::in_clusters(Schedule::new(shape, 1, [rows, 1, 1])));
}
