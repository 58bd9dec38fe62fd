//! Mixtures of experts: a [`Router`] chooses each token's experts, and a [`Plan`] runs them.
//!
//! Nothing waits for the host, so a graph that is captured once is right for any routing. Results repeat bit for bit.
//!
//! ```
//! use wavetile::moe::{Activation, Experts, Operands, Plan, Problem};
//! use wavetile::{DType, Device, bf16};
//!
//! // One token, which takes both of two experts.
//! let (device, experts) = (Device::from_env()?, Experts::new(2, 8, 8));
//! let plan = Plan::new(&device, &Problem::new(DType::Bf16, 1, 2, experts).activation(Activation::Relu))?;
//! let (x, mut y) = (device.upload(&[bf16::ONE; 8])?, device.alloc::<bf16>(8)?);
//! let (gate_up, down) = (device.upload(&[bf16::ONE; 2 * 16 * 8])?, device.upload(&[bf16::ONE; 2 * 8 * 8])?);
//! let (weights, ids) = (device.upload(&[0.5f32, 0.25])?, device.upload(&[1, 0])?);
//! let mut workspace = device.alloc_uninit(plan.workspace_bytes())?;
//! let operands = Operands::new(&x, &weights, &ids, &mut y).experts(&gate_up, &down).workspace(&mut workspace);
//! plan.launch(&device.stream()?, operands)?;
//! assert_eq!(y.to_vec()?, [bf16::from_f32(0.75 * 512.0); 8]);
//! # Ok::<(), wavetile::Error>(())
//! ```

#[cfg(feature = "cli")]
pub(crate) mod exact;
mod experts;
mod launch;
#[cfg(feature = "cli")]
pub(crate) mod outline;
mod plan;
#[cfg(feature = "cli")]
pub(crate) mod presorted;
pub(crate) mod problem;
#[cfg(feature = "reference")]
mod reference;
mod router;
mod sorter;
mod stack;
mod stage;
#[cfg(feature = "reference")]
pub(crate) mod trial;
#[cfg(feature = "cli")]
pub(crate) mod units;

pub use experts::{Experts, Gating};
#[doc(hidden)]
pub use plan::PlanCache;
pub use plan::{Addresses, Matrix, Operands, Plan};
pub use problem::Problem;
pub use router::{Router, Routing, Score};
#[doc(hidden)]
pub use sorter::{Sorter, Sorting};
pub use stack::Stack;
#[doc(hidden)]
pub use stack::StackForm;
pub use wavetile_kernel::gemm::Activation;
