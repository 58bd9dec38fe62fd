//! NumPy's rules for the shapes of a matrix product, reduced to strided batches.

use super::operand::{self, Role};
use super::rules::MAX_SIZE;
use super::{Addresses, Arrays, Description, Operand, Problem};
use crate::error::require;
use crate::operator::{Array, Strides, Tuple, VECTOR_BYTES};
use crate::{DType, Error, Result};

const A: usize = Operand::A as usize;
const B: usize = Operand::B as usize;

/// A length, and the elements that each operand moves by along it.
#[derive(Clone, Copy, Debug)]
struct Axis {
    length: usize,
    steps: [usize; Operand::COUNT],
}

impl Axis {
    const SINGLE: Axis = Axis { length: 1, steps: [0; Operand::COUNT] };

    /// The one axis that visits what this and `outer` visit together, if there is one.
    fn joined(self, outer: Axis) -> Option<Axis> {
        if self.length == 1 {
            return Some(outer);
        }
        let continues = self.steps.map(|step| step * self.length) == outer.steps;
        if continues { Some(Axis { length: self.length * outer.length, ..self }) } else { None }
    }
}

/// A product of arrays by the rules of `numpy.matmul`: one [`Problem`], and the addresses to launch it on.
///
/// Leading axes become rows or columns where they can, and otherwise the batch. Those that fit neither take a launch
/// for each of their positions.
///
/// ```
/// use wavetile::DType::F16;
/// use wavetile::gemm::{Array, ArrayProduct, Arrays};
///
/// let tokens = Array::new(F16, 0x10000, [(4, 800), (100, 8), (8, 1)])?;
/// let weights = Array::new(F16, 0x20000, [(8, 1), (2, 8)])?;
/// assert_eq!(ArrayProduct::shape(tokens.shape(), weights.shape())?, [4, 100, 2]);
/// let out = Array::new(F16, 0x30000, [(4, 200), (100, 2), (2, 1)])?;
/// let product = ArrayProduct::new(Arrays::new(&tokens, &weights, &out))?;
/// assert_eq!((product.problem().describe()?.m, product.launches(0).count()), (400, 1));
/// # Ok::<(), wavetile::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ArrayProduct {
    problem: Problem,
    first: [u64; Operand::COUNT],
    /// With steps in bytes.
    outer: Vec<Axis>,
}

impl ArrayProduct {
    /// The shape of the product of arrays of these shapes. A vector is a row on the left and a column on the right,
    /// and the result lacks that axis.
    pub fn shape(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
        let refused =
            |why| Error::InvalidArgument(format!("cannot multiply shapes {} and {}: {why}", Tuple(a), Tuple(b)));
        let (Some(&k), Some(&b_k)) = (a.last(), b.get(b.len().saturating_sub(2))) else {
            return Err(refused("a scalar is not a matrix".into()));
        };
        if k != b_k {
            return Err(refused(format!("A has {k} columns and B has {b_k} rows")));
        }
        let length = |shape: &[usize], from_end| shape.len().checked_sub(from_end).map(|axis| shape[axis]);
        let mut shape = Vec::with_capacity(a.len().max(b.len()));
        for from_end in (3..=a.len().max(b.len())).rev() {
            shape.push(match [a, b].map(|shape| length(shape, from_end).unwrap_or(1)) {
                [1, other] | [other, 1] => other,
                [left, right] if left == right => left,
                [left, right] => return Err(refused(format!("the batch lengths {left} and {right} do not broadcast"))),
            });
        }
        shape.extend(length(a, 2).into_iter().chain(length(b, 1).filter(|_| b.len() > 1)));
        Ok(shape)
    }

    /// The result's type when none is asked for: the inputs', but f16 for 8-bit floats and i32 for i8.
    pub fn usual_output(input: DType) -> DType {
        input.facts().product.map_or(input, |product| product.result)
    }

    /// Checks the shapes, and that C shares no byte with itself or with another operand.
    pub fn new(arrays: Arrays<'_>) -> Result<ArrayProduct> {
        Self::of(arrays, false)
    }

    /// As [`new`](Self::new), for a [batch-invariant](Problem::batch_invariant) problem. N is then B's own.
    pub fn batch_invariant(arrays: Arrays<'_>) -> Result<ArrayProduct> {
        Self::of(arrays, true)
    }

