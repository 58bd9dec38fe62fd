//! The part of a problem that the kernels of the product compute.
//!
//! They know no `c_in`, no scale of C and no 8-bit C, so that those do not multiply the build. `c_in` becomes their bias,
//! or is copied to where they write. For the rest they write f32 to the workspace, and another kernel finishes that.

use super::{Description, Operand};
use crate::DType;
use crate::operator::Strides;

impl Description {
    /// Whether the product goes to the workspace.
    pub(in crate::gemm) fn is_staged(&self) -> bool {
        self.c_type.is_fp8() || self.scale_c.is_some() || self.amax
    }

    pub(in crate::gemm) fn takes_c_in_as_bias(&self) -> bool {
        self.c_in.is_some() && self.bias.is_none() && self.factors[1] == 1.0
    }

    /// The operand that beta multiplies, if it must first be copied to where the product goes.
    pub(in crate::gemm) fn copied_old_value(&self) -> Option<Operand> {
        match self.c_in {
            _ if self.factors[1] == 0.0 || self.takes_c_in_as_bias() => None,
            Some(_) => Some(Operand::CIn),
            None => self.is_staged().then_some(Operand::C),
        }
    }

    pub(in crate::gemm) fn core(&self) -> Description {
        let mut core = Description { c_in: None, scale_c: None, amax: false, ..*self };
        if self.is_staged() {
            let Strides { row, col, .. } = self.c.normalized(self.batch, self.m, self.n);
            let is_column_major = col > row;
            let (lines, length) = if is_column_major { (self.n, self.m) } else { (self.m, self.n) };
            let strides = Strides::row_major(lines, length.next_multiple_of(4));
            core.c = if is_column_major { strides.transposed() } else { strides };
            (core.c_type, core.bias_type) = (DType::F32, Some(self.dtype(Operand::Bias)));
        }
        if self.takes_c_in_as_bias() {
            (core.bias, core.bias_type) = (self.c_in, Some(self.dtype(Operand::CIn)));
            (core.beta, core.factors[1]) = (0.0, 0.0);
        }
        core
    }
}
