//! The MODE register: rounding, subnormals and overflow.

use super::rounding::Rounding;
use crate::decode::Number;

#[derive(Clone, Copy)]
pub(super) struct Mode(pub u32);

impl Mode {
    /// Set while vector registers are indexed by M0.
    pub const INDEXING: u32 = 1 << 27;
    const CLAMPS_OVERFLOW: u32 = 1 << 23;

    /// Rounds to nearest, keeps subnormals and overflows to infinity.
    #[inline(always)]
    pub fn is_usual(self) -> bool {
        self.0 & (0xff | Mode::CLAMPS_OVERFLOW) == 0xf0
    }

    /// f32 has one field of each kind, and f16 and f64 share the next.
    fn field(self, first: u32, number: Number) -> Option<u32> {
        match number {
            Number::F32 => Some(self.0 >> first & 3),
            Number::F16 | Number::F64 => Some(self.0 >> (first + 2) & 3),
            _ => None,
        }
    }

    pub fn rounding(self, number: Number) -> Rounding {
        [Rounding::Nearest, Rounding::Up, Rounding::Down, Rounding::TowardZero]
            [self.field(0, number).unwrap_or(0) as usize]
    }

    pub fn flushes_input(self, number: Number) -> bool {
        self.field(4, number).is_some_and(|kept| kept & 1 == 0)
    }

    pub fn flushes_output(self, number: Number) -> bool {
        self.field(4, number).is_some_and(|kept| kept & 2 == 0)
    }

    /// Whether an f16 or fp8 result that overflows becomes the largest finite number.
    pub fn clamps_overflow(self) -> bool {
        self.0 & Mode::CLAMPS_OVERFLOW != 0
    }
}
