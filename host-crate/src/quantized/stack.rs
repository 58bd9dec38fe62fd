//! The quantised matrices of several experts in one form, and how a grouped product takes them.

use wavetile_kernel::gemm::quantized::BLOCK;
use wavetile_kernel::hopper::LINE_BYTES;
use wavetile_kernel::tile::{Geometry, View};

use super::prepare::{NO_COLUMN, Ordered};
use super::staging::{Staging, e4m3_of};
use super::{Form, Format, Problem, Quantized, units};
use crate::error::require;
use crate::harness::{memory, threads};
use crate::operator::{Footprint, Matrices, Workspace};
use crate::{DType, Device, Error, Kernel, Kernels, Result, Stream, Target};

/// The form that serves each of `experts`. A static scale of the activations becomes the largest of theirs.
fn common_form(experts: &[&Quantized], target: Target) -> Result<Form> {
    require!(!experts.is_empty(), "a stack has at least one expert");
    let Quantized { format, shape, mut activations, .. } = *experts[0];
    let (mut group, mut sorted) = (u32::MAX, None);
    for (number, expert) in experts.iter().enumerate() {
        require!(
            (expert.format, expert.shape) == (format, shape),
            "expert {number} is {:?} in {}, and the first is {shape:?} in {format}",
            expert.shape,
            expert.format
        );
        activations = activations
            .shared_with(expert.activations)
            .map_err(|why| Error::InvalidArgument(format!("expert {number}: {why}")))?;
        let (ordered, own) = Ordered::new(expert);
        (group, sorted) = (group.min(own), sorted.max(ordered.columns.as_ref().map(Vec::len)));
    }
    let sorted = sorted.map(|count| count.max(shape[1]).next_multiple_of(BLOCK as usize)).filter(|&count| count > 0);
    let (in_units, group) = units::suit(experts, group, target);
    Form { format, shape, target, activations, group, sorted, in_units, is_stacked: true }.checked()
}

/// The experts one after another, each of [`Form::pitch`] bytes. If they have gates, and `interleave`, the rows of their
/// halves take turns.
pub(crate) fn laid_out(
    experts: &[&Quantized],
    (has_gates, interleaves): (bool, bool),
    target: Target,
) -> Result<(Form, Vec<u32>)> {
    let form = common_form(experts, target)?;
    let mut words = memory::zeroed::<u32>(experts.len() * form.pitch() / 4)?;
    threads::fold(words.chunks_mut((form.pitch() / 4).max(1)).zip(experts), |(), (words, expert)| {
        let mut ordered = Ordered { interleaves, has_gates, ..Ordered::new(expert).0 };
        if let Some(count) = form.sorted {
            ordered.columns.get_or_insert_with(|| (0..form.shape[1] as u32).collect()).resize(count, NO_COLUMN);
        }
        expert.lay_out(&ordered, &form, words);
    });
    Ok((form, words))
}

/// What a grouped product reads of a stack.
pub(crate) struct Planes {
    pub codes: Matrices,
    pub scales: Matrices,
    pub group: u32,
    /// For each expert, the column of x that each of its own is. It is empty unless they are sorted.
    pub columns: Matrices,
}

impl Form {
    /// The same, as one of a stack. Its words do not say so.
    pub(crate) fn stacked(self) -> Form {
        Form { is_stacked: true, ..self }
    }

    /// The bytes from one expert to the next.
    pub(crate) fn pitch(&self) -> usize {
        self.bytes().next_multiple_of(LINE_BYTES as usize)
    }

