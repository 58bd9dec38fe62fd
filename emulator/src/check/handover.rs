//! The order that workgroups give each other through atomics and flags.
//!
//! An access comes before another if a chain leads from it to the other: within a workgroup by program order and
//! barriers, and between workgroups from a signal on an address to a later observation of that address.

use std::collections::HashMap;

/// Past this many signals and observations, everything counts as ordered.
const MOST_EVENTS: u64 = 1 << 21;

/// A point in one wave's run. A workgroup's clock ticks at barriers, signals and observations.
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

#[derive(Default)]
pub(super) struct Handovers {
    events: u64,
    /// By workgroup: the event's number, its moment and its address.
    signals: HashMap<u32, Vec<(u64, Moment, u64)>>,
    /// By address.
    observations: HashMap<u64, Vec<(u64, Past)>>,
}

impl Handovers {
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

    pub fn leads(&self, from: Past, to: Moment) -> bool {
        if self.events > MOST_EVENTS {
            return true;
        }
        let (mut frontier, mut first_signals) = (vec![from], HashMap::new());
        while let Some(past) = frontier.pop() {
            let signals = self.signals.get(&past.0).map_or(&[][..], Vec::as_slice);
            let later = &signals[signals.partition_point(|(_, moment, _)| moment.time < past.2)..];
            for &(signal, _, address) in later.iter().filter(|(_, moment, _)| moment.follows(past)) {
                let first = first_signals.entry(address).or_insert(u64::MAX);
                let observations = self.observations.get(&address).map_or(&[][..], Vec::as_slice);
                let after = |event: u64| observations.partition_point(|&(number, _)| number <= event);
                let reached = observations.get(after(signal)..after(*first)).unwrap_or_default();
                *first = signal.min(*first);
                if reached.iter().rev().any(|&(_, observation)| to.follows(observation)) {
                    return true;
                }
                frontier.extend(reached.iter().map(|&(_, observation)| observation));
            }
        }
        false
    }
}
