//! The threads that run a kernel together.

use super::Flip;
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
        arch::uniform(self.thread() / WAVE_SIZE)
    }

    #[inline]
    fn barrier<S: Flip>(&self, tiles: S) -> S::Flipped {
        arch::sync_workgroup();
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
