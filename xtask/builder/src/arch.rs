//! The GPUs that we can build for, as the compiler knows them.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::{Error, Result, toolchain};

const DEFAULT: &str = "gfx942";
/// The rows that `all` has always stood for.
const FIRST_ROWS: usize = 5;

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

macro_rules! members {
    ($($_target:ident $target:literal { $($name:literal $version:literal $_card:expr, $_memory:expr;)* })*) => {
        /// The chips that share a row's code: its name, theirs, and what their driver reports.
        const MEMBERS: &[[&str; 3]] = &[$($([$target, $name, $version],)*)*];
    };
}

// A link to the language's table. Depending on that crate would compile it, and its macros, ahead of every build script.
include!("chip/table.rs");

impl Arch {
    /// Every GPU. Later versions add to the end.
    pub const ALL: &[Arch] = ROWS;

    /// Reads a list such as `gfx942,sm_90`, in which `all` stands for every GPU and `native` for those present. A chip
    /// such as `gfx1201` stands for its family.
    ///
    /// ```
    /// let list = wavetile_build::Arch::parse_list("sm_90, gfx942")?;
    /// assert_eq!(list.iter().map(|arch| arch.name()).collect::<Vec<_>>(), ["gfx942", "sm_90"]);
    /// # Ok::<(), wavetile_build::Error>(())
    /// ```
    pub fn parse_list(list: &str) -> Result<Vec<Arch>> {
        let mut named = Vec::new();
        for word in words(list) {
            match (word, Self::ALL.iter().find(|arch| arch.has_name(word))) {
                (_, Some(&arch)) => named.push(arch),
                ("all", _) => named.extend(Self::ALL),
                ("native", _) => named.extend(Self::native()),
                _ => {
                    let known = Self::ALL.iter().flat_map(|arch| arch.chips()).map(|[name, _]| name);
                    let known = known.collect::<Vec<_>>().join(", ");
                    return Err(Error::Setting(format!("unknown GPU `{word}`: choose from {known}, all and native")));
                }
            }
        }
        Ok(if named.is_empty() { Self::native() } else { Self::those(|arch| named.contains(arch)) })
    }

    /// Whether `list` has it only through `all`, which did not always. A crate that cannot be built for it still builds.
    pub(crate) fn is_optional_in(self, list: &str) -> bool {
        let others: Vec<_> = words(list).filter(|&word| word != "all").collect();
        let is_named =
            !others.is_empty() && Self::parse_list(&others.join(",")).is_ok_and(|named| named.contains(&self));
        !Self::ALL[..FIRST_ROWS].contains(&self) && words(list).any(|word| word == "all") && !is_named
    }

    /// The name of each chip that runs its code, and what that one's driver reports.
    fn chips(self) -> impl Iterator<Item = [&'static str; 2]> {
        let members = MEMBERS.iter().filter(move |it| it[0] == self.name).map(|&[_, name, version]| [name, version]);
        members.chain((!self.is_generic()).then_some([self.name, self.version]))
    }

    fn has_name(self, name: &str) -> bool {
        self.name == name || self.chips().any(|[chip, _]| chip == name)
    }

    /// Whether several chips run its code.
    pub(crate) fn is_generic(self) -> bool {
        self.version.is_empty()
    }

    /// The GPUs of this machine, or gfx942 if it has none of ours.
    fn native() -> Vec<Arch> {
        let nodes = fs::read_dir("/sys/class/kfd/kfd/topology/nodes").into_iter().flatten().flatten();
        let properties: String = nodes.flat_map(|node| fs::read_to_string(node.path().join("properties"))).collect();
        let present = Self::those(|arch| match arch.vendor {
            Vendor::Amd => arch.is_listed_in(&properties),
            Vendor::Nvidia => has_nvidia(arch.version),
        });
        if present.is_empty() { Self::those(|arch| arch.name == DEFAULT) } else { present }
    }

    /// Whether one of its chips is among the `properties` of the nodes of amdgpu's topology.
    fn is_listed_in(self, properties: &str) -> bool {
        let is_listed = |version| properties.lines().any(|it| it.strip_prefix("gfx_target_version ") == Some(version));
        self.chips().any(|[_, version]| is_listed(version))
    }

    fn those(keep: impl Fn(&Arch) -> bool) -> Vec<Arch> {
        Self::ALL.iter().copied().filter(keep).collect()
    }

    /// The vendor's name for the chip or the family, such as `gfx942` or `gfx12-generic`.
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

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ';', ' ']).filter(|word| !word.is_empty())
}

/// A machine with any other NVIDIA GPU runs the emulator, and so needs AMD's kernels. Where the driver's tool is absent
/// and cannot say, the GPU is taken for ours.
fn has_nvidia(version: &str) -> bool {
    let ask = || toolchain::run(Command::new("nvidia-smi").args(["--query-gpu=compute_cap", "--format=csv,noheader"]));
    Path::new("/dev/nvidiactl").exists() && ask().ok().is_none_or(|gpus| gpus.lines().any(|gpu| gpu.trim() == version))
}

#[test]
fn a_chip_is_known_by_its_version_in_the_topology() {
    for (version, name) in [(90402, "gfx942"), (110501, "gfx11-generic"), (120001, "gfx12-generic")] {
        let properties = format!("gfx_target_version 0\ngfx_target_version {version}\ngfx_target_version 100306\n");
        let found = Arch::those(|arch| arch.is_amd() && arch.is_listed_in(&properties));
        assert_eq!(Vec::from_iter(found.iter().map(|arch| arch.name)), [name]);
    }
}
