//! A workgroup's items, and the producer's loop over them.

use super::Overlap;
use crate::arch::loops::rolled;
use crate::gemm::Item;
use crate::hopper::{Producer, Scales, Staging, Tensor, let_next_kernel_start, pinned, wait_for_earlier_kernels};

pub(super) const NO_ITEM: Item = Item { matrix: 0, origin: [0; 2], first_step: 0, steps: 0, partial: None };

/// How many of `items` a workgroup takes, from `first` in steps of `stride`. A launch of one round spares the division.
#[inline]
pub(super) fn turns(items: u32, first: u32, stride: u32) -> u32 {
    if items <= stride { u32::from(first < items) } else { items.saturating_sub(first).div_ceil(stride.max(1)) }
}

/// The same item, worked out here and only once.
#[inline]
pub(super) fn settled(Item { matrix, origin, first_step, steps, partial }: Item) -> Item {
    let (first_step, steps) = (pinned(first_step), pinned(steps));
    Item { matrix: pinned(matrix), origin: origin.map(pinned), first_step, steps, partial }
}

/// Loads every step of `first`, and of `item(1)` to `item(turns - 1)`. Their origins are rows of the two `tensors`.
/// `announce` comes before each.
#[inline]
pub(super) fn produce<S: Staging>(
    producer: &mut Producer<S>,
    (tensors, scales): (&[Tensor<'_>; 2], Option<Scales<'_>>),
    overlap: Overlap,
    (first, turns): (Item, u32),
    item: impl Fn(u32) -> Item,
    announce: impl Fn(&mut Producer<S>, Item),
) {
    rolled(turns, first, |this @ Item { matrix, origin, first_step, steps, .. }, turn| {
        announce(producer, this);
        let handover = if turn + 1 == turns { steps.saturating_sub(overlap.handover) } else { steps };
        let mut filler = producer.filler(tensors, matrix, origin).with(scales.and_then(|it| it.of::<S>(origin)));
        wait_for_earlier_kernels();
        rolled(steps, (), |(), step| {
            filler.fill(first_step + step);
            if step == handover {
                let_next_kernel_start();
            }
        });
        item(turn + 1)
    });
}

/// Starts bringing the first steps of `item` into L2: of the first tensor, or of `both`. Ahead of the ring's barriers,
/// that is 0.4 us sooner than a load can leave.
#[inline]
pub(super) fn head_start<S: Staging>(
    producer: &Producer<S>,
    tensors: &[Tensor<'_>; 2],
    overlap: Overlap,
    item: Item,
    both: bool,
) {
    rolled(overlap.head_start.min(item.steps), (), |(), step| {
        producer.prefetch(0, &tensors[0], item.matrix, item.origin[0], item.first_step + step);
        if both {
            producer.prefetch(1, &tensors[1], item.matrix, item.origin[1], item.first_step + step);
        }
    });
}
