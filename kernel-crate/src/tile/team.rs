//! The threads that run a kernel together.

use super::lanes::{ALL_LANES, expect_meets, meet, read_lane, reduce_lanes, reduce_waves, shuffle};
use super::{Flip, Slot, Value};
use crate::arch::{self, WAVE_SIZE};

/// Waves that share LDS tiles: a whole [`Workgroup`], or one [`Wave`] of it.
pub trait Team {
    /// This team's number among the launch's, along x.
    fn index(&self) -> u32;

    /// Waves in the team.
    fn waves(&self) -> u32;

    /// This wave's number in the team.
    fn wave(&self) -> u32;

    /// Waits for the whole team, and makes writable LDS tiles readable and readable ones writable. `tiles` is one
    /// [`Lds`](super::Lds) or a tuple of them. Every thread of the team must reach it.
    fn barrier<S: Flip>(&self, tiles: S) -> S::Flipped;

    /// As [`barrier`](Self::barrier), but it need not order accesses to global memory. On Radeon, loads from there then
    /// stay in flight across it.
    #[inline]
    fn lds_barrier<S: Flip>(&self, tiles: S) -> S::Flipped {
        self.barrier(tiles)
    }
}

/// The workgroup that is running a kernel: every kernel's first argument.
///
/// ```
/// # use wavetile_kernel::prelude::*;
/// /// Writes each element's number, with a thread for each and no tiles.
/// #[kernel(waves = 4)]
/// pub fn count(wg: Workgroup, mut out: ViewMut<u32>) {
///     let index = wg.index() * wg.threads() + wg.thread();
///     out.set([0, index], index);
/// }
/// ```
pub struct Workgroup(());

impl Workgroup {
    /// # Safety
    /// Only a kernel's entry point may call this.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn new() -> Self {
        Self(())
    }

    /// This workgroup's `[x, y, z]` in the grid.
    #[inline]
    pub fn id(&self) -> [u32; 3] {
        arch::workgroup_id()
    }

    /// The size of the grid, in workgroups.
    #[inline]
    pub fn count(&self) -> [u32; 3] {
        arch::workgroup_count()
    }

    /// This thread's number in the workgroup.
    #[inline]
    pub fn thread(&self) -> u32 {
        arch::thread_id()
    }

    /// Threads in the workgroup.
    #[inline]
    pub fn threads(&self) -> u32 {
        arch::threads()
    }

    /// The `[row, column]` where this workgroup's tile starts, when the grid's x counts tiles of `shape` row by row.
    #[inline]
    pub fn tile_origin(&self, tile: [u32; 2], shape: [u32; 2]) -> [u32; 2] {
        let across = shape[1].div_ceil(tile[1]).max(1);
        [(self.index() / across).saturating_mul(tile[0]), self.index() % across * tile[1]]
    }
}

/// What threads do together, without tiles.
impl Workgroup {
    /// This thread's number in its wave, which has [`WAVE_SIZE`] lanes.
    #[inline]
    pub fn lane(&self) -> u32 {
        self.thread() % WAVE_SIZE
    }

    /// The `value` of lane `from % WAVE_SIZE`. The whole wave must make the call.
    ///
    /// ```
    /// # use wavetile_kernel::prelude::*;
    /// fn rise_to_next(wg: &Workgroup, x: f32) -> f32 {
    ///     wg.shuffle(x, wg.lane() + 1) - x
    /// }
    /// ```
    #[inline]
    pub fn shuffle<T: Value>(&self, value: T, from: u32) -> T {
        shuffle(value, from % WAVE_SIZE)
    }

    /// A bit for each lane of the wave that votes yes. The whole wave must make the call.
    ///
    /// ```
    /// # use wavetile_kernel::prelude::*;
    /// fn kept_before(wg: &Workgroup, keep: bool) -> u32 {
    ///     (wg.ballot(keep) & ((1 << wg.lane()) - 1)).count_ones()
    /// }
    /// ```
    #[inline]
    pub fn ballot(&self, vote: bool) -> u64 {
        arch::ballot(vote)
    }

