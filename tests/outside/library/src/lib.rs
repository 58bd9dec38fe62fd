//! What one crate of kernels takes from another: a trait, a generic function and a plain one.
#![no_std]

use wavetile_kernel::prelude::*;

distribution! {
    /// What one workgroup of two waves maps.
    pub Block: [4, 128] = Map::coalesced(4, 128, 4, 2);
}

/// A function of one number.
pub trait Curve {
    /// Its value at `x`.
    fn at(&self, x: f32) -> f32;
}

impl<F: Fn(f32) -> f32> Curve for F {
    fn at(&self, x: f32) -> f32 {
        self(x)
    }
}

/// Writes `curve` of each element of the workgroup's block of `x` to `y`.
pub fn apply<From: Element, To: Element>(wg: &Workgroup, curve: &impl Curve, x: View<From>, mut y: ViewMut<To>) {
    let at = wg.tile_origin(Block::SHAPE, y.shape());
    y.window(at).store(&x.window::<Block>(at).load().map(|x| curve.at(x.cast()).cast()));
}

/// Its code stays in this crate's bitcode, where the builder has to find it.
#[inline(never)]
pub fn cube(x: f32) -> f32 {
    x * x * x
}

/// A kernel that the crates which depend on this one must not get.
#[kernel(waves = 2)]
pub fn cubes(wg: Workgroup, x: View<f32>, y: ViewMut<f32>) {
    apply(&wg, &cube, x, y);
}
