//! Moving tiles between global memory and registers, for any strides and at any edge.

use super::coords::{Coords, add};
use super::packed::Packed;
use super::{Tile, View, ViewMut};
use crate::arch::loops::{rolled, unroll};
use crate::layout::{Distribution, Run};
use crate::{Element, Target};
use core::marker::PhantomData;

/// A tile-sized piece of a [`View`]. Outside the view it reads a fill value, so edges need no code in the kernel.
///
/// A lane moves each of its runs with one instruction when the view is contiguous along them, and its address, its
/// other stride and its edge all fall between runs. Otherwise it moves one element at a time. A kernel carries the code
/// for both, unless the view is `#[aligned]` and the window's column is plainly a multiple of a run.
///
/// ```
/// # use wavetile_kernel::prelude::*;
/// /// The largest element of each of the first rows, however long they are.
/// fn largest<D: Distribution>(x: View<f32>) -> Tile<f32, Rows<D>> {
///     let (mut window, mut largest) = (x.window::<D>([0, 0]), Tile::splat(f32::NEG_INFINITY));
///     for _ in 0..x.cols().div_ceil(D::MAP.cols()) {
///         largest = largest.zip(&window.load_or(f32::NEG_INFINITY), f32::max);
///         window.advance([0, D::MAP.cols()]);
///     }
///     largest.reduce_rows(f32::max)
/// }
/// ```
pub struct Window<'a, T: Element, D> {
    /// Everything below and to the right of the window's first element.
    rest: View<'a, T>,
    distribution: PhantomData<D>,
}

/// A tile-sized piece of a [`ViewMut`]. Outside the view it drops writes.
pub struct WindowMut<'a, T: Element, D> {
    rest: ViewMut<'a, T>,
    distribution: PhantomData<D>,
}

impl<'a, T: Element, D: Distribution> Window<'a, T, D> {
    pub(super) const AXIS: usize = D::MAP.fastest_axis() as usize;
    pub(super) const RUN: Run = D::MAP.run(D::MAP.fastest_axis(), 16 / size_of::<T>() as u32);

    #[inline]
    pub(super) fn new(rest: View<'a, T>) -> Self {
        Self { rest, distribution: PhantomData }
    }

    /// Whether every run is contiguous, aligned, and wholly inside or outside the view.
    #[inline]
    pub(super) fn moves_runs(&self) -> bool {
        self.rest.has_runs(Self::AXIS, Self::RUN.len, self.rest.shape()[Self::AXIS].min(Coords::<D>::SHAPE[Self::AXIS]))
    }

    /// The window of a view that [`moves_runs`](Self::moves_runs), with its stride along them as a constant.
    #[inline]
    fn contiguous(&self) -> Self {
        let mut rest = self.rest;
        if Self::RUN.len > 1 {
            *if Self::AXIS == 0 { &mut rest.geometry.row_stride } else { &mut rest.geometry.col_stride } = 1;
        }
        Self::new(rest)
    }

    /// The window whose runs start with element number `index` of this one's.
    #[inline]
    fn along_runs(&self, index: u32) -> Self {
        Self::new(self.rest.part(if Self::AXIS == 0 { [index, 0] } else { [0, index] }, [u32::MAX; 2]))
    }

    /// Calls `access` with the first register, the address, and whether it is inside, for each `run` of this lane.
    #[inline]
    fn for_each(&self, run: Run, mut access: impl FnMut(u32, *const T, bool)) {
        let (origin, geometry) = (Coords::<D>::origin(), self.rest.geometry);
        // Stepping from run to run needs few products of a stride. A loop around this would keep each in registers.
        let (mut address, mut last) = (self.rest.data.as_ptr().wrapping_add(geometry.index(origin)), [0; 2]);
        unroll(Coords::<D>::REGS / run.len, |index| {
            let offset = Coords::<D>::offset(run.start(index));
            let step = |axis: usize| {
                (offset[axis] as u64).wrapping_sub(last[axis] as u64).wrapping_mul(geometry.strides()[axis])
            };
            (address, last) = (address.wrapping_add(step(0).wrapping_add(step(1)) as usize), offset);
            let at = add(origin, offset);
            access(run.start(index), address, geometry.contains(at) & Coords::<D>::has(at));
        });
    }

    /// Moves the window down and to the right.
    #[inline]
    pub fn advance(&mut self, by: [u32; 2]) {
        self.rest = self.rest.part(by, [u32::MAX; 2]);
    }

    /// Loads the tile, with zeros outside the view.
    #[inline]
    pub fn load(&self) -> Tile<T, D> {
        self.load_or(T::zeroed())
    }

    /// Loads the tile, with `fill` outside the view.
    #[inline]
    pub fn load_or(&self, fill: T) -> Tile<T, D> {
        let run = Self::RUN;
        // SAFETY: only the first register of each run is read below.
        let mut runs = unsafe { Tile::<Packed<T>, D>::at_runs(run, |_| Packed::splat(run.len, fill)) };
        if self.moves_runs() {
            self.contiguous().for_each(run, |reg, from, inside| {
                if inside {
                    // SAFETY: `moves_runs` makes the whole run inside, contiguous and aligned.
                    runs.set(reg, unsafe { Packed::read(run.len, from) });
                }
            });
        } else {
            // Unrolled, this path would decide how many registers the whole kernel takes.
            rolled(run.len, (), |(), index| {
                let mut next = Tile::<T, D>::splat(fill);
                self.along_runs(index).for_each(run, |reg, from, inside| {
                    if inside {
                        // SAFETY: it is an element of the view.
                        next.set(reg, unsafe { from.read() });
                    }
                });
                // Only now is a value needed, so the loads above are in flight together.
                unroll(Coords::<D>::REGS / run.len, |index| {
                    let reg = run.start(index);
                    runs.set(reg, runs.get(reg).shifted(run.len, next.get(reg)));
                });
            });
        }
        // SAFETY: these are the tile's runs.
        unsafe { Packed::unpack_all(&runs, run) }
    }

