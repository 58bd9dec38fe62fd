//! WMMA and SWMMAC: RDNA's matrix multiply-accumulate, whose result is 16 x 16.
//!
//! A lane has one column of the result, and its half of the wave eight of the rows: every other one on gfx11, and
//! eight in a run on gfx12. Lane `i` of each half has row `i` of A and column `i` of B. On gfx11 it has all of K, and
//! each half multiplies its own copy. On gfx12 the halves share K between them.
//!
//! gfx11 adds products of floats [inexactly](crate::alu::inexact). gfx12 adds them in order of k, each with one
//! rounding to f32.

use super::Wave;
use super::unpack::{Element, Unpacked};
use crate::Chip;
use crate::alu::float::{F16, narrow_to_bf16, round_to_odd};
use crate::alu::inexact::{Factors, UNIT, add_moderate, is_moderate_factor, is_moderate_sum};
use crate::chip::Family;
use crate::decode::{Instruction, Trait};
use crate::simd::vectorised;
use bytemuck::{cast, cast_mut, cast_ref};
use std::array::from_fn;

/// The result, by a lane's place for a row, the half of the wave, and the column.
type Sums = [[[f32; 16]; 2]; 8];
/// A or B, by a lane's place for a k and the lane.
type Rows<'a> = &'a [[f32; 64]];

#[derive(Clone, Copy, PartialEq)]
enum Sum {
    F32,
    F16,
    Bf16,
    I32,
}

pub(crate) struct WmmaOp {
    elements: [Element; 2],
    sum: Sum,
    /// How many values of k a lane holds, of A and of B.
    runs: [usize; 2],
    is_gfx11: bool,
}

impl WmmaOp {
    pub fn bind(instruction: &Instruction, chip: Chip) -> Option<WmmaOp> {
        let words: Vec<_> = instruction.name().split('_').collect();
        let ["v", "wmma" | "swmmac", sum, shape, ref types @ ..] = words[..] else { return None };
        let element = |side: usize| {
            let word = types.get(side).or(types.first())?;
            match word.strip_prefix("iu") {
                Some(bits) => Some(Element::Integer {
                    bits: bits.parse().ok()?,
                    signed: instruction.modifiers.neg >> side & 1 == 1,
                }),
                None => Element::named(word, chip),
            }
        };
        let sum = match sum {
            "f32" => Sum::F32,
            "f16" => Sum::F16,
            "bf16" => Sum::Bf16,
            _ => Sum::I32,
        };
        let is_gfx11 = chip.family() == Family::Gfx11;
        let run = shape.rsplit('x').next()?.parse::<usize>().ok()? >> u32::from(!is_gfx11);
        let runs = [run >> u32::from(instruction.opcode.is(Trait::ReadsDst)), run];
        let op = WmmaOp { elements: [element(0)?, element(1)?], sum, runs, is_gfx11 };
        instruction.src[..2].iter().all(|source| source.vector_index().is_some()).then_some(op)
    }

    /// The first lane of the upper half whose A or B is not that of the lower half, where the chip needs it to be.
    pub fn unrepeated_lane(&self, instruction: &Instruction, wave: &Wave) -> Option<usize> {
        let sources = instruction.src[..2].iter().filter(|_| self.is_gfx11);
        let registers = sources.filter_map(|it| Some(&wave.vgprs[it.vector_index()?..][..it.ty.dwords.into()]));
        let register = registers.flatten().find(|register| register[..16] != register[16..32])?;
        (16..32).find(|&lane| register[lane] != register[lane - 16])
    }

    /// WMMA ignores EXEC.
    pub fn run(&self, instruction: &Instruction, wave: &mut Wave, unpacked: &mut Unpacked) {
        vectorised!({
            for (side, rows) in unpacked.0.iter_mut().enumerate() {
                let rows = &mut rows[..self.runs[side]];
                self.elements[side].unpack::<32>(wave, &instruction.src[side], rows);
                if matches!(self.elements[side], Element::F16 | Element::Bf16) {
                    negate(
                        rows,
                        [instruction.modifiers.neg, instruction.modifiers.neg_hi].map(|it| it >> side & 1 == 1),
                    );
                }
            }
            let (a, b) = (&unpacked.0[0][..self.runs[0]], &unpacked.0[1][..self.runs[1]]);
            let old = self.read_sums(instruction, wave);
            // Sums of at most 64 products of bytes are exact in f32.
            let mut sums = if self.sum == Sum::I32 { Sums::default() } else { old };
            match self.elements[0] {
                _ if instruction.opcode.is(Trait::ReadsDst) => multiply_sparse(instruction, wave, a, b, &mut sums),
                Element::F16 if self.is_gfx11 => self.multiply_inexactly(Factors::F16, a, b, &mut sums),
                Element::Bf16 if self.is_gfx11 => self.multiply_inexactly(Factors::Bf16, a, b, &mut sums),
                _ => self.multiply(a, b, &mut sums),
            }
            if self.sum == Sum::I32 {
                add_integers(&mut sums, &old, instruction.modifiers.clamp);
            }
            self.write_sums(instruction, wave, &sums);
        });
    }

