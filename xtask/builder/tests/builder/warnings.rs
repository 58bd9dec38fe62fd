//! What builds with a warning, and what comes close and has none.

use crate::project::{Project, assert_says};

#[test]
fn copies_that_nobody_asked_for() {
    let project = Project::new(
        "copies",
        "
        use wavetile_kernel::{layout::{Axis::*, Owner::*}, prelude::*};
        distribution! {
            Ragged: [1, 2880] = Map::coalesced(1, 2880, 8, 4);
            Tall: [1, 200] = Map::ONE.filling(200, 1, 4).transposed();
            Small: [3, 4] = Map::coalesced(3, 4, 1, 4);
            InRuns: [1, 512] = Map::ONE.then(Reg, Col, 8).filling(1, 512, 4);
            Asked: [1, 1024] = Map::ONE.then(Wave, Replica, 4).filling(1, 1024, 4);
            Even: [64, 64] = Map::coalesced(64, 64, 4, 4);
        }
        fn copy<D: Distribution>(x: View<f16>, y: &mut ViewMut<f16>) { y.window::<D>([0, 0]).store(&x.window([0, 0]).load()) }
        #[kernel(waves = 4)] fn ragged(_: Workgroup, mut y: ViewMut<f16>) {
            y.window::<Ragged>([0, 0]).store(&Tile::zero());
        }
        #[kernel(waves = 4)] fn tall(_: Workgroup, x: View<f16>, mut y: ViewMut<f16>) { copy::<Tall>(x, &mut y) }
        #[kernel(waves = 4)] fn quiet(_: Workgroup, x: View<f16>, mut y: ViewMut<f16>) {
            copy::<Small>(x, &mut y); copy::<InRuns>(x, &mut y); copy::<Asked>(x, &mut y); copy::<Rows<Even>>(x, &mut y);
        }",
    );
    // The second build finds the kernels in the cache.
    for built in [project.build(), project.build()] {
        let [ragged, tall] = &built.warnings[..] else { panic!("{:?}", built.warnings) };
        let start = "warning: kernel `ragged` for gfx942: src/lib.rs:13: a tile of 1x2880 does not divide among 256";
        assert_says(ragged, &[start, "16 copies", "180 elements", "`Map::padded(1, 2880, run, waves)`"]);
        assert_says(tall, &["`tall`", "src/lib.rs:11", "1x200", "32 copies", "25 elements"]);
    }
}

#[test]
fn a_spill_to_agprs_unless_it_is_allowed() {
    let project = Project::new(
        "agprs",
        "
        unsafe fn hold<const N: usize>(x: *mut u32) { unsafe {
            let held: [u32; N] = core::array::from_fn(|i| x.add(i).read_volatile());
            held.into_iter().for_each(|value| x.write_volatile(value));
        }}
        #[kernel(waves = 1)] unsafe fn fits(_: Workgroup, x: PointerMut<u32>) { unsafe { hold::<40>(x.as_ptr()) } }
        #[kernel(waves = 1)] unsafe fn spills(_: Workgroup, x: PointerMut<u32>) { unsafe { hold::<270>(x.as_ptr()) } }
        #[kernel(waves = 1, allow_agprs)]
        unsafe fn allowed(_: Workgroup, x: PointerMut<u32>) { unsafe { hold::<270>(x.as_ptr()) } }",
    );
    for chip in ["gfx908", "gfx942"] {
        let warnings = project.builder().arch(chip).compile().unwrap().warnings;
        let [warning] = &warnings[..] else { panic!("{chip}: {warnings:?}") };
        assert_says(warning, &["kernel `spills`", " AGPRs", "#[kernel(allow_agprs)]"]);
    }
}

#[test]
fn a_sum_of_tiles_that_outgrows_the_vgprs() {
    let project = Project::new(
        "wide-sum",
        "use wavetile_kernel::prelude::*;
        distribution! { Wide: [64, 160] = Map::coalesced(64, 160, 4, 1); }
        #[kernel(waves = 1)] fn k(_: Workgroup, a: View<f32>, b: View<f32>, mut y: ViewMut<f32>) {
            y.window::<Wide>([0, 0]).store(&(a.window([0, 0]).load() + b.window::<Wide>([0, 0]).load()));
        }",
    );
    assert_says(&project.build().warnings.concat(), &["kernel `k`", " AGPRs"]);
}

#[test]
fn all_leaves_out_a_radeon_that_a_crate_does_not_build_for_unless_it_is_named() {
    let project = Project::new(
        "older",
        "#[kernel(waves = 1)] fn k(_: Workgroup) { const { assert!(!matches!(Target::CURRENT, Target::Gfx12), \"too new\") } }",
    );
    let built = project.builder().arch("all").compile().unwrap();
    assert_eq!((built.archs.len(), built.kernels.len()), (6, 6));
    assert_says(&built.warnings.concat(), &["`all` leaves out gfx12-generic", "too new"]);
    assert_says(&project.builder().arch("all,gfx1201").compile().unwrap_err().to_string(), &["too new"]);
}
