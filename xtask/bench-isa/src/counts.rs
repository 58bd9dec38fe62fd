//! The figures of one kernel.

use wavetile::emulator::{CodeObject, InstructionKind::*};

use crate::Result;

/// In each column, less is better.
pub const COLUMNS: [&str; 8] =
    ["VGPRs", "VALU", "LDS+global", "AGPR-moves", "flat", "scratch-bytes", "conflicts", "all-but-MFMA"];

/// A figure for each of [`COLUMNS`], where it was measured.
#[derive(Clone, Copy)]
pub struct Counts(pub [Option<f64>; COLUMNS.len()]);

impl Counts {
    /// Counts the first kernel of a code object.
    pub fn of(image: &[u8], conflicts: Option<u64>) -> Result<Counts> {
        let object = CodeObject::parse(image)?;
        let kernel = object.kernels().first().ok_or("a code object has no kernel")?;
        let hot = kernel.inspect()?.hot_loop.ok_or_else(|| format!("{} has no loop with an MFMA", kernel.name()))?;
        let tenths = |count: f64| Some((count * 10.0).round() / 10.0);
        let per_mflop = |kinds: &[_]| {
            let count: u32 = kinds.iter().filter_map(|kind| hot.mix.get(kind)).sum();
            tenths(f64::from(count) * f64::from(1 << 20) / hot.flops as f64)
        };
        Ok(Counts([
            Some(kernel.metadata().vgprs.into()),
            per_mflop(&[Valu]),
            per_mflop(&[Lds, Vmem]),
            per_mflop(&[AccMoves]),
            per_mflop(&[Flat]),
            Some(kernel.metadata().scratch_bytes.into()),
            conflicts.map(|count| count as f64),
            tenths(hot.other_instructions_per_mflop),
        ]))
    }
}

pub fn titles() -> String {
    COLUMNS.map(|title| format!("  {title}")).concat()
}

impl std::fmt::Display for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().zip(COLUMNS).try_for_each(|(count, title)| {
            write!(f, "  {:>1$}", count.map_or("-".into(), |count| count.to_string()), title.len())
        })
    }
}
