//! An operand's bytes on the host, laid out as on the device.

use std::ops::Range;

use wavetile_kernel::element::facts::Number;
use wavetile_kernel::with_element;

use super::memory;
use super::random::{self, Fill, Values};
use crate::operator::{Footprint, Strides};
use crate::{Element, Result, Slice, SliceMut};

/// An operand is moved and checked in lines: its rows or columns, whichever have the smaller stride, each with
/// anything that lies between its elements.
impl Footprint {
    /// The length and the stride of the batch, of a matrix's lines, and of a line's elements. What repeats counts once.
    fn axes_of_lines(&self) -> [(usize, usize); 3] {
        let (Strides { row, col, batch }, [count, rows, cols]) = (self.strides, self.sizes);
        let distinct = |(length, stride): (usize, usize)| (if stride == 0 { length.min(1) } else { length }, stride);
        let [batch, rows, cols] = [(count, batch), (rows, row), (cols, col)].map(distinct);
        let along_rows = (cols.1 == 0, cols.1, cols.0 <= 1) <= (rows.1 == 0, rows.1, rows.0 <= 1);
        if along_rows { [batch, rows, cols] } else { [batch, cols, rows] }
    }

    fn line_bytes(&self) -> usize {
        let (length, stride) = self.axes_of_lines()[2];
        Footprint { strides: Strides { row: 0, col: stride, batch: 0 }, sizes: [1, 1, length], ..*self }.bytes()
    }

    fn bytes_in_lines(&self) -> usize {
        let [(batch, _), (lines, _), _] = self.axes_of_lines();
        self.line_bytes().saturating_mul(lines).saturating_mul(batch)
    }

    /// Whether the gaps are so large that only the lines are ever touched.
    pub(super) fn is_sparse(&self) -> bool {
        self.bytes() > self.bytes_in_lines().saturating_mul(4).max(64 << 20)
    }

    pub(super) fn touched_bytes(&self) -> usize {
        if self.is_sparse() { self.bytes_in_lines() } else { self.bytes() }
    }

    fn has_gaps(&self) -> bool {
        self.bytes() > self.bytes_in_lines()
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = Range<usize>> {
        let ([(batch, next), (count, step), _], bytes, size) =
            (self.axes_of_lines(), self.line_bytes(), self.dtype.size());
        (0..if bytes == 0 { 0 } else { batch * count }).map(move |line| {
            let start = (line / count * next + line % count * step) * size;
            start..start + bytes
        })
    }

    /// The parts that are worth moving to or from a device.
    pub(super) fn pieces(&self) -> Vec<Range<usize>> {
        if self.is_sparse() { self.lines().collect() } else { std::iter::once(0..self.bytes()).collect() }
    }

    /// A byte that makes every element NaN, or -1.
    pub(super) fn poison(&self) -> u8 {
        if self.dtype.is_fnuz() { 0x80 } else { 0xff }
    }
}

/// Aligned for any element.
pub(crate) struct Image {
    pub footprint: Footprint,
    words: Vec<u64>,
}

impl Image {
    fn zeroed(footprint: Footprint) -> Result<Image> {
        Ok(Image { footprint, words: memory::zeroed(footprint.bytes().div_ceil(8))? })
    }

    /// Random elements, with NaN between them so that a kernel that reads there is found out.
    pub fn random(footprint: Footprint, fill: Fill, seed: u64) -> Result<Image> {
        let (values, mean) = match fill {
            Fill::Random { values, mean } => (values, mean),
            Fill::Index { axis } => {
                // The numbers start again before they leave the type's range.
                let period = if footprint.dtype.size() == 1 { 1 << 7 } else { 1 << 15 };
                return Image::from_fn(footprint, |_, place| (place[axis] % period) as f32);
            }
            Fill::Ramp { limit, period } => {
                let half = (period / 2) as f32;
                return Image::from_fn(footprint, |at, _| ((at % period) as f32 - half) / half * limit);
            }
        };
        let mut image = Image::zeroed(footprint)?;
        let fill = |bytes: &mut [u8], seed| {
            with_element!(footprint.dtype, T => random::fill::<T>(bytemuck::cast_slice_mut(bytes), values, mean, seed));
        };
        if !footprint.has_gaps() {
            fill(image.bytes_mut(), seed);
            return Ok(image);
        }
        if !footprint.is_sparse() {
            image.bytes_mut().fill(footprint.poison());
        }
        let mut packed = memory::zeroed::<u64>(footprint.bytes_in_lines().div_ceil(8))?;
        let packed = bytemuck::cast_slice_mut(&mut packed);
        fill(packed, seed);
        for (index, line) in footprint.lines().enumerate() {
            image.bytes_mut()[line.clone()].copy_from_slice(&packed[index * line.len()..][..line.len()]);
        }
        Ok(image)
    }

    /// `value` takes an element's number, and its row and column.
    fn from_fn(footprint: Footprint, value: impl Fn(usize, [usize; 2]) -> f32) -> Result<Image> {
        let mut image = Image::random(footprint, Fill::Random { values: Values::Integers(0), mean: 0.0 }, 0)?;
        let (Strides { row, col, batch }, [count, rows, cols]) = (footprint.strides, footprint.sizes);
        with_element!(footprint.dtype, T => {
            let elements: &mut [T] = bytemuck::cast_slice_mut(image.bytes_mut());
            for at in 0..count * rows * cols {
                let (matrix, place) = (at / (rows * cols), [at / cols % rows, at % cols]);
                elements[matrix * batch + place[0] * row + place[1] * col] = <T as Element>::from_f32(value(at, place));
            }
        });
        Ok(image)
    }

    pub fn download(footprint: Footprint, from: Slice<'_, u8>) -> Result<Image> {
        let mut image = Image::zeroed(footprint)?;
        for piece in footprint.pieces() {
            from.slice(piece.clone())?.read(&mut image.bytes_mut()[piece])?;
        }
        Ok(image)
    }

    pub fn upload(&self, mut to: SliceMut<'_, u8>) -> Result<()> {
        for piece in self.footprint.pieces() {
            to.as_slice_mut().slice_mut(piece.clone())?.write(&self.bytes()[piece])?;
        }
        Ok(())
    }

    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.footprint.bytes()]
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.footprint.bytes()]
    }

    pub fn same_as(&self, other: &Image) -> bool {
        self.footprint.pieces().into_iter().all(|piece| self.bytes()[piece.clone()] == other.bytes()[piece])
    }

    /// Whether something was written between the elements. The gaps of a sparse operand are not watched.
    pub fn gaps_were_written(&self) -> bool {
        if !self.footprint.has_gaps() || self.footprint.is_sparse() {
            return false;
        }
        let written = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte != self.footprint.poison()).count();
        written(self.bytes()) > self.footprint.lines().map(|line| written(&self.bytes()[line])).sum()
    }

    /// Whether an element of a floating-point output still holds the poison.
    pub fn has_unwritten_elements(&self) -> bool {
        fn holds<const SIZE: usize>(bytes: &[u8], poison: u8) -> bool {
            bytes.as_chunks::<SIZE>().0.contains(&[poison; SIZE])
        }
        let holds = [holds::<1>, holds::<2>, holds::<4>, holds::<8>][self.footprint.dtype.size().ilog2() as usize];
        let holds_poison = |part: Range<usize>| holds(&self.bytes()[part], self.footprint.poison());
        match self.footprint.dtype.facts().number {
            Number::Integer => false,
            _ if self.footprint.has_gaps() => self.footprint.lines().any(holds_poison),
            _ => holds_poison(0..self.footprint.bytes()),
        }
    }
}
