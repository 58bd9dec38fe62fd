//! The planner's model of the kernels that use Hopper's copy engine.
//!
//! Its constants are a least-squares fit to timings on an H100 SXM, over every instance and split of random shapes.
//! Times are in nanoseconds, and rates are for one CU.

use wavetile_instances::{Instance, Kind};
use wavetile_kernel::hopper::{Cluster, LINE_BYTES};

use super::Deal;
use crate::Target;
use crate::gemm::Description;
use crate::gemm::cost::{Estimate, Limit, Split};
use crate::gemm::intake::{Copies, Side};
use crate::gemm::planner::MAX_ITEMS;

/// The cycles of the other kernels' model in a nanosecond.
const CYCLES: f32 = 1.755;
/// From the end of one kernel to the first product of the next, if that one already waits on its CU, and if not.
const START: [f32; 2] = [2400.0, 3200.0];
/// A step's products, for each element of the tile: on an idle card, and at its power limit.
const PRODUCTS: [f32; 2] = [0.0165, 0.0165];
/// What reading an operand's row from LDS, and loading it from L2, add to that at the power limit.
const ROW_POWER: [f32; 2] = [0.1, 0.2];
/// How much longer a step of 8-bit floats takes, with its additions.
const FP8_STEP: f32 = 1.2;
/// The least that a step takes, beyond its rows, and what each of those takes on its way into the CU.
const STEP: [f32; 2] = [10.0, 1.0];
/// Bytes in a nanosecond, when every CU loads.
const L2_BYTES: f32 = 50.0;
const MEMORY_BYTES: f32 = 22.5;
/// What passes between two tiles, and for each element that is stored without overlap, in each pipeline.
const BETWEEN_TILES: [f32; 2] = [300.0, 200.0];
const STORE: [f32; 2] = [0.07, 0.2];
/// Adding up a cluster's sums: at all, and for each element that a workgroup sends.
const ADD_UP: [f32; 2] = [450.0, 0.1];
/// The share of CUs that clusters of over two workgroups can fill, since a cluster stays within one group of them.
const CLUSTER_FILL: f32 = 0.85;
/// A kernel of ours that does not overlap, such as a pack or a sum, with no work.
const PLAIN_LAUNCH: f32 = 3500.0;

/// One way to run a problem on one instance.
pub(in crate::gemm) struct Candidate {
    /// The tiles of the schedule, each of which is a whole cluster's.
    pub tiles: u64,
    pub split: Split,
    pub deal: Deal,
    pub estimate: Estimate,
}

/// The best way to run `problem`, which `instance` takes with these `copies`.
pub(in crate::gemm) fn best(
    compute_units: u32,
    instance: &Instance,
    problem: &Description,
    sides: &[Side; 2],
    copies: &Copies,
) -> Candidate {
    let model = Model::new(compute_units, instance, problem, sides, copies);
    let way = |tiles, parts| (model.time(tiles, parts).0, tiles, parts);
    let first = way([1, 1], model.limited([1, 1], problem.split_k.unwrap_or(1)));
    let mut best = first;
    let mut consider = |tiles, parts| {
        let other = way(tiles, model.limited(tiles, parts));
        best = if other.0 < best.0 { other } else { best };
    };
    let spare = (u64::from(compute_units) / model.tiles([1, 1])) as u32;
    if !model.is_swapped && first.2 == 1 && compute_units > 1 {
        consider([2, 1], 1);
        consider([1, 2], 1);
    }
    match (problem.split_k, model.is_swapped) {
        (Some(_), _) => {}
        (None, true) => (2..=(2 * spare + 2).min(Cluster::MAX_SIZE)).for_each(|parts| consider([1, 1], parts)),
        (None, false) => consider([1, 1], spare.max(1)),
    }
    model.candidate(best.1, best.2)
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
    /// Reading A and B once and writing C.
    memory: f32,
    packing: f32,
}

impl<'a> Model<'a> {
    fn new(
        compute_units: u32,
        instance: &'a Instance,
        problem: &'a Description,
        sides: &[Side; 2],
        copies: &Copies,
    ) -> Self {
        let ([m, n, k], tile) = ([problem.m, problem.n, problem.k].map(|size| size as u32), instance.tiling.tile);
        let bandwidth = MEMORY_BYTES * compute_units as f32;
        let input = |side: &Side| side.matrices as f32 * side.rows as f32 * k as f32 * side.dtype.size() as f32;
        let output = problem.batch as f32 * m as f32 * n as f32 * problem.c_type.size() as f32;
        Model {
            instance,
            problem,
            is_swapped: instance.kind == Kind::Swapped,
            compute_units,
            resident: Target::Sm90.lds_bytes() / instance.lds_bytes,
            grid: [m.div_ceil(tile[0]), n.div_ceil(tile[1])],
            steps: k.div_ceil(tile[2]),
            memory: (input(&sides[0]) + input(&sides[1]) + output) / bandwidth,
            packing: copies.iter().flatten().map(|copy| PLAIN_LAUNCH + 2.0 * copy.bytes as f32 / bandwidth).sum(),
        }
    }

