//! What each kernel should give, computed in f64 from packed rows, and how far from it a result may be.

use wavetile::{DType, Element};

/// The largest relative error of one rounding to f32.
const F32_UNIT: f64 = f32::EPSILON as f64 / 2.0;

/// An exact result, and the error that a kernel's arithmetic may add to it before the last rounding.
#[derive(Clone, Copy, Debug)]
pub struct Expected {
    value: f64,
    slack: f64,
}

impl Expected {
    /// This value, rounded once.
    pub fn exactly(value: f64) -> Self {
        Self { value, slack: 0.0 }
    }
}

/// The largest error of rounding `value` to `T`.
fn rounding<T: Element>(value: f64) -> f64 {
    let (unit, smallest_normal) = match T::DTYPE {
        DType::F16 => (2f64.powi(-11), 2f64.powi(-14)),
        DType::Bf16 => (2f64.powi(-8), f32::MIN_POSITIVE.into()),
        _ => (F32_UNIT, f32::MIN_POSITIVE.into()),
    };
    unit * value.abs().max(smallest_normal)
}

/// Describes the first element of `got` that is not as expected. NaN must meet NaN.
pub fn compare<T: Element>(got: &[T], expected: &[Expected]) -> Result<(), String> {
    if got.len() != expected.len() {
        return Err(format!("there are {} elements, not {}", got.len(), expected.len()));
    }
    for (index, (&got, &Expected { value, slack })) in got.iter().zip(expected).enumerate() {
        let allowed = slack + rounding::<T>(value.abs() + slack);
        if !((wide(got) - value).abs() <= allowed || (wide(got).is_nan() && value.is_nan())) {
            return Err(format!("element {index} is {got:?}, not {value} within {allowed:.1e}"));
        }
    }
    Ok(())
}

/// `len` numbers, spread evenly from `-reach` to `reach`, which depend only on `seed`.
pub fn random<T: Element>(seed: u64, len: usize, reach: f32) -> Vec<T> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let next = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        T::from_f32(((state >> 40) as f32 / (1 << 23) as f32 - 1.0) * reach)
    };
    (0..len).map(next).collect()
}

fn wide<T: Element>(x: T) -> f64 {
    x.to_f32().into()
}

fn widened<T: Element>(elements: &[T]) -> Vec<f64> {
    elements.iter().copied().map(wide).collect()
}

/// The sum of the products, and that of their magnitudes.
fn dot(a: &[f64], b: &[f64]) -> (f64, f64) {
    let (mut value, mut size) = (0.0, 0.0);
    for index in 0..a.len() {
        value += a[index] * b[index];
        size += (a[index] * b[index]).abs();
    }
    (value, size)
}

/// Each `x + y`.
pub fn add(x: &[f32], y: &[f32]) -> Vec<Expected> {
    x.iter().zip(y).map(|(&x, &y)| Expected::exactly(wide(x) + wide(y))).collect()
}

/// The transpose of `rows` x `cols`.
pub fn transpose<T: Element>(x: &[T], [rows, cols]: [usize; 2]) -> Vec<T> {
    (0..rows * cols).map(|index| x[index % rows * cols + index / rows]).collect()
}

fn normalised_exp(scores: &[f64]) -> Vec<f64> {
    let max = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = scores.iter().map(|score| (score - max).exp()).sum();
    scores.iter().map(|score| (score - max).exp() / total).collect()
}

/// The softmax of one row.
pub fn softmax(row: &[f32]) -> Vec<Expected> {
    // An exponent of up to 88 is rounded three times. Results below the normal range may become zero.
    let expected = |value| Expected { value, slack: 512.0 * F32_UNIT * value + f64::from(f32::MIN_POSITIVE) };
    normalised_exp(&widened(row)).into_iter().map(expected).collect()
}

/// The RMSNorm of one row.
pub fn rms_norm<T: Element>(row: &[T], weight: &[T], epsilon: f32) -> Vec<Expected> {
    let row = widened(row);
    let root = (dot(&row, &row).0 / row.len() as f64 + wide(epsilon)).sqrt();
    let expected = |value: f64| Expected { value, slack: 64.0 * F32_UNIT * value.abs() };
    row.iter().zip(weight).map(|(x, &weight)| expected(x / root * wide(weight))).collect()
}

/// The product of `a` (M x K) and the transpose of `b` (N x K).
pub fn product<A: Element, B: Element>(a: &[A], b: &[B], [m, n, k]: [usize; 3]) -> Vec<Expected> {
    let (a, b) = (widened(a), widened(b));
    let sums = (0..m * n).map(|index| dot(&a[index / n * k..][..k], &b[index % n * k..][..k]));
    sums.map(|(value, magnitude)| Expected { value, slack: k as f64 * F32_UNIT * magnitude }).collect()
}

/// `residual + max(sums * scale, 0)^2`, with one scale for each column.
pub fn finish<T: Element>(sums: &[Expected], scale: &[f32], residual: &[T]) -> Vec<Expected> {
    let finish = |((sum, &scale), &residual): ((&Expected, &f32), &T)| {
        let (x, error) = ((sum.value * wide(scale)).max(0.0), sum.slack * wide(scale).abs());
        let slack = (x + error).powi(2) - x * x + 4.0 * F32_UNIT * (x * x + wide(residual).abs());
        Expected { value: wide(residual) + x * x, slack }
    };
    sums.iter().zip(scale.iter().cycle()).zip(residual).map(finish).collect()
}

/// Attention for one head of `size`, as [`Heads`](example_kernels::attention::Heads) defines it.
pub fn attention<T: Element>(q: &[T], k: &[T], v: &[T], size: usize, causal: bool) -> Vec<Expected> {
    let (queries, keys) = (q.len() / size, k.len() / size);
    let (q, k, v) = (widened(q), widened(k), widened(&transpose(v, [keys, size])));
    let attend = |(row, query): (usize, &[f64])| {
        let seen = if causal { keys.saturating_sub(queries - 1 - row) } else { keys };
        let score = |key| dot(query, key).0 / (size as f64).sqrt();
        let weights = normalised_exp(&k.chunks(size).take(seen).map(score).collect::<Vec<_>>());
        let v = &v;
        (0..size).map(move |col| {
            let (value, magnitude) = dot(&weights, &v[col * keys..][..seen]);
            // Each weight is rounded to `T` before it meets its value, and as much again covers the scores' errors.
            Expected { value, slack: 2.0 * rounding::<T>(magnitude) }
        })
    };
    q.chunks(size).enumerate().flat_map(attend).collect()
}
