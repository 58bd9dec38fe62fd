//! Kernels in the tile language, whose findings and counts must name their own lines and not the library's.

use crate::support::{builder, disagreement, kernel_sources, run};
use std::sync::LazyLock;
use wavetile_emulator::{CodeObject, InstructionKind, Kernel, Options, Profile};

static KERNELS: LazyLock<Vec<Kernel>> = LazyLock::new(|| {
    let built = builder("checker-kernels").arch("gfx942").kernels("").compile().unwrap();
    built.kernels.iter().map(|kernel| CodeObject::parse(&kernel.image).unwrap().kernels()[0].clone()).collect()
});

fn profile(name: &str) -> Profile {
    let mut options = Options::default();
    options.profile = true;
    run(KERNELS.iter().find(|kernel| kernel.name() == name).unwrap(), false, &options).unwrap().profile.unwrap()
}

#[test]
fn findings_name_the_users_lines() {
    let source = std::fs::read_to_string(kernel_sources().join("src/lib.rs")).unwrap();
    assert_eq!(KERNELS.len(), source.matches("#[kernel").count());
    let disagreements: Vec<_> = KERNELS.iter().filter_map(|kernel| disagreement(kernel, &source)).collect();
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n\n"));
}

#[test]
fn a_copy_along_rows_uses_every_byte_that_it_fetches() {
    let profile = profile("copies");
    let traffic = profile.buffers.iter().map(|it| (it.argument.as_deref(), it.read.used, it.written.used));
    assert_eq!(Vec::from_iter(traffic), [(Some("io.out"), 0, 16384), (Some("io.input"), 16384, 0)]);
    let total = profile.total();
    assert_eq!((total.bytes_fetched, total.lds_cycles, total.active_lanes), (2 * 16384, 0, total.lanes));
    assert!(profile.by_line().keys().flatten().all(|line| line.file.ends_with("src/lib.rs")));
}

#[test]
fn a_column_costs_a_line_and_a_bank_cycle_for_each_element() {
    let (profile, elements) = (profile("copies_a_column"), 4 * 128);
    let total = profile.total();
    assert_eq!((total.bytes_used, total.bytes_fetched), (2 * elements * 4, 2 * elements * 128));
    let lds = profile.by_kind()[&InstructionKind::Lds];
    assert_eq!((lds.executed, lds.lds_cycles, lds.lds_conflicts), (16, 2 * elements, 2 * elements / 32 * 31));
}
