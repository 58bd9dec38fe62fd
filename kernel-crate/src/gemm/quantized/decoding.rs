//! Compressed weights as a pipeline's source of B, and their groups as its scaling.

use super::{BLOCK, Format, Weights};
use crate::Target;
use crate::arch::loops::unroll;
use crate::gemm::input::Errand;
use crate::gemm::scaling::{Operands, Scaling};
use crate::gemm::{Acc, Accumulator, Gemm, Item, Scalable, SideA, SideB, Source, Stage, Strip, Unchanged};
use crate::layout::{Axis, Distribution, Map, Owner, Rows, Transposed, gcd};
use crate::tile::{Filling, Operand, Runs, Sweep, Table, Team, Tile, View};
use bytemuck::Zeroable;
use core::marker::PhantomData;

/// The most blocks in a step.
const BLOCKS: usize = 8;

/// A step's words of codes. Each lane has 16 bytes of one block.
struct Words<G, F>(PhantomData<(G, F)>);

impl<G: Gemm, F: Format> Distribution for Words<G, F> {
    const MAP: Map = {
        let (tiling, [_, n, k]) = (G::TILING, G::TILING.tile);
        assert!((F::BITS == 4 || F::BITS == 8) && size_of::<G::B>() == 2, "codes of 4 or 8 bits widen to 16");
        assert!(tiling.is_aligned && tiling.k_is_contiguous(0) && tiling.k_is_contiguous(1) && !tiling.is_prepared);
        assert!(k.is_multiple_of(BLOCK) && k <= BLOCK * BLOCKS as u32, "a step is 1 to 8 blocks of 32");
        let (words, waves) = (k * F::BITS / 32, tiling.wave_count());
        let run = Map::coalesced(n, words, 4, waves).run(Axis::Col, 4).len;
        // Widened, a lane's run takes several stores. Lanes go along a row only until they span the banks of LDS, and
        // then down the rows, whose swizzle puts them in the gaps.
        let stores = (run * 4).div_ceil(F::BITS);
        let across = gcd(Target::CURRENT.facts().bank_bytes / 16 / stores, words / run);
        let first = Map::ONE.then(Owner::Reg, Axis::Col, run).then(Owner::Lane, Axis::Col, across);
        first.then(Owner::Lane, Axis::Row, gcd(stores, n)).filling(n, words, waves)
    };
}

/// Their values.
struct Values<G, F>(PhantomData<(G, F)>);

impl<G: Gemm, F: Format> Distribution for Values<G, F> {
    const MAP: Map = Words::<G, F>::MAP.interleaved(32 / F::BITS);
}

pub(in crate::gemm) type Columns<G> = Rows<Transposed<Acc<G>>>;

/// The rows of the weights, and the range of K, that one tile multiplies.
struct Decoding<'a, G: Gemm, F: Format, Then> {
    codes: Sweep<'a, u32, Words<G, F>>,
    parameters: Table<'a, F::Parameter>,
    group_bits: u32,
    row: u32,
    /// Where the first two steps start. The first may be short.
    starts: [u32; 2],
    then: Then,
}

impl<G: Gemm, F: Format, Then> Decoding<'_, G, F, Then> {
    #[inline]
    fn start_after(&self, step: u32) -> u32 {
        self.starts[1] + step * G::TILING.tile[2]
    }

    /// The parameter of each run of words of the step that starts at `k`, in the run's first register.
    #[inline]
    fn zero_points(&self, k: u32) -> Tile<F::Parameter, Words<G, F>> {
        let places = Tile::<_, Words<G, F>>::from_fn(|[row, word]| {
            [self.row + row, (k + word * 32 / F::BITS) >> self.group_bits]
        });
        Tile::from_regs(|reg| match F::HAS_ZERO_POINTS && reg % 4 == 0 {
            true => self.parameters.gather(places.get(reg)),
            false => Zeroable::zeroed(),
        })
    }

    #[inline]
    fn scales(&self, k: u32) -> [Runs<F::Parameter, Columns<G>>; BLOCKS] {
        let mut blocks = [Runs::zero(); BLOCKS];
        unroll(G::TILING.tile[2] / BLOCK, |block| {
            // SAFETY: `multiply` checked the table, and a tile starts on a multiple of its columns.
            blocks[block as usize] =
                unsafe { self.parameters.runs([self.row, (k + block * BLOCK) >> self.group_bits]) };
        });
        blocks
    }
}

