//! The `wavetile` command.

fn main() -> std::process::ExitCode {
    wavetile::cli::main(std::env::args_os()).into()
}
