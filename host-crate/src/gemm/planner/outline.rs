//! The planner's choice for a device that need not be present, in figures and words.

use std::time::{Duration, Instant};

use super::choice::{Choice, Limit};
use super::{Instance, choose, instance, nothing_fits};
use crate::gemm::problem::{Description, Problem};
use crate::{Result, Target};

/// What `wavetile plan` shows. M and N are the caller's, even where the kernel runs the transposed problem.
pub(crate) struct Outline {
    pub kernel: &'static str,
    pub tile: [u32; 3],
    pub tiles: u64,
    pub split_tiles: u64,
    pub split_k: u32,
    pub workgroups: u64,
    pub fill: f32,
    pub reason: String,
    /// The least of a few timings of the planner itself.
    pub planning: Duration,
}

/// Chooses among all of `target`'s instances, built or not. `None` if C is empty.
///
/// It times the planner again for as long as the least time is above `brief`, up to 20 times.
pub(crate) fn outline(
    problem: &Problem,
    target: Target,
    compute_units: u32,
    brief: Duration,
) -> Result<Option<Outline>> {
    let (canonical, transposed) = problem.describe()?.on(target).effective().canonical();
    outline_among((canonical, transposed), instance::known(target), target, compute_units, brief)
}

/// As [`outline`] for a canonical problem, which may be the caller's `transposed`, and for these `instances`.
pub(in crate::gemm) fn outline_among(
    (canonical, transposed): (Description, bool),
    instances: &'static [Instance],
    target: Target,
    compute_units: u32,
    brief: Duration,
) -> Result<Option<Outline>> {
    if canonical.is_empty() {
        return Ok(None);
    }
    let timed = || {
        let start = Instant::now();
        let choice = choose(std::hint::black_box(&canonical), target, compute_units, instances.iter());
        (start.elapsed(), choice)
    };
    let (first, choice) = timed();
    let planning = (1..20).fold(first, |least, _| if least > brief { least.min(timed().0) } else { least });
    let choice = choice.ok_or_else(|| nothing_fits(&canonical, target))?;
    let [m, n, k] = choice.tile();
    Ok(Some(Outline {
        kernel: choice.instance.0.name,
        tile: if transposed { [n, m, k] } else { [m, n, k] },
        tiles: choice.tiles,
        split_tiles: choice.tiles - choice.split.whole,
        split_k: choice.split.parts,
        workgroups: choice.workgroups(choice.split.items(choice.tiles)),
        fill: choice.estimate.fill,
        reason: reason(&choice, transposed, compute_units),
        planning,
    }))
}

fn reason(choice: &Choice, transposed: bool, compute_units: u32) -> String {
    let limit = match choice.estimate.limit {
        Limit::Arithmetic => "bound by the CUs",
        Limit::Memory => "bound by memory",
        Limit::Latency => "bound by latency",
    };
    let (tiles, parts) = (choice.tiles, choice.split.parts);
    let dealing = match choice.split.whole {
        _ if parts == 1 => format!("{tiles} whole tiles on {compute_units} CUs"),
        0 => format!("{tiles} tiles on {compute_units} CUs, so K goes in {parts} parts"),
        whole => format!("{tiles} tiles leave {} for the last round, so their K goes in {parts} parts", tiles - whole),
    };
    let names = if transposed { ["B", "A"] } else { ["A", "B"] };
    let copies = names
        .into_iter()
        .zip(choice.copies)
        .filter_map(|(name, copy)| copy.map(|_| format!("; {name} is packed first")));
    format!("{limit}; {dealing}{}", copies.collect::<String>())
}
