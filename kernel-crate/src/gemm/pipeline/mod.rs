//! The loops that multiply one tile, a file each.

mod alternating;
mod decode;
mod direct;
mod eight_waves;
mod four_waves;
mod promoted;
mod relay;
mod ring;
mod streamed;
mod vector;

pub use alternating::Alternating;
pub use decode::Decode;
pub use direct::Direct;
pub use eight_waves::EightWaves;
pub use four_waves::FourWaves;
pub use promoted::Promoted;
pub use relay::Relay;
pub use ring::Ring;
pub use streamed::Streamed;
pub use vector::Vector;

use super::{Accumulator, Gemm, SideA, SideB, Source, Stage};
use crate::tile::{Shared, Team, Writable};

/// The LDS of one step of A and of B.
type Step<G, State = Writable> = (Stage<SideA<G>, State>, Stage<SideB<G>, State>);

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

/// Load instructions in one step of A and of B.
#[inline]
fn loads_in_a_step<G: Gemm, A: Source<SideA<G>>, B: Source<SideB<G>>>(_: &A, _: &B) -> [u32; 2] {
    [A::LOADS, B::LOADS]
}

/// Traps unless `steps` of `G` stay within the reach of [`Source::fill_near`].
#[inline]
fn expect_near<G: Gemm>(steps: u32) {
    assert!(steps < const { (1 << 30) / (G::TILING.tile[2] * G::TILING.folded(1) * size_of::<G::A>() as u32) });
}
