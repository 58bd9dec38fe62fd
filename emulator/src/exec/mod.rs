//! Runs instructions, waves and workgroups.

mod addressing;
mod atomic;
mod fault;
mod machine;
mod matrix;
mod matrix_rare;
mod memory_op;
mod program;
mod runs;
mod transfer;
mod unpack;
mod wave;
mod wmma;

pub(crate) use fault::Fault;
pub(crate) use machine::{Current, Machine, Observer};
pub(crate) use matrix::Shape;
pub(crate) use memory_op::MemoryOp;
pub(crate) use program::{Action, Condition, Program, Step};
pub(crate) use runs::Run;
pub(crate) use transfer::{Access, Data, Direction, GlobalMemory, Transfer};
pub(crate) use wave::{GARBAGE, Lanes, State, Wave, active, blend};
