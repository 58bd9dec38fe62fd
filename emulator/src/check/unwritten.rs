//! Follows uninitialised bits into and out of memory.
//!
//! LDS and scratch have a shadow with a bit for each of their bits, and each transfer is repeated on the shadows.
//! Global memory needs none: it knows which bytes were written, and to store uninitialised bits there is the finding.

use super::taint::{self, Origin, Taints};
use super::{Actor, Log, registers};
use crate::Space;
use crate::decode::{EXEC, Encoding, Instruction};
use crate::exec::{Access, Current, Data, Direction, GlobalMemory, MemoryOp, Run, Wave, active};
use std::collections::HashMap;
use std::ops::Range;

const CLEAN: Data = [[0; 4]; 64];

pub(super) struct Unwritten {
    lds: Vec<u8>,
    /// By wave.
    scratch: Vec<Vec<u8>>,
    /// For dwords of LDS and scratch that were written with uninitialised bits.
    origins: HashMap<(Option<(usize, usize)>, u64), Origin>,
    /// The uninitialised bits of the transfer under way, and where they came from if there are any.
    bits: Data,
    origin: Option<Origin>,
    /// Holds masks in place of values, so that an instruction's own code can move them.
    stand_in: Option<Box<Wave>>,
}

/// The registers that make an instruction's addresses, and those that hold its data.
fn operands(current: Current) -> (impl Iterator<Item = usize>, impl Iterator<Item = usize>) {
    let [address, data, mut base, offset, .., m0] = registers::read(current);
    let second = if current.instruction.opcode.encoding == Encoding::Ds { std::mem::take(&mut base) } else { 0..0 };
    (address.chain(base).chain(offset).chain(m0), data.chain(second))
}

/// The lanes whose addresses have uninitialised bits.
pub(super) fn wild_lanes(current: Current, op: &MemoryOp, taints: &Taints, exec: u64) -> Option<(u64, Origin)> {
    if taints.is_empty() {
        return None;
    }
    taints.lanes(operands(current).0, if op.is_scalar() { u64::MAX } else { exec })
}

impl Unwritten {
    pub fn new(lds_bytes: usize, scratch_bytes: usize, waves: usize) -> Unwritten {
        let (lds, scratch) = (vec![0; lds_bytes], vec![vec![0; 64 * scratch_bytes]; waves]);
        Unwritten { lds, scratch, origins: HashMap::new(), bits: CLEAN, origin: None, stand_in: None }
    }

    pub fn start_workgroup(&mut self) {
        self.scratch.iter_mut().chain([&mut self.lds]).for_each(|shadow| shadow.fill(0xff));
        self.origins.clear();
    }

