//! AMD GPUs, through HIP 6 or 7.

use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance};
use std::sync::OnceLock;

// Only for its build script, which links the library. Its declarations return an enum that lacks newer codes.
#[cfg(feature = "link-hip")]
use hip_runtime_sys as _;

use super::api::{Api, call, table, text};
use super::search::kept;
use super::{Handle, Launch, Missing, Origin, Vendor};
use crate::device::linux::{self, Hardware};
use crate::{DeviceKind, Result, Target};

/// `hipDeviceProp_tR0600`, of which only the chip's name is read.
#[repr(C, align(8))]
pub(in crate::device) struct Properties([u8; 1472]);
const CHIP_NAME: std::ops::Range<usize> = 1160..1160 + 256;

table!(HipApi {
    get_device: hipGetDevice(*mut i32);
    set_device: hipSetDevice(i32);
    properties: hipGetDevicePropertiesR0600(*mut Properties, i32);
    take_last_error: hipGetLastError();
    version: hipRuntimeGetVersion(*mut i32);
});

fn found() -> Result<&'static ((Api, HipApi), Origin), Missing> {
    static FOUND: OnceLock<((Api, HipApi), Origin)> = OnceLock::new();
    kept(&FOUND, find)
}

fn tables() -> Result<&'static (Api, HipApi)> {
    Ok(&found()?.0)
}

#[cfg(feature = "link-hip")]
fn find() -> Result<((Api, HipApi), Origin), Missing> {
    const NAME: &str = "the linked libamdhip64";
    let api = Api::linked();
    api.start(Hip::DIAGNOSE).map_err(|why| Missing::Unusable(format!("{NAME} {why}")))?;
    Ok(((api, HipApi::linked()), Origin { path: NAME.into(), passed_over: Vec::new() }))
}

#[cfg(not(feature = "link-hip"))]
fn find() -> Result<((Api, HipApi), Origin), Missing> {
    super::rocm::search(&["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"], "_rocm_sdk_core")
        .open(|library| Ok((Api::find(library, 0)?, HipApi::find(library, 0)?)), |(api, _)| api.start(Hip::DIAGNOSE))
}

#[derive(Clone, Copy)]
pub(in crate::device) struct Hip {
    api: &'static Api,
    hip: &'static HipApi,
    device: i32,
}

impl Vendor for Hip {
    const KIND: DeviceKind = DeviceKind::Hip;
    const PREFIX: &str = "hip";
    const COMPUTE_UNITS_ATTRIBUTE: i32 = 63;
    const L2_BYTES_ATTRIBUTE: i32 = 19;
    const INSTALL: &str = "Install ROCm 6 or 7 (for a Radeon, 6.4.1 or later), and set ROCM_PATH to its folder. For HIP \
                           alone, run `micromamba create -y -p ~/hip -c conda-forge hip-runtime-amd` and set \
                           ROCM_PATH=~/hip";
    const DIAGNOSE: &str =
        "Set ROCM_PATH to a ROCm that suits the GPU and the amdgpu driver; AMD_LOG_LEVEL=3 shows HIP's own reasons";
    const HIDING_VARIABLES: &[&str] = &[
        "ROCR_VISIBLE_DEVICES",
        "HIP_VISIBLE_DEVICES",
        "CUDA_VISIBLE_DEVICES",
        "GPU_DEVICE_ORDINAL",
        "HSA_OVERRIDE_GFX_VERSION",
    ];

    fn hardware() -> Hardware {
        linux::amd()
    }

    fn library() -> Result<&'static Origin, Missing> {
        Ok(&found()?.1)
    }

    fn api() -> Result<&'static Api> {
        Ok(&tables()?.0)
    }

    fn chip(device: i32) -> Result<String> {
        let ((api, hip), mut properties) = (tables()?, Properties([0; _]));
        // SAFETY: the symbol's version fixes the size of what it writes.
        unsafe { call!(api, hip.properties, &mut properties, device) }?;
        // Features follow the name, as in gfx942:sramecc+:xnack-, and our code objects accept any.
        Ok(text(&properties.0[CHIP_NAME]).split(':').next().unwrap_or_default().to_owned())
    }

    fn version() -> Result<Option<[i32; 2]>> {
        let ((api, hip), mut version) = (tables()?, 0);
        // SAFETY: it writes one integer.
        unsafe { call!(api, hip.version, &mut version) }?;
        Ok(Some([version / 10_000_000, version / 100_000 % 100]))
    }

    fn counted_as_one(target: Target) -> u32 {
        // HIP reads a flag as true if it is `true`, or a number other than 0.
        let is_set = |flag: &str| flag == "true" || flag.parse::<i32>().is_ok_and(|number| number != 0);
        let counts_groups = std::env::var("GPU_ENABLE_WGP_MODE").map_or(true, |flag| is_set(&flag));
        if counts_groups { target.facts().joined_cus } else { 1 }
    }

    fn open(device: i32) -> Result<Hip> {
        let (api, hip) = tables()?;
        Ok(Hip { api, hip, device })
    }

    #[inline]
    fn current<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (Hip { api, hip, device }, mut callers) = (*self, 0);
        // SAFETY: it takes an integer.
        let switch = |to: i32| unsafe { call!(api, hip.set_device, to) };
        // SAFETY: it writes one integer.
        unsafe { call!(api, hip.get_device, &mut callers) }?;
        if callers != device {
            switch(device)?;
        }
        let result = work();
        if result.is_err() {
            // SAFETY: it takes nothing. PyTorch would take an error that we left behind for its own.
            unsafe { (hip.take_last_error.function)() };
        }
        if callers != device {
            switch(callers)?;
        }
        result
    }

    unsafe fn launch(&self, stream: Handle, launch: &Launch<'_>) -> Result<()> {
        let Launch { kernel, grid: [gx, gy, gz], block: [bx, by, bz], dynamic_lds, args } = *launch;
        let size = args.len();
        // HIP_LAUNCH_PARAM_BUFFER_POINTER, _BUFFER_SIZE and _END.
        let [pointer_key, size_key, end] = [1, 2, 3].map(without_provenance::<c_void>);
        let mut extra = [pointer_key, args.as_ptr().cast(), size_key, (&raw const size).cast(), end];
        let (api, extra) = (self.api, extra.as_mut_ptr());
        // SAFETY: the caller's contract. HIP copies the arguments before it returns, and adds the hidden ones.
        unsafe { call!(api, api.launch, kernel.handle, gx, gy, gz, bx, by, bz, dynamic_lds, stream, null_mut(), extra) }
    }
}
