//! Eight waves in two groups that take turns, with loads straight into LDS that never pause. For gfx950.
//!
//! A large tile needs nearly all the bytes that a CU can have in flight, so every memory region starts some. A has a
//! third stage to make that possible:
//!
//! | Turn | Memory region | Then multiplies |
//! |---|---|---|
//! | 1 | read B and the top of A; start filling the last step's A, for the step after next | top x B |
//! | 2 | read the bottom of A; start filling this step's B likewise; wait for the next step | bottom x B |

use super::{Step, expect_near, loads_in_a_step};
use crate::arch::loops::unroll;
use crate::gemm::scaling::{Scalable, Scaling, pipeline};
use crate::gemm::{Accumulator, Gemm, Half, SideA, SideB, Source, Stage, Whole, tiling::read};
use crate::tile::{Filling, Readable, Staggered, Team, Tile, lend};
use core::marker::PhantomData;

/// The pipeline for large tiles on gfx950. It takes 2 x 4 waves, a step of 128 bytes, an aligned tiling, a K of under
/// 1 GiB as B is stored, and no operation on A or B.
pub struct Relay<G>(PhantomData<G>);

/// The stages at the start of a step.
struct Stages<G: Gemm> {
    ready: (Stage<SideA<G>, Readable>, Stage<SideB<G>, Readable>),
    next: (Stage<SideA<G>, Filling>, Stage<SideB<G>, Filling>),
    free: Stage<SideA<G>>,
}

/// After this many steps, every stage is back in its first role.
const ROUND: u32 = 6;

pipeline!(Relay, (Step<G>, Step<G>, Stage<SideA<G>>));

impl<G: Gemm> Scalable for Relay<G> {
    #[inline]
    fn multiply_scaled<C: Scaling<G>>(
        team: &impl Team,
        lds: Self::Lds,
        steps: u32,
        a: &impl Source<SideA<G>>,
        b: &impl Source<SideB<G>>,
        scaling: &C,
    ) -> (Accumulator<G>, Self::Lds) {
        const { assert!(G::TILING.tile[2] as usize * size_of::<G::A>() == 128, "this pipeline needs a K of 128 bytes") };
        let ([m, n, _], [a_loads, b_loads]) = (G::TILING.tile, loads_in_a_step::<G, _, _>(a, b));
        let wait = |(a, b): (Stage<SideA<G>, Filling>, Stage<SideB<G>, Filling>), later| (a.wait(later), b.wait(later));
        let (mut sums, loads) = (Tile::zero(), a_loads + b_loads + C::LOADS);
        let lds = lend(lds, |(first, second, free)| {
            let first = (a.fill_first(first.0), b.fill_first(first.1));
            let mut fetched = scaling.fetch_first();
            let (next, mut coming) = ((a.fill_near(0, second.0), b.fill_near(0, second.1)), scaling.fetch_after(0));
            b.started();
            expect_near::<G>(steps);
            let mut stages = Stages::<G> { ready: team.barrier(wait(first, loads)), next, free };

            let turns = Staggered::begin(team);
            let mut multiply = |Stages { ready: (a_ready, b_ready), next, free }: Stages<G>, step: u32| {
                let top = read::<_, Half<SideA<G>>>(&a_ready, [0, 0]); // (M / 2, K)
                let all = read::<_, Whole<SideB<G>>>(&b_ready, [0, 0]); // (N, K)
                let (scales, a_later) = (C::arrived(&fetched), a.fill_near(step + 1, free));
                (fetched, coming) = (coming, scaling.fetch_after(step + 1));
                let b_free = turns.compute_evenly(b_ready, || C::add(&mut sums, [0, 0], (&top, &all), (&scales, 0)));

                let bottom = read::<_, Half<SideA<G>>>(&a_ready, [m / 2, 0]);
                let b_later = b.fill_near(step + 1, b_free);
                let next = wait(next, loads);
                let (ready, free) =
                    turns.compute_evenly((next, a_ready), || C::add(&mut sums, [1, 0], (&bottom, &all), (&scales, 0)));
                Stages { ready, next: (a_later, b_later), free }
            };
            // In a whole round every LDS address is a constant. That is worth the code where power limits the speed.
            let rounds = if m * n >= 256 * 256 && size_of::<G::A>() == 2 { steps / ROUND } else { 0 };
            for round in 0..rounds {
                let mut held = Some(stages);
                unroll(ROUND, |step| held = held.take().map(|stages| multiply(stages, round * ROUND + step)));
                stages = held.expect("each step gives the stages back");
            }
            for step in rounds * ROUND..steps {
                stages = multiply(stages, step);
            }
            turns.end();

            // The last loads only write zeros, but they must land before the epilogue takes the LDS.
            let next = wait(stages.next, 0);
            (team.barrier(stages.ready), next, stages.free)
        });
        (sums, lds)
    }
}
