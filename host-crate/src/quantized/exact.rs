//! For each prebuilt kernel of quantised layers, problems that run it.

use std::convert::identity;

use super::trial::{Layer, Trial};
use super::{Activations, Format, Plan, Quantized, kernels};
use crate::harness::Inputs;
use crate::{DType, Device, Error, Result};

/// Runs the kernel `symbol`, and says what is wrong with its results. `None` if no layer launches it.
pub(crate) fn check(device: &Device, symbol: &str) -> Option<Result<Option<String>>> {
    let target = device.info().target;
    let only = kernels::known(target).into_iter().find(|it| it.name() == symbol);
    if only.is_none() && !wavetile_instances::activations::SYMBOLS.contains(&symbol) {
        return None;
    }
    let [m, n, _] = only.map_or([16; 3], |it| it.tile().map(|size| size as usize));
    let layers = Format::all()
        .iter()
        .flat_map(|&format| [None, Some(DType::F16), Some(DType::Bf16)].map(|wide_x| Layer { format, wide_x }));
    let unusual: [fn(Quantized) -> Quantized; 2] = match only {
        Some(_) => [Quantized::with_a_tiny_scale, Quantized::in_small_groups],
        None => [Quantized::shuffled, with_quantized_x],
    };
    let variants = layers.flat_map(|layer| [identity, unusual[0], unusual[1]].map(|change| (layer, change)));
    let mut ran = false;
    for (layer, change) in variants {
        let outcome = || {
            let weights = change(layer.weights([2 * n - 8, if only.is_some() { 800 } else { 804 }])?);
            let (form, prepared) = weights.laid_out_for(target)?;
            for parts in [1, 2] {
                let problem = layer
                    .problem(form, m + 5, layer.wide_x.unwrap_or(DType::Bf16))
                    .split_k(parts)
                    .bias((parts > 1).then_some(DType::F32));
                let plan = match Plan::among(device, &problem, only) {
                    Err(Error::Unsupported(_)) => return Ok(None),
                    plan => plan?,
                };
                if only.is_none()
                    && !plan.planned.sequence().is_some_and(|it| it.staging_symbols().any(|it| it == symbol))
                {
                    return Ok(None);
                }
                let trial = Trial { problem, weights: &weights };
                let job = trial.job(device, &prepared, Inputs::Normal, plan.workspace_bytes(), 1)?;
                job.launch(&plan.planned, 0)?;
                if let Some(fault) = job.verify(&trial, 0, None)?.fault() {
                    return Ok(Some(Some(format!("{layer:?} in {parts} parts: {fault}"))));
                }
            }
            Ok(Some(None))
        };
        match outcome() {
            Ok(None) => {}
            Ok(Some(None)) if only.is_some() => return Some(Ok(None)),
            Ok(Some(None)) => ran = true,
            Ok(Some(fault)) => return Some(Ok(fault)),
            Err(why) => return Some(Err(why)),
        }
    }
    Some(if ran { Ok(None) } else { Err(Error::Unsupported(format!("no layer of this build launches {symbol}"))) })
}

/// The same, with activations that are quantised if it is MX.
fn with_quantized_x(mut weights: Quantized) -> Quantized {
    if matches!(weights.format, Format::Mxfp4 | Format::Mxfp8) {
        weights.activations = Activations::Dynamic;
    }
    weights
}
