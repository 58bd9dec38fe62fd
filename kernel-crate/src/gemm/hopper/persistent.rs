//! One workgroup to a CU, which takes tile after tile without ever draining its ring.
//!
//! | Who | Does |
//! |---|---|
//! | One thread | loads step after step, as far ahead as there are stages, straight on into the next tile |
//! | Each warpgroup | multiplies 64 rows of the tile by all its columns |
//! | Each of their waves | rounds its sums into half the registers, and stores a box of them in each step of the next tile, or in fp8 all at once |
//!
//! The workgroups of a cluster take neighbouring tiles, and each loads a part of the operands that those share. They may
//! also take parts of one tile's K, and add them up through each other's LDS.

use super::multiply::{multiply, multiply_in_f64, registers};
use super::produce::{NO_ITEM, head_start, produce, settled, turns};
use super::{Job, RingFacts, block_scales, sides, stage_bytes, stages, waves};
use crate::arch::{loops::rolled, uniform};
use crate::gemm::epilogue::in_registers::{Ending, write_doubles};
use crate::gemm::{Gemm, Item, Spot};
use crate::hopper::{
    Cluster, GROUP_ROWS, Grouping, Producer, Ring, Role, Staging, scaled_columns, wait_for_earlier_kernels,
};
use crate::tile::{Operand, Workgroup};
use crate::{DType, Element};
use core::marker::PhantomData;

/// The pipeline for large problems. Its tile has 64 or 128 rows, and a multiple of 32 columns up to 256.
pub struct Persistent<G>(PhantomData<G>);

impl<G: Gemm<A: Operand<Acc = f32>>> Staging for Persistent<G> {
    type A = G::A;
    type B = G::B;
    const ROWS: [u32; 2] = sides::<G>();
    const K_CONTIGUOUS: [bool; 2] = [G::TILING.k_is_contiguous(0), G::TILING.k_is_contiguous(1)];
    const STAGES: u32 = stages(stage_bytes::<G>(), Self::RESIDENT, Self::ROWS[0], Self::LEAST_OUTBOX);
    const OUTBOX_BYTES: u32 = {
        let leaves_room = stages(stage_bytes::<G>(), Self::RESIDENT, Self::ROWS[0], 4096) == Self::STAGES;
        if leaves_room && Self::LEAST_OUTBOX < 4096 { 4096 } else { Self::LEAST_OUTBOX }
    };
    const HAS_LABELS: bool = true;
    const SCALED_ROWS: Option<usize> = if G::BLOCK_SCALES.is_some() { Some(0) } else { None };
    const HAS_BUSY_PRODUCER: bool = true;
    const TAKES_TURNS: bool = G::A::DTYPE.is_fp8() && Self::ROWS[0] == 2 * GROUP_ROWS && Self::ROWS[1] >= 128;
}

impl<G: Gemm<A: Operand<Acc = f32>>> Persistent<G> {
    /// Waves in the kernel: the consumers, and the producer's. Two warpgroups have a third, whose registers they take.
    pub const WAVES: u32 = waves::<Self>();

    /// Workgroups that fit on a CU together.
    pub const RESIDENT: u32 = if Self::ROWS[0] == GROUP_ROWS && Self::ROWS[1] <= 96 { 2 } else { 1 };

    /// Whether a tile's rounded sums leave during the next one's steps. Those of 8-bit floats have no time to spare.
    const OVERLAPS: bool = !G::A::DTYPE.is_fp8() && registers::<Self>() + Self::ROWS[1] / 4 <= 200;

    /// Rounded sums that cannot wait in registers all wait in the outbox.
    const LEAST_OUTBOX: u32 = if Self::OVERLAPS || Self::ROWS[1] < 64 { 2048 } else { 16 * 2 * Self::ROWS[1] };

    /// Such sums are never split.
    const HAS_DOUBLES: bool = G::A::DTYPE.is(DType::F64);

    #[doc(hidden)]
    pub const FACTS: RingFacts = {
        let (bytes, waves) = (Self::STAGES * Ring::<Self>::STAGE_BYTES, Ring::<Self>::CONSUMER_WAVES);
        let (mut bits, mut parts) = (0, Cluster::MAX_SIZE);
        // A wider tile has no registers to add up parts.
        while parts > 0 && !Self::HAS_DOUBLES && Self::ROWS[1] <= 192 {
            (bits, parts) =
                (bits | (Grouping::has_room(bytes, waves, Self::ROWS[1], parts) as u32) << parts, parts - 1);
        }
        RingFacts { stages: Self::STAGES, parts: bits, ..RingFacts::NONE }
    };

    /// A whole kernel's body, for a C of type `T` or f32. The schedule's tile is a cluster's: this pipeline's, with M
    /// and N multiplied by the workgroups down and across. Launch as many clusters as run at once.
    ///
    /// If the work is [`in_clusters`](crate::gemm::Work::in_clusters) and splits every tile, a cluster has that many
    /// workgroups for each part. Then launch one for each tile.
    ///
    /// # Panics
    /// If the launch is another, or the parts outgrow the ring.
    #[inline]
    pub fn run<T: Element>(wg: &Workgroup, ring: Ring<Self>, job: Job<'_>) {
        Self::run_for::<T, false>(wg, ring, job)
    }

