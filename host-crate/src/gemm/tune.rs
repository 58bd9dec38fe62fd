//! Timing the candidates for one problem.

use std::time::Duration;

use super::plan::Plan;
use super::planner::{Instance, instances};
use super::problem::Problem;
use super::trial::{self, Job};
use crate::harness::{self, Inputs, Launch};
use crate::tuning::{self, Winner};
use crate::{Device, Element, Error, Result};

/// There is a graph for each candidate, with a launch for each copy of the operands.
const MOST_COPIES: usize = 64;
const ROUNDS: usize = 5;

/// The measured time of one candidate.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Timing {
    /// The kernel.
    pub instance: &'static Instance,
    /// The parts into which it split each sum.
    pub split_k: u32,
    /// The median time of a product, with all the launches that it needs, replayed from a graph.
    pub time: Duration,
    requested_split: Option<u32>,
}

/// Times every instance that supports the problem, each with a few splits unless the problem sets one, and gives the
/// times, fastest first. It saves the winner at [`tuning_path`](super::tuning_path), and later plans for the same problem, chip and CU
/// count use it. The emulator is refused.
///
/// ```no_run
/// use wavetile::gemm::{Plan, Problem, tune};
///
/// let (device, problem) = (wavetile::Device::open("hip:0")?, Problem::<wavetile::f16>::new(16, 1152, 5120));
/// let timings = tune(&device, &problem)?;
/// assert_eq!(Plan::new(&device, &problem)?.kernel_name(), timings[0].instance.name());
/// # Ok::<(), wavetile::Error>(())
/// ```
pub fn tune<A: Element, B: Element, C: Element>(device: &Device, problem: &Problem<A, B, C>) -> Result<Vec<Timing>> {
    if device.info().is_emulated() {
        return Err(Error::Unsupported("tuning needs a real GPU: the emulator's times say nothing of one".into()));
    }
    // When nothing fits, the planner says why.
    let description = *Plan::new(device, problem)?.description();
    if description.is_empty() {
        return Ok(Vec::new());
    }
    let candidates = candidates(device, &problem.untyped(), description.split_k)?;
    let workspace_bytes = candidates.iter().map(|(plan, ..)| plan.workspace_bytes()).max().unwrap_or(0);
    let mut job = trial::job(device, &description, Inputs::Normal, workspace_bytes, MOST_COPIES)?;
    let launches =
        candidates.iter().map(|(plan, ..)| Box::new(|job: &Job, copy| job.launch(&plan.planned, copy)) as Launch<_>);
    let scores = harness::compete(&mut job, &launches.collect::<Vec<_>>(), ROUNDS, None, None)?;

    let timing = |(&(ref plan, instance, requested_split), score): (&Candidate, Result<harness::Score>)| {
        Ok(Timing { instance, split_k: plan.split_k(), time: Duration::from_secs_f64(score?.seconds), requested_split })
    };
    let mut timings = candidates.iter().zip(scores).map(timing).collect::<Result<Vec<_>>>()?;
    timings.sort_by_key(|timing| timing.time);
    if let Some(fastest) = timings.first() {
        let winner = Winner { kernel: fastest.instance.name().to_owned(), split_k: fastest.requested_split };
        tuning::save(
            device.info(),
            &description.on(device.info().target).effective().canonical().0.tuning_key(),
            winner,
        )?;
    }
    Ok(timings)
}

type Candidate = (Plan, &'static Instance, Option<u32>);

/// Each instance with the planner's split and, unless the problem `fixed` one, with half of it, twice it and none.
fn candidates(device: &Device, problem: &Problem, fixed: Option<u32>) -> Result<Vec<Candidate>> {
    let mut candidates = Vec::new();
    for instance in instances(device.info().target).into_iter().filter(|instance| instance.supports(problem).is_ok()) {
        let (mut splits, mut tried) = (vec![fixed], Vec::new());
        while let Some(split) = splits.pop() {
            let plan = match Plan::with_instance(device, &problem.split_k(split), instance) {
                Err(Error::Unsupported(_)) => continue,
                plan => plan?,
            };
            if plan.kernel_name() != instance.name() {
                continue;
            }
            let parts = plan.split_k();
            if split.is_none() && !plan.description().batch_invariant {
                splits.extend([1, parts.div_ceil(2), parts.saturating_mul(2)].map(Some));
            }
            if !tried.contains(&parts) {
                tried.push(parts);
                candidates.push((plan, instance, split));
            }
        }
    }
    Ok(candidates)
}
