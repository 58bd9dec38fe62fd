//! Laying 4-bit weights out in Hopper's units, as `wavetile_kernel::hopper`'s `packed` describes them.

use wavetile_kernel::gemm::quantized::BLOCK;
use wavetile_kernel::hopper::{FoldedFp4, LINE_BYTES, UNIT};

use super::form::Form;
use super::matrix::from_e8m0;
use super::prepare::{Ordered, evens_then_odds};
use super::{Format, Quantized};
use crate::Target;

const SIDE: usize = UNIT as usize;
const BLOCKS: usize = SIDE / BLOCK as usize;
const NAN: u8 = 255;

/// The scale of each block of a row of MXFP4, unless it has only zeros and so needs none.
fn needed_scales(matrix: &Quantized, row: usize) -> impl Iterator<Item = Option<u8>> {
    let length = matrix.row_bytes();
    let blocks = matrix.codes[row * length..][..length].chunks(BLOCK as usize / 2);
    let is_needed = |codes: &[u8], scale| scale == NAN || codes.iter().any(|pair| pair & 0x77 != 0);
    blocks
        .zip(&matrix.bytes[row * matrix.groups..])
        .map(move |(codes, &scale)| is_needed(codes, scale).then_some(scale))
}

fn largest_scale(matrix: &Quantized, row: usize) -> u8 {
    needed_scales(matrix, row).flatten().max().unwrap_or(0)
}

/// Whether each row's scales are near enough to each other to be folded into 16-bit values.
fn folds(matrix: &Quantized) -> bool {
    (0..matrix.shape[0]).all(|row| {
        let largest = largest_scale(matrix, row);
        largest == NAN
            || needed_scales(matrix, row).flatten().all(|it| u32::from(largest - it) <= FoldedFp4::MOST_BELOW)
    })
}

/// Whether `matrices` of one format lie in units on `target`, and the K that a scale is then for, if `group` would do.
pub(super) fn suit(matrices: &[&Quantized], group: u32, target: Target) -> (bool, u32) {
    match matrices[0].format {
        _ if !target.facts().has_copy_engine => (false, group),
        Format::Int4 => (true, if group >= UNIT { UNIT } else { BLOCK }),
        Format::Mxfp4 => (matrices.iter().all(|it| folds(it)), group),
        _ => (false, group),
    }
}

/// What such a row's sums are multiplied by.
pub(super) fn factor(matrix: &Quantized, row: usize) -> f32 {
    from_e8m0(largest_scale(matrix, row))
}

/// For each of a word's four bytes, the bits that each value of it sets in the word that a lane reads.
fn arrangement(format: Format) -> [[u32; 256]; 4] {
    let placed = |pair: usize, code: usize| {
        (0..4).map(|bit| (code as u32 >> bit & 1) << FoldedFp4::BITS[pair][bit]).sum::<u32>()
    };
    std::array::from_fn(|pair| {
        std::array::from_fn(|byte| match format {
            Format::Int4 => evens_then_odds((byte as u32) << (8 * pair)),
            _ => placed(pair, byte & 15) | placed(pair, byte >> 4) << 16,
        })
    })
}

pub(super) fn write(ordered: &Ordered<'_>, form: &Form, words: &mut [u32]) {
    let ((lines, units), table) = (form.units(), arrangement(form.format));
    let (unit_words, groups) =
        (lines * LINE_BYTES as usize / 4, if form.format == Format::Int4 { SIDE / form.group as usize } else { 1 });
    let (mut codes, mut powers) = (vec![0; units * SIDE / 2], vec![0; units * BLOCKS]);
    for row in 0..form.shape[0] {
        ordered.copy_row(row, &mut codes);
        if form.format == Format::Mxfp4 {
            let (largest, most) = (largest_scale(ordered.matrix, ordered.row(row)), FoldedFp4::MOST_BELOW as u8);
            let power = |scale: Option<u8>| most.saturating_sub(largest - scale.unwrap_or(largest));
            powers
                .iter_mut()
                .zip(needed_scales(ordered.matrix, ordered.row(row)))
                .for_each(|(to, scale)| *to = power(scale));
        }
        // A lane has an upper and a lower row, and needs both a gate and its up projection.
        let (upper, is_lower) = if ordered.has_gates { (row / 2 % 8, row % 2) } else { (row % 8, row / 8 % 2) };
        let wave = row % SIDE / 16;
        for (number, unit) in
            words[row / SIDE * units * unit_words..].chunks_exact_mut(unit_words).take(units).enumerate()
        {
            for (block, bytes) in codes[number * SIDE / 2..].chunks_exact(16).take(BLOCKS).enumerate() {
                for lane in 0..4 {
                    let at = 256 * wave + 128 * (block / 2) + 4 * (4 * upper + lane) + 2 * (block % 2) + is_lower;
                    unit[at] = (0..4).map(|pair| table[pair][usize::from(bytes[4 * pair + lane])]).sum();
                }
            }
            for group in 0..groups {
                unit[SIDE * SIDE / 8 + 2 * ((8 * wave + upper) * groups + group) + is_lower] = match form.format {
                    Format::Int4 => ordered.int4_parameter(row, number * SIDE + group * form.group as usize),
                    _ => bytemuck::pod_read_unaligned(&powers[number * BLOCKS..][..BLOCKS]),
                };
            }
        }
    }
}