    /// The register and the first bit of a 16-bit sum.
    fn half_of(&self, instruction: &Instruction, place: usize) -> (usize, usize) {
        match self.is_gfx11 {
            true => (place, 16 * usize::from(instruction.modifiers.op_sel >> 2 & 1)),
            false => (place / 2, 16 * (place % 2)),
        }
    }

    /// Integers keep their bits.
    #[inline(always)]
    fn read_sums(&self, instruction: &Instruction, wave: &Wave) -> Sums {
        let is_sparse = instruction.opcode.is(Trait::ReadsDst);
        let source = if is_sparse { &instruction.dst } else { &instruction.src[2] };
        let mut sums = [[0u32; 32]; 8];
        for (place, sums) in sums.iter_mut().enumerate() {
            let is_wide = matches!(self.sum, Sum::F32 | Sum::I32);
            let (register, shift) = if is_wide { (place, 0) } else { self.half_of(instruction, place) };
            match (source.vector_index(), source.float_constant()) {
                (Some(first), _) => sums.copy_from_slice(&wave.vgprs[first + register][..32]),
                (None, Some(constant)) if is_wide => sums.fill((constant as f32).to_bits()),
                (None, Some(constant)) => sums.fill(self.narrow(constant as f32) << shift),
                (None, None) => sums.fill((wave.scalar(source) as u32) << shift),
            }
            match self.sum {
                Sum::F16 => sums.iter_mut().for_each(|sum| *sum = F16.widen(*sum >> shift & 0xffff).to_bits()),
                Sum::Bf16 => sums.iter_mut().for_each(|sum| *sum = *sum >> shift << 16),
                Sum::F32 | Sum::I32 => {}
            }
        }
        // For C, `neg_hi` takes the magnitude.
        let [flipped, cleared] =
            [instruction.modifiers.neg, instruction.modifiers.neg_hi].map(|it| u32::from(it >> 2) << 31);
        if flipped | cleared != 0 && self.sum != Sum::I32 && !is_sparse {
            sums.as_flattened_mut().iter_mut().for_each(|sum| *sum = *sum & !cleared ^ flipped);
        }
        cast(sums)
    }

    #[inline(always)]
    fn narrow(&self, sum: f32) -> u32 {
        if self.sum == Sum::F16 { F16.narrow(sum) } else { narrow_to_bf16(sum) }
    }

    #[inline(always)]
    fn write_sums(&self, instruction: &Instruction, wave: &mut Wave, sums: &Sums) {
        let Some(first) = instruction.dst.vector_index() else { return };
        for (place, sums) in cast_ref::<_, [[u32; 32]; 8]>(sums).iter().enumerate() {
            if matches!(self.sum, Sum::F32 | Sum::I32) {
                wave.vgprs[first + place][..32].copy_from_slice(sums);
                continue;
            }
            let (register, shift) = self.half_of(instruction, place);
            for (bits, &sum) in wave.vgprs[first + register].iter_mut().zip(sums) {
                *bits = *bits & !(0xffff << shift) | self.narrow(f32::from_bits(sum)) << shift;
            }
        }
    }

    /// Works on four rows at a time, which the host keeps in its registers.
    #[inline(always)]
    fn multiply(&self, a: Rows, b: Rows, sums: &mut Sums) {
        // gfx12's halves take turns at four 16-bit values of k, or at all that they have of narrower ones.
        let turn = if matches!(self.elements[0], Element::F16 | Element::Bf16) { 4 } else { a.len() };
        for (half, first) in [(0, 0), (0, 4), (1, 0), (1, 4)] {
            let mut block: [[f32; 16]; 4] = from_fn(|place| sums[first + place][half]);
            let (holders, rows) = match self.is_gfx11 {
                true => (half..half + 1, from_fn(|place| 2 * (first + place) + half)),
                false => (0..2, from_fn::<_, 4, _>(|place| 8 * half + first + place)),
            };
            for (a, b) in a.chunks(turn).zip(b.chunks(turn)) {
                for holder in holders.clone() {
                    for (a, b) in a.iter().zip(b) {
                        let (a, b) = (&a.as_chunks::<16>().0[holder], b.as_chunks::<16>().0[holder]);
                        for place in 0..4 {
                            for column in 0..16 {
                                block[place][column] = a[rows[place] % 16].mul_add(b[column], block[place][column]);
                            }
                        }
                    }
                }
            }
            (0..4).for_each(|place| sums[first + place][half] = block[place]);
        }
    }

