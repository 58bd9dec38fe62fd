//! Two LDS stages and one barrier for each step, for Radeon.
//!
//! While one stage is multiplied, the next step goes from registers to the other, and the one after it is on its way
//! from memory. The barrier orders LDS alone, so those loads stay in flight across it.

use super::Step;
use crate::arch::{schedule_fence, wait_for_loads};
use crate::gemm::scaling::{Scalable, Scaling, pipeline};
use crate::gemm::{Accumulator, Gemm, SideA, SideB, Source};
use crate::tile::{Readable, Team, Tile};
use core::marker::PhantomData;

/// The pipeline for large tiles on Radeon. It runs on any number of waves and any target.
pub struct Alternating<G>(PhantomData<G>);

pipeline!(Alternating, (Step<G>, Step<G>));

impl<G: Gemm> Scalable for Alternating<G> {
    #[inline]
    fn multiply_scaled<C: Scaling<G>>(
        team: &impl Team,
        (mut first, mut free): Self::Lds,
        steps: u32,
        a: &impl Source<SideA<G>>,
        b: &impl Source<SideB<G>>,
        scaling: &C,
    ) -> (Accumulator<G>, Self::Lds) {
        let (mut sums, mut scales) = (Tile::zero(), scaling.fetch_first());
        let mut next = (a.fetch_first(), b.fetch_first());
        b.started();
        a.stage(0, &next.0, &mut first.0);
        b.stage(0, &next.1, &mut first.1);
        next = (a.fetch_after(0), b.fetch_after(0));
        let mut ready = team.lds_barrier(first);

        let mut turn = |ready: Step<G, Readable>, mut free: Step<G>, step: u32| {
            wait_for_loads(0); // One wait, in place of one for each store.
            a.stage(step + 1, &next.0, &mut free.0); // (M, K)
            b.stage(step + 1, &next.1, &mut free.1); // (N, K)
            let arrived = C::arrived(&scales);
            (next, scales) = ((a.fetch_after(step + 1), b.fetch_after(step + 1)), scaling.fetch_after(step));
            schedule_fence();
            C::multiply_staged(&mut sums, &ready.0, &ready.1, &arrived);
            team.lds_barrier((free, ready))
        };
        // In a whole round every LDS address is a constant.
        for round in 0..steps / 2 {
            (ready, free) = turn(ready, free, 2 * round);
            (ready, free) = turn(ready, free, 2 * round + 1);
        }
        if steps % 2 == 1 {
            C::multiply_staged(&mut sums, &ready.0, &ready.1, &C::arrived(&scales));
        }
        (sums, (team.lds_barrier(ready), free))
    }
}
