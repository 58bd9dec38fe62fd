//! The compiler, its LLVM and linker, and a `core` for each GPU.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::cache::{self, Cache};
use crate::{Arch, Error, Result, codegen, llvm};

/// The oldest Rust with everything that kernels use.
const OLDEST_MINOR: u32 = 95;

/// The Rust compiler in use, and the parts of it that kernels are built with.
#[derive(Clone, Debug)]
pub struct Toolchain {
    /// All that `rustc -vV` says.
    pub(crate) identity: String,
    pub(crate) sysroot: PathBuf,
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

    /// Loads its LLVM, which must have both GPU back ends, and gives the library's path.
    pub fn llvm(&self) -> Result<PathBuf> {
        let folder = self.sysroot.join("lib");
        let files = fs::read_dir(&folder).into_iter().flatten().flatten();
        let libraries = files.filter(|file| file.file_name().to_string_lossy().starts_with("libLLVM"));
        // A conda environment may hold other LLVMs, and a linker script has nearly the same name as the library.
        let rank = |file: &fs::DirEntry| {
            let bytes = fs::metadata(file.path()).map_or(0, |metadata| metadata.len());
            (file.file_name().to_string_lossy().contains("-rust-"), bytes)
        };
        let library = libraries.max_by_key(rank).map(|file| file.path());
        let library = library.ok_or_else(|| self.incomplete(&format!("no libLLVM in {}", folder.display())))?;
        llvm::load(&library, &codegen::llvm_options())
            .map_err(|why| self.incomplete(&format!("an LLVM that cannot be used ({why})")))?;
        Ok(library)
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
