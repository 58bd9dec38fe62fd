//! A problem as plain values, and the rules that it obeys.

use super::overlap::Footprint;
use super::{Activation, Scale, Strides};
use crate::error::require;
use crate::{DType, Error, Result};

pub(super) const MAX_SIZE: usize = i32::MAX as usize;
/// Far above any device's memory, and low enough that sums of a few offsets cannot overflow.
pub(super) const MAX_BYTES: usize = 1 << 56;

/// A checked problem, from [`Problem::describe`](super::Problem::describe).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Description {
    /// The number of products.
    pub batch: usize,
    /// The rows of A and C, below 2^31.
    pub m: usize,
    /// The columns of B and C, below 2^31.
    pub n: usize,
    /// The columns of A and rows of B, below 2^31.
    pub k: usize,
    /// A's element type.
    pub a_type: DType,
    /// B's element type.
    pub b_type: DType,
    /// The element type of C and of the bias.
    pub c_type: DType,
    /// The strides of A, which is MxK.
    pub a: Strides,
    /// The strides of B, which is KxN.
    pub b: Strides,
    /// The strides of C, which is MxN.
    pub c: Strides,
    /// The most parts to split each sum into, at least 1, or `None` for the planner's choice.
    pub split_k: Option<u32>,
    /// The product's factor.
    pub alpha: f32,
    /// The factor of C's old value.
    pub beta: f32,
    /// The function applied last.
    pub activation: Activation,
    /// The strides of the bias, as an MxN matrix.
    pub bias: Option<Strides>,
    /// The scales of A.
    pub scale_a: Option<Scale>,
    /// The scales of B.
    pub scale_b: Option<Scale>,
    /// Whether A may start off a 16-byte boundary.
    pub unaligned_a: bool,
    /// Whether B may start off a 16-byte boundary.
    pub unaligned_b: bool,
}

/// The fewest elements that each operand's buffer must hold; 0 for those that the problem lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each field is named for its operand")]
pub struct Lengths {
    pub a: usize,
    pub b: usize,
    pub c: usize,
    pub bias: usize,
    pub scale_a: usize,
    pub scale_b: usize,
}

/// The operands' names, in the order of [`Description::footprints`].
pub(super) const OPERANDS: [&str; 6] = ["A", "B", "C", "the bias", "A's scales", "B's scales"];

impl Description {
    /// Whether C has no elements, so that there is nothing to do.
    pub fn is_empty(&self) -> bool {
        self.batch == 0 || self.m == 0 || self.n == 0
    }

    /// How long each buffer must be.
    pub fn lengths(&self) -> Lengths {
        let [a, b, c, bias, scale_a, scale_b] = self.footprints().map(|operand| operand.span().unwrap_or(usize::MAX));
        Lengths { a, b, c, bias, scale_a, scale_b }
    }

    pub(super) fn footprints(&self) -> [Footprint; 6] {
        let matrix = |dtype: DType, strides: Option<Strides>, rows, cols| match strides {
            Some(strides) => Footprint { element_bytes: dtype.size(), strides, batch: self.batch, rows, cols },
            None => Footprint::bytes(0),
        };
        [
            matrix(self.a_type, Some(self.a), self.m, self.k),
            matrix(self.b_type, Some(self.b), self.k, self.n),
            matrix(self.c_type, Some(self.c), self.m, self.n),
            matrix(self.c_type, self.bias, self.m, self.n),
            matrix(DType::F32, self.scale_a.map(Scale::strides), self.m, 1),
            matrix(DType::F32, self.scale_b.map(Scale::strides), self.n, 1),
        ]
    }

