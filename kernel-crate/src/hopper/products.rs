//! Products that a warpgroup has started and not yet waited for.

use super::{LINE_BYTES, Ring, Stage, Staging};
use crate::arch::hopper::{self as ptx, Wgmma};
use crate::arch::loops::{rolled, unroll};
use crate::layout::{Distribution, Map, MmaPlan, gcd};
use crate::tile::{Operand, Tile, has_mma};
use crate::{DType, Element};
use core::marker::PhantomData;

/// An i8 as a [`Staging`] takes it. Its sums are the bits of an i32, in the place of an f32.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(transparent)]
pub struct Integer(i8);

// SAFETY: it is an i8.
unsafe impl bytemuck::Zeroable for Integer {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for Integer {}

impl Element for Integer {
    const DTYPE: DType = DType::I8;

    #[inline]
    fn to_f32(self) -> f32 {
        self.0.to_f32()
    }

    #[inline]
    fn from_f32(value: f32) -> Self {
        Self(i8::from_f32(value))
    }
}

impl Operand for Integer {
    type Acc = f32;
}

/// Whether the operands are [`Integer`]s.
pub(crate) const fn has_integers<S: Staging>() -> bool {
    S::A::DTYPE.is(DType::I8)
}

/// Adds two parts of a sum.
#[inline]
pub(crate) fn plus<S: Staging>(one: f32, other: f32) -> f32 {
    if const { has_integers::<S>() } {
        f32::from_bits(one.to_bits().wrapping_add(other.to_bits()))
    } else {
        one + other
    }
}

/// How one wave holds its 16 rows by `cols` of a warpgroup's sums.
pub const fn fragment(cols: u32) -> Map {
    MmaPlan::for_target(super::CHIP, DType::F16).tile(16, cols).c()
}

/// Stops the build unless `map` is a [`fragment`], and gives its registers.
pub(super) const fn fragment_regs(map: &Map) -> u32 {
    assert!(map.rows() == 16 && map.starts_with(&fragment(map.cols())), "the distribution is not a `fragment`");
    map.cols() / 2
}

/// A wave's 16 rows of the product of a stage's operands.
pub struct Sums<S>(PhantomData<S>);

impl<S: Staging> Distribution for Sums<S> {
    const MAP: Map = fragment(S::ROWS[1]);
}

/// The columns that a loop takes at once, where code for all of them would be too long.
pub(crate) const BLOCK_COLS: u32 = 32;

/// Those columns of the sums. The map depends on `S`, or an optimised build for a chip with waves of 64 would check it.
pub(crate) struct Columns<S>(PhantomData<S>);

impl<S: Staging> Distribution for Columns<S> {
    const MAP: Map = fragment(gcd(S::ROWS[1], BLOCK_COLS));
}

/// A wave's sums while the tensor cores still write them. All four waves of a warpgroup must make each call.
///
/// Keep whatever can panic out of its lifetime: `ptxas` answers a trap there with waits and spills.
pub struct Products<S>(Tile<f32, Sums<S>>);

/// The instruction for all but the last `LESS` columns of a stage.
pub(super) struct Instruction<S, const LESS: u32>(PhantomData<S>);

impl<S: Staging, const LESS: u32> Wgmma for Instruction<S, LESS> {
    type A = S::A;
    type B = S::B;
    const COLS: u32 = S::ROWS[1].saturating_sub(LESS);
    const TRANSPOSED: [bool; 2] = [!S::K_CONTIGUOUS[0], !S::K_CONTIGUOUS[1]];
}

impl<S: Staging> Products<S> {
    /// Starts multiplying the warpgroup's rows of the stage's A by its B.
    #[inline]
    pub fn start(stage: &Stage<S>) -> Self {
        Self::start_without::<0>(stage)
    }

    /// As [`start`](Self::start), adding to the sums.
    #[inline]
    pub fn add(&mut self, stage: &Stage<S>) {
        self.add_without::<0>(stage);
    }

    /// As [`start`](Self::start), without the last `LESS` columns. The calls that follow have the same `LESS`.
    #[inline]
    pub(crate) fn start_without<const LESS: u32>(stage: &Stage<S>) -> Self {
        // SAFETY: the first product overwrites every register that `finish_without` does not.
        let mut products = Self(unsafe { Tile::uninit() });
        products.issue::<false, LESS>(stage);
        products
    }

    #[inline]
    pub(crate) fn add_without<const LESS: u32>(&mut self, stage: &Stage<S>) {
        self.issue::<true, LESS>(stage);
    }

    #[inline]
    fn issue<const ADD: bool, const LESS: u32>(&mut self, stage: &Stage<S>) {
        // SAFETY: the tile has the instruction's registers, which only `finish` reads.
        unsafe { issue::<S, Instruction<S, LESS>, ADD>(&mut self.0, stage, 0) }
    }

    /// Waits for all but the latest `PENDING` stages' products, after which those stages can be released.
    #[inline]
    pub fn wait<const PENDING: u32>(&self) {
        ptx::wait_for_products::<PENDING>();
    }

