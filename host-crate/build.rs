//! Compiles the prebuilt kernels for the library to embed, and notes for `wavetile new` where this source came from.

use std::path::{Path, PathBuf};
use std::{env, fs};

type Result = std::result::Result<(), Box<dyn std::error::Error>>;

fn main() -> Result {
    println!("cargo::rerun-if-changed=build.rs");
    if cfg!(feature = "cli") {
        note_origin()?;
    }
    #[cfg(feature = "gemm")]
    build_kernels()?;
    Ok(())
}

/// The library learns their chips, so that it falls back to an emulator that has kernels.
#[cfg(feature = "gemm")]
fn build_kernels() -> Result {
    let chips = wavetile_build::Arch::parse_list(&env::var("WAVETILE_ARCH").unwrap_or_default())?;
    // By name, since `all` would pass over a Radeon for which they do not build.
    let names = chips.iter().map(|chip| chip.name()).collect::<Vec<_>>().join(",");
    wavetile_build::Builder::new("wavetile-instances").arch(&names).__large().embed()?;
    println!("cargo::rustc-env=WAVETILE_BUILT_FOR={names}");
    Ok(())
}

/// Cargo may have cleared its downloads by the time that the command runs.
fn note_origin() -> Result {
    let folder = env::current_dir()?;
    let is_packaged = folder.join("Cargo.toml.orig").exists();
    let root = if is_packaged { &folder } else { folder.parent().unwrap_or(&folder) };
    let is_cargos = [".cargo-ok", ".cargo-checksum.json"].iter().any(|mark| root.join(mark).exists());
    if is_cargos && is_packaged {
        println!("cargo::rustc-env=WAVETILE_FROM_REGISTRY=1");
    } else if is_cargos && let Some((url, revision)) = git_source(&root.join(".git")) {
        println!("cargo::rustc-env=WAVETILE_FROM_GIT={revision} {url}");
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    Ok(fs::write(out.join("Cargo.lock"), fs::read(root.join("Cargo.lock")).unwrap_or_default())?)
}

/// The URL and revision of `git/checkouts/NAME/REVISION/.git` in Cargo's home, which is a clone of `git/db/NAME`.
fn git_source(git: &Path) -> Option<(String, String)> {
    let first_line = |path: PathBuf| Some(fs::read_to_string(path).ok()?.lines().next()?.to_owned());
    let head = first_line(git.join("HEAD"))?;
    let revision = head.strip_prefix("ref: ").map_or(Some(head.clone()), |branch| first_line(git.join(branch)))?;
    let database = git.ancestors().nth(4)?.join("db").join(git.ancestors().nth(2)?.file_name()?);
    // Its last field is `URL`, `branch 'NAME' of URL` or the like.
    let fetched = first_line(database.join("FETCH_HEAD"))?;
    let source = fetched.rsplit('\t').next()?;
    Some((source.split_once("' of ").map_or(source, |(_, url)| url).to_owned(), revision))
}
