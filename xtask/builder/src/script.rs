//! Building from a build script.

use std::path::{Path, PathBuf};

use crate::cache::{self, Cache};
use crate::{Builder, Error, Result, bundle, cargo, settings};

/// Variables that Cargo's children set when they only read the code.
const ANALYSIS: [&str; 2] = ["CLIPPY_ARGS", "DOCS_RS"];

/// Builds the kernels of `package` for `wavetile::include_kernels!`. It is a whole build script:
///
/// ```no_run
/// fn main() -> wavetile_build::Result<()> {
///     wavetile_build::build("my-kernels")
/// }
/// ```
///
/// `package` is a dependency of the crate that the script belongs to. [`Builder`] has the options.
pub fn build(package: &str) -> Result<()> {
    Builder::new(package).embed()
}

impl Builder {
    /// In a build script: builds the kernels for `wavetile::include_kernels!`, and tells Cargo when to do so again.
    /// Under clippy it builds none.
    pub fn embed(mut self) -> Result<()> {
        let outside = || Error::Setting("kernels can be embedded only from a build script; use `compile`".into());
        let out = PathBuf::from(std::env::var_os("OUT_DIR").ok_or_else(outside)?);
        if settings::get("CARGO_PKG_NAME").as_ref() == Some(&self.package) {
            return Err(Error::Setting(format!(
                "`{}` cannot build itself: put the kernels in a #![no_std] crate of their own, and name that",
                self.package
            )));
        }
        for variable in settings::ALL.iter().chain(&ANALYSIS) {
            println!("cargo::rerun-if-env-changed={variable}");
        }
        if ANALYSIS.iter().any(|variable| std::env::var_os(variable).is_some()) {
            self.filter = "none".into();
        }

        let shared = project_target(&out);
        let target = self.target.get_or_insert_with(|| gpu_target(shared)).clone();
        if settings::get(settings::KEEP).is_some_and(|value| value == "1") {
            self.keep.get_or_insert_with(|| shared.join("kernels"));
        }
        if let Some(folder) = linked(&self.package, "SOURCE").filter(|it| it.join("Cargo.toml.orig").exists()) {
            self.manifest = stand_in_workspace(&self.package, &folder, &target)?;
        }
        let built = self.compile()?;
        // Cargo has shown rustc's warnings already, when it compiled the kernels for the host.
        built.own_warnings().for_each(|warning| println!("cargo::warning={warning}"));
        if let Some(folder) = &self.keep {
            built.write(folder)?;
        }

        let cache = if built.kernels.is_empty() { None } else { Some(Cache::open(&target)?) };
        let path = out.join(format!("{}.bundle", self.package));
        cache::write_whole(&path, &bundle::encode(&built, &self.patterns().unwrap_or_default(), cache.as_ref())?)?;
        println!("cargo::rustc-env=WAVETILE_BUNDLE_FROM_BUILD_RS={}", path.display());
        built.inputs.iter().for_each(|input| println!("cargo::rerun-if-changed={}", input.display()));
        Ok(())
    }
}

/// The target folder above a script's own, where every profile and script of the project can share their work.
fn project_target(out: &Path) -> &Path {
    let is_target = |folder: &&Path| folder.join("CACHEDIR.TAG").exists() || folder.join(".rustc_info.json").exists();
    out.ancestors().take(6).find(is_target).unwrap_or(out)
}

/// Where Cargo builds for GPUs. It takes the files in its own downloads never to change, and knows a workspace's crates
/// by their relative paths, so it would take one revision of a repository for the next if they shared a folder.
fn gpu_target(shared: &Path) -> PathBuf {
    let here = std::env::current_dir().unwrap_or_default();
    let is_checkout = |folder: &&Path| folder.join(".cargo-ok").exists() && folder.join(".git").exists();
    let mut target = shared.join("wavetile");
    target.extend(here.ancestors().find(is_checkout).map(|root| format!("git-{}", &cache::digest(root)[..12])));
    target
}

/// A folder that the build script of a dependency with a `links` key has announced.
fn linked(package: &str, key: &str) -> Option<PathBuf> {
    std::env::var_os(format!("DEP_{}_{key}", package.to_uppercase().replace('-', "_"))).map(PathBuf::from)
}

/// A packaged crate cannot see the workspace that uses it, with its registries and patches. So this writes the manifest
/// of one that has the very copies of the kernels and of the language that the host code is compiled with.
fn stand_in_workspace(package: &str, folder: &Path, target: &Path) -> Result<PathBuf> {
    // A JSON string is also a TOML one.
    let quote = |text: &str| serde_json::Value::from(text);
    let entry =
        |name: &str, folder: &Path| format!("{} = {{ path = {} }}\n", quote(name), quote(&folder.to_string_lossy()));
    let mut text =
        "[package]\nname = \"stand-in\"\nedition = \"2024\"\n[lib]\npath = \"lib.rs\"\n[workspace]\n".to_owned();
    text += &format!("[dependencies]\n{}[patch.crates-io]\n", entry(package, folder));
    for (name, key) in [("wavetile-kernel", "SOURCE"), ("wavetile-macros", "MACROS")] {
        text.extend(linked("wavetile-kernel", key).map(|folder| entry(name, &folder)));
    }
    let manifest = target.join(format!("stand-in-{}", &cache::digest(&text)[..12])).join("Cargo.toml");
    cache::write_whole(&manifest, text.as_bytes())?;
    cache::write_whole(&manifest.with_file_name("lib.rs"), b"")?;
    cargo::lock_to_downloaded(&manifest);
    Ok(manifest)
}
