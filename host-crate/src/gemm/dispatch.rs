//! Turning a choice into launches.

use wavetile_instances::{Launcher, support};
use wavetile_kernel::gemm::{Fused, PACK_TILE, Schedule, Work};
use wavetile_kernel::launch::{Call, PointerMut};
use wavetile_kernel::tile::{AnyBatch, AnyBatchMut, BatchMut, Geometry, ViewMut};

use super::intake::{Packed, Side};
use super::piece::{Matrices, Piece};
use super::planner::Choice;
use super::{Addresses, Description, Instance, hopper};
use crate::{DType, Device, Kernel, Kernels, Result, Stream};

type Pack = for<'a> fn(AnyBatch<'a>, AnyBatchMut<'a>) -> Call<'a>;
type Sum = for<'a> fn(Fused<'a>, Work<'a>) -> Call<'a>;

/// The copy of A or B, and where in the workspace it starts.
struct Packing {
    form: Packed,
    offset: usize,
    kernel: Kernel,
    call: Pack,
}

/// A choice with its kernels loaded and its workspace laid out: the copies of A and B, and then the partial sums.
pub(super) struct Prepared {
    problem: Description,
    choice: Choice,
    kernel: Kernel,
    packings: [Option<Packing>; 2],
    sum: Option<(Kernel, Sum)>,
    /// The first piece, which is the largest, and its schedule.
    first: (Piece, Schedule),
    partials_offset: usize,
}

impl Prepared {
    pub fn new(device: &Device, problem: &Description, choice: Choice) -> Result<Prepared> {
        let load = |symbol: &str| Kernels::prebuilt().load(device, symbol);
        let (mut packings, mut end) = ([None, None], 0);
        for (side, form) in choice.copies.into_iter().enumerate().filter_map(|(side, form)| Some((side, form?))) {
            let (symbol, call) = packer([problem.a_type, problem.b_type][side], form.dtype);
            packings[side] = Some(Packing { form, offset: end, kernel: load(symbol)?, call });
            end += form.bytes;
        }
        let (symbol, call) = summer(choice.instance.0.output);
        let sum = if choice.keeps_partials() { Some((load(symbol)?, call)) } else { None };
        let piece = Piece::first(problem, choice.instance.tile());
        let first = (piece, schedule(&choice, problem, &piece));
        let kernel = load(choice.instance.name())?;
        Ok(Prepared { problem: *problem, choice, kernel, packings, sum, first, partials_offset: end })
    }

    pub fn instance(&self) -> &'static Instance {
        self.choice.instance
    }

    pub fn split_k(&self) -> u32 {
        self.choice.split.parts
    }

    pub fn workspace_bytes(&self) -> usize {
        let (schedule, [rows, cols]) = (&self.first.1, self.first.1.partial_shape());
        self.partials_offset + self.partials(schedule) as usize * (rows * cols) as usize * size_of::<u32>()
    }

    fn partials(&self, schedule: &Schedule) -> u32 {
        if self.choice.keeps_partials() { schedule.partials() } else { 0 }
    }

    pub fn grid(&self) -> [u32; 3] {
        [self.choice.workgroups_for(self.first.1.items().into()) as u32, 1, 1]
    }

    pub fn block(&self) -> [u32; 3] {
        [self.kernel.facts().threads, 1, 1]
    }

    /// # Safety
    /// The addresses are those of the canonical problem, checked, and null where it has no elements.
    pub unsafe fn launch(&self, stream: &Stream, addresses: &Addresses) -> Result<()> {
        let mut next = Some(self.first);
        while let Some((piece, plan)) = next {
            // SAFETY: the caller's contract, and the piece lies inside the problem.
            unsafe { self.launch_piece(stream, addresses, &piece, plan) }?;
            next = piece
                .next(&self.problem, &self.first.0)
                .map(|next| (next, schedule(&self.choice, &self.problem, &next)));
        }
        Ok(())
    }

    /// # Safety
    /// As [`launch`](Self::launch), and `piece` is one of the problem's.
    unsafe fn launch_piece(
        &self,
        stream: &Stream,
        addresses: &Addresses,
        piece: &Piece,
        schedule: Schedule,
    ) -> Result<()> {
        let sides = Side::both(&self.problem);
        let mut inputs = piece.inputs(&self.problem, &sides, addresses);
        for (input, packing) in inputs.iter_mut().zip(&self.packings) {
            if let Some(packing) = packing {
                // SAFETY: the caller's contract covers the input and the workspace.
                *input = unsafe { packing.launch(stream, input, addresses.workspace) }?;
            }
        }
        let [rows, cols] = schedule.partial_shape();
        let partials = PointerMut::new(addresses.workspace + self.partials_offset as u64);
        // SAFETY: the caller's contract covers the operands, and `workspace_bytes` counts these partial sums.
        let (a, b, c, work) = unsafe {
            let work = || {
                if !self.choice.keeps_partials() {
                    return Work::in_clusters(schedule);
                }
                let first = ViewMut::from_raw(partials, Geometry::row_major(rows, cols));
                Work::with_partials(schedule, BatchMut::from_raw(first, schedule.partials(), (rows * cols).into()))
            };
            (inputs[0].read(), inputs[1].transposed().read(), || piece.output(&self.problem, addresses), work)
        };
        let (instance, workgroups) =
            (self.choice.instance.0, self.choice.workgroups_for(schedule.items().into()) as u32);
        match (instance.launcher, &self.choice.deal) {
            (Launcher::Tensors(launcher), Some(deal)) => {
                let matrices = [inputs[0], inputs[1], piece.c(&self.problem, addresses)];
                // SAFETY: the caller's contract, and the inputs were packed unless the instance takes them.
                unsafe {
                    hopper::launch(
                        stream,
                        (instance, &self.kernel, launcher),
                        (deal, workgroups),
                        matrices,
                        (c(), work()),
                    )
                }
            }
            (Launcher::Batches(launcher), _) => stream.launch(&self.kernel, workgroups, launcher(a, b, c(), work())),
            _ => Err(crate::Error::Unsupported(format!("{} was planned as another kind of kernel", instance.name))),
        }?;
        match &self.sum {
            Some((kernel, call)) => stream.launch(kernel, schedule.sum_grid(), call(c(), work())),
            None => Ok(()),
        }
    }
}

