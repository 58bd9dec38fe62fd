//! 4-bit weights that each wave widens in its registers, and multiplies from there.
//!
//! They lie in units of 128 rows by 128 of K. Each wave's 16 rows have 1,024 bytes of one, and each lane 16 of each half
//! of those: for two blocks of 32, a word of its upper row and one of its lower. A word has the four pairs that the
//! lane gives the instructions. The parameters follow, by wave, by the eight upper rows, and by group, upper and lower.

use super::products::Instruction;
use super::{Consumer, LINE_BYTES, Ring, Stage, Staging, Sums, lane};
use crate::arch::{self, hopper as ptx, loops::unroll, math::fma};
use crate::gemm::quantized::{BLOCK, Format, Int4};
use crate::tile::Tile;
use crate::{DType, Element};

/// The rows of a unit, and its K.
pub const UNIT: u32 = 128;
const CODE_BYTES: u32 = UNIT * UNIT / 2;

/// The lines of a unit whose parameters are each for a `group` of K.
pub const fn unit_lines(group: u32) -> u32 {
    (CODE_BYTES + 4 * UNIT * (UNIT / group)) / LINE_BYTES
}

/// What a unit's words mean.
pub trait Packing {
    /// The K that a row's word of parameters is for: 32 or 128.
    const GROUP: u32;
    /// Whether pairs have their group's scale in them. Then only each row has a factor, which the sums get at the end.
    const FOLDS: bool;

    /// The pairs of the word for block number `block` of a unit.
    fn pairs<T: Element>(word: u32, parameter: u32, block: u32) -> [u32; 4];

    /// What multiplies a group's sums, unless it folds.
    fn scale(parameter: u32) -> f32;
}

/// [`Int4`] in groups of this size.
pub struct GroupedInt4<const GROUP: u32>;

impl<const GROUP: u32> Packing for GroupedInt4<GROUP> {
    const GROUP: u32 = GROUP;
    const FOLDS: bool = false;

    #[inline]
    fn pairs<T: Element>(word: u32, parameter: u32, _: u32) -> [u32; 4] {
        Int4::pairs::<T>(word, parameter)
    }

    #[inline]
    fn scale(parameter: u32) -> f32 {
        Int4::scale(parameter)
    }
}

/// MXFP4 whose scales lie within [`MOST_BELOW`](Self::MOST_BELOW) powers of two under their row's factor. A parameter has
/// a byte for each block: that limit, less the powers by which the block is under.
pub struct FoldedFp4;

impl FoldedFp4 {
    /// Past this, f16 would round a value.
    pub const MOST_BELOW: u32 = 23;
    /// The bits of each half of a word that hold each pair's mantissa, exponent and sign. Few shifts then move them to
    /// where a float has those.
    pub const BITS: [[u32; 4]; 4] = [[6, 7, 8, 15], [3, 4, 5, 12], [0, 1, 2, 9], [10, 11, 13, 14]];
}

impl Packing for FoldedFp4 {
    const GROUP: u32 = UNIT;
    const FOLDS: bool = true;

    #[inline]
    fn pairs<T: Element>(word: u32, parameter: u32, block: u32) -> [u32; 4] {
        let is_f16 = const { T::DTYPE.is(DType::F16) };
        // With its exponent in a float's lowest bits of one, a code is worth its value over 2^14, or 2^126.
        let (low, top) = if is_f16 { (9, 29) } else { (6, 253) };
        let powers = parameter >> (8 * block) & 0xff;
        let factor = (powers + top - Self::MOST_BELOW) * (0x0001_0001 << (low + 1));
        let moved = |from: u32, to: u32, bits: u32| {
            (if to >= from { word << (to - from) } else { word >> (from - to) }) & ((bits << to) * 0x0001_0001)
        };
        Self::BITS.map(|[mantissa, _, high, sign]| {
            let magnitudes = match high - mantissa {
                2 => moved(mantissa, low, 7),
                _ => moved(mantissa, low, 3) | moved(high, low + 2, 1),
            };
            let pair = moved(sign, 15, 1) | magnitudes;
            if is_f16 { ptx::multiply_f16_pairs(pair, factor) } else { ptx::multiply_bf16_pairs(pair, factor) }
        })
    }