    pub(super) fn validate(&self) -> Result<()> {
        let Description { batch, m, n, k, .. } = *self;
        require!(m.max(n).max(k) <= MAX_SIZE, "M, N and K must each be at most {MAX_SIZE}, not {m}x{n}x{k}");
        require!(self.split_k != Some(0), "split-K needs at least 1 part");
        self.validate_types()?;
        if self.c_type == DType::I32 {
            self.validate_integer_operations()?;
        }
        let footprints = self.footprints();
        for (name, footprint) in OPERANDS.into_iter().zip(footprints) {
            require!(
                footprint.span().is_some_and(|span| span <= MAX_BYTES / footprint.element_bytes),
                "{name} would span more than 2^56 bytes: {batch} of {}x{} with {:?}",
                footprint.rows,
                footprint.cols,
                footprint.strides
            );
        }
        let Strides { row, col, batch: batch_stride } = self.c;
        require!(
            !footprints[2].may_overlap_itself(),
            "C overlaps itself: {batch} of {m}x{n} with row stride {row}, column stride {col} and batch stride {batch_stride}"
        );
        Ok(())
    }

    fn validate_types(&self) -> Result<()> {
        let Description { a_type: a, b_type: b, c_type: c, .. } = *self;
        let outputs: &[DType] = match a {
            DType::F16 => &[DType::F16, DType::F32],
            DType::Bf16 => &[DType::Bf16, DType::F32],
            DType::F32 => &[DType::F32],
            DType::I8 => &[DType::I32, DType::F32],
            _ if a.is_fp8() => &[DType::F16, DType::F32],
            _ => return Err(Error::InvalidArgument(format!("inputs are f16, bf16, f32, i8 or 8-bit floats, not {a}"))),
        };
        require!(
            a == b || (a.is_fp8() && b.is_fp8() && a.is_fnuz() == b.is_fnuz()),
            "A is {a} and B is {b}, but they must have one type, or both be OCP or both FNUZ 8-bit floats"
        );
        let names = || outputs.iter().map(|output| output.name()).collect::<Vec<_>>().join(" or ");
        require!(outputs.contains(&c), "with {a} inputs C is {}, not {c}", names());
        Ok(())
    }

    fn validate_integer_operations(&self) -> Result<()> {
        for (name, value) in [("alpha", self.alpha), ("beta", self.beta)] {
            require!(f64::from(value as i32) == f64::from(value), "with i32 output {name} must be an i32, not {value}");
        }
        require!(self.scale_a.is_none() && self.scale_b.is_none(), "scales need f32 output, not i32");
        let activation = self.activation;
        require!(matches!(activation, Activation::None | Activation::Relu), "{activation:?} needs f32 output, not i32");
        Ok(())
    }

    /// The form that kernels see, and whether it is the transposed problem `C' = B' A'`, which it is when C is
    /// column-major. Strides that address nothing are made harmless.
    pub(super) fn canonical(&self) -> (Description, bool) {
        let Description { batch, m, n, k, .. } = *self;
        let tidy = Description {
            a: self.a.normalized(batch, m, k),
            b: self.b.transposed().normalized(batch, n, k).transposed(),
            c: self.c.normalized(batch, m, n),
            bias: self.bias.map(|bias| {
                let used = |length, stride| if length > 1 { stride } else { 0 };
                Strides { row: used(m, bias.row), col: used(n, bias.col), batch: used(batch, bias.batch) }
            }),
            scale_a: self.scale_a.map(|scale| if batch > 1 { scale } else { scale.batch_stride(0) }),
            scale_b: self.scale_b.map(|scale| if batch > 1 { scale } else { scale.batch_stride(0) }),
            ..*self
        };
        if tidy.c.col <= tidy.c.row {
            return (tidy, false);
        }
        let transposed = Description {
            m: n,
            n: m,
            a_type: tidy.b_type,
            b_type: tidy.a_type,
            a: tidy.b.transposed(),
            b: tidy.a.transposed(),
            c: tidy.c.transposed(),
            bias: tidy.bias.map(Strides::transposed),
            scale_a: tidy.scale_b,
            scale_b: tidy.scale_a,
            unaligned_a: tidy.unaligned_b,
            unaligned_b: tidy.unaligned_a,
            ..tidy
        };
        (transposed, true)
    }
}
