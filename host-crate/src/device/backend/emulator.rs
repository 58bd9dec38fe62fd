//! The emulator as a device. Work runs on the calling thread as it is queued, so every stream is always idle.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use wavetile_emulator as emu;
use wavetile_kernel::chip::Model;

use super::{Backend, Handle, Image, Kernel, Launch, Resource};
use crate::device::lock;
use crate::{DeviceInfo, DeviceKind, EmulatorOptions, Error, Result};

pub(in crate::device) struct Emulator {
    memory: emu::Memory,
    options: emu::Options,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    free_bytes: u64,
    last_handle: Handle,
    /// By stream.
    captures: HashMap<Handle, Vec<Work>>,
    graphs: HashMap<Handle, Arc<[Work]>>,
    events: HashMap<Handle, Instant>,
    reports: Vec<emu::Report>,
}

#[derive(Clone)]
enum Work {
    Launch { kernel: Box<emu::Kernel>, grid: [u32; 3], block: [u32; 3], dynamic_lds: u32, args: Vec<u8> },
    Copy { from: u64, to: u64, bytes: usize },
    Fill { address: u64, byte: u8, bytes: usize },
}

impl Emulator {
    pub fn describe(Model { name: chip, target, card, .. }: Model) -> Option<DeviceInfo> {
        target.is_amd().then(|| DeviceInfo {
            id: format!("emu:{chip}"),
            name: format!("emulated {}", card.name),
            kind: DeviceKind::Emulator,
            chip,
            target,
            compute_units: card.compute_units,
            memory_bytes: card.memory_gib << 30,
            l2_bytes: card.l2_mib << 20,
        })
    }

    pub fn new(info: &DeviceInfo, chosen: EmulatorOptions) -> Emulator {
        let mut options = emu::Options::default();
        (options.check, options.profile, options.progress) = (chosen.check, chosen.profile, chosen.progress);
        options.instruction_limit = chosen.instruction_limit.unwrap_or(options.instruction_limit);
        options.estimate = chosen.estimate.then_some(info.compute_units);
        let state = State { free_bytes: info.memory_bytes, ..State::default() };
        Emulator { memory: emu::Memory::new(), options, state: Mutex::new(state) }
    }

    fn new_handle(&self) -> Handle {
        let mut state = lock(&self.state);
        state.last_handle += 1;
        state.last_handle
    }

    fn submit(&self, stream: Handle, work: &[Work]) -> Result<()> {
        if let Some(capture) = lock(&self.state).captures.get_mut(&stream) {
            capture.extend_from_slice(work);
            return Ok(());
        }
        work.iter().try_for_each(|work| self.run(work))
    }

    fn run(&self, work: &Work) -> Result<()> {
        match *work {
            Work::Launch { ref kernel, grid, block, dynamic_lds, ref args } => {
                self.run_kernel(kernel, &emu::Launch { grid, block, dynamic_lds, args })?;
            }
            Work::Fill { address, byte, bytes } => self.memory.fill(address, byte, bytes as u64)?,
            Work::Copy { from, to, bytes } => {
                const PIECE: usize = 1 << 20;
                let mut piece = vec![0; bytes.min(PIECE)];
                for start in (0..bytes).step_by(PIECE) {
                    let piece = &mut piece[..PIECE.min(bytes - start)];
                    self.memory.read(from + start as u64, piece)?;
                    self.memory.write(to + start as u64, piece)?;
                }
            }
        }
        Ok(())
    }

    fn run_kernel(&self, kernel: &emu::Kernel, launch: &emu::Launch<'_>) -> Result<()> {
        let report = emu::launch(&self.memory, kernel, launch, &self.options)?;
        if self.options.profile || report.estimate.is_some() {
            lock(&self.state).reports.push(report);
        }
        Ok(())
    }

    fn is_capturing(&self, stream: Handle) -> bool {
        lock(&self.state).captures.contains_key(&stream)
    }
}

fn unknown(what: &str) -> Error {
    Error::InvalidArgument(format!("the emulator has no such {what}"))
}

impl Backend for Emulator {
    fn alloc(&self, bytes: usize) -> Result<Option<u64>> {
        let mut state = lock(&self.state);
        let Some(left) = state.free_bytes.checked_sub(bytes as u64) else { return Ok(None) };
        Ok(self.memory.alloc(bytes as u64).ok().inspect(|_| state.free_bytes = left))
    }