    fn stand_in<'a>(
        slot: &'a mut Option<Box<Wave>>,
        taints: &Taints,
        registers: impl Iterator<Item = usize>,
    ) -> &'a mut Wave {
        let wave = slot.get_or_insert_with(Wave::new);
        registers.for_each(|register| taint::set(wave, register, &taints.bits(register)));
        wave
    }

    /// Starts a transfer with the bits of the data that it stores.
    pub fn begin(&mut self, current: Current, op: &MemoryOp, taints: &Taints) {
        self.bits = CLEAN;
        self.origin = if taints.is_empty() { None } else { taints.origin(operands(current).1) };
        if self.origin.is_some() {
            let wave = Self::stand_in(&mut self.stand_in, taints, operands(current).1);
            op.gather(current.instruction, wave, &mut self.bits);
        }
    }

    /// The first lane of an access that has uninitialised bits, and the address of the first such byte.
    fn first_tainted(&self, access: &Access) -> Option<(usize, u64)> {
        if self.bits.as_flattened().iter().fold(0, |any, bits| any | bits) == 0 {
            return None;
        }
        access.pieces().find_map(|(lane, address, len)| {
            let bytes = &bytemuck::bytes_of(&self.bits[lane])[access.at.into()..][..len];
            Some((lane, address + bytes.iter().position(|&byte| byte != 0)? as u64))
        })
    }

    fn key(access: &Access, wave: usize, lane: usize, address: u64) -> (Option<(usize, usize)>, u64) {
        ((access.space == Space::Scratch).then_some((wave, lane)), address / 4)
    }

    /// Notes where the bits that an access has just read came from.
    fn trace(&mut self, access: &Access, actor: Actor) {
        if let Some((lane, address)) = self.first_tainted(access) {
            let reader = Actor { lane: actor.lane.and(Some(lane)), ..actor };
            let stored = self.origins.get(&Self::key(access, actor.wave, lane, address)).copied();
            self.origin = stored.or(Some(Origin { space: access.space, address, reader }));
        }
    }

    /// Repeats an access that has succeeded. `runs` are the access's.
    pub fn follow(&mut self, access: &Access, runs: &[Run], global: &mut GlobalMemory, actor: Actor, log: &Log) {
        let Direction::Atomic(op) = access.direction else { return self.copy(access, runs, global, actor, log) };
        let (operands, operand_origin) = (std::mem::replace(&mut self.bits, CLEAN), self.origin);
        self.copy(&Access { direction: Direction::Read, ..access.clone() }, runs, global, actor, log);
        let (old, replaces) = (self.bits, (0..3).all(|old| op(old, 1, 1) == 1));
        let swaps = access.space == Space::Global && (op(5, 7, 5), op(5, 7, 6)) == (7, 5);
        for lane in active(access.lanes) {
            // Swapping out just what it has read is how a kernel claims memory that nobody cleared.
            let (new, expected) = operands[lane].split_at(usize::from(access.width / 4).min(2));
            let claims = swaps && new.iter().all(|&bits| bits == 0) && expected.iter().any(|&bits| bits != 0);
            let tainted = !claims && (operands[lane] != [0; 4] || !replaces && old[lane] != [0; 4]);
            self.bits[lane] = [if tainted { !0 } else { 0 }; 4];
        }
        self.origin = self.origin.or(operand_origin);
        self.copy(&Access { direction: Direction::Write, ..access.clone() }, runs, global, actor, log);
        self.bits = old;
    }

    fn copy(&mut self, access: &Access, runs: &[Run], global: &mut GlobalMemory, actor: Actor, log: &Log) {
        let reads = matches!(access.direction, Direction::Read);
        // The real access had the same bounds, and succeeded.
        match access.space {
            Space::Lds => drop(access.perform_on(&mut self.lds, &mut self.bits)),
            Space::Scratch => drop(access.perform_on(&mut self.scratch[actor.wave], &mut self.bits)),
            Space::Global if reads => {
                let all_written = |run: &Run| global.find(run.start, 1).is_some_and(|region| region.is_all_written());
                if runs.iter().all(all_written) {
                    return;
                }
                let _ = global.visit(access, |lane, region, offset, len| {
                    let bytes = bytemuck::bytes_of_mut(&mut self.bits[lane]);
                    active(region.unwritten(offset, len as u32).into()).for_each(|byte| bytes[byte] = 0xff);
                    Some(())
                });
            }
            Space::Global => {
                for Run { start, end, .. } in runs {
                    global
                        .find(*start, end - start)
                        .inspect(|region| region.mark_written(start - region.base, end - start));
                }
            }
        }
        if reads {
            return self.trace(access, actor);
        }
        let Some((origin, (lane, _))) = self.origin.and_then(|origin| Some((origin, self.first_tainted(access)?)))
        else {
            return;
        };
        if access.space == Space::Global {
            return origin.report("reach a result in global memory", actor.in_lane(lane), log);
        }
        for (lane, address, len) in access.pieces().filter(|&(lane, ..)| self.bits[lane] != [0; 4]) {
            let dwords = (address..address + len as u64).step_by(4);
            self.origins.extend(dwords.map(|address| (Self::key(access, actor.wave, lane, address), origin)));
        }
    }

    /// What these lanes read came from an address that had uninitialised bits.
    pub fn spoil(&mut self, lanes: u64, origin: Origin) {
        active(lanes).for_each(|lane| self.bits[lane] = [!0; 4]);
        self.origin = Some(origin);
    }

    /// Ends a transfer by passing its bits to the result registers.
    pub fn finish(&mut self, instruction: &Instruction, op: &MemoryOp, taints: &mut Taints, exec: u64) {
        let results: Range<usize> = registers::of(&instruction.dst);
        let Some(origin) = self.origin.or_else(|| taints.origin(results.clone())) else { return };
        let wave = Self::stand_in(&mut self.stand_in, taints, results.clone());
        wave.set_pair(EXEC, exec);
        op.finish(instruction, wave, &self.bits);
        results.for_each(|register| taints.assign(register, taint::get(wave, register), origin));
    }
}
