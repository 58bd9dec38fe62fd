//! The process that opens the device. It prints a line of JSON with the steps that it will run, and then one for each.

use super::report::{Machine, Report, Status};
use super::{Args, steps};
use crate::cli::{Failure, Outcome, say};

/// Makes the command a worker, which starts at this step.
pub const FIRST_STEP: &str = "WAVETILE_SELFTEST_FIRST_STEP";

pub fn first_step() -> Option<usize> {
    std::env::var(FIRST_STEP).ok()?.parse().ok()
}

pub fn run(args: &Args, first: usize) -> Outcome {
    let (device, _) = args.device.open()?;
    let (info, (mut steps, notes)) = (device.info(), steps::list(&device)?);
    steps.retain(|step| args.only.is_empty() || args.only.iter().any(|text| step.name.contains(text)));
    if steps.is_empty() {
        return Err(Failure::usage(format!("{} has no step with such a name", info.id)));
    }
    let report = Report {
        format_version: 1,
        wavetile: env!("CARGO_PKG_VERSION").into(),
        device: Machine {
            id: info.id.clone(),
            name: info.name.clone(),
            chip: info.chip.into(),
            compute_units: info.compute_units,
            memory_bytes: info.memory_bytes,
            emulated: info.is_emulated(),
        },
        gpu_fault: device.fallback_warning(),
        notes,
        seconds: 0.0,
        steps,
    };
    say!("{}", serde_json::json!(report))?;
    for step in report.steps.iter().skip(first) {
        let step = steps::run(&device, step);
        say!("{}", serde_json::json!(step))?;
        // After a fault a driver refuses every call of this process.
        if step.status == Status::Failed {
            break;
        }
    }
    Ok(())
}