    /// The planes of `count` experts at `address`.
    pub(crate) fn planes(&self, address: u64, count: usize) -> Planes {
        let (parts, n, lines) = (self.parts(), self.shape[0] as u32, self.row_bytes() as u32 / LINE_BYTES);
        let stacked =
            |it: Matrices| Matrices { count: count as u32, stride: (self.pitch() / it.dtype.size()) as u64, ..it };
        let codes = |dtype: DType, cols: usize| Matrices {
            address,
            geometry: Geometry { cols: cols as u32, ..Geometry::row_major(n, (parts.pitch / dtype.size()) as u32) },
            ..Matrices::none(dtype)
        };
        let (codes, scales) = match self.format {
            // This says only how many rows there are, and how long a row of units is.
            _ if self.in_units => {
                let mut units = codes(DType::U8, parts.pitch);
                units.geometry.row_stride = 0;
                (units, parts.wide.at(address, DType::F32))
            }
            Format::Int4 => (codes(DType::U32, self.wide_k() / 8), parts.wide.at(address, DType::U32)),
            Format::Mxfp4 | Format::Mxfp8 => {
                let mut bytes = parts.wide.at(address, DType::U8);
                bytes.geometry = Geometry::col_major(4 * bytes.geometry.rows, bytes.geometry.cols);
                (codes(DType::U32, self.wide_k() * self.format.bits() / 32), bytes)
            }
            format => {
                let dtype = if format == Format::Int8Channel { DType::I8 } else { e4m3_of(self.target) };
                (codes(dtype, parts.pitch), for_each_line(parts.narrow.at(address, DType::F32), lines))
            }
        };
        let mut columns = parts.columns.at(address, DType::U32);
        (columns.geometry.rows, columns.geometry.row_stride) = (count as u32, self.pitch() as u64 / 4);
        Planes { codes: stacked(codes), scales: stacked(scales), group: self.group, columns }
    }
}

/// A scale for all of a row becomes one for each of its `lines`.
fn for_each_line(mut scales: Matrices, lines: u32) -> Matrices {
    if scales.geometry.cols == 1 {
        (scales.geometry.cols, scales.geometry.col_stride) = (lines, 0);
    }
    scales
}

/// The launches that bring rows of 16 bits into the form that a stack multiplies, if its columns are not sorted.
pub(crate) struct Staged {
    problem: Problem,
    staging: Staging,
    kernels: Vec<Kernel>,
}

impl Staged {
    /// It has no kernels yet.
    pub fn new(form: Form, Footprint { dtype, strides, sizes: [_, rows, _] }: Footprint, unaligned: bool) -> Staged {
        let problem = Problem::of(form, rows, dtype).x_strides([strides.row, strides.col]).unaligned(unaligned);
        Staged { staging: Staging::new(&problem), problem, kernels: Vec::new() }
    }

    pub fn load(&mut self, device: &Device) -> Result<()> {
        self.kernels = self.symbols().map(|symbol| Kernels::prebuilt().load(device, symbol)).collect::<Result<_>>()?;
        Ok(())
    }

    pub fn symbols(&self) -> impl Iterator<Item = &'static str> {
        self.staging.steps.iter().map(|step| step.symbol(self.problem.form.format))
    }

    pub fn workspace(&self) -> Workspace {
        self.staging.workspace
    }

    /// What the product multiplies, and its scales, for rows at `x`.
    pub fn results(&self, x: u64, workspace: u64) -> [Matrices; 2] {
        let (bases, lines) = ([x, 0, workspace], self.problem.form.row_bytes() as u32 / LINE_BYTES);
        let scales = self.staging.scales.map_or(Matrices::none(DType::F32), |it| for_each_line(it.at(&bases), lines));
        [self.staging.x.at(&bases), scales]
    }

    /// # Safety
    /// The rows and the workspace are device memory until the kernels end.
    pub unsafe fn launch(&self, stream: &Stream, x: u64, workspace: u64) -> Result<()> {
        // SAFETY: it has no elements.
        let no_columns: View<'_, u32> = unsafe { Matrices::none(DType::U32).view() };
        self.staging.steps.iter().zip(&self.kernels).try_for_each(|(step, kernel)| {
            // SAFETY: the caller's contract.
            unsafe { step.launch(stream, kernel, &self.problem, &[x, 0, workspace], no_columns) }
        })
    }
}
