//! A problem as plain values, and the table of its operands.

use super::Scale;
use super::operand::{Role, Row};
use super::per_operand::operands;
use crate::DType;
use crate::operator::Strides;
use wavetile_kernel::gemm::Activation;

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
    /// C's element type.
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
    /// Whether a launch takes B as [`prepare_b`](crate::gemm::Plan::prepare_b) leaves it.
    pub prepared_b: bool,
    /// The bias's element type, if it is not C's.
    pub bias_type: Option<DType>,
    /// The strides of the MxN matrix that beta multiplies, if that is not C.
    pub c_in: Option<Strides>,
    /// The scale of the result.
    pub scale_c: Option<Scale>,
    /// Whether the result's largest magnitude is written.
    pub amax: bool,
    /// Whether a row's bits depend only on that row and on B.
    pub batch_invariant: bool,
    /// Alpha and beta in full. Unless the problem is of f64, they are the two fields of those names.
    pub(crate) factors: [f64; 2],
    /// If another operator brings A and B in a form of its own: B's bytes, over those that its type and strides say.
    pub(crate) b_share: Option<f32>,
}

// Each is stored in the field of its name. The macro gives it a place in `Operand`, `Lengths`, `Addresses`, `Arrays`
// and `Operands`, and an optional one its method of `Problem`. Checks, keys and test inputs follow from its row.
operands! {
    required {
        A a: Row { name: "A", key: "a", axes: [M, K], mirror: B, role: Role::Factor, dtype: |it| it.a_type };
        B b: Row { name: "B", key: "b", axes: [K, N], mirror: A, role: Role::Factor, dtype: |it| it.b_type };
        C c: Row { name: "C", key: "c", axes: [M, N], mirror: C, role: Role::Result, dtype: |it| it.c_type };
    }
    optional {
        /// A bias to add, of C's type or of [`bias_type`](super::Problem::bias_type). As an array it broadcasts to C's shape.
        Bias bias(super::Bias, C):
            Row { name: "the bias", key: "bias", axes: [M, N], mirror: Bias, role: Role::Addend, dtype: Description::type_of_bias };
        /// `f32` scales in device memory that multiply A. As an array they broadcast to (..., M, 1).
        ScaleA scale_a(Scale, f32):
            Row { name: "A's scales", key: "sa", axes: [M, One], mirror: ScaleB, role: Role::Scale, dtype: |_| DType::F32 };
        /// `f32` scales in device memory that multiply B. As an array they broadcast to (..., 1, N).
        ScaleB scale_b(Scale, f32):
            Row { name: "B's scales", key: "sb", axes: [N, One], mirror: ScaleA, role: Role::Scale, dtype: |_| DType::F32 };
        /// The matrices that beta multiplies in the place of C's old value. They have C's type, or the bias's if C has
        /// 8 bits. As an array they broadcast to C's shape.
        CIn c_in(Strides, C):
            Row { name: "c_in", key: "cin", axes: [M, N], mirror: CIn, role: Role::OldValue, dtype: Description::type_of_c_in };
        /// An `f32` in device memory that multiplies the result just before it is rounded, as an 8-bit C needs. As an
        /// array it broadcasts to (..., 1, 1).
        ScaleC scale_c(Scale, f32):
            Row { name: "C's scale", key: "sc", axes: [One, One], mirror: ScaleC, role: Role::LastScale, dtype: |_| DType::F32 };
    }
    flagged {
        /// One `f32` that is set to the largest magnitude of the whole result, before C's scale.
        Amax amax:
            Row { name: "amax", key: "amax", axes: [One, One], mirror: Amax, role: Role::Summary, dtype: |_| DType::F32 };
    }
}

impl Description {
    /// One bare product, whose strides are still to be set.
    pub(super) fn bare([a_type, b_type, c_type]: [DType; 3], m: usize, n: usize, k: usize) -> Description {
        let unset = Strides { row: 0, col: 0, batch: 0 };
        Description {
            batch: 1,
            m,
            n,
            k,
            a_type,
            b_type,
            c_type,
            a: unset,
            b: unset,
            c: unset,
            split_k: None,
            alpha: 1.0,
            beta: 0.0,
            activation: Activation::None,
            bias: None,
            scale_a: None,
            scale_b: None,
            unaligned_a: false,
            unaligned_b: false,
            prepared_b: false,
            bias_type: None,
            c_in: None,
            scale_c: None,
            amax: false,
            batch_invariant: false,
            factors: [1.0, 0.0],
            b_share: None,
        }
    }

    pub(super) fn usual_type_of_bias(&self) -> DType {
        if self.c_type.is_fp8() { DType::F32 } else { self.c_type }
    }

    fn type_of_bias(&self) -> DType {
        self.bias_type.unwrap_or(self.usual_type_of_bias())
    }

    fn type_of_c_in(&self) -> DType {
        if self.c_type.is_fp8() { self.type_of_bias() } else { self.c_type }
    }

    /// Whether C has no elements, so that there is nothing to do.
    pub fn is_empty(&self) -> bool {
        self.batch == 0 || self.m == 0 || self.n == 0
    }
}
