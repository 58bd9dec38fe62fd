//! Reading a strip of a view tile by tile, with no masks in the loop.

use super::coords::{Coords, add, lane};
use super::{Batch, Filling, Geometry, Lds, Tile, View, Window};
use crate::arch::{self, Caching, OUTSIDE, Region, WAVE_SIZE, loops::unroll};
use crate::launch::Pointer;
use crate::layout::{Arrangement, Distribution, Message, Owner, Run, gcd};
use crate::{Element, Target};
use core::hint::select_unpredictable;
use core::marker::PhantomData;

/// The first rows of an aligned [`View`], as tiles from left to right. Outside the view they are zero.
///
/// If the columns do not divide into tiles, the short tile comes first, where a pipeline's prologue loads it. All later
/// ones are whole, and which lanes are past the last row never changes, so a step of the loop only moves a scalar base.
/// The whole wave must make it from the same view.
pub struct Sweep<'a, T: Element, D> {
    view: View<'a, T>,
    wave: u32,
    last_step: u32,
    caching: Caching,
    distribution: PhantomData<D>,
}

/// Where one step's loads go.
#[derive(Clone, Copy)]
pub(super) struct Step {
    from: Region,
    /// Columns inside the view, where some may not be.
    pub width: Option<u32>,
}

pub(super) struct Fill<T, D, U, L>(PhantomData<(T, D, U, L)>);

impl<T: Element, D: Distribution, U: Element, L: Arrangement> Fill<T, D, U, L> {
    /// The waves that fill the LDS tile. The public functions name this, so that an error shows their caller's line.
    pub const WAVES: u32 = {
        assert!(T::DTYPE.is(U::DTYPE), "a load into LDS cannot change the element type");
        if !Target::CURRENT.facts().loads_into_lds {
            Message::new(Target::CURRENT.name()).text(" has no 16-byte loads into LDS; gfx950 and sm_90 have").fail()
        }
        let (along, waves) = (L::LAYOUT.contiguous, D::MAP.count(Owner::Wave));
        let [lines, line] = [L::LAYOUT.shape[along.other() as usize], L::LAYOUT.shape[along as usize]];
        let (line_bytes, sweep_axis) = (line * Sweep::<T, D>::SIZE, Sweep::<T, D>::AXIS);
        assert!(
            Sweep::<T, D>::LOADS * waves * WAVE_SIZE * 16 == lines * line_bytes
                && line.is_power_of_two()
                && (D::MAP.rows() == L::LAYOUT.shape[0] && D::MAP.cols() == L::LAYOUT.shape[1])
                && (sweep_axis == along as usize && Sweep::<T, D>::RUN.len * Sweep::<T, D>::SIZE == 16)
                && L::LAYOUT.widest_access(Target::CURRENT, Sweep::<T, D>::SIZE) == 16,
            "loads into LDS need a coalesced distribution of the whole LDS tile, 16 bytes to a lane"
        );
        waves
    };
}

impl<'a, T: Element> Batch<'a, T> {
    /// Whether its lines along `axis` are whole, aligned runs of 16 bytes, and `lines` of them span under 1 GiB.
    pub(crate) fn sweeps(self, axis: usize, lines: u32) -> bool {
        let (Geometry { rows, cols, .. }, strides, size) =
            (self.geometry(), self.geometry().strides(), size_of::<T>() as u64);
        let lengths = strides[1 - axis] | u64::from([rows, cols][axis]) | if self.count > 1 { self.stride } else { 0 };
        let is_aligned = (self.first.data.address() | lengths.wrapping_mul(size)).is_multiple_of(16);
        rows == 0
            || cols == 0
            || is_aligned && strides[axis] == 1 && strides[1 - axis] <= (1 << 30) / (size * u64::from(lines))
    }

