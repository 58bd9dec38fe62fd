//! The C functions. Each has the contract that HIP's header gives it.
#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{CStr, c_char};

use wavetile_emulator::{Chip, CodeObject};

use crate::runtime::*;

/// Each body has the runtime under the given name, may use `?`, and dereferences the pointers that HIP would.
macro_rules! exports {
    ($rt:ident; $(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, unused_variables)]
        unsafe extern "C" fn $name($($argument: $type),*) -> i32 {
            enter(|$rt| {
                // SAFETY: the caller keeps HIP's contract for this function.
                unsafe { $body };
                Ok(())
            })
        }
    )*};
}

fn require(holds: bool, code: i32) -> Status {
    if holds { Ok(()) } else { Err(code) }
}

fn write_text(field: &mut [u8], text: &str) {
    field.fill(0);
    field[..text.len()].copy_from_slice(text.as_bytes());
}

#[unsafe(no_mangle)]
extern "C" fn hipGetLastError() -> i32 {
    LAST_ERROR.replace(0)
}

#[unsafe(no_mangle)]
extern "C" fn hipDrvGetErrorString(code: i32, text: &mut *const c_char) -> i32 {
    *text = if code == LAUNCH_FAILURE { c"unspecified launch failure" } else { c"refused by the fake HIP" }.as_ptr();
    0
}

