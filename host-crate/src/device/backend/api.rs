//! Tables of driver functions. HIP's module interface and CUDA's driver interface differ mostly in their names, so
//! one table serves both. Every function returns a plain integer: an enum would make a new code undefined behaviour.

use std::ffi::{CStr, c_char, c_void};
use std::path::PathBuf;

use libloading::Library;

use super::Handle;
use crate::{Error, Result};

/// A driver function with its name, for messages.
#[derive(Clone, Copy)]
pub(in crate::device) struct Entry<F> {
    pub name: &'static str,
    pub function: F,
}

impl<F: Copy> Entry<F> {
    /// # Safety
    /// `F` is the function's type.
    pub unsafe fn find(library: &'static Library, name: &'static str) -> Result<Self, String> {
        // SAFETY: the type is the caller's promise, and the library is never unloaded.
        match unsafe { library.get::<F>(name.as_bytes()) } {
            Ok(symbol) => Ok(Entry { name, function: *symbol }),
            Err(_) => Err(format!("the driver is too old: it lacks {name}")),
        }
    }
}

/// Declares a table whose rows are `field: SYMBOL(arguments);`. `| SYMBOL` adds a second vendor's name.
macro_rules! table {
    ($table:ident { $($field:ident: $first:ident $(| $second:ident)? ($($argument:ty),*);)* }) => {
        pub(in crate::device) struct $table {
            $(pub $field: $crate::device::backend::api::Entry<unsafe extern "C" fn($($argument),*) -> i32>,)*
        }

        #[allow(dead_code)]
        impl $table {
            /// Looks up the names in one column of the table.
            pub fn find(library: &'static libloading::Library, column: usize) -> Result<Self, String> {
                use $crate::device::backend::api::Entry;
                // SAFETY: each row has the signature in the vendor's header.
                unsafe { Ok(Self { $($field: Entry::find(library, [stringify!($first), $(stringify!($second))?][column])?,)* }) }
            }

            /// Takes the first column from the linker.
            #[cfg(feature = "link-hip")]
            pub fn linked() -> Self {
                use $crate::device::backend::api::Entry;
                unsafe extern "C" {
                    $(fn $first($(_: $argument),*) -> i32;)*
                }
                Self { $($field: Entry { name: stringify!($first), function: $first },)* }
            }
        }
    };
}
pub(super) use table;

/// Calls a table's function and turns its code into a `Result`. Its caller supplies the `unsafe`.
macro_rules! call {
    ($api:expr, $entry:expr $(, $argument:expr)*) => {
        match ($entry.function)($($argument),*) {
            0 => Ok(()),
            code => Err($api.error($entry.name, code)),
        }
    };
}
pub(super) use call;

table!(Api {
    init: hipInit | cuInit(u32);
    error_string: hipDrvGetErrorString | cuGetErrorString(i32, *mut *const c_char);
    device_count: hipGetDeviceCount | cuDeviceGetCount(*mut i32);
    device: hipDeviceGet | cuDeviceGet(*mut i32, i32);
    device_name: hipDeviceGetName | cuDeviceGetName(*mut u8, i32, i32);
    device_attribute: hipDeviceGetAttribute | cuDeviceGetAttribute(*mut i32, i32, i32);
    device_memory: hipDeviceTotalMem | cuDeviceTotalMem_v2(*mut usize, i32);
    synchronize: hipDeviceSynchronize | cuCtxSynchronize();

    alloc: hipMalloc | cuMemAlloc_v2(*mut u64, usize);
    free: hipFree | cuMemFree_v2(u64);
    write: hipMemcpyHtoDAsync | cuMemcpyHtoDAsync_v2(u64, *const u8, usize, Handle);
    read: hipMemcpyDtoHAsync | cuMemcpyDtoHAsync_v2(*mut u8, u64, usize, Handle);
    copy: hipMemcpyDtoDAsync | cuMemcpyDtoDAsync_v2(u64, u64, usize, Handle);
    fill: hipMemsetD8Async | cuMemsetD8Async(u64, u8, usize, Handle);

    load: hipModuleLoadData | cuModuleLoadData(*mut Handle, *const c_void);
    unload: hipModuleUnload | cuModuleUnload(Handle);
    function: hipModuleGetFunction | cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    launch: hipModuleLaunchKernel | cuLaunchKernel(
        Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *mut *const c_void, *mut *const c_void
    );

    create_stream: hipStreamCreateWithFlags | cuStreamCreate(*mut Handle, u32);
    destroy_stream: hipStreamDestroy | cuStreamDestroy_v2(Handle);
    synchronize_stream: hipStreamSynchronize | cuStreamSynchronize(Handle);
    wait: hipStreamWaitEvent | cuStreamWaitEvent(Handle, Handle, u32);

    create_event: hipEventCreateWithFlags | cuEventCreate(*mut Handle, u32);
    destroy_event: hipEventDestroy | cuEventDestroy_v2(Handle);
    record: hipEventRecord | cuEventRecord(Handle, Handle);
    synchronize_event: hipEventSynchronize | cuEventSynchronize(Handle);
    elapsed: hipEventElapsedTime | cuEventElapsedTime(*mut f32, Handle, Handle);

    exchange_capture_mode: hipThreadExchangeStreamCaptureMode | cuThreadExchangeStreamCaptureMode(*mut i32);
    begin_capture: hipStreamBeginCapture | cuStreamBeginCapture_v2(Handle, i32);
    end_capture: hipStreamEndCapture | cuStreamEndCapture(Handle, *mut Handle);
    instantiate: hipGraphInstantiateWithFlags | cuGraphInstantiateWithFlags(*mut Handle, Handle, u64);
    destroy_recording: hipGraphDestroy | cuGraphDestroy(Handle);
    destroy_graph: hipGraphExecDestroy | cuGraphExecDestroy(Handle);
    replay: hipGraphLaunch | cuGraphLaunch(Handle, Handle);
});

