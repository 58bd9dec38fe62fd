//! Gathers the findings of a launch.

use super::lock;
use crate::launch::Dispatch;
use crate::{Finding, FindingKind, Memory, Site, Space};
use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// One mistake in an unrolled loop shows in hundreds of instructions.
const MOST_OF_A_KIND: usize = 3;
/// Pairs of instructions that are looked up before the rest are taken for repeats.
const MOST_SEEN: usize = 1 << 12;

/// Who ran which step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Actor {
    pub workgroup: u64,
    pub wave: usize,
    pub lane: Option<usize>,
    pub step: usize,
}

impl Actor {
    pub fn in_lane(self, lane: usize) -> Actor {
        Actor { lane: Some(lane), ..self }
    }

    /// In the first lane of `lanes`.
    pub fn among(self, lanes: u64) -> Actor {
        Actor { lane: crate::exec::active(lanes).next(), ..self }
    }
}

pub(crate) struct Log<'a> {
    memory: &'a Memory,
    dispatch: &'a Dispatch<'a>,
    last_workgroup_wanted: AtomicU64,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    seen: HashSet<(u64, FindingKind, [usize; 2])>,
    findings: Vec<(u64, Finding)>,
}

impl<'a> Log<'a> {
    pub fn new(memory: &'a Memory, dispatch: &'a Dispatch<'a>) -> Log<'a> {
        Log { memory, dispatch, last_workgroup_wanted: u64::MAX.into(), entries: Mutex::default() }
    }

    /// Earlier workgroups than one that went wrong still finish, so that the report does not depend on the threads.
    pub fn last_workgroup_wanted(&self) -> u64 {
        self.last_workgroup_wanted.load(Relaxed)
    }

    /// `sides` has one or two members, each with its role.
    #[cold]
    pub fn report(
        &self,
        kind: FindingKind,
        place: Option<(Space, u64)>,
        sides: &[(&'static str, Actor)],
        message: impl FnOnce() -> String,
    ) {
        let workgroup = sides.iter().map(|(_, actor)| actor.workgroup).max().unwrap_or(0);
        // A read of global memory that nobody has written yet may turn out to race with a later workgroup.
        let goes_on = kind == FindingKind::Uninitialised && matches!(place, Some((Space::Global, _)));
        if !goes_on {
            self.last_workgroup_wanted.fetch_min(workgroup, Relaxed);
        }
        let mut entries = lock(&self.entries);
        let steps = [sides[0].1.step, sides[sides.len() - 1].1.step];
        let is_first = || entries.findings.iter().all(|(_, finding)| finding.kind != kind);
        if entries.seen.len() >= MOST_SEEN && !is_first() || !entries.seen.insert((workgroup, kind, steps)) {
            return;
        }
        let sites = sides.iter().map(|&(role, actor)| self.site(role, actor)).collect();
        let (space, address) = place.unzip();
        let argument = address.filter(|_| space == Some(Space::Global)).and_then(|address| self.argument_near(address));
        entries.findings.push((workgroup, Finding { kind, space, address, argument, message: message(), sites }));
    }

    fn site(&self, role: &'static str, actor: Actor) -> Site {
        let program = self.dispatch.program;
        let step = &program.steps[actor.step];
        Site {
            role,
            workgroup: self.dispatch.position(actor.workgroup),
            wave: actor.wave as u32,
            lane: actor.lane.map(|lane| lane as u32),
            address: step.address,
            instruction: program.text(step),
            source: program.image.lines.at(step.address),
        }
    }

    fn argument_near(&self, address: u64) -> Option<(String, i64)> {
        let region = self.memory.region_near(address)?;
        let (name, pointer) = self.dispatch.argument_within(region.base, region.bytes.len())?;
        Some((name, address.wrapping_sub(pointer) as i64))
    }

    /// The first few findings of each kind that differ in their source lines.
    pub fn findings(&self) -> Vec<Finding> {
        let mut all = std::mem::take(&mut lock(&self.entries).findings);
        all.retain(|(workgroup, _)| *workgroup <= self.last_workgroup_wanted());
        all.sort_by_key(|(workgroup, finding)| (finding.kind, *workgroup));
        let places = |finding: &Finding| {
            let place = |site: &Site| site.source.clone().ok_or(site.address);
            let mut places: Vec<_> = finding.sites.iter().map(place).collect();
            places.sort();
            places
        };
        let mut kept: Vec<Finding> = Vec::new();
        for (_, finding) in all {
            // Whether a racing read finds anything written is a matter of order.
            let explains = |cause: &Finding| cause.kind <= FindingKind::MissingWait && cause.space == finding.space;
            let is_effect = finding.kind == FindingKind::Uninitialised && kept.iter().any(explains);
            let alike = || kept.iter().filter(|other| other.kind == finding.kind);
            if !is_effect && alike().count() < MOST_OF_A_KIND && alike().all(|other| places(other) != places(&finding))
            {
                kept.push(finding);
            }
        }
        kept
    }
}
