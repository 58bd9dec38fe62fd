//! Tiles in LDS, and the states that barriers move them through.

use super::{Team, Wave, Workgroup};
use crate::layout::{Arrangement, Message};
use crate::{DType, Element, arch};
use core::marker::PhantomData;

/// The state of an [`Lds`] tile that its team may store to.
pub struct Writable;
/// The state of an [`Lds`] tile that its team may load from.
pub struct Readable;
/// The state of an [`Lds`] tile that loads from global memory are still filling.
pub struct Filling;

// These two exist for their messages.
#[diagnostic::on_unimplemented(
    message = "LDS is read without a barrier: the tile is still `{Self}`",
    label = "other waves may not have finished storing",
    note = "`let ready = wg.barrier(lds);` makes a writable tile readable; `wait` first for one that is filling"
)]
pub trait IsReadable {}
impl IsReadable for Readable {}

#[diagnostic::on_unimplemented(
    message = "LDS is written without a barrier: the tile is still `{Self}`",
    label = "other waves may still be using it",
    note = "`lds = wg.barrier(ready);` makes a readable tile writable again"
)]
pub trait IsWritable {}
impl IsWritable for Writable {}

/// A tile of `T` in LDS, laid out as `L` says, in the state `S`.
///
/// A kernel gets its tiles once, writable, as its `#[lds]` argument. Only a [barrier](Team::barrier) makes them
/// readable, and only another makes them writable again.
///
/// ```
/// # use wavetile_kernel::prelude::*;
/// distribution! {
///     Block: [64, 64] = Map::coalesced(64, 64, 4, 4);
/// }
///
/// #[kernel(waves = 4)]
/// pub fn symmetric(wg: Workgroup, #[lds] mut lds: Lds<f32, RowMajor<64, 64>>, mut x: ViewMut<f32>) {
///     let tile = x.window::<Block>([0, 0]).load();
///     lds.store(&tile);
///     let mirrored = wg.barrier(lds).load::<Transposed<Block>>([0, 0]).transposed();
///     x.window([0, 0]).store(&(tile + mirrored));
/// }
/// ```
pub struct Lds<T, L, S = Writable> {
    pub(super) offset: u32,
    marker: PhantomData<(T, L, S)>,
}

impl<T, L, S> Lds<T, L, S> {
    #[inline]
    pub(super) fn into_state<Next>(self) -> Lds<T, L, Next> {
        Lds { offset: self.offset, marker: PhantomData }
    }
}

impl<T, L> Lds<T, L, Writable> {
    /// A second handle, for a function that borrows the tile and passes it through barriers until it is writable again.
    #[inline]
    pub(super) fn alias(&mut self) -> Self {
        Lds { offset: self.offset, marker: PhantomData }
    }
}

impl<T, L> Lds<T, L, Filling> {
    /// Waits for this wave's part of the tile. `later_loads`, a constant, counts the loads that each lane has started
    /// since, which may stay in flight. A count that is too high is a race, which the emulator's checker reports.
    #[inline]
    pub fn wait(self, later_loads: u32) -> Lds<T, L> {
        arch::wait_for_loads(later_loads);
        self.into_state()
    }
}

/// What a kernel can take as its `#[lds]` argument: writable [`Lds`] tiles, tuples of them, or a [`PerWave`].
///
/// # Safety
/// A value touches only the `BYTES` bytes from its offset, and `BYTES` is a multiple of 16.
pub unsafe trait Shared {
    /// The LDS that it takes.
    const BYTES: u32;

    /// # Safety
    /// Nothing else uses the `BYTES` bytes of LDS from `offset`, which is a multiple of 16.
    unsafe fn at(offset: u32) -> Self;

    /// Where its LDS starts.
    fn offset(&self) -> u32;
}

// SAFETY: loads and stores check their positions against the layout's shape.
unsafe impl<T: Element, L: Arrangement> Shared for Lds<T, L> {
    const BYTES: u32 = (L::LAYOUT.shape[0] * L::LAYOUT.shape[1] * DType::of::<T>().size() as u32).next_multiple_of(16);

    #[inline]
    unsafe fn at(offset: u32) -> Self {
        Lds { offset, marker: PhantomData }
    }

