//! Choosing an instance and a split for a problem.

use super::Description;
use crate::{Error, Result, Target};

/// A prebuilt GEMM kernel for one chip.
#[derive(Debug)]
pub struct Instance {
    name: &'static str,
}

impl Instance {
    /// The kernel's symbol.
    pub fn name(&self) -> &str {
        self.name
    }
}

pub(super) struct Choice {
    pub instance: &'static Instance,
    pub split_k: u32,
}

/// The instances that were built for `target`.
pub(super) fn available(_target: Target) -> &'static [&'static Instance] {
    &[]
}

pub(super) fn accepts(instance: &Instance, _problem: &Description) -> Result<(), String> {
    Err(format!("{} accepts no problem", instance.name))
}

/// `problem` is canonical and C is not empty, though K may be 0.
pub(super) fn choose(
    _problem: &Description,
    target: Target,
    _compute_units: u32,
    _available: &[&'static Instance],
    _only: Option<&'static Instance>,
) -> Result<Choice> {
    Err(Error::Unsupported(format!("no GEMM kernel was built for {target}")))
}
