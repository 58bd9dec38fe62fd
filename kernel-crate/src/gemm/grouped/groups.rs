//! Which group, and which tile of it, a workgroup multiplies, where only the device knows the groups' sizes.
//!
//! The host launches as many workgroups as any sizes could need. Each wave adds up the groups' tiles for itself, which
//! takes no longer than looking them up in a table would, and spares the launch that would write it.

use super::{Choices, NO_EXPERT};
use crate::arch::{WAVE_SIZE, loops::rolled, scalar};
use crate::gemm::divisor::Divisor;
use crate::launch::Argument;
use crate::layout::{Distribution, Map};
use crate::tile::{Tile, View};

/// What the groups are parts of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// The rows of A and C. Those after the last group are left alone.
    Rows,
    /// The same, and the rows of C after the last group become zeros.
    RowsAndRest,
    /// K. Each group has a C of its own. With no ends, the one group is all of K.
    Depth,
    /// Each row is a slot of one token, whose group is that slot's expert.
    Slots,
}

/// Tiles that run together lie in a band of this many down, so that they share rows of A and columns of B.
const BAND: u32 = 8;
/// The groups that a wave looks at together.
const LOOK: u32 = 4 * WAVE_SIZE;

struct Look;

impl Distribution for Look {
    const MAP: Map = Map::coalesced(1, LOOK, LOOK / WAVE_SIZE, 1);
}

/// The groups of one launch.
#[derive(Argument, Clone, Copy, Debug)]
pub struct Groups<'a> {
    cut: u32,
    /// One row, with each group's end. One that lies before the last, or outside, leaves its group empty or cuts it short.
    pub(super) ends: View<'a, i32>,
    pub(super) choices: Choices<'a>,
    /// M and K.
    pub(super) size: [u32; 2],
    pub(super) count: u32,
    pub(super) across: Divisor,
    dies: Divisor,
}

/// A workgroup's tile.
#[derive(Clone, Copy)]
pub(super) struct Found {
    /// The matrices of B and of C.
    pub matrices: [u32; 2],
    /// The first of each, and how many.
    pub rows: [u32; 2],
    pub depth: [u32; 2],
    pub col: u32,
    /// The first row of the group.
    pub start: u32,
}

impl<'a> Groups<'a> {
    /// `count` groups of a product of `[m, n, k]` in `tile`s, on a GPU that deals workgroups to its `dies` in turn.
    pub fn new(
        cut: Cut,
        (ends, choices, count): (View<'a, i32>, Choices<'a>, u32),
        (tile, [m, n, k]): ([u32; 3], [u32; 3]),
        dies: u32,
    ) -> Self {
        let (across, dies) = (Divisor::new(n.div_ceil(tile[1])), Divisor::new(dies));
        Self { cut: cut as u32, ends, choices, size: [m, k], count, across, dies }
    }

    /// The most tiles down that `count` groups of `m` rows in all can have.
    pub const fn most_tiles_down(cut: Cut, count: u64, m: u64, tile_rows: u64) -> u64 {
        let groups = count + matches!(cut, Cut::RowsAndRest) as u64;
        match cut {
            Cut::Depth => count * m.div_ceil(tile_rows),
            Cut::Slots => m,
            _ if groups >= m => m,
            _ => groups + (m - groups) / tile_rows,
        }
    }

    #[inline]
    pub(super) fn is(&self, cut: Cut) -> bool {
        self.cut == cut as u32
    }

    /// The starts of the groups of look number `look`, their lengths, and their tiles down.
    #[inline]
    fn look(&self, look: u32, tile_rows: u32) -> Tile<(u32, u32, u32), Look> {
        let rows = self.size[0] as i32;
        let end_before = |shift: u32, rest: i32| {
            let groups = Tile::<_, Look>::from_fn(|[_, col]| (0, (look * LOOK + col).wrapping_sub(shift)));
            let ends = self.ends.elements_at(&groups).load();
            ends.zip(&groups, |end, (_, group)| if group == self.count { rest } else { end.min(rows).max(0) } as u32)
        };
        let rest = if self.is(Cut::RowsAndRest) { rows } else { 0 };
        end_before(1, 0).zip(&end_before(0, rest), |start, end| {
            (start, end.saturating_sub(start), end.saturating_sub(start).div_ceil(tile_rows))
        })
    }

