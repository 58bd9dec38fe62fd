//! The flags that choose a device.

use std::sync::Arc;

use super::progress::Progress;
use super::{Failure, Outcome, note};
use crate::{Device, EmulatorOptions};

#[derive(clap::Args)]
#[command(next_help_heading = "Device")]
pub struct DeviceArgs {
    /// hip:N, cuda:N, emu or emu:CHIP [default: WAVETILE_DEVICE, else the first GPU, else the emulator]
    #[arg(long)]
    pub device: Option<String>,
    /// Have the emulator look for races, missing waits and uninitialised data
    #[arg(long)]
    pub check: bool,
}

impl DeviceArgs {
    /// The device, and the display to which the emulator reports its progress.
    pub fn open(&self) -> Outcome<(Device, Arc<Progress>)> {
        let progress = Arc::new(Progress::default());
        let display = progress.clone();
        let mut options = EmulatorOptions::default();
        options.check |= self.check;
        options.progress = Some(Arc::new(move |done, total| display.workgroups(done, total)));
        let device = match &self.device {
            Some(id) => Device::open_with(id, &options),
            None => Device::from_env_with(&options),
        }?;
        let info = device.info();
        if let Some(reason) = device.fallback_reason() {
            note!("note: {reason}, so this runs on the emulator ({})", info.id);
        }
        if let Some(warning) = crate::gemm::tuning_warning() {
            note!("warning: {warning}");
        }
        if self.check && !info.is_emulated() {
            return Err(Failure::usage(format!("--check needs the emulator, not {}; add --device emu", info.id)));
        }
        Ok((device, progress))
    }
}
