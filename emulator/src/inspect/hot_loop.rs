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
    /// Its instructions other than MFMA and WMMA, for each 2^20 of `flops`.
    pub other_instructions_per_mflop: f64,
}

fn mnemonic(line: &AssemblyLine) -> &str {
    line.text.split(' ').next().unwrap_or_default()
}

fn flops(line: &AssemblyLine) -> u64 {
    let rest = ["mfma", "_wmma"].iter().find_map(|stem| mnemonic(line).split_once(stem));
    let shape = rest.and_then(|(_, rest)| rest.split('_').find(|word| word.contains('x')));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_inner_loop_with_most_work_wins_over_the_loop_around_it() {
        let (small, large) = ("v_mfma_f32_16x16x16_f16 v[0:3]", "v_mfma_f32_32x32x8f16 a[0:15]");
        let texts = [large, small, "s_branch", "ds_read_b32", large, "s_branch", "s_nop 0", "s_branch", "s_branch"];
        let mut targets = [1, 3, 6, 0].into_iter();
        let code = Vec::from_iter(texts.into_iter().zip(0..).map(|(text, address)| {
            let target = (text == "s_branch").then(|| targets.next()).flatten();
            AssemblyLine { address, text: text.into(), kind: InstructionKind::of(text), target, source: None }
        }));
        let hot = HotLoop::find(&code).unwrap();
        assert_eq!((hot.start, hot.end, hot.flops, hot.other_instructions_per_mflop), (3, 5, 16384, 128.0));
        assert_eq!(HotLoop::find(&code[6..8]), None);
    }
}
