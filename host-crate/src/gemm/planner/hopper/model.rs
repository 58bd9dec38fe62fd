//! The time of a kernel that uses Hopper's copy engine.
//!
//! Its constants were fitted to timings on an H100 SXM, as docs/hopper.md describes, so that it picks well; a few are
//! therefore not the card's true rates. Times are in nanoseconds, and rates are a CU's.

use wavetile_instances::{Instance, Kind};
use wavetile_kernel::gemm::hopper::stages_of_persistent;
use wavetile_kernel::hopper::{GROUP_ROWS, LINE_BYTES};

use super::Way;
use crate::gemm::planner::choice::{Estimate, Limit, ceil};
use crate::gemm::planner::fit::{Copies, Packed, Question};
use crate::gemm::problem::Description;

/// The other kernels' model counts cycles, at this many in a nanosecond.
const CLOCK: f32 = 1.755;
/// A launch that has no work, what each further tile of a span adds to it, and what a span of over two does.
const START: f32 = 2750.0;
const SPANNING: (f32, f32) = (17.5, 94.5);
/// A step's products, for each element of the tile, and what they take besides if one warpgroup does them all.
const PRODUCT: f32 = 0.0203;
const ALONE: f32 = 14.6;
/// At the power limit, a step takes this for each element, each row read from LDS, and each row that it loads.
const POWER: [f32; 3] = [0.0136, 0.128, 0.416];
/// A warpgroup cannot multiply 8-bit floats while it adds them up: its products take this much longer, and this more.
const FP8_ALONE: (f32, f32) = (1.5, 27.8);
/// Loading a step: once, and for each row.
const LOAD: (f32, f32) = (8.03, 0.846);
/// From a free stage to its data.
const LATENCY: f32 = 846.0;
/// Bytes in a nanosecond: from L2, from memory, and from memory for decode tiles, which reach further ahead.
const L2_BYTES: f32 = 51.5;
const MEMORY_BYTES: f32 = 22.5;
const DECODE_BYTES: f32 = 23.7;
/// L2's time shrinks to this share in a launch of many rounds.
const SETTLED: f32 = 0.986;
/// Workgroups that read one line at about the same time share its trip from L2. This many more halve its cost.
const SHARED_READS: f32 = 19.2;
/// The share of a load's cost that each workgroup of a cluster still has.
const UNSHARED: f32 = 0.0877;
/// Memory's time grows by these shares: for an idle last round, and for what swapped tiles reread.
const IDLING: f32 = 0.157;
const REREADING: f32 = 0.101;
/// And by this over the stages that can be in flight.
const SHALLOW: f32 = 0.319;
/// What a kernel saves if it can wait beside the one before it.
const HEAD_START: f32 = 309.0;
/// Finishing a tile: once, and for each 16 bits. The first is for the persistent pipeline, the second for the swapped.
const FINISH: [(f32, f32); 2] = [(485.0, 0.0172), (209.0, 0.0132)];
/// Likewise adding up a cluster's sums: once, and for each element.
const ADD_UP: [(f32, f32); 2] = [(296.0, 0.148), (217.0, 0.279)];
/// Each further wave of clusters that add up.
const CROWDING: f32 = 2330.0;
/// The kernel that adds up partial sums: once, for each part, and for each pass over their bytes at L2's rate.
const SUM: [f32; 3] = [2910.0, 118.0, 1.39];
/// Packing: once, and the passes over a copy's bytes at memory's rate, without and with a transposition.
const PACK: (f32, [f32; 2]) = (2160.0, [2.66, 3.02]);
/// Of an H100's 132 CUs, those that clusters of each size fill, with one workgroup on a CU and with two. A cluster stays
/// within one group of CUs. The driver reports these.
const FILLED: [[u32; 8]; 2] = [[132, 132, 117, 120, 110, 102, 105, 120], [132, 132, 118, 124, 117, 117, 112, 120]];

/// All of the model that depends on neither the cluster nor the split.
pub(super) struct Model<'a> {
    instance: &'a Instance,
    problem: &'a Description,
    is_swapped: bool,
    pub compute_units: u32,
    /// Workgroups that fit on a CU together.
    pub resident: u32,
    /// Tiles down and across one matrix.
    pub grid: [u32; 2],
    pub steps: u32,
    /// A step's products, and the least between two steps that the ring's depth allows.
    products: f32,
    refill: f32,
    /// Reading A and B once and writing C.
    memory: f32,
    packing: f32,
}

