//! The family of kernels that give each team one tile, or one part of it: the splits that it offers, and its model of
//! their time where the chip has no [`Fitted`] one. A model ranks choices; its times are no prediction of a GPU's.

use wavetile_instances::Kind;
use wavetile_kernel::chip::{self, Rates};
use wavetile_kernel::gemm::Work;

use super::choice::{
    CODES_IN_A_CYCLE, Choice, Estimate, Limit, MAX_ITEMS, Placement, SUMS_IN_FLIGHT, Split, ceil, floor, overlapped,
};
use super::fit::{Copies, Question};
use super::fitted::{Dealt, Fitted};
use super::instance::Instance;
use crate::operator::Cheapest;
use crate::{DType, Target};

/// The most partial sums that a plan keeps. A split that would need more gets fewer parts.
const MAX_PARTIAL_BYTES: f32 = (4u64 << 30) as f32;
/// A static kernel's time over that of its dynamic twin, whose divisions and masks it lacks.
const STATIC_TIME: f32 = 0.95;

pub(super) fn offer(question: &Question, instance: &'static Instance, copies: &Copies, to: &mut Cheapest<Choice>) {
    let (model, target) = (Model::new(question, instance.0, copies), question.target);
    if instance.0.shape.is_none() && model.score(&model.bound()) >= to.cost {
        return;
    }
    let longest_part = (question.problem.longest_sum() / instance.tile()[2] as usize).min(u32::MAX as usize);
    let fewest = model.steps.div_ceil(longest_part as u32);
    let mut offer = |split: Split, factor: f32| {
        let mut splits = [split.parts, fewest].into_iter().map(|parts| limited(&model, 0, parts.into()));
        let Some(split) = (if fewest > 1 { splits.find(|it| it.parts >= fewest) } else { Some(split) }) else { return };
        let estimate = model.estimate(split, if factor < 1.0 { f32::INFINITY } else { to.cost });
        to.offer(model.score(&estimate) * factor, || {
            let placement = Placement {
                trimmed: 0,
                span: [1, 1],
                cluster: 1,
                slots: question.compute_units * model.resident as u32,
                most_workgroups: u64::MAX,
                group: 8,
                strands: dies(target, question.compute_units),
            };
            Choice {
                instance,
                copies: *copies,
                tiles: model.tiles,
                split,
                joins: model.joins(split),
                placement,
                estimate,
            }
        });
    };
    let all_in = |parts: u32| limited(&model, 0, parts.into());
    match (&instance.0.shape, question.problem.split_k) {
        // Partial sums have 32 bits.
        _ if instance.0.output == DType::F64 => offer(all_in(1), 1.0),
        // Whoever names a static kernel's sizes and its split wants that kernel, unless others are known to be faster.
        (Some(shape), Some(_)) if !model.rates.is_measured => offer(all_in(shape.schedule.parts()), 0.0),
        (Some(shape), _) => offer(all_in(shape.schedule.parts()), STATIC_TIME),
        // If one launch cannot take all the parts, several do.
        (None, Some(parts @ 2..)) if question.is_strict => offer(Split { whole: 0, parts }, 1.0),
        (None, Some(parts)) => offer(all_in(parts), 1.0),
        (None, None) => splits(&model).for_each(|split| offer(split, 1.0)),
    }
}

/// No split, and the splits that cut the last, partly filled round into about one, two or three full ones. Where a
/// ticket makes a split cheap, so do the powers of two below those.
fn splits(model: &Model) -> impl Iterator<Item = Split> {
    let tail = model.tiles % model.round;
    let (filling, mut last) = (model.round.checked_div(tail).unwrap_or(0), 1);
    let powers = (1..filling.max(1).ilog2() + 1).map(|bits| 1 << bits).filter(|_| model.at_once > 0);
    let rounds = (1..=3).filter_map(move |rounds| (rounds * model.round).checked_div(tail));
    let cuts = powers.chain(rounds).filter_map(move |parts| {
        let split = limited(model, model.tiles - tail, parts);
        (split.parts > std::mem::replace(&mut last, split.parts)).then_some(split)
    });
    std::iter::once(Split { whole: model.tiles, parts: 1 }).chain(cuts)
}

