//! Follows uninitialised bits through a wave's registers.
//!
//! No opcode has a rule of its own. An instruction that meets such bits is run several times with other values in them,
//! and the bits of its results that vary are uninitialised in turn. So a select, a mask or a matrix instruction passes
//! on exactly what it should, and padding that reaches no result is never reported.

use super::registers::{self, FIRST_SGPR, SCC};
use super::{Actor, Log};
use crate::decode::{EXEC, Encoding, Instruction, VCC};
use crate::exec::{Action, Condition, Current, Fault, Lanes, Machine, Wave};
use crate::{FindingKind, Space};
use std::array::from_fn;
use std::ops::Range;

/// The read of bytes that nobody had written.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub space: Space,
    pub address: u64,
    pub reader: Actor,
}

impl Origin {
    /// `outcome` completes "bytes that nobody has written".
    pub fn report(&self, outcome: &str, actor: Actor, log: &Log) {
        let (place, sides) = ((self.space, self.address), [("used", actor), ("read", self.reader)]);
        log.report(FindingKind::Uninitialised, Some(place), &sides, || {
            format!("bytes that nobody has written {outcome}")
        });
    }
}

/// A scalar register has the same mask in every lane.
struct Tainted {
    bits: Lanes,
    origin: Origin,
}

pub(super) struct Taints {
    registers: Vec<Option<Box<Tainted>>>,
    count: usize,
}

pub(super) fn get(wave: &Wave, register: usize) -> Lanes {
    match register {
        ..FIRST_SGPR => wave.vgprs[register],
        SCC => [wave.scc.into(); 64],
        _ => [wave.sgprs[register - FIRST_SGPR]; 64],
    }
}

pub(super) fn set(wave: &mut Wave, register: usize, value: &Lanes) {
    match register {
        ..FIRST_SGPR => wave.vgprs[register] = *value,
        SCC => wave.scc = value[0] & 1 == 1,
        _ => wave.sgprs[register - FIRST_SGPR] = value[0],
    }
}

/// What uninitialised bits are tried as.
#[derive(Clone, Copy, PartialEq)]
enum Probe {
    Constant(u32),
    /// Large in every format, and different in each register and lane so that no two cancel.
    Varied(u32),
    /// Whatever they are compared with, which no other probe would hit.
    Equal,
}

const PROBES: [Probe; 5] =
    [Probe::Constant(0), Probe::Constant(!0), Probe::Varied(0x5050_5050), Probe::Varied(0xd0d0_d0d0), Probe::Equal];

impl Probe {
    fn value(self, register: usize, instruction: &Instruction, wave: &Wave) -> Lanes {
        match self {
            Probe::Constant(value) => [value; 64],
            Probe::Varied(value) => {
                from_fn(|lane| value | ((64 * register + lane) as u32).wrapping_mul(0x9e37_79b9) >> 4 & 0x0f0f_0f0f)
            }
            Probe::Equal if instruction.opcode.encoding == Encoding::Sopk => [instruction.immediate as u32; 64],
            Probe::Equal => {
                let position = |slot: usize| registers::of(&instruction.src[slot]).position(|known| known == register);
                let other = &instruction.src[usize::from(position(0).is_some())];
                let dword = position(0).or(position(1)).filter(|&dword| dword < other.ty.dwords.into());
                wave.lanes(other, dword.unwrap_or(0))
            }
        }
    }
}

impl Taints {
    pub fn new() -> Taints {
        Taints { registers: Vec::new(), count: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    fn find(&self, register: usize) -> Option<&Tainted> {
        self.registers.get(register)?.as_deref()
    }

    pub fn bits(&self, register: usize) -> Lanes {
        self.find(register).map_or([0; 64], |tainted| tainted.bits)
    }

    /// Which of `lanes` have uninitialised bits in any of `registers`, and where the first came from.
    pub fn lanes(&self, registers: impl Iterator<Item = usize>, lanes: u64) -> Option<(u64, Origin)> {
        let found = registers.filter_map(|register| self.find(register)).map(|Tainted { bits, origin }| {
            ((0..64).fold(0, |mask, lane| mask | u64::from(bits[lane] != 0) << lane) & lanes, *origin)
        });
        found.filter(|&(lanes, _)| lanes != 0).reduce(|(lanes, origin), (more, _)| (lanes | more, origin))
    }

    pub fn origin(&self, mut registers: impl Iterator<Item = usize>) -> Option<Origin> {
        registers.find_map(|register| Some(self.find(register)?.origin))
    }

    pub fn assign(&mut self, register: usize, bits: Lanes, origin: Origin) {
        self.registers.resize_with(registers::COUNT, || None);
        let new = (bits != [0; 64]).then(|| Box::new(Tainted { bits, origin }));
        self.count += usize::from(new.is_some());
        self.count -= usize::from(std::mem::replace(&mut self.registers[register], new).is_some());
    }

    /// Runs an instruction that does not access memory.
    pub fn execute(
        &mut self,
        machine: &mut Machine,
        current: Current,
        wave: &mut Wave,
        actor: Actor,
        log: &Log,
    ) -> Result<(), Box<Fault>> {
        let (inputs, outputs) = (registers::read(current), registers::written(current.instruction));
        let named = || inputs.iter().chain(&outputs).flat_map(Range::clone);
        let Some(origin) = self.origin(named()) else { return machine.execute(current, wave) };
        if let Action::Branch(condition, _) = current.step.action {
            let [low, high] = [VCC, VCC + 1].map(|half| u64::from(self.bits(FIRST_SGPR + usize::from(half))[0]));
            let decided = matches!(condition, Condition::Vcc(_)) && wave.vcc() & !(low | high << 32) != 0;
            if !decided {
                origin.report("decide a branch", actor, log);
            }
            return machine.execute(current, wave);
        }

        // The results count as inputs too, because an instruction may leave some of their lanes or bits alone.
        let saved: Vec<_> = named().map(|register| (register, get(wave, register))).collect();
        let state = (wave.mode, wave.clock, wave.next);
        let results = |wave: &Wave| -> Vec<Lanes> {
            outputs.iter().flat_map(Range::clone).map(|register| get(wave, register)).collect()
        };
        let mut tried = Vec::new();
        let compares = current.instruction.name().contains("_cmp");
        for probe in PROBES.into_iter().filter(|&probe| compares || probe != Probe::Equal) {
            for (register, old) in &saved {
                if let Some(Tainted { bits, .. }) = self.find(*register) {
                    let value = probe.value(*register, current.instruction, wave);
                    set(wave, *register, &from_fn(|lane| old[lane] & !bits[lane] | value[lane] & bits[lane]));
                }
            }
            if machine.execute(current, wave).is_err() {
                origin.report("decide a jump", actor, log);
            }
            tried.push(results(wave));
            saved.iter().for_each(|(register, old)| set(wave, *register, old));
            (wave.mode, wave.clock, wave.next) = state;
        }
        machine.execute(current, wave)?;
        for (place, (register, real)) in outputs.iter().flat_map(Range::clone).zip(results(wave)).enumerate() {
            let bits =
                tried.iter().fold([0; 64], |bits, other| from_fn(|lane| bits[lane] | other[place][lane] ^ real[lane]));
            match registers::sgprs(EXEC, 2).position(|half| half == register) {
                Some(half) if bits[0] != 0 => {
                    origin.report("decide a branch", actor.among(u64::from(bits[0]) << (32 * half)), log);
                }
                _ => self.assign(register, bits, origin),
            }
        }
        Ok(())
    }
}
