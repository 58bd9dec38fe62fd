//! The formats that wavetile ships.

use super::Format;
use crate::arch::{self, hopper as ptx, math::fma, select_bytes};
use crate::{DType, E4m3, Element, Target};

/// The pairs of a word's codes of that many `bits`, each of which has a `value`.
#[inline]
pub(super) fn one_by_one<T: Element>(word: u32, bits: u32, value: impl Fn(u32) -> T) -> [u32; 4] {
    let half = |index: u32| u32::from(bytemuck::cast::<T, u16>(value(word.wrapping_shr(index * bits) % (1 << bits))));
    [0, 1, 2, 3].map(|pair| half(2 * pair) | half(2 * pair + 1) << 16)
}

/// A value that `T` holds, which spares bf16 its rounding.
#[inline]
fn exactly<T: Element>(value: f32) -> T {
    if const { T::DTYPE.is(DType::Bf16) } { bytemuck::cast((value.to_bits() >> 16) as u16) } else { value.cast() }
}

/// The power of two that an MX scale stands for.
#[inline]
pub fn e8m0(byte: u8) -> f32 {
    // The least is subnormal, and the greatest, an infinity here, is NaN.
    let power = f32::from_bits((u32::from(byte) << 23).max(1 << 22));
    fma(power, 0.0, power)
}

/// A code less a zero point. A parameter is an f32 scale with the zero point in its four lowest bits. A word has the
/// even ones of its eight codes in its low half, and the odd ones in its high half.
pub struct Int4;

impl Format for Int4 {
    const BITS: u32 = 4;
    type Parameter = u32;
    const HAS_ZERO_POINTS: bool = true;

    #[inline]
    fn value(code: u32, parameter: u32) -> f32 {
        code as f32 - (parameter & 15) as f32
    }

    #[inline]
    fn scale(parameter: u32) -> f32 {
        f32::from_bits(parameter & !15)
    }

    #[inline]
    fn pairs<T: Element>(word: u32, parameter: u32) -> [u32; 4] {
        let is_f16 = const { T::DTYPE.is(DType::F16) };
        if !is_f16 && const { Target::CURRENT.is_amd() } {
            // Hiding the nibbles lets one instruction convert each of their bytes.
            let bytes = [word, word >> 4].map(|it| arch::hide_value(it & 0x0f0f_0f0f).to_le_bytes());
            let value = |pair: usize, half: usize| Self::value(bytes[pair % 2][pair / 2 + 2 * half].into(), parameter);
            return [0, 1, 2, 3].map(|pair| select_bytes([0, 1].map(|half| value(pair, half).to_bits()), 0x0706_0302));
        }
        // A code in the lowest bits of 1024 in f16, or of 128 in bf16, adds itself to that.
        let base = if is_f16 { 0x6400_6400 } else { 0x4300_4300 };
        let zeros = base | ((parameter & 15) * 0x0001_0001);
        [0, 4, 8, 12].map(|shift| {
            let (word, mask) = (word >> shift, 0x000f_000f);
            let codes =
                if const { Target::CURRENT.is_amd() } { word & mask | base } else { ptx::and_or(word, mask, base) };
            if is_f16 { arch::subtract_f16_pairs(codes, zeros) } else { ptx::subtract_bf16_pairs(codes, zeros) }
        })
    }
}

/// e2m1, with an E8M0 scale.
pub struct Mxfp4;

impl Format for Mxfp4 {
    const BITS: u32 = 4;
    type Parameter = u8;

    #[inline]
    fn value(code: u32, _: u8) -> f32 {
        f32::from_bits((code & 8) << 28 | (code & 7) << 22) * f32::from_bits(253 << 23)
    }

    #[inline]
    fn scale(parameter: u8) -> f32 {
        e8m0(parameter)
    }

    #[inline]
    fn pairs<T: Element>(word: u32, _: u8) -> [u32; 4] {
        if const { Target::CURRENT.facts().has_microscaling } {
            return [0, 8, 16, 24].map(|shift| arch::widen_fp4_pair(T::DTYPE, word >> shift));
        } else if const { !Target::CURRENT.is_amd() } {
            return one_by_one(word, 4, |code| exactly::<T>(Self::value(code, 0)));
        }
        // The high and the low bytes of the eight magnitudes.
        let (high, low) = match const { T::DTYPE.is(DType::F16) } {
            true => ([0x3e3c_3800, 0x4644_4240], None),
            false => ([0x3f3f_3f00, 0x4040_4040], Some([0xc080_0000, 0xc080_4000])),
        };
        let bytes = |codes: u32, signs: u32| {
            let magnitudes = codes & 0x0707_0707;
            (select_bytes(high, magnitudes) | signs & 0x8080_8080, low.map(|low| select_bytes(low, magnitudes)))
        };
        let (even, odd) = (bytes(word, word << 4), bytes(word >> 4, word));
        let Some(lows) = even.1.zip(odd.1) else {
            return [0, 1, 2, 3].map(|pair| select_bytes([even.0, odd.0], 0x040c_000c + pair * 0x0100_0100));
        };
        let halves = |low, high| [0x0501_0400, 0x0703_0602].map(|selectors| select_bytes([low, high], selectors));
        let (even, odd) = (halves(lows.0, even.0), halves(lows.1, odd.0));
        [0, 1, 2, 3].map(|pair| select_bytes([even[pair / 2], odd[pair / 2]], [0x0504_0100, 0x0706_0302][pair % 2]))
    }
}

/// OCP e4m3 that is neither a NaN nor -0, with an E8M0 scale.
pub struct Mxfp8;

impl Format for Mxfp8 {
    const BITS: u32 = 8;
    type Parameter = u8;

    #[inline]
    fn value(code: u32, _: u8) -> f32 {
        f32::from_bits((code & 0x80) << 24 | (code & 0x7f) << 20) * f32::from_bits(247 << 23)
    }

    #[inline]
    fn scale(parameter: u8) -> f32 {
        e8m0(parameter)
    }

    #[inline]
    fn pairs<T: Element>(word: u32, _: u8) -> [u32; 4] {
        let (dtype, factor) =
            const { if Target::CURRENT.facts().fnuz { (DType::E4m3Fnuz, 2.0) } else { (E4m3::DTYPE, 1.0) } };
        if Target::CURRENT.facts().product(dtype).is_none() {
            return one_by_one(word, 8, |code| exactly::<T>(Self::value(code, 0)));
        }
        let values = [false, true].map(|high| arch::widen_fp8_pair(dtype, word, high));
        one_by_one(0x0302_0100, 8, |index| exactly::<T>(values[index as usize / 2][index as usize % 2] * factor))
    }
}
