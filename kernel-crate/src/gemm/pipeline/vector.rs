//! f32 or f64 on the vector unit, for a chip whose matrix instructions lack it.
//!
//! The schedule is that of [`FourWaves`](super::FourWaves). A lane keeps the sums that a matrix instruction would give
//! it, and for each few elements of K reads the rows of A and the columns of B that those need.

use super::{Pipeline, Step};
use crate::arch::loops::{rolled, unroll};
use crate::arch::{BLOCK_REGS, fma_f64, math::fma, schedule_fence};
use crate::gemm::{Acc, Accumulator, Gemm, SideA, SideB, Source};
use crate::layout::{Axis, Distribution, Map, Owner, Rows, Transposed};
use crate::tile::{Operand, Readable, Team, Tile};
use core::marker::PhantomData;

/// The pipeline for f32 on Radeon, and for f64 there and on gfx908.
pub struct Vector<G>(PhantomData<G>);

/// A type that the vector unit multiplies and adds at once.
pub trait Real: Operand<Acc = Self> {
    /// The elements of K that a lane reads together.
    const DEPTH: u32;

    fn fma(self, factor: Self, term: Self) -> Self;
}

impl Real for f32 {
    const DEPTH: u32 = 4;

    #[inline]
    fn fma(self, factor: f32, term: f32) -> f32 {
        fma(self, factor, term)
    }
}

impl Real for f64 {
    const DEPTH: u32 = 1;

    #[inline]
    fn fma(self, factor: f64, term: f64) -> f64 {
        fma_f64(self, factor, term)
    }
}

/// What a lane reads at once for the rows of its sums `D`.
struct Factors<T, D>(PhantomData<(T, D)>);

impl<T: Real, D: Distribution> Distribution for Factors<T, D> {
    const MAP: Map = Rows::<D>::MAP.then(Owner::Reg, Axis::Col, T::DEPTH);
}

#[inline]
fn column<T: Real, D: Distribution>(factors: &Tile<T, Factors<T, D>>, k: u32) -> Tile<T, Rows<D>> {
    Tile::from_regs(|reg| factors.get(k * const { Rows::<D>::MAP.count(Owner::Reg) } + reg))
}

impl<T: Real, G: Gemm<A = T, B = T>> Pipeline for Vector<G> {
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

            let ready = team.lds_barrier(stage);
            sums = rolled(G::TILING.tile[2] / T::DEPTH, sums, |sums, slice| add_slice::<T, G>(sums, &ready, slice));
            stage = team.lds_barrier(ready);
        }
        (sums, stage)
    }
}

/// It takes a block of columns at a time, so that few registers hold B.
#[inline]
fn add_slice<T: Real, G: Gemm<A = T, B = T>>(
    mut sums: Accumulator<G>,
    (a, b): &Step<G, Readable>,
    slice: u32,
) -> Accumulator<G> {
    let (at, across) = ([0, slice * T::DEPTH], G::TILING.tile[1] / (16 * G::TILING.waves[1]));
    let a = a.load::<Factors<T, Acc<G>>>(at);
    unroll(across, |block| {
        let b = b.load::<Factors<T, Transposed<Acc<G>>>>(at);
        let factors =
            |k: u32| -> [Accumulator<G>; 2] { [column(&a, k).broadcast(), column(&b, k).transposed().broadcast()] };
        unroll(T::DEPTH, |turn| {
            // Radeon issues two at once only from different banks of registers, so neighbours take K in different orders.
            let factors = [factors(turn), factors((turn + 1) % T::DEPTH)];
            sums = Tile::from_regs(|reg| match &factors[reg as usize % 2] {
                [a, b] if reg / BLOCK_REGS % across == block => a.get(reg).fma(b.get(reg), sums.get(reg)),
                _ => sums.get(reg),
            });
            if const { T::DEPTH > 1 } {
                schedule_fence();
            }
        });
    });
    sums
}
