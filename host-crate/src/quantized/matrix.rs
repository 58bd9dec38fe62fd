//! A quantised matrix in the host's memory, in one form for every checkpoint and chip.

use super::{Activations, Format};
use crate::error::require;
use crate::harness::threads;
use crate::{E4m3, Result};

/// The side of `fp8_block`'s blocks, and the columns in int4's usual group.
pub(super) const BLOCK: usize = 128;
/// The columns that share a power of two in the MX formats.
pub(super) const MX_GROUP: usize = 32;
/// The value of each of mxfp4's codes.
pub(super) const E2M1: [f32; 16] =
    [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, -0.0, -0.5, -1.0, -1.5, -2.0, -3.0, -4.0, -6.0];

/// A quantised matrix of N x K in the host's memory.
#[derive(Clone, PartialEq)]
pub struct Quantized {
    pub(super) format: Format,
    pub(super) shape: [usize; 2],
    /// Row after row, each of whole bytes. Of two 4-bit codes, the even k is the low one. No e4m3 is a NaN or a -0.
    pub(super) codes: Vec<u8>,
    /// Row after row, a scale for each group. `fp8_block` has a row of them for each 128 rows, and MX has none.
    pub(super) scales: Vec<f32>,
    /// Likewise, MX's E8M0 bytes or int4's zero points, which are 0 to 15.
    pub(super) bytes: Vec<u8>,
    /// The columns in a group, at least 1. The last group may be short.
    pub(super) group: usize,
    /// The groups in a row.
    pub(super) groups: usize,
    /// The group of each column of int4, unless that is its number over `group`.
    pub(super) group_of: Option<Vec<u32>>,
    pub(super) activations: Activations,
}

impl Quantized {
    /// How it is compressed.
    pub fn format(&self) -> Format {
        self.format
    }

    /// N and K.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// What a layer with these weights does to its activations.
    pub fn activations(&self) -> Activations {
        self.activations
    }

    /// The same weights, for a layer that treats its activations in another way.
    ///
    /// # Errors
    ///
    /// If that way is not for this format, or a static scale is not finite and positive.
    pub fn with_activations(self, activations: Activations) -> Result<Self> {
        let format = self.format;
        let has_only_f32_scales = matches!(format, Format::Fp8Block | Format::Fp8Channel | Format::Int8Channel);
        let suits = match activations {
            Activations::Unchanged => !has_only_f32_scales,
            Activations::Dynamic => format != Format::Int4,
            Activations::PowersOfTwo => format == Format::Fp8Block,
            Activations::Static(_) => has_only_f32_scales,
        };
        require!(suits, "{format} weights do not take activations that are {}", activations.in_words());
        if let Activations::Static(scale) = activations {
            require!(scale.is_finite() && scale > 0.0, "a static input scale must be finite and positive, not {scale}");
        }
        Ok(Quantized { activations, ..self })
    }

    /// These rows and then those `below`, such as an expert's gate and its up projection. Of two static scales for the
    /// activations, it takes the larger.
    ///
    /// # Errors
    ///
    /// If they differ in more than N and that scale, or these end within one of `fp8_block`'s blocks.
    pub fn joined(&self, below: &Quantized) -> Result<Quantized> {
        let kind = |it: &Quantized| (it.format, it.shape[1], it.group, it.groups);
        require!(kind(self) == kind(below), "{self:?} and {below:?} cannot be joined");
        require!(self.group_of == below.group_of, "matrices whose g_idx differ cannot be joined");
        let [n, k] = self.shape;
        require!(
            self.format != Format::Fp8Block || n.is_multiple_of(BLOCK),
            "rows of fp8_block can be joined only after a multiple of {BLOCK}, not after {n}"
        );
        Quantized::unfilled(self.format, [n + below.shape[0], k])?;
        Ok(Quantized {
            shape: [n + below.shape[0], k],
            codes: [&self.codes[..], &below.codes].concat(),
            scales: [&self.scales[..], &below.scales].concat(),
            bytes: [&self.bytes[..], &below.bytes].concat(),
            group_of: self.group_of.clone(),
            activations: self.activations.shared_with(below.activations)?,
            ..*self
        })
    }

