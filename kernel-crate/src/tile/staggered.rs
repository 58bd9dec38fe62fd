//! Two halves of a workgroup that run one barrier apart.

use super::{Flip, Team};
use crate::arch::{schedule_fence, set_priority};

/// A workgroup whose second half of waves runs one barrier behind the first.
///
/// Each SIMD then has one wave that computes and one that moves data. The code between two calls of
/// [`compute`](Self::compute) is a memory region: both halves finish it before either starts the next, so to LDS tiles
/// each call is one ordinary barrier.
#[must_use = "call `end`, or the halves' barriers will not match"]
pub struct Staggered<'a, T: Team> {
    team: &'a T,
    behind: bool,
}

impl<'a, T: Team> Staggered<'a, T> {
    /// Holds the second half back by one barrier.
    #[inline]
    pub fn begin(team: &'a T) -> Self {
        let behind = team.wave() >= team.waves() / 2;
        if behind {
            team.barrier(());
        }
        Self { team, behind }
    }

    /// Ends a memory region, runs `work` at raised priority while the other half is in its own, and flips `tiles`.
    /// No instruction moves into or out of `work`.
    #[inline]
    pub fn compute<S: Flip>(&self, tiles: S, work: impl FnOnce()) -> S::Flipped {
        schedule_fence();
        self.team.barrier(());
        schedule_fence();
        set_priority::<1>();
        work();
        set_priority::<0>();
        schedule_fence();
        let flipped = self.team.barrier(tiles);
        schedule_fence();
        flipped
    }

    /// As [`compute`](Self::compute) with no change of priority, for memory regions that hold no vector arithmetic.
    #[inline]
    pub(crate) fn compute_evenly<S: Flip>(&self, tiles: S, work: impl FnOnce()) -> S::Flipped {
        schedule_fence();
        self.team.barrier(());
        schedule_fence();
        work();
        schedule_fence();
        let flipped = self.team.barrier(tiles);
        schedule_fence();
        flipped
    }

    /// Lets the second half catch up.
    #[inline]
    pub fn end(self) {
        if !self.behind {
            self.team.barrier(());
        }
    }
}
