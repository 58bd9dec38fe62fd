//! An array of any library, described once, and its elements where a kernel can reach them.

use std::borrow::Cow;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use wavetile::gemm::Array;
use wavetile::{Buffer, DType, Device, Slice, SliceMut};

use crate::error::{Result, type_error, value_error};
use crate::host::HostArray;
use crate::rows::Rows;
use crate::{dlpack, dtype};

pub const ALIGNMENT: u64 = 16;

/// An array's place, type, shape and strides. It keeps the array's memory alive.
#[pyclass(frozen, module = "wavetile._native")]
pub struct Operand {
    place: Place,
    writable: bool,
    _owner: Py<PyAny>,
}

enum Place {
    Host(HostArray),
    Gpu { device: String, array: Array },
}

#[pymethods]
impl Operand {
    /// A `numpy.ndarray` in the machine's byte order.
    #[staticmethod]
    fn from_numpy(array: Bound<'_, PyAny>) -> Result<Operand> {
        let dtype = dtype::named(array.getattr("dtype")?.getattr("name")?.extract()?)?;
        let (address, read_only): (usize, bool) = array.getattr("__array_interface__")?.get_item("data")?.extract()?;
        let (shape, strides) = (array.getattr("shape")?.extract()?, array.getattr("strides")?.extract()?);
        // SAFETY: NumPy's own account of an array that the operand keeps.
        let host = unsafe { HostArray::new(dtype, address, shape, strides) };
        Ok(Operand { place: Place::Host(host), writable: !read_only, _owner: array.unbind() })
    }

    /// A DLPack capsule. `byte_type` names the 8-bit floats that a capsule of bytes stands for, or is `uint8` to take
    /// E8M0 as bytes. `storage` is the address and the size of the memory behind it, for a library whose views can
    /// outlive theirs.
    #[staticmethod]
    #[pyo3(signature = (capsule, byte_type=None, storage=None))]
    fn from_dlpack(
        capsule: Bound<'_, PyCapsule>,
        byte_type: Option<&str>,
        storage: Option<(u64, u64)>,
    ) -> Result<Operand> {
        let (tensor, writable) = dlpack::read(&capsule)?;
        if storage.is_some_and(|(start, bytes)| !tensor.lies_within(start, bytes)) {
            let message = "a tensor has elements with no memory behind them: its storage was freed or shrunk";
            return Err(PyRuntimeError::new_err(message).into());
        }
        let dtype = match (dtype::coded(tensor.type_code, tensor.bits), byte_type.map(dtype::named).transpose()?) {
            (Ok(DType::U8), Some(meant)) if meant.is_fp8() => meant,
            (_, Some(DType::U8)) if (tensor.type_code, tensor.bits) == (dtype::E8M0, 8) => DType::U8,
            (stated, _) => stated?,
        };
        let on_gpu = |device: String| {
            if tensor.axes().any(|(length, stride)| length > 1 && stride < 0) {
                return Err(value_error(format!("an array on {device} has a negative stride: pass a copy of it")));
            }
            let axes = tensor.axes().map(|(length, stride)| (length, stride.unsigned_abs()));
            Ok(Place::Gpu { device, array: Array::new(dtype, tensor.address(), axes)? })
        };
        let place = match tensor.device {
            [dlpack::CUDA | dlpack::CUDA_MANAGED, ordinal] => on_gpu(format!("cuda:{ordinal}"))?,
            [dlpack::ROCM, ordinal] => on_gpu(format!("hip:{ordinal}"))?,
            [dlpack::CPU | dlpack::CUDA_HOST | dlpack::ROCM_HOST, _] => {
                if tensor.address() == 0 && tensor.axes().all(|(length, _)| length > 0) {
                    return Err(value_error("a tensor has elements but no memory".into()));
                }
                let in_bytes = |(length, stride): (usize, isize)| (length, stride.wrapping_mul(dtype.size() as isize));
                let (shape, strides) = tensor.axes().map(in_bytes).unzip();
                // SAFETY: the producer's own account of a tensor whose capsule the operand keeps.
                Place::Host(unsafe { HostArray::new(dtype, tensor.address() as usize, shape, strides) })
            }
            [kind, _] => return Err(value_error(format!("DLPack's device type {kind} is not the CPU, CUDA or ROCm"))),
        };
        Ok(Operand { place, writable, _owner: capsule.into_any().unbind() })
    }

