//! The `wavetile` command, for programs that offer it under their own name. Unlike the rest of this crate, it prints.

pub(crate) mod arrays;
mod bench;
mod ck;
mod device;
mod devices;
mod doctor;
mod draw;
mod estimate;
mod failure;
mod flags;
mod inspect;
mod matmul;
mod new;
mod output;
mod plan;
mod profile;
mod progress;
mod run;
mod selftest;
pub(crate) mod shapes;
mod spelling;
mod text;

use std::ffi::OsString;
use std::path::Path;

use clap::{CommandFactory, Parser};
use failure::{Failure, Outcome, note, say};

use crate::gemm::Problem;
use crate::{Error, Target};

/// GPU kernels written in Rust: run, check and time them on AMD Instinct and Radeon GPUs, an H100 or the emulator.
#[derive(Parser)]
#[command(name = "wavetile", bin_name = "wavetile", version, args_override_self = true)]
#[command(after_help = "Exit codes: 0 on success, 1 for a wrong result or a failed run, 2 for bad usage.")]
enum Command {
    BatchedGemm(Box<ck::batched_gemm::Args>),
    Gemm(ck::gemm::Args),
    GemmUniversal(Box<ck::gemm_universal::Args>),
    GroupedGemm(ck::grouped_gemm::Args),
    TopkSoftmax(ck::topk_softmax::Args),
    MoeSorting(ck::moe_sorting::Args),
    FusedMoe(ck::fused_moe::Args),
    Matmul(matmul::Args),
    Bench(bench::Args),
    Plan(plan::Args),
    Run(run::Args),
    Inspect(inspect::Args),
    Draw(draw::Args),
    Devices(devices::Args),
    New(new::Args),
    Doctor(doctor::Args),
    Selftest(selftest::Args),
}

fn run(command: Command) -> Outcome {
    match command {
        Command::BatchedGemm(args) => ck::batched_gemm::run(*args),
        Command::Gemm(args) => ck::gemm::run(args),
        Command::GemmUniversal(args) => ck::gemm_universal::run(*args),
        Command::GroupedGemm(args) => ck::grouped_gemm::run(args),
        Command::TopkSoftmax(args) => ck::topk_softmax::run(args),
        Command::MoeSorting(args) => ck::moe_sorting::run(args),
        Command::FusedMoe(args) => ck::fused_moe::run(args),
        Command::Matmul(args) => matmul::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Run(args) => run::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Draw(args) => draw::run(args),
        Command::Devices(args) => devices::run(args),
        Command::New(args) => new::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Selftest(args) => selftest::run(args),
    }
}

/// The label and the problem of each row of a shapes file, read as `--shapes` reads it. `target` says what `fp8` means.
/// A row that states a quantised or an expert layer is an error, since no such problem says the same.
pub fn read_shapes(path: &Path, target: Target) -> crate::Result<Vec<(String, Problem)>> {
    let shapes = shapes::read_file(path, shapes::Setting { target, precision: None })
        .map_err(|failure| Error::InvalidArgument(failure.to_string()))?;
    let plain = |shape: &shapes::Shape| match shape.layer {
        _ if shape.mixture.is_some() => Err(Error::Unsupported(format!("{} is an expert layer", shape.label()))),
        None => Ok((shape.label(), shape.problem)),
        Some(layer) => Err(Error::Unsupported(format!("{} is a layer of {}", shape.label(), layer.format))),
    };
    shapes.iter().map(plain).collect()
}

/// Runs the command line `args`, whose first item is the program's name, and gives the exit code: 0 on success, 1 for
/// a wrong result or a failed run, 2 for bad usage.
///
/// ```
/// assert_eq!(wavetile::cli::main(["wavetile", "devices"]), 0);
/// assert_eq!(wavetile::cli::main(["wavetile", "batched-gemm", "-m=many"]), 2);
/// ```
pub fn main(args: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    let args = spelling::normalise(&Command::command(), args.into_iter().map(Into::into).collect());
    match Command::try_parse_from(args).map(run) {
        Ok(Ok(())) => 0,
        Ok(Err(failure)) => {
            note!("error: {failure}");
            failure.code
        }
        Err(help_or_error) => {
            let _ = help_or_error.print();
            if help_or_error.use_stderr() { 2 } else { 0 }
        }
    }
}
