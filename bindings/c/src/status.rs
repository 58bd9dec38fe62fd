//! Errors and panics as codes and messages.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use wavetile::Error;

/// How a call ended. After a failure, `wavetile_last_error` says why.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    /// The call did what was asked.
    Success = 0,
    /// The request is wrong on every device. Nothing was launched or written.
    InvalidArgument = 1,
    /// The workspace is null or too short. Nothing was launched or written.
    WorkspaceTooSmall = 2,
    /// The request is sound, but this device or this build has no way to run it.
    Unsupported = 3,
    /// The device, or its driver, is not there.
    DeviceUnavailable = 4,
    /// An allocation failed.
    OutOfMemory = 5,
    /// The driver returned an error, or a kernel faulted on the emulator.
    DeviceError = 6,
    /// A fault in the library itself.
    InternalError = 7,
}

pub struct Failure(pub Status, pub String);

pub type Result<T = ()> = std::result::Result<T, Failure>;

pub fn invalid(message: String) -> Failure {
    Failure(Status::InvalidArgument, message)
}

pub fn null(name: &str) -> Failure {
    invalid(format!("{name} is null"))
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        let status = match error {
            Error::InvalidArgument(_) => Status::InvalidArgument,
            Error::Unsupported(_) => Status::Unsupported,
            Error::DeviceUnavailable(_) => Status::DeviceUnavailable,
            Error::OutOfMemory { .. } => Status::OutOfMemory,
            _ => Status::DeviceError,
        };
        Failure(status, error.to_string())
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs the body of an exported function. No panic leaves it.
pub fn guarded(body: impl FnOnce() -> Result) -> Status {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let words = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Failure(Status::InternalError, format!("internal error: {}", words.unwrap_or("a panic"))))
    });
    let Err(Failure(status, message)) = outcome else { return Status::Success };
    // A thread that is ending may have lost its storage.
    let _ = LAST_ERROR.try_with(|last| last.replace(CString::new(message.replace('\0', " ")).unwrap_or_default()));
    status
}

/// Why this thread's latest failed call failed, or "" if none has. The text lasts until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn wavetile_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        assert_eq!(guarded(|| panic!("index {}\0", 7)), Status::InternalError);
        assert_eq!(LAST_ERROR.take(), c"internal error: index 7 ".to_owned());
    }
}
