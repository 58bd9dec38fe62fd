//! Running a row that states an expert layer.

use wavetile_instances::grouped::instances;

use super::columns::Record;
use super::measure::{Bench, MOST_COPIES, rank};
use crate::cli::shapes::{Mixture, Shape};
use crate::cli::{Failure, Outcome};
use crate::harness::{self, Bystander, Job, Launch};
use crate::moe::trial::Trial;
use crate::moe::{Plan, Problem};
use crate::{DType, Target};

/// Whether `--instance` names a kernel of expert layers by this text.
pub fn has_kernel(target: Target, text: &str) -> bool {
    instances(target).any(|it| it.name.contains(text))
}

/// Both projections' kernels, or the one that serves both.
pub fn label(kernels: [&str; 2]) -> String {
    if kernels[0] == kernels[1] { kernels[0].into() } else { kernels.join(" + ") }
}

impl Bench<'_> {
    pub(super) fn measure_experts(&self, shape: &Shape, mixture: Mixture, blank: &Record) -> Outcome<Vec<Record>> {
        let (Bench { args, device, .. }, target) = (self, self.device.info().target);
        if args.tune || args.host_cost || args.baseline || !args.split_k.is_empty() {
            return Err(Failure::usage("--tune, --host-cost, --baseline and --split-k do not take an expert layer"));
        }
        let problem = mixture.on(shape, target)?;
        let plans = self.expert_plans(&problem)?;
        let bytes = problem.requirements().iter().map(|it| it.footprint.bytes() as u64).sum();
        harness::memory::require(device, bytes, bytes, bytes * if mixture.layer.is_some() { 3 } else { 1 })?;
        let mut trial = Trial::new(mixture.plain(shape), mixture.choices(shape), target);
        if let Some(layer) = mixture.layer {
            trial = trial.quantized(|shape, seed| layer.seeded_weights(shape, seed))?;
        }
        let rounds = if shape.problem.unchecked.m == 0 { 0 } else { self.rounds() };
        let most_copies = if rounds == 0 || device.info().is_emulated() { 1 } else { MOST_COPIES };
        let (work, workspace_bytes) = (trial.work(), plans.iter().map(Plan::workspace_bytes).max().unwrap_or(0));
        let mut job = trial.job(device, trial.usual_fills(), workspace_bytes, most_copies)?;

        let launch = |plan| Box::new(move |job: &Job<_>, copy| job.launch(plan, copy)) as Launch<_>;
        let (launches, judge): (Vec<_>, _) =
            (plans.iter().map(|it| launch(&it.planned)).collect(), args.verify.then_some(&trial as _));
        let scores = harness::compete(&mut job, &launches, rounds, judge, Bystander::new(device)?.as_ref())?;
        let is_narrow =
            mixture.layer.is_some_and(|it| it.format.usual_activations() != crate::quantized::Activations::Unchanged);
        let peak = self.limits.map(|limits| limits.on(target, if is_narrow { DType::E4m3 } else { mixture.dtype }));
        let record = |(plan, score): (&Plan, _)| {
            Record { kernel: Some(label(plan.kernel_names())), ..blank.clone() }.scored(score, work, peak)
        };
        let mut records: Vec<_> = plans.iter().zip(scores).map(record).collect();
        rank(&mut records);
        Ok(records)
    }

    /// The planner's choice first.
    fn expert_plans(&self, problem: &Problem) -> Outcome<Vec<Plan>> {
        let (mut plans, args) = (vec![Plan::new(&self.device, problem)?], self.args);
        let is_named = |name: &str| args.all_instances || args.instance.iter().any(|text| name.contains(text));
        for instance in instances(self.device.info().target).filter(|it| is_named(it.name)) {
            let plan = Plan::preferring(&self.device, problem, Some(instance.name))?;
            if plans.iter().all(|known| known.kernel_names() != plan.kernel_names()) {
                plans.push(plan);
            }
        }
        Ok(plans)
    }
}
