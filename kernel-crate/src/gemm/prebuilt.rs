//! The body of wavetile's own kernels where their tiling is lean.
//!
//! It differs from [`run`](super::run) where a short launch spends its time. The host checks the arguments, once. Parts
//! may be [joined](super::joining). And the usual epilogues are done [in one go](Layer).

use super::epilogue::in_one_go::{Layer, Vectors, has_route};
use super::epilogue::through_lds::{Sum, finish_offering};
use super::input::Errand;
use super::{
    Accumulator, Feeds, Fetch, FusedInto, Gemm, Input, Item, Operation, Output, Pipeline, Side, SideA, SideB, Strip,
    Summable, Tiling, Work, run,
};
use crate::tile::{AnyBatch, Batch, Sweep, Team, Ticket, Workgroup};
use crate::{DType, Element, Target, arch};
use core::cell::Cell;

impl Work<'_> {
    /// The same work if [`run_prebuilt`] can do it on `a` and `b`, and else work on which any kernel traps. A kernel
    /// that `widens` takes any elements of one byte. The tiling is a value, so that hundreds of kernels share this code.
    #[doc(hidden)]
    pub fn vetted<A: Element, B: Element>(
        mut self,
        tiling: &Tiling,
        a: AnyBatch<'_>,
        b: AnyBatch<'_>,
        widens: bool,
    ) -> Self {
        let fits = match widens {
            true => a.size() == 1 && b.size() == 1 && self.fits(tiling, a.bits::<u8>(), b.bits::<u8>()),
            false => a.is(A::DTYPE) && b.is(B::DTYPE) && self.fits(tiling, a.bits::<A>(), b.bits::<B>()),
        };
        self.schedule = if fits { self.schedule } else { self.schedule.spoilt() };
        self
    }

    /// As [`vetted`](Self::vetted), for a kernel that checks A and B itself.
    #[doc(hidden)]
    pub fn vetted_alone(mut self, tiling: &Tiling) -> Self {
        if !(self.schedule.tile() == tiling.tile && self.is_sound()) {
            self.schedule = self.schedule.spoilt();
        }
        self
    }

    fn fits<A: Element, B: Element>(&self, tiling: &Tiling, a: Batch<'_, A>, b: Batch<'_, B>) -> bool {
        let (folded, b) = (tiling.folded(1), b.transposed());
        let ([m, k], [n, b_k]) = (a.geometry().shape(), b.geometry().shape());
        let [(a_axis, a_lines), (b_axis, b_lines)] = [0, 1].map(|side| match tiling.k_is_contiguous(side) {
            true => (1, tiling.tile[side] / tiling.folded(side)),
            false => (0, tiling.tile[2]),
        });
        !tiling.is_aligned
            || self.schedule.tile() == tiling.tile
                && u64::from(k) * u64::from(folded) == u64::from(b_k)
                && n.checked_mul(folded).is_some_and(|n| self.schedule.covers(a.count().min(b.count()), [m, n, k]))
                && (a.sweeps(a_axis, a_lines) && b.sweeps(b_axis, b_lines) && self.is_sound())
    }
}

/// As [`run`].
///
/// # Safety
/// `work` was [vetted](Work::vetted) for `a` and `b`, and `layer` is [of](Layer::of) it and `output`.
#[doc(hidden)]
#[inline]
pub unsafe fn run_prebuilt<P: Pipeline, T: Element, const ANY_HALF: bool>(
    wg: &Workgroup,
    lds: P::Lds,
    a: impl Feeds<<P::Gemm as Gemm>::A>,
    b: impl Feeds<<P::Gemm as Gemm>::B>,
    output: FusedInto<'_, T, ANY_HALF>,
    work: Work<'_>,
    layer: Layer<'_>,
) where
    Sum<P::Gemm>: Summable,
    for<'a> FusedInto<'a, T, ANY_HALF>: Output<Sum<P::Gemm>>,
{
    if const { !<P::Gemm as Gemm>::TILING.is_lean(Target::CURRENT) } {
        return run::<P>(wg, lds, a, b, output, work);
    }
    let (a, b) = (a.input(), b.input());
    // SAFETY: the caller's contract.
    unsafe {
        around::<P, T, ANY_HALF>(wg, output, work, layer, |item, early| {
            let (a, b) = strips::<P::Gemm, _, _, _, _, _>(a, b, item, early);
            P::multiply(wg, lds, item.steps, &a, &b)
        })
    }
}

/// The loads that an item's ending needs, which wait until its first steps are on their way.
pub(super) struct Early<'a, P: Pipeline> {
    loaded: &'a Cell<(Ticket, Vectors<P>)>,
    work: &'a Work<'a>,
    layer: &'a Layer<'a>,
    item: Item,
}

