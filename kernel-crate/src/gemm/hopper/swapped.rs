//! Few rows of A, or few tiles, where the speed is that of memory or of a launch.
//!
//! A warpgroup always multiplies 64 rows, but as few as 16 columns, so this pipeline computes the transpose of C: B's
//! columns are the rows. The workgroups of a cluster each take a part of one tile's K and add up their sums through
//! each other's LDS, so a split needs neither a second launch nor a workspace. The ring leaves room for a second
//! workgroup on a CU, where the next kernel's can bring its B into L2 while this one ends.

use super::multiply::multiply;
use super::produce::{head_start, produce};
use super::{Job, stages};
use crate::Element;
use crate::arch::loops::rolled;
use crate::gemm::{Gemm, Item, Output, Spot};
use crate::hopper::{Cluster, Producer, Ring, Role, Staging, fragment, pinned, wait_for_earlier_kernels};
use crate::layout::{Distribution, Map, gcd};
use crate::tile::{Operand, Tile, Workgroup};
use core::marker::PhantomData;

/// The pipeline for small problems. Its tile has 16 rows or a multiple of 32, and
/// 64 or 128 columns.
pub struct Swapped<G>(PhantomData<G>);

impl<G: Gemm<A: Operand<Acc = f32>>> Staging for Swapped<G> {
    type A = G::B;
    type B = G::A;
    const ROWS: [u32; 2] = [G::TILING.tile[1], G::TILING.tile[0]];
    const K_CONTIGUOUS: [bool; 2] = [G::TILING.k_is_contiguous(1), G::TILING.k_is_contiguous(0)];
    const STAGES: u32 = stages::<G>(Self::RESIDENT, Self::ROWS[0], Self::OUTBOX_BYTES);
    const OUTBOX_BYTES: u32 = band_rows::<G>() * 16 * 4;
}

const fn band_rows<G: Gemm>() -> u32 {
    gcd(G::TILING.tile[0], 32)
}

/// The rows of C that are finished at once, by a wave's 16 columns, as they were multiplied.
struct Band<G>(PhantomData<G>);

impl<G: Gemm> Distribution for Band<G> {
    const MAP: Map = fragment(band_rows::<G>()).transposed();
}

/// The same, with eight neighbours of a row in each lane.
struct Block<G>(PhantomData<G>);

impl<G: Gemm> Distribution for Block<G> {
    const MAP: Map = Map::coalesced(band_rows::<G>(), 16, 8, 1);
}

impl<G: Gemm<A: Operand<Acc = f32>>> Swapped<G> {
    /// Waves in the kernel: the consumers, and the producer's.
    pub const WAVES: u32 = Ring::<Self>::CONSUMER_WAVES + 1;

    /// Workgroups that fit on a CU together.
    pub const RESIDENT: u32 = 2;

    /// A whole kernel's body, for a C of type `T` or f32. If the schedule splits every tile, launch a cluster for each
    /// with a workgroup for each part. If it splits none, any number of workgroups share out the tiles.
    ///
    /// # Panics
    /// If the launch is another, or the schedule was made for another tile.
    #[inline]
    pub fn run<T: Element>(wg: &Workgroup, ring: Ring<Self>, job: Job<'_>) {
        let Job { inputs: [a, b], output, work, overlap, .. } = job;
        let (cluster, schedule, inputs) = (Cluster::of(wg), work.schedule, [b, a]);
        let is_split = cluster.size > 1;
        assert!((schedule.tile()[0] == Self::ROWS[1]) & (schedule.tile()[1] == Self::ROWS[0]));
        assert!((schedule.parts() == cluster.size) & (!is_split | (schedule.items() == wg.count()[0])));
        // A schedule numbers the first parts of all tiles, then the second parts, and so on.
        let (first, stride) = (cluster.rank * cluster.count + cluster.index, wg.count()[0].max(1));
        let turns = schedule.items().saturating_sub(first).div_ceil(stride);
        let item = |turn: u32| {
            let item @ Item { matrix, origin: [row, col], .. } = schedule.item(first + turn * stride);
            Item { matrix: pinned(matrix), origin: [pinned(col), pinned(row)], ..item }
        };
        // Every column of tiles reads the same few rows of A.
        let early = |producer: &Producer<Self>| head_start(producer, &inputs, overlap, item(0), item(0).origin[0] == 0);
        ring.open(wg, None, early).play(|role| match role {
            Role::Producer(producer) => {
                if let Some(mut producer) = producer {
                    produce(&mut producer, &inputs, overlap, turns, item);
                }
                if is_split {
                    cluster.stand_by();
                }
            }
            Role::Consumer(mut consumer, mut outbox) => {
                let (rows, mut output) = (output.c.geometry().rows, output.into_output::<T>());
                let (wave_col, band_rows) = (consumer.row(), const { band_rows::<G>() });
                let bands = |item: Item| rows.saturating_sub(item.origin[1]).min(Self::ROWS[1]).div_ceil(band_rows);
                let mut write =
                    |Item { matrix, origin: [col, row], .. }: Item, number: u32, band: &Tile<f32, Band<G>>| {
                        let spot = Spot { matrix, at: [row + number * band_rows, col + wave_col] };
                        output.write(spot, &outbox.exchange::<_, Block<G>>(band));
                    };
                let sums = |consumer: &mut _, item: Item| {
                    wait_for_earlier_kernels();
                    multiply::<Self>(consumer, item.steps, 0, |_| ()).transposed() // (M, 16)
                };
                if is_split {
                    let item = item(0);
                    return cluster.add_up(
                        consumer,
                        bands(item),
                        |it| sums(it, item),
                        |number, band| write(item, number, band),
                    );
                }
                rolled(turns, (), |(), turn| {
                    let item = item(turn);
                    let sums = sums(&mut consumer, item);
                    rolled(bands(item), (), |(), number| {
                        let mut band = Tile::zero();
                        sums.with_band(number, |chosen| band = *chosen);
                        write(item, number, &band)
                    });
                });
            }
        });
    }
}
