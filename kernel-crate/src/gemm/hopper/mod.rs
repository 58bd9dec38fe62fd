//! GEMM on Hopper's copy engine and warpgroup products, a pipeline to a file.
//!
//! Each takes a [`Gemm`] of f16, bf16, f32 or OCP 8-bit floats whose tile has a K of 128 bytes, and a problem whose K is
//! not 0. They may be launched to overlap the kernel before them.

mod multiply;
mod persistent;
mod produce;
mod promoted;
mod swapped;
mod trimmed;
mod widening;

pub use persistent::Persistent;
pub use swapped::Swapped;
#[doc(hidden)]
pub use {trimmed::Trimmed, widening::Widening};

use super::{Fused, Gemm, Work};
use crate::hopper::{
    Cluster, GROUP_ROWS, GROUP_WAVES, LINE_BYTES, Ring, Scales, Staging, Tensor, TensorMut, inbox_fits, scale_bytes,
};
use crate::launch::Argument;

/// What a kernel with either pipeline takes.
#[derive(Argument, Debug)]
pub struct Job<'a> {
    /// A and B, each as its rows by K.
    pub inputs: [Tensor<'a>; 2],
    /// The C of `output` once more, if the copy engine can write it.
    pub c: TensorMut<'a>,
    /// C, and what is done to it.
    pub output: Fused<'a>,
    /// The tiles.
    pub work: Work<'a>,
    /// How it overlaps the kernels before and after it.
    pub overlap: Overlap,
}

/// How far a kernel reaches into those before and after it in its stream, in steps along K.
#[derive(Argument, Clone, Copy, Debug)]
pub struct Overlap {
    /// What each workgroup brings into L2 while the kernel before it ends.
    pub head_start: u32,
    /// What it still has to load when it lets the next kernel be placed. With 0, that waits for its end.
    pub handover: u32,
    /// How far one warpgroup ends ahead of the other, which shortens the stores that nothing hides.
    pub lead: u32,
}

/// A promise that a kernel's scales lie as its copies need them.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct BlockScales(());

impl BlockScales {
    /// # Safety
    /// The kernel is launched only on one product, whose scales meet the contract of `hopper::Scales::new`.
    pub const unsafe fn promised() -> Self {
        Self(())
    }
}

/// The output, and the scales of blocks if `G` has them in the place of its own.
#[inline]
fn block_scales<'a, G: Gemm>(output: Fused<'a>) -> (Fused<'a>, Option<Scales<'a>>) {
    if const { G::BLOCK_SCALES.is_none() } {
        return (output, None);
    }
    let (output, tables) = output.apart_from_scales();
    // SAFETY: `G` has promised.
    (output, Some(unsafe { Scales::new(tables) }))
}

/// What the planner needs to know of a pipeline's ring.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default)]
pub struct RingFacts {
    pub stages: u32,
    /// A bit for each number of parts that a cluster can add up.
    pub parts: u32,
    /// The most rows that a tile may lose, and how many at a time.
    pub trimming: [u32; 2],
}

impl RingFacts {
    pub const NONE: RingFacts = RingFacts { stages: 0, parts: 0, trimming: [0, 8] };

    /// Those of a pipeline that computes the transpose of C.
    const fn of_swapped<S: Staging>(trimming: [u32; 2]) -> RingFacts {
        let (room, band) = (S::STAGES * Ring::<S>::STAGE_BYTES / Ring::<S>::CONSUMER_WAVES, S::OUTBOX_BYTES);
        let (mut bits, mut parts) = (0, Cluster::MAX_SIZE);
        while parts > 0 {
            (bits, parts) =
                (bits | (inbox_fits(room, S::ROWS[1] * 16 * 4 / band, band, parts) as u32) << parts, parts - 1);
        }
        RingFacts { stages: S::STAGES, parts: bits, trimming }
    }
}

/// The rows and columns of `G`'s tile.
const fn sides<G: Gemm>() -> [u32; 2] {
    let [m, n, k] = G::TILING.tile;
    assert!(k * size_of::<G::A>() as u32 == LINE_BYTES, "this pipeline needs a K of 128 bytes");
    [m, n]
}

/// The waves of a kernel. Two warpgroups of consumers have a third, whose registers they take.
const fn waves<S: Staging>() -> u32 {
    Ring::<S>::CONSUMER_WAVES + if S::ROWS[0] > GROUP_ROWS { GROUP_WAVES } else { Ring::<S>::PRODUCERS }
}

/// The bytes of a stage of `G`, with any scales.
const fn stage_bytes<G: Gemm>() -> u32 {
    let [m, n] = sides::<G>();
    (m + n) * LINE_BYTES + if G::BLOCK_SCALES.is_some() { scale_bytes(1, m) } else { 0 }
}

/// The most stages of that many `bytes` that leave room for `resident` workgroups on a CU, and for outboxes for `rows`.
pub(super) const fn stages(bytes: u32, resident: u32, rows: u32, outbox_bytes: u32) -> u32 {
    /// The driver's share of each workgroup's LDS.
    const RESERVED: u32 = 1024;
    /// Two barriers and a label for each of the most stages, and a barrier and a note for each of 8 waves.
    const BARRIERS: u32 = MOST * 48 + 8 * 24;
    const MOST: u32 = 12;
    let room = (crate::hopper::CHIP.lds_bytes() + RESERVED) / resident - RESERVED - BARRIERS;
    let stages = (room - rows / GROUP_ROWS * GROUP_WAVES * outbox_bytes) / bytes;
    if stages < MOST { stages } else { MOST }
}
