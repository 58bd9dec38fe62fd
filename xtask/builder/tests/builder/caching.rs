//! What is built again, and what is not.

use std::time::SystemTime;

use wavetile_build::{Builder, Built};

use crate::project::Project;

/// Two kernels, with numbers that no earlier run has put in the cache.
fn source(first: u128, second: u128) -> String {
    format!(
        "
        #[kernel(waves = 1)] unsafe fn first(_: Workgroup, out: PointerMut<u32>) {{ unsafe {{ *out.as_ptr().cast() = {first}u128 }} }}
        #[kernel(waves = 1)] unsafe fn second(_: Workgroup, out: PointerMut<u32>) {{ unsafe {{ *out.as_ptr().cast() = {second}u128 }} }}"
    )
}

fn now() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos()
}

fn compiled(built: &Built) -> Vec<&str> {
    built.kernels.iter().filter(|kernel| !kernel.was_cached).map(|kernel| kernel.name.as_str()).collect()
}

#[test]
fn only_an_edited_kernel_is_compiled_again_wherever_the_crate_lies() {
    let number = now();
    let project = Project::new("edited", &source(number, number));
    let before = project.build();
    assert_eq!(compiled(&before), ["first", "second"]);
    assert!(before.inputs.contains(&project.folder.join("src/lib.rs")));
    assert!(before.inputs.iter().any(|input| input.ends_with("src/launch/call.rs")));
    assert_eq!(compiled(&project.build()), [""; 0]);

    project.edit(&source(number, number + 1));
    let after = project.build();
    assert_eq!(compiled(&after), ["second"]);
    assert_eq!(before.kernels[0].image, after.kernels[0].image);
    assert_ne!(before.kernels[1].image, after.kernels[1].image);

    let moved = Project::at("a folder with spaces", "edited", &source(number, number + 1));
    let elsewhere = moved.build();
    assert_eq!((elsewhere.kernels.len(), compiled(&elsewhere)), (2, vec![]));
}

/// rustc emits a constant where it first meets it, so each of these kernels moves the other's.
#[test]
fn a_kernel_is_the_same_whichever_others_are_built() {
    let number = now() as u32;
    let source = format!(
        "
        const A: &[u32; 3] = &[{number}, 5, 7];
        const B: &[u32; 3] = &[3, {number}, 1];
        #[kernel(waves = 1)] fn ab(_: Workgroup, i: u32) {{ assert!(A[i as usize] > B[i as usize]) }}
        #[kernel(waves = 1)] fn ba(_: Workgroup, i: u32) {{ assert!(B[i as usize] > A[i as usize]) }}"
    );
    let project = Project::new("neighbours", &source);
    assert_eq!(compiled(&project.build()), ["ab", "ba"]);
    for name in ["ab", "ba"] {
        let alone = project.builder().kernels(name).compile().unwrap();
        assert_eq!((alone.kernels.len(), compiled(&alone)), (1, vec![]));
    }
}

#[test]
fn kernels_that_are_left_out_are_not_instantiated() {
    let project = Project::new(
        "filtered",
        "
        fn broken<const N: u32>() { const { assert!(N == 0, \"instantiated\") } }
        #[kernel(waves = 1)] fn wanted(_: Workgroup) {}
        #[kernel(waves = 1)] fn unwanted(_: Workgroup) { broken::<1>() }
        #[kernel(waves = 1, targets = [Sm90])] fn wanted_elsewhere(_: Workgroup) { broken::<2>() }",
    );
    let built = project.builder().kernels("nothing, wanted_else*,z").compile().unwrap();
    assert_eq!(built.kernels.len(), 0);
    assert!(project.builder().kernels("wa?ted").compile().unwrap_err().to_string().contains("instantiated"));
}

/// With one core there is one share, and this shows nothing of the others.
#[test]
fn a_large_crate_has_the_same_kernels_and_errors_in_shares() {
    let source = |broken| {
        format!(
            "#[kernel(waves = 1, instances(N = [0, 1, 2, 3, 4, 5, 6, 7]))]
            unsafe fn store<const N: u32>(_: Workgroup, out: PointerMut<u32>) {{
                const {{ assert!(N != {broken}, \"instantiated\") }};
                unsafe {{ *out.as_ptr() = N }}
            }}"
        )
    };
    let project = Project::at("shares with spaces", "large", &source(8));
    let images = |built: Built| built.kernels.into_iter().map(|it| (it.name, it.image)).collect::<Vec<_>>();
    let shared = images(project.builder().__large().compile().unwrap());
    assert_eq!(shared.len(), 8);
    assert_eq!(shared, images(project.build()));
    for broken in 0..8 {
        project.edit(&source(broken));
        let error = project.builder().__large().compile().unwrap_err().to_string();
        assert_eq!(error.matches("evaluation panicked: instantiated").count(), 1, "{error}");
    }
}

#[test]
fn building_none_needs_no_crate() {
    let built = Builder::new("absent").manifest("/absent/Cargo.toml").arch("all").kernels("none").compile().unwrap();
    assert_eq!((built.archs.len(), built.kernels.len()), (7, 0));
}

#[test]
fn bad_settings_are_named() {
    let error = |builder: Builder| builder.compile().unwrap_err().to_string();
    assert!(error(Builder::new("any").arch("gfx1030")).contains("unknown GPU `gfx1030`: choose from gfx908"));
    let project = Project::new("misnamed", "");
    assert!(error(project.builder().feature("absent")).contains("absent"));
}
