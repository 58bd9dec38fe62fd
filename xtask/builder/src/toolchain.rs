//! The compiler, its LLVM and linker, and a `core` for each GPU.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::cache::{self, Cache};
use crate::{Arch, Error, Result, settings};

/// The oldest Rust with everything that kernels use.
const OLDEST_MINOR: u32 = 95;
const SOURCES: &str = "lib/rustlib/src/rust/library";

/// The Rust compiler in use, and the parts of it that kernels are built with.
#[derive(Clone, Debug)]
pub struct Toolchain {
    /// All that `rustc -vV` says.
    pub(crate) identity: String,
    sysroot: PathBuf,
}

impl Toolchain {
    /// The compiler that `RUSTC` names, or else the one on the path.
    pub fn find() -> Result<Self> {
        let missing =
            |why| Error::Toolchain(format!("{why}\ninstall Rust 1.{OLDEST_MINOR} or later: https://rustup.rs"));
        let identity = run(rustc().arg("-vV")).map_err(missing)?;
        let sysroot = run(rustc().args(["--print", "sysroot"])).map_err(missing)?.trim_end().into();
        let toolchain = Self { identity, sysroot };
        match toolchain.version().split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok()) {
            Some(OLDEST_MINOR..) => Ok(toolchain),
            _ => Err(missing(format!("Rust {} is too old for kernels", toolchain.version()))),
        }
    }

    /// Its version, such as `1.95.0`.
    pub fn version(&self) -> &str {
        self.field("release: ")
    }

    fn field(&self, key: &str) -> &str {
        self.identity.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default()
    }

    /// Its LLVM, as a shared library.
    pub fn llvm(&self) -> Result<PathBuf> {
        let folder = self.sysroot.join("lib");
        let files = fs::read_dir(&folder).into_iter().flatten().flatten();
        // The largest, because a linker script has nearly the same name.
        let library = files
            .filter(|file| file.file_name().to_string_lossy().starts_with("libLLVM"))
            .max_by_key(|file| fs::metadata(file.path()).map_or(0, |metadata| metadata.len()));
        library.map(|file| file.path()).ok_or_else(|| self.incomplete(&format!("no libLLVM in {}", folder.display())))
    }

    /// Its linker, which makes AMD's code objects.
    pub fn linker(&self) -> Result<PathBuf> {
        let path = self.sysroot.join("lib/rustlib").join(self.field("host: ")).join("bin/rust-lld");
        if path.exists() { Ok(path) } else { Err(self.incomplete(&format!("no {}", path.display()))) }
    }

    fn incomplete(&self, what: &str) -> Error {
        let version = self.version();
        Error::Toolchain(format!("this Rust has {what}; use an official build: rustup toolchain install {version}"))
    }

    /// The sources of its standard library, if they are here. A build installs them when it can.
    pub fn sources(&self) -> Result<PathBuf> {
        self.sources_in(&Cache::open(&std::env::temp_dir().join("wavetile"))?)
    }

    fn sources_in(&self, cache: &Cache) -> Result<PathBuf> {
        let has_core = |library: &PathBuf| library.join("core/src/lib.rs").exists();
        if let Some(setting) = settings::get(settings::RUST_SRC) {
            let folder = std::path::absolute(&setting).map_err(Error::io(setting.as_ref()))?;
            let wrong = || Error::Setting(format!("{} is {setting}, which has no core/src/lib.rs", settings::RUST_SRC));
            return [folder.join(SOURCES), folder.join("library"), folder].into_iter().find(has_core).ok_or_else(wrong);
        }
        let (version, prefix) = (self.version(), self.source_prefix(cache));
        [self.sysroot.join(SOURCES), prefix.join(SOURCES)].into_iter().find(has_core).ok_or_else(|| {
            let conda =
                format!("micromamba create -y -p '{}' --no-deps -c conda-forge rust-src={version}", prefix.display());
            let conda =
                if version.contains('-') { String::new() } else { format!("\nor, without rustup:\n    {conda}") };
            Error::Toolchain(format!(
                "kernels need the sources of Rust {version}. Run:\n    rustup component add rust-src{conda}\n\
                 or set {} to the `library` folder of those sources",
                settings::RUST_SRC
            ))
        })
    }

    fn source_prefix(&self, cache: &Cache) -> PathBuf {
        cache.root.join(format!("rust-src-{}", self.version()))
    }

    /// Finds the sources, or installs them with whichever installer is here and works.
    fn install_sources(&self, cache: &Cache, progress: &dyn Fn(&str)) -> Result<PathBuf> {
        let _lock = cache::lock(&cache.root)?;
        let mut installers = Vec::new();
        if self.sysroot.parent().is_some_and(|parent| parent.ends_with("toolchains")) {
            let mut rustup = Command::new("rustup");
            rustup.args(["component", "add", "rust-src", "--toolchain"]).args(self.sysroot.file_name());
            installers.push(rustup);
        }
        for conda in ["micromamba", "mamba", "conda"].into_iter().filter(|_| !self.version().contains('-')) {
            let mut conda = Command::new(conda);
            conda.args(["create", "-y", "--no-deps", "-c", "conda-forge", "-p"]).arg(self.source_prefix(cache));
            conda.arg(format!("rust-src={}", self.version()));
            installers.push(conda);
        }
        for mut installer in installers {
            if !matches!(self.sources_in(cache), Err(Error::Toolchain(_))) {
                break;
            }
            progress(&format!("installing rust-src with {}", installer.get_program().display()));
            drop(run(&mut installer));
        }
        self.sources_in(cache)
    }

    /// A sysroot with `core` for `arch`, built on first use. Calling rustc directly needs no network, unlike
    /// `-Zbuild-std`, and lets all projects share the result.
    pub(crate) fn gpu_sysroot(&self, arch: Arch, cache: &Cache, progress: &dyn Fn(&str)) -> Result<Sysroot> {
        let key = cache::digest((&self.identity, flags(arch)));
        let root = cache.root.join(format!("core-{}-{}-{}", self.version(), arch.name(), &key[..12]));
        let libraries = root.join("lib/rustlib").join(arch.triple()).join("lib");
        let _lock = cache::lock(&root)?;
        if !root.join("complete").exists() {
            let sources = self.install_sources(cache, progress)?;
            progress(&format!("compiling core for {}, once for all projects", arch.name()));
            // rustc wants this crate in every build. The GPU back ends expand in place what it would supply.
            let builtins = root.join("compiler_builtins.rs");
            cache::write_whole(&builtins, b"#![feature(compiler_builtins)] #![compiler_builtins] #![no_std]")?;
            cache::create_folder(&libraries)?;
            for (name, source) in [("core", sources.join("core/src/lib.rs")), ("compiler_builtins", builtins)] {
                let mut command = rustc();
                command.env("RUSTC_BOOTSTRAP", "1").arg(source).args(["--crate-name", name, "--crate-type=rlib"]);
                command.args(["--edition=2024", "--target", arch.triple(), "--emit=link", "--cap-lints=allow"]);
                command.args(flags(arch)).arg("-Zforce-unstable-if-unmarked").arg("--sysroot").arg(&root);
                run(command.arg("--out-dir").arg(&libraries)).map_err(|why| {
                    let (sources, version) = (sources.display(), self.version());
                    Error::Toolchain(format!("{why}\nare the sources in {sources} those of Rust {version}?"))
                })?;
            }
            cache::write_whole(&root.join("complete"), sources.as_os_str().as_encoded_bytes())?;
        }
        let origin = cache::digest(cache::read(&root.join("complete"))?);
        Ok(Sysroot { root, core: libraries.join("core.bc"), origin })
    }
}

