//! Quantised matrices on the host, and their way to a device.

use std::borrow::Cow;
use std::sync::Arc;

use pyo3::prelude::*;
use wavetile::gemm::Array;
use wavetile::quantized::{self, Activations, Format, Quantized, Tensor};
use wavetile::{Buffer, DType, E4m3, Element, bf16, f16, moe};

use crate::device::Device;
use crate::error::{Result, type_error, value_error};
use crate::linear::Form;
use crate::moe::{StackForm, gating_named};
use crate::operand::Operand;
use crate::{dtype, fork};

/// An array, and the GPU that holds it if one does.
#[derive(FromPyObject)]
pub struct Located(Py<Operand>, Option<Py<Device>>);

impl Located {
    fn read(&self) -> Result<Cow<'_, [u8]>> {
        self.0.get().read(self.1.as_ref().map(|device| device.get().inner()))
    }

    fn fill(&self, bytes: &[u8]) -> Result<()> {
        self.0.get().fill(self.1.as_ref().map(|device| device.get().inner()), bytes)
    }
}

/// A way to treat activations, or their static scale.
#[derive(FromPyObject, IntoPyObject)]
pub enum Treatment {
    Named(String),
    /// Refused, where it would pass for a scale of 1.
    Flag(bool),
    Static(f32),
}

const TREATMENTS: [(&str, Activations); 3] =
    [("unchanged", Activations::Unchanged), ("dynamic", Activations::Dynamic), ("ue8m0", Activations::PowersOfTwo)];

impl Treatment {
    fn activations(self) -> Result<Activations> {
        let wrong = |it| value_error(format!("activations is 'unchanged', 'dynamic', 'ue8m0' or a scale, not {it}"));
        match self {
            Treatment::Static(scale) => Ok(Activations::Static(scale)),
            Treatment::Flag(_) => Err(wrong("a bool".into())),
            Treatment::Named(name) => {
                TREATMENTS.iter().find(|it| it.0 == name).map(|it| it.1).ok_or_else(|| wrong(format!("'{name}'")))
            }
        }
    }
}

/// A quantised matrix in the host's memory, or one of each expert.
#[pyclass(frozen, module = "wavetile._native")]
pub struct Matrix {
    /// There is at least one, and all have its format and shape.
    each: Vec<Arc<Quantized>>,
    is_stack: bool,
}

impl Matrix {
    /// `make` takes the number of each of the `experts`, or 0 if this is a single matrix.
    fn made(
        experts: Option<usize>,
        activations: Option<Activations>,
        make: impl Fn(usize) -> Result<Quantized>,
    ) -> Result<Matrix> {
        let treated = |number: usize| {
            let matrix = make(number)?;
            Ok(Arc::new(if let Some(it) = activations { matrix.with_activations(it)? } else { matrix }))
        };
        Matrix::of((0..experts.unwrap_or(1)).map(treated).collect::<Result<_>>()?, experts.is_some())
    }

    fn of(each: Vec<Arc<Quantized>>, is_stack: bool) -> Result<Matrix> {
        let kind = |matrix: &Quantized| format!("{} of {:?}", matrix.format(), matrix.shape());
        let first = kind(each.first().ok_or_else(|| value_error("there must be at least one expert".into()))?);
        match each.iter().position(|it| kind(it) != first) {
            Some(at) => Err(value_error(format!("expert {at} is {}, and the first is {first}", kind(&each[at])))),
            None => Ok(Matrix { each, is_stack }),
        }
    }
}

/// The length of the first axis of a layer's codes, if that is one of experts.
fn experts_of(tensors: &[(String, Located)]) -> Option<usize> {
    let usual_axes = |name: &str| match name {
        "blocks" => Some(3),
        "weight" | "qweight" | "weight_packed" => Some(2),
        _ => None,
    };
    let mut shapes = tensors.iter().map(|(name, Located(array, _))| (usual_axes(name), array.get().shape()));
    shapes.find(|(usual, shape)| usual.is_some_and(|axes| shape.len() == axes + 1)).map(|(_, shape)| shape[0])
}

