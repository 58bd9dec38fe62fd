//! One wave's memory instructions in flight, and what `s_waitcnt` proves about them.
//!
//! The emulator finishes every access at once. Here an access is finished only when no GPU could still be working on it.

use super::{Actor, Log, RegisterSet, registers};
use crate::chip::Family;
use crate::decode::{Encoding, Instruction};
use crate::exec::{Action, Current, Program};
use crate::{Chip, FindingKind};
use std::collections::VecDeque;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Queue {
    /// Counted by `vmcnt` or `loadcnt`, and finished in order.
    Vector,
    /// Counted by `lgkmcnt` or `dscnt`, and finished in order.
    Lds,
    /// Counted by `lgkmcnt` too or by `kmcnt`, but finished in any order, so only a count of zero proves anything.
    Scalar,
    /// RDNA's stores and the atomics that return nothing, counted by `vscnt` or `storecnt`.
    Stores,
}

impl Queue {
    const ALL: [Queue; 4] = [Queue::Vector, Queue::Lds, Queue::Scalar, Queue::Stores];

    #[inline(always)]
    pub fn of(instruction: &Instruction) -> Option<Queue> {
        use Encoding::*;
        let opcode = instruction.opcode;
        match opcode.encoding {
            Ds => Some(Queue::Lds),
            Smem => Some(Queue::Scalar),
            Sop1 if opcode.is_rdna && opcode.name.starts_with("s_sendmsg_rtn") => Some(Queue::Scalar),
            Flat | Global | Scratch | Mubuf | Mtbuf => match opcode.name {
                _ if !opcode.is_rdna || instruction.dst.exists() => Some(Queue::Vector),
                "global_inv" => Some(Queue::Vector),
                "buffer_gl0_inv" | "buffer_gl1_inv" => None,
                _ => Some(Queue::Stores),
            },
            _ => None,
        }
    }

    pub fn of_stores(chip: Chip) -> Queue {
        if chip.is_rdna() { Queue::Stores } else { Queue::Vector }
    }

    /// A wave stalls rather than let a counter overflow. Scalar loads are bounded only to bound our own memory.
    fn capacity(self, chip: Chip) -> usize {
        match self {
            Queue::Lds if !chip.is_rdna() => 15,
            Queue::Vector | Queue::Lds | Queue::Stores => 63,
            Queue::Scalar => 256,
        }
    }

    /// The instruction that leaves `count` in flight.
    pub fn wait_text(self, count: usize, chip: Chip) -> String {
        match (self, chip.family()) {
            (Queue::Vector, Family::Gfx12) => format!("s_wait_loadcnt {count}"),
            (Queue::Lds, Family::Gfx12) => format!("s_wait_dscnt {count}"),
            (Queue::Scalar, Family::Gfx12) => format!("s_wait_kmcnt {count}"),
            (Queue::Stores, Family::Gfx12) => format!("s_wait_storecnt {count}"),
            (Queue::Vector, _) => format!("s_waitcnt vmcnt({count})"),
            (Queue::Lds | Queue::Scalar, _) => format!("s_waitcnt lgkmcnt({count})"),
            (Queue::Stores, _) => format!("s_waitcnt_vscnt null, {count}"),
        }
    }
}

struct Flight {
    step: usize,
    lanes: u64,
    results: Range<usize>,
}

pub(super) struct Waits {
    chip: Chip,
    queues: [VecDeque<Flight>; 4],
    finished: [u64; 4],
    /// How many loads in flight will write each register.
    awaited: [u16; registers::COUNT],
    /// Those for which that is any.
    pub busy: RegisterSet,
}

impl Waits {
    pub fn new(chip: Chip) -> Waits {
        Waits {
            chip,
            queues: Default::default(),
            finished: [0; 4],
            awaited: [0; registers::COUNT],
            busy: RegisterSet::default(),
        }
    }

    /// Returns the instruction's number in its queue.
    pub fn issue(&mut self, queue: Queue, step: usize, lanes: u64, results: Range<usize>) -> u64 {
        self.leave(queue, queue.capacity(self.chip) - 1);
        for register in results.clone() {
            self.awaited[register] += 1;
            self.busy.set(register, true);
        }
        self.queues[queue as usize].push_back(Flight { step, lanes, results });
        self.finished[queue as usize] + self.queues[queue as usize].len() as u64 - 1
    }

    pub fn has_finished(&self, queue: Queue, number: u64) -> bool {
        number < self.finished[queue as usize]
    }