    /// The name of the GPU that holds it, or `None` for the host.
    #[getter]
    pub fn gpu(&self) -> Option<&str> {
        match &self.place {
            Place::Host(_) => None,
            Place::Gpu { device, .. } => Some(device),
        }
    }

    #[getter(dtype)]
    fn dtype_name(&self) -> &'static str {
        dtype::name(self.dtype())
    }

    #[getter(shape)]
    fn lengths(&self) -> Vec<usize> {
        self.shape().into()
    }

    /// Whether it is known that one stride leads through all its rows on a device.
    #[getter]
    fn has_even_rows(&self) -> bool {
        match &self.place {
            Place::Host(host) => host.shape().len() <= 2,
            Place::Gpu { array, .. } => Rows::of(array.shape(), [array.strides()]).outer == 0,
        }
    }

    /// Whether a kernel that writes this could change `other`. Host arrays never do, since kernels get copies.
    pub fn overlaps(&self, other: &Operand) -> bool {
        match (&self.place, &other.place) {
            (Place::Gpu { array, .. }, Place::Gpu { array: other, .. }) => array.may_overlap(other),
            _ => false,
        }
    }
}

/// What a kernel does with an operand.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    /// It writes every element, and reads none.
    Overwrite,
    Update,
}

/// An operand on a device: itself if it is on a GPU, and else a copy.
pub struct Resident<'a> {
    pub array: Cow<'a, Array>,
    copy: Option<Buffer<u8>>,
    /// Where a copy that is written goes back to. It may be written.
    home: Option<&'a HostArray>,
}

impl Operand {
    pub fn dtype(&self) -> DType {
        match &self.place {
            Place::Host(host) => host.dtype(),
            Place::Gpu { array, .. } => array.dtype(),
        }
    }

    pub fn shape(&self) -> &[usize] {
        match &self.place {
            Place::Host(host) => host.shape(),
            Place::Gpu { array, .. } => array.shape(),
        }
    }

    /// Refuses an operand that is not where the first of its call is.
    pub fn require_beside(&self, name: &str, first: &Operand, first_name: &str) -> Result<()> {
        let [here, there] = [self, first].map(|operand| operand.gpu().unwrap_or("the host"));
        if here == there {
            Ok(())
        } else {
            Err(value_error(format!("{first_name} is on {there}, but {name} is on {here}")))
        }
    }

    pub fn require_type(&self, name: &str, allowed: &[DType]) -> Result<()> {
        if allowed.contains(&self.dtype()) {
            return Ok(());
        }
        let allowed: Vec<_> = allowed.iter().copied().map(dtype::name).collect();
        Err(type_error(format!("{name} must be {}, not {}", allowed.join(" or "), dtype::name(self.dtype()))))
    }

    pub fn require_like(&self, name: &str, dtype: DType, shape: &[usize]) -> Result<()> {
        self.require_type(name, &[dtype])?;
        match self.shape() == shape {
            true => Ok(()),
            false => Err(value_error(format!("{name} must have the shape {shape:?}, not {:?}", self.shape()))),
        }
    }

    /// As [`on`](Self::on), for one that must be row-major with no gaps.
    pub fn packed_on(&self, device: &Device, name: &str, access: Access) -> Result<Resident<'_>> {
        let resident = self.on(device, name, access)?;
        if is_packed(&resident.array) { Ok(resident) } else { Err(value_error(format!("{name} must be contiguous"))) }
    }

    pub fn on(&self, device: &Device, name: &str, access: Access) -> Result<Resident<'_>> {
        if access != Access::Read && !self.writable {
            return Err(value_error(format!("{name} is read-only")));
        }
        match &self.place {
            Place::Gpu { device: holder, array } if *holder == device.info().id => {
                Ok(Resident { array: Cow::Borrowed(array), copy: None, home: None })
            }
            Place::Gpu { device: holder, .. } => {
                Err(value_error(format!("{name} is on {holder}, so it cannot be used on {}", device.info().id)))
            }
            Place::Host(host) => {
                let (copy, array) =
                    if access == Access::Overwrite { host.reserve(device) } else { host.upload(device) }?;
                Ok(Resident {
                    array: Cow::Owned(array),
                    copy: Some(copy),
                    home: (access != Access::Read).then_some(host),
                })
            }
        }
    }
}

