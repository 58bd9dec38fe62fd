//! Compiles the prebuilt kernels, for the library to embed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "gemm")]
    wavetile_build::build("wavetile-instances")?;
    Ok(())
}
