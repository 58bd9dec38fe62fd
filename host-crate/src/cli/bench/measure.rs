//! Running one row: ours, whichever other kernels were asked for, and the baseline.

use super::Args;
use super::baseline::Baseline;
use super::columns::{self, Record};
use super::host_cost::BareLaunch;
use super::limits::Limits;
use crate::cli::Outcome;
use crate::cli::shapes::Shape;
use crate::gemm::reference::{Checker, Judge};
use crate::gemm::trial::{self, Job};
use crate::gemm::{self, Instance, Plan, Problem};
use crate::harness::{self, Bystander, Launch};
use crate::{Device, Error};

/// Beyond this the operands are so small that the launch is all there is to time.
pub(super) const MOST_COPIES: usize = 2048;

/// What all rows share.
pub struct Bench<'a> {
    pub args: &'a Args,
    pub device: Device,
    /// To be timed beside the planner's choice.
    pub instances: Vec<&'static Instance>,
    pub baseline: Option<Baseline>,
    pub bare_launch: Option<BareLaunch>,
    pub limits: Option<Limits>,
}

impl Bench<'_> {
    /// The planner's record, then those of the other instances from the fastest down. A failure is a record too.
    pub fn row(&self, shape: &Shape) -> Vec<Record> {
        let blank = columns::blank(shape, self.device.info());
        let records = match (shape.mixture, shape.layer) {
            (Some(mixture), _) => self.measure_experts(shape, mixture, &blank),
            (_, Some(layer)) => self.measure_layer(shape, layer, &blank),
            _ => self.measure(shape, &blank),
        };
        records.unwrap_or_else(|failure| vec![blank.failed(failure)])
    }

    fn measure(&self, shape: &Shape, blank: &Record) -> Outcome<Vec<Record>> {
        let (Bench { args, device, .. }, plans) = (self, self.plans(&shape.problem)?);
        let (problem, emulated) = (plans[0].description(), device.info().is_emulated());
        let rounds = if problem.is_empty() { 0 } else { self.rounds() };
        let workspace_bytes = plans.iter().map(Plan::workspace_bytes).max().unwrap_or(0);
        let most_copies = if rounds == 0 || emulated { 1 } else { MOST_COPIES };
        let mut job = trial::job(device, problem, args.inputs, workspace_bytes, most_copies)?;

        let ours = plans.iter().map(|plan| Box::new(|job: &Job, copy| job.launch(&plan.planned, copy)) as Launch<_>);
        let prepared = self.baseline.as_ref().map(|baseline| baseline.prepare(shape.problem.layouts, problem, &job));
        let vendors = prepared.map(|prepared| {
            let launch = move |job: &Job, copy| prepared.as_ref()?.launch(&job.stream, job, copy);
            Box::new(move |job: &Job, copy| launch(job, copy).map_err(Error::Unsupported)) as Launch<_>
        });
        let checker = if emulated || args.on_cpu { Checker::Cpu } else { Checker::QuickGpu };
        let judge = Judge::new(device, shape.problem, args.inputs, checker)?;
        let judge = (args.verify || self.baseline.is_some()).then_some(&judge as _);
        let bystander = Bystander::new(device)?;
        let launches: Vec<_> = ours.chain(vendors).collect();
        let mut scores = harness::compete(&mut job, &launches, rounds, judge, bystander.as_ref())?;

        let (work, peak) = (problem.work(), self.limits.map(|limits| limits.on(device.info().target, problem.a_type)));
        let shared = match self.baseline.as_ref().and_then(|baseline| Some((baseline, scores.pop()?))) {
            Some((baseline, score)) => blank.clone().beside(baseline.name(), score, work),
            None => blank.clone(),
        };
        let record = |(plan, score): (&Plan, _)| {
            let (kernel, split_k) = (Some(plan.kernel_name().into()), Some(plan.split_k()));
            Record { kernel, split_k, ..shared.clone() }.scored(score, work, peak)
        };
        let mut records: Vec<_> = plans.iter().zip(scores).map(record).collect();
        rank(&mut records);
        if let Some(bare_launch) = &self.bare_launch {
            [records[0].host_us, records[0].bare_host_us] =
                bare_launch.compare(&job, &plans[0])?.map(|seconds| Some(seconds * 1e6));
        }
        Ok(records)
    }

    /// An emulated time means nothing, so there each launch runs once.
    pub fn rounds(&self) -> usize {
        self.args.rounds.unwrap_or(if self.device.info().is_emulated() { 0 } else { 15 }).into()
    }

    /// The planner's choice first.
    fn plans(&self, problem: &Problem) -> Outcome<Vec<Plan>> {
        if self.args.tune {
            gemm::tune(&self.device, problem)?;
        }
        let mut plans = vec![Plan::new(&self.device, problem)?];
        let splits = std::iter::once(*problem).chain(self.args.split_k.iter().map(|&parts| problem.split_k(parts)));
        let instances =
            if self.instances.is_empty() { plans[0].instance().into_iter().collect() } else { self.instances.clone() };
        for (problem, &instance) in splits.flat_map(|problem| instances.iter().map(move |instance| (problem, instance)))
        {
            let same = |one: &Plan, other: &Plan| {
                (one.kernel_name(), one.split_k(), one.grid()) == (other.kernel_name(), other.split_k(), other.grid())
            };
            match Plan::with_instance(&self.device, &problem, instance) {
                Ok(plan) if !plans.iter().any(|known| same(known, &plan)) => plans.push(plan),
                Ok(_) | Err(Error::Unsupported(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(plans)
    }
}

/// Marks all but the first record as not the planner's, and sorts those from the fastest down.
pub(super) fn rank(records: &mut [Record]) {
    records[1..].iter_mut().for_each(|record| record.planned = false);
    records[1..].sort_by(|one, other| one.time_us.unwrap_or(f64::MAX).total_cmp(&other.time_us.unwrap_or(f64::MAX)));
}
