//! The checker: finds what would go wrong on a GPU even though it went right in the order that the emulator chose.

mod flow;
mod global;
mod handover;
mod lanes;
mod lds;
mod log;
mod masks;
mod pairs;
mod partial_wave;
mod registers;
mod segments;
mod taint;
mod touch;
mod transfer;
mod unwritten;
mod wait_states;
mod waits;

pub(crate) use global::GlobalHistory;
pub(crate) use log::{Actor, Log};
pub(crate) use registers::RegisterSet;
pub(crate) use wait_states::{Suspect, is_packed_f32, matrix_passes};

use crate::FindingKind;
use crate::decode::Instruction;
use crate::exec::{Action, Current, Data, Fault, Machine, Run, State, Wave};
use crate::launch::Dispatch;
use handover::{Fence, Moment, invalidates_own_cache};
use lanes::LaneHistory;
use lds::LdsHistory;
use masks::Masks;
use pairs::Pair;
use std::sync::{Mutex, MutexGuard, PoisonError};
use taint::Taints;
use unwritten::Unwritten;
use wait_states::WaitStates;
use waits::{Queue, Waits};

/// Only a caller's callback can panic, and none runs under a lock.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Checks the workgroups that one host thread runs.
pub(crate) struct Checker<'a> {
    dispatch: &'a Dispatch<'a>,
    global: &'a GlobalHistory,
    log: &'a Log<'a>,
    registers: &'a [RegisterSet],
    workgroup: u64,
    now: Moment,
    waits: Vec<Waits>,
    wait_states: WaitStates<'a>,
    taints: Vec<Taints>,
    lanes: Vec<LaneHistory>,
    /// Empty for wavetile's kernels, in which only a branch turns lanes off.
    masks: Vec<Masks>,
    previous_steps: Vec<usize>,
    /// The number in its queue of each wave's last store that a wait releases, until one covers it.
    last_stores: Vec<Option<u64>>,
    /// Which waves are between the halves of gfx12's barrier.
    has_signalled: Vec<bool>,
    /// `None` unless the workgroup is on a pair of compute units.
    pair: Option<Pair>,
    lds: LdsHistory,
    unwritten: Unwritten,
    runs: Vec<Run>,
    /// What the current store overwrites.
    before: Data,
}

