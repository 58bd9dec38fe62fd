//! Expert layers.

use pyo3::prelude::*;
use wavetile::DType;
use wavetile::gemm::Strides;
use wavetile::moe::{self, Activation, Addresses, Experts, Gating, Problem};

use crate::device::{Device, Workspace};
use crate::dlpack::elements;
use crate::error::{Result, value_error};
use crate::grouped::{require_half, strides};
use crate::operand::{Access, Operand, Resident, address_of, is_unaligned};
use crate::routing::{FLOATS, map_length, tokens_and_columns};

const GPT_OSS_LIMIT: f32 = 7.0;

/// How one prepared projection of every expert lies on one chip.
#[pyclass(frozen, module = "wavetile._native")]
pub struct StackForm(pub moe::StackForm);

#[pymethods]
impl StackForm {
    #[new]
    fn new(words: Vec<i64>) -> Result<StackForm> {
        Ok(StackForm(moe::StackForm::from_words(&words.into_iter().map(i64::cast_unsigned).collect::<Vec<_>>())?))
    }

    #[getter]
    fn words(&self) -> Vec<i64> {
        self.0.to_words().into_iter().map(u64::cast_signed).collect()
    }

    #[getter]
    fn nbytes(&self) -> usize {
        self.0.bytes()
    }
}

pub fn gating_named(name: &str) -> Result<Gating> {
    match name {
        "halves" => Ok(Gating::Halves),
        "pairs" => Ok(Gating::Pairs),
        "none" => Ok(Gating::None),
        _ => Err(value_error(format!("gating is 'halves', 'pairs' or 'none', not '{name}'"))),
    }
}

/// An array of weights, or the bytes of prepared ones with their form.
#[derive(FromPyObject)]
pub struct Projection(Py<Operand>, Option<Py<StackForm>>);

/// The activation, the gating, the limit on the gate, and that on the workspace.
#[derive(FromPyObject)]
pub struct Options(Option<String>, String, Option<f32>, Option<usize>);

impl Projection {
    fn form(&self) -> Option<moe::StackForm> {
        self.1.as_ref().map(|form| form.get().0)
    }

    /// The experts, N and K. A shared expert's arrays have no axis of experts.
    fn shape(&self, name: &str, dtype: DType, is_shared: bool) -> Result<[usize; 3]> {
        let array = self.0.get();
        if let Some(form) = self.form() {
            array.require_like(name, DType::U8, &[form.bytes()])?;
            return Ok(form.shape());
        }
        array.require_type(name, &[dtype])?;
        match (array.shape(), is_shared) {
            (&[n, k], true) => Ok([1, n, k]),
            (&[count, n, k], _) => Ok([count, n, k]),
            (shape, _) => Err(value_error(format!("{name} must have {} axes, not {shape:?}", 3 - u8::from(is_shared)))),
        }
    }
}

/// Both projections of some experts, on the device.
struct Placed<'a> {
    experts: Experts,
    /// N of each.
    rows: [usize; 2],
    count: usize,
    arrays: [Resident<'a>; 2],
}

impl<'a> Placed<'a> {
    fn new(
        gpu: &wavetile::Device,
        both: &'a [Projection; 2],
        x: &Operand,
        gating: Gating,
        is_shared: bool,
    ) -> Result<Self> {
        let names = if is_shared { ["the shared gate_up", "the shared down"] } else { ["gate_up", "down"] };
        let [first, second] = [0, 1].map(|at| both[at].shape(names[at], x.dtype(), is_shared));
        let (first, second @ [count, _, intermediate], (_, hidden)) = (first?, second?, tokens_and_columns("x", x)?);
        let rows = [intermediate * if gating == Gating::None { 1 } else { 2 }, hidden];
        if [first, second] != [[count, rows[0], hidden], [count, hidden, intermediate]] {
            let ([gate_up, down], factor) = (names, if gating == Gating::None { "" } else { "2" });
            let (each, skipped) = if is_shared && first[0] == 1 && count == 1 { ("", 1) } else { ("E, ", 0) };
            return Err(value_error(format!(
                "x has {hidden} columns, so {gate_up} must be [{each}{factor}I, {hidden}] and {down} [{each}{hidden}, I], \
                 not {:?} and {:?}",
                &first[skipped..],
                &second[skipped..]
            )));
        }
        let place = |at: usize| match (both[at].0.get(), &both[at].1) {
            (bytes, Some(_)) => bytes.packed_on(gpu, names[at], Access::Read),
            (array, None) => {
                array.require_beside(names[at], x, "x").and_then(|()| array.on(gpu, names[at], Access::Read))
            }
        };
        let arrays = [place(0)?, place(1)?];
        let [gate_up, down]: [Strides; 2] = arrays.each_ref().map(|it| strides(&it.array));
        let experts = Experts::new(count, hidden, intermediate).gating(gating).strides(gate_up, down);
        Ok(Placed { experts: experts.stacked(both.each_ref().map(Projection::form)), rows, count, arrays })
    }
}

