//! Gives the library the name that programs record when they link it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libwavetile.so.{}", env!("CARGO_PKG_VERSION_MAJOR"));
    }
}
