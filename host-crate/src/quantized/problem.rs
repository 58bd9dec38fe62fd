//! One call of a quantised layer: everything but the data.

use std::hash::{Hash, Hasher};

use wavetile_kernel::gemm::quantized::{BLOCK, prebuilt::BLOCK_SIDE};
use wavetile_kernel::hopper::LINE_BYTES;

use super::{Form, Format, Weights};
use crate::error::require;
use crate::operator::{Access, Alignment, Footprint, MAX_BYTES, Requirement, Strides};
use crate::{DType, Result};

/// x, its scales, the weights, the bias and y.
pub(crate) const OPERANDS: usize = 5;

/// `y = x W' + bias`, where x is M x K and y is M x N. Nothing is checked until it is planned.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Problem {
    pub(super) form: Form,
    pub(super) m: usize,
    pub(super) x_type: DType,
    pub(super) x_strides: Option<[usize; 2]>,
    /// The strides of x's scales, if it is quantised already.
    pub(super) x_scales: Option<[usize; 2]>,
    pub(super) has_runs: bool,
    pub(super) y_type: DType,
    pub(super) y_stride: usize,
    pub(super) bias: Option<DType>,
    pub(super) unaligned: bool,
    pub(super) split_k: Option<u32>,
}

impl Problem {
    /// `m` rows of x by `weights`, or by any others that were prepared from a like matrix. x and y are packed,
    /// row-major and of `dtype`, which is f16 or bf16.
    pub fn new(weights: &Weights, m: usize, dtype: DType) -> Problem {
        Problem::of(weights.form, m, dtype)
    }

    #[doc(hidden)]
    pub fn of(form: Form, m: usize, dtype: DType) -> Problem {
        Problem {
            form,
            m,
            x_type: dtype,
            x_strides: None,
            x_scales: None,
            has_runs: false,
            y_type: dtype,
            y_stride: form.shape[0],
            bias: None,
            unaligned: false,
            split_k: None,
        }
    }

    /// The elements from one row of x to the next, and from one column to the next.
    pub fn x_strides(self, strides: [usize; 2]) -> Problem {
        Problem { x_strides: Some(strides), ..self }
    }

    /// Takes an x that is in the weights' format already, with scales of these strides along its rows and along K.
    ///
    /// | Format | `codes` | Scales |
    /// |---|---|---|
    /// | `fp8_block` | e4m3, OCP's or the chip's | f32, for each 128 of K |
    /// | `fp8_channel`, `int8_channel` | The same; i8 | f32, one for a row |
    /// | `mxfp4`, `mxfp8` | u8, with the even k in the low half; OCP's e4m3 | E8M0 as u8, for each 32 of K |
    pub fn quantized_x(self, codes: DType, scale_strides: [usize; 2]) -> Problem {
        Problem { x_type: codes, x_scales: Some(scale_strides), ..self }
    }

    /// Takes MX's scales in the order that gfx950 reads fastest, whatever their strides: those for the first 128 bytes of
    /// each row of codes, then those for the next 128. A row is a multiple of 128 bytes, x is aligned, and other chips
    /// refuse it.
    pub fn x_scales_in_runs(self) -> Problem {
        Problem { has_runs: true, ..self }
    }

    pub(super) fn may_have_runs(&self) -> bool {
        let is_whole = self.form.shape[1] * self.form.format.bits() == self.form.row_bytes() * 8;
        self.form.is_microscaled() && self.x_scales.is_some() && is_whole && !self.unaligned
    }

    /// MX's scales in runs, with a matrix for each line of codes.
    pub(super) fn runs(&self) -> Footprint {
        let (run, lines) = (self.form.run(), self.form.row_bytes() / LINE_BYTES as usize);
        let strides = Strides { row: run, col: 1, batch: self.m.saturating_mul(run) };
        Footprint { dtype: DType::U8, strides, sizes: [lines, self.m, run] }
    }

    /// y's type, which may also be f32, and the elements from one of its rows to the next.
    pub fn y(self, dtype: DType, row_stride: usize) -> Problem {
        Problem { y_type: dtype, y_stride: row_stride, ..self }
    }

    /// Adds N values of f16, bf16 or f32 to each row.
    pub fn bias(self, dtype: impl Into<Option<DType>>) -> Problem {
        Problem { bias: dtype.into(), ..self }
    }

    /// Whether x or its scales may start off a 16-byte boundary. They are then copied first.
    pub fn unaligned(self, unaligned: bool) -> Problem {
        Problem { unaligned, ..self }
    }

    /// As [`gemm::Problem::split_k`](crate::gemm::Problem::split_k).
    pub fn split_k(self, parts: impl Into<Option<u32>>) -> Problem {
        Problem { split_k: parts.into(), ..self }
    }

