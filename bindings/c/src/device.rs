//! Opening a device, and memory for programs that have no HIP or CUDA of their own.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use wavetile::gemm::PlanCache;
use wavetile::{Buffer, SliceMut, grouped, moe, quantized};

use crate::status::{Result, Status, guarded, invalid, null};

/// A GPU, real or emulated, with the plans of the products that ran on it. Any number of threads may share one.
pub struct Device {
    pub plans: PlanCache,
    /// Weights share them, and may outlive this.
    pub layer_plans: Arc<quantized::PlanCache>,
    pub group_plans: grouped::PlanCache,
    pub expert_plans: moe::PlanCache,
    name: CString,
    /// By address.
    allocations: Mutex<BTreeMap<u64, Buffer<u8>>>,
}

impl Device {
    fn allocations(&self) -> MutexGuard<'_, BTreeMap<u64, Buffer<u8>>> {
        self.allocations.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `copy` on these bytes, if they lie in one allocation.
    fn access(&self, at: u64, bytes: usize, copy: impl FnOnce(SliceMut<'_, u8>) -> wavetile::Result<()>) -> Result {
        let mut allocations = self.allocations();
        let within = allocations.range_mut(..=at).next_back().and_then(|(start, buffer)| {
            let offset = (at - start) as usize;
            buffer.slice_mut(offset..offset.checked_add(bytes)?).ok()
        });
        Ok(copy(within.ok_or_else(|| invalid(format!("{bytes} bytes at {at:#x} are not within a wavetile_alloc")))?)?)
    }
}

/// Opens "hip:N", "cuda:N", "emu" or "emu:CHIP". A null name means the device that WAVETILE_DEVICE names, or else the
/// first supported GPU, or else the emulator, with a warning on standard error if a GPU is there that cannot be used.
/// On failure `*device` is null.
///
/// # Safety
/// `name` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_open(name: *const c_char, device: Option<&mut *mut Device>) -> Status {
    guarded(|| {
        let device = device.ok_or_else(|| null("device"))?;
        *device = std::ptr::null_mut();
        // SAFETY: the caller's promise.
        let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy());
        let opened = name.map_or_else(wavetile::Device::from_env, |name| wavetile::Device::open(&name))?;
        if let Some(warning) = opened.fallback_warning() {
            let _ = writeln!(std::io::stderr(), "wavetile: warning: {warning}");
        }
        let name = CString::new(&*opened.info().id).unwrap_or_default();
        let (plans, layer_plans) = (PlanCache::new(&opened), Arc::new(quantized::PlanCache::new(&opened)));
        let (group_plans, expert_plans) = (grouped::PlanCache::new(&opened), moe::PlanCache::new(&opened));
        *device = Box::into_raw(Box::new(Device {
            plans,
            layer_plans,
            group_plans,
            expert_plans,
            name,
            allocations: Mutex::default(),
        }));
        Ok(())
    })
}

/// Closes a device and frees what `wavetile_alloc` gave. Work that is queued, and graphs, stay valid. Null is ignored.
///
/// # Safety
/// No call uses the device now or later.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_close(device: *mut Device) {
    guarded(|| {
        // SAFETY: it is `wavetile_open`'s box, which the caller gives up.
        drop((!device.is_null()).then(|| unsafe { Box::from_raw(device) }));
        Ok(())
    });
}

/// The device's name, such as "hip:0" or "emu:gfx942", or "" for null. The text lasts as long as the device.
#[unsafe(no_mangle)]
pub extern "C" fn wavetile_device_name(device: Option<&Device>) -> *const c_char {
    device.map_or(c"", |device| &device.name).as_ptr()
}

/// Waits for the work on a `hipStream_t` or `cudaStream_t`, or on the default stream if it is null.
///
/// # Safety
/// `stream` is null or a stream of this device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_synchronize(device: Option<&Device>, stream: *mut c_void) -> Status {
    // SAFETY: the caller's promise.
    guarded(|| Ok(unsafe { device.ok_or_else(|| null("device"))?.plans.device().borrow_stream(stream) }.synchronize()?))
}

/// Allocates device memory, aligned to 256 bytes and not cleared. The emulator has no other; on a GPU, memory from HIP
/// or CUDA does as well. With 0 bytes, or on failure, `*pointer` is null.
#[unsafe(no_mangle)]
pub extern "C" fn wavetile_alloc(device: Option<&Device>, bytes: usize, pointer: Option<&mut *mut c_void>) -> Status {
    guarded(|| {
        let pointer = pointer.ok_or_else(|| null("pointer"))?;
        *pointer = std::ptr::null_mut();
        let device = device.ok_or_else(|| null("device"))?;
        if bytes > 0 {
            let buffer = device.plans.device().alloc_uninit(bytes)?;
            *pointer = std::ptr::with_exposed_provenance_mut(buffer.address() as usize);
            device.allocations().insert(buffer.address(), buffer);
        }
        Ok(())
    })
}

/// Waits for the device, and frees what `wavetile_alloc` gave. Null is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn wavetile_free(device: Option<&Device>, pointer: *mut c_void) -> Status {
    guarded(|| {
        let freed = device.ok_or_else(|| null("device"))?.allocations().remove(&(pointer as u64));
        if freed.is_some() || pointer.is_null() {
            Ok(())
        } else {
            Err(invalid(format!("{pointer:p} is not allocated")))
        }
    })
}

/// Waits for the device, and copies from the host into memory that `wavetile_alloc` gave.
///
/// # Safety
/// `from` is null or has `bytes` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_write(
    device: Option<&Device>,
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
) -> Status {
    guarded(|| match device.ok_or_else(|| null("device"))? {
        _ if bytes == 0 => Ok(()),
        _ if from.is_null() => Err(null("from")),
        // SAFETY: the caller's promise.
        device => device
            .access(to as u64, bytes, |mut to| to.write(unsafe { std::slice::from_raw_parts(from.cast(), bytes) })),
    })
}

/// Waits for the device, and copies to the host from memory that `wavetile_alloc` gave.
///
/// # Safety
/// `to` is null or has room for `bytes` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_read(
    device: Option<&Device>,
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
) -> Status {
    guarded(|| match device.ok_or_else(|| null("device"))? {
        _ if bytes == 0 => Ok(()),
        _ if to.is_null() => Err(null("to")),
        // SAFETY: the caller's promise.
        device => device
            .access(from as u64, bytes, |from| from.read(unsafe { std::slice::from_raw_parts_mut(to.cast(), bytes) })),
    })
}
