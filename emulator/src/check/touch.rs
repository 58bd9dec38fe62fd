//! What an access does to its bytes, and which two such things may happen in either order.

use super::pairs::Pair;
use super::{Actor, Log, flow};
use crate::exec::{Access, Current, Data, Direction, Program, Run, active};
use crate::{FindingKind, Space};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Touch {
    Read,
    /// A load that bypasses the caches, as atomic and volatile ones do.
    Poll,
    /// A plain load of what a compare-and-swap then expects to find, which that corrects if it is stale.
    Guess,
    Atomic,
    /// An atomic swap, compare-and-swap or store.
    Exchange,
    /// A compare-and-swap in code that may be unoptimised, where its guess cannot be told from other loads.
    Retry,
    /// A store of one value by all its lanes, such as sets a flag.
    Mark,
    /// A mark over another value that the same workgroup stored.
    Remark,
    Store,
    /// A store over another value that the same wave stored since the last barrier.
    Overwrite,
}

#[derive(PartialEq)]
pub(super) enum Clash {
    Never,
    UnlessEqual,
    Always,
}

impl Touch {
    pub fn of(access: &Access, Current { index, instruction, .. }: Current, program: &Program, data: &Data) -> Touch {
        let (flags, name) = (instruction.flags, instruction.name());
        let has_scopes = program.image.chip.isa().has_scopes;
        match access.direction {
            Direction::Atomic(_) if flow::compares(instruction) && !program.image.is_wavetiles() => Touch::Retry,
            Direction::Atomic(_) if ["swap", "cmpst", "xchg"].iter().any(|word| name.contains(word)) => Touch::Exchange,
            Direction::Atomic(_) => Touch::Atomic,
            Direction::Write if access.space == Space::Lds => Touch::Store,
            Direction::Read if access.space != Space::Lds && (flags.glc || flags.scc) && !flags.slc => Touch::Poll,
            Direction::Read if flow::guesses(program)[index] => Touch::Guess,
            Direction::Read => Touch::Read,
            // Volatile stores have the system's scope, so only atomics have the agent's. None is wider than 8 bytes.
            Direction::Write if has_scopes && flags.scc && !flags.glc && access.width <= 8 => Touch::Exchange,
            Direction::Write => {
                let mut values = active(access.lanes).map(|lane| bytes(access, data, lane));
                let first = values.next();
                if values.all(|value| Some(value) == first) { Touch::Mark } else { Touch::Store }
            }
        }
    }

    pub fn is_read(self) -> bool {
        matches!(self, Touch::Read | Touch::Poll | Touch::Guess)
    }

    pub fn is_atomic(self) -> bool {
        matches!(self, Touch::Atomic | Touch::Exchange | Touch::Retry)
    }

    pub fn is_store(self) -> bool {
        !self.is_read() && !self.is_atomic()
    }

    /// Reads, stores and atomics are numbered in that order.
    pub fn class(self) -> usize {
        usize::from(self.is_store()) + 2 * usize::from(self.is_atomic())
    }

    /// Whether it may tell another workgroup that data is ready.
    pub fn signals(self) -> bool {
        self.is_atomic() || self == Touch::Mark
    }

    pub fn noun(self) -> &'static str {
        match self {
            _ if self.is_read() => "read",
            _ if self.is_atomic() => "atomic",
            _ => "write",
        }
    }

    /// Whether two accesses that nothing orders are a race. `fenced` says that the kernel has fences.
    pub fn clash(self, other: Touch, same_workgroup: bool, fenced: bool) -> Clash {
        use Touch::*;
        let one_way = |first, second| match (first, second) {
            (Read | Poll | Guess, Read | Poll | Guess) | (Read, Retry) => Some(Clash::Never),
            (Poll | Guess | Atomic | Exchange | Retry, Atomic | Exchange | Retry) => Some(Clash::Never),
            // Before gfx942 an atomic store is a plain one, whether it sets a flag or opens a lock.
            (Poll, Mark | Remark) => Some(Clash::Never),
            (Exchange | Retry, Mark | Remark) if fenced => Some(Clash::Never),
            (Mark, Mark) => Some(Clash::UnlessEqual),
            (Mark | Remark | Store, Mark | Remark | Store) if same_workgroup => Some(Clash::UnlessEqual),
            _ => None,
        };
        one_way(self, other).or_else(|| one_way(other, self)).unwrap_or(Clash::Always)
    }
}

fn bytes<'a>(access: &Access, data: &'a Data, lane: usize) -> &'a [u8] {
    &bytemuck::bytes_of(&data[lane])[access.at.into()..][..access.len[lane].into()]
}

/// An access that has just been performed.
pub(super) struct Performed<'a> {
    pub access: &'a Access,
    pub runs: &'a [Run],
    pub touch: Touch,
    pub actor: Actor,
    /// What a store found, and what it left.
    pub before: &'a Data,
    pub after: &'a Data,
    pub pair: Option<&'a Pair>,
}

impl Performed<'_> {
    /// Whether a store changed any of these bytes of one of its runs.
    pub fn changed(&self, run: &Run, mut addresses: Range<u64>) -> bool {
        let width = usize::from(self.access.width);
        addresses.any(|address| {
            let offset = (address - run.start) as usize;
            self.changed_byte(run.lane + offset / width, offset % width)
        })
    }

    pub fn changed_byte(&self, lane: usize, offset: usize) -> bool {
        let byte = |data: &Data| bytemuck::bytes_of(&data[lane])[usize::from(self.access.at) + offset];
        byte(self.before) != byte(self.after)
    }

    /// Whether two lanes of a store may write one byte.
    pub fn repeats_addresses(&self) -> bool {
        let covered: u64 = self.runs.iter().map(|run| run.end - run.start).sum();
        let none_left_out = covered == u64::from(self.access.width) * u64::from(self.access.lanes.count_ones());
        !none_left_out || !self.runs.is_sorted_by(|first, second| first.end <= second.start)
    }

    pub fn lane_at(&self, run: &Run, address: u64) -> usize {
        run.lane + (address - run.start) as usize / usize::from(self.access.width)
    }

    /// Reports two lanes of a store that put different values in one byte.
    pub fn inspect_lanes(&self, log: &Log) {
        if !self.repeats_addresses() {
            return;
        }
        let access = self.access;
        let mut pieces: Vec<_> = access.pieces().map(|(lane, address, _)| (address, lane)).collect();
        pieces.sort_unstable();
        for &[(start, first), (address, second)] in pieces.array_windows() {
            let shared = bytes(access, self.after, first).iter().skip((address - start) as usize);
            if shared.zip(bytes(access, self.after, second)).any(|(one, other)| one != other) {
                let sides = [first, second].map(|lane| ("write", self.actor.in_lane(lane)));
                let message = || "two lanes of one instruction write different values to the same bytes".into();
                return log.report(FindingKind::Race, Some((access.space, address)), &sides, message);
            }
        }
    }
}

/// Sorts a store's runs and drops the lanes that repeat others, lest the store seem to overwrite itself.
pub(super) fn drop_repeats(runs: &mut Vec<Run>, width: u8) {
    runs.sort_unstable_by_key(|run| run.start);
    let (width, mut covered) = (u64::from(width), 0u64);
    runs.retain_mut(|run| {
        let (repeated, adds) = (covered.saturating_sub(run.start) / width, run.end > covered);
        (run.start, run.lane, covered) =
            (run.start + repeated * width, run.lane + repeated as usize, covered.max(run.end));
        adds
    });
}
