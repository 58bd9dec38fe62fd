//! What the commands for one product share: their further flags, and verifying as Composable Kernel does.

use super::numbers;
use super::timed::{Clock, Timed};
use crate::cli::device::DeviceArgs;
use crate::cli::flags::{ActivationFlag, finite, instance_named};
use crate::cli::shapes::{Precision, output_type, type_name, words};
use crate::cli::text::six_digits;
use crate::cli::{Failure, Outcome, say};
use crate::gemm::reference::{Checker, Judge};
use crate::gemm::{Bias, Description, Layout, Plan, Problem, Scale, Strides, trial};
use crate::harness::Inputs;
use crate::harness::rounding::Grid;
use crate::reference::Tolerance;
use crate::{DType, Device};

#[derive(clap::Args)]
#[command(rename_all = "snake_case")]
pub struct Layouts {
    /// R for row-major or C for column-major
    #[arg(long, default_value = "R", value_name = "R|C", value_parser = words::layout)]
    a_layout: Layout,
    /// The same, for B
    #[arg(long, default_value = "C", value_name = "R|C", value_parser = words::layout)]
    b_layout: Layout,
    /// The same, for C
    #[arg(long, default_value = "R", value_name = "R|C", value_parser = words::layout)]
    c_layout: Layout,
}

impl Layouts {
    /// Those of A, B and C, each with its leading stride and that of its batch.
    pub fn strided(&self, leading: [i64; 3], batch: [Option<usize>; 3]) -> Outcome<[Layout; 3]> {
        let layout = |at: usize, name, order| Ok(words::strided(order, numbers::stride(name, leading[at])?, batch[at]));
        let [a, b, c]: [Outcome<_>; 3] = [
            layout(0, "stride_a", self.a_layout),
            layout(1, "stride_b", self.b_layout),
            layout(2, "stride_c", self.c_layout),
        ];
        Ok([a?, b?, c?])
    }

    pub fn names(&self) -> [&'static str; 3] {
        [self.a_layout, self.b_layout, self.c_layout].map(|it| if it.column_major { "ColumnMajor" } else { "RowMajor" })
    }
}

#[derive(clap::Args)]
#[command(rename_all = "snake_case")]
pub struct LeadingStrides {
    /// From one row of A to the next, or one column if it is column-major; 0 means packed
    #[arg(long, default_value = "0", value_name = "STRIDE")]
    stride_a: i64,
    /// The same, for B
    #[arg(long, default_value = "0", value_name = "STRIDE")]
    stride_b: i64,
    /// The same, for C
    #[arg(long, default_value = "0", value_name = "STRIDE")]
    stride_c: i64,
}

impl LeadingStrides {
    pub fn given(&self) -> [i64; 3] {
        [self.stride_a, self.stride_b, self.stride_c]
    }
}

#[derive(clap::Args)]
pub struct CommonArgs {
    /// The type of A and B: fp16, bf16, fp32, fp64, int8, fp8 or bf8 (the chip's own formats), e4m3, e5m2, e4m3fnuz or e5m2fnuz
    #[arg(long, default_value = "fp16", value_name = "TYPE")]
    pub prec: Precision,
    /// The type of B, to mix fp8 and bf8
    #[arg(long = "b_prec", value_name = "TYPE")]
    b_prec: Option<Precision>,
    /// The type of C, to ask for fp32 or an 8-bit float [default: the inputs'; fp16 for 8-bit floats; int32 for int8]
    #[arg(long = "out_prec", alias = "c_prec", alias = "out_dtype", value_name = "TYPE", value_parser = output_type)]
    out_prec: Option<DType>,
    /// Run this prebuilt kernel rather than the planner's choice
    #[arg(long, value_name = "NAME")]
    instance: Option<String>,
    /// Make each row's bits depend only on that row and on B
    #[arg(long = "batch_invariant", value_name = "0|1", value_parser = switch, num_args = 0..=1, default_missing_value = "1")]
    batch_invariant: Option<bool>,
    /// Replace the default tolerance with atol + rtol x |expected|
    #[arg(long, value_parser = tolerance)]
    rtol: Option<f64>,
    /// See rtol. If only one of the two is given, the other is 0
    #[arg(long, value_parser = tolerance)]
    atol: Option<f64>,
    #[command(flatten)]
    operations: Operations,
    #[command(flatten)]
    pub device: DeviceArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "C = scale_c x activation(alpha x scale_a x scale_b x AB + bias + beta x C)")]
