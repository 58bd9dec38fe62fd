//! Composable Kernel's way of writing flags, turned into the usual one.

use std::ffi::OsString;

/// Rewrites `-key=value` as `--key=value` and `-?` as `--help`. In a key, `_` and `-` are the same.
pub fn normalise(program: &clap::Command, mut args: Vec<OsString>) -> Vec<OsString> {
    let command = args.get(1).and_then(|name| program.find_subcommand(name)).unwrap_or(program);
    for arg in args.iter_mut().skip(1).take_while(|arg| *arg != "--") {
        if let Some(usual) = arg.to_str().and_then(|text| respell(command, text)) {
            *arg = usual.into();
        }
    }
    args
}

fn respell(command: &clap::Command, arg: &str) -> Option<String> {
    if arg == "-?" {
        return Some("--help".into());
    }
    let flag = arg.strip_prefix("--").or_else(|| arg.strip_prefix('-'))?;
    let (key, value) = flag.split_at(flag.find('=').unwrap_or(flag.len()));
    let mut known = command
        .get_arguments()
        .flat_map(|arg| arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default()));
    match known.find(|long| long.replace('_', "-") == key.replace('_', "-")) {
        Some(long) => Some(format!("--{long}{value}")),
        // An unknown word is then reported whole, not as its first letter.
        None if key.len() > 1 && key.starts_with(char::is_alphabetic) && !value.is_empty() => Some(format!("--{flag}")),
        None => None,
    }
}
