//! The bodies of the grouped GEMM's kernels, which are also both products of an expert layer.
//!
//! They are the GEMM's pipelines between another schedule, other sources and another output. No tile is split along K,
//! so a row's bits do not depend on where its group puts it.

mod channels;
mod choices;
mod ending;
mod groups;
pub mod hopper;
mod source;
pub mod varied;
mod walk;

pub use choices::{Choices, NO_EXPERT};
pub use ending::{Gate, narrow, widen};
pub use groups::{Cut, Groups};

use super::divisor::Divisor;
use super::quantized::{Format, Weights, decoding};
use super::{
    Accumulator, Gemm, Item, Operation, Pipeline, Scalable, Schedule, Side, SideA, SideB, Unchanged, Work, finish,
};
use crate::Element;
use crate::launch::Argument;
use crate::tile::{AnyBatch, AnyBatchMut, Batch, Operand, Table, Team, View, Workgroup};
use channels::Channels;
use core::marker::PhantomData;
use ending::{Ending, in_halves};
use groups::Found;
use source::Picked;

/// The rows of A that C's rows come from.
#[derive(Argument, Clone, Copy, Debug)]
pub struct Order<'a> {
    /// One column, with the slot of each row of C. If it is empty, they are A's own rows.
    slots: View<'a, u32>,
    slots_in_a_row: Divisor,
}

impl<'a> Order<'a> {
    pub const fn new(slots: View<'a, u32>, slots_in_a_row: u32) -> Self {
        Self { slots, slots_in_a_row: Divisor::new(slots_in_a_row) }
    }
}

/// What each of the kernels takes.
#[derive(Argument, Debug)]
pub struct Job<'a> {
    /// Each as its rows by K. Compressed weights are words.
    pub a: AnyBatch<'a>,
    pub b: AnyBatch<'a>,
    /// Those of 8-bit codes, by row and 128 of K. For compressed weights, B's are their parameters, for each `group` of K.
    pub scales_of_a: View<'a, f32>,
    pub scales_of_b: AnyBatch<'a>,
    pub group: u32,
    pub order: Order<'a>,
    pub groups: Groups<'a>,
    /// A row for each group, or no matrices.
    pub bias: Batch<'a, u16>,
    pub gate: Gate,
    pub c: AnyBatchMut<'a>,
}

impl<'a> Job<'a> {
    /// The first row of A that the tile may have, how many from there, and the one that each of its rows is.
    #[inline]
    fn rows(&self, Found { rows: [first, count], .. }: Found) -> ([u32; 2], impl Fn(u32) -> u32 + Copy + use<'a>) {
        let Order { slots, slots_in_a_row } = self.order;
        let (is_gathered, own) = (slots.rows() > 0, Table::new(slots.part([first, 0], [count, 1])));
        let row_of = move |row: u32| {
            let gathered = slots_in_a_row.divide(own.get([row, 0])).0;
            if row >= count { u32::MAX } else { core::hint::select_unpredictable(is_gathered, gathered, row) }
        };
        (if is_gathered { [0, u32::MAX] } else { [first, count] }, row_of)
    }

