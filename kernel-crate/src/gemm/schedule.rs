//! Which tile, and which part of K, each team multiplies.

use super::divisor::Divisor;
use crate::launch::Argument;

/// Deals a batch of products to teams, as numbered items.
///
/// Tiles are numbered down groups of a few rows, so that tiles that run together share rows of A and columns of B. The
/// first tiles are each one item. The others are split along K: all of them for split-K, or only those of the last,
/// partly filled round. Parts are summed afterwards in a fixed order, so results repeat and nothing waits in a launch.
#[derive(Argument, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    tile: [u32; 3],
    rows: u32,
    across: u32,
    steps: u32,
    tiles: u32,
    per_matrix: Divisor,
    per_group: Divisor,
    group: Divisor,
    last_group: Divisor,
    full_groups: u32,
    dies: Divisor,
    whole: u32,
    split_tiles: Divisor,
    split: Divisor,
}

/// One team's share of a [`Schedule`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Item {
    /// The matrix of the batch.
    pub matrix: u32,
    /// The tile's first row and column of C.
    pub origin: [u32; 2],
    /// The first step along K.
    pub first_step: u32,
    /// How many steps it takes.
    pub steps: u32,
    /// Which of the partial sums it is, if it is not all of K.
    pub partial: Option<u32>,
}

impl Schedule {
    /// The most items in a schedule.
    pub const MAX_ITEMS: u32 = i32::MAX as u32;

    /// Each tile of `count` products of `[m, n, k]` as one item, in groups of 8 rows.
    ///
    /// # Panics
    /// If there are more than [`MAX_ITEMS`](Self::MAX_ITEMS).
    pub const fn new(tile: [u32; 3], count: u32, [m, n, k]: [u32; 3]) -> Self {
        let (down, across) = (m.div_ceil(tile[0]), n.div_ceil(tile[1]));
        let per_matrix = down as u64 * across as u64;
        let tiles = per_matrix.saturating_mul(count as u64);
        assert!(per_matrix <= Self::MAX_ITEMS as u64 && tiles <= Self::MAX_ITEMS as u64, "too many tiles");
        let one = Divisor::new(1);
        Self {
            tile,
            rows: m,
            across,
            steps: k.div_ceil(tile[2]),
            tiles: tiles as u32,
            per_matrix: Divisor::new(per_matrix as u32),
            per_group: one,
            group: one,
            last_group: one,
            full_groups: 0,
            dies: one,
            whole: tiles as u32,
            split_tiles: one,
            split: one,
        }
        .grouped(8)
    }

    /// Numbers tiles down groups of `rows` rows of tiles.
    pub const fn grouped(mut self, rows: u32) -> Self {
        let down = self.rows.div_ceil(self.tile[0]);
        self.group = Divisor::new(if rows < down { rows } else { down });
        self.per_group = Divisor::new(self.group.value * self.across);
        (self.full_groups, self.last_group) = (down / self.group.value, Divisor::new(down % self.group.value));
        self
    }

    /// Gives each of `dies` dies adjacent tiles, for a GPU that deals workgroups to its dies in turn.
    pub const fn on_dies(mut self, dies: u32) -> Self {
        self.dies = Divisor::new(dies);
        self
    }

    /// Splits each tile after the first `whole` into `parts` along K, or into as many as it has steps.
    ///
    /// # Panics
    /// If that makes more than [`MAX_ITEMS`](Self::MAX_ITEMS).
    pub const fn split_after(mut self, whole: u32, parts: u32) -> Self {
        let parts = if parts < self.steps { parts } else { self.steps };
        let splits = parts > 1 && whole < self.tiles;
        self.whole = if splits { whole } else { self.tiles };
        self.split = Divisor::new(if splits { parts } else { 1 });
        self.split_tiles = Divisor::new(self.tiles - self.whole);
        let items = self.whole as u64 + self.split_tiles() as u64 * self.parts() as u64;
        assert!(items <= Self::MAX_ITEMS as u64, "too many parts");
        self
    }

    /// M, N and K of a step.
    #[inline]
    pub const fn tile(&self) -> [u32; 3] {
        self.tile
    }

    /// Teams to launch.
    #[inline]
    pub const fn items(&self) -> u32 {
        self.whole + self.partials()
    }

    /// Tiles that are split along K.
    #[inline]
    pub const fn split_tiles(&self) -> u32 {
        self.tiles - self.whole
    }

    /// Parts in each split tile.
    #[inline]
    pub const fn parts(&self) -> u32 {
        self.split.value
    }

