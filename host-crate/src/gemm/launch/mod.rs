//! Turning a choice into launches: the copies of A and B, the product, and the sum of its parts.

mod hints;
mod packing;
mod piece;
mod preparing;
mod staging;
mod tensors;
#[cfg(all(test, feature = "reference"))]
mod tests;

pub(super) use packing::Packing;
use piece::{Addresses, Piece};
pub(super) use preparing::Preparation;
pub(super) use staging::Staging;
use wavetile_instances::Launcher;
use wavetile_instances::support::{self, Sum};
use wavetile_kernel::gemm::{Schedule, Work};
use wavetile_kernel::launch::PointerMut;
use wavetile_kernel::tile::{Batch, BatchMut, Geometry, ViewMut};

use super::planner::Choice;
use super::problem::{Description, Operand};
use crate::operator::{Matrices, Sequence, Workspace};
use crate::{Device, Error, Kernel, Kernels, Result, Stream};

/// The most workgroups along an axis of a copying kernel's grid.
const MOST_ALONG_AN_AXIS: u32 = 65535;

/// A choice with its kernels loaded and its workspace laid out.
pub(crate) struct Launches {
    /// The canonical problem, and whether it is the caller's transposed.
    problem: Description,
    transposed: bool,
    pub(super) choice: Choice,
    kernel: Kernel,
    packing: Packing,
    staging: Option<Staging>,
    sum: Option<(Kernel, Sum)>,
    /// The first piece, which is the largest, and its schedule.
    first: (Piece, Schedule),
    workspace: Workspace,
    partials_offset: u64,
}

impl Launches {
    /// `choice` is for the canonical form of `stated`. If it splits no tile, or is batch-invariant, one
    /// launch takes at most `most_tiles`.
    pub(super) fn new(device: &Device, stated: &Description, choice: Choice, most_tiles: u64) -> Result<Launches> {
        let ((problem, transposed), mut workspace) = (stated.canonical(), Workspace::default());
        let staging = Staging::new(device, stated, &mut workspace)?;
        let packing = Packing::new(device, [problem.a_type, problem.b_type], choice.copies, &mut workspace)?;
        let is_unlimited = problem.batch_invariant && choice.split.whole == 0;
        let most_tiles = if is_unlimited { most_tiles.min(choice.most_split_tiles()) } else { most_tiles };
        let piece = Piece::first(&problem, choice.tile(), most_tiles);
        let first = (piece, schedule(&choice, &problem, &piece));
        let (mut sum, mut partials_offset) = (None, 0);
        if choice.keeps_partials() {
            let [rows, cols] = first.1.partial_shape();
            partials_offset =
                workspace.reserve(kept(&choice, &first.1) as usize * (rows * cols) as usize * size_of::<u32>());
        }
        if choice.sums_afterwards() {
            let output = choice.instance.0.output;
            let missing = || Error::Unsupported(format!("no kernel adds up the parts of {output} results"));
            let (symbol, call) = support::summer(output, problem.c_type).ok_or_else(missing)?;
            sum = Some((Kernels::prebuilt().load(device, symbol)?, call));
        }
        let kernel = Kernels::prebuilt().load(device, choice.instance.name())?;
        Ok(Launches { problem, transposed, choice, kernel, packing, staging, sum, first, workspace, partials_offset })
    }

    pub(super) fn grid(&self) -> [u32; 3] {
        [self.choice.workgroups(self.first.1.items().into()) as u32, 1, 1]
    }

    pub(super) fn block(&self) -> [u32; 3] {
        [self.kernel.facts().threads, 1, 1]
    }

