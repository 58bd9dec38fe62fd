//! Floating-point formats narrower than f32. The conversions have no branches, so that loops over them vectorise.

use crate::Chip;
use crate::exec::Lanes;

/// What a format does with its largest exponent and its negative zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Specials {
    /// Infinities and NaNs, as in IEEE 754.
    Ieee,
    /// No infinity; all ones is NaN.
    OneNan,
    /// No infinity; negative zero is NaN.
    Fnuz,
    /// Every code is a number, and what is too large saturates.
    Finite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Format {
    pub bits: u32,
    pub mantissa: u32,
    pub bias: u32,
    specials: Specials,
}

pub(crate) const F16: Format = Format { bits: 16, mantissa: 10, bias: 15, specials: Specials::Ieee };

impl Format {
    /// The format that the chip's mnemonics call `name`. fp8 is e4m3, and bf8 is e5m2.
    pub fn named(name: &str, chip: Chip) -> Option<Format> {
        let (bits, mantissa, bias, specials) = match (name, chip.isa().ocp_fp8) {
            ("f16", _) => return Some(F16),
            ("fp8", true) => (8, 3, 7, Specials::OneNan),
            ("fp8", false) => (8, 3, 8, Specials::Fnuz),
            ("bf8", true) => (8, 2, 15, Specials::Ieee),
            ("bf8", false) => (8, 2, 16, Specials::Fnuz),
            ("fp6", _) => (6, 3, 1, Specials::Finite),
            ("bf6", _) => (6, 2, 3, Specials::Finite),
            ("fp4", _) => (4, 1, 1, Specials::Finite),
            _ => return None,
        };
        Some(Format { bits, mantissa, bias, specials })
    }

    #[inline(always)]
    fn sign(self) -> u32 {
        1 << (self.bits - 1)
    }

    /// The magnitude just past the largest finite one.
    #[inline(always)]
    fn overflow(self) -> u32 {
        match self.specials {
            Specials::Ieee => self.sign() - (1 << self.mantissa),
            Specials::OneNan => self.sign() - 1,
            Specials::Fnuz | Specials::Finite => self.sign(),
        }
    }

    pub fn largest(self) -> f32 {
        self.widen(self.overflow() - 1)
    }

    /// The code at a place in a dword that is full of them.
    #[inline(always)]
    pub fn code(self, dword: u32, place: u32) -> u32 {
        dword >> (self.bits * place) & ((1 << self.bits) - 1)
    }

    /// `bits` must have nothing set above the format's width.
    #[inline(always)]
    pub fn widen(self, bits: u32) -> f32 {
        let magnitude = bits & (self.sign() - 1);
        let shifted = magnitude << (23 - self.mantissa);
        let subnormal = magnitude as i32 as f32 * f32::from_bits((128 - self.bias - self.mantissa) << 23);
        let finite =
            if magnitude >> self.mantissa == 0 { subnormal.to_bits() } else { shifted + ((127 - self.bias) << 23) };
        let value = if magnitude as i32 >= self.overflow() as i32 { shifted | 0x7f80_0000 } else { finite };
        let is_nan = (self.specials == Specials::Fnuz) & (bits == self.sign());
        if is_nan { f32::NAN } else { f32::from_bits(value | (bits & self.sign()) << (32 - self.bits)) }
    }

