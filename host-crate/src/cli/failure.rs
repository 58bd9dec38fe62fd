//! How a command fails, and how it prints.

use std::fmt::{self, Display};
use std::io::{self, Write};

/// What a command, or a step of one, comes to.
pub type Outcome<T = ()> = Result<T, Failure>;

/// A message for the user, with the exit code that goes with it.
#[derive(Debug)]
pub struct Failure {
    pub code: u8,
    message: String,
}

impl Failure {
    /// The flags or the files that they name are at fault.
    pub fn usage(message: impl Display) -> Failure {
        Failure { code: 2, message: message.to_string() }
    }

    /// The request made sense, but the run failed or its result is wrong.
    pub fn run(message: impl Display) -> Failure {
        Failure { code: 1, message: message.to_string() }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<crate::Error> for Failure {
    fn from(error: crate::Error) -> Failure {
        if matches!(error, crate::Error::InvalidArgument(_)) { Failure::usage(error) } else { Failure::run(error) }
    }
}

/// A reader such as `head` may leave early; the command still owes its files and its exit code.
pub fn print_line(line: fmt::Arguments<'_>) -> Outcome {
    match writeln!(io::stdout().lock(), "{line}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::run(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// `println!` that returns an [`Outcome`] rather than panic.
macro_rules! say {
    ($($line:tt)*) => { $crate::cli::failure::print_line(format_args!($($line)*)) };
}

/// `eprintln!` that does not panic.
macro_rules! note {
    ($($line:tt)*) => {{
        let _ = std::io::Write::write_fmt(&mut std::io::stderr(), format_args!("{}\n", format_args!($($line)*)));
    }};
}

pub(crate) use {note, say};