    /// # Safety
    /// `workspace` is this sequence's.
    unsafe fn work(&self, schedule: Schedule, workspace: u64) -> Work<'static> {
        if !self.choice.keeps_partials() {
            return Work::in_clusters(schedule);
        }
        let ([rows, cols], partials) = (schedule.partial_shape(), PointerMut::new(workspace + self.partials_offset));
        // SAFETY: `new` reserved these partial sums.
        let partials = unsafe {
            let first = ViewMut::from_raw(partials, Geometry::row_major(rows, cols));
            BatchMut::from_raw(first, kept(&self.choice, &schedule), (rows * cols).into())
        };
        if self.choice.joins { Work::joined(schedule, partials) } else { Work::with_partials(schedule, partials) }
    }

    /// # Safety
    /// As [`Sequence::launch`], for the canonical problem, of which `piece` is one.
    unsafe fn launch_piece(
        &self,
        stream: &Stream,
        at: &Addresses,
        workspace: u64,
        piece: &(Piece, Schedule),
    ) -> Result<()> {
        // SAFETY: the caller's contract, and the inputs are packed unless the instance takes them as they are.
        unsafe {
            let inputs = self.packing.launch(stream, piece.0.inputs(&self.problem, at), workspace)?;
            self.multiply(stream, (at, workspace), piece, (inputs, None))
        }
    }

    /// Queues a problem of one piece on `inputs` and `scales` that another operator has brought.
    ///
    /// # Safety
    /// As [`Sequence::launch`] for C and the bias, and the instance takes those.
    pub(super) unsafe fn launch_on(
        &self,
        stream: &Stream,
        at: (&Addresses, u64),
        inputs: [Matrices; 2],
        scales: [Batch<'_, f32>; 2],
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.multiply(stream, at, &self.first, (inputs, Some(scales))) }
    }

    /// # Safety
    /// As [`launch_piece`](Self::launch_piece), and the instance takes `a`, `b` and any `scales` as they are.
    unsafe fn multiply(
        &self,
        stream: &Stream,
        (at, workspace): (&Addresses, u64),
        &(ref piece, schedule): &(Piece, Schedule),
        ([a, b], scales): ([Matrices; 2], Option<[Batch<'_, f32>; 2]>),
    ) -> Result<()> {
        let Launches { problem, choice, kernel, .. } = self;
        let workgroups = choice.workgroups(schedule.items().into()) as u32;
        // SAFETY: the caller's contract covers the operands and the workspace, and Hopper's pipelines wait for the
        // kernels before them.
        unsafe {
            let (output, work) = (piece.output(problem, at), self.work(schedule, workspace));
            let output = if let Some([of_a, of_b]) = scales { output.scales(of_a, of_b) } else { output };
            match choice.instance.0.launcher {
                Launcher::Batches(call) => {
                    stream.launch(kernel, workgroups, call(a.read(), b.transposed().read(), output, work))?
                }
                Launcher::Tensors(call) => {
                    let matrices = [a, b, piece.like_c(problem, at, Operand::C)];
                    let job = tensors::job(stream.device(), problem, choice, matrices, output, work)?;
                    let (facts, call) = (kernel.facts(), call(job));
                    let (grid, shape) = ([workgroups, 1, 1], [choice.placement.cluster, facts.threads]);
                    stream.launch_overlapping(kernel.function(), grid, shape, facts.lds_bytes, call.arguments())?;
                }
            }
            let Some((kernel, call)) = &self.sum else { return Ok(()) };
            stream.launch(kernel, schedule.sum_grid(), call(piece.output(problem, at), self.work(schedule, workspace)))
        }
    }
}

impl Sequence<{ Operand::COUNT }> for Launches {
    fn workspace(&self) -> Workspace {
        self.workspace
    }

    unsafe fn launch(&self, stream: &Stream, stated: Addresses, workspace: u64) -> Result<()> {
        let product = |core: Addresses| {
            let at = if self.transposed { Operand::ALL.map(|it| core[it.row().mirror as usize]) } else { core };
            let mut next = Some(self.first);
            while let Some(this @ (piece, _)) = next {
                // SAFETY: the caller's contract, and the piece lies inside the problem.
                unsafe { self.launch_piece(stream, &at, workspace, &this) }?;
                next =
                    piece.next(&self.problem, &self.first.0).map(|it| (it, schedule(&self.choice, &self.problem, &it)));
            }
            Ok(())
        };
        match &self.staging {
            // SAFETY: the caller's contract.
            Some(staging) => unsafe { staging.launch(stream, stated, workspace, product) },
            None => product(stated),
        }
    }
}

fn schedule(choice: &Choice, problem: &Description, piece: &Piece) -> Schedule {
    let [count, m, n] = piece.size.map(|size| size as u32);
    choice.schedule(count, [m, n, problem.k as u32])
}

/// The matrices of partial sums, with one more for each counter.
fn kept(choice: &Choice, schedule: &Schedule) -> u32 {
    schedule.partials() + if choice.joins { schedule.split_tiles() } else { 0 }
}
