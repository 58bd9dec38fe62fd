//! The producer's loop over a workgroup's items.

use super::Overlap;
use crate::arch::loops::rolled;
use crate::gemm::Item;
use crate::hopper::{Producer, Staging, Tensor, let_next_kernel_start, pinned, wait_for_earlier_kernels};

/// Starts bringing the first steps of `item` into L2: of the first tensor, or of `both`.
#[inline]
pub(super) fn head_start<S: Staging>(
    producer: &Producer<S>,
    tensors: &[Tensor<'_>; 2],
    overlap: Overlap,
    item: Item,
    both: bool,
) {
    tensors[0].prepare();
    tensors[1].prepare();
    rolled(overlap.head_start.min(item.steps), (), |(), step| {
        producer.prefetch(0, &tensors[0], item.matrix, item.origin[0], item.first_step + step);
        if both {
            producer.prefetch(1, &tensors[1], item.matrix, item.origin[1], item.first_step + step);
        }
    });
}

/// Loads every step of `item(0)` to `item(turns - 1)`, whose origins are rows of the two `tensors`.
#[inline]
pub(super) fn produce<S: Staging>(
    producer: &mut Producer<S>,
    tensors: &[Tensor<'_>; 2],
    overlap: Overlap,
    turns: u32,
    item: impl Fn(u32) -> Item,
) {
    let first = item(0);
    let first = Item { matrix: pinned(first.matrix), origin: first.origin.map(pinned), ..first };
    wait_for_earlier_kernels();
    rolled(turns, first, |Item { matrix, origin, first_step, steps, .. }, turn| {
        let handover = if turn + 1 == turns { steps.saturating_sub(overlap.handover) } else { steps };
        rolled(steps, (), |(), step| {
            producer.fill(tensors, matrix, origin, first_step + step);
            if step == handover {
                let_next_kernel_start();
            }
        });
        item(turn + 1)
    });
}
