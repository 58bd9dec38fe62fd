//! `wavetile fused-moe`.

use super::experts::{CommonArgs, half_type, local_tokens, print_result, require_choice, stride};
use crate::DType;
use crate::cli::bench::experts::label;
use crate::cli::shapes::type_name;
use crate::cli::text::six_digits;
use crate::cli::{Failure, Outcome};
use crate::harness::{self, Fill, Values};
use crate::moe::presorted::Presorted;
use crate::moe::problem::OPERANDS;
use crate::moe::trial::{Chosen, Trial};
use crate::moe::{Activation, Experts, Gating, Plan, Problem};

/// Run, time and verify an expert layer, as Composable Kernel's tile_example_fused_moe does
#[derive(clap::Args)]
#[command(rename_all = "snake_case", allow_negative_numbers = true)]
pub struct Args {
    /// The tokens
    #[arg(long, default_value = "128")]
    t: usize,
    /// How many of them count, which the kernels read from device memory; -1 means all
    #[arg(long, default_value = "-1", value_name = "COUNT")]
    local_t: i32,
    /// The experts
    #[arg(long, default_value = "32")]
    e: usize,
    /// The experts of a token
    #[arg(long, default_value = "5")]
    k: usize,
    /// The hidden size
    #[arg(long, default_value = "8192")]
    h: usize,
    /// The intermediate size, of all ranks together
    #[arg(long, default_value = "8192")]
    i: usize,
    /// The ranks that share out the intermediate size
    #[arg(long, default_value = "8", value_parser = clap::value_parser!(u32).range(1..))]
    tp: u32,
    /// From one token to the next, in the input and the output; -1 means packed
    #[arg(long, default_value = "-1")]
    stride: i64,
    /// 1 for a gate alone, and 0 for a gate and an up projection
    #[arg(long, default_value = "1", value_name = "0|1", value_parser = clap::value_parser!(u8).range(0..=1))]
    gate_only: u8,
    /// 0 for GELU, and 1 for SiLU
    #[arg(long, default_value = "0", value_name = "0|1", value_parser = clap::value_parser!(u8).range(0..=1))]
    act: u8,
    /// The type of the input, which the weights and the output have too [default: bf16]
    #[arg(long, value_name = "fp16|bf16", value_parser = half_type)]
    prec_i: Option<DType>,
    /// The type of the weights
    #[arg(long, value_name = "fp16|bf16", value_parser = half_type)]
    prec_w: Option<DType>,
    /// The type of the output
    #[arg(long, value_name = "fp16|bf16", value_parser = half_type)]
    prec_o: Option<DType>,
    /// The type of the routing weights; -prec_st, -prec_sw and -prec_sq are taken too
    #[arg(long, aliases = ["prec_st", "prec_sw", "prec_sq"], default_value = "auto", value_parser = ["auto", "fp32"])]
    prec_kw: String,
    /// Only printed: 16-bit weights have no scales
    #[arg(long, default_value = "0", value_name = "0|1|2", value_parser = clap::value_parser!(u8).range(0..=2))]
    fquant: u8,
    /// 0 times the whole layer, and 1 all but its sort
    #[arg(long, default_value = "0", value_name = "0|1", value_parser = clap::value_parser!(u8).range(0..=1))]
    api: u8,
    /// 0 draws each token's experts, and 1 deals them out in turn
    #[arg(long, default_value = "0", value_name = "0|1", value_parser = clap::value_parser!(u8).range(0..=1))]
    balance: u8,
    /// The values: 0 ramps, 1 reals in [-0.5, 0.5], 2 normally distributed ones
    #[arg(long, default_value = "1", value_name = "0|1|2", value_parser = clap::value_parser!(u8).range(0..=2))]
    init: u8,
    /// Only written to the JSON: the planner chooses the tiles
    #[arg(long, default_value = "32", value_name = "ROWS")]
    bm: u32,
    #[command(flatten)]
    common: CommonArgs,
}

