//! Laying weights out as one chip's kernels read them.

use wavetile_instances::activations::takes_fnuz;
use wavetile_instances::quantized::Family;
use wavetile_kernel::gemm::quantized::{BLOCK, prebuilt::BLOCK_SIDE};
use wavetile_kernel::hopper::{SCALED_SPAN, SPANS, UNIT};

use super::form::{Form, Plane, WHOLE_ROW};
use super::{Format, Quantized, launch, units};
use crate::harness::memory;
use crate::{Buffer, Device, Result, Target};

/// In the place of a column of padding.
pub(super) const NO_COLUMN: u32 = u32::MAX;

/// Quantised weights on a device, in the form that its kernels read.
#[derive(Debug)]
pub struct Weights {
    pub(super) form: Form,
    pub(super) memory: Buffer<u8>,
}

impl Weights {
    /// Their format.
    pub fn format(&self) -> Format {
        self.form.format
    }

    /// N and K.
    pub fn shape(&self) -> [usize; 2] {
        self.form.shape
    }

    /// The device memory that they take.
    pub fn bytes(&self) -> usize {
        self.memory.len()
    }

    /// Where they start, for [`Plan::launch_raw`](super::Plan::launch_raw).
    pub fn address(&self) -> u64 {
        self.memory.address()
    }

    #[doc(hidden)]
    pub fn form(&self) -> Form {
        self.form
    }
}

/// A matrix with its columns in the order in which a kernel multiplies them.
pub(super) struct Ordered<'a> {
    pub matrix: &'a Quantized,
    /// The matrix's own column for each, unless it is the same.
    pub columns: Option<Vec<u32>>,
    /// Whether the rows of its two halves take turns.
    pub interleaves: bool,
    /// Whether its rows are then a gate and an up projection in turn.
    pub has_gates: bool,
}

impl Ordered<'_> {
    /// Sorts the columns of int4 unless each block of them is in one group already, and gives a K that no group divides.
    pub fn new(matrix: &Quantized) -> (Ordered<'_>, u32) {
        let unsorted = Ordered { matrix, columns: None, interleaves: false, has_gates: false };
        if matrix.format != Format::Int4 {
            return (unsorted, BLOCK);
        } else if matrix.groups <= 1 {
            return (unsorted, WHOLE_ROW);
        } else if matrix.group_of.is_none() && matrix.group.is_multiple_of(BLOCK as usize) {
            return (unsorted, 1 << matrix.group.trailing_zeros());
        }
        let mut members = vec![Vec::new(); matrix.groups];
        (0..matrix.shape[1]).for_each(|col| members[unsorted.group_at(col).unwrap_or(0)].push(col as u32));
        let padded = |to: u32| members.iter().map(|it| it.len().next_multiple_of(to as usize)).sum::<usize>();
        let group = if padded(UNIT) < padded(BLOCK) + UNIT as usize { UNIT } else { BLOCK };
        members.iter_mut().for_each(|it| it.resize(it.len().next_multiple_of(group as usize), NO_COLUMN));
        (Ordered { columns: Some(members.concat()), ..unsorted }, group)
    }

    /// The matrix's own row for one of its rows.
    pub fn row(&self, row: usize) -> usize {
        if self.interleaves { row % 2 * (self.matrix.shape[0] / 2) + row / 2 } else { row }
    }

    /// The matrix's group that a column is in, unless it is padding.
    pub fn group_at(&self, col: usize) -> Option<usize> {
        let col = self.columns.as_ref().map_or(Some(col), |columns| Some(*columns.get(col)? as usize))?;
        let (matrix, is_inside) = (self.matrix, col < self.matrix.shape[1]);
        is_inside.then(|| matrix.group_of.as_ref().map_or(col / matrix.group, |groups| groups[col] as usize))
    }

    /// Fills `to`, which is zeros, with a row's codes.
    pub fn copy_row(&self, row: usize, to: &mut [u8]) {
        let length = self.matrix.row_bytes();
        let from = &self.matrix.codes[self.row(row) * length..][..length];
        let Some(columns) = &self.columns else { return to[..length].copy_from_slice(from) };
        let code = |col: u32| from.get(col as usize / 2).map_or(0, |byte| byte >> (col % 2 * 4) & 15);
        to.iter_mut().zip(columns.chunks_exact(2)).for_each(|(byte, pair)| *byte = code(pair[0]) | code(pair[1]) << 4);
    }

    /// The parameter of int4 at a column: the scale to 20 bits, which costs under half of the least error allowed.
    pub fn int4_parameter(&self, row: usize, col: usize) -> u32 {
        self.group_at(col).map_or(0, |group| {
            let (at, matrix) = (self.row(row) * self.matrix.groups + group, self.matrix);
            let half = if matrix.scales[at].abs() < f32::MAX / 2.0 { 8 } else { 0 };
            let bits = if matrix.scales[at].is_nan() { f32::NAN } else { matrix.scales[at] }.to_bits();
            (bits + half) & !15 | u32::from(matrix.bytes[at])
        })
    }
}

