//! Quantised matrices on the host, and their way to a device.

use std::borrow::Cow;

use pyo3::prelude::*;
use wavetile::gemm::Array;
use wavetile::quantized::{self, Activations, Format, Quantized, Tensor};
use wavetile::{Buffer, DType, E4m3, Element, bf16, f16};

use crate::device::Device;
use crate::error::{Result, type_error, value_error};
use crate::linear::Form;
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
    Static(f32),
}

const TREATMENTS: [(&str, Activations); 3] =
    [("unchanged", Activations::Unchanged), ("dynamic", Activations::Dynamic), ("ue8m0", Activations::PowersOfTwo)];

impl Treatment {
    fn activations(self) -> Result<Activations> {
        match self {
            Treatment::Static(scale) => Ok(Activations::Static(scale)),
            Treatment::Named(name) => TREATMENTS.iter().find(|it| it.0 == name).map(|it| it.1).ok_or_else(|| {
                value_error(format!("activations is 'unchanged', 'dynamic', 'ue8m0' or a scale, not '{name}'"))
            }),
        }
    }
}

/// A quantised matrix in the host's memory.
#[pyclass(frozen, module = "wavetile._native")]
pub struct Matrix(Quantized);

impl Matrix {
    fn made(
        py: Python<'_>,
        activations: Option<Treatment>,
        make: impl FnOnce() -> Result<Quantized> + Send,
    ) -> Result<Matrix> {
        let activations = activations.map(Treatment::activations).transpose()?;
        let matrix = detached(py, make)?;
        Ok(Matrix(if let Some(activations) = activations { matrix.with_activations(activations)? } else { matrix }))
    }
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
        Matrix::made(py, activations, || {
            let bytes = tensors.iter().map(|(_, array)| array.read()).collect::<Result<Vec<_>>>()?;
            let tensors = tensors.iter().zip(&bytes).map(|((name, Located(array, _)), bytes)| {
                Tensor::new(name, array.get().dtype(), array.get().shape(), bytes)
            });
            Ok(Quantized::from_checkpoint(&tensors.collect::<Vec<_>>(), config)?)
        })
    }

    #[staticmethod]
    fn quantize(py: Python<'_>, weight: Located, format: &str, activations: Option<Treatment>) -> Result<Matrix> {
        fn of<T: Element>(weight: &Located, shape: [usize; 2], format: Format) -> Result<Quantized> {
            Ok(Quantized::quantize(&elements::<T>(&weight.read()?), shape, format)?)
        }
        let format = Format::from_name(format).ok_or_else(|| {
            let names: Vec<_> = Format::all().iter().map(|format| format.name()).collect();
            value_error(format!("there is no format '{format}', only {}", names.join(", ")))
        })?;
        let (dtype, shape) = (weight.0.get().dtype(), weight.0.get().shape());
        let shape = shape.try_into().map_err(|_| value_error(format!("weight must be [N, K], not {shape:?}")))?;
        Matrix::made(py, activations, || match dtype {
            DType::F16 => of::<f16>(&weight, shape, format),
            DType::Bf16 => of::<bf16>(&weight, shape, format),
            DType::F32 => of::<f32>(&weight, shape, format),
            DType::F64 => of::<f64>(&weight, shape, format),
            _ => Err(type_error(format!(
                "weight must be float16, bfloat16, float32 or float64, not {}",
                dtype::name(dtype)
            ))),
        })
    }

    #[getter]
    fn format(&self) -> &'static str {
        self.0.format().name()
    }

    #[getter]
    fn shape(&self) -> (usize, usize) {
        self.0.shape().into()
    }

    #[getter]
    fn activations(&self) -> Option<Treatment> {
        match self.0.activations() {
            Activations::Static(scale) => Some(Treatment::Static(scale)),
            other => TREATMENTS.iter().find(|it| it.1 == other).map(|it| Treatment::Named(it.0.into())),
        }
    }

    fn dequantize(&self, py: Python<'_>, out: Located) -> Result<()> {
        detached(py, || out.fill(bytemuck::cast_slice(&self.0.dequantize())))
    }

    fn laid_out_for(&self, py: Python<'_>, device: &Device) -> Result<Layout> {
        let (form, words) = detached(py, || self.0.laid_out_for(device.inner().info().target))?;
        Ok(Layout { form, words })
    }
}

/// The bytes that one chip's kernels read, still on the host.
#[pyclass(frozen, module = "wavetile._native")]
pub struct Layout {
    form: quantized::Form,
    words: Vec<u32>,
}

#[pyclass(frozen)]
struct Owner {
    _memory: Buffer<u8>,
}

#[pymethods]
impl Layout {
    #[getter]
    fn form(&self) -> Form {
        Form(self.form)
    }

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
