//! Why a mutant that the checker passes is harmless.

use super::Change::{self, *};
use std::path::Path;
use wavetile_emulator::AssemblyLine;

const FIRST_TURN: &str = "the first turn hands no tile over, so its barriers only keep the two groups alternating";
const BOTTOM_HALF: &str = "the last store is to A's bottom half, which is read only after the next wait and barrier";
const OWN_HALF: &str = "the leading group fills the top and the left, which are read first, and the other the rest";
const REPEATED: &str = "it comes straight after the barrier that ends the stagger, with no LDS access between";

/// A mutant, some text of its source line, and the reason. Each was worked out from the assembly.
const REASONS: [(Change, &str, &str); 14] = [
    (Barrier, "turns.compute((), ", FIRST_TURN),
    (Barrier, "(sums, team.barrier((a_ready, b_ready)))", REPEATED),
    (Barrier, "(sums, (team.barrier(even), odd))", REPEATED),
    (Barrier, "        team.lds_barrier(ready)", "a tile of one band never refills the epilogue's LDS"),
    (Lgkmcnt, "        team.lds_barrier(ready)", "the band's reads were already awaited, where their values were used"),
    (Lgkmcnt, "team.barrier((a_free, b_free))", BOTTOM_HALF),
    (Lgkmcnt, "turns.compute(a_free, ", BOTTOM_HALF),
    (Barrier, "let b_free = turns.compute(b_ready", OWN_HALF),
    (Barrier, "let a_free = turns.compute(a_ready", OWN_HALF),
    (Barrier, "turns.compute(wait(other, loads)", OWN_HALF),
    (Barrier, "(team.barrier(ready), free)", "it comes straight after the last step's barrier"),
    (Lgkmcnt, "(team.lds_barrier(ready), free)", "the last step's reads were awaited before their products"),
    (Vmcnt, "a.wait(later", "the first wait does not count the loads of the scales and the bias, which come later"),
    (Lgkmcnt, "a.wait(later", "the first wait has no LDS access to wait for"),
];

/// Outside the pipelines, and away from barriers, every wait is LLVM's own and guards only a register.
pub const STRICTER_THAN_NEEDED: &str =
    "LLVM waits for more than it must: it orders loads that return in order, or allows for a path never taken";

/// `next` is the instruction after the mutant's.
pub fn reason(change: Change, line: &AssemblyLine, next: &AssemblyLine) -> Option<&'static str> {
    let source = line.source.as_ref()?;
    if change != Barrier && !next.text.starts_with("s_barrier") && !source.file.contains("/pipeline/") {
        return Some(STRICTER_THAN_NEEDED);
    }
    let text = source_text(line)?;
    REASONS.iter().find(|reason| reason.0 == change && text.contains(reason.1)).map(|reason| reason.2)
}

/// The reason for a mutant that no problem runs.
pub fn unreached(change: Change, line: &AssemblyLine, writes_halves: bool) -> Option<&'static str> {
    let text = source_text(line)?;
    if !writes_halves
        && ["batch.bits().matrix(spot.matrix)", "bits.bitcast::<bf16>().cast()"].iter().any(|it| text.contains(it))
    {
        return Some("it reads an old C of 16 bits, which this kernel is never given");
    }
    let may_trap = change == Lgkmcnt && [".gather_or(", ".typed()"].iter().any(|call| text.contains(call));
    may_trap.then_some("it lies on LLVM's way out of the epilogue, by the trap for an operand of the wrong type")
}

fn source_text(line: &AssemblyLine) -> Option<String> {
    let source = line.source.as_ref()?;
    let file = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(&source.file)).ok()?;
    file.lines().nth(source.line as usize - 1).map(String::from)
}
