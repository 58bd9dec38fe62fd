//! One wave's memory instructions in flight, and what `s_waitcnt` proves about them.
//!
//! The emulator finishes every access at once. Here an access is finished only when no GPU could still be working on it.

use super::{Actor, Log, RegisterSet, registers};
use crate::FindingKind;
use crate::exec::Current;
use std::collections::VecDeque;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Queue {
    /// Counted by `vmcnt`, and finished in order.
    Vector,
    /// Counted by `lgkmcnt`, and finished in order.
    Lds,
    /// Counted by `lgkmcnt` too, but finished in any order, so only a count of zero proves anything.
    Scalar,
}

impl Queue {
    const ALL: [Queue; 3] = [Queue::Vector, Queue::Lds, Queue::Scalar];

    /// A wave stalls rather than let a counter overflow. Scalar loads are bounded only to bound our own memory.
    fn capacity(self) -> usize {
        match self {
            Queue::Vector => 63,
            Queue::Lds => 15,
            Queue::Scalar => 256,
        }
    }
}

struct Flight {
    step: usize,
    lanes: u64,
    results: Range<usize>,
}

pub(super) struct Waits {
    queues: [VecDeque<Flight>; 3],
    finished: [u64; 3],
    /// How many loads in flight will write each register.
    awaited: [u16; registers::COUNT],
    /// Those for which that is any.
    pub busy: RegisterSet,
}

impl Waits {
    pub fn new() -> Waits {
        Waits {
            queues: Default::default(),
            finished: [0; 3],
            awaited: [0; registers::COUNT],
            busy: RegisterSet::default(),
        }
    }

    /// Returns the instruction's number in its queue.
    pub fn issue(&mut self, queue: Queue, step: usize, lanes: u64, results: Range<usize>) -> u64 {
        self.leave(queue, queue.capacity() - 1);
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

    pub fn wait(&mut self, vmcnt: u32, lgkmcnt: u32) {
        self.leave(Queue::Vector, vmcnt as usize);
        self.leave(Queue::Lds, lgkmcnt as usize);
        if lgkmcnt == 0 {
            self.leave(Queue::Scalar, 0);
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
    pub fn inspect(&self, current: Current, joins: Option<Queue>, actor: Actor, log: &Log) {
        let first_awaited = |mut range: Range<usize>| range.find(|&register| self.awaited[register] != 0);
        if let Some(register) = registers::read(current).into_iter().find_map(first_awaited) {
            self.report(register, "read", None, actor, log);
        }
        if let Some(register) = registers::written(current.instruction).into_iter().find_map(first_awaited) {
            self.report(register, "overwritten", joins.filter(|&queue| queue != Queue::Scalar), actor, log);
        }
    }

    /// Loads in the queue `in_order` are no danger: they land before the instruction's own does.
    fn report(&self, register: usize, role: &'static str, in_order: Option<Queue>, actor: Actor, log: &Log) {
        for queue in Queue::ALL.into_iter().filter(|&queue| Some(queue) != in_order) {
            let mut flights = self.queues[queue as usize].iter().rev().enumerate();
            let Some((later, load)) = flights.find(|(_, flight)| flight.results.contains(&register)) else { continue };
            let sides = [(role, actor), ("loaded", Actor { step: load.step, ..actor }.among(load.lanes))];
            log.report(FindingKind::MissingWait, None, &sides, || {
                let (source, wait) = match queue {
                    Queue::Vector => ("global memory", format!("vmcnt({later})")),
                    Queue::Lds => ("LDS", format!("lgkmcnt({later})")),
                    Queue::Scalar => ("global memory", "lgkmcnt(0)".into()),
                };
                let name = registers::name(register);
                format!("{name} is {role} while its load from {source} is in flight; it needs s_waitcnt {wait} first")
            });
        }
    }
}
