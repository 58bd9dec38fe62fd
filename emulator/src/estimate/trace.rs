//! Runs one workgroup for its path and its addresses. It multiplies no matrices and makes no plain vector stores.

use super::buffers::Buffers;
use super::constants::{L1_BYTES, L1_BYTES_A_CYCLE, LINE_BYTES, SECTOR_BYTES};
use super::loops::{History, comparison};
use super::op::{Op, Timed};
use crate::check::{Actor, Log};
use crate::exec::{Access, Action, Current, Direction, Fault, GARBAGE, GlobalMemory, Machine, Observer, Run};
use crate::exec::{MemoryOp, State, Wave};
use crate::launch::Dispatch;
use crate::{Banks, Finding, FindingKind, Memory, Space};
use std::collections::{HashMap, HashSet};

/// The most instructions that one workgroup may run outside the passes that are skipped.
const MOST_INSTRUCTIONS: u64 = 4_000_000;
/// The loads that each wave makes in a glance.
const GLANCE_LOADS: u32 = 48;
const GLANCE_INSTRUCTIONS: u64 = 20_000;

/// One instruction of one wave.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Event {
    pub step: u32,
    /// How many runs of it this stands for.
    pub weight: f32,
    /// What passes between L2 and L1 or the scalar cache.
    pub bytes: u16,
    pub l1_cycles: u8,
    pub lds_cycles: u16,
    /// Its index in [`Buffers`].
    pub buffer: u8,
    /// A scalar access misses in L2 too, since its wave has read no part of that line.
    pub is_new_line: bool,
}

/// One workgroup's events, by wave.
pub(super) struct Trace {
    pub waves: Vec<Vec<Event>>,
    /// An atomic gave it a value, so its path may depend on which workgroups came before it.
    pub takes_a_ticket: bool,
}

impl Trace {
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.waves.iter().flatten()
    }

    pub fn len(&self) -> usize {
        self.waves.iter().map(Vec::len).sum()
    }

    /// The instructions that it stands for.
    pub fn work(&self) -> f64 {
        self.events().map(|event| f64::from(event.weight)).sum()
    }
}

pub(super) struct Tracer<'a> {
    dispatch: &'a Dispatch<'a>,
    log: Log<'a>,
    limit: u64,
    machine: Box<Machine<'a>>,
    waves: Vec<Box<Wave>>,
    recorder: Recorder<'a>,
    /// How many have been run so far.
    pub instructions: u64,
}

struct Recorder<'a> {
    timed: &'a [Timed],
    /// By step.
    comparisons: Vec<Option<bool>>,
    buffers: Buffers,
    /// By wave and step, with the lanes that they were counted for: a loop's conflicts are the same in every pass.
    lds_cycles: Vec<(u64, u16)>,
    runs: Vec<Run>,
    workgroup: Workgroup,
}

#[derive(Default)]
struct Workgroup {
    histories: Vec<History>,
    /// Each line that it has loaded, and the number of the fill that last brought it into L1.
    lines: HashMap<u64, u64>,
    fills: u64,
    /// By wave, since all that want a sector wait for its one miss.
    scalar_sectors: HashSet<(usize, u64)>,
    /// In a glance, the loads that each wave has yet to make.
    loads_left: Option<Vec<u32>>,
    takes_a_ticket: bool,
}

