//! The register layouts of the matrix instructions, as maps.
//!
//! Every target multiplies 16x16 blocks, from 16 bytes of each operand in each lane, or 32 on gfx11. Where an instruction takes less,
//! several are issued on parts of those bytes: that visits K in another order, the same for both operands, so the sum
//! is the same. On AMD the operands are passed swapped, which leaves a lane with neighbours of a row, not of a column.

use super::{Axis::*, Map, Message, Owner::*, expect_eq};
use crate::chip::Matrix::{Mfma, MmaSync, Wmma};
use crate::{DType, Target};

/// A grid of 16x16 matrix instructions over the waves of a workgroup, and the distributions that it needs.
///
/// ```
/// use wavetile_kernel::{DType, distribution, layout::MmaPlan};
///
/// const PLAN: MmaPlan = MmaPlan::new(DType::F16).waves(2, 2).tile(128, 96);
/// distribution! {
///     FragA: [128, 32] = PLAN.a(32);
///     FragB: [96, 32] = PLAN.b(32);
///     Acc: [128, 96] = PLAN.c();
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct MmaPlan {
    target: Target,
    size: u32,
    waves: [u32; 2],
    repeats: [u32; 2],
    chained: bool,
    has_whole_a: bool,
}

impl MmaPlan {
    /// One block on one wave, for operands of type `dtype`.
    pub const fn new(dtype: DType) -> Self {
        Self::for_target(Target::CURRENT, dtype)
    }

    /// As [`new`](Self::new), for looking at another target's layouts.
    pub const fn for_target(target: Target, dtype: DType) -> Self {
        Self { target, size: dtype.size() as u32, waves: [1, 1], repeats: [1, 1], chained: false, has_whole_a: false }
    }

    /// Arranges `rows` x `cols` waves over the accumulator.
    pub const fn waves(mut self, rows: u32, cols: u32) -> Self {
        self.waves = [rows, cols];
        self
    }

    /// Repeats the waves' blocks to cover an accumulator of `m` x `n`.
    #[track_caller]
    pub const fn tile(mut self, m: u32, n: u32) -> Self {
        let block = [16 * self.waves[0], 16 * self.waves[1]];
        if !m.is_multiple_of(block[0]) || !n.is_multiple_of(block[1]) {
            let tile = Message::new("a tile of ").number(m).text("x").number(n).text(" is no multiple of the waves' ");
            tile.number(block[0]).text("x").number(block[1]).fail()
        }
        self.repeats = [m / block[0], n / block[1]];
        self
    }

    /// Orders K as an accumulator orders its columns, so that one product, cast to 16 bits, is the next one's A.
    #[track_caller]
    pub const fn chained(mut self) -> Self {
        expect_eq("bytes in an element of a chained operand", self.size, 2);
        self.chained = true;
        self
    }

    /// On gfx11 each half of a wave then holds all of a 16-bit A, as the instruction takes it. Otherwise the halves
    /// exchange theirs at each product, which costs instructions and saves registers.
    pub(crate) const fn with_whole_a(mut self) -> Self {
        self.has_whole_a = true;
        self
    }

    /// The least K of an operand: 64 bytes on Instinct, 32 on Radeon and NVIDIA.
    pub const fn depth(&self) -> u32 {
        self.target.wave_size() / self.size
    }

    const fn operand_block(&self, is_b: bool) -> Map {
        match self.target.facts().matrix {
            Mfma if self.chained => self.accumulator_block().then(Reg, Col, 2),
            Mfma => Map::ONE.then(Reg, Col, 16 / self.size).then(Lane, Row, 16).then(Lane, Col, 4),
            Wmma { copies: true } if self.size == 1 || self.size == 2 && (is_b || self.has_whole_a) => {
                let row = Map::ONE.then(Reg, Col, self.depth());
                // gfx11 deals B's rows to the halves of a wave in turn. In this order each gets eight neighbours.
                let block =
                    if is_b { row.then_at(Lane, 2, Row, 8).then_at(Lane, 1, Row, 2) } else { row.then(Lane, Row, 16) };
                block.then(Lane, Replica, 2)
            }
            Wmma { .. } => Map::ONE.then(Reg, Col, 16 / self.size).then(Lane, Row, 16).then(Lane, Col, 2),
            MmaSync if self.size == 8 => Map::ONE.then(Lane, Col, 4).then(Lane, Row, 8).then(Reg, Row, 2),
            MmaSync => {
                let pair = Map::ONE.then(Reg, Col, 4 / self.size).then(Lane, Col, 4).then(Lane, Row, 8);
                // Each instruction takes eight rows of B, from two registers that must be neighbours.
                if is_b { pair.then(Reg, Col, 2).then(Reg, Row, 2) } else { pair.then(Reg, Row, 2).then(Reg, Col, 2) }
            }
        }
    }

