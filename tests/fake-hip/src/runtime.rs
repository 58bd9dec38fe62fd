//! The state behind the C functions.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use wavetile_emulator::{Kernel, Launch, Memory, Options, launch};

pub type Handle = usize;
pub type Status<T = ()> = Result<T, i32>;

pub const INVALID_VALUE: i32 = 1;
pub const OUT_OF_MEMORY: i32 = 2;
pub const NO_DEVICE: i32 = 100;
pub const INVALID_DEVICE: i32 = 101;
pub const INVALID_IMAGE: i32 = 200;
pub const INVALID_HANDLE: i32 = 400;
pub const NOT_FOUND: i32 = 500;
pub const NOT_READY: i32 = 600;
pub const LAUNCH_FAILURE: i32 = 719;
pub const CAPTURE_UNSUPPORTED: i32 = 900;
pub const CAPTURE_INVALIDATED: i32 = 901;

pub const MEMORY_BYTES: u64 = 1 << 30;
const RELAXED: i32 = 2;

thread_local! {
    pub static CURRENT_DEVICE: Cell<usize> = const { Cell::new(0) };
    pub static CAPTURE_MODE: Cell<i32> = const { Cell::new(0) };
    pub static LAST_ERROR: Cell<i32> = const { Cell::new(0) };
}

pub fn crash(why: &str) -> ! {
    eprintln!("fake HIP: {why}");
    std::process::abort()
}

/// Runs the body of a C function.
pub fn enter(body: impl FnOnce(&mut Runtime) -> Status) -> i32 {
    static RUNTIME: LazyLock<Mutex<Runtime>> = LazyLock::new(|| {
        let chips = std::env::var("FAKE_HIP_CHIPS").unwrap_or_else(|_| "gfx942,gfx942".into());
        let device = |chip: &str| Device { chip: chip.into(), memory: Memory::new(), allocations: BTreeMap::new() };
        Mutex::new(Runtime { devices: chips.split_terminator(',').map(device).collect(), ..Runtime::default() })
    });
    let mut runtime = RUNTIME.lock().unwrap();
    let status = if runtime.devices.is_empty() { Err(NO_DEVICE) } else { body(&mut runtime) };
    status.err().inspect(|&code| LAST_ERROR.set(code)).unwrap_or(0)
}

pub struct Device {
    pub chip: String,
    pub memory: Memory,
    pub allocations: BTreeMap<u64, u64>,
}

#[derive(Clone)]
pub enum Work {
    Launch { module: Handle, kernel: Box<Kernel>, grid: [u32; 3], block: [u32; 3], dynamic_lds: u32, args: Vec<u8> },
    Write { to: u64, from: usize, bytes: usize },
    Read { to: usize, from: u64, bytes: usize },
    Copy { to: u64, from: u64, bytes: usize },
    Fill { to: u64, byte: u8, bytes: usize },
    Record(Handle),
    WaitFor { stream: Handle },
}

#[derive(Default)]
pub struct Stream {
    pub device: usize,
    pub queue: VecDeque<Work>,
    pub capture: Option<Capture>,
}

pub struct Capture {
    pub relaxed: bool,
    /// `None` once it is invalidated.
    pub work: Option<Vec<Work>>,
}

#[derive(Default)]
pub struct Event {
    pub stream: Option<Handle>,
    pub time: Option<Instant>,
}

/// HIP keeps the caller's pointer. The copy shows whether the caller kept the bytes.
pub struct Module {
    pub device: usize,
    pub image: usize,
    pub copy: Vec<u8>,
}

#[derive(Default)]
pub struct Runtime {
    pub devices: Vec<Device>,
    pub streams: BTreeMap<Handle, Stream>,
    pub events: BTreeMap<Handle, Event>,
    pub modules: BTreeMap<Handle, Module>,
    pub functions: BTreeMap<Handle, (Handle, Kernel)>,
    pub graphs: BTreeMap<Handle, Vec<Work>>,
    pub last_handle: Handle,
}

impl Runtime {
    pub fn new_handle(&mut self) -> Handle {
        self.last_handle += 1;
        0x1000 + self.last_handle
    }

    pub fn device(&self, ordinal: i32) -> Status<&Device> {
        self.devices.get(ordinal as usize).ok_or(INVALID_DEVICE)
    }

