//! MFMA: dense matrix multiply-accumulate.
//!
//! Lane `row + size * (block + blocks * group)` of A holds a run of consecutive k, and B is laid out likewise by
//! column. Products are added in order of k, each with one rounding to f32; hardware may round less often. With
//! block scales, each block of 32 is summed in that way from zero, and then scaled and added.

use super::Wave;
use super::matrix_rare::{multiply_f64, multiply_sparse};
use super::unpack::{Element, Unpacked};
use crate::Chip;
use crate::alu::float::{e8m0, flush};
use crate::decode::{Form, Instruction, Operand, Trait};
use crate::simd::vectorised;
use bytemuck::{cast, cast_mut};
use std::array::from_fn;

/// An MFMA's dimensions, as its mnemonic gives them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub size: usize,
    pub k: usize,
}

impl Shape {
    /// The shape in a mnemonic, and the rest of the mnemonic after it.
    pub fn parse(name: &str) -> Option<(Shape, &str)> {
        let (_, rest) = name.split_once("mfma")?.1.split_once('_')?.1.split_once('_')?;
        let (size, rest) = rest.split_once('x')?;
        let (_, rest) = rest.split_once('x')?;
        let (k, rest) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
        Some((Shape { size: size.parse().ok()?, k: k.parse().ok()? }, rest))
    }
}

pub(crate) struct MatrixOp {
    size: usize,
    blocks: usize,
    /// How many values of k a lane holds.
    run: usize,
    elements: [Element; 2],
    /// gfx90a flushes the subnormals of 16-bit products.
    flushes: bool,
    /// Whether `cbsz` and `blgp` move lanes about.
    moves_lanes: bool,
    /// For A and B: it is of 8 bits, and must be put in the order of k that fp6, fp4 and the scales have.
    regroups: [bool; 2],
}

impl MatrixOp {
    pub fn bind(instruction: &Instruction, chip: Chip) -> Option<MatrixOp> {
        let (Shape { size, k }, types) = Shape::parse(instruction.name())?;
        // No public table gives the layout of the sparse instructions that gfx950 added.
        if instruction.opcode.is(Trait::ReadsDst) && instruction.src[0].ty.dwords > 2 {
            return None;
        }
        let modifiers = instruction.modifiers;
        let mut moves_lanes = modifiers.cbsz != 0 || modifiers.blgp != 0;
        let element = |word: &str| Element::named(word, chip);
        let mut named = types.split('_').filter_map(element);
        let elements = if types.ends_with("f8f6f4") {
            moves_lanes = false;
            let format = |code: u8| element(["fp8", "bf8", "fp6", "bf6", "fp4"].get(usize::from(code))?);
            [format(modifiers.cbsz)?, format(modifiers.blgp)?]
        } else {
            let first = named.next()?;
            [first, named.next().unwrap_or(first)]
        };
        if elements[0] == Element::F64 && moves_lanes && !chip.isa().negates_f64 {
            return None;
        }
        let blocks =
            if elements[0] == Element::F64 { 1 } else { 64 * usize::from(instruction.dst.ty.dwords) / (size * size) };
        let is_tiny = elements.map(|element| matches!(element, Element::Small(format) if format.bits < 8));
        let has_order = instruction.form == Form::Scaled || is_tiny.contains(&true);
        Some(MatrixOp {
            size,
            blocks,
            run: k * size * blocks / 64,
            elements,
            flushes: chip.isa().flushes_16_bit && matches!(elements[0], Element::F16 | Element::Bf16),
            moves_lanes,
            regroups: is_tiny.map(|is_tiny| has_order && !is_tiny),
        })
    }

