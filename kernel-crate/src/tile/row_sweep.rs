//! A sweep of chosen rows.

use super::coords::Coords;
use super::sweep::{Fill, Step};
use super::{Filling, Lds, Sweep, Tile, View};
use crate::Element;
use crate::arch::{Caching, OUTSIDE, loops::unroll};
use crate::layout::{Arrangement, Distribution};
use core::hint::select_unpredictable;

/// As a [`Sweep`], for any rows of the view. A step of the loop costs no more.
pub struct RowSweep<'a, T: Element, D> {
    sweep: Sweep<'a, T, D>,
    /// The offset of the row of each load, or `OUTSIDE`: for loads into registers, and for those into LDS.
    starts: [Tile<u32, D>; 2],
}

impl<'a, T: Element> View<'a, T> {
    /// As [`sweep`](Self::sweep), where row `r` of each tile is row `row_of(r)` of the view, or zeros if it has none.
    ///
    /// # Panics
    /// As that does; if `D`'s runs do not lie along rows; or if the view spans 2 GiB less 4 KiB.
    #[inline]
    pub fn sweep_rows<D: Distribution>(self, row_of: impl Fn(u32) -> u32) -> RowSweep<'a, T, D> {
        let (sweep, size) = (self.sweep::<D>(), size_of::<T>() as u32);
        let (view, mut starts) = (sweep.view(), [Tile::zero(); 2]);
        // `sweep` has seen that the stride has 32 bits.
        let stride = view.geometry.row_stride as u32;
        let span = u64::from(view.rows()) * u64::from(stride) + u64::from(view.cols());
        assert!((Sweep::<T, D>::AXIS == 1) & (span < u64::from((OUTSIDE - 4096) / size)));
        let start = |row: u32| {
            let chosen = row_of(row);
            select_unpredictable(chosen < view.rows(), chosen.wrapping_mul(stride * size), OUTSIDE)
        };
        unroll(Sweep::<T, D>::LOADS, |load| {
            starts[0].set(load, start(Coords::<D>::of(Sweep::<T, D>::RUN.start(load))[0]));
            starts[1].set(load, start(Sweep::<T, D>::filled_row(load)));
        });
        RowSweep { sweep, starts }
    }
}

impl<T: Element, D: Distribution> RowSweep<'_, T, D> {
    #[inline]
    pub(crate) fn with_caching(self, caching: Caching) -> Self {
        Self { sweep: self.sweep.with_caching(caching), ..self }
    }

    #[inline]
    fn offsets(&self, step: Step, is_fill: bool) -> impl Fn(u32, [u32; 2], [u32; 2]) -> u32 {
        move |load, at, more| {
            let (start, col) = (self.starts[usize::from(is_fill)].get(load), at[1] + more[1]);
            let is_inside = (start != OUTSIDE) & step.width.is_none_or(|width| col < width);
            select_unpredictable(is_inside, start + col * size_of::<T>() as u32, OUTSIDE)
        }
    }

    #[inline]
    fn load(&self, step: Step) -> Tile<T, D> {
        // SAFETY: each start is that of a row of the view, all of which is near.
        unsafe { Sweep::load_at(step, self.offsets(step, false)) }
    }

    #[inline]
    fn fill<U: Element, L: Arrangement>(&self, step: Step, lds: Lds<U, L>) -> Lds<U, L, Filling> {
        // SAFETY: as in `load`.
        unsafe { self.sweep.fill_at(step, lds, self.offsets(step, true)) }
    }

    /// As [`Sweep::load_first`].
    #[inline]
    pub fn load_first(&self) -> Tile<T, D> {
        self.load(self.sweep.first())
    }

    /// As [`Sweep::load_after`].
    #[inline]
    pub fn load_after(&self, step: u32) -> Tile<T, D> {
        self.load(self.sweep.after(step))
    }

    /// As [`Sweep::fill_first`].
    #[inline]
    pub fn fill_first<U: Element, L: Arrangement>(&self, lds: Lds<U, L>) -> Lds<U, L, Filling> {
        const { Fill::<T, D, U, L>::WAVES };
        self.fill(self.sweep.first(), lds)
    }

    /// As [`Sweep::fill_after`]. Where a tile ends 2 GiB or more from the view's start, it may read another tile.
    #[inline]
    pub fn fill_after<U: Element, L: Arrangement>(&self, step: u32, lds: Lds<U, L>) -> Lds<U, L, Filling> {
        const { Fill::<T, D, U, L>::WAVES };
        self.fill(self.sweep.near(step), lds)
    }
}
