//! Finding and opening devices.

use std::sync::Mutex;

use wavetile_kernel::chip::Model;

use super::backend::{Cuda, Emulator, Gpu, Hip, Vendor};
use super::survey::Survey;
use super::{Device, DeviceInfo, linux, lock};
use crate::error::require;
use crate::{Error, Result, Target};

pub(super) const NO_GPU: &str = "no GPU was found";

/// How an emulated device runs kernels. Real GPUs ignore these.
#[derive(Clone)]
#[non_exhaustive]
pub struct EmulatorOptions {
    /// Check for races, missing waits and the like, and fail the launch on a finding. The default is on when
    /// `WAVETILE_CHECK` is set to anything but `0` or nothing.
    pub check: bool,
    /// Count instructions and traffic, for [`Device::take_reports`].
    pub profile: bool,
    /// Estimate each launch's time on a real card in place of running it, for [`Device::take_reports`]. Buffers then
    /// hold no results.
    pub estimate: bool,
    /// The CU count that the device reports, in place of the real chip's.
    pub compute_units: Option<u32>,
    /// Call a kernel endless once a workgroup has run this many instructions, in place of the emulator's own limit.
    pub instruction_limit: Option<u64>,
    /// Called during a launch, from any thread, with the workgroups done and their total.
    pub progress: Option<std::sync::Arc<dyn Fn(u64, u64) + Send + Sync>>,
}

impl Default for EmulatorOptions {
    fn default() -> Self {
        let check = std::env::var_os("WAVETILE_CHECK").is_some_and(|value| !value.is_empty() && value != "0");
        Self { check, profile: false, estimate: false, compute_units: None, instruction_limit: None, progress: None }
    }
}

impl Device {
    /// Opens `hip:N`, `cuda:N` or `emu:CHIP`. `hip` and `cuda` alone mean the first supported GPU, and `emu` means
    /// `emu:gfx942`.
    pub fn open(id: &str) -> Result<Device> {
        Self::open_with(id, &EmulatorOptions::default())
    }

    /// [`open`](Self::open), with options for the emulator.
    pub fn open_with(id: &str, options: &EmulatorOptions) -> Result<Device> {
        let (kind, which) = id.split_once(':').map_or((id, None), |(kind, which)| (kind, Some(which)));
        let ordinal = which.map(str::parse::<u16>).transpose();
        let chip = Model::from_name(which.unwrap_or(Target::DEFAULT.name())).filter(|chip| chip.target.is_amd());
        match (kind, ordinal, chip) {
            ("hip", Ok(ordinal), _) => open_gpu::<Hip>(ordinal),
            ("cuda", Ok(ordinal), _) => open_gpu::<Cuda>(ordinal),
            ("emu", _, Some(chip)) => open_emulator(chip, options),
            _ => {
                let chips: Vec<_> = Model::all().filter(|chip| chip.target.is_amd()).map(|chip| chip.name).collect();
                Err(Error::InvalidArgument(format!(
                    "unknown device {id:?}: expected hip:N, cuda:N, emu or emu:CHIP, where CHIP is one of {}",
                    chips.join(", ")
                )))
            }
        }
    }

    /// Opens the device that `WAVETILE_DEVICE` names, which is an error if it is missing. Without the variable it
    /// opens the first supported GPU, or else the emulator and sets [`fallback_reason`](Self::fallback_reason). A
    /// program should then show any [`fallback_warning`](Self::fallback_warning).
    pub fn from_env() -> Result<Device> {
        Self::from_env_with(&EmulatorOptions::default())
    }

    /// [`from_env`](Self::from_env), with options for the emulator.
    pub fn from_env_with(options: &EmulatorOptions) -> Result<Device> {
        if let Some(id) = std::env::var_os("WAVETILE_DEVICE").filter(|id| !id.is_empty()) {
            return Self::open_with(id.to_string_lossy().trim(), options);
        }
        let mut causes = Vec::new();
        for survey in surveys() {
            if let Some(gpu) = survey.usable.first() {
                return Self::open(&gpu.id);
            }
            causes.extend(survey.causes());
        }
        let reason = if causes.is_empty() { NO_GPU.into() } else { causes.join("\n").into() };
        Ok(Device { fallback_reason: Some(reason), ..open_emulator(emulated_chip(), options)? })
    }

