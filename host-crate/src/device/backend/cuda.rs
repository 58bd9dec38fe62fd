//! NVIDIA GPUs, through the driver interface of CUDA 12.4 or later.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::OnceLock;

use super::api::{Api, call, table};
use super::ptx::MAX_PARAMETERS;
use super::search::{Search, kept};
use super::{Gpu, Handle, Kernel, Launch, Missing, Origin, Vendor};
use crate::device::hopper::TensorMapLayout;
use crate::device::linux::{self, Hardware};
use crate::error::require;
use crate::{DeviceKind, Result, Target};

// CUdevice_attribute.
const CAPABILITY_MAJOR: i32 = 75;
const CAPABILITY_MINOR: i32 = 76;
// CUfunction_attribute.
const MAX_THREADS: i32 = 0;
const STATIC_SHARED_BYTES: i32 = 1;
const MAX_DYNAMIC_SHARED_BYTES: i32 = 8;
const ALLOW_LARGE_CLUSTERS: i32 = 14;

/// `CUtensorMap`.
#[repr(C, align(128))]
pub(in crate::device) struct TensorMap([u8; 128]);

/// `CUlaunchConfig`.
#[repr(C)]
pub(in crate::device) struct LaunchConfig {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Handle,
    attributes: *const LaunchAttribute,
    attribute_count: u32,
}

/// `CUlaunchAttribute`.
#[repr(C, align(8))]
struct LaunchAttribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

table!(CudaApi {
    retain_primary: cuDevicePrimaryCtxRetain(*mut Handle, i32);
    get_context: cuCtxGetCurrent(*mut Handle);
    push_context: cuCtxPushCurrent_v2(Handle);
    pop_context: cuCtxPopCurrent_v2(*mut Handle);
    function_attribute: cuFuncGetAttribute(*mut u32, i32, Handle);
    set_function_attribute: cuFuncSetAttribute(Handle, i32, u32);
    launch_configured: cuLaunchKernelEx(*const LaunchConfig, Handle, *mut *mut c_void, *mut *mut c_void);
    encode_tiled: cuTensorMapEncodeTiled(
        *mut TensorMap, u32, u32, u64, *const u64, *const u64, *const u32, *const u32, u32, u32, u32, u32
    );
});

fn found() -> Result<&'static ((Api, CudaApi), Origin), Missing> {
    static FOUND: OnceLock<((Api, CudaApi), Origin)> = OnceLock::new();
    let search = Search { names: &["libcuda.so.1", "libcuda.so"], ..Search::default() };
    let bind = |library: &_| Ok((Api::find(library, 1)?, CudaApi::find(library, 0)?));
    kept(&FOUND, || search.open(bind, |(api, _)| api.start(Cuda::DIAGNOSE)))
}

fn tables() -> Result<&'static (Api, CudaApi)> {
    Ok(&found()?.0)
}

#[derive(Clone, Copy)]
pub(in crate::device) struct Cuda {
    api: &'static Api,
    cuda: &'static CudaApi,
    /// The primary context, which the CUDA runtime and so PyTorch use too. It is never released.
    context: Handle,
}

impl Vendor for Cuda {
    const KIND: DeviceKind = DeviceKind::Cuda;
    const PREFIX: &str = "cuda";
    const COMPUTE_UNITS_ATTRIBUTE: i32 = 16;
    const L2_BYTES_ATTRIBUTE: i32 = 38;
    const INSTALL: &str =
        "Install NVIDIA's driver for CUDA 12.4 or later. On Ubuntu, run `sudo ubuntu-drivers install`";
    const DIAGNOSE: &str = "See what `nvidia-smi` says, and restart the machine if its driver has been updated";
    const HIDING_VARIABLES: &[&str] = &["CUDA_VISIBLE_DEVICES"];

    fn hardware() -> Hardware {
        linux::nvidia()
    }

    fn library() -> Result<&'static Origin, Missing> {
        Ok(&found()?.1)
    }

    fn api() -> Result<&'static Api> {
        Ok(&tables()?.0)
    }

    fn chip(device: i32) -> Result<String> {
        let api = Self::api()?;
        Ok(format!("sm_{}{}", api.attribute(CAPABILITY_MAJOR, device)?, api.attribute(CAPABILITY_MINOR, device)?))
    }

    fn open(device: i32) -> Result<Cuda> {
        let ((api, cuda), mut context) = (tables()?, 0);
        // SAFETY: it writes one handle.
        unsafe { call!(api, cuda.retain_primary, &mut context, device) }?;
        Ok(Cuda { api, cuda, context })
    }

    #[inline]
    fn current<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (Cuda { api, cuda, context }, mut callers) = (*self, 0);
        // SAFETY: it writes one handle.
        unsafe { call!(api, cuda.get_context, &mut callers) }?;
        if callers == context {
            return work();
        }
        // SAFETY: the context is live.
        unsafe { call!(api, cuda.push_context, context) }?;
        let result = work();
        // SAFETY: it pops what was pushed, and writes one handle.
        let popped = unsafe { call!(api, cuda.pop_context, &mut callers) };
        result.and_then(|value| popped.map(|()| value))
    }

    unsafe fn prepare(&self, kernel: &mut Kernel) -> Result<()> {
        let Cuda { api, cuda, .. } = *self;
        // SAFETY: the caller's contract, and the first two write one integer each.
        unsafe {
            call!(api, cuda.function_attribute, &mut kernel.max_threads, MAX_THREADS, kernel.handle)?;
            call!(api, cuda.function_attribute, &mut kernel.static_lds, STATIC_SHARED_BYTES, kernel.handle)?;
            // Only a ceiling, which is otherwise 48 KiB. Occupancy follows what each launch asks for.
            let room = Target::Sm90.lds_bytes().saturating_sub(kernel.static_lds);
            call!(api, cuda.set_function_attribute, kernel.handle, MAX_DYNAMIC_SHARED_BYTES, room)?;
            call!(api, cuda.set_function_attribute, kernel.handle, ALLOW_LARGE_CLUSTERS, 1)
        }
    }

    unsafe fn launch(&self, stream: Handle, launch: &Launch<'_>) -> Result<()> {
        let Launch { kernel, grid: [gx, gy, gz], block: [bx, by, bz], dynamic_lds, .. } = *launch;
        let mut parameters = parameters(launch);
        let (api, list) = (self.api, parameters.as_mut_ptr().cast());
        // SAFETY: the caller's contract. The driver reads one pointer for each parameter, and copies before it returns.
        unsafe { call!(api, api.launch, kernel.handle, gx, gy, gz, bx, by, bz, dynamic_lds, stream, list, null_mut()) }
    }

    fn as_cuda(gpu: &Gpu<Cuda>) -> Option<&Gpu<Cuda>> {
        Some(gpu)
    }
}