    /// As [`load`](Self::load), with all the accesses in flight together even where they are single elements. That
    /// is faster for unaligned views, and takes more code and registers. It may [gather](Self::gather_or).
    #[inline]
    pub fn load_unrolled(&self) -> Tile<T, D> {
        let mut tile = Tile::zero();
        if !self.moves_runs() {
            // Where a load can be predicated, neighbours take no arithmetic but their test.
            if const { Target::CURRENT.is_amd() || Self::RUN.len == 1 } || self.rest.geometry.strides()[Self::AXIS] != 1
            {
                return self.gather_or(T::zeroed());
            }
            self.contiguous().for_each(SINGLE, |reg, from, inside| {
                if inside {
                    // SAFETY: it is an element of the view.
                    tile.set(reg, unsafe { from.read() });
                }
            });
            return tile;
        }
        self.contiguous().for_each(Self::RUN, |reg, from, inside| {
            if inside {
                // SAFETY: `moves_runs` makes the whole run inside, contiguous and aligned.
                unsafe { tile.read_run(Self::RUN, reg, from.cast()) }
            }
        });
        tile
    }

    /// As [`load_or`](Self::load_or), always one element at a time: less code, for views that are seldom contiguous.
    ///
    /// Lanes outside the view read the window's first element, which is a race if another wave writes it.
    #[inline]
    pub fn gather_or(&self, fill: T) -> Tile<T, D> {
        let (mut tile, first) = (Tile::splat(fill), self.rest.data.as_ptr());
        if self.rest.geometry.contains([0, 0]) {
            // Lanes outside read the first element rather than branch, so that all the loads are in flight together.
            self.for_each(SINGLE, |reg, from, inside| {
                // SAFETY: either address is an element of the view.
                let value = unsafe { (if inside { from } else { first }).read() };
                tile.set(reg, if inside { value } else { fill });
            });
        }
        tile
    }

    /// Loads each element into a register of its own, so that nothing waits to pack them.
    #[inline]
    pub(crate) fn load_widened(&self) -> Tile<u32, D>
    where
        u32: From<T>,
    {
        let mut tile = Tile::zero();
        self.for_each(SINGLE, |reg, from, inside| {
            if inside {
                // SAFETY: it is an element of the view.
                tile.set(reg, unsafe { from.read() }.into());
            }
        });
        tile
    }

    /// Loads the tile and applies `op` to the elements inside the view. The others are `fill`.
    #[inline]
    pub fn load_map<U: Copy>(&self, fill: U, mut op: impl FnMut(T) -> U) -> Tile<U, D> {
        self.load().map_indexed(|x, at| if self.rest.geometry.contains(at) { op(x) } else { fill })
    }
}

const SINGLE: Run = Run { len: 1, place: 1 };

impl<'a, T: Element, D: Distribution> WindowMut<'a, T, D> {
    #[inline]
    pub(super) fn new(rest: ViewMut<'a, T>) -> Self {
        Self { rest, distribution: PhantomData }
    }

    /// Loads the tile, with zeros outside the view.
    #[inline]
    pub fn load(&self) -> Tile<T, D> {
        Window::new(self.rest.as_view()).load()
    }

    /// As [`store`](Self::store) if the view lets it move whole runs, which this says.
    #[inline]
    pub(crate) fn store_runs(&mut self, tile: &Tile<T, D>) -> bool {
        let (window, run) = (Window::<T, D>::new(self.rest.as_view()), Window::<T, D>::RUN);
        if !window.moves_runs() {
            return false;
        }
        window.contiguous().for_each(run, |reg, to, inside| {
            if inside & Coords::<D>::is_primary() {
                // SAFETY: `moves_runs` makes the whole run inside a writable view, contiguous and aligned.
                unsafe { tile.write_run(run, reg, to.cast_mut().cast()) }
            }
        });
        true
    }

    /// Stores the part of `tile` that is inside the view.
    #[inline]
    pub fn store(&mut self, tile: &Tile<T, D>) {
        if self.store_runs(tile) {
            return;
        }
        let (window, primary) = (Window::<T, D>::new(self.rest.as_view()), Coords::<D>::is_primary());
        let run = Window::<T, D>::RUN;
        // SAFETY: these are the tile's runs, and only the first register of each is read below.
        let mut runs = unsafe { Tile::<Packed<T>, D>::at_runs(run, |reg| Packed::of(tile, run, reg)) };
        rolled(run.len, (), |(), index| {
            window.along_runs(index).for_each(run, |reg, to, inside| {
                if inside & primary {
                    // SAFETY: the element is inside a writable view.
                    unsafe { to.cast_mut().write(runs.get(reg).first()) }
                }
                runs.set(reg, runs.get(reg).shifted(run.len, T::zeroed()));
            })
        });
    }
}