/// Cuts the tiles after the first `whole` into as many of `parts` as their steps, one launch and the workspace allow.
fn limited(model: &Model, whole: u64, parts: u64) -> Split {
    let mut split = Split { whole, parts: parts.min(model.steps.into()) as u32 };
    // A counter takes the room of a part.
    let bytes =
        |split: Split| model.partial_bytes(Split { parts: split.parts + u32::from(model.joins(split)), ..split });
    while split.parts > 1 && (split.items(model.tiles) > MAX_ITEMS || bytes(split) > MAX_PARTIAL_BYTES) {
        split.parts /= 2;
    }
    if split.parts > 1 { split } else { Split { whole: model.tiles, parts: 1 } }
}

/// Drivers do not report a device's dies, and a partition or a cut-down chip has fewer than the whole one.
pub(crate) fn dies(target: Target, compute_units: u32) -> u32 {
    let fits =
        |&dies: &u32| compute_units.is_multiple_of(dies) && compute_units <= dies * target.facts().most_cus_on_a_die;
    [1, 2, 4, 6, 8].into_iter().filter(|&dies| dies <= target.dies()).find(fits).unwrap_or(1)
}

/// What the model needs to know of a pipeline.
struct Pace {
    /// The share of its busiest unit's time that it keeps that unit busy.
    efficiency: f32,
    /// Steps whose loads are in flight at once.
    depth: f32,
    /// Its steps are rounded up to a multiple of this.
    unrolled: f32,
}

const fn pace(kind: Kind) -> Pace {
    match kind {
        Kind::EightWaves => Pace { efficiency: 0.95, depth: 1.0, unrolled: 1.0 },
        Kind::Direct => Pace { efficiency: 0.95, depth: 2.0, unrolled: 2.0 },
        Kind::Alternating => Pace { efficiency: 0.9, depth: 1.0, unrolled: 1.0 },
        Kind::Promoted => Pace { efficiency: 0.92, depth: 1.0, unrolled: 1.0 },
        Kind::Decode => Pace { efficiency: 0.65, depth: 3.0, unrolled: 1.0 },
        _ => Pace { efficiency: 0.7, depth: 1.0, unrolled: 1.0 },
    }
}

/// One instance on one problem and device: all of the model that does not depend on the split.
struct Model {
    tiles: u64,
    steps: u32,
    /// Tiles that give every CU one workgroup.
    round: u64,
    rates: Rates,
    pace: Pace,
    /// Cycles for which a step, and then writing a tile, keep a CU busy.
    step: f32,
    epilogue: f32,
    /// Workgroups that fit on a CU together.
    resident: f32,
    /// Bytes that all of memory moves in a cycle.
    bandwidth: f32,
    /// Cycles to read A and B once and write C.
    memory: f32,
    packing: f32,
    partial_bytes: f32,
    inside: f32,
    /// The parts that the kernel loads at once to add them up itself, or 0 if it cannot.
    at_once: u32,
    fitted: Option<Fitted>,
}

