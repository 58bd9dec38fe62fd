//! 16-bit activations by 4-bit weights.
//!
//! It is [`Trimmed`](super::Trimmed) with another way to the weights: they pass through the ring as they lie in memory,
//! and each wave widens its own 16 rows in registers. While one warpgroup widens or scales, the other multiplies.

use super::swapped::{run_swapped, trimmed};
use super::trimmed::by_height;
use super::{Job, RingFacts, stages, waves};
use crate::Element;
use crate::arch::{hopper::copied, loops::rolled};
use crate::gemm::epilogue::transposed::band_bytes;
use crate::gemm::{Gemm, Item};
use crate::hopper::{Consumer, LINE_BYTES, Packing, Ring, Staging, Sums, UNIT, unit_lines};
use crate::layout::Rows;
use crate::tile::{Operand, Tile, Workgroup};
use core::marker::PhantomData;

/// The pipeline for weights in units that `P` packs. Its tile has 128 columns, and a K of one or two units.
pub struct Widening<G, P>(PhantomData<(G, P)>);

impl<G: Gemm<A: Operand<Acc = f32>>, P: Packing> Staging for Widening<G, P> {
    type A = G::A;
    type B = G::A;
    const ROWS: [u32; 2] = [UNIT, G::TILING.tile[0]];
    const K_CONTIGUOUS: [bool; 2] = [true; 2];
    const STAGES: u32 = stages(Ring::<Self>::STAGE_BYTES, Self::RESIDENT, UNIT, Self::OUTBOX_BYTES);
    const OUTBOX_BYTES: u32 = band_bytes(Self::ROWS[1]);
    const DEEP: u32 = G::TILING.tile[2] * 2 / LINE_BYTES;
    const PACKED_LINES: u32 = {
        assert!(G::TILING.tile[1] == UNIT && G::TILING.tile[2].is_multiple_of(UNIT) && size_of::<G::A>() == 2);
        G::TILING.tile[2] / UNIT * unit_lines(P::GROUP)
    };
    // A tile for decode has another workgroup to fill the gaps.
    const TAKES_TURNS: bool = !P::FOLDS && P::GROUP == UNIT && !Self::IS_FOR_DECODE;
}

impl<G: Gemm<A: Operand<Acc = f32>>, P: Packing> Widening<G, P> {
    /// Widening bounds such a tile, and takes four waves on each scheduler to keep it busy.
    const IS_FOR_DECODE: bool = G::TILING.tile[0] <= 32;

    /// Waves in the kernel.
    pub const WAVES: u32 = if Self::IS_FOR_DECODE { Ring::<Self>::CONSUMER_WAVES + 1 } else { waves::<Self>() };
    /// Workgroups that fit on a CU together.
    pub const RESIDENT: u32 = if Self::IS_FOR_DECODE { 2 } else { 1 };
    /// What the planner needs.
    pub const FACTS: RingFacts = RingFacts::of_swapped::<Self>([if Self::IS_FOR_DECODE { 0 } else { 48 }, 16]);

    /// A whole kernel's body. If `P` folds, the output's scales of B are the factors of the weights' rows.
    #[inline]
    pub fn run_for<T: Element, const ANY_HALF: bool>(wg: &Workgroup, ring: Ring<Self>, job: Job<'_>) {
        let (span, rows) = if Self::IS_FOR_DECODE { ([1, 1], Self::ROWS[1]) } else { trimmed::<Self>(&job) };
        let (output, [_, factors]) = job.output.apart_from_scales();
        let product = |consumer: &mut Consumer<Self>, Item { origin: [col, _], steps, .. }| {
            let factors =
                P::FOLDS.then(|| factors.matrix(0).window::<Rows<Sums<Self>>>([col + consumer.row(), 0]).load());
            let sums = if const { Self::IS_FOR_DECODE } {
                Self::multiply::<0>(consumer, steps)
            } else {
                by_height!(Self::ROWS[1].wrapping_sub(rows), [0 16 32 48], LESS => {
                    Self::multiply::<LESS>(consumer, steps).map(copied::<LESS>)
                })
            };
            factors.map_or(sums, |factors| sums * factors)
        };
        run_swapped::<Self, T, ANY_HALF>(wg, ring, (Job { output, ..job }, None), (span, rows), product)
    }

    #[inline]
    fn multiply<const LESS: u32>(consumer: &mut Consumer<Self>, steps: u32) -> Tile<f32, Sums<Self>> {
        let mut total = Tile::zero();
        rolled(steps, (), |(), _| {
            let stage = consumer.take();
            consumer.add_packed::<P, LESS>(stage, &mut total);
        });
        total
    }
}
