//! One way to run a problem, in the same terms for every family of kernels.

use wavetile_kernel::gemm::Schedule;

use super::fit::Copies;
use super::instance::Instance;

/// The most tiles, or parts of tiles, in one launch. HIP counts a grid's threads in 32 bits.
pub(in crate::gemm) const MAX_ITEMS: u64 = 1 << 21;

/// Parts of a tile that the summing kernel loads at once.
pub(super) const SUMS_IN_FLIGHT: f32 = 8.0;

/// The codes of quantised weights that a CU widens.
pub(super) const CODES_IN_A_CYCLE: f32 = 18.0;

/// An instance, and how it runs one problem on one device.
#[derive(Clone, Copy, Debug)]
pub(in crate::gemm) struct Choice {
    pub instance: &'static Instance,
    pub copies: Copies,
    /// The tiles of the schedule, each of which is a whole cluster's.
    pub tiles: u64,
    pub split: Split,
    /// Whether the parts of a tile pass through the workspace to the last of them, and not to a second kernel.
    pub joins: bool,
    pub placement: Placement,
    pub estimate: Estimate,
}

/// Which workgroups take which tiles.
#[derive(Clone, Copy, Debug)]
pub(in crate::gemm) struct Placement {
    /// The rows that the instance's tile loses.
    pub trimmed: u32,
    /// The instance's tiles down and across that a cluster takes at once.
    pub span: [u32; 2],
    /// Workgroups in a cluster: those of a span, for each part if it adds them up itself.
    pub cluster: u32,
    /// Workgroups that fit on the device at once.
    pub slots: u32,
    /// With more work than this, each takes tile after tile.
    pub most_workgroups: u64,
    /// Rows of the schedule's tiles that are numbered together.
    pub group: u32,
    /// Workgroups that start one after another take their tiles from this many runs of the numbering in turn.
    pub strands: u32,
}

impl Choice {
    /// A workgroup's M, N and K of a step.
    pub fn tile(&self) -> [u32; 3] {
        let [m, n, k] = self.instance.tile();
        [m - self.placement.trimmed, n, k]
    }

    /// The schedule for `count` products of `[m, n, k]`: any piece of the problem, unless only its last tiles are split.
    pub fn schedule(&self, count: u32, size: [u32; 3]) -> Schedule {
        let ([m, n, k], Placement { span, group, strands, .. }) = (self.tile(), self.placement);
        let schedule = Schedule::new([m * span[0], n * span[1], k], count, size).grouped(group).on_dies(strands);
        if self.split.parts > 1 { schedule.split_after(self.split.whole as u32, self.split.parts) } else { schedule }
    }

    /// The most of the instance's tiles that one launch takes, if every tile is split and the planner set no limit.
    pub fn most_split_tiles(&self) -> u64 {
        const PARTIAL_BYTES: u64 = 1 << 30;
        let ([m, n, _], parts) = (self.tile().map(u64::from), u64::from(self.split.parts));
        let kept = if self.keeps_partials() { PARTIAL_BYTES / (4 * m * n * (parts + 1)) } else { u64::MAX };
        kept.min(MAX_ITEMS / parts)
    }

    /// The workgroups to launch for a schedule of `items`.
    pub fn workgroups(&self, items: u64) -> u64 {
        let Placement { span: [down, across], most_workgroups, .. } = self.placement;
        items.saturating_mul((down * across).into()).div_ceil(self.instance.0.teams.into()).min(most_workgroups)
    }

    /// Whether partial sums go through the workspace.
    pub fn keeps_partials(&self) -> bool {
        let Placement { span: [down, across], cluster, .. } = self.placement;
        self.split.parts > 1 && cluster == down * across
    }

    /// Whether a second kernel adds them up.
    pub fn sums_afterwards(&self) -> bool {
        self.keeps_partials() && !self.joins
    }
}

/// How the tiles are dealt: the first `whole` in one piece, and each of the rest in `parts` along K.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::gemm) struct Split {
    pub whole: u64,
    pub parts: u32,
}

impl Split {
    /// The whole tiles and the parts that it makes of `tiles`.
    pub fn items(self, tiles: u64) -> u64 {
        self.whole.saturating_add((tiles - self.whole).saturating_mul(self.parts.into()))
    }
}

/// What holds a launch back.
#[derive(Clone, Copy, Debug)]
pub(in crate::gemm) enum Limit {
    Arithmetic,
    Memory,
    Latency,
}

impl Limit {
    /// The one whose time is longest.
    pub(super) fn longest(arithmetic: f32, latency: f32, memory: f32) -> Limit {
        match arithmetic.max(latency).max(memory) {
            most if most == memory => Limit::Memory,
            most if most == arithmetic => Limit::Arithmetic,
            _ => Limit::Latency,
        }
    }
}

/// A model's verdict on one instance and split.
#[derive(Clone, Copy, Debug)]
pub(in crate::gemm) struct Estimate {
    pub cycles: f32,
    /// The mean share of CUs that have work, times the share of the tiles' area that is inside the problem.
    pub fill: f32,
    pub limit: Limit,
}

/// `f32::floor` is a library call on baseline x86-64, and the planner has microseconds. `x` is not negative.
pub(super) fn floor(x: f32) -> f32 {
    x as i64 as f32
}

pub(super) fn ceil(x: f32) -> f32 {
    if floor(x) < x { floor(x) + 1.0 } else { x }
}

/// The time of three things that overlap, but never wholly.
pub(super) fn overlapped(times: [f32; 3]) -> f32 {
    times.map(|time| f64::from(time).powi(4)).iter().sum::<f64>().sqrt().sqrt() as f32
}
