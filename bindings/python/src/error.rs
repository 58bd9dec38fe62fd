//! The library's errors as Python's exceptions.

use pyo3::PyErr;
use pyo3::exceptions::{PyMemoryError, PyNotImplementedError, PyOSError, PyRuntimeError, PyTypeError, PyValueError};

pub type Result<T> = std::result::Result<T, Exception>;

/// What `?` makes of either kind of error.
pub struct Exception(PyErr);

pub fn type_error(message: String) -> Exception {
    Exception(PyTypeError::new_err(message))
}

pub fn value_error(message: String) -> Exception {
    Exception(PyValueError::new_err(message))
}

impl From<wavetile::Error> for Exception {
    fn from(error: wavetile::Error) -> Exception {
        let message = error.to_string();
        Exception(match error {
            wavetile::Error::InvalidArgument(_) => PyValueError::new_err(message),
            wavetile::Error::Unsupported(_) => PyNotImplementedError::new_err(message),
            wavetile::Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
            wavetile::Error::Io { .. } => PyOSError::new_err(message),
            _ => PyRuntimeError::new_err(message),
        })
    }
}

impl From<PyErr> for Exception {
    fn from(error: PyErr) -> Exception {
        Exception(error)
    }
}

impl From<Exception> for PyErr {
    fn from(exception: Exception) -> PyErr {
        exception.0
    }
}
