//! Choosing an instance and a split for a problem.
//!
//! [`fit`] says which instances take the problem. The family of each, [`tiled`] or [`hopper`], prices the ways in which
//! it could run and offers them to one chooser. A tuned winner is the only instance that is asked.

mod choice;
mod fit;
mod fitted;
mod hopper;
mod instance;
mod invariant;
#[cfg(feature = "cli")]
pub(crate) mod outline;
mod prepared;
#[cfg(test)]
mod tests;
mod tiled;

pub(super) use choice::{Choice, MAX_ITEMS};
pub(super) use fit::Packed;
use fit::{Question, Side};
pub(crate) use instance::named as instance_named;
pub use instance::{Instance, instances};
use invariant::Invariance;
pub(super) use prepared::BLOCK_COLUMNS;
#[cfg(feature = "moe")]
pub(crate) use tiled::dies;
use wavetile_instances::Launcher;

use super::problem::{Description, Problem};
use crate::operator::Cheapest;
use crate::tuning;
use crate::{DeviceInfo, Element, Error, Result, Target};

impl Instance {
    /// Whether this instance can run the problem, and if not, why not.
    pub fn supports<A: Element, B: Element, C: Element>(&self, problem: &Problem<A, B, C>) -> Result<()> {
        let (canonical, transposed) = problem.describe()?.in_form(self.0.tiling.is_prepared).canonical();
        let aside =
            if transposed { " (C's columns are contiguous, so A and B are transposed and trade places)" } else { "" };
        let refusal = fit::copies(self.0, &canonical, &Side::both(&canonical)).err();
        refusal.map_or(Ok(()), |why| Err(Error::Unsupported(why.explain(self.0, &canonical) + aside)))
    }
}

/// How `device` runs a canonical problem whose C is not empty: on the `only` instance, or else on the tuned winner, or
/// else on the best that was built.
pub(super) fn decide(device: &DeviceInfo, problem: &Description, only: Option<&'static Instance>) -> Result<Choice> {
    let (target, available) = (device.target, instance::available(device.target));
    let among = |problem: &Description, instances: &[&'static Instance]| {
        choose(problem, target, device.compute_units, instances.iter().copied())
    };
    let tuned = || {
        let winner = tuning::lookup(device, || problem.tuning_key())?;
        let split_k = problem.split_k.or(winner.split_k.filter(|_| !problem.batch_invariant));
        among(&Description { split_k, ..*problem }, &[instance_named(target, &winner.kernel)?])
    };
    let choice = match only {
        Some(instance) if available.iter().any(|&built| std::ptr::eq(built, instance)) => among(problem, &[instance]),
        Some(other) => {
            return Err(Error::Unsupported(format!("{} is not one of the instances for {target}", other.name())));
        }
        None => tuned().or_else(|| among(problem, available)),
    };
    choice.ok_or_else(|| nothing_fits(problem, target))
}

/// The best of `instances`. `None` if none takes the problem.
pub(super) fn choose(
    problem: &Description,
    target: Target,
    compute_units: u32,
    mut instances: impl DoubleEndedIterator<Item = &'static Instance>,
) -> Option<Choice> {
    const FEW_ROWS: usize = 64;
    let invariance = Invariance::of(problem, target, compute_units);
    let problem = &Description { split_k: invariance.as_ref().map(|it| it.parts).or(problem.split_k), ..*problem };
    let question = Question { is_strict: invariance.is_some(), ..Question::new(problem, target, compute_units) };
    let (mut cheapest, is_allowed) =
        (Cheapest::new(), |it: &Instance| invariance.as_ref().is_none_or(|only| only.allows(it.0)));
    // The tiled family's list runs from large tiles to small. From the likelier end, bounds dismiss most of the rest.
    let backwards = !target.facts().has_copy_engine && problem.m <= FEW_ROWS;
    while let Some(instance) = if backwards { instances.next_back() } else { instances.next() } {
        let Ok(copies) = fit::copies(instance.0, problem, &question.sides) else { continue };
        match instance.0.launcher {
            _ if !is_allowed(instance) => {}
            Launcher::Batches(_) => tiled::offer(&question, instance, &copies, &mut cheapest),
            Launcher::Tensors(_) => hopper::offer(&question, instance, &copies, &mut cheapest),
        }
    }
    cheapest.best
}

/// The error for a problem that no instance takes.
fn nothing_fits(problem: &Description, target: Target) -> Error {
    Error::Unsupported(if instance::available(target).is_empty() {
        format!("this program has no GEMM kernels for {target}: build it with WAVETILE_ARCH={target}, or `all`")
    } else if problem.k > problem.longest_sum() {
        format!(
            "sums of over {} integers go through partial sums, and these would take over 4 GiB",
            problem.longest_sum()
        )
    } else if problem.batch_invariant {
        "this batch-invariant problem needs a kernel that sums as the planner's do, and no copy of over 8 GiB".into()
    } else if problem.prepared_b && !Side::both(problem)[0].has_vectors(problem.k, true) {
        "with a prepared B, this A needs a copy of over 8 GiB, or with rows of 4 MiB: make it row-major and aligned"
            .into()
    } else {
        let Description { a_type, b_type, .. } = problem;
        format!(
            "none of this program's kernels for {target} takes this {a_type} by {b_type} problem: build it without WAVETILE_KERNELS"
        )
    })
}
