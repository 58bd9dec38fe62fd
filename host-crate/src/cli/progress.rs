//! A sign of life on standard error: one line that a terminal rewrites, or a line now and then in a log.

use std::io::{IsTerminal, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::note;
use crate::device::lock;

#[derive(Default)]
pub struct Progress(Mutex<State>);

#[derive(Default)]
struct State {
    task: String,
    due: Option<Instant>,
    on_screen: bool,
}

/// Clears the line when it is dropped.
pub struct Task<'a>(&'a Progress);

impl Progress {
    /// Names what is being done, for as long as the result lives.
    #[must_use]
    pub fn task(&self, task: impl Into<String>) -> Task<'_> {
        let mut state = lock(&self.0);
        state.task = task.into();
        state.show("");
        Task(self)
    }

    pub fn workgroups(&self, done: u64, total: u64) {
        lock(&self.0).show(format_args!(": {done} of {total} workgroups emulated"));
    }
}

impl State {
    fn show(&mut self, detail: impl std::fmt::Display) {
        let now = Instant::now();
        if now < *self.due.get_or_insert(now + Duration::from_millis(300)) {
            return;
        }
        self.on_screen = std::io::stderr().is_terminal();
        self.due = Some(now + Duration::from_millis(if self.on_screen { 100 } else { 3000 }));
        if self.on_screen {
            let _ = write!(std::io::stderr(), "\r\x1b[K{:.40}{detail}", self.task);
        } else {
            note!("{}{detail}", self.task);
        }
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        if std::mem::take(&mut lock(&self.0.0).on_screen) {
            let _ = write!(std::io::stderr(), "\r\x1b[K");
        }
    }
}
