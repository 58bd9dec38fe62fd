//! Compiles a crate of wavetile kernels to AMDGPU code objects and PTX, with nothing but the Rust toolchain.
//!
//! A build script calls [`build`]. [`Builder`] has the options, and gives other tools the kernels themselves.

mod arch;
mod bundle;
mod cache;
mod cargo;
mod codegen;
mod entry;
mod error;
mod facts;
mod llvm;
mod metadata;
mod pipeline;
mod program;
mod script;
mod settings;
mod sources;
mod toolchain;
mod warnings;

use std::path::{Path, PathBuf};

pub use arch::Arch;
pub use cache::cache_folder;
pub use error::{Error, Result};
pub use script::build;
pub use toolchain::Toolchain;

/// A build of one crate's kernels.
///
/// What is not set here comes from `WAVETILE_ARCH` and `WAVETILE_KERNELS`.
///
/// ```no_run
/// let built = wavetile_build::Builder::new("my-kernels").arch("gfx942,sm_90").compile()?;
/// built.write("target/kernels".as_ref())?;
/// # Ok::<(), wavetile_build::Error>(())
/// ```
#[must_use]
pub struct Builder {
    package: String,
    manifest: PathBuf,
    features: Vec<String>,
    arch: String,
    filter: String,
    target: Option<PathBuf>,
    keep: Option<PathBuf>,
    line_tables: bool,
    is_large: bool,
    progress: Box<dyn Fn(&str) + Send + Sync>,
}

impl Builder {
    /// A build of `package`, which is in the workspace of the current folder or is a dependency of it.
    pub fn new(package: &str) -> Self {
        Self {
            package: package.into(),
            manifest: "Cargo.toml".into(),
            features: Vec::new(),
            arch: settings::get(settings::ARCH).unwrap_or_default(),
            filter: settings::get(settings::KERNELS).unwrap_or_default(),
            target: None,
            keep: None,
            line_tables: true,
            is_large: false,
            progress: Box::new(|_| {}),
        }
    }

    /// Looks for the package from this `Cargo.toml`.
    pub fn manifest(self, path: impl Into<PathBuf>) -> Self {
        Self { manifest: path.into(), ..self }
    }

    /// Turns on a Cargo feature of the package.
    pub fn feature(mut self, name: &str) -> Self {
        self.features.push(name.into());
        self
    }

    /// Builds for these GPUs, written as for [`Arch::parse_list`].
    pub fn arch(self, list: &str) -> Self {
        Self { arch: list.into(), ..self }
    }

    /// Builds only the kernels whose symbols contain one of these patterns, which have commas between them and may
    /// use `*` and `?`. With `none`, nothing is built and no toolchain is needed.
    pub fn kernels(self, filter: &str) -> Self {
        Self { filter: filter.into(), ..self }
    }

    /// Puts Cargo's files for the GPUs here. The default is `wavetile` in the project's target folder.
    pub fn target_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { target: Some(folder.into()), ..self }
    }

    /// Leaves each kernel's optimised IR and assembly in `folder/ARCH/SYMBOL.ll` and `.s`, even if it is refused.
    pub fn keep(self, folder: impl Into<PathBuf>) -> Self {
        Self { keep: Some(folder.into()), ..self }
    }

    /// Whether code objects carry line tables, as they do by default. The instructions are the same either way.
    pub fn line_tables(self, line_tables: bool) -> Self {
        Self { line_tables, ..self }
    }

    /// Only for the prebuilt kernels, of which there are hundreds: shares them among several runs of rustc.
    #[doc(hidden)]
    pub fn __large(self) -> Self {
        Self { is_large: true, ..self }
    }

    /// Calls `report` with a line of text before each slow step.
    pub fn on_progress(self, report: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { progress: Box::new(report), ..self }
    }

    /// Builds the kernels.
    pub fn compile(&self) -> Result<Built> {
        let mut built = Built { archs: Arch::parse_list(&self.arch)?, ..Built::default() };
        if self.patterns().as_deref() == Some("none") {
            return Ok(built);
        }
        let target = self.target.clone().unwrap_or_else(|| self.manifest.with_file_name("target").join("wavetile"));
        let target = std::path::absolute(&target).map_err(Error::io(&target))?;
        let pipeline = pipeline::Pipeline::new(self, &target)?;
        for arch in built.archs.clone() {
            match pipeline.build(arch, &mut built) {
                Err(why @ (Error::Rust { .. } | Error::Kernels { .. })) if arch.is_optional_in(&self.arch) => {
                    built.archs.retain(|&it| it != arch);
                    built.left_out.push(format!("`all` leaves out {}, since {why}", arch.name()));
                }
                result => result?,
            }
        }
        built.inputs.sort();
        built.inputs.dedup();
        let of_kernels = built.own_warnings().collect::<Vec<_>>();
        built.warnings.extend(of_kernels.iter().map(|warning| format!("warning: {warning}\n")));
        built.warnings.sort();
        built.warnings.dedup();
        Ok(built)
    }

    /// The filter as `#[kernel]` reads it, unless it lets everything through.
    fn patterns(&self) -> Option<String> {
        let patterns: Vec<_> = self.filter.split([',', ' ']).filter(|pattern| !pattern.is_empty()).collect();
        (!patterns.is_empty() && patterns != ["all"]).then(|| patterns.join(","))
    }
}

/// The result of a build.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Built {
    /// The GPUs that were built for.
    pub archs: Vec<Arch>,
    /// The kernels, by GPU and then by name.
    pub kernels: Vec<Kernel>,
    /// The source files that they were made from.
    pub inputs: Vec<PathBuf>,
    /// What rustc warned of, and what is likely to make a kernel slow.
    pub warnings: Vec<String>,
    left_out: Vec<String>,
}

impl Built {
    /// The lines of the warnings that are not rustc's.
    fn own_warnings(&self) -> impl Iterator<Item = String> {
        let left_out = self.left_out.iter().flat_map(|why| why.lines().filter(|it| !it.is_empty()).take(12));
        self.kernels.iter().flat_map(Kernel::warnings).chain(left_out.map(String::from))
    }

    /// Writes each kernel to `folder/ARCH/SYMBOL.hsaco` or `.ptx`.
    pub fn write(&self, folder: &Path) -> Result<()> {
        self.kernels.iter().try_for_each(|kernel| cache::write_whole(&folder.join(kernel.path()), &kernel.image))
    }
}

/// One kernel, compiled for one GPU.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kernel {
    /// The GPU.
    pub arch: Arch,
    /// Its symbol.
    pub name: String,
    /// Its code object, or its PTX.
    pub image: Vec<u8>,
    /// Whether an earlier build had made it.
    pub was_cached: bool,
    /// A line each.
    warnings: String,
}

impl Kernel {
    fn warnings(&self) -> impl Iterator<Item = String> {
        self.warnings.lines().map(|warning| format!("kernel `{}` for {}: {warning}", self.name, self.arch.name()))
    }

    /// Its file within a folder of kernels.
    pub fn path(&self) -> PathBuf {
        Path::new(self.arch.name()).join(&self.name).with_extension(self.arch.extension())
    }
}
