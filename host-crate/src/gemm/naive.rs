//! A product that shares no code with the real kernels, for checking them on a GPU.

use wavetile_instances::support::{NAIVE_TILE, naive_product};

use super::piece::Matrices;
use super::{Description, Problem, Strides};
use crate::{DType, Kernels, Result, Stream};

/// Queues the sums of a x b and of |a x b|, each as packed row-major `f64` matrices.
///
/// # Safety
/// `a` and `b` start the problem's A and B, and each output has room for every element of C, of which there are at
/// least one and at most 2^24.
pub(crate) unsafe fn launch(
    stream: &Stream,
    problem: &Problem,
    a: u64,
    b: u64,
    products: u64,
    magnitudes: u64,
) -> Result<()> {
    let Description { batch, m, n, k, a_type, b_type, a: a_strides, b: b_strides, .. } = problem.describe()?;
    let a = Matrices::of(a_type, a, a_strides, [0; 3], [batch, m, k]);
    let b = Matrices::of(b_type, b, b_strides, [0; 3], [batch, k, n]);
    let sums = |address| Matrices::of(DType::F64, address, Strides::row_major(m, n), [0; 3], [batch, m, n]);
    let tiles = (m as u32).div_ceil(NAIVE_TILE[0]) * (n as u32).div_ceil(NAIVE_TILE[1]);
    // SAFETY: the caller's contract.
    let call =
        unsafe { naive_product(a.read(), b.read(), sums(products).write().typed(), sums(magnitudes).write().typed()) };
    stream.launch(Kernels::prebuilt(), [tiles, batch.min(65535) as u32], call)
}
