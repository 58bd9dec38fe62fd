//! The less common integer instructions: dot products, sums of differences, and products that saturate.

use super::lane_op::{LaneOp, rare};
use crate::decode::Instruction;
use crate::exec::{Lanes, Wave};
use std::array::from_fn;

/// The step of `v_prng_b32`, a linear feedback shift register.
pub(super) fn next_random(state: u32) -> u32 {
    state << 1 ^ if state >> 31 == 1 { 197 } else { 0 }
}

/// An integer of some width, as a mnemonic spells it: `i24` or `u8`.
#[derive(Clone, Copy)]
struct Integer {
    bits: u32,
    signed: bool,
}

impl Integer {
    fn named(word: &str) -> Option<Integer> {
        let (letter, bits) = word.split_at_checked(1)?;
        Some(Integer { bits: bits.parse().ok()?, signed: letter == "i" }).filter(|_| matches!(letter, "i" | "u"))
    }

    /// Element number `index` of a register.
    fn read(self, register: u32, index: u32) -> i64 {
        let (top, spare) = (register << (32 - self.bits * (index + 1)), 32 - self.bits);
        if self.signed { (top as i32 >> spare).into() } else { (top >> spare).into() }
    }

    fn write(self, value: i64, saturate: bool) -> u32 {
        let least = if self.signed { -1 << (self.bits - 1) } else { 0 };
        let value = if saturate { value.clamp(least, least + (1 << self.bits) - 1) } else { value };
        value as u32 & u32::MAX >> (32 - self.bits)
    }
}

const U8: Integer = Integer { bits: 8, signed: false };
const U16: Integer = Integer { bits: 16, signed: false };
const U32: Integer = Integer { bits: 32, signed: false };

/// The sum of absolute differences. A masked one leaves out the elements that are zero in `b`.
fn differences(element: Integer, masked: bool, a: u32, b: u32) -> i64 {
    let pairs = (0..32 / element.bits).map(|index| (element.read(a, index), element.read(b, index)));
    pairs.filter(|&(_, b)| !masked || b != 0).map(|(a, b)| (a - b).abs()).sum()
}

/// `name` is the mnemonic without `v_` or `v_pk_`. `signs` has a bit for each factor whose type is `iu`.
pub(super) fn bind(name: &str, saturate: bool, signs: u8) -> Option<LaneOp> {
    let words: Vec<_> = name.split('_').filter(|&word| word != "legacy").collect();
    Some(match words[..] {
        ["prng", "b32"] => rare(|a, (), ()| next_random(a)),
        ["lerp", "u8"] => rare(|a: u32, b: u32, c: u32| {
            (0..4)
                .map(|at| (((U8.read(a, at) + U8.read(b, at) + (U8.read(c, at) & 1)) / 2) as u32) << (8 * at))
                .sum::<u32>()
        }),
        ["sat", "pk", "u8", "i16"] => {
            rare(|a: i32, (), ()| U8.write((a as i16).into(), true) | U8.write((a >> 16).into(), true) << 8)
        }
        ["ashr", "pk", byte, "i32"] => {
            let byte = Integer::named(byte)?;
            let narrow = move |value: i32, by: u32| byte.write(value.wrapping_shr(by).into(), true);
            rare(move |a, b, by| narrow(a, by) | narrow(b, by) << 8)
        }
        [stem @ ("sad" | "msad"), ref place @ .., element] => {
            let (element, masked, shift) = (Integer::named(element)?, stem == "msad", 16 * place.len());
            rare(move |a, b, c: u32| U32.write((differences(element, masked, a, b) << shift) + i64::from(c), saturate))
        }
        [stem @ ("qsad" | "mqsad"), "pk", "u16", "u8"] => {
            let masked = stem == "mqsad";
            rare(move |a: u64, b: u32, c: u64| {
                let sum =
                    |at: u32| differences(U8, masked, (a >> (8 * at)) as u32, b) + i64::from((c >> (16 * at)) as u16);
                (0..4).map(|at| u64::from(U16.write(sum(at), saturate)) << (16 * at)).sum::<u64>()
            })
        }
        ["subrev", "u16"] => rare(move |a: u16, b: u16, ()| U16.write(i64::from(b) - i64::from(a), saturate)),
        ["mad", "u64" | "i64", _] | ["mul", "lo" | "hi", ..] => return None,
        [stem, sum, ref factor @ ..] => {
            let (count, adds) = match stem.trim_end_matches('c') {
                "mul" => (1, false),
                "mad" => (1, true),
                dot => (dot.strip_prefix("dot")?.parse().ok()?, true),
            };
            let factor = |side: u8| match factor.first().unwrap_or(&sum) {
                word if word.starts_with("iu") => {
                    Some(Integer { signed: signs >> side & 1 == 1, ..Integer::named(&word[1..])? })
                }
                word => Integer::named(word),
            };
            let (first, second, sum) = (factor(0)?, factor(1)?, Integer::named(sum)?);
            rare(move |a, b, c| {
                let products: i64 = (0..count).map(|at| first.read(a, at) * second.read(b, at)).sum();
                sum.write(products + if adds { sum.read(c, 0) } else { 0 }, saturate)
            })
        }
        _ => return None,
    })
}

/// `v_mqsad_u32_u8`, the one integer instruction with operands of four dwords.
pub(super) fn masked_differences_wide(instruction: &Instruction, wave: &mut Wave) {
    let [window, reference, old, ..] = &instruction.src;
    let (low, high, reference) = (wave.lanes(window, 0), wave.lanes(window, 1), wave.lanes(reference, 0));
    let sums: [Lanes; 4] = from_fn(|at| {
        let old = wave.lanes(old, at);
        from_fn(|lane| {
            let bytes = ((u64::from(high[lane]) << 32 | u64::from(low[lane])) >> (8 * at)) as u32;
            U32.write(differences(U8, true, bytes, reference[lane]) + i64::from(old[lane]), instruction.modifiers.clamp)
        })
    });
    wave.write_vector(&instruction.dst, &sums);
}
