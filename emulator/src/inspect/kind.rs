//! The sorts of instruction that mixes and profiles count.

use serde::Serialize;
use std::fmt;

/// A sort of instruction, told by its mnemonic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum InstructionKind {
    /// Dense matrix instructions: MFMA and WMMA.
    Mfma,
    /// Moves to and from AGPRs.
    AccMoves,
    /// Other vector arithmetic.
    Valu,
    /// `ds_` instructions.
    Lds,
    /// `scratch_` loads and stores.
    Scratch,
    /// `flat_` loads, stores and atomics.
    Flat,
    /// `buffer_` and `global_` instructions.
    Vmem,
    /// `s_waitcnt` and the other waits, `s_nop` and `s_delay_alu`.
    Waits,
    /// `s_barrier`, and each half of gfx12's.
    Barriers,
    /// Other scalar instructions, loads and branches included.
    Salu,
    /// Anything else.
    Other,
}

use InstructionKind::*;

/// Each kind's name, and how its mnemonics start. The first match counts.
const KINDS: [(InstructionKind, &str, &[&str]); 10] = [
    (Mfma, "mfma", &["v_mfma", "v_wmma"]),
    (AccMoves, "acc_moves", &["v_accvgpr"]),
    (Valu, "valu", &["v_"]),
    (Lds, "lds", &["ds_"]),
    (Scratch, "scratch", &["scratch_"]),
    (Flat, "flat", &["flat_"]),
    (Vmem, "vmem", &["buffer_", "global_"]),
    (Waits, "waits", &["s_wait", "s_nop", "s_delay_alu"]),
    (Barriers, "barriers", &["s_barrier"]),
    (Salu, "salu", &["s_"]),
];

impl InstructionKind {
    pub(crate) fn of(text: &str) -> InstructionKind {
        KINDS
            .iter()
            .find(|(_, _, starts)| starts.iter().any(|start| text.starts_with(start)))
            .map_or(Other, |row| row.0)
    }
}

impl fmt::Display for InstructionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(KINDS.iter().find(|row| row.0 == *self).map_or("other", |row| row.1))
    }
}
