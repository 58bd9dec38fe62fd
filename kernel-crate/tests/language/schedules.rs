//! How a GEMM's tiles, and the parts of their K, are dealt.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use wavetile_kernel::gemm::Schedule;

const TILE: [u32; 3] = [48, 32, 16];

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn items_cover_each_step_of_each_tile_once_and_in_order(
        (count, m, n, k) in (0..4u32, 0..600u32, 0..300u32, 0..200u32),
        (group, dies, whole, parts) in (1..10u32, 1..9u32, 0..150u32, 1..20u32),
    ) {
        let schedule = Schedule::new(TILE, count, [m, n, k]).grouped(group).on_dies(dies).split_after(whole, parts);
        let (mut tiles, mut partials) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for item in (0..schedule.items()).map(|index| schedule.item(index)) {
            prop_assert!(item.matrix < count && item.origin[0] < m && item.origin[1] < n);
            prop_assert!(item.origin[0] % TILE[0] == 0 && item.origin[1] % TILE[1] == 0);
            if let Some(partial) = item.partial {
                let summed = schedule.split_tile(partial / schedule.parts());
                prop_assert_eq!((summed.matrix, summed.origin), (item.matrix, item.origin));
                prop_assert!(item.steps > 0 && partial < schedule.partials() && partials.insert(partial));
            }
            tiles.entry((item.matrix, item.origin)).or_default().push((item.partial, item.first_step, item.steps));
        }
        prop_assert_eq!(tiles.len() as u32, count * m.div_ceil(TILE[0]) * n.div_ceil(TILE[1]));
        for mut items in tiles.into_values() {
            items.sort_unstable();
            let end = items.iter().try_fold(0, |end, &(_, first, steps)| (first == end).then_some(end + steps));
            prop_assert_eq!(end, Some(k.div_ceil(TILE[2])));
        }
    }
}

#[test]
fn each_die_gets_a_block_of_tiles() {
    let schedule = Schedule::new([256, 256, 64], 1, [4096; 3]).on_dies(8);
    for die in 0..8 {
        let origins: Vec<_> = (die..256).step_by(8).map(|index| schedule.item(index).origin).collect();
        let distinct = |axis: usize| origins.iter().map(|origin| origin[axis]).collect::<BTreeSet<_>>().len();
        assert_eq!([distinct(0), distinct(1)], [8, 4]);
    }
}

#[test]
fn the_last_of_two_billion_tiles_is_in_its_place() {
    let schedule = Schedule::new([16, 32, 64], 715_827_882, [48, 1, 1]);
    let last = schedule.item(schedule.items() - 1);
    assert_eq!((last.matrix, last.origin), (715_827_881, [32, 0]));
}
