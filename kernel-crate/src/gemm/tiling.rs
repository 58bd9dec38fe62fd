//! A GEMM's types and tile, and the distributions that follow from them.

use super::Schedule;
use crate::chip::{BlockRead, Matrix, Product};
use crate::layout::{Arrangement, Axis, Distribution, LdsLayout, Map, MmaPlan, Owner, Swizzle, gcd};
use crate::tile::{Lds, Operand, Readable, Tile, Writable};
use crate::{Element, Target};
use core::marker::PhantomData;

/// How a matrix lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Each row is contiguous.
    RowMajor,
    /// Each column is contiguous.
    ColMajor,
}

/// What a GEMM kernel fixes at compile time, apart from types.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Tiling {
    /// M, N and K of one step of one workgroup.
    pub tile: [u32; 3],
    /// Waves along M and along N.
    pub waves: [u32; 2],
    /// The orders of A (M x K) and B (K x N) that the kernel reads best.
    pub orders: [Order; 2],
    /// Whether it takes only those orders, aligned: see [`aligned`](Self::aligned).
    pub is_aligned: bool,
    /// Whether B is in blocks: see [`prepared`](Self::prepared).
    pub is_prepared: bool,
    /// Whether B passes the caches by: see [`streaming`](Self::streaming).
    pub is_streaming: bool,
}

impl Tiling {
    /// A tile of `m` x `n` x `k` on one wave, for any strides, and fastest with A row-major and B column-major.
    pub const fn new(m: u32, n: u32, k: u32) -> Self {
        let orders = [Order::RowMajor, Order::ColMajor];
        Self { tile: [m, n, k], waves: [1, 1], orders, is_aligned: false, is_prepared: false, is_streaming: false }
    }

    /// Shares the tile among `m` x `n` waves.
    pub const fn waves(mut self, m: u32, n: u32) -> Self {
        self.waves = [m, n];
        self
    }

    /// Reads A and B along these orders.
    pub const fn orders(mut self, a: Order, b: Order) -> Self {
        self.orders = [a, b];
        self
    }

    /// Keeps masks out of the loop. In return A and B must be in the tiling's orders, with addresses, strides and
    /// contiguous extents that are multiples of 16 bytes, and a leading stride under 4 MiB; the kernel traps otherwise.
    pub const fn aligned(mut self) -> Self {
        self.is_aligned = true;
        self
    }

    /// Takes B in the order in which AMD's matrix instructions do, and is [`aligned`](Self::aligned).
    ///
    /// B is then a column-major matrix of 16 K x N / 16, where K is a multiple of 64 bytes and N is padded with zeros.
    /// Each of its columns holds 16 of the real ones, which take turns with 16 bytes of K.
    pub const fn prepared(mut self) -> Self {
        self.is_prepared = true;
        self.aligned()
    }

    /// Makes an aligned tiling's loads of B non-temporal on AMD. That suits a tile that spans M, and so reads B once.
    pub const fn streaming(mut self) -> Self {
        self.is_streaming = true;
        self
    }

    /// The rows of A (side 0) or B (side 1) that one row of it holds in memory and in LDS.
    pub(super) const fn folded(&self, side: usize) -> u32 {
        if side == 1 && self.is_prepared { 16 } else { 1 }
    }

    /// Waves in all.
    pub const fn wave_count(&self) -> u32 {
        self.waves[0] * self.waves[1]
    }

    /// The schedule that gives each tile of `count` products of `[m, n, k]` to one team.
    ///
    /// # Panics
    /// If there are 2^31 tiles or more.
    pub const fn schedule(&self, count: u32, size: [u32; 3]) -> Schedule {
        Schedule::new(self.tile, count, size)
    }

    /// Whether K is the contiguous dimension of A (side 0) or B (side 1).
    pub const fn k_is_contiguous(&self, side: usize) -> bool {
        matches!((side, self.orders[side]), (0, Order::RowMajor) | (1, Order::ColMajor))
    }
}

/// A GEMM's compile-time choices, as a type.
pub trait Gemm {
    /// What the matrix instructions take from A.
    type A: Operand;
    /// What they take from B.
    type B: Operand<Acc = <Self::A as Operand>::Acc>;
    /// The tile.
    const TILING: Tiling;
    /// Whether, on Hopper's pipelines, the output's scales are those of blocks of A and B.
    #[doc(hidden)]
    const BLOCK_SCALES: Option<super::hopper::BlockScales> = None;
}

