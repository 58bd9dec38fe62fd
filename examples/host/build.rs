//! Compiles the kernels, for every GPU unless `WAVETILE_ARCH` names some.

fn main() -> wavetile_build::Result<()> {
    let gpus = std::env::var("WAVETILE_ARCH").unwrap_or_else(|_| "all".into());
    wavetile_build::Builder::new("example-kernels").arch(&gpus).embed()
}
