//! The same registers as tiles of another shape. None of this moves a value between threads.

use super::Tile;
use super::broadcast::{OTHER_THREADS, Sources, refuse};
use super::coords::Coords;
use crate::Element;
use crate::arch::{WAVE_SIZE, loops::unroll};
use crate::element::facts::Number;
use crate::layout::{Beside, Distribution, Interleaved, Map, Message, Owner};
use core::marker::PhantomData;

struct Reshape<From, To>(PhantomData<(From, To)>);

impl<From: Distribution, To: Distribution> Reshape<From, To> {
    const SOURCES: Sources = &sources(&From::MAP, &To::MAP);
}

/// Stops the build unless each thread holds the same elements, counted row by row, in both maps.
const fn sources(from: &Map, to: &Map) -> [u8; Map::MAX_REGS] {
    if from.rows() * from.cols() != to.rows() * to.cols() {
        refuse("reshape", from, to, "they have different numbers of elements")
    }
    if from.is_padded() || to.is_padded() {
        refuse("reshape", from, to, "one is padded")
    }
    const fn number(map: &Map, reg: u32, lane: u32, wave: u32) -> u32 {
        let [row, col] = map.position(reg, lane, wave);
        row * map.cols() + col
    }
    // An element's number is the sum of a register's, a lane's and a wave's, so each can be checked alone.
    let (mut table, mut local, mut i) = ([0; Map::MAX_REGS], true, 0);
    while i < to.count(Owner::Reg) && i < Map::MAX_REGS as u32 {
        let wanted = number(to, i, 0, 0);
        let source = from.register_of([wanted / from.cols(), wanted % from.cols()]);
        table[i as usize] = source as u8;
        (local, i) = (local && number(from, source, 0, 0) == wanted, i + 1);
    }
    i = 0;
    while i < WAVE_SIZE {
        local &= number(from, 0, i, 0) == number(to, 0, i, 0) && number(from, 0, 0, i) == number(to, 0, 0, i);
        i += 1;
    }
    if !local {
        refuse("reshape", from, to, OTHER_THREADS)
    }
    table
}

impl<T: Copy, D: Distribution> Tile<T, D> {
    /// The same elements, read row by row, in `E`'s shape. The build stops unless each stays in its thread.
    ///
    /// ```
    /// # use wavetile_kernel::prelude::*;
    /// distribution! {
    ///     Row: [1, 2048] = Map::coalesced(1, 2048, 8, 4);
    ///     Groups: [16, 128] = Map::coalesced(16, 128, 8, 4);
    /// }
    ///
    /// #[kernel(waves = 4)]
    /// pub fn largest_of_each_128(_: Workgroup, x: View<f32>, mut y: ViewMut<f32>) {
    ///     let groups = x.window::<Row>([0, 0]).load().reshape::<Groups>();
    ///     y.window([0, 0]).store(&groups.reduce_rows(f32::max));
    /// }
    /// ```
    #[inline]
    pub fn reshape<E: Distribution>(&self) -> Tile<T, E> {
        self.gather(Reshape::<D, E>::SOURCES)
    }

    /// The tiles side by side. [`split`](Tile#method.split) undoes it.
    ///
    /// ```
    /// # use wavetile_kernel::prelude::*;
    /// fn rotate_half<D: Distribution>(x: Tile<f32, Beside<D, 2>>) -> Tile<f32, Beside<D, 2>> {
    ///     let [first, second] = x.split();
    ///     Tile::beside([-second, first])
    /// }
    /// ```
    #[inline]
    pub fn beside<const N: usize>(parts: [Self; N]) -> Tile<T, Beside<D, N>> {
        Tile::from_regs(|reg| parts[(reg / Coords::<D>::REGS) as usize].get(reg % Coords::<D>::REGS))
    }