    /// MFMA ignores EXEC.
    pub fn run(&self, instruction: &Instruction, wave: &mut Wave, unpacked: &mut Unpacked) {
        if self.elements[0] == Element::F64 {
            return multiply_f64(instruction, wave);
        }
        let sparse = instruction.opcode.is(Trait::ReadsDst);
        let runs = [self.run >> u32::from(sparse), self.run];
        vectorised!({
            for (side, rows) in unpacked.0.iter_mut().enumerate() {
                self.unpack(wave, &instruction.src[side], self.elements[side], &mut rows[..runs[side]]);
                if self.regroups[side] {
                    self.regroup(rows);
                }
            }
            if sparse {
                let sides = [0, 1].map(|side| &unpacked.0[side][..runs[side]]);
                return multiply_sparse(instruction, wave, sides, self.size, self.elements[0] == Element::I8);
            }
            if self.moves_lanes {
                self.move_lanes(instruction, unpacked);
            }
            if instruction.form == Form::Scaled {
                let scales = [block_scales(instruction, wave, 0), block_scales(instruction, wave, 1)];
                self.accumulate(instruction, wave, unpacked, Some(&scales));
            } else {
                self.accumulate(instruction, wave, unpacked, None);
            }
        });
    }

    #[inline(always)]
    fn unpack(&self, wave: &Wave, source: &Operand, element: Element, rows: &mut [[f32; 64]]) {
        element.unpack::<64>(wave, source, rows);
        if self.flushes {
            let least =
                if element == Element::F16 { half::f16::MIN_POSITIVE.to_f32_const() } else { f32::MIN_POSITIVE };
            for value in rows.as_flattened_mut() {
                *value = if value.abs() < least { 0f32.copysign(*value) } else { *value };
            }
        }
    }

    /// A lane holds 16 bytes from each half of K. This gives it 32 consecutive values of k instead.
    #[inline(never)]
    fn regroup(&self, rows: &mut [[f32; 64]; 32]) {
        let (first, second) = rows.split_at_mut(16);
        for (first, second) in first.iter_mut().zip(second) {
            let ([a, b, c, d], [e, f, g, h]): ([[f32; 16]; 4], [[f32; 16]; 4]) = (cast(*first), cast(*second));
            let halves = if self.size == 16 { [[a, c, e, g], [b, d, f, h]] } else { [[a, b, e, f], [c, d, g, h]] };
            [*first, *second] = cast(halves);
        }
    }

    #[inline(never)]
    fn move_lanes(&self, instruction: &Instruction, Unpacked(sides): &mut Unpacked) {
        let modifiers = instruction.modifiers;
        let shared = (self.size << modifiers.cbsz).min(self.size * self.blocks) - self.size;
        let a_lane = |lane: usize| lane & !shared | (usize::from(modifiers.abid) * self.size) & shared;
        let b_lane = |lane: usize| match usize::from(modifiers.blgp) {
            0 => lane,
            half @ (1 | 2) => lane % 32 + 32 * (half - 1),
            3 => (lane + 16) % 64,
            quarter => lane % 16 + 16 * (quarter - 4),
        };
        sides[0].iter_mut().for_each(|row| *row = from_fn(|lane| row[a_lane(lane)]));
        sides[1].iter_mut().for_each(|row| *row = from_fn(|lane| row[b_lane(lane)]));
    }