    /// The sweep of a part of one matrix, with no checks: a tenth of the instructions.
    ///
    /// # Safety
    /// The batch [`sweeps`](Self::sweeps) along `D`'s runs, the part is empty or inside it, and starts and ends between runs.
    /// `last_step` is its last tile, or 0. The compiler can see that the whole wave has the same arguments.
    #[inline]
    pub(crate) unsafe fn sweep_inside<D: Distribution>(
        self,
        matrix: u32,
        at: [u32; 2],
        [rows, cols]: [u32; 2],
        last_step: u32,
    ) -> Sweep<'a, T, D> {
        let (axis, mut view) = (Sweep::<T, D>::AXIS, self.first);
        let leading = u64::from(view.geometry.strides()[1 - axis] as u32);
        let skipped = u64::from(matrix)
            .wrapping_mul(self.stride)
            .wrapping_add(u64::from(at[1 - axis]) * leading + u64::from(at[axis]));
        // As in `new`, an empty part's address may have wrapped.
        view.data = Pointer::new(
            view.data.address().wrapping_add(skipped.wrapping_mul(size_of::<T>() as u64)) & arch::ADDRESS_BITS,
        );
        let [row_stride, col_stride] = if axis == 1 { [leading, 1] } else { [1, leading] };
        view.geometry = Geometry { rows, cols, row_stride, col_stride };
        let wave = arch::uniform(arch::thread_id() / WAVE_SIZE);
        Sweep { view, wave, last_step, caching: Caching::Usual, distribution: PhantomData }
    }
}

impl<'a, T: Element, D: Distribution> Sweep<'a, T, D> {
    pub(super) const RUN: Run = Window::<T, D>::RUN;
    pub(super) const AXIS: usize = Window::<T, D>::AXIS;
    const SIZE: u32 = size_of::<T>() as u32;

    /// Load instructions for one tile.
    pub const LOADS: u32 = Coords::<D>::REGS / Self::RUN.len;

    /// Whether `view` is contiguous along `D`'s runs, its address, other stride and extent along them are multiples
    /// of a run, and a tile of it spans under 2 GiB.
    #[inline]
    pub fn fits(view: View<'a, T>) -> bool {
        let longest_stride = ((OUTSIDE / Self::SIZE) / (Coords::<D>::SHAPE[1 - Self::AXIS] + 1)) as u64;
        let strides = view.geometry.strides();
        Window::<T, D>::new(view).moves_runs()
            & (strides[Self::AXIS] == 1)
            & (Self::AXIS == 0 || view.cols().is_multiple_of(Self::RUN.len))
            & (strides[1 - Self::AXIS] <= longest_stride)
    }

    #[inline]
    pub(super) fn new(mut view: View<'a, T>) -> Self {
        const {
            assert!(Self::RUN.len * Self::SIZE >= 4, "a sweep needs runs of at least 4 bytes");
            assert!(!D::MAP.is_padded(), "a sweep takes no padded distribution");
        }
        // Arithmetic that the scalar unit lacks would leave these in vector registers, and each load in a loop over lanes.
        let wide = |x: u64| arch::scalar(x as u32) as u64 | (arch::scalar((x >> 32) as u32) as u64) << 32;
        let Geometry { rows, cols, row_stride, col_stride } = view.geometry;
        let (rows, cols) = (arch::scalar(rows), arch::scalar(cols));
        view.geometry = Geometry { rows, cols, row_stride: wide(row_stride), col_stride: wide(col_stride) };
        // An empty view's address may have wrapped, and its high bits would spill into a descriptor's other fields.
        let kept = if (rows == 0) | (cols == 0) { 0 } else { u64::MAX };
        view.data = Pointer::from_ptr(view.data.as_ptr().map_addr(|address| wide(address as u64 & kept) as usize));
        assert!(Self::fits(view));
        let last_step = arch::scalar(cols.div_ceil(Coords::<D>::SHAPE[1]).saturating_sub(1));
        let wave = arch::uniform(arch::thread_id() / WAVE_SIZE);
        Self { view, wave, last_step, caching: Caching::Usual, distribution: PhantomData }
    }

