//! One block of AB: quickly in `f32` with a proven error, or in `f64`.

use std::ops::Range;

use crate::DType;
use crate::harness::matrix::{Block, Matrix, Panel};

/// The largest relative error of one rounding to `f32`.
const ROUNDOFF: f64 = 1.0 / (1u64 << 24) as f64;

/// A block of sums in row-major order.
pub(super) struct Sums<T> {
    /// The sum of a x b over K.
    pub products: Vec<T>,
    /// The sum of |a x b|; in an [`Estimate`], over part of K only.
    pub magnitudes: Vec<T>,
}

/// Sums in `f32`, with what is known of their error.
pub(super) struct Estimate {
    sums: Sums<f32>,
    /// No product is further from the true one than this, times the true sum of magnitudes, plus `underflow`.
    pub error: f64,
    pub underflow: f64,
}

impl Estimate {
    /// Each product, with a number that its true sum of magnitudes is sure to reach.
    pub fn elements(&self) -> impl Iterator<Item = (f64, f64)> {
        self.sums.products.iter().zip(&self.sums.magnitudes).map(|(&product, &partial)| {
            let floor = f64::from(product.abs().max(partial)) * (1.0 - self.error) - self.underflow;
            (product.into(), floor)
        })
    }
}

/// The two factors, and the length of the axis that they share.
#[derive(Clone, Copy)]
pub(super) struct Factors<'a> {
    pub a: Matrix<'a>,
    pub b: Matrix<'a>,
    pub k: usize,
}

impl Factors<'_> {
    /// Calls `visit` with each run of `depth` steps of K, until it returns `None`.
    fn panels(
        &self,
        block: &Block,
        depth: usize,
        mut visit: impl FnMut(Range<usize>, &mut Panel<f32>, &mut Panel<f32>) -> Option<()>,
    ) -> Option<()> {
        let (mut a, mut b) = (Panel::default(), Panel::default());
        (0..self.k).step_by(depth).try_for_each(|start| {
            let steps = start..self.k.min(start + depth);
            self.a.read_panel(block.batch, block.rows.clone(), steps.clone(), &mut a);
            self.b.read_panel(block.batch, steps.clone(), block.cols.clone(), &mut b);
            visit(steps, &mut a, &mut b)
        })
    }

    /// A product passes through at most `depth` roundings in its run of K and one more for each run, which for
    /// runs of 2 sqrt(K) is well inside what the standard allows a kernel.
    pub fn estimate(&self, block: &Block) -> Estimate {
        let depth = (2 * self.k.isqrt()).next_multiple_of(32).clamp(32, 256);
        let mut sums = Sums { products: vec![0.0; block.len()], magnitudes: vec![0.0; block.len()] };
        self.panels(block, depth, |steps, a, b| {
            multiply_add(a, b, block, &mut sums.products);
            if steps.start <= self.k / 32 {
                a.values.iter_mut().chain(&mut b.values).for_each(|value| *value = value.abs());
                multiply_add(a, b, block, &mut sums.magnitudes);
            }
            Some(())
        });
        let roundings = (depth.min(self.k) + self.k.div_ceil(depth) + 1) as f64 * ROUNDOFF;
        Estimate {
            sums,
            error: roundings / (1.0 - roundings).max(0.0),
            underflow: 2.0 * self.k as f64 * f64::from(f32::from_bits(1)),
        }
    }

    /// The exact products, if the factors are integers so small that `f32` holds every partial sum.
    pub fn small_integers(&self, block: &Block) -> Option<Vec<f32>> {
        let mut products = vec![0.0; block.len()];
        let mut reach = 0.0;
        self.panels(block, 256, |steps, a, b| {
            reach += largest_integer(&a.values)? * largest_integer(&b.values)? * steps.len() as f64;
            (reach * ROUNDOFF <= 1.0).then(|| multiply_add(a, b, block, &mut products))
        })?;
        Some(products)
    }

    pub fn in_f64(&self, block: &Block) -> Sums<f64> {
        let mut sums = Sums { products: vec![0.0; block.len()], magnitudes: vec![0.0; block.len()] };
        if self.a.dtype == DType::F64 {
            for steps in (0..self.k).step_by(256).map(|start| start..self.k.min(start + 256)) {
                let mut a = self.a.panel_in_f64(Block { cols: steps.clone(), ..block.clone() });
                let mut b = self.b.panel_in_f64(Block { rows: steps, ..block.clone() });
                multiply_add(&a, &b, block, &mut sums.products);
                a.values.iter_mut().chain(&mut b.values).for_each(|value| *value = value.abs());
                multiply_add(&a, &b, block, &mut sums.magnitudes);
            }
            return sums;
        }
        self.panels(block, 256, |_, a, b| {
            multiply_add(&widen(a, |x| x), &widen(b, |x| x), block, &mut sums.products);
            multiply_add(&widen(a, f32::abs), &widen(b, f32::abs), block, &mut sums.magnitudes);
            Some(())
        });
        sums
    }
}

fn largest_integer(values: &[f32]) -> Option<f64> {
    // Adding 2^23 drops any fraction. Magnitudes order as their bits do, with NaN last.
    const WHOLE: f32 = (1 << 23) as f32;
    let (whole, largest) = values.iter().map(|value| value.abs()).fold((true, 0), |(whole, largest), value| {
        (whole & (value + WHOLE - WHOLE == value), largest.max(value.to_bits() as i32))
    });
    whole.then(|| f32::from_bits(largest as u32).into())
}

fn widen(panel: &Panel<f32>, map: impl Fn(f32) -> f32) -> Panel<f64> {
    let values = panel.values.iter().map(|&value| map(value).into()).collect();
    Panel { values, row_stride: panel.row_stride, col_stride: panel.col_stride }
}

type Gemm<T> =
    unsafe fn(usize, usize, usize, T, *const T, isize, isize, *const T, isize, isize, T, *mut T, isize, isize);

trait Real: From<f32> {
    /// Sums up to 256 steps of K in registers before it adds them to C, which `estimate` counts on.
    const GEMM: Gemm<Self>;
}

impl Real for f32 {
    const GEMM: Gemm<f32> = matrixmultiply::sgemm;
}

impl Real for f64 {
    const GEMM: Gemm<f64> = matrixmultiply::dgemm;
}

fn multiply_add<T: Real>(a: &Panel<T>, b: &Panel<T>, block: &Block, c: &mut [T]) {
    let (m, n) = (block.rows.len(), block.cols.len());
    let k = a.values.len() / m;
    let holds = |panel: &Panel<T>, rows: usize, cols: usize| {
        (rows - 1) * panel.row_stride + (cols - 1) * panel.col_stride < panel.values.len()
    };
    assert!(holds(a, m, k) && holds(b, k, n) && c.len() == m * n);
    // SAFETY: the assertion puts the last element of each matrix inside its slice, and C's strides are packed.
    unsafe {
        T::GEMM(
            m,
            k,
            n,
            1.0.into(),
            a.values.as_ptr(),
            a.row_stride as isize,
            a.col_stride as isize,
            b.values.as_ptr(),
            b.row_stride as isize,
            b.col_stride as isize,
            1.0.into(),
            c.as_mut_ptr(),
            n as isize,
            1,
        );
    }
}
