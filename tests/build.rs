//! Compiles the tests' own kernels, whichever prebuilt ones `WAVETILE_KERNELS` asks for.

fn main() -> wavetile_build::Result<()> {
    wavetile_build::Builder::new("wavetile-test-kernels").kernels("all").embed()
}