impl Model {
    fn new(question: &Question, instance: &wavetile_instances::Instance, copies: &Copies) -> Model {
        let (&Question { problem, ref sides, target, compute_units, .. }, tiling) = (question, &instance.tiling);
        let (rates, pace) = (chip::Model::rates(target, compute_units), pace(instance.kind));
        let [m, n, k] = [problem.m, problem.n, problem.k].map(|size| size as u32);
        let (down, across) = (m.div_ceil(tiling.tile[0]), n.div_ceil(tiling.tile[1]));
        let [tile_m, tile_n, tile_k] = tiling.tile.map(|size| size as f32);
        let (rows, cols) = (tile_m.min(m as f32), tile_n.min(n as f32));
        let (teams, line) = (instance.teams as f32, tile_k * instance.types[0].size() as f32);

        let is_promoted = instance.kind == Kind::Promoted;
        let rate = rates.products * target.facts().relative_rate(instance.types[0]);
        let arithmetic = tile_m * tile_n * tile_k / if is_promoted { PROMOTED_PRODUCTS } else { rate };
        // Each operand is written to LDS once, and read once by each wave across from it.
        let lds =
            (tile_m * (tiling.waves[1] + 1) as f32 + tile_n * (tiling.waves[0] + 1) as f32) * line / rates.lds_bytes;
        let fetch = |side: usize, rows: f32| {
            let vectors = tiling.is_aligned || sides[side].has_vectors(problem.k, tiling.k_is_contiguous(side));
            rows * if vectors { tile_k * sides[side].dtype.size() as f32 } else { tile_k * SINGLE_LOAD_BYTES }
        };
        let loads = (fetch(0, rows) + fetch(1, cols * sides[1].share)) / rates.l2_bytes;
        let widening = if instance.widens {
            (tile_m + tile_n) * tile_k / WIDENED_IN_A_CYCLE
        } else {
            instance.coded_bits.map_or(0.0, |_| tile_n * tile_k / CODES_IN_A_CYCLE)
        };
        let busiest = arithmetic.max(lds).max(loads).max(widening);
        let others = (arithmetic + lds + loads + widening - busiest) * NOT_OVERLAPPED;
        let masks = if tiling.is_aligned || is_promoted { 1.0 } else { MASKED_SLOWDOWN };

        let bandwidth = rates.memory_bytes * compute_units as f32;
        let output = problem.batch as f32 * m as f32 * n as f32 * problem.c_type.size() as f32;
        let pack = |bytes: usize| rates.launch + 2.0 * rates.latency + 2.0 * bytes as f32 / bandwidth;
        let padded = |size: u32| size.next_multiple_of(16) as f32;
        let by_registers = floor(rates.accumulators / (tile_m * tile_n * teams));
        let model = Model {
            tiles: (u64::from(down) * u64::from(across)).saturating_mul(problem.batch as u64),
            steps: k.div_ceil(tiling.tile[2]),
            round: u64::from(compute_units) * u64::from(instance.teams),
            step: (busiest + others) * masks * teams / pace.efficiency,
            epilogue: rows * tile_n * teams * 4.0 / rates.l2_bytes,
            resident: ((target.lds_bytes() / instance.lds_bytes) as f32).min(by_registers).clamp(1.0, 4.0),
            memory: (sides[0].bytes(k) + sides[1].bytes(k) + output) / bandwidth,
            packing: copies.iter().flatten().map(|copy| pack(copy.bytes)).sum(),
            partial_bytes: rows * tile_n * 4.0,
            inside: padded(m) * padded(n) / (down as f32 * tile_m * across as f32 * tile_n),
            // A total that may pass 32 bits is left to the kernel that has 64.
            at_once: if problem.k > problem.longest_sum() { 0 } else { instance.parts_at_once(target) },
            rates,
            pace,
            bandwidth,
            fitted: None,
        };
        let steps = model.tiles as f32 * model.steps as f32;
        Model { fitted: Fitted::new(question, instance, model.resident, steps, model.step), ..model }
    }

    /// The time, with a handicap on AMD for leaving much of the chip idle. Nobody has timed these kernels there, whereas
    /// the cost of idle CUs has been measured, so close calls go to the choice that fills the chip. A fitted model
    /// is nearer the truth, and its calls must be closer.
    fn score(&self, estimate: &Estimate) -> f32 {
        let handicap = match estimate.fill {
            fill if fill >= 0.75 || self.rates.is_measured => 0.0,
            fill if fill >= 0.5 => 0.2,
            fill => 1.1 - fill,
        };
        estimate.cycles * (1.0 + handicap * if self.fitted.is_some() { 0.25 } else { 1.0 })
    }

