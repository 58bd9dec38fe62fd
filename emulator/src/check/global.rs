//! Races in global memory, between workgroups and between the waves of one.
//!
//! Each byte keeps two of its reads, two of its stores and two of its atomics, from different workgroups where it can.
//! Whoever races with any past access then races with one that was kept, whichever ran first.

use super::handover::{Fence, Handovers, Moment, Past, passes_caches};
use super::pairs::Lack;
use super::segments::Segments;
use super::touch::{Clash, Performed, Touch};
use super::waits::Queue;
use super::{Actor, Log, lock};
use crate::exec::{Action, Direction, Program, Run, Step};
use crate::launch::Dispatch;
use crate::{Chip, FindingKind, Space};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

const PAGE: u64 = 512;
/// With more shards than a workgroup has pages in use, a shard's lock mostly stays in one core's cache.
const MOST_SHARDS: u64 = 8192;

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    workgroup: u32,
    time: u32,
    step: u32,
    /// The low bits of the address where lane 0 would start if the lanes' run were that long.
    origin: u16,
    wave: u8,
    touch: Touch,
}

impl Stamp {
    fn past(&self) -> Past {
        (self.workgroup, self.wave, self.time)
    }

    /// Whether it is a store that another workgroup's access must follow by way of a release.
    fn needs_release(&self, later: Touch, program: &Program) -> bool {
        let has_scope = program.steps[self.step as usize].instruction.as_ref().is_some_and(|it| it.flags.scc);
        let (isa, is_mark) = (program.image.chip.isa(), |touch| matches!(touch, Touch::Mark | Touch::Remark));
        // Where all share a cache, the release is only a wait, which no scope spares the data.
        let is_written_through = has_scope && (!isa.shares_cache || is_mark(self.touch));
        // Before gfx942 it may be the atomic store that opens a lock, which nothing follows.
        let opens_lock = is_mark(self.touch) && is_mark(later) && !isa.has_scopes;
        self.touch.is_store() && !is_written_through && !opens_lock
    }

    fn actor(&self, address: u64, program: &Program) -> Actor {
        let lane = match &program.steps[self.step as usize].action {
            Action::Memory(op) if !op.is_scalar() => {
                Some(usize::from((address as u16).wrapping_sub(self.origin)) / usize::from(op.width))
            }
            _ => None,
        };
        Actor { workgroup: self.workgroup.into(), wave: self.wave.into(), lane, step: self.step as usize }
    }
}

/// The step that a handover lacks.
#[derive(Clone, Copy)]
enum Gap {
    Wait,
    Release,
    Signal,
    Acquire,
}

/// Reads, stores and atomics.
type Page = [Segments<Stamp>; 3];

/// What the workgroups of one launch have done to global memory.
pub(crate) struct GlobalHistory {
    shards: Vec<Mutex<BTreeMap<u64, Box<Page>>>>,
    turn: Mutex<()>,
    /// Without a fence, only what passes the caches can be handed over.
    pub(super) is_fenced: bool,
    /// `None` if the kernel can hand nothing over.
    handovers: Option<Mutex<Handovers>>,
}

/// Writes back or invalidates a cache, as a fence beyond the workgroup does.
fn is_fence(step: &Step, chip: Chip) -> bool {
    if chip.is_rdna() {
        return Fence::of(step, chip).is_some();
    }
    let name = step.instruction.as_ref().map_or("", |instruction| instruction.name());
    matches!(step.action, Action::Nothing) && name.starts_with("buffer_")
}

fn writes_through(step: &Step) -> bool {
    matches!(step.action, Action::Memory(op) if matches!(op.direction, Direction::Write)) && passes_caches(step)
}

impl GlobalHistory {
    pub fn new(dispatch: &Dispatch) -> GlobalHistory {
        let shards = dispatch.workgroups().saturating_mul(64).min(MOST_SHARDS).next_power_of_two();
        let (steps, has_scopes) = (&dispatch.program.steps, dispatch.kernel.chip().isa().has_scopes);
        let is_fenced = steps.iter().any(|step| is_fence(step, dispatch.kernel.chip()));
        GlobalHistory {
            shards: (0..shards).map(|_| Mutex::default()).collect(),
            turn: Mutex::default(),
            is_fenced,
            handovers: (is_fenced || has_scopes && steps.iter().any(writes_through))
                .then(|| Mutex::new(Handovers::new(dispatch.is_on_pairs()))),
        }
    }

