//! NVIDIA's f64 matrix instructions, for f64 and for f32: they are faster than its f32 vector unit, and keep every bit.
//!
//! f32 stays as it is in LDS, and is widened in registers. The sums stay f64 until the end, since rounding them takes as
//! long as a product. There are two LDS stages, the next step waits in registers, and a step takes one barrier.

use super::{Pipeline, Step};
use crate::arch::loops::{rolled, unroll};
use crate::gemm::{Accumulator, Gemm, SideA, SideB, Slice, Source, Tiling};
use crate::layout::Distribution;
use crate::tile::{Team, lend};
use core::marker::PhantomData;

/// The pipeline for f32 and f64 on sm_90.
pub struct Promoted<G>(PhantomData<G>);

/// The same tile in f64.
struct Doubles<G>(PhantomData<G>);

impl<G: Gemm> Gemm for Doubles<G> {
    type A = f64;
    type B = f64;
    const TILING: Tiling = G::TILING;
}

impl<G: Gemm> Pipeline for Promoted<G> {
    type Gemm = G;
    type Lds = (Step<G>, Step<G>);

    #[inline]
    fn multiply(
        team: &impl Team,
        lds: Self::Lds,
        steps: u32,
        a: &impl Source<SideA<G>>,
        b: &impl Source<SideB<G>>,
    ) -> (Accumulator<G>, Self::Lds) {
        let (mut sums, depth) = (Accumulator::<Doubles<G>>::zero(), const { Slice::<SideA<Doubles<G>>>::MAP.cols() });
        let stage = |step, next: &(_, _), free: &mut Step<G>| {
            a.stage(step, &next.0, &mut free.0); // (M, K)
            b.stage(step, &next.1, &mut free.1); // (N, K)
        };
        let lds = lend(lds, |(mut first, free)| {
            stage(0, &(a.fetch_first(), b.fetch_first()), &mut first);
            let (ready, free) = rolled(steps, (team.barrier(first), free), |(ready, mut free), step| {
                let next = (a.fetch_after(step), b.fetch_after(step));
                unroll(G::TILING.tile[2] / depth, |slice| {
                    let a = ready.0.load::<Slice<SideA<Doubles<G>>>>([0, slice * depth]);
                    let b = ready.1.load::<Slice<SideB<Doubles<G>>>>([0, slice * depth]);
                    sums.mma(&a.cast::<f64>(), &b.cast::<f64>());
                });
                stage(step + 1, &next, &mut free);
                team.barrier((free, ready))
            });
            (team.barrier(ready), free)
        });
        (sums.cast().relabelled(), lds)
    }
}
