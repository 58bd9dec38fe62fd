//! Estimates of launches: the device that makes them, and their JSON.

use serde_json::{Value, json};

use super::shapes::Shape;
use super::{Failure, Outcome};
use crate::emulator::Estimate;
use crate::gemm::{Plan, Problem, instances};
use crate::operator::{Planned, Requirement, Sequence};
use crate::{Device, EmulatorOptions, Error, Result, Target};

const NOTE: &str = "an estimate from a model, not a measurement";

/// An emulated `chip` that estimates each launch in place of running it.
pub fn device(chip: &str, compute_units: Option<u32>, usual: EmulatorOptions) -> Outcome<Device> {
    if ![Target::Gfx942, Target::Gfx950].iter().any(|target| target.name() == chip) {
        return Err(Failure::usage(format!("there is an estimate for gfx942 and gfx950, and none for {chip}")));
    }
    let options = EmulatorOptions { estimate: true, check: false, compute_units, ..usual };
    Ok(Device::open_with(&format!("emu:{chip}"), &options)?)
}

/// Each kernel that was launched since the last call, with its estimate.
pub fn take(device: &Device) -> Vec<(String, Estimate)> {
    device.take_reports().into_iter().filter_map(|report| Some((report.kernel, report.estimate?))).collect()
}

/// The launches of a problem's plan with the named kernel, on buffers of zeros.
pub fn of_problem(device: &Device, problem: &Problem, kernel: &str) -> Result<Vec<(String, Estimate)>> {
    let target = device.info().target;
    let instance = instances(target).into_iter().find(|instance| instance.name() == kernel).ok_or_else(|| {
        Error::Unsupported(format!(
            "an estimate needs the code of {kernel}; build with WAVETILE_ARCH={target}, and without WAVETILE_KERNELS"
        ))
    })?;
    on_zeros(device, &Plan::with_instance(device, problem, instance)?.planned)
}

/// The same for a row, which may state a quantised layer. Only the planner chooses a layer's kernel.
pub fn of_shape(device: &Device, shape: &Shape, kernel: &str) -> Result<Vec<(String, Estimate)>> {
    match shape.quantized_on(device.info().target) {
        Some(layer) => on_zeros(device, &crate::quantized::Plan::new(device, &layer?)?.planned),
        None => of_problem(device, &shape.problem, kernel),
    }
}

fn on_zeros<const N: usize>(device: &Device, plan: &Planned<impl Sequence<N>, N>) -> Result<Vec<(String, Estimate)>> {
    let buffer = |operand: &Requirement| device.alloc::<u8>(operand.footprint.bytes());
    let buffers = plan.operands().map(buffer).collect::<Result<Vec<_>>>()?;
    let (addresses, workspace) = (std::array::from_fn(|at| buffers[at].address()), plan.workspace_bytes());
    let workspace = device.alloc::<u8>(workspace)?;
    // SAFETY: each buffer is as long as its operand, and the emulator has finished when this returns.
    unsafe { plan.launch_raw(&device.stream()?, addresses, workspace.address()) }?;
    Ok(take(device))
}

/// Their sum, to a nanosecond.
pub fn microseconds(launches: &[(String, Estimate)]) -> f64 {
    (launches.iter().fold(0.0, |sum, (_, estimate)| sum + estimate.microseconds) * 1e3).round() / 1e3
}

pub fn record((kernel, estimate): &(String, Estimate)) -> Value {
    let mut record = json!(estimate);
    (record["kernel"], record["note"]) = (json!(kernel), json!(NOTE));
    record
}
