//! `wavetile new`.

mod origin;

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::builder::NonEmptyStringValueParser;
use origin::Origin;

use super::{Failure, Outcome, say, text};

/// A manifest has another name here, because `cargo package` leaves out any folder that has one.
const TEMPLATE: [(&str, &str); 8] = [
    (".cargo/config.toml", include_str!("template/cargo-config.toml")),
    (".gitignore", "/target\n"),
    ("README.md", include_str!("template/README.md")),
    ("build.rs", include_str!("template/build.rs")),
    ("kernels/Cargo.toml", include_str!("template/kernels.toml")),
    ("kernels/src/lib.rs", include_str!("template/kernels.rs")),
    ("rust-toolchain.toml", include_str!("template/toolchain.toml")),
    ("src/main.rs", include_str!("template/main.rs")),
];
/// The project's own manifest, but for its dependencies on wavetile.
const MANIFEST: &str = include_str!("template/program.toml");

/// Cargo's own folders, Rust's own crates and ours.
const TAKEN: [&str; 15] = [
    "build",
    "deps",
    "examples",
    "incremental",
    "alloc",
    "core",
    "proc-macro",
    "std",
    "test",
    "wavetile",
    "wavetile-build",
    "wavetile-emulator",
    "wavetile-instances",
    "wavetile-kernel",
    "wavetile-macros",
];
/// crates.io allows 64 characters, and the crate of kernels adds `-kernels`.
const LONGEST_NAME: usize = 56;

/// Start a project with a kernel, a program and a test that needs no GPU
#[derive(clap::Args)]
pub struct Args {
    /// The folder to create, whose last part names the project
    name: PathBuf,
    /// Take wavetile from this repository [default: from where this program came]
    #[arg(long, value_name = "URL", value_parser = NonEmptyStringValueParser::new())]
    git: Option<String>,
    /// The commit or tag to take from --git [default: its default branch]
    #[arg(long, requires = "git", value_parser = NonEmptyStringValueParser::new())]
    rev: Option<String>,
    /// Take wavetile from this checkout, or folder of unpacked crates
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["git", "rev"])]
    path: Option<PathBuf>,
}

pub fn run(Args { name: folder, git, rev, path }: Args) -> Outcome {
    let name = folder.file_name().unwrap_or(folder.as_os_str()).to_string_lossy();
    check_name(&name)?;
    let origin = match (git, path) {
        (Some(url), _) if !url.contains("://") => {
            return Err(Failure::usage(format!("--git takes a URL, such as https://, ssh:// or file://, not {url:?}")));
        }
        (Some(url), _) => Origin::Git { url, revision: rev },
        (None, Some(path)) => Origin::in_folder(&path)?,
        (None, None) => Origin::of_this_program()?,
    };

    let shown = text::printable(&folder.to_string_lossy());
    fs::create_dir(&folder).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => Failure::usage(format!("{shown} already exists, and is left as it is")),
        _ => Failure::usage(format!("cannot create {shown}: {error}")),
    })?;
    write_project(&folder, &name, &origin).map_err(|error| {
        drop(fs::remove_dir_all(&folder));
        Failure::run(format!("cannot write in {shown}: {error}"))
    })?;
    say!("Created {shown}, with wavetile from {}.", text::printable(&origin.to_string()))?;
    say!("There, `cargo test` checks the kernel in kernels/src/lib.rs, and `cargo run` runs it.")
}

fn check_name(name: &str) -> Outcome {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'));
    let why = if !name.split(['-', '_']).all(is_word) || name.starts_with(|first: char| first.is_ascii_digit()) {
        "use words of a to z and digits, joined by `-` or `_`, and start with a letter".to_owned()
    } else if name.len() > LONGEST_NAME {
        format!("it has {} characters, and the limit is {LONGEST_NAME}", name.len())
    } else if TAKEN.contains(&name.replace('_', "-").as_str()) {
        "Cargo, Rust or wavetile already uses it".to_owned()
    } else {
        return Ok(());
    };
    Err(Failure::usage(format!("{name:?} cannot name a project: {why}")))
}

fn write_project(folder: &Path, name: &str, origin: &Origin) -> io::Result<()> {
    let named = |template: &str| template.replace("PROJECT", name);
    for (file, template) in TEMPLATE {
        let path = folder.join(file);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, named(template))?;
    }
    fs::write(folder.join("Cargo.toml"), named(MANIFEST) + &origin.dependencies())?;
    fs::write(folder.join("Cargo.lock"), origin::tested_versions())
}
