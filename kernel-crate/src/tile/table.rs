//! A small matrix that a loop reads with no branch, a column in each step.

use super::coords::{Coords, lane};
use super::{Tile, View};
use crate::arch::{self, Caching, Move, OUTSIDE, Region, loops::unroll};
use crate::layout::{Axis, Distribution, Map, Owner};
use crate::{Element, Target};
use core::hint::select_unpredictable;
use core::marker::PhantomData;

const DEALT: u32 = 8;

/// A view that spans under 2 GiB. Outside it, it has zeros. The whole wave has the same one.
#[derive(Clone, Copy)]
pub(crate) struct Table<'a, T> {
    base: *const u8,
    shape: [u32; 2],
    /// In bytes.
    strides: [u32; 2],
    memory: PhantomData<&'a [T]>,
}

/// A column as it was loaded, so that nothing waits for it before it is used. A run's words are in its first registers.
pub(crate) struct Runs<T, D>(Tile<u32, D>, PhantomData<T>);

impl<T, D> Clone for Runs<T, D> {
    #[inline]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, D> Copy for Runs<T, D> {}

impl<T: Element, D: Distribution> Runs<T, D> {
    const LEN: u32 = {
        let run = D::MAP.run(Axis::Row, 16 / size_of::<T>() as u32);
        assert!(run.place == 1 && size_of::<T>() <= 4 && run.len * size_of::<T>() as u32 >= 2);
        run.len
    };
    /// On Radeon a row of lanes all have the same eight, so each loads one of them, or two if they are bytes.
    const IS_DEALT: bool = Target::CURRENT.facts().has_wmma()
        && D::MAP.starts_with(&Map::ONE.then(Owner::Reg, Axis::Row, DEALT).then(Owner::Lane, Axis::Replica, 16));
    const IN_A_LOAD: u32 = if size_of::<T>() == 1 { 2 } else { 1 };

    #[inline]
    pub fn zero() -> Self {
        Self(Tile::zero(), PhantomData)
    }

    /// What each value is `worth`. The whole wave must make the call.
    #[inline]
    pub fn worths(&self, worth: impl Fn(T) -> f32) -> Tile<f32, D> {
        Tile::from_regs(|reg| {
            if const { !Self::IS_DEALT } {
                let (first, byte) = (reg / Self::LEN * Self::LEN, reg % Self::LEN * size_of::<T>() as u32);
                return worth(Self::element(self.0.get(first + byte / 4), byte % 4));
            }
            let own = Self::element(self.0.get(reg / DEALT * DEALT), lane() % Self::IN_A_LOAD * size_of::<T>() as u32);
            f32::from_bits(arch::move_lanes(worth(own).to_bits(), Move::InRow(reg % DEALT)))
        })
    }

    #[inline]
    fn element(word: u32, byte: u32) -> T {
        let bits = word >> (byte * 8);
        // SAFETY: an element is no larger than a word, and any bits are one.
        unsafe { (&raw const bits).cast::<T>().read() }
    }
}

impl<'a, T: Element> Table<'a, T> {
    /// # Panics
    /// If the view spans 2 GiB.
    #[inline]
    pub fn new(view: View<'a, T>) -> Self {
        let (shape, [down, across]) = (view.shape(), view.geometry.strides());
        let span = |length: u32, stride: u64| u64::from(length) * u64::from(stride as u32);
        let is_near =
            (span(shape[0], down) | span(shape[1], across) | down | across) < (1 << 30) / size_of::<T>() as u64;
        assert!(is_near);
        let base = (view.data.address() & arch::ADDRESS_BITS) as *const u8;
        Self { base, shape, strides: [down, across].map(|it| it as u32 * size_of::<T>() as u32), memory: PhantomData }
    }

    /// # Panics
    /// Unless [`runs`](Self::runs) can read it: its columns are contiguous, and are whole, aligned runs.
    #[inline]
    pub fn with_runs<D: Distribution>(self) -> Self {
        let lengths = self.base as u32 | self.strides[1] | (self.shape[0] * size_of::<T>() as u32);
        assert!(
            (self.strides[0] == size_of::<T>() as u32)
                & lengths.is_multiple_of(Runs::<T, D>::LEN * size_of::<T>() as u32)
        );
        self
    }

