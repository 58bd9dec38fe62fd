//! Joins a schedule, a pipeline and an output into a kernel's body.

use super::epilogue::through_lds::Sum;
use super::{Feeds, Gemm, Item, Output, Pipeline, Strip, Work, finish};
use crate::tile::Team;

/// A whole GEMM kernel's body: multiplies the team's item of `work`, and writes it to `output` or to the partial sums.
///
/// Launch one team for each of the schedule's [`items`](super::Schedule::items).
///
/// # Panics
/// If the schedule was made for another tile, or A and B differ in K.
#[inline]
pub fn run<P: Pipeline>(
    team: &impl Team,
    lds: P::Lds,
    a: impl Feeds<<P::Gemm as Gemm>::A>,
    b: impl Feeds<<P::Gemm as Gemm>::B>,
    output: impl Output<Sum<P::Gemm>>,
    work: Work<'_>,
) {
    let ([m, n, k], folded) = const { (<P::Gemm as Gemm>::TILING.tile, <P::Gemm as Gemm>::TILING.folded(1)) };
    let (a, b) = (a.input(), b.input());
    assert!(u64::from(a.batch.geometry().cols) * u64::from(folded) == u64::from(b.batch.geometry().rows));
    let Some(item) = item_of::<P::Gemm>(team, &work) else { return };
    let (first, depth) = (item.first_step * k, item.steps * k);
    let a = Strip::new(a.batch.matrix(item.matrix).part([item.origin[0], first], [m, depth]), a.op);
    let (at, shape) = ([item.origin[1] / folded, first * folded], [n / folded, depth * folded]);
    let b = Strip::new(b.batch.matrix(item.matrix).transposed().part(at, shape), b.op);
    let (sums, lds) = P::multiply(team, lds, item.steps, &a, &b);
    finish::<P>(team, lds, &sums, item, output, work);
}

/// The team's item, if it has one. It panics if the schedule was made for another tile.
#[inline]
pub(super) fn item_of<G: Gemm>(team: &impl Team, work: &Work<'_>) -> Option<Item> {
    let ([m, n, k], tile) = (G::TILING.tile, work.schedule.tile());
    assert!((tile[0] == m) & (tile[1] == n) & (tile[2] == k));
    (team.index() < work.schedule.items()).then(|| work.schedule.item(team.index()))
}
