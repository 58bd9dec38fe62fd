//! What `batched-gemm` and `gemm` share: their further flags, and timing and verifying as Composable Kernel does.

pub mod numbers;

use super::device::DeviceArgs;
use super::flags::{ActivationFlag, finite, instance_named};
use super::shapes::{Precision, output_type, type_name, words};
use super::text::six_digits;
use super::{Failure, Outcome, say};
use crate::gemm::reference::{Checker, Judge};
use crate::gemm::{Bias, Description, Plan, Problem, Scale, Strides, trial};
use crate::harness::{Inputs, timing};
use crate::reference::Tolerance;
use crate::{DType, Device, DeviceInfo};

#[derive(clap::Args)]
pub struct CommonArgs {
    /// The type of A and B: fp16, bf16, fp32, fp64, int8, fp8 or bf8 (the chip's own formats), e4m3, e5m2, e4m3fnuz or e5m2fnuz
    #[arg(long, default_value = "fp16", value_name = "TYPE")]
    prec: Precision,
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
    device: DeviceArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "C = activation(alpha x scale_a x scale_b x AB + bias + beta x C)")]
struct Operations {
    /// The factor of the product
    #[arg(long, default_value = "1", value_parser = finite, allow_negative_numbers = true)]
    alpha: f64,
    /// The factor of C's old value, which is random
    #[arg(long, default_value = "0", value_parser = finite, allow_negative_numbers = true)]
    beta: f64,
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

fn switch(text: &str) -> Result<bool, &'static str> {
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
    /// These two apply to a GPU and to the emulator, in that order.
    pub warmup: [u32; 2],
    pub repeat: [u32; 2],
    pub host_timer: bool,
}

/// A problem that has been planned and timed.
pub struct Run {
    pub plan: Plan,
    /// The mean of the repeats.
    pub milliseconds: f64,
    /// The launches before the clock started, and those that it timed.
    pub launches: [u32; 2],
    /// Who checked it, and what each found wrong.
    checks: Vec<(Checker, Option<String>)>,
}

impl CommonArgs {
    /// Runs `problem` with the types and operations that the flags ask for.
    pub fn run(&self, mut problem: Problem, settings: &Settings) -> Outcome<Run> {
        let (device, progress) = self.device.open()?;
        let (target, emulated) = (device.info().target, device.info().is_emulated());
        let Description { a_type, b_type, c_type, .. } = &mut problem.unchecked;
        [*a_type, *b_type, *c_type] = words::types(target, self.prec, self.b_prec, self.out_prec);
        let Operations { alpha, beta, bias, bias_prec, c_in, scale_c, scale_a, scale_b, activation } = self.operations;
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
        let mut job = trial::job(&device, plan.description(), settings.inputs, plan.workspace_bytes(), 1)?;
        let running = progress.task("running");
        let [warmup, repeat] = [settings.warmup, settings.repeat].map(|counts| counts[usize::from(emulated)]);
        let launch = || job.launch(&plan.planned, 0);
        (0..warmup).try_for_each(|_| launch())?;
        if settings.host_timer {
            job.stream.synchronize()?;
        }
        let milliseconds = 1e3 * timing::mean(&job.stream, repeat.max(1), launch)?[usize::from(settings.host_timer)];
        if settings.verify != 0 && beta != 0.0 && (warmup > 0 || repeat > 1) {
            // Each launch has added to the one before.
            job.reset_outputs()?;
            job.launch(&plan.planned, 0)?;
        }
        drop(running);

        let _verifying = (settings.verify != 0).then(|| progress.task("verifying"));
        let check = |&checker| {
            let mut judge = Judge::new(&device, problem, settings.inputs, checker)?;
            if self.rtol.or(self.atol).is_some() {
                judge.tolerance = Tolerance::Custom { rtol: self.rtol.unwrap_or(0.0), atol: self.atol.unwrap_or(0.0) };
            }
            Ok((checker, job.verify(&judge, 0, None)?.fault()))
        };
        let checks = checkers(settings.verify, emulated).iter().map(check).collect::<Outcome<_>>()?;
        Ok(Run { plan, milliseconds, launches: [warmup, repeat.max(1)], checks })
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
    pub fn device(&self) -> &DeviceInfo {
        self.plan.device().info()
    }

    /// `T ms, F TFlops, G GB/s`.
    pub fn speed(&self) -> String {
        let [tflops, gbytes] = self.plan.description().work().rates(self.milliseconds / 1e3);
        format!("{} ms, {} TFlops, {} GB/s", six_digits(self.milliseconds), six_digits(tflops), six_digits(gbytes))
    }

    pub fn emulation_mark(&self) -> &'static str {
        if self.device().is_emulated() { " (emulated: the time is the CPU's, not a GPU's)" } else { "" }
    }

    pub fn print_types_and_launch(&self) -> Outcome {
        let problem = self.plan.description();
        let [a, b, c] = [problem.a_type, problem.b_type, problem.c_type].map(type_name);
        say!("device: {}", self.device())?;
        say!("kernel: {}, A {a}, B {b}, C {c}, split_k {}", self.plan.kernel_name(), self.plan.split_k())?;
        let [grid, block] = [self.plan.grid(), self.plan.block()].map(|[x, y, z]| format!("{{{x}, {y}, {z}}}"));
        say!("launch_and_time_kernel: grid_dim {grid}, block_dim {block}")
    }

    pub fn print_perf(&self) -> Outcome {
        say!("Perf: {}, {}{}", self.speed(), self.plan.kernel_name(), self.emulation_mark())
    }

    fn fault(&self) -> Option<&String> {
        self.checks.iter().find_map(|(_, fault)| fault.as_ref())
    }

    pub fn verification(&self) -> &'static str {
        match self.fault() {
            Some(_) => "fail",
            None if self.checks.is_empty() => "unchecked",
            None => "pass",
        }
    }

    /// Prints the profile and the verdicts, if there are any, and fails if the result is wrong.
    pub fn conclude(&self) -> Outcome {
        super::profile::describe_launches(self.plan.device()).map_or(Ok(()), |profiles| say!("{profiles}"))?;
        for (checker, fault) in &self.checks {
            let verdict = if fault.is_none() { "correct" } else { "fail" };
            // Scripts match these lines, whose spacing differs in Composable Kernel too.
            match checker {
                Checker::Cpu => say!("The CPU verification result is:{verdict}"),
                _ => say!("The GPU verification result is: {verdict}"),
            }?;
        }
        self.fault().map_or(Ok(()), |fault| Err(Failure::run(fault)))
    }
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
