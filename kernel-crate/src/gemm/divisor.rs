//! Division by a number that the host knows, as one multiplication. GPUs have no instruction for it.

use crate::launch::Argument;

#[derive(Argument, Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Divisor {
    pub value: u32,
    magic: u32,
    shift: u32,
}

impl Divisor {
    /// A `value` of 0 divides as 1. It must be at most 2^31.
    pub const fn new(value: u32) -> Self {
        let value = if value == 0 { 1 } else { value };
        let shift = value.next_power_of_two().ilog2();
        Self { value, magic: ((1 << (31 + shift)) / value as u64 + 1) as u32, shift }
    }

    /// The quotient and remainder of `n`, which must be under 2^31.
    #[inline]
    pub const fn divide(self, n: u32) -> (u32, u32) {
        // SAFETY: `new` makes a shift of at most 31. Masking it would take a register for each divisor on NVIDIA.
        let quotient = unsafe { ((((2 * n) as u64 * self.magic as u64) >> 32) as u32).unchecked_shr(self.shift) };
        (quotient, n - quotient * self.value)
    }
}
