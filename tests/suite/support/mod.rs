//! What the tests share.

pub mod allocations;
pub mod case;
pub mod child;
pub mod driver;
pub mod experts;
pub mod layer;
#[cfg(not(feature = "link-hip"))]
pub mod machine;
pub mod operand;
pub mod sweep;

use std::sync::LazyLock;

use wavetile::reference::Tolerance;
use wavetile::{DType, Device, EmulatorOptions, Target, gemm};

pub fn checking() -> EmulatorOptions {
    let mut options = EmulatorOptions::default();
    options.check = true;
    options
}

/// The AMD chips that this build has kernels for.
pub fn built_chips() -> Vec<Target> {
    Target::all().iter().copied().filter(|&chip| chip.is_amd() && !gemm::instances(chip).is_empty()).collect()
}

/// The devices under test: at least one.
pub fn devices() -> &'static [Device] {
    static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
        let chosen = Device::from_env_with(&checking()).unwrap();
        if chosen.fallback_reason().is_none() || built_chips().is_empty() {
            return vec![chosen];
        }
        built_chips().iter().map(|chip| Device::open_with(&format!("emu:{chip}"), &checking()).unwrap()).collect()
    });
    &DEVICES
}

/// For what does not depend on the chip.
pub fn device() -> &'static Device {
    &devices()[0]
}

/// Whether sums of small integers are exact there even if some are negative.
pub fn is_exact_with_signs(device: &Device) -> bool {
    !device.info().target.facts().inexact_sums
}

/// On terms of both signs gfx11's errors cancel, so it needs no wider bound there.
pub fn bound_for_signed_reals(target: Target, input: DType) -> Tolerance {
    match Tolerance::for_reals(target, input) {
        Tolerance::Gfx11 => Tolerance::Standard,
        other => other,
    }
}

/// Asserts that the call failed, with a message that has these words.
#[track_caller]
pub fn assert_refused<T>(result: wavetile::Result<T>, words: &str) {
    let Err(error) = result else { panic!("expected an error that says {words:?}") };
    assert!(error.to_string().contains(words), "{:?} does not say {words:?}", error.to_string());
}

/// The same cases on every run, and no file written. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` give others.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let mut config =
        proptest::test_runner::Config { failure_persistence: None, max_shrink_iters: 200, ..Default::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    if std::env::var_os("PROPTEST_RNG_SEED").is_none() {
        config.rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    }
    config
}
