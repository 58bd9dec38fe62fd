//! The time of a kernel that uses Hopper's copy engine.
//!
//! Its constants were fitted to timings, as docs/hopper.md describes, so that it picks well; a few are
//! therefore not the card's true rates. Times are in nanoseconds, and rates are a CU's.

use wavetile_instances::{Instance, Kind};
use wavetile_kernel::hopper::{GROUP_ROWS, LINE_BYTES};

use super::Way;
use crate::gemm::planner::choice::{Estimate, Limit, ceil, overlapped};
use crate::gemm::planner::fit::{Copies, Packed, Question, Side};
use crate::gemm::problem::Description;
use crate::operator::VECTOR_BYTES;

/// The other kernels' model counts cycles, at this many in a nanosecond.
const CLOCK: f32 = 1.755;
/// A launch that has no work, and what each further tile of a span adds to it.
const START: f32 = 2260.0;
const SPANNING: f32 = 70.8;
/// What a launch takes more if its workgroups fill their CUs, and if it is persistent.
const FILLING: f32 = 273.0;
const PERSISTING: f32 = 284.0;
/// And if only some CUs have two workgroups, so that the next kernel waits for its end; and if those are in clusters.
const UNEVEN: (f32, f32) = (423.0, 272.0);
/// A step's products, for each element of the tile; those of a trimmed one over these; and what a step takes more if
/// one warpgroup has the CU.
const PRODUCT: f32 = 0.0172;
const TRIMMED_PRODUCT: f32 = 1.06;
const LONE_STEP: f32 = 18.4;
/// Widening a code, and the share that is not hidden of the shorter of that and the products.
const CODE: (f32, f32) = (0.016, 0.3);
/// A multiply-add of f32 or f64. Its time grows by shares: this over a wave's columns for widening f32, and this in a
/// tile of one warpgroup.
const WIDE_PRODUCT: f32 = 0.00392;
const WIDENING: f32 = 3.06;
const SMALL_AND_WIDE: f32 = 0.08;
/// What such a warpgroup takes alone on its CU, where nothing hides its reads of LDS, over its time beside another.
const LONE_AND_WIDE: f32 = 1.4;
/// At the power limit, a step takes this for each element, each row read from LDS, and each row that it loads.
const POWER: [f32; 3] = [0.0116, 0.0588, 0.25];
/// A warpgroup cannot multiply 8-bit floats while it adds them up: its products take this much longer, and this more.
const FP8_ALONE: (f32, f32) = (1.43, 19.2);
/// With two warpgroups, each step takes this more.
const FP8_PAIR: f32 = 75.0;
/// Loading a step: once, and for each row.
const LOAD: (f32, f32) = (11.1, 0.811);
/// From a free stage to its data.
const LATENCY: f32 = 734.0;
/// Bytes in a nanosecond: from L2, from memory, and from memory for decode tiles, which reach further ahead.
const L2_BYTES: f32 = 80.9;
const MEMORY_BYTES: f32 = 26.9;
const DECODE_BYTES: f32 = 28.8;
/// Workgroups that read one line at about the same time share its trip from L2. This many more halve its cost.
const SHARED_READS: f32 = 17.7;
/// What rows that do not start on lines take from L2, over those that do.
const STRADDLING: f32 = 1.36;
/// Memory's time grows by this share for an idle last round, and by this over the stages that can be in flight.
const IDLING: f32 = 0.148;
const SHALLOW: f32 = 0.119;
/// What a kernel saves if it can wait beside the one before it.
const HEAD_START: f32 = 669.0;
/// What a tile takes besides its steps. Like the next two, it is for the persistent, swapped and trimmed pipelines.
const TILE: [f32; 3] = [348.0, 40.1, 120.0];
/// Storing 16 bits of the last tile, and what rows that are not whole vectors add.
const LAST_STORES: [(f32, f32); 3] = [(0.0332, 0.0442), (0.043, 0.589), (0.0626, 0.589)];
/// What 32-bit elements add to the first of those, for each 16 bits, in a transposed tile and in a persistent one.
/// Under -0.5, [`Model::is_beaten`] would be no bound.
const WIDE_STORES: [f32; 2] = [3.0, -0.5];
/// What a transposed tile's C takes of memory, over a persistent one's. A wave stores only 32 bytes of a row.
const SHORT_ROWS: f32 = 1.25;
/// Adding up a cluster's sums: once, and for each element.
const ADD_UP: [(f32, f32); 3] = [(540.0, 0.129), (201.0, 0.148), (604.0, 0.0941)];
/// What a persistent tile takes besides its steps, as one of two on its CU.
const TILE_OF_TWO: f32 = 122.0;
/// What 16 bits of an earlier persistent tile hold up the next: in wide boxes, in narrow ones, and in ordinary stores.
const EARLIER_STORES: [f32; 3] = [0.0248, 0.0399, 0.0628];
/// From one swapped tile's end to the next one's products, and the same of a trimmed one.
const NEXT_SWAPPED: [f32; 2] = [522.0, 724.0];
/// Each further wave of clusters that add up.
const CROWDING: f32 = 2040.0;
/// The kernel that adds up partial sums: once, for each part, and for each pass over their bytes at L2's rate.
const SUM: [f32; 3] = [1150.0, 70.3, 5.07];
/// Packing: a launch, and the passes over a copy's bytes at memory's rate, without and with a transposition.
const PACK: (f32, [f32; 2]) = (2440.0, [3.27, 4.02]);
/// Of an H100's 132 CUs, those that clusters of each size fill, with one workgroup on a CU and with two. A cluster stays
/// within one group of CUs. The driver reports these.
const FILLED: [[u32; 8]; 2] = [[132, 132, 117, 120, 110, 102, 105, 120], [132, 132, 118, 124, 117, 117, 112, 120]];