    /// Waits for the sums, and calls `then` at once.
    #[inline]
    pub fn finish(self, then: impl FnOnce()) -> Tile<f32, Sums<S>> {
        self.finish_without::<0>(then)
    }

    #[inline]
    pub(crate) fn finish_without<const LESS: u32>(mut self, then: impl FnOnce()) -> Tile<f32, Sums<S>> {
        self.wait::<0>();
        unroll(LESS / 2, |reg| self.0.set(S::ROWS[1] / 2 - 1 - reg, 0.0));
        let sums = self.0.map(ptx::settled);
        then();
        sums
    }
}

/// Starts multiplying the warpgroup's rows of a stage's A by `W`'s columns of its B, from `first` on.
///
/// # Safety
/// Those are in the stage, and nothing reads `sums` until the products are waited for.
#[inline]
unsafe fn issue<S: Staging, W: Wgmma, const ADD: bool>(sums: &mut Tile<f32, Sums<S>>, stage: &Stage<S>, first: u32) {
    /// The bytes of K that one instruction takes.
    const SLICE: u32 = 32;
    const { assert!(has_mma(super::CHIP, DType::of::<S::A>(), DType::of::<S::B>())) };
    assert!(size_of::<S::A>() <= 2, "warpgroups multiply elements of at most 16 bits");
    let operand = |side: usize, slice: u32| {
        let (step, panel) = match S::K_CONTIGUOUS[side] {
            true => (SLICE, 16),
            false => (SLICE / size_of::<S::A>() as u32 * LINE_BYTES, Ring::<S>::DEPTH * LINE_BYTES),
        };
        ptx::describe_operand(stage.addresses[side], panel, side as u32 * first * LINE_BYTES + slice * step)
    };
    let sums = sums.address_mut(0).cast();
    ptx::open_products();
    // SAFETY: the caller's contract.
    unsafe {
        ptx::wgmma::<W, ADD>(sums, operand(0, 0), operand(1, 0));
        unroll(LINE_BYTES / SLICE - 1, |i| ptx::wgmma::<W, true>(sums, operand(0, i + 1), operand(1, i + 1)));
    }
    ptx::close_products();
}

/// The products of one step over a strip of a tile's columns, which leave registers for the sums of all. One strip after
/// another takes the same ones, which `ptxas` does not see to by itself. All four waves of a warpgroup must make each call.
pub(crate) struct Strip<S>(Tile<f32, Sums<S>>);

impl<S: Staging> Wgmma for Strip<S> {
    type A = S::A;
    type B = S::B;
    const COLS: u32 = 2 * Self::REGS;
    const TRANSPOSED: [bool; 2] = Instruction::<S, 0>::TRANSPOSED;
}

impl<S: Staging> Strip<S> {
    /// The strips of a tile.
    pub const COUNT: u32 = if S::ROWS[1] > 192 { 2 } else { 1 };
    /// A lane's products in each.
    pub const REGS: u32 = S::ROWS[1] / Self::COUNT / 2;

    #[inline]
    pub fn new() -> Self {
        // SAFETY: a product overwrites every register that is read.
        Self(unsafe { Tile::uninit() })
    }

    /// Starts multiplying strip number `strip`, once any before it is [`finished`](Self::finished).
    #[inline]
    pub fn start(&mut self, stage: &Stage<S>, strip: u32) {
        assert!(strip < Self::COUNT);
        // SAFETY: as asserted, and only `finished` reads them.
        unsafe { issue::<S, Self, false>(&mut self.0, stage, strip * Self::COLS) }
    }

    /// Waits for the products that were started, and gives each by its register.
    #[inline]
    pub fn finished(&self) -> impl Fn(u32) -> f32 {
        ptx::wait_for_products::<0>();
        |reg| ptx::settled(self.0.get(reg))
    }
}

/// Calls `update` on each `Part` of the columns of `sums`, with its first column, in a loop that keeps one copy of it.
/// Both distributions are [`fragment`]s.
#[inline]
pub fn update_columns<D: Distribution, Part: Distribution>(
    sums: &mut Tile<f32, D>,
    mut update: impl FnMut(u32, &mut Tile<f32, Part>),
) {
    let (regs, parts) = const { (fragment_regs(&Part::MAP), fragment_regs(&D::MAP) / fragment_regs(&Part::MAP)) };
    rolled(parts, (), |(), number| {
        // Told that `part == number`, the optimiser would index the registers by `number` and move them to memory.
        let (chosen, mut tile) = (ptx::pinned(1 << number), Tile::zero());
        unroll(parts, |part| {
            if chosen >> part & 1 == 1 {
                tile = Tile::from_regs(|reg| sums.get(part * regs + reg));
            }
        });
        update(number * 2 * regs, &mut tile);
        unroll(parts, |part| {
            if chosen >> part & 1 == 1 {
                unroll(regs, |reg| sums.set(part * regs + reg, tile.get(reg)));
            }
        });
    });
}
