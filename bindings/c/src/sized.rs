//! Structures that start with their size, and grow at their end.

use std::mem::MaybeUninit;

use crate::status::{Failure, Result, Status, invalid, null};

/// A copy of the `wavetile_NAME` of a program with any version's header. `first_size` is its size when it was released.
///
/// # Safety
/// `T` starts with a `usize`, and any bits are a valid one. `given` is null, or has as many bytes as that member says.
pub unsafe fn read<T>(given: *const T, name: &str, first_size: usize) -> Result<T> {
    // SAFETY: the caller's promise.
    let size = *unsafe { given.cast::<usize>().as_ref() }.ok_or_else(|| null(name))?;
    // The upper limit keeps a size that was never set from sending us through memory.
    if !(first_size..=1024).contains(&size) {
        return Err(invalid(format!("{name}.size is {size}, but sizeof(wavetile_{name}) is {}", size_of::<T>())));
    }
    let (known, mut copy) = (size.min(size_of::<T>()), MaybeUninit::<T>::zeroed());
    // SAFETY: both ranges lie within its `size` bytes, and any bits are a valid `T`.
    let (copy, newer) = unsafe {
        given.cast::<u8>().copy_to_nonoverlapping(copy.as_mut_ptr().cast(), known);
        (copy.assume_init(), std::slice::from_raw_parts(given.cast::<u8>().add(known), size - known))
    };
    if newer.iter().any(|&byte| byte != 0) {
        return Err(Failure(Status::Unsupported, format!("{name} sets a member that is newer than this library")));
    }
    Ok(copy)
}
