//! The environment variables that steer a build.

pub const ARCH: &str = "WAVETILE_ARCH";
pub const KERNELS: &str = "WAVETILE_KERNELS";
pub const KEEP: &str = "WAVETILE_KEEP";
pub const CACHE: &str = "WAVETILE_CACHE";
pub const RUST_SRC: &str = "WAVETILE_RUST_SRC";
pub const LLVM_ARGS: &str = "WAVETILE_LLVM_ARGS";

/// Those that change what a build gives.
pub const ALL: [&str; 4] = [ARCH, KERNELS, KEEP, LLVM_ARGS];

/// The value of a variable, unless it is unset or blank.
pub fn get(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