impl<G: Gemm, F: Format, Then: Errand> Source<SideB<G>> for Decoding<'_, G, F, Then> {
    type Fetched = (Tile<u32, Words<G, F>>, Tile<F::Parameter, Words<G, F>>);

    const LOADS: u32 = Sweep::<u32, Words<G, F>>::LOADS * (1 + F::HAS_ZERO_POINTS as u32);

    #[inline]
    fn fetch_first(&self) -> Self::Fetched {
        (self.codes.load_first(), self.zero_points(self.starts[0]))
    }

    #[inline]
    fn fetch_after(&self, step: u32) -> Self::Fetched {
        (self.codes.load_after(step), self.zero_points(self.start_after(step)))
    }

    /// Whatever the padding of a short step is worth, it meets zeros of A.
    #[inline]
    fn stage(&self, _: u32, (words, parameters): &Self::Fetched, lds: &mut Stage<SideB<G>>) {
        let (mut values, each) = (Tile::<G::B, Values<G, F>>::zero(), 16 / F::BITS);
        unroll(const { Words::<G, F>::MAP.count(Owner::Reg) }, |reg| {
            let pairs = F::pairs::<G::B>(words.get(reg), parameters.get(reg / 4 * 4));
            // SAFETY: these are two of the tile's 16-bit registers, and tiles are aligned.
            unroll(each, |pair| unsafe {
                values.address_mut(2 * (reg * each + pair)).cast::<u32>().write(pairs[pair as usize])
            });
        });
        lds.store(&values);
    }

    #[inline]
    fn fill_first(&self, _: Stage<SideB<G>>) -> Stage<SideB<G>, Filling> {
        panic!("codes are widened in registers, so they cannot go straight into LDS")
    }

    #[inline]
    fn fill_after(&self, _: u32, lds: Stage<SideB<G>>) -> Stage<SideB<G>, Filling> {
        self.fill_first(lds)
    }

    #[inline]
    fn started(&self) {
        self.then.run()
    }
}

impl<G: Gemm<A: Operand<Acc = f32>>, F: Format, Then> Scaling<G> for Decoding<'_, G, F, Then> {
    type Fetched = [Runs<F::Parameter, Columns<G>>; BLOCKS];
    type Scales = Self::Fetched;

    const LOADS: u32 =
        G::TILING.tile[2] / BLOCK * Columns::<G>::MAP.count(Owner::Reg) / Columns::<G>::MAP.run(Axis::Row, 4).len;
    const DEPTH: u32 = BLOCK;

    #[inline]
    fn fetch_first(&self) -> Self::Fetched {
        self.scales(self.starts[0])
    }

    #[inline]
    fn fetch_after(&self, step: u32) -> Self::Fetched {
        self.scales(self.start_after(step))
    }

    #[inline]
    fn arrived(fetched: &Self::Fetched) -> Self::Scales {
        *fetched
    }

    #[inline]
    fn add<DA: Distribution, DB: Distribution>(
        sums: &mut Accumulator<G>,
        part: [u32; 2],
        operands: Operands<'_, G, DA, DB>,
        (scales, block): (&Self::Scales, u32),
    ) {
        const { assert!(DA::MAP.cols() == BLOCK, "this pipeline multiplies more than a block of K at once") };
        sums.mma_scaled(part, operands, &scales[block as usize].worths(F::scale).transposed().broadcast());
    }
}

/// The sums of `item`. The pipeline runs the errand once its first loads have started.
#[inline]
pub(super) fn multiply<P: Scalable<Gemm: Gemm<A: Operand<Acc = f32>>>, F: Format>(
    team: &impl Team,
    lds: P::Lds,
    (a, weights): (View<'_, <P::Gemm as Gemm>::A>, Weights<'_, F::Parameter>),
    item: Item,
    then: impl Errand,
) -> (Accumulator<P::Gemm>, P::Lds) {
    let [m, _, k] = <P::Gemm as Gemm>::TILING.tile;
    let rows = Strip::new(a.part([item.origin[0], item.first_step * k], [m, item.steps * k]), Unchanged);
    multiply_by::<P, F>(team, lds, (&rows, a.cols()), weights, item, then)
}

/// As [`multiply`], with any source of the item's rows of an A that has `cols`.
#[inline]
pub(in crate::gemm) fn multiply_by<P: Scalable<Gemm: Gemm<A: Operand<Acc = f32>>>, F: Format>(
    team: &impl Team,
    lds: P::Lds,
    (a, cols): (&impl Source<SideA<P::Gemm>>, u32),
    weights: Weights<'_, F::Parameter>,
    Item { origin: [_, row], first_step, steps, .. }: Item,
    then: impl Errand,
) -> (Accumulator<P::Gemm>, P::Lds) {
    let ([_, n, k], in_a_word) = (<P::Gemm as Gemm>::TILING.tile, 32 / F::BITS);
    assert!(cols.is_multiple_of(BLOCK) & (cols / in_a_word == weights.codes.cols()));
    let (first, depth) = (first_step * k, steps * k);
    let codes = weights.codes.part([row, first / in_a_word], [n, depth / in_a_word]).sweep();
    let b = Decoding::<P::Gemm, F, _> {
        starts: [first, first + codes.width(0) * in_a_word],
        codes,
        parameters: Table::new(weights.parameters).with_runs::<Columns<P::Gemm>>(),
        group_bits: weights.group_bits % 32,
        row,
        then,
    };
    P::multiply_scaled(team, lds, steps, a, &b, &b)
}
