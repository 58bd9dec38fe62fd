//! An expert in f64, with how far a right result may lie from it.
//!
//! Each product meets the usual standard. Between the two, a value is rounded to 16 bits and perhaps quantised. The
//! reference does the same, and allows for another outcome only where the first product's slack could bring one about.

use super::{Activation, Gating, Problem};
use crate::gemm::reference::Tolerance;
use crate::harness::matrix::{Matrix, Panel};
use crate::harness::rounding::Grid;
use crate::quantized::{Activations, Format, Quantized};
use crate::{DType, Result, Target};

/// The steepest that any activation is.
const STEEPEST: f64 = 1.13;
/// What the activations' fast arithmetic may lose, as a share of the gate times its up projection.
const ACTIVATION_ERROR: f64 = 1.0 / (1 << 20) as f64;

/// A value, and how far the device's may be from it.
#[derive(Clone, Copy, Default)]
pub(super) struct Near {
    pub value: f64,
    pub slack: f64,
}

/// One projection of one expert.
#[derive(Clone, Copy)]
pub(super) enum Projection<'a> {
    Plain(Matrix<'a>, usize),
    Quantized(&'a Quantized),
}

#[derive(Clone, Copy)]
pub(super) struct Expert<'a> {
    pub problem: &'a Problem,
    pub target: Target,
    pub gating: Gating,
    pub intermediate: usize,
    pub projections: [Projection<'a>; 2],
    /// The first projection's, and this expert's matrix of it.
    pub bias: Option<(Matrix<'a>, usize)>,
}

impl Projection<'_> {
    fn quantizes(&self) -> Option<Format> {
        match self {
            Projection::Quantized(it) if it.activations() != Activations::Unchanged => Some(it.format()),
            _ => None,
        }
    }

    /// What is multiplied of 16-bit values that each lie between two `ends`. The second are the larger in size.
    fn takes(&self, ends: [Vec<f32>; 2]) -> Result<Vec<Near>> {
        let mut ways: Vec<Vec<f64>> = Vec::new();
        for values in &ends {
            match self.quantizes() {
                None => ways.push(values.iter().map(|&it| it.into()).collect()),
                Some(format) => {
                    for extremes in &ends {
                        ways.push(Quantized::requantized(format, values, extremes)?);
                    }
                }
            }
        }
        let between = |at: usize| {
            let [least, most] = [f64::min, f64::max].map(|pick| ways.iter().map(|it| it[at]).fold(ways[0][at], pick));
            Near { value: least.midpoint(most), slack: (most - least) / 2.0 }
        };
        Ok((0..ends[0].len()).map(between).collect())
    }

    fn apply(&self, input: &[Near], rows: usize, target: Target) -> Vec<Near> {
        let is_fp8 = matches!(self.quantizes(), Some(Format::Fp8Block | Format::Fp8Channel));
        let tolerance = Tolerance::for_reals(target, if is_fp8 { DType::E4m3 } else { DType::Bf16 });
        let (share, mut panel) = (tolerance.share_of(input.len(), f32::EPSILON.into()), Panel::default());
        let add = |sum: Near, (x, weight): (&Near, f64)| Near {
            value: sum.value + x.value * weight,
            slack: sum.slack + (x.slack + share * (x.value.abs() + x.slack)) * weight.abs(),
        };
        let product = |row: usize| match self {
            Projection::Plain(matrix, expert) => {
                matrix.read_panel(*expert, row..row + 1, 0..input.len(), &mut panel);
                input.iter().zip(panel.values.iter().map(|&it| it.into())).fold(Near::default(), add)
            }
            Projection::Quantized(matrix) => {
                input.iter().zip((0..).map(|col| matrix.exact(row, col))).fold(Near::default(), add)
            }
        };
        (0..rows).map(product).collect()
    }
}

impl Expert<'_> {
    fn activated(&self, gate: Near, up: Near) -> Near {
        let Problem { activation, limit, is_gpt_oss, .. } = *self.problem;
        let (limit, (slope, offset)) = (f64::from(limit), if is_gpt_oss { (1.702, 1.0) } else { (1.0, 0.0) });
        let (g, u) = (gate.value.min(limit), up.value.clamp(-limit, limit) + offset);
        let activated = match activation {
            Activation::Silu => g / (1.0 + (-slope * g).exp()),
            _ => crate::gemm::reference::activate(activation, g).0,
        };
        let of_gate = STEEPEST * gate.slack + ACTIVATION_ERROR * g.abs();
        Near { value: activated * u, slack: of_gate * (u.abs() + up.slack) + activated.abs() * up.slack }
    }

    /// Its result for a token, as it is once it has been rounded to 16 bits.
    pub fn apply(&self, x: &[f32]) -> Result<Vec<Near>> {
        let (Expert { projections: [first, second], intermediate, target, .. }, grid) =
            (*self, Grid::of(self.problem.dtype));
        let rows = if self.gating == Gating::None { intermediate } else { 2 * intermediate };
        let mut sums = first.apply(&first.takes([x.to_vec(), x.to_vec()])?, rows, target);
        if let Some((bias, expert)) = self.bias {
            for (row, sum) in sums.iter_mut().enumerate() {
                let added = bias.get([expert, 0, row]);
                *sum = Near { value: sum.value + added, slack: sum.slack + added.abs() * f64::from(f32::EPSILON) };
            }
        }
        let between = (0..intermediate).map(|at| match self.gating {
            Gating::Halves => self.activated(sums[at], sums[intermediate + at]),
            Gating::Pairs => self.activated(sums[2 * at], sums[2 * at + 1]),
            Gating::None => self.activated(sums[at], Near { value: 1.0, slack: 0.0 }),
        });
        // gfx90a reads a subnormal f16 as zero.
        let least = if target == Target::Gfx90a && self.problem.dtype == DType::F16 { 2f64.powi(-14) } else { 0.0 };
        let ends = |Near { value, slack }: Near| {
            let [inner, outer] = [-slack, slack].map(|by| grid.round(value + by * value.signum()));
            (if inner.abs() < least { 0.0 } else { inner } as f32, outer as f32)
        };
        let (inner, outer) = between.map(ends).unzip();
        let rounded = |Near { value, slack }: Near| {
            let [least, most] = [-slack, slack].map(|by| grid.round(value + by));
            Near { value: least.midpoint(most), slack: (most - least) / 2.0 }
        };
        Ok(second.apply(&second.takes([inner, outer])?, x.len(), target).into_iter().map(rounded).collect())
    }
}
