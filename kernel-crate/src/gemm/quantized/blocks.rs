//! The scaling of 8-bit floats in blocks: of A by 1x128, and of B by 128x128.

use crate::arch::loops::unroll;
use crate::gemm::scaling::{Operands, Scaling};
use crate::gemm::{Acc, Accumulator, Gemm, Item};
use crate::layout::{Axis, Distribution, Owner, Rows};
use crate::tile::{Operand, Table, Tile, View};
use core::marker::PhantomData;

/// The side of a block.
pub const SIDE: u32 = 128;
/// The most blocks along a step's K, and along a tile's N.
const MOST: usize = 2;

/// For each block of a step's K, the scales of A's rows and of B's blocks.
type Fetched<G> = [(Tile<f32, Rows<Acc<G>>>, [f32; MOST]); MOST];

pub(super) struct Blocks<'a, G> {
    /// A's by row and block of K, and B's by block of N and of K.
    tables: [Table<'a, f32>; 2],
    item: Item,
    gemm: PhantomData<G>,
}

impl<'a, G: Gemm> Blocks<'a, G> {
    const ACROSS: u32 = G::TILING.tile[1].div_ceil(SIDE);
    const DEEP: u32 = {
        let [_, n, k] = G::TILING.tile;
        assert!((SIDE.is_multiple_of(n) || n == 2 * SIDE) && (k == SIDE || k == 2 * SIDE));
        k / SIDE
    };

    /// K is whole steps.
    #[inline]
    pub fn new(scales: [View<'a, f32>; 2], item: Item) -> Self {
        Self { tables: scales.map(Table::new), item, gemm: PhantomData }
    }

    #[inline]
    fn fetch(&self, step: u32) -> Fetched<G> {
        let (mut fetched, [top, left]) = ([(Tile::zero(), [0.0; MOST]); MOST], self.item.origin);
        unroll(Self::DEEP, |slice| {
            let (block, (rows, columns)) =
                ((self.item.first_step + step) * Self::DEEP + slice, &mut fetched[slice as usize]);
            *rows = Tile::from_fn(|[row, _]| self.tables[0].get([top + row, block]));
            unroll(Self::ACROSS, |across| columns[across as usize] = self.tables[1].get([left / SIDE + across, block]));
        });
        fetched
    }
}

impl<G: Gemm<A: Operand<Acc = f32>>> Scaling<G> for Blocks<'_, G> {
    type Fetched = Fetched<G>;
    type Scales = Self::Fetched;

    const LOADS: u32 = Self::DEEP * (Acc::<G>::MAP.along(Owner::Reg, Axis::Row) + Self::ACROSS);
    const DEPTH: u32 = SIDE;

    #[inline]
    fn fetch_first(&self) -> Self::Fetched {
        self.fetch(0)
    }

    #[inline]
    fn fetch_after(&self, step: u32) -> Self::Fetched {
        self.fetch(step + 1)
    }

    #[inline]
    fn arrived(fetched: &Self::Fetched) -> Self::Scales {
        *fetched
    }

    #[inline]
    fn add<DA: Distribution, DB: Distribution>(
        sums: &mut Accumulator<G>,
        part: [u32; 2],
        operands: Operands<'_, G, DA, DB>,
        (scales, slice): (&Self::Scales, u32),
    ) {
        const { assert!(DA::MAP.cols() == SIDE && DB::MAP.rows() <= SIDE, "a product is one block of B") };
        let (rows, columns) = &scales[slice as usize];
        let column = columns[(part[1] * const { DB::MAP.rows() } / SIDE) as usize];
        sums.mma_scaled(part, operands, &(*rows * column).broadcast());
    }
}