    #[inline]
    fn a<S: Side, T: Element, F: Operation<T, S::Element>>(&self, found: Found, op: F) -> Picked<'a, S, T, F> {
        let (([first, count], row_of), [start, depth]) = (self.rows(found), found.depth);
        Picked::new(self.a.bits().matrix(0).part([first, start], [count, depth]), row_of, op)
    }

    #[inline]
    fn b<S: Side, T: Element, F: Operation<T, S::Element>>(&self, found: Found, op: F) -> Picked<'a, S, T, F> {
        let (n, cols, is_halved) = (S::TILING.tile[1], self.b.geometry().rows, self.gate.weights_in_halves);
        let (first, count) = if is_halved { (found.col / 2, (cols + n) / 2) } else { (found.col, n) };
        let view = self.b.bits().matrix(found.matrices[0]).part([first, found.depth[0]], [count, found.depth[1]]);
        Picked::new(view, |col| if is_halved { in_halves(col, cols) } else { col }, op)
    }

    #[inline]
    fn channels<G: Gemm>(&self, found: Found) -> Channels<'a, G> {
        let ([first, count], row_of) = self.rows(found);
        let of_b = self.scales_of_b.bits().matrix(found.matrices[0]);
        Channels::new(
            [self.scales_of_a.part([first, 0], [count, u32::MAX]), of_b],
            row_of,
            found.col / G::TILING.tile[1],
        )
    }

    /// Has `multiply` sum the workgroup's tile in that many steps, and finishes it.
    #[inline]
    fn run<P: Pipeline, T: Element>(
        self,
        wg: &Workgroup,
        multiply: impl FnOnce(&Self, Found, Item) -> (Accumulator<P::Gemm>, P::Lds),
    ) {
        let tile @ [m, n, k] = <P::Gemm as Gemm>::TILING.tile;
        let Some(found @ Found { matrices: [of_b, matrix], rows, .. }) = self.groups.find(wg.index(), [m, n]) else {
            return;
        };
        let item =
            Item { matrix, origin: [0, found.col], first_step: 0, steps: found.depth[1].div_ceil(k), partial: None };
        let (sums, lds) = multiply(&self, found, item);
        let output = Ending { c: self.c, rows, bias: self.bias.matrix(of_b), gate: self.gate, usual: PhantomData::<T> };
        finish::<P>(wg, lds, &sums, item, output, Work::in_clusters(Schedule::new(tile, 1, [rows[1].min(m), 1, 1])));
    }

    /// 16-bit floats by the same.
    #[inline]
    pub fn plain<P: Pipeline>(self, wg: &Workgroup, lds: P::Lds) {
        self.run::<P, <P::Gemm as Gemm>::A>(wg, |job, found, item| {
            let (a, b) =
                (job.a::<SideA<P::Gemm>, _, _>(found, Unchanged), job.b::<SideB<P::Gemm>, _, _>(found, Unchanged));
            P::multiply(wg, lds, item.steps, &a, &b)
        })
    }

    /// 16-bit floats by compressed weights.
    #[inline]
    pub fn widened<P: Scalable<Gemm: Gemm<A: Operand<Acc = f32>>>, F: Format>(self, wg: &Workgroup, lds: P::Lds) {
        self.run::<P, <P::Gemm as Gemm>::A>(wg, |job, found @ Found { matrices: [group, _], .. }, item| {
            let weights = Weights::new(job.b.bits().matrix(group), job.scales_of_b.bits().matrix(group), job.group);
            let a = job.a::<SideA<P::Gemm>, _, _>(found, Unchanged);
            decoding::multiply_by::<P, F>(wg, lds, (&a, job.a.geometry().cols), weights, item, ())
        })
    }

    /// 8-bit floats by the same, which are `E` in memory.
    #[inline]
    pub fn scaled<P: Scalable<Gemm = G>, G: Gemm<A: Operand<Acc = f32>>, E: Element>(
        self,
        wg: &Workgroup,
        lds: P::Lds,
        op: impl Operation<E, G::A> + Operation<E, G::B>,
    ) {
        self.run::<P, crate::bf16>(wg, |job, found, item| {
            let (a, b) = (job.a::<SideA<G>, _, _>(found, op), job.b::<SideB<G>, _, _>(found, op));
            P::multiply_scaled(wg, lds, item.steps, &a, &b, &job.channels(found))
        })
    }

    /// i8 by the same, with one scale for all of K.
    #[inline]
    pub fn integers<P: Pipeline<Gemm = G>, G: Gemm<A = i8, B = i8>>(self, wg: &Workgroup, lds: P::Lds) {
        self.run::<P, crate::bf16>(wg, |job, found, item| {
            let (a, b) = (job.a::<SideA<G>, _, _>(found, Unchanged), job.b::<SideB<G>, _, _>(found, Unchanged));
            let (sums, lds) = P::multiply(wg, lds, item.steps, &a, &b);
            ((sums.cast::<f32>() * Channels::<G>::spread(&job.channels::<G>(found).fetch(0))).bitcast(), lds)
        })
    }
}