    #[inline(always)]
    fn multiply_inexactly(&self, factors: Factors, a: Rows, b: Rows, sums: &mut Sums) {
        let (mut powers, mut is_moderate) = ([[[0.0; 32]; 16]; 2], self.sum == Sum::F32);
        for (powers, (rows, scale)) in powers.iter_mut().zip([(a, UNIT), (b, 1.0)]) {
            for (powers, row) in powers.iter_mut().zip(rows) {
                for lane in 0..32 {
                    powers[lane] = scale * factors.power(row[lane]);
                    is_moderate &= is_moderate_factor(row[lane]);
                }
            }
        }
        for &sum in sums.as_flattened().as_flattened() {
            is_moderate &= is_moderate_sum(sum);
        }
        if !is_moderate {
            return self.multiply_any_inexactly(factors, a, b, sums);
        }
        let [a_powers, b_powers] = &powers;
        for k in (0..16).step_by(2) {
            for half in 0..2 {
                let columns = |row: &[f32]| row.as_chunks::<16>().0[half];
                let (b, b_powers) =
                    ([columns(&b[k]), columns(&b[k + 1])], [columns(&b_powers[k]), columns(&b_powers[k + 1])]);
                for (place, sums) in sums.iter_mut().enumerate() {
                    let row = 17 * half + 2 * place;
                    let (a, a_powers) = ([a[k][row], a[k + 1][row]], [a_powers[k][row], a_powers[k + 1][row]]);
                    for (column, sum) in sums[half].iter_mut().enumerate() {
                        let (first, second) = (a_powers[0] * b_powers[0][column], a_powers[1] * b_powers[1][column]);
                        let products = [a[0] * b[0][column], a[1] * b[1][column]];
                        // SAFETY: every factor and first sum was found moderate above, and a chain has eight steps.
                        *sum = unsafe { add_moderate(*sum, products, if first > second { first } else { second }) };
                    }
                }
            }
        }
    }

    /// 16-bit sums are narrowed at every step.
    #[inline(never)]
    fn multiply_any_inexactly(&self, factors: Factors, a: Rows, b: Rows, sums: &mut Sums) {
        for (place, sums) in sums.iter_mut().enumerate() {
            for (lane, sum) in sums.as_flattened_mut().iter_mut().enumerate() {
                let row = lane / 16 * 17 + 2 * place;
                for (a, b) in a.as_chunks::<2>().0.iter().zip(b.as_chunks::<2>().0) {
                    let new = factors.add(*sum, [a[0][row], a[1][row]], [b[0][lane], b[1][lane]]);
                    *sum = match self.sum {
                        Sum::F16 => F16.widen(F16.narrow(round_to_odd(new))),
                        Sum::Bf16 => f32::from_bits((new as f32).to_bits() >> 16 << 16),
                        Sum::F32 | Sum::I32 => new as f32,
                    };
                }
            }
        }
    }
}

/// Negates the low halves of the registers, the high halves, or both.
#[inline(always)]
fn negate(rows: &mut [[f32; 64]], halves: [bool; 2]) {
    for (_, row) in rows.iter_mut().enumerate().filter(|(place, _)| halves[place % 2]) {
        row.iter_mut().for_each(|value| *value = -*value);
    }
}

/// Leaves the bits of integers in `sums`, as `old` has.
#[inline(always)]
fn add_integers(sums: &mut Sums, old: &Sums, saturates: bool) {
    // Adding 1.5 x 2^23 leaves a small whole number in the low bits.
    const SHIFTER: f32 = 12_582_912.0;
    for (sum, &old) in cast_mut::<_, [i32; 256]>(sums).iter_mut().zip(cast_ref::<_, [i32; 256]>(old)) {
        let products = (f32::from_bits(*sum as u32) + SHIFTER).to_bits().wrapping_sub(SHIFTER.to_bits()) as i32;
        *sum = if saturates { old.saturating_add(products) } else { old.wrapping_add(products) };
    }
}

/// A holds two of every four values of k, and the third source says which, in two bits each.
#[inline(never)]
fn multiply_sparse(instruction: &Instruction, wave: &Wave, a: Rows, b: Rows, sums: &mut Sums) {
    let key = usize::from(instruction.modifiers.op_sel & 1) * b.len() % 32;
    let indices = wave.lanes(&instruction.src[2], 0).map(|bits| bits as usize >> key);
    for (place, sums) in sums.iter_mut().enumerate() {
        for (lane, sum) in sums.as_flattened_mut().iter_mut().enumerate() {
            let (row, column) = (lane / 16 * 8 + place, lane % 16);
            for holder in [0, 16] {
                for (place, a) in a.iter().enumerate() {
                    let k = 4 * (place / 2) + (indices[holder + row] >> (2 * place) & 3);
                    *sum = a[holder + row].mul_add(b[k][holder + column], *sum);
                }
            }
        }
    }
}
