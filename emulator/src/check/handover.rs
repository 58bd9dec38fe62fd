//! The order that workgroups give each other through atomics and flags.
//!
//! An access comes before another if a chain leads from it to the other: within a workgroup by program order and
//! barriers, and between workgroups from a signal on an address to a later observation of that address. For
//! data in caches, a release fence must lie before the first signal, and an acquire fence after the last observation.
//! Accesses that pass the caches need neither: it is enough that the store has landed.

use crate::Chip;
use crate::exec::{Action, Direction, Program, Step};
use std::collections::HashMap;

/// Past this many signals and observations, everything counts as ordered.
const MOST_EVENTS: u64 = 1 << 21;

/// A point in one wave's run. A workgroup's clock ticks at barriers, fences, signals and observations.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub workgroup: u32,
    pub wave: u8,
    pub time: u32,
    pub last_barrier: u32,
}

/// The workgroup, wave and time of something that happened.
pub(super) type Past = (u32, u8, u32);

impl Moment {
    pub fn follows(&self, (workgroup, wave, time): Past) -> bool {
        workgroup == self.workgroup && (time < self.last_barrier || wave == self.wave && time <= self.time)
    }

    fn past(&self) -> Past {
        (self.workgroup, self.wave, self.time)
    }
}

/// A fence that reaches beyond the workgroup.
#[derive(Clone, Copy)]
pub(super) enum Fence {
    Release,
    Acquire,
}

impl Fence {
    pub fn of(step: &Step, chip: Chip) -> Option<Fence> {
        let instruction = step.instruction.as_ref().filter(|_| matches!(step.action, Action::Nothing))?;
        let reaches = instruction.flags.scc || !chip.isa().has_scopes;
        match instruction.name() {
            "buffer_wbl2" if reaches => Some(Fence::Release),
            "buffer_inv" | "buffer_wbinvl1" | "buffer_wbinvl1_vol" if reaches => Some(Fence::Acquire),
            "buffer_gl1_inv" | "global_inv" | "global_wbinv" if reaches => Some(Fence::Acquire),
            _ => None,
        }
    }

    /// The same for a whole fence. gfx11's acquire is two instructions, one for each cache, in either order.
    pub fn at(index: usize, program: &Program) -> Option<Fence> {
        let is_half = program.steps[index].instruction.as_ref().is_some_and(|it| it.name() == "buffer_gl1_inv");
        let mut nearby = program.steps[index.saturating_sub(2)..].iter().take(5);
        Fence::of(&program.steps[index], program.image.chip).filter(|_| !is_half || nearby.any(invalidates_own_cache))
    }
}

/// Whether it makes a compute unit of RDNA forget what it has cached.
pub(super) fn invalidates_own_cache(step: &Step) -> bool {
    step.instruction.as_ref().is_some_and(|it| match it.name() {
        "global_inv" | "global_wbinv" => it.flags.scope > 0,
        name => name == "buffer_gl0_inv",
    })
}

/// Whether an access goes to where all workgroups see it, on a chip with scopes.
pub(super) fn passes_caches(step: &Step) -> bool {
    let (Action::Memory(op), Some(instruction)) = (&step.action, &step.instruction) else { return false };
    matches!(op.direction, Direction::Atomic(_)) || instruction.flags.scc || op.is_scalar() && instruction.flags.glc
}

#[derive(Default)]
pub(super) struct Handovers {
    /// No wave's release stands for another's, though a barrier lies between.
    releases_are_own: bool,
    events: u64,
    /// By [`Fence`] and workgroup.
    fences: [HashMap<u32, Vec<Moment>>; 2],
    /// By workgroup: the event's number, its moment and its address.
    signals: HashMap<u32, Vec<(u64, Moment, u64)>>,
    /// By address.
    observations: HashMap<u64, Vec<(u64, Past)>>,
}

impl Handovers {
    pub fn new(releases_are_own: bool) -> Handovers {
        Handovers { releases_are_own, ..Handovers::default() }
    }

    /// Must be called in the order in which memory saw the accesses.
    pub fn add(&mut self, now: Moment, address: u64, signals: bool, observes: bool) {
        self.events += 1;
        if self.events > MOST_EVENTS {
            return;
        }
        if signals {
            self.signals.entry(now.workgroup).or_default().push((self.events, now, address));
        }
        if observes {
            self.observations.entry(address).or_default().push((self.events, now.past()));
        }
    }

