//! The rings, and the loops along K, of each kind of B.

use super::{BAND_ROWS, Job};
use crate::Element;
use crate::arch::loops::{rolled, unroll};
use crate::arch::{hopper::copied, math::fma};
use crate::gemm::Gemm;
use crate::gemm::hopper::{Widening, stages};
use crate::hopper::{
    Consumer, GROUP_ROWS, GROUP_WAVES, Packing, Products, Ring, Staging, Sums, UNIT, has_integers, scale_bytes,
};
use crate::tile::{Operand, Tile, Workgroup};
use core::marker::PhantomData;

/// Two bands of a wave's sums, in 16 bits.
const OUTBOX_BYTES: u32 = 2 * BAND_ROWS * 16 * 2;

/// Evaluates `$body` with `$less` as the most columns of `$S`'s sums, in multiples of `$grain`, that `$rows` do not need.
macro_rules! by_height {
    ($S:ty, $rows:expr, $grain:expr, $less:ident => $body:expr) => {
        by_height!(@ $S, $rows, $grain, $less => $body, 160 144 128 112 96 80 64 48 32 16)
    };
    (@ $S:ty, $rows:expr, $grain:expr, $less:ident => $body:expr, $($spare:literal)*) => {
        match <$S>::ROWS[1].saturating_sub($rows) {
            $($spare.. if const { $spare < <$S>::ROWS[1] && $spare % $grain == 0 } => {
                const $less: u32 = $spare;
                $body
            })*
            _ => {
                const $less: u32 = 0;
                $body
            }
        }
    };
}

/// The pipeline for a B of A's type. Its tile has 128 or 256 columns, and a K of 128 bytes. 8-bit types have scales.
pub struct Gathering<G>(PhantomData<G>);

impl<G: Gemm<A: Operand<Acc = f32>>> Staging for Gathering<G> {
    type A = G::A;
    type B = G::A;
    const ROWS: [u32; 2] = [G::TILING.tile[1] / 2, G::TILING.tile[0]];
    const K_CONTIGUOUS: [bool; 2] = [G::TILING.k_is_contiguous(1), true];
    const STAGES: u32 = {
        assert!(G::TILING.tile[2] == Ring::<Self>::DEPTH);
        let scales = if Self::SCALED_ROWS.is_some() { scale_bytes(Self::SETS, Self::ROWS[1]) } else { 0 };
        stages(Ring::<Self>::STAGE_BYTES + scales, Self::RESIDENT, Self::ROWS[0], OUTBOX_BYTES)
    };
    const OUTBOX_BYTES: u32 = OUTBOX_BYTES;
    const HAS_LABELS: bool = true;
    const SCALED_ROWS: Option<usize> = if size_of::<G::A>() == 1 { Some(1) } else { None };
    const HAS_BUSY_PRODUCER: bool = true;
    const SETS: u32 = 2;
    const TAKES_TURNS: bool = G::A::DTYPE.is_fp8() && Self::ROWS[0] > GROUP_ROWS;
    const FEEDERS: u32 = if Self::RESIDENT == 1 { GROUP_WAVES } else { 1 };
}

impl<G: Gemm<A: Operand<Acc = f32>>> Gathering<G> {
    /// Waves in the kernel.
    pub const WAVES: u32 = Ring::<Self>::CONSUMER_WAVES + Self::FEEDERS;
    /// Workgroups that fit on a CU together.
    pub const RESIDENT: u32 = if Self::ROWS[0] == GROUP_ROWS { 2 } else { 1 };

    /// A whole kernel's body. Where B's scales change along K, each 16 rows of a set must share them.
    #[inline]
    pub fn run(wg: &Workgroup, ring: Ring<Self>, job: Job<'_>) {
        let by_channel =
            has_integers::<Self>() || G::A::DTYPE.is_fp8() && job.job.scales_of_b.geometry().col_stride == 0;
        job.run(wg, ring, by_channel, |consumer, rows, steps| {
            by_height!(Self, rows, BAND_ROWS, LESS => {
                let sums = match const { G::A::DTYPE.is_fp8() } {
                    true => Self::scale_each_step::<LESS>(consumer, steps, by_channel),
                    false => Self::multiply::<LESS>(consumer, steps),
                };
                // The highest has no registers for a copy, and one width needs none.
                if LESS == 0 { sums } else { sums.map(|set| set.map(copied::<LESS>)) }
            })
        })
    }

