//! Turns the registers of a matrix instruction's A or B into f32, which holds every element exactly.

use super::{Lanes, Wave};
use crate::Chip;
use crate::alu::float::{Format, extract};
use crate::decode::Operand;
use crate::simd;
use std::array::from_fn;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Element {
    F64,
    F32,
    Xf32,
    F16,
    Bf16,
    I8,
    /// WMMA's, whose sign a modifier gives.
    Integer {
        bits: u32,
        signed: bool,
    },
    /// fp8, fp6 or fp4.
    Small(Format),
}

impl Element {
    /// The type that a word of a mnemonic names.
    pub fn named(word: &str, chip: Chip) -> Option<Element> {
        match word {
            "f64" => Some(Element::F64),
            "f32" => Some(Element::F32),
            "xf32" => Some(Element::Xf32),
            "f16" => Some(Element::F16),
            "bf16" => Some(Element::Bf16),
            "i8" => Some(Element::I8),
            _ => Format::named(word, chip).map(Element::Small),
        }
    }

    /// Fills a row for each place in a lane's run of k, for a wave of `LANES`.
    #[inline(always)]
    pub fn unpack<const LANES: usize>(self, wave: &Wave, source: &Operand, rows: &mut [[f32; 64]]) {
        #[inline(always)]
        fn spread<const LANES: usize>(register: &Lanes, rows: &mut [[f32; 64]], value: impl Fn(u32, u32) -> f32) {
            for (place, row) in (0..).zip(rows) {
                row[..LANES].iter_mut().zip(register).for_each(|(slot, &bits)| *slot = value(bits, place));
            }
        }
        if let Element::Small(format @ Format { bits: 6, .. }) = self {
            return unpack_six_bits(wave, source, format, rows);
        }
        let per_dword = rows.len() / usize::from(source.ty.dwords);
        for (dword, rows) in rows.chunks_exact_mut(per_dword).enumerate() {
            let constant;
            let register = match source.vector_index() {
                Some(index) => &wave.vgprs[index + dword],
                None => {
                    constant = [wave.scalar(source) as u32; 64];
                    &constant
                }
            };
            match (self, rows) {
                (Element::F16, [low, high]) => simd::widen_f16::<LANES>(register, low, high),
                (Element::Bf16, rows) => {
                    spread::<LANES>(register, rows, |bits, half| f32::from_bits(bits >> (16 * half) << 16))
                }
                (Element::I8, rows) => {
                    spread::<LANES>(register, rows, |bits, byte| ((bits << (24 - 8 * byte)) as i32 >> 24) as f32)
                }
                (Element::Integer { bits: width, signed }, rows) => {
                    let kept = if signed { -1 } else { (1 << width) - 1 };
                    let value = |bits: u32, place| (bits << (32 - width * (place + 1))) as i32 >> (32 - width) & kept;
                    spread::<LANES>(register, rows, |bits, place| value(bits, place) as f32)
                }
                (Element::Small(format), rows) => {
                    spread::<LANES>(register, rows, |bits, place| format.widen(format.code(bits, place)))
                }
                (Element::Xf32, rows) => spread::<LANES>(register, rows, |bits, _| f32::from_bits(bits & !0x1fff)),
                (_, rows) => spread::<LANES>(register, rows, |bits, _| f32::from_bits(bits)),
            }
        }
    }
}

/// A and B as f32: a row for each place in a lane's run of k.
#[repr(C, align(64))]
pub(crate) struct Unpacked(pub(super) [[[f32; 64]; 32]; 2]);

impl Default for Unpacked {
    fn default() -> Unpacked {
        Unpacked([[[0.0; 64]; 32]; 2])
    }
}

#[inline(never)]
fn unpack_six_bits(wave: &Wave, source: &Operand, format: Format, rows: &mut [[f32; 64]]) {
    let registers: [Lanes; 6] = from_fn(|dword| wave.lanes(source, dword));
    for (place, row) in rows.iter_mut().enumerate() {
        *row = from_fn(|lane| format.widen(extract(&registers, lane, 6 * place, 6)));
    }
}