fn schedule(choice: &Choice, problem: &Description, piece: &Piece) -> Schedule {
    let [count, m, n] = piece.size.map(|size| size as u32);
    choice.schedule(count, [m, n, problem.k as u32])
}

impl Packing {
    /// Queues the copy of `from`, and gives the matrices to read in its place.
    ///
    /// # Safety
    /// `from` is device memory, no larger than the operand that this was planned for, and so is the workspace.
    unsafe fn launch(&self, stream: &Stream, from: &Matrices, workspace: u64) -> Result<Matrices> {
        const MOST_ALONG_AN_AXIS: u32 = 65535;
        let Packed { dtype, k, row_stride, .. } = self.form;
        let geometry = Geometry { cols: k as u32, row_stride: row_stride as u64, col_stride: 1, ..from.geometry };
        // A matrix that the batch shares is copied once.
        let (distinct, stride) =
            if from.stride == 0 { (1, 0) } else { (from.count, u64::from(geometry.rows) * geometry.row_stride) };
        let to = Matrices { dtype, address: workspace + self.offset as u64, geometry, count: distinct, stride };
        if k > 0 {
            let grid = [geometry.cols.div_ceil(PACK_TILE), geometry.rows.div_ceil(PACK_TILE), distinct];
            // SAFETY: the caller's contract.
            let call = unsafe { (self.call)(from.read(), to.write()) };
            stream.launch(&self.kernel, grid.map(|count| count.min(MOST_ALONG_AN_AXIS)), call)?;
        }
        Ok(Matrices { count: from.count, ..to })
    }
}

fn packer(from: DType, to: DType) -> (&'static str, Pack) {
    match (from.size(), to.size()) {
        (1, 1) => ("pack_8_bit", |from, to| support::pack_8_bit(from, to)),
        (1, _) => ("pack_fp8_as_bf16", |from, to| support::pack_fp8_as_bf16(from, to)),
        (2, _) => ("pack_16_bit", |from, to| support::pack_16_bit(from, to)),
        _ => ("pack_32_bit", |from, to| support::pack_32_bit(from, to)),
    }
}

/// Each also writes f32.
fn summer(output: DType) -> (&'static str, Sum) {
    match output {
        DType::Bf16 => ("sum_to_bf16", |c, work| support::sum_to_bf16(c, work)),
        DType::I32 => ("sum_to_i32", |c, work| support::sum_to_i32(c, work)),
        _ => ("sum_to_f16", |c, work| support::sum_to_f16(c, work)),
    }
}