    /// To be held around an access, if its meaning depends on the history seeing it in the order that memory does.
    pub(super) fn take_turn(&self, touch: Touch) -> Option<MutexGuard<'_, ()>> {
        let hands_over = self.handovers.is_some() && (touch == Touch::Poll || touch.is_atomic());
        (hands_over || touch == Touch::Mark).then(|| lock(&self.turn))
    }

    pub(super) fn fence(&self, fence: Fence, now: &mut Moment) {
        if let Some(handovers) = &self.handovers {
            lock(handovers).fence(fence, *now);
            now.time = now.time.saturating_add(1);
        }
    }

    /// Why `old` may not be over when `new` touches the same byte at `address`; `None` if a handover orders them.
    fn gap(&self, old: &Stamp, new: &Stamp, address: u64, now: Moment, program: &Program) -> Option<Gap> {
        let needed = [old.needs_release(new.touch, program), new.touch == Touch::Read];
        let Some(handovers) = &self.handovers else { return Some(Gap::Signal) };
        let handovers = lock(handovers);
        let leads = |needed| handovers.leads(old.past(), now, needed);
        if self.is_fenced {
            return (!leads(needed)).then(|| match leads([false; 2]) {
                false => Gap::Signal,
                true if leads([needed[0], false]) => Gap::Acquire,
                true => Gap::Release,
            });
        }
        let [first, second] = [old, new].map(|stamp| &program.steps[stamp.step as usize]);
        // A volatile `+= 1` also sees a store and then stores, so only a load or an atomic may follow.
        if !old.touch.is_store() || new.touch.is_store() || !passes_caches(first) || !passes_caches(second) {
            return Some(Gap::Signal);
        }
        (!handovers.has_landed(old.past(), address, now))
            .then(|| if leads([false; 2]) { Gap::Wait } else { Gap::Signal })
    }

    pub(super) fn add(&self, new: &Performed, now: &mut Moment, program: &Program, log: &Log) {
        // An atomic that returns nothing learns nothing.
        let returns = || program.steps[new.actor.step].instruction.as_ref().is_some_and(|it| it.dst.exists());
        let (signals, observes) = (new.touch.signals(), new.touch == Touch::Poll || new.touch.is_atomic() && returns());
        let counts = || self.is_fenced || passes_caches(&program.steps[new.actor.step]);
        let handovers = self.handovers.as_ref().filter(|_| (signals || observes) && counts());
        if let Some(mut handovers) = handovers.map(lock) {
            let mut addresses: Vec<_> = new.access.pieces().map(|(_, address, _)| address).collect();
            addresses.dedup();
            addresses.into_iter().for_each(|address| handovers.add(*now, address, signals, observes));
        }
        let pieces = new
            .runs
            .iter()
            .flat_map(|run| (run.start / PAGE..run.end.div_ceil(PAGE)).map(move |page| (page * PAGE, run)));
        let mut pieces = pieces.peekable();
        while let Some(&(base, _)) = pieces.peek() {
            let hash = (base / PAGE).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            let mut shard = lock(&self.shards[hash as usize & (self.shards.len() - 1)]);
            let page = shard.entry(base).or_default();
            while let Some((_, run)) = pieces.next_if(|piece| piece.0 == base) {
                self.add_to_page(new, run, (base, page), *now, program, log);
            }
        }
        now.time = now.time.saturating_add(handovers.is_some().into());
    }

    fn add_to_page(
        &self,
        new: &Performed,
        run: &Run,
        (base, page): (u64, &mut Page),
        now: Moment,
        program: &Program,
        log: &Log,
    ) {
        let bytes = run.start.saturating_sub(base) as u16..(run.end - base).min(PAGE) as u16;
        let changed = |bytes: &Range<u16>| new.changed(run, base + u64::from(bytes.start)..base + u64::from(bytes.end));
        let origin = run.start.wrapping_sub(run.lane as u64 * u64::from(new.access.width)) as u16;
        let Moment { workgroup, wave, time, .. } = now;
        let stamp = Stamp { workgroup, time, step: new.actor.step as u32, origin, wave, touch: new.touch };

        for (shared, stamps) in page[new.touch.is_read().into()..].iter().flat_map(|all| all.overlapping(bytes.clone()))
        {
            let clashes = |old: &&Stamp| {
                let clash = || old.touch.clash(new.touch, old.workgroup == workgroup, self.is_fenced);
                !now.follows(old.past())
                    && (clash() == Clash::Always || clash() == Clash::UnlessEqual && changed(&shared))
            };
            let address = base + u64::from(shared.start);
            let with_gap = |old: &Stamp| Some((*old, self.gap(old, &stamp, address, now, program)?));
            if let Some((old, gap)) = stamps.iter().filter(clashes).find_map(with_gap) {
                report([old, stamp], address, gap, program, log);
            }
            let Some(pair) = new.pair else { continue };
            for old in stamps.iter().filter(|old| old.wave != wave && now.follows(old.past())) {
                let queue = program.steps[old.step as usize].instruction.as_ref().and_then(Queue::of);
                let clash = old.touch.clash(new.touch, true, self.is_fenced);
                let clashes = clash == Clash::Always || clash == Clash::UnlessEqual && changed(&shared);
                let earlier = queue.filter(|_| clashes).map(|queue| (old.wave.into(), queue, old.time));
                if let Some(lack) = earlier.and_then(|it| pair.lack(it, wave.into(), new.touch == Touch::Read)) {
                    report_lack([*old, stamp], address, lack, program, log);
                }
            }
        }
        page[new.touch.class()].update(bytes, stamp, |stamps, bytes| merge(stamps, stamp, now, || changed(&bytes)));
    }
}