/// A or B of a [`Gemm`]. Both are handled alike, as rows by K.
pub trait Side {
    /// What the matrix instructions take.
    type Element: Operand;
    /// 0 for A and 1 for B.
    const INDEX: usize;
    /// The GEMM's tile.
    const TILING: Tiling;
}

/// A of `G`, M x K.
pub struct SideA<G>(PhantomData<G>);
/// B of `G`, held as N x K.
pub struct SideB<G>(PhantomData<G>);

impl<G: Gemm> Side for SideA<G> {
    type Element = G::A;
    const INDEX: usize = 0;
    const TILING: Tiling = G::TILING;
}

impl<G: Gemm> Side for SideB<G> {
    type Element = G::B;
    const INDEX: usize = 1;
    const TILING: Tiling = G::TILING;
}

/// The rows and columns of one step of a side, in memory and in LDS.
const fn stored<S: Side>() -> (u32, u32) {
    let folded = S::TILING.folded(S::INDEX);
    if folded > 1 {
        assert!(S::TILING.k_is_contiguous(1), "a prepared B is column-major");
    }
    (S::TILING.tile[S::INDEX] / folded, S::TILING.tile[2] * folded)
}

/// One step of a side, as it comes from global memory.
pub struct Fetch<S>(PhantomData<S>);

/// Whether LDS reads can transpose `S`. If not, a side whose K is not contiguous is transposed on its way into LDS.
const fn reads_transpose<S: Side>() -> bool {
    Target::CURRENT.facts().block_read.is_some() && size_of::<S::Element>() == 2
}

impl<S: Side> Distribution for Fetch<S> {
    const MAP: Map = {
        use {Axis::*, Owner::*};
        let ((rows, k), waves) = (stored::<S>(), S::TILING.wave_count());
        let (run, lanes) = (16 / size_of::<S::Element>() as u32, Target::CURRENT.wave_size());
        if S::TILING.folded(S::INDEX) > 1 && S::TILING.waves[0] == 1 {
            // No two waves need the same columns, so each loads its own operand.
            Stored::<S, Whole<S>>::MAP
        } else if S::TILING.k_is_contiguous(S::INDEX) {
            Map::coalesced(rows, k, run, waves)
        } else if reads_transpose::<S>() {
            Map::coalesced(k, rows, run, waves).transposed()
        } else {
            // Each lane loads a block by columns and stores it by rows. Neighbouring lanes cover a cache line of a
            // column, or half of one where the swizzle cannot tell more of their rows apart.
            let along = if size_of::<S::Element>() == 2 { 8 } else { 4 };
            let depth = gcd((rows * k / run).div_ceil(waves * lanes), run);
            Map::ONE.then(Reg, Row, run).then(Reg, Col, depth).spread(Lane, along, Row, rows).filling(rows, k, waves)
        }
    };
}

/// One step of a side, as it lies in LDS.
pub struct Staged<S>(PhantomData<S>);

impl<S: Side> Arrangement for Staged<S> {
    const LAYOUT: LdsLayout = {
        let ((rows, k), size) = (stored::<S>(), size_of::<S::Element>() as u32);
        if S::TILING.folded(S::INDEX) > 1 {
            // Lanes read neighbouring bytes, which cannot conflict.
            LdsLayout::new(rows, k, Axis::Col).swizzled(Swizzle::NONE)
        } else if S::TILING.k_is_contiguous(S::INDEX) {
            let by_rows = LdsLayout::new(rows, k, Axis::Col);
            match Target::CURRENT.facts().matrix {
                // gfx11 reads B's lines 0 to 3 and 8 to 11 at once.
                Matrix::Wmma { copies: true } if S::INDEX == 1 && size <= 2 => {
                    by_rows.swizzled(Swizzle::for_lines(Target::CURRENT, k * size).flip(3, gcd(k * size, 128) / 2))
                }
                _ => by_rows,
            }
        } else if reads_transpose::<S>() {
            let by_columns = LdsLayout::new(rows, k, Axis::Row);
            // gfx950 reads 32 bytes from each of lines 0 to 3 and 8 to 11 at once.
            match gcd(rows, 128) {
                _ if !matches!(Target::CURRENT.facts().block_read, Some(BlockRead::Transposing)) => by_columns,
                128 => by_columns.swizzled(Swizzle::NONE.flip(0, 32).flip(1, 64).flip(3, 128)),
                64 => by_columns.swizzled(Swizzle::NONE.flip(1, 32).flip(3, 64)),
                _ => by_columns,
            }
        } else {
            // Neighbouring lanes store rows that are a run apart, which the default swizzle does not tell apart.
            let mut swizzle = Swizzle::for_lines(Target::CURRENT, k * size);
            if (k * size).is_multiple_of(128) {
                swizzle = match size {
                    1 => swizzle.flip(4, 32).flip(5, 64),
                    2 => swizzle.flip(3, 16).flip(4, 32).flip(5, 64),
                    _ => swizzle.flip(3, 32).flip(4, 64),
                };
            }
            LdsLayout::new(rows, k, Axis::Col).swizzled(swizzle)
        }
    };
}

