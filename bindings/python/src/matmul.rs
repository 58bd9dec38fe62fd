//! Matrix products.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyTuple;
use wavetile::DType;
use wavetile::gemm::{self, Activation, ArrayProduct, Arrays, Description, Problem};

use crate::device::{Device, Workspace};
use crate::dtype;
use crate::error::{Result, type_error, value_error};
use crate::operand::{Access, Operand};

/// The result's type for inputs of this type, when none is asked for.
#[pyfunction]
pub fn usual_output(dtype: &str) -> Result<&'static str> {
    Ok(dtype::name(ArrayProduct::usual_output(dtype::named(dtype)?)))
}

/// The shape and the type of a product.
#[pyfunction]
pub fn result_of<'py>(
    py: Python<'py>,
    a: &Operand,
    b: &Operand,
    dtype: Option<&str>,
) -> Result<(Bound<'py, PyTuple>, &'static str)> {
    let dtype = dtype.map_or(Ok(ArrayProduct::usual_output(a.dtype())), dtype::named)?;
    check_types([a.dtype(), b.dtype(), dtype], None)?;
    Ok((PyTuple::new(py, ArrayProduct::shape(a.shape(), b.shape())?)?, dtype::name(dtype)))
}

/// Asks the library about the types alone, since Python has an exception of its own for them.
fn check_types(types: [DType; 3], bias: Option<DType>) -> Result<Description> {
    let problem = Problem::with_types(types, 0, 0, 0);
    bias.map_or(problem, |bias| problem.bias_type(bias)).describe().map_err(|why| {
        let [a, b, c] = types.map(dtype::name);
        type_error(format!("cannot multiply {a} by {b} into {c}: {why}"))
    })
}

fn activation_named(name: Option<&str>) -> Result<Activation> {
    Ok(match name {
        None => Activation::None,
        Some("relu") => Activation::Relu,
        Some("gelu") => Activation::Gelu,
        Some("gelu_tanh") => Activation::GeluTanh,
        Some("silu") => Activation::Silu,
        Some(name) => {
            return Err(value_error(format!(
                "activation is None, 'relu', 'gelu', 'gelu_tanh' or 'silu', not '{name}'"
            )));
        }
    })
}

/// Computes `out`: on `stream`, with a workspace from `allocate(bytes)`, or else with one of its own before it returns.
/// `terms` has each further operand, such as the bias, with its keyword.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are those of wavetile.matmul")]
pub fn multiply(
    py: Python<'_>,
    device: &Device,
    a: &Operand,
    b: &Operand,
    out: &Operand,
    terms: Vec<(PyBackedStr, Py<Operand>)>,
    activation: Option<&str>,
    alpha: f64,
    beta: f64,
    split_k: Option<i64>,
    batch_invariant: bool,
    stream: Option<usize>,
    allocate: Py<PyAny>,
) -> Result<()> {
    let activation = activation_named(activation)?;
    let split_k = split_k.map(|parts| parts.clamp(0, u32::MAX.into()) as u32);
    let named = |wanted: &str| terms.iter().find(|term| &*term.0 == wanted).map(|term| term.1.get().dtype());
    let can_be_added = |it: &DType| out.dtype().is_fp8() && matches!(it, DType::F16 | DType::Bf16);
    let bias = named("bias").or(named("c_in").filter(can_be_added));
    let types = check_types([a, b, out].map(Operand::dtype), bias)?;
    b.require_beside("b", a, "a")?;
    out.require_beside("out", a, "a")?;
    let term = |(name, operand): &(PyBackedStr, Py<Operand>)| {
        let term = gemm::Operand::optional(name).ok_or_else(|| type_error(format!("there is no operand {name}")))?;
        operand.get().require_beside(name, a, "a")?;
        let [wanted, given] = [types.dtype(term), operand.get().dtype()].map(dtype::name);
        if given == wanted { Ok(term) } else { Err(type_error(format!("{name} must be {wanted}, not {given}"))) }
    };
    let places = terms.iter().map(term).collect::<Result<Vec<_>>>()?;

    let work = |queue: &wavetile::Stream| {
        let gpu = device.inner();
        let c = out.on(
            gpu,
            "out",
            if beta == 0.0 || named("c_in").is_some() { Access::Overwrite } else { Access::Update },
        )?;
        let (a, b) = (a.on(gpu, "a", Access::Read)?, b.on(gpu, "b", Access::Read)?);
        let terms = terms.iter().map(|(name, term)| {
            term.get().on(gpu, name, if &**name == "amax" { Access::Update } else { Access::Read })
        });
        let (terms, mut arrays) = (terms.collect::<Result<Vec<_>>>()?, Arrays::new(&a.array, &b.array, &c.array));
        places.iter().zip(&terms).for_each(|(&place, term)| arrays.set(place, &term.array));
        let product = if batch_invariant { ArrayProduct::batch_invariant(arrays) } else { ArrayProduct::new(arrays) }?;
        let problem = product.problem().alpha_f64(alpha).beta_f64(beta).activation(activation).split_k(split_k);
        let plan = device.plans.get(&problem)?;

        let workspace = Workspace::new(gpu, plan.workspace_bytes(), stream, &allocate)?;
        for addresses in product.launches(workspace.address) {
            // SAFETY: the operands are live memory of this device. Our buffers outlast their work, and a library that
            // gives a stream reuses its memory only in that stream's order.
            unsafe { plan.launch_raw(queue, &addresses) }?;
        }
        terms.iter().chain([&c]).try_for_each(|it| it.finish())
    };
    // SAFETY: the stream comes from the library that holds the operands.
    py.detach(|| unsafe { device.queue(stream, work) })
}
