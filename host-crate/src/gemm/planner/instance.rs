//! The prebuilt kernels, as the planner and its callers see them.

use std::sync::LazyLock;

use crate::operator::renamed;
use crate::{Kernels, Target};

/// A prebuilt GEMM kernel.
#[derive(Debug)]
pub struct Instance(pub(crate) &'static wavetile_instances::Instance);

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

/// The prebuilt kernels that this build holds for a chip.
pub fn instances(target: Target) -> Vec<&'static Instance> {
    available(target).to_vec()
}

/// The one of them that has this name, or that took the place of a kernel that had.
pub(crate) fn named(target: Target, name: &str) -> Option<&'static Instance> {
    renamed::resolve(name, |name| available(target).iter().copied().find(|instance| instance.name() == name))
}

/// Every instance for `target`, whether or not this build holds its code.
pub(super) fn known(target: Target) -> &'static [Instance] {
    static KNOWN: LazyLock<Vec<Vec<Instance>>> =
        LazyLock::new(|| for_each_target(|target| wavetile_instances::instances(target).map(Instance).collect()));
    &KNOWN[target as usize]
}

/// The instances that were built for `target`.
pub(super) fn available(target: Target) -> &'static [&'static Instance] {
    static BUILT: LazyLock<Vec<Vec<&Instance>>> = LazyLock::new(|| {
        let is_built = |target, instance: &Instance| Kernels::prebuilt().contains(target, instance.name());
        for_each_target(|target| known(target).iter().filter(|instance| is_built(target, instance)).collect())
    });
    &BUILT[target as usize]
}

fn for_each_target<T>(make: impl Fn(Target) -> T) -> Vec<T> {
    Target::all().iter().copied().map(make).collect()
}