impl<'a> Tracer<'a> {
    pub fn new(memory: &'a Memory, dispatch: &'a Dispatch<'a>, timed: &'a [Timed], limit: u64) -> Tracer<'a> {
        let (program, global) = (dispatch.program, GlobalMemory::new(memory, &dispatch.regions, false));
        let mut waves: Vec<_> = (0..dispatch.waves()).map(|_| Wave::new()).collect();
        waves.iter_mut().enumerate().for_each(|(number, wave)| wave.number = number);
        let recorder = Recorder {
            timed,
            comparisons: program.steps.iter().map(|step| step.instruction.as_ref().and_then(comparison)).collect(),
            buffers: Buffers::default(),
            lds_cycles: vec![(0, 0); waves.len() * timed.len()],
            runs: Vec::new(),
            workgroup: Workgroup::default(),
        };
        let (machine, log) = (Machine::new(program, global, dispatch.lds_bytes), Log::new(memory, dispatch));
        Tracer { dispatch, log, limit: limit.min(MOST_INSTRUCTIONS), machine, waves, recorder, instructions: 0 }
    }

    pub fn trace(&mut self, workgroup: u64) -> Result<Trace, Vec<Finding>> {
        if let Err((fault, wave, step)) = self.run(workgroup, None, self.limit) {
            let actor = Actor { workgroup, wave, lane: fault.lane, step };
            self.log.report(fault.kind, fault.place, &[("reached", actor)], || fault.message);
            return Err(self.log.findings());
        }
        let Workgroup { histories, takes_a_ticket, .. } = std::mem::take(&mut self.recorder.workgroup);
        Ok(Trace { waves: histories.into_iter().map(|it| it.events).collect(), takes_a_ticket })
    }

    /// The lines that a workgroup loads first.
    pub fn glance(&mut self, workgroup: u64) -> impl Iterator<Item = u64> + use<> {
        // Waves that are cut short may leave the others with garbage, so a fault only ends the glance.
        let _ = self.run(workgroup, Some(GLANCE_LOADS), GLANCE_INSTRUCTIONS * self.waves.len() as u64);
        std::mem::take(&mut self.recorder.workgroup).lines.into_keys()
    }

    pub fn into_buffers(self) -> Buffers {
        self.recorder.buffers
    }

    fn run(&mut self, workgroup: u64, loads: Option<u32>, limit: u64) -> Result<(), (Box<Fault>, usize, usize)> {
        let Tracer { dispatch, machine, waves, recorder, .. } = self;
        machine.lds.fill(GARBAGE);
        (machine.instructions, machine.accesses) = (0, 0);
        for wave in waves.iter_mut() {
            dispatch.start(wave, workgroup);
            // Preloading earns nothing, so a kernel that asks for it runs its prologue for firmware that cannot.
            wave.next = dispatch.preload_prologue().start;
        }
        let histories = waves.iter().map(|_| History::default()).collect();
        let loads_left = loads.map(|loads| vec![loads; waves.len()]);
        recorder.workgroup = Workgroup { histories, loads_left, ..Workgroup::default() };
        let mut ended = Ok(false);
        while matches!(ended, Ok(false)) {
            ended = machine.round(waves, limit, recorder);
        }
        self.instructions += machine.instructions;
        ended.map(drop)
    }
}

impl Observer for Recorder<'_> {
    fn step(&mut self, machine: &mut Machine, current: Current, wave: &mut Wave) -> Result<(), Box<Fault>> {
        let Current { index, step, instruction } = current;
        let mut event = Event { step: index as u32, weight: 1.0, ..Event::default() };
        let history = &mut self.workgroup.histories[wave.number];
        if let Some(unsigned) = self.comparisons[index] {
            history.compare(instruction, unsigned, wave);
        }
        match &step.action {
            Action::Matrix(_) => {
                let first = instruction.dst.vector_index().unwrap_or(0);
                wave.vgprs[first..][..instruction.dst.ty.dwords.into()].fill([0; 64]);
            }
            Action::Memory(op) => self.access(op, machine, current, wave, &mut event)?,
            Action::Branch(condition, Some(target)) if history.overruled.take_if(|it| *it == index).is_some() => {
                wave.next = if condition.holds(wave) { index + 1 } else { *target };
            }
            Action::Trace => {}
            _ => machine.execute(current, wave)?,
        }
        let history = &mut self.workgroup.histories[wave.number];
        history.events.push(event);
        if wave.next <= index && matches!(step.action, Action::Branch(..)) {
            history.repeat(current, wave, machine.program);
            machine.instructions += std::mem::take(&mut history.effort);
        }
        Ok(())
    }

    fn synchronise(&mut self, _: &[Box<Wave>]) {}
}

