//! An expert layer, planned and loaded.

use std::sync::Arc;

use super::experts::Weights;
use super::launch::Launches;
use super::problem::{Key, OPERANDS, at};
use super::{Problem, Stack, StackForm};
use crate::error::require;
use crate::operator::{Cache, Planned, Untyped, untyped};
use crate::{Buffer, DType, Device, Element, Result, Slice, SliceMut, Stream};

/// A [`Problem`] with its kernels chosen and loaded. A launch allocates nothing and waits for nothing, so a graph can
/// capture it.
pub struct Plan {
    problem: Problem,
    pub(crate) planned: Planned<Launches, OPERANDS>,
}

/// One projection of the experts: a buffer or a slice of x's type, or a [`Stack`].
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a>(Option<Untyped<'a>>, Option<StackForm>);

impl<'a, T: Element> From<Slice<'a, T>> for Matrix<'a> {
    fn from(slice: Slice<'a, T>) -> Self {
        Matrix(untyped(slice), None)
    }
}

impl<'a, T: Element> From<&'a Buffer<T>> for Matrix<'a> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        buffer.as_slice().into()
    }
}

impl<'a> From<&'a Stack> for Matrix<'a> {
    fn from(stack: &'a Stack) -> Self {
        Matrix(untyped(&stack.memory), Some(stack.form))
    }
}

