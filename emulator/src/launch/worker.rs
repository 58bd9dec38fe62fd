//! Shares a launch's workgroups among host threads.

use super::{Dispatch, Options, Report};
use crate::exec::{GlobalMemory, Machine, Unobserved, Wave};
use crate::{Finding, Memory, Site};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread;

/// LDS and scratch start as this, a NaN in most formats, so that a kernel that relies on them fails without the check too.
pub(crate) const GARBAGE: u8 = 0xff;

static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

pub(super) fn run(memory: &Memory, dispatch: &Dispatch, options: &Options) -> Result<Report, Vec<Finding>> {
    let workgroups = dispatch.workgroups();
    let (next, finished, instructions) = (AtomicU64::new(0), AtomicU64::new(0), AtomicU64::new(0));
    let faults = Mutex::new(Vec::new());
    let work = || {
        let global = GlobalMemory::new(memory, &dispatch.regions, false);
        let mut machine = Machine::new(dispatch.program, global, dispatch.lds_bytes);
        let mut waves: Vec<_> = (0..dispatch.waves()).map(|number| Wave::new(number, dispatch.scratch_bytes)).collect();
        while let Some(workgroup) = Some(next.fetch_add(1, Relaxed)).filter(|&number| number < workgroups) {
            machine.lds.fill(GARBAGE);
            waves.iter_mut().for_each(|wave| dispatch.start(wave, workgroup));
            if let Err((fault, wave, step)) = machine.run(&mut waves, options.instruction_limit, &mut Unobserved) {
                next.store(workgroups, Relaxed);
                let site = Site {
                    workgroup: Some(dispatch.position(workgroup)),
                    wave: Some(wave as u32),
                    lane: fault.lane.map(|lane| lane as u32),
                    ..dispatch.program.site("reached", step)
                };
                let finding = Finding {
                    kind: fault.kind,
                    space: fault.place.map(|p| p.0),
                    address: fault.place.map(|p| p.1),
                    message: fault.message,
                    sites: vec![site],
                };
                faults.lock().unwrap_or_else(PoisonError::into_inner).push((workgroup, finding));
                return;
            }
            instructions.fetch_add(machine.instructions, Relaxed);
            if let Some(progress) = &options.progress {
                progress(finished.fetch_add(1, Relaxed) + 1, workgroups);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 1..workgroups.min(if options.threads == 0 { *CORES } else { options.threads } as u64) {
            // If the host has no more threads, those that there are do the work.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    match faults.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().min_by_key(|fault| fault.0) {
        Some((_, finding)) => Err(vec![finding]),
        None => Ok(Report { workgroups, instructions: instructions.into_inner() }),
    }
}
