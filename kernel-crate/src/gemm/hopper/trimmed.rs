//! Problems of one or two rounds, whose time is that of the busiest CU.
//!
//! It computes the transpose of C as [`Swapped`](super::Swapped) does, since a warpgroup's columns may be any multiple
//! of 8. A launch trims the tile to the rows that fill every CU with the least padding, and the kernel has a loop for
//! each such height. One workgroup has the whole LDS, and a cluster shares the loads of neighbouring tiles.

use super::multiply::in_warpgroups;
use super::swapped::run_swapped;
use super::{Job, sides, stages, waves};
use crate::Element;
use crate::arch::hopper::copied;
use crate::gemm::Gemm;
use crate::gemm::epilogue::transposed::band_bytes;
use crate::hopper::{Consumer, LINE_BYTES, Ring, Staging, inbox_fits};
use crate::tile::{Operand, Workgroup};
use core::marker::PhantomData;

/// The pipeline whose tile may lose rows, 8 at a time. A has K contiguous, and is not of integers.
pub struct Trimmed<G>(PhantomData<G>);

/// The most rows that a tile may lose.
pub const MOST_TRIMMED: u32 = 56;

/// The stages in the ring of a tile with these rows and columns.
const fn stages_of_trimmed(tile @ [m, n]: [u32; 2]) -> u32 {
    stages(tile, 1, n, band_bytes(m))
}

/// Whether such a ring has room to add up `parts` within a cluster.
pub const fn trimmed_adds_up(tile @ [m, n]: [u32; 2], parts: u32) -> bool {
    let room = stages_of_trimmed(tile) * (m + n) * LINE_BYTES / (n / 16);
    inbox_fits(room, m * 16 * 4 / band_bytes(m), band_bytes(m), parts)
}

impl<G: Gemm<A: Operand<Acc = f32>>> Staging for Trimmed<G> {
    type A = G::B;
    type B = G::A;
    const ROWS: [u32; 2] = [G::TILING.tile[1], G::TILING.tile[0]];
    const K_CONTIGUOUS: [bool; 2] = [G::TILING.k_is_contiguous(1), true];
    const STAGES: u32 = stages_of_trimmed(sides::<G>());
    const OUTBOX_BYTES: u32 = band_bytes(Self::ROWS[1]);
}

impl<G: Gemm<A: Operand<Acc = f32>>> Trimmed<G> {
    /// Waves in the kernel: the consumers, and the producer's.
    pub const WAVES: u32 = waves(Self::ROWS[0]);

    /// Workgroups that fit on a CU together.
    pub const RESIDENT: u32 = 1;

    /// A whole kernel's body. The tile has the rows of A's box, times the workgroups that share it. The schedule's
    /// tile is a cluster's, which spans 1, 2 or 4 down and a power of two across, times any parts.
    #[inline]
    pub fn run_for<T: Element, const ANY_HALF: bool>(wg: &Workgroup, ring: Ring<Self>, job: Job<'_>) {
        let [all_rows, all_cols, _] = job.work.schedule.tile();
        let across = all_cols / Self::ROWS[0];
        let rows = job.inputs[0].lines() * across;
        let down = if all_rows > 2 * rows { 4 } else { 1 + u32::from(all_rows > rows) };
        let product = |consumer: &mut Consumer<Self>, steps| {
            macro_rules! by_height {
                ($($less:literal)*) => {
                    match Self::ROWS[1].wrapping_sub(rows) {
                        $($less => in_warpgroups::<Self, $less>(consumer, steps, 0, |_| ()).map(copied::<$less>),)*
                        _ => panic!("the tile cannot be trimmed to these rows"),
                    }
                };
            }
            by_height!(0 8 16 24 32 40 48 56)
        };
        assert!(across.is_power_of_two());
        run_swapped::<Self, T, ANY_HALF>(wg, ring, job, ([across, down], rows), product)
    }
}
