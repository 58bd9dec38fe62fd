//! AMD GPUs, through HIP 6 or 7.

use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance};
use std::sync::OnceLock;

// Only for its build script, which links the library. Its declarations return an enum that lacks newer codes.
#[cfg(feature = "link-hip")]
use hip_runtime_sys as _;

use super::api::{Api, call, table, text};
use super::{Handle, Launch, Vendor};
use crate::{DeviceKind, Error, Result};

/// `hipDeviceProp_tR0600`, of which only the chip's name is read.
#[repr(C, align(8))]
pub(in crate::device) struct Properties([u8; 1472]);
const CHIP_NAME: std::ops::Range<usize> = 1160..1160 + 256;

table!(HipApi {
    get_device: hipGetDevice(*mut i32);
    set_device: hipSetDevice(i32);
    properties: hipGetDevicePropertiesR0600(*mut Properties, i32);
    take_last_error: hipGetLastError();
});

fn tables() -> Result<&'static (Api, HipApi)> {
    static TABLES: OnceLock<Result<(Api, HipApi), String>> = OnceLock::new();
    TABLES.get_or_init(fill_tables).as_ref().map_err(|why| Error::DeviceUnavailable(why.clone()))
}

#[cfg(feature = "link-hip")]
fn fill_tables() -> Result<(Api, HipApi), String> {
    Ok((Api::linked(), HipApi::linked()))
}

#[cfg(not(feature = "link-hip"))]
fn fill_tables() -> Result<(Api, HipApi), String> {
    use std::path::PathBuf;
    let roots = std::env::var_os("ROCM_PATH").filter(|root| !root.is_empty()).into_iter().chain(["/opt/rocm".into()]);
    let folders: Vec<_> = roots.map(|root| PathBuf::from(root).join("lib")).collect();
    let library = super::api::open_library(&["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"], &folders)?;
    Ok((Api::find(library, 0)?, HipApi::find(library, 0)?))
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
