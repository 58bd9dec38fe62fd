//! The route on which a tile's sums pass through LDS, so that C leaves in 16-byte stores.

use super::{Output, Spot, Sums};
use crate::arch::{
    WAVE_SIZE,
    loops::{rolled, unroll},
    uniform,
};
use crate::chip::Matrix;
use crate::gemm::{Acc, Accumulator, Gemm, Item, Pipeline, Work};
use crate::layout::{Arrangement, Axis, Distribution, LdsLayout, Map, MmaPlan, Owner, gcd};
use crate::tile::{Lds, Operand, Shared, Team, Tile, ViewMut, reuse};
use crate::{Element, Target};
use core::marker::PhantomData;

pub(in crate::gemm) type Sum<G> = <<G as Gemm>::A as Operand>::Acc;

/// Smaller tiles gain too little from a second path to pay for its code.
const LEAST_FOR_PASSES: u32 = 128 * 96;

/// Whether neighbouring lanes' sums, as `T`, fill whole sectors of memory where they are.
const fn stores_directly<T>() -> bool {
    matches!(Target::CURRENT.facts().matrix, Matrix::MmaSync) && size_of::<T>() == 4
}

/// Writes the sums of `item` to `output`, or to the partial sums of `work` if they are not all of K. `lds` is what the
/// pipeline gave back.
#[inline]
pub fn finish<P: Pipeline>(
    team: &impl Team,
    lds: P::Lds,
    sums: &Accumulator<P::Gemm>,
    item: Item,
    output: impl Output<Sum<P::Gemm>>,
    work: Work<'_>,
) {
    finish_offering::<P>(team, lds, sums, item, output, work, true)
}

/// As [`finish`], and offers the output a large tile whole only if `offers`, a constant.
#[inline]
pub(in crate::gemm) fn finish_offering<P: Pipeline>(
    team: &impl Team,
    lds: P::Lds,
    sums: &Accumulator<P::Gemm>,
    item: Item,
    mut output: impl Output<Sum<P::Gemm>>,
    work: Work<'_>,
    offers: bool,
) {
    let [m, n, _] = <P::Gemm as Gemm>::TILING.tile;
    let is_large = offers && (m * n >= LEAST_FOR_PASSES || const { stores_directly::<<P::Gemm as Gemm>::A>() });
    let tile = Finished::<P, _> { team, lds, sums, item };
    let left = if is_large && item.partial.is_none() { output.take_whole(item.matrix, tile) } else { Some(tile) };
    if let Some(tile) = left {
        tile.write_blocks(output, work);
    }
}

struct Finished<'a, P: Pipeline, W> {
    team: &'a W,
    lds: P::Lds,
    sums: &'a Accumulator<P::Gemm>,
    item: Item,
}

/// The accumulator's first `bands` bands, each of the rows that the waves cover with one matrix instruction.
const fn bands<G: Gemm>(bands: u32) -> Map {
    let [down, across] = G::TILING.waves;
    MmaPlan::new(G::A::DTYPE).waves(down, across).tile(16 * down * bands, G::TILING.tile[1]).c()
}

struct Band<G>(PhantomData<G>);

impl<G: Gemm> Distribution for Band<G> {
    const MAP: Map = bands::<G>(1);
}

impl<G: Gemm> Arrangement for Band<G> {
    const LAYOUT: LdsLayout = LdsLayout::new(Self::MAP.rows(), Self::MAP.cols(), Axis::Col);
}

/// What one wave stores at once: eight neighbours of a row in each lane, in rows as long as the tile allows.
struct Block<G>(PhantomData<G>);

impl<G: Gemm> Distribution for Block<G> {
    const MAP: Map = {
        assert!(G::TILING.tile[1].is_multiple_of(32), "a tile's N must be a multiple of 32");
        let (cols, band) = (gcd(G::TILING.tile[1], 128), Band::<G>::MAP);
        // Each block costs a hundred scalar instructions, so a wave with two and registers to spare takes them as one.
        let has_room = size_of::<G::A>() > 1 && !(Target::CURRENT.is_amd() && Target::CURRENT.facts().loads_into_lds);
        let runs = if band.count(Owner::Reg).is_multiple_of(16) && cols == 128 && has_room { 2 } else { 1 };
        Map::coalesced(runs * 8 * WAVE_SIZE / cols, cols, 8, 1)
    };
}

