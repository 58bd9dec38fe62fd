//! A and B on their way from global memory to LDS.

use super::{Fetch, Side, Stage, Whole};
use crate::Element;
use crate::arch::Caching;
use crate::layout::Distribution;
use crate::tile::{Batch, Filling, Sweep, Tile, View};
use core::hint::select_unpredictable;

/// What is done to each element of A or B before it is multiplied. Any closure from one element to another is one.
pub trait Operation<From, To>: Copy {
    /// Whether the elements may skip the registers.
    const CHANGES_NOTHING: bool = false;

    /// The element to multiply in place of `element`.
    fn apply(&self, element: From) -> To;
}

/// The operation that does nothing.
#[derive(Clone, Copy)]
pub struct Unchanged;

impl<T> Operation<T, T> for Unchanged {
    const CHANGES_NOTHING: bool = true;

    #[inline]
    fn apply(&self, element: T) -> T {
        element
    }
}

impl<From, To, F: Fn(From) -> To + Copy> Operation<From, To> for F {
    #[inline]
    fn apply(&self, element: From) -> To {
        self(element)
    }
}

/// A (M x K) or B (K x N), with the operation on its elements.
#[derive(Clone, Copy)]
pub struct Input<'a, T: Element, F = Unchanged> {
    pub(super) batch: Batch<'a, T>,
    pub(super) op: F,
}

impl<'a, T: Element> Input<'a, T> {
    /// The matrices as they are.
    #[inline]
    pub fn new(batch: impl Into<Batch<'a, T>>) -> Self {
        Self { batch: batch.into(), op: Unchanged }
    }

    /// Applies `op` to each element. It may change the type. It also meets the zeros that pad a tile, but what it makes
    /// of those never reaches C.
    #[inline]
    pub fn map<U, F: Operation<T, U>>(self, op: F) -> Input<'a, T, F> {
        Input { batch: self.batch, op }
    }
}

/// An [`Input`] whose operation gives `T`.
pub trait Feeds<T> {
    /// The elements in memory.
    type Element: Element;
    /// The operation.
    type Op: Operation<Self::Element, T>;

    /// The input.
    fn input(&self) -> Input<'_, Self::Element, Self::Op>;
}

impl<T, E: Element, F: Operation<E, T>> Feeds<T> for Input<'_, E, F> {
    type Element = E;
    type Op = F;

    #[inline]
    fn input(&self) -> Input<'_, E, F> {
        *self
    }
}

/// The steps along K of one side of one tile. Steps past the last are zeros, so a pipeline may fetch ahead freely.
pub trait Source<S: Side> {
    /// A step in registers, on its way to LDS.
    type Fetched: Copy;

    /// Load instructions in one step.
    const LOADS: u32;

    /// Starts loading step 0.
    fn fetch_first(&self) -> Self::Fetched;

    /// Starts loading the step after `step`.
    fn fetch_after(&self, step: u32) -> Self::Fetched;

    /// Applies the operation to what was fetched for `step`, and stores it.
    fn stage(&self, step: u32, fetched: &Self::Fetched, lds: &mut Stage<S>);

    /// Starts loading step 0 straight into LDS. It needs an aligned tiling and no operation.
    fn fill_first(&self, lds: Stage<S>) -> Stage<S, Filling>;

    /// As [`fill_first`](Self::fill_first), for the step after `step`.
    fn fill_after(&self, step: u32, lds: Stage<S>) -> Stage<S, Filling>;

    /// As [`fill_after`](Self::fill_after), for a K of under 1 GiB as it is stored.
    #[doc(hidden)]
    #[inline]
    fn fill_near(&self, step: u32, lds: Stage<S>) -> Stage<S, Filling> {
        self.fill_after(step, lds)
    }

    /// A pipeline calls this on B once its first loads are on their way, when there is time to spare.
    #[doc(hidden)]
    #[inline]
    fn started(&self) {}

    /// What was fetched as an operand, if it is one already.
    #[doc(hidden)]
    #[inline]
    fn as_operand(&self, _: &Self::Fetched) -> Option<Tile<S::Element, Whole<S>>> {
        None
    }
}

