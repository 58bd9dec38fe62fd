//! Choosing each token's experts, with a wave for a token.
//!
//! Each expert has a key, which orders as its score does and then as its number does not. A wave finds the largest key
//! under the last one, again and again, so that any number of experts needs no marks.

use super::{float_at, floats_at};
use wavetile_kernel::arch::loops::rolled;
use wavetile_kernel::launch::Argument;
use wavetile_kernel::prelude::*;
use wavetile_kernel::tile::AnyBatch;

/// The tokens of a workgroup.
pub const ROUTED: u32 = 4;
/// Each group has a lane, on any chip.
pub const MOST_GROUPS: u32 = 32;
/// The experts of a stretch. The keys of the first stretch stay in registers.
const STRETCH: u32 = 256;

distribution! {
    Stretch: [1, STRETCH] = Map::coalesced(1, STRETCH, 1, 1);
    Lanes: [1, WAVE_SIZE] = Map::coalesced(1, WAVE_SIZE, 1, 1);
}

#[derive(Argument, Clone, Copy, Debug)]
pub struct Scoring<'a> {
    /// If not, a score is the softmax over all experts.
    pub is_sigmoid: bool,
    pub renormalizes: bool,
    pub scale: f32,
    /// One row, which is added to the scores only to choose by them. It may be empty.
    pub bias: View<'a, f32>,
    /// The experts are in that many groups, and are chosen from the `kept` best.
    pub groups: u32,
    pub kept: u32,
}

/// It is over 0 and under `u64::MAX`. Both zeros have the same, and NaN has the largest.
#[inline]
fn key(value: f32, expert: u32) -> u64 {
    let bits = if value.is_nan() { i32::MAX - 1 } else { (value + 0.0).to_bits() as i32 };
    u64::from((bits ^ (bits >> 31 | i32::MIN)) as u32) << 32 | u64::from(!expert)
}

#[inline]
fn value_of(key: u64) -> f32 {
    let bits = (key >> 32) as i32;
    f32::from_bits((bits ^ (!bits >> 31 | i32::MIN)) as u32)
}

/// Writes each token's `ids`, best first, and their `weights`. The logits are f16, bf16 or f32.
#[kernel(waves = ROUTED, overlap)]
pub fn route_tokens(
    wg: Workgroup,
    logits: AnyBatch,
    scoring: Scoring,
    mut weights: ViewMut<f32>,
    mut ids: ViewMut<i32>,
) {
    let (token, experts, k) = (wg.index() * ROUTED + wg.wave(), logits.geometry().cols, ids.cols());
    let (stretches, has_bias) = (experts.div_ceil(STRETCH), scoring.bias.cols() > 0);
    let numbers = |stretch: u32| Tile::<u32, Stretch>::from_fn(|[_, col]| stretch * STRETCH + col);
    let load = |stretch: u32| {
        let numbers = numbers(stretch);
        numbers.lt(experts).select(floats_at(logits, &numbers.map(|it| (token, it))), f32::NEG_INFINITY)
    };
    let (mut most, mut total) = (0.0, 1.0);
    if !scoring.is_sigmoid {
        most = rolled(stretches, f32::NEG_INFINITY, |most, stretch| most.max(load(stretch).reduce(f32::max)));
        total = rolled(stretches, 0.0, |sum, stretch| sum + (load(stretch) - most).map(math::exp).reduce(|a, b| a + b));
    }
    let score = |logit: f32| if scoring.is_sigmoid { math::sigmoid(logit) } else { math::exp(logit - most) / total };
    // Logits tell apart what their rounded scores do not.
    let keys = |stretch: u32| {
        let (mut values, numbers) = (load(stretch), numbers(stretch));
        if has_bias {
            values = values.map(score) + scoring.bias.elements_at(&numbers.map(|it| (0, it))).load();
        }
        values.zip(&numbers, |value, expert| if expert < experts { key(value, expert) } else { 0 })
    };
    let (first, in_a_group) = (keys(0), (experts / scoring.groups.max(1)).max(1));
    let groups_of = |stretch: u32| numbers(stretch).map(|expert| 1u32.wrapping_shl(expert / in_a_group));
    let first_groups = groups_of(0);
    let best_under = |last: u64, wanted: u32| {
        let best = |keys: Tile<u64, Stretch>, groups: Tile<u32, Stretch>| {
            keys.zip(&groups, |key, group| if (key < last) & (group & wanted != 0) { key } else { 0 })
        };
        let later = |all: Tile<u64, Stretch>, before: u32| all.max(best(keys(before + 1), groups_of(before + 1)));
        rolled(stretches.saturating_sub(1), best(first, first_groups), later).reduce(u64::max)
    };

    let mut wanted = u32::MAX;
    if scoring.kept < scoring.groups {
        // A group is worth its best two with a bias, as in DeepSeek-V3, and else its best.
        let own = rolled(scoring.groups, 0, |own, group| {
            let (mut last, mut worth) = (u64::MAX, 0.0);
            rolled((1 + u32::from(has_bias)).min(in_a_group), (), |(), _| {
                last = best_under(last, 1 << group);
                worth += value_of(last);
            });
            if wg.lane() == group { key(worth, group) } else { own }
        });
        let better = rolled(scoring.groups, 0, |count, group| count + u32::from(wg.shuffle(own, group) > own));
        wanted = wg.ballot(better < scoring.kept) as u32;
    }

    // Each lane writes the ids that it reads back.
    rolled(k, u64::MAX, |last, slot| {
        let best = best_under(last, wanted);
        if wg.lane() == slot % WAVE_SIZE {
            ids.set([token, slot], !(best as u32) as i32);
        }
        best
    });
    let own = |turn: u32| [token, turn * WAVE_SIZE + wg.lane()];
    let chosen = |turn: u32| ids.as_view().get(own(turn)).map_or(0.0, |id| score(float_at(logits, [token, id as u32])));
    let (turns, mut sum) = (k.div_ceil(WAVE_SIZE), 1.0);
    if scoring.renormalizes {
        let lanes = Tile::<f32, Lanes>::splat(rolled(turns, 0.0, |sum, turn| sum + chosen(turn)));
        sum = lanes.reduce(|a, b| a + b) + 1e-20;
    }
    rolled(turns, (), |(), turn| weights.set(own(turn), chosen(turn) / sum * scoring.scale));
}
