//! What Hopper's grouped kernels take, how long they take, and their argument.

use wavetile_instances::grouped::{Family, Grouped};
use wavetile_kernel::gemm::grouped::hopper::{BAND_ROWS, DECODE_ROWS, Job};
use wavetile_kernel::gemm::grouped::{self, Cut};
use wavetile_kernel::hopper::{LINE_BYTES, Reuse, Tensor, Tensors, UNIT};
use wavetile_kernel::tile::Geometry;

use super::planner::{Question, together};
use crate::operator::{Matrices, is_tensor_stride};
use crate::{Device, Result, Target};

/// What a kernel may bring into L2 ahead of its turn.
const HEAD_START_BYTES: u32 = 8 << 20;
/// Up to this many bytes of B that are read once leave L2 first, and so spare what it holds. A longer stream is slower so.
const PASSING_BYTES: f32 = (100 << 20) as f32;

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
        together([busy, memory]) * if m <= DECODE_ROWS as f32 && down < 1.1 * used { 0.5 + m / 128.0 } else { 1.0 }
    }

    /// How B passes through L2, and what a miss there fetches.
    pub(super) fn caching(&self, instance: &Grouped) -> (Reuse, u32) {
        let ([used, down, _], Geometry { rows, cols, .. }) =
            (self.expected(instance.tiling.tile[0] as f32), self.b.geometry);
        let bytes = used * rows as f32 * cols as f32 * self.b.dtype.size() as f32;
        if down < 1.1 * used && bytes <= PASSING_BYTES {
            (Reuse::Never, LINE_BYTES)
        } else {
            (Reuse::Unknown, 2 * LINE_BYTES)
        }
    }

    /// The argument of a launch of `grid` workgroups. `a` and `b` are the job's.
    ///
    /// # Safety
    /// Those are device memory until the kernel ends, and the instance takes this question.
    pub(super) unsafe fn job_on_hopper<'a>(
        &self,
        device: &Device,
        (instance, grid, caching): (&Grouped, u32, (Reuse, u32)),
        job: grouped::Job<'a>,
        [a, b]: [Matrices; 2],
        is_foreseen: bool,
    ) -> Result<Job<'a>> {
        let [m, n, k] = instance.tiling.tile;
        let lines = instance.packed_lines.unwrap_or(if instance.tiling.k_is_contiguous(1) { n / 2 } else { k });
        let tensor = |matrices: Matrices, lines: u32, (reuse, fetch_bytes)| {
            let map = matrices.tensor_map(device, [lines, LINE_BYTES], fetch_bytes)?;
            // SAFETY: the caller's contract, and the map has this box.
            Ok::<_, crate::Error>(unsafe { Tensor::from_raw(map, [lines, LINE_BYTES], false, reuse) })
        };
        let [first, second] = self.sets(instance, b).map(|set| tensor(set, lines, caching));
        let is_in_order = m > DECODE_ROWS && !self.picks[0] && a.geometry.row_stride >= a.geometry.cols.into();
        let whole_a = is_in_order.then(|| tensor(Matrices { stride: 0, ..a }, BAND_ROWS, (Reuse::Unknown, LINE_BYTES)));
        let head_start = if is_foreseen { HEAD_START_BYTES.div_ceil(grid * step_bytes(instance)) } else { 0 };
        Ok(Job {
            tensors: Tensors::new([first?, second?], whole_a.transpose()?),
            unit_pitch: b.geometry.cols / LINE_BYTES,
            job,
            tiles: self.workgroups(instance) as u32,
            head_start,
        })
    }
}

// What a CU does in a cycle.
const BYTES_MULTIPLIED: f32 = 4096.0;
const CODES_WIDENED: f32 = 28.0;
const BYTES_FROM_L2: f32 = 44.0;
const BYTES_FROM_MEMORY: f32 = 13.0;
const BYTES_STORED: f32 = 64.0;
