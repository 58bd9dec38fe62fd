//! The clock for a job's launches: plain ones, or a graph of them.

use std::time::Instant;

use wavetile_instances::support;
use wavetile_kernel::launch::PointerMut;
use wavetile_kernel::tile::{Geometry, ViewMut};

use super::Job;
use crate::tuning::turns::{Replay, in_turn};
use crate::{Buffer, Device, Kernel, Kernels, Result, Stream};

/// Queues everything that one problem needs, on one copy of the job's operands.
pub(crate) type Launch<'a, const N: usize> = Box<dyn Fn(&Job<N>, usize) -> Result<()> + 'a>;

/// What a problem takes at the least.
#[derive(Clone, Copy)]
pub(crate) struct Work {
    pub flop: f64,
    pub bytes: f64,
}

impl Work {
    /// TFLOP/s and GB/s.
    pub fn rates(self, seconds: f64) -> [f64; 2] {
        [self.flop / 1e12, self.bytes / 1e9].map(|amount| if seconds > 0.0 { amount / seconds } else { 0.0 })
    }
}

/// The mean seconds of `count` launches in a row: by the device's clock, and by the host's.
pub fn mean(stream: &Stream, count: u32, launch: impl Fn() -> Result<()>) -> Result<[f64; 2]> {
    let (event, instant) = (stream.record()?, Instant::now());
    (0..count).try_for_each(|_| launch())?;
    let on_device = stream.record()?.elapsed_since(&event)?;
    Ok([on_device, instant.elapsed()].map(|time| time.as_secs_f64() / f64::from(count)))
}

/// The seconds of one launch, on the first copy.
pub fn once<const N: usize>(job: &Job<N>, launch: &Launch<'_, N>) -> Result<f64> {
    Ok(mean(&job.stream, 1, || launch(job, 0))?[0])
}

/// A graph that goes through every copy of the operands a whole number of times.
pub fn capture<const N: usize>(job: &Job<N>, launch: &Launch<'_, N>) -> Result<Replay> {
    // The first launch pays for loading code, which a capture may not do.
    once(job, launch)?;
    let launches = Replay::launches_for(once(job, launch)?).next_multiple_of(job.copies());
    Replay::capture(&job.stream, launches, |copy| launch(job, copy))
}

/// A tiny kernel that stands for another library's. It neither overlaps the kernel before it, nor lets the next overlap it.
pub(crate) struct Bystander {
    kernel: Kernel,
    counts: Buffer<u32>,
}

impl Bystander {
    pub const SYMBOL: &str = "bystander";
    const COUNTS: u32 = 32;

    /// `None` on the emulator, whose times mean nothing, and in a build whose `WAVETILE_KERNELS` leaves the kernel out.
    pub fn new(device: &Device) -> Result<Option<Bystander>> {
        let is_wanted =
            !device.info().is_emulated() && Kernels::prebuilt().contains(device.info().target, Self::SYMBOL);
        is_wanted.then(|| Self::load(device)).transpose()
    }

    fn load(device: &Device) -> Result<Bystander> {
        let kernel = Kernels::prebuilt().load(device, Self::SYMBOL)?;
        Ok(Bystander { kernel, counts: device.alloc(Self::COUNTS as usize)? })
    }

    /// Runs the kernel, and says what is wrong with its result.
    pub fn check(device: &Device) -> Result<Option<String>> {
        let bystander = Self::load(device)?;
        bystander.launch(&device.stream()?)?;
        let counts = bystander.counts.to_vec()?;
        Ok(counts.iter().any(|&count| count != 1).then(|| format!("it counted {counts:?}, not ones")))
    }

    fn launch(&self, stream: &Stream) -> Result<()> {
        let counts = PointerMut::new(self.counts.address());
        // SAFETY: the buffer has these elements, only this kernel uses it, and dropping it waits for its work.
        let counts = unsafe { ViewMut::from_raw(counts, Geometry::row_major(1, Self::COUNTS)) };
        stream.launch(&self.kernel, 1, support::bystander(counts))
    }

    /// The seconds that each launch adds to a graph of bystanders, when it follows each. Its `replay` says how many
    /// make a graph long enough.
    pub fn time_apart<'a, const N: usize>(
        &self,
        job: &Job<N>,
        launches: impl Iterator<Item = (&'a Launch<'a, N>, &'a Replay)>,
        rounds: usize,
    ) -> Result<Vec<f64>> {
        /// A bystander doubles a graph's length.
        const MOST: usize = 64;
        let (stream, launches): (_, Vec<_>) = (&job.stream, launches.collect());
        let longest = launches.iter().map(|(_, replay)| replay.launches).max().unwrap_or(1);
        let count = longest.min(MOST).next_multiple_of(job.copies());
        self.launch(stream)?;
        let mut replays = vec![Replay::capture(stream, count, |_| self.launch(stream))?];
        for (launch, _) in launches {
            replays.push(Replay::capture(stream, count, |copy| self.launch(stream).and_then(|()| launch(job, copy)))?);
        }
        let times = in_turn(stream, &replays.iter().collect::<Vec<_>>(), rounds, None)?;
        Ok(times[1..].iter().map(|time| time - times[0]).collect())
    }
}
