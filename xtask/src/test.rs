//! `cargo xtask test`.

use std::process::Command;

use wavetile_build::Arch;

use crate::{Result, root};

/// Runs every test and doctest. The build scripts do the set-up, as they do for any build.
pub fn run(mut arguments: lexopt::Parser) -> Result {
    let extra: Vec<_> = arguments.raw_args()?.collect();
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root()).arg("test");
    if !extra.iter().any(|argument| argument == "-p" || argument == "--package") {
        cargo.arg("--workspace");
    }
    // Tests on the emulator need gfx942. Setting the variable to its default would only make Cargo build again.
    if std::env::var_os("WAVETILE_ARCH").is_none() && Arch::parse_list("native")? != Arch::parse_list("gfx942")? {
        cargo.env("WAVETILE_ARCH", "gfx942,native");
    }
    cargo.env("WAVETILE_CHECK", std::env::var_os("WAVETILE_CHECK").unwrap_or_else(|| "1".into()));
    if cargo.args(extra).status()?.success() { Ok(()) } else { Err("tests failed".into()) }
}
