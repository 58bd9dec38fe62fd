//! Moving tiles between global memory and registers, for any strides and at any edge.

use super::coords::{Coords, add};
use super::{Tile, View, ViewMut};
use crate::Element;
use crate::arch::loops::unroll;
use crate::layout::{Distribution, Run};
use core::marker::PhantomData;

/// A tile-sized piece of a [`View`]. Outside the view it reads a fill value, so edges need no code in the kernel.
///
/// A lane moves each of its runs with one instruction when the view is contiguous along them, and its address, its
/// other stride and its edge all fall between runs. Otherwise it moves one element at a time.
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
        let (len, strides) = (Self::RUN.len, self.rest.geometry.strides());
        let inside = self.rest.shape()[Self::AXIS].min(Coords::<D>::SHAPE[Self::AXIS]);
        let first = self.rest.data.address() / size_of::<T>() as u64;
        let off_run = (first as u32 | strides[1 - Self::AXIS] as u32 | inside) % len;
        len == 1 || (strides[Self::AXIS] == 1) & (off_run == 0)
    }

    /// Calls `access` with the first register, the address, and whether it is inside, for each `run` of this lane.
    #[inline]
    fn for_each(&self, run: Run, mut access: impl FnMut(u32, *const T, bool)) {
        let (origin, mut geometry) = (Coords::<D>::origin(), self.rest.geometry);
        if run.len > 1 {
            *if Self::AXIS == 0 { &mut geometry.row_stride } else { &mut geometry.col_stride } = 1;
        }
        // Stepping from run to run needs few products of a stride. A loop around this would keep each in registers.
        let (mut address, mut last) = (self.rest.data.as_ptr().wrapping_add(geometry.index(origin)), [0; 2]);
        unroll(Coords::<D>::REGS / run.len, |index| {
            let offset = Coords::<D>::offset(run.start(index));
            let step = |axis: usize| {
                (offset[axis] as u64).wrapping_sub(last[axis] as u64).wrapping_mul(geometry.strides()[axis])
            };
            (address, last) = (address.wrapping_add(step(0).wrapping_add(step(1)) as usize), offset);
            access(run.start(index), address, geometry.contains(add(origin, offset)));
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
        if !self.moves_runs() {
            return self.gather_or(fill);
        }
        let mut tile = Tile::splat(fill);
        self.for_each(Self::RUN, |reg, from, inside| {
            if inside {
                // SAFETY: `moves_runs` makes the whole run inside, contiguous and aligned.
                unsafe { tile.read_run(Self::RUN, reg, from.cast()) }
            }
        });
        tile
    }

    /// As [`load_or`](Self::load_or), always one element at a time: less code, for views that are seldom contiguous.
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

    /// Stores the part of `tile` that is inside the view.
    #[inline]
    pub fn store(&mut self, tile: &Tile<T, D>) {
        let (window, primary) = (Window::<T, D>::new(self.rest.as_view()), Coords::<D>::is_primary());
        let store = |run: Run| {
            window.for_each(run, |reg, to, inside| {
                if inside & primary {
                    // SAFETY: the run is inside a writable view: one element, or whole as `moves_runs` says.
                    unsafe { tile.write_run(run, reg, to.cast_mut().cast()) }
                }
            })
        };
        if window.moves_runs() { store(Window::<T, D>::RUN) } else { store(SINGLE) }
    }
}
