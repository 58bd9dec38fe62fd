//! For each prebuilt kernel of GEMM, problems that run it and whose results must be exact.

use wavetile_instances::support;
use wavetile_kernel::gemm::{Activation, Order};

use super::launch::{Packing, Staging};
use super::plan::Plan;
use super::planner::{self, Instance, instances};
use super::problem::{Bias, Layout, Problem, Scale};
use super::reference::{Checker, Judge};
use super::trial;
use crate::harness::{Bystander, Inputs};
use crate::{DType, Device, Error, Result};

/// Runs the kernel `symbol`, and says what is wrong with its results.
pub(crate) fn check(device: &Device, symbol: &str) -> Result<Option<String>> {
    if symbol == Bystander::SYMBOL {
        return Bystander::check(device);
    }
    let all = instances(device.info().target);
    let cases = all.iter().flat_map(|&instance| problems(instance).map(move |problem| (instance, problem)));
    let mut cases = cases.filter(|(instance, problem)| launches(device, instance, problem, symbol)).peekable();
    cases.peek().ok_or_else(|| Error::Unsupported(format!("no problem of this build launches {symbol}")))?;
    let checker = if symbol == NAIVE { Checker::Gpu } else { Checker::Cpu };
    for (instance, problem) in cases.take(MOST_CASES) {
        let plan = Plan::with_instance(device, &problem, instance)?;
        let job = trial::job(device, plan.description(), Inputs::Integers, plan.workspace_bytes(), 1)?;
        job.launch(&plan.planned, 0)?;
        let verdict = job.verify(&Judge::new(device, problem, Inputs::Integers, checker)?, 0, None)?;
        if let Some(fault) = verdict.fault() {
            return Ok(Some(format!("{}, on {}: {fault}", plan.description().tuning_key(), instance.name())));
        }
    }
    Ok(None)
}

/// The kernel that checks results on a GPU. It is right if it agrees with a kernel that the CPU has checked.
const NAIVE: &str = "naive_product";
const MOST_CASES: usize = 3;

/// Ragged tiles and several steps: plain, then split and with operations, then with A, or both inputs, to pack; with
/// a result that another kernel finishes; and with a B to prepare.
fn problems(instance: &'static Instance) -> impl Iterator<Item = Problem> {
    let (facts, [m, n, k]) = (instance.0, instance.tile().map(|size| size as usize));
    let [a, b] =
        facts.tiling.orders.map(|it| if it == Order::RowMajor { Layout::ROW_MAJOR } else { Layout::COLUMN_MAJOR });
    // An instance that widens 8-bit floats is listed with the types that it multiplies.
    let inputs = [facts.types, [DType::E4m3; 2]];
    let with_types = move |[a_type, b_type]: [DType; 2]| {
        let product = |c_type, [m, n, k]: [usize; 3]| {
            Problem::with_types([a_type, b_type, c_type], m, n, k).a(a).b(b).prepared_b(facts.tiling.is_prepared)
        };
        let fused = |plain: Problem| plain.bias(Bias::PerColumn).beta(1.0).activation(Activation::Relu);
        if let Some(shape) = facts.shape {
            let sizes = [shape.a.rows, shape.b.cols, shape.a.cols].map(|size| size as usize);
            return vec![product(facts.output, sizes).split_k(shape.schedule.parts())];
        }
        let ragged = [m + 16, 2 * n - 16, 6 * k + if facts.tiling.is_prepared { 64 } else { 16 }];
        vec![
            product(facts.output, ragged).batch(2).split_k(1),
            fused(product(facts.output, ragged)).split_k(3),
            product(DType::F32, [m + 16, n, 2 * k + 3]).split_k(2),
            product(facts.output, [m, n, 2 * k]).unaligned(true, false),
            product(DType::F32, [m + 16, n, k]).scale_c(Scale::PER_TENSOR),
            product(facts.output, [m, n, k + 3]).prepared_b(true),
        ]
    };
    let takes = move |problem: &Problem| instance.supports(problem).is_ok();
    inputs.into_iter().map(with_types).find(|problems| takes(&problems[0])).into_iter().flatten().filter(takes)
}

/// Whether `problem` on `instance` launches `symbol`. It loads no kernel.
fn launches(device: &Device, instance: &'static Instance, problem: &Problem, symbol: &str) -> bool {
    let Ok(given) = problem.describe() else { return false };
    let stated = given.on(device.info().target);
    let problem = stated.canonical().0;
    let Ok(choice) = planner::decide(device.info(), &problem, Some(instance)) else { return false };
    let summer = support::summer(instance.0.output, problem.c_type).filter(|_| choice.sums_afterwards());
    let b_type = problem.b_type;
    let preparer = if problem.prepared_b { support::preparer(b_type) } else { support::packer(b_type, b_type) };
    let preparer = preparer.filter(|_| given.prepared_b);
    (Packing::symbols(device, [problem.a_type, problem.b_type], choice.copies).into_iter())
        .chain(
            [summer.map(|it| it.0), preparer.map(|it| it.0), stated.is_staged().then_some(Staging::SYMBOL)]
                .into_iter()
                .flatten(),
        )
        .chain([instance.name(), NAIVE])
        .any(|launched| launched == symbol)
}
