//! A grouped product on random inputs, to time or to verify.

use super::Problem;
use super::problem::OPERANDS;
use crate::gemm::reference::Tolerance;
use crate::harness::matrix::Matrix;
use crate::harness::rounding::Grid;
use crate::harness::{self, Image, Inputs, Job, Mismatch, Report};
use crate::{Device, Result};

/// A problem, and its groups' ends, which rise and lie inside it.
pub(crate) struct Trial {
    pub problem: Problem,
    pub ends: Vec<i32>,
}

impl Trial {
    pub fn job(&self, device: &Device, inputs: Inputs) -> Result<Job<OPERANDS>> {
        let requirements = self.problem.requirements();
        let mut job = Job::new(device, requirements, requirements.map(|it| inputs.fill(it.footprint.dtype)), 0, 1)?;
        job.replace(2, bytemuck::cast_slice(&self.ends))?;
        Ok(job)
    }
}

impl harness::Judge<OPERANDS> for Trial {
    fn judge(&self, job: &Job<OPERANDS>, outputs: &[Image]) -> Result<Report> {
        let (footprints, inputs) = (self.problem.requirements().map(|it| it.footprint), job.inputs());
        let matrix = |at: usize, bytes| Matrix { dtype: footprints[at].dtype, bytes, strides: footprints[at].strides };
        let ([a, b, bias], c) = ([0, 1, 3].map(|at| matrix(at, inputs[at])), matrix(4, outputs[0].bytes()));
        let ([matrices, m, n], k, cuts_depth) = (footprints[4].sizes, self.problem.size[2], self.problem.cuts_depth);
        let (grid, mut report) = (Grid::of(c.dtype), Report::default());
        for index @ [of_c, row, col] in (0..matrices * m * n).map(|at| [at / n / m, at / n % m, at % n]) {
            let group = if cuts_depth { of_c } else { self.ends.partition_point(|&end| end as usize <= row) };
            let end = |group: usize| self.ends.get(group).map_or(0, |&end| end as usize);
            let (of_b, depth) = match group < self.ends.len() {
                _ if cuts_depth => (0, end(group.wrapping_sub(1))..end(group)),
                is_in_one => (group, 0..if is_in_one { k } else { 0 }),
            };
            let added = (!bias.bytes.is_empty() && group < self.ends.len()).then(|| bias.get([group, 0, col]));
            let terms = depth.map(|at| a.get([0, row, at]) * b.get([of_b, at, col])).chain(added);
            let (expected, magnitude) = terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
            let slack = Tolerance::Standard.share_of(k, f32::EPSILON.into()) * magnitude;
            report.record(Mismatch::unless_near(grid, index, c.get(index), expected, slack));
        }
        Ok(report)
    }
}
