//! Sorting slots by their experts: a counting sort that keeps each expert's slots in order.
//!
//! The grid's x shares out the slots, and its y the experts. Each wave has a stretch of slots and a row of counters, and
//! so knows where its slots go once it has the counts of those before it. With one workgroup along x, [`sort_slots`]
//! needs no launch before it.

use wavetile_kernel::arch::loops::rolled;
use wavetile_kernel::gemm::grouped::{Choices, NO_EXPERT};
use wavetile_kernel::prelude::*;

const WAVES: u32 = 8;
/// The experts of a workgroup.
pub const SORTED_EXPERTS: u32 = 512;

distribution! {
    Row: [1, SORTED_EXPERTS] = Map::coalesced(1, SORTED_EXPERTS, SORTED_EXPERTS / WAVES / WAVE_SIZE, WAVES);
    All: [WAVES, SORTED_EXPERTS] = Map::coalesced(WAVES, SORTED_EXPERTS, 4, WAVES);
}

type Counters<State = Writable> = Lds<u32, RowMajor<WAVES, SORTED_EXPERTS>, State>;

/// Calls `visit` with each of this lane's slots, as its number, its place among the choices, and its expert. Unless
/// they must come `in_order`, the first turn touches all of the wave's stretch, and the others find it in the cache.
#[inline]
fn for_each_slot(wg: &Workgroup, choices: &Choices, in_order: bool, mut visit: impl FnMut(u32, [u32; 2], u32)) {
    let [tokens, k] = choices.ids.geometry().shape();
    let turns = (tokens * k).div_ceil(wg.count()[0] * WAVES * WAVE_SIZE);
    rolled(turns, (), |(), turn| {
        let within = if in_order { turn * WAVE_SIZE + wg.lane() } else { wg.lane() * turns + turn };
        let slot = (wg.id()[0] * WAVES + wg.wave()) * turns * WAVE_SIZE + within;
        let at = [slot / k.max(1), slot % k.max(1)];
        visit(slot, at, choices.expert(at))
    });
}

/// Counts each wave's slots, and gives the workgroup's count for each of its experts.
#[inline]
fn count(wg: &Workgroup, mut counters: Counters, choices: &Choices) -> (Counters<Readable>, Tile<u32, Row>) {
    counters.store(&Tile::<u32, All>::zero());
    wg.barrier(());
    let first = wg.id()[1] * SORTED_EXPERTS;
    for_each_slot(wg, choices, false, |_, _, expert| {
        _ = counters.slot([wg.wave(), expert.wrapping_sub(first)]).atomic_add(1)
    });
    let (counted, mut all) = (wg.barrier(counters), Tile::zero());
    unroll(WAVES, |wave| all += counted.load::<Row>([wave, 0]));
    (counted, all)
}

/// Fills `counts`, which has a row for each workgroup along x, and a column for each expert.
#[kernel(waves = WAVES, overlap)]
pub fn count_slots(wg: Workgroup, #[lds] counters: Counters, choices: Choices, mut counts: ViewMut<u32>) {
    counts.window([wg.id()[0], wg.id()[1] * SORTED_EXPERTS]).store(&count(&wg, counters, &choices).1);
}

/// Writes where each expert's rows `ends`, the slot of each row in `order`, and the row of each slot in `places`. Both
/// of those have -1 where there is none. `counts` are [`count_slots`]'s of the same grid, or empty if that is 1x1.
#[kernel(waves = WAVES, overlap)]
pub fn sort_slots(
    wg: Workgroup,
    #[lds] counters: Counters,
    choices: Choices,
    counts: View<u32>,
    mut ends: ViewMut<u32>,
    mut order: ViewMut<u32>,
    mut places: ViewMut<u32>,
) {
    let ([own, range, _], (counted, mut totals)) = (wg.id(), count(&wg, counters, &choices));
    let (first, mut before) = (range * SORTED_EXPERTS, Tile::<u32, Row>::zero());
    let (mut lower, mut all) = (0, totals.reduce(u32::wrapping_add));
    if counts.rows() > 0 {
        all = rolled(wg.count()[1], 0, |all, other| {
            let of = |group: u32| {
                counts.elements_at(&Tile::from_fn(|[_, col]| (group, other * SORTED_EXPERTS + col))).load()
            };
            let (mut sums, mut earlier) = (Tile::<u32, Row>::zero(), Tile::<u32, Row>::zero());
            rolled(counts.rows().div_ceil(WAVES), (), |(), batch| {
                unroll(WAVES, |within| {
                    let counts: Tile<u32, Row> = of(batch * WAVES + within);
                    sums += counts;
                    earlier += counts * u32::from(batch * WAVES + within < own);
                })
            });
            if other == range {
                (totals, before, lower) = (sums, earlier, all);
            }
            all + sums.reduce(u32::wrapping_add)
        });
    }
    let after = totals.scan_rows(u32::wrapping_add) + lower;
    if own == 0 {
        ends.window([0, first]).store(&after);
    }
    let mut starts = [after - totals + before; WAVES as usize];
    unroll(WAVES - 1, |wave| starts[wave as usize + 1] = starts[wave as usize] + counted.load::<Row>([wave, 0]));
    let mut next = wg.barrier(counted);
    unroll(WAVES, |wave| next.store_at([wave, 0], &starts[wave as usize]));
    wg.barrier(());

    let bits = choices.experts.min(SORTED_EXPERTS).next_power_of_two().ilog2();
    for_each_slot(&wg, &choices, true, |slot, at, expert| {
        let (counter, is_ours) = (expert.wrapping_sub(first), expert.wrapping_sub(first) < SORTED_EXPERTS);
        let alike = rolled(bits, wg.ballot(is_ours), |alike, bit| {
            let set = wg.ballot(counter >> bit & 1 == 1);
            alike & if counter >> bit & 1 == 1 { set } else { !set }
        });
        let rank = (alike & ((1 << wg.lane()) - 1)).count_ones();
        let start =
            if is_ours & (rank == 0) { next.slot([wg.wave(), counter]).atomic_add(alike.count_ones()) } else { 0 };
        let place = wg.shuffle(start, alike.trailing_zeros()) + rank;
        if is_ours {
            order.set([0, place], slot);
        }
        if is_ours | (expert == NO_EXPERT) & (range == 0) {
            places.set(at, if is_ours { place } else { u32::MAX });
        }
        if (slot >= all) & (range == 0) {
            order.set([0, slot], u32::MAX);
        }
    });
}
