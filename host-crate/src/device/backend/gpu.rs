//! A real GPU: all that HIP and CUDA do alike.

use std::ffi::CString;
use std::sync::Mutex;
use std::time::Duration;

use wavetile_kernel::chip::Model;

use super::api::{Api, NO_DEVICE, call, text};
use super::{Backend, Cuda, Handle, Image, Kernel, Launch, Missing, Origin, Resource};
use crate::device::linux::Hardware;
use crate::device::lock;
use crate::device::survey::require_version;
use crate::{DeviceInfo, DeviceKind, Error, Result, Target};

// Both vendors use these numbers.
const OUT_OF_MEMORY: i32 = 2;
const NON_BLOCKING_STREAM: u32 = 1;
const RELAXED_CAPTURE: i32 = 2;

/// Where HIP and CUDA differ. A value stands for one device.
pub(in crate::device) trait Vendor: Send + Sync + Sized + 'static {
    const KIND: DeviceKind;
    const PREFIX: &str;
    const COMPUTE_UNITS_ATTRIBUTE: i32;
    const L2_BYTES_ATTRIBUTE: i32;

    /// How to get a library that works.
    const INSTALL: &str;
    /// How to learn why the library fails.
    const DIAGNOSE: &str;
    /// The variables that hide GPUs from it.
    const HIDING_VARIABLES: &[&str];

    fn hardware() -> Hardware;
    /// Finds and starts the library. Only success is remembered, since the process may load a copy later.
    fn library() -> Result<&'static Origin, Missing>;
    /// The functions of that library.
    fn api() -> Result<&'static Api>;
    /// The chip's name, supported or not.
    fn chip(device: i32) -> Result<String>;
    /// The library's major and minor version, if some supported chip needs a later one than the others.
    fn version() -> Result<Option<[i32; 2]>> {
        Ok(None)
    }
    /// The CUs that the driver counts as one.
    fn counted_as_one(_target: Target) -> u32 {
        1
    }
    fn open(device: i32) -> Result<Self>;
    /// Runs `work` with this device current, and puts the thread's own back.
    fn current<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T>;

    /// Finishes setting up a kernel whose handle is known.
    ///
    /// # Safety
    /// The device is current and the kernel is loaded on it.
    unsafe fn prepare(&self, _kernel: &mut Kernel) -> Result<()> {
        Ok(())
    }

    /// # Safety
    /// As [`Backend::launch`], and the device is current.
    unsafe fn launch(&self, stream: Handle, launch: &Launch<'_>) -> Result<()>;

    fn as_cuda(_gpu: &Gpu<Self>) -> Option<&Gpu<Cuda>> {
        None
    }
}

pub(in crate::device) struct Gpu<V> {
    pub(super) api: &'static Api,
    pub(super) vendor: V,
    /// For copies to and from the host, since the default stream would invalidate a capture. Made on first use.
    transfer_stream: Mutex<Option<Handle>>,
}

impl<V: Vendor> Gpu<V> {
    pub fn count() -> Result<i32> {
        let (api, mut count) = (V::api()?, 0);
        // SAFETY: the second writes one integer.
        match unsafe { call!(api, api.init, 0).and_then(|()| call!(api, api.device_count, &mut count)) } {
            Err(Error::Driver { code: NO_DEVICE, .. }) => Ok(0),
            result => result.map(|()| count),
        }
    }

    fn device(ordinal: i32) -> Result<i32> {
        let (api, mut device) = (V::api()?, 0);
        // SAFETY: it writes one integer.
        unsafe { call!(api, api.device, &mut device, ordinal) }?;
        Ok(device)
    }

    /// Makes no context, so listing devices costs them no memory.
    pub fn describe(ordinal: i32) -> Result<DeviceInfo> {
        let (api, device) = (V::api()?, Self::device(ordinal)?);
        let (mut name, mut memory) = ([0; 256], 0);
        // SAFETY: they write at most the length given, and one size.
        unsafe {
            call!(api, api.device_name, name.as_mut_ptr(), name.len() as i32, device)?;
            call!(api, api.device_memory, &mut memory, device)?;
        }
        let (id, name, chip) = (format!("{}:{ordinal}", V::PREFIX), text(&name), V::chip(device)?);
        let Some(Model { name: chip, target, .. }) = Model::from_name(&chip) else {
            return Err(Error::Unsupported(unsupported(&format!("{id} ({name})"), &chip)));
        };
        require_version(V::version()?, chip, target)?;
        let compute_units = api.attribute(V::COMPUTE_UNITS_ATTRIBUTE, device)?.max(1) * V::counted_as_one(target);
        let l2_bytes = api.attribute(V::L2_BYTES_ATTRIBUTE, device)?.into();
        Ok(DeviceInfo { id, name, kind: V::KIND, chip, target, compute_units, memory_bytes: memory as u64, l2_bytes })
    }

