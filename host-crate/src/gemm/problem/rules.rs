//! The rules that a problem obeys.

use wavetile_kernel::gemm::Activation;

use super::operand::Role;
use super::{Description, Operand};
use crate::error::require;
use crate::operator::{Footprint, MAX_BYTES, Strides};
use crate::{DType, Error, Result};

pub(super) const MAX_SIZE: usize = i32::MAX as usize;

impl Description {
    /// The longest K that one workgroup may sum. Integer sums wrap past it, which only an i32 result is meant to.
    pub(in crate::gemm) fn longest_sum(&self) -> usize {
        let wraps = self.a_type.facts().product.is_some_and(|it| it.sums == DType::I32) && self.c_type != DType::I32;
        if wraps { i32::MAX as usize >> (2 * (self.a_type.bits() - 1)) } else { usize::MAX }
    }

    pub(super) fn validate(&self) -> Result<()> {
        let Description { batch, m, n, k, .. } = *self;
        require!(m.max(n).max(k) <= MAX_SIZE, "M, N and K must each be at most {MAX_SIZE}, not {m}x{n}x{k}");
        require!(self.split_k != Some(0), "split-K needs at least 1 part");
        self.validate_types()?;
        self.validate_operations()?;
        for operand in Operand::ALL {
            let (name, footprint @ Footprint { strides, sizes: [_, rows, cols], .. }) =
                (operand.row().name, self.footprint(operand));
            require!(
                footprint.bytes() <= MAX_BYTES,
                "{name} would span more than 2^56 bytes: {batch} of {rows}x{cols} with {strides:?}"
            );
            let Strides { row, col, batch: next } = strides;
            require!(
                !(operand.row().role == Role::Result && footprint.may_overlap_itself()),
                "{name} overlaps itself: {batch} of {rows}x{cols} with row stride {row}, column stride {col} and batch stride {next}"
            );
        }
        Ok(())
    }

    fn validate_types(&self) -> Result<()> {
        let Description { a_type: a, b_type: b, c_type: c, .. } = *self;
        let Some(product) = a.facts().product else {
            let inputs = DType::ALL.iter().filter(|it| it.facts().product.is_some() && !it.is_fp8());
            let inputs = inputs.map(|it| it.name()).collect::<Vec<_>>().join(", ");
            return Err(Error::InvalidArgument(format!("inputs are {inputs} or 8-bit floats, not {a}")));
        };
        require!(
            a == b || (a.is_fp8() && b.is_fp8() && a.is_fnuz() == b.is_fnuz()),
            "A is {a} and B is {b}, but they must have one type, or both be OCP or both FNUZ 8-bit floats"
        );
        let is_taken = |c: DType| match a {
            DType::F64 => c == a,
            _ => {
                c == product.result
                    || c == DType::F32
                    || c.is_fp8()
                    || (a.size() == 1 || self.b_share.is_some()) && is_half(c)
            }
        };
        let results = || DType::ALL.iter().filter(|&&it| is_taken(it) && !it.is_fp8()).map(|it| it.name());
        let or_fp8 = if a == DType::F64 { "" } else { " or an 8-bit float" };
        require!(is_taken(c), "with {a} inputs C is {}{or_fp8}, not {c}", results().collect::<Vec<_>>().join(" or "));
        if let Some(bias) = self.bias_type {
            require!(c != DType::I32, "with i32 output the bias must be i32, not {bias}");
            require!(bias != DType::F64, "a bias of f64 needs a C of f64, not {c}");
            require!(is_half(bias) || bias == DType::F32, "the bias must be f16, bf16 or f32, not {bias}");
        }
        Ok(())
    }

    fn validate_operations(&self) -> Result<()> {
        let Description { c_type: c, activation, .. } = *self;
        require!(
            self.scale_c.is_none_or(|scale| !scale.per_channel),
            "C has one scale for a matrix, not one for each channel"
        );
        require!(
            !c.is_fp8() || self.beta == 0.0 || self.c_in.is_some(),
            "beta cannot multiply a C of {c}: give the values to add as c_in"
        );
        require!(
            self.batch <= MAX_SIZE || !self.is_staged() && self.c_in.is_none(),
            "with c_in, amax, a scale of C or an 8-bit C, the batch is at most {MAX_SIZE}"
        );
        if c == DType::I32 {
            for (name, value) in ["alpha", "beta"].into_iter().zip(self.factors) {
                require!(f64::from(value as i32) == value, "with i32 output {name} must be an i32, not {value}");
                require!(
                    f64::from(value as f32) == value,
                    "with i32 output {name} must be exact as an f32, as all up to 2^24 are, and {value} is not"
                );
            }
        }
        if matches!(c, DType::I32 | DType::F64) {
            let needed = if c == DType::I32 { "a float output" } else { "an output of at most 32 bits" };
            require!(!self.has_scales() && self.scale_c.is_none(), "scales need {needed}, not {c}");
            require!(!self.amax, "amax needs {needed}, not {c}");
            require!(
                matches!(activation, Activation::None | Activation::Relu),
                "{activation:?} needs {needed}, not {c}"
            );
        }
        Ok(())
    }
}

fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::Bf16)
}