    fn of(arrays: Arrays<'_>, is_invariant: bool) -> Result<ArrayProduct> {
        let (list, Arrays { a, b, c, .. }) = (arrays.list(), arrays);
        let (mut outer, mut rows, mut cols) = axes(arrays)?;
        let bias_type = arrays.bias.or(arrays.c_in.filter(|_| c.dtype().is_fp8())).map(Array::dtype);
        let types = Description { bias_type, ..Problem::with_types([a, b, c].map(Array::dtype), 0, 0, 0).unchecked };
        for (operand, array) in present(&list) {
            let (name, wanted, given) = (operand.row().name, types.dtype(operand), array.dtype());
            require!(given == wanted, "{name} must be {wanted}, not {given}");
        }
        let (shape, strides) = (Tuple(c.shape()), Tuple(c.strides()));
        require!(!c.may_overlap_itself(), "C overlaps itself: {shape} with strides {strides}");
        for (operand, array) in present(&list) {
            require!(operand == Operand::C || !c.may_overlap(array), "C overlaps {}", operand.row().name);
        }
        let batch = if c.shape().contains(&0) {
            outer.clear();
            Axis { length: 0, ..Axis::SINGLE }
        } else {
            collapse(&mut outer, &mut rows, (!is_invariant).then_some(&mut cols))
        };
        if let Some(amax) = arrays.amax {
            require!(amax.shape().iter().all(|&length| length == 1), "amax is one number, not {}", Tuple(amax.shape()));
            require!(
                outer.is_empty(),
                "amax needs one launch: give both factors the same leading axes, or none, and make them contiguous"
            );
        }

        let sizes = list.map(|array| array.map_or(0, |array| array.dtype().size()));
        for axis in &mut outer {
            axis.steps = std::array::from_fn(|operand| axis.steps[operand] * sizes[operand]);
        }
        let first = list.map(|array| array.map_or(0, Array::address));
        let unaligned = |operand: usize| {
            let all_bits = outer.iter().fold(first[operand], |bits, axis| bits | axis.steps[operand] as u64);
            !all_bits.is_multiple_of(VECTOR_BYTES)
        };
        let (a_sum, b_sum) = (a.shape().len() - 1, b.shape().len().saturating_sub(2));
        let mut sum = Axis { length: a.shape()[a_sum], ..Axis::SINGLE };
        (sum.steps[A], sum.steps[B]) = (a.strides()[a_sum], b.strides()[b_sum]);
        let strides = |operand: Operand| {
            let along = |axis: operand::Axis| [rows, cols, sum, Axis::SINGLE][axis as usize].steps[operand as usize];
            let [row, col] = operand.row().axes.map(along);
            Strides { row, col, batch: batch.steps[operand as usize] }
        };
        let mut problem = Problem::with_types([a, b, c].map(Array::dtype), rows.length, cols.length, sum.length)
            .batch(batch.length)
            .a(strides(Operand::A))
            .b(strides(Operand::B))
            .c(strides(Operand::C))
            .unaligned(unaligned(A), unaligned(B))
            .batch_invariant(is_invariant);
        problem.unchecked.bias_type = bias_type;
        for (operand, _) in present(&list).filter(|&(operand, _)| is_optional(operand)) {
            let (row, step) = (operand.row(), strides(operand).row);
            require!(row.role != Role::Scale || step <= 1, "{} must be adjacent, not {step} elements apart", row.name);
            problem.unchecked.set_strides(operand, Some(strides(operand)));
        }
        Ok(ArrayProduct { problem, first, outer })
    }

    /// What each launch computes. Give it alpha, beta, an activation or a split, and plan it.
    pub fn problem(&self) -> Problem {
        self.problem
    }

    /// The addresses for each [`launch_raw`](crate::gemm::Plan::launch_raw). Launches on one stream can share the workspace.
    pub fn launches(&self, workspace: u64) -> impl Iterator<Item = Addresses> {
        (0..self.outer.iter().map(|axis| axis.length).product()).map(move |mut index: usize| {
            let list = self.outer.iter().fold(self.first, |addresses, axis| {
                let position = index % axis.length;
                index /= axis.length;
                std::array::from_fn(|operand| addresses[operand] + (position * axis.steps[operand]) as u64)
            });
            Addresses::from_list(list, workspace)
        })
    }
}

fn present<'a>(list: &[Option<&'a Array>]) -> impl Iterator<Item = (Operand, &'a Array)> {
    Operand::ALL.into_iter().zip(list).filter_map(|(operand, array)| Some((operand, (*array)?)))
}

fn is_optional(operand: Operand) -> bool {
    !matches!(operand.row().role, Role::Factor | Role::Result)
}