    pub fn open(ordinal: i32) -> Result<Self> {
        let api = V::api()?;
        let vendor = relaxed(api, || V::open(Self::device(ordinal)?))?;
        Ok(Gpu { api, vendor, transfer_stream: Mutex::default() })
    }

    /// Runs set-up work, which must not invalidate anyone's capture.
    pub(super) fn outside_capture<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.vendor.current(|| relaxed(self.api, work))
    }

    /// Queues something on the transfer stream and waits for it.
    fn transfer(&self, queue: impl FnOnce(Handle) -> Result<()>) -> Result<()> {
        let stream = match &mut *lock(&self.transfer_stream) {
            Some(stream) => *stream,
            none => *none.insert(self.create_stream()?),
        };
        self.outside_capture(|| {
            queue(stream)?;
            // SAFETY: the stream is never destroyed.
            unsafe { call!(self.api, self.api.synchronize_stream, stream) }
        })
    }
}

/// Says that a GPU's chip is not one of ours.
pub(in crate::device) fn unsupported(gpu: &str, chip: &str) -> String {
    let supported: Vec<_> = Model::all().map(|chip| chip.name).collect();
    format!("{gpu} is a {chip}, and wavetile supports {}", supported.join(", "))
}

/// Runs `work` in the thread mode in which drivers allow allocating and loading beside a capture.
fn relaxed<T>(api: &Api, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut mode = RELAXED_CAPTURE;
    // SAFETY: it swaps one integer.
    let mut exchange = || unsafe { call!(api, api.exchange_capture_mode, &mut mode) };
    exchange()?;
    let result = work();
    exchange().and(result)
}

/// A driver call with the device current.
macro_rules! queue {
    ($gpu:ident.$entry:ident($($argument:expr),*)) => {
        $gpu.vendor.current(|| call!($gpu.api, $gpu.api.$entry $(, $argument)*))
    };
}

/// A driver call with the device current, made harmless to captures.
macro_rules! set_up {
    ($gpu:ident.$entry:ident($($argument:expr),*)) => {
        $gpu.outside_capture(|| call!($gpu.api, $gpu.api.$entry $(, $argument)*))
    };
}

impl<V: Vendor> Backend for Gpu<V> {
    fn alloc(&self, bytes: usize) -> Result<Option<u64>> {
        let mut address = 0;
        // SAFETY: it writes one address.
        match unsafe { set_up!(self.alloc(&mut address, bytes)) } {
            Err(Error::Driver { code: OUT_OF_MEMORY, .. }) => Ok(None),
            result => result.map(|()| Some(address)),
        }
    }

    unsafe fn release(&self, resource: Resource) {
        // SAFETY: the trait's contract. Both drivers wait for the device before they free memory.
        let _ = unsafe {
            match resource {
                Resource::Memory { address, .. } => set_up!(self.free(address)),
                // Unloading need not wait for running kernels, so a free does. A device-wide wait would too, but would
                // invalidate a capture. Should either fail, the code stays loaded with the bytes that HIP points to.
                Resource::Module(image) => {
                    let mut address = 0;
                    set_up!(self.alloc(&mut address, 1))
                        .and_then(|()| set_up!(self.free(address)))
                        .and_then(|()| set_up!(self.unload(image.handle)))
                        .inspect_err(|_| std::mem::forget(image))
                }
                Resource::Stream(stream) => set_up!(self.destroy_stream(stream)),
                Resource::Event(event) => set_up!(self.destroy_event(event)),
                Resource::Graph(graph) => set_up!(self.destroy_graph(graph)),
            }
        };
    }

    unsafe fn zero_new(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        self.transfer(|stream| unsafe { call!(self.api, self.api.fill, address, 0, bytes, stream) })
    }

