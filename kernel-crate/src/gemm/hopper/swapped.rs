//! Few rows of A, or few tiles, where the speed is that of memory or of a launch.
//!
//! A warpgroup always multiplies 64 rows, but as few as 16 columns, so this pipeline computes the transpose of C: B's
//! columns are the rows. The workgroups of a cluster each take a part of one tile's K and add up their sums through
//! each other's LDS, so a split needs neither a second launch nor a workspace. The ring leaves room for a second
//! workgroup on a CU, where the next kernel's can bring its B into L2 while this one ends.

use super::multiply::multiply;
use super::produce::{NO_ITEM, head_start, produce, settled, turns};
use super::{Job, RingFacts, block_scales, stage_bytes, stages};
use crate::Element;
use crate::arch::loops::rolled;
use crate::gemm::epilogue::transposed::{Band, Ending, band_bytes};
use crate::gemm::{Gemm, Item, Spot};
use crate::hopper::{
    Cluster, Consumer, Grouping, Inbox, Ring, Role, Scales, Staging, Sums, pinned, wait_for_earlier_kernels,
};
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
    const STAGES: u32 = stages(stage_bytes::<G>(), Self::RESIDENT, Self::ROWS[0], Self::OUTBOX_BYTES);
    const OUTBOX_BYTES: u32 = band_bytes(Self::ROWS[1]);
    const SCALED_ROWS: Option<usize> = if G::BLOCK_SCALES.is_some() { Some(1) } else { None };
}

impl<G: Gemm<A: Operand<Acc = f32>>> Swapped<G> {
    /// Waves in the kernel: the consumers, and the producer's.
    pub const WAVES: u32 = Ring::<Self>::CONSUMER_WAVES + Ring::<Self>::PRODUCERS;

    /// Workgroups that fit on a CU together.
    pub const RESIDENT: u32 = 2;

    #[doc(hidden)]
    pub const FACTS: RingFacts = RingFacts::of_swapped::<Self>([0, 8]);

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
        let product = |consumer: &mut Consumer<Self>, item: Item| multiply(consumer, item.steps, 0, |_| ());
        let (output, scales) = block_scales::<G>(job.output);
        run_swapped::<Self, T, ANY_HALF>(wg, ring, (Job { output, ..job }, scales), ([1, 1], Self::ROWS[1]), product)
    }
}

/// The span and the rows of a launch whose tile has the rows of A's box, times the workgroups that share it. The
/// schedule's tile is a cluster's, which spans 1, 2 or 4 down and a power of two across.
#[inline]
pub(super) fn trimmed<S: Staging>(job: &Job<'_>) -> ([u32; 2], u32) {
    let [all_rows, all_cols, _] = job.work.schedule.tile();
    let across = all_cols / S::ROWS[0];
    let rows = job.inputs[0].lines() * across;
    assert!(across.is_power_of_two());
    ([across, if all_rows > 2 * rows { 4 } else { 1 + u32::from(all_rows > rows) }], rows)
}

/// A kernel's body for tiles of that many `rows`, in clusters that `span` some across and down C. A span's sides are
/// powers of two.
#[inline]
pub(super) fn run_swapped<S: Staging, T: Element, const ANY_HALF: bool>(
    wg: &Workgroup,
    ring: Ring<S>,
    (Job { inputs: [a, b], output, work, overlap, .. }, scales): (Job<'_>, Option<Scales<'_>>),
    (span, rows): ([u32; 2], u32),
    multiply: impl Fn(&mut Consumer<S>, Item) -> Tile<f32, Sums<S>>,
) {
    let (schedule, inputs, grouping) = (work.schedule, [b, a], Grouping::new(span));
    let (area_bits, is_split) = ((span[0] * span[1]).trailing_zeros(), grouping.parts > 1);
    let ((index, part), stride) = (schedule.tile_and_part(wg.id()[0] >> area_bits), wg.count()[0] >> area_bits);
    let item = |turn: u32| {
        let item @ Item { origin: [row, col], .. } = schedule.part_of(index + turn * stride, part);
        settled(Item { origin: [col + grouping.place[0] * S::ROWS[0], row + grouping.place[1] * rows], ..item })
    };
    let mut first = NO_ITEM;
    let prepare = || inputs.iter().for_each(|it| it.prepare());
    let ring = ring.open_for(wg, grouping, prepare, |producer| {
        first = item(0);
        // Every column of tiles reads the same few rows of A.
        head_start(producer, &inputs, overlap, first, first.origin[0] < S::ROWS[0] * span[0])
    });
    let turns = turns(schedule.tiles(), index, stride);

    ring.play(|role| match role {
        Role::Producer(producer) => {
            if let Some(mut producer) = producer {
                produce(&mut producer, (&inputs, scales), overlap, (first, turns), item, |_, _| ());
            }
            if is_split {
                Cluster::of(wg).stand_by();
            }
        }
        Role::Consumer(mut consumer, outbox) => {
            assert!((schedule.tile()[0] == rows * span[1]) & (schedule.tile()[1] == S::ROWS[0] * span[0]));
            let has_one_tile = (schedule.items() == stride) & (schedule.split_tiles() == schedule.tiles());
            assert!((schedule.parts() == grouping.parts) & (!is_split | has_one_tile));
            let mut ending = Ending::new(outbox, output.into_outputs::<T, ANY_HALF>());
            rolled(turns, (), |(), turn| {
                // All this is done while the first stage loads. What follows the products adds to the kernel's time.
                let this @ Item { matrix, origin: [col, row], .. } = item(pinned(turn));
                let bands = ending.begin(Spot { matrix, at: [row, col + consumer.row()] }, rows);
                // SAFETY: a split has one turn, and its parts have one tile.
                let inbox = is_split
                    .then(|| unsafe { Inbox::<Band<S>>::new::<S, Transposed<Sums<S>>>(&consumer, grouping, bands, 0) });
                wait_for_earlier_kernels();
                ending.load_terms();
                let sums = multiply(&mut consumer, this).transposed(); // (M, 16)
                if !is_split && ending.write_all(bands, &sums) {
                    return;
                }
                // SAFETY: it is new.
                let count = inbox.as_ref().map_or(bands, |inbox| unsafe { inbox.exchange(&sums) });
                ending.write(count, |turn| {
                    let mut band = Tile::zero();
                    match &inbox {
                        Some(inbox) => return inbox.total::<S>(turn),
                        None => sums.with_band(turn, |chosen| band = *chosen),
                    }
                    (turn, band)
                });
            });
        }
    });
}
