//! Devices, and seeded random cases.

use example_host::KERNELS;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use wavetile::{Device, EmulatorOptions, Stream};

pub type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Each AMD chip that the kernels were built for, emulated with the checker on.
pub fn emulators(profile: bool) -> Vec<Device> {
    let mut options = EmulatorOptions::default();
    (options.check, options.profile) = (true, profile);
    let chips = KERNELS.targets().iter().filter(|target| target.is_amd());
    chips.map(|chip| Device::open_with(&format!("emu:{chip}"), &options).unwrap()).collect()
}

/// Runs `test` on the [`emulators`], and on the GPU that `WAVETILE_DEVICE` names, if it names one.
pub fn on_every_device(case: impl std::fmt::Debug, test: impl Fn(&Device, &Stream) -> Outcome) {
    let named = std::env::var_os("WAVETILE_DEVICE").map(|_| Device::from_env().unwrap());
    let devices: Vec<_> = emulators(false).into_iter().chain(named.filter(|it| !it.info().is_emulated())).collect();
    assert!(!devices.is_empty(), "WAVETILE_ARCH has no AMD chip, and WAVETILE_DEVICE names no GPU");
    for device in devices {
        if let Err(error) = test(&device, &device.stream().unwrap()) {
            panic!("{case:?} on {}: {error}", device.info().id);
        }
    }
}

/// The `chosen` cases, and then `count` random ones, which are the same in every run.
pub fn cases<S: Strategy>(chosen: impl IntoIterator<Item = S::Value>, count: usize, random: S) -> Vec<S::Value> {
    let mut runner = TestRunner::deterministic();
    chosen.into_iter().chain((0..count).map(|_| random.new_tree(&mut runner).unwrap().current())).collect()
}
