//! What stands between a step's operands and the sums: nothing, or the scales of a quantised format.

use super::tiling::{operand, read};
use super::{Accumulator, Gemm, Pipeline, Side, SideA, SideB, Slice, Source, Stage};
use crate::Target;
use crate::arch::{loops::unroll, schedule_fence, settle_lds};
use crate::layout::{Distribution, Map, Owner};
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
        let ([m, n, k], [down, across]) =
            (G::TILING.tile, [Sliced::<SideA<G>, G, Self>::PARTS, Sliced::<SideB<G>, G, Self>::PARTS]);
        unroll(k / Self::DEPTH, |slice| {
            let at = |row: u32| [row, slice * Self::DEPTH];
            let of_b = |part: u32| read::<_, Sliced<SideB<G>, G, Self>>(b, at(part * n / across)); // (N, depth)
            let mut all_of_b = None;
            unroll(down, |i| {
                let a = a.load::<Sliced<SideA<G>, G, Self>>(at(i * m / down)); // (M, depth)
                unroll(across, |j| {
                    let b = if across == 1 { *all_of_b.get_or_insert_with(|| of_b(0)) } else { of_b(j) };
                    // Radeon's scheduler would read every part at once. Other waves cover the wait.
                    if IS_WMMA {
                        settle_lds();
                    }
                    Self::add(sums, [i, j], (&a, &b), (scales, slice));
                    if IS_WMMA {
                        schedule_fence();
                    }
                })
            })
        });
    }
}

const IS_WMMA: bool = Target::CURRENT.facts().has_wmma();

/// What is read at once of a slice of a side.
struct Sliced<S, G, C>(PhantomData<(S, G, C)>);

impl<S: Side, G: Gemm, C: Scaling<G>> Sliced<S, G, C> {
    /// Radeon has few registers for a lane, so there a part takes at most 32 of them for A, and 16 for B.
    const PARTS: u32 = {
        let (blocks, mut parts) = (S::TILING.tile[S::INDEX] / (16 * S::TILING.waves[S::INDEX]), 1);
        let registers = operand::<S>(1, C::DEPTH).count(Owner::Reg) * size_of::<S::Element>() as u32 / 4;
        while IS_WMMA && parts < blocks && (registers > parts * (32 >> S::INDEX) || blocks % parts != 0) {
            parts += 1;
        }
        parts
    };
}

impl<S: Side, G: Gemm, C: Scaling<G>> Distribution for Sliced<S, G, C> {
    const MAP: Map = operand::<S>(Self::PARTS, C::DEPTH);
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