struct Operations {
    /// The factor of the product
    #[arg(long, default_value = "1", value_parser = finite, allow_negative_numbers = true)]
    alpha: f64,
    /// The factor of C's old value, which is random [default: 0, or 1 with c_in]
    #[arg(long, value_parser = finite, allow_negative_numbers = true)]
    beta: Option<f64>,
    /// Add a random bias, with a value for each column or each row
    #[arg(long)]
    bias: Option<BiasFlag>,
    /// The bias's type: fp16, bf16 or fp32 [default: C's]
    #[arg(long = "bias_prec", value_name = "TYPE", value_parser = output_type)]
    bias_prec: Option<DType>,
    /// Let beta multiply another random matrix, and only write C
    #[arg(long = "c_in", value_name = "0|1", value_parser = switch, num_args = 0..=1, default_missing_value = "1")]
    c_in: Option<bool>,
    /// Multiply the result by a random scale
    #[arg(long = "scale_c", value_name = "0|1", value_parser = switch, num_args = 0..=1, default_missing_value = "1")]
    scale_c: Option<bool>,
    /// Multiply A by random scales: one in all, or one for each row
    #[arg(long = "scale_a")]
    scale_a: Option<ScaleFlag>,
    /// Multiply B by random scales: one in all, or one for each column
    #[arg(long = "scale_b")]
    scale_b: Option<ScaleFlag>,
    /// The function to apply last
    #[arg(long, default_value = "none", ignore_case = true)]
    activation: ActivationFlag,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum BiasFlag {
    Column,
    Row,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ScaleFlag {
    Tensor,
    Channel,
}

pub fn switch(text: &str) -> Result<bool, &'static str> {
    ["0", "1"].into_iter().position(|it| it == text).map(|at| at == 1).ok_or("expected 0 or 1")
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|value| (0.0..f64::INFINITY).contains(value))
        .ok_or("expected a number that is not negative")
}

/// How to run a problem.
pub struct Settings {
    pub inputs: Inputs,
    /// 0 for no check, 1 on the CPU, 2 on the GPU if there is one, 3 on both.
    pub verify: u8,
    pub clock: Clock,
    /// The most copies of the operands that the launches take in turn.
    pub copies: usize,
}

/// A problem that has been planned and timed.
pub struct Run {
    pub plan: Plan,
    pub timed: Timed,
    pub tolerance: Tolerance,
}

impl CommonArgs {
    /// Runs `problem` with the types and operations that the flags ask for.
    pub fn run(&self, mut problem: Problem, settings: &Settings) -> Outcome<Run> {
        let (device, progress) = self.device.open()?;
        let (target, emulated) = (device.info().target, device.info().is_emulated());
        let Description { a_type, b_type, c_type, .. } = &mut problem.unchecked;
        [*a_type, *b_type, *c_type] = words::types(target, self.prec, self.b_prec, self.out_prec);
        let Operations { alpha, beta, bias, bias_prec, c_in, scale_c, scale_a, scale_b, activation } = self.operations;
        if bias_prec.is_some() && bias.is_none() && c_in != Some(true) {
            return Err(Failure::usage("-bias_prec needs -bias or -c_in"));
        }
        let beta = beta.unwrap_or(f64::from(c_in == Some(true)));
        problem.unchecked.bias_type = bias_prec;
        let scale = |flag| if matches!(flag, ScaleFlag::Tensor) { Scale::PER_TENSOR } else { Scale::PER_CHANNEL };
        let problem = (problem.alpha_f64(alpha).beta_f64(beta).activation(activation.into()))
            .bias(bias.map(|flag| if matches!(flag, BiasFlag::Column) { Bias::PerColumn } else { Bias::PerRow }))
            .scale_a(scale_a.map(scale))
            .scale_b(scale_b.map(scale))
            .scale_c((scale_c == Some(true)).then_some(Scale::PER_TENSOR))
            .c_in((c_in == Some(true)).then_some(Strides::row_major(problem.unchecked.m, problem.unchecked.n)))
            .batch_invariant(self.batch_invariant == Some(true));
        let plan = match &self.instance {
            Some(name) => Plan::with_instance(&device, &problem, instance_named(target, name)?),
            None => within_split(&device, &problem),
        }?;
        let copies = if emulated { 1 } else { settings.copies };
        let mut job = trial::job(&device, plan.description(), settings.inputs, plan.workspace_bytes(), copies)?;
        let launch = |copy| job.launch(&plan.planned, copy);
        let mut timed = settings.clock.time((&job.stream, &progress), plan.description().work(), launch)?;
        if settings.verify != 0 && beta != 0.0 && timed.launches != [0, 1] {
            // Each launch has added to the one before.
            job.reset_outputs()?;
            job.launch(&plan.planned, 0)?;
        }

        let _verifying = (settings.verify != 0).then(|| progress.task("verifying"));
        let tolerance = match self.rtol.or(self.atol) {
            Some(_) => Tolerance::Custom { rtol: self.rtol.unwrap_or(0.0), atol: self.atol.unwrap_or(0.0) },
            None => Judge::new(&device, problem, settings.inputs, Checker::Cpu)?.tolerance,
        };
        for &checker in checkers(settings.verify, emulated) {
            let mut judge = Judge::new(&device, problem, settings.inputs, checker)?;
            judge.tolerance = tolerance;
            timed.checks.push((checker, job.verify(&judge, 0, None)?.fault()));
        }
        Ok(Run { plan, timed, tolerance })
    }

