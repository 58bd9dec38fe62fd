//! The scaling of 8-bit codes: a scale for each row of A and each column of B, in each 128 of K.

use crate::gemm::quantized::{decoding::Columns, prebuilt::BLOCK_SIDE};
use crate::gemm::scaling::{Operands, Scaling};
use crate::gemm::{Acc, Accumulator, Gemm};
use crate::layout::{Axis, Distribution, Owner, Rows};
use crate::tile::{Operand, Runs, Table, Tile, View};

pub(super) struct Channels<'a, G: Gemm> {
    /// A's by row and step, and B's by column and step.
    tables: [Table<'a, f32>; 2],
    rows: Tile<u32, Rows<Acc<G>>>,
    col: u32,
}

type Fetched<G> = (Tile<f32, Rows<Acc<G>>>, Runs<f32, Columns<G>>);

impl<'a, G: Gemm> Channels<'a, G> {
    /// For the tile whose row `r` is A's `row_of(r)`, and whose columns are tile number `across` of B's.
    #[inline]
    pub fn new([of_a, of_b]: [View<'a, f32>; 2], row_of: impl Fn(u32) -> u32, across: u32) -> Self {
        let tables = [Table::new(of_a), Table::new(of_b).with_runs::<Columns<G>>()];
        Self { tables, rows: Tile::from_fn(|[row, _]| row_of(row)), col: across.wrapping_mul(G::TILING.tile[1]) }
    }

    #[inline]
    pub fn fetch(&self, step: u32) -> Fetched<G> {
        // SAFETY: `new` checked the table, and the tile starts on a multiple of its columns.
        (self.rows.map(|row| self.tables[0].get([row, step])), unsafe { self.tables[1].runs([self.col, step]) })
    }

    /// The scale of each sum.
    #[inline]
    pub fn spread((rows, columns): &Fetched<G>) -> Tile<f32, Acc<G>> {
        columns.worths(|scale| scale).transposed().broadcast::<Acc<G>>() * *rows
    }
}

impl<G: Gemm<A: Operand<Acc = f32>>> Scaling<G> for Channels<'_, G> {
    type Fetched = Fetched<G>;
    type Scales = Fetched<G>;

    const LOADS: u32 = Acc::<G>::MAP.along(Owner::Reg, Axis::Row)
        + Columns::<G>::MAP.count(Owner::Reg) / Columns::<G>::MAP.run(Axis::Row, 4).len;
    const DEPTH: u32 = {
        assert!(G::TILING.tile[2] == BLOCK_SIDE);
        BLOCK_SIDE
    };

    #[inline]
    fn fetch_first(&self) -> Fetched<G> {
        self.fetch(0)
    }

    #[inline]
    fn fetch_after(&self, step: u32) -> Fetched<G> {
        self.fetch(step + 1)
    }

    #[inline]
    fn arrived(fetched: &Fetched<G>) -> Fetched<G> {
        *fetched
    }

    #[inline]
    fn add<DA: Distribution, DB: Distribution>(
        sums: &mut Accumulator<G>,
        part: [u32; 2],
        operands: Operands<'_, G, DA, DB>,
        (scales, _): (&Fetched<G>, u32),
    ) {
        sums.mma_scaled(part, operands, &Self::spread(scales));
    }
}
