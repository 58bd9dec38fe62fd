//! `wavetile batched-gemm`.

use super::numbers::{self, Program};
use super::product::{CommonArgs, Layouts, LeadingStrides, Run, Settings, leading_strides};
use super::timed::{Clock, JsonArgs, Launches};
use crate::cli::shapes::type_name;
use crate::cli::{Failure, Outcome, say};
use crate::f16;
use crate::gemm::Problem;
use crate::harness::Inputs;

/// Run, time and verify a batched GEMM, as Composable Kernel's tile_example_batched_gemm and batched_gemm_xdl do
///
/// A is MxK and B is KxN, and strides count elements. Flags may be written -key=value or --key value, and the last
/// repeat wins.
#[derive(clap::Args)]
#[command(rename_all = "snake_case", allow_negative_numbers = true)]
pub struct Args {
    /// batched_gemm_xdl's form: verify init time [M N K Batch]
    #[arg(value_name = "NUMBER", conflicts_with_all = ["v", "verify", "init", "time"])]
    positional: Vec<i64>,
    /// The rows of A and C [default: 512]
    #[arg(long)]
    m: Option<usize>,
    /// The columns of B and C [default: 1024]
    #[arg(long)]
    n: Option<usize>,
    /// The columns of A and the rows of B [default: 2048]
    #[arg(long)]
    k: Option<usize>,
    /// The number of products [default: 8]
    #[arg(long, alias = "batch", value_name = "COUNT")]
    batch_count: Option<usize>,
    #[command(flatten)]
    layouts: Layouts,
    #[command(flatten)]
    strides: LeadingStrides,
    /// From one A to the next; 0 uses one for the whole batch [default: they follow each other]
    #[arg(long, value_name = "STRIDE")]
    batch_stride_a: Option<usize>,
    /// The same, for B
    #[arg(long, value_name = "STRIDE")]
    batch_stride_b: Option<usize>,
    /// From one C to the next
    #[arg(long, value_name = "STRIDE")]
    batch_stride_c: Option<usize>,
    /// Split each sum into at most this many parts [default: the planner's choice]
    #[arg(long, value_name = "PARTS")]
    split_k: Option<u32>,
    /// Verify: 0 not at all, 1 on the CPU, 2 with a naive kernel on a GPU (on the CPU for the emulator) [default: 2]
    #[arg(long, value_name = "0|1|2", value_parser = clap::value_parser!(u8).range(0..=2))]
    v: Option<u8>,
    /// batched_gemm_xdl's name for -v
    #[arg(long, value_name = "0|1", value_parser = clap::value_parser!(u8).range(0..=2), overrides_with = "v")]
    #[arg(num_args = 0..=1, default_missing_value = "1")]
    verify: Option<u8>,
    /// As batched_gemm_xdl: 1 prints a `Perf:` line, and 0 launches once and prints no time
    #[arg(long, value_name = "0|1", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    #[arg(num_args = 0..=1, default_missing_value = "1")]
    time: Option<bool>,
    /// The values of A and B [default: uniform]
    #[arg(long, alias = "inputs")]
    init: Option<Inputs>,
    #[command(flatten)]
    launches: Launches,
    /// Whose clock to use
    #[arg(long, default_value = "gpu", value_parser = ["gpu", "cpu"])]
    timer: String,
    #[command(flatten)]
    json: JsonArgs,
    #[command(flatten)]
    common: CommonArgs,
}

impl Args {
    /// Turns batched_gemm_xdl's positional arguments into the flags that they stand for.
    fn absorb_positional(&mut self) -> Outcome {
        let (&[verify, init, time], sizes) = match self.positional.split_first_chunk() {
            None if self.positional.is_empty() => return Ok(()),
            Some((switches, sizes)) if [0, 4].contains(&sizes.len()) => (switches, sizes),
            _ => return Err(Failure::usage("expected 3 or 7 numbers: verify init time [M N K Batch]")),
        };
        self.verify = Some(numbers::verify(verify));
        self.init = Some(numbers::init(Program::Batched, init));
        self.time = Some(time != 0);
        let flags = [("M", &mut self.m), ("N", &mut self.n), ("K", &mut self.k), ("Batch", &mut self.batch_count)];
        for ((name, flag), &size) in flags.into_iter().zip(sizes) {
            if flag.replace(numbers::size(name, size)?).is_some() {
                return Err(Failure::usage(format!("{name} is given both as a flag and by position")));
            }
        }
        Ok(())
    }

    fn problem(&self) -> Outcome<Problem> {
        let of_batch = [self.batch_stride_a, self.batch_stride_b, self.batch_stride_c];
        let [a, b, c] = self.layouts.strided(self.strides.given(), of_batch)?;
        Ok(Problem::<f16>::new(self.m.unwrap_or(512), self.n.unwrap_or(1024), self.k.unwrap_or(2048))
            .batch(self.batch_count.unwrap_or(8))
            .a(a)
            .b(b)
            .c(c)
            .split_k(self.split_k)
            .untyped())
    }

    fn settings(&self) -> Settings {
        let clock = self.launches.clock(if self.time == Some(false) { [0, 1] } else { [50, 100] });
        Settings {
            inputs: self.init.unwrap_or(Inputs::Uniform),
            verify: self.verify.or(self.v).unwrap_or(2),
            clock: Clock { is_the_hosts: self.timer == "cpu", ..clock },
            copies: 1,
        }
    }
}

pub fn run(mut args: Args) -> Outcome {
    args.absorb_positional()?;
    let stated = args.problem()?;
    let json = args.json.open("cktile_batched_gemm.json")?;
    let run = args.common.run(stated, &args.settings())?;
    run.print_types_and_launch()?;

    let problem = run.plan.description();
    let leading @ [stride_a, stride_b, stride_c] = leading_strides(&stated, problem);
    if args.time != Some(false) {
        say!(
            "Run Batched Gemm kernel{} with M={} N={} K={} StrideA={stride_a} StrideB={stride_b} StrideC={stride_c} \
             batch_stride_A={} batch_stride_B={} batch_stride_C={} batch_count={} : {}",
            run.timed.emulation_mark(),
            problem.m,
            problem.n,
            problem.k,
            problem.a.batch,
            problem.b.batch,
            problem.c.batch,
            problem.batch,
            run.timed.speed()
        )?;
    }
    if args.time == Some(true) {
        run.print_perf()?;
    }
    run.timed.print_profiles()?;
    run.timed.print_verdicts(" ")?;
    run.timed.conclude(json, record(&run, leading))
}

fn record(run: &Run, [stride_a, stride_b, stride_c]: [usize; 3]) -> serde_json::Value {
    let problem = run.plan.description();
    serde_json::json!({
        "name": "batched_gemm", "op_name": "Batched Gemm", "M": problem.m, "N": problem.n, "K": problem.k,
        "stride_A": stride_a, "stride_B": stride_b, "stride_C": stride_c,
        "batch_stride_A": problem.a.batch, "batch_stride_B": problem.b.batch, "batch_stride_C": problem.c.batch,
        "batch_count": problem.batch, "kernel": run.plan.kernel_name(), "split_k": run.plan.split_k(),
        "dtype": type_name(problem.a_type), "b_dtype": type_name(problem.b_type), "out_dtype": type_name(problem.c_type),
    })
}
