//! For each prebuilt kernel of grouped products and expert layers, problems that run it.

use std::convert::identity;

use wavetile_instances::Kind;
use wavetile_instances::grouped::{Family, Grouped, instances};

use super::trial::{Chosen, Trial};
use super::units::{self, Padding};
use super::{Experts, Plan, Problem, Router, Routing, Score, Sorting};
use crate::gemm::reference::{Reference, Tolerance};
use crate::harness::{Inputs, Job, Values, random};
use crate::operator::Strides;
use crate::quantized::{Format, Quantized, trial::Layer};
use crate::{DType, Device, Element, Error, Result, bf16, f16, gemm, grouped};

type Fault = Result<Option<String>>;
type Regroup = fn(Quantized) -> Quantized;

/// Runs the kernel `symbol`, and says what is wrong with its results. `None` if it is not one of these.
pub(crate) fn check(device: &Device, symbol: &str) -> Option<Fault> {
    let instance = instances(device.info().target).find(|it| it.name == symbol);
    Some(match (instance, symbol) {
        (Some(it), _) if it.family == Family::Varied && it.dtype == DType::F16 => varied::<f16>(device),
        (Some(Grouped { family: Family::Varied, .. }), _) | (_, "describe_groups") => varied::<bf16>(device),
        (Some(it), _) if it.family == Family::Plain && !it.tiling.k_is_contiguous(1) => product(device, it),
        (Some(it), _) => {
            let format = match it.family {
                Family::Int4 | Family::Int4InUnits | Family::Int4InUnitsOf32 => Some(Format::Int4),
                Family::Mxfp4 | Family::Mxfp4InUnits => Some(Format::Mxfp4),
                Family::Mxfp8 => Some(Format::Mxfp8),
                Family::Fp8 => Some(Format::Fp8Block),
                Family::Int8 => Some(Format::Int8Channel),
                Family::Plain | Family::Varied => None,
            };
            let dtype = if it.dtype == DType::F16 { it.dtype } else { DType::Bf16 };
            let regroup = match it.family {
                Family::Int4InUnitsOf32 => Quantized::in_small_groups,
                Family::Mxfp4 => Quantized::with_a_tiny_scale,
                _ => identity,
            };
            let intermediate = if (it.kind, it.family) == (Kind::Gathering, Family::Fp8) { 144 } else { 136 };
            layer(device, (dtype, format, regroup), [2 * it.tiling.tile[0] as usize, 264, intermediate], Some(symbol))
        }
        (_, "route_tokens") => router(device),
        (_, "gather_columns") => {
            layer(device, (DType::Bf16, Some(Format::Int4), Quantized::shuffled), [5, 264, 136], None)
        }
        (_, "pad_slots") => padded(device),
        (_, "count_slots" | "sort_slots" | "combine_slots") => {
            layer(device, (DType::Bf16, None, identity), [1100, 8, 8], None)
        }
        _ => return None,
    })
}

fn layer(device: &Device, form: (DType, Option<Format>, Regroup), sizes: [usize; 3], kernel: Option<&str>) -> Fault {
    let ((dtype, format, regroup), [tokens, hidden, intermediate]) = (form, sizes);
    let problem = Problem::new(dtype, tokens, 2, Experts::new(3, hidden, intermediate).biases(true, false));
    // An id of 3 is skipped.
    let mut trial = Trial::new(problem, Chosen::at_random(tokens, 2, 4, 1), device.info().target);
    if let Some(format) = format {
        let weights = |shape, seed| Layer { format, wide_x: None }.seeded_weights(shape, seed);
        trial = trial.quantized(|shape, seed| weights(shape, seed).map(regroup))?;
    }
    let plan = Plan::preferring(device, &trial.problem, kernel)?;
    if let Some(kernel) = kernel.filter(|it| plan.kernel_names() != [*it; 2]) {
        return Err(Error::Unsupported(format!("no layer launches {kernel}")));
    }
    let job = trial.job(device, trial.usual_fills(), plan.workspace_bytes(), 1)?;
    job.launch(&plan.planned, 0)?;
    Ok(job.verify(&trial, 0, None)?.fault())
}

