//! The loops that multiply one tile, a file each.

mod decode;
mod direct;
mod eight_waves;
mod four_waves;

pub use decode::Decode;
pub use direct::Direct;
pub use eight_waves::EightWaves;
pub use four_waves::FourWaves;

use super::{Accumulator, Frag, Gemm, SideA, SideB, Source, Stage};
use crate::arch::loops::unroll;
use crate::tile::{Readable, Shared, Team};
use crate::{Element, Target};

/// A way to multiply one tile: the order of its loads, barriers and matrix instructions.
pub trait Pipeline {
    /// The types and the tile.
    type Gemm: Gemm;
    /// The LDS that it needs.
    type Lds: Shared;

    /// Sums the products of the first `steps` steps of `a` and `b`, and gives the LDS back for the epilogue.
    fn multiply(
        team: &impl Team,
        lds: Self::Lds,
        steps: u32,
        a: &impl Source<SideA<Self::Gemm>>,
        b: &impl Source<SideB<Self::Gemm>>,
    ) -> (Accumulator<Self::Gemm>, Self::Lds);
}

/// Multiplies one staged step, in slices of K as thin as the matrix instructions allow, so that few registers hold them.
#[inline]
fn multiply_staged<G: Gemm>(sums: &mut Accumulator<G>, a: &Stage<SideA<G>, Readable>, b: &Stage<SideB<G>, Readable>) {
    #[inline]
    fn in_slices<G: Gemm, const BYTES: u32>(
        sums: &mut Accumulator<G>,
        a: &Stage<SideA<G>, Readable>,
        b: &Stage<SideB<G>, Readable>,
    ) {
        let depth = BYTES / size_of::<G::A>() as u32;
        const {
            assert!(
                (G::TILING.tile[2] * size_of::<G::A>() as u32).is_multiple_of(BYTES),
                "a tile's K must be a multiple of 64 bytes"
            )
        };
        unroll(G::TILING.tile[2] / depth, |slice| {
            let a = a.load::<Frag<SideA<G>, 1, BYTES>>([0, slice * depth]); // (M, depth)
            let b = b.load::<Frag<SideB<G>, 1, BYTES>>([0, slice * depth]); // (N, depth)
            sums.mma(&a, &b);
        });
    }
    // gfx950's fp8 instruction is twice as deep as the others, and twice as fast as its shallow one.
    if const { Target::CURRENT.is(Target::Gfx950) && G::A::DTYPE.is_fp8() && G::TILING.tile[2].is_multiple_of(128) } {
        in_slices::<G, 128>(sums, a, b)
    } else {
        in_slices::<G, 64>(sums, a, b)
    }
}
