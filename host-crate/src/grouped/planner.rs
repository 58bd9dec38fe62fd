//! Which kernels take a grouped product, and a model that ranks them. Its times are no prediction of a GPU's.
//!
//! The constants are those that chose best by the estimate, for 44 random layers on gfx942 and gfx950.

use wavetile_instances::Kind;
use wavetile_instances::grouped::{Family, Grouped};
use wavetile_kernel::chip::Model;
use wavetile_kernel::gemm::grouped::{Cut, Groups};

use crate::Target;
use crate::operator::{Matrices, VECTOR_BYTES};

/// Workgroups in a launch.
pub(crate) const MOST_TILES: u64 = 1 << 22;
/// What a kernel can reach of a matrix whose rows it picks.
pub(crate) const NEAR_BYTES: u64 = (2 << 30) - (8 << 20);

/// A grouped product, as its kernel would get it.
#[derive(Clone, Copy)]
pub(crate) struct Question {
    pub cut: Cut,
    pub family: Family,
    /// Each as its rows by K. Their addresses do not count.
    pub a: Matrices,
    pub b: Matrices,
    pub is_aligned: bool,
    /// Whether the kernel picks the rows of each.
    pub picks: [bool; 2],
    /// Whether B's rows are gates and up projections, which are in halves if it picks them.
    pub has_gate: bool,
    /// Whether C's rows may be written in whole, aligned vectors.
    pub has_lines: bool,
    /// C's rows, and the share of them that the groups are expected to have.
    pub rows: u32,
    pub share: f32,
    pub groups: u32,
    /// Whether it has one group, which is everything.
    pub is_whole: bool,
}

/// Whether `matrices` have whole, aligned vectors along K or along their rows, as the tiling wants.
pub(super) fn has_vectors(matrices: &Matrices, along_k: bool) -> bool {
    let (geometry, size) =
        (if along_k { matrices.geometry } else { matrices.geometry.transposed() }, matrices.dtype.size() as u64);
    let lengths = geometry.row_stride | u64::from(geometry.cols) | if matrices.count > 1 { matrices.stride } else { 0 };
    geometry.col_stride == 1 && (lengths * size).is_multiple_of(VECTOR_BYTES) && geometry.row_stride * size < 4 << 20
}

impl Question {
    pub fn size(&self) -> [u32; 3] {
        [self.rows, self.b.geometry.rows, self.a.geometry.cols]
    }

    pub fn workgroups(&self, instance: &Grouped) -> u64 {
        let [m, n, _] = instance.tiling.tile.map(u64::from);
        let down = Groups::most_tiles_down(self.cut, self.groups.into(), self.rows.into(), m);
        down.saturating_mul(u64::from(self.size()[1]).div_ceil(n))
    }

    pub fn is_taken_by(&self, instance: &Grouped) -> bool {
        let takes_side = |side: usize, matrices: &Matrices| {
            let (along_k, geometry) = (instance.tiling.k_is_contiguous(side), matrices.geometry);
            let span = (u64::from(geometry.rows) * geometry.row_stride + u64::from(geometry.cols))
                * matrices.dtype.size() as u64;
            // A group may start anywhere, so it must not start along the vectors.
            let starts_whole = if self.cut == Cut::Depth { !along_k || self.is_whole } else { along_k || side == 1 };
            has_vectors(matrices, along_k)
                && starts_whole
                && u64::from(geometry.cols) < 1 << 28
                && (!self.picks[side] || along_k && span < NEAR_BYTES)
        };
        let widens = self.family == Family::Fp8 && instance.dtype.size() > 1;
        instance.family == self.family
            && (instance.dtype == self.a.dtype || widens)
            && self.workgroups(instance) <= MOST_TILES
            && match instance.kind {
                Kind::Gathering => self.is_aligned && takes_side(0, &self.a) && self.can_be_gathered(instance),
                _ => !instance.tiling.is_aligned || self.is_aligned && takes_side(0, &self.a) && takes_side(1, &self.b),
            }
    }

