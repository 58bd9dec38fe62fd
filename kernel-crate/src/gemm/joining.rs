//! Adding up a split tile in the launch that multiplies it.
//!
//! Each part stores its sums and takes a ticket. The last to arrive adds them in the order of K, so the result does not
//! depend on which one that is, and nobody waits. The sums pass the caches by, which takes the place of fences.

use super::epilogue::through_lds::Sum;
use super::{Acc, Accumulator, Gemm, Schedule, Summable, Tiling, Work};
use crate::Target;
use crate::arch::Caching;
use crate::arch::loops::{rolled, unroll};
use crate::tile::{BatchMut, Shared, Ticket, Tile, Workgroup};
use core::hint::select_unpredictable;

/// The registers that hold parts on their way in. A larger tile leaves the adding to a launch that uses every CU.
const REGISTERS: u32 = 64;

impl Tiling {
    /// Whether [`run_prebuilt`](super::run_prebuilt) has more to offer than [`run`](super::run).
    pub(super) const fn is_lean(&self, target: Target) -> bool {
        self.is_aligned && target.facts().has_scopes
    }

    const fn sums_in_a_lane(&self, target: Target) -> u32 {
        self.tile[0] * self.tile[1] / (self.wave_count() * target.wave_size())
    }

    /// The parts that [`run_prebuilt`](super::run_prebuilt) loads at once to add them up, or 0 if it cannot.
    #[doc(hidden)]
    pub const fn parts_at_once(&self, target: Target) -> u32 {
        let fitting = if self.is_lean(target) { REGISTERS / self.sums_in_a_lane(target) } else { 0 };
        if fitting < 8 { fitting } else { 8 }
    }
}

impl<'a> Work<'a> {
    /// The most parts that a launch can add up itself.
    #[doc(hidden)]
    pub const MOST_JOINED: u32 = Ticket::MOST;

    /// As [`with_partials`](Self::with_partials) with no second launch, for a tiling that has
    /// [`parts_at_once`](Tiling::parts_at_once). `partials` has one more matrix for each split tile.
    #[doc(hidden)]
    #[inline]
    pub fn joined(schedule: Schedule, mut partials: BatchMut<'a, u32>) -> Self {
        Work::with_partials(schedule, partials.reborrow());
        assert!(
            schedule.parts() <= Self::MOST_JOINED && partials.count() == schedule.partials() + schedule.split_tiles()
        );
        Self { schedule, partials }
    }

    /// Whether any partial sums that it joins can be moved with no further checks.
    pub(super) fn is_sound(&self) -> bool {
        let ([rows, cols], partials) = (self.schedule.partial_shape(), self.partials.as_batch());
        self.partials.count() <= self.schedule.partials()
            || partials.stride() == u64::from(rows * cols) && partials.sweeps(1, rows)
    }

    /// Whether parts are added up in this launch.
    #[inline]
    pub(super) fn joins<G: Gemm>(&self) -> bool {
        (const { G::TILING.parts_at_once(Target::CURRENT) > 0 }) && self.partials.count() > self.schedule.partials()
    }

    #[inline]
    fn counter(&self, partial: u32) -> *mut u64 {
        self.partials.start_of(self.schedule.partials() + self.schedule.tile_of(partial)).cast()
    }

    /// The ticket of an item that is this `partial` sum, which matters only if the work [`joins`](Self::joins).
    ///
    /// # Safety
    /// The work [is sound](Self::is_sound), and has the item.
    #[inline]
    pub(super) unsafe fn ticket<G: Gemm>(&self, partial: Option<u32>) -> Ticket {
        if const { G::TILING.parts_at_once(Target::CURRENT) == 0 } {
            return Ticket::default();
        }
        // SAFETY: `joined` checked that the counters are there.
        unsafe { Ticket::take(self.counter(partial.unwrap_or(0)), self.joins::<G>() & partial.is_some()) }
    }

    /// Stores the `sums` of partial sum number `own`. If it is the last of its tile, they become the tile's total, and this says so.
    ///
    /// # Safety
    /// The work [`joins`](Self::joins), has this partial sum and ticket, and [is sound](Self::is_sound).
    #[inline]
    pub(super) unsafe fn join<G: Gemm>(
        &mut self,
        wg: &Workgroup,
        lds: &mut impl Shared,
        (own, ticket): (u32, Ticket),
        sums: &mut Accumulator<G>,
    ) -> bool
    where
        Sum<G>: Summable,
    {
        let (schedule, shape) = (self.schedule, [self.schedule.partial_shape()[0], G::TILING.tile[1]]);
        let (tile, parts) = (schedule.tile_of(own), schedule.parts());
        // SAFETY: the caller's contract, and the partial sums are writable.
        unsafe {
            self.partials.as_batch().sweep_inside::<Acc<G>>(own, [0, 0], shape, 0).overwrite(&sums.map(bytemuck::cast))
        };
        // SAFETY: the caller's contract.
        if !unsafe { ticket.is_last(wg, self.counter(own), lds, parts) } {
            return false;
        }
        let (at_once, bytes) = (const { G::TILING.parts_at_once(Target::CURRENT) }.max(1), 4 * shape[0] * shape[1]);
        // SAFETY: as above.
        let first = unsafe { self.partials.as_batch().sweep_inside::<Acc<G>>(tile * parts, [0, 0], shape, 0) }
            .with_caching(Caching::Shared);
        // A large part is worth keeping in registers. A small one is loaded again in fewer instructions.
        let (mut total, kept) = (Accumulator::<G>::zero(), if at_once <= 2 { own - tile * parts } else { u32::MAX });
        rolled(parts.div_ceil(at_once), (), |(), round| {
            let mut loaded = [Tile::zero(); 8];
            unroll(at_once, |i| {
                let part = round * at_once + i;
                // SAFETY: a tile's parts lie side by side, and take at most 256 times 256 KiB.
                loaded[i as usize] = unsafe { first.load_beyond(part * bytes, (part < parts) & (part != kept)) };
            });
            unroll(at_once, |i| {
                let is_kept = at_once <= 2 && round * at_once + i == kept;
                let part =
                    loaded[i as usize].zip(sums, |bits, sum| select_unpredictable(is_kept, sum, bytemuck::cast(bits)));
                total = total.zip(&part, Summable::plus);
            });
        });
        *sums = total;
        true
    }
}
