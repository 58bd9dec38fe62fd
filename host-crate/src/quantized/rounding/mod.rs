//! Quantising a matrix: a scale from each group's extremes, and the nearest code for each element.

#[cfg(test)]
mod tests;

use super::fnuz::without_minus_zero;
use super::matrix::{BLOCK, from_e8m0};
use super::{Format, Quantized};
use crate::error::require;
use crate::harness::threads;
use crate::{DType, E4m3, Element, Error, Result, f16};

/// Keeps a block of zeros from having a scale of 0.
const LEAST_AMAX: f32 = 1e-10;

/// The scales and bytes of some rows, as [`Quantized`] has them.
#[derive(Default)]
struct Scales {
    scales: Vec<f32>,
    bytes: Vec<u8>,
}

impl Quantized {
    /// Quantises N x K values of f16, bf16, f32 or f64, given row after row. Last blocks may be ragged.
    ///
    /// The values are taken as f32. Each gets the nearest code, ties to even, saturating. With `amax` a group's largest
    /// magnitude, its scale is:
    ///
    /// | Format | Scale |
    /// |---|---|
    /// | `fp8_block`, `fp8_channel` | max(amax, 1e-10) / 448 |
    /// | `int8_channel` | max(amax, 1e-10) / 127 |
    /// | `mxfp4`, `mxfp8` | 2^(⌊log2 amax⌋ - 2) and 2^(⌊log2 amax⌋ - 8), and at least 2^-127 |
    /// | `int4` | For each 128 of K, a 15th of the range of the values and 0, rounded up to an f16 if one is near |
    ///
    /// ```
    /// use wavetile::quantized::{Format, Quantized};
    ///
    /// let weights = Quantized::quantize(&[12.0f32, -1.0, 4.9, 0.2], [1, 4], Format::Mxfp4)?;
    /// assert_eq!(weights.dequantize(), [12.0, -1.0, 4.0, 0.0]);
    /// # Ok::<(), wavetile::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the values are of another type or number, or one of them is not finite.
    pub fn quantize<T: Element>(values: &[T], shape: [usize; 2], format: Format) -> Result<Quantized> {
        let (dtype, len, [n, k]) = (T::DTYPE, values.len(), shape);
        let is_float = matches!(dtype, DType::F16 | DType::Bf16 | DType::F32 | DType::F64);
        require!(is_float, "the values to quantise must be f16, bf16, f32 or f64, not {dtype}");
        require!(n.checked_mul(k) == Some(len), "{len} values do not make a matrix of {n}x{k}");
        let mut matrix = Quantized::unfilled(format, shape)?;
        if values.is_empty() {
            matrix.scales = vec![1.0; n * matrix.groups];
            return Ok(matrix);
        }

        let mut codes = vec![0; n * matrix.row_bytes()];
        let rows = if format == Format::Fp8Block { BLOCK } else { 16 };
        let jobs = values.chunks(rows * k).zip(codes.chunks_mut(rows * matrix.row_bytes())).enumerate();
        let done = threads::fold(jobs, |(mut wide, mut done): (Vec<f32>, Vec<_>), (job, (values, codes))| {
            wide.clear();
            wide.extend(values.iter().map(|value| value.to_f32()));
            done.push((job, matrix.round_rows(job * rows, &wide, codes)));
            (wide, done)
        });
        let mut done: Vec<_> = done.into_iter().flat_map(|(_, done)| done).collect();
        done.sort_by_key(|(job, _)| *job);
        for (_, part) in done {
            let Scales { scales, bytes } = part?;
            matrix.scales.extend(scales);
            matrix.bytes.extend(bytes);
        }
        Ok(Quantized { codes, ..matrix })
    }

    /// What a row of activations is worth in `format`, if its scales are those that the row `extremes` would get.
    #[cfg(all(feature = "moe", feature = "reference"))]
    pub(crate) fn requantized(format: Format, values: &[f32], extremes: &[f32]) -> Result<Vec<f64>> {
        let (row, mut all) = (Quantized::unfilled(format, [1, values.len()])?, Scales::default());
        let mut codes = vec![0; row.row_bytes()];
        let groups = values.chunks(row.group).zip(extremes.chunks(row.group));
        for ((values, extremes), codes) in groups.zip(codes.chunks_mut(row.group * format.bits() / 8)) {
            round_group(format, values, amax(extremes), codes, &mut all);
        }
        let row = Quantized { codes, scales: all.scales, bytes: all.bytes, ..row };
        Ok((0..values.len()).map(|col| row.exact(0, col)).collect())
    }