impl Api {
    #[cold]
    pub fn error(&self, call: &'static str, code: i32) -> Error {
        let mut text = std::ptr::null();
        // SAFETY: the driver leaves `text` null or points it at a static string.
        let message = unsafe {
            (self.error_string.function)(code, &mut text);
            if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
        };
        Error::Driver { call, code, message: message.to_string_lossy().into_owned() }
    }

    pub fn attribute(&self, attribute: i32, device: i32) -> Result<u32> {
        let mut value = 0;
        // SAFETY: it writes one integer.
        unsafe { call!(self, self.device_attribute, &mut value, attribute, device) }?;
        Ok(value.max(0) as u32)
    }
}

/// The text before the first NUL.
pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// Opens a driver for good: a copy that the process already holds, or else the first of `names` on the loader's path
/// and then in each of `folders`.
pub(super) fn open_library(names: &[&str], folders: &[PathBuf]) -> Result<&'static Library, String> {
    let keep = |library| &*Box::leak(Box::new(library));
    if let Some(library) = already_loaded(names) {
        return Ok(keep(library));
    }
    let on_path = names.iter().map(PathBuf::from);
    let in_folders = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    let mut broken = None;
    for path in on_path.chain(in_folders) {
        // SAFETY: a GPU driver's initialisers are sound to run.
        match unsafe { Library::new(&path) } {
            Ok(library) => return Ok(keep(library)),
            // The loader names the file that it missed, so any other message means that the driver is there.
            Err(why) if why.to_string().starts_with(&format!("{}: cannot open", path.display())) => {}
            Err(why) => broken = broken.or(Some(format!("{} does not load: {why}", path.display()))),
        }
    }
    let folders: String = folders.iter().map(|folder| format!(" or in {}", folder.display())).collect();
    Err(broken.unwrap_or_else(|| format!("found no {} on the library path{folders}", names.join(", "))))
}

/// PyTorch ships its own HIP, sometimes under a name of its own, and two copies would not share streams.
#[cfg(target_os = "linux")]
fn already_loaded(names: &[&str]) -> Option<Library> {
    use libloading::os::unix;
    const RTLD_NOLOAD: i32 = 4;
    let stem = names.first()?.split('.').next()?;
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let mapped = maps.lines().filter_map(|line| line.find('/').map(|start| &line[start..])).filter(|path| {
        path.rsplit('/')
            .next()
            .and_then(|file| file.strip_prefix(stem))
            .is_some_and(|rest| rest.starts_with(['.', '-']))
    });
    // SAFETY: with RTLD_NOLOAD no code runs.
    let reopen = |name| unsafe { unix::Library::open(Some(name), unix::RTLD_LAZY | RTLD_NOLOAD) }.ok();
    mapped.chain(names.iter().copied()).find_map(reopen).map(Library::from)
}

#[cfg(not(target_os = "linux"))]
fn already_loaded(_: &[&str]) -> Option<Library> {
    None
}
