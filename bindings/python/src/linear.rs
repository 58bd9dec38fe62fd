//! Linear layers on prepared weights.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use wavetile::DType;
use wavetile::gemm::Array;
use wavetile::quantized::{self, Addresses, Problem};

use crate::device::{Device, Workspace};
use crate::error::{Result, type_error, value_error};
use crate::operand::{ALIGNMENT, Access, Operand};
use crate::rows::Rows;
use crate::{dlpack, dtype};

/// How prepared weights lie on one chip.
#[pyclass(frozen, module = "wavetile._native")]
pub struct Form(pub quantized::Form);

#[pymethods]
impl Form {
    #[new]
    fn new(words: Vec<i64>) -> Result<Form> {
        Ok(Form(quantized::Form::from_words(&words.into_iter().map(i64::cast_unsigned).collect::<Vec<_>>())?))
    }

    /// They are signed, as the integers of PyTorch's operators are.
    #[getter]
    fn words(&self) -> Vec<i64> {
        self.0.to_words().into_iter().map(u64::cast_signed).collect()
    }

    #[getter]
    fn nbytes(&self) -> usize {
        self.0.bytes()
    }

    #[getter]
    fn shape(&self) -> (usize, usize) {
        self.0.shape().into()
    }

    /// The shape and the type of y.
    fn result_of<'py>(
        &self,
        py: Python<'py>,
        x: &Operand,
        is_quantized: bool,
        dtype: Option<&str>,
    ) -> Result<(Bound<'py, PyTuple>, &'static str)> {
        let usual = if is_quantized { DType::F16 } else { x.dtype() };
        let shape = [self.leading_axes(x, is_quantized)?, &self.0.shape()[..1]].concat();
        Ok((PyTuple::new(py, shape)?, dtype::name(dtype.map_or(Ok(usual), dtype::named)?)))
    }

    /// Computes a new row-major `y`, with a stream and a workspace as in `multiply`.
    #[expect(clippy::too_many_arguments, reason = "they are those of wavetile.linear")]
    fn linear(
        &self,
        py: Python<'_>,
        device: &Device,
        x: &Operand,
        x_scale: Option<&Operand>,
        weights: &Operand,
        bias: Option<&Operand>,
        y: &Operand,
        stream: Option<usize>,
        allocate: Py<PyAny>,
    ) -> Result<()> {
        let (gpu, n, shape) = (device.inner(), self.0.shape()[0], x.shape());
        let leading = self.leading_axes(x, x_scale.is_some())?;
        for (name, operand) in [("x_scale", x_scale), ("bias", bias), ("y", Some(y))] {
            operand.map_or(Ok(()), |operand| operand.require_beside(name, x, "x"))?;
        }
        if let Some(bias) = bias.filter(|bias| bias.shape() != [n]) {
            return Err(value_error(format!("bias must have the shape [{n}], not {:?}", bias.shape())));
        }
        let fits = weights.dtype() == DType::U8 && weights.shape() == [self.0.bytes()];
        if !fits || self.0.target() != gpu.info().target || y.shape().split_last() != Some((&n, leading)) {
            return Err(value_error(format!("these weights were not prepared for this layer on {}", gpu.info().id)));
        }
        // A problem with no rows can only be refused for its types.
        let typed = |m, x_strides, scale_strides| {
            let problem = Problem::of(self.0, m, x.dtype()).x_strides(x_strides).y(y.dtype(), n);
            x_scale.map_or(problem, |_| problem.quantized_x(x.dtype(), scale_strides)).bias(bias.map(Operand::dtype))
        };
        let plan_for = |problem: &Problem| match device.layers.get(problem) {
            Ok(plan) => Ok(plan),
            Err(error) => Err(match device.layers.get(&typed(0, [0, 1], [0, 1])) {
                Err(of_types) => type_error(of_types.to_string()),
                Ok(_) => error.into(),
            }),
        };

        let work = |queue: &wavetile::Stream| {
            let (_, scale_type, groups) = typed(0, [0, 1], [0, 1]).columns();
            let (x, y) = (x.on(gpu, "x", Access::Read)?, y.packed_on(gpu, "y", Access::Overwrite)?);
            let scales = x_scale.map(|scales| scales.on(gpu, "x_scale", Access::Read)).transpose()?;
            let bias = bias.map(|bias| bias.packed_on(gpu, "bias", Access::Read)).transpose()?;
            let weights = weights.packed_on(gpu, "the weights", Access::Read)?;
            let of_scales = scales.as_ref().map(|it| broadcast(&it.array, scale_type, leading, groups)).transpose()?;
            let strides = [x.array.strides(), of_scales.as_deref().unwrap_or(x.array.strides())];
            let rows = Rows::of(shape, strides);
            let [x_strides, scale_strides] = [0, 1].map(|it| [rows.strides[it], strides[it][leading.len()]]);
            let problem = typed(rows.count, x_strides, scale_strides);

            let mut addresses = Addresses::default();
            addresses.weights = weights.array.address();
            addresses.bias = bias.as_ref().map_or(0, |bias| bias.array.address());
            for index in 0..dlpack::elements(&shape[..rows.outer]) {
                let start = |array: &Array, elements: usize| array.address() + (elements * array.dtype().size()) as u64;
                addresses.x = start(&x.array, rows.start(shape, strides[0], index));
                addresses.x_scales =
                    scales.as_ref().map_or(0, |it| start(&it.array, rows.start(shape, strides[1], index)));
                addresses.y = start(&y.array, index * rows.count * n);
                let plan = plan_for(&problem.unaligned(!(addresses.x | addresses.x_scales).is_multiple_of(ALIGNMENT)))?;
                let workspace = Workspace::new(gpu, plan.workspace_bytes(), stream, &allocate)?;
                addresses.workspace = workspace.address;
                // SAFETY: the operands are live memory of this device, with the problem's shapes. Our buffers outlast
                // their work, and a library that gives a stream reuses its memory only in that stream's order.
                unsafe { plan.launch_raw(queue, &addresses) }?;
            }
            y.finish()
        };
        // SAFETY: the stream comes from the library that holds the operands.
        py.detach(|| unsafe { device.queue(stream, work) })
    }
}

