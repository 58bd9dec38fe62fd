//! `wavetile devices`.

use super::{Outcome, note, say, text};
use crate::{Device, DeviceInfo, Target, gemm};

/// List the GPUs that are present and the chips that the emulator offers
#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// List each chip's prebuilt GEMM kernels instead
    #[arg(long, conflicts_with = "json")]
    kernels: bool,
}

pub fn run(args: Args) -> Outcome {
    if args.kernels {
        let list =
            |target| gemm::instances(target).into_iter().try_for_each(|kernel| say!("{target} {}", kernel.name()));
        return Target::all().iter().copied().try_for_each(list);
    }
    let devices = Device::list();
    let chosen = Device::from_env().inspect_err(|error| note!("warning: {error}")).ok();
    let is_default = |info: &DeviceInfo| chosen.as_ref().is_some_and(|chosen| chosen.info().id == info.id);
    let kernels = |info: &DeviceInfo| gemm::instances(info.target).len();
    if args.json {
        chosen.iter().filter_map(Device::fallback_warning).for_each(|warning| note!("warning: {warning}"));
        let objects = devices.iter().map(|info| {
            serde_json::json!({
                "id": info.id, "name": info.name, "arch": info.chip, "compute_units": info.compute_units,
                "memory_bytes": info.memory_bytes, "l2_bytes": info.l2_bytes, "emulated": info.is_emulated(),
                "gemm_kernels": kernels(info), "default": is_default(info),
            })
        });
        return say!("{:#}", objects.collect::<serde_json::Value>());
    }
    let rows = devices.iter().map(|info| {
        vec![
            info.id.clone(),
            info.name.clone(),
            info.chip.into(),
            info.compute_units.to_string(),
            text::bytes(info.memory_bytes),
            kernels(info).to_string(),
            if is_default(info) { "(default)" } else { "" }.into(),
        ]
    });
    say!(
        "{}",
        text::table(&["device", "name", "arch", "CUs", "memory", "GEMM kernels", ""], &rows.collect::<Vec<_>>())
    )?;
    if devices.iter().any(|info| kernels(info) == 0) {
        say!("\nTo add a chip's kernels, build with WAVETILE_ARCH set to a list of chips, or to `all`.")?;
    }
    if chosen.as_ref().is_some_and(|device| device.fallback_reason().is_some()) {
        say!("\nNo GPU can be used:")?;
        let mut causes = ["hip", "cuda"].into_iter().filter_map(|id| Some(Device::open(id).err()?.to_string()));
        causes.try_for_each(|why| say!("  {}", why.replace('\n', "\n    ")))?;
    }
    Ok(())
}