/// All of the model that depends on neither the cluster nor the split.
pub(super) struct Model<'a> {
    problem: &'a Description,
    is_swapped: bool,
    /// Its place in [`TILE`].
    pipeline: usize,
    /// The launch, and any packing before it.
    start: f32,
    pub tile: [u32; 3],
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
    /// What a row of A and of B takes from L2, in lines.
    lines: [f32; 2],
    /// The lines that a step has of each of those.
    depths: [f32; 2],
}

impl<'a> Model<'a> {
    pub fn new(question: &Question<'a>, instance: &Instance, copies: &Copies, trimmed: u32) -> Self {
        let Question { problem, ref sides, target, compute_units, .. } = *question;
        let ([m, n, k], [most, cols, depth]) =
            ([problem.m, problem.n, problem.k].map(|size| size as u32), instance.tiling.tile);
        let tile = [most - trimmed, cols, depth];
        let (is_swapped, grid) = (instance.kind != Kind::Persistent, [m.div_ceil(tile[0]), n.div_ceil(tile[1])]);
        let output = problem.batch as f32 * m as f32 * n as f32 * problem.c_type.size() as f32;
        let bytes = sides[0].bytes(k) + sides[1].bytes(k) + output * if is_swapped { SHORT_ROWS } else { 1.0 };
        let rate = if is_swapped && m <= tile[0] { DECODE_BYTES } else { MEMORY_BYTES } * compute_units as f32;
        let pack = |copy: &Packed| PACK.1[usize::from(copy.transposes)] * copy.bytes as f32;
        let packed = copies.iter().flatten().map(pack).sum::<f32>() / (MEMORY_BYTES * compute_units as f32);

        let products = match problem.a_type.size() {
            size @ 4.. => {
                let widening = if size == 4 { WIDENING / tile[usize::from(!is_swapped)] as f32 } else { 0.0 };
                let small = if tile[0] <= GROUP_ROWS { SMALL_AND_WIDE } else { 0.0 };
                (tile[0] * tile[1] * tile[2]) as f32 * WIDE_PRODUCT * (1.0 + widening + small)
            }
            _ => (tile[0] * tile[1]) as f32 * PRODUCT,
        };
        let stages = instance.ring.stages;
        let depth = (depth * problem.a_type.size() as u32 / LINE_BYTES) as f32;
        let products = match instance.kind {
            Kind::Widening => {
                let (multiplying, widening) = (products * depth, (cols * tile[2]) as f32 * CODE.0);
                multiplying.max(widening) + CODE.1 * multiplying.min(widening)
            }
            _ => products,
        };
        let (resident, is_lone) =
            (target.lds_bytes() / instance.lds_bytes, tile[usize::from(is_swapped)] == GROUP_ROWS);
        let products = match (instance.types[0].is_fp8(), is_lone) {
            (false, _) => products,
            (true, true) => products * FP8_ALONE.0 + FP8_ALONE.1,
            (true, false) => products + FP8_PAIR,
        };
        let is_trimmed = instance.ring.trimming[0] > 0;
        let packing = PACK.0 * Packed::launches(copies) as f32 + packed;
        Model {
            pipeline: usize::from(is_swapped) + usize::from(is_trimmed),
            start: packing
                + START
                + if resident == 1 { FILLING } else { 0.0 }
                + if is_swapped { 0.0 } else { PERSISTING },
            tile,
            problem,
            is_swapped,
            compute_units,
            resident,
            grid,
            steps: k.div_ceil(tile[2]),
            products: products * if is_trimmed { TRIMMED_PRODUCT } else { 1.0 }
                + if is_lone && resident == 1 { LONE_STEP } else { 0.0 },
            refill: LATENCY / (stages - 1) as f32,
            memory: bytes / rate * (1.0 + SHALLOW / (stages - 1) as f32),
            depths: [depth, depth * sides[1].share],
            lines: [0, 1].map(|side| {
                let Side { strides, dtype, .. } = sides[side];
                let is_on_lines = (strides.row.max(strides.col) * dtype.size()).is_multiple_of(LINE_BYTES as usize);
                if is_on_lines || copies[side].is_some() { 1.0 } else { STRADDLING }
            }),
        }
    }

