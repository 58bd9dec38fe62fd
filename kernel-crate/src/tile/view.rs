//! Matrices in global memory.

use super::grain::Grain;
use super::{Sweep, Window, WindowMut};
use crate::launch::{Argument, Home, Pointer, PointerMut};
use crate::layout::Distribution;
use crate::{DType, Element, arch};
use core::marker::PhantomData;

/// The shape of a matrix, and the elements from one row or column to the next.
#[derive(Argument, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Geometry {
    /// Rows.
    pub rows: u32,
    /// Columns.
    pub cols: u32,
    /// Elements from one row to the next.
    pub row_stride: u64,
    /// Elements from one column to the next.
    pub col_stride: u64,
}

impl Geometry {
    /// Rows packed one after another.
    #[inline]
    pub const fn row_major(rows: u32, cols: u32) -> Self {
        Self { rows, cols, row_stride: cols as u64, col_stride: 1 }
    }

    /// Columns packed one after another.
    #[inline]
    pub const fn col_major(rows: u32, cols: u32) -> Self {
        Self::row_major(cols, rows).transposed()
    }

    /// The same elements with rows and columns swapped.
    #[inline]
    pub const fn transposed(self) -> Self {
        Self { rows: self.cols, cols: self.rows, row_stride: self.col_stride, col_stride: self.row_stride }
    }

    /// `[rows, cols]`.
    #[inline]
    pub const fn shape(self) -> [u32; 2] {
        [self.rows, self.cols]
    }

    #[inline]
    pub(super) const fn strides(self) -> [u64; 2] {
        [self.row_stride, self.col_stride]
    }

    #[inline]
    pub(super) const fn contains(self, at: [u32; 2]) -> bool {
        (at[0] < self.rows) & (at[1] < self.cols)
    }

    /// Positions outside may wrap, since they are never followed.
    #[inline]
    pub(crate) const fn index(self, at: [u32; 2]) -> usize {
        (at[0] as u64).wrapping_mul(self.row_stride).wrapping_add((at[1] as u64).wrapping_mul(self.col_stride)) as usize
    }
}

/// A matrix in global memory that a kernel reads. The host makes one from a buffer.
///
/// It has any strides, and no method reaches outside it. Tiles move through a [`window`](Self::window), and single
/// elements through [`get`](Self::get):
///
/// ```
/// # use wavetile_kernel::prelude::*;
/// # distribution! { Row: [1, 1024] = Map::coalesced(1, 1024, 4, 4); }
/// /// Copies the rows of `table` that `tokens` names. A token that names none gets zeros.
/// #[kernel(waves = 4)]
/// pub fn embed(wg: Workgroup, table: View<f32>, tokens: View<u32>, mut out: ViewMut<f32>) {
///     let [row, col] = wg.tile_origin(Row::SHAPE, out.shape());
///     if let Some(token) = tokens.get([0, row]) {
///         out.window::<Row>([row, col]).store(&table.window([token, col]).load());
///     }
/// }
/// ```
#[derive(Argument, Clone, Copy, Debug)]
pub struct View<'a, T: Element> {
    pub(super) data: Pointer<T>,
    pub(super) geometry: Geometry,
    pub(super) home: Home,
    pub(super) grain: Grain,
    pub(super) memory: PhantomData<&'a [T]>,
}

/// A matrix in global memory that a kernel may write. Two workgroups that write one element race.
#[derive(Argument, Debug)]
pub struct ViewMut<'a, T: Element> {
    pub(super) data: PointerMut<T>,
    pub(super) geometry: Geometry,
    pub(super) home: Home,
    pub(super) grain: Grain,
    pub(super) memory: PhantomData<&'a mut [T]>,
}

