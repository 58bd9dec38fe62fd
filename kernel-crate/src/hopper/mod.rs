//! The pieces of a kernel for NVIDIA Hopper, where copies and products run in the background.
//!
//! One thread, the [`Producer`], has the copy engine fill a [`Ring`] of LDS stages from [`Tensor`]s. Warpgroups of four
//! waves, the [`Consumer`]s, wait for each stage, start [`Products`] on it and hand it back. Results leave through a
//! wave's [`Outbox`]. The workgroups of a [`Cluster`] can share one operand's loads, or add up their sums.
//!
//! A kernel that uses these builds only for sm_90: say so with `#[kernel(targets = [Sm90])]`.

mod cluster;
mod doubles;
mod feeder;
mod grouping;
mod outbox;
mod packed;
mod producer;
mod products;
mod ring;
mod scales;
mod tensor;

pub use cluster::Cluster;
pub(crate) use cluster::{Inbox, inbox_fits};
#[doc(hidden)]
pub use doubles::Double;
pub(crate) use doubles::sums_in_f64;
pub(crate) use feeder::{Feeder, Sets, Stretch};
pub(crate) use grouping::Grouping;
pub(crate) use outbox::Delivery;
pub use outbox::{Outbox, Parcel, box_shape};
#[doc(hidden)]
pub use packed::{FoldedFp4, GroupedInt4, Packing, UNIT, unit_lines};
pub use producer::Producer;
#[doc(hidden)]
pub use products::Integer;
pub(crate) use products::{BLOCK_COLS, Columns, Strip, has_integers, plus};
pub use products::{Products, Sums, fragment, update_columns};
pub(crate) use ring::Label;
pub use ring::{Consumer, OpenRing, Ring, Role, Stage, Staging};
pub(crate) use scales::{Factors, Scales, Strands, scale_bytes, scaled_columns};
#[doc(hidden)]
pub use scales::{SCALED_SPAN, SPANS};
#[doc(hidden)]
pub use tensor::Tensors;
pub use tensor::{LINE_BYTES, Reuse, Tensor, TensorMut};

use crate::arch;

/// Waves in a warpgroup.
pub const GROUP_WAVES: u32 = 4;
/// The rows that a warpgroup multiplies, 16 to each wave.
pub const GROUP_ROWS: u32 = 64;

/// Waits until the stream's earlier kernels have ended. In a kernel that is launched to overlap the one before it, a
/// thread must call this before it touches global memory, other than by prefetching.
#[inline]
pub fn wait_for_earlier_kernels() {
    arch::hopper::wait_for_earlier_kernels();
}

/// Lets the stream's next kernel be placed, if it may overlap, once every workgroup has called this or ended.
#[inline]
pub fn let_next_kernel_start() {
    arch::hopper::let_next_kernel_start();
}

/// The same value, computed by now. Nothing is computed from it earlier, where it would wait in registers.
#[inline]
pub fn pinned(value: u32) -> u32 {
    arch::hopper::pinned(value)
}

#[inline]
pub(crate) fn lane() -> u32 {
    arch::thread_id() % arch::WAVE_SIZE
}

/// The chip whose layouts and LDS these pieces are laid out for, also where the host computes their sizes.
pub(crate) const CHIP: crate::Target = crate::Target::Sm90;