    fn joins(&self, split: Split) -> bool {
        self.at_once > 0 && (2..=Work::MOST_JOINED).contains(&split.parts)
    }

    /// What no split can better.
    fn bound(&self) -> Estimate {
        if let Some(fitted) = &self.fitted {
            let cycles = self.packing + fitted.bound(self.tiles as f32 / self.round as f32 * self.steps as f32);
            return Estimate { cycles, fill: self.inside, limit: Limit::Memory };
        }
        let busy = self.tiles as f32 / self.round as f32 * (self.steps as f32 * self.step + self.epilogue);
        let main = overlapped([busy + self.rates.latency, 0.0, self.memory]);
        Estimate { cycles: self.rates.launch + self.packing + main, fill: self.inside, limit: Limit::Memory }
    }

    /// It may give only a bound, if that is no better than `to_beat`.
    fn estimate(&self, split: Split, to_beat: f32) -> Estimate {
        let (Rates { latency, launch, .. }, round) = (self.rates, self.round as f32);
        let (parts, partials) = (split.parts as f32, (self.tiles - split.whole) as f32 * split.parts as f32);
        let (whole_rounds, split_rounds) = (ceil(split.whole as f32 / round), ceil(partials / round));
        let fill = self.inside * self.tiles as f32 / (round * (whole_rounds + split_rounds / parts));
        if let Some(fitted) = &self.fitted {
            let phases = [(whole_rounds, self.steps as f32), (split_rounds, ceil(self.steps as f32 / parts))];
            let at_once = if self.joins(split) { self.at_once as f32 } else { 0.0 };
            let (cycles, limit) = fitted.cycles(
                Dealt { phases, parts, partial_bytes: self.partial_bytes(split), at_once },
                to_beat - self.packing,
            );
            return Estimate { cycles: self.packing + cycles, fill, limit };
        }

        // The busiest CU's workgroups share its units, and those that are resident together wait for memory together.
        let phase = |rounds: f32, steps: f32| {
            let busy = rounds * (ceil(steps / self.pace.unrolled) * self.pace.unrolled * self.step + self.epilogue);
            let turns = ceil(rounds / self.resident);
            (busy + turns * latency, turns * (ceil(steps / self.pace.depth) + 1.0) * latency)
        };
        let (whole, cut) =
            (phase(whole_rounds, self.steps as f32), phase(split_rounds, ceil(self.steps as f32 / parts)));
        let (busy, waiting) = (whole.0 + cut.0, whole.1 + cut.1);
        let traffic = self.partial_bytes(split) / self.bandwidth;
        let memory = self.memory + traffic;
        let summing =
            if partials > 0.0 { launch + traffic + ceil(parts / SUMS_IN_FLIGHT) * latency / 3.0 } else { 0.0 };

        let main = overlapped([busy, waiting, memory]);
        let limit = Limit::longest(busy, waiting, memory);
        Estimate { cycles: launch + self.packing + main + summing, fill, limit }
    }

    /// The workspace that this split's partial sums take.
    fn partial_bytes(&self, split: Split) -> f32 {
        (self.tiles - split.whole) as f32 * split.parts as f32 * self.partial_bytes
    }
}

/// The multiply-adds of f64 in a cycle of sm_90.
const PROMOTED_PRODUCTS: f32 = 128.0;
/// A load of one element takes as long as a load of this many bytes.
const SINGLE_LOAD_BYTES: f32 = 16.0;
/// 8-bit floats that a CU's vector units decode.
const WIDENED_IN_A_CYCLE: f32 = 4.0;
/// The share of the other units' time that the busiest does not hide.
const NOT_OVERLAPPED: f32 = 0.1;
/// What masks and address arithmetic in the loop cost.
const MASKED_SLOWDOWN: f32 = 1.5;