    /// Every device that can be opened: the supported GPUs, then the emulated chips. To learn why a GPU is not
    /// listed, [`open`](Self::open) it.
    pub fn list() -> Vec<DeviceInfo> {
        surveys().flat_map(|survey| survey.usable).chain(Model::all().filter_map(Emulator::describe)).collect()
    }
}

/// AMD's GPUs, and then NVIDIA's.
pub(crate) fn surveys() -> impl Iterator<Item = Survey> {
    // Lazy, so that finding an AMD GPU does not start NVIDIA's driver.
    [Survey::of::<Hip>, Survey::of::<Cuda>].into_iter().map(|survey| survey())
}

pub(crate) fn fallback_warning(causes: &str, emulator: &str) -> String {
    let causes = causes.replace('\n', "\n  ");
    format!(
        "this runs on the emulator ({emulator}), and not on a GPU:\n  {causes}\nSet WAVETILE_DEVICE={emulator} to silence this"
    )
}

/// The chip that stands in for a GPU: the usual one, unless this build has kernels only for others.
pub(crate) fn emulated_chip() -> Model {
    let usual = Model::of(Target::DEFAULT);
    // The build script knows the chips of the prebuilt kernels. A program's own follow the same setting.
    let setting = option_env!("WAVETILE_BUILT_FOR").or(option_env!("WAVETILE_ARCH")).filter(|list| !list.is_empty());
    let chips = setting.unwrap_or("native").split([',', ';', ' ']).flat_map(|word| match word {
        "all" => Some(usual),
        "native" => linux::amd().supported().next().or(Some(usual)),
        name => Model::from_name(name),
    });
    chips.filter(|chip| chip.target.is_amd()).min_by_key(|chip| chip.target != Target::DEFAULT).unwrap_or(usual)
}

/// The GPU of this number, or else the first that is supported.
fn open_gpu<V: Vendor>(ordinal: Option<u16>) -> Result<Device> {
    // Never closed: another library's graph may hold our kernels, and drivers are gone by the time destructors run.
    static OPEN: Mutex<Vec<Device>> = Mutex::new(Vec::new());
    let ordinal = ordinal.map_or_else(first_supported::<V>, |ordinal| Ok(ordinal.into()))?;
    let (id, mut open) = (format!("{}:{ordinal}", V::PREFIX), lock(&OPEN));
    if let Some(device) = open.iter().find(|device| device.info().id == id) {
        return Ok(device.clone());
    }
    if !Gpu::<V>::count().is_ok_and(|count| ordinal < count) {
        return Err(unavailable::<V>(&id, &Survey::of::<V>()));
    }
    let device = Device::new(Gpu::<V>::describe(ordinal)?, Box::new(Gpu::<V>::open(ordinal)?));
    open.push(device.clone());
    Ok(device)
}

/// Where none is supported and nothing is broken, this is 0, whose error says what it is.
fn first_supported<V: Vendor>() -> Result<i32> {
    let found = (0..Gpu::<V>::count().unwrap_or(0)).find(|&ordinal| Gpu::<V>::describe(ordinal).is_ok());
    let broken = found.is_none().then(Survey::of::<V>).filter(|survey| !survey.faults.is_empty());
    broken.map_or(Ok(found.unwrap_or(0)), |survey| Err(unavailable::<V>(V::PREFIX, &survey)))
}

fn unavailable<V: Vendor>(id: &str, survey: &Survey) -> Error {
    let found = match Gpu::<V>::count() {
        Ok(count) => Some(format!("the driver finds {count} device(s)")),
        // A fault says the same, with its remedy.
        Err(why) => survey.faults.is_empty().then(|| why.to_string()),
    };
    let lines: Vec<_> = found.into_iter().chain(survey.causes()).collect();
    Error::DeviceUnavailable(format!("cannot open {id}: {}", lines.join("\n")))
}

fn open_emulator(chip: Model, options: &EmulatorOptions) -> Result<Device> {
    let mut info =
        Emulator::describe(chip).ok_or_else(|| Error::Unsupported(format!("{} is not emulated", chip.name)))?;
    info.compute_units = options.compute_units.unwrap_or(info.compute_units);
    require!((1..=65536).contains(&info.compute_units), "an emulated device has 1 to 65536 compute units");
    let emulator = Emulator::new(&info, options.clone());
    Ok(Device::new(info, Box::new(emulator)))
}
