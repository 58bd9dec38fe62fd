//! One grouped product's kernel, chosen and loaded. An expert layer has two.

use wavetile_instances::Kind;
use wavetile_instances::grouped::{Grouped, Launcher, instances};
use wavetile_kernel::gemm::grouped::{Choices, Gate, Groups, Job, Order};
use wavetile_kernel::hopper::Reuse;
use wavetile_kernel::tile::View;

use super::hopper;
use super::planner::{MOST_TILES, Question};
use crate::gemm::planner::dies;
use crate::operator::Matrices;
use crate::{DType, Device, Error, Kernel, Kernels, Result, Stream, Target};

pub(crate) struct Product {
    question: Question,
    pub instance: &'static Grouped,
    kernel: Kernel,
    dies: u32,
    compute_units: u32,
    caching: (Reuse, u32),
}

/// What a launch gives the kernel, as [`Job`] describes it.
#[derive(Clone, Copy)]
pub(crate) struct Inputs {
    pub a: Matrices,
    pub b: Matrices,
    pub scales: [Matrices; 2],
    pub group: u32,
    pub order: Matrices,
    pub ends: Matrices,
    pub choices: Choices<'static>,
    pub bias: Matrices,
    pub gate: Gate,
    pub c: Matrices,
    /// Whether the groups were written before the kernel ahead of this one started.
    pub is_foreseen: bool,
}

impl Inputs {
    /// A product of A's own rows, with nothing added.
    pub fn bare(a: Matrices, b: Matrices, c: Matrices) -> Inputs {
        let [scales, order, ends, bias] = [DType::F32, DType::U32, DType::I32, DType::U16].map(Matrices::none);
        Inputs {
            a,
            b,
            scales: [scales; 2],
            group: 0,
            order,
            ends,
            choices: no_choices(),
            bias,
            gate: Gate::NONE,
            c,
            is_foreseen: false,
        }
    }
}

pub(crate) fn no_choices() -> Choices<'static> {
    let none = Matrices::none(DType::I32);
    // SAFETY: they have no elements.
    let (ids, empty): (_, View<'_, i32>) = unsafe { (none.read(), none.view()) };
    Choices { ids, map: empty, tokens: empty, first_token: 0, experts: 0 }
}

/// The quickest kernel for `question` of those that are `wanted`.
pub(crate) fn choose(
    question: &Question,
    (target, compute_units): (Target, u32),
    wanted: impl Fn(&Grouped) -> bool,
) -> Result<&'static Grouped> {
    let able = || instances(target).filter(|it| question.is_taken_by(it));
    let time = |instance: &Grouped| question.time(instance, target, compute_units);
    // On a chip that has such kernels, the others only take what those cannot.
    let is_spare = |instance: &Grouped| instance.kind != Kind::Gathering;
    able().filter(|it| wanted(it)).min_by(|a, b| is_spare(a).cmp(&is_spare(b)).then(time(a).total_cmp(&time(b)))).ok_or_else(|| {
        let [m, n, _] = question.size();
        Error::Unsupported(match able().next() {
            Some(it) => format!(
                "this program lacks {} for {target}: build it with WAVETILE_ARCH={target}, and without WAVETILE_KERNELS",
                it.name
            ),
            None => format!("{} groups of {m}x{n} are over {MOST_TILES} tiles: pass fewer at a time", question.groups),
        })
    })
}

impl Product {
    /// It takes the kernel that is named `only`, if that can run it.
    pub fn new(device: &Device, question: Question, only: Option<&str>) -> Result<Product> {
        let (info, prebuilt) = (device.info(), Kernels::prebuilt());
        let chip = (info.target, info.compute_units);
        let is_built = |it: &Grouped| prebuilt.contains(info.target, it.name);
        let named = choose(&question, chip, |it| Some(it.name) == only && is_built(it));
        let instance = named.or_else(|_| choose(&question, chip, is_built))?;
        let (kernel, (target, compute_units)) = (prebuilt.load(device, instance.name)?, chip);
        let (dies, caching) = (dies(target, compute_units), question.caching(instance));
        Ok(Product { question, instance, kernel, dies, compute_units, caching })
    }

    /// # Safety
    /// Each of the `inputs` is device memory until the kernel ends.
    pub unsafe fn launch(&self, stream: &Stream, inputs: Inputs) -> Result<()> {
        let Inputs { a, b, scales, group, order, ends, choices, bias, gate, mut c, is_foreseen } = inputs;
        let Product { question, instance, kernel, .. } = self;
        if instance.kind == Kind::Gathering {
            c.geometry.cols = c.geometry.cols.next_multiple_of(8);
        }
        // SAFETY: the caller's contract.
        let job = unsafe {
            Job {
                a: a.read(),
                b: b.read(),
                scales_of_a: scales[0].view(),
                scales_of_b: scales[1].read(),
                group,
                order: Order::new(order.transposed().view(), choices.ids.geometry().cols),
                groups: Groups::new(
                    question.cut,
                    (ends.view(), choices, question.groups),
                    (instance.tiling.tile, question.size()),
                    self.dies,
                ),
                bias: bias.read().bits(),
                gate,
                c: c.write(),
            }
        };
        let tiles = question.workgroups(instance) as u32;
        match instance.launcher {
            Launcher::Job(launcher) => stream.launch(kernel, tiles, launcher(job)),
            Launcher::Tensors(launcher) => {
                let (grid, facts) = (tiles.min(self.compute_units * hopper::resident(instance)), kernel.facts());
                let launch = (*instance, grid, self.caching);
                // SAFETY: the caller's contract, and the kernel waits for those before it.
                unsafe {
                    let call = launcher(question.job_on_hopper(stream.device(), launch, job, [a, b], is_foreseen)?);
                    let (function, shape) = (kernel.function(), [1, facts.threads]);
                    stream.launch_overlapping(function, [grid, 1, 1], shape, facts.lds_bytes, call.arguments())
                }
            }
            Launcher::Table(_) => unreachable!("only `Products` asks for the kernels that take a table"),
        }
    }
}
