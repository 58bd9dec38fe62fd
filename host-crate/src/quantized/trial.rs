//! A layer with random weights and activations, to time or to verify.

use super::form::Form;
use super::matrix::{BLOCK, E2M1};
use super::problem::OPERANDS;
use super::staging::e4m3_of;
use super::{Activations, Format, Problem, Quantized};
use crate::gemm::reference::Tolerance;
use crate::harness::matrix::Matrix;
use crate::harness::rounding::Grid;
use crate::harness::{self, Fill, Image, Inputs, Mismatch, Report, Source, Values, Work, random};
use crate::{DType, Device, E4m3, Result, Target};

pub(crate) type Job = harness::Job<OPERANDS>;

/// A layer with more products than this is verified on some of its rows and columns.
const MOST_PRODUCTS: usize = 1 << 27;
const SAMPLE: [usize; 2] = [24, 160];

/// The weights and the activations of a layer in a shapes file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Layer {
    pub format: Format,
    /// The type of x, unless it is in the format already.
    pub wide_x: Option<DType>,
}

impl Layer {
    /// No element of random int4 weights is larger.
    pub const LARGEST_INT4: f64 = 15.0 * 255.0 / 1024.0;

    /// The form that [`weights`](Self::weights) take.
    pub fn form(&self, shape: [usize; 2], target: Target) -> Result<Form> {
        let (small, _) = self.weights([1, 2 * BLOCK])?.laid_out_for(target)?;
        Form { shape, ..small }.checked()
    }

    /// Its scales lie as the kernels that quantise leave them.
    pub fn problem(&self, form: Form, m: usize, y_type: DType) -> Problem {
        let problem = Problem::of(form, m, self.wide_x.unwrap_or(DType::Bf16)).y(y_type, form.shape[0]);
        let problem = match self.format {
            _ if self.wide_x.is_some() => problem,
            Format::Int4 => problem,
            Format::Fp8Block => problem.quantized_x(e4m3_of(form.target), [1, m.next_multiple_of(4)]),
            Format::Fp8Channel => problem.quantized_x(e4m3_of(form.target), [1, 1]),
            Format::Int8Channel => problem.quantized_x(DType::I8, [1, 1]),
            Format::Mxfp4 => problem.quantized_x(DType::U8, [problem.columns().2, 1]),
            Format::Mxfp8 => problem.quantized_x(DType::E4m3, [problem.columns().2, 1]),
        };
        if problem.may_have_runs() { problem.x_scales_in_runs() } else { problem }
    }

    pub fn weights(&self, shape: [usize; 2]) -> Result<Quantized> {
        self.seeded_weights(shape, 1)
    }

    pub fn seeded_weights(&self, shape @ [n, _]: [usize; 2], seed: u64) -> Result<Quantized> {
        let (empty @ Quantized { format, groups, .. }, mut source) =
            (Quantized::unfilled(self.format, shape)?, Source::new(seed));
        let scaled_rows = match format {
            Format::Fp8Block => n.div_ceil(BLOCK),
            Format::Mxfp4 | Format::Mxfp8 => 0,
            _ => n,
        };
        // Drawing each code from a table is much quicker than from a normal distribution.
        let normal = random::<E4m3>(256, Values::Normal(1.0), 1)
            .into_iter()
            .map(bytemuck::cast)
            .map(|it: u8| if it == 0x80 { 0 } else { it });
        let table: Vec<u8> =
            if format.bits() == 4 || format == Format::Int8Channel { (0..=255).collect() } else { normal.collect() };
        let mut bytes = |count: usize, value: &dyn Fn(u8) -> u8| {
            let mut drawn: Vec<u8> =
                bytemuck::cast_slice(&(0..count.div_ceil(8)).map(|_| source.next()).collect::<Vec<u64>>())[..count]
                    .into();
            let values: Vec<_> = (0..=255).map(value).collect();
            drawn.iter_mut().for_each(|byte| *byte = values[usize::from(*byte)]);
            drawn
        };
        let codes = bytes(n * empty.row_bytes(), &|it| table[usize::from(it)]);
        let unit = if format == Format::Int8Channel { 1.0 / 16384.0 } else { 1.0 / 1024.0 };
        let scales = bytes(scaled_rows * groups, &|it| it | 0x40).into_iter().map(|it| f32::from(it) * unit).collect();
        let bytes = match format {
            Format::Int4 => bytes(n * groups, &|it| it % 16),
            Format::Mxfp4 | Format::Mxfp8 => bytes(n * groups, &|it| 122 + it % 5),
            _ => Vec::new(),
        };
        Ok(Quantized { codes, scales, bytes, ..empty })
    }
}

