//! What the scalar and vector ALU instructions compute. They touch registers only.

mod conversion;
mod cross_lane;
mod division;
mod dot;
mod dual;
mod elementary;
mod extremum;
pub(crate) mod float;
mod indexing;
pub(crate) mod inexact;
mod lane_op;
mod mode;
mod rounding;
mod scalar;
mod small_float;
mod vector;
mod vector_float;
mod vector_integer;
mod vector_sums;

pub(crate) use cross_lane::CrossLaneOp;
pub(crate) use dual::DualOp;
pub(crate) use lane_op::Workspace;
pub(crate) use scalar::{ScalarOp, register_field};
pub(crate) use vector::VectorOp;
