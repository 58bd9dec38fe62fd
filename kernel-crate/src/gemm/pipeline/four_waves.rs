//! One LDS stage, with the next step waiting in registers.
//!
//! While a workgroup stands at a barrier, others on the same CU keep the matrix units busy, so this pipeline suits
//! tiles small enough for two or more to fit. It is written for four waves, and runs on any number and any target.

use super::{Pipeline, Step, multiply_staged};
use crate::arch::schedule_fence;
use crate::gemm::{Accumulator, Gemm, SideA, SideB, Source};
use crate::tile::{Team, Tile};
use core::marker::PhantomData;

/// The pipeline for middle tiles, and for large ones on gfx908.
pub struct FourWaves<G>(PhantomData<G>);

impl<G: Gemm> Pipeline for FourWaves<G> {
    type Gemm = G;
    type Lds = Step<G>;

    #[inline]
    fn multiply(
        team: &impl Team,
        mut stage: Self::Lds,
        steps: u32,
        a: &impl Source<SideA<G>>,
        b: &impl Source<SideB<G>>,
    ) -> (Accumulator<G>, Self::Lds) {
        let mut sums = Tile::zero();
        let (mut a_next, mut b_next) = (a.fetch_first(), b.fetch_first());
        b.started();

        for step in 0..steps {
            a.stage(step, &a_next, &mut stage.0); // (M, K)
            b.stage(step, &b_next, &mut stage.1); // (N, K)

            // Start the next loads now, and keep them here, so that the products hide their latency.
            (a_next, b_next) = (a.fetch_after(step), b.fetch_after(step));
            schedule_fence();

            let ready = team.barrier(stage);
            multiply_staged::<G>(&mut sums, &ready.0, &ready.1);
            stage = team.barrier(ready);
        }
        (sums, stage)
    }
}
