//! Running workers until every step has an outcome.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use super::report::{Kind, Report, Status, Step};
use super::worker::FIRST_STEP;
use crate::cli::progress::Progress;
use crate::cli::{Failure, Outcome};

struct Worker {
    process: Child,
    lines: Receiver<String>,
    /// Its standard error, where a driver says why it aborts.
    log: NamedTempFile,
}

/// Why a worker gave no answer.
struct Silence {
    /// `None` if it still runs.
    exit: Option<ExitStatus>,
    last_words: String,
}

impl Worker {
    /// Runs this process's own command line again, which is the only one known to lead here: it may be Python's.
    fn start(first_step: usize) -> io::Result<Worker> {
        let (mut args, log) = (std::env::args_os(), NamedTempFile::new()?);
        let mut command = Command::new(std::env::current_exe()?);
        command.arg0(args.next().unwrap_or_default()).args(args).env(FIRST_STEP, first_step.to_string());
        // Reports from different machines should time the same kernels.
        command.env("WAVETILE_TUNING", "off").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log.reopen()?);
        let (mut process, (sender, lines)) = (command.spawn()?, mpsc::channel());
        let output = BufReader::new(process.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?).split(b'\n');
        let mut output = output.map_while(Result::ok).map(|line| String::from_utf8_lossy(&line).into_owned());
        std::thread::spawn(move || output.try_for_each(|line| sender.send(line)));
        Ok(Worker { process, lines, log })
    }

    /// Its next message. Lines that a driver prints are passed over.
    fn next<T: DeserializeOwned>(&mut self, timeout: Duration) -> Result<T, Silence> {
        let deadline = Instant::now() + timeout;
        let exit = loop {
            match self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) => match serde_json::from_str(&line) {
                    Ok(message) => return Ok(message),
                    Err(_) => continue,
                },
                Err(RecvTimeoutError::Timeout) => break None,
                Err(RecvTimeoutError::Disconnected) => break self.wait(Duration::from_secs(5)),
            }
        };
        let log = std::fs::read(self.log.path()).unwrap_or_default();
        let last_words = String::from_utf8_lossy(&log[log.len().saturating_sub(1000)..]).trim().to_owned();
        Err(Silence { exit, last_words })
    }

    /// A process that is stuck in a driver may never end.
    fn wait(&mut self, longest: Duration) -> Option<ExitStatus> {
        let deadline = Instant::now() + longest;
        while self.process.try_wait().is_ok_and(|exit| exit.is_none()) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        self.process.try_wait().ok()?
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        self.wait(Duration::from_secs(5));
    }
}

impl Silence {
    fn explain(&self, timeout: Duration) -> String {
        let what = match self.exit {
            Some(exit) => format!("its process ended ({exit})"),
            None => format!("it gave no result in {} s", timeout.as_secs()),
        };
        if self.last_words.is_empty() { what } else { format!("{what}: {}", self.last_words) }
    }
}

/// A worker that has opened the device, and its list of steps.
fn open(first_step: usize, timeout: Duration) -> Outcome<(Worker, Report)> {
    let mut worker = Worker::start(first_step).map_err(|why| Failure::run(format!("cannot start a process: {why}")))?;
    match worker.next(timeout) {
        Ok(report) => Ok((worker, report)),
        Err(silence) => {
            Err(match (silence.exit.and_then(|exit| exit.code()), silence.last_words.rsplit_once("error: ")) {
                (Some(2), Some((_, why))) => Failure::usage(why),
                (Some(1), Some((_, why))) => Failure::run(why),
                _ => Failure::run(format!("cannot open the device: {}", silence.explain(timeout))),
            })
        }
    }
}

pub fn run(timeout: Duration) -> Outcome<Report> {
    if !std::env::args_os().any(|argument| argument == "selftest") {
        return Err(Failure::usage("selftest starts its program again, so it must be on that program's command line"));
    }
    let (start, progress) = (Instant::now(), Progress::default());
    let (worker, mut report) = open(0, timeout)?;
    let (mut worker, count) = (Some(worker), report.steps.len());
    for index in 0..count {
        let _task = progress.task(format!("[{}/{count}] {}", index + 1, report.steps[index].name));
        let reopen = || {
            let (worker, again) = open(index, timeout)?;
            // A GPU that has been lost would otherwise pass the rest on the emulator.
            if again.device.id == report.device.id { Ok(worker) } else { Err(Failure::run("the GPU has gone")) }
        };
        let mut current = match worker.take().map_or_else(reopen, Ok) {
            Ok(current) => current,
            Err(why) => {
                report.notes.push(format!("the last {} steps did not run: {why}", count - index));
                break;
            }
        };
        let step = &mut report.steps[index];
        // A laptop takes a second for each of the largest product's launches.
        let timeout = if step.kind == Kind::Time { 10 * timeout } else { timeout };
        match current.next::<Step>(timeout) {
            Ok(outcome) => *step = outcome,
            Err(silence) => {
                step.status = if silence.exit.is_some() { Status::Failed } else { Status::Hung };
                step.error = Some(silence.explain(timeout));
            }
        }
        worker = Some(current).filter(|_| !matches!(step.status, Status::Failed | Status::Hung));
    }
    Ok(Report { seconds: start.elapsed().as_secs_f64(), ..report })
}