macro_rules! common {
    ($view:ident, $pointer:ident) => {
        impl<'a, T: Element> $view<'a, T> {
            /// The matrix whose first element is at `data`.
            ///
            /// # Safety
            /// Every element that `geometry` names is aligned memory of the GPU that will run the kernel, and stays
            /// allocated until the kernel ends.
            #[inline]
            pub const unsafe fn from_raw(data: $pointer<T>, geometry: Geometry) -> Self {
                const { DType::of::<T>() };
                Self { data, geometry, home: Home::new(0), grain: Grain::UNKNOWN, memory: PhantomData }
            }

            /// Only for the host library: the view, which a launch accepts only on `device`, or on any if that is 0.
            ///
            /// # Safety
            /// It meets the contract of a view there.
            #[doc(hidden)]
            #[inline]
            pub const unsafe fn __on(self, device: usize) -> Self {
                Self { home: Home::new(device), ..self }
            }

            /// # Safety
            /// The result is used only where its strides count elements of their real size.
            #[inline]
            pub(super) unsafe fn cast<U: Element>(self) -> $view<'a, U> {
                // SAFETY: the caller's contract.
                let view = unsafe { $view::from_raw($pointer::from_ptr(self.data.as_ptr().cast()), self.geometry) };
                $view { home: self.home, ..view }
            }

            /// Its shape and strides.
            #[inline]
            pub const fn geometry(&self) -> Geometry {
                self.geometry
            }

            /// `[rows, cols]`.
            #[inline]
            pub const fn shape(&self) -> [u32; 2] {
                self.geometry.shape()
            }

            /// Rows.
            #[inline]
            pub const fn rows(&self) -> u32 {
                self.geometry.rows
            }

            /// Columns.
            #[inline]
            pub const fn cols(&self) -> u32 {
                self.geometry.cols
            }

            /// The same elements with rows and columns swapped.
            #[inline]
            pub const fn transposed(mut self) -> Self {
                (self.geometry, self.grain) = (self.geometry.transposed(), self.grain.transposed());
                self
            }

            /// What lies inside this view of the `shape` elements from `[row, column]`.
            #[inline]
            pub fn part(mut self, at: [u32; 2], shape: [u32; 2]) -> Self {
                self.data = $pointer::from_ptr(self.data.as_ptr().wrapping_add(self.geometry.index(at)));
                self.geometry.rows = self.geometry.rows.saturating_sub(at[0]).min(shape[0]);
                self.geometry.cols = self.geometry.cols.saturating_sub(at[1]).min(shape[1]);
                self.grain = self.grain.part(at, shape);
                self
            }
        }
    };
}

common!(View, Pointer);
common!(ViewMut, PointerMut);

