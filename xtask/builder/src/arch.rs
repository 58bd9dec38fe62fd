//! The GPUs that we can build for, as the compiler knows them.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::{Error, Result, toolchain};

/// A GPU to build for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arch {
    name: &'static str,
    /// LLVM's name for it.
    pub(crate) cpu: &'static str,
    /// Its `gfx_target_version` in the AMD driver's topology.
    kfd_version: Option<&'static str>,
}

const GFX942: Arch = Arch { name: "gfx942", cpu: "gfx942", kfd_version: Some("90402") };
const SM_90: Arch = Arch { name: "sm_90", cpu: "sm_90a", kfd_version: None };

impl Arch {
    /// Every GPU, AMD first.
    pub const ALL: &[Arch] = &[
        Arch { name: "gfx908", cpu: "gfx908", kfd_version: Some("90008") },
        Arch { name: "gfx90a", cpu: "gfx90a", kfd_version: Some("90010") },
        GFX942,
        Arch { name: "gfx950", cpu: "gfx950", kfd_version: Some("90500") },
        SM_90,
    ];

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
        let present = Self::those(|arch| match arch.kfd_version {
            Some(version) => properties.lines().any(|line| line.strip_prefix("gfx_target_version ") == Some(version)),
            None => has_hopper(),
        });
        if present.is_empty() { vec![GFX942] } else { present }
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
        self.kfd_version.is_some()
    }

    pub(crate) fn triple(self) -> &'static str {
        if self.is_amd() { "amdgcn-amd-amdhsa" } else { "nvptx64-nvidia-cuda" }
    }

    pub(crate) fn features(self) -> &'static str {
        if self.is_amd() { "" } else { "+ptx84" }
    }

    /// The file in `wavetile-kernel` that holds what Rust cannot spell.
    pub(crate) fn prelude(self) -> &'static str {
        if self.is_amd() { "src/arch/amdgpu.ll" } else { "src/arch/nvptx.ll" }
    }

    /// gfx908's matrix instructions accumulate nowhere else.
    pub(crate) fn needs_agprs(self) -> bool {
        self.name == "gfx908"
    }
}

/// A machine with any other NVIDIA GPU runs the emulator, and so needs AMD's kernels. Where the driver's tool is absent
/// and cannot say, the GPU is taken for a Hopper.
fn has_hopper() -> bool {
    let ask = || toolchain::run(Command::new("nvidia-smi").args(["--query-gpu=compute_cap", "--format=csv,noheader"]));
    Path::new("/dev/nvidiactl").exists() && ask().ok().is_none_or(|gpus| gpus.lines().any(|gpu| gpu.trim() == "9.0"))
}
