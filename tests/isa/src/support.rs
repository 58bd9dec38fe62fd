//! Seeded numbers, and the settings and folders that the tests share.

use std::path::{Path, PathBuf};
use std::process::Command;
use wavetile_emulator::Chip;

pub const CDNA: [Chip; 4] = [Chip::Gfx908, Chip::Gfx90a, Chip::Gfx942, Chip::Gfx950];
/// One chip for each of RDNA's sets of instructions.
pub const RDNA: [Chip; 3] = [Chip::Gfx1100, Chip::Gfx1151, Chip::Gfx1201];

/// One chip for each set of instructions.
pub fn instruction_sets() -> impl Iterator<Item = Chip> {
    CDNA.into_iter().chain(RDNA)
}

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, end: usize) -> usize {
        (self.bits() % end as u64) as usize
    }

    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }
}

/// How many times more to try than by default.
pub fn effort() -> usize {
    std::env::var("WAVETILE_TEST_EFFORT").map_or(1, |number| number.parse().expect("WAVETILE_TEST_EFFORT is a number"))
}

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// Where the build scripts keep their files for the GPUs.
pub fn kernel_target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("wavetile")
}

/// The code objects of the prebuilt kernels that `WAVETILE_ARCH` and `WAVETILE_KERNELS` choose.
pub fn shipped() -> Vec<Vec<u8>> {
    let builder = wavetile_build::Builder::new("wavetile-instances").manifest(checkout().join("Cargo.toml"));
    let kernels = builder.target_dir(kernel_target()).compile().unwrap().kernels;
    kernels.into_iter().map(|kernel| kernel.image).filter(|image| image.starts_with(b"\x7fELF")).collect()
}

/// A folder for a test's files, which are left there to be looked at.
pub fn scratch(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("isa").join(name);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

#[track_caller]
pub fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
}

/// Fails with the first few of `faults`, if there are any.
#[track_caller]
pub fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults[..faults.len().min(60)].join("\n"));
}
