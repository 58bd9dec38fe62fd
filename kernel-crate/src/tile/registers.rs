//! A tile held in registers, and the only code that touches its storage.

use super::coords::Coords;
use crate::arch::{self, loops::unroll};
use crate::layout::{Distribution, Map, Run};
use core::{marker::PhantomData, mem::MaybeUninit};

/// A matrix of `T` spread over registers as `D` says.
///
/// Each thread runs the same code on its own share. Tiles of `f32`, integers and `bool` have Rust's operators, with a
/// number on either side, or a tile on the right that is [broadcast](Self::broadcast) to the left. Tiles of `f64` have
/// them between tiles, and shorter floats are [cast](Self::cast) first. Integers wrap, and give 0 when divided by 0.
///
/// ```
/// # use wavetile_kernel::prelude::*;
/// fn centred<D: Distribution>(x: &Tile<f16, D>) -> Tile<f16, D> {
///     let x = x.cast::<f32>();
///     let mean = x.reduce_rows(|a, b| a + b) / D::MAP.cols() as f32;
///     (x - mean).cast()
/// }
/// ```
#[repr(C, align(32))]
pub struct Tile<T, D> {
    // Room for the largest tile, because Rust cannot size it by `D`. Only the registers that `D` uses are ever
    // initialised or touched, always at constant indices, and the optimiser keeps only those.
    regs: [MaybeUninit<T>; Map::MAX_REGS],
    distribution: PhantomData<D>,
}

impl<T: Copy, D> Clone for Tile<T, D> {
    #[inline]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Copy, D> Copy for Tile<T, D> {}

impl<T: Copy, D: Distribution> Tile<T, D> {
    /// Rows and columns.
    pub const SHAPE: [u32; 2] = Coords::<D>::SHAPE;

    /// # Safety
    /// Every register of `D` is written before any is read.
    #[inline]
    pub(crate) unsafe fn uninit() -> Self {
        // SAFETY: an array of `MaybeUninit` needs no initialising.
        unsafe { MaybeUninit::<Self>::uninit().assume_init() }
    }

    #[inline]
    pub(crate) fn from_regs(mut value: impl FnMut(u32) -> T) -> Self {
        // SAFETY: the loop writes every register.
        let mut tile = unsafe { Self::uninit() };
        unroll(Coords::<D>::REGS, |reg| tile.set(reg, value(reg)));
        tile
    }

    /// The same registers, as the tile of another distribution that has as many.
    #[inline]
    pub(crate) fn relabelled<E: Distribution>(&self) -> Tile<T, E> {
        assert!(Coords::<D>::REGS == Coords::<E>::REGS);
        // SAFETY: the layout is the same, and so are the registers that are initialised. Copying whole keeps small
        // elements packed.
        unsafe { core::ptr::from_ref(self).cast::<Tile<T, E>>().read() }
    }

    /// A tile with one value for each `run`, in the run's first register.
    ///
    /// # Safety
    /// No other register is read.
    #[inline]
    pub(super) unsafe fn at_runs(run: Run, mut value: impl FnMut(u32) -> T) -> Self {
        // SAFETY: the caller's contract.
        let mut tile = unsafe { Self::uninit() };
        unroll(Coords::<D>::REGS / run.len, |index| tile.set(run.start(index), value(run.start(index))));
        tile
    }

    #[inline]
    pub(crate) fn get(&self, reg: u32) -> T {
        assert!(reg < Coords::<D>::REGS);
        // SAFETY: the registers of `D` are initialised.
        unsafe { self.regs[reg as usize].assume_init() }
    }

    #[inline]
    pub(crate) fn set(&mut self, reg: u32, value: T) {
        self.regs[reg as usize] = MaybeUninit::new(value);
    }

    #[inline]
    pub(crate) fn address(&self, reg: u32) -> *const u8 {
        self.regs.as_ptr().wrapping_add(reg as usize).cast()
    }

    #[inline]
    pub(crate) fn address_mut(&mut self, reg: u32) -> *mut u8 {
        self.regs.as_mut_ptr().wrapping_add(reg as usize).cast()
    }

    /// Fills the run that starts at register `reg` with one access to memory.
    ///
    /// # Safety
    /// `run` is one of `D`'s, of at most 16 bytes, and `from` holds that many valid `T`, aligned to their size in all.
    #[inline]
    pub(super) unsafe fn read_run(&mut self, run: Run, reg: u32, from: *const u8) {
        let (bytes, mut chunk) = (run.len * size_of::<T>() as u32, arch::zero_chunk());
        // SAFETY: the caller's contract. A run of adjacent registers starts at a multiple of its length.
        unsafe {
            if run.place == 1 {
                return arch::copy(from, self.address_mut(reg), bytes);
            }
            let elements = (&raw mut chunk).cast::<T>();
            arch::copy(from, elements.cast(), bytes);
            unroll(run.len, |i| self.set(reg + i * run.place, elements.add(i as usize).read()));
        }
    }

    /// Writes the run that starts at register `reg` with one access to memory.
    ///
    /// # Safety
    /// As [`read_run`](Self::read_run), with `to` writable.
    #[inline]
    pub(super) unsafe fn write_run(&self, run: Run, reg: u32, to: *mut u8) {
        let (bytes, mut chunk) = (run.len * size_of::<T>() as u32, arch::zero_chunk());
        // SAFETY: as in `read_run`.
        unsafe {
            if run.place == 1 {
                return arch::copy(self.address(reg), to, bytes);
            }
            let elements = (&raw mut chunk).cast::<T>();
            unroll(run.len, |i| elements.add(i as usize).write(self.get(reg + i * run.place)));
            arch::copy(elements.cast(), to, bytes);
        }
    }
}
