//! Running any operator on random inputs, to time it and to verify it. Nothing here knows of any one operator.
//!
//! A [`Job`] holds a problem's operands on a device, with guards around them. [`compete`] times several ways of running
//! it, and has an operator's [`Judge`] check the result of each.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports, reason = "the library alone only tunes"))]

mod contest;
mod image;
mod job;
#[cfg(feature = "reference")]
pub(crate) mod matrix;
pub(crate) mod memory;
mod random;
mod report;
pub(crate) mod rounding;
#[cfg(test)]
mod tests;
pub(crate) mod threads;
pub(crate) mod timing;
mod verify;

pub(crate) use contest::{Score, compete};
pub(crate) use image::Image;
pub(crate) use job::Job;
pub(crate) use random::{Fill, Inputs, Source};
pub use random::{Values, random};
pub use report::{Mismatch, Report};
pub(crate) use timing::{Bystander, Launch, Work};
pub(crate) use verify::Judge;
