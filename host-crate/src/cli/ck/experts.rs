//! What the programs of expert layers share.

use super::timed::{Clock, JsonArgs, Launches, Timed};
use crate::DType;
use crate::cli::device::DeviceArgs;
use crate::cli::shapes::output_type;
use crate::cli::{Failure, Outcome, say};
use crate::harness::Work;

/// These programs state no rates for routing and sorting.
pub const NO_WORK: Work = Work { flop: 0.0, bytes: 0.0 };

#[derive(clap::Args)]
pub struct CommonArgs {
    /// 0 for no check, and 1 to verify on the CPU
    #[arg(long, default_value = "1", value_name = "0|1", value_parser = clap::value_parser!(u8).range(0..=2))]
    v: u8,
    /// 1 prints the kernels' names [default: 1 for fused-moe, and else 0]
    #[arg(long, value_name = "0|1", value_parser = super::product::switch)]
    pub kname: Option<bool>,
    /// Of the random inputs; -1 takes the clock [default: 11939 for fused-moe, and else -1]
    #[arg(long)]
    seed: Option<i32>,
    #[command(flatten)]
    launches: Launches,
    #[command(flatten)]
    pub json: JsonArgs,
    #[command(flatten)]
    pub device: DeviceArgs,
}

impl CommonArgs {
    pub fn clock(&self) -> Clock {
        self.launches.clock([5, 20])
    }

    pub fn verifies(&self) -> bool {
        self.v != 0
    }

    pub fn seed(&self, usual: i32) -> u32 {
        let now = || std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs() as u32 & i32::MAX as u32);
        u32::try_from(self.seed.unwrap_or(usual)).unwrap_or_else(|_| now())
    }
}

pub fn half_type(text: &str) -> Result<DType, &'static str> {
    output_type(text).ok().filter(|dtype| matches!(dtype, DType::F16 | DType::Bf16)).ok_or("expected fp16 or bf16")
}

pub fn require_choice(top_k: usize, experts: usize) -> Outcome {
    match (1..=experts).contains(&top_k) {
        true => Ok(()),
        false => Err(Failure::usage(format!("k is {top_k}, and must be from 1 to e, which is {experts}"))),
    }
}

/// How many of the `tokens` count, if not all do.
pub fn local_tokens(local: i32, tokens: usize) -> Outcome<Option<i32>> {
    match usize::try_from(local) {
        Ok(count) if count > tokens => Err(Failure::usage(format!("local_t is {local}, and t is only {tokens}"))),
        Ok(count) if count < tokens => Ok(Some(local)),
        _ => Ok(None),
    }
}

/// A row's stride, for which -1 means packed.
pub fn stride(name: &str, given: i64, length: usize) -> Outcome<usize> {
    let stride = super::numbers::stride(name, given)?.unwrap_or(length);
    if stride < length { Err(Failure::usage(format!("{name} is {given}, and a row has {length}"))) } else { Ok(stride) }
}

/// Prints the program's one `line`, with the verdict at its end. The line before it says whose time that is.
pub fn print_result(timed: &Timed, line: &str, seed: u32) -> Outcome {
    say!("device: {}{}", timed.device.info(), timed.emulation_mark())?;
    timed.print_profiles()?;
    match timed.is_correct() {
        None => say!("{line}"),
        Some(true) => say!("{line}, valid:y"),
        Some(false) => say!("{line}, valid:n, ({seed})"),
    }
}
