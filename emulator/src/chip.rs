//! The chips that the emulator knows.

use serde::Serialize;
use std::fmt;

/// An AMD Instinct architecture, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Chip {
    /// CDNA 1: MI100.
    Gfx908,
    /// CDNA 2: MI200 series.
    Gfx90a,
    /// CDNA 3: MI300 series.
    Gfx942,
    /// CDNA 4: MI350 series.
    Gfx950,
}

impl Chip {
    /// Every chip, oldest first.
    pub const ALL: [Chip; 4] = [Chip::Gfx908, Chip::Gfx90a, Chip::Gfx942, Chip::Gfx950];

    /// LLVM's name for the chip, such as `gfx942`.
    pub const fn name(self) -> &'static str {
        match self {
            Chip::Gfx908 => "gfx908",
            Chip::Gfx90a => "gfx90a",
            Chip::Gfx942 => "gfx942",
            Chip::Gfx950 => "gfx950",
        }
    }

    /// The LDS of one compute unit, which is also the most that a workgroup can have.
    pub const fn lds_bytes(self) -> u32 {
        match self {
            Chip::Gfx950 => 160 << 10,
            _ => 64 << 10,
        }
    }

    pub(crate) fn from_elf_flags(flags: u32) -> Option<Chip> {
        match flags & 0xff {
            0x30 => Some(Chip::Gfx908),
            0x3f => Some(Chip::Gfx90a),
            // The second is gfx9-4-generic, which is what gfx942 and gfx950 share.
            0x4c | 0x5f => Some(Chip::Gfx942),
            0x4f => Some(Chip::Gfx950),
            _ => None,
        }
    }
}

impl fmt::Display for Chip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
