//! A grouped product, planned and loaded.

use std::sync::Arc;

use wavetile_instances::Kind;

use super::Problem;
use super::planner::Question;
use super::problem::OPERANDS;
use super::product::{Inputs, Product};
use crate::operator::{Cache, Footprint, Matrices, Planned, Sequence, VECTOR_BYTES, Workspace, untyped};
use crate::{DType, Device, Element, Result, Slice, SliceMut, Stream};

/// A [`Problem`] with its kernel chosen and loaded. A launch needs no workspace and waits for nothing.
pub struct Plan {
    pub(crate) planned: Planned<Launch, OPERANDS>,
}

/// The bare addresses of one launch, with 0 for a bias that the problem lacks.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is the address of what it names")]
pub struct Addresses {
    pub a: u64,
    pub b: u64,
    pub ends: u64,
    pub bias: u64,
    pub c: u64,
}

pub(crate) struct Launch {
    footprints: [Footprint; OPERANDS],
    product: Product,
    /// For a C that starts off a vector, if the other cannot write that.
    spare: Option<Product>,
}

impl Sequence<OPERANDS> for Launch {
    fn workspace(&self) -> Workspace {
        Workspace::default()
    }

    unsafe fn launch(&self, stream: &Stream, at: [u64; OPERANDS], _: u64) -> Result<()> {
        let [a, b, ends, bias, c] = std::array::from_fn(|operand| self.footprints[operand].at(at[operand]));
        let bias = if bias.address == 0 { Matrices::none(DType::U16) } else { bias };
        let product = self.spare.as_ref().filter(|_| !c.address.is_multiple_of(VECTOR_BYTES)).unwrap_or(&self.product);
        // SAFETY: the caller's contract.
        unsafe { product.launch(stream, Inputs { ends, bias, ..Inputs::bare(a, b.transposed(), c) }) }
    }
}

impl Plan {
    /// Checks the problem, and chooses and loads its kernel.
    pub fn new(device: &Device, problem: &Problem) -> Result<Plan> {
        Plan::preferring(device, problem, None)
    }

    pub(crate) fn preferring(device: &Device, problem: &Problem, kernel: Option<&str>) -> Result<Plan> {
        problem.check()?;
        let requirements = problem.requirements();
        let footprints = requirements.map(|it| it.footprint);
        let launch = || -> Result<Launch> {
            let (question, new) = (problem.question(), |question| Product::new(device, question, kernel));
            let product = new(question)?;
            let spare =
                (product.instance.kind == Kind::Gathering).then(|| new(Question { has_lines: false, ..question }));
            Ok(Launch { footprints, product, spare: spare.transpose()? })
        };
        let launch = (footprints[OPERANDS - 1].span() > 0).then(launch).transpose()?;
        Ok(Plan { planned: Planned::new(device, requirements, launch) })
    }

    /// The symbol of its kernel, or `none` if C is empty.
    pub fn kernel_name(&self) -> &str {
        self.planned.sequence().map_or("none", |it| it.product.instance.name)
    }

    /// Queues the product of a problem that has no bias. A buffer that is too short, of another type or on another
    /// device is an error, and nothing runs.
    pub fn launch<'a, T: Element>(
        &self,
        stream: &Stream,
        a: impl Into<Slice<'a, T>>,
        b: impl Into<Slice<'a, T>>,
        ends: impl Into<Slice<'a, i32>>,
        c: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        self.launch_with_bias(stream, a, b, ends, None, c)
    }

    /// As [`launch`](Self::launch), for any problem.
    pub fn launch_with_bias<'a, T: Element>(
        &self,
        stream: &Stream,
        a: impl Into<Slice<'a, T>>,
        b: impl Into<Slice<'a, T>>,
        ends: impl Into<Slice<'a, i32>>,
        bias: Option<Slice<'a, T>>,
        c: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        let c = c.into();
        let operands = [untyped(a), untyped(b), untyped(ends), bias.and_then(untyped), untyped(c.as_slice())];
        // SAFETY: C was lent mutably.
        unsafe { self.planned.launch_typed(stream, operands, None) }
    }

    /// Queues it on bare addresses. Those that are null or misaligned are refused, as is a C that shares a byte with
    /// another operand.
    ///
    /// # Safety
    /// Every element of every operand is memory of this device until the work has finished.
    pub unsafe fn launch_raw(&self, stream: &Stream, addresses: &Addresses) -> Result<()> {
        let Addresses { a, b, ends, bias, c } = *addresses;
        // SAFETY: the caller's contract.
        unsafe { self.planned.launch_raw(stream, [a, b, ends, bias, c], 0) }
    }
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Plan").field("kernel", &self.kernel_name()).finish_non_exhaustive()
    }
}

/// One device's plans, for the bindings.
#[derive(Debug)]
pub struct PlanCache(Device, Cache<Problem, Plan>);

impl PlanCache {
    /// It has none yet.
    pub fn new(device: &Device) -> PlanCache {
        PlanCache(device.clone(), Cache::new())
    }

    /// The problem's plan, which it makes if need be.
    pub fn get(&self, problem: &Problem) -> Result<Arc<Plan>> {
        self.1.get(*problem, || Plan::new(&self.0, problem))
    }
}
