//! `wavetile topk-softmax`.

use super::experts::{CommonArgs, NO_WORK, half_type, print_result, require_choice, stride};
use crate::DType;
use crate::cli::shapes::type_name;
use crate::cli::{Outcome, say};
use crate::harness::{Inputs, Job};
use crate::moe::{Router, Routing, Score};

/// Run, time and verify the choice of each token's experts, as Composable Kernel's tile_example_topk_softmax does
///
/// The logits are reals in [-5, 5]. The weights are not renormalised.
#[derive(clap::Args)]
#[command(rename_all = "snake_case", allow_negative_numbers = true)]
pub struct Args {
    /// The tokens
    #[arg(long, default_value = "32")]
    t: usize,
    /// The experts
    #[arg(long, default_value = "8")]
    e: usize,
    /// The experts of a token
    #[arg(long, default_value = "2")]
    k: usize,
    /// The type of the logits
    #[arg(long, default_value = "fp16", value_name = "fp16|bf16", value_parser = half_type)]
    pr_i: DType,
    /// The type of the weights
    #[arg(long, default_value = "fp32", value_parser = ["fp32"])]
    pr_w: String,
    /// From one token's logits to the next's; -1 means packed
    #[arg(long, default_value = "-1", value_name = "STRIDE")]
    st_i: i64,
    /// The same, for the weights and for the ids
    #[arg(long, default_value = "-1", value_name = "STRIDE")]
    st_o: i64,
    /// What makes a weight of a logit
    #[arg(long, default_value = "softmax", value_parser = ["softmax", "sigmoid"])]
    activation: String,
    #[command(flatten)]
    common: CommonArgs,
}

pub fn run(Args { t, e, k, pr_i, pr_w, st_i, st_o, activation, common }: Args) -> Outcome {
    require_choice(k, e)?;
    let (st_i, st_o, seed) = (stride("st_i", st_i, e)?, stride("st_o", st_o, k)?, common.seed(-1));
    let score = if activation == "sigmoid" { Score::Sigmoid } else { Score::Softmax };
    let routing = Routing::new(pr_i, t, e, k).score(score).row_strides(st_i, st_o);
    let json = common.json.open("topk_softmax.json")?;
    let (device, progress) = common.device.open()?;
    let router = Router::new(&device, &routing)?;
    let job = Job::seeded(&device, routing.requirements(), ([Inputs::Uniform.fill(pr_i); 4], seed), 0, 1)?;
    let judge = common.verifies().then_some(&routing as _);
    let timed = common.clock().run((&job, &router.planned), NO_WORK, judge, &progress)?;

    if common.kname == Some(true) {
        say!("kernel: route_tokens")?;
    }
    let (pr_i, time) = (type_name(pr_i), timed.milliseconds);
    let sizes = format!("tokens:{t}, experts:{e}, topk:{k}, st_i:{st_i}, st_o:{st_o}");
    print_result(&timed, &format!("[{pr_i}|{pr_w}]{sizes}, activation:{activation}, ms:{time:.6}"), seed)?;
    let keys = serde_json::json!({
        "name": "topk_softmax", "input_prec": pr_i, "weight_prec": pr_w, "tokens": t, "experts": e, "topk": k,
        "stride_input": st_i, "stride_output": st_o, "seed": seed,
    });
    timed.conclude(json, keys)
}
