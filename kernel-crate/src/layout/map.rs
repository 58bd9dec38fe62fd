//! Tile distributions: which register of which lane of which wave holds each element.

use super::{Message, expect_eq, gcd};
use crate::Target;

/// Who tells the values of a digit apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The registers of one lane.
    Reg,
    /// The lanes of one wave.
    Lane,
    /// The waves of one workgroup.
    Wave,
}

/// The index that a digit counts along.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    /// From one row to the next.
    Row,
    /// From one column to the next.
    Col,
    /// Nowhere: the owners hold copies of the same element.
    Replica,
}

impl Axis {
    /// Swaps `Row` and `Col`.
    #[inline]
    pub const fn other(self) -> Axis {
        match self {
            Axis::Row => Axis::Col,
            Axis::Col => Axis::Row,
            Axis::Replica => Axis::Replica,
        }
    }

    /// `==`, for constants.
    #[inline]
    pub const fn is(self, other: Axis) -> bool {
        self as u8 == other as u8
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Digit {
    pub owner: Owner,
    pub axis: Axis,
    pub len: u32,
    /// The digit's weight in its owner's number.
    pub place: u32,
    /// Its weight along its axis.
    pub stride: u32,
}

/// Neighbouring elements that one lane holds, and so can move with one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// Elements in the run: a power of two.
    pub len: u32,
    /// Registers from one element to the next.
    pub place: u32,
}

impl Run {
    /// The first register of a lane's run number `index`.
    #[inline]
    pub const fn start(self, index: u32) -> u32 {
        index % self.place + index / self.place * self.place * self.len
    }
}

/// A distribution, as a list of digits `(owner, axis, length)`, fastest first.
///
/// In the accumulator of a 16x16 MFMA, a lane's four registers go down four rows, the first 16 lanes go across the
/// columns, and each further 16 lanes take the next four rows:
///
/// ```
/// use wavetile_kernel::layout::{Axis::*, Map, Owner::*};
///
/// const ACC: Map = Map::ONE.then(Reg, Row, 4).then(Lane, Col, 16).then(Lane, Row, 4).covering(16, 16);
/// assert_eq!(ACC.position(1, 18, 0), [5, 2]);
/// ```
///
/// Each digit starts where the last one of its owner and of its axis ended. Digits therefore cannot overlap, and
/// equal products prove that every element has exactly one owner, [`Axis::Replica`] being the declared exception.
#[derive(Clone, Copy, Debug)]
pub struct Map {
    digits: [Digit; Map::MAX_DIGITS],
    len: usize,
    owned: [u32; 3],
    extent: [u32; 3],
    /// The last rows and columns of `extent`, which are not part of the tile.
    pub(super) padding: [u32; 2],
    /// How many copies `filling` made because the tile does not divide among its threads, or 1. The build warns of them.
    pub(crate) unasked_copies: u32,
}

impl Map {
    /// The most digits in a map.
    pub const MAX_DIGITS: usize = 12;
    /// The most elements of one tile that a lane can hold.
    pub const MAX_REGS: usize = 256;

    /// One element in one register: the start of every map.
    pub const ONE: Map = Map {
        digits: [Digit { owner: Owner::Reg, axis: Axis::Replica, len: 1, place: 1, stride: 1 }; Map::MAX_DIGITS],
        len: 0,
        owned: [1; 3],
        extent: [1; 3],
        padding: [0; 2],
        unasked_copies: 1,
    };

    /// Repeats the map so far `len` times along `axis`, in further registers, lanes or waves.
    #[track_caller]
    pub const fn then(self, owner: Owner, axis: Axis, len: u32) -> Map {
        self.then_at(owner, self.count(owner), axis, len)
    }

    /// The same digit along `axis`. Only lanes are never left out, and only theirs can be out of order.
    const fn then_like(self, digit: Digit, axis: Axis) -> Map {
        let place = if matches!(digit.owner, Owner::Lane) { digit.place } else { self.count(digit.owner) };
        self.then_at(digit.owner, place, axis, digit.len)
    }

    /// As [`then`](Self::then), with any `place` in the owner's number. In the end the places must leave no gap.
    #[track_caller]
    pub(super) const fn then_at(mut self, owner: Owner, place: u32, axis: Axis, len: u32) -> Map {
        assert!(len > 0, "a digit's length must be at least 1");
        assert!(!self.is_padded(), "a padded map cannot be repeated");
        let stride = self.extent[axis as usize];
        self.owned[owner as usize] *= len;
        self.extent[axis as usize] *= len;
        // Joining digits that continue one another gives equal distributions equal digits.
        let mut i = 0;
        while i < self.len {
            let d = &mut self.digits[i];
            if d.owner as u8 == owner as u8 && d.axis.is(axis) && d.place * d.len == place && d.stride * d.len == stride
            {
                d.len *= len;
                return self;
            }
            i += 1;
        }
        if len > 1 {
            assert!(self.len < Map::MAX_DIGITS, "a map has at most 12 digits");
            self.digits[self.len] = Digit { owner, axis, len, place, stride };
            self.len += 1;
        }
        self
    }