    /// Combines every thread's `value` with `op`, which must be associative and commutative, and gives each the
    /// result. The whole workgroup must make the call.
    ///
    /// ```
    /// # use wavetile_kernel::prelude::*;
    /// fn any_is_nan(wg: &Workgroup, x: f32) -> bool {
    ///     wg.reduce(x.is_nan(), |a, b| a | b)
    /// }
    /// ```
    #[inline]
    pub fn reduce<T: Value>(&self, value: T, op: impl Fn(T, T) -> T) -> T {
        const { expect_meets::<T>() };
        reduce_waves(reduce_lanes(value, ALL_LANES, &op), self.waves(), u32::MAX >> (32 - self.waves()), op)
    }

    /// Whether this is the last of `workgroups` to arrive at `counter`. If so, it sees all that the others wrote before
    /// they arrived. None waits for another, so any grid is safe. The whole workgroup must make the call.
    ///
    /// The counter starts at zero, and the last one leaves it so for the next launch. Outside its view, none is last.
    ///
    /// ```
    /// # use wavetile_kernel::prelude::*;
    /// # distribution! { Row: [1, 1024] = Map::coalesced(1, 1024, 4, 4); }
    /// /// Adds up to 1,024 rows, in the same order each time.
    /// #[kernel(waves = 4)]
    /// pub fn sum(wg: Workgroup, x: View<f32>, mut parts: ViewMut<f32>, mut counter: ViewMut<u32>, mut y: ViewMut<f32>) {
    ///     let sum = |view: View<f32>, row| view.window::<Row>([row, 0]).load().reduce(|a, b| a + b);
    ///     parts.set([0, wg.index()], sum(x, wg.index()));
    ///     if wg.is_last(counter.slot([0, 0]), wg.count()[0]) {
    ///         y.set([0, 0], sum(parts.as_view(), 0));
    ///     }
    /// }
    /// ```
    #[inline]
    pub fn is_last(&self, counter: Slot<'_, u32>, workgroups: u32) -> bool {
        arch::release();
        arch::sync_workgroup();
        let last = workgroups.saturating_sub(1);
        // SAFETY: a slot's address is a writable element.
        let arrive = |at| unsafe { arch::count_to(at, last) } == last;
        let is_last = self.thread() == 0 && counter.address().is_some_and(arrive);
        let is_last = if self.waves() > 1 {
            meet(is_last, |met| met.of_wave(0))
        } else {
            arch::sync_wave();
            is_last
        };
        // Known to be uniform, the caller's branch may hold barriers.
        let is_last = read_lane(is_last, 0);
        if is_last {
            arch::acquire();
        }
        is_last
    }
}

/// The workgroups to launch along x so that their [tiles](Workgroup::tile_origin) cover `shape`. A count beyond `u32`
/// becomes `u32::MAX`, which a launch refuses.
///
/// ```
/// assert_eq!(wavetile_kernel::tile::tile_count([64, 64], [100, 129]), 6);
/// ```
pub const fn tile_count(tile: [u32; 2], shape: [u32; 2]) -> u32 {
    shape[0].div_ceil(tile[0]).saturating_mul(shape[1].div_ceil(tile[1]))
}

impl Team for Workgroup {
    #[inline]
    fn index(&self) -> u32 {
        self.id()[0]
    }

    #[inline]
    fn waves(&self) -> u32 {
        self.threads() / WAVE_SIZE
    }

    #[inline]
    fn wave(&self) -> u32 {
        // Not `uniform`, which on NVIDIA would wait for ever for the lanes that took another branch.
        arch::scalar(self.thread() / WAVE_SIZE)
    }

    #[inline]
    fn barrier<S: Flip>(&self, tiles: S) -> S::Flipped {
        arch::sync_workgroup();
        // SAFETY: the barrier is behind us.
        unsafe { tiles.flip() }
    }

    #[inline]
    fn lds_barrier<S: Flip>(&self, tiles: S) -> S::Flipped {
        arch::sync_lds();
        // SAFETY: the barrier is behind us.
        unsafe { tiles.flip() }
    }
}

/// One wave working alone, on its share of a [`PerWave`](super::PerWave). Its barrier costs no instruction on AMD.
pub struct Wave {
    pub(super) index: u32,
}

impl Team for Wave {
    #[inline]
    fn index(&self) -> u32 {
        self.index
    }

    #[inline]
    fn waves(&self) -> u32 {
        1
    }

    #[inline]
    fn wave(&self) -> u32 {
        0
    }

    #[inline]
    fn barrier<S: Flip>(&self, tiles: S) -> S::Flipped {
        arch::sync_wave();
        // SAFETY: the barrier is behind us.
        unsafe { tiles.flip() }
    }
}
