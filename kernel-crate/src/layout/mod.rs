//! Where elements live: in which lane's register, and at which LDS address.
//!
//! Everything here is a const value that needs no hardware, so mistakes are caught while compiling.

mod lds;
mod map;
mod message;
mod mma;

pub use lds::{Arrangement, ColMajor, LdsLayout, RowMajor, Swizzle};
pub use map::{Axis, Distribution, Map, Owner, Rows, Run, Transposed};
pub(crate) use message::{Message, expect_eq};
pub use mma::MmaPlan;
pub(crate) use mma::MmaRepeats;

/// The greatest common divisor.
pub const fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}