/// The even codes of a word in its low half, and the odd ones in its high half.
pub(super) fn evens_then_odds(word: u32) -> u32 {
    let gathered = |codes: u32| {
        let pairs = (codes | codes >> 4) & 0x00ff_00ff;
        (pairs | pairs >> 8) & 0xffff
    };
    gathered(word & 0x0f0f_0f0f) | gathered(word >> 4 & 0x0f0f_0f0f) << 16
}

fn fill(words: &mut [u32], plane: Plane, word: impl Fn(usize, usize) -> u32) {
    for (row, col) in (0..plane.shape[0]).flat_map(|row| (0..plane.shape[1]).map(move |col| (row, col))) {
        words[plane.offset / 4 + row * plane.strides[0] + col * plane.strides[1]] = word(row, col);
    }
}

impl Quantized {
    /// Copies it to a device, in the form that serves any activations there. That form may change with the chip and
    /// with wavetile's version.
    pub fn prepare(&self, device: &Device) -> Result<Weights> {
        let (form, words) = self.laid_out_for(device.info().target)?;
        Ok(Weights { form, memory: device.upload(bytemuck::cast_slice(&words))? })
    }

    /// What [`prepare`](Self::prepare) uploads.
    #[doc(hidden)]
    pub fn laid_out_for(&self, target: Target) -> Result<(Form, Vec<u32>)> {
        let (ordered, group) = Ordered::new(self);
        let (in_units, group) = units::suit(&[self], group, target);
        let sorted = ordered.columns.as_ref().map(Vec::len).filter(|&count| count > 0);
        let form = Form {
            format: self.format,
            shape: self.shape,
            target,
            activations: self.activations,
            group,
            sorted,
            in_units,
            is_stacked: false,
        }
        .checked()?;
        let mut words = memory::zeroed::<u32>(form.bytes() / 4)?;
        self.lay_out(&ordered, &form, &mut words);
        Ok((form, words))
    }

    /// Fills `words`, which are zeros.
    pub(super) fn lay_out(&self, ordered: &Ordered<'_>, form: &Form, words: &mut [u32]) {
        let (parts, Form { target, group, .. }) = (form.parts(), *form);
        match form.in_units {
            true => units::write(ordered, form, words),
            false => write_rows(ordered, form, words),
        }
        let (n, groups) = (self.shape[0], self.groups);
        let scale = |row: usize, col: usize| {
            self.scales.get(row * groups + col).filter(|_| col < groups).map_or(0, |it| it.to_bits())
        };
        let byte = |row: usize, col: usize| {
            if row < n && col < groups { self.bytes[ordered.row(row) * groups + col] } else { 0 }
        };
        let (span, spans) = (SCALED_SPAN as usize, SPANS as usize);
        fill(words, parts.narrow, |row, col| match self.format {
            _ if form.is_stacked && row >= n => 0,
            format if form.is_stacked => {
                let row = ordered.row(row) / if format == Format::Fp8Block { BLOCK_SIDE as usize } else { 1 };
                // As FNUZ, the bytes of x and of the weights are each worth half.
                let factor = if format != Format::Int8Channel && takes_fnuz(target) { 4.0 } else { 1.0 };
                (f32::from_bits(scale(row, col)) * factor).to_bits()
            }
            Format::Fp8Block if target.facts().has_copy_engine => {
                scale((row / spans + row % spans) * span / BLOCK_SIDE as usize, col)
            }
            Format::Mxfp4 | Format::Mxfp8 => {
                let run = form.run();
                u32::from_le_bytes([0, 1, 2, 3].map(|it| byte(4 * row / run, col * run + 4 * row % run + it)))
            }
            _ => scale(row, col),
        });
        fill(words, parts.wide, |row, col| match form.wide_family() {
            Some(Family::Int4) if row < n => ordered.int4_parameter(row, col * group as usize),
            Some(Family::Int4) => 0,
            Some(Family::Mxfp4InUnits) => units::factor(self, ordered.row(row)).to_bits(),
            _ => u32::from_le_bytes([0, 1, 2, 3].map(|it| byte(4 * row + it, col))),
        });
        fill(words, parts.columns, |_, col| ordered.columns.as_ref().map_or(0, |it| it[col]));
    }
}

fn write_rows(ordered: &Ordered<'_>, form: &Form, words: &mut [u32]) {
    /// The rows that take turns in a block of a prepared B, and the words that each has at a time.
    const ROWS: usize = 16;
    const RUN: usize = 4;
    let (pitch, in_blocks) = (form.row_bytes() / 4, launch::is_in_blocks(form));
    let mut line = vec![0; pitch];
    for row in 0..form.shape[0] {
        ordered.copy_row(row, bytemuck::cast_slice_mut(&mut line));
        if in_blocks {
            let runs = words[row / ROWS * ROWS * pitch..].chunks_exact_mut(RUN).skip(row % ROWS).step_by(ROWS);
            runs.zip(line.chunks_exact(RUN)).for_each(|(to, from)| to.copy_from_slice(from));
        } else {
            let arranged = if form.format == Format::Int4 { evens_then_odds } else { std::convert::identity };
            words[row * pitch..].iter_mut().zip(&line).for_each(|(to, &from)| *to = arranged(from));
        }
    }
}
