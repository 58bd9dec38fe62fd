//! The prebuilt kernels, as the planner and its callers see them.

use std::sync::LazyLock;

use crate::{Kernels, Target};

/// A prebuilt GEMM kernel.
#[derive(Debug)]
pub struct Instance(pub(super) &'static wavetile_instances::Instance);

impl Instance {
    /// The kernel's symbol.
    pub fn name(&self) -> &str {
        self.0.name
    }

    /// M, N and K of one step of one tile.
    pub fn tile(&self) -> [u32; 3] {
        self.0.tiling.tile
    }
}

fn slot(target: Target) -> usize {
    Target::ALL.iter().position(|&each| each == target).unwrap_or_default()
}

/// Every instance for `target`, whether or not this build holds its code.
pub(super) fn known(target: Target) -> &'static [Instance] {
    static KNOWN: LazyLock<[Vec<Instance>; Target::ALL.len()]> =
        LazyLock::new(|| Target::ALL.map(|target| wavetile_instances::instances(target).map(Instance).collect()));
    &KNOWN[slot(target)]
}

/// The instances that were built for `target`.
pub(super) fn available(target: Target) -> &'static [&'static Instance] {
    static BUILT: LazyLock<[Vec<&Instance>; Target::ALL.len()]> = LazyLock::new(|| {
        let is_built = |target, instance: &Instance| Kernels::prebuilt().contains(target, instance.name());
        Target::ALL.map(|target| known(target).iter().filter(|instance| is_built(target, instance)).collect())
    });
    &BUILT[slot(target)]
}
