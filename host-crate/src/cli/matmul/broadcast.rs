//! NumPy's rules for the shapes of a matrix product, reduced to strided batches.

use crate::gemm::Strides;

/// A length, and the steps along it in A, B and C.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Axis {
    length: usize,
    steps: [usize; 3],
}

/// A product of two arrays: one strided batch, repeated at some offsets if its leading axes do not merge into one.
#[derive(Debug, PartialEq)]
pub struct Product {
    /// Of the result, which is row-major.
    pub shape: Vec<usize>,
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub strides: [Strides; 3],
    outer: Vec<Axis>,
}

/// The length and stride of each of an array's axes.
pub type Axes = Vec<(usize, usize)>;

impl Product {
    pub fn new(mut a: Axes, mut b: Axes) -> Result<Product, String> {
        let lengths = |axes: &Axes| axes.iter().map(|axis| axis.0).collect::<Vec<_>>();
        let shapes = format!("cannot multiply shapes {:?} and {:?}", lengths(&a), lengths(&b));
        let (Some((k, a_col)), Some(b_last)) = (a.pop(), b.pop()) else {
            return Err(format!("{shapes}: a scalar is not a matrix"));
        };
        // A vector is a row on the left and a column on the right, and the result lacks that axis.
        let rows = a.pop();
        let ((b_k, b_row), cols) = b.pop().map_or((b_last, None), |shared| (shared, Some(b_last)));
        if k != b_k {
            return Err(format!("{shapes}: A has {k} columns and B has {b_k} rows"));
        }
        let ((m, a_row), (n, b_col)) = (rows.unwrap_or((1, 0)), cols.unwrap_or((1, 0)));
        let too_large = || format!("{shapes}: the result is too large");

        let mut shape: Vec<usize> = [cols, rows].into_iter().flatten().map(|axis| axis.0).collect();
        let (mut outer, mut c_step) = (Vec::<Axis>::new(), m.checked_mul(n).ok_or_else(too_large)?);
        while !a.is_empty() || !b.is_empty() {
            let pair = [a.pop(), b.pop()].map(|axis| axis.filter(|axis| axis.0 != 1));
            let length = match pair.map(|axis| axis.map(|axis| axis.0)) {
                [Some(left), Some(right)] if left != right => {
                    return Err(format!("{shapes}: the batch lengths {left} and {right} do not broadcast"));
                }
                [left, right] => left.or(right).unwrap_or(1),
            };
            let [a_step, b_step] = pair.map(|axis| axis.map_or(0, |axis| axis.1));
            let steps = [a_step, b_step, c_step];
            match outer.last_mut() {
                _ if length == 1 => {}
                Some(inner) if inner.steps.map(|step| step.saturating_mul(inner.length)) == steps => {
                    inner.length = inner.length.saturating_mul(length);
                }
                _ => outer.push(Axis { length, steps }),
            }
            shape.push(length);
            c_step = c_step.checked_mul(length).ok_or_else(too_large)?;
        }
        shape.reverse();
        outer.sort_by_key(|axis| axis.length);
        let Axis { length: batch, steps } = outer.pop().unwrap_or(Axis { length: 1, steps: [0; 3] });
        let strides = [
            Strides { row: a_row, col: a_col, batch: steps[0] },
            Strides { row: b_row, col: b_col, batch: steps[1] },
            Strides { row: n, col: 1, batch: steps[2] },
        ];
        Ok(Product { shape, batch, m, n, k, strides, outer })
    }

    pub fn elements(&self) -> usize {
        if self.shape.contains(&0) { 0 } else { self.shape.iter().product() }
    }

    /// Where each strided batch starts in A, B and C.
    pub fn offsets(&self) -> impl Iterator<Item = [usize; 3]> {
        let count = if self.elements() == 0 { 0 } else { self.outer.iter().map(|axis| axis.length).product() };
        (0..count).map(|mut index| {
            self.outer.iter().fold([0; 3], |offsets, axis| {
                let position = index % axis.length;
                index /= axis.length;
                [0, 1, 2].map(|operand| offsets[operand] + position * axis.steps[operand])
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn product(a: &[usize], b: &[usize]) -> Result<Product, String> {
        let axes = |shape: &[usize]| (0..shape.len()).map(|at| (shape[at], shape[at + 1..].iter().product())).collect();
        Product::new(axes(a), axes(b))
    }

    #[test]
    fn shapes_are_numpys() {
        let shape = |a: &[usize], b: &[usize]| product(a, b).unwrap().shape;
        assert_eq!(shape(&[4], &[4]), [0; 0]);
        assert_eq!(shape(&[4], &[2, 4, 5]), [2, 5]);
        assert_eq!(shape(&[2, 3, 4], &[4]), [2, 3]);
        assert_eq!(shape(&[7, 1, 3, 4], &[0, 4, 5]), [7, 0, 3, 5]);
        assert!(product(&[], &[1]).is_err() && product(&[3, 4], &[5, 6]).is_err());
        assert!(product(&[2, 3, 4], &[3, 4, 5]).is_err() && product(&[1 << 40, 0], &[0, 1 << 40]).is_err());
    }

    #[test]
    fn leading_axes_merge_where_they_can() {
        let merged = product(&[2, 1, 3, 4, 5], &[5, 6]).unwrap();
        assert_eq!((merged.batch, merged.strides[1].batch, merged.offsets().count()), (6, 0, 1));
        let crossed = product(&[2, 1, 4, 5], &[3, 5, 6]).unwrap();
        assert_eq!((crossed.batch, crossed.offsets().collect()), (3, vec![[0, 0, 0], [20, 0, 72]]));
    }
}
