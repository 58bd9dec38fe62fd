//! The scales of 8-bit floats in blocks, on their way through a ring.

use super::{Consumer, GROUP_ROWS, Stage, Staging, Sums, lane};
use crate::arch::{self, hopper as ptx};
use crate::tile::{AnyBatch, Batch, Tile};

/// The rows of the operand with few scales that one of them is repeated for.
pub const SCALED_SPAN: u32 = 64;

/// The scales of both operands, each with a column for each step.
#[derive(Clone, Copy)]
pub(crate) struct Scales<'a> {
    /// One for each row. Then, for each [`SCALED_SPAN`] rows of the other operand, its own and the three that follow.
    tables: [Batch<'a, f32>; 2],
}

/// Those of one tile.
#[derive(Clone, Copy)]
pub(crate) struct Strands {
    starts: [u64; 2],
    strides: [u32; 2],
    row_bytes: u32,
}

impl<'a> Scales<'a> {
    /// # Safety
    /// Both have every step that is loaded. Their columns are contiguous, start on 16 bytes, and are a multiple of
    /// that, and at least that, long.
    #[inline]
    pub unsafe fn new(tables: [Batch<'a, f32>; 2]) -> Self {
        Self { tables }
    }

    /// `origin` has a multiple of 4 for the operand with a scale for each row, and of the span for the other.
    #[inline]
    pub fn of<S: Staging>(&self, origin: [u32; 2]) -> Option<Strands> {
        let side = S::SCALED_ROWS?;
        // A tile that lies wholly outside takes any.
        let lengths = self.tables.map(|table| table.geometry().rows);
        let first = [origin[side].min(lengths[0] - 4), (origin[1 - side] / SCALED_SPAN * 4).min(lengths[1] - 4)];
        Some(Strands {
            starts: [0, 1].map(|table| {
                AnyBatch::from(self.tables[table]).start_and_stride().0.wrapping_add(4 * u64::from(first[table]))
            }),
            strides: self.tables.map(|table| 4 * table.geometry().col_stride as u32),
            row_bytes: 4 * (lengths[0] - first[0]).min(S::ROWS[side]),
        })
    }
}

impl Strands {
    #[inline]
    pub fn bytes(&self) -> u32 {
        16 + self.row_bytes
    }

    /// # Safety
    /// `to` is a free stage's scales, and `barrier` is its own.
    #[inline]
    pub unsafe fn load(&self, step: u32, to: u32, barrier: u32) {
        let from = |table: usize| self.starts[table] + u64::from(step) * u64::from(self.strides[table]);
        // SAFETY: the caller's contract, and that of `Scales::new`.
        unsafe {
            ptx::load_bytes(from(1), 16, to, barrier);
            ptx::load_bytes(from(0), self.row_bytes, to + 16, barrier);
        }
    }
}

impl<S: Staging> Consumer<S> {
    /// The factor of each of this wave's products of a stage, if it has scales. Those of rows outside mean nothing.
    #[inline]
    pub(crate) fn scales(&self, stage: &Stage<S>) -> Option<Tile<f32, Sums<S>>> {
        let (side, start) = (S::SCALED_ROWS?, self.ring.scales(stage.number));
        // SAFETY: a stage has four scales, and then one for each row.
        let scale = |index: u32| unsafe { arch::lds(start).cast::<f32>().add(index as usize).read() };
        // A lane has two neighbours in each 8 columns, of two rows that are 8 apart.
        Some(Tile::from_regs(|reg| match side {
            0 => scale(4 + self.row() + lane() / 4 + reg / 2 % 2 * 8) * scale(reg / 4 * 8 / SCALED_SPAN),
            _ => scale(4 + reg / 4 * 8 + lane() % 4 * 2 + reg % 2) * scale(self.row() / GROUP_ROWS),
        }))
    }
}
