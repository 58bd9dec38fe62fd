//! Leading axes as the rows of a matrix.

/// How `N` arrays with the same leading axes split into matrices.
pub struct Rows<const N: usize> {
    /// The first axes, which do not merge with the others. There is a matrix for each position along them.
    pub outer: usize,
    /// The rows of each matrix.
    pub count: usize,
    /// Each array's elements from one row to the next.
    pub strides: [usize; N],
}

impl<const N: usize> Rows<N> {
    /// The last axis of `shape` is the columns.
    pub fn of(shape: &[usize], strides: [&[usize]; N]) -> Rows<N> {
        let mut rows = Rows { outer: 0, count: 1, strides: [0; N] };
        for axis in (0..shape.len().saturating_sub(1)).rev().filter(|&axis| shape[axis] != 1) {
            let steps = strides.map(|strides| strides[axis]);
            if rows.count == 1 {
                rows.strides = steps;
            } else if steps != rows.strides.map(|stride| stride.saturating_mul(rows.count)) {
                return Rows { outer: axis + 1, ..rows };
            }
            rows.count = rows.count.saturating_mul(shape[axis]);
        }
        rows
    }

    /// The elements from an array's start to that of its matrix number `index`.
    pub fn start(&self, shape: &[usize], strides: &[usize], mut index: usize) -> usize {
        (0..self.outer).rev().fold(0, |offset, axis| {
            let position = index % shape[axis];
            index /= shape[axis];
            offset + position * strides[axis]
        })
    }
}