/// C's leading axes, its rows and its columns, with every operand broadcast along them.
fn axes(arrays: Arrays<'_>) -> Result<(Vec<Axis>, Axis, Axis)> {
    let Arrays { a, b, c, .. } = arrays;
    let result = ArrayProduct::shape(a.shape(), b.shape())?;
    let (has_rows, has_cols) = (a.shape().len() > 1, b.shape().len() > 1);
    let (leading, matrix) = result.split_at(result.len() - usize::from(has_rows) - usize::from(has_cols));
    let fits = |batch: &&[usize]| broadcasts(leading, batch);
    let Some(batch) = c.shape().strip_suffix(matrix).filter(fits) else {
        let [a, b, result, c] = [a.shape(), b.shape(), &result, c.shape()].map(Tuple);
        return Err(Error::InvalidArgument(format!("shapes {a} and {b} give {result}, but the output has shape {c}")));
    };
    let m = if has_rows { matrix[0] } else { 1 };
    let n = if has_cols { matrix[matrix.len() - 1] } else { 1 };
    let mut axes: Vec<_> = batch.iter().chain(&[m, n]).map(|&length| Axis { length, ..Axis::SINGLE }).collect();

    // The places in `axes` of each operand's last axes, last first. `None` is K, or an axis that must have length 1.
    let (row, col) = (Some(batch.len()), Some(batch.len() + 1));
    for (operand, array) in present(&arrays.list()) {
        let last_axes: &[_] = match [operand::Axis::M, operand::Axis::N].map(|axis| operand.row().axes.contains(&axis))
        {
            [true, true] => &[col, row][usize::from(!has_cols)..1 + usize::from(has_rows)],
            [true, false] => &[None, row],
            [false, true] if operand == Operand::B && !has_cols => &[None],
            [false, true] => &[col, None],
            [false, false] => &[None, None],
        };
        let places = last_axes.iter().copied().chain((0..batch.len()).rev().map(Some));
        if is_optional(operand) {
            let mut whole: Vec<_> = places.clone().map(|place| place.map_or(1, |place| axes[place].length)).collect();
            whole.reverse();
            let (name, given, wanted) = (operand.row().name, Tuple(array.shape()), Tuple(&whole));
            require!(broadcasts(array.shape(), &whole), "cannot broadcast {name} from shape {given} to {wanted}");
        }
        for (place, &stride) in places.zip(array.strides().iter().rev()) {
            place.inspect(|&place| axes[place].steps[operand as usize] = stride);
        }
    }
    let (rows, cols) = (axes[batch.len()], axes[batch.len() + 1]);
    axes.truncate(batch.len());
    Ok((axes, rows, cols))
}

fn broadcasts(from: &[usize], to: &[usize]) -> bool {
    from.len() <= to.len() && from.iter().rev().zip(to.iter().rev()).all(|(&from, &to)| from == 1 || from == to)
}

/// Joins leading axes to the rows, the columns and each other, and takes out the longest that is left as the batch.
/// C's elements have distinct addresses, so no product of lengths overflows.
fn collapse(leading: &mut Vec<Axis>, rows: &mut Axis, mut cols: Option<&mut Axis>) -> Axis {
    leading.retain(|axis| axis.length > 1);
    leading.sort_by_key(|axis| axis.steps[Operand::C as usize]);
    // Products that share one factor are a single product with more rows or columns, which reads that factor once.
    let absorb = |side: &mut Axis, along: operand::Axis, axis: Axis| {
        let allows = |joined: &Axis, operand: Operand| match operand.row() {
            row if !row.axes.contains(&along) => axis.steps[operand as usize] == 0,
            row => row.role != Role::Scale || joined.steps[operand as usize] <= 1,
        };
        let fits = |joined: &Axis| joined.length <= MAX_SIZE && Operand::ALL.into_iter().all(|it| allows(joined, it));
        side.joined(axis).filter(fits).map(|joined| *side = joined).is_some()
    };
    leading.retain(|&axis| {
        !absorb(rows, operand::Axis::M, axis) && !cols.as_mut().is_some_and(|cols| absorb(cols, operand::Axis::N, axis))
    });
    leading.dedup_by(|outer, inner| inner.joined(*outer).map(|joined| *inner = joined).is_some());
    leading.sort_by_key(|axis| axis.length);
    leading.pop().unwrap_or(Axis::SINGLE)
}

#[cfg(test)]
mod tests;
