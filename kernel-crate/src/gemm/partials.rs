//! The partial sums of tiles that are split along K.

use super::{Item, Output, Schedule, Spot};
use crate::Element;
use crate::arch::loops::{rolled, unroll};
use crate::launch::Argument;
use crate::layout::{Distribution, Map};
use crate::tile::{BatchMut, Geometry, Team, Tile, Workgroup};

/// A [`Schedule`], and the memory for its partial sums.
#[derive(Argument, Debug)]
pub struct Work<'a> {
    pub(super) schedule: Schedule,
    /// The bits of f32 or i32 sums.
    /// Where parts are [joined](super::joining), a matrix for each split tile follows, and starts with its counter.
    pub(super) partials: BatchMut<'a, u32>,
}

impl<'a> Work<'a> {
    /// Work that splits no tile.
    ///
    /// # Panics
    /// If the schedule does.
    #[inline]
    pub fn new(schedule: Schedule) -> Self {
        Self::with_partials(schedule, BatchMut::empty())
    }

    /// Work that keeps no partial sums: it splits no tile, or is for a pipeline whose clusters add them up.
    #[inline]
    pub fn in_clusters(schedule: Schedule) -> Self {
        Self { schedule, partials: BatchMut::empty() }
    }

    /// Work whose partial sums go to `partials`, which needs no clearing. Launch [`sum_partials`] after [`run`](super::run).
    ///
    /// # Panics
    /// Unless it is [`Schedule::partials`] row-major matrices of [`Schedule::partial_shape`], on 16-byte boundaries.
    #[inline]
    pub fn with_partials(schedule: Schedule, partials: BatchMut<'a, u32>) -> Self {
        let [rows, cols] = schedule.partial_shape();
        let fits = partials.count() >= schedule.partials() && partials.geometry() == Geometry::row_major(rows, cols);
        assert!(schedule.partials() == 0 || fits, "the schedule's partial sums do not fit");
        Self { schedule, partials: partials.first(schedule.partials()) }
    }

    /// Whether it has memory for partial sums.
    #[inline]
    pub(super) fn keeps_partials(&self) -> bool {
        self.partials.count() > 0
    }

    /// Stores a block of partial sum number `partial`. Sums of 64 bits have no room there, and trap.
    #[inline]
    pub(super) fn keep<Acc: Element, D: Distribution>(&mut self, partial: u32, at: [u32; 2], sums: &Tile<Acc, D>) {
        self.partials.reborrow().matrix(partial).window(at).store(&sums.map(bytemuck::cast))
    }

    /// The same work, which the compiler now knows to follow `schedule`.
    ///
    /// # Panics
    /// If it has another tile, count of items or split.
    #[inline]
    pub fn fixed(self, schedule: Schedule) -> Self {
        let outline = |s: &Schedule| (s.items(), s.parts(), s.tile()[0], s.tile()[1]);
        assert!(outline(&self.schedule) == outline(&schedule));
        Self { schedule, ..self }
    }
}

/// Waves in a kernel that calls [`sum_partials`].
pub const SUM_WAVES: u32 = 4;

/// What one wave of [`sum_partials`] adds up. Its rows are fixed, so that the host needs no wave size for the grid.
struct Summed;

impl Distribution for Summed {
    const MAP: Map = Map::coalesced(16, 32, 8, 1);
}

impl Schedule {
    /// The grid of the kernel that calls [`sum_partials`].
    pub const fn sum_grid(&self) -> [u32; 2] {
        let [rows, cols] = self.partial_shape();
        [self.split_tiles(), (rows.div_ceil(16) * (cols / 32)).div_ceil(SUM_WAVES)]
    }
}

/// The body of the kernel that follows [`run`](super::run) when tiles are split: adds each tile's parts in the order of K, and
/// writes the total to `output`.
#[inline]
pub fn sum_partials<Acc: Summable>(wg: &Workgroup, mut output: impl Output<Acc>, work: Work<'_>) {
    let plus = |sum: Acc, bits| sum.plus(bytemuck::cast(bits));
    add_parts(wg, work, Acc::zeroed(), plus, |spot, total| output.write(spot, total));
}

/// As [`sum_partials`] for parts in i32, whose total does not wrap. It is for wavetile's own kernels.
#[doc(hidden)]
#[inline]
pub fn sum_partials_in_64_bits(wg: &Workgroup, mut output: impl Output<f32>, work: Work<'_>) {
    let plus = |sum: i64, bits| sum + i64::from(bits as i32);
    add_parts(wg, work, 0, plus, |spot, total| output.write(spot, &total.map(|sum| sum as f32)));
}

#[inline]
fn add_parts<Total: Copy>(
    wg: &Workgroup,
    work: Work<'_>,
    zero: Total,
    plus: impl Fn(Total, u32) -> Total,
    finish: impl FnOnce(Spot, &Tile<Total, Summed>),
) {
    const IN_FLIGHT: u32 = 8;
    let (schedule, [tile, group, _]) = (&work.schedule, wg.id());
    let (number, across) = (group * SUM_WAVES + wg.wave(), (schedule.tile()[1] / 32).max(1));
    let at = [number / across * 16, number % across * 32];
    if tile >= schedule.split_tiles() || at[0] >= schedule.partial_shape()[0] {
        return;
    }
    let mut total = Tile::<Total, Summed>::splat(zero);
    rolled(schedule.parts().div_ceil(IN_FLIGHT), (), |(), round| {
        let mut parts = [Tile::<u32, Summed>::zero(); IN_FLIGHT as usize];
        unroll(IN_FLIGHT, |i| {
            let part = round * IN_FLIGHT + i;
            let rows = if part < schedule.parts() { 16 } else { 0 };
            let view = work.partials.as_batch().matrix(tile * schedule.parts() + part).part(at, [rows, 32]);
            parts[i as usize] = view.sweep().load_first();
        });
        unroll(IN_FLIGHT, |i| total = total.zip(&parts[i as usize], &plus));
    });
    let Item { matrix, origin, .. } = schedule.split_tile(tile);
    finish(Spot { matrix, at: [origin[0] + at[0], origin[1] + at[1]] }, &total);
}

/// A type that products are summed in.
pub trait Summable: Element {
    /// The sum, wrapping for integers as the matrix instructions do.
    fn plus(self, other: Self) -> Self;
}

impl Summable for f32 {
    #[inline]
    fn plus(self, other: f32) -> f32 {
        self + other
    }
}

impl Summable for i32 {
    #[inline]
    fn plus(self, other: i32) -> i32 {
        self.wrapping_add(other)
    }
}

impl Summable for f64 {
    #[inline]
    fn plus(self, other: f64) -> f64 {
        self + other
    }
}
