//! A consumer's loop along K for 8-bit floats.
//!
//! The tensor cores keep too few bits of a long sum of those, so each step's products are added up in f32. While one
//! warpgroup adds, another multiplies. That keeps the tensor cores busy only if little else comes between a warpgroup's
//! products, so it takes the next stage and reads its scales while they run.

use crate::arch::hopper::settled;
use crate::arch::loops::{rolled, unroll};
use crate::arch::{math::fma, sync_wave};
use crate::hopper::{Consumer, Factors, Stage, Staging, Strip, Sums};
use crate::tile::Tile;

/// A stage, and what the wave has read of any scales.
type Taken<S> = (Stage<S>, Option<Factors<S>>);

/// Sums the products of the next `steps` stages, at least one.
#[inline]
pub(super) fn multiply<S: Staging>(consumer: &mut Consumer<S>, steps: u32) -> Tile<f32, Sums<S>> {
    let (mut total, mut products, last_strip) = (Tile::zero(), Strip::new(), Strip::<S>::COUNT - 1);
    let first = take(consumer);
    consumer.in_turn(|| products.start(&first.0, 0));
    let mut step = |(stage, scales): Taken<S>, has_next: bool| {
        unroll(last_strip, |strip| {
            add(&mut total, strip, &scales, products.finished());
            consumer.in_turn(|| products.start(&stage, strip + 1));
        });
        let (next, product) = (has_next.then(|| take(consumer)), products.finished());
        if scales.is_some() {
            // One lane hands the stage back for all. There is no fence, since a step's products have followed their reads.
            sync_wave();
        }
        consumer.release(stage);
        add(&mut total, last_strip, &scales, product);
        next.inspect(|(stage, _)| consumer.in_turn(|| products.start(stage, 0)))
    };
    let last = rolled(steps - 1, first, |taken, _| step(taken, true).unwrap());
    step(last, false);
    total
}

#[inline]
fn take<S: Staging>(consumer: &mut Consumer<S>) -> Taken<S> {
    let stage = consumer.take();
    let scales = consumer.scales(&stage);
    (stage, scales)
}

/// Adds the products of strip number `strip`.
#[inline]
fn add<S: Staging>(
    total: &mut Tile<f32, Sums<S>>,
    strip: u32,
    scales: &Option<Factors<S>>,
    product: impl Fn(u32) -> f32,
) {
    unroll(Strip::<S>::REGS, |own| {
        let (reg, product) = (strip * Strip::<S>::REGS + own, product(own));
        let sum = scales.as_ref().map_or(total.get(reg) + product, |it| fma(product, it.get(reg), total.get(reg)));
        // Or the adding sinks below the next products, which then need other registers.
        total.set(reg, settled(sum));
    });
}