    /// Whether no way takes under `to_beat` cycles, since none shortens the products or the passes over memory.
    pub fn is_beaten(&self, to_beat: f32) -> bool {
        let [m, n, _] = self.tile.map(|size| size as f32);
        let mean = self.tiles([1, 1]) as f32 / self.compute_units as f32;
        // Only tiles that are too few to fill the device are split, unless the problem asks for it.
        let is_whole = mean > self.resident as f32 / 2.0 && self.problem.split_k.is_none();
        let (steps, rounds) = (mean * self.steps as f32, if is_whole { ceil(mean) } else { mean });
        let busy = rounds * (self.steps as f32 * self.products + TILE[self.pipeline].min(TILE_OF_TWO));
        let last = m.min(self.problem.m as f32) * n.min(self.problem.n as f32) * LAST_STORES[self.pipeline].0;
        let times = [busy, steps * m * n * (POWER[0] + POWER[1] / GROUP_ROWS as f32), self.least_memory()];
        is_past(self.start + last, times, to_beat)
    }

    fn least_memory(&self) -> f32 {
        if self.resident > 1 { (self.memory - HEAD_START).max(self.memory / 2.0) } else { self.memory }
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
        match (span, self.tile) {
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
            sharers => 1.0 / sharers as f32,
        };
        [0, 1].map(|side| rows[side] * self.depths[side] * self.lines[side] * share(side)).iter().sum()
    }

