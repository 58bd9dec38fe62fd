//! The three steps in one: a problem is described, planned and loaded, and can then be launched.

use std::marker::PhantomData;

use super::launch::{Launches, Preparation};
use super::planner::{self, Instance, MAX_ITEMS};
use super::problem::{Addresses, Description, Operand, Operands, Problem};
use crate::error::require;
use crate::operator::{Planned, VECTOR_BYTES};
use crate::{Buffer, Device, Element, Error, Result, Slice, SliceMut, Stream};

/// A problem with its kernels chosen and loaded on one device. Any thread may launch it, any number of times.
///
/// A launch allocates nothing and waits for nothing, so a graph can capture it. Making a plan does not disturb a
/// capture either.
///
/// ```
/// use wavetile::gemm::{Activation, Bias, Operands, Plan, Problem};
/// use wavetile::{Device, f16};
///
/// let device = Device::from_env()?;
/// let problem = Problem::<f16, f16, f32>::new(1, 2, 1).bias(Bias::PerColumn).activation(Activation::Relu);
/// let plan = Plan::new(&device, &problem)?;
///
/// let (a, b) = (device.upload(&[f16::ONE])?, device.upload(&[f16::ONE; 2])?);
/// let (bias, mut c) = (device.upload(&[2.0f32, -2.0])?, device.alloc::<f32>(2)?);
/// let mut workspace = device.alloc_uninit(plan.workspace_bytes())?;
/// plan.launch(&device.stream()?, Operands::new(&a, &b, &mut c).bias(&bias).workspace(&mut workspace))?;
/// assert_eq!(c.to_vec()?, [3.0, 0.0]);
/// # Ok::<(), wavetile::Error>(())
/// ```
///
/// This compiles, and with a buffer of another type it does not:
///
/// ```
/// # use wavetile::{Buffer, Stream, f16, gemm::{Operands, Plan}};
/// fn run(plan: &Plan<f16>, stream: &Stream, a: &Buffer<f16>, b: &Buffer<f16>, c: &mut Buffer<f16>) {
///     let _ = plan.launch(stream, Operands::new(a, b, c));
/// }
/// ```
///
/// ```compile_fail,E0277
/// # use wavetile::{Buffer, Stream, bf16, f16, gemm::{Operands, Plan}};
/// fn run(plan: &Plan<f16>, stream: &Stream, a: &Buffer<f16>, b: &Buffer<bf16>, c: &mut Buffer<f16>) {
///     let _ = plan.launch(stream, Operands::new(a, b, c));
/// }
/// ```
pub struct Plan<A = u8, B = A, C = A> {
    description: Description,
    pub(crate) planned: Planned<Launches, { Operand::COUNT }>,
    elements: PhantomData<(A, B, C)>,
}

impl<A: Element, B: Element, C: Element> Plan<A, B, C> {
    /// Checks the problem, and chooses and loads its kernels: the ones that [`tune`](super::tune) found fastest if it
    /// has timed this problem, and else the planner's.
    pub fn new(device: &Device, problem: &Problem<A, B, C>) -> Result<Self> {
        Self::choose(device, problem, None)
    }

    /// As [`new`](Self::new), with one of [`instances`](super::instances) in place of the planner's choice.
    pub fn with_instance(device: &Device, problem: &Problem<A, B, C>, instance: &'static Instance) -> Result<Self> {
        Self::choose(device, problem, Some(instance))
    }

    fn choose(device: &Device, problem: &Problem<A, B, C>, only: Option<&'static Instance>) -> Result<Self> {
        let description = problem.describe()?;
        let launches = || {
            only.map_or(Ok(()), |instance| instance.supports(problem))?;
            let effective = description.on(device.info().target).effective();
            // Some instances cannot leave the product out.
            let decide = |only| planner::decide(device.info(), &effective.canonical().0, only);
            let choice =
                decide(only).or_else(|why| if effective.k < description.k { decide(None) } else { Err(why) })?;
            Launches::new(device, &effective, choice, MAX_ITEMS)
        };
        let launches = (!description.is_empty()).then(launches).transpose()?;
        let mut operands = description.requirements();
        if let Some(preparation) = Preparation::of(&description, device.info().target) {
            operands[Operand::B as usize] = preparation.requirement();
        }
        Ok(Plan { description, planned: Planned::new(device, operands, launches), elements: PhantomData })
    }

    /// The device that this plan runs on.
    pub fn device(&self) -> &Device {
        self.planned.device()
    }

    /// The problem, as it was stated.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The scratch memory that a launch needs, often 0. Launches that may run at once each need their own.
    pub fn workspace_bytes(&self) -> usize {
        self.planned.workspace_bytes()
    }

