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
        if self.c_type == DType::I32 {
            self.validate_integer_operations()?;
        }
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
        let is_taken =
            |c: DType| c == product.result || c == DType::F32 || a.size() == 1 && matches!(c, DType::F16 | DType::Bf16);
        let results = || DType::ALL.iter().filter(|&&it| is_taken(it)).map(|it| it.name()).collect::<Vec<_>>();
        require!(is_taken(c), "with {a} inputs C is {}, not {c}", results().join(" or "));
        Ok(())
    }

    fn validate_integer_operations(&self) -> Result<()> {
        for (name, value) in [("alpha", self.alpha), ("beta", self.beta)] {
            require!(f64::from(value as i32) == f64::from(value), "with i32 output {name} must be an i32, not {value}");
        }
        require!(!self.has_scales(), "scales need a float output, not i32");
        let activation = self.activation;
        require!(
            matches!(activation, Activation::None | Activation::Relu),
            "{activation:?} needs a float output, not i32"
        );
        Ok(())
    }
}
