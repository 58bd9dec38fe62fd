//! From sorted rows back to tokens, and from tokens to sorted rows where a product cannot gather them.

use super::float_at;
use wavetile_kernel::arch::loops::rolled;
use wavetile_kernel::gemm::grouped::{Choices, NO_EXPERT, narrow, widen};
use wavetile_kernel::layout::Interleaved;
use wavetile_kernel::prelude::*;
use wavetile_kernel::tile::{AnyBatch, AnyBatchMut};

/// The columns of a row that a wave takes.
pub const fn combined(target: Target) -> u32 {
    8 * target.wave_size()
}

const COMBINED: u32 = combined(Target::CURRENT);
pub const COMBINING_WAVES: u32 = 4;
/// The rows whose loads are in flight together, and likewise of the bias, whose elements take a register each.
const TOGETHER: u32 = 8;
const BIASES_TOGETHER: u32 = 4;

distribution! {
    Pairs: [1, COMBINED / 2] = Map::coalesced(1, COMBINED / 2, 4, 1);
}

type Stretch = Interleaved<Pairs, 2>;

#[inline]
fn halves(pairs: Tile<u32, Pairs>) -> Tile<u16, Stretch> {
    pairs.unpack::<2>().map(|half| half as u16)
}

/// This wave's row of a matrix of that many `cols`, and its first column.
#[inline]
fn place(wg: &Workgroup, cols: u32) -> [u32; 2] {
    let (number, across) = (wg.index() * COMBINING_WAVES + wg.wave(), cols.div_ceil(COMBINED).max(1));
    [number / across, number % across * COMBINED]
}

/// Adds up each token's `rows`, and its experts' rows of `bias`, by their `weights`, in f32 and in a fixed order. Then it
/// adds the token's row of `shared`. Those and the `rows` come as pairs of elements. With no `places`, a slot's number is
/// its row.
#[kernel(waves = COMBINING_WAVES, overlap)]
#[allow(clippy::too_many_arguments, reason = "each is an operand")]
pub fn combine_slots(
    wg: Workgroup,
    choices: Choices,
    weights: AnyBatch,
    places: View<u32>,
    #[aligned] rows: View<u32>,
    #[aligned] shared: View<u32>,
    bias: View<u16>,
    y: AnyBatchMut,
) {
    let (at @ [token, col], k, is_bf16) = (place(&wg, y.geometry().cols), weights.geometry().cols, y.is(DType::Bf16));
    let row_of = |matrix: View<u32>, row: u32| matrix.rows_at::<Pairs>(&Tile::splat(row), col / 2).load();
    let (mut sums, of_shared) = (Tile::<f32, Stretch>::zero(), row_of(shared, token));
    rolled(k.div_ceil(TOGETHER), (), |(), batch| {
        let own @ [_, slot] = [token, batch * TOGETHER + wg.lane() % TOGETHER];
        // The rows need no ids, so both are on their way together.
        let (row, mut loaded) = (places.get(own).unwrap_or(slot), [Tile::zero(); TOGETHER as usize]);
        unroll(TOGETHER, |lane| loaded[lane as usize] = row_of(rows, wg.shuffle(row, lane)));
        let (expert, weight) = (choices.expert(own), float_at(weights, own));
        let counted = wg.ballot(expert != NO_EXPERT);
        let mut add = |lane: u32, bits: Tile<u16, Stretch>| {
            // A slot that is skipped may have any weight and any row.
            if counted >> lane & 1 == 1 {
                sums += widen(bits, is_bf16) * wg.shuffle(weight, lane);
            }
        };
        unroll(TOGETHER, |lane| add(lane, halves(loaded[lane as usize])));
        let turns = (k - batch * TOGETHER).min(TOGETHER).div_ceil(BIASES_TOGETHER);
        rolled(if bias.rows() > 0 { turns } else { 0 }, (), |(), turn| {
            let (first, mut loaded) = (turn * BIASES_TOGETHER, [Tile::zero(); BIASES_TOGETHER as usize]);
            unroll(BIASES_TOGETHER, |next| {
                loaded[next as usize] =
                    bias.rows_at::<Stretch>(&Tile::splat(wg.shuffle(expert, first + next)), col).load()
            });
            unroll(BIASES_TOGETHER, |next| add(first + next, loaded[next as usize]));
        });
    });
    y.bits().matrix(0).window(at).store(&narrow(sums + widen(halves(of_shared), is_bf16), is_bf16));
}

/// Makes a row of `to` for each slot in `order`, or for each slot if that is empty. It has those columns of the row of
/// `from` that the slot's expert lists. That row is the slot's token if `from_tokens`, and else has `to`'s number.
#[kernel(waves = COMBINING_WAVES, overlap)]
pub fn gather_columns(
    wg: Workgroup,
    choices: Choices,
    order: View<u32>,
    from: View<u16>,
    from_tokens: bool,
    columns: View<u32>,
    mut to: ViewMut<u16>,
) {
    let (at @ [row, col], k) = (place(&wg, to.cols()), choices.ids.geometry().cols.max(1));
    let slot = order.get([0, row]).unwrap_or(row);
    let expert = if columns.rows() == 1 { 0 } else { choices.expert([slot / k, slot % k]) };
    let columns = columns.window::<Stretch>([expert, col]).load_or(u32::MAX);
    to.window(at).store(&from.elements_at(&columns.map(|col| (if from_tokens { slot / k } else { row }, col))).load());
}
