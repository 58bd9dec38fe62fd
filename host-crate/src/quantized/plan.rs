//! A layer's problem, planned and loaded.

use std::sync::Arc;

use super::launch::Launches;
use super::problem::{Key, OPERANDS};
use super::{Problem, Weights};
use crate::error::require;
use crate::gemm::Instance;
use crate::operator::{Cache, Planned, Untyped, VECTOR_BYTES, untyped};
use crate::{Device, Element, Result, Slice, SliceMut, Stream};

/// A [`Problem`] with its kernels chosen and loaded. A launch allocates nothing and waits for nothing, so a graph can
/// capture it.
pub struct Plan {
    problem: Problem,
    pub(crate) planned: Planned<Launches, OPERANDS>,
}

/// The buffers of one launch.
#[derive(Debug)]
#[must_use]
pub struct Operands<'a> {
    weights: &'a Weights,
    /// With the type of each.
    slices: [Option<Untyped<'a>>; OPERANDS - 1],
    y: (SliceMut<'a, u8>, crate::DType),
    workspace: Option<SliceMut<'a, u8>>,
}

impl<'a> Operands<'a> {
    /// Those that every launch has.
    pub fn new<X: Element, Y: Element>(
        x: impl Into<Slice<'a, X>>,
        weights: &'a Weights,
        y: impl Into<SliceMut<'a, Y>>,
    ) -> Self {
        let slices = [untyped(x), None, untyped(&weights.memory), None];
        Operands { weights, slices, y: (y.into().bytes(), Y::DTYPE), workspace: None }
    }

    /// The scales of an x that is quantised already.
    pub fn x_scales<T: Element>(mut self, scales: impl Into<Slice<'a, T>>) -> Self {
        self.slices[1] = untyped(scales);
        self
    }

    /// The bias.
    pub fn bias<T: Element>(mut self, bias: impl Into<Slice<'a, T>>) -> Self {
        self.slices[3] = untyped(bias);
        self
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
    pub x_scales: u64,
    pub weights: u64,
    pub bias: u64,
    pub y: u64,
    pub workspace: u64,
}

impl Plan {
    /// Checks the problem, and chooses and loads its kernels.
    pub fn new(device: &Device, problem: &Problem) -> Result<Plan> {
        Plan::among(device, problem, None)
    }

    pub(crate) fn among(device: &Device, problem: &Problem, only: Option<&'static Instance>) -> Result<Plan> {
        let (ours, theirs) = (problem.form.target, device.info().target);
        require!(ours == theirs, "the weights were prepared for {ours}, and {} is a {theirs}", device.info().id);
        problem.check()?;
        let launches =
            (problem.m > 0 && problem.form.shape[0] > 0).then(|| Launches::new(device, problem, only)).transpose()?;
        Ok(Plan { problem: *problem, planned: Planned::new(device, problem.requirements(), launches) })
    }

    /// The scratch memory that a launch needs. Launches that may run at once each need their own.
    pub fn workspace_bytes(&self) -> usize {
        self.planned.workspace_bytes()
    }

    pub(crate) fn instance(&self) -> Option<&'static Instance> {
        self.planned.sequence()?.choice().0
    }

    /// The symbol of the product's kernel, or `none` if y is empty.
    pub fn kernel_name(&self) -> &str {
        self.instance().map_or("none", Instance::name)
    }

    /// The parts into which each sum is split.
    pub fn split_k(&self) -> u32 {
        self.planned.sequence().map_or(1, |launches| launches.choice().1)
    }

    /// Queues the layer. A buffer that is missing, too short, of another type or on another device is an error, and
    /// nothing runs.
    pub fn launch(&self, stream: &Stream, operands: Operands<'_>) -> Result<()> {
        let Operands { weights, slices: [x, scales, codes, bias], y, workspace } = operands;
        require!(weights.form == self.problem.form, "the plan is for {:?}, not {:?}", self.problem.form, weights.form);
        let typed = [x, scales, codes, bias, Some((y.0.as_slice(), y.1))];
        // SAFETY: what is written was lent mutably.
        unsafe { self.planned.launch_typed(stream, typed, workspace.as_ref().map(SliceMut::as_slice)) }
    }

    /// Queues the layer on bare addresses. Those that are null or misaligned are refused, as is a y or a workspace that
    /// shares a byte with another operand.
    ///
    /// # Safety
    /// Every element of every operand, and the workspace, is memory of this device until the work has finished.
    pub unsafe fn launch_raw(&self, stream: &Stream, addresses: &Addresses) -> Result<()> {
        let Addresses { x, x_scales, weights, bias, y, workspace } = *addresses;
        // SAFETY: the caller's contract.
        unsafe { self.planned.launch_raw(stream, [x, x_scales, weights, bias, y], workspace) }
    }
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Plan")
            .field("kernel", &self.kernel_name())
            .field("split_k", &self.split_k())
            .finish_non_exhaustive()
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

/// Plans `y = x W' + bias` for as many packed rows as `y` has, and queues it. If the plan needs a workspace, this
/// allocates one and waits for the layer before freeing it.
pub fn linear<'a, T: Element>(
    stream: &Stream,
    x: impl Into<Slice<'a, T>>,
    weights: &Weights,
    bias: Option<Slice<'_, T>>,
    y: impl Into<SliceMut<'a, T>>,
) -> Result<()> {
    let (x, y, [n, k]) = (x.into(), y.into(), weights.shape());
    let m = y.len().checked_div(n).unwrap_or(0);
    require!(
        m * n == y.len() && (n == 0 || m.checked_mul(k) == Some(x.len())),
        "x of {} and y of {} elements are not rows of {k} and of {n}",
        x.len(),
        y.len()
    );
    let problem = Problem::new(weights, m, T::DTYPE)
        .bias(bias.map(|_| T::DTYPE))
        .unaligned(!x.address().is_multiple_of(VECTOR_BYTES));
    let plan = Plan::new(stream.device(), &problem)?;
    let mut workspace = stream.device().alloc_uninit(plan.workspace_bytes())?;
    let operands = Operands::new(x, weights, y).workspace(&mut workspace);
    plan.launch(stream, if let Some(bias) = bias { operands.bias(bias) } else { operands })
}
