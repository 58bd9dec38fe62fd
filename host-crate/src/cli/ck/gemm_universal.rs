//! `wavetile gemm-universal`.

use super::product::{CommonArgs, Layouts, LeadingStrides, Settings, leading_strides, switch, thresholds};
use super::timed::{Clock, JsonArgs, Launches, Timed};
use crate::cli::shapes::{Precision, type_name, words};
use crate::cli::{Failure, Outcome, say};
use crate::gemm::{Description, Problem, Strides};
use crate::harness::{self, Fill, Inputs, Values};
use crate::quantized::trial::{Layer, Trial};
use crate::quantized::{self, Format};
use crate::reference::Tolerance;
use crate::{DType, f16};

const PACKED_INT4: &str = "pk_int4_t";

/// Run, time and verify one GEMM, as Composable Kernel's tile_example_gemm_universal and gemm_basic do
///
/// A is MxK and B is KxN. -prec also takes tf32, which runs in full fp32, and pk_int4_t, which is fp16 by int4 weights.
#[derive(clap::Args)]
#[command(rename_all = "snake_case", allow_negative_numbers = true)]
#[command(mut_arg("prec", |arg| arg.value_parser(precision)))]
pub struct Args {
    /// The rows of A and C
    #[arg(long, default_value = "3840")]
    m: usize,
    /// The columns of B and C
    #[arg(long, default_value = "4096")]
    n: usize,
    /// The columns of A and the rows of B
    #[arg(long, default_value = "2048")]
    k: usize,
    #[command(flatten)]
    layouts: Layouts,
    #[command(flatten)]
    strides: LeadingStrides,
    /// Split each sum into at most this many parts [default: the planner's choice]
    #[arg(long, value_name = "PARTS")]
    split_k: Option<u32>,
    /// Verify: 0 not at all, 1 on the CPU, 2 with a naive kernel on a GPU (on the CPU for the emulator)
    #[arg(long, default_value = "2", value_name = "0|1|2", value_parser = clap::value_parser!(u8).range(0..=2))]
    v: u8,
    /// The values of A and B: 0 reals in [-2, 2], 1 ramps, 2 ones, and any other number zeros
    #[arg(long, default_value = "0", value_name = "NUMBER")]
    init: i64,
    #[command(flatten)]
    launches: Launches,
    /// Whose clock to use
    #[arg(long, default_value = "gpu", value_parser = ["gpu", "cpu"])]
    timer: String,
    /// Take copies of the operands in turn, so that a launch finds none in a cache
    #[arg(long, default_value = "true", value_name = "true|false", value_parser = words::switch)]
    flush_cache: std::primitive::bool,
    /// The most such copies
    #[arg(long, default_value = "1000", value_name = "COUNT")]
    rotating_count: usize,
    /// Only printed: the planner decides whether workgroups loop over tiles
    #[arg(long, value_name = "0|1", value_parser = switch)]
    persistent: Option<bool>,
    /// Ignored: it tests Composable Kernel's scheduler
    #[arg(long, value_name = "0|1", value_parser = switch)]
    test_async: Option<bool>,
    #[command(flatten)]
    json: JsonArgs,
    #[command(flatten)]
    common: CommonArgs,
}

fn precision(text: &str) -> Result<Precision, String> {
    match text.to_lowercase().as_str() {
        "tf32" => Ok(Precision::Named(DType::F32)),
        PACKED_INT4 | "int4" => Ok(Precision::Coded(Format::Int4)),
        _ => text.parse().map_err(|why| format!("{why}; or tf32 or {PACKED_INT4}")),
    }
}

/// What ran, as the lines describe it.
struct Ran {
    timed: Timed,
    problem: Description,
    b_type: &'static str,
    kernel: String,
    thresholds: String,
}

impl Args {
    /// With the largest that A or B then has.
    fn settings(&self) -> (Settings, f64) {
        let constant = |mean| ([Fill::Random { values: Values::Integers(0), mean }; 2], mean.into());
        let (fills, largest) = match self.init {
            0 => ([Fill::Random { values: Values::Uniform(2.0), mean: 0.0 }; 2], 2.0),
            1 => ([101, 103].map(|period| Fill::Ramp { limit: 2.0, period }), 2.0),
            2 => constant(1.0),
            _ => constant(0.0),
        };
        let clock = Clock { is_the_hosts: self.timer == "cpu", ..self.launches.clock([50, 100]) };
        let copies = if self.flush_cache { self.rotating_count.max(1) } else { 1 };
        (Settings { inputs: Inputs::Factors(fills), verify: self.v, clock, copies }, largest)
    }