    /// Its view.
    #[inline]
    pub(crate) fn view(&self) -> View<'a, T> {
        self.view
    }

    /// `caching` must fold to a constant.
    #[inline]
    pub(crate) fn with_caching(self, caching: Caching) -> Self {
        Self { caching, ..self }
    }

    /// How many tiles there are.
    #[inline]
    pub fn steps(&self) -> u32 {
        self.view.cols().div_ceil(Coords::<D>::SHAPE[1])
    }

    /// Columns of the view in tile number `step`.
    #[inline]
    pub fn width(&self, step: u32) -> u32 {
        let whole = Coords::<D>::SHAPE[1];
        match step {
            _ if step >= self.steps() => 0,
            0 => (self.view.cols() - 1) % whole + 1,
            _ => whole,
        }
    }

    #[inline]
    pub(super) fn first(&self) -> Step {
        let from = Region { base: self.view.data.as_ptr().cast(), shift: 0, open: true, caching: self.caching };
        Step { from, width: Some(self.width(0)) }
    }

    #[inline]
    pub(super) fn after(&self, step: u32) -> Step {
        let stride = if Self::AXIS == 1 { 1 } else { self.view.geometry.col_stride as usize };
        let second = self.view.data.as_ptr().wrapping_add((self.width(0) as usize).wrapping_mul(stride));
        let base = second.wrapping_add((step as usize).wrapping_mul(Coords::<D>::SHAPE[1] as usize * stride)).cast();
        Step { from: Region { base, shift: 0, open: step < self.last_step, caching: self.caching }, width: None }
    }

    /// The byte offset of the run at `at + more` in a tile, or `OUTSIDE`. Runs that share `at` share its product.
    #[inline]
    fn offset(&self, step: Step, at: [u32; 2], more: [u32; 2]) -> u32 {
        let stride = self.view.geometry.strides()[1 - Self::AXIS] as u32 * Self::SIZE;
        let bytes = |at: [u32; 2]| at[1 - Self::AXIS] * stride + at[Self::AXIS] * Self::SIZE;
        let [row, col] = add(at, more);
        let in_rows = select_unpredictable(row < self.view.rows(), bytes(at) + bytes(more), OUTSIDE);
        select_unpredictable(step.width.is_none_or(|width| col < width), in_rows, OUTSIDE)
    }

    #[inline]
    fn load(&self, step: Step) -> Tile<T, D> {
        // SAFETY: they are its own offsets.
        unsafe { Self::load_at(step, |_, at, more| self.offset(step, at, more)) }
    }

    /// # Safety
    /// Given a load's number and its place in two parts, `offset` gives `OUTSIDE`, or a run of a view that [`fits`](Self::fits).
    #[inline]
    pub(super) unsafe fn load_at(step: Step, offset: impl Fn(u32, [u32; 2], [u32; 2]) -> u32) -> Tile<T, D> {
        // SAFETY: the loop fills every run.
        let (mut tile, origin) = (unsafe { Tile::uninit() }, Coords::<D>::origin());
        unroll(Self::LOADS, |index| {
            let reg = Self::RUN.start(index);
            let offset = offset(index, origin, Coords::<D>::offset(reg));
            // SAFETY: by `fits`, a run that starts inside the view is aligned, whole and near enough to the base.
            unsafe {
                let chunk = arch::load_or_zero(step.from, offset, Self::RUN.len * Self::SIZE);
                tile.read_run(Self::RUN, reg, (&raw const chunk).cast());
            }
        });
        tile
    }

    /// Loads tile 0.
    #[inline]
    pub fn load_first(&self) -> Tile<T, D> {
        self.load(self.first())
    }

    /// Loads tile 0 of the view that lies `bytes` further on, or zeros unless it is `wanted`.
    ///
    /// # Safety
    /// If it is wanted, that view is readable, and the tile ends within 2 GiB of this one's start.
    #[inline]
    pub(crate) unsafe fn load_beyond(&self, bytes: u32, wanted: bool) -> Tile<T, D> {
        let first = self.first();
        self.load(Step { from: Region { shift: bytes, open: wanted, ..first.from }, ..first })
    }

    /// Stores `tile` over tile 0, where every workgroup sees it.
    ///
    /// # Safety
    /// The view's memory is the caller's to write, and a run is 16 bytes.
    #[inline]
    pub(crate) unsafe fn overwrite(&self, tile: &Tile<T, D>) {
        let (step, origin) = (self.first(), Coords::<D>::origin());
        unroll(Self::LOADS, |index| {
            let (reg, mut chunk) = (Self::RUN.start(index), arch::zero_chunk());
            // SAFETY: as in `load`, and the caller's contract.
            unsafe {
                tile.write_run(Self::RUN, reg, (&raw mut chunk).cast());
                arch::store_shared(step.from, self.offset(step, origin, Coords::<D>::offset(reg)), chunk);
            }
        });
    }

    /// Loads the tile after number `step`. Past the last one it touches no memory, so a loop may fetch ahead freely.
    #[inline]
    pub fn load_after(&self, step: u32) -> Tile<T, D> {
        self.load(self.after(step))
    }

    #[inline]
    fn fill<U: Element, L: Arrangement>(&self, step: Step, lds: Lds<U, L>) -> Lds<U, L, Filling> {
        // SAFETY: they are its own offsets.
        unsafe { self.fill_at(step, lds, |_, at, more| self.offset(step, at, more)) }
    }

    /// The row that this lane's load number `load` into LDS is from, if rows are contiguous.
    #[inline]
    pub(super) fn filled_row(load: u32) -> u32 {
        let (group, waves) = const { (gcd(Self::LOADS, 4), D::MAP.count(Owner::Wave)) };
        let before = (load / group * waves + arch::thread_id() / WAVE_SIZE % waves) * group + load % group;
        (before * WAVE_SIZE + lane()) * 16 / (Coords::<D>::SHAPE[1] * Self::SIZE)
    }

    /// # Safety
    /// As [`load_at`](Self::load_at).
    #[inline]
    pub(super) unsafe fn fill_at<U: Element, L: Arrangement>(
        &self,
        step: Step,
        lds: Lds<U, L>,
        offset: impl Fn(u32, [u32; 2], [u32; 2]) -> u32,
    ) -> Lds<U, L, Filling> {
        let waves = Fill::<T, D, U, L>::WAVES;
        // A wave fills neighbouring bytes with a group of loads.
        let (group, load_bytes, line_bytes) =
            const { (gcd(Self::LOADS, 4), WAVE_SIZE * 16, L::LAYOUT.line_bytes(Self::SIZE)) };
        let place =
            |line: u32, byte: u32| if Self::AXIS == 1 { [line, byte / Self::SIZE] } else { [byte / Self::SIZE, line] };
        let of_wave = self.wave % waves * group * load_bytes;
        let of_lane = arch::thread_id() / WAVE_SIZE % waves * group * load_bytes + lane() * 16;
        unroll(Self::LOADS / group, |round| {
            let (start, mut offsets) = (round * waves * group * load_bytes, [0; 4]);
            // Where waves are a power of two, the round's start shares no bit with the rest.
            let (first, start_apart) = if waves.is_power_of_two() { (of_lane, start) } else { (of_lane + start, 0) };
            unroll(group, |index| {
                let more = start_apart + index * load_bytes;
                let [line, lines] = [first / line_bytes, more / line_bytes];
                // The hardware writes lane after lane, so the swizzle is applied to what each lane reads.
                let swizzle = Lds::<U, L>::SWIZZLE;
                let byte = ((first % line_bytes) ^ swizzle.mask(line)) ^ ((more % line_bytes) ^ swizzle.mask(lines));
                offsets[index as usize] = offset(round * group + index, place(line, byte), place(lines, 0));
            });
            // SAFETY: as in `load`; the assertions of `Fill` put each wave's bytes inside the LDS tile.
            unsafe { arch::load_to_lds(step.from, offsets, group, arch::lds(lds.offset + start + of_wave)) }
        });
        lds.into_state()
    }

    /// Starts loading tile 0 straight into `lds`, past the registers. gfx950 and sm_90 only.
    #[inline]
    pub fn fill_first<U: Element, L: Arrangement>(&self, lds: Lds<U, L>) -> Lds<U, L, Filling> {
        const { Fill::<T, D, U, L>::WAVES };
        self.fill(self.first(), lds)
    }

    /// Starts loading the tile after number `step` straight into `lds`. Past the last one it writes zeros.
    #[inline]
    pub fn fill_after<U: Element, L: Arrangement>(&self, step: u32, lds: Lds<U, L>) -> Lds<U, L, Filling> {
        const { Fill::<T, D, U, L>::WAVES };
        self.fill(self.after(step), lds)
    }

    /// As [`fill_after`](Self::fill_after) in fewer instructions, if rows are contiguous. Where a tile ends 2 GiB or
    /// more from the view's start, it may read zeros or another tile.
    #[inline]
    pub(crate) fn fill_near<U: Element, L: Arrangement>(&self, step: u32, lds: Lds<U, L>) -> Lds<U, L, Filling> {
        self.fill(self.near(step), lds)
    }

    #[inline]
    pub(super) fn near(&self, step: u32) -> Step {
        let (this, bytes) = (self.after(step), Coords::<D>::SHAPE[1] * Self::SIZE);
        let shift = step.wrapping_mul(bytes);
        let near = Region {
            base: self.after(0).from.base,
            shift,
            open: shift < self.last_step.wrapping_mul(bytes),
            ..this.from
        };
        if Self::AXIS == 1 { Step { from: near, ..this } } else { this }
    }
}
