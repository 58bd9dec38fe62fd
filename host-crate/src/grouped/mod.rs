//! Grouped matrix products.
//!
//! A [`Problem`] has groups whose sizes only the device knows, so a graph that is captured once is right for any.
//! [`Products`] are independent ones, each with its own M, N and K.
//!
//! ```
//! use wavetile::grouped::{Plan, Problem};
//! use wavetile::{DType, Device, bf16};
//!
//! // Three rows of A, by two matrices of 8x1.
//! let device = Device::from_env()?;
//! let (a, ends) = (device.upload(&[bf16::ONE; 3 * 8])?, device.upload(&[1, 3])?);
//! let (b, mut c) = (device.upload([[bf16::ONE; 8], [bf16::NEG_ONE; 8]].as_flattened())?, device.alloc::<bf16>(3)?);
//! let plan = Plan::new(&device, &Problem::of_rows(DType::Bf16, 2, [3, 1, 8]))?;
//! plan.launch(&device.stream()?, &a, &b, &ends, &mut c)?;
//! assert_eq!(c.to_vec()?, [8.0, -8.0, -8.0].map(bf16::from_f32));
//! # Ok::<(), wavetile::Error>(())
//! ```

mod hopper;
mod plan;
pub(crate) mod planner;
mod problem;
pub(crate) mod product;
#[cfg(feature = "reference")]
pub(crate) mod trial;
mod varied;

#[doc(hidden)]
pub use plan::PlanCache;
pub use plan::{Addresses, Plan};
#[cfg(feature = "cli")]
pub(crate) use problem::MOST_GROUPS;
pub use problem::Problem;
pub use varied::Products;
