//! The readers of int4, which each library packs in its own way.

use super::scheme::{Dialect, Groups};
use super::tensor::{Layer, Tensor};
use super::transpose::{codes_from_words, transpose, transpose_nibbles};
use crate::error::require;
use crate::quantized::{Format, Quantized};
use crate::{DType, Result};

/// The nibble of a word that holds each of its eight rows.
const IN_ORDER: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];
const INTERLEAVED: [usize; 8] = [0, 4, 1, 5, 2, 6, 3, 7];

/// `qweight` is [K/8, N], `scales` [groups, N] and `qzeros` [groups, N/8].
pub(super) fn read_gptq(layer: Layer<'_>, groups: Groups, is_v1: bool) -> Result<Quantized> {
    let (qweight, g_idx) = (layer.get(&["qweight"])?, layer.get_if(groups.are_shuffled, "g_idx")?);
    let [height, n] = qweight.sides()?;
    // Only `g_idx` can tell of a last word that is not full.
    let k = match g_idx.map(|g_idx| g_idx.shape) {
        Some(&[k]) if k.div_ceil(8) == height => k,
        _ => height.saturating_mul(8),
    };
    let words = qweight.words([height, n])?;
    let mut matrix = grouped([n, k], groups, g_idx)?;
    // Version 1 took 1 from every nibble by one subtraction, so a zero point of 0 borrowed from its neighbour.
    let restore = |word: u32| word.wrapping_add(if is_v1 { 0x1111_1111 } else { 0 });
    read_by_group(&mut matrix, layer.get(&["scales"])?, layer.get(&["qzeros"])?, IN_ORDER, restore)?;
    matrix.codes = codes_from_words([n, k], |row, word| std::array::from_fn(|i| word_at(words, word * n + row + i)));
    Ok(without_padding(matrix))
}

/// The codes are [K, N/8], the scales [groups, N] and the zero points [groups, N/8].
pub(super) fn read_awq(layer: Layer<'_>, groups: Groups, dialect: Dialect) -> Result<Quantized> {
    let [codes, scales, zeros] = dialect.names.map(|name| layer.get(&[name]));
    let (codes, scales) = (codes?, scales?);
    let ([k, width], [_, scaled_rows]) = (codes.sides()?, scales.sides()?);
    // Only the scales can tell of a last word that is not full.
    let n = if scaled_rows.div_ceil(8) == width { scaled_rows } else { width.saturating_mul(8) };
    let words = codes.words([k, width])?;
    let mut matrix = grouped([n, k], groups, None)?;
    let order = if dialect.is_interleaved { INTERLEAVED } else { IN_ORDER };
    let unsigned = |word| word ^ if dialect.is_signed { 0x8888_8888 } else { 0 };
    read_by_group(&mut matrix, scales, zeros?, order, unsigned)?;
    matrix.codes = codes_from_words([n, k], |row, word| {
        let rows = transpose_nibbles(std::array::from_fn(|i| word_at(words, (8 * word + i) * width + row / 8)));
        order.map(|nibble| unsigned(rows[nibble]))
    });
    Ok(without_padding(matrix))
}