    unsafe fn write(&self, address: u64, data: &[u8]) -> Result<()> {
        // SAFETY: the trait's contract, and the copy ends before `data` can go.
        self.transfer(|stream| unsafe { call!(self.api, self.api.write, address, data.as_ptr(), data.len(), stream) })
    }

    unsafe fn read(&self, address: u64, out: &mut [u8]) -> Result<()> {
        // SAFETY: the trait's contract, and the copy ends before `out` can go.
        self.transfer(|stream| unsafe { call!(self.api, self.api.read, out.as_mut_ptr(), address, out.len(), stream) })
    }

    fn load(&self, image: &mut Image) -> Result<()> {
        let bytes = image.as_ptr();
        // SAFETY: the image has been parsed, is aligned, ends in NUL, and stays in place until it is unloaded.
        unsafe { set_up!(self.load(&mut image.handle, bytes)) }
    }

    unsafe fn resolve(&self, image: &Image, kernel: &mut Kernel) -> Result<()> {
        let name = CString::new(&*kernel.name).map_err(|why| Error::InvalidArgument(why.to_string()))?;
        // SAFETY: the trait's contract. HIP aborts unless the module's device is current, and it is.
        self.outside_capture(|| unsafe {
            call!(self.api, self.api.function, &mut kernel.handle, image.handle, name.as_ptr())?;
            self.vendor.prepare(kernel)
        })
    }

    fn create_stream(&self) -> Result<Handle> {
        let mut stream = 0;
        // SAFETY: it writes one handle.
        unsafe { set_up!(self.create_stream(&mut stream, NON_BLOCKING_STREAM)) }.map(|()| stream)
    }

    unsafe fn launch(&self, stream: Handle, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: the trait's contract.
        self.vendor.current(|| unsafe { self.vendor.launch(stream, launch) })
    }

    unsafe fn copy(&self, stream: Handle, from: u64, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { queue!(self.copy(to, from, bytes, stream)) }
    }

    unsafe fn fill(&self, stream: Handle, address: u64, byte: u8, bytes: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { queue!(self.fill(address, byte, bytes, stream)) }
    }

    fn create_event(&self) -> Result<Handle> {
        let mut event = 0;
        // SAFETY: it writes one handle.
        unsafe { queue!(self.create_event(&mut event, 0)) }.map(|()| event)
    }

    unsafe fn record(&self, stream: Handle, event: Handle) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { queue!(self.record(event, stream)) }
    }

    unsafe fn wait(&self, stream: Handle, event: Handle) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { queue!(self.wait(stream, event, 0)) }
    }

    unsafe fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: the trait's contract.
        unsafe { set_up!(self.elapsed(&mut milliseconds, start, end)) }?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: it takes nothing.
        unsafe { queue!(self.synchronize()) }
    }

    unsafe fn synchronize_stream(&self, stream: Handle) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { set_up!(self.synchronize_stream(stream)) }
    }

    unsafe fn synchronize_event(&self, event: Handle) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { set_up!(self.synchronize_event(event)) }
    }

    unsafe fn begin_capture(&self, stream: Handle) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { queue!(self.begin_capture(stream, RELAXED_CAPTURE)) }
    }

    unsafe fn end_capture(&self, stream: Handle) -> Result<Handle> {
        let (mut recording, mut graph) = (0, 0);
        // SAFETY: the trait's contract. A graph does not need the recording that it was made from.
        unsafe {
            queue!(self.end_capture(stream, &mut recording))?;
            let made = set_up!(self.instantiate(&mut graph, recording, 0));
            let _ = set_up!(self.destroy_recording(recording));
            made.map(|()| graph)
        }
    }

    unsafe fn replay(&self, stream: Handle, graph: Handle) -> Result<()> {
        // CUDA's graph objects are not safe to use from two threads at once.
        static REPLAYING: Mutex<()> = Mutex::new(());
        let _one_at_a_time = lock(&REPLAYING);
        // SAFETY: the trait's contract.
        unsafe { queue!(self.replay(graph, stream)) }
    }

    #[cfg(feature = "cli")]
    fn while_current(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.vendor.current(work)
    }

    fn as_cuda(&self) -> Option<&Gpu<Cuda>> {
        V::as_cuda(self)
    }
}
