//! Few rows of A, or few tiles, where the speed is that of memory or of a launch.
//!
//! A warpgroup always multiplies 64 rows, but as few as 16 columns, so this pipeline computes the transpose of C: B's
//! columns are the rows. The workgroups of a cluster each take a part of one tile's K and add up their sums through
//! each other's LDS, so a split needs neither a second launch nor a workspace. The ring leaves room for a second
//! workgroup on a CU, where the next kernel's can bring its B into L2 while this one ends.

use super::multiply::multiply;
use super::produce::{NO_ITEM, head_start, produce, settled, turns};
use super::{Job, sides, stages};
use crate::Element;
use crate::arch::loops::rolled;
use crate::gemm::epilogue::transposed::{Band, Ending, band_rows};
use crate::gemm::{Gemm, Item, Spot};
use crate::hopper::{Cluster, Inbox, Producer, Ring, Role, Staging, Sums, pinned, wait_for_earlier_kernels};
use crate::layout::Transposed;
use crate::tile::{Operand, Tile, Workgroup};
use core::marker::PhantomData;

/// The pipeline for small problems. Its tile has 16 rows or a multiple of 32, and
/// 64 or 128 columns.
pub struct Swapped<G>(PhantomData<G>);

impl<G: Gemm<A: Operand<Acc = f32>>> Staging for Swapped<G> {
    type A = G::B;
    type B = G::A;
    const ROWS: [u32; 2] = [G::TILING.tile[1], G::TILING.tile[0]];
    const K_CONTIGUOUS: [bool; 2] = [G::TILING.k_is_contiguous(1), G::TILING.k_is_contiguous(0)];
    const STAGES: u32 = stages(sides::<G>(), Self::RESIDENT, Self::ROWS[0], Self::OUTBOX_BYTES);
    const OUTBOX_BYTES: u32 = band_rows::<Self>() * 16 * 4;
}

impl<G: Gemm<A: Operand<Acc = f32>>> Swapped<G> {
    /// Waves in the kernel: the consumers, and the producer's.
    pub const WAVES: u32 = Ring::<Self>::CONSUMER_WAVES + 1;

    /// Workgroups that fit on a CU together.
    pub const RESIDENT: u32 = 2;

    /// A whole kernel's body, for a C of type `T` or f32. If the schedule splits every tile, launch a cluster for each
    /// with a workgroup for each part. If it splits none, any number of workgroups share out the tiles.
    ///
    /// # Panics
    /// If the launch is another, or the schedule was made for another tile.
    #[inline]
    pub fn run<T: Element>(wg: &Workgroup, ring: Ring<Self>, job: Job<'_>) {
        Self::run_for::<T, false>(wg, ring, job)
    }

    /// As [`run`](Self::run), and with `ANY_HALF` also for a C of f16 or of bf16.
    #[doc(hidden)]
    #[inline]
    pub fn run_for<T: Element, const ANY_HALF: bool>(wg: &Workgroup, ring: Ring<Self>, job: Job<'_>) {
        let Job { inputs: [a, b], output, work, overlap, .. } = job;
        let (cluster, schedule, inputs) = (Cluster::of(wg), work.schedule, [b, a]);
        inputs.iter().for_each(|input| input.prepare());
        // A schedule numbers the first parts of all tiles, then the second parts, and so on.
        let (index, stride, is_split) = (cluster.rank * cluster.count + cluster.index, wg.count()[0], cluster.size > 1);
        let item = |turn: u32| {
            let item @ Item { origin: [row, col], .. } = schedule.item_at_once(index + turn * stride);
            settled(Item { origin: [col, row], ..item })
        };
        let mut first = NO_ITEM;
        let early = |producer: &Producer<Self>| {
            first = item(0);
            // Every column of tiles reads the same few rows of A.
            head_start(producer, &inputs, overlap, first, first.origin[0] == 0)
        };
        let ring = ring.open(wg, None, early);
        assert!((schedule.tile()[0] == Self::ROWS[1]) & (schedule.tile()[1] == Self::ROWS[0]));
        assert!((schedule.parts() == cluster.size) & (!is_split | (schedule.items() == stride)));
        let turns = turns(schedule.items(), index, stride);

        ring.play(|role| match role {
            Role::Producer(producer) => {
                if let Some(mut producer) = producer {
                    produce(&mut producer, &inputs, overlap, (first, turns), item, |_, _| ());
                }
                if is_split {
                    cluster.stand_by();
                }
            }
            Role::Consumer(mut consumer, outbox) => {
                let (first, rows, band_rows) =
                    (item(pinned(0)), output.c.geometry().rows, const { band_rows::<Self>() });
                let bands = |item: Item| rows.saturating_sub(item.origin[1]).min(Self::ROWS[1]).div_ceil(band_rows);
                let mut ending = Ending::new(outbox, output.into_outputs::<T, ANY_HALF>());
                let inbox =
                    is_split.then(|| Inbox::<Band<Self>>::new::<Self, Transposed<Sums<Self>>>(&consumer, bands(first)));
                rolled(turns, first, |this @ Item { matrix, origin: [col, row], steps, .. }, turn| {
                    // All this is done while the first stage loads. What follows the products adds to the kernel's time.
                    ending.begin(Spot { matrix, at: [row, col + consumer.row()] });
                    wait_for_earlier_kernels();
                    ending.load_terms();
                    let sums = multiply::<Self>(&mut consumer, steps, 0, |_| ()).transposed(); // (M, 16)
                    // SAFETY: a split has one turn.
                    let count = inbox.as_ref().map_or(bands(this), |inbox| unsafe { inbox.exchange(&sums) });
                    ending.write(count, |turn| {
                        let mut band = Tile::zero();
                        match &inbox {
                            Some(inbox) => return inbox.total::<Self>(turn),
                            None => sums.with_band(turn, |chosen| band = *chosen),
                        }
                        (turn, band)
                    });
                    if turn + 1 < turns { item(turn + 1) } else { this }
                });
            }
        });
    }
}
