//! The way of x to the product: as it is, or through kernels that quantise, widen, sort or pad it in the workspace.

use wavetile_instances::activations::{self, TILE, takes_fnuz};
use wavetile_instances::quantized::Family;
use wavetile_kernel::gemm::quantized::BLOCK;
use wavetile_kernel::hopper::LINE_BYTES;
use wavetile_kernel::tile::{Geometry, View, tile_count};

use super::{Activations, Format, Problem};
use crate::operator::{Footprint, Matrices, VECTOR_BYTES, Workspace, geometry};
use crate::{DType, Kernel, Result, Stream, Target};

/// The type of the bytes of e4m3 that `target` multiplies.
pub(super) fn e4m3_of(target: Target) -> DType {
    if takes_fnuz(target) { DType::E4m3Fnuz } else { DType::E4m3 }
}

/// A matrix in x, in its scales, or in the workspace.
#[derive(Clone, Copy)]
pub(super) struct Place {
    base: usize,
    /// Its address counts from the base's.
    pub matrix: Matrices,
}

/// The addresses of those three.
pub(super) type Bases = [u64; 3];

impl Place {
    fn new(base: usize, offset: u64, dtype: DType, geometry: Geometry) -> Place {
        Place { base, matrix: Matrices { dtype, address: offset, geometry, count: 1, stride: 0 } }
    }

    fn of_operand(base: usize, Footprint { dtype, strides, sizes: [count, rows, cols] }: Footprint) -> Place {
        let mut geometry = geometry(strides, rows, cols);
        // The stride to a row or a column that is not there may be any, so it is the handiest.
        if rows <= 1 {
            geometry.row_stride = (cols as u64 * geometry.col_stride).next_multiple_of(VECTOR_BYTES);
        }
        if cols <= 1 {
            geometry.col_stride = 1;
        }
        Place {
            base,
            matrix: Matrices { dtype, address: 0, geometry, count: count as u32, stride: strides.batch as u64 },
        }
    }

    pub fn at(&self, bases: &Bases) -> Matrices {
        Matrices { address: bases[self.base] + self.matrix.address, ..self.matrix }
    }

    /// Whether it has just `cols` of `dtype`, in rows that are contiguous, start on that many `bytes`, and are near.
    fn has_rows(&self, dtype: DType, cols: usize, bytes: u64) -> bool {
        let (Geometry { cols: own, row_stride, col_stride, .. }, size) = (self.matrix.geometry, dtype.size() as u64);
        let is_near = (cols as u64..(4 << 20) / size).contains(&row_stride);
        self.matrix.dtype == dtype
            && own as usize == cols
            && col_stride == 1
            && (row_stride * size).is_multiple_of(bytes)
            && is_near
    }
}

/// One kernel's work. A pair is codes and scales.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Copy { from: Place, to: Place },
    Quantize { from: Place, to: [Place; 2] },
    Widen { from: [Place; 2], to: Place },
}

/// What the product multiplies, and how that is made.
pub(super) struct Staging {
    pub steps: Vec<Step>,
    /// `None` for the kernels of a plain GEMM.
    pub family: Option<Family>,
    pub x: Place,
    pub scales: Option<Place>,
    pub workspace: Workspace,
}

impl Staging {
    pub fn new(problem: &Problem) -> Staging {
        let ([x, scales, ..], form) = (problem.footprints(), problem.form);
        let scales = problem.x_scales.map(|_| Place::of_operand(1, scales));
        let mut staging = Staging {
            steps: Vec::new(),
            family: None,
            x: Place::of_operand(0, x),
            scales,
            workspace: Workspace::default(),
        };
        let is_narrow = scales.is_some() || form.activations != Activations::Unchanged || form.wide_family().is_none();
        if is_narrow && form.format != Format::Int4 {
            staging.narrow(problem);
        }
        if staging.family.is_none() && form.wide_family().is_some() {
            staging.widen(problem);
        }
        staging
    }

    fn reserve(&mut self, dtype: DType, geometry: Geometry) -> Place {
        let elements =
            (u64::from(geometry.rows) * geometry.row_stride).max(u64::from(geometry.cols) * geometry.col_stride);
        Place::new(2, self.workspace.reserve(elements as usize * dtype.size()), dtype, geometry)
    }

    fn copied(&mut self, from: Place, dtype: DType, geometry: Geometry) -> Place {
        let to = self.reserve(dtype, geometry);
        self.steps.push(Step::Copy { from, to });
        to
    }