impl<P: Pipeline, W: Team> Finished<'_, P, W> {
    /// Goes band by band and block by block, so that the output's code, which may be long, stands once.
    #[inline]
    fn write_blocks(self, mut output: impl Output<Sum<P::Gemm>>, mut work: Work<'_>) {
        let Self { team, lds, sums, item } = self;
        let lds: Lds<Sum<P::Gemm>, Band<P::Gemm>> = reuse(lds);
        let (band, block) = (Tile::<u32, Band<P::Gemm>>::SHAPE, Tile::<u32, Block<P::Gemm>>::SHAPE);
        let (across, wave) = (band[1] / block[1], uniform(team.wave()));
        let blocks = band[0] / block[0] * across;
        rolled(work.schedule.partial_shape()[0].div_ceil(band[0]), lds, |mut lds, index| {
            sums.with_band::<Band<P::Gemm>>(index, |sums| lds.store(sums));
            let ready = team.lds_barrier(lds);
            rolled((blocks + team.waves() - 1 - wave) / team.waves(), (), |(), turn| {
                let number = turn * team.waves() + wave;
                let (row, col) = (number / across * block[0], number % across * block[1]);
                let (sums, row) = (ready.load::<Block<P::Gemm>>([row, col]), index * band[0] + row);
                match item.partial {
                    Some(partial) => work.keep(partial, [row, col], &sums),
                    None => {
                        let at = [item.origin[0] + row, item.origin[1] + col];
                        output.write(Spot { matrix: item.matrix, at }, &sums)
                    }
                }
            });
            team.lds_barrier(ready)
        });
    }
}

/// As many bands as the pipeline's LDS holds once they are rounded to `T`, and as fit a share of each lane's registers.
pub(super) struct Pass<P, T>(PhantomData<(P, T)>);

impl<P: Pipeline, T> Distribution for Pass<P, T> {
    const MAP: Map = {
        let (tiling, band) = (<P::Gemm as Gemm>::TILING, Band::<P::Gemm>::MAP);
        let (all, band_bytes) = (tiling.tile[0] / band.rows(), band.rows() * band.cols() * size_of::<T>() as u32);
        // Smaller passes let rounding overlap the stores.
        let lane_bytes = if tiling.is_lean(Target::CURRENT) { 32 * size_of::<T>() as u32 } else { 128 };
        let (mut count, in_registers) = (all, tiling.wave_count() * WAVE_SIZE * lane_bytes);
        while count > 1 && (all % count != 0 || count * band_bytes > P::Lds::BYTES || count * band_bytes > in_registers)
        {
            count -= 1;
        }
        bands::<P::Gemm>(count)
    };
}

impl<P: Pipeline, T> Arrangement for Pass<P, T> {
    const LAYOUT: LdsLayout = LdsLayout::new(Self::MAP.rows(), Self::MAP.cols(), Axis::Col);
}

/// A [`Pass`] on its way to global memory.
struct Coalesced<P, T>(PhantomData<(P, T)>);

impl<P: Pipeline, T> Distribution for Coalesced<P, T> {
    const MAP: Map = {
        let (pass, waves) = (Pass::<P, T>::MAP, <P::Gemm as Gemm>::TILING.wave_count());
        Map::coalesced(pass.rows(), pass.cols(), 16 / size_of::<T>() as u32, waves)
    };
}

impl<P: Pipeline, W: Team> Sums<Sum<P::Gemm>> for Finished<'_, P, W> {
    #[inline]
    fn round_into<T: Element>(self, mut c: ViewMut<'_, T>) {
        if const { stores_directly::<T>() } {
            return c.window(self.item.origin).store(&self.sums.cast());
        }
        let [m, n, _] = <P::Gemm as Gemm>::TILING.tile;
        store_passes::<P, _, T>(self.team, self.lds, self.sums, c.part(self.item.origin, [m, n]), |_, sums| {
            sums.cast()
        });
    }
}

/// Stores a whole tile of `values` in `c`, as `round` makes them of each pass and its number.
#[inline]
pub(super) fn store_passes<P: Pipeline, V: Copy, T: Element>(
    team: &impl Team,
    lds: P::Lds,
    values: &Tile<V, Acc<P::Gemm>>,
    mut c: ViewMut<'_, T>,
    round: impl Fn(u32, &Tile<V, Pass<P, T>>) -> Tile<T, Pass<P, T>>,
) {
    let (m, rows, mut free) = (<P::Gemm as Gemm>::TILING.tile[0], const { Pass::<P, T>::MAP.rows() }, Some(reuse(lds)));
    // Unrolled, so that each pass frees its registers.
    unroll(m / rows, |index| {
        let Some(mut lds): Option<Lds<T, Pass<P, T>>> = free.take() else { return };
        values.with_band::<Pass<P, T>>(index, |values| lds.store(&round(index, values)));
        let ready = team.lds_barrier(lds);
        c.window([index * rows, 0]).store(&ready.load::<Coalesced<P, T>>([0, 0]));
        free = (index + 1 < m / rows).then(|| team.lds_barrier(ready));
    });
}