impl Cuda {
    pub fn tensor_map<const RANK: usize>(
        gpu: &Gpu<Cuda>,
        address: u64,
        layout: &TensorMapLayout<RANK>,
    ) -> Result<[u8; 128]> {
        const { assert!(RANK >= 1 && RANK <= 5) };
        /// The driver's enums number these sizes in order.
        fn code<T: PartialEq + std::fmt::Debug>(sizes: &[T], size: T) -> Result<u32> {
            let position = sizes.iter().position(|known| *known == size);
            require!(position.is_some(), "a tensor map takes one of {sizes:?} bytes here, not {size:?}");
            Ok(position.unwrap_or(0) as u32)
        }
        // The driver numbers its unsigned types so, with a signed one before the last.
        let element = code(&[1, 2, 4, 4, 8], layout.element_bytes)?;
        let swizzle = code(&[0, 32, 64, 128], layout.swizzle_bytes)?;
        let promotion = code(&[0, 64, 128, 256], layout.l2_promotion_bytes)?;
        let (Cuda { api, cuda, .. }, mut map, steps) = (&gpu.vendor, TensorMap([0; 128]), [1; RANK]);
        let (lengths, strides, tile) = (layout.lengths.as_ptr(), layout.strides[1..].as_ptr(), layout.tile.as_ptr());
        let (rank, steps, no_interleave, zero_fill) = (RANK as u32, steps.as_ptr(), 0, 0);
        // SAFETY: each array has the length that the rank implies, and `address` is only recorded.
        gpu.vendor.current(|| unsafe {
            call!(
                api,
                cuda.encode_tiled,
                &mut map,
                element,
                rank,
                address,
                lengths,
                strides,
                tile,
                steps,
                no_interleave,
                swizzle,
                promotion,
                zero_fill
            )
        })?;
        Ok(map.0)
    }

    /// Queues a kernel in clusters of `cluster` workgroups, which may start before the kernel ahead of it has ended.
    ///
    /// # Safety
    /// As `Backend::launch`, and the kernel waits for the one ahead before it touches memory.
    pub unsafe fn launch_overlapping(gpu: &Gpu<Cuda>, stream: Handle, launch: &Launch<'_>, cluster: u32) -> Result<()> {
        const CLUSTER_DIMENSION: u32 = 4;
        const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;
        let attribute = |id, words: [u32; 3]| LaunchAttribute {
            id,
            padding: 0,
            value: std::array::from_fn(|index| words.get(index).copied().unwrap_or(0)),
        };
        let attributes =
            [attribute(PROGRAMMATIC_STREAM_SERIALIZATION, [1, 0, 0]), attribute(CLUSTER_DIMENSION, [cluster, 1, 1])];
        let config = LaunchConfig {
            grid: launch.grid,
            block: launch.block,
            shared_bytes: launch.dynamic_lds,
            stream,
            attributes: attributes.as_ptr(),
            attribute_count: if cluster > 1 { 2 } else { 1 },
        };
        let (Cuda { api, cuda, .. }, mut parameters) = (&gpu.vendor, parameters(launch));
        let (kernel, list) = (launch.kernel.handle, parameters.as_mut_ptr().cast());
        // SAFETY: the caller's contract. The driver copies the parameters and the attributes before it returns.
        gpu.vendor.current(|| unsafe { call!(api, cuda.launch_configured, &config, kernel, list, null_mut()) })
    }
}

/// A pointer to each parameter, because the driver's own packing of a 64-aligned one is not the natural one.
#[inline]
fn parameters(launch: &Launch<'_>) -> [MaybeUninit<*const c_void>; MAX_PARAMETERS] {
    let mut parameters = [MaybeUninit::uninit(); MAX_PARAMETERS];
    for (parameter, &offset) in parameters.iter_mut().zip(&launch.kernel.offsets) {
        parameter.write(launch.args.as_ptr().wrapping_add(offset).cast());
    }
    parameters
}