    /// The N x K elements, row after row. Each is its code times its scale, rounded once.
    pub fn dequantize(&self) -> Vec<f32> {
        const ROWS_IN_A_JOB: usize = 32;
        let [n, k] = self.shape;
        let mut values = vec![0.0; n * k];
        threads::fold(values.chunks_mut(ROWS_IN_A_JOB * k.max(1)).enumerate(), |(), (job, rows)| {
            for (row, values) in (job * ROWS_IN_A_JOB..).zip(rows.chunks_mut(k)) {
                values.iter_mut().enumerate().for_each(|(col, value)| *value = self.exact(row, col) as f32);
            }
        });
        values
    }

    /// An element's code times its scale, which an f64 always holds.
    #[inline]
    pub(crate) fn exact(&self, row: usize, col: usize) -> f64 {
        let group = self.group_of.as_ref().map_or(col / self.group, |group_of| group_of[col] as usize);
        let at = if self.format == Format::Fp8Block { row / BLOCK } else { row } * self.groups + group;
        let code = self.code(row, col);
        let (value, scale) = match self.format {
            Format::Fp8Block | Format::Fp8Channel => (E4m3::from_bits(code).to_f32(), self.scales[at]),
            Format::Int8Channel => (f32::from(code.cast_signed()), self.scales[at]),
            Format::Mxfp4 => (E2M1[usize::from(code)], from_e8m0(self.bytes[at])),
            Format::Mxfp8 => (E4m3::from_bits(code).to_f32(), from_e8m0(self.bytes[at])),
            Format::Int4 => (f32::from(code) - f32::from(self.bytes[at]), self.scales[at]),
        };
        f64::from(value) * f64::from(scale)
    }

    /// An element's code, in the low bits.
    #[inline]
    pub(super) fn code(&self, row: usize, col: usize) -> u8 {
        let row = &self.codes[row * self.row_bytes()..];
        if self.format.bits() == 4 { row[col / 2] >> (col % 2 * 4) & 15 } else { row[col] }
    }

    /// The bytes in a row of codes.
    pub(super) fn row_bytes(&self) -> usize {
        (self.shape[1] * self.format.bits()).div_ceil(8)
    }

    /// A matrix with the format's usual groups and activations, whose vectors the caller has yet to fill.
    pub(super) fn unfilled(format: Format, shape: [usize; 2]) -> Result<Quantized> {
        let [n, k] = shape;
        require!(n < 1 << 31 && k < 1 << 31, "a quantised matrix's sides are under 2^31, and this one is {n}x{k}");
        let (group, groups) = match format {
            Format::Fp8Channel | Format::Int8Channel => {
                // Otherwise an input of no bytes could ask for gigabytes of scales.
                require!(k > 0 || n <= 1 << 20, "{format} with no columns has at most 2^20 rows, not {n}");
                (k.max(1), 1)
            }
            Format::Mxfp4 | Format::Mxfp8 => (MX_GROUP, k.div_ceil(MX_GROUP)),
            Format::Fp8Block | Format::Int4 => (BLOCK, k.div_ceil(BLOCK)),
        };
        let (codes, scales, bytes, activations) = (Vec::new(), Vec::new(), Vec::new(), format.usual_activations());
        Ok(Quantized { format, shape, codes, scales, bytes, group, groups, group_of: None, activations })
    }
}

impl std::fmt::Debug for Quantized {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Quantized")
            .field("format", &self.format)
            .field("shape", &self.shape)
            .field("group", &self.group)
            .field("activations", &self.activations)
            .finish_non_exhaustive()
    }
}

/// 2^(byte - 127), or NaN for 255.
#[inline]
pub(super) fn from_e8m0(byte: u8) -> f32 {
    match byte {
        0 => f32::MIN_POSITIVE / 2.0,
        255 => f32::NAN,
        _ => f32::from_bits(u32::from(byte) << 23),
    }
}
