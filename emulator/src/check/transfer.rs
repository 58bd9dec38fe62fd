//! Runs a memory instruction, and shows it to each part of the checker.

use super::handover::{Fence, passes_caches};
use super::touch::{self, Performed, Touch};
use super::waits::Queue;
use super::{Actor, Checker, registers, unwritten};
use crate::Space;
use crate::decode::Encoding;
use crate::exec::{Access, Current, Data, Direction, Fault, Machine, MemoryOp, Run, Wave};
use crate::memory::map;

impl Checker<'_> {
    #[inline(never)]
    pub(super) fn transfer(
        &mut self,
        machine: &mut Machine,
        current: Current,
        (op, queue): (&MemoryOp, Queue),
        wave: &mut Wave,
        actor: Actor,
    ) -> Result<(), Box<Fault>> {
        let (instruction, exec, program) = (current.instruction, wave.exec(), self.dispatch.program);
        op.prepare(instruction, wave, &mut machine.transfer)?;
        let in_global = machine.transfer.accesses().iter().find(|access| access.space == Space::Global);
        let in_global = in_global.map(|access| Touch::of(access, current, program, &machine.transfer.data));
        let _turn = in_global.and_then(|touch| self.global.take_turn(touch));
        self.save_overwritten(machine);
        let outcome = machine.complete(op, instruction, wave);

        // A load from an uninitialised address that succeeds is no fault yet: its result may be dropped.
        let wild = unwritten::wild_lanes(current, op, &self.taints[actor.wave], exec);
        let is_load = matches!(op.direction, Direction::Read);
        if let Some((lanes, origin)) = wild.filter(|_| outcome.is_err() || !is_load) {
            origin.report("decide an address", actor.among(lanes), self.log);
        }
        outcome?;

        let accesses = machine.transfer.accesses();
        let [in_lds, elsewhere] = self.issue(current, queue, accesses, actor, exec);
        self.unwritten.begin(current, op, &self.taints[actor.wave]);
        for access in accesses {
            access.runs(&mut self.runs);
            self.unwritten.follow(access, &self.runs, &mut machine.global, actor, self.log);
            if let Some((lanes, origin)) = wild.filter(|_| is_load) {
                self.unwritten.spoil(lanes, origin);
            }
            let touch = in_global.filter(|_| access.space == Space::Global);
            let touch = touch.unwrap_or_else(|| Touch::of(access, current, program, &machine.transfer.data));
            let flight = if access.space == Space::Lds { in_lds } else { elsewhere };
            self.look_for_races(access, (touch, &machine.transfer.data), flight, actor, (current, exec));
        }
        self.unwritten.finish(instruction, op, &mut self.taints[actor.wave], exec);
        Ok(())
    }

    fn save_overwritten(&mut self, machine: &mut Machine) {
        for store in machine.transfer.accesses().iter().filter(|access| matches!(access.direction, Direction::Write)) {
            let peek = Access { direction: Direction::Read, ..store.clone() };
            // If this fails, so does the store.
            let _ = match store.space {
                Space::Global => machine.global.perform(&peek, &mut self.before),
                Space::Lds => peek.perform_on(&mut machine.lds, &mut self.before),
                Space::Scratch => Ok(()),
            };
        }
    }

    /// Puts the instruction in flight. Returns the queue and the number by which it finishes in LDS, and elsewhere.
    fn issue(
        &mut self,
        current: Current,
        queue: Queue,
        accesses: &[Access],
        actor: Actor,
        exec: u64,
    ) -> [(Queue, u64); 2] {
        let (waits, opcode) = (&mut self.waits[actor.wave], current.instruction.opcode);
        let mut issue = |queue, has_results: bool| {
            let results = if has_results { registers::of(&current.instruction.dst) } else { 0..0 };
            (queue, waits.issue(queue, current.index, exec, results))
        };
        if opcode.encoding != Encoding::Flat || current.instruction.flags.lds {
            return [issue(queue, true); 2];
        }
        // A flat access is counted by the memory that it turns out to touch, which may be both kinds. On RDNA it takes
        // its place in the other counter too, where it has nothing to wait for.
        let touched = |in_lds: bool| accesses.iter().any(|it| it.lanes != 0 && (it.space == Space::Lds) == in_lds);
        match (touched(true), touched(false)) {
            (false, _) if !opcode.is_rdna => [issue(queue, true); 2],
            (true, false) if !opcode.is_rdna => [issue(Queue::Lds, true); 2],
            (in_lds, elsewhere) => [issue(Queue::Lds, in_lds), issue(queue, elsewhere || !in_lds)],
        }
    }

    /// `self.runs` are the access's.
    fn look_for_races(
        &mut self,
        access: &Access,
        (touch, after): (Touch, &Data),
        flight: (Queue, u64),
        actor: Actor,
        (current, exec): (Current, u64),
    ) {
        let in_arguments = |run: &Run| (map::ARGUMENTS..map::HEAP).contains(&run.start);
        if access.space == Space::Scratch || self.runs.iter().all(in_arguments) {
            return;
        }
        let in_global = access.space == Space::Global;
        let shares_cache = self.dispatch.kernel.chip().isa().shares_cache;
        if shares_cache && in_global && touch.signals() && self.last_stores[actor.wave].is_none() {
            self.fence(Fence::Release, actor.wave);
        }
        if touch.is_store() {
            touch::drop_repeats(&mut self.runs, access.width);
            let wait_releases = shares_cache || !self.global.is_fenced && passes_caches(current.step);
            if in_global && flight.0 == Queue::of_stores(self.dispatch.kernel.chip()) && wait_releases {
                self.last_stores[actor.wave] = Some(flight.1);
            }
        }
        if !in_global {
            self.settle(actor.wave);
        }
        if let Some(pair) = self.pair.as_mut().filter(|_| in_global) {
            pair.issue(actor.wave, flight, self.now.time, &self.waits[actor.wave]);
        }
        let pair = self.pair.as_ref();
        let new = Performed { access, runs: &self.runs, touch, actor, before: &self.before, after, pair };
        if touch.is_store() {
            new.inspect_lanes(self.log);
        }
        // Only a scalar access has no lane. The waits alone order a load straight into LDS.
        let is_scalar = actor.lane.is_none();
        if !current.instruction.flags.lds && exec != 0 && (!is_scalar || touch.is_read()) {
            self.lanes[actor.wave].add(&new, if is_scalar { exec } else { 0 }, self.dispatch.program, self.log);
        }
        if !in_global {
            self.lds.add(&new, flight.0, flight.1, self.log);
        } else {
            self.now.wave = actor.wave as u8;
            self.global.add(&new, &mut self.now, self.dispatch.program, self.log);
            self.now.time = self.now.time.saturating_add(pair.is_some().into());
        }
    }
}