impl<P: Pipeline> Errand for Early<'_, P> {
    #[inline]
    fn run(&self) {
        if const { <P::Gemm as Gemm>::TILING.is_lean(Target::CURRENT) } {
            // SAFETY: the contract of `around`, which made this.
            self.loaded
                .set(unsafe { (self.work.ticket::<P::Gemm>(self.item.partial), Vectors::load(self.layer, self.item)) });
        }
    }
}

/// What `item` multiplies of A and of B.
///
/// # Safety
/// The item's schedule was [vetted](Work::vetted) for them.
#[inline]
#[expect(clippy::type_complexity, reason = "it is two strips")]
pub(super) unsafe fn strips<'a, G: Gemm, A: Element, B: Element, F: Operation<A, G::A>, H: Operation<B, G::B>, Then>(
    a: Input<'a, A, F>,
    b: Input<'a, B, H>,
    item: Item,
    then: Then,
) -> (Strip<'a, SideA<G>, A, F>, Strip<'a, SideB<G>, B, H, Then>) {
    let (k, last_step) = (a.batch.geometry().cols, arch::scalar(item.steps.saturating_sub(1)));
    // SAFETY: the caller's contract.
    unsafe {
        let rows = Strip::of(sweep::<SideA<G>, _>(a.batch, item, k, last_step), a.op, ());
        (rows, Strip::of(sweep::<SideB<G>, _>(b.batch.transposed(), item, k, last_step), b.op, then))
    }
}

/// Has `multiply` sum the workgroup's item, and finishes it.
///
/// # Safety
/// `work` [is sound](Work::is_sound) or spoilt, and `layer` is [of](Layer::of) it and `output`. `multiply` runs its errand.
#[inline]
pub(super) unsafe fn around<P: Pipeline, T: Element, const ANY_HALF: bool>(
    wg: &Workgroup,
    output: FusedInto<'_, T, ANY_HALF>,
    mut work: Work<'_>,
    layer: Layer<'_>,
    multiply: impl FnOnce(Item, Early<'_, P>) -> (Accumulator<P::Gemm>, P::Lds),
) where
    Sum<P::Gemm>: Summable,
    for<'a> FusedInto<'a, T, ANY_HALF>: Output<Sum<P::Gemm>>,
{
    let schedule = work.schedule;
    if (wg.index() >= schedule.items()) | (schedule.tile()[0] != <P::Gemm as Gemm>::TILING.tile[0]) {
        return assert!(schedule.tile()[0] == <P::Gemm as Gemm>::TILING.tile[0]);
    }
    let (mut item, early) = (schedule.item(wg.index()), Cell::new((Ticket::default(), Vectors::<P>::none())));
    let (mut sums, mut lds) = multiply(item, Early { loaded: &early, work: &work, layer: &layer, item });
    let (ticket, vectors) = early.into_inner();
    if let Some(own) = item.partial.filter(|_| work.joins::<P::Gemm>()) {
        // SAFETY: the caller's contract.
        if !unsafe { work.join::<P::Gemm>(wg, &mut lds, (own, ticket), &mut sums) } {
            return;
        }
        item.partial = None;
    }
    let has_route = const {
        <P::Gemm as Gemm>::TILING.is_lean(Target::CURRENT)
            && has_route(&<P::Gemm as Gemm>::TILING)
            && (ANY_HALF || size_of::<T>() == 2)
    };
    if has_route && item.partial.is_none() & layer.is_taken() {
        let is_bf16 = if ANY_HALF { layer.is_bf16() } else { T::DTYPE.is(DType::Bf16) };
        // SAFETY: the caller's contract.
        return unsafe { vectors.finish(wg, lds, &sums, item, layer, is_bf16) };
    }
    finish_offering::<P>(wg, lds, &sums, item, output, work, !has_route || size_of::<T>() > 2);
}

/// What `item` multiplies of a side, which is its rows by `k`.
///
/// # Safety
/// The item's schedule was vetted for the side.
#[inline]
unsafe fn sweep<S: Side, T: Element>(side: Batch<'_, T>, item: Item, k: u32, last_step: u32) -> Sweep<'_, T, Fetch<S>> {
    let (tile, folded) = const { (S::TILING.tile, S::TILING.folded(S::INDEX)) };
    let (row, first) = (item.origin[S::INDEX] / folded, item.first_step * tile[2]);
    let shape =
        [(side.geometry().rows - row).min(tile[S::INDEX] / folded), (k - first).min(item.steps * tile[2]) * folded];
    // SAFETY: the schedule covers the side, so each of its items starts inside it.
    unsafe { side.sweep_inside(item.matrix, [row, first * folded], shape, last_step) }
}