    #[inline]
    fn multiply<const LESS: u32>(consumer: &mut Consumer<Self>, steps: u32) -> [Tile<f32, Sums<Self>>; 2] {
        let first = consumer.take();
        let mut sets = [0, 1].map(|set| Products::start_without::<LESS>(&first.set(set)));
        let last = rolled(steps - 1, first, |earlier, _| {
            let stage = consumer.take();
            sets[0].add_without::<LESS>(&stage);
            sets[0].wait::<1>();
            consumer.release(earlier);
            sets[1].add_without::<LESS>(&stage.set(1));
            stage
        });
        let mut sums = sets.map(|set| set.finish_without::<LESS>(|| ()));
        if const { has_integers::<Self>() } {
            sums = sums.map(|set| set.bitcast::<i32>().cast::<f32>() * consumer.scales_of_picks(&last));
        }
        consumer.release(last);
        sums
    }

    /// The tensor cores keep too few bits of a long sum of 8-bit floats. While one warpgroup adds, the other multiplies.
    #[inline]
    fn scale_each_step<const LESS: u32>(
        consumer: &mut Consumer<Self>,
        steps: u32,
        by_channel: bool,
    ) -> [Tile<f32, Sums<Self>>; 2] {
        let mut totals = [Tile::zero(); 2];
        rolled(steps, (), |(), _| {
            let stage = consumer.take();
            // A read that follows the products into LDS waits for them.
            let of_sets = [0, 1].map(|set| if by_channel { 1.0 } else { consumer.scale_of_set(&stage, set) });
            let of_picks = consumer.scales_of_picks(&stage);
            unroll(2, |set| {
                let products = consumer.in_turn(|| Products::start_without::<LESS>(&stage.set(set)));
                let scales = of_picks * of_sets[set as usize];
                let (products, total) = (products.finish_without::<LESS>(|| ()), &mut totals[set as usize]);
                unroll(Self::ROWS[1].saturating_sub(LESS) / 2, |reg| {
                    total.set(reg, fma(products.get(reg), scales.get(reg), total.get(reg)))
                });
            });
            consumer.release(stage);
        });
        totals
    }
}

/// The pipeline for a B in units that `P` packs. Its tile has 128 columns, and a K of one or two units. With a gate, each
/// 16 rows of a unit are 8 gates and then their up projections.
pub struct GatheringUnits<G, P>(PhantomData<(G, P)>);

impl<G: Gemm<A: Operand<Acc = f32>>, P: Packing> Staging for GatheringUnits<G, P> {
    type A = G::A;
    type B = G::A;
    const ROWS: [u32; 2] = Widening::<G, P>::ROWS;
    const K_CONTIGUOUS: [bool; 2] = [true; 2];
    const STAGES: u32 = stages(Ring::<Self>::STAGE_BYTES, Self::RESIDENT, UNIT, OUTBOX_BYTES);
    const OUTBOX_BYTES: u32 = OUTBOX_BYTES;
    const HAS_LABELS: bool = true;
    const DEEP: u32 = Widening::<G, P>::DEEP;
    const PACKED_LINES: u32 = Widening::<G, P>::PACKED_LINES;
    const TAKES_TURNS: bool = Widening::<G, P>::TAKES_TURNS;
    const HAS_BUSY_PRODUCER: bool = true;
    const FEEDERS: u32 = if Self::RESIDENT == 1 { GROUP_WAVES } else { 1 };
}

impl<G: Gemm<A: Operand<Acc = f32>>, P: Packing> GatheringUnits<G, P> {
    /// Waves in the kernel.
    pub const WAVES: u32 = Ring::<Self>::CONSUMER_WAVES + Self::FEEDERS;
    /// Workgroups that fit on a CU together.
    pub const RESIDENT: u32 = Widening::<G, P>::RESIDENT;

    /// A whole kernel's body. If `P` folds, the job's scales of B are the factors of its columns.
    #[inline]
    pub fn run(wg: &Workgroup, ring: Ring<Self>, job: Job<'_>) {
        job.run(wg, ring, P::FOLDS, |consumer, rows, steps| {
            by_height!(Self, rows, 2 * BAND_ROWS, LESS => {
                let mut total = Tile::zero();
                rolled(steps, (), |(), _| {
                    let stage = consumer.take();
                    consumer.add_packed::<P, LESS>(stage, &mut total);
                });
                [total.map(copied::<LESS>); 2]
            })
        })
    }
}