impl Quantized {
    pub(crate) fn checkpoint_bytes(&self) -> usize {
        let (bytes, scales) = (self.bytes.len(), self.scales.len());
        self.codes.len() + if self.format == Format::Int4 { bytes * 5 / 2 } else { bytes + 4 * scales }
    }

    /// The same codes in groups of 32, if it is int4.
    pub(crate) fn in_small_groups(self) -> Quantized {
        if self.format != Format::Int4 {
            return self;
        }
        let (group, groups) = (32, self.shape[1].div_ceil(32));
        let scales = self.scales.iter().copied().cycle().take(self.shape[0] * groups).collect();
        let bytes = self.bytes.iter().copied().cycle().take(self.shape[0] * groups).collect();
        Quantized { group, groups, scales, bytes, ..self }
    }

    /// The same with one scale too far from the others to be folded, if it is MX.
    pub(crate) fn with_a_tiny_scale(mut self) -> Quantized {
        if matches!(self.format, Format::Mxfp4 | Format::Mxfp8) {
            self.bytes[0] = 60;
        }
        self
    }

    /// The same in groups that are shuffled, if it is int4.
    pub(crate) fn shuffled(self) -> Quantized {
        let group_of = (0..self.shape[1]).map(|col| (col * col % self.groups) as u32);
        Quantized { group_of: (self.format == Format::Int4).then(|| group_of.collect()), ..self }
    }
}

/// A problem and its weights.
pub(crate) struct Trial<'a> {
    pub problem: Problem,
    pub weights: &'a Quantized,
}

impl Trial<'_> {
    /// As [`harness::Job::new`]. `prepared` is the weights, laid out.
    pub fn job(
        &self,
        device: &Device,
        prepared: &[u32],
        inputs: Inputs,
        workspace_bytes: usize,
        most_copies: usize,
    ) -> Result<Job> {
        let [x, scales, _, bias, y] = self.problem.footprints().map(|it| it.dtype);
        let around = |mean, values| Fill::Random { values, mean };
        let of_x = if x == DType::U8 { around(127.5, Values::Uniform(127.5)) } else { inputs.fill_factor(x, 0) };
        let of_scales =
            if scales == DType::U8 { around(125.0, Values::Integers(2)) } else { around(0.25, Values::Uniform(0.125)) };
        let fills = [of_x, of_scales, around(0.0, Values::Integers(0)), inputs.fill(bias), inputs.fill(y)];
        let mut job = Job::new(device, self.problem.requirements(), fills, workspace_bytes, most_copies)?;
        job.replace(2, bytemuck::cast_slice(prepared))?;
        Ok(job)
    }

    /// One pass over each operand, with the weights as a checkpoint has them.
    pub fn work(&self) -> Work {
        let ([x, scales, _, _, y], [n, k]) = (self.problem.footprints(), self.weights.shape);
        let bytes = x.bytes() + scales.bytes() + self.weights.checkpoint_bytes() + y.bytes();
        Work { flop: 2.0 * self.problem.m as f64 * n as f64 * k as f64, bytes: bytes as f64 }
    }

    /// A row of x as it is multiplied.
    fn row_of_x(&self, [x, scales]: [Matrix<'_>; 2], row: usize) -> Result<Vec<f64>> {
        let (&Quantized { format, shape: [_, k], activations, .. }, (cols, ..)) =
            (self.weights, self.problem.columns());
        if self.problem.x_scales.is_none() {
            let values: Vec<f64> = (0..k).map(|col| x.get([0, row, col])).collect();
            let quantized = (activations != Activations::Unchanged)
                .then(|| Quantized::quantize(&values, [1, k], format))
                .transpose()?;
            return Ok(quantized.map_or(values, |it| (0..k).map(|col| it.exact(0, col)).collect()));
        }
        let (group, [_, _, run]) = (self.weights.group, self.problem.footprints()[1].sizes);
        let scale = |col: usize| match scales.get([col / group / run, row, col / group % run]) {
            byte if scales.dtype == DType::U8 => (byte - 127.0).exp2(),
            scale => scale,
        };
        let codes: Vec<f64> = (0..cols).map(|col| x.get([0, row, col])).collect();
        let e2m1 = |code: u8| f64::from(E2M1[usize::from(code & 15)]);
        let value =
            |col: usize| if format == Format::Mxfp4 { e2m1(codes[col / 2] as u8 >> (col % 2 * 4)) } else { codes[col] };
        Ok((0..k).map(|col| value(col) * scale(col)).collect())
    }
}

