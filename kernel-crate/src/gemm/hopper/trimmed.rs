//! Problems of one or two rounds, whose time is that of the busiest CU.
//!
//! It computes the transpose of C as [`Swapped`](super::Swapped) does, since a warpgroup's columns may be any multiple
//! of 8. A launch trims the tile to the rows that fill every CU with the least padding, and the kernel has a loop for
//! each such height. One workgroup has the whole LDS, and a cluster shares the loads of neighbouring tiles.

use super::multiply::in_warpgroups;
use super::swapped::{run_swapped, trimmed};
use super::{Job, RingFacts, stage_bytes, stages, waves};
use crate::Element;
use crate::arch::hopper::copied;
use crate::gemm::epilogue::transposed::band_bytes;
use crate::gemm::{Gemm, Item};
use crate::hopper::{Consumer, Ring, Staging};
use crate::tile::{Operand, Workgroup};
use core::marker::PhantomData;

/// The pipeline whose tile may lose rows, 8 at a time. A has K contiguous, and is neither of integers nor of fp8.
pub struct Trimmed<G>(PhantomData<G>);

impl<G: Gemm<A: Operand<Acc = f32>>> Staging for Trimmed<G> {
    type A = G::B;
    type B = G::A;
    const ROWS: [u32; 2] = [G::TILING.tile[1], G::TILING.tile[0]];
    const K_CONTIGUOUS: [bool; 2] = [G::TILING.k_is_contiguous(1), true];
    const STAGES: u32 = stages(stage_bytes::<G>(), Self::RESIDENT, Self::ROWS[0], Self::OUTBOX_BYTES);
    const OUTBOX_BYTES: u32 = band_bytes(Self::ROWS[1]);
    const HAS_BUSY_PRODUCER: bool = true;
}

impl<G: Gemm<A: Operand<Acc = f32>>> Trimmed<G> {
    /// Waves in the kernel: the consumers, and the producer's.
    pub const WAVES: u32 = waves::<Self>();

    /// Workgroups that fit on a CU together.
    pub const RESIDENT: u32 = 1;

    /// What the planner needs.
    pub const FACTS: RingFacts = RingFacts::of_swapped::<Self>([56, 8]);

    /// A whole kernel's body, for a launch that is [`trimmed`].
    #[inline]
    pub fn run_for<T: Element, const ANY_HALF: bool>(wg: &Workgroup, ring: Ring<Self>, job: Job<'_>) {
        const { assert!(!G::A::DTYPE.is_fp8(), "this loop would leave a long sum of fp8 to the tensor cores") };
        let (span, rows) = trimmed::<Self>(&job);
        let product = |consumer: &mut Consumer<Self>, Item { steps, .. }| {
            by_height!(Self::ROWS[1].wrapping_sub(rows), [0 8 16 24 32 40 48 56], LESS => {
                in_warpgroups::<Self, LESS>(consumer, steps, 0, |_| ()).map(copied::<LESS>)
            })
        };
        run_swapped::<Self, T, ANY_HALF>(wg, ring, (job, None), (span, rows), product)
    }
}

/// Evaluates `$body` with `$less` as the one of these constants that `$lost` is.
macro_rules! by_height {
    ($lost:expr, [$($rows:literal)*], $less:ident => $body:expr) => {
        match $lost {
            $($rows => {
                const $less: u32 = $rows;
                $body
            })*
            _ => panic!("the tile cannot be trimmed to these rows"),
        }
    };
}

pub(super) use by_height;
