//! Running a row that states a quantised layer. Its baseline is the vendor's plain product, whose result is another.

use super::columns::Record;
use super::measure::{Bench, MOST_COPIES, rank};
use crate::Error;
use crate::cli::shapes::Shape;
use crate::cli::{Failure, Outcome};
use crate::gemm;
use crate::harness::{self, Bystander, Launch, Score};
use crate::quantized::trial::{Job, Layer, Trial};
use crate::quantized::{Plan, Problem};

impl Bench<'_> {
    pub(super) fn measure_layer(&self, shape: &Shape, layer: Layer, blank: &Record) -> Outcome<Vec<Record>> {
        let (Bench { args, device, .. }, plain) = (self, shape.plain().describe()?);
        if args.tune || args.host_cost {
            return Err(Failure::usage(format!("--tune and --host-cost do not take a layer of {}", layer.format)));
        }
        let target = device.info().target;
        let form = layer.form([plain.n, plain.k], target)?;
        harness::memory::require(device, form.bytes() as u64, form.bytes() as u64, 4 * form.bytes() as u64)?;
        let weights = layer.weights([plain.n, plain.k])?;
        let (form, prepared) = weights.laid_out_for(target)?;
        let trial = Trial { problem: shape.quantized(layer, form), weights: &weights };
        let plans = self.layer_plans(&trial.problem)?;
        let rounds = if plain.is_empty() { 0 } else { self.rounds() };
        let most_copies = if rounds == 0 || device.info().is_emulated() { 1 } else { MOST_COPIES };
        let workspace_bytes = plans.iter().map(Plan::workspace_bytes).max().unwrap_or(0);
        let mut job = trial.job(device, &prepared, args.inputs, workspace_bytes, most_copies)?;

        let theirs = self
            .baseline
            .as_ref()
            .map(|_| gemm::trial::job(device, &plain, args.inputs, 0, job.copies()))
            .transpose()?;
        let vendors = self.baseline.as_ref().zip(theirs.as_ref()).map(|(baseline, theirs)| {
            let prepared = baseline.prepare(shape.problem.layouts, &plain, theirs);
            let launch = move |job: &Job, copy| prepared.as_ref()?.launch(&job.stream, theirs, copy);
            Box::new(move |job: &Job, copy| launch(job, copy).map_err(Error::Unsupported)) as Launch<_>
        });
        let ours = plans.iter().map(|plan| Box::new(|job: &Job, copy| job.launch(&plan.planned, copy)) as Launch<_>);
        let launches: Vec<_> = ours.chain(vendors).collect();
        let judge = (args.verify || self.baseline.is_some()).then_some(&trial as _);
        let mut scores = harness::compete(&mut job, &launches, rounds, judge, Bystander::new(device)?.as_ref())?;

        let (work, peak) = (trial.work(), self.limits.map(|limits| limits.on(target, plain.a_type)));
        let shared = match self.baseline.as_ref().and_then(|baseline| Some((baseline, scores.pop()?))) {
            Some((baseline, score)) => {
                blank.clone().beside(baseline.name(), score.map(|it| Score { checked: None, fault: None, ..it }), work)
            }
            None => blank.clone(),
        };
        let record = |(plan, score): (&Plan, _)| {
            Record { kernel: Some(plan.kernel_name().into()), split_k: Some(plan.split_k()), ..shared.clone() }
                .scored(score, work, peak)
        };
        let mut records: Vec<_> = plans.iter().zip(scores).map(record).collect();
        rank(&mut records);
        Ok(records)
    }

    /// The planner's choice first.
    fn layer_plans(&self, problem: &Problem) -> Outcome<Vec<Plan>> {
        let mut plans = vec![Plan::new(&self.device, problem)?];
        let instances =
            if self.instances.is_empty() { plans[0].instance().into_iter().collect() } else { self.instances.clone() };
        for problem in std::iter::once(*problem).chain(self.args.split_k.iter().map(|&parts| problem.split_k(parts))) {
            for &instance in &instances {
                match Plan::among(&self.device, &problem, Some(instance)) {
                    Ok(plan)
                        if !plans
                            .iter()
                            .any(|it| (it.kernel_name(), it.split_k()) == (plan.kernel_name(), plan.split_k())) =>
                    {
                        plans.push(plan)
                    }
                    Ok(_) | Err(Error::Unsupported(_)) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(plans)
    }
}
