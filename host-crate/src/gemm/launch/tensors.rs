//! Describing a launch's matrices to the copy engine.

use wavetile_instances::Kind;
use wavetile_kernel::gemm::hopper::Job;
use wavetile_kernel::gemm::{Fused, Work};
use wavetile_kernel::hopper::{LINE_BYTES, Tensor, TensorMut, box_shape};
use wavetile_kernel::launch::TensorMap;

use super::hints::Hints;
use crate::gemm::planner::Choice;
use crate::gemm::problem::Description;
use crate::operator::{Matrices, is_tensor_stride};
use crate::{Device, Result};

/// The kernel's argument for A and B, each as its rows by K, and for `c`, which is the C of `output`.
///
/// # Safety
/// The matrices are device memory until the kernel ends, and the chosen instance takes A and B as they are.
pub(super) unsafe fn job<'a>(
    device: &Device,
    problem: &Description,
    choice: &Choice,
    [a, b, c]: [Matrices; 3],
    output: Fused<'a>,
    work: Work<'a>,
) -> Result<Job<'a>> {
    let (tiling, hints) = (&choice.instance.0.tiling, Hints::new(problem, choice));
    let input = |side: usize, matrices: Matrices| {
        // The workgroups along the other axis of a cluster each load a part.
        let sharers = choice.placement.span[1 - side];
        let (matrices, lines) = match tiling.k_is_contiguous(side) {
            // Its kernel learns the tile's rows from this box.
            true if choice.instance.0.ring.trimming[0] > 0 && side == 0 => (matrices, choice.tile()[0]),
            true if let Some(bits) = choice.instance.0.coded_bits.filter(|_| side == 1) => {
                (matrices, ((tiling.tile[1] * tiling.tile[2]) as f32 * bits) as u32 / (8 * LINE_BYTES))
            }
            true if sharers == 1 => (matrices, tiling.tile[side].min(matrices.geometry.rows)),
            true => (matrices, tiling.tile[side]),
            false => (matrices.transposed(), tiling.tile[2]),
        };
        let shape = [lines / sharers, LINE_BYTES];
        let map = matrices.tensor_map(device, shape, hints.fetch_bytes)?;
        // SAFETY: the caller's contract, and the map has this box.
        Ok::<_, crate::Error>(unsafe { Tensor::from_raw(map, shape, matrices.stride == 0, hints.reuse[side]) })
    };
    let (map, shape) = match box_shape(tiling.tile[1]) {
        shape if choice.instance.0.kind == Kind::Persistent && takes_boxes(&c) => {
            (c.tensor_map(device, shape, 0)?, shape)
        }
        _ => (TensorMap::new([0; 128]), [0; 2]),
    };
    // SAFETY: as above.
    let c = unsafe { TensorMut::from_raw(map, shape, hints.reuse[2]) };
    Ok(Job { inputs: [input(0, a)?, input(1, b)?], c, output, work, overlap: hints.overlap })
}

/// Whether the copy engine can write `c` as 16-bit elements. It writes whole 16 bytes, so rows must end on them too.
fn takes_boxes(c: &Matrices) -> bool {
    let Matrices { dtype, address, geometry, stride, .. } = *c;
    let lengths = [geometry.row_stride, stride, geometry.cols.into()];
    dtype.size() == 2
        && geometry.col_stride == 1
        && address.is_multiple_of(16)
        && lengths.into_iter().all(|elements| is_tensor_stride(2 * elements as usize))
}
