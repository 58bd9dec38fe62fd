//! Each kernel with its grid. Shapes that disagree are safe: a window reads zeros and drops writes outside its view.

use example_kernels::attention::{self, Heads};
use example_kernels::fused::{self, Finish, Layer};
use example_kernels::rms_norm::{self, Norm};
use example_kernels::{add, gemm, softmax, table, transpose};
use wavetile::{Error, Result, Stream};
use wavetile_kernel::gemm::{Gemm, Work, quantized::Weights};
use wavetile_kernel::launch::Call;
use wavetile_kernel::prelude::*;

use crate::KERNELS;

/// Queues `sum = x + y`.
pub fn add(stream: &Stream, x: View<f32>, y: View<f32>, sum: ViewMut<f32>) -> Result<()> {
    stream.launch(&KERNELS, tile_count(add::Block::SHAPE, sum.shape()), add::add(x, y, sum))
}

/// Queues the transpose of `x` into `y`.
pub fn transpose(stream: &Stream, x: View<f32>, y: ViewMut<f32>) -> Result<()> {
    stream.launch(&KERNELS, tile_count(transpose::Block::SHAPE, x.shape()), transpose::transpose(x, y))
}

/// Queues the softmax of each row of `x` into `y`.
pub fn softmax(stream: &Stream, x: View<f32>, y: ViewMut<f32>) -> Result<()> {
    let call = match x.cols() {
        ..3072 => softmax::softmax_1024(x, y),
        3072..12288 => softmax::softmax_4096(x, y),
        _ => softmax::softmax_16384(x, y),
    };
    stream.launch(&KERNELS, x.rows(), call)
}

/// Queues the RMSNorm of each row.
pub fn rms_norm(stream: &Stream, norm: Norm) -> Result<()> {
    let [rows, cols] = norm.x.shape();
    let call = match cols {
        ..3072 => rms_norm::rms_norm_1024(norm),
        3072..6144 => rms_norm::rms_norm_2048(norm),
        _ => rms_norm::rms_norm_4096(norm),
    };
    stream.launch(&KERNELS, rows, call)
}

/// Queues `c = a b` for each matrix of the batch.
pub fn gemm(stream: &Stream, a: Batch<f16>, b: Batch<f16>, c: BatchMut<f16>) -> Result<()> {
    let grid = [tile_count(gemm::Acc::SHAPE, c.geometry().shape()), c.count()];
    stream.launch(&KERNELS, grid, gemm::gemm(a, b, c))
}

/// Queues the product of `x` and `weights`, and what `finish` does to it.
pub fn quantised_layer(stream: &Stream, x: View<f16>, weights: View<i8>, finish: Finish) -> Result<()> {
    let schedule = Layer::TILING.schedule(1, [x.rows(), weights.cols(), x.cols()]);
    stream.launch(&KERNELS, schedule.items(), fused::quantised_layer(x, weights, finish, Work::new(schedule)))
}

/// Queues `y = x W'` for weights whose codes pick from a table.
pub fn table_layer(stream: &Stream, x: View<f16>, weights: Weights<f16>, y: ViewMut<f16>) -> Result<()> {
    let schedule = table::FewRows::TILING.schedule(1, [x.rows(), y.cols(), x.cols()]);
    stream.launch(&KERNELS, schedule.items(), table::table_layer(x, weights, y, Work::new(schedule)))
}

/// An element type that attention is built for.
pub trait Attend: Element {
    /// The launchers for heads of 64 and of 128.
    const LAUNCHERS: [fn(Heads<Self>) -> Call; 2];
}

impl Attend for f16 {
    const LAUNCHERS: [fn(Heads<f16>) -> Call; 2] =
        [|heads| attention::attention_f16_64(heads), |heads| attention::attention_f16_128(heads)];
}

impl Attend for bf16 {
    const LAUNCHERS: [fn(Heads<bf16>) -> Call; 2] =
        [|heads| attention::attention_bf16_64(heads), |heads| attention::attention_bf16_128(heads)];
}

/// Queues attention over `heads`, of size 64 or 128.
pub fn attention<T: Attend>(stream: &Stream, heads: Heads<T>) -> Result<()> {
    let [queries, head_size] = heads.q.geometry().shape();
    let launcher = match head_size {
        64 => T::LAUNCHERS[0],
        128 => T::LAUNCHERS[1],
        _ => return Err(Error::Unsupported(format!("attention is built for heads of 64 and 128, not {head_size}"))),
    };
    stream.launch(&KERNELS, [queries.div_ceil(attention::M), heads.q.count()], launcher(heads))
}
