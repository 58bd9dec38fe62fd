//! Choosing each token's experts.

use wavetile_instances::experts::{MOST_GROUPS, ROUTED, Scoring, route_tokens};

use super::experts::MOST_EXPERTS;
use crate::error::require;
use crate::operator::{Access, Footprint, Matrices, Planned, Requirement, Sequence, Workspace, untyped};
use crate::{DType, Device, Element, Kernel, Kernels, Result, Slice, SliceMut, Stream};

const MOST_TOKENS: usize = 1 << 24;

/// What makes an expert's weight of its logit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Score {
    /// The softmax over all experts.
    Softmax,
    /// The logistic function.
    Sigmoid,
}

/// From logits of tokens by experts to each token's `top_k` best, with their f32 weights and i32 ids.
///
/// The best comes first, and of equals the lower id. A NaN is the largest. Nothing is checked until it is planned.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Routing {
    dtype: DType,
    pub(super) shape: [usize; 2],
    pub(super) top_k: usize,
    pub(super) score: Score,
    pub(super) renormalizes: bool,
    pub(super) scale: f32,
    has_bias: bool,
    pub(super) groups: [usize; 2],
    row_strides: [usize; 2],
}

impl Routing {
    /// The logits are of f16, bf16 or f32. They and both outputs are packed. The weights are the softmax, as it is.
    pub fn new(dtype: DType, tokens: usize, experts: usize, top_k: usize) -> Routing {
        Routing {
            dtype,
            shape: [tokens, experts],
            top_k,
            score: Score::Softmax,
            renormalizes: false,
            scale: 1.0,
            has_bias: false,
            groups: [1, 1],
            row_strides: [experts, top_k],
        }
    }

    /// How the weights are made.
    pub fn score(self, score: Score) -> Routing {
        Routing { score, ..self }
    }

    /// Divides a token's weights by their sum. With the softmax, that is gpt-oss's softmax over the chosen logits.
    pub fn renormalize(self, renormalizes: bool) -> Routing {
        Routing { renormalizes, ..self }
    }

    /// Multiplies the weights last.
    pub fn scale(self, scale: f32) -> Routing {
        Routing { scale, ..self }
    }

    /// Chooses by each expert's score plus its f32 of a bias, which the weights do not get.
    pub fn correction_bias(self, has_bias: bool) -> Routing {
        Routing { has_bias, ..self }
    }

    /// Chooses only from the `kept` best of `count` groups of neighbours. A group is worth the sum of its best two if there
    /// is a [bias](Self::correction_bias), as in DeepSeek-V3, and else its best.
    pub fn groups(self, count: usize, kept: usize) -> Routing {
        Routing { groups: [count, kept], ..self }
    }

    /// The elements from one token's logits to the next's, and from one's weights, or ids, to the next's.
    pub fn row_strides(self, logits: usize, outputs: usize) -> Routing {
        Routing { row_strides: [logits, outputs], ..self }
    }

    /// The logits, the bias, the weights and the ids.
    pub(crate) fn requirements(&self) -> [Requirement; 4] {
        let output = |dtype| Footprint::of_rows(dtype, [self.shape[0], self.top_k], self.row_strides[1]);
        [
            Requirement::new(
                "the logits",
                Access::Read,
                Footprint::of_rows(self.dtype, self.shape, self.row_strides[0]),
            ),
            Requirement::new(
                "the bias",
                Access::Read,
                self.has_bias.then(|| Footprint::packed(DType::F32, self.shape[1])),
            ),
            Requirement::new("the weights", Access::Overwrite, output(DType::F32)),
            Requirement::new("the ids", Access::Overwrite, output(DType::I32)),
        ]
    }

