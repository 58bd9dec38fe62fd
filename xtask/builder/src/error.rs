//! What can go wrong in a build.

use std::fmt;
use std::path::{Path, PathBuf};

/// The result of a step of the build.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why kernels could not be built.
#[non_exhaustive]
pub enum Error {
    /// A setting has a value that makes no sense.
    Setting(String),
    /// Part of the toolchain is missing or broken. The text says what to run.
    Toolchain(String),
    /// Cargo or rustc refused the crate.
    Rust {
        /// The GPU that it was compiled for.
        arch: &'static str,
        /// What they said.
        messages: String,
    },
    /// The crate compiled, but some of its kernels cannot run on a GPU.
    Kernels {
        /// The GPU.
        arch: &'static str,
        /// Each kernel's symbol, and what is wrong with it.
        failures: Vec<(String, String)>,
    },
    /// A file could not be read or written.
    Io {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        source: std::io::Error,
    },
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setting(message) | Self::Toolchain(message) => f.write_str(message),
            Self::Rust { arch, messages } => {
                write!(f, "the kernels do not compile for {arch}:\n{}", messages.trim_end())
            }
            Self::Kernels { arch, failures } => {
                let lines: Vec<_> =
                    failures.iter().map(|(name, why)| format!("kernel `{name}` for {arch}: {why}")).collect();
                f.write_str(&lines.join("\n"))
            }
            Self::Io { path, source } => write!(f, "{}: {source}", path.display()),
        }
    }
}

/// As `Display`, because this is what a build script's `main` shows when it returns the error.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
