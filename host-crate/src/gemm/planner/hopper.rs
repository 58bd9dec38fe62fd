//! The family of kernels that use Hopper's copy engine: the clusters and splits that it offers, and its model of them.
//!
//! Its constants were fitted to timings on an H100 SXM, of every instance, cluster and split on 400 random shapes, so
//! that it picks well; a few are therefore not the card's true rates. Times are in nanoseconds, and rates are a CU's.

use wavetile_instances::{Instance, Kind};
use wavetile_kernel::hopper::{Cluster, GROUP_ROWS, LINE_BYTES};

use super::choice::{Choice, Estimate, Limit, MAX_ITEMS, Placement, Split, ceil};
use super::fit::{Copies, Question};
use crate::gemm::problem::Description;
use crate::operator::Cheapest;

/// The other kernels' model counts cycles, at this many in a nanosecond.
const CLOCK: f32 = 1.755;
/// A launch that has no work, and what a cluster of two adds to it.
const START: f32 = 2140.0;
const PAIRING: f32 = 17.7;
/// A step's products, for each element of the tile.
const PRODUCT: f32 = 0.018;
/// At the power limit, a step takes this for each element, each row read from LDS, and each row that it loads.
const POWER: [f32; 3] = [0.0112, 0.13, 0.45];
/// A warpgroup cannot multiply 8-bit floats while it adds them up: its products take this much longer, and this more.
const FP8_ALONE: (f32, f32) = (1.5, 27.8);
/// Loading a step: once, and for each row.
const LOAD: (f32, f32) = (8.41, 1.18);
/// From a free stage to its data.
const LATENCY: f32 = 864.0;
/// Bytes in a nanosecond: from L2, from memory, and from memory for decode tiles, which reach further ahead.
const L2_BYTES: f32 = 46.8;
const MEMORY_BYTES: f32 = 24.3;
const DECODE_BYTES: f32 = 28.8;
/// L2's time shrinks to this share in a launch of many rounds.
const SETTLED: f32 = 0.7;
/// Workgroups that read one line at about the same time share its trip from L2. This many more halve its cost.
const SHARED_READS: f32 = 12.7;
/// Memory's time grows by these shares: for an idle last round, and for what swapped tiles reread.
const IDLING: f32 = 0.152;
const REREADING: f32 = 0.109;
/// And by this over the stages that can be in flight.
const SHALLOW: f32 = 0.376;
/// What a kernel saves if it can wait beside the one before it.
const HEAD_START: f32 = 293.0;
/// Finishing a tile: once, and for each element. The first is for the persistent pipeline, the second for the swapped.
const FINISH: [(f32, f32); 2] = [(515.0, 0.0132), (218.0, 0.0126)];
/// Adding up a cluster's sums: once, and for each element.
const ADD_UP: (f32, f32) = (232.0, 0.116);
/// The share of CUs that clusters of over two can fill, since each stays within one group of CUs.
const CLUSTER_FILL: f32 = 0.85;
/// Each further wave of clusters.
const CROWDING: f32 = 1420.0;
/// The kernel that adds up partial sums: once, and for each part.
const SUM: (f32, f32) = (3620.0, 116.0);
/// A pack: once, and for each pass over its bytes at memory's rate.
const PACK: (f32, f32) = (3000.0, 2.7);

/// The tiles down and across that a cluster takes, and the parts of K.
#[derive(Clone, Copy)]
struct Way {
    tiles: [u32; 2],
    parts: u32,
}

pub(super) fn offer(
    question: &Question,
    instance: &'static super::Instance,
    copies: &Copies,
    to: &mut Cheapest<Choice>,
) {
    let Question { problem, compute_units, .. } = *question;
    let pack = |bytes: usize| PACK.0 + PACK.1 * bytes as f32 / (MEMORY_BYTES * compute_units as f32);
    let packing = copies.iter().flatten().map(|copy| pack(copy.bytes)).sum::<f32>();
    let model = Model::new(question, instance.0, packing);
    // No cluster or split shortens the products or the passes over memory.
    let products = model.tiles([1, 1]) as f32 * model.steps as f32 * model.products / compute_units as f32;
    if (packing + START + products.max(model.memory - HEAD_START)) * CLOCK >= to.cost {
        return;
    }
    let mut consider = |span, parts| {
        let way = Way { tiles: span, parts };
        let Some(estimate) = model.estimate(way, to.cost) else { return };
        to.offer(estimate.cycles, || {
            let tiles = model.tiles(span);
            let split = Split { whole: if parts > 1 { 0 } else { tiles }, parts };
            Choice { instance, copies: *copies, tiles, split, joins: false, placement: model.placement(way), estimate }
        });
    };
    let asked = model.limited(problem.split_k.unwrap_or(1));
    consider([1, 1], asked);
    if !model.is_swapped && asked == 1 && compute_units > 1 {
        let pairs = [[2, 1], [1, 2]].into_iter().zip(model.grid).filter(|&(_, tiles)| tiles > 1);
        pairs.for_each(|(tiles, _)| consider(tiles, 1));
    }
    if problem.split_k.is_none() {
        let filling = model.limited((u64::from(compute_units * model.resident) / model.tiles([1, 1])) as u32);
        let fewest = if model.is_swapped { 2 } else { filling.max(2) };
        (fewest..=filling).for_each(|parts| consider([1, 1], parts));
    }
}

