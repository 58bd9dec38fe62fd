//! A consumer's loop along K.

use crate::Element;
use crate::arch::{loops::rolled, math::fma};
use crate::hopper::{Consumer, GROUP_ROWS, Products, Staging, Sums, sums_in_f64};
use crate::tile::Tile;

/// The registers of a lane that [`multiply`] keeps sums in.
pub(super) const fn registers<S: Staging>() -> u32 {
    if S::A::DTYPE.is_fp8() || sums_in_f64::<S>() { S::ROWS[1] } else { S::ROWS[1] / 2 }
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
/// `meanwhile` runs once for each, while the tensor cores have work, and is told whether the step is the last.
/// The first of two warpgroups multiplies the last `lead` steps alone, so that it stores while the second multiplies.
#[inline]
pub(super) fn multiply<S: Staging>(
    consumer: &mut Consumer<S>,
    steps: u32,
    lead: u32,
    mut meanwhile: impl FnMut(bool),
) -> Tile<f32, Sums<S>> {
    if const { sums_in_f64::<S>() } {
        let sums = multiply_in_f64(consumer, steps).cast();
        meanwhile(true);
        sums
    } else {
        in_warpgroups::<S, 0>(consumer, steps, lead, meanwhile)
    }
}

/// As [`multiply`], for elements of at most 16 bits, and for all but the last `LESS` columns.
#[inline]
pub(super) fn in_warpgroups<S: Staging, const LESS: u32>(
    consumer: &mut Consumer<S>,
    steps: u32,
    lead: u32,
    mut meanwhile: impl FnMut(bool),
) -> Tile<f32, Sums<S>> {
    if const { S::A::DTYPE.is_fp8() } {
        // The tensor cores keep too few bits of a long sum of 8-bit products, so each stage's sums are added up in
        // f32. While one warpgroup adds, another multiplies.
        let mut step = |total: Tile<f32, Sums<S>>, is_last| {
            let stage = consumer.take();
            let scales = consumer.scales(&stage);
            let products = Products::start_without::<LESS>(&stage);
            meanwhile(is_last);
            let products = products.finish_without::<LESS>(|| consumer.release(stage));
            match scales {
                Some(scales) => Tile::from_regs(|reg| fma(products.get(reg), scales.get(reg), total.get(reg))),
                None => total + products,
            }
        };
        let total = rolled(steps - 1, Tile::zero(), |total, _| step(total, false));
        return step(total, true);
    }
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
