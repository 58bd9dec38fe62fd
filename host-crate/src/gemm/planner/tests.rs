//! What the list of instances and every plan for an H100 must satisfy, which needs no GPU to check.

use proptest::prelude::*;
use wavetile_instances::Kind;
use wavetile_kernel::hopper::Cluster;

use super::{Choice, MAX_ITEMS, choose, instance};
use crate::gemm::problem::{Layout, Problem};
use crate::{Target, f16};

fn plan(problem: Problem<f16>, compute_units: u32) -> Choice {
    let problem = problem.b(Layout::COLUMN_MAJOR).describe().unwrap().canonical().0;
    choose(&problem, Target::Sm90, compute_units, instance::known(Target::Sm90).iter()).unwrap()
}

fn workgroups(choice: &Choice) -> u64 {
    choice.workgroups(choice.split.items(choice.tiles))
}

#[test]
fn every_released_name_still_finds_a_kernel() {
    for line in include_str!("../../../../tests/released/kernel-names.txt").lines() {
        let (target, name) = line.split_once(' ').unwrap();
        let known = instance::known(Target::from_name(target).unwrap());
        let found = crate::operator::renamed::resolve(name, |name| known.iter().find(|it| it.name() == name));
        assert!(found.is_some(), "{line} has gone: name its successor in operator/renamed.rs");
    }
}

#[test]
fn decode_splits_in_one_launch_and_large_problems_share_loads() {
    let decode = plan(Problem::new(8, 1024, 8192), 132);
    assert!(decode.split.parts > 1 && !decode.keeps_partials(), "{decode:?}");
    let large = plan(Problem::new(6144, 6144, 6144), 132);
    assert_eq!((large.instance.0.kind, large.placement.cluster), (Kind::Persistent, 2));
    assert!(workgroups(&large) <= 132 && large.copies.iter().all(Option::is_none), "{large:?}");
}

#[test]
fn only_an_operand_that_the_copy_engine_cannot_read_is_packed() {
    let odd = Problem::new(3001, 3003, 3005);
    assert_eq!(plan(odd, 132).copies.map(|copy| copy.is_some()), [true, true]);
    assert_eq!(plan(odd.a(Layout::ROW_MAJOR.stride(3008)), 132).copies.map(|copy| copy.is_some()), [false, true]);
}

#[test]
fn a_batch_invariant_problem_has_the_same_parts_at_every_m() {
    let at = |m| plan(Problem::new(m, 1024, 8192).batch_invariant(true), 132);
    assert!(at(1).split.parts > 1);
    for choice in [17, 300, 8192, 100_000, 1 << 26].map(at) {
        assert!(choice.split.parts == at(1).split.parts && !choice.keeps_partials(), "{choice:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        failure_persistence: None,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_launch_is_whole_clusters_as_the_kernels_demand(
        sizes in [0..14u32, 0..14, 0..14, 0..14].map(|bits| bits.prop_flat_map(|bits| 1..=1usize << bits)),
        split in proptest::option::of(1..40u32),
        compute_units in 1..=132u32,
    ) {
        let [batch, m, n, k] = sizes;
        // With one column, the kernel would run the transposed problem.
        let n = n + 1;
        let choice = plan(Problem::new(m, n, 8 * k).batch(batch).split_k(split), compute_units);
        if !matches!(choice.instance.0.kind, Kind::Persistent | Kind::Swapped | Kind::Trimmed) {
            return Ok(());
        }
        let (cluster, parts) = (choice.placement.cluster, choice.split.parts);
        prop_assert!(cluster <= Cluster::MAX_SIZE.min(compute_units) && parts <= split.unwrap_or(u32::MAX));
        prop_assert!(workgroups(&choice) > 0 && workgroups(&choice).is_multiple_of(cluster.into()));
        if parts > 1 {
            let schedule = choice.schedule(batch as u32, [m, n, 8 * k].map(|size| size as u32));
            prop_assert!(schedule.parts() == parts && u64::from(schedule.items()) <= MAX_ITEMS);
            let (area, items) = (choice.placement.span.iter().product::<u32>(), u64::from(schedule.items()));
            let has_one_tile_each = cluster == area * parts && workgroups(&choice) == items * u64::from(area);
            prop_assert!(choice.keeps_partials() || has_one_tile_each);
        }
    }
}