    /// The instance that was chosen, or `None` if C is empty.
    pub fn instance(&self) -> Option<&'static Instance> {
        self.planned.sequence().map(|launches| launches.choice.instance)
    }

    /// The symbol of the main kernel, or `none` if C is empty.
    pub fn kernel_name(&self) -> &str {
        self.instance().map_or("none", Instance::name)
    }

    /// The parts into which each sum is split.
    pub fn split_k(&self) -> u32 {
        self.planned.sequence().map_or(1, |launches| launches.choice.split.parts)
    }

    /// The main kernel's workgroups.
    pub fn grid(&self) -> [u32; 3] {
        self.planned.sequence().map_or([0; 3], Launches::grid)
    }

    /// The threads of each of those workgroups.
    pub fn block(&self) -> [u32; 3] {
        self.planned.sequence().map_or([0; 3], Launches::block)
    }

    /// Queues a copy of `b` in the form that a problem with [`prepared_b`](Problem::prepared_b) launches on.
    ///
    /// The copy serves every such problem on this device that has the same types, N, K and matrices of B, whatever its
    /// M or its epilogue. Its form may change with the chip and with wavetile's version, so do not store it.
    ///
    /// ```
    /// use wavetile::gemm::{Operands, Plan, Problem};
    /// use wavetile::{Device, bf16};
    ///
    /// let device = Device::from_env()?;
    /// let (stream, plan) = (device.stream()?, Plan::new(&device, &Problem::<bf16>::new(1, 2, 64).prepared_b(true))?);
    /// let weights = plan.prepare_b(&stream, &device.upload(&[bf16::ONE; 128])?)?;
    ///
    /// let (x, mut y) = (device.upload(&[bf16::ONE; 64])?, device.alloc::<bf16>(2)?);
    /// let mut workspace = device.alloc_uninit(plan.workspace_bytes())?;
    /// plan.launch(&stream, Operands::new(&x, &weights, &mut y).workspace(&mut workspace))?;
    /// assert_eq!(y.to_vec()?, [bf16::from_f32(64.0); 2]);
    /// # Ok::<(), wavetile::Error>(())
    /// ```
    pub fn prepare_b<'a>(&self, stream: &Stream, b: impl Into<Slice<'a, B>>) -> Result<Buffer<B>> {
        let (b, stated) = (b.into().bytes(), self.description.footprint(Operand::B));
        let Some(preparation) = Preparation::of(&self.description, self.device().info().target) else {
            return Err(Error::InvalidArgument(
                "the plan takes B as it is: say Problem::prepared_b before planning".into(),
            ));
        };
        stream.require_device("the plan", self.device())?;
        stream.require_device("B", b.device())?;
        let (size, needed) = (stated.dtype.size(), stated.span());
        require!(
            b.len() / size >= needed,
            "the buffer for B is too short: it holds {} elements and needs {needed}",
            b.len() / size
        );
        require!(b.address().is_multiple_of(size as u64), "B is not aligned to its {size}-byte elements");
        let prepared = self.device().alloc_uninit(preparation.requirement().footprint.bytes() / size_of::<B>())?;
        // SAFETY: both buffers are this device's and long enough, and buffers outlast their work.
        unsafe { preparation.launch(stream, b.address(), prepared.address()) }?;
        Ok(prepared)
    }

    /// Queues the product. A buffer that is missing, too short or on another device is an error, and nothing runs.
    pub fn launch(&self, stream: &Stream, operands: Operands<'_, A, B, C>) -> Result<()> {
        let (operands, workspace) = operands.bytes(&self.description)?;
        // SAFETY: what is written was lent mutably.
        unsafe { self.planned.launch(stream, operands, workspace) }
    }

    /// Queues the product on bare addresses. Those that are null or misaligned are refused, as is a C or workspace
    /// that shares a byte with another operand. Operands may interleave, as the column blocks of one array do.
    ///
    /// # Safety
    /// Every element of every operand, and the workspace, is memory of this device until the work has finished.
    pub unsafe fn launch_raw(&self, stream: &Stream, addresses: &Addresses) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.planned.launch_raw(stream, addresses.list(), addresses.workspace) }
    }
}

impl<A: Element, B: Element, C: Element> std::fmt::Debug for Plan<A, B, C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut plan = f.debug_struct("Plan");
        plan.field("device", self.device()).field("kernel", &self.kernel_name()).field("split_k", &self.split_k());
        plan.finish_non_exhaustive()
    }
}

/// Plans a problem that has no bias or scales, and queues it. If the plan needs a workspace, this allocates one and
/// waits for the product before freeing it.
pub fn matmul<'a, A: Element, B: Element, C: Element>(
    stream: &Stream,
    problem: &Problem<A, B, C>,
    a: impl Into<Slice<'a, A>>,
    b: impl Into<Slice<'a, B>>,
    c: impl Into<SliceMut<'a, C>>,
) -> Result<()> {
    let (a, b) = (a.into(), b.into());
    let unaligned = |address: u64| !address.is_multiple_of(VECTOR_BYTES);
    let plan = Plan::new(stream.device(), &problem.unaligned(unaligned(a.address()), unaligned(b.address())))?;
    let mut workspace = stream.device().alloc_uninit(plan.workspace_bytes())?;
    plan.launch(stream, Operands::new(a, b, c.into()).workspace(&mut workspace))
}