impl Options {
    fn applied(&self, problem: Problem) -> Result<Problem> {
        let Options(name, _, limit, workspace_limit) = self;
        let problem = problem.workspace_limit(workspace_limit.unwrap_or(usize::MAX));
        let activation = match name.as_deref() {
            None => Activation::None,
            Some("relu") => Activation::Relu,
            Some("gelu") => Activation::Gelu,
            Some("gelu_tanh") => Activation::GeluTanh,
            Some("silu") => Activation::Silu,
            Some("gpt_oss") => return Ok(problem.gpt_oss(limit.unwrap_or(GPT_OSS_LIMIT))),
            Some(other) => {
                let known = "'silu', 'gelu', 'gelu_tanh', 'relu', 'gpt_oss' or None";
                return Err(value_error(format!("activation is {known}, not '{other}'")));
            }
        };
        Ok(problem.activation(activation).limit(limit.unwrap_or(f32::INFINITY)))
    }
}

/// Computes a new `y`, with a stream and a workspace as in `multiply`. The `optional` operands are both biases and the map.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are those of wavetile.moe")]
pub fn expert_layer(
    py: Python<'_>,
    device: &Device,
    operands: [Py<Operand>; 4],
    routed: [Projection; 2],
    shared: Option<[Projection; 2]>,
    optional: [Option<Py<Operand>>; 3],
    options: Options,
    stream: Option<usize>,
    allocate: Py<PyAny>,
) -> Result<()> {
    let (gpu, [x, weights, ids, y]) = (device.inner(), operands.each_ref().map(Py::get));
    let [first_bias, second_bias, map] = optional.each_ref().map(|it| it.as_ref().map(Py::get));
    require_half("x", x)?;
    weights.require_type("weights", &FLOATS)?;
    ids.require_type("ids", &[DType::I32, DType::I64])?;
    let ((tokens, _), (_, k)) = (tokens_and_columns("x", x)?, tokens_and_columns("ids", ids)?);
    ids.require_like("ids", ids.dtype(), &[tokens, &[k]].concat())?;
    weights.require_like("weights", weights.dtype(), ids.shape())?;
    y.require_like("y", x.dtype(), x.shape())?;
    let (gating, mapped) = (gating_named(&options.1)?, map.map(map_length).transpose()?);

    let work = |queue: &wavetile::Stream| {
        let routed = Placed::new(gpu, &routed, x, gating, false)?;
        let shared = shared.as_ref().map(|both| Placed::new(gpu, both, x, gating, true)).transpose()?;
        for (name, bias, rows) in
            [("gate_up_bias", first_bias, routed.rows[0]), ("down_bias", second_bias, routed.rows[1])]
        {
            bias.map_or(Ok(()), |bias| bias.require_like(name, x.dtype(), &[routed.count, rows]))?;
        }
        let names = ["x", "weights", "ids", "gate_up_bias", "down_bias", "expert_map"];
        let place = |(name, operand): (&str, Option<_>)| {
            let beside =
                |it| Operand::require_beside(it, name, x, "x").and_then(|()| it.packed_on(gpu, name, Access::Read));
            operand.map(beside).transpose()
        };
        let inputs = names.into_iter().zip([Some(x), Some(weights), Some(ids), first_bias, second_bias, map]);
        let (inputs, result) =
            (inputs.map(place).collect::<Result<Vec<_>>>()?, y.packed_on(gpu, "y", Access::Overwrite)?);

        let experts = routed.experts.biases(first_bias.is_some(), second_bias.is_some());
        let mut problem = options.applied(Problem::new(x.dtype(), elements(tokens), k, experts))?;
        problem = mapped.into_iter().fold(problem, Problem::expert_map).slot_types(weights.dtype(), ids.dtype());
        problem = shared.iter().fold(problem, |problem, shared| problem.shared(shared.experts));
        let mut factors = routed.arrays.iter().chain(shared.iter().flat_map(|it| &it.arrays)).chain(&inputs[0]);
        let plan = device.experts.get(&problem.unaligned(factors.any(|it| is_unaligned(&it.array))))?;
        let (workspace, mut at) =
            (Workspace::new(gpu, plan.workspace_bytes(), stream, &allocate)?, Addresses::default());
        [at.x, at.weights, at.ids, at.gate_up_bias, at.down_bias, at.expert_map] =
            std::array::from_fn(|input| address_of(&inputs[input]));
        let addresses = |placed: &Placed<'_>| placed.arrays.each_ref().map(|it| it.array.address());
        ([at.gate_up, at.down], [at.shared_gate_up, at.shared_down]) =
            (addresses(&routed), shared.as_ref().map_or([0; 2], addresses));
        (at.y, at.workspace) = (result.array.address(), workspace.address);
        // SAFETY: the operands are live memory of this device, with the problem's shapes. Our buffers outlast their work,
        // and a library that gives a stream reuses its memory only in that stream's order.
        unsafe { plan.launch_raw(queue, &at) }?;
        result.finish()
    };
    // SAFETY: the stream comes from the library that holds the operands.
    py.detach(|| unsafe { device.queue(stream, work) })
}