    unsafe fn release(&self, resource: Resource) {
        let mut state = lock(&self.state);
        match resource {
            Resource::Memory { address, bytes } if self.memory.free(address).is_ok() => {
                state.free_bytes += bytes as u64
            }
            Resource::Event(event) => drop(state.events.remove(&event)),
            Resource::Graph(graph) => drop(state.graphs.remove(&graph)),
            Resource::Memory { .. } | Resource::Module(_) | Resource::Stream(_) => {}
        }
    }

    unsafe fn zero_new(&self, address: u64, bytes: usize) -> Result<()> {
        // New memory reads as zero already. Only the checker needs telling that this is meant.
        if self.options.check {
            self.memory.fill(address, 0, bytes as u64)?;
        }
        Ok(())
    }

    unsafe fn write(&self, address: u64, data: &[u8]) -> Result<()> {
        Ok(self.memory.write(address, data)?)
    }

    unsafe fn read(&self, address: u64, out: &mut [u8]) -> Result<()> {
        Ok(self.memory.read(address, out)?)
    }

    fn load(&self, _: &mut Image) -> Result<()> {
        // Parsing it was loading it.
        Ok(())
    }

    unsafe fn resolve(&self, _: &Image, _: &mut Kernel) -> Result<()> {
        Ok(())
    }

    fn create_stream(&self) -> Result<Handle> {
        Ok(self.new_handle())
    }

    unsafe fn launch(&self, stream: Handle, launch: &Launch<'_>) -> Result<()> {
        let Launch { kernel, grid, block, dynamic_lds, args } = *launch;
        let kernel = kernel.amd.as_ref().ok_or_else(|| unknown("kernel"))?;
        let args = &args[..args.len().min(kernel.max_args_bytes())];
        if !self.is_capturing(stream) {
            return self.run_kernel(kernel, &emu::Launch { grid, block, dynamic_lds, args });
        }
        self.submit(
            stream,
            &[Work::Launch { kernel: kernel.clone().into(), grid, block, dynamic_lds, args: args.into() }],
        )
    }

    unsafe fn copy(&self, stream: Handle, from: u64, to: u64, bytes: usize) -> Result<()> {
        self.submit(stream, &[Work::Copy { from, to, bytes }])
    }

    unsafe fn fill(&self, stream: Handle, address: u64, byte: u8, bytes: usize) -> Result<()> {
        self.submit(stream, &[Work::Fill { address, byte, bytes }])
    }

    fn create_event(&self) -> Result<Handle> {
        Ok(self.new_handle())
    }

    unsafe fn record(&self, stream: Handle, event: Handle) -> Result<()> {
        if self.is_capturing(stream) {
            return Err(Error::Unsupported("the emulator cannot capture events".into()));
        }
        lock(&self.state).events.insert(event, Instant::now());
        Ok(())
    }

    unsafe fn wait(&self, _: Handle, _: Handle) -> Result<()> {
        Ok(())
    }

    unsafe fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration> {
        let state = lock(&self.state);
        let time = |event| state.events.get(&event).copied().ok_or_else(|| unknown("event"));
        Ok(time(end)?.saturating_duration_since(time(start)?))
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    unsafe fn synchronize_stream(&self, _: Handle) -> Result<()> {
        Ok(())
    }

    unsafe fn synchronize_event(&self, _: Handle) -> Result<()> {
        Ok(())
    }

    unsafe fn begin_capture(&self, stream: Handle) -> Result<()> {
        lock(&self.state).captures.insert(stream, Vec::new());
        Ok(())
    }

    unsafe fn end_capture(&self, stream: Handle) -> Result<Handle> {
        let (graph, mut state) = (self.new_handle(), lock(&self.state));
        let work = state.captures.remove(&stream).ok_or_else(|| unknown("capture"))?;
        state.graphs.insert(graph, work.into());
        Ok(graph)
    }

    unsafe fn replay(&self, stream: Handle, graph: Handle) -> Result<()> {
        let work = lock(&self.state).graphs.get(&graph).cloned().ok_or_else(|| unknown("graph"))?;
        self.submit(stream, &work)
    }

    fn take_printouts(&self) -> Vec<String> {
        self.options.printouts.take()
    }

    fn take_reports(&self) -> Vec<emu::Report> {
        std::mem::take(&mut lock(&self.state).reports)
    }
}
