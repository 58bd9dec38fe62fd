//! The examples against their CPU references, and against their pages in the manual.

mod attention;
mod corners;
mod debugging;
mod manual;
mod products;
mod rows;
mod support;

/// A build for `all` only warns where it leaves out a Radeon.
#[test]
fn they_build_for_every_chip_that_was_asked_for() {
    let built = example_host::KERNELS.targets();
    match option_env!("WAVETILE_ARCH").filter(|list| !list.contains("all")) {
        None => assert_eq!(built.len(), wavetile::Target::all().len(), "{built:?}"),
        Some(list) => {
            let mut named = list.split(',').filter_map(wavetile::Target::from_name);
            assert!(named.all(|target| built.contains(&target)), "{built:?}");
        }
    }
}
