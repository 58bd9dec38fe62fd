//! A product that shares no code with the real kernels, for checking them on a GPU.

use super::Problem;
use crate::{Error, Result, Stream};

/// Queues the sums of a x b and of |a x b|, each as packed row-major `f64` matrices.
///
/// # Safety
/// `a` and `b` start the problem's A and B, and each output has room for every element of C.
pub(crate) unsafe fn launch(_: &Stream, _: &Problem, _a: u64, _b: u64, _products: u64, _magnitudes: u64) -> Result<()> {
    Err(Error::Unsupported("no naive kernel was built; verify on the CPU".into()))
}
