//! Runs instructions, waves and workgroups.

mod addressing;
mod atomic;
mod fault;
mod machine;
mod matrix;
mod memory_op;
mod program;
mod transfer;
mod wave;

pub(crate) use fault::Fault;
pub(crate) use machine::{Machine, Observer, Unobserved};
pub(crate) use matrix::Shape;
pub(crate) use memory_op::MemoryOp;
pub(crate) use program::{Action, Condition, Program, Step};
pub(crate) use transfer::{Access, Direction, GlobalMemory, Transfer};
pub(crate) use wave::{Lanes, State, Wave, active, blend};