    fn check(&self) -> Result<()> {
        let Routing { dtype, shape: [tokens, experts], top_k, groups: [groups, kept], .. } = *self;
        require!(
            matches!(dtype, DType::F16 | DType::Bf16 | DType::F32),
            "the logits must be f16, bf16 or f32, not {dtype}"
        );
        require!((1..=MOST_EXPERTS).contains(&experts), "a router has 1 to {MOST_EXPERTS} experts, not {experts}");
        require!(tokens <= MOST_TOKENS, "a router takes at most {MOST_TOKENS} tokens at a time, not {tokens}");
        require!(
            (1..=MOST_GROUPS as usize).contains(&groups) && experts.is_multiple_of(groups),
            "{experts} experts are in 1 to {MOST_GROUPS} equal groups, and cannot be in {groups}"
        );
        require!((1..=groups).contains(&kept), "1 to {groups} groups can be kept, not {kept}");
        let left = experts / groups * kept;
        require!((1..=left).contains(&top_k), "a token can choose 1 to {left} experts, not {top_k}");
        self.requirements().iter().try_for_each(Requirement::check)
    }
}

pub(crate) struct Route(Routing, Kernel);

impl Sequence<4> for Route {
    fn workspace(&self) -> Workspace {
        Workspace::default()
    }

    unsafe fn launch(&self, stream: &Stream, at: [u64; 4], _: u64) -> Result<()> {
        let (Route(routing, kernel), operands) = (self, self.0.requirements());
        let [logits, bias, weights, ids] = std::array::from_fn(|operand| operands[operand].footprint.at(at[operand]));
        let (bias, [groups, kept]) =
            (if routing.has_bias { bias } else { Matrices::none(DType::F32) }, routing.groups.map(|it| it as u32));
        let Routing { renormalizes, scale, score, shape: [tokens, _], .. } = *routing;
        // SAFETY: the caller's contract.
        let call = unsafe {
            let scoring =
                Scoring { is_sigmoid: score == Score::Sigmoid, renormalizes, scale, bias: bias.view(), groups, kept };
            route_tokens(logits.read(), scoring, weights.view_mut(), ids.view_mut())
        };
        stream.launch(kernel, (tokens as u32).div_ceil(ROUTED), call)
    }
}

/// A [`Routing`] with its kernel loaded. A launch needs no workspace and waits for nothing.
pub struct Router {
    pub(crate) planned: Planned<Route, 4>,
}

impl Router {
    /// Checks the routing, and loads its kernel.
    pub fn new(device: &Device, routing: &Routing) -> Result<Router> {
        routing.check()?;
        let route = Route(*routing, Kernels::prebuilt().load(device, "route_tokens")?);
        Ok(Router { planned: Planned::new(device, routing.requirements(), (routing.shape[0] > 0).then_some(route)) })
    }

    /// Queues it. A buffer that is missing, too short, of another type or on another device is an error, and nothing runs.
    pub fn launch<'a, T: Element>(
        &self,
        stream: &Stream,
        logits: impl Into<Slice<'a, T>>,
        correction_bias: Option<Slice<'a, f32>>,
        weights: impl Into<SliceMut<'a, f32>>,
        ids: impl Into<SliceMut<'a, i32>>,
    ) -> Result<()> {
        let (weights, ids) = (weights.into(), ids.into());
        let operands =
            [untyped(logits), correction_bias.and_then(untyped), untyped(weights.as_slice()), untyped(ids.as_slice())];
        // SAFETY: both outputs were lent mutably.
        unsafe { self.planned.launch_typed(stream, operands, None) }
    }

    /// Queues it on bare addresses, with 0 for a bias that it lacks.
    ///
    /// # Safety
    /// Every element of every operand is memory of this device until the work has finished.
    pub unsafe fn launch_raw(
        &self,
        stream: &Stream,
        logits: u64,
        correction_bias: u64,
        weights: u64,
        ids: u64,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.planned.launch_raw(stream, [logits, correction_bias, weights, ids], 0) }
    }
}

impl std::fmt::Debug for Router {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Router").finish_non_exhaustive()
    }
}