    fn plain(&self, stated: Problem) -> Outcome<Ran> {
        let (settings, largest) = self.settings();
        let run = self.common.run(stated, &settings)?;
        run.print_types_and_launch()?;
        let (problem, kernel) = (*run.plan.description(), run.plan.kernel_name().into());
        let thresholds = thresholds(run.tolerance, &problem, largest * largest);
        Ok(Ran { timed: run.timed, problem, b_type: type_name(problem.b_type), kernel, thresholds })
    }

    /// B is a quantised layer's weights, which are prepared and so have no layout.
    fn by_int4(&self, stated: Problem) -> Outcome<Ran> {
        let (problem @ Description { m, n, k, a, c: Strides { row, col, .. }, .. }, (settings, largest)) =
            (stated.describe()?, self.settings());
        if !self.common.is_bare() || col != 1 && n > 1 {
            return Err(Failure::usage(format!("{PACKED_INT4} takes a row-major C, and no further operation")));
        }
        let (device, progress) = self.common.device.open()?;
        let (layer, target) = (Layer { format: Format::Int4, wide_x: Some(DType::F16) }, device.info().target);
        let bytes = layer.form([n, k], target)?.bytes() as u64;
        harness::memory::require(&device, bytes, bytes, 4 * bytes)?;
        let weights = layer.weights([n, k])?;
        let (form, prepared) = weights.laid_out_for(target)?;
        let layer = layer.problem(form, m, DType::F16).x_strides([a.row, a.col]).y(DType::F16, row.max(n));
        let trial = Trial { problem: layer.split_k(self.split_k), weights: &weights };
        let plan = quantized::Plan::new(&device, &trial.problem)?;
        let copies = if device.info().is_emulated() { 1 } else { settings.copies };
        let job = trial.job(&device, &prepared, settings.inputs, plan.workspace_bytes(), copies)?;
        let judge = (self.v != 0).then_some(&trial as _);
        let timed = settings.clock.run((&job, &plan.planned), trial.work(), judge, &progress)?;
        say!("device: {}\nkernel: {}, split_k {}", device.info(), plan.kernel_name(), plan.split_k())?;
        let thresholds = thresholds(Tolerance::Standard, &problem, largest * Layer::LARGEST_INT4);
        Ok(Ran { timed, problem, b_type: PACKED_INT4, kernel: plan.kernel_name().into(), thresholds })
    }
}

pub fn run(args: Args) -> Outcome {
    let [a, b, c] = args.layouts.strided(args.strides.given(), [None; 3])?;
    let stated = Problem::<f16>::new(args.m, args.n, args.k).a(a).b(b).c(c).split_k(args.split_k).untyped();
    let json = args.json.open("gemm.json")?;
    let Ran { timed, problem, b_type, kernel, thresholds } =
        if args.common.prec.format().is_some() { args.by_int4(stated) } else { args.plain(stated) }?;

    let (Args { m, n, k, .. }, [a_layout, b_layout, c_layout]) = (&args, args.layouts.names());
    let [stride_a, stride_b, stride_c] = leading_strides(&stated, &problem);
    let [a_type, c_type] = [problem.a_type, problem.c_type].map(type_name);
    let persistent = if args.persistent == Some(true) { "on" } else { "off" };
    say!(
        "Run Gemm kernel with M={m} N={n} K={k} StrideA={stride_a} StrideB={stride_b} StrideC={stride_c} \
         A_Layout={a_layout} B_Layout ={b_layout} C_Layout={c_layout} A_Type={a_type} B_Type={b_type} C_Type={c_type} \
         StructuredSparsity=off Persistent={persistent} : {}, {}",
        timed.speed(),
        timed.emulation_mark().trim_start()
    )?;
    timed.print_profiles()?;
    if timed.is_correct().is_some() {
        say!("{thresholds}")?;
    }
    timed.print_verdicts("")?;
    // Each matrix instruction gives 16x16 sums, and takes these bytes of each operand from a lane.
    let target = timed.device.info().target;
    let depth = target.facts().product(problem.a_type).map(|it| it.bytes * target.wave_size() / 16);
    let keys = serde_json::json!({
        "name": "gemm_basic", "M": m, "N": n, "K": k, "stride_A": stride_a, "stride_B": stride_b, "stride_C": stride_c,
        "A_layout": a_layout, "B_layout": b_layout, "C_layout": c_layout,
        "A_type": a_type, "B_type": b_type, "C_type": c_type, "structured_sparsity": "off", "persistent": persistent,
        "warp_tile": depth.map_or("none".into(), |bytes| format!("16x16x{}", bytes as usize / problem.a_type.size())), "kernel": kernel,
    });
    timed.conclude(json, keys)
}