/// All of the model that depends on neither the cluster nor the split.
struct Model<'a> {
    instance: &'a Instance,
    problem: &'a Description,
    is_swapped: bool,
    compute_units: u32,
    /// Workgroups that fit on a CU together.
    resident: u32,
    /// Tiles down and across one matrix.
    grid: [u32; 2],
    steps: u32,
    /// A step's products, and the least between two steps that the ring's depth allows.
    products: f32,
    refill: f32,
    /// Reading A and B once and writing C.
    memory: f32,
    packing: f32,
}

impl<'a> Model<'a> {
    fn new(question: &Question<'a>, instance: &'a Instance, packing: f32) -> Self {
        let Question { problem, ref sides, target, compute_units } = *question;
        let ([m, n, k], tile) = ([problem.m, problem.n, problem.k].map(|size| size as u32), instance.tiling.tile);
        let (is_swapped, grid) = (instance.kind == Kind::Swapped, [m.div_ceil(tile[0]), n.div_ceil(tile[1])]);
        let input = |side: usize| {
            let passes = if is_swapped && grid[1 - side] > 1 { 1.0 + REREADING } else { 1.0 };
            sides[side].bytes(k) * passes
        };
        let output = problem.batch as f32 * m as f32 * n as f32 * problem.c_type.size() as f32;
        let bytes = input(0) + input(1) + output;
        let rate = if is_swapped && m <= tile[0].min(64) { DECODE_BYTES } else { MEMORY_BYTES } * compute_units as f32;

        let products = (tile[0] * tile[1]) as f32 * PRODUCT;
        let adds_alone = instance.types[0].is_fp8() && tile[usize::from(is_swapped)] == GROUP_ROWS;
        let stages = instance.lds_bytes / ((tile[0] + tile[1]) * LINE_BYTES);
        Model {
            instance,
            problem,
            is_swapped,
            compute_units,
            resident: target.lds_bytes() / instance.lds_bytes,
            grid,
            steps: k.div_ceil(tile[2]),
            products: if adds_alone { products * FP8_ALONE.0 + FP8_ALONE.1 } else { products },
            refill: LATENCY / (stages - 1) as f32,
            memory: bytes / rate * (1.0 + SHALLOW / (stages - 1) as f32),
            packing,
        }
    }

    /// The clusters' tiles down and across one matrix, when each is one or two `tiles` each way.
    fn cluster_grid(&self, tiles: [u32; 2]) -> [u32; 2] {
        [0, 1].map(|side| if tiles[side] == 1 { self.grid[side] } else { self.grid[side].div_ceil(2) })
    }

    /// The schedule's tiles.
    fn tiles(&self, tiles: [u32; 2]) -> u64 {
        let [down, across] = self.cluster_grid(tiles).map(u64::from);
        (down * across).saturating_mul(self.problem.batch as u64)
    }

    /// As many of `parts` as the steps, a cluster and one launch allow.
    fn limited(&self, parts: u32) -> u32 {
        /// It keeps the partial sums under 4 GiB.
        const MOST_PARTIALS: u64 = 1 << 14;
        if parts <= 1 {
            return 1;
        }
        let (most_parts, most_items) = match self.is_swapped {
            true => (Cluster::MAX_SIZE.min(self.compute_units), MAX_ITEMS),
            false => (u32::MAX, MOST_PARTIALS),
        };
        parts.min(self.steps).min(most_parts).min((most_items / self.tiles([1, 1])) as u32).max(1)
    }

