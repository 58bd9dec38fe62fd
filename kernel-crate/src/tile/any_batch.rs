//! Batches whose element type is known only at run time, so that one kernel can serve several.

use super::{Batch, BatchMut, Geometry, View, ViewMut};
use crate::launch::{Argument, Pointer, PointerMut};
use crate::{DType, Element};

macro_rules! any_batch {
    ($(#[$attr:meta])* $any:ident, $batch:ident, $view:ident, $pointer:ident) => {
        $(#[$attr])*
        pub struct $any<'a> {
            /// Its strides count elements of `dtype`, not bytes.
            batch: $batch<'a, u8>,
            dtype: u32,
            size: u32,
        }

        impl<'a, T: Element> From<$batch<'a, T>> for $any<'a> {
            #[inline]
            fn from(batch: $batch<'a, T>) -> Self {
                let ($batch { first, count, stride }, dtype) = (batch, DType::of::<T>());
                // SAFETY: the same elements under the same type.
                let batch = unsafe { $batch::from_raw(first.cast(), count, stride) };
                Self { batch, dtype: dtype as u32, size: dtype.size() as u32 }
            }
        }

        impl<'a> $any<'a> {
            /// `count` matrices of `dtype`, each `stride` elements after the last.
            ///
            /// # Safety
            /// Each of them meets the contract of a view.
            #[inline]
            pub const unsafe fn from_raw(
                dtype: DType,
                data: $pointer<u8>,
                geometry: Geometry,
                count: u32,
                stride: u64,
            ) -> Self {
                // SAFETY: the caller's contract.
                let batch = unsafe { $batch::from_raw($view::from_raw(data, geometry), count, stride) };
                Self { batch, dtype: dtype as u32, size: dtype.size() as u32 }
            }

            /// Whether the elements are of type `dtype`.
            #[inline]
            pub const fn is(&self, dtype: DType) -> bool {
                self.dtype == dtype as u32
            }

            /// How many matrices there are.
            #[inline]
            pub const fn count(&self) -> u32 {
                self.batch.count
            }

            /// The shape and strides of each.
            #[inline]
            pub const fn geometry(&self) -> Geometry {
                self.batch.geometry()
            }

            /// As [`Batch::fixed`].
            #[inline]
            pub fn fixed(mut self, geometry: Geometry, count: u32, stride: u64) -> Self {
                self.batch = self.batch.fixed(geometry, count, stride);
                self
            }

            /// The batch with its type.
            ///
            /// # Panics
            /// If its elements are not `T`.
            #[inline]
            pub fn typed<T: Element>(self) -> $batch<'a, T> {
                assert!(self.is(T::DTYPE));
                self.bits()
            }

            /// The bits of the elements, as any type of their size.
            ///
            /// # Panics
            /// If `T` has another size.
            #[inline]
            pub fn bits<T: Element>(self) -> $batch<'a, T> {
                assert!(self.size == size_of::<T>() as u32);
                let $batch { first, count, stride } = self.batch;
                // SAFETY: `T` has the size that the strides count, and any bits are a `T`.
                unsafe { $batch::from_raw(first.cast(), count, stride) }
            }
        }
    };
}

any_batch!(
    /// A [`Batch`] that carries its element type as a value.
    #[derive(Argument, Clone, Copy, Debug)]
    AnyBatch, Batch, View, Pointer
);
any_batch!(
    /// A [`BatchMut`] that carries its element type as a value.
    #[derive(Argument, Debug)]
    AnyBatchMut, BatchMut, ViewMut, PointerMut
);

impl<'a> AnyBatch<'a> {
    /// As [`bits`](Self::bits), with no check.
    ///
    /// # Safety
    /// No element is read unless `T` has their size.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn bits_unchecked<T: Element>(self) -> Batch<'a, T> {
        Self { size: size_of::<T>() as u32, ..self }.bits()
    }

    #[inline]
    pub(crate) fn size(&self) -> u32 {
        self.size
    }

    pub(crate) fn start_and_stride(&self) -> (u64, u64) {
        (self.batch.first.data.address(), self.batch.stride)
    }

    pub(crate) fn has_type_of(&self, other: &AnyBatch<'_>) -> bool {
        self.dtype == other.dtype
    }

    /// The value of `byte` in this batch's format, which is taken to be an 8-bit float. A bf16 holds it exactly.
    #[inline]
    pub fn decode_fp8(&self, byte: u8) -> crate::bf16 {
        let e5m2 = self.is(DType::E5m2) | self.is(DType::E5m2Fnuz);
        let format = crate::element::fp8::Format::new(e5m2, self.is(DType::E4m3Fnuz) | self.is(DType::E5m2Fnuz));
        crate::bf16::from_bits((format.decode(byte).to_bits() >> 16) as u16)
    }
}

impl AnyBatchMut<'_> {
    /// The same matrices, for reading.
    #[inline]
    pub fn as_batch(&self) -> AnyBatch<'_> {
        AnyBatch { batch: self.batch.as_batch(), dtype: self.dtype, size: self.size }
    }

    /// # Safety
    /// The matrices have at least that many `rows`.
    #[inline]
    pub(crate) unsafe fn set_rows(&mut self, rows: u32) {
        self.batch.first.geometry.rows = rows;
    }

    /// The same matrices for a shorter time, to pass to what takes a batch by value.
    #[inline]
    pub fn reborrow(&mut self) -> AnyBatchMut<'_> {
        AnyBatchMut { batch: self.batch.reborrow(), dtype: self.dtype, size: self.size }
    }
}
