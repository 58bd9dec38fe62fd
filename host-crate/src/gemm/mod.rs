//! Batched matrix products: `C = activation(alpha * scale_a * scale_b * A B + bias + beta * C)`, rounded once.
//!
//! Describe a [`Problem`] and call [`matmul`]. To launch one problem many times, or with a bias or scales, make a
//! [`Plan`].
//!
//! ```
//! use wavetile::gemm::{Problem, matmul};
//! use wavetile::{Device, f16};
//!
//! let device = Device::from_env()?;
//! let a = device.upload(&[1.0, 2.0, 3.0, 4.0].map(f16::from_f32))?; // 2x2, row-major
//! let b = device.upload(&[10.0, 1.0].map(f16::from_f32))?; // 2x1
//! let mut c = device.alloc::<f16>(2)?;
//! matmul(&device.stream()?, &Problem::new(2, 1, 2), &a, &b, &mut c)?;
//! assert_eq!(c.to_vec()?, [12.0, 34.0].map(f16::from_f32));
//! # Ok::<(), wavetile::Error>(())
//! ```

mod cache;
#[cfg(feature = "cli")]
pub(crate) mod exact;
mod launch;
#[cfg(feature = "quantized")]
pub(crate) mod lent;
mod plan;
pub(crate) mod planner;
mod problem;
#[cfg(feature = "reference")]
pub(crate) mod reference;
pub(crate) mod trial;
mod tune;

pub use cache::PlanCache;
pub use plan::{Plan, matmul};
pub use planner::{Instance, instances};
#[doc(hidden)]
pub use problem::Operand;
pub use problem::{Addresses, ArrayProduct, Arrays, Bias, Description, Layout, Lengths, Operands, Problem, Scale};
pub use tune::{Timing, tune};
pub use wavetile_kernel::gemm::Activation;

pub use crate::operator::stale::tuning_warning;
pub use crate::operator::{Array, Strides};
pub use crate::tuning::tuning_path;
