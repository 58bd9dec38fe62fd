//! Groups of rows on Hopper's copy engine and warpgroup products.
//!
//! It computes the transpose of C, since a warpgroup's columns may be any multiple of 8: each tile multiplies only the
//! bands of rows that it has. Workgroups stay, and take tile after tile without draining their rings.
//!
//! | Who | Does |
//! |---|---|
//! | The feeders | find each tile and gather its rows of A. The copy engine brings the group's B, and rows that need no gathering |
//! | Each warpgroup | multiplies one or two sets of 64 columns of B by those rows |
//! | Each of their lanes | has a gate and its up projection, and so needs no other's sums |

mod pipelines;
mod store;

pub use super::walk::BAND_ROWS;
pub use pipelines::{Gathering, GatheringUnits};

use super::walk::Walk;
use super::{Gate, groups::Found};
use crate::arch::loops::{repeat, rolled, unroll};
use crate::hopper::{
    Consumer, Feeder, Ring, Sets, Staging, Stretch, Sums, Tensors, let_next_kernel_start, wait_for_earlier_kernels,
};
use crate::launch::Argument;
use crate::tile::{Tile, Workgroup};

/// What a kernel with either pipeline takes.
#[derive(Argument, Debug)]
pub struct Job<'a> {
    /// Where each set comes from: B's gates and its up projections, or else its even and its odd columns, or B twice if
    /// K is not contiguous. Each group is a matrix. Then A, in boxes of a band, if its rows may come from the copy engine.
    pub tensors: Tensors<'a>,
    /// If B is in units, the lines of a row of them.
    pub unit_pitch: u32,
    /// Its C has 16 bits, in rows of whole, aligned vectors.
    pub job: super::Job<'a>,
    /// The most that there can be, which is under 2^26.
    pub tiles: u32,
    /// The steps of B that a workgroup brings into L2 while the kernel before it ends. It is 0 unless the groups were
    /// written before that kernel started.
    pub head_start: u32,
}

/// Tiles of at most this many rows gain nothing from a tensor of A, and ignore it.
pub const DECODE_ROWS: u32 = 32;

/// The columns of B in a tile.
const fn tile_cols<S: Staging>() -> u32 {
    S::SETS * S::ROWS[0]
}

/// Whether the sets are B's even and odd columns even with no gate. A wave then stores twice as much of each row at once.
const fn alternates<S: Staging>() -> bool {
    S::SETS == 2 && S::K_CONTIGUOUS[0]
}

/// The column of B, as if gates and up projections took turns, that is row `row` of a set of the tile from `first`.
#[inline]
fn column<S: Staging>(gate: &Gate, first: u32, set: u32, row: u32) -> u32 {
    match gate.is_there | alternates::<S>() {
        false => first + set * S::ROWS[0] + row,
        true if S::SETS == 2 => first + 2 * row + set,
        true => first + row / 16 * 16 + row % 8 * 2 + row / 8 % 2,
    }
}

impl Job<'_> {
    #[inline]
    fn feed<S: Staging>(&self, wg: &Workgroup, mut feeder: Feeder<S>) {
        let Self { job, head_start, .. } = self;
        if *head_start == 0 {
            wait_for_earlier_kernels();
        }
        let (tensors, whole_a) = ([self.tensors.get(0), self.tensors.get(1)], self.tensors.get(2));
        let walk = Walk::new(wg, &job.groups, S::ROWS[1]);
        repeat(wg.id()[0], |index| {
            let found = walk.find(wg, index, [S::ROWS[1], tile_cols::<S>()]);
            let found = found.filter(|it| (index < self.tiles) & (it.rows[1] > 0))?;
            let Found { matrices: [matrix, _], rows, col, depth: [_, depth], .. } = found;
            let first_rows = match job.gate.is_there | alternates::<S>() {
                _ if S::PACKED_LINES > 0 => [col / S::ROWS[0] * self.unit_pitch; 2],
                true => [col / 2; 2],
                false => [col, col + S::ROWS[0]],
            };
            // A tile with no depth multiplies a step of zeros.
            let steps = depth.div_ceil(Ring::<S>::DEPTH).max(1);
            let sets = Sets { tensors: &tensors, matrix, rows: first_rows };
            let ([first, count], row_of) = job.rows(found);
            let a = job.a.bits::<S::B>().matrix(0).part([first, 0], [count, depth]);
            let of_a = job.scales_of_a.part([first, 0], [count, depth]);
            let of_b = if S::SCALED_ROWS.is_some() { job.scales_of_b.bits().matrix(matrix) } else { of_a };
            let scaled_column = |wave, set| column::<S>(&job.gate, col, set, 16 * wave);
            let picks = feeder.pick((a.recut(), [of_b, of_a]), ([rows[1], steps], row_of), scaled_column);
            if index == wg.id()[0] {
                rolled(steps.min(*head_start), (), |(), step| feeder.prefetch(sets, step));
                wait_for_earlier_kernels();
                let_next_kernel_start();
            }
            feeder.label([matrix, rows[0], rows[1], col, steps]);
            let is_stretch = (S::ROWS[1] > DECODE_ROWS) & (whole_a.lines() > 0) & (depth > 0);
            feeder.fill(sets, &picks, Stretch { tensor: whole_a, first: is_stretch.then_some(first) });
            Some(index + wg.count()[0])
        });
        feeder.label([0; 5]);
        feeder.close();
        // The next kernel takes this one's end for that of all before it.
        wait_for_earlier_kernels();
    }

    /// A whole kernel's body, for any number of workgroups. `multiply` sums each set over some steps, for some rows. If
    /// it `leaves_factors`, B's scales have one column, and are still to be applied.
    #[inline]
    fn run<S: Staging>(
        mut self,
        wg: &Workgroup,
        ring: Ring<S>,
        leaves_factors: bool,
        multiply: impl Fn(&mut Consumer<S>, u32, u32) -> [Tile<f32, Sums<S>>; 2],
    ) {
        let used = if S::ROWS[1] > DECODE_ROWS { 3 } else { 2 };
        let ring = ring.open(wg, None, |_| unroll(used, |number| self.tensors.get(number as usize).prepare()));
        let mut output = store::Output::new(&mut self.job, leaves_factors);
        ring.play_fed(
            |feeder| self.feed(wg, feeder),
            |mut consumer, mut outbox| {
                rolled(self.tiles.saturating_sub(wg.id()[0]).div_ceil(wg.count()[0]), true, |has_more, _| {
                    if !has_more {
                        return false;
                    }
                    // SAFETY: the feeders label each tile's first stage, and then one with no rows.
                    let [matrix, first, rows, col, steps] = unsafe { consumer.label() };
                    if rows > 0 {
                        let sums = multiply(&mut consumer, rows, steps); // (16, M) for each set
                        output.write(&mut outbox, (matrix, [first, rows], [col, consumer.row()]), sums);
                    }
                    rows > 0
                });
            },
        )
    }
}
