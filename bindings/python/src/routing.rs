//! Choosing each token's experts, and sorting the choices.

use pyo3::prelude::*;
use wavetile::DType;
use wavetile::moe::{Router, Routing, Score, Sorter, Sorting};

use crate::device::{Device, Workspace};
use crate::dlpack::elements;
use crate::error::{Result, value_error};
use crate::operand::{Access, Operand, address_of};

pub const FLOATS: [DType; 3] = [DType::F16, DType::Bf16, DType::F32];

/// The score, whether to renormalise, the scale, the groups, and those that are kept.
#[derive(FromPyObject)]
pub struct Rule(String, bool, f32, usize, usize);

/// The leading axes of `array`, which are the tokens, and its last.
pub fn tokens_and_columns<'a>(name: &str, array: &'a Operand) -> Result<(&'a [usize], usize)> {
    let (&columns, tokens) = array.shape().split_last().ok_or_else(|| value_error(format!("{name} has no axes")))?;
    Ok((tokens, columns))
}

/// The length of a map from ids to this rank's experts.
pub fn map_length(map: &Operand) -> Result<usize> {
    map.require_like("expert_map", DType::I32, &[elements(map.shape())])?;
    Ok(map.shape()[0])
}

/// Computes new `weights` and `ids`, on a stream as in `multiply`.
#[pyfunction]
pub fn route(
    py: Python<'_>,
    device: &Device,
    operands: [Py<Operand>; 3],
    bias: Option<&Operand>,
    rule: Rule,
    stream: Option<usize>,
) -> Result<()> {
    let (gpu, [logits, weights, ids]) = (device.inner(), operands.each_ref().map(Py::get));
    let Rule(score, renormalize, scale, groups, kept) = rule;
    logits.require_type("logits", &FLOATS)?;
    let ((tokens, experts), (_, k)) = (tokens_and_columns("logits", logits)?, tokens_and_columns("ids", ids)?);
    weights.require_like("weights", DType::F32, &[tokens, &[k]].concat())?;
    ids.require_like("ids", DType::I32, weights.shape())?;
    if let Some(bias) = bias {
        bias.require_like("bias", DType::F32, &[experts])?;
        bias.require_beside("bias", logits, "logits")?;
    }
    let score = match score.as_str() {
        "softmax" => Score::Softmax,
        "sigmoid" => Score::Sigmoid,
        _ => return Err(value_error(format!("score is 'softmax' or 'sigmoid', not '{score}'"))),
    };
    let routing = Routing::new(logits.dtype(), elements(tokens), experts, k).score(score).renormalize(renormalize);
    let work = |queue: &wavetile::Stream| {
        let router = Router::new(gpu, &routing.scale(scale).groups(groups, kept).correction_bias(bias.is_some()))?;
        let logits = logits.packed_on(gpu, "logits", Access::Read)?;
        let bias = bias.map(|bias| bias.packed_on(gpu, "bias", Access::Read)).transpose()?;
        let weights = weights.packed_on(gpu, "weights", Access::Overwrite)?;
        let ids = ids.packed_on(gpu, "ids", Access::Overwrite)?;
        let [of_logits, of_weights, of_ids] = [&logits, &weights, &ids].map(|it| it.array.address());
        // SAFETY: the operands are live memory of this device, with the routing's shapes. Our buffers outlast their work,
        // and a library that gives a stream reuses its memory only in that stream's order.
        unsafe { router.launch_raw(queue, of_logits, address_of(&bias), of_weights, of_ids) }?;
        weights.finish().and_then(|()| ids.finish())
    };
    // SAFETY: the stream comes from the library that holds the operands.
    py.detach(|| unsafe { device.queue(stream, work) })
}

/// Computes the new `outputs` of a [`Sorter`], with a stream and a workspace as in `multiply`.
#[pyfunction]
pub fn sort_slots(
    py: Python<'_>,
    device: &Device,
    ids: &Operand,
    map: Option<&Operand>,
    outputs: [Py<Operand>; 3],
    stream: Option<usize>,
    allocate: Py<PyAny>,
) -> Result<()> {
    let (gpu, outputs, (tokens, k)) =
        (device.inner(), outputs.each_ref().map(Py::get), tokens_and_columns("ids", ids)?);
    let mut sorting = Sorting::new(elements(tokens), k, elements(outputs[0].shape()));
    (sorting.id_type, sorting.mapped) = (ids.dtype(), map.map(map_length).transpose()?);
    for (output, shape) in outputs.iter().zip([&[sorting.experts], &[elements(ids.shape())], ids.shape()]) {
        output.require_like("a result", DType::I32, shape)?;
    }
    let work = |queue: &wavetile::Stream| {
        let (sorter, ids) = (Sorter::new(gpu, &sorting)?, ids.packed_on(gpu, "ids", Access::Read)?);
        let map = map.map(|map| map.packed_on(gpu, "expert_map", Access::Read)).transpose()?;
        let [ends, order, places] = outputs.map(|it| it.packed_on(gpu, "a result", Access::Overwrite));
        let (outputs, workspace) =
            ([ends?, order?, places?], Workspace::new(gpu, sorter.workspace_bytes(), stream, &allocate)?);
        let (from, to) = ([ids.array.address(), address_of(&map), 0], outputs.each_ref().map(|it| it.array.address()));
        // SAFETY: as for routing.
        unsafe { sorter.launch_raw(queue, from, to, workspace.address) }?;
        outputs.iter().try_for_each(|it| it.finish())
    };
    // SAFETY: the stream comes from the library that holds the operands.
    py.detach(|| unsafe { device.queue(stream, work) })
}