    /// The row and column of tile number `within` of a group that has that many `down`.
    #[inline]
    pub(super) fn in_bands(&self, within: u32, down: u32) -> [u32; 2] {
        let band = self.across.divide(within / BAND).0;
        let (height, within) = ((down - band * BAND).clamp(1, BAND), within - band * BAND * self.across.value);
        [band * BAND + within % height, within / height]
    }

    /// The tile of workgroup number `index`, if it has one.
    #[inline]
    pub(super) fn find(&self, index: u32, [tile_rows, tile_cols]: [u32; 2]) -> Option<Found> {
        let ([m, k], across) = (self.size, self.across);
        if self.is(Cut::Slots) {
            let (slot, col) = across.divide(index);
            let group = scalar(self.choices.expert([0, slot]));
            let depth = [0, if group == NO_EXPERT { 0 } else { k }];
            return Some(Found { matrices: [group, 0], rows: [slot, 1], depth, col: col * tile_cols, start: slot });
        }
        let (looks, each) = ((self.count + u32::from(self.is(Cut::RowsAndRest))).div_ceil(LOOK), m.div_ceil(tile_rows));
        let sum = |tiles: Tile<u32, Look>| scalar(tiles.reduce(u32::wrapping_add));
        let tiles_down = match self.is(Cut::Depth) {
            true => self.count * each,
            false => rolled(looks, 0, |all, look| all + sum(self.look(look, tile_rows).map(|it| it.2))),
        };
        let total = tiles_down.wrapping_mul(across.value);
        if index >= total {
            return None;
        }
        // Each die takes neighbouring tiles.
        let ((turn, die), (share, extra)) = (self.dies.divide(index), self.dies.divide(total));
        let number = die * share + die.min(extra) + turn;
        let wanted = across.divide(number).0;

        let (group, before, [start, length], matrices, depth);
        if self.is(Cut::Depth) {
            group = scalar(wanted / each.max(1));
            let end = |group: u32, rest: u32| {
                scalar(self.ends.get([0, group]).map_or(rest, |end| end.min(k as i32).max(0) as u32))
            };
            let first = end(group.wrapping_sub(1), 0);
            (before, [start, length], matrices) = (group * each, [0, m], [0, group]);
            depth = [first, end(group, k).saturating_sub(first)];
        } else {
            let (_, found) = rolled(looks, (0, [0; 4]), |(earlier, found): (u32, [u32; 4]), look| {
                let groups = self.look(look, tile_rows);
                let after = groups.map(|it| it.2).scan_rows(u32::wrapping_add) + earlier;
                let has_it = groups.zip(&after, |(_, _, tiles), after| (after - tiles <= wanted) & (wanted < after));
                let own = |values: Tile<u32, Look>| sum(has_it.select(values, 0));
                let numbers = Tile::from_fn(|[_, col]| look * LOOK + col);
                let here =
                    [numbers, after - groups.map(|it| it.2), groups.map(|it| it.0), groups.map(|it| it.1)].map(own);
                (earlier + sum(groups.map(|it| it.2)), [0, 1, 2, 3].map(|at| found[at] + here[at]))
            });
            [group, before, start, length] = found;
            (matrices, depth) = ([group, 0], [0, if group < self.count { k } else { 0 }]);
        }
        let [row, col] = self.in_bands(number - before * across.value, length.div_ceil(tile_rows));
        let (col, row) = (scalar(col), scalar(row * tile_rows));
        let (rows, depth) = ([start + row, length.saturating_sub(row).min(tile_rows)].map(scalar), depth.map(scalar));
        Some(Found { matrices: matrices.map(scalar), rows, depth, col: col * tile_cols, start })
    }
}