/// The [`Source`] that [`run`](super::run) gives a pipeline: the rows and the range of K that one tile multiplies.
pub struct Strip<'a, S, T: Element, F, Then = ()> {
    view: View<'a, T>,
    sweep: Option<Sweep<'a, T, Fetch<S>>>,
    op: F,
    then: Then,
}

/// What a [`Strip`] does once the first loads have [started](Source::started).
pub trait Errand {
    fn run(&self) {}
}

impl Errand for () {}

impl<'a, S: Side, T: Element, F: Operation<T, S::Element>> Strip<'a, S, T, F> {
    /// `view` is rows by K, so B's is transposed. `op` may be [`Unchanged`].
    ///
    /// # Panics
    /// If the tiling is [aligned](super::Tiling::aligned) and the view is not.
    #[inline]
    pub fn new(view: View<'a, T>, op: F) -> Self {
        if const { S::TILING.is_aligned } {
            Self::of(view.sweep(), op, ())
        } else {
            Self { view, sweep: None, op, then: () }
        }
    }
}

impl<'a, S: Side, T: Element, F: Operation<T, S::Element>, Then> Strip<'a, S, T, F, Then> {
    const K: u32 = Fetch::<S>::MAP.cols();

    #[inline]
    pub(super) fn of(sweep: Sweep<'a, T, Fetch<S>>, op: F, then: Then) -> Self {
        let caching = const { if S::TILING.is_streaming && S::INDEX == 1 { Caching::Once } else { Caching::Usual } };
        Self { view: sweep.view(), sweep: Some(sweep.with_caching(caching)), op, then }
    }

    #[inline]
    fn sweep(&self) -> &Sweep<'a, T, Fetch<S>> {
        self.sweep.as_ref().expect("the tiling is aligned")
    }

    #[inline]
    fn direct(&self) -> &Sweep<'a, T, Fetch<S>> {
        const {
            let plain = S::TILING.is_aligned && F::CHANGES_NOTHING;
            assert!(plain, "loads straight into LDS need an aligned tiling, and no operation on A or B");
        }
        self.sweep()
    }
}

impl<S: Side, T: Element, F: Operation<T, S::Element>, Then: Errand> Source<S> for Strip<'_, S, T, F, Then> {
    type Fetched = Tile<T, Fetch<S>>;

    const LOADS: u32 = Sweep::<T, Fetch<S>>::LOADS;

    #[inline]
    fn fetch_first(&self) -> Self::Fetched {
        if const { S::TILING.is_aligned } {
            self.sweep().load_first()
        } else {
            self.view.window([0, 0]).load_unrolled()
        }
    }

    #[inline]
    fn fetch_after(&self, step: u32) -> Self::Fetched {
        if const { S::TILING.is_aligned } {
            self.sweep().load_after(step)
        } else {
            self.view.window([0, (step + 1) * Self::K]).load_unrolled()
        }
    }

    #[inline]
    fn stage(&self, step: u32, fetched: &Self::Fetched, lds: &mut Stage<S>) {
        if const { F::CHANGES_NOTHING } {
            return lds.store(&fetched.cast());
        }
        // Padding along K must stay zero. Padding rows need no care, since their sums are never stored.
        let width = match &self.sweep {
            Some(sweep) => sweep.width(step),
            None => self.view.cols().saturating_sub(step * Self::K),
        };
        lds.store(
            &fetched.map_indexed(|x, [_, k]| select_unpredictable(k < width, self.op.apply(x), Default::default())),
        );
    }

    #[inline]
    fn fill_first(&self, lds: Stage<S>) -> Stage<S, Filling> {
        self.direct().fill_first(lds)
    }

    #[inline]
    fn fill_after(&self, step: u32, lds: Stage<S>) -> Stage<S, Filling> {
        self.direct().fill_after(step, lds)
    }

    #[inline]
    fn fill_near(&self, step: u32, lds: Stage<S>) -> Stage<S, Filling> {
        self.direct().fill_near(step, lds)
    }

    #[inline]
    fn started(&self) {
        self.then.run()
    }

    #[inline]
    fn as_operand(&self, fetched: &Self::Fetched) -> Option<Tile<S::Element, Whole<S>>> {
        let is_one = const { S::TILING.folded(S::INDEX) > 1 && S::TILING.waves[0] == 1 && F::CHANGES_NOTHING };
        if is_one { Some(fetched.cast().relabelled()) } else { None }
    }
}
