//! Chooses the few workgroups that stand for a launch, and records them.

use super::buffers::Misses;
use super::constants::Card;
use super::op::{Op, Timed, classify};
use super::trace::{Trace, Tracer};
use crate::launch::Dispatch;
use crate::{Finding, Memory};
use std::collections::BTreeMap;

/// Workgroups traced, evenly from the first to the last.
const SAMPLES: u64 = 5;
/// Neighbours among them whose work differs by more than this factor get another between them, up to this many in all.
const ALIKE: f64 = 1.1;
const MOST_SAMPLES: usize = 16;
/// Instructions for each of tracing, taking tickets and glancing, after which no other workgroup starts.
const BUDGET: u64 = 2_000_000;
/// How often a workgroup is run again to see what the last one to take a ticket does.
const TICKETS: u64 = 64;
/// The most workgroups of a die whose loads are compared.
const NEIGHBOURS: u64 = 128;
/// Bounds the events that are simulated times the waves that each must be chosen among.
const MOST_EFFORT: u64 = 10_000_000;

/// All that the timing needs to know of a launch. It depends on no fitted constant.
pub(super) struct Sample {
    pub timed: Vec<Timed>,
    pub traces: Vec<Trace>,
    /// The instructions that each of them stands for.
    pub works: Vec<f64>,
    /// The traces that the busiest CU is simulated on, in order.
    pub queue: Vec<usize>,
    /// How many of them it holds at once.
    pub slots: usize,
    /// How many of that CU's workgroups each trace stands for.
    pub counts: Vec<f64>,
    /// How many CUs as busy as that one would do the launch's work.
    pub busy_units: f64,
    pub compute_units: u32,
    pub misses: Vec<Misses>,
}

impl Sample {
    pub fn take(
        memory: &Memory,
        dispatch: &Dispatch,
        card: &Card,
        compute_units: u32,
        limit: u64,
    ) -> Result<Sample, Vec<Finding>> {
        let (timed, workgroups, units) = (classify(dispatch), dispatch.workgroups(), u64::from(compute_units));
        let dynamic_lds = dispatch.lds_bytes as u32 - dispatch.kernel.metadata().lds_bytes;
        let fitting = dispatch.kernel.occupancy(dispatch.block.iter().product(), dynamic_lds).workgroups_per_cu;
        let turns = workgroups.div_ceil(units);
        let slots = turns.min(fitting.max(1).into());

        let mut tracer = Tracer::new(memory, dispatch, &timed, limit);
        let (places, mut traces) = spread(&mut tracer, workgroups, units)?;
        let works: Vec<_> = traces.iter().map(Trace::work).collect();
        // A turn lasts as long as the heaviest workgroup that was seen in it, or else as the nearest.
        let of_turn = |turn: u64| {
            let distance = |index: &usize| (places[*index] / units).abs_diff(turn);
            let order = |a: &usize, b: &usize| distance(a).cmp(&distance(b)).then(works[*b].total_cmp(&works[*a]));
            (0..places.len()).min_by(order).unwrap_or(0)
        };
        let turn_at = |at: u64, count: u64| ((at as f64 + 0.5) * turns as f64 / count as f64) as u64;
        let evenly = |count: u64| (0..count).map(move |at| of_turn(turn_at(at, count)));
        let (mut counts, looks) = (vec![0.0; traces.len()], turns.min(4096));
        evenly(looks).for_each(|index| counts[index] += turns as f64 / looks as f64);
        let mut half = evenly(looks).map(|index| works[index]).sum::<f64>() / 2.0;
        let halfway = evenly(looks).position(|index| {
            half -= works[index];
            half < 0.0
        });

        let longest = traces.iter().map(Trace::len).max().unwrap_or(1);
        let affordable = (MOST_EFFORT / longest as u64 / (slots * dispatch.waves() as u64).max(8)).max(1);
        let length = if turns <= 3 * slots { turns } else { 2 * slots }.min(affordable);
        let mut queue: Vec<_> = evenly(length).collect();
        let last = queue[queue.len() - 1];
        if let Some((tickets, trace)) = last_to_arrive(&mut tracer, places[last], &traces[last]) {
            let count = (counts[last] / tickets as f64).ceil().min(counts[last]);
            counts[last] -= count;
            counts.push(count);
            queue[length as usize - 1] = traces.len();
            traces.push(trace);
        }

        // Workgroups go to the dies in turn. The round in which half of the work is done stands for the rest.
        let (dies, round) = (card.dies_of(compute_units), units * slots);
        let start = (turn_at(halfway.unwrap_or(0) as u64, looks) / slots).min((workgroups / round).max(1) - 1) * round;
        let (mut lines, deadline) = (Vec::new(), tracer.instructions + BUDGET);
        for workgroup in (start..workgroups.min(start + round)).step_by(dies as usize).take(NEIGHBOURS as usize) {
            if tracer.instructions < deadline {
                lines.extend(tracer.glance(workgroup));
            }
        }
        let (mut loaded, busy_units) = ([0.0; 256], workgroups as f64 / turns as f64);
        for (trace, count) in traces.iter().zip(&counts) {
            for event in trace.events().filter(|event| timed[event.step as usize].op == Op::Load) {
                loaded[usize::from(event.buffer)] +=
                    f64::from(event.bytes) * f64::from(event.weight) * count * busy_units;
            }
        }
        let misses = tracer.into_buffers().misses(&loaded, &lines, dies);
        let (works, slots) = (traces.iter().map(Trace::work).collect(), slots.min(length) as usize);
        Ok(Sample { timed, traces, works, queue, slots, counts, busy_units, compute_units, misses })
    }
}

/// Some workgroups' numbers and their traces, closer together where the work changes.
fn spread(tracer: &mut Tracer, workgroups: u64, units: u64) -> Result<(Vec<u64>, Vec<Trace>), Vec<Finding>> {
    let evenly = |at: u64| (u128::from(workgroups - 1) * u128::from(at) / u128::from(SAMPLES - 1)) as u64;
    let mut first = [0, SAMPLES - 1].into_iter().chain(1..SAMPLES - 1).map(evenly);
    let mut samples = BTreeMap::<u64, (f64, Trace)>::new();
    while samples.len() < MOST_SAMPLES && tracer.instructions < BUDGET {
        let works = || samples.iter().map(|(&place, &(work, _))| (place, work));
        let neighbours = works().zip(works().skip(1));
        let unlike = neighbours.filter(|(a, b)| b.0 / units > a.0 / units + 1 && a.1.max(b.1) > ALIKE * a.1.min(b.1));
        let between = unlike.max_by_key(|(a, b)| b.0 - a.0).map(|(a, b)| (a.0 / units).midpoint(b.0 / units) * units);
        let Some(place) = first.find(|place| !samples.contains_key(place)).or(between) else { break };
        let trace = tracer.trace(place)?;
        samples.insert(place, (trace.work(), trace));
    }
    Ok(samples.into_iter().map(|(place, (_, trace))| (place, trace)).unzip())
}

/// Where workgroups count themselves and the last does more, no sample would meet the last. Running one again and
/// again does. Gives how many runs that took, and the longer trace.
fn last_to_arrive(tracer: &mut Tracer, workgroup: u64, usual: &Trace) -> Option<(u64, Trace)> {
    let (work, deadline) = (usual.work(), tracer.instructions + BUDGET);
    for tickets in (2..=TICKETS).take_while(|_| usual.takes_a_ticket) {
        let trace = tracer.trace(workgroup).ok()?;
        if trace.work() > work {
            return Some((tickets, trace));
        }
        if trace.work() < work || tracer.instructions > deadline {
            break;
        }
    }
    None
}