/// The two stamps to keep out of three.
fn merge([first, second]: [Stamp; 2], new: Stamp, now: Moment, changed: impl Fn() -> bool) -> [Stamp; 2] {
    // A store that replaces another answers for both values.
    let replacing = |old: Stamp| {
        let recent = old.time >= now.last_barrier;
        let touch = match (old.touch, new.touch) {
            (_, touch) if !touch.is_store() => touch,
            (Touch::Mark, Touch::Mark) if !changed() => Touch::Mark,
            (Touch::Mark | Touch::Remark, Touch::Mark) => Touch::Remark,
            (old, _) if recent && (old == Touch::Overwrite || changed()) => Touch::Overwrite,
            _ => Touch::Store,
        };
        Stamp { touch, ..new }
    };
    let two_workgroups = first.workgroup != second.workgroup;
    match (now.follows(first.past()), now.follows(second.past())) {
        _ if two_workgroups && new.touch.is_read() => [first, second],
        (true, true) => [replacing(second); 2],
        (true, false) => [second, replacing(first)],
        (false, true) => [first, replacing(second)],
        _ if first != second && second.workgroup == new.workgroup => [first, second],
        _ => [second, new],
    }
}

#[cold]
fn report_lack(stamps: [Stamp; 2], address: u64, lack: Lack, program: &Program, log: &Log) {
    let sides = stamps.map(|stamp| (stamp.touch.noun(), stamp.actor(address, program)));
    let [(first, _), (second, _)] = sides;
    let kind = if matches!(lack, Lack::Wait(_)) { FindingKind::MissingWait } else { FindingKind::Race };
    log.report(kind, Some((Space::Global, address)), &sides, || match lack {
        Lack::Wait(queue) => format!(
            "a wave passes a barrier with its {first} still in flight, and it then races with another wave's {second}; \
             it needs {} first",
            queue.wait_text(0, program.image.chip)
        ),
        Lack::Invalidation => {
            format!("no acquire fence lies between the barrier after one wave's {first} and another's {second}")
        }
    });
}

#[cold]
fn report(mut stamps: [Stamp; 2], address: u64, gap: Gap, program: &Program, log: &Log) {
    stamps.sort_by_key(Stamp::past);
    let sides = stamps.map(|stamp| (stamp.touch.noun(), stamp.actor(address, program)));
    let [(first, _), (second, _)] = sides;
    log.report(FindingKind::Race, Some((Space::Global, address)), &sides, || match gap {
        _ if stamps[0].workgroup == stamps[1].workgroup => {
            format!("no barrier lies between one wave's {first} and another's {second}")
        }
        Gap::Wait => {
            let wait = Queue::of_stores(program.image.chip).wait_text(0, program.image.chip);
            format!("no {} lies between one workgroup's write and its signal", wait.split(' ').next().unwrap_or(&wait))
        }
        Gap::Release => "no release fence lies between one workgroup's write and its signal".into(),
        Gap::Acquire => "no acquire fence lies between a workgroup's seeing a signal and its read".into(),
        Gap::Signal => format!("nothing orders one workgroup's {first} and another's {second}"),
    });
}
