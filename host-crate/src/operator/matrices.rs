//! Part of an operand, in the form that kernels take.

use wavetile_kernel::launch::{Pointer, PointerMut, TensorMap};
use wavetile_kernel::tile::{AnyBatch, AnyBatchMut, Geometry};

use super::{Strides, VECTOR_BYTES};
use crate::device::TensorMapLayout;
use crate::{DType, Device, Result};

/// Whether a tensor map takes a stride of `bytes`.
pub(crate) fn is_tensor_stride(bytes: usize) -> bool {
    (bytes as u64).is_multiple_of(VECTOR_BYTES) && bytes < 1 << 40
}

/// Evenly spaced matrices at a device address.
#[derive(Clone, Copy)]
pub(crate) struct Matrices {
    pub dtype: DType,
    pub address: u64,
    pub geometry: Geometry,
    pub count: u32,
    pub stride: u64,
}

impl Matrices {
    /// The `size` matrices, rows and columns from `start` of the operand at `address`.
    pub fn of(dtype: DType, address: u64, strides: Strides, start: [usize; 3], size: [usize; 3]) -> Matrices {
        // With K = 0 an input has no elements, and so nothing has bounded its strides.
        let skipped = start.into_iter().zip([strides.batch, strides.row, strides.col]);
        let skipped = skipped.fold(0usize, |sum, (index, stride)| sum.wrapping_add(index.wrapping_mul(stride)));
        let address = address.wrapping_add(skipped.wrapping_mul(dtype.size()) as u64);
        let (geometry, count) = (geometry(strides, size[1], size[2]), size[0] as u32);
        Matrices { dtype, address, geometry, count, stride: strides.batch as u64 }
    }

    /// An operand that a kernel is not given.
    #[cfg(feature = "moe")]
    pub const fn none(dtype: DType) -> Matrices {
        Matrices { dtype, address: 0, geometry: Geometry::row_major(0, 0), count: 0, stride: 0 }
    }

    /// The bits of the first matrix.
    ///
    /// # Safety
    /// As [`read`](Self::read).
    #[cfg(feature = "moe")]
    pub unsafe fn view<T: crate::Element>(&self) -> wavetile_kernel::tile::View<'static, T> {
        // SAFETY: the caller's contract.
        unsafe { self.read() }.bits().matrix(0)
    }

    /// # Safety
    /// As [`read`](Self::read).
    #[cfg(feature = "moe")]
    pub unsafe fn view_mut<T: crate::Element>(&self) -> wavetile_kernel::tile::ViewMut<'static, T> {
        // SAFETY: the caller's contract.
        unsafe { self.write() }.bits().matrix(0)
    }

    pub fn transposed(self) -> Matrices {
        Matrices { geometry: self.geometry.transposed(), ..self }
    }

    /// The copy engine's map, if their rows are contiguous, for boxes of `lines` rows of `line_bytes`.
    pub fn tensor_map(&self, device: &Device, [lines, line_bytes]: [u32; 2], fetch_bytes: u32) -> Result<TensorMap> {
        let Matrices { dtype, address, geometry, count, stride } = *self;
        let (count, stride) = if stride == 0 { (1, geometry.row_stride) } else { (count, stride) };
        let layout = TensorMapLayout {
            element_bytes: dtype.size(),
            lengths: [geometry.cols, geometry.rows, count].map(u64::from),
            strides: [1, geometry.row_stride, stride].map(|elements| elements * dtype.size() as u64),
            tile: [line_bytes / dtype.size() as u32, lines, 1],
            swizzle_bytes: line_bytes,
            l2_promotion_bytes: fetch_bytes,
        };
        device.tensor_map(address, &layout).map(TensorMap::new)
    }

    /// # Safety
    /// Every element is device memory until the kernel that gets them ends.
    pub unsafe fn read(&self) -> AnyBatch<'static> {
        // SAFETY: the caller's contract.
        unsafe { AnyBatch::from_raw(self.dtype, Pointer::new(self.address), self.geometry, self.count, self.stride) }
    }

    /// # Safety
    /// As [`read`](Self::read).
    pub unsafe fn write(&self) -> AnyBatchMut<'static> {
        let Matrices { dtype, address, geometry, count, stride } = *self;
        // SAFETY: the caller's contract.
        unsafe { AnyBatchMut::from_raw(dtype, PointerMut::new(address), geometry, count, stride) }
    }
}

/// One matrix of an operand, as kernels take it. Its sizes are below 2^32.
pub(crate) fn geometry(strides: Strides, rows: usize, cols: usize) -> Geometry {
    Geometry { rows: rows as u32, cols: cols as u32, row_stride: strides.row as u64, col_stride: strides.col as u64 }
}