    /// Runs a wait, or the end of the program, which waits for everything.
    pub fn wait(&mut self, instruction: &Instruction) {
        use Queue::*;
        let (count, [vmcnt, _, lgkmcnt]) = (instruction.immediate as u32 & 0xffff, instruction.wait_counts());
        let (first, second) = (count >> 8 & 63, count & 63);
        let limits: &[(Queue, u32)] = match instruction.name() {
            // gfx12 keeps this name for `s_wait_idle`, and ignores the operand.
            "s_waitcnt" if self.chip.family() == Family::Gfx12 => &Queue::ALL.map(|queue| (queue, 0)),
            "s_waitcnt" => &[(Vector, vmcnt), (Lds, lgkmcnt), (Scalar, lgkmcnt)],
            "s_waitcnt_vmcnt" | "s_wait_loadcnt" => &[(Vector, count)],
            "s_waitcnt_vscnt" | "s_wait_storecnt" => &[(Stores, count)],
            "s_waitcnt_lgkmcnt" => &[(Lds, count), (Scalar, count)],
            "s_wait_dscnt" => &[(Lds, count)],
            "s_wait_kmcnt" => &[(Scalar, count)],
            "s_wait_loadcnt_dscnt" => &[(Vector, first), (Lds, second)],
            "s_wait_storecnt_dscnt" => &[(Stores, first), (Lds, second)],
            "s_wait_idle" | "s_endpgm" => &Queue::ALL.map(|queue| (queue, 0)),
            // The other counters are for graphics.
            _ => &[],
        };
        for &(queue, count) in limits.iter().filter(|&&(queue, count)| queue != Scalar || count == 0) {
            self.leave(queue, count as usize);
        }
    }

    fn leave(&mut self, queue: Queue, count: usize) {
        let flights = &mut self.queues[queue as usize];
        while let Some(flight) = (flights.len() > count).then(|| flights.pop_front()).flatten() {
            for register in flight.results {
                self.awaited[register] -= 1;
                self.busy.set(register, self.awaited[register] != 0);
            }
            self.finished[queue as usize] += 1;
        }
    }

    /// Reports the registers of an instruction that a load has yet to write. `joins` is its own queue, if it has one.
    #[cold]
    pub fn inspect(&self, current: Current, joins: Option<Queue>, actor: Actor, program: &Program, log: &Log) {
        let is_gfx12 = self.chip.family() == Family::Gfx12;
        // Loads of a queue land in order, but gfx12 may write the registers of those from global memory in any.
        let in_order = joins.filter(|&queue| queue == Queue::Lds || queue == Queue::Vector && !is_gfx12);
        // A load of half a register disturbs the other half for all but another load (llvm/llvm-project#194477).
        let is_other_half = |load: &Flight, queue: Queue, register: usize| {
            let halves = [&program.steps[load.step], current.step].map(|step| match &step.action {
                Action::Memory(op) => op.half(),
                _ => None,
            });
            let is_result = registers::of(&current.instruction.dst).contains(&register);
            let is_address = registers::of(&current.instruction.src[0]).contains(&register);
            joins == Some(queue) && is_result && !is_address && matches!(halves, [Some(a), Some(b)] if a != b)
        };
        let (read, written) = (registers::read(current), registers::written(current.instruction));
        for (role, registers, exempt) in [("read", &read[..], None), ("overwritten", &written[..], in_order)] {
            let awaited = registers.iter().flat_map(Range::clone).filter(|&register| self.awaited[register] != 0);
            for queue in Queue::ALL.into_iter().filter(|&queue| Some(queue) != exempt) {
                let found = awaited.clone().find_map(|register| {
                    let mut flights = self.queues[queue as usize].iter().rev().enumerate();
                    Some((
                        register,
                        flights
                            .find(|(_, it)| it.results.contains(&register) && !is_other_half(it, queue, register))?,
                    ))
                });
                let Some((register, (later, load))) = found else { continue };
                let sides = [(role, actor), ("loaded", Actor { step: load.step, ..actor }.among(load.lanes))];
                log.report(FindingKind::MissingWait, None, &sides, || {
                    let source = if queue == Queue::Lds { "LDS" } else { "global memory" };
                    let wait = queue.wait_text(if queue == Queue::Scalar { 0 } else { later }, self.chip);
                    let name = registers::name(register, self.chip);
                    format!("{name} is {role} while its load from {source} is in flight; it needs {wait} first")
                });
            }
        }
    }
}
