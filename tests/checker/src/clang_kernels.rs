//! Kernels that clang compiles, for every chip.

use crate::support::{checking, disagreement, findings, kernel_sources, run, scratch};
use std::collections::BTreeSet;
use std::process::Command;
use wavetile_emulator::{Chip, CodeObject, FindingKind, Options};

/// One for each kind of wait and fence.
const CHIPS: [Chip; 6] =
    [Chip::Gfx908, Chip::Gfx90a, Chip::Gfx942, Chip::Gfx950, Chip::Gfx11Generic, Chip::Gfx12Generic];

pub fn compile(name: &str, chip: Chip, level: u32) -> CodeObject {
    let clang = std::env::var_os("WAVETILE_TEST_CLANG").expect("needs WAVETILE_TEST_CLANG: clang 22, with its ld.lld");
    let output = scratch().join(format!("{name}-{chip}-{level}.hsaco"));
    let flags = format!("--target=amdgcn-amd-amdhsa -mcpu={chip} -O{level} -g -nogpulib -o");
    let status = Command::new(clang).args(flags.split(' ')).arg(&output).arg(kernel_sources().join(name)).status();
    assert!(status.unwrap().success());
    CodeObject::parse(&std::fs::read(output).unwrap()).unwrap()
}

fn assert_findings_follow_comments(name: &str, levels: &[u32]) {
    let source = std::fs::read_to_string(kernel_sources().join(name)).unwrap();
    let (mut disagreements, mut names) = (Vec::new(), BTreeSet::new());
    for (chip, &level) in CHIPS.into_iter().flat_map(|chip| levels.iter().map(move |level| (chip, level))) {
        let object = compile(name, chip, level);
        names.extend(object.kernels().iter().map(|kernel| kernel.name().to_owned()));
        let found = object.kernels().iter().filter_map(|kernel| disagreement(kernel, &source));
        disagreements.extend(found.map(|text| format!("-O{level}: {text}")));
    }
    assert_eq!(names.len(), source.matches("\nKERNEL(").count());
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n\n"));
}

#[test]
#[ignore = "needs clang"]
fn each_fault_is_named_with_its_lines_in_either_order() {
    assert_findings_follow_comments("faulty.c", &[2]);
}

#[test]
#[ignore = "needs clang"]
fn sound_kernels_have_no_findings() {
    assert_findings_follow_comments("sound.c", &[0, 2]);
}

#[test]
#[ignore = "needs clang"]
fn faults_within_a_wave_are_told_from_their_neighbours() {
    assert_findings_follow_comments("lanes.c", &[2]);
}

#[test]
#[ignore = "needs clang"]
fn atomics_order_workgroups_only_with_their_fences() {
    assert_findings_follow_comments("handovers.c", &[2]);
}

#[test]
#[ignore = "needs clang"]
fn a_barrier_on_rdna_orders_global_memory_only_with_its_fences() {
    assert_findings_follow_comments("pairs.c", &[2]);
}

#[test]
#[ignore = "needs clang"]
fn threads_change_no_verdict() {
    let object = compile("threads.c", Chip::Gfx942, 2);
    let mut options = checking();
    (options.threads, options.instruction_limit) = (4, Options::DEFAULT_INSTRUCTION_LIMIT);
    for _ in 0..20 {
        let kinds = |name: &str| findings(run(object.kernel(name).unwrap(), false, &options)).first().map(|it| it.kind);
        assert_eq!(["hands_over", "sets_one_flag", "sets_two_flags"].map(kinds), [None, None, Some(FindingKind::Race)]);
    }
}
