//! The steps of a self-test on one device.

use serde_json::{Map, Value};
use wavetile_instances::probes::PROBES;

use super::instructions;
use super::report::{Kind, Status, Step};
use crate::cli::shapes::Shape;
use crate::cli::{Outcome, bench};
use crate::gemm::{self, Layout, Problem};
use crate::{Device, Kernels, f16};

/// The manual's headline shapes, in f16: the batch, M, N, K and B's layout.
const HEADLINES: [(&str, [usize; 4], Layout); 10] = [
    ("batched default", [8, 512, 1024, 2048], Layout::COLUMN_MAJOR),
    ("gemm default", [1, 3840, 4096, 4096], Layout::COLUMN_MAJOR),
    ("large square", [1, 8192, 8192, 8192], Layout::COLUMN_MAJOR),
    ("skinny 1", [1, 16, 1152, 5120], Layout::ROW_MAJOR),
    ("skinny 2", [1, 16, 5120, 384], Layout::ROW_MAJOR),
    ("skinny 3", [1, 16, 1280, 5120], Layout::ROW_MAJOR),
    ("skinny 4", [1, 16, 5120, 1280], Layout::ROW_MAJOR),
    ("many small", [256, 128, 128, 128], Layout::COLUMN_MAJOR),
    ("attention scores", [64, 1024, 1024, 128], Layout::COLUMN_MAJOR),
    ("odd sizes", [1, 4095, 4097, 4099], Layout::COLUMN_MAJOR),
];

/// Every step, not yet run, and notes on what this device leaves out. Each prebuilt kernel is one, so a new operator's
/// kernels fail here until [`run`] knows them.
pub fn list(device: &Device) -> Outcome<(Vec<Step>, Vec<String>)> {
    let step =
        |kind, name: &str| Step { kind, name: name.into(), status: Status::NotRun, error: None, data: Map::new() };
    let is_probe = |symbol| PROBES.iter().any(|probe| probe.symbol == symbol);
    let symbols = Kernels::prebuilt().symbols(device.info().target)?;
    let mut steps: Vec<_> =
        symbols.map(|it| step(if is_probe(it) { Kind::Instruction } else { Kind::Kernel }, it)).collect();
    steps.sort_by_key(|step| step.kind as u8);
    let mut notes = Vec::new();
    if device.info().is_emulated() {
        notes.push("this is the emulator, so nothing was timed, and instructions were compared with themselves".into());
    } else {
        steps.extend(HEADLINES.map(|(name, ..)| step(Kind::Time, name)));
    }
    if !device.info().target.is_amd() {
        notes.push("no instruction was compared, since the emulator runs AMD's alone".into());
    }
    Ok((steps, notes))
}

pub fn run(device: &Device, step: &Step) -> Step {
    let wrong_if = |fault: Option<String>| (if fault.is_some() { Status::Wrong } else { Status::Pass }, fault);
    let outcome = match step.kind {
        Kind::Kernel => crate::quantized::exact::check(device, &step.name)
            .or_else(|| crate::moe::exact::check(device, &step.name))
            .unwrap_or_else(|| gemm::exact::check(device, &step.name))
            .map(|fault| (wrong_if(fault), Map::new())),
        Kind::Instruction => instructions::compare(device, &step.name).map(|data| ((Status::Recorded, None), data)),
        Kind::Time => Ok(time(device, &step.name)),
    };
    let ((status, error), data) = outcome.unwrap_or_else(|why| ((Status::Failed, Some(why.to_string())), Map::new()));
    Step { status, error, data, ..step.clone() }
}

fn time(device: &Device, name: &str) -> ((Status, Option<String>), Map<String, Value>) {
    let (row, &(_, [batch, m, n, k], b)) =
        (1..).zip(&HEADLINES).find(|(_, shape)| shape.0 == name).expect("it was listed");
    let problem = Problem::<f16>::new(m, n, k).batch(batch).b(b).untyped();
    let record = bench::verified_record(
        device,
        &Shape { row, name: name.into(), phase: String::new(), type_name: "fp16", layer: None, mixture: None, problem },
    );
    let status = match (&record["error"], &record["time_us"]) {
        (Value::Null, _) => Status::Pass,
        (_, Value::Null) => Status::Failed,
        _ => Status::Wrong,
    };
    ((status, record["error"].as_str().map(String::from)), record)
}
