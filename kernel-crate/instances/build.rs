//! Tells the build scripts of dependents where this crate is, so that they can compile it for GPUs.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=source={}", env!("CARGO_MANIFEST_DIR"));
}
