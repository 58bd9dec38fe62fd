//! The loop that does a kernel's matrix work.

use super::{AssemblyLine, InstructionKind};
use serde::Serialize;
use std::collections::BTreeMap;

/// Of the innermost loops that have matrix instructions, the one with the most work. The counts are static: they say
/// what the compiler emitted for one pass of one wave, and not how long a GPU takes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct HotLoop {
    /// The address of its first instruction.
    pub start: u64,
    /// The address of its backward branch.
    pub end: u64,
    /// The mnemonic of its first matrix instruction.
    pub opcode: String,
    /// Two for each product of its matrix instructions, by the shape in their mnemonics.
    pub flops: u64,
    /// How many instructions it has of each kind.
    pub mix: BTreeMap<InstructionKind, u32>,
    /// Its instructions other than MFMA, for each 2^20 of `flops`.
    pub other_instructions_per_mflop: f64,
}

fn mnemonic(line: &AssemblyLine) -> &str {
    line.text.split(' ').next().unwrap_or_default()
}

fn flops(line: &AssemblyLine) -> u64 {
    let shape = mnemonic(line).split_once("mfma").and_then(|(_, rest)| rest.split('_').find(|word| word.contains('x')));
    let sizes = shape.into_iter().flat_map(|shape| shape.split(|letter: char| !letter.is_ascii_digit()).take(3));
    sizes.filter_map(|size| size.parse::<u64>().ok()).reduce(|product, size| product * size).map_or(0, |size| 2 * size)
}

impl HotLoop {
    pub(super) fn find(code: &[AssemblyLine]) -> Option<HotLoop> {
        let mut flops_before = vec![0];
        code.iter().for_each(|line| flops_before.push(flops_before[flops_before.len() - 1] + flops(line)));
        let (mut best, mut latest_start) = (None, None);
        for (last, branch) in code.iter().enumerate() {
            let Some(target) = branch.target.filter(|&target| target <= branch.address) else { continue };
            let first = code.partition_point(|line| line.address < target);
            let work = flops_before[last + 1] - flops_before[first];
            // Loops come in the order of their ends, so this one holds any earlier one that starts no sooner.
            if work > 0 && latest_start < Some(first) {
                latest_start = Some(first);
                best = best.filter(|&(_, most)| most >= work).or(Some((&code[first..=last], work)));
            }
        }
        let (body, work) = best?;
        let mut mix = BTreeMap::new();
        body.iter().for_each(|line| *mix.entry(line.kind).or_default() += 1);
        let others = body.iter().filter(|line| line.kind != InstructionKind::Mfma).count();
        Some(HotLoop {
            start: body.first()?.address,
            end: body.last()?.address,
            opcode: mnemonic(body.iter().find(|line| flops(line) > 0)?).to_owned(),
            flops: work,
            mix,
            other_instructions_per_mflop: (others << 20) as f64 / work as f64,
        })
    }
}
