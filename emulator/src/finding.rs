//! What went wrong in a kernel, and where.

use crate::SourceLine;
use serde::Serialize;
use std::fmt;

/// One thing that went wrong in a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What sort of thing it is.
    pub kind: FindingKind,
    /// The memory concerned, if any.
    pub space: Option<Space>,
    /// The address concerned, if any.
    pub address: Option<u64>,
    /// The argument whose buffer the address lies in or beside, and how many bytes past that pointer it lies.
    pub argument: Option<(String, i64)>,
    /// What happened, in a sentence.
    pub message: String,
    /// Where it happened, and then the other side if there is one.
    pub sites: Vec<Site>,
}

/// The sorts of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// Two accesses, one of them a write, that nothing puts in order.
    Race,
    /// A register or LDS was used before the `s_waitcnt` that covers its load.
    MissingWait,
    /// An access outside every allocation, or past the workgroup's LDS or the lane's scratch.
    OutOfBounds,
    /// Bytes that nobody wrote reached global memory, or decided a branch or a store's address.
    Uninitialised,
    /// The waves or lanes of a workgroup did not all pass the same number of barriers.
    BarrierMismatch,
    /// A workgroup passed [`Options::instruction_limit`](crate::Options::instruction_limit).
    Endless,
    /// The kernel trapped, as a Rust kernel does when it panics.
    Trap,
    /// The bytes are no instruction of this chip, or one that the emulator does not run.
    Unsupported,
    /// Two instructions are closer than the hardware allows: an `s_nop` is missing or too short.
    MissingWaitState,
    /// A form of an instruction that this chip is known to get wrong.
    Erratum,
    /// Only part of a wave ran a matrix instruction, or a lane took a value from one that was not active. On
    /// gfx11, also the halves of a wave that gave WMMA different factors.
    PartialWave,
}

/// A kind of GPU memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Space {
    /// A workgroup's local data share.
    Lds,
    /// Device memory.
    Global,
    /// A lane's private stack.
    Scratch,
}

/// An instruction, and who ran it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Site {
    /// Its part in the finding, such as `write` or `read`.
    pub role: &'static str,
    /// The workgroup's position in the grid.
    pub workgroup: [u32; 3],
    /// The wave's number in its workgroup.
    pub wave: u32,
    /// The first lane concerned, unless the whole wave is.
    pub lane: Option<u32>,
    /// The instruction's address in the code object, as a disassembler shows it.
    pub address: u64,
    /// The instruction in assembly.
    pub instruction: String,
    /// The source line, if the code object has a line table.
    pub source: Option<SourceLine>,
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            FindingKind::Race => "race",
            FindingKind::MissingWait => "missing s_waitcnt",
            FindingKind::OutOfBounds => "access out of bounds",
            FindingKind::Uninitialised => "uninitialised data",
            FindingKind::BarrierMismatch => "barrier mismatch",
            FindingKind::Endless => "endless kernel",
            FindingKind::Trap => "trap",
            FindingKind::Unsupported => "unsupported instruction",
            FindingKind::MissingWaitState => "missing wait state",
            FindingKind::Erratum => "erratum",
            FindingKind::PartialWave => "partial wave",
        })
    }
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Space::Lds => "LDS",
            Space::Global => "global memory",
            Space::Scratch => "scratch memory",
        })
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.role)?;
        if let Some(source) = &self.source {
            write!(f, " at {source}")?;
        }
        let [x, y, z] = self.workgroup;
        write!(f, " by workgroup ({x}, {y}, {z}), wave {}", self.wave)?;
        if let Some(lane) = self.lane {
            write!(f, ", lane {lane}")?;
        }
        write!(f, "\n      {:#x}: {}", self.address, self.instruction)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        if let Some(space) = self.space {
            write!(f, " in {space}")?;
        }
        if let Some(address) = self.address {
            write!(f, " at {address:#x}")?;
        }
        if let Some((name, offset)) = &self.argument {
            write!(f, " (byte {offset} of {name})")?;
        }
        write!(f, ": {}", self.message)?;
        self.sites.iter().try_for_each(|site| write!(f, "\n  {site}"))
    }
}
