//! One vendor's GPUs, and the true cause if one is there that cannot be used.

use wavetile_kernel::chip::Model;

use super::backend::{Gpu, Missing, Origin, Vendor, unsupported};
use super::linux::Hardware;
use crate::{DeviceInfo, Error, Result, Target};

#[derive(Default)]
pub(crate) struct Survey {
    pub library: Option<&'static Origin>,
    pub usable: Vec<DeviceInfo>,
    /// A line for each GPU of a chip that wavetile does not support.
    pub unsupported: Vec<String>,
    /// What is broken, with its remedy. Having no GPU is no fault, and nor then is having no driver.
    pub faults: Vec<String>,
    /// The first supported chip that Linux lists, if the library cannot use it.
    listed: Option<Model>,
}

impl Survey {
    pub(super) fn of<V: Vendor>() -> Survey {
        let (mut survey, mut absent) = (Survey::default(), None);
        match V::library() {
            Ok(origin) => {
                survey.library = Some(origin);
                survey.ask_driver::<V>(origin);
            }
            Err(Missing::Unusable(why)) => survey.faults.extend([why, V::INSTALL.into()]),
            Err(Missing::Absent(why)) => absent = Some(why),
        }
        if survey.usable.is_empty() {
            survey.compare::<V>(V::hardware(), absent);
        }
        survey
    }

    fn ask_driver<V: Vendor>(&mut self, origin: &Origin) {
        let gpus =
            Gpu::<V>::count().map_or_else(|why| vec![Err(why)], |count| (0..count).map(Gpu::<V>::describe).collect());
        for gpu in gpus {
            match gpu {
                Ok(info) => self.usable.push(info),
                Err(Error::Unsupported(why)) => self.unsupported.push(why),
                Err(why) => self.faults.push(format!("in {}, {why}. {}", origin.path.display(), V::DIAGNOSE)),
            }
        }
    }

    /// Holds what the library has found against what Linux knows.
    fn compare<V: Vendor>(&mut self, hardware: Hardware, absent: Option<String>) {
        self.listed = hardware.supported().next();
        let gpu = match self.listed {
            Some(chip) => format!("a {}", chip.name),
            // The library may have named it.
            None if hardware.has_unnamed && (self.unsupported.is_empty() || !hardware.obstacles.is_empty()) => {
                "a GPU".into()
            }
            None => {
                if self.unsupported.is_empty() {
                    self.unsupported.extend(hardware.chips.first().map(|chip| unsupported("the GPU", chip)));
                }
                return;
            }
        };
        self.faults.extend(hardware.obstacles);
        self.faults.extend(absent.map(|why| format!("Linux lists {gpu}, but we {why}. {}", V::INSTALL)));
        if let Some(origin) = self.library.filter(|_| self.faults.is_empty()) {
            let setting = |name: &&str| Some(format!("{name}={:?}", std::env::var_os(name)?));
            let settings: Vec<_> = V::HIDING_VARIABLES.iter().filter_map(setting).collect();
            let remedy = match settings.is_empty() {
                true => format!("It may be too old for that chip. {}", V::DIAGNOSE),
                false => format!("Unset or change {}", settings.join(" and ")),
            };
            self.faults.push(format!("Linux lists {gpu}, which {} does not find. {remedy}", origin.path.display()));
        }
    }

    /// What a Radeon that is there needs beyond any ROCm 6.
    #[cfg(feature = "cli")]
    pub fn requirement(&self) -> Option<String> {
        let usable = self.usable.iter().map(|info| (info.chip, info.target));
        usable.chain(self.listed.map(|it| (it.name, it.target))).find_map(|(chip, target)| requirement(chip, target))
    }

    /// Why GPUs that are there cannot be used, a line each.
    pub fn causes(&self) -> impl Iterator<Item = String> {
        self.faults.iter().chain(&self.unsupported).cloned()
    }
}

fn requirement(chip: &str, target: Target) -> Option<String> {
    let is_generic = target.is_amd() && chip != target.name();
    is_generic.then(|| format!("A {chip} needs ROCm 6.4.1 or later, which loads {target} code"))
}

/// An older HIP would open a Radeon, and then say of its code only that it is for another GPU.
pub(super) fn require_version(version: Option<[i32; 2]>, chip: &str, target: Target) -> Result<()> {
    match version.filter(|&it| it < [6, 4]).zip(requirement(chip, target)) {
        Some(([major, minor], needs)) => {
            Err(Error::DeviceUnavailable(format!("HIP {major}.{minor} is too old. {needs}")))
        }
        None => Ok(()),
    }
}