/// It is for a B whose N is contiguous.
fn product(device: &Device, instance: &Grouped) -> Fault {
    let (rows, ends) = (instance.tiling.tile[0] as usize + 24, vec![3, 3, 150]);
    let problem = match instance.tiling.k_is_contiguous(0) {
        true => grouped::Problem::of_rows(instance.dtype, 3, [rows + 150, 136, 200]).bias(true),
        false => grouped::Problem::of_depth(instance.dtype, 3, [rows, 136, 155]).c(Strides::row_major(rows, 139)),
    };
    let plan = grouped::Plan::preferring(device, &problem, Some(instance.name))?;
    if plan.kernel_name() != instance.name {
        return Err(Error::Unsupported(format!("no product launches {}", instance.name)));
    }
    let trial = grouped::trial::Trial { problem, ends };
    let job = trial.job(device, Inputs::Integers)?;
    job.launch(&plan.planned, 0)?;
    Ok(job.verify(&trial, 0, None)?.fault())
}

fn varied<T: Element>(device: &Device) -> Fault {
    let sizes = [[130, 140, 72], [1, 3, 8], [20, 270, 136]];
    let problems = sizes.map(|[m, n, k]| gemm::Problem::<T, T, T>::new(m, n, k).b(gemm::Layout::COLUMN_MAJOR));
    let products = grouped::Products::new(device, &problems.map(|it| it.untyped()))?;
    let inputs =
        sizes.map(|[m, n, k]| [m * k, n * k].map(|length| random::<T>(length, Values::Integers(3), length as u64)));
    let upload = |(inputs, [m, n, _]): (&[Vec<T>; 2], [usize; 3])| {
        Ok((device.upload(&inputs[0])?, device.upload(&inputs[1])?, device.alloc::<T>(m * n)?))
    };
    let mut buffers = inputs.iter().zip(sizes).map(upload).collect::<Result<Vec<_>>>()?;
    let mut operands: Vec<_> =
        buffers.iter_mut().map(|(a, b, c)| (a.as_slice(), b.as_slice(), c.as_slice_mut())).collect();
    products.launch(
        &device.stream()?,
        &mut operands,
        device.alloc_uninit(products.workspace_bytes())?.as_slice_mut(),
    )?;
    for ((problem, [a, b]), (.., c)) in problems.iter().zip(&inputs).zip(&buffers) {
        let report = Reference::new(problem, a, b)
            .tolerance(Tolerance::for_integers(device.info().target, T::DTYPE))
            .check(&c.to_vec()?)?;
        if !report.is_correct() {
            return Ok(Some(report.to_string()));
        }
    }
    Ok(None)
}

fn router(device: &Device) -> Fault {
    let grouped = Routing::new(DType::F32, 9, 288, 6).score(Score::Sigmoid).correction_bias(true).groups(8, 3);
    for routing in [Routing::new(DType::Bf16, 9, 77, 70), grouped.renormalize(true).scale(2.5)] {
        let job = Job::new(device, routing.requirements(), [Inputs::Normal.fill(DType::F32); 4], 0, 1)?;
        job.launch(&Router::new(device, &routing)?.planned, 0)?;
        if let Some(fault) = job.verify(&routing, 0, None)?.fault() {
            return Ok(Some(fault));
        }
    }
    Ok(None)
}

fn padded(device: &Device) -> Fault {
    let padding = Padding { sorting: Sorting::new(90, 3, 70), unit: 3, cleared: 0 };
    let (plan, chosen) = (padding.plan(device)?, Chosen::at_random(90, 3, 71, 1));
    let trial = units::Trial { padding, chosen, entries: None.into() };
    let job = trial.job(device, 0, plan.workspace_bytes())?;
    job.launch(&plan, 0)?;
    Ok(job.verify(&trial, 0, None)?.fault())
}
