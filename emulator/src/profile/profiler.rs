//! Counts what one host thread's waves do.

use super::{Banks, BufferProfile, Counts, InstructionProfile, Profile, Traffic};
use crate::decode::Encoding;
use crate::exec::{Access, Action, Current, Direction, GlobalMemory, Machine, Program, Run};
use crate::launch::Dispatch;
use crate::memory::map;
use crate::{Chip, InstructionKind, Space};
use std::collections::BTreeMap;

/// The LDS instructions whose phases have been measured on some chip.
const MEASURED: [&str; 4] = ["ds_read_b128", "ds_write_b128", "ds_read_b64", "ds_write_b64"];

pub(crate) struct Profiler {
    chip: Chip,
    /// By step.
    counts: Vec<Counts>,
    banks: Vec<Option<Banks>>,
    /// By address.
    buffers: BTreeMap<u64, BufferProfile>,
    runs: Vec<Run>,
}

impl Profiler {
    pub fn new(program: &Program) -> Profiler {
        let (chip, steps) = (program.image.chip, program.steps.len());
        let (counts, banks) = (vec![Counts::default(); steps], vec![None; steps]);
        Profiler { chip, counts, banks, buffers: BTreeMap::new(), runs: Vec::new() }
    }

    /// Counts a step that has just run, with these lanes active.
    pub fn count(&mut self, machine: &mut Machine, Current { index, step, instruction }: Current, exec: u64) {
        use Encoding::*;
        let counts = &mut self.counts[index];
        counts.executed += 1;
        if !matches!(instruction.opcode.encoding, Sop1 | Sop2 | Sopk | Sopc | Sopp | Smem) {
            counts.lanes += u64::from(self.chip.wave_size());
            counts.active_lanes += u64::from(exec.count_ones());
        }
        if !matches!(step.action, Action::Memory(_)) {
            return;
        }
        for access in machine.transfer.accesses() {
            let writes = !matches!(access.direction, Direction::Read);
            if access.space == Space::Lds {
                let banks = self.banks[index].get_or_insert_with(|| Banks::new(self.chip, writes, access.width.into()));
                let ((cycles, conflicts), counts) = (banks.cycles(access), &mut self.counts[index]);
                counts.lds_cycles += cycles;
                counts.lds_conflicts += conflicts;
            } else if access.space == Space::Global {
                self.count_traffic(index, access, writes, &mut machine.global);
            }
        }
    }

    fn count_traffic(&mut self, index: usize, access: &Access, writes: bool, global: &mut GlobalMemory) {
        access.runs(&mut self.runs);
        self.runs.sort_unstable();
        let (line, mut counted) = (self.chip.isa().cache_line_bytes, 0);
        for run in self.runs.iter().filter(|run| run.start >= map::HEAP) {
            let Some(region) = global.find(run.start, 1).filter(|_| run.end > counted) else { continue };
            let first_line = (run.start / line).max(counted.div_ceil(line));
            let new = Traffic {
                used: run.end - run.start.max(counted),
                fetched: (run.end.div_ceil(line) - first_line) * line,
            };
            counted = run.end;
            let (address, bytes) = (region.base, region.bytes.len());
            let buffer = self.buffers.entry(address).or_insert(BufferProfile { address, bytes, ..Default::default() });
            *if writes { &mut buffer.written } else { &mut buffer.read } += new;
            self.counts[index].bytes_used += new.used;
            self.counts[index].bytes_fetched += new.fetched;
        }
    }

    pub fn merge(mut self, other: Profiler) -> Profiler {
        self.counts.iter_mut().zip(other.counts).for_each(|(counts, more)| *counts += more);
        self.banks.iter_mut().zip(other.banks).for_each(|(banks, more)| *banks = banks.take().or(more));
        for (address, more) in other.buffers {
            let unused = BufferProfile { address, bytes: more.bytes, ..Default::default() };
            let buffer = self.buffers.entry(address).or_insert(unused);
            buffer.read += more.read;
            buffer.written += more.written;
        }
        self
    }

    pub fn finish(self, dispatch: &Dispatch) -> Profile {
        let program = dispatch.program;
        let ran = program.steps.iter().zip(self.counts).zip(self.banks).filter(|((_, counts), _)| counts.executed != 0);
        let instructions = ran.map(|((step, counts), banks)| {
            let text = program.text(step);
            let measured = step.instruction.as_ref().is_some_and(|it| MEASURED.contains(&it.name()));
            InstructionProfile {
                address: step.address,
                kind: InstructionKind::of(&text),
                source: program.image.lines.at(step.address),
                phases_assumed: banks.is_some_and(|banks| banks.assumed || !measured),
                text,
                counts,
            }
        });
        let named = |buffer: BufferProfile| {
            let argument = dispatch.argument_within(buffer.address, buffer.bytes).map(|(name, _)| name);
            BufferProfile { argument, ..buffer }
        };
        Profile {
            instructions: instructions.collect(),
            buffers: self.buffers.into_values().map(named).collect(),
            line_bytes: self.chip.isa().cache_line_bytes as u32,
        }
    }
}
