//! Kernels in ordinary Rust, and GEMMs put together from wavetile's parts and their own.
#![no_std]

pub mod products;

use outside_library::{Curve, apply, cube};
use wavetile_kernel::launch::Argument;
use wavetile_kernel::prelude::*;

/// Coefficients, the highest power's first.
#[derive(Argument)]
pub struct Polynomial<const TERMS: usize>(pub [f32; TERMS]);

impl<const TERMS: usize> Curve for Polynomial<TERMS> {
    fn at(&self, x: f32) -> f32 {
        self.0.iter().fold(0.0, |sum, coefficient| sum * x + coefficient)
    }
}

/// A trait and a generic function of another crate, for a generic type of this one.
#[kernel(waves = 2)]
pub fn quadratic(wg: Workgroup, polynomial: Polynomial<3>, x: View<i8>, y: ViewMut<f32>) {
    apply(&wg, &polynomial, x, y);
}

/// A closure over an argument, which calls a crate from the registry that knows nothing of GPUs.
#[kernel(waves = 2)]
pub fn logarithm(wg: Workgroup, scale: f32, x: View<f32>, y: ViewMut<f32>) {
    apply(&wg, &|x| libm::logf(scale * cube(x)), x, y);
}
