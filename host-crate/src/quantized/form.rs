//! How one matrix of weights lies on one chip. It depends on neither M nor the activations' type.

use wavetile_instances::quantized::Family;
use wavetile_kernel::gemm::quantized::{BLOCK, prebuilt::BLOCK_SIDE};
use wavetile_kernel::hopper::{LINE_BYTES, SCALED_SPAN, SPANS, UNIT, unit_lines};

use super::{Activations, Format};
use crate::error::require;
use crate::operator::Workspace;
use crate::{Error, Result, Target};

/// Rows of codes and of activations must span under 4 MiB, and their scales under 1 GiB.
const MOST_K: usize = 1 << 20;
const MOST_WEIGHTS: usize = 1 << 34;
/// The group of a matrix that has one.
pub(super) const WHOLE_ROW: u32 = 1 << 30;

/// All that a plan needs to know of prepared weights.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Form {
    pub(super) format: Format,
    pub(super) shape: [usize; 2],
    pub(super) target: Target,
    pub(super) activations: Activations,
    /// The K that a scale is for, where activations have 16 bits: 32 times a power of two.
    pub(super) group: u32,
    /// If columns are sorted by their groups, and each group is padded, how many that makes.
    pub(super) sorted: Option<usize>,
    /// Whether the codes lie in Hopper's units.
    pub(super) in_units: bool,
    /// Whether it is one of a stack of experts, whose kernels take every chip's plainest form, or units.
    pub(super) is_stacked: bool,
}

/// A matrix of 32-bit words, as its rows and columns, with a stride for each.
#[derive(Clone, Copy, Default)]
pub(super) struct Plane {
    pub offset: usize,
    pub shape: [usize; 2],
    pub strides: [usize; 2],
}

/// Where each part lies. The codes come first.
pub(super) struct Parts {
    /// The bytes from one row of codes to the next, or from one matrix of units to the next.
    pub pitch: usize,
    /// The scales that go with quantised activations, and those that go with 16-bit ones.
    pub narrow: Plane,
    pub wide: Plane,
    /// The column of x that each sorted one is.
    pub columns: Plane,
    pub bytes: usize,
}

impl Form {
    /// The format.
    pub fn format(&self) -> Format {
        self.format
    }

    /// N and K.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The chip.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The length of the prepared weights.
    pub fn bytes(&self) -> usize {
        self.parts().bytes
    }

    pub(super) fn checked(self) -> Result<Form> {
        let ([n, k], is_wide) = (self.shape, matches!(self.format, Format::Int4 | Format::Mxfp4 | Format::Mxfp8));
        let depth = self.sorted.unwrap_or(0).max(k);
        require!(
            depth <= MOST_K
                && n <= i32::MAX as usize
                && n * depth.max(256) <= MOST_WEIGHTS / if is_wide { 4 } else { 1 },
            "quantised weights have a K of at most {MOST_K}, and at most 2^32 elements, or 2^34 in fp8 and int8; not {n}x{depth}"
        );
        Ok(self)
    }

    pub(super) fn is_microscaled(&self) -> bool {
        matches!(self.format, Format::Mxfp4 | Format::Mxfp8) && self.target.facts().has_microscaling && !self.is_stacked
    }

    /// MX's scales for one line of codes.
    pub(super) fn run(&self) -> usize {
        LINE_BYTES as usize * 8 / self.format.bits() / BLOCK as usize
    }

    /// The kernels that multiply it by 16-bit activations, if any do.
    pub(crate) fn wide_family(&self) -> Option<Family> {
        Some(match (self.format, self.in_units) {
            (Format::Int4, false) => Family::Int4,
            (Format::Int4, true) if self.group == UNIT => Family::Int4InUnits,
            (Format::Int4, true) => Family::Int4InUnitsOf32,
            (Format::Mxfp4, false) => Family::Mxfp4,
            (Format::Mxfp4, true) => Family::Mxfp4InUnits,
            (Format::Mxfp8, _) => Family::Mxfp8,
            (Format::Fp8Block | Format::Fp8Channel | Format::Int8Channel, _) => return None,
        })
    }

    /// The K that those see. The copy engine pads a row itself, and those who gather rows take whole vectors.
    pub(super) fn wide_k(&self) -> usize {
        let whole = match (self.in_units, self.is_stacked) {
            (true, false) => 1,
            (true, true) => 8,
            (false, _) => BLOCK as usize,
        };
        self.sorted.unwrap_or(self.shape[1]).max(1).next_multiple_of(whole)
    }

