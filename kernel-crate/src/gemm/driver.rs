//! Joins a schedule, a pipeline and an output into a kernel's body.

use super::input::Strip;
use super::{Accumulator, Feeds, Gemm, Item, Output, Pipeline, Spot, Work};
use crate::Element;
use crate::arch::{WAVE_SIZE, loops::rolled};
use crate::layout::{Arrangement, Axis, Distribution, LdsLayout, Map, MmaPlan, gcd};
use crate::tile::{Lds, Operand, Team, Tile, reuse};
use core::marker::PhantomData;

type Sum<G> = <<G as Gemm>::A as Operand>::Acc;

/// The rows of C that the waves cover with one matrix instruction each.
struct Band<G>(PhantomData<G>);

impl<G: Gemm> Distribution for Band<G> {
    const MAP: Map = {
        let [down, across] = G::TILING.waves;
        MmaPlan::new(G::A::DTYPE).waves(down, across).tile(16 * down, G::TILING.tile[1]).c()
    };
}

impl<G: Gemm> Arrangement for Band<G> {
    const LAYOUT: LdsLayout = LdsLayout::new(Self::MAP.rows(), Self::MAP.cols(), Axis::Col);
}

/// What one wave stores at once: eight neighbours of a row in each lane, in rows as long as the tile allows.
struct Block<G>(PhantomData<G>);

impl<G: Gemm> Distribution for Block<G> {
    const MAP: Map = {
        assert!(G::TILING.tile[1].is_multiple_of(32), "a tile's N must be a multiple of 32");
        let cols = gcd(G::TILING.tile[1], 128);
        Map::coalesced(8 * WAVE_SIZE / cols, cols, 8, 1)
    };
}

/// A whole GEMM kernel's body: multiplies the team's item of `work`, and writes it to `output` or to the partial sums.
///
/// Launch one team for each of the schedule's [`items`](Schedule::items).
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
    let ([m, n, k], tile) = (<P::Gemm as Gemm>::TILING.tile, work.schedule.tile());
    let (a, b) = (a.input(), b.input());
    assert!((tile[0] == m) & (tile[1] == n) & (tile[2] == k) & (a.batch.geometry().cols == b.batch.geometry().rows));
    if team.index() >= work.schedule.items() {
        return;
    }
    let item = work.schedule.item(team.index());
    let (first, depth) = (item.first_step * k, item.steps * k);
    let a = Strip::new(a.batch.matrix(item.matrix).part([item.origin[0], first], [m, depth]), a.op);
    let b = Strip::new(b.batch.matrix(item.matrix).transposed().part([item.origin[1], first], [n, depth]), b.op);
    let (sums, lds) = P::multiply(team, lds, item.steps, &a, &b);
    write_out::<P::Gemm>(team, reuse(lds), &sums, item, output, work);
}

/// Passes the sums through LDS band by band, so that C leaves in 16-byte stores and the output's code stands once.
#[inline]
fn write_out<G: Gemm>(
    team: &impl Team,
    lds: Lds<Sum<G>, Band<G>>,
    sums: &Accumulator<G>,
    item: Item,
    mut output: impl Output<Sum<G>>,
    mut work: Work<'_>,
) {
    let (band, block) = (Tile::<Sum<G>, Band<G>>::SHAPE, Tile::<Sum<G>, Block<G>>::SHAPE);
    let (across, wave) = (band[1] / block[1], team.wave());
    let blocks = band[0] / block[0] * across;
    rolled(work.schedule.partial_shape()[0].div_ceil(band[0]), lds, |mut lds, index| {
        sums.with_band::<Band<G>>(index, |sums| lds.store(sums));
        let ready = team.barrier(lds);
        rolled((blocks + team.waves() - 1 - wave) / team.waves(), (), |(), turn| {
            let number = turn * team.waves() + wave;
            let (row, col) = (number / across * block[0], number % across * block[1]);
            let (sums, row) = (ready.load::<Block<G>>([row, col]), index * band[0] + row);
            match item.partial {
                Some(partial) => {
                    work.partials.reborrow().matrix(partial).window([row, col]).store(&sums.map(bytemuck::cast))
                }
                None => {
                    output.write(Spot { matrix: item.matrix, at: [item.origin[0] + row, item.origin[1] + col] }, &sums)
                }
            }
        });
        team.barrier(ready)
    });
}
