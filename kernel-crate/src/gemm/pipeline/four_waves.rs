//! One LDS stage, with the next step waiting in registers.
//!
//! While a workgroup stands at a barrier, others on the same CU keep the matrix units busy, so this pipeline suits
//! tiles small enough for two or more to fit. It is written for four waves, and runs on any number and any target.

use super::Step;
use crate::arch::schedule_fence;
use crate::gemm::scaling::{Scalable, Scaling, pipeline};
use crate::gemm::{Accumulator, Gemm, SideA, SideB, Source};
use crate::tile::{Team, Tile};
use core::marker::PhantomData;

/// The pipeline for middle tiles, and for large ones on gfx908.
pub struct FourWaves<G>(PhantomData<G>);

pipeline!(FourWaves, Step<G>);

impl<G: Gemm> Scalable for FourWaves<G> {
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
        let (mut a_next, mut b_next, mut next) = (a.fetch_first(), b.fetch_first(), scaling.fetch_first());
        b.started();

        for step in 0..steps {
            a.stage(step, &a_next, &mut stage.0); // (M, K)
            b.stage(step, &b_next, &mut stage.1); // (N, K)
            let scales = C::arrived(&next);

            // Start the next loads now, and keep them here, so that the products hide their latency.
            (a_next, b_next, next) = (a.fetch_after(step), b.fetch_after(step), scaling.fetch_after(step));
            schedule_fence();

            let ready = team.lds_barrier(stage);
            C::multiply_staged(&mut sums, &ready.0, &ready.1, &scales);
            stage = team.lds_barrier(ready);
        }
        (sums, stage)
    }
}
