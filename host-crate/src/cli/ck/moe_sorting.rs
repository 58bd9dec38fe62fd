//! `wavetile moe-sorting`.

use super::experts::{CommonArgs, NO_WORK, local_tokens, print_result, require_choice};
use super::numbers::List;
use super::product::switch;
use crate::cli::{Failure, Outcome, say};
use crate::harness;
use crate::moe::Sorting;
use crate::moe::trial::Chosen;
use crate::moe::units::{Padding, Trial};

/// Run, time and verify the sort of tokens by their experts, as Composable Kernel's tile_example_moe_sorting does
///
/// Each expert gets whole units of entries, in Composable Kernel's format.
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
    #[arg(long, default_value = "8")]
    e: usize,
    /// The experts of a token
    #[arg(long, default_value = "4")]
    k: usize,
    /// The entries of a unit
    #[arg(long, default_value = "32")]
    unit: usize,
    /// This rank's experts, with commas between; -1 means all
    #[arg(long, default_value = "-1", value_name = "LIST", allow_hyphen_values = true)]
    local_eid: List,
    /// Also clear a buffer with this many elements for each token that counts
    #[arg(long, default_value = "0", value_name = "COUNT")]
    moe_buf_interm_dim: usize,
    /// The size of those elements
    #[arg(long, default_value = "2", value_name = "BYTES")]
    moe_buf_elem_bytes: usize,
    /// Or one of this many floats
    #[arg(long, value_name = "COUNT", conflicts_with = "moe_buf_interm_dim")]
    moe_buf_size: Option<usize>,
    /// The type of the ids
    #[arg(long, default_value = "int32", value_parser = ["int32"])]
    pr_i: String,
    /// The type of the weights
    #[arg(long, default_value = "fp32", value_parser = ["fp32"])]
    pr_w: String,
    /// Only printed: no workspace needs clearing
    #[arg(long, value_name = "0|1", value_parser = switch)]
    ci: Option<bool>,
    /// Only printed: the sizes choose the kernels
    #[arg(long, default_value = "0", value_name = "0|1|2", value_parser = clap::value_parser!(u8).range(0..=2))]
    dispatch: u8,
    #[command(flatten)]
    common: CommonArgs,
}

impl Args {
    /// Each expert's rank among this rank's, or -1. `None` if it has all.
    fn map(&self) -> Outcome<Option<Vec<i32>>> {
        let (mut own, experts) = (self.local_eid.0.clone(), self.e as i64);
        if own.is_empty() || own == [-1] {
            return Ok(None);
        }
        if let Some(id) = own.iter().find(|id| !(0..experts).contains(id)) {
            return Err(Failure::usage(format!("local_eid has {id}, and the experts are 0 to {}", experts - 1)));
        }
        own.sort_unstable();
        own.dedup();
        Ok(Some((0..experts).map(|id| own.binary_search(&id).map_or(-1, |rank| rank as i32)).collect()))
    }
}

pub fn run(args: Args) -> Outcome {
    let Args { t, e, k, unit, moe_buf_interm_dim: width, moe_buf_elem_bytes: size, dispatch, ref common, .. } = args;
    require_choice(k, e)?;
    let (token_count, seed, mut sorting) = (local_tokens(args.local_t, t)?, common.seed(-1), Sorting::new(t, k, e));
    sorting.check()?;
    let map = args.map()?;
    if let Some(map) = &map {
        (sorting.mapped, sorting.experts) = (Some(e), map.iter().filter(|&&rank| rank >= 0).count());
    }
    sorting.counts_tokens = token_count.is_some();
    let rows = token_count.map_or(t, |count| count as usize);
    let cleared = args.moe_buf_size.map_or(rows.saturating_mul(width).saturating_mul(size), |it| it.saturating_mul(4));
    let (padding, json) = (Padding { sorting, unit, cleared }, common.json.open("moe_sorting.json")?);
    let (device, progress) = common.device.open()?;
    let plan = padding.plan(&device)?;
    // The reference sorts pairs, beside the ids and its three results.
    harness::memory::require(&device, 0, 0, 48 * (t * k) as u64)?;
    let chosen = Chosen { map: map.unwrap_or_default(), token_count, ..Chosen::at_random(t, k, e, seed.into()) };
    let trial = Trial { padding, chosen, entries: None.into() };
    let job = trial.job(&device, seed, plan.workspace_bytes())?;
    let timed = common.clock().run((&job, &plan), NO_WORK, common.verifies().then_some(&trial as _), &progress)?;

    if common.kname == Some(true) {
        say!("kernels: {}, pad_slots", sorting.symbols().join(", "))?;
    }
    let passes = u8::from(sorting.symbols().len() > 1);
    let workspace = if passes == 0 { "cx" } else { ["co", "ci"][usize::from(args.ci != Some(false))] };
    let mut line = format!("[int32|fp32|{workspace}|{dispatch}]tokens:{t}");
    line.extend(token_count.map(|count| format!("({count})")));
    line += &format!(", num_experts:{e}, topk:{k}, mp:{passes}, ");
    let listed: Vec<_> = args.local_eid.0.iter().map(i64::to_string).collect();
    line.extend(sorting.mapped.map(|_| format!("local_eid:{}, ", listed.join(","))));
    let parts = if args.moe_buf_size.is_some() { String::new() } else { format!("({width},{size})") };
    line.extend((cleared > 0).then(|| format!("moe_buf:{cleared}{parts}, ")));
    line += &format!("ms:{:.6}", timed.milliseconds);
    line.extend(trial.entries.get().map(|[expected, got]| format!(", total_tokens_post_pad:{expected}({got})")));
    print_result(&timed, &line, seed)?;
    let keys = serde_json::json!({
        "name": "moe_sorting", "index_prec": args.pr_i, "weight_prec": args.pr_w, "workspace_size": workspace,
        "dispatch_policy": dispatch, "tokens": t, "num_experts": e, "topk": k, "seed": seed,
    });
    timed.conclude(json, keys)
}