pub struct Sysroot {
    pub root: PathBuf,
    /// `core`'s bitcode.
    pub core: PathBuf,
    /// A hash of where its sources lay. A `core` from elsewhere is another crate to rustc, and Cargo would not notice.
    pub origin: String,
}

/// rustc's flags for every crate of a kernel build, `core` included.
pub fn flags(arch: Arch) -> Vec<String> {
    let fixed = [
        // Bitcode that LLVM has not touched: optimising before every function is `convergent` duplicates barriers.
        "--emit=llvm-bc",
        "-Copt-level=3",
        "-Cno-prepopulate-passes",
        "-Clinker-plugin-lto",
        "-Ccodegen-units=1",
        "-Zfewer-names=yes",
        // This pass duplicates barriers as well (rust-lang/rust#137086).
        "-Zmir-enable-passes=-JumpThreading",
        // The builder knows functions by their names and files, so they must reach it whole.
        "-Zinline-mir=no",
        "-Csymbol-mangling-version=legacy",
        "-Zunstable-options",
        // A panic is a trap, whose place the line table gives.
        "-Cpanic=immediate-abort",
        "-Zlocation-detail=none",
    ];
    fixed.into_iter().map(String::from).chain([format!("-Ctarget-cpu={}", arch.cpu)]).collect()
}

fn rustc() -> Command {
    Command::new(program("RUSTC", "rustc"))
}

/// The program that Cargo names in `variable`, or else `default`.
pub fn program(variable: &str, default: &str) -> OsString {
    std::env::var_os(variable).unwrap_or_else(|| default.into())
}

/// A command's output, or else why it failed.
pub fn run(command: &mut Command) -> Result<String, String> {
    let name = Path::new(command.get_program()).display().to_string();
    let output = command.stdin(Stdio::null()).output().map_err(|error| format!("cannot run {name}: {error}"))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    Err(format!("{name} failed:\n{}", errors.lines().take(40).collect::<Vec<_>>().join("\n")))
}
