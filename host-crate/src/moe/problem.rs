//! One call of an expert layer: everything but the data.

use std::hash::{Hash, Hasher};

use wavetile_kernel::gemm::grouped::Gate;

use super::experts::Weights;
use super::{Activation, Experts, Gating, Sorting};
use crate::error::require;
use crate::operator::{Access, Footprint, Requirement};
use crate::{DType, Result, Target};

/// The places of the operands. Each pair is of the first projection and the second.
pub(crate) mod at {
    pub const X: usize = 0;
    pub const WEIGHTS: usize = 1;
    pub const IDS: usize = 2;
    pub const MAP: usize = 3;
    pub const TOKEN_COUNT: usize = 4;
    pub const EXPERTS: usize = 5;
    pub const BIASES: usize = 7;
    pub const SHARED: usize = 9;
    pub const Y: usize = 11;
}

pub(crate) const OPERANDS: usize = 12;
/// Above this, the kernels' offsets would not reach all of a piece.
const MOST_WORKSPACE: usize = 4 << 30;

/// For each token, `y = sum of weight * down(activation(gate(x)) * up(x))` over its slots, in their order.
///
/// A slot whose id is negative, or no expert of this rank, is skipped. An id that a token repeats counts each time.
/// Nothing is checked until it is planned.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Problem {
    pub(super) dtype: DType,
    pub(super) sorting: Sorting,
    pub(super) experts: Experts,
    pub(super) shared: Option<Experts>,
    pub(super) activation: Activation,
    pub(super) limit: f32,
    pub(super) is_gpt_oss: bool,
    weight_type: DType,
    row_strides: [usize; 2],
    pub(super) unaligned: bool,
    pub(super) workspace_limit: usize,
}

impl Problem {
    /// x and y are `tokens` by H, packed and of `dtype`, which is f16 or bf16. The weights, of f32, and the ids, of i32,
    /// are `tokens` by `top_k` and packed. The activation is SiLU.
    pub fn new(dtype: DType, tokens: usize, top_k: usize, experts: Experts) -> Problem {
        Problem {
            dtype,
            sorting: Sorting::new(tokens, top_k, experts.count),
            experts,
            shared: None,
            activation: Activation::Silu,
            limit: f32::INFINITY,
            is_gpt_oss: false,
            weight_type: DType::F32,
            row_strides: [experts.hidden; 2],
            unaligned: false,
            workspace_limit: MOST_WORKSPACE,
        }
    }

    /// The gate's activation.
    pub fn activation(self, activation: Activation) -> Problem {
        Problem { activation, is_gpt_oss: false, ..self }
    }

    /// First makes each gate at most `limit`, and brings each up projection within it of 0.
    pub fn limit(self, limit: f32) -> Problem {
        Problem { limit, ..self }
    }

    /// gpt-oss's `gate * sigmoid(1.702 * gate) * (up + 1)`, with this [`limit`](Self::limit), which there is 7.
    pub fn gpt_oss(self, limit: f32) -> Problem {
        Problem { activation: Activation::Silu, is_gpt_oss: true, limit, ..self }
    }

    /// One more expert, which every token takes last and with a weight of 1. It has no biases, and its I may be another.
    pub fn shared(self, expert: Experts) -> Problem {
        Problem { shared: Some(expert), ..self }
    }

    /// The type of the slots' weights, which may also be f16 or bf16, and that of their ids, which may also be i64.
    pub fn slot_types(self, weights: DType, ids: DType) -> Problem {
        Problem { weight_type: weights, sorting: Sorting { id_type: ids, ..self.sorting }, ..self }
    }

    /// The ids are among that many experts of all ranks. A map of i32 has this rank's number for each, or -1.
    pub fn expert_map(self, all_experts: usize) -> Problem {
        Problem { sorting: Sorting { mapped: Some(all_experts), ..self.sorting }, ..self }
    }

    /// An i32 in device memory says how many tokens count. The slots of the others are skipped.
    #[cfg(feature = "cli")]
    pub(crate) fn counts_tokens(self, counts_tokens: bool) -> Problem {
        Problem { sorting: Sorting { counts_tokens, ..self.sorting }, ..self }
    }