    /// The rows that one workgroup's step takes from L2, when the step has these `rows` of A and B.
    fn rows_from_l2(&self, Way { tiles, parts }: Way, rows: [f32; 2]) -> f32 {
        let [down, across] = self.cluster_grid(tiles).map(|count| count as f32);
        let together = (self.compute_units * self.resident) as f32 / (tiles[0] * tiles[1] * parts) as f32;
        let together = together.min(down * across);
        let readers_of_a = (together / down.min(group(self.instance, tiles) as f32)).max(1.0).min(across);
        let readers = [readers_of_a, (together / readers_of_a).max(1.0).min(down)];
        let share =
            |side: usize| if tiles[1 - side] > 1 { 0.5 } else { SHARED_READS / (SHARED_READS + readers[side] - 1.0) };
        rows[0] * share(0) + rows[1] * share(1)
    }

    /// `None` if a bound shows that it cannot take under `to_beat` cycles.
    fn estimate(&self, way @ Way { tiles, parts }: Way, to_beat: f32) -> Option<Estimate> {
        let [m, n, _] = self.instance.tiling.tile.map(|size| size as f32);
        let rows = [m.min(self.problem.m as f32), n.min(self.problem.n as f32)];
        let items = self.tiles(tiles) as f32 * (tiles[0] * tiles[1] * parts) as f32;
        let (adds_up, all) = (self.is_swapped && parts > 1, self.compute_units as f32);
        let usable = if adds_up && parts > 2 { all * CLUSTER_FILL } else { all };
        let (rounds, mean, steps) = (ceil(items / usable), items / all, ceil(self.steps as f32 / parts as f32));

        let landing = if tiles[1] > 1 { m } else { rows[0] } + if tiles[0] > 1 { n } else { rows[1] };
        let (finish, element) = FINISH[usize::from(self.is_swapped)];
        let ending = rows[0] * rows[1] * element + if adds_up { ADD_UP.0 + m * n * ADD_UP.1 } else { 0.0 };
        let exposed = if self.is_swapped { (rounds - 1.0) * ending } else { 0.0 };
        let busy = rounds * (steps * self.products.max(LOAD.0 + landing * LOAD.1) + finish) + exposed;
        let waves = ceil(rounds / self.resident as f32);
        let joining = match (self.is_swapped, parts) {
            (true, 2..) => CROWDING * (waves - 1.0),
            (false, 2..) => SUM.0 + SUM.1 * parts as f32,
            _ => PAIRING * (tiles[0] * tiles[1] - 1) as f32,
        };
        let fixed = self.packing + START + ending + joining;
        // Most ways end here, which keeps the planner quick.
        if (fixed + busy.max(self.memory - HEAD_START)) * CLOCK >= to_beat {
            return None;
        }

        let loaded = rows[0] / tiles[1] as f32 + rows[1] / tiles[0] as f32;
        let from_lds = m * n / GROUP_ROWS as f32 + if self.is_swapped { n } else { m };
        let power = mean * steps * (m * n * POWER[0] + from_lds * POWER[1] + loaded * POWER[2]);
        let l2_row = LINE_BYTES as f32 / L2_BYTES * if rounds > 2.0 { SETTLED } else { 1.0 };
        let l2 = mean * steps * self.rows_from_l2(way, rows) * l2_row;
        let waiting = waves * steps * self.refill;
        let memory = match (rounds > 1.0, self.is_swapped) {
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
        let area = self.problem.batch as f32 * self.problem.m as f32 * self.problem.n as f32 * parts as f32;
        Some(Estimate { cycles: (fixed + main) * CLOCK, fill: area / (rounds * all * m * n), limit })
    }

    fn placement(&self, Way { tiles: span, parts }: Way) -> Placement {
        let (count, slots) = (self.tiles(span), self.compute_units * self.resident);
        let cluster = if self.is_swapped { parts } else { span[0] * span[1] };
        let at_once = u64::from((slots / cluster).max(1));
        // Workgroups that start late then find their first steps in L2, where their neighbours have brought them.
        let scatters = !self.is_swapped && parts == 1 && count <= at_once;
        Placement {
            span,
            cluster,
            slots,
            most_workgroups: if self.is_swapped && parts > 1 { u64::MAX } else { at_once * u64::from(cluster) },
            group: group(self.instance, span),
            strands: if scatters { count.div_ceil(3) as u32 } else { 1 },
        }
    }
}

/// The rows of the clusters' tiles that are numbered together.
fn group(instance: &Instance, tiles: [u32; 2]) -> u32 {
    match (tiles, instance.tiling.tile) {
        // L2 bounds narrow tiles. With few rows, many workgroups read the A that they do not share at the same time.
        ([2, 1], [_, ..=128, _]) => 4,
        // A round then covers about a square of C.
        (_, [m, ..]) => 2048 / (m * tiles[0]),
    }
}
