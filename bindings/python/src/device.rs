//! Devices, and the memory that we allocate for libraries whose allocators we do not know.

use std::ffi::CString;
use std::sync::Arc;

use pyo3::exceptions::{PyBufferError, PyRuntimeWarning};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use wavetile::gemm::{Array, PlanCache};
use wavetile::{Buffer, Stream, grouped, moe, quantized};

use crate::error::{Result, value_error};
use crate::operand::{Access, Operand};
use crate::{dlpack, dtype, fork};

/// A GPU, or an emulated one.
#[pyclass(frozen, module = "wavetile")]
pub struct Device {
    pub plans: PlanCache,
    pub layers: quantized::PlanCache,
    pub groups: grouped::PlanCache,
    pub experts: moe::PlanCache,
}

#[pymethods]
impl Device {
    #[new]
    #[pyo3(signature = (name=None))]
    fn new(py: Python<'_>, name: Option<&str>) -> Result<Device> {
        follow_sys_path(py)?;
        let open = || name.map_or_else(wavetile::Device::from_env, wavetile::Device::open);
        let device = py.detach(|| fork::excluded(open))?;
        if let Some(warning) = device.fallback_warning() {
            let warning = CString::new(format!("wavetile: {warning}")).unwrap_or_default();
            PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), &warning, 1)?;
        }
        Ok(Device {
            plans: PlanCache::new(&device),
            layers: quantized::PlanCache::new(&device),
            groups: grouped::PlanCache::new(&device),
            experts: moe::PlanCache::new(&device),
        })
    }

    /// What `device=` takes, such as `hip:0` or `emu:gfx942`.
    #[getter(name)]
    fn id(&self) -> &str {
        &self.inner().info().id
    }

    /// The chip, such as `gfx942` or `sm_90`.
    #[getter]
    fn chip(&self) -> &str {
        self.inner().info().chip
    }

    /// The cache behind the L2s, which drivers do not report.
    #[getter]
    fn _last_cache_bytes(&self) -> u64 {
        self.inner().info().last_cache_bytes()
    }

    /// Whether this is the emulator, whose times say nothing of a GPU's.
    #[getter]
    fn emulated(&self) -> bool {
        self.inner().info().is_emulated()
    }

    /// Why the emulator stands in for a GPU, if it does.
    #[getter]
    fn fallback_reason(&self) -> Option<&str> {
        self.inner().fallback_reason()
    }

    fn __repr__(&self) -> String {
        format!("<wavetile.Device {}>", self.inner().info())
    }
}

impl Device {
    pub fn inner(&self) -> &wavetile::Device {
        self.plans.device()
    }

    /// Queues `work` on the caller's stream. Without one it uses the default stream, and waits for the work.
    /// Call it without the interpreter's lock.
    ///
    /// # Safety
    /// `stream` is a live stream of this device.
    pub unsafe fn queue<T>(&self, stream: Option<usize>, work: impl FnOnce(&Stream) -> Result<T>) -> Result<T> {
        fork::excluded(|| {
            // SAFETY: the caller's promise, or null.
            let borrowed =
                unsafe { self.inner().borrow_stream(std::ptr::with_exposed_provenance_mut(stream.unwrap_or(0))) };
            let result = work(&borrowed)?;
            if stream.is_none() {
                borrowed.synchronize()?;
            }
            Ok(result)
        })
    }
}

/// A launch's scratch memory, which lives as long as this.
pub struct Workspace {
    pub address: u64,
    _ours: Option<Buffer<u8>>,
    _theirs: Option<Py<Operand>>,
}

impl Workspace {
    /// It comes from `allocate(bytes)` if the caller's library gave a stream, and is otherwise ours.
    pub fn new(gpu: &wavetile::Device, bytes: usize, stream: Option<usize>, allocate: &Py<PyAny>) -> Result<Workspace> {
        let (address, _ours, _theirs) = match bytes {
            0 => (0, None, None),
            _ if stream.is_none() => {
                let ours = gpu.alloc_uninit::<u8>(bytes)?;
                (ours.address(), Some(ours), None)
            }
            _ => {
                let theirs: Py<Operand> =
                    Python::attach(|py| PyResult::Ok(allocate.call1(py, (bytes,))?.extract(py)?))?;
                let address = theirs.get().on(gpu, "the workspace", Access::Overwrite)?.array.address();
                (address, None, Some(theirs))
            }
        };
        Ok(Workspace { address, _ours, _theirs })
    }
}

/// Has the search for ROCm look wherever this interpreter finds its packages.
pub fn follow_sys_path(py: Python<'_>) -> PyResult<()> {
    let entries = py.import("sys")?.getattr("path")?.try_iter()?;
    wavetile::set_python_path(entries.filter_map(|entry| entry.ok()?.extract().ok()).collect());
    Ok(())
}

/// A row-major array on a GPU, which any library's `from_dlpack` takes without a copy.
#[pyclass(frozen, module = "wavetile")]
pub struct GpuArray {
    buffer: Arc<Buffer<u8>>,
    array: Array,
    device: [i32; 2],
}

#[pymethods]
impl GpuArray {
    #[new]
    fn new(device: &Device, shape: Vec<usize>, dtype: &str) -> Result<GpuArray> {
        let (dtype, id) = (dtype::named(dtype)?, device.id());
        let place = match id.split_once(':').map(|(kind, ordinal)| (kind, ordinal.parse())) {
            Some(("cuda", Ok(ordinal))) => [dlpack::CUDA, ordinal],
            Some(("hip", Ok(ordinal))) => [dlpack::ROCM, ordinal],
            _ => return Err(value_error(format!("DLPack cannot describe the memory of {id}"))),
        };
        let buffer = device.inner().alloc_uninit(dlpack::elements(&shape).saturating_mul(dtype.size()))?;
        let array = Array::new(dtype, buffer.address(), dlpack::row_major(&shape))?;
        Ok(GpuArray { buffer: Arc::new(buffer), array, device: place })
    }

    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<[u32; 2]>,
        dl_device: Option<[i32; 2]>,
        copy: Option<bool>,
    ) -> Result<Bound<'py, PyCapsule>> {
        // Its elements are complete before anyone sees it, and every consumer takes the oldest kind of capsule.
        let _ = (stream, max_version);
        if copy == Some(true) || dl_device.is_some_and(|device| device != self.device) {
            return Err(PyBufferError::new_err("a GpuArray cannot copy itself").into());
        }
        dlpack::write(py, &self.array, self.device, self.buffer.clone())
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        self.device.into()
    }
}