impl<'a, T: Element> View<'a, T> {
    /// The piece of `D`'s shape whose first element is at `[row, column]`. It may hang over the view's edges.
    #[inline]
    pub fn window<D: Distribution>(self, at: [u32; 2]) -> Window<'a, T, D> {
        Window::new(self.part(at, [u32::MAX; 2]))
    }

    /// The view repeated to `shape` along each axis where it has one row or one column, as in NumPy. The other
    /// extents stay as they are.
    ///
    /// ```
    /// # use wavetile_kernel::prelude::*;
    /// /// Adds one row of biases to every row of `y`'s window at `at`.
    /// fn add_bias<D: Distribution>(mut y: ViewMut<f32>, bias: View<f32>, at: [u32; 2]) {
    ///     let bias = bias.broadcast(y.shape()).window::<D>(at).load();
    ///     let mut window = y.window::<D>(at);
    ///     window.store(&(window.load() + bias));
    /// }
    /// ```
    #[inline]
    pub const fn broadcast(mut self, shape: [u32; 2]) -> Self {
        if self.geometry.rows == 1 && shape[0] != 1 {
            (self.geometry.rows, self.geometry.row_stride) = (shape[0], 0);
        }
        if self.geometry.cols == 1 && shape[1] != 1 {
            (self.geometry.cols, self.geometry.col_stride) = (shape[1], 0);
        }
        self
    }

    /// The first rows of the view, as tiles of `D`'s shape from left to right, for a loop that needs no masks.
    ///
    /// # Panics
    /// Unless [`Sweep::fits`].
    #[inline]
    pub fn sweep<D: Distribution>(self) -> Sweep<'a, T, D> {
        Sweep::new(self)
    }

    /// The same rows, as elements of another size.
    ///
    /// # Panics
    /// If that differs, unless rows are contiguous and start on such elements.
    #[doc(hidden)]
    pub fn recut<U: Element>(self) -> View<'a, U> {
        let (Geometry { rows, cols, row_stride, col_stride }, [from, to]) =
            (self.geometry, [size_of::<T>() as u64, size_of::<U>() as u64]);
        let (cols, row_bytes) = (u32::try_from(u64::from(cols) * from / to), row_stride.wrapping_mul(from));
        assert!(from == to || col_stride == 1 && (self.data.address() | row_bytes).is_multiple_of(to));
        let geometry =
            Geometry { rows, cols: cols.expect("a row has under 2^32"), row_stride: row_bytes / to, col_stride };
        // SAFETY: they are the same bytes, or fewer, and are aligned.
        unsafe { View::from_raw(Pointer::new(self.data.address()), geometry) }
    }

    /// Whether runs of `len` along `axis` are contiguous and aligned, and the first `extent` elements are whole runs.
    #[inline]
    pub(super) fn has_runs(&self, axis: usize, len: u32, extent: u32) -> bool {
        let (first, strides) = (self.data.address() / size_of::<T>() as u64, self.geometry.strides());
        let off_run = (first as u32 | strides[1 - axis] as u32 | extent) % len;
        self.grain.has_runs(axis, len) || (strides[axis] == 1) & (off_run == 0)
    }

    /// Where the element at `[row, column]` lies, or would.
    #[inline]
    pub(crate) fn address(&self, at: [u32; 2]) -> u64 {
        self.data.as_ptr().wrapping_add(self.geometry.index(at)) as u64
    }

    /// The element at `[row, column]`, if it is inside the view. In a kernel only.
    #[inline]
    pub fn get(self, at: [u32; 2]) -> Option<T> {
        let (from, mut value) = (self.data.as_ptr().wrapping_add(self.geometry.index(at)), T::zeroed());
        self.geometry.contains(at).then(|| {
            // SAFETY: the element is inside the view.
            unsafe { arch::copy(from.cast(), (&raw mut value).cast(), size_of::<T>() as u32) };
            value
        })
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// The same matrix, for reading.
    #[inline]
    pub fn as_view(&self) -> View<'_, T> {
        View {
            data: Pointer::from_ptr(self.data.as_ptr()),
            geometry: self.geometry,
            home: self.home,
            grain: self.grain,
            memory: PhantomData,
        }
    }

    /// The same matrix for a shorter time, to pass to what takes a view by value.
    #[inline]
    pub fn reborrow(&mut self) -> ViewMut<'_, T> {
        ViewMut { data: self.data, geometry: self.geometry, home: self.home, grain: self.grain, memory: PhantomData }
    }

    /// The piece of `D`'s shape whose first element is at `[row, column]`. It may hang over the view's edges.
    #[inline]
    pub fn window<D: Distribution>(&mut self, at: [u32; 2]) -> WindowMut<'_, T, D> {
        WindowMut::new(self.reborrow().part(at, [u32::MAX; 2]))
    }

    /// Writes the element at `[row, column]`, if it is inside the view. In a kernel only.
    #[inline]
    pub fn set(&mut self, at: [u32; 2], value: T) {
        if self.geometry.contains(at) {
            let to = self.data.as_ptr().wrapping_add(self.geometry.index(at));
            // SAFETY: the element is inside the view.
            unsafe { arch::copy((&raw const value).cast(), to.cast(), size_of::<T>() as u32) }
        }
    }
}
