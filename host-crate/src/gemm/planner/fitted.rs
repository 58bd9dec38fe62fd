//! The time of the tiled family on the chips that have an estimate, as a formula that is fitted to it.
//!
//! The chips' figures are the estimate's own. The rest were fitted to 5,901 estimates of instances and splits on random
//! shapes; docs/pipelines.md has the method and the error. Times are in microseconds.

use wavetile_instances::{Instance, Kind};

use super::choice::{CODES_IN_A_CYCLE, Limit, SUMS_IN_FLIGHT, ceil, overlapped};
use super::fit::Question;
use crate::Target;

struct Chip {
    /// The clock at its peak, and with the matrix units never idle.
    peak_mhz: f32,
    loaded_mhz: f32,
    /// What memory sustains in a microsecond, for each CU.
    memory_bytes: f32,
}

const fn chip(target: Target) -> Option<Chip> {
    match target {
        Target::Gfx942 => Some(Chip { peak_mhz: 2100.0, loaded_mhz: 1200.0, memory_bytes: 4.08e6 / 304.0 }),
        Target::Gfx950 => Some(Chip { peak_mhz: 2400.0, loaded_mhz: 1530.0, memory_bytes: 6.16e6 / 256.0 }),
        _ => None,
    }
}

const LAUNCH: f32 = 2.82;
/// What a workgroup takes besides its steps and its stores, and what each sum of its tile adds to that.
const START: f32 = 1.64;
const START_OF_A_SUM: f32 = 0.056 / 1024.0;
/// What one CU moves in a microsecond, with as many bytes in flight as it can have.
const CU_BYTES: f32 = 70e3;
/// What stores add, over their bytes' time.
const STORES: f32 = 1.28;
/// The cycles of LDS that a step takes, over those that its bytes need.
const LDS_SLOWDOWN: f32 = 1.72;
/// What a wave takes to issue the load of a byte.
const ISSUE_OF_A_BYTE: f32 = 0.025 / 1024.0;
/// Finding the last part of a tile, each trip for the others, and their bytes' time over that at a CU's full rate.
const TICKET: f32 = 0.65;
const TRIP: f32 = 0.55;
const JOINING_SLOWDOWN: f32 = 2.49;
/// Likewise for the kernel that adds up parts, whose bytes' time is over that at memory's full rate.
const SUMMING: f32 = 1.56;
const SUMMING_SLOWDOWN: f32 = 1.96;

/// The share of a step for which a pipeline keeps the matrix unit busy, and the least time of a step.
const fn pace(kind: Kind) -> (f32, f32) {
    match kind {
        Kind::EightWaves => (0.81, 1.0),
        Kind::Direct => (0.92, 0.62),
        Kind::Relay => (1.0, 0.0),
        Kind::Ring => (0.52, 0.12),
        Kind::Streamed => (0.67, 0.0),
        Kind::Decode => (0.46, 0.08),
        _ => (0.57, 0.36),
    }
}

/// How a split deals the work to the busiest CU.
pub(super) struct Dealt {
    /// Its workgroups and the steps of each: those of whole tiles, and those of parts.
    pub phases: [(f32, f32); 2],
    pub parts: f32,
    /// Of the whole launch.
    pub partial_bytes: f32,
    /// The parts that a workgroup loads at once to add them up, or 0 if another kernel does.
    pub at_once: f32,
}

/// One instance on one problem and device.
pub(super) struct Fitted {
    chip: Chip,
    resident: f32,
    waves: f32,
    /// Cycles of a step: on the matrix unit, and at least.
    products: f32,
    least: f32,
    /// The matrix unit's cycles in all, for each CU.
    work: f32,
    /// The times of a step: at a CU's rate of loads, and for its latency.
    loads: f32,
    waiting: f32,
    start: f32,
    /// Sums of a workgroup's tile that are inside C, and the bytes of each result.
    sums: f32,
    result_bytes: f32,
    /// Bytes that all of memory moves in a microsecond, and the times to read A and B once and to write C.
    bandwidth: f32,
    inputs: f32,
    output: f32,
}

