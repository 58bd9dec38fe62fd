//! Verifying a job's result, on the CPU or with the GPU's naive kernel.

use std::ops::Range;

use wavetile_kernel::gemm::Activation;

use super::{Reference, Tolerance, naive};
use crate::gemm::problem::{Addresses, Description, Problem};
use crate::gemm::trial::Job;
use crate::harness::{self, Image, Inputs, Report, Source, memory};
use crate::{Device, Result};

/// Batches, rows and columns of C.
pub(super) type Part = [Range<usize>; 3];

/// Who computes the reference.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Checker {
    Cpu,
    Gpu,
    /// The GPU, on a sample if the whole would take more than about a second.
    QuickGpu,
}

/// The reference for a job's problem.
pub(crate) struct Judge {
    problem: Problem,
    description: Description,
    checker: Checker,
    pub tolerance: Tolerance,
}

impl Judge {
    /// It asks for the exact result wherever the `inputs` allow one.
    pub fn new(device: &Device, problem: Problem, inputs: Inputs, checker: Checker) -> Result<Judge> {
        let description = problem.describe()?;
        let rounds_once = [[1.0, 0.0], [1.0, 1.0]].contains(&description.factors)
            && !description.has_scales()
            && description.scale_c.is_none()
            && matches!(description.activation, Activation::None | Activation::Relu);
        let small_sums = 25 * description.k + 10 <= 1 << f32::MANTISSA_DIGITS;
        let tolerance = match inputs.are_small_integers() && rounds_once && small_sums {
            true => Tolerance::for_integers(device.info().target, description.a_type),
            false => Tolerance::for_reals(device.info().target, description.a_type),
        };
        Ok(Judge { problem, description, checker, tolerance })
    }

    fn check_on_gpu(&self, job: &Job, reference: &Reference<'_>, c: &[u8], parts: Vec<Part>) -> Result<Report> {
        let elements = |part: &Part| part.iter().map(Range::len).product::<usize>();
        let most = parts.iter().map(elements).max().unwrap_or(0);
        let (on_device, mut on_host) = (job.stream.device().alloc_uninit::<f64>(2 * most)?, memory::zeroed(2 * most)?);
        let at = Addresses::from_list(job.addresses(&self.description.requirements(), 0)?, 0);
        parts.iter().try_fold(Report::default(), |report, part| {
            let sums = &mut on_host[..2 * elements(part)];
            // SAFETY: the addresses are this problem's, and the buffer holds two f64s for each element of the part.
            unsafe { naive::launch(&job.stream, &self.description.effective(), &at, part, on_device.address()) }?;
            on_device.slice(..sums.len())?.read(sums)?;
            Ok(report.merge(reference.check_sums(c, part, sums.split_at(sums.len() / 2).into())?))
        })
    }
}

impl harness::Judge<{ super::Operand::COUNT }> for Judge {
    fn judge(&self, job: &Job, outputs: &[Image]) -> Result<Report> {
        let reference = Reference { inputs: job.inputs(), ..Reference::new(&self.problem, &[], &[]) };
        let (reference, c) = (reference.tolerance(self.tolerance), outputs[0].bytes());
        match self.checker {
            Checker::Cpu => reference.check(c),
            _ if self.samples() => self.check_on_gpu(job, &reference, c, sample(&self.description)),
            _ => self.check_on_gpu(job, &reference, c, whole(&self.description)),
        }
    }

    fn samples(&self) -> bool {
        let Description { batch, m, n, .. } = self.description;
        self.checker == Checker::QuickGpu && (batch * m * n > 1 << 26 || self.description.work().flop > 1.5e11)
    }
}

/// All of C, in parts whose sums take at most 64 MiB.
pub(super) fn whole(problem: &Description) -> Vec<Part> {
    const ELEMENTS: usize = 1 << 22;
    let Description { batch, m, n, .. } = *problem;
    if problem.is_empty() {
        return Vec::new();
    }
    let cut = |length: usize, room: usize| {
        (0..length).step_by(room.max(1)).map(move |start| start..length.min(start + room.max(1)))
    };
    let matrix = move |batches: Range<usize>| {
        cut(m, ELEMENTS / n)
            .flat_map(move |rows| cut(n, ELEMENTS).map(move |cols| (rows.clone(), cols)))
            .map(move |(rows, cols)| [batches.clone(), rows, cols])
    };
    cut(batch, ELEMENTS / (m * n)).flat_map(matrix).collect()
}

/// Whole bands of rows and of columns, in some of the batches: on each axis the first, the last and two seeded others.
pub(super) fn sample(problem: &Description) -> Vec<Part> {
    let Description { batch, m, n, .. } = *problem;
    let mut source = Source::new(0);
    let mut bands = |length: usize, width: usize| {
        let count = length.div_ceil(width);
        let mut picks = vec![0, count - 1, source.next() as usize % count, source.next() as usize % count];
        picks.sort_unstable();
        picks.dedup();
        picks.into_iter().map(|pick| pick * width..length.min((pick + 1) * width)).collect::<Vec<_>>()
    };
    let mut parts = Vec::new();
    for batches in bands(batch, 1) {
        let (rows, cols) = (bands(m, 16), bands(n, 16));
        parts.extend(rows.iter().map(|rows| [batches.clone(), rows.clone(), 0..n]));
        // The columns skip the rows that are done, so that no element counts twice.
        let between = rows.windows(2).map(|pair| pair[0].end..pair[1].start).filter(|rows| !rows.is_empty());
        for rows in between {
            parts.extend(cols.iter().map(|cols| [batches.clone(), rows.clone(), cols.clone()]));
        }
    }
    parts
}
