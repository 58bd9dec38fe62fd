//! Reductions along rows: over a lane's registers, then over lanes, and then through LDS over waves.

use super::broadcast::Broadcast;
use super::coords::Coords;
use super::{Lds, Team, Tile, Workgroup};
use crate::Element;
use crate::arch::{self, WAVE_SIZE, loops::unroll};
use crate::layout::{Arrangement, Axis, Distribution, LdsLayout, Map, Message, Owner, Rows, Swizzle, expect_eq};
use core::marker::PhantomData;

/// The LDS that [`Tile::reduce_rows_lds`] needs for a tile of `D`: each wave's result for each row.
pub struct Partials<D>(PhantomData<D>);

impl<D: Distribution> Arrangement for Partials<D> {
    const LAYOUT: LdsLayout =
        LdsLayout::new(D::MAP.rows(), D::MAP.along(Owner::Wave, Axis::Col), Axis::Row).swizzled(Swizzle::NONE);
}

/// [`Partials`] in registers.
struct ByWave<D>(PhantomData<D>);

impl<D: Distribution> Distribution for ByWave<D> {
    const MAP: Map = D::MAP.per_row_and_wave();
}

/// The bits of a lane's number that move along a row.
const fn lane_bits(map: &Map) -> u32 {
    let (mut bits, mut bit) = (0, 1);
    while bit < WAVE_SIZE {
        if map.position(0, bit, 0)[1] != 0 {
            bits |= bit;
        }
        bit *= 2;
    }
    bits
}

impl<T: Element, D: Distribution> Tile<T, D> {
    /// Combines each row's elements with `op`, which must be associative and commutative. Every lane that holds part
    /// of a row gets its result. `T` must be 32 bits wide, and the whole wave must make the call.
    ///
    /// A row must lie within one wave; [`reduce_rows_lds`](Self::reduce_rows_lds) takes any. For columns, reduce the
    /// [transpose](Self::transposed).
    ///
    /// ```
    /// # use wavetile_kernel::prelude::*;
    /// fn softmax<D: Distribution>(x: Tile<f32, D>) -> Tile<f32, D> {
    ///     let weights = (x - x.reduce_rows(f32::max)).map(math::exp);
    ///     weights / weights.reduce_rows(|a, b| a + b)
    /// }
    /// ```
    #[inline]
    pub fn reduce_rows(&self, op: impl Fn(T, T) -> T) -> Tile<T, Rows<D>> {
        const {
            let waves = D::MAP.along(Owner::Wave, Axis::Col);
            if waves > 1 {
                Message::new("a row is spread over ").number(waves).text(" waves: use reduce_rows_lds").fail()
            }
            expect_eq("bytes in a reduced element", size_of::<T>() as u32, 4);
        }
        self.reduce_in_wave(op)
    }

    /// As [`reduce_rows`](Self::reduce_rows), for rows that span waves. The waves meet in `lds`, with two barriers, so
    /// the whole workgroup must make the call.
    ///
    /// ```
    /// # use wavetile_kernel::prelude::*;
    /// distribution! {
    ///     Row: [1, 4096] = Map::coalesced(1, 4096, 4, 4);
    /// }
    ///
    /// #[kernel(waves = 4)]
    /// pub fn sum(wg: Workgroup, #[lds] mut lds: Lds<f32, Partials<Row>>, x: View<f32>, mut sums: ViewMut<f32>) {
    ///     let row = x.window::<Row>([wg.index(), 0]).load();
    ///     sums.window([wg.index(), 0]).store(&row.reduce_rows_lds(&wg, &mut lds, |a, b| a + b));
    /// }
    /// ```
    #[inline]
    pub fn reduce_rows_lds(
        &self,
        wg: &Workgroup,
        lds: &mut Lds<T, Partials<D>>,
        op: impl Fn(T, T) -> T,
    ) -> Tile<T, Rows<D>> {
        let waves = const {
            expect_eq("bytes in a reduced element", size_of::<T>() as u32, 4);
            D::MAP.along(Owner::Wave, Axis::Col)
        };
        let mut rows = self.reduce_in_wave(&op);
        if waves > 1 {
            lds.store(&Tile::<T, ByWave<D>>::from_regs(|reg| rows.get(reg)));
            let ready = wg.barrier(lds.alias());
            rows = ready.load([0, 0]);
            unroll(waves - 1, |wave| rows = rows.zip(&ready.load([0, wave + 1]), &op));
            wg.barrier(ready);
        }
        rows
    }

    #[inline]
    fn reduce_in_wave(&self, op: impl Fn(T, T) -> T) -> Tile<T, Rows<D>> {
        let mut rows = Tile::<T, Rows<D>>::zero();
        unroll(Coords::<D>::REGS, |reg| {
            let row = Broadcast::<Rows<D>, D>::SOURCES[reg as usize] as u32;
            let first = Coords::<D>::offset(reg)[1] == 0;
            rows.set(row, if first { self.get(reg) } else { op(rows.get(row), self.get(reg)) });
        });
        unroll(WAVE_SIZE.ilog2(), |bit| {
            if const { lane_bits(&D::MAP) } >> bit & 1 == 1 {
                rows = rows.map(|x| op(x, bytemuck::cast(arch::shuffle_xor(bytemuck::cast(x), 1 << bit))));
            }
        });
        rows
    }
}
