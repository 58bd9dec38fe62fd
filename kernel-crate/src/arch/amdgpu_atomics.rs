//! AMD's atomics. LLVM makes a loop of compare-and-swap where a chip lacks one.
//!
//! Each needs `at` to be valid and aligned, in global memory or LDS, and returns what was there.

use super::Atomic;
use crate::DType;

// From amdgpu.ll.
unsafe extern "C" {
    fn __wavetile_atomic_32(at: *mut u8, operation: u32, value: u32) -> u32;
    fn __wavetile_atomic_64(at: *mut u8, operation: u32, value: u64) -> u64;
    fn __wavetile_add_half(at: *mut u8, is_bf16: bool, value: u16) -> u16;
    fn __wavetile_compare_swap_32(at: *mut u8, expected: u32, new: u32) -> u32;
    fn __wavetile_compare_swap_64(at: *mut u8, expected: u64, new: u64) -> u64;
    fn __wavetile_count_to(at: *mut u8, last: u32) -> u32;
    safe fn __wavetile_release();
    safe fn __wavetile_acquire();
}

#[inline]
pub unsafe fn atomic(at: *mut u8, bytes: usize, operation: Atomic, value: u64) -> u64 {
    // SAFETY: the module's contract.
    unsafe {
        match bytes {
            4 => __wavetile_atomic_32(at, operation as u32, value as u32) as u64,
            _ => __wavetile_atomic_64(at, operation as u32, value),
        }
    }
}

/// It swaps the whole word, with its other half as it was.
#[inline]
pub unsafe fn add_half(at: *mut u8, dtype: DType, value: u16) -> u16 {
    // SAFETY: the module's contract. Memory is mapped in pages, so the rest of the word is there too.
    unsafe { __wavetile_add_half(at, dtype.is(DType::Bf16), value) }
}

#[inline]
pub unsafe fn compare_swap(at: *mut u8, bytes: usize, expected: u64, new: u64) -> u64 {
    // SAFETY: the module's contract.
    unsafe {
        match bytes {
            4 => __wavetile_compare_swap_32(at, expected as u32, new as u32) as u64,
            _ => __wavetile_compare_swap_64(at, expected, new),
        }
    }
}

/// Adds 1 to a word, or makes it 0 if it has reached `last`.
#[inline]
pub unsafe fn count_to(at: *mut u8, last: u32) -> u32 {
    // SAFETY: the module's contract.
    unsafe { __wavetile_count_to(at, last) }
}

/// Every thread calls this before the barrier that precedes [`count_to`], to write its stores back from its die's L2.
#[inline]
pub fn release() {
    __wavetile_release();
    if !super::amdgpu::IS_RADEON {
        // LLVM may drop the wait for the write-back if it counts nothing in flight (llvm/llvm-project#178316).
        super::wait_loads(0);
    }
}

/// Every thread calls this after the barrier that follows [`count_to`], to drop what its caches hold.
#[inline]
pub fn acquire() {
    __wavetile_acquire()
}
