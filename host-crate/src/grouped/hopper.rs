//! What Hopper's grouped kernels take, how long they take, and their argument.

use wavetile_instances::grouped::{Family, Grouped};
use wavetile_kernel::gemm::grouped::hopper::{BAND_ROWS, Job};
use wavetile_kernel::gemm::grouped::{self, Cut};
use wavetile_kernel::hopper::{LINE_BYTES, Reuse, Tensor, UNIT};
use wavetile_kernel::tile::Geometry;

use super::planner::{Question, together};
use crate::operator::{Matrices, is_tensor_stride};
use crate::{Device, Result, Target};

/// What a kernel may bring into L2 ahead of its turn.
const HEAD_START_BYTES: u32 = 8 << 20;
/// What a miss in L2 fetches.
const FETCH_BYTES: u32 = 256;

/// The workgroups of a kernel that share a CU.
pub(super) fn resident(instance: &Grouped) -> u32 {
    Target::Sm90.lds_bytes() / instance.lds_bytes
}

/// The bytes of B in a step.
fn step_bytes(instance: &Grouped) -> u32 {
    instance.packed_lines.unwrap_or(instance.tiling.tile[1]) * LINE_BYTES
}

impl Question {
    /// Where each set of a tile comes from, in matrices whose rows should be contiguous.
    fn sets(&self, instance: &Grouped, mut b: Matrices) -> [Matrices; 2] {
        let Geometry { rows, cols, row_stride, .. } = b.geometry;
        b.stride = if b.count > 1 { b.stride } else { 0 };
        if instance.packed_lines.is_some() {
            return [Matrices {
                geometry: Geometry::row_major(rows.div_ceil(UNIT) * (cols / LINE_BYTES), LINE_BYTES),
                ..b
            }; 2];
        }
        let along_k = instance.tiling.k_is_contiguous(1);
        let sets = [0, 1].map(|set| {
            let (first, step, rows) = match self.picks[1] {
                true => (set * (rows / 2), 1, rows / 2),
                false if self.has_gate || along_k => (set, 2, (rows + 1 - set) / 2),
                false => (0, 1, rows),
            };
            let geometry = Geometry { rows, row_stride: step * row_stride, ..b.geometry };
            Matrices { address: b.address + u64::from(first) * row_stride * b.dtype.size() as u64, geometry, ..b }
        });
        if along_k { sets } else { sets.map(Matrices::transposed) }
    }

    /// Whether the copy engine can read B, and the kernel can write C.
    pub(super) fn can_be_gathered(&self, instance: &Grouped) -> bool {
        let [_, Matrices { dtype, address, geometry, count, stride }] =
            self.sets(instance, Matrices { address: 0, ..self.b });
        let [pitch, stride] = [geometry.row_stride, stride].map(|it| it.saturating_mul(dtype.size() as u64));
        let has_map = geometry.rows > 0
            && geometry.col_stride == 1
            && geometry.row_stride >= geometry.cols.into()
            && [address, pitch, stride].into_iter().all(|bytes| is_tensor_stride(bytes as usize))
            && (count == 1 || stride > 0);
        // A wave's up projections must not lie in two blocks of scales.
        let has_whole_waves = !(self.family == Family::Fp8 && self.has_gate) || self.size()[1].is_multiple_of(32);
        let has_rows = self.cut != Cut::Depth || self.is_whole;
        has_map && has_whole_waves && has_rows && self.has_lines && count > 0 && !self.size().contains(&0)
    }

    /// In cycles.
    pub(super) fn time_on_hopper(&self, instance: &Grouped, compute_units: u32) -> f32 {
        let ([m, n, k], [_, cols, depth]) = (instance.tiling.tile.map(|it| it as f32), self.size().map(|it| it as f32));
        let ([used, down, rows], units) = (self.expected(m), compute_units as f32);
        let (tiles, steps, weights) = (down * (cols / n).ceil(), (depth / k).ceil(), step_bytes(instance) as f32);
        let (size, resident) = (instance.dtype.size() as f32, resident(instance) as f32);
        let height = (rows + BAND_ROWS as f32 / 2.0 * used / down).min(m);
        let products = height * n * k * size / BYTES_MULTIPLIED;
        let widening = instance.packed_lines.map_or(0.0, |_| n * k / CODES_WIDENED * (3.0 - resident));
        let step = together([products, widening, (weights + rows * k * size) / BYTES_FROM_L2]);
        let busy = (tiles / units).ceil() * (steps * step + rows * n * 2.0 / BYTES_STORED);
        let memory = used * (cols / n).ceil() * steps * weights / BYTES_FROM_MEMORY / units;
        // Where memory bounds all tiles, the lowest that spans a group has the most loads in flight and the evenest end.
        together([busy, memory]) * if m <= DECODE_ROWS && down < 1.1 * used { 0.5 + m / 128.0 } else { 1.0 }
    }

    /// The argument of a launch of `grid` workgroups. `b` is the job's.
    ///
    /// # Safety
    /// B is device memory until the kernel ends, and the instance takes this question.
    pub(super) unsafe fn job_on_hopper<'a>(
        &self,
        device: &Device,
        (instance, grid): (&Grouped, u32),
        job: grouped::Job<'a>,
        b: Matrices,
        is_foreseen: bool,
    ) -> Result<Job<'a>> {
        let [_, n, k] = instance.tiling.tile;
        let lines = instance.packed_lines.unwrap_or(if instance.tiling.k_is_contiguous(1) { n / 2 } else { k });
        let tensor = |set: Matrices| {
            let map = set.tensor_map(device, [lines, LINE_BYTES], FETCH_BYTES)?;
            // SAFETY: the caller's contract, and the map has this box.
            Ok::<_, crate::Error>(unsafe { Tensor::from_raw(map, [lines, LINE_BYTES], false, Reuse::Unknown) })
        };
        let [first, second] = self.sets(instance, b);
        let head_start = if is_foreseen { HEAD_START_BYTES.div_ceil(grid * step_bytes(instance)) } else { 0 };
        Ok(Job {
            sets: [tensor(first)?, tensor(second)?],
            unit_pitch: b.geometry.cols / LINE_BYTES,
            job,
            tiles: self.workgroups(instance) as u32,
            head_start,
        })
    }
}

/// The rows of the tiles of which a CU holds two, with many stages each.
const DECODE_ROWS: f32 = 32.0;

// What a CU does in a cycle.
const BYTES_MULTIPLIED: f32 = 4096.0;
const CODES_WIDENED: f32 = 28.0;
const BYTES_FROM_L2: f32 = 44.0;
const BYTES_FROM_MEMORY: f32 = 13.0;
const BYTES_STORED: f32 = 64.0;