#[pymethods]
impl Matrix {
    /// `config` is JSON.
    #[staticmethod]
    fn from_checkpoint(
        py: Python<'_>,
        tensors: Vec<(String, Located)>,
        config: &str,
        activations: Option<Treatment>,
    ) -> Result<Matrix> {
        let (activations, experts) = (activations.map(Treatment::activations).transpose()?, experts_of(&tensors));
        detached(py, || {
            let bytes = tensors.iter().map(|(_, array)| array.read()).collect::<Result<Vec<_>>>()?;
            Matrix::made(experts, activations, |expert| {
                let tensors = tensors.iter().zip(&bytes).map(|((name, Located(array, _)), bytes)| {
                    let (dtype, shape) = (array.get().dtype(), array.get().shape());
                    let is_common =
                        shape.len() == 1 && matches!(name.as_str(), "g_idx" | "weight_g_idx" | "weight_shape");
                    match experts.filter(|count| shape.first() == Some(count) && !is_common).map(|it| bytes.len() / it)
                    {
                        Some(each) => Tensor::new(name, dtype, &shape[1..], &bytes[expert * each..][..each]),
                        None => Tensor::new(name, dtype, shape, bytes),
                    }
                });
                Ok(Quantized::from_checkpoint(&tensors.collect::<Vec<_>>(), config)?)
            })
        })
    }

    #[staticmethod]
    fn quantize(py: Python<'_>, weight: Located, format: &str, activations: Option<Treatment>) -> Result<Matrix> {
        fn of<T: Element>(bytes: &[u8], shape: [usize; 2], format: Format) -> Result<Quantized> {
            Ok(Quantized::quantize(&elements::<T>(bytes), shape, format)?)
        }
        let format = Format::from_name(format).ok_or_else(|| {
            let names: Vec<_> = Format::all().iter().map(|format| format.name()).collect();
            value_error(format!("there is no format '{format}', only {}", names.join(", ")))
        })?;
        let (dtype, activations) = (weight.0.get().dtype(), activations.map(Treatment::activations).transpose()?);
        let (experts, shape) = match *weight.0.get().shape() {
            [n, k] => (None, [n, k]),
            [experts, n, k] => (Some(experts), [n, k]),
            ref shape => return Err(value_error(format!("weight must be [N, K] or [E, N, K], not {shape:?}"))),
        };
        let quantize = match dtype {
            DType::F16 => of::<f16>,
            DType::Bf16 => of::<bf16>,
            DType::F32 => of::<f32>,
            DType::F64 => of::<f64>,
            _ => {
                let given = dtype::name(dtype);
                return Err(type_error(format!("weight must be float16, bfloat16, float32 or float64, not {given}")));
            }
        };
        detached(py, || {
            let (bytes, each) = (weight.read()?, shape[0] * shape[1] * dtype.size());
            Matrix::made(experts, activations, |expert| quantize(&bytes[expert * each..][..each], shape, format))
        })
    }

    /// It shares their codes.
    #[staticmethod]
    fn stack(experts: Vec<Py<Matrix>>) -> Result<Matrix> {
        Matrix::of(experts.iter().flat_map(|it| it.get().each.iter().cloned()).collect(), true)
    }

    fn joined(&self, py: Python<'_>, below: &Matrix) -> Result<Matrix> {
        if self.is_stack || below.is_stack {
            return Err(value_error("a gate and its up projection must each be [N, K]".into()));
        }
        Matrix::of(vec![Arc::new(detached(py, || self.each[0].joined(&below.each[0]))?)], false)
    }

    #[getter]
    fn format(&self) -> &'static str {
        self.each[0].format().name()
    }

    #[getter]
    fn shape(&self) -> Vec<usize> {
        self.is_stack.then_some(self.each.len()).into_iter().chain(self.each[0].shape()).collect()
    }

    #[getter]
    fn activations(&self) -> Option<Treatment> {
        let scale = |it: &Arc<Quantized>| if let Activations::Static(scale) = it.activations() { scale } else { 0.0 };
        match self.each[0].activations() {
            Activations::Static(_) => self.each.iter().map(scale).reduce(f32::max).map(Treatment::Static),
            other => TREATMENTS.iter().find(|it| it.1 == other).map(|it| Treatment::Named(it.0.into())),
        }
    }

    fn dequantize(&self, py: Python<'_>, out: Located) -> Result<()> {
        detached(py, || {
            let values = self.each.iter().map(|it| it.dequantize()).reduce(|mut all, next| {
                all.extend(next);
                all
            });
            out.fill(bytemuck::cast_slice(&values.unwrap_or_default()))
        })
    }

    /// With a `gating` they are for an expert layer, and else for a linear one.
    fn laid_out_for(&self, py: Python<'_>, device: &Device, gating: Option<&str>) -> Result<Layout> {
        let target = device.inner().info().target;
        let (form, words) = match gating.map(gating_named).transpose()? {
            Some(gating) => {
                let experts = self.each.iter().map(Arc::as_ref);
                let (form, words) = detached(py, || moe::StackForm::laid_out(experts, gating, target))?;
                (Py::new(py, StackForm(form))?.into_any(), words)
            }
            None if self.is_stack => {
                return Err(value_error(format!("a linear layer takes [N, K] weights, not {:?}", self.shape())));
            }
            None => {
                let (form, words) = detached(py, || self.each[0].laid_out_for(target))?;
                (Py::new(py, Form(form))?.into_any(), words)
            }
        };
        Ok(Layout { form, words })
    }
}

