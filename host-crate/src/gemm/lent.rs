//! GEMM's planner and launches, for an operator that has kernels of its own and brings A and B in their form.

use wavetile_kernel::tile::Batch;

use super::launch::Launches;
use super::planner::{self, Instance, MAX_ITEMS};
use super::problem::{Description, Operand};
use crate::operator::{Matrices, Sequence, Workspace};
use crate::{Device, Error, Result, Stream};

/// One product, planned and loaded.
pub(crate) struct Product(Launches);

impl Product {
    /// `problem` has a `b_share`, and a C that is not empty. `None` if none of `instances` takes it.
    pub fn new(device: &Device, problem: &Description, instances: Vec<&'static Instance>) -> Result<Option<Product>> {
        let (info, (canonical, _)) = (device.info(), problem.canonical());
        let Some(choice) = planner::choose(&canonical, info.target, info.compute_units, instances.into_iter()) else {
            return Ok(None);
        };
        if choice.tiles.saturating_mul(choice.placement.span.iter().product::<u32>().into()) > MAX_ITEMS {
            return Err(Error::Unsupported(format!(
                "{}x{} is over {MAX_ITEMS} tiles: pass fewer rows at a time",
                problem.m, problem.n
            )));
        }
        Ok(Some(Product(Launches::new(device, problem, choice, MAX_ITEMS)?)))
    }

    pub fn instance(&self) -> &'static Instance {
        self.0.choice.instance
    }

    pub fn parts(&self) -> u32 {
        self.0.choice.split.parts
    }

    pub fn workspace(&self) -> Workspace {
        self.0.workspace()
    }

    /// # Safety
    /// As [`Sequence::launch`], and the instance takes these `inputs`, each its rows by K, and `scales`.
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        inputs: [Matrices; 2],
        scales: [Batch<'_, f32>; 2],
        [c, bias, workspace]: [u64; 3],
    ) -> Result<()> {
        let mut at = [0; Operand::COUNT];
        (at[Operand::C as usize], at[Operand::Bias as usize]) = (c, bias);
        // SAFETY: the caller's contract.
        unsafe { self.0.launch_on(stream, (&at, workspace), inputs, scales) }
    }
}

/// Whether a prepared B of this problem lies in blocks on `target`, and not in padded columns.
pub(crate) fn is_in_blocks(problem: &Description, target: crate::Target) -> bool {
    problem.on(target).prepared_b
}

/// What `wavetile plan` shows of such a product.
#[cfg(feature = "cli")]
pub(crate) fn outline(
    problem: &Description,
    instances: &'static [Instance],
    (target, compute_units): (crate::Target, u32),
    brief: std::time::Duration,
) -> Result<Option<planner::outline::Outline>> {
    planner::outline::outline_among(problem.canonical(), instances, target, compute_units, brief)
}