    /// The bytes of a row of codes, in whole lines.
    pub(super) fn row_bytes(&self) -> usize {
        (self.wide_k() * self.format.bits()).div_ceil(8).next_multiple_of(LINE_BYTES as usize)
    }

    /// The lines of a unit, and the units in a row of them, which the deepest step divides.
    pub(super) fn units(&self) -> (usize, usize) {
        let lines = unit_lines(if self.format == Format::Int4 { self.group } else { UNIT });
        (lines as usize, self.wide_k().div_ceil(UNIT as usize).next_multiple_of(2))
    }

    pub(super) fn parts(&self) -> Parts {
        let ([n, _], mut memory, row_bytes) = (self.shape, Workspace::default(), self.row_bytes());
        let (lines, groups) = (row_bytes / LINE_BYTES as usize, self.wide_k().div_ceil(self.group as usize));
        let (rows, pitch) = match self.units() {
            (lines, units) if self.in_units => (n.div_ceil(UNIT as usize), units * lines * LINE_BYTES as usize),
            _ => (n.next_multiple_of(16), row_bytes),
        };
        memory.reserve(rows * pitch);
        let mut plane = |shape @ [rows, cols]: [usize; 2], by_rows: bool| Plane {
            offset: memory.reserve(4 * rows * cols) as usize,
            shape,
            strides: if by_rows { [cols, 1] } else { [1, rows] },
        };
        let narrow = match self.format {
            Format::Fp8Block if self.is_stacked => plane([rows, lines], false),
            Format::Fp8Channel | Format::Int8Channel if self.is_stacked => plane([rows, 1], false),
            Format::Fp8Channel | Format::Int8Channel => plane([n, 1], true),
            Format::Fp8Block if self.target.facts().has_copy_engine => {
                plane([SPANS as usize * n.div_ceil(SCALED_SPAN as usize), lines], false)
            }
            Format::Fp8Block => plane([n.div_ceil(BLOCK_SIDE as usize), lines], true),
            _ if self.is_microscaled() => plane([n * self.run() / 4, lines], false),
            _ => Plane::default(),
        };
        let wide = match self.wide_family() {
            Some(Family::Int4) => plane([rows, groups], false),
            Some(Family::Mxfp4 | Family::Mxfp8) => plane([rows / 4, groups], false),
            Some(Family::Mxfp4InUnits) => plane([n, 1], true),
            _ => Plane::default(),
        };
        let columns = plane([1, self.sorted.unwrap_or(0)], true);
        Parts { pitch, narrow, wide, columns, bytes: memory.bytes() }
    }

    /// Numbers that [`from_words`](Self::from_words) reads, in this version of wavetile alone.
    pub fn to_words(&self) -> [u64; 9] {
        let (mode, scale) = match self.activations {
            Activations::Unchanged => (0, 0),
            Activations::Dynamic => (1, 0),
            Activations::PowersOfTwo => (2, 0),
            Activations::Static(scale) => (3, scale.to_bits().into()),
        };
        let ([n, k], sorted) = (self.shape.map(|it| it as u64), self.sorted.unwrap_or(0) as u64);
        [self.format as u64, n, k, self.target as u64, mode, scale, self.group.into(), sorted, self.in_units.into()]
    }

    /// The reverse of [`to_words`](Self::to_words).
    pub fn from_words(words: &[u64]) -> Result<Form> {
        let read = || {
            let &[format, n, k, target, mode, scale, group, sorted, in_units] = words else { return None };
            let (format, target) = (*Format::all().get(format as usize)?, *Target::all().get(target as usize)?);
            let fixed = Activations::Static(f32::from_bits(scale as u32));
            let activations =
                *[Activations::Unchanged, Activations::Dynamic, Activations::PowersOfTwo, fixed].get(mode as usize)?;
            let (group, in_units) =
                (u32::try_from(group).ok().filter(|it| it.is_power_of_two() && *it >= BLOCK)?, in_units == 1);
            let may_be_in_units =
                target.facts().has_copy_engine && format.bits() == 4 && [BLOCK, UNIT].contains(&group);
            let sorted = (sorted > 0 && format == Format::Int4).then_some(sorted as usize);
            (may_be_in_units || !in_units).then_some(Form {
                format,
                shape: [n as usize, k as usize],
                target,
                activations,
                group,
                sorted,
                in_units,
                is_stacked: false,
            })
        };
        read().ok_or_else(|| Error::InvalidArgument("these numbers describe no prepared weights".into()))?.checked()
    }
}
