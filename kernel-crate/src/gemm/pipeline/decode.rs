//! Few rows of A against a large B, where the speed is memory's.
//!
//! A tile spans all of M, so B is read once, 16 bytes a lane. There is too little arithmetic to hide a load behind
//! one step, so three steps wait in registers and each is replaced as soon as it has gone to LDS. The planner splits K
//! until every CU has work. With a tile of one wave, each wave of a workgroup takes a tiny matrix of its own.

use super::Step;
use crate::Target;
use crate::arch::{loops::rolled, schedule_fence};
use crate::gemm::scaling::{Scalable, Scaling, pipeline};
use crate::gemm::{Accumulator, Gemm, SideA, SideB, Source};
use crate::tile::{Team, Tile};
use core::marker::PhantomData;

/// The pipeline for M from 1 to 128.
pub struct Decode<G>(PhantomData<G>);

pipeline!(Decode, Step<G>);

impl<G: Gemm> Scalable for Decode<G> {
    #[inline]
    fn multiply_scaled<C: Scaling<G>>(
        team: &impl Team,
        mut stage: Self::Lds,
        steps: u32,
        a: &impl Source<SideA<G>>,
        b: &impl Source<SideB<G>>,
        scaling: &C,
    ) -> (Accumulator<G>, Self::Lds) {
        let mut sums = Tile::zero();
        // Loads return in order, so each group is pinned: waiting for one then leaves the later ones in flight.
        let fetch_after = |step: u32| {
            let fetched = (a.fetch_after(step), b.fetch_after(step), scaling.fetch_after(step));
            schedule_fence();
            fetched
        };
        let mut first = (a.fetch_first(), b.fetch_first(), scaling.fetch_first());
        schedule_fence();
        let (mut second, mut third) = (fetch_after(0), fetch_after(1));
        b.started();

        let mut turn = |mut stage: Self::Lds, step: u32, waiting: &mut (_, _, _), refill: bool| {
            a.stage(step, &waiting.0, &mut stage.0); // (M, K)
            b.stage(step, &waiting.1, &mut stage.1); // (N, K)
            let scales = C::arrived(&waiting.2);
            if refill {
                // Radeon has no registers for the next loads until these have gone.
                if const { Target::CURRENT.facts().has_wmma() } {
                    schedule_fence();
                }
                *waiting = fetch_after(step + 2);
            }
            let ready = team.lds_barrier(stage);
            C::multiply_staged(&mut sums, &ready.0, &ready.1, &scales);
            team.lds_barrier(ready)
        };
        // Registers cannot be indexed, so a round names all three. Leaving it midway would make it wait for every load.
        let rounds = steps / 3;
        for round in 0..rounds {
            stage = turn(stage, 3 * round, &mut first, true);
            stage = turn(stage, 3 * round + 1, &mut second, true);
            stage = turn(stage, 3 * round + 2, &mut third, true);
        }
        stage = rolled(steps % 3, stage, |stage, extra| {
            let mut waiting = core::mem::replace(&mut first, second);
            turn(stage, 3 * rounds + extra, &mut waiting, false)
        });
        (sums, stage)
    }
}