    /// A column of each tile in turn. [`split`](Tile#method.split-1) undoes it.
    ///
    /// ```
    /// # use wavetile_kernel::prelude::*;
    /// fn conjugate<D: Distribution>(x: Tile<f32, Interleaved<D, 2>>) -> Tile<f32, Interleaved<D, 2>> {
    ///     let [real, imaginary] = x.split();
    ///     Tile::interleaved([real, -imaginary])
    /// }
    /// ```
    #[inline]
    pub fn interleaved<const N: usize>(parts: [Self; N]) -> Tile<T, Interleaved<D, N>> {
        Tile::from_regs(|reg| parts[reg as usize % N].get(reg / N as u32))
    }

    #[inline]
    fn parts<const N: usize>(value: impl Fn(u32, u32) -> T) -> [Self; N] {
        // SAFETY: the loop fills each.
        let mut parts = [unsafe { Self::uninit() }; N];
        unroll(N as u32, |part| unroll(Coords::<D>::REGS, |reg| parts[part as usize].set(reg, value(part, reg))));
        parts
    }
}

impl<T: Copy, D: Distribution, const N: usize> Tile<T, Beside<D, N>> {
    /// The tiles that lie [side by side](Tile::beside).
    #[inline]
    pub fn split(&self) -> [Tile<T, D>; N] {
        Tile::parts(|part, reg| self.get(part * Coords::<D>::REGS + reg))
    }
}

impl<T: Copy, D: Distribution, const N: usize> Tile<T, Interleaved<D, N>> {
    /// The tiles whose columns are [interleaved](Tile::interleaved).
    #[inline]
    pub fn split(&self) -> [Tile<T, D>; N] {
        Tile::parts(|part, reg| self.get(reg * N as u32 + part))
    }
}

/// The bits in each of `fields` fields of an integer `T`.
const fn field_bits<T: Element>(fields: usize) -> u32 {
    let bits = T::DTYPE.bits();
    if !matches!(T::DTYPE.facts().number, Number::Integer) || !bits.is_multiple_of(fields as u32) {
        let which = Message::new(T::DTYPE.name()).text(" is no integer that divides into ");
        which.number(fields as u32).text(" fields").fail()
    }
    bits / fields as u32
}

impl<T: Element, D: Distribution> Tile<T, D> {
    /// Each integer as `N` equal fields, the lowest first. The fields of a signed type have a sign.
    ///
    /// ```
    /// # use wavetile_kernel::prelude::*;
    /// /// Eight 4-bit weights to a word, each plus 8.
    /// fn weights<D: Distribution>(words: Tile<u32, D>) -> Tile<f32, Interleaved<D, 8>> {
    ///     words.unpack().cast::<f32>() - 8.0
    /// }
    /// ```
    #[inline]
    pub fn unpack<const N: usize>(&self) -> Tile<T, Interleaved<D, N>> {
        let bits = const { field_bits::<T>(N) };
        Tile::from_regs(|reg| {
            let top = crate::element::bits_of(self.get(reg / N as u32)) << (64 - bits * (reg % N as u32 + 1));
            let signed = const { T::DTYPE.is_signed_integer() };
            crate::element::with_bits(if signed { (top as i64 >> (64 - bits)) as u64 } else { top >> (64 - bits) })
        })
    }
}

impl<T: Element, D: Distribution, const N: usize> Tile<T, Interleaved<D, N>> {
    /// The low bits of each `N` neighbours as one integer. It undoes [`unpack`](Tile::unpack).
    ///
    /// ```
    /// # use wavetile_kernel::prelude::*;
    /// fn int4<D: Distribution>(x: Tile<f32, Interleaved<D, 2>>) -> Tile<i8, D> {
    ///     x.map(math::round).max(-8.0).min(7.0).cast::<i8>().pack()
    /// }
    /// ```
    #[inline]
    pub fn pack(&self) -> Tile<T, D> {
        let bits = const { field_bits::<T>(N) };
        Tile::from_regs(|reg| {
            let mut word = 0;
            unroll(N as u32, |field| {
                let low = crate::element::bits_of(self.get(reg * N as u32 + field)) & u64::MAX >> (64 - bits);
                word |= low << (field * bits);
            });
            crate::element::with_bits(word)
        })
    }
}