    /// The longest [`then`](Self::then) that still divides `owners` and `extent`, the totals aimed at.
    #[track_caller]
    pub const fn spread(self, owner: Owner, owners: u32, axis: Axis, extent: u32) -> Map {
        self.then(owner, axis, gcd(owners / self.count(owner), extent / self.extent[axis as usize]))
    }

    /// Completes a map to `rows` x `cols` on `waves` waves, columns first. Lanes and waves left over hold copies.
    #[track_caller]
    pub const fn filling(self, rows: u32, cols: u32, waves: u32) -> Map {
        use {Axis::*, Owner::*};
        let lanes = Target::CURRENT.wave_size();
        let map = self.spread(Lane, lanes, Col, cols).spread(Lane, lanes, Row, rows);
        let mut map = map.spread(Wave, waves, Col, cols).spread(Wave, waves, Row, rows);
        // In a small tile, a few elements more in each lane cost too little to warn of.
        let left = rows * cols / (map.rows() * map.cols());
        if left > 1 && rows * cols > lanes * waves || left > 2 && rows * cols > 32 {
            map.unasked_copies = lanes / map.count(Lane) * (waves / map.count(Wave));
        }
        map.then(Lane, Replica, lanes / map.count(Lane))
            .then(Wave, Replica, waves / map.count(Wave))
            .then(Reg, Col, cols / map.cols())
            .then(Reg, Row, rows / map.rows())
    }

    /// The map for moving a row-major tile: a lane takes `run` neighbours of a row, and the next lane the next ones.
    /// The run is shortened if the tile is too small to give every lane a whole one.
    #[track_caller]
    pub const fn coalesced(rows: u32, cols: u32, run: u32, waves: u32) -> Map {
        let share = (rows * cols).div_ceil(waves * Target::CURRENT.wave_size());
        Map::ONE.then(Owner::Reg, Axis::Col, gcd(gcd(run, cols), share)).filling(rows, cols, waves)
    }

    /// The same registers, with rows and columns swapped.
    pub const fn transposed(&self) -> Map {
        let (mut map, mut i) = (Map { unasked_copies: self.unasked_copies, ..Map::ONE }, 0);
        while i < self.len {
            map = map.then_like(self.digits[i], self.digits[i].axis.other());
            i += 1;
        }
        Map { padding: [self.padding[1], self.padding[0]], ..map }
    }

    pub(crate) const fn interleaved(&self, neighbours: u32) -> Map {
        let (mut map, mut i) = (Map::ONE.then(Owner::Reg, Axis::Col, neighbours), 0);
        while i < self.len {
            map = map.then_like(self.digits[i], self.digits[i].axis);
            i += 1;
        }
        Map { padding: [self.padding[0], self.padding[1] * neighbours], ..map }
    }

    /// One column, each of whose elements is held by every lane that holds part of that row here.
    pub const fn per_row(&self) -> Map {
        self.merging_columns(Axis::Replica)
    }

    /// As [`per_row`](Self::per_row), with a column for each of the waves that share a row.
    pub(crate) const fn per_row_and_wave(&self) -> Map {
        self.merging_columns(Axis::Col)
    }

    const fn merging_columns(&self, waves_go: Axis) -> Map {
        let (mut map, mut i) = (Map::ONE, 0);
        while i < self.len {
            map = match self.digits[i] {
                Digit { owner: Owner::Reg, axis: Axis::Col, .. } => map,
                Digit { owner: Owner::Wave, axis: Axis::Col, len, .. } => map.then(Owner::Wave, waves_go, len),
                digit @ Digit { axis: Axis::Col, .. } => map.then_like(digit, Axis::Replica),
                digit => map.then_like(digit, digit.axis),
            };
            i += 1;
        }
        Map { padding: [self.padding[0], 0], ..map }
    }

    /// Stops the build unless the map covers exactly `rows` x `cols` with whole waves.
    #[track_caller]
    pub const fn covering(self, rows: u32, cols: u32) -> Map {
        expect_eq("lanes used", self.count(Owner::Lane), Target::CURRENT.wave_size());
        expect_eq("rows covered", self.rows(), rows);
        expect_eq("columns covered", self.cols(), cols);
        if self.count(Owner::Reg) > Map::MAX_REGS as u32 {
            self.expect_no_copies();
            Message::new("elements in each lane: ").number(self.count(Owner::Reg)).text(", at most 256").fail()
        }
        self
    }

    /// Rows in the tile.
    #[inline]
    pub const fn rows(&self) -> u32 {
        self.extent[0] - self.padding[0]
    }

    /// Columns in the tile.
    #[inline]
    pub const fn cols(&self) -> u32 {
        self.extent[1] - self.padding[1]
    }

    /// How many registers, lanes or waves the map uses.
    #[inline]
    pub const fn count(&self, owner: Owner) -> u32 {
        self.owned[owner as usize]
    }

