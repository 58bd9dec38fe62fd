//! `cargo xtask bench-isa`.

use std::process::Command;

use crate::{Result, root};

pub fn run(mut arguments: lexopt::Parser) -> Result {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root()).args(["run", "--quiet", "--package", "bench-isa", "--"]).args(arguments.raw_args()?);
    if cargo.status()?.success() { Ok(()) } else { Err("bench-isa failed".into()) }
}