    pub fn fence(&mut self, fence: Fence, now: Moment) {
        let all = self.fences[fence as usize].entry(now.workgroup).or_default();
        // A wave that spins acquires again and again, and only its last counts.
        all.pop_if(|last| {
            matches!(fence, Fence::Acquire) && (last.wave, last.last_barrier) == (now.wave, now.last_barrier)
        });
        self.events += 1;
        if self.events <= MOST_EVENTS {
            all.push(now);
        }
    }

    /// Of `fences`, which are in order away from an access, the first of each wave, as far as any can matter.
    fn nearest<'a>(fences: impl Iterator<Item = &'a Moment>) -> Vec<Moment> {
        let (mut nearest, mut epochs) = (Vec::<Moment>::new(), Vec::new());
        for fence in fences {
            if !epochs.contains(&fence.last_barrier) {
                epochs.push(fence.last_barrier);
            }
            // Barriers put the third epoch's fences beyond those of the second, for every wave.
            if epochs.len() > 2 {
                break;
            }
            if nearest.iter().all(|it| (it.wave, it.last_barrier) != (fence.wave, fence.last_barrier)) {
                nearest.push(*fence);
            }
        }
        nearest
    }

    /// Whether a store that passes the caches has landed by `to`. Either its own wave waited for it before a chain
    /// starts, or it is itself the signal at `address` that was seen.
    pub fn has_landed(&self, store: Past, address: u64, to: Moment) -> bool {
        let mut waits = self.fences[Fence::Release as usize].get(&store.0).into_iter().flatten();
        let wait = waits.find(|wait| wait.wave == store.1 && wait.time >= store.2);
        let is_seen = || {
            let mut signals = self.signals.get(&store.0).into_iter().flatten();
            signals.find(|&&(_, moment, at)| (moment.past(), at) == (store, address)).is_some_and(|&(signal, ..)| {
                let newest_first = self.observations.get(&address).into_iter().flatten().rev();
                newest_first.take_while(|&&(number, _)| number > signal).any(|&(_, seen)| to.follows(seen))
            })
        };
        self.events > MOST_EVENTS || wait.is_some_and(|wait| self.leads(wait.past(), to, [false; 2])) || is_seen()
    }

    /// Whether a chain leads from one access to the other, through each [`Fence`] that is `needed`.
    pub fn leads(&self, from: Past, to: Moment, needed: [bool; 2]) -> bool {
        if self.events > MOST_EVENTS {
            return true;
        }
        let fences = |fence: Fence, workgroup| self.fences[fence as usize].get(&workgroup).into_iter().flatten();
        let mut frontier = match needed[Fence::Release as usize] {
            true => {
                let counts = |fence: &&Moment| fence.follows(from) && (!self.releases_are_own || fence.wave == from.1);
                let releases = Self::nearest(fences(Fence::Release, from.0).filter(counts));
                releases.iter().map(Moment::past).collect()
            }
            false => vec![from],
        };
        let ends = match needed[Fence::Acquire as usize] {
            true => Self::nearest(fences(Fence::Acquire, to.workgroup).rev().filter(|fence| to.follows(fence.past()))),
            false => vec![to],
        };
        let mut first_signals = HashMap::new();
        while let Some(past) = frontier.pop() {
            let signals = self.signals.get(&past.0).map_or(&[][..], Vec::as_slice);
            let later = &signals[signals.partition_point(|(_, moment, _)| moment.time < past.2)..];
            for &(signal, _, address) in later.iter().filter(|(_, moment, _)| moment.follows(past)) {
                let first = first_signals.entry(address).or_insert(u64::MAX);
                let observations = self.observations.get(&address).map_or(&[][..], Vec::as_slice);
                let after = |event: u64| observations.partition_point(|&(number, _)| number <= event);
                let reached = observations.get(after(signal)..after(*first)).unwrap_or_default();
                *first = signal.min(*first);
                if reached.iter().rev().any(|&(_, observation)| ends.iter().any(|end| end.follows(observation))) {
                    return true;
                }
                frontier.extend(reached.iter().map(|&(_, observation)| observation));
            }
        }
        false
    }
}