    /// As [`run`](Self::run), and with `ANY_HALF` also for a C of f16 or of bf16.
    #[doc(hidden)]
    #[inline]
    pub fn run_for<T: Element, const ANY_HALF: bool>(wg: &Workgroup, ring: Ring<Self>, job: Job<'_>) {
        let Job { inputs, c, output, work, overlap } = job;
        let (output, scales) = block_scales::<G>(output);
        let (cluster, schedule) = (Cluster::of(wg), work.schedule);
        let grouping_for = |tile: [u32; 3]| Grouping::new([0, 1].map(|side| tile[side] / Self::ROWS[side]));
        let grouping = grouping_for(schedule.tile());
        let within = [0, 1].map(|side| grouping.place[side] * Self::ROWS[side]);
        let is_split = const { Self::FACTS.parts > 0 } && grouping.parts > 1;
        // The copy engine is slow to write zeros, so a tile that would hang over an edge moves back inside. Its overlap
        // with its neighbour is then written twice, with the same bits.
        let moves_back = !Self::HAS_DOUBLES & (output.beta == 0.0) & !work.keeps_partials();
        let shape = output.c.geometry().shape();
        let grain = [8, if scales.is_some() { scaled_columns::<Self>() } else { 8 }];
        let last = |side: usize| shape[side].saturating_sub(Self::ROWS[side]).next_multiple_of(grain[side]);
        // A schedule numbers the first parts of all tiles, then the second parts, and so on.
        let (index, stride) = (grouping.part * cluster.count + cluster.index, grouping.parts * cluster.count);
        let item = |turn: u32| {
            let item = schedule.item_at_once(index + turn * stride);
            let origin =
                |side: usize| (item.origin[side] + within[side]).min(if moves_back { last(side) } else { u32::MAX });
            Item { origin: [origin(0), origin(1)], partial: item.partial.filter(|_| !is_split), ..item }
        };
        // The consumers have no registers to spare for this, and read each item from the label of its first stage.
        let mut first = NO_ITEM;
        let prepare = || {
            inputs.iter().for_each(|input| input.prepare());
            c.prepare();
        };
        let ring = ring.open_for(wg, grouping, prepare, |producer| {
            first = settled(item(0));
            head_start(producer, &inputs, overlap, first, true)
        });
        // The producer is in a hurry, and is safe whatever the launch.
        let check = || {
            let whole = [0, 1].map(|side| grouping.span[side] * Self::ROWS[side]);
            let has_one_tile = (schedule.items() == stride) & (schedule.parts() == grouping.parts);
            assert!((schedule.tile()[0] == whole[0]) & (schedule.tile()[1] == whole[1]));
            assert!((grouping.parts == 1) | has_one_tile & (Self::FACTS.parts >> grouping.parts & 1 == 1));
            assert!(!Self::HAS_DOUBLES | (schedule.parts() == 1));
        };
        let turns = turns(schedule.items(), index, stride);

        ring.play(|role| match role {
            Role::Producer(producer) => {
                if let Some(mut producer) = producer {
                    let announce = |producer: &mut Producer<Self>, item: Item| {
                        let (matrix, [row, col]) = item.partial.map_or((item.matrix, item.origin), |it| (it, within));
                        producer.label([matrix, row, col, item.steps, item.partial.is_some().into()])
                    };
                    produce(&mut producer, (&inputs, scales), overlap, (first, turns), item, announce);
                }
                if is_split {
                    cluster.stand_by();
                }
            }
            Role::Consumer(mut consumer, _) if const { Self::HAS_DOUBLES } => {
                check();
                let mut output = output.into_output::<f64>();
                wait_for_earlier_kernels();
                rolled(turns, (), |(), _| {
                    // SAFETY: the producer has another item.
                    let [matrix, row, col, steps, _] = unsafe { consumer.label() };
                    let sums = multiply_in_f64(&mut consumer, steps);
                    write_doubles(&mut output, Spot { matrix, at: [row + consumer.row(), col] }, &sums);
                });
            }
            Role::Consumer(mut consumer, outbox) => {
                check();
                let (output, receives) = (output.into_outputs::<T, ANY_HALF>(), Self::OVERLAPS & !is_split);
                // SAFETY: only a split has another use for the wave's barrier.
                let mut ending = unsafe { Ending::new(&consumer, outbox, output, c, work, receives) };
                wait_for_earlier_kernels();
                rolled(turns, (), |(), turn| {
                    // SAFETY: the producer has another item.
                    let [matrix, row, col, steps, is_partial] = unsafe { consumer.label() };
                    let spot = Spot { matrix, at: [row + consumer.row(), col] };
                    let (is_partial, is_last_turn) = (is_partial != 0, turn + 1 == turns);
                    // With fewer steps than stages, the first warpgroup could lead twice before the second trails once.
                    let leads = !is_split & (is_last_turn | ending.is_long() & (steps >= Self::STAGES));
                    ending.begin(is_partial);
                    let mut sums = multiply(&mut consumer, steps, if leads { overlap.lead } else { 0 }, |is_last| {
                        ending.meanwhile(spot, Self::OVERLAPS, is_last);
                    }); // (16, N)
                    // Worked out again through a shuffle, since `ptxas` has no registers to keep it in.
                    let grouping = || grouping_for(schedule.tile().map(uniform));
                    // SAFETY: there is room, as asserted, and this is the only tile.
                    if is_split && !unsafe { grouping().add_up(&consumer, &mut sums) } {
                        return;
                    }
                    // SAFETY: all go at once, or only the last.
                    unsafe { ending.finish(spot, is_partial, sums, !Self::OVERLAPS || is_last_turn) };
                });
            }
        });
    }
}
