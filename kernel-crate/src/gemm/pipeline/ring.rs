//! Loads straight into three LDS stages, for gfx950.
//!
//! One stage is multiplied while two fill, and a step takes one barrier. That keeps as many bytes in flight as a CU can
//! have if a stage has 16 KiB or more, so a small tile takes a deep K. The stages are handed round at run time: one
//! copy of the step is all the code that a short launch has to fetch.

use super::{Step, expect_near, loads_in_a_step};
use crate::gemm::scaling::{Scalable, Scaling, pipeline};
use crate::gemm::{Accumulator, Gemm, SideA, SideB, Source};
use crate::tile::{Filling, Team, Tile, Writable, lend};
use core::marker::PhantomData;

/// The pipeline for small and middle tiles on gfx950. It takes an aligned tiling, a K of under 1 GiB as B is stored,
/// and no operation on A or B.
pub struct Ring<G>(PhantomData<G>);

pipeline!(Ring, (Step<G, Writable>, Step<G, Writable>, Step<G, Writable>));

impl<G: Gemm> Scalable for Ring<G> {
    #[inline]
    fn multiply_scaled<C: Scaling<G>>(
        team: &impl Team,
        lds: Self::Lds,
        steps: u32,
        a: &impl Source<SideA<G>>,
        b: &impl Source<SideB<G>>,
        scaling: &C,
    ) -> (Accumulator<G>, Self::Lds) {
        let [a_loads, b_loads] = loads_in_a_step::<G, _, _>(a, b);
        let loads = a_loads + b_loads + C::LOADS;
        let fill_after = |step, (to_a, to_b): Step<G, Writable>| {
            ((a.fill_near(step, to_a), b.fill_near(step, to_b)), scaling.fetch_after(step))
        };
        let wait = |(a, b): Step<G, Filling>, later_loads: u32| (a.wait(later_loads), b.wait(later_loads));
        let mut sums = Tile::zero();
        let lds = lend(lds, |(first, second, third)| {
            let first = (a.fill_first(first.0), b.fill_first(first.1));
            let fetched = scaling.fetch_first();
            let (mut next, mut later) = (fill_after(0, second), fill_after(1, third));
            b.started();
            expect_near::<G>(steps);
            let mut ready = team.barrier(wait(first, 2 * loads));
            let mut scales = C::arrived(&fetched);
            for step in 0..steps {
                C::multiply_staged(&mut sums, &ready.0, &ready.1, &scales);
                let free;
                (free, ready) = team.barrier((ready, wait(next.0, loads)));
                scales = C::arrived(&next.1);
                (next, later) = (later, fill_after(step + 2, free));
            }
            // The last loads only write zeros, but they must land before the epilogue takes the LDS.
            let (next, later) = (wait(next.0, 0), wait(later.0, 0));
            (team.barrier(ready), next, later)
        });
        (sums, lds)
    }
}
