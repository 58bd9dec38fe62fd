//! Linear layers whose weights stay compressed: `y = x W' + bias`.
//!
//! Read a [`Quantized`] from a checkpoint or make one, [`prepare`](Quantized::prepare) it once for a device, and call
//! [`linear`]. To launch one layer many times, make a [`Plan`].
//!
//! ```
//! use wavetile::quantized::{Format, Quantized, linear};
//! use wavetile::{Device, bf16};
//!
//! let device = Device::from_env()?;
//! let weights = Quantized::quantize(&[1.5f32; 2 * 64], [2, 64], Format::Mxfp4)?.prepare(&device)?;
//! let (x, mut y) = (device.upload(&[bf16::ONE; 64])?, device.alloc::<bf16>(2)?);
//! linear(&device.stream()?, &x, &weights, None, &mut y)?;
//! assert_eq!(y.to_vec()?, [bf16::from_f32(96.0); 2]);
//! # Ok::<(), wavetile::Error>(())
//! ```

mod checkpoint;
#[cfg(feature = "cli")]
pub(crate) mod exact;
mod fnuz;
mod form;
mod format;
mod kernels;
mod launch;
mod matrix;
mod plan;
mod prepare;
mod problem;
mod rounding;
#[cfg(feature = "moe")]
pub(crate) mod stack;
mod staging;
#[cfg(feature = "reference")]
pub(crate) mod trial;
mod units;

pub use checkpoint::Tensor;
pub use fnuz::to_fnuz;
#[doc(hidden)]
pub use form::Form;
pub use format::{Activations, Format};
pub use matrix::Quantized;
#[doc(hidden)]
pub use plan::PlanCache;
pub use plan::{Addresses, Operands, Plan, linear};
pub use prepare::Weights;
pub use problem::Problem;
#[cfg(feature = "cli")]
pub(crate) use {kernels::known, launch::outline};