impl<'a> Model<'a> {
    pub fn new(question: &Question<'a>, instance: &'a Instance, copies: &Copies) -> Self {
        let Question { problem, ref sides, target, compute_units, .. } = *question;
        let ([m, n, k], tile) = ([problem.m, problem.n, problem.k].map(|size| size as u32), instance.tiling.tile);
        let (is_swapped, grid) = (instance.kind == Kind::Swapped, [m.div_ceil(tile[0]), n.div_ceil(tile[1])]);
        let input = |side: usize| {
            let passes = if is_swapped && grid[1 - side] > 1 { 1.0 + REREADING } else { 1.0 };
            sides[side].bytes(k) * passes
        };
        let output = problem.batch as f32 * m as f32 * n as f32 * problem.c_type.size() as f32;
        let bytes = input(0) + input(1) + output;
        let rate = if is_swapped && m <= tile[0] { DECODE_BYTES } else { MEMORY_BYTES } * compute_units as f32;
        let pack = |copy: &Packed| PACK.1[usize::from(copy.transposes)] * copy.bytes as f32;
        let packed = copies.iter().flatten().map(pack).sum::<f32>() / (MEMORY_BYTES * compute_units as f32);

        let products = (tile[0] * tile[1]) as f32 * PRODUCT;
        let stages = match is_swapped {
            true => instance.lds_bytes / ((tile[0] + tile[1]) * LINE_BYTES),
            false => stages_of_persistent([tile[0], tile[1]]),
        };
        Model {
            instance,
            problem,
            is_swapped,
            compute_units,
            resident: target.lds_bytes() / instance.lds_bytes,
            grid,
            steps: k.div_ceil(tile[2]),
            products: match tile[usize::from(is_swapped)] {
                GROUP_ROWS if instance.types[0].is_fp8() => products * FP8_ALONE.0 + FP8_ALONE.1,
                GROUP_ROWS => products + ALONE,
                _ => products,
            },
            refill: LATENCY / (stages - 1) as f32,
            memory: bytes / rate * (1.0 + SHALLOW / (stages - 1) as f32),
            packing: if packed > 0.0 { PACK.0 + packed } else { 0.0 },
        }
    }

    /// The cycles that no way can better, since none shortens the products or the passes over memory.
    pub fn bound(&self) -> f32 {
        let products = self.tiles([1, 1]) as f32 * self.steps as f32 * self.products / self.compute_units as f32;
        (self.packing + START + products.max(self.memory - HEAD_START)) * CLOCK
    }

    /// The clusters' tiles down and across one matrix. A span's sides are powers of two.
    fn cluster_grid(&self, span: [u32; 2]) -> [u32; 2] {
        [0, 1].map(|side| (self.grid[side] + span[side] - 1) >> span[side].ilog2())
    }

    /// The schedule's tiles.
    pub fn tiles(&self, span: [u32; 2]) -> u64 {
        let [down, across] = self.cluster_grid(span).map(u64::from);
        (down * across).saturating_mul(self.problem.batch as u64)
    }

    /// The CUs that clusters of this size fill.
    pub fn usable(&self, cluster: u32) -> u32 {
        (self.compute_units * FILLED[usize::from(self.resident > 1)][cluster as usize - 1] / FILLED[0][0]).max(1)
    }

    /// The rows of the clusters' tiles that are numbered together.
    pub fn group(&self, span: [u32; 2]) -> u32 {
        match (span, self.instance.tiling.tile) {
            // L2 bounds narrow tiles. With few rows, many workgroups read the A that they do not share at the same time.
            ([2, 1], [_, ..=128, _]) => 4,
            // A round then covers about a square of C.
            (_, [m, ..]) => 2048 / (m * span[0]),
        }
    }

