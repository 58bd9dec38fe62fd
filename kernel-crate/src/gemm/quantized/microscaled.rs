//! The scaling of MX by MX, which gfx950's matrix instructions do themselves.

use crate::Element;
use crate::arch::{self, WAVE_SIZE, loops::unroll};
use crate::gemm::scaling::{Operands, Scaling};
use crate::gemm::{Acc, Accumulator, Gemm, Item, SideA, SideB, Slice};
use crate::layout::{Distribution, Owner, Rows};
use crate::tile::{Operand, Table, Tile, View};
use core::marker::PhantomData;

/// The bytes of a row that are multiplied at once.
pub(super) const LINE: u32 = 128;
/// The most lines in a step.
pub(super) const LINES: usize = 4;

pub(super) type RowsOf<S> = Rows<Slice<S>>;
pub(super) type Both<T, G> = (Tile<T, RowsOf<SideA<G>>>, Tile<T, RowsOf<SideB<G>>>);

/// `W` is the scales of a line: `u32` for e4m3, and `u64` for e2m1.
pub(super) struct Microscaled<'a, G, W> {
    /// Each side's, by row and line.
    pub tables: [Table<'a, W>; 2],
    pub item: Item,
    /// The lines by which the first step is short.
    lacking: u32,
    gemm: PhantomData<G>,
}

impl<'a, G: Gemm, W: Element> Microscaled<'a, G, W> {
    pub const DEEP: u32 = G::TILING.tile[2] / LINE;

    #[inline]
    pub fn new(scales: [View<'a, W>; 2], item: Item) -> Self {
        let end = (item.first_step + item.steps) * Self::DEEP;
        let lacking = if Self::DEEP > 1 { arch::scalar(end.saturating_sub(scales[0].cols())) } else { 0 };
        Self { tables: scales.map(Table::new), item, lacking, gemm: PhantomData }
    }

    #[inline]
    pub fn first_line(&self, step: u32, is_first: bool) -> u32 {
        (self.item.first_step + step) * Self::DEEP - if is_first { 0 } else { self.lacking }
    }

    /// A step's `scales` of each side, row of the tile, and line.
    #[inline]
    pub fn each(scales: impl Fn(usize, u32, u32) -> W) -> [Both<W, G>; LINES] {
        let mut all = [(Tile::zero(), Tile::zero()); LINES];
        unroll(Self::DEEP, |line| {
            all[line as usize] =
                (Tile::from_fn(|[row, _]| scales(0, row, line)), Tile::from_fn(|[row, _]| scales(1, row, line)));
        });
        all
    }

    #[inline]
    fn fetch(&self, first: u32) -> [Both<W, G>; LINES] {
        Self::each(|side, row, line| self.tables[side].get([self.item.origin[side] + row, first + line]))
    }
}

impl<G: Gemm<A: Operand<Acc = f32>>, W: Element + Into<u64>> Scaling<G> for Microscaled<'_, G, W> {
    type Fetched = [Both<W, G>; LINES];
    type Scales = [Both<u32, G>; LINES];

    const LOADS: u32 =
        Self::DEEP * (RowsOf::<SideA<G>>::MAP.count(Owner::Reg) + RowsOf::<SideB<G>>::MAP.count(Owner::Reg));
    const DEPTH: u32 = LINE;

    #[inline]
    fn fetch_first(&self) -> Self::Fetched {
        self.fetch(self.first_line(0, true))
    }

    #[inline]
    fn fetch_after(&self, step: u32) -> Self::Fetched {
        self.fetch(self.first_line(step + 1, false))
    }

    /// Each of a row's four lanes keeps every fourth scale.
    #[inline]
    fn arrived(fetched: &Self::Fetched) -> Self::Scales {
        let (mut scales, selectors) =
            ([(Tile::zero(), Tile::zero()); LINES], 0x0400 + arch::thread_id() % WAVE_SIZE / 16 * 0x0101);
        let own = |line: W| arch::select_bytes([line.into() as u32, (line.into() >> 32) as u32], selectors);
        unroll(Self::DEEP, |slice| {
            let (a, b) = &fetched[slice as usize];
            scales[slice as usize] = (a.map(own), b.map(own));
        });
        scales
    }

    #[inline]
    fn add<DA: Distribution, DB: Distribution>(
        sums: &mut Accumulator<G>,
        part: [u32; 2],
        operands: Operands<'_, G, DA, DB>,
        (scales, slice): (&Self::Scales, u32),
    ) {
        let (a, b) = &scales[slice as usize];
        Tile::<f32, Acc<G>>::mma_microscaled(sums, part, operands, (a, b), size_of::<W>() == 8);
    }
}