    /// Brings x to the weights' codes.
    fn narrow(&mut self, problem: &Problem) {
        let (form, rows) = (problem.form, problem.m as u32);
        let (bytes, format, is_on_hopper) = (form.row_bytes(), form.format, form.target.facts().has_copy_engine);
        let (lines, blocks) = (bytes as u32 / LINE_BYTES, (bytes * 8 / format.bits()) as u32 / BLOCK);
        let (dtype, scale_type, of_scales) = match format {
            Format::Fp8Block => {
                (e4m3_of(form.target), DType::F32, Geometry::col_major(rows.next_multiple_of(4), lines))
            }
            Format::Fp8Channel => (e4m3_of(form.target), DType::F32, Geometry::row_major(rows, 1)),
            Format::Int8Channel => (DType::I8, DType::F32, Geometry::row_major(rows, 1)),
            Format::Mxfp8 => (DType::E4m3, DType::U8, Geometry::row_major(rows, blocks)),
            Format::Mxfp4 | Format::Int4 => (DType::U8, DType::U8, Geometry::row_major(rows, blocks)),
        };
        self.family = match format {
            Format::Fp8Block => Some(Family::Blocks),
            Format::Mxfp4 if form.is_microscaled() => Some(Family::Mxfp4Twice),
            Format::Mxfp8 if form.is_microscaled() => Some(Family::Mxfp8Twice),
            _ => None,
        };
        let of_codes = Geometry::row_major(rows, bytes as u32);
        let Some(mut scales) = self.scales else {
            let mut to = [self.reserve(dtype, of_codes), self.reserve(scale_type, of_scales)];
            if form.is_microscaled() {
                to[1].matrix =
                    Matrices { address: to[1].matrix.address, ..Place::of_operand(2, problem.runs()).matrix };
            }
            self.steps.push(Step::Quantize { from: self.x, to });
            (self.x, self.scales) = (to[0], Some(to[1]));
            return;
        };
        if scale_type == DType::U8 && self.family.is_none() {
            return;
        }
        if problem.unaligned || !self.x.has_rows(dtype, bytes, VECTOR_BYTES) {
            self.x = self.copied(self.x, dtype, of_codes);
        }
        let given @ Geometry { cols, row_stride, col_stride, .. } = scales.matrix.geometry;
        let is_near = (u64::from(rows) * row_stride).max(u64::from(cols) * col_stride) < 1 << 28;
        let fits = match format {
            // A copy of 16 bytes may run past the last row, but not out of the page that it is in.
            Format::Fp8Block if is_on_hopper => {
                (rows == 1 || row_stride == 1) && (cols == 1 || col_stride >= rows.into() && col_stride % 4 == 0)
            }
            Format::Mxfp4 | Format::Mxfp8 => scales.has_rows(DType::U8, blocks as usize, (blocks / lines).into()),
            Format::Fp8Block => true,
            _ => rows == 1 || row_stride <= 1,
        };
        if !problem.has_runs && (problem.unaligned || !(fits && is_near && cols == of_scales.cols)) {
            scales = self.copied(scales, scale_type, of_scales);
        } else if format == Format::Fp8Block && is_on_hopper {
            scales.matrix.geometry = Geometry { rows: of_scales.rows, ..given };
        }
        self.scales = Some(scales);
    }

    /// Brings x to 16 bits, in the weights' order of columns.
    fn widen(&mut self, problem: &Problem) {
        let (form, k) = (problem.form, problem.form.wide_k());
        let padded =
            Geometry { cols: k as u32, ..Geometry::row_major(problem.m as u32, k.next_multiple_of(64) as u32) };
        let dtype = self.x.matrix.dtype;
        if let Some(scales) = self.scales.take() {
            let to = self.reserve(DType::Bf16, padded);
            self.steps.push(Step::Widen { from: [self.x, scales], to });
            self.x = to;
        } else if problem.unaligned || form.sorted.is_some() || !self.x.has_rows(dtype, k, VECTOR_BYTES) {
            self.x = self.copied(self.x, dtype, padded);
        }
        self.family = form.wide_family();
    }
}

impl Step {
    pub fn symbol(&self, format: Format) -> &'static str {
        match (self, format) {
            (Step::Copy { .. }, _) => "copy_columns",
            (Step::Widen { .. }, _) => "widen_mx",
            (Step::Quantize { .. }, Format::Fp8Block) => "quantize_blocks",
            (Step::Quantize { .. }, Format::Mxfp4 | Format::Mxfp8) => "quantize_mx",
            (Step::Quantize { .. }, _) => "quantize_rows",
        }
    }

    /// `kernel` is that of the [`symbol`](Self::symbol), and `columns` are the weights' own.
    ///
    /// # Safety
    /// The bases are those of the problem's operands, in device memory until the kernel ends.
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        kernel: &Kernel,
        problem: &Problem,
        bases: &Bases,
        columns: View<'_, u32>,
    ) -> Result<()> {
        let (format, k) = (problem.form.format, problem.form.shape[1] as u32);
        let fixed = if let Activations::Static(scale) = problem.form.activations { scale } else { 0.0 };
        let (is_fp4, in_powers) = (format == Format::Mxfp4, problem.form.activations == Activations::PowersOfTwo);
        // SAFETY: the caller's contract, and each place is inside its operand or was reserved.
        let (read, write) = (|it: Place| unsafe { it.at(bases).read() }, |it: Place| unsafe { it.at(bases).write() });
        let tiles = |it: Place| tile_count(TILE, it.matrix.geometry.shape());
        let (grid, call) = match *self {
            Step::Copy { from, to } => (tiles(to), activations::copy_columns(read(from), write(to), columns)),
            Step::Widen { from, to } => {
                let [codes, scales] = from.map(|it| read(it).bits().matrix(0));
                (tiles(to), activations::widen_mx(codes, scales, write(to).typed().matrix(0), k, is_fp4))
            }
            Step::Quantize { from, to: [codes, scales] } => {
                let (x, bytes) = (read(from), write(codes).bits().matrix(0));
                match format {
                    Format::Fp8Block => (
                        tile_count(activations::BAND, codes.matrix.geometry.shape()),
                        activations::quantize_blocks(x, bytes, write(scales).typed().matrix(0), fixed, in_powers),
                    ),
                    Format::Mxfp4 | Format::Mxfp8 => {
                        let Matrices { geometry, count, .. } = scales.matrix;
                        let grid = tile_count(TILE, [geometry.rows, count * geometry.cols * BLOCK]);
                        (grid, activations::quantize_mx(x, bytes, write(scales).typed(), is_fp4))
                    }
                    _ => (
                        problem.m as u32,
                        activations::quantize_rows(x, write(codes), write(scales).typed().matrix(0), fixed),
                    ),
                }
            }
        };
        stream.launch(kernel, grid, call)
    }
}
