//! Chosen rows of A or of B, as a pipeline's source.

use crate::Element;
use crate::arch::Caching;
use crate::gemm::{Fetch, Operation, Side, Source, Stage, Strip};
use crate::layout::{Distribution, Rows};
use crate::tile::{Filling, RowSweep, Sweep, Tile, View};

/// Rows by K. The operation makes zeros of zeros.
#[allow(clippy::large_enum_variant, reason = "only the registers that are used exist")]
pub(super) enum Picked<'a, S: Side, T: Element, F> {
    Swept(RowSweep<'a, T, Fetch<S>>, F),
    /// K is not contiguous, so the rows are the view's first.
    InOrder(Strip<'a, S, T, F>),
    AnyStrides(View<'a, T>, Tile<u32, Rows<Fetch<S>>>, F),
}

impl<'a, S: Side, T: Element, F: Operation<T, S::Element>> Picked<'a, S, T, F> {
    const K: u32 = Fetch::<S>::MAP.cols();

    /// Row `r` of the tile is row `row_of(r)` of the view, or zeros if it has none.
    #[inline]
    pub fn new(view: View<'a, T>, row_of: impl Fn(u32) -> u32, op: F) -> Self {
        if const { !S::TILING.is_aligned } {
            Self::AnyStrides(view, Tile::from_fn(|[row, _]| row_of(row)), op)
        } else if const { S::TILING.k_is_contiguous(S::INDEX) } {
            let caching =
                const { if S::TILING.is_streaming && S::INDEX == 1 { Caching::Once } else { Caching::Usual } };
            Self::Swept(view.sweep_rows(row_of).with_caching(caching), op)
        } else {
            Self::InOrder(Strip::new(view, op))
        }
    }
}

/// Evaluates the arm of the variant that `S` has, and leaves the others uncompiled.
macro_rules! by_variant {
    ($picked:expr, |$sweep:ident, $op:pat_param| $swept:expr, |$strip:ident| $in_order:expr, |$any:pat_param| $else:expr) => {
        match $picked {
            Self::Swept($sweep, $op) if const { S::TILING.is_aligned && S::TILING.k_is_contiguous(S::INDEX) } => $swept,
            Self::InOrder($strip) if const { S::TILING.is_aligned && !S::TILING.k_is_contiguous(S::INDEX) } => {
                $in_order
            }
            Self::AnyStrides(view, rows, op) if const { !S::TILING.is_aligned } => {
                let $any = (view, rows, op);
                $else
            }
            _ => unreachable!(),
        }
    };
}

impl<S: Side, T: Element, F: Operation<T, S::Element>> Source<S> for Picked<'_, S, T, F> {
    type Fetched = Tile<T, Fetch<S>>;

    const LOADS: u32 = Sweep::<T, Fetch<S>>::LOADS;

    #[inline]
    fn fetch_first(&self) -> Self::Fetched {
        by_variant!(self, |sweep, _| sweep.load_first(), |strip| strip.fetch_first(), |(view, rows, _)| {
            view.rows_at(rows, 0).load()
        })
    }

    #[inline]
    fn fetch_after(&self, step: u32) -> Self::Fetched {
        by_variant!(self, |sweep, _| sweep.load_after(step), |strip| strip.fetch_after(step), |(view, rows, _)| {
            view.rows_at(rows, (step + 1) * Self::K).load()
        })
    }

    #[inline]
    fn stage(&self, step: u32, fetched: &Self::Fetched, lds: &mut Stage<S>) {
        if const { F::CHANGES_NOTHING } {
            return lds.store(&fetched.cast());
        }
        // An arm for two variants would choose between two addresses of the operation, and so keep `self` in scratch.
        by_variant!(
            self,
            |_sweep, op| lds.store(&fetched.map(|it| op.apply(it))),
            |strip| strip.stage(step, fetched, lds),
            |(_, _, op)| lds.store(&fetched.map(|it| op.apply(it)))
        )
    }

    #[inline]
    fn fill_first(&self, lds: Stage<S>) -> Stage<S, Filling> {
        const { assert!(F::CHANGES_NOTHING) };
        by_variant!(self, |sweep, _| sweep.fill_first(lds), |strip| strip.fill_first(lds), |_| unreachable!())
    }

    #[inline]
    fn fill_after(&self, step: u32, lds: Stage<S>) -> Stage<S, Filling> {
        by_variant!(
            self,
            |sweep, _| sweep.fill_after(step, lds),
            |strip| strip.fill_after(step, lds),
            |_| unreachable!()
        )
    }
}