/// An LDS tile that holds one step of a side.
pub type Stage<S, State = Writable> = Lds<<S as Side>::Element, Staged<S>, State>;

/// A side as an operand of the matrix instructions: all its rows, over the least K that runs them at full speed.
pub struct Slice<S>(PhantomData<S>);

/// A side as an operand of the matrix instructions: half its rows, over a whole step.
pub struct Half<S>(PhantomData<S>);

pub(super) const fn operand<S: Side>(parts: u32, k: u32) -> Map {
    let ([m, n, _], [down, across]) = (S::TILING.tile, S::TILING.waves);
    let plan = MmaPlan::new(S::Element::DTYPE).waves(down, across).with_whole_a();
    if S::INDEX == 0 { plan.tile(m / parts, n).a(k) } else { plan.tile(m, n / parts).b(k) }
}

impl<S: Side> Distribution for Slice<S> {
    const MAP: Map = {
        let (k, depth) = (S::TILING.tile[2], MmaPlan::new(S::Element::DTYPE).depth());
        assert!(k.is_multiple_of(depth), "a tile's K must be a multiple of 64 bytes");
        // gfx950's fp8 instruction is twice as deep as its others.
        let facts = Target::CURRENT.facts();
        let deep = matches!(facts.product(S::Element::DTYPE), Some(Product { bytes: 32, .. })) && !facts.has_wmma();
        operand::<S>(1, if deep && k.is_multiple_of(2 * depth) { 2 * depth } else { depth })
    };
}

impl<S: Side> Distribution for Half<S> {
    const MAP: Map = operand::<S>(2, S::TILING.tile[2]);
}

/// A side as an operand of the matrix instructions: all of a step.
#[doc(hidden)]
pub struct Whole<S>(PhantomData<S>);

impl<S: Side> Distribution for Whole<S> {
    const MAP: Map = operand::<S>(1, S::TILING.tile[2]);
}

/// Where the registers of the operand `D` lie in a side as it is stored.
struct Stored<S, D>(PhantomData<(S, D)>);

impl<S: Side, D: Distribution> Distribution for Stored<S, D> {
    const MAP: Map = {
        use {Axis::*, Owner::*};
        if S::TILING.folded(S::INDEX) == 1 {
            D::MAP
        } else {
            assert!(matches!(Target::CURRENT.facts().matrix, Matrix::Mfma), "only MFMA takes a prepared B");
            let (run, [down, across]) = (16 / size_of::<S::Element>() as u32, S::TILING.waves);
            let strip = Map::ONE.then(Reg, Col, run).then(Lane, Col, 64).then(Reg, Col, D::MAP.cols() / (4 * run));
            strip.then(Wave, Row, across).then(Wave, Replica, down).then(Reg, Row, D::MAP.rows() / (16 * across))
        }
    };
}

/// Reads from a stage the operand that starts at `[row, k]`, whether or not the side is prepared.
#[inline]
pub(super) fn read<S: Side, D: Distribution>(stage: &Stage<S, Readable>, [row, k]: [u32; 2]) -> Tile<S::Element, D> {
    let folded = const { S::TILING.folded(S::INDEX) };
    stage.load::<Stored<S, D>>([row / folded, k * folded]).relabelled()
}

/// The distribution of the sums of a tile of C.
pub struct Acc<G>(PhantomData<G>);

impl<G: Gemm> Distribution for Acc<G> {
    const MAP: Map = {
        let ([m, n, _], [down, across]) = (G::TILING.tile, G::TILING.waves);
        MmaPlan::new(G::A::DTYPE).waves(down, across).tile(m, n).c()
    };
}

/// The sums of a tile of C.
pub type Accumulator<G> = Tile<<<G as Gemm>::A as Operand>::Acc, Acc<G>>;
