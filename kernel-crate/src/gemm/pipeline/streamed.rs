//! A prepared B that goes from memory to the matrix unit, past LDS.
//!
//! The waves lie side by side along N, so each needs only its own columns of B, and loads them as the operand that they
//! already are. A runs a step ahead, through two LDS stages. Three steps wait in registers, as in [`Decode`](super::Decode).

use super::Pipeline;
use crate::Element;
use crate::arch::{
    loops::{rolled, unroll},
    schedule_fence,
};
use crate::gemm::{Accumulator, Gemm, SideA, SideB, Source, Stage};
use crate::layout::{Distribution, Map, MmaPlan};
use crate::tile::{Readable, Team, Tile, lend};
use core::marker::PhantomData;

/// The pipeline for few rows of A and a [prepared](crate::gemm::Tiling::prepared) B with no operation. It takes one row
/// of waves.
pub struct Streamed<G>(PhantomData<G>);

type Stages<G> = (Stage<SideA<G>, Readable>, Stage<SideA<G>>);

/// Sixteen rows of A, over a whole step.
struct Band<G>(PhantomData<G>);

impl<G: Gemm> Distribution for Band<G> {
    const MAP: Map =
        MmaPlan::new(G::A::DTYPE).waves(1, G::TILING.waves[1]).tile(16, G::TILING.tile[1]).a(G::TILING.tile[2]);
}

impl<G: Gemm> Pipeline for Streamed<G> {
    type Gemm = G;
    type Lds = (Stage<SideA<G>>, Stage<SideA<G>>);

    #[inline]
    fn multiply(
        team: &impl Team,
        lds: Self::Lds,
        steps: u32,
        a: &impl Source<SideA<G>>,
        b: &impl Source<SideB<G>>,
    ) -> (Accumulator<G>, Self::Lds) {
        const {
            assert!(
                G::TILING.is_prepared && G::TILING.waves[0] == 1,
                "this pipeline needs a prepared B, and 1 x N waves"
            )
        };
        let mut sums = Tile::zero();
        // Loads return in order, so each group is pinned: waiting for one then leaves the later ones in flight.
        let pinned = |fetched| {
            schedule_fence();
            fetched
        };
        let fetch_after = |step: u32| pinned((a.fetch_after(step + 1), b.fetch_after(step)));
        let (a_first, b_first) = (a.fetch_first(), b.fetch_first());
        schedule_fence();
        let mut first = pinned((a.fetch_after(0), b_first));
        let (mut second, mut third) = (fetch_after(0), fetch_after(1));
        b.started();

        // `waiting` is B of `step`, and A of the next. A wave may have its SIMD to itself, so it reads a band ahead, and
        // spreads its other work between the products.
        let mut turn = |(ready, mut free): Stages<G>, step: u32, waiting: &mut (_, _), refill: bool| {
            let (bands, operand) = (G::TILING.tile[0] / 16, b.as_operand(&waiting.1).expect("B has no operation"));
            let mut next = ready.load::<Band<G>>([0, 0]);
            unroll(bands, |band| {
                let rows = next; // (16, K)
                if band + 1 < bands {
                    next = ready.load([16 * (band + 1), 0]);
                }
                if band == bands / 2 {
                    a.stage(step + 1, &waiting.0, &mut free);
                    if refill {
                        waiting.0 = a.fetch_after(step + 3);
                    }
                }
                schedule_fence();
                sums.mma_part([band, 0], &rows, &operand);
                schedule_fence();
            });
            if refill {
                waiting.1 = b.fetch_after(step + 2);
                schedule_fence();
            }
            team.barrier((free, ready))
        };
        let lds = lend(lds, |(mut stage, free)| {
            a.stage(0, &a_first, &mut stage);
            let (mut stages, rounds) = ((team.barrier(stage), free), steps / 3);
            for round in 0..rounds {
                stages = turn(stages, 3 * round, &mut first, true);
                stages = turn(stages, 3 * round + 1, &mut second, true);
                stages = turn(stages, 3 * round + 2, &mut third, true);
            }
            let (ready, free) = rolled(steps % 3, stages, |stages, extra| {
                turn(stages, 3 * rounds + extra, &mut core::mem::replace(&mut first, second), false)
            });
            (team.barrier(ready), free)
        });
        (sums, lds)
    }
}