/// `weight_packed` is [N, K/8] with 8 added to each code, or else `weight` is [N, K] of i8.
pub(super) fn read_compressed(layer: Layer<'_>, groups: Groups, symmetric: bool) -> Result<Quantized> {
    let weight = layer.get(&["weight_packed", "weight"])?;
    let is_packed = weight.name == "weight_packed";
    let sides = weight.sides()?;
    let [n, k] = if is_packed { layer.unpacked_shape()? } else { sides };
    let mut matrix = grouped([n, k], groups, layer.get_if(groups.are_shuffled, "weight_g_idx")?)?;
    let (groups, row_bytes) = (matrix.groups, matrix.row_bytes());
    if is_packed {
        let rows = weight.words([n, k.div_ceil(8)])?.chunks(k.div_ceil(8).max(1));
        matrix.codes = rows.map(|row| &row.as_flattened()[..row_bytes]).collect::<Vec<_>>().concat();
    } else {
        let pack = |pair: &[u8]| pair[0] | pair.get(1).map_or(0, |high| high << 4);
        matrix.codes = plus_eight(weight)?.chunks(k.max(1)).flat_map(|row| row.chunks(2).map(pack)).collect();
    }

    let scales = layer.get(&["weight_scale"])?;
    let is_shared = |tensor: Tensor<'_>| groups == 1 && tensor.is_scalar();
    matrix.scales =
        if is_shared(scales) { scales.scales()?.repeat(n) } else { scales.of_shape(&[n, groups])?.scales()? };
    matrix.bytes = match layer.get_if(!symmetric, "weight_zero_point")? {
        None => vec![8; n * groups],
        Some(zeros) if zeros.dtype == DType::I8 && is_shared(zeros) => plus_eight(zeros)?.repeat(n),
        Some(zeros) if zeros.dtype == DType::I8 => plus_eight(zeros.of_shape(&[n, groups])?)?,
        Some(zeros) => {
            let words = zeros.words([n.div_ceil(8), groups])?;
            let zero = |row: usize, group| nibble(word_at(words, row / 8 * groups + group), row % 8);
            (0..n * groups).map(|at| zero(at / groups, at % groups)).collect()
        }
    };
    Ok(without_padding(matrix))
}

/// A matrix with its groups, and nothing else yet.
fn grouped(shape: [usize; 2], groups: Groups, g_idx: Option<Tensor<'_>>) -> Result<Quantized> {
    let k = shape[1];
    let group = groups.size.min(k.max(1));
    let groups = k.div_ceil(group);
    let mut matrix = Quantized { group, groups, ..Quantized::unfilled(Format::Int4, shape)? };
    let Some(g_idx) = g_idx else { return Ok(matrix) };
    let group_of = g_idx.of_shape(&[k])?.integers()?;
    for (col, index) in group_of.iter().enumerate() {
        require!(
            (0..groups as i64).contains(index),
            "`{}`[{col}] is {index}, and there are {groups} groups",
            g_idx.name
        );
    }
    if group_of.iter().enumerate().any(|(col, &index)| index as usize != col / group) {
        matrix.group_of = Some(group_of.into_iter().map(|index| index as u32).collect());
    }
    Ok(matrix)
}

/// Reads scales and zero points that have a row for each group. `restore` gives a word's true zero points.
fn read_by_group(
    matrix: &mut Quantized,
    scales: Tensor<'_>,
    zeros: Tensor<'_>,
    order: [usize; 8],
    restore: impl Fn(u32) -> u32,
) -> Result<()> {
    let (n, groups) = (matrix.shape[0], matrix.groups);
    let scales = scales.of_shape(&[groups, n])?.scales()?;
    let words = zeros.words([groups, n.div_ceil(8)])?;
    matrix.scales = transpose([n, groups], |row, group| scales[group * n + row]);
    matrix.bytes = transpose([n, groups], |row, group| {
        nibble(restore(word_at(words, group * n.div_ceil(8) + row / 8)), order[row % 8])
    });
    Ok(())
}

/// From bytes of -8 to 7 to codes of 0 to 15.
fn plus_eight(signed: Tensor<'_>) -> Result<Vec<u8>> {
    let codes: Vec<_> = signed.of_type(&[DType::I8])?.bytes.iter().map(|byte| byte.wrapping_add(8)).collect();
    require!(codes.iter().fold(0, |all, code| all | code) < 16, "`{}` has values outside int4's -8 to 7", signed.name);
    Ok(codes)
}

/// Clears the nibble after each row of odd length, so that equal matrices have equal bytes.
fn without_padding(mut matrix: Quantized) -> Quantized {
    let row_bytes = matrix.row_bytes();
    if matrix.shape[1] % 2 == 1 {
        matrix.codes.chunks_mut(row_bytes).for_each(|row| row[row_bytes - 1] &= 15);
    }
    matrix
}

/// 0 past the end, where a ragged edge reads.
fn word_at(words: &[[u8; 4]], at: usize) -> u32 {
    words.get(at).map_or(0, |&word| u32::from_le_bytes(word))
}

fn nibble(word: u32, index: usize) -> u8 {
    (word >> (4 * index)) as u8 & 15
}