    /// The groups that have rows, their tiles down, and the rows in one of those, if rows choose their groups at random.
    pub(super) fn expected(&self, tile_rows: f32) -> [f32; 3] {
        let (rows, groups) = ((self.rows as f32 * self.share).max(1.0), self.groups.max(1) as f32);
        let (used, down) = match self.cut {
            Cut::Slots => (rows, rows),
            Cut::Depth => return [groups, groups * (rows / tile_rows).ceil(), rows.min(tile_rows)],
            _ => {
                let used = (groups * (1.0 - (1.0 - 1.0 / groups).powf(rows))).max(1.0);
                let (mean, spread) = (rows / used, (rows / used * (1.0 - 1.0 / groups)).sqrt());
                let deciles =
                    [-1.28, -0.52, 0.0, 0.52, 1.28].map(|z: f32| ((mean + z * spread).max(1.0) / tile_rows).ceil());
                (used, used * deciles.iter().sum::<f32>() / 5.0)
            }
        };
        [used, down, rows / down]
    }

    /// In cycles.
    pub fn time(&self, instance: &Grouped, target: Target, compute_units: u32) -> f32 {
        if instance.kind == Kind::Gathering {
            return self.time_on_hopper(instance, compute_units);
        }
        let (facts, units, [m, n, k]) =
            (target.facts(), compute_units as f32, instance.tiling.tile.map(|it| it as f32));
        let ([used, down, rows], [_, cols, depth], rates) =
            (self.expected(m), self.size().map(|it| it as f32), Model::rates(target, compute_units));
        let depth = if self.cut == Cut::Depth { depth / used } else { depth };
        // The share of the matrix unit's time that it is busy, and the steps whose loads are in flight.
        let (efficiency, in_flight) = match instance.kind {
            Kind::EightWaves => (0.9, 1.0),
            Kind::Relay => (1.0, 2.0),
            Kind::Decode => (0.7, 2.0),
            _ => (0.65, 1.0),
        };
        let (a_size, b_size) = (self.a.dtype.size() as f32, self.b.dtype.size() as f32);
        let b_size = b_size * self.b.geometry.cols as f32 / self.a.geometry.cols.max(1) as f32;
        let products = m * n * k / (rates.products * facts.relative_rate(instance.dtype) * efficiency);
        let loads = (rows * a_size + n * b_size) * k / rates.l2_bytes;
        let widening = if self.b.dtype == crate::DType::U32 { n * k / CODES_IN_A_CYCLE } else { 0.0 };
        let step =
            together([products + widening, loads]) * if instance.tiling.is_aligned { 1.0 } else { MASKED_SLOWDOWN };

        let resident = ((target.lds_bytes() / instance.lds_bytes) as f32)
            .min((rates.accumulators / (m * n)).floor())
            .clamp(1.0, 5.0);
        let (tiles, steps) = (down * (cols / n).ceil(), (depth / k).ceil());
        let rounds = (tiles / units).ceil();
        // What a workgroup waits for at its start and its end is hidden only by others on its CU.
        let turns = (rounds / resident).ceil();
        let busy = rounds * (steps * step + rows * n * 4.0 / rates.l2_bytes + OWN_CYCLES)
            + turns * START_IN_LATENCIES * rates.latency;
        let waiting = turns * (steps / in_flight + START_IN_LATENCIES) * rates.latency;
        let memory = (used * cols * depth * b_size + down * rows * cols * 2.0) / (rates.memory_bytes * units);
        together([busy, waiting, memory])
    }
}

/// Codes that a CU widens.
const CODES_IN_A_CYCLE: f32 = 18.0;
/// What loading single elements costs.
const MASKED_SLOWDOWN: f32 = 4.0;
/// Finding the tile, its rows and its first step, and storing it.
const START_IN_LATENCIES: f32 = 4.0;
/// The instructions of those, which no other workgroup hides.
const OWN_CYCLES: f32 = 1500.0;

/// The time of things that overlap, though never perfectly.
pub(super) fn together<const N: usize>(times: [f32; N]) -> f32 {
    times.iter().map(|&it| f64::from(it).powi(4)).sum::<f64>().powf(0.25) as f32
}
