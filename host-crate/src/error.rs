//! The library's one error type.

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is wrong on every device. Nothing was launched or written.
    #[error("{0}")]
    InvalidArgument(String),
    /// The request is sound, but this device or this build has no way to run it.
    #[error("{0}")]
    Unsupported(String),
    /// The device that was asked for, or its driver, is not there.
    #[error("{0}")]
    DeviceUnavailable(String),
    /// An allocation failed.
    #[error("out of memory on {device}: cannot allocate {bytes} bytes")]
    OutOfMemory {
        /// The device's [id](crate::DeviceInfo::id), or `the host`.
        device: String,
        /// The size asked for.
        bytes: u64,
    },
    /// HIP or CUDA returned an error.
    #[error("{call} failed with error {code}: {message}")]
    Driver {
        /// The driver function.
        call: &'static str,
        /// The driver's own code.
        code: i32,
        /// The driver's own words.
        message: String,
    },
    /// A code object is malformed, or a kernel faulted or failed a check on the emulator.
    #[error(transparent)]
    Emulator(#[from] wavetile_emulator::Error),
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: std::path::PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
}

/// Returns [`Error::InvalidArgument`] with a formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::InvalidArgument(format!($($message)+)));
        }
    };
}
pub(crate) use require;