    /// Rounds to nearest even. What is too large becomes infinity, or NaN in a format that has none.
    #[inline(always)]
    pub fn narrow(self, value: f32) -> u32 {
        let (bits, dropped) = (value.abs().to_bits(), 23 - self.mantissa);
        let rebiased = bits.wrapping_sub((127 - self.bias) << 23);
        let normal = rebiased.wrapping_add((1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
        // Adding a number whose ulp is the format's least subnormal makes the host do the rounding.
        let aligner = f32::from_bits((128 - self.bias + dropped) << 23);
        let subnormal = (value.abs() + aligner).to_bits().wrapping_sub(aligner.to_bits());
        let limit = self.overflow() - u32::from(self.specials == Specials::Finite);
        let finite = (if bits < (128 - self.bias) << 23 { subnormal } else { normal }).min(limit);
        let quiet_nan = self.overflow() | 1 << (self.mantissa - 1) | bits >> dropped & ((1 << self.mantissa) - 1);
        let magnitude = if value.is_nan() & (self.specials == Specials::Ieee) { quiet_nan } else { finite };
        let unsigned = (self.specials == Specials::Fnuz) & (magnitude == 0);
        magnitude | if unsigned { 0 } else { value.to_bits() >> 31 << (self.bits - 1) }
    }
}

#[inline(always)]
pub(crate) fn narrow_to_bf16(value: f32) -> u32 {
    let bits = value.to_bits();
    if value.is_nan() { bits >> 16 | 0x40 } else { (bits + 0x7fff + (bits >> 16 & 1)) >> 16 }
}

/// Narrows with a sticky last bit, so that rounding the result to a still narrower format rounds only once.
#[inline(always)]
pub(crate) fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    let inexact = f64::from(nearest) != value && nearest.is_finite();
    let toward_zero = nearest.to_bits().wrapping_sub(u32::from(f64::from(nearest).abs() > value.abs()));
    if inexact { f32::from_bits(toward_zero | 1) } else { nearest }
}

#[inline(always)]
pub(crate) fn flush(value: f32) -> f32 {
    if value.to_bits() & 0x7f80_0000 == 0 { 0f32.copysign(value) } else { value }
}

/// A scale that is only an exponent.
#[inline(always)]
pub(crate) fn e8m0(bits: u8) -> f32 {
    match bits {
        0 => f32::MIN_POSITIVE / 2.0,
        255 => f32::NAN,
        _ => f32::from_bits(u32::from(bits) << 23),
    }
}

/// `len` bits, at most 32, from bit `first` of a lane's registers.
pub(crate) fn extract(registers: &[Lanes], lane: usize, first: usize, len: usize) -> u32 {
    let dword = |index: usize| registers.get(index).map_or(0, |register| u64::from(register[lane]));
    ((dword(first / 32) | dword(first / 32 + 1) << 32) >> (first % 32) & ((1 << len) - 1)) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn f16_agrees_with_the_half_crate() {
        for bits in 0..=u16::MAX {
            let (ours, theirs) = (F16.widen(bits.into()), half::f16::from_bits(bits).to_f32());
            assert!(ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan(), "{bits:#x}");
        }
        for value in (0..=u32::MAX).step_by(0x800).flat_map(|bits| [bits, bits + 1]).map(f32::from_bits) {
            assert_eq!(F16.narrow(value), half::f16::from_f32(value).to_bits().into(), "{value:e}");
            assert_eq!(narrow_to_bf16(value), half::bf16::from_f32(value).to_bits().into(), "{value:e}");
        }
    }

    #[test]
    fn fp8_formats_have_their_ranges_and_round_trip() {
        let chips = [false, true].map(|ocp| *Chip::all().iter().find(|chip| chip.isa().ocp_fp8 == ocp).unwrap());
        let formats = chips.map(|chip| ["fp8", "bf8"].map(|name| Format::named(name, chip).unwrap()));
        for (format, (largest, nans)) in
            formats.as_flattened().iter().zip([(240., 1), (57344., 1), (448., 2), (57344., 6)])
        {
            let values = || (0..256).map(|bits| format.widen(bits));
            assert_eq!(values().filter(|value| value.is_finite()).fold(0., f32::max), largest);
            assert_eq!(values().filter(|value| value.is_nan()).count(), nans);
            assert!(values().zip(0..).all(|(value, bits)| value.is_nan() || format.narrow(value) == bits));
            assert!(!format.widen(format.narrow(largest * 1.2)).is_finite());
            assert!(format.widen(format.narrow(f32::NAN)).is_nan());
        }
    }
}
