//! Describing a problem. It has two forms: the caller's [`Problem`], and the checked [`Description`].

mod broadcast;
mod buffers;
mod canonical;
mod description;
mod layout;
mod operand;
mod per_operand;
mod rules;
mod staged;

use std::marker::PhantomData;

pub use broadcast::ArrayProduct;
pub use buffers::Operands;
pub(super) use canonical::Exactly;
pub use description::{Addresses, Arrays, Description, Lengths, Operand};
pub use layout::{Bias, Layout, Scale};
pub(super) use operand::{Axis, Role};
use wavetile_kernel::gemm::Activation;

use crate::{DType, Element, Result};

/// A batch of products of an MxK matrix A and a KxN matrix B: everything but the data.
///
/// The type parameters are the element types of A, B and C, and a buffer of another type does not compile. Plain
/// `Problem`, from [`with_types`](Problem::with_types), holds its types as values and takes buffers of bytes.
///
/// A new problem is one product of packed row-major matrices. Nothing is checked until it is
/// [described](Self::describe) or planned.
///
/// ```
/// use wavetile::gemm::{Activation, Bias, Layout, Problem};
/// use wavetile::bf16;
///
/// let layer = Problem::<bf16, bf16, f32>::new(128, 4096, 1024)
///     .b(Layout::COLUMN_MAJOR)
///     .bias(Bias::PerColumn)
///     .activation(Activation::Gelu);
/// assert!(layer.describe().is_ok());
/// assert!(layer.b(Layout::COLUMN_MAJOR.stride(64)).describe().is_err());
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Problem<A = u8, B = A, C = A> {
    /// All but its strides, which come from `layouts`.
    pub(crate) unchecked: Description,
    pub(crate) layouts: [Layout; 3],
    elements: PhantomData<(A, B, C)>,
}

impl Problem {
    /// A problem whose element types are known only at run time.
    pub fn with_types([a_type, b_type, c_type]: [DType; 3], m: usize, n: usize, k: usize) -> Problem {
        let unchecked = Description::bare([a_type, b_type, c_type], m, n, k);
        Problem { unchecked, layouts: [Layout::ROW_MAJOR; 3], elements: PhantomData }
    }
}

impl<A: Element, B: Element, C: Element> Problem<A, B, C> {
    /// C is MxN, and each of its elements sums K products. Each size is below 2^31, and may be 0.
    pub fn new(m: usize, n: usize, k: usize) -> Self {
        let Problem { unchecked, layouts, .. } = Problem::with_types([A::DTYPE, B::DTYPE, C::DTYPE], m, n, k);
        Problem { unchecked, layouts, elements: PhantomData }
    }

    /// The number of products.
    pub fn batch(mut self, count: usize) -> Self {
        self.unchecked.batch = count;
        self
    }

    /// How A is stored: a [`Layout`] or [`Strides`](super::Strides).
    pub fn a(mut self, layout: impl Into<Layout>) -> Self {
        self.layouts[0] = layout.into();
        self
    }

    /// How B is stored: a [`Layout`] or [`Strides`](super::Strides).
    pub fn b(mut self, layout: impl Into<Layout>) -> Self {
        self.layouts[1] = layout.into();
        self
    }

    /// How C is stored: a [`Layout`] or [`Strides`](super::Strides). No two of its elements may share an address.
    pub fn c(mut self, layout: impl Into<Layout>) -> Self {
        self.layouts[2] = layout.into();
        self
    }

    /// Splits each sum into at most this many parts, which run side by side and are added in a fixed order. `None`,
    /// the default, leaves the choice to the planner.
    pub fn split_k(mut self, parts: impl Into<Option<u32>>) -> Self {
        self.unchecked.split_k = parts.into();
        self
    }

    /// Multiplies the product. The default is 1.
    pub fn alpha(self, alpha: f32) -> Self {
        self.alpha_f64(alpha.into())
    }

    /// Adds this multiple of C's old value, or of [`c_in`](Self::c_in). With 0, the default, neither is read.
    pub fn beta(self, beta: f32) -> Self {
        self.beta_f64(beta.into())
    }

    /// As [`alpha`](Self::alpha), with all the bits that a product of f64 uses. Any other rounds it to f32, or
    /// with a C of i32 refuses to.
    pub fn alpha_f64(mut self, alpha: f64) -> Self {
        (self.unchecked.alpha, self.unchecked.factors[0]) = (alpha as f32, alpha);
        self
    }

    /// The same for [`beta`](Self::beta).
    pub fn beta_f64(mut self, beta: f64) -> Self {
        (self.unchecked.beta, self.unchecked.factors[1]) = (beta as f32, beta);
        self
    }

    /// The bias's type: f16, bf16 or f32, or the default, which is C's, or f32 if C has 8 bits.
    pub fn bias_type(mut self, dtype: DType) -> Self {
        self.unchecked.bias_type = Some(dtype);
        self
    }

    /// Whether to write the largest magnitude of the whole result, before [`scale_c`](Self::scale_c), to one `f32`. It
    /// is NaN if any element is, and is left as it was if C is empty.
    pub fn amax(mut self, wanted: bool) -> Self {
        self.unchecked.amax = wanted;
        self
    }

    /// Makes the bits of each row of C depend only on that row of A and on B: not on M, the batch or the row's place.
    pub fn batch_invariant(mut self, invariant: bool) -> Self {
        self.unchecked.batch_invariant = invariant;
        self
    }

    /// The function to apply last.
    pub fn activation(mut self, activation: Activation) -> Self {
        self.unchecked.activation = activation;
        self
    }

    /// Whether A, and whether B, may start off a 16-byte boundary. A plan refuses such an address unless it was told
    /// here, since the fastest kernels cannot take it. [`matmul`](super::matmul) sets this itself.
    pub fn unaligned(mut self, a: bool, b: bool) -> Self {
        (self.unchecked.unaligned_a, self.unchecked.unaligned_b) = (a, b);
        self
    }

    /// Whether B is constant, and launches take it in the form that [`prepare_b`](super::Plan::prepare_b) gives it once.
    /// Its layout here is that of the original.
    pub fn prepared_b(mut self, prepared: bool) -> Self {
        self.unchecked.prepared_b = prepared;
        self
    }

    /// The same problem, taking buffers of bytes.
    pub fn untyped(&self) -> Problem {
        Problem { unchecked: self.unchecked, layouts: self.layouts, elements: PhantomData }
    }

    /// Checks the problem, and gives its types, sizes, strides and operations as plain values.
    pub fn describe(&self) -> Result<Description> {
        let (Description { m, n, k, .. }, [a, b, c]) = (self.unchecked, self.layouts);
        let (a, b, c) = (a.strides("A", m, k)?, b.strides("B", k, n)?, c.strides("C", m, n)?);
        let mut description = Description { a, b, c, ..self.unchecked };
        description.bias_type = description.bias_type.filter(|&dtype| dtype != description.usual_type_of_bias());
        if description.a_type != DType::F64 && description.c_type != DType::I32 {
            description.factors = [description.alpha, description.beta].map(f64::from);
        }
        description.validate()?;
        Ok(description)
    }
}
