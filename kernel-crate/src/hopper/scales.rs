//! The scales of 8-bit floats in blocks, on their way through a ring.

use super::{Consumer, Stage, Staging, Sums, lane};
use crate::arch::{self, hopper as ptx};
use crate::gemm::quantized::prebuilt::BLOCK_SIDE;
use crate::layout::gcd;
use crate::tile::{AnyBatch, Batch, Tile};

/// The rows of the operand with few scales that one of them is repeated for.
pub const SCALED_SPAN: u32 = 32;
/// The spans whose scales a tile loads.
pub const SPANS: u32 = 8;

/// The bytes of a stage's scales, where each of A's `sets` has its spans', and that many `rows` each have one.
pub(crate) const fn scale_bytes(sets: u32, rows: u32) -> u32 {
    4 * (sets * SPANS + rows)
}

/// The columns of `S`'s sums that share a scale, if its tiles start on multiples of this.
pub(crate) const fn scaled_columns<S: Staging>() -> u32 {
    gcd(S::ROWS[1], BLOCK_SIDE)
}

/// The scales of both operands, each with a column for each step.
#[derive(Clone, Copy)]
pub(crate) struct Scales<'a> {
    /// One for each row. Then, for each [`SCALED_SPAN`] rows of the other operand, its own and those that follow, [`SPANS`] in all.
    tables: [Batch<'a, f32>; 2],
}

/// Those of one tile.
#[derive(Clone, Copy)]
pub(crate) struct Strands<'a> {
    scales: Scales<'a>,
    /// The first row of each table.
    first: [u32; 2],
}

impl<'a> Scales<'a> {
    /// # Safety
    /// Both have every step that is loaded. They have under 2^32 elements. Their columns are contiguous,
    /// start on 16 bytes, and are a multiple of 4 and of [`SPANS`] long, but not empty.
    #[inline]
    pub unsafe fn new(tables: [Batch<'a, f32>; 2]) -> Self {
        Self { tables }
    }

    /// `origin` has a multiple of 4 for the operand with a scale for each row, and of the span for the other.
    #[inline]
    pub fn of<S: Staging>(&self, origin: [u32; 2]) -> Option<Strands<'a>> {
        let side = S::SCALED_ROWS?;
        // A tile that lies wholly outside takes any.
        let lengths = self.tables.map(|table| table.geometry().rows);
        let first =
            [origin[side].min(lengths[0] - 4), (origin[1 - side] / SCALED_SPAN * SPANS).min(lengths[1] - SPANS)];
        Some(Strands { scales: *self, first })
    }
}

impl Strands<'_> {
    /// What a step has of the first table, and of the second.
    #[inline]
    pub fn bytes<S: Staging>(&self) -> [u32; 2] {
        let rows = S::SCALED_ROWS.map_or(0, |side| S::ROWS[side]);
        [4 * (self.scales.tables[0].geometry().rows - self.first[0]).min(rows), 4 * SPANS]
    }

    /// # Safety
    /// `to` is a free stage's scales, and `barrier` is its own.
    #[inline]
    pub unsafe fn load<S: Staging>(&self, step: u32, to: u32, barrier: u32) {
        let from = |side: usize| {
            let (table, row) = (self.scales.tables[side], self.first[side]);
            AnyBatch::from(table).start_and_stride().0 + 4 * u64::from(row + step * table.geometry().col_stride as u32)
        };
        // SAFETY: the caller's contract, and that of `Scales::new`.
        unsafe {
            ptx::load_bytes(from(1), 4 * SPANS, to, barrier);
            ptx::load_bytes(from(0), self.bytes::<S>()[0], to + 4 * SPANS, barrier);
        }
    }
}

/// What a wave has read of a stage's scales. Each tile is as large as the sums, but repeats a few registers.
pub(crate) struct Factors<S>([Tile<f32, Sums<S>>; 2]);

impl<S: Staging> Factors<S> {
    /// That of the product in this register.
    #[inline]
    pub fn get(&self, reg: u32) -> f32 {
        // Only one of each is kept from step to step.
        let (column, row) = (reg / 4 * 8, reg / 2 % 2);
        let [by_row, by_span] = match S::SCALED_ROWS {
            Some(0) => [2 * row, (column - column % const { scaled_columns::<S>() }) / 2],
            _ => [reg & !2, 0],
        };
        self.0[0].get(by_row) * self.0[1].get(by_span)
    }
}

impl<S: Staging> Consumer<S> {
    /// The factors of this wave's products of a stage, if it has scales. Those of rows outside mean nothing.
    #[inline]
    pub(crate) fn scales(&self, stage: &Stage<S>) -> Option<Factors<S>> {
        let (side, start) = (S::SCALED_ROWS?, self.ring.scales(stage.number));
        // SAFETY: a stage has the spans' scales, and then one for each row.
        let scale = |index: u32| unsafe { arch::lds(start).cast::<f32>().add(index as usize).read() };
        // A lane has two neighbours in each 8 columns, of two rows that are 8 apart.
        let by_row = Tile::from_regs(|reg| match side {
            0 => scale(SPANS + self.row() + lane() / 4 + reg / 2 % 2 * 8),
            _ => scale(SPANS + reg / 4 * 8 + lane() % 4 * 2 + reg % 2),
        });
        let by_span = Tile::from_regs(|reg| scale(if side == 0 { reg / 4 * 8 } else { self.row() } / SCALED_SPAN));
        Some(Factors([by_row, by_span]))
    }
}