    /// The elements of a column, which the whole wave shares, from `row` on.
    ///
    /// # Safety
    /// If that is inside, it starts that many aligned `bytes` of the view.
    #[inline]
    unsafe fn read(&self, [row, col]: [u32; 2], bytes: u32) -> arch::Chunk {
        let (shift, open) = (col.wrapping_mul(self.strides[1]), col < self.shape[1]);
        let offset = select_unpredictable(row < self.shape[0], row.wrapping_mul(self.strides[0]), OUTSIDE);
        // SAFETY: the caller's contract, and `new` has seen that it is near enough.
        unsafe { arch::load_or_zero(Region { base: self.base, shift, open, caching: Caching::Usual }, offset, bytes) }
    }

    /// One element of at least two bytes, from a column that the whole wave shares.
    #[inline]
    pub fn get(&self, at: [u32; 2]) -> T {
        assert!(size_of::<T>() >= 2);
        // SAFETY: it is one element, and any bits are one.
        unsafe { core::ptr::from_ref(&self.read(at, size_of::<T>() as u32)).cast::<T>().read() }
    }

    /// As [`get`](Self::get), where each lane may have its own column.
    #[inline]
    pub fn gather(&self, [row, col]: [u32; 2]) -> T {
        let offset = row.wrapping_mul(self.strides[0]).wrapping_add(col.wrapping_mul(self.strides[1]));
        let is_inside = (row < self.shape[0]) & (col < self.shape[1]);
        let bytes = Self { shape: [OUTSIDE, 1], strides: [1, 0], ..*self };
        bytes.get([select_unpredictable(is_inside, offset, OUTSIDE), 0])
    }

    /// Starts loading word `word` of the element at `[row, first + col]` into LDS, lane after lane from `to`. Unless
    /// `is_ragged`, all lanes get zeros if any of the `cols` columns from `first` is outside. The whole wave shares `first`.
    ///
    /// # Safety
    /// The element has that word, `col` is under `cols`, and `to` is as `arch::load_word_to_lds` wants it.
    #[inline]
    pub unsafe fn load_to_lds(
        &self,
        [row, col, word]: [u32; 3],
        [first, cols]: [u32; 2],
        is_ragged: bool,
        to: *mut u8,
    ) {
        let has = |col: u32| (first < self.shape[1]) & (first.wrapping_add(col) < self.shape[1]);
        let offset = row.wrapping_mul(self.strides[0]).wrapping_add(col * self.strides[1] + 4 * word);
        let offset = select_unpredictable((row < self.shape[0]) & (!is_ragged | has(col)), offset, OUTSIDE);
        let (shift, open) = (first.wrapping_mul(self.strides[1]), is_ragged | has(cols - 1));
        // SAFETY: the caller's contract, and `new` has seen that it is near enough.
        unsafe { arch::load_word_to_lds(Region { base: self.base, shift, open, caching: Caching::Usual }, offset, to) }
    }

    /// The part of a column that starts at `[row, col]`.
    ///
    /// # Safety
    /// The table is [`with_runs`](Self::with_runs) of `D`, and `row` is a multiple of `D`'s rows.
    #[inline]
    pub unsafe fn runs<D: Distribution>(&self, [row, col]: [u32; 2]) -> Runs<T, D> {
        let (mut runs, (len, loaded)) = (
            Runs::<T, D>::zero(),
            match Runs::<T, D>::IS_DEALT {
                true => (DEALT, Runs::<T, D>::IN_A_LOAD),
                false => (Runs::<T, D>::LEN, Runs::<T, D>::LEN),
            },
        );
        let (row, bytes) = (row + lane() % len / loaded * loaded, loaded * size_of::<T>() as u32);
        unroll(Coords::<D>::REGS / len, |run| {
            // SAFETY: by the caller's contract a run that starts inside is whole and aligned. A chunk has four words.
            unsafe {
                let chunk = self.read([row + Coords::<D>::of(run * len)[0], col], bytes);
                let words = core::ptr::from_ref(&chunk).cast::<u32>();
                unroll(bytes.div_ceil(4), |word| runs.0.set(run * len + word, words.add(word as usize).read()));
            }
        });
        runs
    }
}