/// The buffers of one launch.
#[derive(Debug)]
#[must_use]
pub struct Operands<'a> {
    inputs: [Matrix<'a>; OPERANDS - 1],
    y: (SliceMut<'a, u8>, DType),
    workspace: Option<SliceMut<'a, u8>>,
}

impl<'a> Operands<'a> {
    /// The tokens, with each one's slots. The [`experts`](Self::experts) are still to come.
    pub fn new<T: Element, W: Element, I: Element>(
        x: impl Into<Slice<'a, T>>,
        weights: impl Into<Slice<'a, W>>,
        ids: impl Into<Slice<'a, I>>,
        y: impl Into<SliceMut<'a, T>>,
    ) -> Self {
        let none =
            Operands { inputs: [Matrix(None, None); OPERANDS - 1], y: (y.into().bytes(), T::DTYPE), workspace: None };
        none.with(at::X, x.into()).with(at::WEIGHTS, weights.into()).with(at::IDS, ids.into())
    }

    fn with(mut self, at: usize, operand: impl Into<Matrix<'a>>) -> Self {
        self.inputs[at] = operand.into();
        self
    }

    /// Both projections of the experts that tokens choose.
    pub fn experts(self, gate_up: impl Into<Matrix<'a>>, down: impl Into<Matrix<'a>>) -> Self {
        self.with(at::EXPERTS, gate_up).with(at::EXPERTS + 1, down)
    }

    /// Both projections of the shared expert.
    pub fn shared(self, gate_up: impl Into<Matrix<'a>>, down: impl Into<Matrix<'a>>) -> Self {
        self.with(at::SHARED, gate_up).with(at::SHARED + 1, down)
    }

    /// The first projection's bias.
    pub fn gate_up_bias<T: Element>(self, bias: impl Into<Slice<'a, T>>) -> Self {
        self.with(at::BIASES, bias.into())
    }

    /// The second projection's bias.
    pub fn down_bias<T: Element>(self, bias: impl Into<Slice<'a, T>>) -> Self {
        self.with(at::BIASES + 1, bias.into())
    }

    /// The map from ids to this rank's experts.
    pub fn expert_map(self, map: impl Into<Slice<'a, i32>>) -> Self {
        self.with(at::MAP, map.into())
    }

    /// Scratch memory of at least [`Plan::workspace_bytes`]. It may hold anything.
    pub fn workspace(self, workspace: impl Into<SliceMut<'a, u8>>) -> Self {
        Operands { workspace: Some(workspace.into()), ..self }
    }
}

/// The same as bare addresses, with 0 for what a problem lacks.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is the address of what it names")]
pub struct Addresses {
    pub x: u64,
    pub weights: u64,
    pub ids: u64,
    pub expert_map: u64,
    pub gate_up: u64,
    pub down: u64,
    pub gate_up_bias: u64,
    pub down_bias: u64,
    pub shared_gate_up: u64,
    pub shared_down: u64,
    pub y: u64,
    pub workspace: u64,
}

impl Plan {
    /// Checks the problem, and chooses and loads its kernels.
    pub fn new(device: &Device, problem: &Problem) -> Result<Plan> {
        Plan::preferring(device, problem, None)
    }

    /// It takes this `kernel` for each projection that it can run.
    pub(crate) fn preferring(device: &Device, problem: &Problem, kernel: Option<&str>) -> Result<Plan> {
        problem.check(device.info().target)?;
        let launches = (problem.sorting.tokens > 0).then(|| Launches::new(device, problem, kernel)).transpose()?;
        Ok(Plan { problem: *problem, planned: Planned::new(device, problem.requirements(), launches) })
    }

    /// The scratch memory that a launch needs. Launches that may run at once each need their own.
    pub fn workspace_bytes(&self) -> usize {
        self.planned.workspace_bytes()
    }

    /// The symbols of both projections' kernels, which are `none` if there are no tokens.
    pub fn kernel_names(&self) -> [&str; 2] {
        let mut stages = self.planned.sequence().into_iter().flat_map(|it| it.pieces[0].stages());
        std::array::from_fn(|_| stages.next().map_or("none", |it| it.kernel_name()))
    }

    /// Queues the layer. A buffer that is missing, too short, of another type or on another device is an error, and
    /// nothing runs.
    pub fn launch(&self, stream: &Stream, Operands { inputs, y, workspace }: Operands<'_>) -> Result<()> {
        for (experts, first) in [(Some(self.problem.experts), at::EXPERTS), (self.problem.shared, at::SHARED)] {
            for (weights, Matrix(given, form)) in experts.iter().flat_map(|it| it.weights).zip(&inputs[first..]) {
                let wanted = if let Weights::Stacked(form) = weights { Some(form) } else { None };
                require!(given.is_none() || wanted == *form, "the plan is for weights in {wanted:?}, not {form:?}");
            }
        }
        let operands = std::array::from_fn(|at| inputs.get(at).map_or(Some((y.0.as_slice(), y.1)), |it| it.0));
        // SAFETY: what is written was lent mutably.
        unsafe { self.planned.launch_typed(stream, operands, workspace.as_ref().map(SliceMut::as_slice)) }
    }

    /// Queues the layer on bare addresses. Those that are null or misaligned are refused, as is a y or a workspace that
    /// shares a byte with another operand.
    ///
    /// # Safety
    /// Every element of every operand, and the workspace, is memory of this device until the work has finished.
    pub unsafe fn launch_raw(&self, stream: &Stream, at: &Addresses) -> Result<()> {
        let Addresses { x, weights, ids, expert_map, gate_up, down, gate_up_bias, down_bias, y, .. } = *at;
        let operands = [
            x,
            weights,
            ids,
            expert_map,
            0,
            gate_up,
            down,
            gate_up_bias,
            down_bias,
            at.shared_gate_up,
            at.shared_down,
            y,
        ];
        // SAFETY: the caller's contract.
        unsafe { self.planned.launch_raw(stream, operands, at.workspace) }
    }
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Plan").field("kernels", &self.kernel_names()).finish_non_exhaustive()
    }
}

/// One device's plans, for the bindings.
#[derive(Debug)]
pub struct PlanCache(Device, Cache<Key, Plan>);

impl PlanCache {
    /// It has none yet.
    pub fn new(device: &Device) -> PlanCache {
        PlanCache(device.clone(), Cache::new())
    }

    /// The problem's plan, which it makes if need be.
    pub fn get(&self, problem: &Problem) -> Result<Arc<Plan>> {
        self.1.get(Key(*problem), || Plan::new(&self.0, problem))
    }
}
