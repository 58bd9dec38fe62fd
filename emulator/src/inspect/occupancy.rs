//! How many of a kernel's waves a compute unit holds at once.

use crate::Kernel;
use serde::Serialize;
use std::fmt;

const SIMDS: u32 = 4;
/// A compute unit's barriers, of which each workgroup of several waves needs one.
const BARRIERS: u32 = 16;

/// How much of a kernel one compute unit holds at once.
///
/// On gfx11 and gfx12 that is a pair of them, a WGP, which is what HIP counts there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Occupancy {
    /// Whole workgroups; 0 if not even one fits.
    pub workgroups_per_cu: u32,
    /// Their waves on the fullest of its four SIMDs.
    pub waves_per_simd: u32,
    /// The most that the chip allows any kernel.
    pub max_waves_per_simd: u32,
    /// What there is too little of for one workgroup more.
    pub limited_by: Resource,
}

/// What can limit an [`Occupancy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Resource {
    /// The chip's slots for waves and barriers.
    Slots,
    /// Vector registers, AGPRs included.
    Vgprs,
    /// Scalar registers.
    Sgprs,
    /// The local data share.
    Lds,
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Resource::Slots => "the chip's slots",
            Resource::Vgprs => "VGPRs",
            Resource::Sgprs => "SGPRs",
            Resource::Lds => "LDS",
        })
    }
}

impl Kernel {
    /// The occupancy of workgroups of `threads` threads that have `dynamic_lds` bytes beyond the kernel's own.
    pub fn occupancy(&self, threads: u32, dynamic_lds: u32) -> Occupancy {
        let (chip, metadata, waves) = (self.chip(), self.metadata(), threads.div_ceil(self.chip().wave_size()).max(1));
        let fitting = |total: u32, each: u32, granule: u32| total / granule / each.div_ceil(granule).max(1);
        let (max_waves_per_simd, (vgprs, granule)) = (chip.isa().waves_per_simd, chip.isa().vgpr_file);
        let by_vgprs = fitting(vgprs, metadata.vgprs.max(metadata.agprs), granule);
        // Every wave of RDNA has all the SGPRs.
        let (units, by_sgprs) =
            if chip.is_rdna() { (2, max_waves_per_simd) } else { (1, fitting(800, metadata.sgprs, 4)) };
        let workgroups = |waves_per_simd: u32| SIMDS * waves_per_simd / waves;
        // A workgroup that keeps to one compute unit of a pair has all its LDS there.
        let pools = if self.descriptor.is_in_wgp_mode() { 1 } else { units };
        let lds_bytes = metadata.lds_bytes.saturating_add(dynamic_lds);
        let limits = [
            (Resource::Slots, workgroups(max_waves_per_simd).min(if waves > 1 { units * BARRIERS } else { u32::MAX })),
            (Resource::Vgprs, workgroups(by_vgprs)),
            (Resource::Sgprs, workgroups(by_sgprs)),
            (Resource::Lds, pools * fitting(units / pools * chip.lds_bytes(), lds_bytes, chip.isa().lds_granule)),
        ];
        let (limited_by, workgroups_per_cu) = limits.into_iter().min_by_key(|limit| limit.1).unwrap_or(limits[0]);
        let waves_per_simd = (workgroups_per_cu * waves).div_ceil(SIMDS);
        Occupancy { workgroups_per_cu, waves_per_simd, max_waves_per_simd, limited_by }
    }
}
