//! The sizes and the forms of a layer's weights.

use super::{Stack, StackForm};
use crate::error::require;
use crate::operator::{Footprint, Strides};
use crate::{DType, Result, Target};

pub(super) const MOST_EXPERTS: usize = 1 << 14;
/// Sums of i8 over this much fit 32 bits.
const LONGEST: usize = 1 << 16;

/// Which of the first projection's rows are gates. An activation of each multiplies the up projection that goes with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Gating {
    /// The first half.
    Halves,
    /// The even ones, as in gpt-oss.
    Pairs,
    /// None: it has I rows, and the activation is of those.
    None,
}

/// How one projection of every expert lies in memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Weights {
    /// Of x's type. With no strides they are packed and row-major.
    Plain(Option<Strides>),
    Stacked(StackForm),
}

/// Experts that each have a first projection, of 2I x H, and a second, of H x I.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Experts {
    pub(super) count: usize,
    pub(super) hidden: usize,
    pub(super) intermediate: usize,
    pub(super) gating: Gating,
    pub(super) weights: [Weights; 2],
    pub(super) biases: [bool; 2],
}

impl Experts {
    /// Their weights have x's type, and are packed and row-major, with the gates in the first half.
    pub fn new(count: usize, hidden: usize, intermediate: usize) -> Experts {
        let (gating, weights) = (Gating::Halves, [Weights::Plain(None); 2]);
        Experts { count, hidden, intermediate, gating, weights, biases: [false; 2] }
    }

    /// Those of these stacks, or of any others that were made from like matrices.
    pub fn quantized(gate_up: &Stack, down: &Stack) -> Experts {
        let [count, hidden, intermediate] = down.shape();
        Experts::new(count, hidden, intermediate)
            .gating(gate_up.form.gating)
            .stacked([gate_up.form, down.form].map(Some))
    }

    /// The same, with each projection that has a form quantised.
    #[doc(hidden)]
    pub fn stacked(self, forms: [Option<StackForm>; 2]) -> Experts {
        Experts { weights: [0, 1].map(|at| forms[at].map_or(self.weights[at], Weights::Stacked)), ..self }
    }

    /// Where the gates lie, in the first projection and in its bias.
    pub fn gating(self, gating: Gating) -> Experts {
        Experts { gating, ..self }
    }

    /// The strides of weights that are not quantised. Those of the batch go from one expert to the next. Kernels are
    /// fastest where rows are contiguous, and nearly so where columns are, unless the gates are in [`Gating::Halves`].
    pub fn strides(self, gate_up: Strides, down: Strides) -> Experts {
        Experts { weights: [gate_up, down].map(|it| Weights::Plain(Some(it))), ..self }
    }

    /// Whether each projection adds a bias, which has x's type and a packed row for each expert.
    pub fn biases(self, gate_up: bool, down: bool) -> Experts {
        Experts { biases: [gate_up, down], ..self }
    }

    /// N and K of a projection.
    pub(super) fn shape(&self, projection: usize) -> [usize; 2] {
        let first_rows = self.intermediate.saturating_mul(if self.gating == Gating::None { 1 } else { 2 });
        [[first_rows, self.hidden], [self.hidden, self.intermediate]][projection]
    }

    pub(super) fn footprint(&self, projection: usize, dtype: DType) -> Footprint {
        let [n, k] = self.shape(projection);
        match self.weights[projection] {
            Weights::Plain(strides) => {
                Footprint { dtype, strides: strides.unwrap_or(Strides::row_major(n, k)), sizes: [self.count, n, k] }
            }
            Weights::Stacked(form) => Footprint::packed(DType::U8, form.bytes()),
        }
    }

    pub(super) fn bias(&self, projection: usize, dtype: DType) -> Option<Footprint> {
        let [n, _] = self.shape(projection);
        self.biases[projection].then_some(Footprint {
            dtype,
            strides: Strides::row_major(1, n),
            sizes: [self.count, 1, n],
        })
    }

    pub(super) fn check(&self, target: Target) -> Result<()> {
        let Experts { count, hidden, intermediate, .. } = *self;
        require!((1..=MOST_EXPERTS).contains(&count), "a layer has 1 to {MOST_EXPERTS} experts, not {count}");
        require!(
            [hidden, intermediate].iter().all(|size| (1..=LONGEST).contains(size)),
            "the hidden and the intermediate size are 1 to {LONGEST}, not {hidden} and {intermediate}"
        );
        for (projection, name, gating) in [(0, "gate_up", self.gating), (1, "down", Gating::None)] {
            let (Weights::Stacked(form), [n, k]) = (self.weights[projection], self.shape(projection)) else { continue };
            require!(form.shape() == [count, n, k], "{name} must be {:?}, not {:?}", [count, n, k], form.shape());
            require!(form.gating == gating, "{name} was prepared for the gating {:?}, not {gating:?}", form.gating);
            require!(form.each.target() == target, "{name} was prepared for {}, not {target}", form.each.target());
        }
        Ok(())
    }
}
