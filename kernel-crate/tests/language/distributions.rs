//! Every element of a tile has exactly the owners that its map declares.

use proptest::prelude::*;
use proptest::sample::select;
use wavetile_kernel::layout::{Axis::*, Map, MmaPlan, Owner::*};
use wavetile_kernel::{DType, Target};

fn threads(map: &Map) -> impl Iterator<Item = (u32, u32)> + use<> {
    let lanes = map.count(Lane);
    (0..lanes * map.count(Wave)).map(move |thread| (thread % lanes, thread / lanes))
}

fn held(map: &Map, (lane, wave): (u32, u32)) -> Vec<[u32; 2]> {
    (0..map.count(Reg)).map(|reg| map.position(reg, lane, wave)).collect()
}

#[track_caller]
fn assert_covers(map: &Map, [rows, cols]: [u32; 2], copies: u32) {
    let mut owners = vec![vec![0; cols as usize]; rows as usize];
    for [row, col] in threads(map).flat_map(|thread| held(map, thread)) {
        owners[row as usize][col as usize] += 1;
    }
    assert!(owners.iter().flatten().all(|&count| count == copies), "{map:?}");
}

fn copies(map: &Map) -> u32 {
    [Reg, Lane, Wave].map(|owner| map.along(owner, Replica)).iter().product()
}

fn any_map() -> impl Strategy<Value = Map> {
    let digit = (select(&[Reg, Lane, Wave][..]), select(&[Row, Col, Row, Col, Replica][..]), 1..5u32);
    let join = |digits: Vec<_>| digits.into_iter().fold(Map::ONE, |map, (owner, axis, len)| map.then(owner, axis, len));
    prop::collection::vec(digit, 0..8).prop_map(join)
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn any_digits_cover_each_element_once_for_each_replica(map in any_map()) {
        assert_covers(&map, [map.rows(), map.cols()], copies(&map));
    }

    #[test]
    fn a_coalesced_map_covers_its_shape(rows in 1..40u32, cols in 1..24u32, run in 0..4u32, waves in 1..9u32) {
        let map = Map::coalesced(rows, 4 * cols, 1 << run, waves);
        assert_eq!([map.count(Lane), map.count(Wave)], [Target::CURRENT.wave_size(), waves]);
        assert_covers(&map, [rows, 4 * cols], copies(&map));
    }

    #[test]
    fn a_tile_that_divides_evenly_has_whole_runs_and_no_copies(rows in 0..4u32, cols in 0..4u32, waves in 0..3u32) {
        let shape @ [rows, cols] = [32 << rows, 64 << cols];
        let map = Map::coalesced(rows, cols, 8, 1 << waves);
        assert_eq!((map.run(Col, 8).len, map.position(0, 1, 0)), (8, [0, 8]));
        assert_covers(&map, shape, 1);
    }

    #[test]
    fn transposing_swaps_each_position(map in any_map()) {
        for thread in threads(&map) {
            let swapped: Vec<_> = held(&map, thread).into_iter().map(|[row, col]| [col, row]).collect();
            assert_eq!(held(&map.transposed(), thread), swapped);
        }
    }

    #[test]
    fn a_thread_has_a_value_for_exactly_the_rows_that_it_holds(map in any_map()) {
        let rows = |map: &Map, thread| held(map, thread).iter().map(|at| at[0]).collect::<std::collections::BTreeSet<_>>();
        assert_eq!([map.per_row().rows(), map.per_row().cols()], [map.rows(), 1]);
        for thread in threads(&map) {
            assert_eq!(rows(&map.per_row(), thread), rows(&map, thread));
        }
    }

    #[test]
    fn runs_are_neighbours_and_take_each_register_once(map in any_map(), limit in 0..4u32) {
        let (run, mut regs) = (map.run(Col, 1 << limit), Vec::new());
        for start in (0..map.count(Reg) / run.len).map(|index| run.start(index)) {
            let [row, col] = map.position(start, 0, 0);
            assert_eq!(col % run.len, 0);
            for i in 0..run.len {
                assert_eq!(map.position(start + i * run.place, 0, 0), [row, col + i]);
                regs.push(start + i * run.place);
            }
        }
        regs.sort();
        assert!(regs.into_iter().eq(0..map.count(Reg)));
    }

    #[test]
    fn a_plan_gives_each_wave_the_operands_of_its_sums(
        target in select(Target::all()),
        dtype in select(&[DType::F16, DType::F32, DType::I8][..]),
        [down, across, m, n, k] in [1..4u32, 1..4, 1..3, 1..3, 1..3],
    ) {
        let (m, n) = (16 * down * m, 16 * across * n);
        let plan = MmaPlan::for_target(target, dtype).waves(down, across).tile(m, n);
        let k = k * plan.depth();
        let (a, b, c) = (plan.a(k), plan.b(k), plan.c());
        // On gfx11 both halves of a wave may hold an operand.
        let twice = |if_so: bool| if target == Target::Gfx11 && if_so { 2 } else { 1 };
        assert_covers(&a, [m, k], across * twice(dtype == DType::I8));
        assert_covers(&b, [n, k], down * twice(dtype != DType::F32));
        assert_covers(&c, [m, n], 1);
        for wave in 0..down * across {
            let of_wave = |map: &Map, axis: usize| {
                let positions = (0..target.wave_size()).flat_map(|lane| held(map, (lane, wave)));
                positions.map(|at| at[axis]).collect::<std::collections::BTreeSet<_>>()
            };
            assert_eq!((of_wave(&a, 0), of_wave(&b, 0)), (of_wave(&c, 0), of_wave(&c, 1)));
        }
    }
}

#[test]
fn an_accumulator_is_a_chained_operand_when_waves_split_only_rows() {
    for &target in Target::all() {
        let plan = MmaPlan::for_target(target, DType::F16).waves(4, 1).tile(128, 64);
        let (sums, operand) = (plan.c(), plan.chained().a(64));
        assert!(threads(&sums).all(|thread| held(&sums, thread) == held(&operand, thread)), "{target}");
    }
}
