//! Arithmetic in any of the three IEEE formats and four rounding modes, on values held as f64.

use super::float::{F16, round_to_odd};
use super::lane_op::{LaneOp, rare};
use crate::decode::{Instruction, Number};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rounding {
    Nearest,
    Up,
    Down,
    TowardZero,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Precision {
    Half,
    Single,
    Double,
}

/// 2 to a power within the range of a normal f64.
#[inline(always)]
pub(super) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// The magnitude of a finite number as `significand * 2^exponent`.
pub(super) fn split(value: f64) -> (u128, i32) {
    let (field, fraction) = ((value.to_bits() >> 52 & 0x7ff) as i32, value.to_bits() & ((1 << 52) - 1));
    ((fraction | u64::from(field != 0) << 52).into(), field.max(1) - 1075)
}

/// The exponent and the significand, with its top bit moved to bit 125. Zero is less than every other.
fn normalise((significand, exponent): (u128, i32)) -> (i32, u128) {
    let shift = significand.leading_zeros() - 2;
    (if significand == 0 { -1 << 20 } else { exponent - shift as i32 }, significand << shift)
}

impl Precision {
    pub fn of(number: Number) -> Option<Precision> {
        match number {
            Number::F16 => Some(Precision::Half),
            Number::F32 => Some(Precision::Single),
            Number::F64 => Some(Precision::Double),
            _ => None,
        }
    }

    /// Bits after the point.
    pub fn mantissa(self) -> i32 {
        [10, 23, 52][self as usize]
    }

    /// The largest exponent, which is also the bias.
    pub fn bias(self) -> i32 {
        [15, 127, 1023][self as usize]
    }

    pub fn least_normal(self) -> f64 {
        power_of_two(1 - self.bias())
    }

    /// The exponent field of a value of this format.
    pub fn field(self, value: f64) -> i32 {
        ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023 + self.bias()).clamp(0, 2 * self.bias() + 1)
    }

    pub fn read(self, bits: u64) -> f64 {
        match self {
            Precision::Half => F16.widen(bits as u32 & 0xffff).into(),
            Precision::Single => f32::from_bits(bits as u32).into(),
            Precision::Double => f64::from_bits(bits),
        }
    }

    /// Rounds to nearest even.
    pub fn write(self, value: f64) -> u64 {
        match self {
            Precision::Half => F16.narrow(round_to_odd(value)).into(),
            Precision::Single => (value as f32).to_bits().into(),
            Precision::Double => value.to_bits(),
        }
    }

    /// `(a * b + c) * 2^scale`, rounded once.
    pub fn fused(self, [a, b, c]: [f64; 3], scale: i32, rounding: Rounding) -> f64 {
        if !(a.is_finite() && b.is_finite() && c.is_finite()) {
            return a.mul_add(b, c);
        }
        let ((a_bits, a_exponent), (b_bits, b_exponent)) = (split(a), split(b));
        let product = (normalise((a_bits * b_bits, a_exponent + b_exponent)), (a * b).is_sign_negative());
        let addend = (normalise(split(c)), c.is_sign_negative());
        let (((exponent, large), negative), ((small_exponent, small), _)) = (product.max(addend), product.min(addend));
        let gap = (exponent - small_exponent).min(127);
        // A sticky last bit stands for whatever is shifted out.
        let small = small >> gap | u128::from(small & ((1 << gap) - 1) != 0);
        match if product.1 == addend.1 { large + small } else { large - small } {
            0 if product.1 == addend.1 => 0f64.copysign(c),
            0 if rounding == Rounding::Down => -0.0,
            0 => 0.0,
            sum => self.round(negative, sum, exponent.saturating_add(scale).clamp(-5000, 5000), rounding),
        }
    }

    /// `value * 2^scale`, rounded once.
    pub fn scaled(self, value: f64, scale: i32, rounding: Rounding) -> f64 {
        self.fused([value, 1.0, 0f64.copysign(value)], scale, rounding)
    }

    /// `significand` is not zero, and is below 2^127.
    fn round(self, negative: bool, significand: u128, exponent: i32, rounding: Rounding) -> f64 {
        let top = exponent + significand.ilog2() as i32;
        let outward = rounding == if negative { Rounding::Down } else { Rounding::Up };
        let ulp = top.max(1 - self.bias()) - self.mantissa();
        let magnitude = if top <= self.bias() {
            let (kept, rest) = match ulp - exponent {
                dropped @ ..=0 => (significand << -dropped, 0),
                dropped @ 1..128 => (significand >> dropped, significand << (128 - dropped)),
                _ => (0, 1),
            };
            let up = if rounding == Rounding::Nearest { rest | kept & 1 > 1 << 127 } else { outward && rest != 0 };
            (kept as u64 + u64::from(up)) as f64 * power_of_two(ulp / 2) * power_of_two(ulp - ulp / 2)
        } else if outward || rounding == Rounding::Nearest {
            f64::INFINITY
        } else {
            (2.0 - power_of_two(-self.mantissa())) * power_of_two(self.bias())
        };
        if negative { -magnitude } else { magnitude }
    }
}

