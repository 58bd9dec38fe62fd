//! Strided matrices in host memory, of any element type.

use std::ops::Range;

use half::slice::HalfFloatSliceExt;
use wavetile_kernel::{DType, Element, f16, with_element};

use crate::operator::Strides;

/// A rectangle of one batch's C.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Block {
    pub batch: usize,
    pub rows: Range<usize>,
    pub cols: Range<usize>,
}

impl Block {
    pub fn len(&self) -> usize {
        self.rows.len() * self.cols.len()
    }

    /// The batch, row and column of each element, in row-major order.
    pub fn indices(&self) -> impl Iterator<Item = [usize; 3]> {
        let mut next = [self.batch, self.rows.start, self.cols.start];
        (0..self.len()).map(move |_| {
            let [batch, row, col] = next;
            next = if col + 1 < self.cols.end { [batch, row, col + 1] } else { [batch, row + 1, self.cols.start] };
            [batch, row, col]
        })
    }
}

/// A batch of matrices. Whoever makes one has checked that `bytes` holds every element that will be read.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    pub dtype: DType,
    pub bytes: &'a [u8],
    pub strides: Strides,
}

/// Part of a matrix, widened, in the order in which memory holds it.
#[derive(Default)]
pub(crate) struct Panel<T> {
    pub values: Vec<T>,
    pub row_stride: usize,
    pub col_stride: usize,
}

impl Matrix<'_> {
    pub fn offset(&self, [batch, row, col]: [usize; 3]) -> usize {
        batch * self.strides.batch + row * self.strides.row + col * self.strides.col
    }

    #[inline]
    fn element<T: Element>(&self, offset: usize) -> T {
        bytemuck::pod_read_unaligned(&self.bytes[offset * size_of::<T>()..][..size_of::<T>()])
    }

    /// One element, exactly.
    #[inline]
    pub fn get(&self, index: [usize; 3]) -> f64 {
        let offset = self.offset(index);
        with_element!(self.dtype, T => self.element::<T>(offset).cast())
    }

    pub fn panel_in_f64(&self, block: Block) -> Panel<f64> {
        Panel {
            values: block.indices().map(|index| self.get(index)).collect(),
            row_stride: block.cols.len(),
            col_stride: 1,
        }
    }

    pub(crate) fn read_panel(&self, batch: usize, rows: Range<usize>, cols: Range<usize>, panel: &mut Panel<f32>) {
        let (row_step, col_step) = (self.strides.row, self.strides.col);
        let along_rows = rows.len() == 1 || (cols.len() > 1 && col_step <= row_step);
        let (line, line_step, step) =
            if along_rows { (cols.len(), row_step, col_step) } else { (rows.len(), col_step, row_step) };
        (panel.row_stride, panel.col_stride) = if along_rows { (line, 1) } else { (1, line) };
        panel.values.resize(rows.len() * cols.len(), 0.0);
        let origin = self.offset([batch, rows.start, cols.start]);
        for (index, values) in panel.values.chunks_exact_mut(line).enumerate() {
            self.read_line(origin + index * line_step, step, values);
        }
    }

    fn read_line(&self, start: usize, step: usize, values: &mut [f32]) {
        let size = self.dtype.size();
        if step != 1 {
            return with_element!(self.dtype, T => for (index, value) in values.iter_mut().enumerate() {
                *value = self.element::<T>(start + index * step).to_f32();
            });
        }
        let bytes = &self.bytes[start * size..][..values.len() * size];
        match (self.dtype, bytemuck::try_cast_slice::<u8, f16>(bytes)) {
            // Only the slice form keeps the CPU's conversion instruction inside its loop.
            (DType::F16, Ok(halves)) => halves.convert_to_f32_slice(values),
            (dtype, _) => with_element!(dtype, T => {
                for (value, bytes) in values.iter_mut().zip(bytes.chunks_exact(size_of::<T>())) {
                    *value = bytemuck::pod_read_unaligned::<T>(bytes).to_f32();
                }
            }),
        }
    }
}
