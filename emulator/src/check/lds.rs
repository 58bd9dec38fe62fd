//! Races between the waves of a workgroup in LDS.
//!
//! Only barriers order waves, so time is counted in epochs, from one barrier to the next. An access belongs to every
//! epoch from the one that issues it to the one whose `s_waitcnt` covers it, and two accesses race if they share an
//! epoch. Neither fact depends on the order in which waves take their turns.

use super::touch::{Clash, Performed, Touch};
use super::waits::{Queue, Waits};
use super::{Actor, Log};
use crate::exec::{Access, Run};
use crate::{FindingKind, Space};
use std::collections::VecDeque;

const GRANULE: u64 = 16;
const NONE: u32 = u32::MAX;

/// What one wave did in this epoch to some bytes of a granule.
#[derive(Clone, Copy)]
struct Record {
    next: u32,
    step: u32,
    /// A bit for each byte.
    bytes: u16,
    /// Where lane 0 would start if the lanes' run were that long, from the start of the granule.
    origin: i16,
    width: u8,
    wave: u8,
    touch: Touch,
    /// It was issued in an earlier epoch.
    lingers: bool,
}

#[derive(Clone, Copy)]
struct Granule {
    /// `first` means nothing in any other epoch.
    epoch: u64,
    first: u32,
    /// The runs in flight from global memory that will land here.
    incoming: u16,
    /// Whether this epoch has seen anything but reads.
    written: bool,
}

struct Flight {
    number: u64,
    epoch: u64,
    actor: Actor,
    touch: Touch,
    width: u8,
    runs: Vec<Run>,
}

pub(super) struct LdsHistory {
    epoch: u64,
    granules: Vec<Granule>,
    records: Vec<Record>,
    /// Each wave's loads straight into LDS, and its `ds_` instructions.
    flights: Vec<[VecDeque<Flight>; 2]>,
    spare_runs: Vec<Vec<Run>>,
}

/// Each granule of a run, with the run's bytes in it.
#[inline(always)]
fn granules(run: &Run) -> impl Iterator<Item = (usize, u16)> {
    (run.start / GRANULE..run.end.div_ceil(GRANULE)).map(|index| {
        let (from, to) = (run.start.saturating_sub(index * GRANULE), (run.end - index * GRANULE).min(GRANULE));
        (index as usize, ((1u32 << to) - (1 << from)) as u16)
    })
}

/// The addresses from the first of these bytes of a granule to the last.
fn span(index: usize, bytes: u16) -> std::ops::Range<u64> {
    let start = index as u64 * GRANULE;
    start + u64::from(bytes.trailing_zeros())..start + GRANULE - u64::from(bytes.leading_zeros())
}

impl Record {
    #[inline(always)]
    fn new(actor: Actor, touch: Touch, width: u8, run: &Run, (index, bytes): (usize, u16)) -> Record {
        let origin = run.start.wrapping_sub(run.lane as u64 * u64::from(width) + index as u64 * GRANULE) as i16;
        let (step, wave) = (actor.step as u32, actor.wave as u8);
        Record { next: NONE, step, bytes, origin, width, wave, touch, lingers: false }
    }
}

impl LdsHistory {
    pub fn new(lds_bytes: usize, waves: usize) -> LdsHistory {
        let empty = Granule { epoch: 0, first: NONE, incoming: 0, written: false };
        LdsHistory {
            epoch: 1,
            granules: vec![empty; lds_bytes.div_ceil(GRANULE as usize)],
            records: Vec::new(),
            flights: (0..waves).map(|_| Default::default()).collect(),
            spare_runs: Vec::new(),
        }
    }

    /// `number` is the instruction's place in `queue`.
    pub fn add(&mut self, new: &Performed, queue: Queue, number: u64, log: &Log) {
        let Performed { access: &Access { width, .. }, actor, touch, .. } = *new;
        let direct = queue == Queue::Vector;
        for run in new.runs {
            for (index, bytes) in granules(run) {
                let granule = self.current(index);
                let (awaits_loads, may_clash) = (granule.incoming != 0, granule.written || !touch.is_read());
                granule.incoming += u16::from(direct);
                if awaits_loads {
                    self.inspect_incoming(new, run, (index, bytes), direct, log);
                }
                let mut record = Record::new(actor, touch, width, run, (index, bytes));
                if may_clash {
                    self.inspect(new, run, index, &mut record, log);
                }
                self.remember(index, record);
            }
        }
        let mut runs = self.spare_runs.pop().unwrap_or_default();
        new.runs.clone_into(&mut runs);
        let flight = Flight { number, epoch: self.epoch, actor, touch, width, runs };
        self.flights[actor.wave][queue as usize].push_back(flight);
    }

    #[inline(always)]
    fn current(&mut self, index: usize) -> &mut Granule {
        let granule = &mut self.granules[index];
        if granule.epoch != self.epoch {
            (granule.epoch, granule.first, granule.written) = (self.epoch, NONE, false);
        }
        granule
    }

