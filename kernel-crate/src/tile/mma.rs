//! Matrix products of register tiles.

use super::lds::IsReadable;
use super::{Lds, Tile};
use crate::arch::{self, BLOCK_REGS, loops::unroll};
use crate::chip::Matrix;
use crate::layout::{Arrangement, Axis, Distribution, Map, Message, MmaPlan, MmaRepeats, Owner, expect_eq};
use crate::{DType, Element, Target};
use core::marker::PhantomData;
use core::ops::Range;

/// An element type that matrix instructions multiply.
pub trait Operand: Element {
    /// What its products are summed in.
    type Acc: Element;
}

/// Whether `target` has an instruction that multiplies `a` by `b`.
pub const fn has_mma(target: Target, a: DType, b: DType) -> bool {
    let chip = target.facts();
    (a.is(b) || a.is_fp8() && b.is_fp8()) && chip.product(a).is_some() && chip.product(b).is_some()
}

/// Stops the build unless the chip multiplies these types, and one plan gives the maps of A, B and the accumulator.
#[track_caller]
pub(super) const fn prove(a_type: DType, b_type: DType, a: &Map, b: &Map, c: &Map) -> MmaRepeats {
    if !has_mma(Target::CURRENT, a_type, b_type) {
        let chip = Message::new(Target::CURRENT.name()).text(" has no instruction that multiplies ");
        chip.text(a_type.name()).text(" by ").text(b_type.name()).fail()
    }
    MmaRepeats::of(a_type, a, b, c)
}

#[track_caller]
const fn expect_whole(a_rows: u32, b_rows: u32, c: &Map) {
    expect_eq("mma: rows of A", a_rows, c.rows());
    expect_eq("mma: rows of B, which is N x K", b_rows, c.cols());
}

/// The plan that an A and its accumulator come from.
const fn plan_of(dtype: DType, a: &Map, c: &Map) -> MmaPlan {
    let waves = MmaPlan::new(dtype).waves(c.along(Owner::Wave, Axis::Row), c.along(Owner::Wave, Axis::Col));
    let plan = waves.tile(c.rows(), c.cols());
    if dtype.size() == 2 && !a.starts_with(&plan.a(a.cols())) { plan.chained() } else { plan }
}

/// The thinnest slice along K of the B that goes with an A in `DA` and an accumulator in `D`.
struct SliceOfB<A, DA, D>(PhantomData<(A, DA, D)>);

impl<A: Element, DA: Distribution, D: Distribution> Distribution for SliceOfB<A, DA, D> {
    const MAP: Map = {
        let plan = plan_of(A::DTYPE, &DA::MAP, &D::MAP);
        plan.b(plan.depth())
    };
}

impl<T: Element, D: Distribution> Tile<T, D> {
    /// Adds `a` (M x K) times the transpose of `b` (N x K). One [`MmaPlan`] must give all three distributions, and
    /// the whole wave must make the call.
    ///
    /// ```
    /// # use wavetile_kernel::prelude::*;
    /// const PLAN: MmaPlan = MmaPlan::new(DType::F16).tile(32, 16);
    /// distribution! {
    ///     A: [32, 64] = PLAN.a(64);
    ///     B: [16, 64] = PLAN.b(64);
    ///     C: [32, 16] = PLAN.c();
    /// }
    ///
    /// #[kernel(waves = 1)]
    /// pub fn product(_: Workgroup, a: View<f16>, b: View<f16>, mut c: ViewMut<f32>) {
    ///     let mut sums = Tile::<f32, C>::zero();
    ///     sums.mma(&a.window::<A>([0, 0]).load(), &b.transposed().window::<B>([0, 0]).load());
    ///     c.window([0, 0]).store(&sums);
    /// }
    /// ```
    #[inline]
    pub fn mma<A: Operand<Acc = T>, B: Operand<Acc = T>, DA: Distribution, DB: Distribution>(
        &mut self,
        a: &Tile<A, DA>,
        b: &Tile<B, DB>,
    ) {
        let blocks = const {
            expect_whole(DA::MAP.rows(), DB::MAP.rows(), &D::MAP);
            prove(A::DTYPE, B::DTYPE, &DA::MAP, &DB::MAP, &D::MAP)
        };
        // SAFETY: proved above.
        unsafe { self.multiply(blocks, [0, 0], a, 0, (b, 0..blocks.n)) }
    }

    /// As [`mma`](Self::mma), into one of the equal parts that the accumulator divides into. `part` counts parts down
    /// and across, and must fold to a constant.
    #[inline]
    pub fn mma_part<A: Operand<Acc = T>, B: Operand<Acc = T>, DA: Distribution, DB: Distribution>(
        &mut self,
        part: [u32; 2],
        a: &Tile<A, DA>,
        b: &Tile<B, DB>,
    ) {
        let blocks = const { prove(A::DTYPE, B::DTYPE, &DA::MAP, &DB::MAP, &D::MAP) };
        assert!(part[0] < blocks.whole[0] / blocks.m && part[1] < blocks.whole[1] / blocks.n);
        // SAFETY: proved above.
        unsafe { self.multiply(blocks, part, a, 0, (b, 0..blocks.n)) }
    }

