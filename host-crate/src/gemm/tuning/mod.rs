//! Measured choices, which take the place of the planner's for the problems that were measured.

pub(crate) mod file;
mod measure;

use std::path::PathBuf;
use std::sync::{LazyLock, PoisonError, RwLock};

use super::{Description, Instance, Problem, Scale, Strides, instance};
use crate::{Device, DeviceInfo, Element, Error, Result, Target};
use file::{Table, Winner};
pub use measure::Timing;

/// The file as it was when this process first planned, with what the process has tuned since.
static LOADED: LazyLock<RwLock<(Table, Option<String>)>> = LazyLock::new(|| RwLock::new(load()));

fn load() -> (Table, Option<String>) {
    let Some(path) = tuning_path() else { return Default::default() };
    let (mut table, path) = match file::read(&path) {
        Ok(table) => (table, path.display()),
        Err(why) => return (Table::new(), Some(format!("ignoring the tuning file {}: {why}", path.display()))),
    };
    let entries = table.len();
    table.retain(|key, winner| {
        let target = key.split(' ').next().and_then(Target::from_name);
        // This build cannot judge the entries of a chip that it has no kernels for.
        target.is_some_and(|target| instance::available(target).is_empty() || find(target, winner).is_some())
    });
    let stale = entries - table.len();
    (table, (stale > 0).then(|| format!("ignoring {stale} stale entries of {path}: this build lacks their kernels")))
}

fn find(target: Target, winner: &Winner) -> Option<&'static Instance> {
    instance::available(target).iter().copied().find(|instance| instance.name() == winner.instance)
}

/// Where [`tune`] saves and [`Plan::new`](super::Plan::new) looks: `WAVETILE_TUNING`, or else `wavetile/tuning.txt`
/// in the user's cache folder. `None` if that variable is `off` or there is no such folder.
pub fn tuning_path() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(path) = variable("WAVETILE_TUNING") {
        return (path.as_os_str() != "off").then_some(path);
    }
    Some(variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?.join("wavetile/tuning.txt"))
}

/// Why the tuning file, or part of it, is being ignored. A program should show this once.
pub fn tuning_warning() -> Option<String> {
    LOADED.read().unwrap_or_else(PoisonError::into_inner).1.clone()
}

/// Times every instance that supports the problem, each with a few splits unless the problem sets one, and gives the
/// times, fastest first. It saves the winner at [`tuning_path`], and later plans for the same problem, chip and CU
/// count use it. The emulator is refused.
///
/// ```no_run
/// use wavetile::gemm::{Plan, Problem, tune};
///
/// let (device, problem) = (wavetile::Device::open("hip:0")?, Problem::<wavetile::f16>::new(16, 1152, 5120));
/// let timings = tune(&device, &problem)?;
/// assert_eq!(Plan::new(&device, &problem)?.kernel_name(), timings[0].instance.name());
/// # Ok::<(), wavetile::Error>(())
/// ```
pub fn tune<A: Element, B: Element, C: Element>(device: &Device, problem: &Problem<A, B, C>) -> Result<Vec<Timing>> {
    if device.info().is_emulated() {
        return Err(Error::Unsupported("tuning needs a real GPU: the emulator's times say nothing of one".into()));
    }
    let key = key(device.info(), &problem.describe()?.canonical().0);
    let timings = measure::every_candidate(device, &problem.untyped())?;
    if let Some(fastest) = timings.first() {
        let winner = Winner { instance: fastest.instance.name().to_owned(), split_k: fastest.requested_split };
        LOADED.write().unwrap_or_else(PoisonError::into_inner).0.insert(key.clone(), winner.clone());
        if let Some(path) = tuning_path() {
            file::update(&path, key, winner).map_err(|cause| Error::Io { path, cause })?;
        }
    }
    Ok(timings)
}

/// The instance and the split to ask the planner for, if this problem has been tuned.
pub(super) fn lookup(device: &DeviceInfo, canonical: &Description) -> Option<(&'static Instance, Option<u32>)> {
    let table = &LOADED.read().unwrap_or_else(PoisonError::into_inner).0;
    if table.is_empty() {
        return None;
    }
    let winner = table.get(&key(device, canonical))?;
    Some((find(device.target, winner)?, canonical.split_k.or(winner.split_k)))
}

/// All that can change which kernel is fastest, in one line.
fn key(device: &DeviceInfo, problem: &Description) -> String {
    let Description { batch, m, n, k, a_type, b_type, c_type, .. } = *problem;
    let mut key = format!("{} {} {batch}x{m}x{n}x{k} {a_type},{b_type},{c_type}", device.target, device.compute_units);
    let (scale_a, scale_b) = (problem.scale_a.map(Scale::strides), problem.scale_b.map(Scale::strides));
    let (a, b, c) = (Some(problem.a), Some(problem.b), Some(problem.c));
    for (name, strides) in [("a", a), ("b", b), ("c", c), ("bias", problem.bias), ("sa", scale_a), ("sb", scale_b)] {
        key.extend(strides.map(|Strides { row, col, batch }| format!(" {name}:{row},{col},{batch}")));
    }
    let flags = [
        (problem.alpha != 1.0, " alpha"),
        (problem.beta != 0.0, " beta"),
        (problem.unaligned_a, " unaligned-a"),
        (problem.unaligned_b, " unaligned-b"),
    ];
    key.extend(flags.into_iter().filter(|flag| flag.0).map(|flag| flag.1));
    key.extend((problem.activation != Default::default()).then(|| format!(" {:?}", problem.activation)));
    key.extend(problem.split_k.map(|parts| format!(" split:{parts}")));
    key
}
