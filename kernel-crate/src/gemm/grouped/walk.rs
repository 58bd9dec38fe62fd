//! The tiles of groups of rows, for a wave that looks up many of them.
//!
//! Each lane counts the tiles of a stretch of the groups, once. A tile is then found within one stretch. A group's tiles
//! are as equal as whole bands allow, so that none is left with a few rows.

use super::groups::{Cut, Found, Groups};
use crate::arch::WAVE_SIZE;
use crate::arch::loops::{rolled, unroll};
use crate::tile::Workgroup;

/// A tile has whole bands of this many rows, but for the last of its group.
pub const BAND_ROWS: u32 = 16;
/// The groups whose ends a lane loads together.
const TOGETHER: u32 = 4;

pub(super) struct Walk<'a, 'b> {
    groups: &'b Groups<'a>,
    /// The tiles down, up to the end of this lane's stretch.
    after: u32,
}

/// The sum of the values of this lane and those before it.
#[inline]
fn running_sum(wg: &Workgroup, mut value: u32) -> u32 {
    unroll(WAVE_SIZE.ilog2(), |bit| {
        let earlier = wg.shuffle(value, wg.lane().wrapping_sub(1 << bit) % WAVE_SIZE);
        value += if wg.lane() >= 1 << bit { earlier } else { 0 };
    });
    value
}

impl Groups<'_> {
    /// The groups that each lane counts, of which slots and the rest are some too.
    #[inline]
    fn stretch(&self) -> u32 {
        let all = if self.is(Cut::Slots) { self.size[0] } else { self.count + 1 };
        all.div_ceil(WAVE_SIZE * TOGETHER) * TOGETHER
    }

    /// A group's first row, and how many it has. One group of all of K has all rows.
    #[inline]
    fn span(&self, group: u32) -> [u32; 2] {
        let rows = self.size[0];
        let end = |group: u32| self.ends.get([0, group]).map_or(0, |end| end.min(rows as i32).max(0) as u32);
        let takes_rest = self.is(Cut::RowsAndRest) & (group == self.count) | self.is(Cut::Depth) & (group == 0);
        let (start, end) = (end(group.wrapping_sub(1)), end(group));
        match self.is(Cut::Slots) {
            true => [group, u32::from(group < rows)],
            false => [start, (if takes_rest { rows } else { end }).saturating_sub(start)],
        }
    }
}

impl<'a, 'b> Walk<'a, 'b> {
    #[inline]
    pub fn new(wg: &Workgroup, groups: &'b Groups<'a>, tile_rows: u32) -> Self {
        let own = rolled(groups.stretch() / TOGETHER, 0u32, |mut tiles, turn| {
            let first = wg.lane() * groups.stretch() + turn * TOGETHER;
            unroll(TOGETHER, |next| tiles += groups.span(first + next)[1].div_ceil(tile_rows));
            // Ends that fall can make any number, which must not wrap.
            tiles.min(1 << 26)
        });
        Self { groups, after: running_sum(wg, own) }
    }

    /// Tile number `index`, which is under 2^26, if there is one. The rest, and a slot that is skipped, have no depth.
    #[inline]
    pub fn find(&self, wg: &Workgroup, index: u32, [tile_rows, tile_cols]: [u32; 2]) -> Option<Found> {
        let (groups, wanted) = (self.groups, self.groups.across.divide(index).0);
        let first_past = |after: u32| (wg.ballot(wanted < after) as u32).trailing_zeros();
        let owner = first_past(self.after);
        if owner >= WAVE_SIZE {
            return None;
        }
        let earlier = wg.shuffle(self.after, owner.saturating_sub(1)) * u32::from(owner > 0);
        let search = |(earlier, found): (u32, [u32; 4]), look: u32| {
            if earlier > wanted {
                return (earlier, found);
            }
            let group = owner * groups.stretch() + look * WAVE_SIZE + wg.lane();
            let [start, length] = groups.span(group);
            let after = earlier + running_sum(wg, length.div_ceil(tile_rows));
            let lane = first_past(after).min(WAVE_SIZE - 1);
            (wg.shuffle(after, lane), [group, start, length, after].map(|it| wg.shuffle(it, lane)))
        };
        let (_, [group, start, length, after]) =
            rolled(groups.stretch().div_ceil(WAVE_SIZE), (earlier, [0; 4]), search);
        let (down, bands) = (length.div_ceil(tile_rows).max(1), length.div_ceil(BAND_ROWS));
        let [row, col] = groups.in_bands(index - (after - down) * groups.across.value, down);
        let (each, spare) = (bands / down, bands % down);
        let (first, count) = (BAND_ROWS * (row * each + row.min(spare)), BAND_ROWS * (each + u32::from(row < spare)));
        let matrix = if groups.is(Cut::Slots) { groups.choices.expert([0, group]) } else { group };
        Some(Found {
            matrices: [matrix, 0],
            rows: [start + first, count.min(length.saturating_sub(first))],
            depth: [0, if matrix < groups.count { groups.size[1] } else { 0 }],
            col: col * tile_cols,
            start,
        })
    }
}