    #[inline]
    fn offset(&self) -> u32 {
        self.offset
    }
}

/// Gives up writable LDS, and lays other tiles over the same bytes.
#[inline]
pub fn reuse<From: Shared, To: Shared>(lds: From) -> To {
    const {
        if To::BYTES > From::BYTES {
            Message::new("reusing ").number(From::BYTES).text(" bytes of LDS as ").number(To::BYTES).fail()
        }
    }
    // SAFETY: `lds` owned at least as many bytes, and is gone.
    unsafe { To::at(lds.offset()) }
}

/// Gives `body` the tiles of `lds` to hand round or reuse, and puts them back in order. It must return all that it still has.
#[inline]
pub(crate) fn lend<S: Shared, Back: Shared>(lds: S, body: impl FnOnce(S) -> Back) -> S {
    let offset = lds.offset();
    body(lds);
    // SAFETY: `lds` owned these bytes, and every tile of them has come back writable.
    unsafe { S::at(offset) }
}

/// One `S` for each of a workgroup's `WAVES` waves.
pub struct PerWave<S, const WAVES: u32> {
    offset: u32,
    marker: PhantomData<S>,
}

impl<S: Shared, const WAVES: u32> PerWave<S, WAVES> {
    /// This wave as a team of its own, and its share.
    #[inline]
    pub fn split(self, wg: &Workgroup) -> (Wave, S) {
        arch::expect_threads(WAVES * arch::WAVE_SIZE);
        let wave = arch::uniform(wg.wave());
        // SAFETY: each wave takes its own part of what `self` owned.
        (Wave { index: wg.index() * WAVES + wave }, unsafe { S::at(self.offset + wave * S::BYTES) })
    }
}

// SAFETY: `split` hands out parts of exactly these bytes.
unsafe impl<S: Shared, const WAVES: u32> Shared for PerWave<S, WAVES> {
    const BYTES: u32 = S::BYTES * WAVES;

    #[inline]
    unsafe fn at(offset: u32) -> Self {
        Self { offset, marker: PhantomData }
    }

    #[inline]
    fn offset(&self) -> u32 {
        self.offset
    }
}

/// What a [barrier](Team::barrier) takes: an [`Lds`] tile that is writable or readable, or a tuple of them.
#[diagnostic::on_unimplemented(
    message = "a barrier cannot take `{Self}`",
    note = "it takes LDS tiles by value, alone or in a tuple; `wait` first for a tile that is still filling"
)]
pub trait Flip {
    /// The same tiles in their other state.
    type Flipped;

    /// # Safety
    /// The tiles' team has passed a barrier since their last use.
    unsafe fn flip(self) -> Self::Flipped;
}

macro_rules! flips {
    ($($from:ty => $to:ty),*) => {$(
        impl<T, L> Flip for Lds<T, L, $from> {
            type Flipped = Lds<T, L, $to>;

            #[inline]
            unsafe fn flip(self) -> Self::Flipped {
                self.into_state()
            }
        }
    )*};
}

flips!(Writable => Readable, Readable => Writable);

impl Flip for () {
    type Flipped = ();

    #[inline]
    unsafe fn flip(self) {}
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),*))*) => {$(
        // SAFETY: the parts lie one after another.
        unsafe impl<$($part: Shared),*> Shared for ($($part,)*) {
            const BYTES: u32 = 0 $(+ $part::BYTES)*;

            #[inline]
            unsafe fn at(offset: u32) -> Self {
                let mut end = offset;
                // SAFETY: each part gets bytes of its own.
                ($({ end += $part::BYTES; unsafe { $part::at(end - $part::BYTES) } },)*)
            }

            /// A tuple may be put together from parts in any order, so this checks that they still lie side by side.
            #[inline]
            fn offset(&self) -> u32 {
                let mut end = self.0.offset();
                $(
                    end += $part::BYTES;
                    assert!(self.$index.offset() == end - $part::BYTES);
                )*
                self.0.offset()
            }
        }

        impl<$($part: Flip),*> Flip for ($($part,)*) {
            type Flipped = ($($part::Flipped,)*);

            #[inline]
            unsafe fn flip(self) -> Self::Flipped {
                // SAFETY: the caller's contract.
                unsafe { ($(self.$index.flip(),)*) }
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
