//! What a device is.

use wavetile_emulator::Chip;
use wavetile_kernel::chip::Model;

use crate::Target;

/// The back end that drives a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// An AMD GPU.
    Hip,
    /// An NVIDIA GPU.
    Cuda,
    /// An AMD GPU emulated on the CPU.
    Emulator,
}

/// A device's chip and sizes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// What [`Device::open`](crate::Device::open) takes, such as `hip:0` or `emu:gfx942`.
    pub id: String,
    /// The product's name.
    pub name: String,
    /// The back end.
    pub kind: DeviceKind,
    /// The chip's name, such as `gfx942` or `gfx1201`.
    pub chip: &'static str,
    /// What kernels must be built for: that chip, or its family.
    pub target: Target,
    /// Compute units, which NVIDIA calls multiprocessors. On Radeon these are twice HIP's count, which is of pairs.
    pub compute_units: u32,
    /// All of the device's memory, used or not.
    pub memory_bytes: u64,
    /// The L2 cache, as the driver reports it. On AMD's chips of several dies it is one die's.
    pub l2_bytes: u64,
}

impl DeviceInfo {
    pub(crate) fn runs(&self, built_for: Chip) -> bool {
        Chip::from_name(self.chip).is_some_and(|chip| chip.runs(built_for))
    }

    /// The cache behind L2, which drivers do not report.
    #[doc(hidden)]
    pub fn last_cache_bytes(&self) -> u64 {
        Model::from_name(self.chip).map_or(0, |it| it.card.last_cache_mib << 20)
    }

    /// Whether this is the emulator, whose times say nothing of a GPU's.
    pub fn is_emulated(&self) -> bool {
        self.kind == DeviceKind::Emulator
    }
}

impl std::fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { id, name, chip, compute_units, .. } = self;
        write!(f, "{id} ({name}, {chip}, {compute_units} CUs, {} GiB)", self.memory_bytes.div_ceil(1 << 30))
    }
}
