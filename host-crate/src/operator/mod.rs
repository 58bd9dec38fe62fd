//! What every operator needs on its way from a problem to a launch. Nothing here knows of any one operator.
//!
//! An operator states a [`Requirement`] for each operand, offers its ways of running a problem to [`Cheapest`], and
//! turns the winner into a [`Sequence`]. [`Planned`] then checks each launch, and a [`Cache`] keeps the plans.

mod array;
mod cache;
mod cheapest;
mod footprint;
mod matrices;
mod overlap;
mod planned;
pub(crate) mod renamed;
pub(crate) mod stale;
mod strides;

pub use array::Array;
pub(crate) use array::Tuple;
pub(crate) use cache::Cache;
pub(crate) use cheapest::Cheapest;
pub(crate) use footprint::{Access, Alignment, Footprint, MAX_BYTES, Requirement, VECTOR_BYTES};
pub(crate) use matrices::{Matrices, geometry, is_tensor_stride};
pub(crate) use planned::{Planned, Sequence, Workspace};
#[cfg(feature = "quantized")]
pub(crate) use planned::{Untyped, untyped};
pub use strides::Strides;
