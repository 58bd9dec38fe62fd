//! Problems that are refused before any device sees them.

use std::collections::HashSet;

use proptest::prelude::*;
use wavetile::gemm::{Activation, Bias, Layout, Problem, Scale, Strides};
use wavetile::{DType, f16};

use crate::support::sweep::TYPES;
use crate::support::{assert_refused, seeded};

#[test]
fn exactly_the_documented_types_are_accepted() {
    for &a in DType::ALL {
        for &b in DType::ALL {
            for &c in DType::ALL {
                let accepted = Problem::with_types([a, b, c], 1, 1, 1).describe().is_ok();
                let is_half = a.size() == 1 && [DType::F16, DType::Bf16].contains(&c);
                let documented = TYPES.contains(&[a, b, if is_half || c.is_fp8() { DType::F32 } else { c }]);
                assert_eq!(accepted, documented, "{a} x {b} -> {c}");
            }
        }
    }
}

#[test]
fn a_stride_shorter_than_its_row_or_column_is_refused() {
    let problem = Problem::<f16>::new(384, 64, 200);
    type Setter = fn(Problem<f16>, Layout) -> Problem<f16>;
    let matrices: [(Setter, _, _, _); 3] =
        [(Problem::a, "A", 384, 200), (Problem::b, "B", 200, 64), (Problem::c, "C", 384, 64)];
    for (set, name, rows, cols) in matrices {
        for (layout, least) in [(Layout::ROW_MAJOR, cols), (Layout::COLUMN_MAJOR, rows)] {
            set(problem, layout.stride(least)).describe().unwrap();
            assert_refused(set(problem, layout.stride(least - 1)).describe(), &format!("{name} is {rows}x{cols}"));
            assert_refused(set(problem, layout.stride(0)).describe(), &format!("at least {least}, not 0"));
        }
    }
    // Bare strides may repeat an input's elements, as a sliding window or a broadcast does.
    problem.a(Strides { row: 1, col: 1, batch: 0 }).b(Strides { row: 0, col: 0, batch: 0 }).describe().unwrap();
}

#[test]
fn sizes_and_spans_that_overflow_are_refused() {
    let (largest, new) = (i32::MAX as usize, Problem::<f16>::new);
    for problem in [new(largest + 1, 1, 1), new(1, usize::MAX, 1), new(0, 0, largest + 1)] {
        assert_refused(problem.describe(), "at most 2147483647");
    }
    let far = Strides { row: usize::MAX / 2 + 1, col: 1, batch: 0 };
    let too_wide = [
        new(largest, largest, 1),
        new(1, 1, 1).batch(usize::MAX),
        new(3, 1, 1).a(far),
        new(3, 1, 1).c(far),
        new(3, 1, 1).bias(Bias::Strided(far)),
        new(1, 1, 1).batch(3).scale_b(Scale::PER_TENSOR.batch_stride(1 << 63)),
    ];
    too_wide.into_iter().for_each(|problem| assert_refused(problem.describe(), "more than 2^56 bytes"));
    assert_eq!(new(largest, 1, 1).describe().unwrap().lengths().c, largest);
    assert_eq!(new(1, 1, 1).a(far).describe().unwrap().lengths().a, 1);
    assert_refused(new(1, 1, 1).split_k(0).describe(), "at least 1 part");
}

#[test]
fn integer_output_takes_only_integer_operations() {
    let problem = Problem::<i8, i8, i32>::new(2, 2, 2);
    problem.alpha(-3.0).beta(i32::MIN as f32).bias(Bias::PerRow).activation(Activation::Relu).describe().unwrap();
    for bad in [0.5, f32::NAN, f32::INFINITY, 2147483648.0] {
        assert_refused(problem.alpha(bad).describe(), "alpha must be an i32");
        assert_refused(problem.beta(bad).describe(), "beta must be an i32");
    }
    assert_refused(problem.alpha_f64(16_777_217.0).describe(), "alpha must be exact as an f32");
    assert_refused(problem.scale_a(Scale::PER_TENSOR).describe(), "need a float output");
    assert_refused(problem.activation(Activation::Silu).describe(), "needs a float output");
}

#[test]
fn large_interleaved_outputs_are_told_from_overlapping_ones() {
    let (batch, m, n) = (1000, 50_000, 4097);
    let with =
        |row, col, stride| Problem::<f16>::new(m, n, 1).batch(batch).c(Strides { row, col, batch: stride }).describe();
    with(batch * n, 1, n).unwrap();
    with(batch * n, batch, 1).unwrap();
    with(1, m * batch + 3, m).unwrap();
    for (row, col, stride) in [(batch * n - 1, 1, n), (n, 1, m * n - 1), (n, 1, 0), (n, 0, m * n), (2 * n, 1, n)] {
        assert_refused(with(row, col, stride), "C overlaps itself");
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn an_output_is_refused_exactly_when_two_elements_share_an_address(
        [batch, m, n] in [0..5usize, 0..6, 0..6],
        [row, col, stride] in [0..24usize, 0..24, 0..48],
    ) {
        let offsets: HashSet<_> = (0..batch * m * n).map(|at| at / (m * n) * stride + at / n % m * row + at % n * col).collect();
        let problem = Problem::<f16>::new(m, n, 1).batch(batch).c(Strides { row, col, batch: stride });
        prop_assert_eq!(problem.describe().is_ok(), offsets.len() == batch * m * n);
    }
}
