//! Repeating a tile's one row or column, and the arithmetic operators that do so by themselves.

use super::Tile;
use crate::arch::WAVE_SIZE;
use crate::layout::{Distribution, Map, Message, Owner};
use core::marker::PhantomData;
use core::ops::{Add, Div, Mul, Sub};

/// For each register of a tile, the register of another that has its value.
pub(super) type Sources = &'static [u8; Map::MAX_REGS];

pub(super) struct Broadcast<From, To>(PhantomData<(From, To)>);

impl<From: Distribution, To: Distribution> Broadcast<From, To> {
    pub const SOURCES: Sources = &sources(&From::MAP, &To::MAP);
}

/// Stops the build unless each thread already holds, in `from`, every value that it needs for `to`.
const fn sources(from: &Map, to: &Map) -> [u8; Map::MAX_REGS] {
    let shapes = Message::new("cannot broadcast ").number(from.rows()).text("x").number(from.cols());
    let shapes = shapes.text(" to ").number(to.rows()).text("x").number(to.cols());
    if (from.rows() != 1 && from.rows() != to.rows()) || (from.cols() != 1 && from.cols() != to.cols()) {
        shapes.text(": each extent must be the same, or 1").fail()
    }
    const fn wanted(from: &Map, at: [u32; 2]) -> [u32; 2] {
        [at[0] % from.rows(), at[1] % from.cols()]
    }
    const fn holds(from: &Map, to: &Map, [source, reg]: [u32; 2], lane: u32, wave: u32) -> bool {
        let (held, wanted) = (from.position(source, lane, wave), wanted(from, to.position(reg, lane, wave)));
        held[0] == wanted[0] && held[1] == wanted[1]
    }
    // A position is the sum of a register's, a lane's and a wave's, so each can be checked alone.
    let (mut table, mut local, mut i) = ([0; Map::MAX_REGS], true, 0);
    while i < to.count(Owner::Reg) && i < Map::MAX_REGS as u32 {
        let source = from.register_of(wanted(from, to.position(i, 0, 0)));
        table[i as usize] = source as u8;
        (local, i) = (local && holds(from, to, [source, i], 0, 0), i + 1);
    }
    i = 0;
    while i < WAVE_SIZE {
        (local, i) = (local && holds(from, to, [0, 0], i, 0) && holds(from, to, [0, 0], 0, i), i + 1);
    }
    if !local {
        shapes.text(": the two distributions keep elements in different threads, so go through LDS").fail()
    }
    table
}

impl<T: Copy, D: Distribution> Tile<T, D> {
    /// This tile as an `E`. An extent of 1 is repeated to fill `E`'s, as in NumPy.
    ///
    /// It costs no instruction: the build stops unless each thread already holds the values that it needs. That is so
    /// for [`Rows<E>`](crate::layout::Rows), and for another name of the same map.
    ///
    /// ```
    /// # use wavetile_kernel::prelude::*;
    /// /// Marks the largest elements of each row.
    /// fn is_largest<D: Distribution>(x: &Tile<f32, D>) -> Tile<bool, D> {
    ///     x.zip(&x.reduce_rows(f32::max).broadcast(), |x, largest| x == largest)
    /// }
    /// ```
    #[inline]
    pub fn broadcast<E: Distribution>(&self) -> Tile<T, E> {
        self.gather(Broadcast::<D, E>::SOURCES)
    }

    #[inline]
    fn gather<E: Distribution>(&self, sources: Sources) -> Tile<T, E> {
        Tile::from_regs(|reg| self.get(sources[reg as usize] as u32))
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident;)*) => {$(
        /// Element by element, with the right side [broadcast](Tile::broadcast) to the left.
        impl<D: Distribution, E: Distribution> $operator<Tile<f32, E>> for Tile<f32, D> {
            type Output = Self;

            #[inline]
            fn $method(self, right: Tile<f32, E>) -> Self {
                self.zip(&right.gather(Broadcast::<E, D>::SOURCES), f32::$method)
            }
        }

        impl<D: Distribution> $operator<f32> for Tile<f32, D> {
            type Output = Self;

            #[inline]
            fn $method(self, right: f32) -> Self {
                self.map(|left| left.$method(right))
            }
        }
    )*};
}

operators! {
    Add add;
    Sub sub;
    Mul mul;
    Div div;
}