/// An instruction that heeds the rounding mode, restated as a multiply-add.
#[derive(Clone, Copy)]
pub(super) struct Directed {
    terms: fn([f64; 3], i32) -> ([f64; 3], i32),
    from: Option<Precision>,
    to: Precision,
    /// Whose field of MODE applies.
    pub field: Number,
}

impl Directed {
    /// `name` is the mnemonic without `v_` or `v_pk_`.
    pub fn bind(name: &str, instruction: &Instruction) -> Option<Directed> {
        fn times(a: f64, b: f64) -> [f64; 3] {
            [a, b, 0f64.copysign(a * b)]
        }
        let opcode = instruction.opcode;
        let (mut from, to) = (Precision::of(opcode.src[0].number), Precision::of(opcode.dst.number)?);
        let mut field = opcode.dst.number;
        let terms: fn([f64; 3], i32) -> _ = match name.split_once('_')? {
            ("add", _) => |[a, b, _], _| ([a, 1.0, b], 0),
            ("sub", _) => |[a, b, _], _| ([a, 1.0, -b], 0),
            ("subrev", _) => |[a, b, _], _| ([b, 1.0, -a], 0),
            ("mul", "f16" | "f32" | "f64") => |[a, b, _], _| (times(a, b), 0),
            ("fma" | "fmac" | "fmaak" | "fmamk", rest) => {
                from = if rest.starts_with("mix") { Some(Precision::Single) } else { from };
                |terms, _| (terms, 0)
            }
            ("ldexp", "f16") => |[a, ..], by| (times(a, 1.0), (by as i16).into()),
            ("ldexp", _) => |[a, ..], by| (times(a, 1.0), by),
            ("cvt", "f16_f32" | "f32_f64") => {
                field = Number::F64;
                |[a, ..], _| (times(a, 1.0), 0)
            }
            ("cvt", "f32_u32") => |[a, ..], _| (times(a, 1.0), 0),
            ("cvt", "f32_i32") => |[a, ..], _| (times((a as u32 as i32).into(), 1.0), 0),
            ("cvt", "f16_u16") => |[a, ..], _| (times((a as u32 as u16).into(), 1.0), 0),
            ("cvt", "f16_i16") => |[a, ..], _| (times((a as u32 as i16).into(), 1.0), 0),
            _ => return None,
        };
        Some(Directed { terms, from, to, field })
    }

    pub fn with(self, rounding: Rounding) -> LaneOp {
        rare(move |a: u64, b: u64, c: u64| {
            let read = |bits: u64| self.from.map_or(f64::from(bits as u32), |from| from.read(bits));
            let (terms, scale) = (self.terms)([a, b, c].map(read), b as i32);
            self.to.write(self.to.fused(terms, scale, rounding))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nearest_agrees_with_the_host_and_lies_between_the_directed_modes() {
        let mut state = 1u64;
        let mut random = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            f64::from_bits(state ^ state >> 29)
        };
        for case in 0..200_000 {
            let (a, b) = (random(), random());
            let c = [random(), -a * b, a * b * 1e-16, 0.0][case % 4];
            let [nearest, up, down] = [Rounding::Nearest, Rounding::Up, Rounding::Down]
                .map(|rounding| Precision::Double.fused([a, b, c], 0, rounding));
            assert_eq!(nearest.to_bits(), a.mul_add(b, c).to_bits(), "{a:e} {b:e} {c:e}");
            assert!(nearest.is_nan() || (nearest == up || nearest == down) && (up == down || up == down.next_up()));
        }
    }
}