impl Args {
    fn dtype(&self) -> Outcome<DType> {
        let mut given = [self.prec_i, self.prec_w, self.prec_o].into_iter().flatten();
        let dtype = given.next().unwrap_or(DType::Bf16);
        match given.all(|other| other == dtype) {
            true => Ok(dtype),
            false => Err(Failure::usage("prec_i, prec_w and prec_o must be all fp16 or all bf16")),
        }
    }

    /// Normal values are as small as a model's, so that fp16 holds the results.
    fn fills(&self, trial: &Trial) -> [Fill; OPERANDS] {
        match self.init {
            0 => std::array::from_fn(|operand| Fill::Ramp { limit: 0.5, period: 101 + 2 * operand }),
            1 => [Fill::Random { values: Values::Uniform(0.5), mean: 0.0 }; OPERANDS],
            _ => trial.usual_fills().0,
        }
    }
}

pub fn run(args: Args) -> Outcome {
    let Args { t, e, k, h, i, tp, gate_only, act, fquant, ref common, .. } = args;
    require_choice(k, e)?;
    if i < tp as usize {
        return Err(Failure::usage(format!("-i={i} leaves nothing for each of -tp={tp} ranks")));
    }
    let (dtype, token_count, seed) = (args.dtype()?, local_tokens(args.local_t, t)?, common.seed(11939));
    let stride = stride("stride", args.stride, h)?;
    let experts = Experts::new(e, h, i / tp as usize).gating([Gating::Halves, Gating::None][usize::from(gate_only)]);
    let problem = Problem::new(dtype, t, k, experts)
        .activation([Activation::Gelu, Activation::Silu][usize::from(act)])
        .row_strides(stride, stride)
        .counts_tokens(token_count.is_some());
    let json = common.json.open("fused_moe.json")?;
    let (device, progress) = common.device.open()?;
    let plan = Plan::new(&device, &problem)?;
    let bytes = problem.requirements().iter().map(|it| it.footprint.bytes() as u64).sum();
    harness::memory::require(&device, bytes, bytes, bytes)?;
    let mut chosen = Chosen { token_count, ..Chosen::at_random(t, k, e, seed.into()) };
    if args.balance == 1 {
        chosen.ids = (0..t * k).map(|slot| (slot % e) as i32).collect();
    }
    let (trial, kernels) = (Trial::new(problem, chosen, device.info().target), label(plan.kernel_names()));
    let job = trial.job(&device, (args.fills(&trial), seed), plan.workspace_bytes(), 1)?;
    let (clock, work, judge) = (common.clock(), trial.work(), common.verifies().then_some(&trial as _));
    let (api, timed) = match args.api {
        0 => ("fmoe", clock.run((&job, &plan.planned), work, judge, &progress)?),
        _ => ("moeg", clock.run((&job, &Presorted::plan(plan, &trial.chosen, false)?), work, judge, &progress)?),
    };

    let ([tflops, gbytes], prec) = (timed.rates(), type_name(dtype));
    let mut line = format!("[{api}|{prec}] t:{t}");
    line.extend(token_count.map(|count| format!("({count})")));
    line += &format!(", e:{e}, k:{k}");
    line.extend((stride != h).then(|| format!(", st:{stride}")));
    line += &format!(", hidden:{h}, interm:{i}, tp:{tp}, act:{act}, g1u{}, q:{fquant}", 1 - gate_only);
    line.extend((common.kname != Some(false)).then(|| format!(", {kernels}")));
    let [time, rate, terabytes] = [1e3 * timed.milliseconds, tflops, gbytes / 1e3].map(six_digits);
    print_result(&timed, &format!("{line}, {time} us, {rate} tflops, {terabytes} TB/s"), seed)?;
    let mut keys = serde_json::json!({
        "name": "fused_moe", "api": api, "prec": prec, "tokens": t, "experts": e, "topk": k, "hidden_size": h,
        "intermediate_size": i, "stride": stride, "block_m": args.bm, "activation": act, "gate_only": gate_only,
        "fused_quant": fquant.min(1), "kernel": kernels, "seed": seed,
        "perf": [{ "time": timed.milliseconds, "tflops": tflops, "gbytes": 1.024 * gbytes }],
    });
    if let Some(count) = token_count {
        keys["local_tokens"] = count.into();
    }
    timed.conclude(json, keys)
}
