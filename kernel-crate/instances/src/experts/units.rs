//! Sorted slots in Composable Kernel's form, where each expert has whole units of entries.

use wavetile_kernel::arch::loops::rolled;
use wavetile_kernel::gemm::grouped::Choices;
use wavetile_kernel::launch::Argument;
use wavetile_kernel::prelude::*;

/// An entry has its token below this bit, and its slot from there up.
pub const SLOT_SHIFT: u32 = 24;

distribution! {
    Lanes: [1, WAVE_SIZE] = Map::coalesced(1, WAVE_SIZE, 1, 1);
}

/// Each view is one row.
#[derive(Argument, Debug)]
pub struct Units<'a> {
    /// The entries of a unit.
    pub length: u32,
    pub entries: ViewMut<'a, u32>,
    pub weights: ViewMut<'a, f32>,
    /// That of each unit.
    pub experts: ViewMut<'a, u32>,
    /// The entries that were written, and the tokens that count.
    pub counts: ViewMut<'a, u32>,
}

/// From the `ends` and the `order` of [`sort_slots`](super::sort_slots). The grid's y is the expert, and its x shares out
/// that one's entries. Padding names the token and the slot after the last.
#[kernel(waves = 1, overlap)]
pub fn pad_slots(
    wg: Workgroup,
    choices: Choices,
    weights: View<f32>,
    ends: View<u32>,
    order: View<u32>,
    mut units: Units,
) {
    let ([share, expert, _], [all_tokens, k], unit) = (wg.id(), weights.shape(), units.length.max(1));
    let tokens = choices.tokens.get([0, 0]).map_or(all_tokens, |count| (count.max(0) as u32).min(all_tokens));
    let start_of = |expert: u32| ends.get([0, expert.wrapping_sub(1)]).unwrap_or(0);
    let length_of = |expert: u32| start_of(expert + 1).saturating_sub(start_of(expert));
    let own = rolled(expert.div_ceil(WAVE_SIZE), 0, |sum, turn| {
        let other = turn * WAVE_SIZE + wg.lane();
        sum + if other < expert { length_of(other).div_ceil(unit) } else { 0 }
    });
    let before = Tile::<u32, Lanes>::splat(own).reduce(u32::wrapping_add);
    let (start, length, padded) = (start_of(expert), length_of(expert), length_of(expert).div_ceil(unit) * unit);
    rolled(padded.div_ceil(wg.count()[0] * WAVE_SIZE), (), |(), turn| {
        let within = (turn * wg.count()[0] + share) * WAVE_SIZE + wg.lane();
        let slot = order.get([0, start + within]).unwrap_or(0);
        let at @ [token, slot] = if within < length { [slot / k.max(1), slot % k.max(1)] } else { [tokens, k] };
        if within < padded {
            units.entries.set([0, before * unit + within], token | slot << SLOT_SHIFT);
            units.weights.set([0, before * unit + within], weights.get(at).unwrap_or(0.0));
            if within.is_multiple_of(unit) {
                units.experts.set([0, before + within / unit], expert);
            }
        }
    });
    if (expert + 1 == wg.count()[1]) & (share == 0) {
        units.counts.set([0, wg.lane()], if wg.lane() == 0 { before * unit + padded } else { tokens });
    }
}
