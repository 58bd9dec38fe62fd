//! A consumer's loop along K.

use super::promoted;
use crate::Element;
use crate::arch::loops::rolled;
use crate::hopper::{Consumer, GROUP_ROWS, Products, Staging, Sums, sums_in_f64};
use crate::tile::Tile;

/// The registers of a lane that [`multiply`] keeps sums in, but for a step's own of 8-bit floats.
pub(super) const fn registers<S: Staging>() -> u32 {
    if sums_in_f64::<S>() { S::ROWS[1] } else { S::ROWS[1] / 2 }
}

/// Sums the products of the next `steps` stages of f32 or f64.
#[inline]
pub(super) fn multiply_in_f64<S: Staging>(consumer: &mut Consumer<S>, steps: u32) -> Tile<f64, Sums<S>> {
    let mut sums = Tile::zero();
    rolled(steps, (), |(), _| {
        let stage = consumer.take();
        stage.add_in_f64(consumer.row(), &mut sums);
        consumer.release_after_reads(stage);
    });
    sums
}

/// Sums the products of the next `steps` stages, at least one.
///
/// `meanwhile` runs once for each, while the tensor cores have work, and is told whether the step is the last. Where the
/// waves add up the sums themselves, it runs only after that one.
/// The first of two warpgroups multiplies the last `lead` steps alone, so that it stores while the second multiplies.
#[inline]
pub(super) fn multiply<S: Staging>(
    consumer: &mut Consumer<S>,
    steps: u32,
    lead: u32,
    mut meanwhile: impl FnMut(bool),
) -> Tile<f32, Sums<S>> {
    if const { !sums_in_f64::<S>() && !S::A::DTYPE.is_fp8() } {
        return in_warpgroups::<S, 0>(consumer, steps, lead, meanwhile);
    }
    let sums = match const { sums_in_f64::<S>() } {
        true => multiply_in_f64(consumer, steps).cast(),
        false => promoted::multiply(consumer, steps),
    };
    meanwhile(true);
    sums
}

/// As [`multiply`], for 16-bit floats or integers, and for all but the last `LESS` columns.
#[inline]
pub(super) fn in_warpgroups<S: Staging, const LESS: u32>(
    consumer: &mut Consumer<S>,
    steps: u32,
    lead: u32,
    mut meanwhile: impl FnMut(bool),
) -> Tile<f32, Sums<S>> {
    let leads = const { S::ROWS[0] == 2 * GROUP_ROWS } && (1..S::STAGES.min(steps - 1)).contains(&lead);
    let first = consumer.take();
    let mut products = Products::start_without::<LESS>(&first);
    // Each stage's products are queued before those of the one before are waited for, so the tensor cores never rest.
    let last = rolled(steps - 1, first, |earlier, index| {
        let stage = consumer.take();
        products.add_without::<LESS>(&stage);
        products.wait::<1>();
        consumer.release(earlier);
        meanwhile(false);
        if leads && index + 2 + lead == steps {
            consumer.trail();
        }
        stage
    });
    if leads {
        consumer.lead();
    }
    meanwhile(true);
    products.finish_without::<LESS>(|| consumer.release(last))
}