    /// The rows that one workgroup's step takes from L2, when the step has these `rows` of A and B.
    fn rows_from_l2(&self, Way { span, parts, .. }: Way, rows: [f32; 2]) -> f32 {
        let [down, across] = self.cluster_grid(span).map(|count| count as f32);
        let together = (self.compute_units * self.resident) as f32 / (span[0] * span[1] * parts) as f32;
        let together = together.min(down * across);
        let readers_of_a = (together / down.min(self.group(span) as f32)).max(1.0).min(across);
        let readers = [readers_of_a, (together / readers_of_a).max(1.0).min(down)];
        let share = |side: usize| match span[1 - side] {
            1 => SHARED_READS / (SHARED_READS + readers[side] - 1.0),
            sharers => UNSHARED + (1.0 - UNSHARED) / sharers as f32,
        };
        rows[0] * share(0) + rows[1] * share(1)
    }

    /// `None` if a bound shows that it cannot take under `to_beat` cycles.
    pub fn estimate(&self, way @ Way { span, parts, adds_up }: Way, to_beat: f32) -> Option<Estimate> {
        let [m, n, _] = self.instance.tiling.tile.map(|size| size as f32);
        let (rows, area) = ([m.min(self.problem.m as f32), n.min(self.problem.n as f32)], span[0] * span[1]);
        let (items, all) = (self.tiles(span) as f32 * (area * parts) as f32, self.compute_units as f32);
        let (rounds, mean) = (ceil(items / self.usable(way.cluster()) as f32), items / all);
        let (steps, waves) = (ceil(self.steps as f32 / parts as f32), ceil(rounds / self.resident as f32));

        let landing = if span[1] > 1 { m } else { rows[0] } + if span[0] > 1 { n } else { rows[1] };
        let [(finish, halves), adding] = [FINISH, ADD_UP].map(|each| each[usize::from(self.is_swapped)]);
        let stores = rows[0] * rows[1] * self.problem.c_type.size() as f32 / 2.0 * halves;
        let ending = stores + if adds_up { adding.0 + m * n * adding.1 } else { 0.0 };
        let exposed = if self.is_swapped { (rounds - 1.0) * ending } else { 0.0 };
        let busy = rounds * (steps * self.products.max(LOAD.0 + landing * LOAD.1) + finish) + exposed;
        let joining = match parts {
            1 => 0.0,
            _ if adds_up => CROWDING * (waves - 1.0),
            _ => SUM[0] + SUM[1] * parts as f32 + SUM[2] * mean * rows[0] * n * 4.0 / L2_BYTES,
        };
        let spanning = SPANNING.0 * (area - 1) as f32 + if area > 2 { SPANNING.1 } else { 0.0 };
        let fixed = self.packing + START + ending + joining + spanning;
        // Most ways end here, which keeps the planner quick.
        if (fixed + busy.max(self.memory - HEAD_START)) * CLOCK >= to_beat {
            return None;
        }

        let loaded = rows[0] / span[1] as f32 + rows[1] / span[0] as f32;
        let from_lds = m * n / GROUP_ROWS as f32 + if self.is_swapped { n } else { m };
        let power = mean * steps * (m * n * POWER[0] + from_lds * POWER[1] + loaded * POWER[2]);
        let l2_row = LINE_BYTES as f32 / L2_BYTES * if rounds > 2.0 { SETTLED } else { 1.0 };
        let l2 = mean * steps * self.rows_from_l2(way, rows) * l2_row;
        let waiting = waves * steps * self.refill;
        let memory = match (rounds > 1.0, self.resident > 1) {
            (true, _) => self.memory * (1.0 + IDLING * (rounds - mean) / rounds),
            (false, true) => (self.memory - HEAD_START).max(self.memory / 2.0),
            (false, false) => self.memory,
        };

        // All these overlap, but never wholly, and those of the loads least.
        let fourth = |time: f32| f64::from(time).powi(4);
        let loading = fourth(l2) + fourth(waiting) + fourth(memory);
        let main = (fourth(busy).powi(2) + fourth(power).powi(2) + loading.powi(2)).sqrt().sqrt().sqrt() as f32;
        let limit = match busy.max(power).max(l2).max(waiting).max(memory) {
            most if most < START || most == waiting => Limit::Latency,
            most if most == memory || most == l2 => Limit::Memory,
            _ => Limit::Arithmetic,
        };
        let inside = self.problem.batch as f32 * self.problem.m as f32 * self.problem.n as f32 * parts as f32;
        Some(Estimate { cycles: (fixed + main) * CLOCK, fill: inside / (rounds * all * m * n), limit })
    }
}
