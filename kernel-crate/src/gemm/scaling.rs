//! What stands between a step's operands and the sums: nothing, or the scales of a quantised format.

use super::tiling::{operand, read};
use super::{Accumulator, Gemm, Pipeline, Side, SideA, SideB, Slice, Source, Stage};
use crate::arch::loops::unroll;
use crate::layout::{Distribution, Map};
use crate::tile::{Readable, Team, Tile};
use core::marker::PhantomData;

/// A slice of A and one of B.
pub type Operands<'a, G, DA, DB> = (&'a Tile<<G as Gemm>::A, DA>, &'a Tile<<G as Gemm>::B, DB>);

/// How one tile's products are added to its sums. Steps are numbered as a [`Source`]'s.
pub trait Scaling<G: Gemm> {
    /// A step's scales on their way from memory, and once they have come.
    type Fetched: Copy;
    type Scales: Copy;

    /// Load instructions in one step.
    const LOADS: u32;
    /// The K of a slice.
    const DEPTH: u32;

    fn fetch_first(&self) -> Self::Fetched;

    fn fetch_after(&self, step: u32) -> Self::Fetched;

    fn arrived(fetched: &Self::Fetched) -> Self::Scales;

    /// Adds to one `part` of the sums the product of slice number `slice` of a step.
    fn add<DA: Distribution, DB: Distribution>(
        sums: &mut Accumulator<G>,
        part: [u32; 2],
        operands: Operands<'_, G, DA, DB>,
        slice: (&Self::Scales, u32),
    );

    /// Multiplies one staged step, slice by slice.
    #[inline]
    fn multiply_staged(
        sums: &mut Accumulator<G>,
        a: &Stage<SideA<G>, Readable>,
        b: &Stage<SideB<G>, Readable>,
        scales: &Self::Scales,
    ) where
        Self: Sized,
    {
        unroll(G::TILING.tile[2] / Self::DEPTH, |slice| {
            let a = a.load::<Sliced<SideA<G>, G, Self>>([0, slice * Self::DEPTH]); // (M, depth)
            let b = read::<_, Sliced<SideB<G>, G, Self>>(b, [0, slice * Self::DEPTH]); // (N, depth)
            Self::add(sums, [0, 0], (&a, &b), (scales, slice));
        });
    }
}

struct Sliced<S, G, C>(PhantomData<(S, G, C)>);

impl<S: Side, G: Gemm, C: Scaling<G>> Distribution for Sliced<S, G, C> {
    const MAP: Map = operand::<S>(1, C::DEPTH);
}

/// Plain products, in slices as thin as the matrix instructions allow, so that few registers hold them.
pub struct Unscaled;

impl<G: Gemm> Scaling<G> for Unscaled {
    type Fetched = ();
    type Scales = ();

    const LOADS: u32 = 0;
    const DEPTH: u32 = Slice::<SideA<G>>::MAP.cols();

    #[inline]
    fn fetch_first(&self) {}

    #[inline]
    fn fetch_after(&self, _: u32) {}

    #[inline]
    fn arrived((): &()) {}

    #[inline]
    fn add<DA: Distribution, DB: Distribution>(
        sums: &mut Accumulator<G>,
        part: [u32; 2],
        (a, b): Operands<'_, G, DA, DB>,
        _: (&(), u32),
    ) {
        sums.mma_part(part, a, b)
    }
}

/// A [`Pipeline`] that [quantised](super::quantized) products can run on: [`Decode`](super::Decode) or
/// [`FourWaves`](super::FourWaves).
pub trait Scalable: Pipeline {
    /// As [`Pipeline::multiply`].
    #[doc(hidden)]
    fn multiply_scaled<C: Scaling<Self::Gemm>>(
        team: &impl Team,
        lds: Self::Lds,
        steps: u32,
        a: &impl Source<SideA<Self::Gemm>>,
        b: &impl Source<SideB<Self::Gemm>>,
        scaling: &C,
    ) -> (Accumulator<Self::Gemm>, Self::Lds);
}

/// Makes a [`Scalable`] pipeline a [`Pipeline`] with this LDS.
macro_rules! pipeline {
    ($name:ident, $lds:ty) => {
        impl<G: Gemm> $crate::gemm::Pipeline for $name<G> {
            type Gemm = G;
            type Lds = $lds;

            #[inline]
            fn multiply(
                team: &impl Team,
                lds: Self::Lds,
                steps: u32,
                a: &impl Source<SideA<G>>,
                b: &impl Source<SideB<G>>,
            ) -> (Accumulator<G>, Self::Lds) {
                Self::multiply_scaled(team, lds, steps, a, b, &$crate::gemm::scaling::Unscaled)
            }
        }
    };
}

pub(super) use pipeline;