    /// How many ways `owner` splits `axis`.
    pub const fn along(&self, owner: Owner, axis: Axis) -> u32 {
        let (mut product, mut i) = (1, 0);
        while i < self.len {
            if self.digits[i].owner as u8 == owner as u8 && self.digits[i].axis.is(axis) {
                product *= self.digits[i].len;
            }
            i += 1;
        }
        product
    }

    /// What digit number `i` adds to the row, column and replica of the element at `[reg, lane, wave]`.
    #[inline]
    pub(crate) const fn term(&self, i: usize, ids: [u32; 3]) -> [u32; 3] {
        let d = &self.digits[i];
        let mut term = [0; 3];
        term[d.axis as usize] = ids[d.owner as usize] / d.place % d.len * d.stride;
        term
    }

    #[inline]
    pub(crate) const fn digits(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) const fn digit(&self, i: usize) -> Digit {
        self.digits[i]
    }

    /// The `[row, column]` of the element in register `reg` of lane `lane` of wave `wave`.
    pub const fn position(&self, reg: u32, lane: u32, wave: u32) -> [u32; 2] {
        let (mut at, mut i) = ([0; 2], 0);
        while i < self.len {
            let [row, col, _] = self.term(i, [reg, lane, wave]);
            at = [at[0] + row, at[1] + col];
            i += 1;
        }
        at
    }

    /// Whether `[reg, lane, wave]` holds the first copy of its element.
    pub(crate) const fn is_primary(&self, ids: [u32; 3]) -> bool {
        let (mut replica, mut i) = (0, 0);
        while i < self.len {
            (replica, i) = (replica + self.term(i, ids)[2], i + 1);
        }
        replica == 0
    }

    /// The first register that has the element at `[row, column]`, in the threads that hold it.
    pub(crate) const fn register_of(&self, at: [u32; 2]) -> u32 {
        let (mut reg, mut i) = (0, 0);
        while i < self.len {
            if let Digit { owner: Owner::Reg, axis: axis @ (Axis::Row | Axis::Col), len, place, stride } =
                self.digits[i]
            {
                reg += at[axis as usize] / stride % len * place;
            }
            i += 1;
        }
        reg
    }

    /// A lane's longest run of neighbours along `axis`, of at most `limit` elements, a power of two.
    pub const fn run(&self, axis: Axis, limit: u32) -> Run {
        let mut i = 0;
        while i < self.len {
            if let Digit { owner: Owner::Reg, axis: along, stride: 1, len, place } = self.digits[i]
                && along.is(axis)
            {
                return Run { len: gcd(len, limit), place };
            }
            i += 1;
        }
        Run { len: 1, place: 1 }
    }

    /// The axis of the fastest digit, along which memory should be contiguous for this map to move it well.
    pub const fn fastest_axis(&self) -> Axis {
        if self.digits[0].axis.is(Axis::Row) { Axis::Row } else { Axis::Col }
    }

    /// Whether the registers, lanes and waves that `prefix` uses hold the same elements in both maps, and neither is
    /// [padded](Self::padded).
    pub const fn starts_with(&self, prefix: &Map) -> bool {
        if self.is_padded() || prefix.is_padded() {
            return false;
        }
        // The usual case, which spares the compiler's interpreter hundreds of positions.
        if self.has_digits_of(prefix) {
            return true;
        }
        let mut owner = 0;
        while owner < 3 {
            let mut ids = [0; 3];
            while ids[owner] < prefix.owned[owner] {
                let (ours, theirs) = (self.position(ids[0], ids[1], ids[2]), prefix.position(ids[0], ids[1], ids[2]));
                if ids[owner] >= self.owned[owner] || ours[0] != theirs[0] || ours[1] != theirs[1] {
                    return false;
                }
                ids[owner] += 1;
            }
            owner += 1;
        }
        true
    }

    /// Whether the first digits are those of `other`.
    const fn has_digits_of(&self, other: &Map) -> bool {
        let mut i = 0;
        while i < other.len {
            let (ours, theirs) = (&self.digits[i], &other.digits[i]);
            let is_alike = ours.owner as u8 == theirs.owner as u8 && ours.axis.is(theirs.axis);
            if !is_alike || ours.len != theirs.len || ours.place != theirs.place {
                return false;
            }
            i += 1;
        }
        true
    }

    /// The [`position`](Self::position) of each register of the first lane, each found from an earlier one.
    pub(crate) const fn register_offsets(&self) -> [[u32; 2]; Map::MAX_REGS] {
        let (mut table, mut reg, mut i) = ([[0; 2]; Map::MAX_REGS], 1, 0);
        while i < self.len {
            if let Digit { owner: Owner::Reg, len, place, .. } = self.digits[i] {
                let [down, across, _] = self.term(i, [place, 0, 0]);
                while reg < (place * len) as usize && reg < Map::MAX_REGS {
                    let [row, col] = table[reg - place as usize];
                    table[reg] = [row + down, col + across];
                    reg += 1;
                }
            }
            i += 1;
        }
        table
    }
}