impl<'a> Checker<'a> {
    pub fn new(dispatch: &'a Dispatch<'a>, global: &'a GlobalHistory, log: &'a Log<'a>) -> Checker<'a> {
        let waves = dispatch.waves();
        Checker {
            dispatch,
            global,
            log,
            registers: RegisterSet::of_steps(dispatch.program),
            workgroup: 0,
            now: Moment { workgroup: 0, wave: 0, time: 0, last_barrier: 0 },
            waits: (0..waves).map(|_| Waits::new(dispatch.kernel.chip())).collect(),
            wait_states: WaitStates::new(dispatch.program, waves),
            taints: (0..waves).map(|_| Taints::new()).collect(),
            lanes: (0..waves).map(|_| LaneHistory::default()).collect(),
            masks: vec![Masks::default(); if dispatch.program.image.is_wavetiles() { 0 } else { waves }],
            previous_steps: vec![0; waves],
            last_stores: vec![None; waves],
            has_signalled: vec![false; waves],
            pair: None,
            lds: LdsHistory::new(dispatch.lds_bytes, waves),
            unwritten: Unwritten::new(dispatch.lds_bytes, dispatch.scratch_bytes, waves),
            runs: Vec::new(),
            before: [[0; 4]; 64],
        }
    }

    /// The workgroup before it, if there was one, has ended.
    pub fn start(&mut self, workgroup: u64) {
        self.workgroup = workgroup;
        self.now = Moment { workgroup: workgroup as u32, wave: 0, time: 0, last_barrier: 0 };
        self.taints.fill_with(Taints::new);
        self.masks.fill(Masks::default());
        self.pair = self.dispatch.is_on_pairs().then(|| Pair::new(self.waits.len()));
        self.unwritten.start_workgroup();
        self.wait_states.start_workgroup();
    }

    pub fn step(&mut self, machine: &mut Machine, current: Current, wave: &mut Wave) -> Result<(), Box<Fault>> {
        let (Current { index, step, instruction }, exec) = (current, wave.exec());
        let actor = Actor { workgroup: self.workgroup, wave: wave.number, lane: None, step: index };
        self.wait_states.step(step, actor, self.log);
        if instruction.modifiers.op_sel == 0b010 {
            self.inspect_selects(instruction, actor.among(exec));
        }
        if exec != wave.all_lanes && exec != 0 && self.dispatch.lanes(wave.number) & !exec != 0 {
            self.inspect_partial_wave(current, wave, self.dispatch.lanes(wave.number) & !exec, actor);
        }
        if let Some(masks) = self.masks.get_mut(wave.number) {
            masks.follow(current);
        }
        let previous = std::mem::replace(&mut self.previous_steps[wave.number], index);
        if step.follows_wave_barrier && exec != 0 {
            // A jump may land on either side of it.
            if previous + 1 == index {
                self.inspect_lanes_at_barrier(actor, exec);
            }
            self.lanes[wave.number].pass_barrier();
        }
        if step.exchanges {
            self.lanes[wave.number].exchange();
        }
        let waits = &mut self.waits[wave.number];
        let (chip, queue) = (self.dispatch.kernel.chip(), Queue::of(instruction));
        // Register indexing makes an instruction of its own, whose operands are not the step's.
        let as_decoded = step.instruction.as_ref().is_some_and(|decoded| std::ptr::eq(decoded, instruction));
        if !as_decoded || waits.busy.meets(&self.registers[index]) {
            waits.inspect(current, queue, actor.among(exec), self.dispatch.program, self.log);
        }
        match (&step.action, queue) {
            (Action::Memory(op), Some(queue)) => {
                let actor = if op.is_scalar() { actor } else { actor.among(exec) };
                return self.transfer(machine, current, (op, queue), wave, actor);
            }
            (_, Some(queue)) => {
                waits.issue(queue, index, exec, registers::of(&instruction.dst));
                self.pass_fence(current, wave.number);
            }
            (Action::Nothing, None) if instruction.opcode.encoding.is_vector() => self.pass_fence(current, wave.number),
            (Action::Wait | Action::End, _) => {
                waits.wait(instruction);
                let stores = Queue::of_stores(chip);
                if self.last_stores[wave.number].take_if(|last| waits.has_finished(stores, *last)).is_some() {
                    self.fence(Fence::Release, wave.number);
                }
                self.has_signalled[wave.number] &= matches!(step.action, Action::Wait);
                self.settle(wave.number);
            }
            (Action::Signal, _) => {
                self.arrive(wave.number);
                self.has_signalled[wave.number] = true;
            }
            (Action::Barrier, _) => {
                if !std::mem::take(&mut self.has_signalled[wave.number]) {
                    self.arrive(wave.number);
                }
                self.inspect_lanes_at_barrier(actor, exec);
            }
            (Action::Wmma(op), _) => {
                if let Some(lane) = op.unrepeated_lane(instruction, wave) {
                    self.report_unrepeated(lane, actor);
                }
            }
            _ => {}
        }
        match &mut self.taints[wave.number] {
            taints if taints.is_empty() => machine.execute(current, wave),
            taints => taints.execute(machine, current, wave, actor.among(exec), self.log),
        }
    }

    pub fn skip(&mut self, step: usize, wave: &Wave) {
        self.wait_states.skip(Actor { workgroup: self.workgroup, wave: wave.number, lane: None, step }, self.log);
    }

    /// Forgets a wave's LDS accesses that have finished, unless that was after it told the other waves to go on.
    fn settle(&mut self, wave: usize) {
        if !self.has_signalled[wave] {
            self.lds.settle(wave, &self.waits[wave]);
        }
    }

    /// The wave tells the others that it has reached a barrier.
    fn arrive(&mut self, wave: usize) {
        self.settle(wave);
        if let Some(pair) = &mut self.pair {
            pair.arrive(wave, self.now.time, &self.waits[wave]);
        }
    }

    fn pass_fence(&mut self, Current { index, step, .. }: Current, wave: usize) {
        if let Some(pair) = self.pair.as_mut().filter(|_| invalidates_own_cache(step)) {
            pair.invalidate(wave);
        }
        if let Some(fence) = Fence::at(index, self.dispatch.program) {
            self.lanes[wave].pass_barrier();
            self.fence(fence, wave);
        }
    }

    fn fence(&mut self, fence: Fence, wave: usize) {
        self.now.wave = wave as u8;
        self.global.fence(fence, &mut self.now);
    }

    /// The instruction has `op_sel:[0,1,0]`.
    fn inspect_selects(&self, instruction: &Instruction, actor: Actor) {
        let chip = self.dispatch.program.image.chip;
        if chip.isa().has_packed_fma_erratum && instruction.name() == "v_pk_fma_f32" {
            self.log.report(FindingKind::Erratum, None, &[("reached", actor)], || {
                format!("{chip} at times drops the low product of this form; turn off LLVM's feature packed-fp32-ops")
            });
        }
    }

    fn inspect_lanes_at_barrier(&self, actor: Actor, exec: u64) {
        let absent = self.dispatch.lanes(actor.wave) & !exec;
        if absent != 0 && self.masks.get(actor.wave).is_none_or(|masks| masks.has_branched()) {
            let sides = [("reached", actor.among(exec)), ("skipped", actor.among(absent))];
            self.log.report(FindingKind::BarrierMismatch, None, &sides, || {
                format!("this barrier is skipped by {} of the wave's lanes", absent.count_ones())
            });
        }
    }

    /// Every wave has reached a barrier or ended.
    pub fn synchronise(&mut self, waves: &[Box<Wave>]) {
        let first = |state: State| {
            let wave = waves.iter().find(|wave| wave.state == state)?;
            let actor = Actor { workgroup: self.workgroup, wave: wave.number, lane: None, step: wave.next - 1 };
            Some(actor.among(self.dispatch.lanes(wave.number)))
        };
        if let (Some(waiting), Some(ended)) = (first(State::AtBarrier), first(State::Ended)) {
            self.log.report(FindingKind::BarrierMismatch, None, &[("barrier", waiting), ("end", ended)], || {
                "one wave waits at a barrier, and another ends without reaching one".into()
            });
        }
        self.now.time = self.now.time.saturating_add(1);
        self.now.last_barrier = self.now.time;
        self.lds.open_barrier();
        self.pair.iter_mut().for_each(Pair::open_barrier);
        self.lanes.iter_mut().for_each(LaneHistory::pass_barrier);
    }
}
