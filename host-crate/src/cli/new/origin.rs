//! Where a new project gets wavetile from.

use std::path::{Path, PathBuf};

use crate::cli::{Failure, Outcome};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The crates that a project names, with their folders in a checkout.
const NAMED: [(&str, &str); 3] =
    [("wavetile", "host-crate"), ("wavetile-build", "xtask/builder"), ("wavetile-kernel", "kernel-crate")];
/// Those that they depend on.
const INDIRECT: [&str; 2] = ["wavetile-emulator", "wavetile-macros"];

pub enum Origin {
    Git {
        url: String,
        revision: Option<String>,
    },
    Checkout(PathBuf),
    /// A folder in which the files that `cargo package` makes were unpacked.
    Unpacked(PathBuf),
    Registry,
}

impl Origin {
    /// The source that this program was built from, as its build script found it.
    pub fn of_this_program() -> Outcome<Origin> {
        if let Some((revision, url)) = option_env!("WAVETILE_FROM_GIT").and_then(|source| source.split_once(' ')) {
            return Ok(Origin::Git { url: url.into(), revision: Some(revision.into()) });
        }
        if option_env!("WAVETILE_FROM_REGISTRY").is_some() {
            return Ok(Origin::Registry);
        }
        let built_in = Path::new(env!("CARGO_MANIFEST_DIR"));
        let folder = built_in.parent().unwrap_or(built_in);
        Origin::in_folder(folder).map_err(|_| {
            Failure::usage(format!(
                "this wavetile was built from {}, which no longer holds its source; \
                 say where that is with --git URL or --path FOLDER",
                folder.display()
            ))
        })
    }

    pub fn in_folder(path: &Path) -> Outcome<Origin> {
        let folder = path.canonicalize().map_err(|why| Failure::usage(format!("{}: {why}", path.display())))?;
        if folder.to_str().is_none() {
            Err(Failure::usage(format!("Cargo cannot use {}, which is not UTF-8", folder.display())))
        } else if NAMED.iter().all(|(_, part)| folder.join(part).join("Cargo.toml").is_file()) {
            Ok(Origin::Checkout(folder))
        } else if all_crates().all(|name| unpacked(&folder, name).join("Cargo.toml").is_file()) {
            Ok(Origin::Unpacked(folder))
        } else {
            Err(Failure::usage(format!(
                "{} is neither a checkout of wavetile nor a folder with its unpacked crates of version {VERSION}",
                folder.display()
            )))
        }
    }

    /// The end of a project's manifest: the lines of `[workspace.dependencies]`, and any patch table.
    pub fn dependencies(&self) -> String {
        let line = |(name, part)| {
            let source = match self {
                Origin::Git { url, revision: None } => format!("git = {}", quote(url)),
                Origin::Git { url, revision: Some(rev) } => format!("git = {}, rev = {}", quote(url), quote(rev)),
                Origin::Checkout(root) => path_key(&root.join(part)),
                Origin::Unpacked(_) | Origin::Registry => format!("version = \"{VERSION}\""),
            };
            let features = if name == "wavetile" { ", default-features = false" } else { "" };
            format!("{name} = {{ {source}{features} }}\n")
        };
        let mut text: String = NAMED.into_iter().map(line).collect();
        if let Origin::Unpacked(folder) = self {
            let patch = |name| format!("{name} = {{ {} }}\n", path_key(&unpacked(folder, name)));
            text += "\n[patch.crates-io]\n";
            text.extend(all_crates().map(patch));
            text += &format!("# For the feature \"gemm\":\n# {}", patch("wavetile-instances"));
        }
        text
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Origin::Git { url, revision: None } => f.write_str(url),
            Origin::Git { url, revision: Some(revision) } => write!(f, "{url} at {revision}"),
            Origin::Checkout(folder) | Origin::Unpacked(folder) => folder.display().fmt(f),
            Origin::Registry => f.write_str("Cargo's registry"),
        }
    }
}

fn all_crates() -> impl Iterator<Item = &'static str> {
    NAMED.into_iter().map(|(name, _)| name).chain(INDIRECT)
}

fn unpacked(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}-{VERSION}"))
}

fn path_key(folder: &Path) -> String {
    format!("path = {}", quote(&folder.to_string_lossy()))
}

/// A TOML string is a JSON one, except that it must escape DEL too.
fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f")
}

/// A lock file with the versions of other people's crates that wavetile is tested with. Cargo completes it.
pub fn tested_versions() -> String {
    let ours = include_str!(concat!(env!("OUT_DIR"), "/Cargo.lock"));
    let is_theirs = |entry: &&str| entry.contains("\nsource = \"registry+") && !entry.contains("\nname = \"wavetile");
    let entries = ours.split("\n\n").filter(is_theirs).map(|entry| format!("\n{}\n", entry.trim_end()));
    std::iter::once("version = 4\n".to_owned()).chain(entries).collect()
}
