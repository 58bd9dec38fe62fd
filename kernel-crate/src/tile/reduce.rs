//! Reductions along rows, and the broadcast that undoes them.

use super::Tile;
use super::coords::Coords;
use crate::Element;
use crate::arch::{self, WAVE_SIZE, loops::unroll};
use crate::layout::{Axis, Distribution, Map, Owner, Rows, expect_eq};
use core::marker::PhantomData;

struct RowTable<D>(PhantomData<D>);

impl<D: Distribution> RowTable<D> {
    /// For each register of `D`, the register of `Rows<D>` that has its row.
    const ROW_REG: &[u8; Map::MAX_REGS] = &{
        let (mut table, mut reg, rows) = ([0; Map::MAX_REGS], 0, D::MAP.per_row());
        while reg < Coords::<D>::REGS {
            let (row, entry) = (D::MAP.position(reg, 0, 0)[0], &mut table[reg as usize]);
            while rows.position(*entry as u32, 0, 0)[0] != row {
                *entry += 1;
            }
            reg += 1;
        }
        table
    };

    /// The bits of a lane's number that move along a row.
    const LANE_BITS: u32 = {
        let (mut bits, mut bit) = (0, 1);
        while bit < WAVE_SIZE {
            if D::MAP.position(0, bit, 0)[1] != 0 {
                bits |= bit;
            }
            bit *= 2;
        }
        bits
    };
}

impl<T: Element, D: Distribution> Tile<T, D> {
    /// Combines each row's elements with `op`, which must be associative and commutative. Every lane that holds part
    /// of a row gets its result. A row must lie within one wave, and `T` must be 32 bits wide.
    #[inline]
    pub fn reduce_rows(&self, op: impl Fn(T, T) -> T) -> Tile<T, Rows<D>> {
        const {
            expect_eq("waves that share a row", D::MAP.along(Owner::Wave, Axis::Col), 1);
            expect_eq("bytes in a reduced element", size_of::<T>() as u32, 4);
        }
        let mut rows = Tile::<T, Rows<D>>::zero();
        unroll(Coords::<D>::REGS, |reg| {
            let row = RowTable::<D>::ROW_REG[reg as usize] as u32;
            let first = Coords::<D>::offset(reg)[1] == 0;
            rows.set(row, if first { self.get(reg) } else { op(rows.get(row), self.get(reg)) });
        });
        unroll(WAVE_SIZE.ilog2(), |bit| {
            if RowTable::<D>::LANE_BITS >> bit & 1 == 1 {
                rows = rows.map(|x| op(x, bytemuck::cast(arch::shuffle_xor(bytemuck::cast(x), 1 << bit))));
            }
        });
        rows
    }
}

impl<T: Copy, D: Distribution> Tile<T, D> {
    /// Applies `op` to each element and its row's value in `rows`.
    #[inline]
    pub fn zip_rows<U: Copy, V: Copy>(&self, rows: &Tile<U, Rows<D>>, mut op: impl FnMut(T, U) -> V) -> Tile<V, D> {
        Tile::from_regs(|reg| op(self.get(reg), rows.get(RowTable::<D>::ROW_REG[reg as usize] as u32)))
    }
}
