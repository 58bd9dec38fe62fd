//! Choosing kernels for a problem, and launching them.

use std::marker::PhantomData;

use super::addresses::{Requirements, VECTOR_BYTES};
use super::dispatch::Prepared;
use super::{Addresses, Description, Instance, Operands, Problem, instance, planner, tuning};
use crate::{Device, Element, Error, Result, Slice, SliceMut, Stream, Target};

/// The prebuilt kernels that this build holds for a chip.
pub fn instances(target: Target) -> Vec<&'static Instance> {
    instance::available(target).to_vec()
}

impl Instance {
    /// Whether this instance can run the problem, and if not, why not.
    pub fn supports<A: Element, B: Element, C: Element>(&self, problem: &Problem<A, B, C>) -> Result<()> {
        let (canonical, transposed) = problem.describe()?.canonical();
        let aside =
            if transposed { " (C's columns are contiguous, so A and B are transposed and trade places)" } else { "" };
        planner::accepts(self, &canonical).map_err(|why| Error::Unsupported(why + aside))
    }
}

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
    device: Device,
    description: Description,
    requirements: Requirements,
    transposed: bool,
    /// `None` if C is empty.
    prepared: Option<Prepared>,
    elements: PhantomData<(A, B, C)>,
}

impl<A: Element, B: Element, C: Element> Plan<A, B, C> {
    /// Checks the problem, and chooses and loads its kernels: the ones that [`tune`](super::tune) found fastest if it
    /// has timed this problem, and else the planner's.
    pub fn new(device: &Device, problem: &Problem<A, B, C>) -> Result<Self> {
        Self::choose(device, problem, None)
    }

    /// As [`new`](Self::new), with one of [`instances`] in place of the planner's choice.
    pub fn with_instance(device: &Device, problem: &Problem<A, B, C>, instance: &'static Instance) -> Result<Self> {
        Self::choose(device, problem, Some(instance))
    }

    fn choose(device: &Device, problem: &Problem<A, B, C>, only: Option<&'static Instance>) -> Result<Self> {
        let description = problem.describe()?;
        if let Some(instance) = only.filter(|_| !description.is_empty()) {
            instance.supports(problem)?;
        }
        let (canonical, transposed) = description.canonical();
        let prepared = if description.is_empty() { None } else { Some(prepare(device, &canonical, only)?) };
        let requirements = Requirements::new(&description, prepared.as_ref().map_or(0, Prepared::workspace_bytes));
        Ok(Plan { device: device.clone(), description, requirements, transposed, prepared, elements: PhantomData })
    }

    /// The device that this plan runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The problem, as it was stated.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The scratch memory that a launch needs, often 0. Launches that may run at once each need their own.
    pub fn workspace_bytes(&self) -> usize {
        self.prepared.as_ref().map_or(0, Prepared::workspace_bytes)
    }

    /// The instance that was chosen, or `None` if C is empty.
    pub fn instance(&self) -> Option<&'static Instance> {
        self.prepared.as_ref().map(Prepared::instance)
    }

    /// The symbol of the main kernel, or `none` if C is empty.
    pub fn kernel_name(&self) -> &str {
        self.instance().map_or("none", Instance::name)
    }

    /// The parts into which each sum is split.
    pub fn split_k(&self) -> u32 {
        self.prepared.as_ref().map_or(1, Prepared::split_k)
    }

    /// The main kernel's workgroups.
    pub fn grid(&self) -> [u32; 3] {
        self.prepared.as_ref().map_or([0; 3], Prepared::grid)
    }

    /// The threads of each of those workgroups.
    pub fn block(&self) -> [u32; 3] {
        self.prepared.as_ref().map_or([0; 3], Prepared::block)
    }

    /// Queues the product. A buffer that is missing, too short or on another device is an error, and nothing runs.
    pub fn launch(&self, stream: &Stream, operands: Operands<'_, A, B, C>) -> Result<()> {
        let addresses = operands.addresses(stream, &self.description, &self.requirements)?;
        // SAFETY: each address starts a slice of this device that is long enough, and buffers outlast their work.
        unsafe { self.launch_raw(stream, &addresses) }
    }

    /// Queues the product on bare addresses. Those that are null or misaligned are refused, as is a C or workspace
    /// that shares a byte with another operand. Operands may interleave, as the column blocks of one array do.
    ///
    /// # Safety
    /// Every element of every operand, and the workspace, is memory of this device until the work has finished.
    pub unsafe fn launch_raw(&self, stream: &Stream, addresses: &Addresses) -> Result<()> {
        stream.require_device("the plan", &self.device)?;
        let Some(prepared) = &self.prepared else { return Ok(()) };
        let addresses = self.requirements.check(addresses)?;
        // SAFETY: the caller's contract, and the addresses suit the problem that was prepared.
        unsafe { prepared.launch(stream, &if self.transposed { addresses.transposed() } else { addresses }) }
    }
}

fn prepare(device: &Device, canonical: &Description, only: Option<&'static Instance>) -> Result<Prepared> {
    let (target, compute_units) = (device.info().target, device.info().compute_units);
    let choose = |problem: &Description, among: &[&'static Instance]| {
        planner::choose(problem, target, compute_units, among.iter().copied())
    };
    let available = instance::available(target);
    let choice = if let Some(instance) = only {
        if !available.iter().any(|&built| std::ptr::eq(built, instance)) {
            return Err(Error::Unsupported(format!("{} is not one of the instances for {target}", instance.name())));
        }
        choose(canonical, &[instance])
    } else {
        let tuned = |(winner, split_k)| choose(&Description { split_k, ..*canonical }, &[winner]);
        tuning::lookup(device.info(), canonical).and_then(tuned).or_else(|| choose(canonical, available))
    };
    Prepared::new(device, canonical, choice.ok_or_else(|| planner::nothing_fits(canonical, target, available))?)
}

impl<A: Element, B: Element, C: Element> std::fmt::Debug for Plan<A, B, C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut plan = f.debug_struct("Plan");
        plan.field("device", &self.device).field("kernel", &self.kernel_name()).field("split_k", &self.split_k());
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