    #[inline]
    fn scale(_: u32) -> f32 {
        1.0
    }
}

impl<S: Staging> Consumer<S> {
    /// `N` words of a stage's A, from this byte of it.
    #[inline]
    fn words<const N: usize>(&self, stage: &Stage<S>, byte: u32) -> [u32; N] {
        let (mut chunk, swizzled) = (arch::zero_chunk(), byte ^ (byte / LINE_BYTES % 8 * 16));
        let from = arch::lds(self.ring.offset + stage.number * Ring::<S>::STAGE_BYTES + swizzled);
        // SAFETY: callers read aligned words of the stage's units, and a chunk has four.
        unsafe {
            arch::copy(from, (&raw mut chunk).cast(), 4 * N as u32);
            (&raw const chunk).cast::<[u32; N]>().read()
        }
    }

    /// Adds to `total` the products of a stage, but for the last `LESS` columns, and releases it.
    #[inline]
    pub(crate) fn add_packed<P: Packing, const LESS: u32>(&self, stage: Stage<S>, total: &mut Tile<f32, Sums<S>>) {
        let (units, blocks_in_a_group) = (Ring::<S>::DEPTH / UNIT, P::GROUP / BLOCK);
        let (mut fresh, mut held) = (*total, Some(stage));
        unroll(units, |unit| {
            let Some(stage) = &held else { return };
            let (start, activations) = (unit * unit_lines(P::GROUP) * LINE_BYTES, stage.addresses[1]);
            let codes = [0, 512].map(|half| self.words::<4>(stage, start + 1024 * self.wave + half + 16 * lane()));
            let mut parameters = [[0; 2]; 4];
            unroll(UNIT / P::GROUP, |group| {
                let number = (8 * self.wave + lane() / 4) * (UNIT / P::GROUP) + group;
                parameters[group as usize] = self.words(stage, start + CODE_BYTES + 8 * number);
            });
            unroll(UNIT / BLOCK, |block| {
                let (words, parameters) = (codes[block as usize / 2], parameters[(block / blocks_in_a_group) as usize]);
                let [upper, lower] =
                    [0, 1].map(|row| P::pairs::<S::A>(words[block as usize % 2 * 2 + row], parameters[row], block));
                // Each block's products run while the next is widened.
                if block == 0 {
                    self.wait_for_turn();
                }
                ptx::open_products();
                unroll(2, |half| {
                    let (pair, k) = (2 * half as usize, 2 * (unit * UNIT + block * BLOCK + 16 * half));
                    let a = [upper[pair], lower[pair], upper[pair + 1], lower[pair + 1]];
                    let b = ptx::describe_operand(
                        activations,
                        16,
                        k / LINE_BYTES * S::ROWS[1] * LINE_BYTES + k % LINE_BYTES,
                    );
                    let sums = fresh.address_mut(0).cast();
                    // SAFETY: the tile has the instruction's registers, which are read only after the wait below.
                    unsafe {
                        match P::FOLDS || block % blocks_in_a_group + half > 0 {
                            true => ptx::wgmma_from_registers::<Instruction<S, LESS>, true>(sums, a, b),
                            false => ptx::wgmma_from_registers::<Instruction<S, LESS>, false>(sums, a, b),
                        }
                    }
                });
                ptx::close_products();
                if (block + 1) % blocks_in_a_group > 0 {
                    // Two workgroups share a CU's registers, which then hold two blocks.
                    if S::ROWS[1] == 16 && block > 0 {
                        ptx::wait_for_products::<1>();
                    }
                    return;
                }
                self.pass_turn();
                ptx::wait_for_products::<0>();
                if let Some(stage) = held.take_if(|_| unit + 1 == units && block + 1 == UNIT / BLOCK) {
                    self.release(stage);
                }
                unroll(S::ROWS[1].saturating_sub(LESS) / 2, |reg| {
                    fresh.set(reg, ptx::settled(fresh.get(reg)));
                    let scale = P::scale(parameters[reg as usize / 2 % 2]);
                    total.set(reg, if P::FOLDS { fresh.get(reg) } else { fma(fresh.get(reg), scale, total.get(reg)) });
                });
            });
        });
    }
}
