//! What the compiler says about each kernel: the MessagePack note and the kernel descriptor.

use crate::Chip;
use serde::{Deserialize, Serialize};

/// A kernel's arguments and resources.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Metadata {
    /// The arguments that the caller passes, in order.
    pub args: Vec<Argument>,
    /// Bytes of LDS that the kernel declares; a launch may add more.
    pub lds_bytes: u32,
    /// Bytes of scratch for each lane.
    pub scratch_bytes: u32,
    /// Vector registers for each lane. From gfx90a on this includes the AGPRs.
    pub vgprs: u32,
    /// Accumulation registers for each lane.
    pub agprs: u32,
    /// Scalar registers for each wave.
    pub sgprs: u32,
    /// The most threads that a workgroup may have.
    pub max_threads: u32,
    /// The only block that the kernel accepts, if it names one.
    pub required_block: Option<[u32; 3]>,
}

impl Metadata {
    /// The length of the packed arguments: where the last one ends.
    pub fn args_bytes(&self) -> usize {
        self.args.iter().map(|arg| arg.offset as usize + arg.size as usize).max().unwrap_or(0)
    }
}

/// One argument of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Argument {
    /// Its name, if the compiler kept it.
    pub name: Option<String>,
    /// Where it starts in the packed arguments.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// What it is.
    pub kind: ArgumentKind,
}

/// What an [`Argument`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ArgumentKind {
    /// An address in device memory.
    Pointer,
    /// A scalar or a struct, passed by value.
    Value,
    /// Something else, such as an image or an OpenCL pointer to LDS.
    Other,
}

#[derive(Deserialize)]
pub(super) struct Note {
    #[serde(rename = "amdhsa.kernels", default)]
    pub kernels: Vec<KernelNote>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct KernelNote {
    #[serde(rename = ".symbol")]
    pub symbol: String,
    #[serde(rename = ".args")]
    pub args: Vec<ArgumentNote>,
    #[serde(rename = ".kernarg_segment_size")]
    pub kernarg_bytes: u32,
    #[serde(rename = ".vgpr_count")]
    vgprs: Option<u32>,
    #[serde(rename = ".agpr_count")]
    agprs: Option<u32>,
    #[serde(rename = ".sgpr_count")]
    sgprs: Option<u32>,
    #[serde(rename = ".sgpr_spill_count")]
    pub spilled_sgprs: u32,
    #[serde(rename = ".max_flat_workgroup_size")]
    max_threads: u32,
    #[serde(rename = ".reqd_workgroup_size")]
    required_block: Option<[u32; 3]>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ArgumentNote {
    #[serde(rename = ".name")]
    name: Option<String>,
    #[serde(rename = ".offset")]
    pub offset: u32,
    #[serde(rename = ".size")]
    pub size: u32,
    /// It starts with `hidden_` if the runtime supplies the argument.
    #[serde(rename = ".value_kind")]
    pub kind: String,
}

impl KernelNote {
    pub fn arguments_fit(&self) -> bool {
        self.args.iter().all(|arg| u64::from(arg.offset) + u64::from(arg.size) <= u64::from(self.kernarg_bytes))
    }

    pub fn metadata(&self, descriptor: &Descriptor, chip: Chip) -> Metadata {
        let explicit = self.args.iter().filter(|arg| !arg.kind.starts_with("hidden_")).map(|arg| Argument {
            name: arg.name.clone(),
            offset: arg.offset,
            size: arg.size,
            kind: match arg.kind.as_str() {
                "global_buffer" => ArgumentKind::Pointer,
                "by_value" => ArgumentKind::Value,
                _ => ArgumentKind::Other,
            },
        });
        // Hand-written metadata may leave counts out. The descriptor has them, rounded up.
        let is_unified = chip.isa().unified_registers;
        let vgprs =
            self.vgprs.unwrap_or(((descriptor.rsrc1 & 63) + 1) * if is_unified || chip.is_rdna() { 8 } else { 4 });
        let accum_offset = ((descriptor.rsrc3 & 63) + 1) * 4;
        let agprs = if is_unified { vgprs.saturating_sub(accum_offset).min(256) } else { 0 };
        Metadata {
            args: explicit.collect(),
            lds_bytes: descriptor.lds_bytes,
            scratch_bytes: descriptor.scratch_bytes,
            vgprs,
            agprs: self.agprs.unwrap_or(agprs),
            sgprs: self.sgprs.unwrap_or(((descriptor.rsrc1 >> 6 & 15) + 1) * 8),
            max_threads: if self.max_threads == 0 { 1024 } else { self.max_threads.min(1024) },
            required_block: self.required_block,
        }
    }
}

/// The 64 bytes from which the hardware starts a kernel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Descriptor {
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    /// The first instruction's address in the code object.
    pub entry: u64,
    pub rsrc1: u32,
    pub rsrc2: u32,
    rsrc3: u32,
    pub properties: u16,
    pub preload: u16,
}

impl Descriptor {
    pub(super) fn parse(address: u64, bytes: [u8; 64]) -> Descriptor {
        let word = |at: usize| u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]);
        Descriptor {
            lds_bytes: word(0),
            scratch_bytes: word(4),
            entry: address.wrapping_add(u64::from(word(16)) | u64::from(word(20)) << 32),
            rsrc1: word(48),
            rsrc2: word(52),
            rsrc3: word(44),
            properties: word(56) as u16,
            preload: (word(56) >> 16) as u16,
        }
    }

    pub fn has_waves_of_32(&self) -> bool {
        self.properties & 1 << 10 != 0
    }

    /// Whether RDNA spreads a workgroup over a pair of compute units.
    pub fn is_in_wgp_mode(&self) -> bool {
        self.rsrc1 & 1 << 29 != 0
    }

    pub fn has_dynamic_stack(&self) -> bool {
        self.properties & 1 << 11 != 0
    }
}