    const fn accumulator_block(&self) -> Map {
        match self.target.facts().matrix {
            Mfma if self.size == 8 => Map::ONE.then(Lane, Row, 16).then(Lane, Col, 4).then(Reg, Col, 4),
            Mfma => Map::ONE.then(Reg, Col, 4).then(Lane, Row, 16).then(Lane, Col, 4),
            Wmma { .. } => Map::ONE.then(Reg, Col, 8).then(Lane, Row, 16).then(Lane, Col, 2),
            MmaSync => {
                Map::ONE.then(Reg, Col, 2).then(Lane, Col, 4).then(Lane, Row, 8).then(Reg, Row, 2).then(Reg, Col, 2)
            }
        }
    }

    #[track_caller]
    const fn operand_strip(&self, k: u32, is_b: bool) -> Map {
        if k == 0 || !k.is_multiple_of(self.depth()) {
            Message::new("an operand's K of ").number(k).text(" is no multiple of ").number(self.depth()).fail()
        }
        self.operand_block(is_b).then(Reg, Col, k / self.depth())
    }

    /// The distribution of A, M x `k`.
    #[track_caller]
    pub const fn a(&self, k: u32) -> Map {
        let waves = self.operand_strip(k, false).then(Wave, Replica, self.waves[1]).then(Wave, Row, self.waves[0]);
        waves.then(Reg, Row, self.repeats[0])
    }

    /// The distribution of B, held as N x `k`.
    #[track_caller]
    pub const fn b(&self, k: u32) -> Map {
        let waves = self.operand_strip(k, true).then(Wave, Row, self.waves[1]).then(Wave, Replica, self.waves[0]);
        waves.then(Reg, Row, self.repeats[1])
    }

    /// The distribution of the accumulator, M x N.
    pub const fn c(&self) -> Map {
        let band = self.accumulator_block().then(Wave, Col, self.waves[1]).then(Reg, Col, self.repeats[1]);
        band.then(Wave, Row, self.waves[0]).then(Reg, Row, self.repeats[0])
    }
}

/// How many blocks a wave has along each dimension of one product.
#[derive(Clone, Copy)]
pub(crate) struct MmaRepeats {
    pub m: u32,
    pub n: u32,
    pub k: u32,
    /// The elements that a lane holds of a block of A, and of B. They may differ on gfx11.
    pub held: [u32; 2],
    /// Blocks along the whole accumulator, of which the product may be a part.
    pub whole: [u32; 2],
}

impl MmaRepeats {
    /// The number in the whole accumulator of block `[i, j]` of a `part`.
    #[inline]
    pub(crate) const fn number(&self, part: [u32; 2], [i, j]: [u32; 2]) -> u32 {
        (part[0] * self.m + i) * self.whole[1] + part[1] * self.n + j
    }

    /// Whether a lane has half as much of A as of B.
    #[inline]
    pub(crate) const fn is_halved(&self) -> bool {
        self.held[0] < self.held[1]
    }

    /// Where a lane's elements of A start that go with those of B from number `k`.
    #[inline]
    pub(crate) const fn in_a(&self, k: u32) -> u32 {
        if self.is_halved() { k / 2 } else { k }
    }

    /// Stops the build unless one plan gives all three maps.
    #[track_caller]
    pub(crate) const fn of(dtype: DType, a: &Map, b: &Map, c: &Map) -> Self {
        assert!(!a.is_padded() && !b.is_padded() && !c.is_padded(), "mma: a padded distribution is no MmaPlan's");
        expect_eq("mma: K of B", b.cols(), a.cols());
        let grid = MmaPlan::new(dtype).waves(c.along(Wave, Row), c.along(Wave, Col));
        let (whole, mut part) = (grid.tile(c.rows(), c.cols()), grid.tile(a.rows(), b.rows()));
        assert!(c.starts_with(&whole.c()), "mma: the accumulator's distribution is not an MmaPlan's c()");
        if dtype.size() == 2 && !a.starts_with(&part.a(a.cols())) {
            part = if Target::CURRENT.facts().has_wmma() { part.with_whole_a() } else { part.chained() };
        }
        assert!(a.starts_with(&part.a(a.cols())), "mma: A's distribution is not the a() of the accumulator's plan");
        assert!(b.starts_with(&part.b(a.cols())), "mma: B's distribution is not the b() of the plan that A uses");
        let held = [part.operand_block(false).count(Reg), part.operand_block(true).count(Reg)];
        Self { m: part.repeats[0], n: part.repeats[1], k: a.cols() / part.depth(), held, whole: whole.repeats }
    }
}
