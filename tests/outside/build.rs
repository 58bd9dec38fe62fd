//! Builds two crates of kernels, whatever `WAVETILE_KERNELS` says.

fn main() -> wavetile_build::Result<()> {
    let embed = |package| wavetile_build::Builder::new(package).kernels("all").embed();
    ["outside-kernels", "outside-library"].into_iter().try_for_each(embed)
}