    #[inline(always)]
    fn inspect(&self, new: &Performed, run: &Run, index: usize, record: &mut Record, log: &Log) {
        let mut at = self.granules[index].first;
        while let Some(old) = self.records.get(at as usize) {
            at = old.next;
            let shared = old.bytes & record.bytes;
            if shared == 0 {
                continue;
            }
            let changed = || new.changed(run, span(index, shared));
            if old.wave == record.wave {
                if record.touch == Touch::Store && (old.touch == Touch::Overwrite || old.touch.is_store() && changed())
                {
                    record.touch = Touch::Overwrite;
                }
                continue;
            }
            let clash = old.touch.clash(new.touch, true, false);
            if clash == Clash::Always || clash == Clash::UnlessEqual && changed() {
                let lane = (shared.trailing_zeros() as i16 - old.origin) as usize / usize::from(old.width);
                let earlier = Actor { wave: old.wave.into(), step: old.step as usize, ..new.actor }.in_lane(lane);
                report(new, run, span(index, shared).start, (old.touch, earlier), old.lingers, log);
            }
        }
    }

    /// Looks among the loads in flight that [`Self::inspect`] cannot see: those of earlier epochs, and the wave's own.
    #[cold]
    fn inspect_incoming(&self, new: &Performed, run: &Run, (index, bytes): (usize, u16), direct: bool, log: &Log) {
        let wanted = span(index, bytes);
        for flight in self.flights.iter().flat_map(|queues| &queues[Queue::Vector as usize]) {
            let own = flight.actor.wave == new.actor.wave;
            if if own { direct } else { flight.epoch == self.epoch } {
                continue;
            }
            for landing in &flight.runs {
                let shared = landing.start.max(wanted.start)..landing.end.min(wanted.end);
                if !shared.is_empty() && (!new.touch.is_store() || new.changed(run, shared.clone())) {
                    let lane = landing.lane + (shared.start - landing.start) as usize / usize::from(flight.width);
                    report(new, run, shared.start, (flight.touch, flight.actor.in_lane(lane)), true, log);
                }
            }
        }
    }

    /// Keeps a record unless two other waves did the same: whoever would race with it races with one of those.
    #[inline(always)]
    fn remember(&mut self, index: usize, mut record: Record) {
        let granule = &mut self.granules[index];
        granule.written |= !record.touch.is_read();
        let (mut at, mut free, mut once, mut twice) = (granule.first, NONE, 0, 0);
        while let Some(old) = self.records.get_mut(at as usize) {
            let same = old.touch == record.touch;
            if old.wave == record.wave && (same || old.touch.is_store() && record.touch.is_store()) {
                old.bytes &= !record.bytes;
            } else if same {
                twice |= once & old.bytes;
                once |= old.bytes;
            }
            if old.bytes == 0 {
                free = at;
            }
            at = old.next;
        }
        record.bytes &= !twice;
        match self.records.get_mut(free as usize) {
            _ if record.bytes == 0 => {}
            Some(old) => *old = Record { next: old.next, ..record },
            None => {
                self.records.push(Record { next: granule.first, ..record });
                granule.first = self.records.len() as u32 - 1;
            }
        }
    }

    fn linger(&mut self, flight: &Flight) {
        for run in &flight.runs {
            for place in granules(run) {
                let record = Record::new(flight.actor, flight.touch, flight.width, run, place);
                self.current(place.0);
                self.remember(place.0, Record { lingers: true, ..record });
            }
        }
    }

    /// Forgets the flights that `waits` knows to have finished.
    pub fn settle(&mut self, wave: usize, waits: &Waits) {
        for queue in [Queue::Vector, Queue::Lds] {
            let finished = |flight: &mut Flight| waits.has_finished(queue, flight.number);
            while let Some(flight) = self.flights[wave][queue as usize].pop_front_if(finished) {
                if queue == Queue::Vector {
                    flight.runs.iter().flat_map(granules).for_each(|(index, _)| self.granules[index].incoming -= 1);
                    if flight.epoch != self.epoch {
                        self.linger(&flight);
                    }
                }
                self.spare_runs.push(flight.runs);
            }
        }
    }

    /// Starts an epoch. Loads into LDS stay in flight for many, so they are counted in `incoming` and not recorded anew.
    pub fn open_barrier(&mut self) {
        self.epoch += 1;
        self.records.clear();
        let flights = std::mem::take(&mut self.flights);
        flights.iter().flat_map(|queues| &queues[Queue::Lds as usize]).for_each(|flight| self.linger(flight));
        self.flights = flights;
    }
}

#[cold]
fn report(new: &Performed, run: &Run, address: u64, (touch, earlier): (Touch, Actor), in_flight: bool, log: &Log) {
    let (first, second) = (touch.noun(), new.touch.noun());
    let sides = [(first, earlier), (second, new.actor.in_lane(new.lane_at(run, address)))];
    let kind = if in_flight { FindingKind::MissingWait } else { FindingKind::Race };
    log.report(kind, Some((Space::Lds, address)), &sides, || match in_flight {
        true if earlier.wave == new.actor.wave => {
            format!("a load straight into LDS is still in flight at this {second}; it needs s_waitcnt vmcnt first")
        }
        true => format!(
            "a wave passes a barrier with its {first} still in flight, and it then races with another wave's {second}"
        ),
        false => format!("no barrier lies between one wave's {first} and another's {second}"),
    });
}
