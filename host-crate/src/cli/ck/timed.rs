//! Timing and concluding a run, as all of Composable Kernel's programs do.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::cli::output::Output;
use crate::cli::progress::Progress;
use crate::cli::text::six_digits;
use crate::cli::{Failure, Outcome, say};
use crate::gemm::reference::Checker;
use crate::harness::{Job, Judge, Work, timing};
use crate::operator::{Planned, Sequence};
use crate::{Device, Stream};

#[derive(clap::Args)]
pub struct Launches {
    /// Launches before timing [default: as in Composable Kernel, and 0 on the emulator]
    #[arg(long, value_name = "COUNT")]
    warmup: Option<u32>,
    /// Launches whose mean time is reported [default: as in Composable Kernel, and 1 on the emulator]
    #[arg(long, value_name = "COUNT")]
    repeat: Option<u32>,
}

impl Launches {
    /// It takes what a GPU does where no flag says otherwise.
    pub fn clock(&self, [warmup, repeat]: [u32; 2]) -> Clock {
        Clock {
            warmup: [warmup, 0].map(|usual| self.warmup.unwrap_or(usual)),
            repeat: [repeat, 1].map(|usual| self.repeat.unwrap_or(usual)),
            is_the_hosts: false,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Clock {
    /// These two apply to a GPU and to the emulator, in that order.
    pub warmup: [u32; 2],
    pub repeat: [u32; 2],
    pub is_the_hosts: bool,
}

#[derive(clap::Args)]
pub struct JsonArgs {
    /// 1 writes the result to the JSON file
    #[arg(long, value_name = "0|1", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    #[arg(num_args = 0..=1, default_missing_value = "1")]
    json: Option<bool>,
    /// The JSON file [default: as in Composable Kernel]
    #[arg(long, value_name = "FILE")]
    jsonfile: Option<PathBuf>,
}

impl JsonArgs {
    pub fn open(&self, usual: &str) -> Outcome<Option<Output>> {
        let path = self.jsonfile.as_deref().unwrap_or(Path::new(usual));
        (self.json == Some(true)).then(|| Output::new(path)).transpose()
    }
}

/// Something that has been launched and timed.
pub struct Timed {
    pub device: Device,
    pub work: Work,
    /// The mean of the repeats.
    pub milliseconds: f64,
    /// The launches before the clock started, and those that it timed.
    pub launches: [u32; 2],
    /// Who checked it, and what each found wrong.
    pub checks: Vec<(Checker, Option<String>)>,
}

impl Clock {
    /// `launch` takes the launch's number. Nothing is checked yet.
    pub fn time(
        self,
        (stream, progress): (&Stream, &Progress),
        work: Work,
        launch: impl Fn(usize) -> crate::Result<()>,
    ) -> Outcome<Timed> {
        let (_running, device, count) = (progress.task("running"), stream.device().clone(), std::cell::Cell::new(0));
        let [warmup, repeat] = [self.warmup, self.repeat].map(|it| it[usize::from(device.info().is_emulated())]);
        let launch = || launch(count.replace(count.get() + 1));
        (0..warmup).try_for_each(|_| launch())?;
        if self.is_the_hosts {
            stream.synchronize()?;
        }
        let milliseconds = 1e3 * timing::mean(stream, repeat.max(1), launch)?[usize::from(self.is_the_hosts)];
        Ok(Timed { device, work, milliseconds, launches: [warmup, repeat.max(1)], checks: Vec::new() })
    }

    /// Times a plan on a job's copies in turn, and has any `judge` check it on the CPU.
    pub fn run<const N: usize>(
        self,
        (job, plan): (&Job<N>, &Planned<impl Sequence<N>, N>),
        work: Work,
        judge: Option<&dyn Judge<N>>,
        progress: &Progress,
    ) -> Outcome<Timed> {
        let mut timed = self.time((&job.stream, progress), work, |copy| job.launch(plan, copy))?;
        if let Some(judge) = judge {
            let _verifying = progress.task("verifying");
            timed.checks.push((Checker::Cpu, job.verify(judge, 0, None)?.fault()));
        }
        Ok(timed)
    }
}

impl Timed {
    /// TFLOP/s and GB/s.
    pub fn rates(&self) -> [f64; 2] {
        self.work.rates(self.milliseconds / 1e3)
    }

    /// `T ms, F TFlops, G GB/s`.
    pub fn speed(&self) -> String {
        let [tflops, gbytes] = self.rates().map(six_digits);
        format!("{} ms, {tflops} TFlops, {gbytes} GB/s", six_digits(self.milliseconds))
    }

    pub fn emulation_mark(&self) -> &'static str {
        if self.device.info().is_emulated() { " (emulated: the time is the CPU's, not a GPU's)" } else { "" }
    }

    fn fault(&self) -> Option<&String> {
        self.checks.iter().find_map(|(_, fault)| fault.as_ref())
    }

    /// `None` if it was not checked.
    pub fn is_correct(&self) -> Option<bool> {
        (!self.checks.is_empty()).then(|| self.fault().is_none())
    }

    /// Prints a line for each check. Scripts match them, and Composable Kernel's programs differ in the GPU's `gap`.
    pub fn print_verdicts(&self, gap: &str) -> Outcome {
        self.checks.iter().try_for_each(|(checker, fault)| {
            let verdict = if fault.is_none() { "correct" } else { "fail" };
            match checker {
                Checker::Cpu => say!("The CPU verification result is:{verdict}"),
                _ => say!("The GPU verification result is:{gap}{verdict}"),
            }
        })
    }

    pub fn print_profiles(&self) -> Outcome {
        crate::cli::profile::describe_launches(&self.device).map_or(Ok(()), |profiles| say!("{profiles}"))
    }

    /// Writes any `json`, which has the program's own `keys` and those that all have. It fails if the result is wrong.
    pub fn conclude(&self, json: Option<Output>, mut keys: Value) -> Outcome {
        let ([tflops, gbytes], device) = (self.rates(), self.device.info());
        let verification = self.is_correct().map_or("unchecked", |is_correct| if is_correct { "pass" } else { "fail" });
        let perf = json!([{ "time": self.milliseconds, "tflops": tflops, "gbytes": gbytes }]);
        for (key, value) in [
            ("verification", verification.into()),
            ("perf", perf),
            ("format_version", 1.into()),
            ("device", device.id.as_str().into()),
            ("emulated", device.is_emulated().into()),
        ] {
            if keys[key].is_null() {
                keys[key] = value;
            }
        }
        json.map_or(Ok(()), |json| json.write(|sink| writeln!(sink, "{keys:#}")))?;
        self.fault().map_or(Ok(()), |fault| Err(Failure::run(fault)))
    }
}