    /// Fails, and invalidates the captures that `conflicts` with the call, if there are any.
    fn forbid_during(&mut self, conflicts: impl Fn(Handle, &Capture) -> bool) -> Status {
        let mut status = Ok(());
        for (&handle, stream) in &mut self.streams {
            if let Some(capture) = stream.capture.as_mut().filter(|capture| conflicts(handle, capture)) {
                (capture.work, status) = (None, Err(CAPTURE_UNSUPPORTED));
            }
        }
        status
    }

    pub fn forbid_during_any_capture(&mut self) -> Status {
        self.forbid_during(|_, _| true)
    }

    /// For allocating, loading and waiting, which only a thread in relaxed mode may do beside a capture.
    pub fn forbid_unless_relaxed(&mut self) -> Status {
        self.forbid_during(|_, capture| !capture.relaxed && CAPTURE_MODE.get() != RELAXED)
    }

    /// The key of a stream of the current device. The null stream's is the device's number.
    pub fn stream_key(&mut self, handle: Handle) -> Status<Handle> {
        let device = CURRENT_DEVICE.get();
        if handle == 0 {
            self.forbid_during_any_capture()?;
            self.streams.entry(device).or_insert_with(|| Stream { device, ..Stream::default() });
            return Ok(device);
        }
        self.streams.get(&handle).filter(|stream| stream.device == device).map(|_| handle).ok_or(INVALID_HANDLE)
    }

    pub fn stream(&mut self, handle: Handle) -> Status<&mut Stream> {
        let key = self.stream_key(handle)?;
        self.streams.get_mut(&key).ok_or(INVALID_HANDLE)
    }

    pub fn submit(&mut self, stream: Handle, work: Work) -> Status {
        let stream = self.stream(stream)?;
        match &mut stream.capture {
            Some(capture) => capture.work.as_mut().ok_or(CAPTURE_INVALIDATED)?.push(work),
            None => stream.queue.push_back(work),
        }
        Ok(())
    }

    pub fn wait_for_stream(&mut self, key: Handle) -> Status {
        self.forbid_during(|handle, _| handle == key)?;
        self.forbid_unless_relaxed()?;
        self.drain(key)
    }

    /// Runs the current device's streams, newest first, since nothing but events orders them.
    pub fn drain_device(&mut self) -> Status {
        let on_device = self.streams.iter().filter(|(_, stream)| stream.device == CURRENT_DEVICE.get());
        on_device.map(|(&key, _)| key).rev().collect::<Vec<_>>().into_iter().try_for_each(|key| self.drain(key))
    }

    pub fn drain(&mut self, key: Handle) -> Status {
        while let Some((device, work)) = self.streams.get_mut(&key).and_then(|s| Some((s.device, s.queue.pop_front()?)))
        {
            self.run(device, work)?;
        }
        Ok(())
    }

    fn run(&mut self, device: usize, work: Work) -> Status {
        let memory = &self.devices[device].memory;
        let done = match work {
            Work::Launch { module, kernel, grid, block, dynamic_lds, args } => {
                self.module_image(module);
                launch(memory, &kernel, &Launch { grid, block, dynamic_lds, args: &args }, &Options::default())
                    .map(drop)
            }
            Work::Write { to, from, bytes } => {
                // SAFETY: HIP's caller keeps host memory alive until the copy is done.
                memory.write(to, unsafe { std::slice::from_raw_parts(from as _, bytes) })
            }
            Work::Read { to, from, bytes } => {
                // SAFETY: as above.
                memory.read(from, unsafe { std::slice::from_raw_parts_mut(to as _, bytes) })
            }
            Work::Copy { to, from, bytes } => {
                let mut data = vec![0; bytes];
                memory.read(from, &mut data).and_then(|()| memory.write(to, &data))
            }
            Work::Fill { to, byte, bytes } => memory.fill(to, byte, bytes as u64),
            Work::Record(event) => {
                self.events.entry(event).and_modify(|event| event.time = Some(Instant::now()));
                Ok(())
            }
            Work::WaitFor { stream } => return self.drain(stream),
        };
        done.map_err(|fault| {
            eprintln!("fake HIP: {fault}");
            LAUNCH_FAILURE
        })
    }

    /// A module's bytes, read through the pointer that it was loaded from.
    pub fn module_image(&self, module: Handle) -> &[u8] {
        let Some(module) = self.modules.get(&module) else { crash("a module was used after it was unloaded") };
        // SAFETY: HIP's caller keeps the image alive while the module is loaded.
        let image = unsafe { std::slice::from_raw_parts(module.image as *const u8, module.copy.len()) };
        if image != module.copy {
            crash("a module's image was freed or changed while it was loaded");
        }
        image
    }
}