/// The first and the last of `length`, and others by a fixed seed, up to `most`.
pub(crate) fn sample(length: usize, most: usize) -> Vec<usize> {
    let mut source = Source::new(length as u64);
    match length <= most {
        true => (0..length).collect(),
        false => [0, length - 1].into_iter().chain((2..most).map(|_| source.next() as usize % length)).collect(),
    }
}

impl harness::Judge<OPERANDS> for Trial<'_> {
    fn judge(&self, job: &Job, outputs: &[Image]) -> Result<Report> {
        let (footprints, inputs, [n, k]) = (self.problem.footprints(), job.inputs(), self.weights.shape);
        let matrix = |at: usize, bytes| Matrix { dtype: footprints[at].dtype, bytes, strides: footprints[at].strides };
        let (y, bias) = (matrix(4, outputs[0].bytes()), self.problem.bias.map(|_| matrix(3, inputs[3])));
        let [most_rows, most_cols] = if self.samples() { SAMPLE } else { [usize::MAX; 2] };
        let rows = sample(self.problem.m, most_rows)
            .into_iter()
            .map(|row| Ok((row, self.row_of_x([0, 1].map(|at| matrix(at, inputs[at])), row)?)));
        let rows = rows.collect::<Result<Vec<_>>>()?;

        let (form, is_narrow) =
            (self.problem.form, self.problem.x_scales.is_some() || self.weights.activations != Activations::Unchanged);
        let has_fp8 =
            matches!(form.format, Format::Fp8Block | Format::Fp8Channel) || form.is_microscaled() && is_narrow;
        let share = Tolerance::for_reals(form.target, if has_fp8 { DType::E4m3 } else { DType::Bf16 })
            .share_of(k, f32::EPSILON.into());
        let (grid, mut report) = (Grid::of(y.dtype), Report::default());
        for col in sample(n, most_cols) {
            let (weights, added) = (
                (0..k).map(|at| self.weights.exact(col, at)).collect::<Vec<_>>(),
                bias.map_or(0.0, |it| it.get([0, 0, col])),
            );
            for (row, x) in &rows {
                let terms = x.iter().zip(&weights).map(|(x, weight)| x * weight);
                let (expected, magnitude) =
                    terms.fold((added, added.abs()), |(sum, size), term| (sum + term, size + term.abs()));
                let index = [0, *row, col];
                report.record(Mismatch::unless_near(grid, index, y.get(index), expected, share * magnitude));
            }
        }
        Ok(report)
    }

    fn samples(&self) -> bool {
        self.weights.shape.iter().fold(self.problem.m, |all, &size| all.saturating_mul(size)) > MOST_PRODUCTS
    }
}