impl Recorder<'_> {
    fn access(
        &mut self,
        op: &MemoryOp,
        machine: &mut Machine,
        Current { index, instruction, .. }: Current,
        wave: &mut Wave,
        event: &mut Event,
    ) -> Result<(), Box<Fault>> {
        let kind = self.timed[index].op;
        op.prepare(instruction, wave, &mut machine.transfer)?;
        let known = &mut self.lds_cycles[wave.number * self.timed.len() + index];
        if known.0 != wave.exec() {
            let cycles = |access: &Access| {
                let writes = !matches!(access.direction, Direction::Read);
                Banks::new(machine.program.image.chip, writes, access.width.into()).cycles(access).0 as u16
            };
            *known =
                (wave.exec(), machine.transfer.accesses().iter().filter(|it| it.space == Space::Lds).map(cycles).sum());
        }
        event.lds_cycles = known.1;
        let mut is_plain_store = kind == Op::Store;
        for access in machine.transfer.accesses() {
            let asked = u64::from(access.lanes.count_ones()) * u64::from(access.width);
            is_plain_store &= access.space == Space::Global;
            match access.space {
                Space::Global => self.count(access, kind, wave.number, &mut machine.global, event),
                // The lanes' scratch is interleaved, and stays in L2.
                Space::Scratch => event.bytes = asked as u16,
                Space::Lds => continue,
            }
            event.l1_cycles = event.l1_cycles.max(asked.div_ceil(L1_BYTES_A_CYCLE) as u8);
        }
        self.workgroup.takes_a_ticket |=
            matches!(op.direction, Direction::Atomic(_)) && instruction.dst.exists() && !matches!(kind, Op::Lds(_));
        if let Some(left) = self.workgroup.loads_left.as_mut().filter(|_| kind == Op::Load) {
            left[wave.number] -= 1;
            if left[wave.number] == 0 {
                wave.state = State::Ended;
            }
        }
        // A store costs the host a page. One that strays is still carried out, for its fault.
        let is_inside = |access| machine.global.visit(access, |_, _, _, _| Some(())).is_ok();
        if is_plain_store && machine.transfer.accesses().iter().all(is_inside) {
            return Ok(());
        }
        // An address that does not move evenly may be wrong after a skip.
        let is_excused = self.workgroup.histories[wave.number].has_skipped;
        machine.complete(op, instruction, wave).or_else(|fault| match fault.kind {
            FindingKind::OutOfBounds if is_excused => Ok(()),
            _ => Err(fault),
        })
    }

    fn count(&mut self, access: &Access, kind: Op, wave: usize, global: &mut GlobalMemory, event: &mut Event) {
        access.runs(&mut self.runs);
        self.runs.sort_unstable();
        let (Some(first), Some(last)) = (self.runs.first(), self.runs.last()) else { return };
        event.buffer = self.buffers.touch(first.start..last.end, global);
        let unit = if kind == Op::Load { LINE_BYTES } else { SECTOR_BYTES };
        let (Workgroup { lines, fills, scalar_sectors, .. }, mut next) = (&mut self.workgroup, 0);
        for run in &self.runs {
            for piece in (run.start / unit).max(next)..run.end.div_ceil(unit) {
                let misses = match kind {
                    Op::ScalarMemory => {
                        let misses =
                            scalar_sectors.insert((wave, piece)) || !matches!(access.direction, Direction::Read);
                        event.is_new_line |= misses && !scalar_sectors.contains(&(wave, piece ^ 1));
                        misses
                    }
                    Op::Load if lines.get(&piece).is_some_and(|fill| *fills - fill < L1_BYTES / LINE_BYTES) => false,
                    Op::Load => {
                        *fills += 1;
                        lines.insert(piece, *fills);
                        true
                    }
                    _ => true,
                };
                event.bytes += u16::from(misses) * unit as u16;
                event.l1_cycles += 1;
            }
            next = next.max(run.end.div_ceil(unit));
        }
    }
}