/// Whole arrays to and from the host. `holder` is the GPU that has the array, if one does, and both calls wait for it.
impl Operand {
    /// Bytes in memory of our own, which `owner` keeps allocated on `device`.
    pub fn of_bytes(device: &Device, array: Array, owner: Py<PyAny>) -> Operand {
        Operand { place: Place::Gpu { device: device.info().id.clone(), array }, writable: false, _owner: owner }
    }

    /// The elements, row-major and with no gaps.
    pub fn read(&self, holder: Option<&Device>) -> Result<Cow<'_, [u8]>> {
        let (device, array) = match &self.place {
            // SAFETY: the operand keeps the elements.
            Place::Host(host) => return Ok(unsafe { host.row_major().packed() }?),
            Place::Gpu { array, .. } => (self.holder(holder)?, array),
        };
        let (shape, size) = (array.shape(), array.dtype().size());
        if shape.contains(&0) {
            return Ok(Cow::Borrowed(&[]));
        }
        let last: usize = shape.iter().zip(array.strides()).map(|(length, stride)| (length - 1) * stride).sum();
        // SAFETY: an array lies in one allocation of its GPU, which the operand keeps.
        let span = unsafe { Slice::<u8>::from_raw(device, array.address(), (last + 1) * size) }.to_vec()?;
        if is_packed(array) {
            return Ok(Cow::Owned(span));
        }
        let strides = array.strides().iter().map(|stride| (stride * size) as isize).collect();
        // SAFETY: `span` has every element at these strides, and outlives both the array and the borrow.
        let packed = unsafe {
            HostArray::new(array.dtype(), span.as_ptr().expose_provenance(), shape.into(), strides).row_major().packed()
        };
        Ok(Cow::Owned(packed?.into_owned()))
    }

    /// Sets the elements of a new row-major array.
    pub fn fill(&self, holder: Option<&Device>, bytes: &[u8]) -> Result<()> {
        let fits = dlpack::elements(self.shape()).checked_mul(self.dtype().size()) == Some(bytes.len());
        match &self.place {
            _ if fits && bytes.is_empty() => {}
            // SAFETY: it is writable, and `bytes` are ours.
            Place::Host(host) if fits && self.writable => unsafe { host.row_major().unpack(bytes) },
            Place::Gpu { array, .. } if fits && self.writable && is_packed(array) => {
                // SAFETY: these are its elements, which are writable and which the operand keeps.
                unsafe { SliceMut::from_raw(self.holder(holder)?, array.address(), bytes.len()) }.write(bytes)?;
            }
            _ => return Err(value_error(format!("this is no writable row-major array of {} bytes", bytes.len()))),
        }
        Ok(())
    }

    fn holder<'a>(&self, device: Option<&'a Device>) -> Result<&'a Device> {
        let holder = device.filter(|device| self.gpu() == Some(&device.info().id));
        holder.ok_or_else(|| value_error("an array came without the GPU that holds it".into()))
    }
}

pub fn is_packed(array: &Array) -> bool {
    let mut axes = dlpack::row_major(array.shape()).zip(array.strides());
    array.shape().contains(&0) || axes.all(|((length, packed), &stride)| length == 1 || stride == packed)
}

/// Whether it starts off the boundary that fast loads need.
pub fn is_unaligned(array: &Array) -> bool {
    !array.address().is_multiple_of(ALIGNMENT)
}

/// It is 0 for an operand that a call lacks.
pub fn address_of(resident: &Option<Resident<'_>>) -> u64 {
    resident.as_ref().map_or(0, |it| it.array.address())
}

impl Resident<'_> {
    /// Waits for a copy that was written, and brings it home.
    pub fn finish(&self) -> Result<()> {
        if let (Some(copy), Some(home)) = (&self.copy, self.home) {
            // SAFETY: only a writable operand gives a home.
            unsafe { home.download(copy) }?;
        }
        Ok(())
    }
}