/// The bytes that one chip's kernels read, still on the host.
#[pyclass(frozen, module = "wavetile._native")]
pub struct Layout {
    /// A `Form` or a `StackForm`.
    #[pyo3(get)]
    form: Py<PyAny>,
    words: Vec<u32>,
}

#[pyclass(frozen)]
struct Owner {
    _memory: Buffer<u8>,
}

#[pymethods]
impl Layout {
    /// Copies them into an array of the caller's.
    fn write(&self, py: Python<'_>, out: Located) -> Result<()> {
        detached(py, || out.fill(bytemuck::cast_slice(&self.words)))
    }

    /// Copies them into memory of our own.
    fn upload(&self, py: Python<'_>, device: &Device) -> Result<Operand> {
        let memory = detached(py, || device.inner().upload::<u8>(bytemuck::cast_slice(&self.words)))?;
        let array = Array::new(DType::U8, memory.address(), [(memory.len(), 1)])?;
        Ok(Operand::of_bytes(device.inner(), array, Py::new(py, Owner { _memory: memory })?.into_any()))
    }
}

/// Fills `halves` with the FNUZ bytes of `codes`, and `doubled` with twice `scales` as f32.
#[pyfunction]
pub fn to_fnuz(py: Python<'_>, codes: Located, scales: Located, halves: Located, doubled: Located) -> Result<()> {
    fn widened<T: Element>(bytes: &[u8]) -> Vec<f32> {
        elements::<T>(bytes).iter().map(|scale| scale.to_f32()).collect()
    }
    let [code_type, scale_type] = [&codes, &scales].map(|array| array.0.get().dtype());
    if !matches!(code_type, DType::E4m3 | DType::U8) {
        return Err(type_error(format!("codes must be float8_e4m3fn or uint8, not {}", dtype::name(code_type))));
    }
    detached(py, || {
        let bytes = scales.read()?;
        let e8m0 = |&byte: &u8| if byte == 255 { f32::NAN } else { 2f64.powi(i32::from(byte) - 127) as f32 };
        let mut scales = match scale_type {
            DType::F16 => widened::<f16>(&bytes),
            DType::Bf16 => widened::<bf16>(&bytes),
            DType::F32 => widened::<f32>(&bytes),
            DType::F64 => widened::<f64>(&bytes),
            DType::U8 => bytes.iter().map(e8m0).collect(),
            _ => return Err(type_error(format!("scales must be floats or E8M0, not {}", dtype::name(scale_type)))),
        };
        if let Some(scale) = scales.iter().find(|&scale| scale.is_finite() && (2.0 * scale).is_infinite()) {
            return Err(value_error(format!("twice the scale {scale:e} is no float32")));
        }
        scales.iter_mut().for_each(|scale| *scale *= 2.0);
        doubled.fill(bytemuck::cast_slice(&scales))?;
        halves.fill(bytemuck::cast_slice(&quantized::to_fnuz(&elements::<E4m3>(&codes.read()?))))
    })
}

fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> T {
    py.detach(|| fork::excluded(work))
}

/// They are copied only if they are misaligned.
fn elements<T: Element>(bytes: &[u8]) -> Cow<'_, [T]> {
    let copied = |_| bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>).collect();
    bytemuck::try_cast_slice(bytes).map_or_else(copied, Cow::Borrowed)
}