    /// As [`mma`](Self::mma), with B (N x K) in LDS. It is read a slice of K at a time, in the distribution that suits
    /// `a`, so it takes few registers and needs no declaring.
    ///
    /// If the waves only split rows, `a` may be an earlier accumulator, cast to 16 bits:
    ///
    /// ```
    /// # use wavetile_kernel::prelude::*;
    /// const PLAN: MmaPlan = MmaPlan::new(DType::F16).waves(4, 1).tile(64, 64);
    /// distribution! {
    ///     A: [64, 64] = PLAN.a(64);
    ///     Sums: [64, 64] = PLAN.c();
    /// }
    /// type Weights = Lds<f16, RowMajor<64, 64>, Readable>;
    ///
    /// fn two_layers(x: &Tile<f16, A>, first: &Weights, second: &Weights) -> Tile<f32, Sums> {
    ///     let (mut hidden, mut y) = (Tile::<f32, Sums>::zero(), Tile::zero());
    ///     hidden.mma_lds(x, first);
    ///     y.mma_lds(&hidden.map(|sum| sum.max(0.0)).cast::<f16>(), second);
    ///     y
    /// }
    /// ```
    #[inline]
    pub fn mma_lds<A: Operand<Acc = T>, B: Operand<Acc = T>, DA: Distribution, L: Arrangement>(
        &mut self,
        a: &Tile<A, DA>,
        b: &Lds<B, L, impl IsReadable>,
    ) {
        let blocks = const {
            expect_whole(DA::MAP.rows(), L::LAYOUT.shape[0], &D::MAP);
            expect_eq("mma: K of B", L::LAYOUT.shape[1], DA::MAP.cols());
            let b = plan_of(A::DTYPE, &DA::MAP, &D::MAP).b(DA::MAP.cols());
            prove(A::DTYPE, B::DTYPE, &DA::MAP, &b, &D::MAP)
        };
        // On Radeon a whole slice would take a quarter of the registers. What a turn does not use is not read.
        let takes_turns = const { Target::CURRENT.facts().has_wmma() };
        let turns = if takes_turns { blocks.n.div_ceil(2) } else { 1 };
        unroll(blocks.k * turns, |index| {
            let (k, turn) = (index / turns, index % turns);
            let rows = turn * blocks.n / turns..(turn + 1) * blocks.n / turns;
            let slice = b.load::<SliceOfB<A, DA, D>>([0, k * const { MmaPlan::new(A::DTYPE).depth() }]);
            // SAFETY: proved above for the whole of B, of which this is block `k`.
            unsafe { self.multiply(blocks, [0, 0], a, k, (&slice, rows)) }
            if takes_turns {
                arch::schedule_fence();
            }
        });
    }

    /// Adds the product of those `rows` of blocks of `b`, and of as much of `a`'s K, from block number `first`.
    ///
    /// # Safety
    /// [`prove`] gave `blocks` for these tiles, or for a deeper B of the same plan. `part` is inside the accumulator,
    /// and those blocks are inside `a`.
    #[inline]
    unsafe fn multiply<A: Element, B: Element, DA: Distribution, DB: Distribution>(
        &mut self,
        blocks: MmaRepeats,
        part: [u32; 2],
        a: &Tile<A, DA>,
        first: u32,
        (b, rows): (&Tile<B, DB>, Range<u32>),
    ) {
        let [a_blocks, b_blocks] = const {
            let sums = A::DTYPE.facts().product.expect("matrix instructions multiply it").sums;
            expect_eq("mma: bits in a sum", DType::of::<T>().bits(), sums.bits());
            let depth = MmaPlan::new(DType::of::<B>()).depth();
            [DA::MAP.cols() / depth, DB::MAP.cols() / depth]
        };
        // Elements of a row of blocks that a lane holds.
        let (a_len, b_len) = (a_blocks * blocks.held[0], b_blocks * blocks.held[1]);
        let taken = const { taken::<A, DB>() };
        // K is outermost, so that no instruction waits for the result of the one before it.
        unroll(b_len / taken * blocks.m * blocks.n, |index| {
            let (k, i, j) = (index / (blocks.m * blocks.n) * taken, index / blocks.n % blocks.m, index % blocks.n);
            let (a, b) = (a.address(i * a_len + first * blocks.held[0] + blocks.in_a(k)), b.address(j * b_len + k));
            if rows.contains(&j) {
                // SAFETY: by the caller's contract the tiles hold these blocks in this order, and tiles are aligned.
                unsafe {
                    issue::<A, B>(blocks, [a, b], self.address_mut(blocks.number(part, [i, j]) * BLOCK_REGS), taken)
                }
            }
        });
    }
}

/// The elements that one instruction takes from each lane of a B in `DB`.
pub(super) const fn taken<T: Element, DB: Distribution>() -> u32 {
    let (plan, size) = (MmaPlan::new(DType::of::<T>()), size_of::<T>() as u32);
    arch::mma_bytes(T::DTYPE, plan.b(DB::MAP.cols()).count(Owner::Reg) * size) / size
}

/// One instruction.
///
/// # Safety
/// As [`arch::mma`], with `taken` elements of B, and those of A that `blocks` has for them.
#[inline]
pub(super) unsafe fn issue<A: Element, B: Element>(blocks: MmaRepeats, [a, b]: [*const u8; 2], c: *mut u8, taken: u32) {
    // SAFETY: the caller's contract.
    unsafe {
        if const { matches!(Target::CURRENT.facts().matrix, Matrix::Wmma { copies: true }) } && blocks.is_halved() {
            let whole = arch::with_other_half(a);
            return arch::mma::<A, B>(whole.as_ptr().cast(), b, c, size_of_val(&whole) as u32);
        }
        arch::mma::<A, B>(a, b, c, taken * size_of::<A>() as u32)
    }
}