    /// Whether no flag asks for more than a product of `prec`.
    pub fn is_bare(&self) -> bool {
        let Operations { alpha, beta, bias, c_in, scale_c, scale_a, scale_b, activation, .. } = self.operations;
        let given = [bias.is_some(), scale_a.or(scale_b).is_some(), self.b_prec.is_some(), self.out_prec.is_some()];
        !given.contains(&true)
            && ![c_in, scale_c, self.batch_invariant].contains(&Some(true))
            && (self.instance.is_none() && self.rtol.or(self.atol).is_none())
            && ([alpha, beta.unwrap_or(0.0)] == [1.0, 0.0] && matches!(activation, ActivationFlag::None))
    }
}

/// The plan for a problem whose split came from a command line written for another GPU. Where the planner's model is of
/// measured times, its own choice stands unless that has more parts.
fn within_split(device: &Device, problem: &Problem) -> crate::Result<Plan> {
    let Description { split_k, batch_invariant, .. } = problem.describe()?;
    if let Some(most) = split_k.filter(|_| device.info().target.facts().rates.is_measured && !batch_invariant) {
        let free = Plan::new(device, &problem.split_k(None))?;
        if free.split_k() <= most {
            return Ok(free);
        }
    }
    Plan::new(device, problem)
}

fn checkers(verify: u8, emulated: bool) -> &'static [Checker] {
    match (verify, emulated) {
        (0, _) => &[],
        (2, false) => &[Checker::Gpu],
        (3, false) => &[Checker::Cpu, Checker::Gpu],
        _ => &[Checker::Cpu],
    }
}

impl Run {
    pub fn print_types_and_launch(&self) -> Outcome {
        let problem = self.plan.description();
        let [a, b, c] = [problem.a_type, problem.b_type, problem.c_type].map(type_name);
        say!("device: {}", self.timed.device.info())?;
        say!("kernel: {}, A {a}, B {b}, C {c}, split_k {}", self.plan.kernel_name(), self.plan.split_k())?;
        let [grid, block] = [self.plan.grid(), self.plan.block()].map(|[x, y, z]| format!("{{{x}, {y}, {z}}}"));
        say!("launch_and_time_kernel: grid_dim {grid}, block_dim {block}")
    }

    pub fn print_perf(&self) -> Outcome {
        say!("Perf: {}, {}{}", self.timed.speed(), self.plan.kernel_name(), self.timed.emulation_mark())
    }
}

/// The leading strides of A, B and C.
pub fn leading_strides(stated: &Problem, Description { a, b, c, .. }: &Description) -> [usize; 3] {
    [0, 1, 2].map(|at| stated.layouts[at].leading_of([*a, *b, *c][at]))
}

/// A matrix as Composable Kernel describes it.
pub fn descriptor(rows: usize, cols: usize, strides: Strides) -> String {
    format!("dim 2, lengths {{{rows}, {cols}}}, strides {{{}, {}}}", strides.row, strides.col)
}

/// The line on what the `tolerance` allows at most, for a bare product whose terms are no larger than `term`.
pub fn thresholds(tolerance: Tolerance, Description { k, a_type, c_type, .. }: &Description, term: f64) -> String {
    let epsilon = if *a_type == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let [relative, absolute] = match tolerance {
        Tolerance::Custom { rtol, atol } => [rtol, atol],
        _ if tolerance == Tolerance::Exact || *c_type == DType::I32 => [0.0; 2],
        _ => [Grid::of(*c_type).half_ulp(1.0, 1.0), tolerance.share_of(*k, epsilon) * *k as f64 * term],
    };
    format!("Relative error threshold: {} Absolute error threshold: {}", six_digits(relative), six_digits(absolute))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_are_those_of_composable_kernels_documents() {
        let work = Problem::<crate::f16>::new(16, 1152, 5120).describe().unwrap().work();
        assert_eq!(work.rates(12.768e-6).map(six_digits), ["14.7826", "939.629"]);
    }

    #[test]
    fn three_asks_a_gpu_for_both_references() {
        assert!(checkers(3, false) == [Checker::Cpu, Checker::Gpu] && checkers(3, true) == [Checker::Cpu]);
    }
}
