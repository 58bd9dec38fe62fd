//! Matrix products on the CPU, and the standard that a device's result is held to.

mod formula;
#[cfg(any(test, feature = "cli"))]
mod judge;
#[cfg(any(test, feature = "cli"))]
mod naive;
mod product;
mod standard;
#[cfg(test)]
mod tests;

use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

use bytemuck::cast_slice;
#[cfg(any(test, feature = "cli"))]
#[cfg(feature = "moe")]
pub(crate) use formula::activate;
pub(crate) use judge::{Checker, Judge};
use product::Factors;
use standard::Standard;
pub use standard::Tolerance;
use wavetile_kernel::with_element;

use super::problem::{Axis, Description, Operand, Problem};
use crate::error::require;
use crate::harness::matrix::{Block, Matrix};
use crate::harness::rounding::Grid;
use crate::harness::{Report, memory, threads};
use crate::{DType, Element, Result};

/// A problem with its inputs in host memory, laid out as on the device. A plain [`Problem`] takes them as bytes.
#[derive(Clone, Copy)]
#[must_use]
pub struct Reference<'a, C = u8> {
    problem: Problem,
    /// What each operand holds before the product.
    inputs: [&'a [u8]; Operand::COUNT],
    tolerance: Tolerance,
    output: PhantomData<C>,
}

impl<'a, C: Element> Reference<'a, C> {
    /// The reference for a product, with the [standard](Tolerance::Standard) tolerance.
    pub fn new<A: Element, B: Element>(problem: &Problem<A, B, C>, a: &'a [A], b: &'a [B]) -> Self {
        let (problem, inputs) = (problem.untyped(), [&[][..]; Operand::COUNT]);
        let bare = Reference { problem, inputs, tolerance: Tolerance::Standard, output: PhantomData };
        bare.with(Operand::A, a).with(Operand::B, b)
    }

    fn with<T: Element>(mut self, operand: Operand, elements: &'a [T]) -> Self {
        self.inputs[operand as usize] = cast_slice(elements);
        self
    }

    /// The tolerance that [`check`](Self::check) applies.
    pub fn tolerance(self, tolerance: Tolerance) -> Self {
        Reference { tolerance, ..self }
    }

    /// Compares every element of `c` with the reference, on all cores and in a few megabytes for each.
    ///
    /// A wrong result is a [`Report`] that says so. An invalid problem or a slice that is too short is an error.
    pub fn check(&self, c: &[C]) -> Result<Report> {
        let problem = self.problem.describe()?.effective();
        let (factors, standard) = self.parts(&problem)?;
        Ok(check(factors, &standard, matrix(&problem, Operand::C, "C", cast_slice(c), LIKE_C)?))
    }

    /// C as the reference has it, rounded once. Whatever lies between its elements is zero.
    pub fn compute(&self) -> Result<Vec<C>> {
        let problem = self.problem.describe()?.effective();
        let (factors, standard) = self.parts(&problem)?;
        let mut c = memory::zeroed(problem.footprint(Operand::C).bytes() / size_of::<C>())?;
        compute(factors, &standard, bytemuck::cast_slice_mut(&mut c));
        Ok(c)
    }

    /// As [`check`](Self::check) for part of C, given its sums of a x b and of |a x b| in row-major order.
    #[cfg(any(test, feature = "cli"))]
    fn check_sums(&self, c: &[C], part: &[std::ops::Range<usize>; 3], sums: [&[f64]; 2]) -> Result<Report> {
        const RUN: usize = 1 << 16;
        let problem = self.problem.describe()?.effective();
        let (standard, c) = (self.parts(&problem)?.1, matrix(&problem, Operand::C, "C", cast_slice(c), LIKE_C)?);
        let ([batches, rows, cols], share) = (part, self.tolerance.share(&problem));
        let reports = threads::fold((0..sums[0].len()).step_by(RUN), |mut report: Report, start| {
            for (at, (&product, &magnitude)) in (start..start + RUN).zip(sums[0][start..].iter().zip(&sums[1][start..]))
            {
                let (line, col) = (at / cols.len(), cols.start + at % cols.len());
                let index = [batches.start + line / rows.len(), rows.start + line % rows.len(), col];
                report.record(standard.judge(index, c.get(index), (product, magnitude), share));
            }
            report
        });
        Ok(reports.into_iter().fold(Report::default(), Report::merge))
    }