    /// The schedule's tiles, when a cluster takes `tiles` down and across.
    fn tiles(&self, tiles: [u32; 2]) -> u64 {
        let halve = |count: u32, by: u32| u64::from((count + by - 1) >> (by - 1));
        (halve(self.grid[0], tiles[0]) * halve(self.grid[1], tiles[1])).saturating_mul(self.problem.batch as u64)
    }

    /// As many of `parts` as the steps, a cluster and one launch allow.
    fn limited(&self, tiles: [u32; 2], parts: u32) -> u32 {
        /// It keeps the partial sums under 4 GiB.
        const MOST_PARTIALS: u64 = 1 << 14;
        if parts == 1 {
            return 1;
        }
        let (most_parts, most_items) =
            if self.is_swapped { (Cluster::MAX_SIZE, MAX_ITEMS) } else { (u32::MAX, MOST_PARTIALS) };
        parts
            .min(self.steps)
            .min(most_parts)
            .min(self.compute_units)
            .min((most_items / self.tiles(tiles)) as u32)
            .max(1)
    }

    /// The time, what bounds it, and the mean share of CUs that have work.
    fn time(&self, tiles: [u32; 2], parts: u32) -> (f32, Limit, f32) {
        let ([m, n, _], kind) = (self.instance.tiling.tile.map(|size| size as f32), usize::from(self.is_swapped));
        let items = self.tiles(tiles) as f32 * (tiles[0] * tiles[1] * parts) as f32;
        let (clustered, all) = (self.is_swapped && parts > 1, self.compute_units as f32);
        let usable = if clustered && parts > 2 { all * CLUSTER_FILL } else { all };
        let (rounds, mean) = (ceil(items / usable), items / all);
        let steps = ceil(self.steps as f32 / parts as f32);
        let slowdown = if self.instance.types[0].size() == 1 { FP8_STEP } else { 1.0 };

        let rows = [m.min(self.problem.m as f32), n.min(self.problem.n as f32)];
        let loaded = rows[0] / tiles[1] as f32 + rows[1] / tiles[0] as f32;
        let step = (m * n * PRODUCTS[0] * slowdown).max(STEP[0] + (m + n) * STEP[1]);
        let store = rows[0] * rows[1] * STORE[kind];
        let ending = if clustered { ADD_UP[0] + m * n * ADD_UP[1] + store / parts as f32 } else { store };
        let busy =
            rounds * (steps * step + BETWEEN_TILES[kind]) + if self.is_swapped { (rounds - 1.0) * ending } else { 0.0 };
        let read = if self.is_swapped { n / 64.0 * (64.0 + m) } else { m / 64.0 * (64.0 + n) };
        let power = mean * steps * (m * n * PRODUCTS[1] * slowdown + read * ROW_POWER[0] + loaded * ROW_POWER[1]);
        let l2 = mean * steps * loaded * LINE_BYTES as f32 / L2_BYTES;

        // The four overlap, but never wholly.
        let eighth = |time: f32| f64::from(time).powi(8);
        let main = (eighth(busy) + eighth(power) + eighth(l2) + eighth(self.memory)).sqrt().sqrt().sqrt() as f32;
        let start = START[usize::from(items > usable * (self.resident - 1) as f32)];
        let summing = match parts > 1 && !self.is_swapped {
            true => PLAIN_LAUNCH + 4.0 * store * rounds + parts as f32 * 30.0,
            false => 0.0,
        };
        let limit = match busy.max(power).max(l2).max(self.memory) {
            most if most < start => Limit::Latency,
            most if most == self.memory || most == l2 => Limit::Memory,
            _ => Limit::Arithmetic,
        };
        (self.packing + start + main + ending + summing, limit, mean / rounds)
    }

    fn candidate(&self, cluster_tiles: [u32; 2], parts: u32) -> Candidate {
        let ((time, limit, working), tiles) = (self.time(cluster_tiles, parts), self.tiles(cluster_tiles));
        let covered = |side: usize| {
            (self.grid[side].next_multiple_of(cluster_tiles[side]) as f32) * self.instance.tiling.tile[side] as f32
        };
        let inside = self.problem.m as f32 / covered(0) * self.problem.n as f32 / covered(1);
        let slots = self.compute_units * self.resident;
        Candidate {
            tiles,
            split: Split { whole: if parts > 1 { 0 } else { tiles }, parts },
            deal: Deal::new(self.instance, self.problem, cluster_tiles, (tiles, parts), slots),
            estimate: Estimate { cycles: time * CYCLES, fill: working * inside, limit },
        }
    }
}

/// `f32::ceil` is a library call on baseline x86-64, and the planner has microseconds.
fn ceil(x: f32) -> f32 {
    let floor = x as i64 as f32;
    if floor < x { floor + 1.0 } else { floor }
}
