//! What the scalar and vector ALU instructions compute. They touch registers only.

mod cross_lane;
pub(crate) mod float;
mod lane_op;
mod scalar;
mod vector;
mod vector_float;
mod vector_integer;

pub(crate) use cross_lane::CrossLaneOp;
pub(crate) use lane_op::Workspace;
pub(crate) use scalar::ScalarOp;
pub(crate) use vector::VectorOp;
