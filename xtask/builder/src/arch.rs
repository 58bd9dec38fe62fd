//! The GPUs that we can build for, as the compiler knows them.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::{Error, Result, toolchain};

const DEFAULT: &str = "gfx942";

/// A GPU to build for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arch {
    name: &'static str,
    /// LLVM's name for it.
    pub(crate) cpu: &'static str,
    vendor: Vendor,
    /// What the vendor's driver reports for it.
    version: &'static str,
    sums_in_agprs: bool,
    features: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Vendor {
    Amd,
    Nvidia,
}

macro_rules! chips {
    ($(
        $(#[$doc:meta])*
        $chip:ident {
            name: $name:literal, vendor: $vendor:ident, llvm: $cpu:literal, version: $version:literal,
            sums_in_agprs: $agprs:literal, llvm_features: $features:literal, $($rest:tt)*
        }
    )*) => {
        const ROWS: &[Arch] = &[$(Arch {
            name: $name, cpu: $cpu, vendor: Vendor::$vendor, version: $version, sums_in_agprs: $agprs, features: $features,
        }),*];
    };
}

// A link to the language's table. Depending on that crate would compile it, and its macros, ahead of every build script.
include!("chip/table.rs");

impl Arch {
    /// Every GPU. Later versions add to the end.
    pub const ALL: &[Arch] = ROWS;

    /// Reads a list such as `gfx942,sm_90`, in which `all` stands for every GPU and `native` for those present.
    ///
    /// ```
    /// let list = wavetile_build::Arch::parse_list("sm_90, gfx942")?;
    /// assert_eq!(list.iter().map(|arch| arch.name()).collect::<Vec<_>>(), ["gfx942", "sm_90"]);
    /// # Ok::<(), wavetile_build::Error>(())
    /// ```
    pub fn parse_list(list: &str) -> Result<Vec<Arch>> {
        let mut named = Vec::new();
        for word in list.split([',', ';', ' ']).filter(|word| !word.is_empty()) {
            match (word, Self::ALL.iter().find(|arch| arch.name == word)) {
                (_, Some(&arch)) => named.push(arch),
                ("all", _) => named.extend(Self::ALL),
                ("native", _) => named.extend(Self::native()),
                _ => {
                    let known = Self::ALL.iter().map(|arch| arch.name).collect::<Vec<_>>().join(", ");
                    return Err(Error::Setting(format!("unknown GPU `{word}`: choose from {known}, all and native")));
                }
            }
        }
        Ok(if named.is_empty() { Self::native() } else { Self::those(|arch| named.contains(arch)) })
    }

    /// The GPUs of this machine, or gfx942 if it has none of ours.
    fn native() -> Vec<Arch> {
        let nodes = fs::read_dir("/sys/class/kfd/kfd/topology/nodes").into_iter().flatten().flatten();
        let properties: String = nodes.flat_map(|node| fs::read_to_string(node.path().join("properties"))).collect();
        let present = Self::those(|arch| match arch.vendor {
            Vendor::Amd => {
                properties.lines().any(|line| line.strip_prefix("gfx_target_version ") == Some(arch.version))
            }
            Vendor::Nvidia => has_nvidia(arch.version),
        });
        if present.is_empty() { Self::those(|arch| arch.name == DEFAULT) } else { present }
    }

    fn those(keep: impl Fn(&Arch) -> bool) -> Vec<Arch> {
        Self::ALL.iter().copied().filter(keep).collect()
    }

    /// The vendor's name for the chip, such as `gfx942`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// How the names of its kernels' files end: `hsaco` or `ptx`.
    pub fn extension(self) -> &'static str {
        if self.is_amd() { "hsaco" } else { "ptx" }
    }

    pub(crate) fn is_amd(self) -> bool {
        self.vendor == Vendor::Amd
    }

    pub(crate) fn triple(self) -> &'static str {
        if self.is_amd() { "amdgcn-amd-amdhsa" } else { "nvptx64-nvidia-cuda" }
    }

    pub(crate) fn features(self) -> &'static str {
        self.features
    }

    /// The file in `wavetile-kernel` that holds what Rust cannot spell.
    pub(crate) fn prelude(self) -> &'static str {
        if self.is_amd() { "src/arch/amdgpu.ll" } else { "src/arch/nvptx.ll" }
    }

    /// gfx90a's firmware may too, but AMD's own kernels ask for it only on these.
    pub(crate) fn preloads_arguments(self) -> bool {
        matches!(self.cpu, "gfx942" | "gfx950")
    }

    pub(crate) fn needs_agprs(self) -> bool {
        self.sums_in_agprs
    }
}

/// A machine with any other NVIDIA GPU runs the emulator, and so needs AMD's kernels. Where the driver's tool is absent
/// and cannot say, the GPU is taken for ours.
fn has_nvidia(version: &str) -> bool {
    let ask = || toolchain::run(Command::new("nvidia-smi").args(["--query-gpu=compute_cap", "--format=csv,noheader"]));
    Path::new("/dev/nvidiactl").exists() && ask().ok().is_none_or(|gpus| gpus.lines().any(|gpu| gpu.trim() == version))
}
