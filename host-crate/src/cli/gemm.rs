//! `wavetile gemm`.

use super::ck::{self, CommonArgs, Settings};
use super::shapes::{Order, Shape};
use super::{Failure, Outcome, say};

const FORM: &str = "verify init repeat [M N K StrideA StrideB StrideC [KBatch]]";

/// Run, time and verify one GEMM, as Composable Kernel's gemm_xdl and gemm_xdl_fp16_splitk do
///
/// The default is 3840x4096x4096, with A and C row-major and B column-major. With KBatch, the number of parts into
/// which each sum is split, all three are row-major. A stride of 0 or -1 means packed.
#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// verify init repeat [M N K StrideA StrideB StrideC [KBatch]]
    ///
    /// verify: 0 for no check, 1 on the CPU, 2 on a GPU. init: 1 for integers in [-5, 5], 0 or 2 for reals in [-1, 1].
    /// repeat: the launches whose mean time is reported.
    #[arg(value_name = "NUMBER", default_values = ["1", "1", "1"])]
    positional: Vec<i64>,
    #[command(flatten)]
    common: CommonArgs,
}

pub fn run(args: Args) -> Outcome {
    let (&[verify, init, repeat], shape) = match args.positional.split_first_chunk() {
        Some((switches, [])) => (switches, Shape { m: 3840, n: 4096, k: 4096, ..Shape::default() }),
        Some((switches, sizes)) if [6, 7].contains(&sizes.len()) => (switches, shape(sizes)?),
        _ => return Err(Failure::usage(format!("expected 3, 9 or 10 numbers: {FORM}"))),
    };
    let repeat = ck::positional("repeat", repeat, u32::MAX)?;
    let settings = Settings {
        inputs: ck::init(init)?,
        verify: ck::positional("verify", verify, 2)? as u8,
        warmup: [5, 0],
        repeat: [repeat; 2],
        host_timer: false,
    };
    let run = args.common.run(&shape, &settings)?;
    let (problem, Shape { m, n, k, .. }) = (run.plan.description(), shape);
    for (name, rows, cols, strides) in
        [("a_m_k", m, k, problem.a), ("b_k_n", k, n, problem.b), ("c_m_n", m, n, problem.c)]
    {
        say!("{name}: dim 2, lengths {{{rows}, {cols}}}, strides {{{}, {}}}", strides.row, strides.col)?;
    }
    run.print_types_and_launch()?;
    run.print_perf()?;
    run.conclude()
}

fn shape(numbers: &[i64]) -> Outcome<Shape> {
    let split_k = numbers.get(6).map(|&parts| ck::positional("KBatch", parts, u32::MAX)).transpose()?;
    Ok(Shape {
        m: ck::size("M", numbers[0])?,
        n: ck::size("N", numbers[1])?,
        k: ck::size("K", numbers[2])?,
        strides: [
            ck::stride("StrideA", numbers[3])?,
            ck::stride("StrideB", numbers[4])?,
            ck::stride("StrideC", numbers[5])?,
        ],
        layouts: [Order::Row, if split_k.is_some() { Order::Row } else { Order::Column }, Order::Row],
        split_k,
        ..Shape::default()
    })
}