impl Form {
    /// All but the last of x's, once that is seen to go with the weights.
    fn leading_axes<'a>(&self, x: &'a Operand, is_quantized: bool) -> Result<&'a [usize]> {
        let (dtype, problem) = (x.dtype(), Problem::of(self.0, 0, x.dtype()));
        if if is_quantized { dtype.size() != 1 } else { !matches!(dtype, DType::F16 | DType::Bf16) } {
            return Err(type_error(format!(
                "x must be float16 or bfloat16, or else 8-bit codes with x_scale, not {} {} x_scale",
                dtype::name(dtype),
                if is_quantized { "with" } else { "without" }
            )));
        }
        let (cols, ..) = if is_quantized { problem.quantized_x(dtype, [0, 0]) } else { problem }.columns();
        match x.shape().split_last() {
            Some((&last, leading)) if last == cols => Ok(leading),
            _ => Err(value_error(format!(
                "with {} weights of {:?}, x must have the shape [..., {cols}], not {:?}",
                self.0.format(),
                self.0.shape(),
                x.shape()
            ))),
        }
    }
}

/// The strides of x's scales along x's leading axes and its groups.
fn broadcast(scales: &Array, dtype: DType, leading: &[usize], groups: usize) -> Result<Vec<usize>> {
    if scales.dtype() != dtype {
        let wanted = if dtype == DType::U8 { "E8M0 or uint8" } else { dtype::name(dtype) };
        return Err(type_error(format!("x_scale must be {wanted}, not {}", dtype::name(scales.dtype()))));
    }
    let (wanted, shape) = ([leading, &[groups]].concat(), scales.shape());
    let fits = |&missing: &usize| shape.iter().zip(&wanted[missing..]).all(|(&own, &wanted)| own == wanted || own == 1);
    let missing = wanted.len().checked_sub(shape.len()).filter(fits);
    let missing =
        missing.ok_or_else(|| value_error(format!("x_scale must broadcast to {wanted:?}, not be {shape:?}")))?;
    Ok([&vec![0; missing], scales.strides()].concat())
}