    fn parts<'p>(&'p self, problem: &'p Description) -> Result<(Factors<'p>, Standard<'p>)> {
        let input = |operand: Operand, axes| {
            let name = if operand == Operand::C { "the old C" } else { operand.row().name };
            matrix(problem, operand, name, self.inputs[operand as usize], axes)
        };
        let [a, b] = [Operand::A, Operand::B].map(|factor| input(factor, factor.row().axes));
        let (factors, mut terms) = (Factors { a: a?, b: b?, k: problem.k }, [None; Operand::COUNT]);
        for (operand, requirement) in Operand::ALL.into_iter().zip(problem.requirements()) {
            terms[operand as usize] = requirement.access.reads().then(|| input(operand, LIKE_C)).transpose()?;
        }
        Ok((factors, Standard { problem, tolerance: self.tolerance, grid: Grid::of(problem.c_type), terms }))
    }
}

impl<C> std::fmt::Debug for Reference<'_, C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut reference = f.debug_struct("Reference");
        reference.field("problem", &self.problem).field("tolerance", &self.tolerance).finish_non_exhaustive()
    }
}

const LIKE_C: [Axis; 2] = [Axis::M, Axis::N];

/// An operand that the problem has, as matrices along `axes`.
fn matrix<'a>(
    problem: &Description,
    operand: Operand,
    name: &str,
    bytes: &'a [u8],
    axes: [Axis; 2],
) -> Result<Matrix<'a>> {
    let footprint = problem.footprint(operand);
    let (length, held) = (footprint.span(), bytes.len() / footprint.dtype.size());
    require!(held >= length, "the reference needs {length} elements for {name}, and was given {held}");
    let strides = problem.strides_along(operand, axes).unwrap_or(footprint.strides);
    Ok(Matrix { dtype: footprint.dtype, bytes, strides })
}

fn blocks(problem: &Description) -> impl ExactSizeIterator<Item = Block> + Send {
    /// Large enough that reading the factors costs little beside multiplying them.
    const SIDE: usize = 512;
    let Description { batch, m, n, .. } = *problem;
    let (down, across) = (m.div_ceil(SIDE), n.div_ceil(SIDE));
    let span = |index: usize, length: usize| index * SIDE..length.min((index + 1) * SIDE);
    (0..down * across * batch).map(move |at| Block {
        batch: at / across / down,
        rows: span(at / across % down, m),
        cols: span(at % across, n),
    })
}

fn check(factors: Factors<'_>, standard: &Standard<'_>, c: Matrix<'_>) -> Report {
    let share = standard.tolerance.share(standard.problem);
    let reports = threads::fold(blocks(standard.problem), |mut report: Report, block| {
        let mut judge = |index, sums| report.record(standard.judge(index, c.get(index), sums, share));
        if standard.problem.a_type != DType::F64
            && share.is_some_and(|share| is_surely_correct(factors, standard, c, &block, share))
        {
            report.checked += block.len() as u64;
        } else if let Some(products) =
            (share.is_none() && standard.problem.a_type != DType::F64).then(|| factors.small_integers(&block)).flatten()
        {
            block.indices().zip(products).for_each(|(index, product)| judge(index, (product.into(), 0.0)));
        } else {
            let sums = factors.in_f64(&block);
            let sums = sums.products.into_iter().zip(sums.magnitudes);
            block.indices().zip(sums).for_each(|(index, sums)| judge(index, sums));
        }
        report
    });
    reports.into_iter().fold(Report::default(), Report::merge)
}

/// Whether an `f32` product alone proves the block correct, for a quarter of the work.
///
/// With S the sum of magnitudes, the estimate is within `error x S` of the reference. So an element within
/// `(share - error) x S` of the estimate is within `share x S` of the reference, and any floor under S will do.
fn is_surely_correct(factors: Factors<'_>, standard: &Standard<'_>, c: Matrix<'_>, block: &Block, share: f64) -> bool {
    let estimate = factors.estimate(block);
    let margin = share - estimate.error;
    let lost_to_underflow = estimate.underflow / margin;
    margin > 0.0
        && block.indices().zip(estimate.elements()).all(|(index, (product, floor))| {
            standard.admits(index, c.get(index), product, floor - lost_to_underflow, margin)
        })
}

fn compute(factors: Factors<'_>, standard: &Standard<'_>, c: &mut [u8]) {
    let Description { c_type, c: strides, .. } = *standard.problem;
    let (layout, c) = (Matrix { dtype: c_type, bytes: &[], strides }, Mutex::new(c));
    threads::fold(blocks(standard.problem), |(), block| {
        let products = factors.in_f64(&block).products;
        let mut c = c.lock().unwrap_or_else(PoisonError::into_inner);
        for (index, product) in block.indices().zip(products) {
            let (value, element) = (standard.expected(index, product), &mut c[layout.offset(index) * c_type.size()..]);
            with_element!(c_type, T => element[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value.cast::<T>())));
        }
    });
}