    /// Partial sums in all. Those of one tile are adjacent, in the order of K.
    #[inline]
    pub const fn partials(&self) -> u32 {
        self.split_tiles() * self.parts()
    }

    /// Rows and columns kept of each partial sum.
    #[inline]
    pub const fn partial_shape(&self) -> [u32; 2] {
        [if self.rows < self.tile[0] { self.rows } else { self.tile[0] }, self.tile[1]]
    }

    /// Whether it was made for at most `count` products of a size that has the tiles and steps of `[m, n, k]`.
    pub(super) const fn covers(&self, count: u32, [m, n, k]: [u32; 3]) -> bool {
        let is_alike =
            self.rows == m && self.across == n.div_ceil(self.tile[1]) && self.steps == k.div_ceil(self.tile[2]);
        is_alike && self.matrices() <= count
    }

    /// The matrices of the batch that have tiles.
    pub(super) const fn matrices(&self) -> u32 {
        self.tiles / self.per_matrix.value
    }

    /// Whether each of its tiles starts inside matrices of this shape.
    pub(super) const fn is_inside(&self, [m, n]: [u32; 2]) -> bool {
        self.rows <= m && self.across <= n.div_ceil(self.tile[1])
    }

    /// One that no kernel takes, since its tile has no rows.
    pub(super) const fn spoilt(self) -> Self {
        Self { tile: [0, self.tile[1], self.tile[2]], ..self }
    }

    /// The split tile that partial sum number `partial` belongs to.
    #[inline]
    pub(super) const fn tile_of(&self, partial: u32) -> u32 {
        self.split.divide(partial).0
    }

    /// Reorders `0..count` so that the numbers that go to one die become adjacent.
    #[inline]
    const fn by_die(&self, index: u32, count: u32) -> u32 {
        let ((turn, die), (each, extra)) = (self.dies.divide(index), self.dies.divide(count));
        die * each + if die < extra { die } else { extra } + turn
    }

    /// All of K of tile number `tile`.
    #[inline]
    const fn whole_tile(&self, tile: u32) -> Item {
        let (matrix, tile) = self.per_matrix.divide(tile);
        let (group, tile) = self.per_group.divide(tile);
        let (col, row) = if group < self.full_groups { self.group.divide(tile) } else { self.last_group.divide(tile) };
        let origin = [(group * self.group.value + row) * self.tile[0], col * self.tile[1]];
        Item { matrix, origin, first_step: 0, steps: self.steps, partial: None }
    }

    /// All of K of split tile number `index`.
    #[inline]
    pub const fn split_tile(&self, index: u32) -> Item {
        self.whole_tile(self.whole + index)
    }

    /// The tiles, split or not.
    #[inline]
    pub(super) const fn tiles(&self) -> u32 {
        self.tiles
    }

    /// The tile and the part that item number `index` would be, if every tile were split and its parts adjacent.
    #[inline]
    pub(super) const fn tile_and_part(&self, index: u32) -> (u32, u32) {
        self.split.divide(index)
    }

    /// One `part` of tile number `tile`.
    #[inline]
    pub(super) const fn part_of(&self, tile: u32, part: u32) -> Item {
        let (each, extra) = self.split.divide(self.steps);
        Item {
            first_step: part * each + if part < extra { part } else { extra },
            steps: each + (part < extra) as u32,
            ..self.whole_tile(tile)
        }
    }

    /// As [`item`](Self::item) with no branch, so that the loads of the schedule's fields are all in flight together.
    #[inline]
    pub(super) fn item_at_once(&self, index: u32) -> Item {
        let pick = |whole: u32, split: u32| core::hint::select_unpredictable(index < self.whole, whole, split);
        let number = self.by_die(index - pick(0, self.whole), pick(self.whole, self.partials()));
        let ((part, tile), (each, extra)) = (self.split_tiles.divide(number), self.split.divide(self.steps));
        Item {
            first_step: pick(0, part * each + part.min(extra)),
            steps: pick(self.steps, each + u32::from(part < extra)),
            partial: (index >= self.whole).then_some(tile * self.parts() + part),
            ..self.whole_tile(pick(number, self.whole + tile))
        }
    }

    /// Item number `index`, which must be under [`items`](Self::items).
    #[inline]
    pub const fn item(&self, index: u32) -> Item {
        if index < self.whole {
            return self.whole_tile(self.by_die(index, self.whole));
        }
        // Neighbouring items take the same range of K, so that they too share what they read.
        let (part, tile) = self.split_tiles.divide(self.by_die(index - self.whole, self.partials()));
        Item { partial: Some(tile * self.parts() + part), ..self.part_of(self.whole + tile, part) }
    }
}
