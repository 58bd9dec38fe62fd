//! `wavetile gemm`.

use super::numbers::{self, Program};
use super::product::{CommonArgs, Settings, descriptor};
use super::timed::Clock;
use crate::cli::shapes::words::{self, USUAL_LAYOUTS};
use crate::cli::{Failure, Outcome, note, say};
use crate::f16;
use crate::gemm::{Description, Layout, Problem};

const FORM: &str = "verify init repeat [M N K StrideA StrideB StrideC [KBatch]]";
const KBATCH_FIRST: &str = "verify init repeat KBatch [M N K StrideA StrideB StrideC]";
const USUAL: [i64; 6] = [3840, 4096, 4096, 0, 0, 0];

/// Run, time and verify one GEMM, as Composable Kernel's gemm_xdl, gemm_xdl_fp16_splitk and splitK_gemm_xdl do
///
/// The default is 3840x4096x4096, with A and C row-major and B column-major. KBatch is the number of parts into which
/// each sum is split. Where it comes last, all three are row-major. A stride of 0 or -1 means packed.
#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// verify init repeat [M N K StrideA StrideB StrideC [KBatch]]
    ///
    /// verify: 0 for no check, 1 on the CPU, 2 on a GPU, 3 on both. init: 1 for integers in [-5, 5], 2 for reals in
    /// [-1, 1], and others as in those programs. repeat: the launches whose mean is reported; 1 is ten on a GPU.
    #[arg(value_name = "NUMBER", default_values = ["1", "1", "1"])]
    positional: Vec<i64>,
    /// Read ten numbers as splitK_gemm_xdl does: verify init repeat KBatch M N K StrideA StrideB StrideC
    #[arg(long)]
    kbatch_first: bool,
    #[command(flatten)]
    common: CommonArgs,
}

pub fn run(args: Args) -> Outcome {
    let (&[verify, init, repeat], problem) = match args.positional.split_first_chunk() {
        Some((switches, [])) => (switches, problem(&USUAL, USUAL_LAYOUTS, None)?),
        Some((switches, &[parts])) => (switches, problem(&USUAL, USUAL_LAYOUTS, Some(parts))?),
        Some((switches, sizes)) if sizes.len() == 6 => (switches, problem(sizes, USUAL_LAYOUTS, None)?),
        Some((switches, sizes)) if sizes.len() == 7 => (switches, split_problem(sizes, args.kbatch_first)?),
        _ => return Err(Failure::usage(format!("expected 3, 9 or 10 numbers: {FORM}; or 4 or 10: {KBATCH_FIRST}"))),
    };
    let program = if problem.unchecked.split_k.is_some() { Program::SplitK } else { Program::Gemm };
    let settings = Settings {
        inputs: numbers::init(program, init),
        verify: numbers::verify(verify),
        clock: Clock { warmup: [5, 0], repeat: repeats(repeat)?, is_the_hosts: false },
        copies: 1,
    };
    let run = args.common.run(problem, &settings)?;
    let Description { m, n, k, a, b, c, .. } = *run.plan.description();
    for (name, rows, cols, strides) in [("a_m_k", m, k, a), ("b_k_n", k, n, b), ("c_m_n", m, n, c)] {
        say!("{name}: {}", descriptor(rows, cols, strides))?;
    }
    run.print_types_and_launch()?;
    say!("Warm up {} times\nStart running {} times...", run.timed.launches[0], run.timed.launches[1])?;
    run.print_perf()?;
    run.timed.print_profiles()?;
    run.timed.print_verdicts(" ")?;
    run.timed.conclude(None, serde_json::Value::Null)
}

/// For a GPU and for the emulator. To the programs' sources the number is a yes or no, and a yes is ten launches.
fn repeats(value: i64) -> Outcome<[u32; 2]> {
    Ok(if value == 1 || value < 0 { [10, 1] } else { [numbers::at_most("repeat", value, u32::MAX)?; 2] })
}

/// The two split-K programs both take ten numbers, and put KBatch at opposite ends.
fn split_problem(numbers: &[i64], kbatch_first: bool) -> Outcome<Problem> {
    let last = problem(&numbers[..6], [Layout::ROW_MAJOR; 3], Some(numbers[6]));
    let first = problem(&numbers[1..], USUAL_LAYOUTS, Some(numbers[0]));
    let is_valid = |problem: &Outcome<Problem>| problem.as_ref().is_ok_and(|problem| problem.describe().is_ok());
    // splitK_gemm_xdl has no strides that mean packed.
    let fits_first = is_valid(&first) && numbers.iter().all(|&number| number > 0);
    match (kbatch_first, fits_first, is_valid(&last)) {
        (false, false, _) => return last,
        (false, true, true) => {
            note!("note: KBatch is read as the last number; for splitK_gemm_xdl's order, add --kbatch-first");
            return last;
        }
        (false, true, false) => {
            note!("note: KBatch is read as the fourth number, since only splitK_gemm_xdl's order fits")
        }
        (true, ..) => {}
    }
    first
}

/// `sizes` are M, N, K and the three strides.
fn problem(sizes: &[i64], layouts: [Layout; 3], parts: Option<i64>) -> Outcome<Problem> {
    let split_k = parts.map(|parts| numbers::at_most("KBatch", parts, u32::MAX)).transpose()?;
    let [m, n, k] = [("M", 0), ("N", 1), ("K", 2)].map(|(name, at)| numbers::size(name, sizes[at]));
    let layout = |name, at: usize| numbers::stride(name, sizes[3 + at]).map(|it| words::strided(layouts[at], it, None));
    let problem = Problem::<f16>::new(m?, n?, k?).split_k(split_k);
    Ok(problem.a(layout("StrideA", 0)?).b(layout("StrideB", 1)?).c(layout("StrideC", 2)?).untyped())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_repeat_of_one_is_ten_launches_on_a_gpu() {
        assert_eq!([0, 1, 2, 50].map(|value| super::repeats(value).unwrap()), [[0, 0], [10, 1], [2, 2], [50, 50]]);
    }
}
