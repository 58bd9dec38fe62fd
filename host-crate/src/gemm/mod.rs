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

mod addresses;
mod array;
mod broadcast;
mod cache;
mod cost;
mod description;
mod dispatch;
mod hopper;
mod instance;
mod intake;
mod layout;
#[cfg(feature = "cli")]
pub(crate) mod naive;
mod operands;
#[cfg(feature = "cli")]
pub(crate) mod outline;
mod overlap;
mod piece;
mod plan;
mod planner;
mod problem;
pub(crate) mod tuning;

pub use addresses::Addresses;
pub use array::Array;
pub use broadcast::{ArrayProduct, Arrays};
pub use cache::PlanCache;
pub use description::{Description, Lengths};
pub use instance::Instance;
pub use layout::{Bias, Layout, Scale, Strides};
pub use operands::Operands;
pub use plan::{Plan, instances, matmul};
pub use problem::Problem;
pub use tuning::{Timing, tune, tuning_path, tuning_warning};
pub use wavetile_kernel::gemm::Activation;
