//! The project's own commands, run as `cargo xtask COMMAND`.

mod bench_isa;
mod build_kernels;
mod test;

use std::path::Path;
use std::process::ExitCode;

use lexopt::prelude::*;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "\
usage: cargo xtask COMMAND

  test [ARGS]      run every test, on the emulator with checking on or on the GPU; ARGS go to cargo test
  bench-isa        count the AMD loops' instructions beside Triton's, and fail if ours have got worse
      --kernels LIST     only symbols that contain one of these patterns (default: the 256x256 tiles)
      --bless            record the new counts
  build-kernels    compile kernels to target/kernels/ARCH/SYMBOL.hsaco or .ptx
      --arch LIST        GPUs, such as gfx942,sm_90, or all (default: WAVETILE_ARCH, the GPU present, gfx942)
      --package NAME     the crate of kernels (default: wavetile-instances)
      --kernels LIST     only symbols that contain one of these patterns (default: WAVETILE_KERNELS)
      --out FOLDER       instead of target/kernels
      --keep             also write the optimised .ll and the .s (or set WAVETILE_KEEP=1)";

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run() -> Result {
    let mut arguments = lexopt::Parser::from_env();
    if std::env::args_os().skip(1).take(2).any(|argument| argument == "--help" || argument == "-h") {
        println!("{USAGE}");
        return Ok(());
    }
    match arguments.next()? {
        Some(Value(command)) if command == "build-kernels" => build_kernels::run(arguments),
        Some(Value(command)) if command == "bench-isa" => bench_isa::run(arguments),
        Some(Value(command)) if command == "test" => test::run(arguments),
        Some(other) => Err(format!("{}\n{USAGE}", other.unexpected()).into()),
        None => Err(format!("no command\n{USAGE}").into()),
    }
}

/// The root of the workspace.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the workspace")
}
