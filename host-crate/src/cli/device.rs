//! The flags that choose a device.

use std::sync::Arc;

use super::progress::Progress;
use super::{Failure, Outcome, note};
use crate::device::{emulated_chip, fallback_warning, surveys};
use crate::emulator::Chip;
use crate::{Device, EmulatorOptions};

#[derive(clap::Args)]
#[command(next_help_heading = "Device")]
pub struct DeviceArgs {
    /// hip:N, cuda:N, emu or emu:CHIP [default: WAVETILE_DEVICE, else the first GPU, else the emulator]
    #[arg(long)]
    pub device: Option<String>,
    /// Have the emulator look for races, missing waits, uninitialised data and mismatched barriers
    #[arg(long)]
    pub check: bool,
    /// Have the emulator count instructions, LDS bank conflicts and bytes
    #[arg(long)]
    profile: bool,
    /// Have the emulator call a kernel endless once a workgroup has run this many instructions, a memory access
    /// counting as ten [default: 100000000]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    instruction_limit: Option<u64>,
}

impl DeviceArgs {
    pub fn options(&self) -> EmulatorOptions {
        let usual = EmulatorOptions::default();
        let (check, profile) = (usual.check || self.check, self.profile);
        EmulatorOptions { check, profile, instruction_limit: self.instruction_limit, ..usual }
    }

    /// The first flag given that only the emulator can obey.
    fn emulator_flag(&self) -> Option<&'static str> {
        let limit = self.instruction_limit.is_some();
        let flags = [("--check", self.check), ("--profile", self.profile), ("--instruction-limit", limit)];
        flags.into_iter().find_map(|(flag, given)| given.then_some(flag))
    }

    /// The device, and the display to which the emulator reports its progress.
    pub fn open(&self) -> Outcome<(Device, Arc<Progress>)> {
        // Plain `emu` is of no use here unless its chip has kernels.
        let id = self.device.clone().or_else(usual_device).map(|id| match &*id {
            "emu" => format!("emu:{}", emulated_chip().name),
            _ => id,
        });
        let opened = self.open_named(id.as_deref())?;
        if let Some(warning) = crate::gemm::tuning_warning() {
            note!("warning: {warning}");
        }
        Ok(opened)
    }

    /// As [`open`](Self::open), for code that only one chip can run.
    pub fn open_for(&self, chip: Chip) -> Outcome<(Device, Arc<Progress>)> {
        let emulator = format!("emu:{chip}");
        let id = match (self.device.as_deref(), usual_device()) {
            (Some("emu"), _) => emulator,
            (Some(id), _) => id.to_owned(),
            (None, Some(id)) if id.split(':').next() != Some("emu") => id,
            (None, None) if self.emulator_flag().is_none() => first_gpu_of(chip, emulator),
            (None, _) => emulator,
        };
        let (device, progress) = self.open_named(Some(&id))?;
        match device.info() {
            info if info.runs(chip) => Ok((device, progress)),
            info => Err(Failure::usage(format!("this code is for {chip}, and {id} is a {}", info.chip))),
        }
    }

    fn open_named(&self, id: Option<&str>) -> Outcome<(Device, Arc<Progress>)> {
        let progress = Arc::new(Progress::default());
        let display = progress.clone();
        let mut options = self.options();
        options.progress = Some(Arc::new(move |done, total| display.workgroups(done, total)));
        let device = match id {
            Some(id) => Device::open_with(id, &options),
            None => Device::from_env_with(&options),
        }?;
        let info = device.info();
        if let Some(warning) = device.fallback_warning() {
            note!("warning: {warning}");
        } else if let Some(reason) = device.fallback_reason() {
            note!("note: {reason}, so this runs on the emulator ({})", info.id);
        }
        match self.emulator_flag().filter(|_| !info.is_emulated()) {
            Some(flag) => Err(Failure::usage(format!("{flag} needs the emulator, not {}; add --device emu", info.id))),
            None => Ok((device, progress)),
        }
    }
}

fn usual_device() -> Option<String> {
    let id = std::env::var_os("WAVETILE_DEVICE")?.to_string_lossy().trim().to_owned();
    (!id.is_empty()).then_some(id)
}

/// Or else `emulator`, with a word on why.
fn first_gpu_of(chip: Chip, emulator: String) -> String {
    let mut faults = Vec::new();
    for survey in surveys() {
        if let Some(gpu) = survey.usable.into_iter().find(|info| info.runs(chip)) {
            return gpu.id;
        }
        faults.extend(survey.faults);
    }
    if faults.is_empty() {
        note!("note: no {chip} GPU was found, so this runs on the emulator ({emulator})");
    } else {
        note!("warning: {}", fallback_warning(&faults.join("\n"), &emulator));
    }
    emulator
}
