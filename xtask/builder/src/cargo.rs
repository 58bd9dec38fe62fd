//! From Rust to unoptimised bitcode, through Cargo.

use std::ffi::OsString;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cargo_metadata::diagnostic::DiagnosticLevel;
use cargo_metadata::{Artifact, Message};

use crate::toolchain::{self, Sysroot};
use crate::{Arch, Builder, Error, Result, cache};

/// A profile of our own, so that the user's settings for the host, such as LTO, do not reach the kernels.
const PROFILE: [&str; 9] = [
    "inherits='release'",
    "debug='line-tables-only'",
    "debug-assertions=false",
    "overflow-checks=false",
    "incremental=false",
    "lto=false",
    "strip='none'",
    "split-debuginfo='off'",
    "build-override.debug=false",
];

/// A crate compiled for a GPU.
pub struct Crate {
    pub name: String,
    /// Where its manifest is.
    pub folder: PathBuf,
    pub from_registry: bool,
    pub bitcode: PathBuf,
}

pub struct Compiled {
    /// The crate of kernels, then those that it depends on.
    pub crates: Vec<Crate>,
    /// The bitcode of the first crate, for each share of its kernels.
    pub shares: Vec<PathBuf>,
    pub workspace: PathBuf,
    /// The files that a change to which calls for a new build.
    pub inputs: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

/// Cargo, without what an outer Cargo, clippy or rust-analyzer set up for the host.
fn cargo(subcommand: &str, manifest: &Path) -> Command {
    let mut command = Command::new(toolchain::program("CARGO", "cargo"));
    for variable in ["RUSTC_WORKSPACE_WRAPPER", "CLIPPY_ARGS", "CARGO_INCREMENTAL", "CARGO_ENCODED_RUSTFLAGS"] {
        command.env_remove(variable);
    }
    // Cargo looks for its configuration from the current folder.
    let manifest = std::path::absolute(manifest).unwrap_or_else(|_| manifest.into());
    command.current_dir(manifest.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new(".")));
    command.env("RUSTC_WRAPPER", "").arg(subcommand).arg("--manifest-path").arg(manifest).stdin(Stdio::null());
    command
}

/// Locks a new workspace to crates that are already here, so that it builds offline. If there are none, its first
/// build fetches them.
pub fn lock_to_downloaded(manifest: &Path) {
    if !manifest.with_file_name("Cargo.lock").exists() {
        drop(toolchain::run(cargo("generate-lockfile", manifest).arg("--offline")));
    }
}

