//! The crate's error type.

use crate::Finding;

/// The result of a call into the emulator.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call into the emulator failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes are not a code object that the emulator can load.
    #[error("bad code object: {0}")]
    BadCodeObject(String),
    /// The code object has no kernel of that name.
    #[error("no kernel is named {name:?}; the code object has: {}", available.join(", "))]
    NoSuchKernel {
        /// The name that was asked for.
        name: String,
        /// The names of the kernels that are there.
        available: Vec<String>,
    },
    /// The host could not reserve that much memory.
    #[error("cannot allocate {bytes} bytes of emulated memory")]
    OutOfMemory {
        /// The size that was asked for.
        bytes: u64,
    },
    /// A range given by the host does not lie within one allocation.
    #[error("{bytes} bytes at {address:#x} do not lie within an allocation")]
    BadAddress {
        /// The start of the range.
        address: u64,
        /// Its length.
        bytes: u64,
    },
    /// The grid, block, LDS size or arguments do not suit the kernel. Nothing ran.
    #[error("cannot launch {kernel}: {reason}")]
    BadLaunch {
        /// The kernel's name.
        kernel: String,
        /// What is wrong.
        reason: String,
    },
    /// The kernel ran and went wrong, or failed the check. Memory holds whatever it had written.
    #[error("kernel {kernel}: {}", findings.iter().map(Finding::to_string).collect::<Vec<_>>().join("\n"))]
    Fault {
        /// The kernel's name.
        kernel: String,
        /// What was found: at least one thing.
        findings: Vec<Finding>,
    },
}
