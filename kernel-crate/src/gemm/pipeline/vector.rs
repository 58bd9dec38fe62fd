//! f64 on the vector unit, for a chip whose matrix instructions lack it.
//!
//! The schedule is that of [`FourWaves`](super::FourWaves). A lane keeps the sums that a matrix instruction would give
//! it, and for each element of K reads the rows of A and the columns of B that those need.

use super::{Pipeline, Step};
use crate::arch::{fma_f64, loops::rolled, schedule_fence};
use crate::gemm::{Acc, Accumulator, Gemm, SideA, SideB, Source};
use crate::layout::{Rows, Transposed};
use crate::tile::{Team, Tile};
use core::marker::PhantomData;

/// The pipeline for f64 on gfx908.
pub struct Vector<G>(PhantomData<G>);

impl<G: Gemm<A = f64, B = f64>> Pipeline for Vector<G> {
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
        let (mut sums, mut next) = (Accumulator::<G>::zero(), (a.fetch_first(), b.fetch_first()));
        for step in 0..steps {
            a.stage(step, &next.0, &mut stage.0); // (M, K)
            b.stage(step, &next.1, &mut stage.1); // (N, K)
            next = (a.fetch_after(step), b.fetch_after(step));
            schedule_fence();

            let ready = team.barrier(stage);
            sums = rolled(G::TILING.tile[2], sums, |sums, k| {
                let a: Tile<f64, Acc<G>> = ready.0.load::<Rows<Acc<G>>>([0, k]).broadcast();
                let b = ready.1.load::<Rows<Transposed<Acc<G>>>>([0, k]).transposed().broadcast();
                sums.zip(&a.zip(&b, |a, b| (a, b)), |sum, (a, b)| fma_f64(a, b, sum))
            });
            stage = team.barrier(ready);
        }
        (sums, stage)
    }
}