/// The kernels are compiled as several `shares` at once, since one rustc keeps only one core busy.
pub fn compile(builder: &Builder, arch: Arch, sysroot: &Sysroot, target: &Path, shares: usize) -> Result<Compiled> {
    let refused = |messages| Error::Rust { arch: arch.name(), messages };
    let mut flags = OsString::from(toolchain::flags(arch).join("\x1f"));
    flags.push(format!("\x1f--cfg=wavetile_target=\"{}\"", arch.name()));
    flags.push(format!("\x1f--cfg=wavetile_core=\"{}\"\x1f--sysroot=", sysroot.origin));
    flags.push(&sysroot.root);

    let mut command = cargo("build", &builder.manifest);
    command.args(["--lib", "--package", &builder.package, "--target", arch.triple(), "--target-dir"]).arg(target);
    command.args(["--quiet", "--message-format=json", "--profile=wavetile"]);
    command.args(PROFILE.map(|setting| format!("--config=profile.wavetile.{setting}")));
    command.args(builder.features.iter().map(|feature| format!("--features={feature}")));
    command.env("CARGO_ENCODED_RUSTFLAGS", flags).env("RUSTC_BOOTSTRAP", "1").env("CARGO_BUILD_BUILD_DIR", target);
    match builder.patterns() {
        Some(patterns) => command.env("WAVETILE_KERNEL_FILTER", patterns),
        None => command.env_remove("WAVETILE_KERNEL_FILTER"),
    };
    command.env("WAVETILE_KERNEL_SHARE", format!("0/{shares}"));
    if shares > 1 {
        command.env("RUSTC_WRAPPER", write_wrapper(target)?);
    }
    let output = command.output().map_err(|error| Error::Toolchain(format!("cannot run cargo: {error}")))?;
    let (mut artifacts, mut warnings, mut errors) = (Vec::new(), Vec::new(), String::new());
    for message in Message::parse_stream(&output.stdout[..]).flatten() {
        match message {
            Message::CompilerArtifact(artifact) => artifacts.push(artifact),
            Message::CompilerMessage(said) if said.message.level == DiagnosticLevel::Warning => {
                warnings.extend(said.message.rendered);
            }
            Message::CompilerMessage(said) => errors.extend(said.message.rendered),
            _ => {}
        }
    }
    if !output.status.success() {
        return Err(refused(errors + &String::from_utf8_lossy(&output.stderr)));
    }

    let root =
        toolchain::run(cargo("locate-project", &builder.manifest).args(["--workspace", "--message-format=plain"]));
    let root = PathBuf::from(root.map_err(refused)?.trim_end());
    let workspace = root.parent().unwrap_or(&root).to_owned();
    let mut crates: Vec<_> = artifacts.iter().rev().filter_map(|it| built(it, &target.join(arch.triple()))).collect();
    // Only what was asked for is copied out of `deps`. It need not be the last to finish.
    crates.sort_by_key(|&(_, is_requested)| !is_requested);
    if !crates.first().is_some_and(|&(_, is_requested)| is_requested) {
        return Err(refused(format!("`{}` is not a plain Rust library", builder.package)));
    }
    let crates: Vec<_> = crates.into_iter().map(|(krate, _)| krate).collect();

    let mut inputs = vec![workspace.join("Cargo.lock"), root];
    for krate in crates.iter().filter(|krate| !krate.from_registry) {
        let rules = std::fs::read_to_string(krate.bitcode.with_extension("d")).unwrap_or_default();
        let sources = rules.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.strip_suffix(':'));
        inputs.extend(sources.map(|source| workspace.join(source.replace("\\ ", " "))));
        inputs.extend(["Cargo.toml", "build.rs", arch.prelude()].map(|file| krate.folder.join(file)));
    }
    inputs.retain(|input| input.exists() && !input.starts_with(target));
    let first = &crates[0].bitcode;
    let other = |index| first.with_file_name(format!("{}-{index}.bc", first.file_stem().unwrap_or_default().display()));
    Ok(Compiled {
        shares: [first.clone()].into_iter().chain((1..shares).map(other)).collect(),
        crates,
        workspace,
        inputs,
        warnings,
    })
}

fn write_wrapper(target: &Path) -> Result<PathBuf> {
    let path = target.join("shares.sh");
    cache::write_whole(&path, include_bytes!("shares.sh"))?;
    std::fs::set_permissions(&path, Permissions::from_mode(0o755)).map_err(Error::io(&path))?;
    Ok(path)
}

/// The crate, if Cargo built it into `folder`, and whether it is the one requested.
fn built(artifact: &Artifact, folder: &Path) -> Option<(Crate, bool)> {
    let (files, source) = (&artifact.filenames, &artifact.package_id.repr);
    let metadata = files.iter().find(|file| file.starts_with(folder) && file.extension() == Some("rmeta"))?;
    let krate = Crate {
        name: artifact.target.name.clone(),
        folder: artifact.manifest_path.parent()?.into(),
        from_registry: !source.starts_with("path+") && !source.starts_with("git+"),
        bitcode: metadata.with_file_name(metadata.file_stem()?.strip_prefix("lib")?).with_extension("bc").into(),
    };
    Some((krate, files.iter().any(|file| file.parent() != metadata.parent())))
}
