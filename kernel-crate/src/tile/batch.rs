//! Evenly spaced matrices of one shape.

use super::grain::Grain;
use super::{Geometry, View, ViewMut};
use crate::Element;
use crate::launch::{Argument, Pointer, PointerMut};

macro_rules! batch {
    ($(#[$attr:meta])* $batch:ident, $view:ident, $pointer:ident) => {
        $(#[$attr])*
        pub struct $batch<'a, T: Element> {
            pub(super) first: $view<'a, T>,
            pub(super) count: u32,
            pub(super) stride: u64,
        }

        impl<'a, T: Element> $batch<'a, T> {
            /// `count` matrices like `first`, each `stride` elements after the last.
            ///
            /// # Safety
            /// Each of them meets the contract of a view.
            #[inline]
            pub const unsafe fn from_raw(mut first: $view<'a, T>, count: u32, stride: u64) -> Self {
                first.grain = Grain::UNKNOWN;
                Self { first, count, stride }
            }

            /// No matrices.
            #[inline]
            pub const fn empty() -> Self {
                // SAFETY: it has no elements.
                unsafe { Self::from_raw($view::from_raw($pointer::new(0), Geometry::row_major(0, 0)), 0, 0) }
            }

            /// How many matrices there are.
            #[inline]
            pub const fn count(&self) -> u32 {
                self.count
            }

            /// Elements from one matrix to the next.
            #[inline]
            pub const fn stride(&self) -> u64 {
                self.stride
            }

            /// The shape and strides of each.
            #[inline]
            pub const fn geometry(&self) -> Geometry {
                self.first.geometry
            }

            /// Each matrix with rows and columns swapped.
            #[inline]
            pub const fn transposed(mut self) -> Self {
                self.first = self.first.transposed();
                self
            }

            /// Matrix number `index`, or an empty view if there is none.
            #[inline]
            pub fn matrix(self, index: u32) -> $view<'a, T> {
                let mut view = self.first;
                let skipped = (index as u64).wrapping_mul(self.stride) as usize;
                view.data = $pointer::from_ptr(view.data.as_ptr().wrapping_add(skipped));
                view.geometry.rows = if index < self.count { view.geometry.rows } else { 0 };
                view
            }

            /// The same batch, which the compiler now knows to be `count` matrices of `geometry`, `stride` apart. With
            /// constants, this is how a kernel gets static shapes.
            ///
            /// # Panics
            /// If it is not.
            #[inline]
            pub fn fixed(mut self, geometry: Geometry, count: u32, stride: u64) -> Self {
                assert!(self.first.geometry == geometry && self.count == count && (count == 1 || self.stride == stride));
                (self.first.geometry, self.count, self.stride) = (geometry, count, stride);
                self
            }
        }

        impl<'a, T: Element> From<$view<'a, T>> for $batch<'a, T> {
            #[inline]
            fn from(first: $view<'a, T>) -> Self {
                Self { first, count: 1, stride: 0 }
            }
        }
    };
}

batch!(
    /// Matrices that a kernel reads.
    #[derive(Argument, Clone, Copy, Debug)]
    Batch, View, Pointer
);
batch!(
    /// Matrices that a kernel may write.
    #[derive(Argument, Debug)]
    BatchMut, ViewMut, PointerMut
);

impl<T: Element> Batch<'_, T> {
    #[inline]
    pub(crate) const fn empty_with_stride(stride: u64) -> Self {
        Self { stride, ..Self::empty() }
    }
}

impl<T: Element> BatchMut<'_, T> {
    /// The first element of matrix number `index`, were there one.
    #[inline]
    pub(crate) fn start_of(&self, index: u32) -> *mut T {
        self.first.data.as_ptr().wrapping_add(u64::from(index).wrapping_mul(self.stride) as usize)
    }

    /// At most `count` of the matrices.
    #[inline]
    pub(crate) fn first(self, count: u32) -> Self {
        Self { count: self.count.min(count), ..self }
    }

    /// The same matrices, for reading.
    #[inline]
    pub fn as_batch(&self) -> Batch<'_, T> {
        Batch { first: self.first.as_view(), count: self.count, stride: self.stride }
    }

    /// The same matrices for a shorter time, to pass to what takes a batch by value.
    #[inline]
    pub fn reborrow(&mut self) -> BatchMut<'_, T> {
        BatchMut { first: self.first.reborrow(), count: self.count, stride: self.stride }
    }
}