    /// `None` if a bound shows that it cannot take under `to_beat` cycles.
    pub fn estimate(&self, way @ Way { span, parts, adds_up }: Way, to_beat: f32) -> Option<Estimate> {
        let [m, n, _] = self.tile.map(|size| size as f32);
        let (rows, area) = ([m.min(self.problem.m as f32), n.min(self.problem.n as f32)], span[0] * span[1]);
        let (items, all) = (self.tiles(span) as f32 * (area * parts) as f32, self.compute_units as f32);
        let (rounds, mean) = (ceil(items / self.usable(way.cluster()) as f32), items / all);
        let (steps, waves) = (ceil(self.steps as f32 / parts as f32), ceil(rounds / self.resident as f32));

        let [deep, coded] = self.depths;
        let landing = deep * if span[1] > 1 { m } else { rows[0] } + coded * if span[0] > 1 { n } else { rows[1] };
        let [(last, ragged), adding] = [LAST_STORES, ADD_UP].map(|each| each[self.pipeline]);
        let size = self.problem.c_type.size();
        let (halves, writes_c) = (rows[0] * rows[1] * size as f32 / 2.0, parts == 1 || adds_up);
        let has_vectors = (self.problem.n * size).is_multiple_of(VECTOR_BYTES as usize);
        let wide = if size >= 4 { WIDE_STORES[usize::from(!self.is_swapped)] / parts as f32 } else { 0.0 };
        let ending = halves * last * (1.0 + wide) + if adds_up { adding.0 + m * n * adding.1 } else { 0.0 };
        let (tile, between) = match (self.is_swapped, writes_c && has_vectors && size == 2) {
            (true, _) => (TILE[self.pipeline], ending + NEXT_SWAPPED[self.pipeline - 1]),
            (false, in_boxes) => {
                let route = if in_boxes { usize::from(!self.tile[1].is_multiple_of(64)) } else { 2 };
                (if self.resident > 1 { TILE_OF_TWO } else { TILE[0] }, halves * EARLIER_STORES[route])
            }
        };
        let ending = ending + if writes_c && !has_vectors { halves * ragged } else { 0.0 };
        let is_lone = rounds == 1.0 && self.resident > 1 && self.problem.a_type.size() >= 4;
        let products = self.products * if is_lone { LONE_AND_WIDE } else { 1.0 };
        let busy = rounds * (steps * products.max(LOAD.0 + landing * LOAD.1) + tile) + (rounds - 1.0) * between;
        let joining = match parts {
            1 => 0.0,
            _ if adds_up => CROWDING * (waves - 1.0),
            _ => SUM[0] + SUM[1] * parts as f32 + SUM[2] * mean * rows[0] * n * 4.0 / L2_BYTES,
        };
        let uneven = match self.resident > 1 && mean > 1.0 && mean < 2.0 {
            true => UNEVEN.0 + if way.cluster() > 1 { UNEVEN.1 } else { 0.0 },
            false => 0.0,
        };
        let fixed = self.start + uneven + ending + joining + SPANNING * (area - 1) as f32;
        let loaded = deep * rows[0] / span[1] as f32 + coded * rows[1] / span[0] as f32;
        let from_lds = m * n / GROUP_ROWS as f32 + if self.is_swapped { n } else { m };
        let power = mean * steps * (deep * (m * n * POWER[0] + from_lds * POWER[1]) + loaded * POWER[2]);
        // Most ways end here, which keeps the planner quick.
        if is_past(fixed, [busy, power, self.least_memory()], to_beat) {
            return None;
        }
        let l2 = mean * steps * self.rows_from_l2(way, rows) * LINE_BYTES as f32 / L2_BYTES;
        let waiting = waves * steps * self.refill;
        let memory =
            if rounds > 1.0 { self.memory * (1.0 + IDLING * (rounds - mean) / rounds) } else { self.least_memory() };

        // All these overlap, but never wholly, and those of the loads least.
        let loading = [l2, waiting, memory].map(|time| f64::from(time).powi(2)).iter().sum::<f64>().sqrt();
        let main = overlapped([busy, power, loading as f32]);
        let limit = match busy.max(power).max(l2).max(waiting).max(memory) {
            most if most < START || most == waiting => Limit::Latency,
            most if most == memory || most == l2 => Limit::Memory,
            _ => Limit::Arithmetic,
        };
        let inside = self.problem.batch as f32 * self.problem.m as f32 * self.problem.n as f32 * parts as f32;
        Some(Estimate { cycles: (fixed + main) * CLOCK, fill: inside / (rounds * all * m * n), limit })
    }
}

/// Whether `fixed` and three [`overlapped`] times reach `cycles`. It takes no root.
fn is_past(fixed: f32, times: [f32; 3], cycles: f32) -> bool {
    let left = f64::from(cycles / CLOCK - fixed);
    left <= 0.0 || times.map(|time| f64::from(time).powi(4)).iter().sum::<f64>() >= left.powi(4)
}