    /// Writes the codes of whole rows, which in `fp8_block` are one row of blocks.
    fn round_rows(&self, first_row: usize, values: &[f32], codes: &mut [u8]) -> Result<Scales> {
        let k = self.shape[1];
        // A search stops early, so it is not vectorised.
        if !values.iter().fold(true, |all, value| all & value.is_finite()) {
            let at = values.iter().take_while(|value| value.is_finite()).count();
            let (row, col, value) = (first_row + at / k, at % k, values[at]);
            return Err(Error::InvalidArgument(format!(
                "only finite values can be quantised, and the one in row {row}, column {col} is {value} as an f32"
            )));
        }
        let amax_of_blocks = (self.format == Format::Fp8Block).then(|| {
            let of_block = |block| values.chunks(k).flat_map(move |row| row.chunks(BLOCK).nth(block)).map(amax);
            (0..self.groups).map(|block| of_block(block).fold(0.0, f32::max)).collect::<Vec<_>>()
        });

        let mut all = Scales::default();
        let group_bytes = self.group * self.format.bits() / 8;
        for (values, codes) in values.chunks(k).zip(codes.chunks_mut(self.row_bytes())) {
            for (group, (values, codes)) in values.chunks(self.group).zip(codes.chunks_mut(group_bytes)).enumerate() {
                let amax = amax_of_blocks.as_ref().map_or_else(|| amax(values), |of_blocks| of_blocks[group]);
                round_group(self.format, values, amax, codes, &mut all);
            }
        }
        if self.format == Format::Fp8Block {
            // Every row has repeated them.
            all.scales.truncate(self.groups);
        }
        Ok(all)
    }
}

/// Writes the codes of a group in one row, and appends its scale.
fn round_group(format: Format, values: &[f32], amax: f32, codes: &mut [u8], all: &mut Scales) {
    match format {
        Format::Fp8Block | Format::Fp8Channel => {
            let scale = amax.max(LEAST_AMAX) / 448.0;
            fill_bytes(codes, values, |value| nearest_e4m3(value / scale));
            all.scales.push(scale);
        }
        Format::Int8Channel => {
            let scale = amax.max(LEAST_AMAX) / 127.0;
            fill_bytes(codes, values, |value| nearest_integer(value / scale).clamp(-127, 127) as u8);
            all.scales.push(scale);
        }
        Format::Mxfp4 | Format::Mxfp8 => {
            let largest_exponent = if format == Format::Mxfp4 { 2 } else { 8 };
            let byte = ((amax.to_bits() >> 23) as u8).saturating_sub(largest_exponent);
            let inverse = from_e8m0(254 - byte);
            if format == Format::Mxfp4 {
                fill_nibbles(codes, values, |value| nearest_e2m1(value * inverse));
            } else {
                fill_bytes(codes, values, |value| nearest_e4m3(value * inverse));
            }
            all.bytes.push(byte);
        }
        Format::Int4 => {
            let (below, above) = (reach(values, -1.0), reach(values, 1.0));
            let scale = int4_scale(f64::from(below) + f64::from(above));
            let zero = nearest_integer(below / scale);
            fill_nibbles(codes, values, |value| (nearest_integer(value / scale) + zero).clamp(0, 15) as u8);
            all.scales.push(scale);
            all.bytes.push(zero as u8);
        }
    }
}

/// The largest magnitude. Magnitudes are in the order of their bits, whose maximum is vectorised.
fn amax(values: &[f32]) -> f32 {
    f32::from_bits(values.iter().map(|value| value.abs().to_bits().cast_signed()).fold(0, i32::max).cast_unsigned())
}

/// The largest magnitude among the values of this sign, or 0.
fn reach(values: &[f32], sign: f32) -> f32 {
    f32::from_bits(values.iter().map(|value| (value * sign).to_bits().cast_signed()).fold(0, i32::max).cast_unsigned())
}

/// A step of which 15 cover the range. It is an f16, as in checkpoints, unless that would be much coarser.
fn int4_scale(range: f64) -> f32 {
    if range == 0.0 {
        return 1.0;
    }
    let step = ((range / 15.0) as f32).max(f32::MIN_POSITIVE);
    let nearest = step.cast::<f16>();
    let above = f16::from_bits(nearest.to_bits() + u16::from(nearest.cast::<f32>() < step)).cast::<f32>();
    if above <= step * 1.0625 { above } else { step }
}

fn fill_bytes(codes: &mut [u8], values: &[f32], nearest: impl Fn(f32) -> u8) {
    codes.iter_mut().zip(values).for_each(|(code, &value)| *code = nearest(value));
}

fn fill_nibbles(codes: &mut [u8], values: &[f32], nearest: impl Fn(f32) -> u8) {
    let (pairs, odd) = values.as_chunks();
    codes.iter_mut().zip(pairs).for_each(|(code, &[low, high])| *code = nearest(low) | nearest(high) << 4);
    fill_bytes(&mut codes[pairs.len()..], odd, nearest);
}

fn nearest_e4m3(value: f32) -> u8 {
    without_minus_zero(E4m3::from_f32(value).to_bits())
}

fn nearest_e2m1(value: f32) -> u8 {
    let size = value.abs();
    // The midpoints between codes. A tie passes one only if the code above is even.
    let passed = [size > 0.25, size >= 0.75, size > 1.25, size >= 1.75, size > 2.5, size >= 3.5, size > 5.0];
    passed.into_iter().map(u8::from).sum::<u8>() | u8::from(value.is_sign_negative()) << 3
}

/// Ties to even, for magnitudes under 2^22. On baseline x86-64, `round_ties_even` is a call for each element.
fn nearest_integer(value: f32) -> i32 {
    const LAST_PLACE_IS_1: f32 = (3 << 22) as f32;
    (value + LAST_PLACE_IS_1).to_bits().wrapping_sub(LAST_PLACE_IS_1.to_bits()).cast_signed()
}
