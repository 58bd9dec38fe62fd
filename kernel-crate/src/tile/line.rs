//! A value for each column of some matrices, in a form that takes few instructions to read.

use super::{AnyBatch, Tile};
use crate::Element;
use crate::arch::{self, Caching, OUTSIDE, Region};
use crate::launch::{Argument, Pointer};
use crate::layout::Distribution;
use core::hint::select_unpredictable;
use core::marker::PhantomData;

/// The row that each matrix of a batch repeats, or nothing.
#[derive(Argument, Clone, Copy, Debug)]
pub(crate) struct Line<'a> {
    data: Pointer<u8>,
    /// Bytes from one matrix to the next, and from one column to the next.
    stride: u64,
    step: u32,
    /// 0 for nothing.
    cols: u32,
    memory: PhantomData<&'a [u8]>,
}

impl Default for Line<'_> {
    fn default() -> Self {
        Self { data: Pointer::new(0), stride: 0, step: 0, cols: 0, memory: PhantomData }
    }
}

impl<'a> Line<'a> {
    /// `None` unless `batch` is empty, or has `count` matrices that repeat a row of neighbours, or one value.
    pub fn of(batch: AnyBatch<'a>, count: u32) -> Option<Self> {
        let (geometry, size, (address, stride)) = (batch.geometry(), batch.size(), batch.start_and_stride());
        let repeats = geometry.rows > 0 && geometry.row_stride == 0 && geometry.col_stride <= 1;
        match batch.count() {
            0 => Some(Self::default()),
            _ if !repeats || batch.count() < count || !(1..OUTSIDE / size).contains(&geometry.cols) => None,
            _ => {
                let (stride, step) = (stride.wrapping_mul(size.into()), geometry.col_stride as u32 * size);
                Some(Self { data: Pointer::new(address), stride, step, cols: geometry.cols, memory: PhantomData })
            }
        }
    }

    #[inline]
    pub fn is_there(&self) -> bool {
        self.cols > 0
    }

    /// Its values from column `first` on, as a column, with no branch. Outside it they are zero.
    ///
    /// # Safety
    /// The batch had this matrix, and elements of `T`'s size, which is 2 or 4. The compiler can see that the whole wave
    /// has the same line and matrix.
    #[inline]
    pub unsafe fn load<T: Element, D: Distribution>(&self, matrix: u32, first: u32) -> Tile<T, D> {
        let base = self.data.address().wrapping_add(u64::from(matrix).wrapping_mul(self.stride));
        let from = Region { base: base as _, shift: 0, open: true, caching: Caching::Usual };
        Tile::from_fn(|[index, _]| {
            let offset =
                select_unpredictable(first + index < self.cols, (first + index).wrapping_mul(self.step), OUTSIDE);
            // SAFETY: the caller's contract. What is read is an element, and any bits are a `T`.
            unsafe { core::ptr::from_ref(&arch::load_or_zero(from, offset, size_of::<T>() as u32)).cast::<T>().read() }
        })
    }
}