    /// The columns of x, and the type and the columns of its scales.
    #[doc(hidden)]
    pub fn columns(&self) -> (usize, DType, usize) {
        let (format, k) = (self.form.format, self.form.shape[1]);
        let cols = if self.x_scales.is_some() { (k * format.bits()).div_ceil(8) } else { k };
        match format {
            Format::Fp8Block => (cols, DType::F32, k.div_ceil(BLOCK_SIDE as usize)),
            Format::Mxfp4 | Format::Mxfp8 => (cols, DType::U8, k.div_ceil(BLOCK as usize)),
            _ => (cols, DType::F32, 1),
        }
    }

    pub(super) fn footprints(&self) -> [Footprint; OPERANDS] {
        let ((cols, scale_type, groups), n) = (self.columns(), self.form.shape[0]);
        let matrix = |dtype, cols, [row, col]: [usize; 2]| Footprint {
            dtype,
            strides: Strides { row, col, batch: 0 },
            sizes: [1, self.m, cols],
        };
        [
            matrix(self.x_type, cols, self.x_strides.unwrap_or([cols, 1])),
            match self.x_scales {
                Some(_) if self.has_runs => self.runs(),
                Some(strides) => matrix(scale_type, groups, strides),
                None => Footprint::packed(scale_type, 0),
            },
            Footprint::packed(DType::U8, self.form.bytes()),
            self.bias.map_or(Footprint::packed(self.y_type, 0), |dtype| Footprint::packed(dtype, n)),
            matrix(self.y_type, n, [self.y_stride, 1]),
        ]
    }

    pub(crate) fn requirements(&self) -> [Requirement; OPERANDS] {
        let advice = ": say so with Problem::unaligned before planning";
        let of_x = if self.unaligned { Alignment::Unaligned } else { Alignment::Vector { advice } };
        let read_if = |is_there| if is_there { Access::Read } else { Access::Absent };
        let rows = [
            ("x", Access::Read, of_x),
            ("x's scales", read_if(self.x_scales.is_some()), of_x),
            ("the weights", Access::Read, Alignment::Vector { advice: "" }),
            ("the bias", read_if(self.bias.is_some()), Alignment::Element),
            ("y", Access::Overwrite, Alignment::Element),
        ];
        let footprints = self.footprints();
        std::array::from_fn(|at| Requirement {
            name: rows[at].0,
            footprint: footprints[at],
            access: rows[at].1,
            alignment: rows[at].2,
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        let (Problem { m, x_type: x, y_type: y, .. }, format) = (*self, self.form.format);
        let (wanted, fits) = match (self.x_scales, format) {
            (None, _) => ("f16 or bf16", matches!(x, DType::F16 | DType::Bf16)),
            (_, Format::Int4) => ("f16 or bf16, with no scales", false),
            (_, Format::Int8Channel) => ("i8", x == DType::I8),
            (_, Format::Mxfp4) => ("u8", x == DType::U8),
            (_, Format::Mxfp8) => ("e4m3", x == DType::E4m3),
            _ => ("OCP's e4m3 or the chip's own", x == DType::E4m3 || x == super::staging::e4m3_of(self.form.target)),
        };
        require!(fits, "with {format} weights this x must be {wanted}, not {x}");
        require!(
            !self.has_runs || self.may_have_runs(),
            "scales in runs are for an aligned x in MX on gfx950, whose rows are a multiple of 128 bytes"
        );
        let is_float = |dtype| matches!(dtype, DType::F16 | DType::Bf16 | DType::F32);
        require!(
            is_float(y) && (x.size() == 1 || y == x || y == DType::F32),
            "y must be f32 or have x's 16 bits, not {y} beside {x}"
        );
        let bias = self.bias.unwrap_or(y);
        require!(is_float(bias), "the bias must be f16, bf16 or f32, not {bias}");
        let scales = m.saturating_mul(self.form.wide_k().div_ceil(BLOCK as usize));
        require!(
            m <= i32::MAX as usize && scales < 1 << 29,
            "x has under 2^34 elements and 2^31 rows, not {m} rows: pass fewer at a time"
        );
        require!(self.split_k != Some(0), "split-K needs at least 1 part");
        require!(m <= 1 || self.y_stride >= self.form.shape[0], "y's rows overlap: their stride is {}", self.y_stride);
        for Requirement { name, footprint, .. } in self.requirements() {
            require!(footprint.bytes() <= MAX_BYTES, "{name} would span more than 2^56 bytes");
        }
        Ok(())
    }
}

/// A problem as a key. A static scale is never NaN.
#[derive(Debug, PartialEq)]
pub(super) struct Key(pub Problem);

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.0.form.to_words(), self.0.m, self.0.x_strides).hash(state);
    }
}
