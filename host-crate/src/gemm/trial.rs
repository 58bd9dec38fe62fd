//! A problem with random inputs, to time or to verify.

use super::launch::Preparation;
use super::problem::{Description, Operand, Role};
use crate::harness::{self, Fill, Inputs, Values};
use crate::{Device, Result};

pub(crate) type Job = harness::Job<{ Operand::COUNT }>;

/// As [`harness::Job::new`].
pub(crate) fn job(
    device: &Device,
    problem: &Description,
    inputs: Inputs,
    workspace_bytes: usize,
    most_copies: usize,
) -> Result<Job> {
    seeded_job(device, problem, (inputs, 0), workspace_bytes, most_copies)
}

/// As [`harness::Job::seeded`].
pub(crate) fn seeded_job(
    device: &Device,
    problem: &Description,
    (inputs, seed): (Inputs, u32),
    workspace_bytes: usize,
    most_copies: usize,
) -> Result<Job> {
    let fill = |operand: Operand| match operand.row().role {
        Role::Scale | Role::LastScale => Fill::Random { values: Values::Uniform(0.5), mean: 1.0 },
        Role::Factor => inputs.fill_factor(problem.dtype(operand), usize::from(operand == Operand::B)),
        _ => inputs.fill(problem.dtype(operand)),
    };
    let fills = (Operand::ALL.map(fill), seed);
    let mut job = Job::seeded(device, problem.requirements(), fills, workspace_bytes, most_copies)?;
    if let Some(preparation) = Preparation::of(problem, device.info().target) {
        // SAFETY: the job gives the addresses of B and of a buffer that meets this requirement.
        let prepare = |stream: &_, from, to| unsafe { preparation.launch(stream, from, to) };
        job.derive(Operand::B as usize, preparation.requirement(), prepare)?;
    }
    Ok(job)
}

#[cfg(any(test, feature = "cli"))]
impl Description {
    /// One pass over A, B and C, as Composable Kernel counts it.
    pub(crate) fn work(&self) -> harness::Work {
        let [batch, m, n, k] = [self.batch, self.m, self.n, self.k].map(|size| size as f64);
        let [a, b, c] = [self.a_type, self.b_type, self.c_type].map(|dtype| dtype.size() as f64);
        harness::Work { flop: 2.0 * batch * m * n * k, bytes: batch * (m * k * a + k * n * b + m * n * c) }
    }
}
