//! GEMM on Hopper's copy engine and warpgroup products, a pipeline to a file.
//!
//! Each takes a [`Gemm`] of f16, bf16, f32 or OCP 8-bit floats whose tile has a K of 128 bytes, and a problem whose K is
//! not 0. They may be launched to overlap the kernel before them.

mod multiply;
mod persistent;
mod produce;
mod swapped;
mod trimmed;

pub use persistent::Persistent;
#[doc(hidden)]
pub use persistent::{adds_up, stages_of_persistent};
pub use swapped::Swapped;
#[doc(hidden)]
pub use trimmed::{MOST_TRIMMED, Trimmed, trimmed_adds_up};

use super::{Fused, Gemm, Work};
use crate::hopper::{GROUP_ROWS, GROUP_WAVES, LINE_BYTES, Tensor, TensorMut};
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

/// The rows and columns of `G`'s tile.
const fn sides<G: Gemm>() -> [u32; 2] {
    let [m, n, k] = G::TILING.tile;
    assert!(k * size_of::<G::A>() as u32 == LINE_BYTES, "this pipeline needs a K of 128 bytes");
    [m, n]
}

/// The waves of a kernel whose consumers have these `rows`. Two warpgroups have a third, whose registers they take.
const fn waves(rows: u32) -> u32 {
    rows / GROUP_ROWS * GROUP_WAVES + if rows > GROUP_ROWS { GROUP_WAVES } else { 1 }
}

/// The most stages of a tile that leave room for `resident` workgroups on a CU, and for outboxes for its `rows`.
const fn stages([m, n]: [u32; 2], resident: u32, rows: u32, outbox_bytes: u32) -> u32 {
    /// The driver's share of each workgroup's LDS.
    const RESERVED: u32 = 1024;
    const BARRIERS: u32 = 1024;
    const MOST: u32 = 12;
    let room = (crate::hopper::CHIP.lds_bytes() + RESERVED) / resident - RESERVED - BARRIERS;
    let stages = (room - rows / GROUP_ROWS * GROUP_WAVES * outbox_bytes) / ((m + n) * LINE_BYTES);
    if stages < MOST { stages } else { MOST }
}