impl Fitted {
    /// `None` if the chip has no estimate. `steps` are those of all tiles, and `slow_step` is the cycles of one for
    /// an instance that masks, widens or has teams.
    pub fn new(question: &Question, instance: &Instance, resident: f32, steps: f32, slow_step: f32) -> Option<Fitted> {
        let (&Question { problem, ref sides, target, compute_units, .. }, tiling) = (question, &instance.tiling);
        let (chip, facts, (efficiency, latency)) = (chip(target)?, target.facts(), pace(instance.kind));
        let ([m, n, k], [down, across]) = (tiling.tile.map(|it| it as f32), tiling.waves.map(|it| it as f32));
        let (rows, cols, teams) = (m.min(problem.m as f32), n.min(problem.n as f32), instance.teams as f32);
        let (line, bandwidth) = (k * problem.a_type.size() as f32, chip.memory_bytes * compute_units as f32);
        let products = m * n * k / (facts.rates.products * facts.relative_rate(instance.types[0]));
        let staged_columns = if instance.kind == Kind::Streamed { 0.0 } else { n * (down + 1.0) };
        let lds = (m * (across + 1.0) + staged_columns) * line / facts.rates.lds_bytes * LDS_SLOWDOWN;
        let widening = if instance.coded_bits.is_some() { n * k / CODES_IN_A_CYCLE } else { 0.0 };
        let is_plain = tiling.is_aligned && !instance.widens && instance.teams == 1;
        let (k, result_bytes) = (problem.k as u32, problem.c_type.size() as f32);
        Some(Fitted {
            resident,
            waves: down * across * teams,
            products: products * teams / efficiency,
            least: if is_plain { lds.max(widening) } else { slow_step },
            work: steps * products / compute_units as f32,
            loads: (rows + cols * sides[1].share) * teams * line / CU_BYTES,
            waiting: latency + (m + n) * line / (down * across) * ISSUE_OF_A_BYTE,
            start: START + m * n * START_OF_A_SUM,
            sums: rows * n * teams,
            result_bytes,
            bandwidth,
            inputs: (sides[0].bytes(k) + sides[1].bytes(k)) / bandwidth,
            output: problem.batch as f32 * problem.m as f32 * problem.n as f32 * result_bytes / bandwidth,
            chip,
        })
    }

    /// The cycles that no split can better, given the mean steps of a CU.
    pub fn bound(&self, steps: f32) -> f32 {
        let step = (self.products.max(self.least) / self.chip.peak_mhz).max(self.loads);
        let main = (steps * step).max(self.work / self.chip.loaded_mhz).max(self.inputs);
        (LAUNCH + self.start + main + self.output * STORES) * self.chip.peak_mhz
    }

    /// The cycles at the peak clock, and what takes most of them. It spares the roots, and gives only a bound, if
    /// that is no better than `to_beat`.
    pub fn cycles(&self, Dealt { phases, parts, partial_bytes, at_once }: Dealt, to_beat: f32) -> (f32, Limit) {
        let [(whole, _), (cut, _)] = phases;
        let turns = phases.map(|(workgroups, _)| ceil(workgroups / self.resident));
        let steps = whole * phases[0].1 + cut * phases[1].1;
        let simds = (self.waves * (whole + cut).min(self.resident)).clamp(1.0, 4.0);
        let cycles = steps * (self.products * 4.0 / simds).max(self.least);
        let (loads, waiting) = (steps * self.loads, (turns[0] * phases[0].1 + turns[1] * phases[1].1) * self.waiting);
        let unsplit_share = whole / (whole + cut / parts).max(1.0);
        let stored = self.sums * (whole * self.result_bytes + cut * 4.0);
        let stores = (self.output * unsplit_share + partial_bytes / self.bandwidth).max(stored / CU_BYTES) * STORES;
        let adding = match at_once {
            _ if cut == 0.0 => 0.0,
            0.0 => {
                let bytes = partial_bytes / self.bandwidth * SUMMING_SLOWDOWN + self.output * (1.0 - unsplit_share);
                LAUNCH + SUMMING + ceil(parts / SUMS_IN_FLIGHT) * TRIP + bytes
            }
            _ => {
                let last = ceil(parts / at_once) * TRIP + parts * self.sums * 4.0 / CU_BYTES * JOINING_SLOWDOWN;
                TICKET + last + self.output * (1.0 - unsplit_share) * STORES
            }
        };
        let rest = LAUNCH + (turns[0] + turns[1]) * self.start + stores + adding;
        let least =
            (rest + (cycles / self.chip.peak_mhz).max(loads).max(waiting).max(self.inputs)) * self.chip.peak_mhz;
        if least >= to_beat {
            return (least, Limit::Latency);
        }

        // The clock goes as the cube root of the load.
        let arithmetic = (cycles / self.chip.peak_mhz)
            .max((f64::from(self.work) * f64::from(cycles).powi(2)).cbrt() as f32 / self.chip.loaded_mhz);
        let in_a_unit = overlapped([arithmetic, loads, waiting]);
        let main = (f64::from(in_a_unit).powi(3) + f64::from(self.inputs).powi(3)).cbrt() as f32;
        let limit = Limit::longest(arithmetic, loads.max(waiting), self.inputs);
        ((rest + main) * self.chip.peak_mhz, limit)
    }
}
