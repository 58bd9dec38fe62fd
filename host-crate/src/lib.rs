//! The host side of wavetile: devices, memory, launches and matrix products.
//!
//! One interface serves AMD GPUs through HIP, NVIDIA GPUs through CUDA, and an emulator that runs AMD code objects on
//! the CPU. Every failure is an [`Error`]: nothing here prints, panics or exits.
//!
//! ```
//! use wavetile::Device;
//!
//! let device = Device::open("emu:gfx942")?;
//! let x = device.upload(&[1.0f32, 2.0, 3.0])?;
//! let mut y = device.alloc::<f32>(4)?;
//! device.stream()?.copy(&x, y.slice_mut(1..)?)?;
//! assert_eq!(y.to_vec()?, [0.0, 1.0, 2.0, 3.0]);
//! # Ok::<(), wavetile::Error>(())
//! ```

mod bundle;
#[cfg(feature = "cli")]
pub mod cli;
mod device;
pub mod draw;
mod error;
#[cfg(all(any(test, fuzzing), feature = "cli"))]
pub mod fuzz;
#[cfg(feature = "gemm")]
pub mod gemm;
#[cfg(feature = "moe")]
pub mod grouped;
#[cfg(feature = "gemm")]
mod harness;
#[cfg(feature = "tune")]
mod links;
#[cfg(feature = "moe")]
pub mod moe;
#[cfg(feature = "gemm")]
mod operator;
#[cfg(feature = "quantized")]
pub mod quantized;
#[cfg(feature = "reference")]
pub mod reference;
#[cfg(feature = "tune")]
mod tuner;
#[cfg(feature = "tune")]
mod tuning;
mod views;

pub use bundle::{Grid, Kernel, KernelFacts, KernelSource, Kernels, Parameter, ParameterKind};
#[doc(hidden)]
pub use device::set_python_path;
pub use device::{
    Buffer, Device, DeviceInfo, DeviceKind, EmulatorOptions, Event, Function, Graph, Module, Slice, SliceMut, Stream,
};
pub use error::{Error, Result};
#[cfg(feature = "tune")]
#[doc(hidden)]
pub use tuner::Contest;
#[cfg(feature = "tune")]
pub use tuner::Tuner;
pub use views::IntoGeometry;
pub use wavetile_emulator as emulator;
pub use wavetile_kernel::tile::Geometry;
pub use wavetile_kernel::{DType, E4m3, E4m3Fnuz, E5m2, E5m2Fnuz, Element, Target, bf16, f16};