exports! { rt;
    fn hipInit(flags: u32) { require(flags == 0, INVALID_VALUE)? }
    fn hipRuntimeGetVersion(version: *mut i32) {
        *version = std::env::var("FAKE_HIP_VERSION").map_or(70_051_831, |it| it.parse().unwrap())
    }
    fn hipGetDeviceCount(count: *mut i32) { *count = rt.devices.len() as i32 }
    fn hipGetDevice(device: *mut i32) { *device = CURRENT_DEVICE.get() as i32 }
    fn hipSetDevice(device: i32) {
        rt.device(device)?;
        CURRENT_DEVICE.set(device as usize)
    }
    fn hipDeviceGet(device: *mut i32, ordinal: i32) { *device = rt.device(ordinal).map(|_| ordinal)? }
    fn hipDeviceGetName(name: *mut u8, length: i32, device: i32) {
        write_text(std::slice::from_raw_parts_mut(name, length as usize), &format!("Fake Instinct {device}"))
    }
    fn hipDeviceTotalMem(bytes: *mut u64, device: i32) { *bytes = rt.device(device).map(|_| MEMORY_BYTES)? }
    fn hipDeviceGetAttribute(value: *mut i32, attribute: i32, device: i32) {
        rt.device(device)?;
        *value = match attribute {
            19 => 4 << 20,
            // The devices differ, so that a test can tell which one was asked.
            63 => 80 + device,
            _ => return Err(INVALID_VALUE),
        }
    }
    fn hipGetDevicePropertiesR0600(properties: *mut [u8; 1472], device: i32) {
        let properties = &mut *properties;
        properties.fill(0xff);
        write_text(&mut properties[1160..1416], &format!("{}:sramecc+:xnack-", rt.device(device)?.chip))
    }
    fn hipDeviceSynchronize() {
        rt.forbid_during_any_capture()?;
        rt.drain_device()?
    }

    fn hipMalloc(address: *mut u64, bytes: u64) {
        rt.forbid_unless_relaxed()?;
        let device = &mut rt.devices[CURRENT_DEVICE.get()];
        require(bytes <= MEMORY_BYTES - device.allocations.values().sum::<u64>(), OUT_OF_MEMORY)?;
        *address = device.memory.alloc(bytes).map_err(|_| OUT_OF_MEMORY)?;
        device.allocations.insert(*address, bytes);
        device.memory.fill(*address, 0xa5, bytes.min(1 << 20)).map_err(|_| OUT_OF_MEMORY)?
    }
    fn hipFree(address: u64) {
        rt.forbid_unless_relaxed()?;
        rt.drain_device()?;
        let device = &mut rt.devices[CURRENT_DEVICE.get()];
        if device.allocations.remove(&address).is_none() || device.memory.free(address).is_err() {
            crash("hipFree of something that the current device has not allocated");
        }
    }
    fn hipMemcpyHtoDAsync(to: u64, from: usize, bytes: usize, stream: Handle) {
        rt.submit(stream, Work::Write { to, from, bytes })?
    }
    fn hipMemcpyDtoHAsync(to: usize, from: u64, bytes: usize, stream: Handle) {
        rt.submit(stream, Work::Read { to, from, bytes })?
    }
    fn hipMemcpyDtoDAsync(to: u64, from: u64, bytes: usize, stream: Handle) {
        rt.submit(stream, Work::Copy { to, from, bytes })?
    }
    fn hipMemsetD8Async(to: u64, byte: u8, bytes: usize, stream: Handle) {
        rt.submit(stream, Work::Fill { to, byte, bytes })?
    }

    fn hipModuleLoadData(module: *mut Handle, image: *const u8) {
        rt.forbid_unless_relaxed()?;
        require(image.addr().is_multiple_of(8), INVALID_IMAGE)?;
        // There is no length, so it comes from the ELF header: the section headers end the file.
        let length = *image.add(0x28).cast::<usize>() + 64 * usize::from(*image.add(0x3c).cast::<u16>());
        let (device, copy) = (CURRENT_DEVICE.get(), std::slice::from_raw_parts(image, length).to_vec());
        let chip = CodeObject::parse(&copy).map_err(|_| INVALID_IMAGE)?.chip();
        require(Chip::from_name(&rt.devices[device].chip).is_some_and(|own| own.runs(chip)), INVALID_IMAGE)?;
        *module = rt.new_handle();
        rt.modules.insert(*module, Module { device, image: image as usize, copy });
    }
    fn hipModuleUnload(module: Handle) {
        rt.forbid_unless_relaxed()?;
        rt.module_image(module);
        rt.modules.remove(&module);
    }
    fn hipModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char) {
        rt.forbid_unless_relaxed()?;
        let object = CodeObject::parse(rt.module_image(module)).map_err(|_| INVALID_IMAGE)?;
        if rt.modules[&module].device != CURRENT_DEVICE.get() {
            crash("hipModuleGetFunction while another device is current");
        }
        let kernel = object.kernel(&CStr::from_ptr(name).to_string_lossy()).map_err(|_| NOT_FOUND)?;
        *function = rt.new_handle();
        rt.functions.insert(*function, (module, kernel.clone()));
    }
    fn hipModuleLaunchKernel(
        function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, dynamic_lds: u32, stream: Handle,
        parameters: usize, extra: *const [usize; 5]
    ) {
        let (module, kernel) = rt.functions.get(&function).cloned().ok_or(INVALID_HANDLE)?;
        require(rt.modules.get(&module).is_some_and(|module| module.device == CURRENT_DEVICE.get()), INVALID_HANDLE)?;
        let (0, Some(&[1, args, 2, size, 3])) = (parameters, extra.as_ref()) else { return Err(INVALID_VALUE) };
        let (grid, block, facts) = ([gx, gy, gz], [bx, by, bz], kernel.metadata());
        let threads_fit = grid.iter().zip(block).all(|(grid, block)| grid.checked_mul(block).is_some_and(|all| all > 0));
        if !threads_fit || gx >= 1 << 31 || gy.max(gz) > 65535 || bx * by * bz > facts.max_threads {
            crash("a launch outside the limits, whose error code varies by version");
        }
        if facts.lds_bytes.saturating_add(dynamic_lds) > kernel.chip().lds_bytes() {
            crash("static and dynamic LDS together are over the limit, which HIP does not check");
        }
        if *(size as *const usize) < facts.args_bytes() {
            crash("the arguments are shorter than the kernel's, and HIP reads past them");
        }
        let args = std::slice::from_raw_parts(args as *const u8, facts.args_bytes()).to_vec();
        rt.submit(stream, Work::Launch { module, kernel: kernel.into(), grid, block, dynamic_lds, args })?
    }

    fn hipStreamCreateWithFlags(stream: *mut Handle, flags: u32) {
        *stream = rt.new_handle();
        rt.streams.insert(*stream, Stream { device: CURRENT_DEVICE.get(), ..Stream::default() });
    }
    // It stays in the table, where the work that it still holds runs at the next device-wide wait.
    fn hipStreamDestroy(stream: Handle) { require(stream != 0 && rt.stream(stream)?.capture.is_none(), INVALID_HANDLE)? }
    fn hipStreamSynchronize(stream: Handle) {
        let key = rt.stream_key(stream)?;
        rt.wait_for_stream(key)?
    }
    fn hipStreamWaitEvent(stream: Handle, event: Handle, flags: u32) {
        if let Some(recorder) = rt.events.get(&event).ok_or(INVALID_HANDLE)?.stream {
            rt.submit(stream, Work::WaitFor { stream: recorder })?
        }
    }

    fn hipEventCreateWithFlags(event: *mut Handle, flags: u32) {
        *event = rt.new_handle();
        rt.events.insert(*event, Event::default());
    }
    fn hipEventDestroy(event: Handle) { rt.events.remove(&event).ok_or(INVALID_HANDLE)?; }
    fn hipEventRecord(event: Handle, stream: Handle) {
        let key = rt.stream_key(stream)?;
        *rt.events.get_mut(&event).ok_or(INVALID_HANDLE)? = Event { stream: Some(key), time: None };
        rt.submit(stream, Work::Record(event))?
    }
    fn hipEventSynchronize(event: Handle) {
        if let Some(key) = rt.events.get(&event).ok_or(INVALID_HANDLE)?.stream {
            rt.wait_for_stream(key)?
        }
    }
    fn hipEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle) {
        let time = |event| rt.events.get(&event).ok_or(INVALID_HANDLE)?.time.ok_or(NOT_READY);
        *milliseconds = (time(end)? - time(start)?).as_secs_f32() * 1e3
    }

    fn hipThreadExchangeStreamCaptureMode(mode: *mut i32) { *mode = CAPTURE_MODE.replace(*mode) }
    fn hipStreamBeginCapture(stream: Handle, mode: i32) {
        require(stream != 0 && rt.stream(stream)?.capture.is_none(), CAPTURE_UNSUPPORTED)?;
        rt.stream(stream)?.capture = Some(Capture { relaxed: mode == 2, work: Some(Vec::new()) })
    }
    fn hipStreamEndCapture(stream: Handle, graph: *mut Handle) {
        let work = rt.stream(stream)?.capture.take().ok_or(INVALID_VALUE)?.work.ok_or(CAPTURE_INVALIDATED)?;
        *graph = rt.new_handle();
        rt.graphs.insert(*graph, work);
    }
    fn hipGraphInstantiateWithFlags(executable: *mut Handle, graph: Handle, flags: u64) {
        *executable = rt.new_handle();
        rt.graphs.insert(*executable, rt.graphs.get(&graph).ok_or(INVALID_HANDLE)?.clone());
    }
    fn hipGraphDestroy(graph: Handle) { rt.graphs.remove(&graph).ok_or(INVALID_HANDLE)?; }
    fn hipGraphExecDestroy(graph: Handle) { rt.graphs.remove(&graph).ok_or(INVALID_HANDLE)?; }
    fn hipGraphLaunch(graph: Handle, stream: Handle) {
        for work in rt.graphs.get(&graph).ok_or(INVALID_HANDLE)?.clone() {
            rt.submit(stream, work)?
        }
    }

    // Not HIP's: how many allocations, modules, events and graphs are alive.
    fn fakeHipLiveObjects(count: *mut usize) {
        let allocations: usize = rt.devices.iter().map(|device| device.allocations.len()).sum();
        *count = allocations + rt.modules.len() + rt.events.len() + rt.graphs.len()
    }
}