    /// The elements from one row of x to the next, and of y.
    pub fn row_strides(self, x: usize, y: usize) -> Problem {
        Problem { row_strides: [x, y], ..self }
    }

    /// Whether x, or weights that are not quantised, may start off a 16-byte boundary, which is slower.
    pub fn unaligned(self, unaligned: bool) -> Problem {
        Problem { unaligned, ..self }
    }

    /// The most workspace that it may ask for, which is 4 GiB at most and by default. It then takes the tokens in pieces.
    pub fn workspace_limit(self, bytes: usize) -> Problem {
        Problem { workspace_limit: bytes.min(MOST_WORKSPACE), ..self }
    }

    pub(super) fn gate(&self, experts: &Experts) -> Gate {
        let (slope, offset) = if self.is_gpt_oss { (1.702, 1.0) } else { (1.0, 0.0) };
        let in_halves = experts.gating == Gating::Halves;
        Gate {
            is_there: experts.gating != Gating::None,
            weights_in_halves: in_halves && matches!(experts.weights[0], Weights::Plain(_)),
            bias_in_halves: in_halves,
            activation: self.activation as u32,
            limit: self.limit,
            slope,
            offset,
        }
    }

    pub(crate) fn requirements(&self) -> [Requirement; OPERANDS] {
        let (Problem { dtype, sorting: Sorting { tokens, top_k, .. }, experts, shared, .. }, read) =
            (*self, Access::Read);
        let [x, y] = self.row_strides.map(|stride| Footprint::of_rows(dtype, [tokens, experts.hidden], stride));
        let projection = |name, experts: Option<Experts>, at: usize| {
            let is_plain = experts.is_some_and(|it| matches!(it.weights[at], Weights::Plain(_)));
            Requirement::new(name, read, experts.map(|it| it.footprint(at, dtype)))
                .in_vectors(self.unaligned && is_plain)
        };
        let [ids, map, count] = self.sorting.inputs();
        [
            Requirement::new("x", read, x).in_vectors(self.unaligned),
            Requirement::new("the weights", read, Footprint::of_rows(self.weight_type, [tokens, top_k], top_k)),
            ids,
            map,
            count,
            projection("gate_up", Some(experts), 0),
            projection("down", Some(experts), 1),
            Requirement::new("gate_up's bias", read, experts.bias(0, dtype)),
            Requirement::new("down's bias", read, experts.bias(1, dtype)),
            projection("the shared gate_up", shared, 0),
            projection("the shared down", shared, 1),
            Requirement::new("y", Access::Overwrite, y),
        ]
    }

    pub(super) fn check(&self, target: Target) -> Result<()> {
        let Problem { dtype, weight_type, limit, experts, .. } = *self;
        require!(matches!(dtype, DType::F16 | DType::Bf16), "x must be f16 or bf16, not {dtype}");
        require!(
            matches!(weight_type, DType::F16 | DType::Bf16 | DType::F32),
            "the weights must be f32, f16 or bf16, not {weight_type}"
        );
        require!(limit > 0.0, "the limit must be positive, not {limit}");
        for experts in [Some(experts), self.shared].into_iter().flatten() {
            experts.check(target)?;
            let has_gate = experts.gating != Gating::None;
            require!(has_gate || limit == f32::INFINITY && !self.is_gpt_oss, "a limit and gpt-oss's form need a gate");
        }
        require!(
            self.shared.is_none_or(|it| it.count == 1 && it.hidden == experts.hidden && it.biases == [false; 2]),
            "the shared expert is one, of the hidden size {}, with no biases",
            experts.hidden
        );
        self.sorting.check()?;
        self.requirements().iter().try_for_each(Requirement::check)
    }
}

/// A problem as a key. One whose limit is NaN is never kept.
#[derive(Debug, PartialEq)]
pub(super) struct Key(pub Problem);

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.0.sorting, self.0.experts.hidden, self.0.experts.intermediate).hash(state);
    }
}
