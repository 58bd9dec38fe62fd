//! `wavetile selftest`.
//!
//! A kernel that faults ends its process or spoils its context, and one that hangs never returns. So the steps run in
//! a [`worker`] process, which a [`supervisor`] replaces whenever it stops.

mod instructions;
mod report;
mod steps;
mod supervisor;
mod worker;

use std::path::PathBuf;
use std::time::Duration;

use super::device::DeviceArgs;
use super::output::Output;
use super::{Failure, Outcome, say};

/// Run and verify every prebuilt kernel, compare single instructions with the emulator, time the headline shapes,
/// and write a report that holds no personal data
#[derive(clap::Args)]
pub struct Args {
    /// The JSON file to write, or - for standard output
    #[arg(long, value_name = "FILE", default_value = "wavetile-selftest.json")]
    report: PathBuf,
    /// Run only the steps whose names contain this text; repeat it for more
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// How long a step may take before it counts as hung; a timing may take ten times that
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    #[command(flatten)]
    device: DeviceArgs,
}

pub fn run(args: Args) -> Outcome {
    if let Some(first) = worker::first_step() {
        return worker::run(&args, first);
    }
    let output = Output::new(&args.report)?;
    let report = supervisor::run(Duration::from_secs(args.timeout.into()))?;
    let written = output.write(|sink| writeln!(sink, "{:#}", report.public()));
    if !output.is_stdout() {
        say!("{}", report.summary())?;
        if written.is_ok() {
            say!("The report is in {}. Please attach it to a bug report, whatever it says", args.report.display())?;
        }
    }
    written.and(report.fault().map_or(Ok(()), |fault| Err(Failure::run(fault))))
}
