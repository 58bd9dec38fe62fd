//! An operand's bytes on the host, laid out as on the device.

use std::ops::Range;

use crate::cli::{Outcome, memory};
use crate::gemm::Strides;
use crate::reference::{self, Values, with_element};
use crate::{DType, Slice, SliceMut};

/// A batch of matrices, each with a stride of 1 along one axis.
#[derive(Clone, Copy)]
pub struct Extent {
    pub dtype: DType,
    pub strides: Strides,
    /// The batch count, rows and columns.
    pub sizes: [usize; 3],
}

impl Extent {
    /// From the first element to the last.
    pub fn bytes(&self) -> usize {
        let [batch, rows, cols] = self.sizes;
        self.strides.span(batch, rows, cols).unwrap_or(usize::MAX).saturating_mul(self.dtype.size())
    }

    fn distinct_sizes(&self) -> [usize; 3] {
        let [batch, rows, cols] = self.sizes;
        [if self.strides.batch == 0 { batch.min(1) } else { batch }, rows, cols]
    }

    fn element_bytes(&self) -> usize {
        self.distinct_sizes().into_iter().fold(self.dtype.size(), usize::saturating_mul)
    }

    /// Whether the gaps are so large that only the elements are ever touched.
    pub fn is_sparse(&self) -> bool {
        self.bytes() > self.element_bytes().saturating_mul(4).max(64 << 20)
    }

    pub fn touched_bytes(&self) -> usize {
        if self.is_sparse() { self.element_bytes() } else { self.bytes() }
    }

    fn has_gaps(&self) -> bool {
        self.bytes() > self.element_bytes()
    }

    /// The bytes of each contiguous row or column.
    fn lines(&self) -> impl Iterator<Item = Range<usize>> {
        let ([batch, rows, cols], Strides { row, col, batch: batch_stride }) = (self.distinct_sizes(), self.strides);
        let (count, length, step) =
            if col == 1 && (row != 1 || rows == 1) { (rows, cols, row) } else { (cols, rows, col) };
        let size = self.dtype.size();
        (0..if length == 0 { 0 } else { batch * count }).map(move |line| {
            let start = line / count * batch_stride + line % count * step;
            start * size..(start + length) * size
        })
    }

    /// The parts that are worth moving to or from a device.
    pub fn pieces(&self) -> Vec<Range<usize>> {
        if self.is_sparse() { self.lines().collect() } else { std::iter::once(0..self.bytes()).collect() }
    }

    /// A byte that makes every element NaN, or -1.
    pub fn poison(&self) -> u8 {
        if self.dtype.is_fnuz() { 0x80 } else { 0xff }
    }
}

/// Aligned for any element.
pub struct Image {
    pub extent: Extent,
    words: Vec<u32>,
}

impl Image {
    fn zeroed(extent: Extent) -> Outcome<Image> {
        Ok(Image { extent, words: memory::zeroed(extent.bytes().div_ceil(4))? })
    }

    /// Random elements, with NaN between them so that a kernel that reads there is found out.
    pub fn random(extent: Extent, values: Values, seed: u64) -> Outcome<Image> {
        let mut image = Image::zeroed(extent)?;
        let fill = |bytes: &mut [u8], seed| {
            with_element!(extent.dtype, T => reference::fill::<T>(bytemuck::cast_slice_mut(bytes), values, seed));
        };
        if !extent.has_gaps() {
            fill(image.bytes_mut(), seed);
            return Ok(image);
        }
        if !extent.is_sparse() {
            image.bytes_mut().fill(extent.poison());
        }
        let mut packed = memory::zeroed::<u32>(extent.element_bytes().div_ceil(4))?;
        let packed = bytemuck::cast_slice_mut(&mut packed);
        fill(packed, seed);
        for (index, line) in extent.lines().enumerate() {
            image.bytes_mut()[line.clone()].copy_from_slice(&packed[index * line.len()..][..line.len()]);
        }
        Ok(image)
    }

    pub fn download(extent: Extent, from: Slice<'_, u8>) -> Outcome<Image> {
        let mut image = Image::zeroed(extent)?;
        for piece in extent.pieces() {
            from.slice(piece.clone())?.read(&mut image.bytes_mut()[piece])?;
        }
        Ok(image)
    }

    pub fn upload(&self, mut to: SliceMut<'_, u8>) -> Outcome {
        for piece in self.extent.pieces() {
            to.as_slice_mut().slice_mut(piece.clone())?.write(&self.bytes()[piece])?;
        }
        Ok(())
    }

    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.extent.bytes()]
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.extent.bytes()]
    }

    pub fn same_as(&self, other: &Image) -> bool {
        self.extent.pieces().into_iter().all(|piece| self.bytes()[piece.clone()] == other.bytes()[piece])
    }

    /// Whether something was written between the elements. The gaps of a sparse operand are not watched.
    pub fn gaps_were_written(&self) -> bool {
        if !self.extent.has_gaps() || self.extent.is_sparse() {
            return false;
        }
        let written = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte != self.extent.poison()).count();
        written(self.bytes()) > self.extent.lines().map(|line| written(&self.bytes()[line])).sum()
    }

    /// Whether an element of a floating-point output still holds the poison.
    pub fn has_unwritten_elements(&self) -> bool {
        let holds_poison = |part: Range<usize>| match self.extent.dtype {
            DType::I32 => false,
            DType::F32 => bytemuck::cast_slice(&self.bytes()[part]).contains(&u32::MAX),
            _ => bytemuck::cast_slice(&self.bytes()[part]).contains(&u16::MAX),
        };
        if self.extent.has_gaps() {
            self.extent.lines().any(holds_poison)
        } else {
            holds_poison(0..self.extent.bytes())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stray_and_missing_writes_are_seen() {
        let extent = Extent { dtype: DType::F16, strides: Strides { row: 1, col: 4, batch: 9 }, sizes: [2, 3, 2] };
        let mut image = Image::random(extent, Values::Normal(1.0), 1).unwrap();
        assert_eq!(extent.lines().collect::<Vec<_>>(), [0..6, 8..14, 18..24, 26..32]);
        assert!(!image.gaps_were_written() && !image.has_unwritten_elements());
        image.bytes_mut()[16] = 0;
        image.bytes_mut()[30..].fill(0xff);
        assert!(image.gaps_were_written() && image.has_unwritten_elements());
    }
}
