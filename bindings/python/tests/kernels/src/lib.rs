//! Kernels that between them take every kind of argument.
#![no_std]

use wavetile_kernel::launch::{Argument, Pointer};
use wavetile_kernel::prelude::*;

/// `gain * x + offsets[row % 2]`.
#[derive(Argument, Clone, Copy)]
pub struct Line {
    gain: f16,
    offsets: [i32; 2],
}

/// Applies `line` to `x`, and negates if asked. The grid's x counts rows, and its y matrices.
#[kernel(waves = 1)]
pub fn affine(wg: Workgroup, negate: bool, x: Batch<f16>, y: BatchMut<f32>, line: Line) {
    let [row, matrix, _] = wg.id();
    let (x, mut y) = (x.matrix(matrix), y.matrix(matrix));
    let offset = if row % 2 == 0 { line.offsets[0] } else { line.offsets[1] };
    let mut col = wg.thread();
    while let Some(value) = x.get([row, col]) {
        let value = line.gain.cast::<f32>() * value.cast::<f32>() + offset as f32;
        y.set([row, col], if negate { -value } else { value });
        col += wg.threads();
    }
}

/// Copies the first `count` values, at most 32, into the first row of `to`.
///
/// # Safety
/// `source` has that many.
#[kernel(waves = 1)]
pub unsafe fn head(wg: Workgroup, source: Pointer<i32>, count: u8, mut to: ViewMut<i32>) {
    show!(count);
    assert!(count <= 32);
    if wg.thread() < count.into() {
        // SAFETY: the caller's promise.
        to.set([0, wg.thread()], unsafe { source.as_ptr().add(wg.thread() as usize).read() });
    }
}