    /// Works on four registers by sixteen lanes at a time, which is four rows by sixteen columns of one block.
    #[inline(always)]
    fn accumulate(
        &self,
        instruction: &Instruction,
        wave: &mut Wave,
        Unpacked([a, b]): &Unpacked,
        scales: Option<&[[f64; 64]; 2]>,
    ) {
        let (Some(dst), c) = (instruction.dst.vector_index(), &instruction.src[2]) else { return };
        let (a, b, size) = (&a[..self.run], &b[..self.run], self.size);
        let (is_integer, constant) = (self.elements[0] == Element::I8, wave.scalar(c) as u32);
        let group_lanes = size * self.blocks;
        for quad in 0..usize::from(instruction.dst.ty.dwords) / 4 {
            for chunk in 0..4 {
                let mut old = [[constant; 16]; 4];
                if let Some(first) = c.vector_index() {
                    for (old, register) in old.iter_mut().zip(&wave.vgprs[first + 4 * quad..][..4]) {
                        *old = register.as_chunks().0[chunk];
                    }
                }
                // Sums of at most 64 products of bytes are exact in f32.
                let mut sums: [[f32; 16]; 4] = if is_integer { [[0.0; 16]; 4] } else { cast(old) };
                // The lanes that hold these rows and columns, in fours and sixteens.
                let (rows, columns) = match size {
                    32 => (2 * quad + chunk / 2, 2 * (quad / 4) + chunk % 2),
                    _ => (4 * quad + chunk, quad),
                };
                if size == 4 {
                    sums = multiply_small_blocks(a, b, chunk, sums);
                } else {
                    let mut first_lane = 0;
                    while first_lane < 64 {
                        let (rows, columns) = ((rows + first_lane / 4) % 16, (columns + first_lane / 16) % 4);
                        let before = scales.map(|scales| (scales, std::mem::take(&mut sums)));
                        for (a, b) in a.iter().zip(b) {
                            let (a, b) = (a.as_chunks::<4>().0[rows], b.as_chunks::<16>().0[columns]);
                            for row in 0..4 {
                                for column in 0..16 {
                                    sums[row][column] = a[row].mul_add(b[column], sums[row][column]);
                                }
                            }
                        }
                        // f64 holds the product of any two scales, so only a result can leave f32's range.
                        if let Some(([a, b], before)) = before {
                            let (a, b) = (a.as_chunks::<4>().0[rows], b.as_chunks::<16>().0[columns]);
                            for row in 0..4 {
                                for column in 0..16 {
                                    let scaled = f64::from(sums[row][column]) * a[row] * b[column];
                                    sums[row][column] = before[row][column] + scaled as f32;
                                }
                            }
                        }
                        first_lane += group_lanes;
                    }
                }
                for (row, register) in wave.vgprs[dst + 4 * quad..][..4].iter_mut().enumerate() {
                    let new: &mut [u32; 16] = &mut register.as_chunks_mut().0[chunk];
                    *new = cast(sums[row]);
                    if is_integer {
                        // Adding 1.5 x 2^23 leaves a small whole number in the low bits.
                        const SHIFTER: f32 = 12_582_912.0;
                        for (new, old) in new.iter_mut().zip(old[row]) {
                            let sum = (f32::from_bits(*new) + SHIFTER).to_bits().wrapping_sub(SHIFTER.to_bits());
                            *new = old.wrapping_add(sum);
                        }
                    } else if self.flushes {
                        cast_mut::<_, [f32; 16]>(new).iter_mut().for_each(|value| *value = flush(*value));
                    }
                }
            }
        }
    }
}

/// Each lane's scale for A or B. `op_sel` picks a byte of a VGPR, but an SGPR or a constant is read as an f32, whose
/// exponent is the scale (llvm/llvm-project#158117).
#[inline(always)]
fn block_scales(instruction: &Instruction, wave: &Wave, side: usize) -> [f64; 64] {
    let (source, modifiers) = (&instruction.src[3 + side], instruction.modifiers);
    let byte = (modifiers.op_sel >> side & 1) + 2 * (modifiers.op_sel_hi >> side & 1);
    let first = if source.vector_index().is_some() { 8 * byte } else { 23 };
    wave.lanes(source, 0).map(|bits| e8m0((bits >> first) as u8).into())
}

/// Four of the sixteen blocks of a 4x4 MFMA, each of which has four lanes to itself.
#[inline(never)]
fn multiply_small_blocks(a: &[[f32; 64]], b: &[[f32; 64]], chunk: usize, sums: [[f32; 16]; 4]) -> [[f32; 16]; 4] {
    from_fn(|row| {
        from_fn(|column| {
            let lane = 16 * chunk + column;
            a.iter().zip(b).fold(sums[row][column], |sum, (a, b)| a[lane / 4 * 4 + row].mul_add(b[lane], sum))
        })
    })
}
