//! Removes each barrier and weakens each wait of the shipped pipelines, one at a time, in their code objects. Each
//! mutant must be reported or be known to be harmless. `--nocapture` shows the counts and the reasons.

mod harmless;
mod problem;

use crate::support::{builder, checking, findings, scratch};
use object::{Object, ObjectSection};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use wavetile_emulator::{AssemblyLine, CodeObject, FindingKind};
use wavetile_kernel::Target;

const S_NOP: u32 = 0xbf80_0000;

/// A barrier goes, or a wait leaves one access more in flight, which is the least that it can be weakened.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Change {
    Barrier,
    Vmcnt,
    Lgkmcnt,
}

impl Change {
    /// What an instruction waits for this counter to fall to.
    fn count(self, line: &AssemblyLine) -> Option<u32> {
        let counter = format!(" {self:?}(").to_lowercase();
        line.text.strip_prefix("s_waitcnt")?.split_once(&counter)?.1.split_once(')')?.0.parse().ok()
    }

    fn apply(self, target: Target, line: &AssemblyLine, word: u32) -> Option<u32> {
        match (self, target, line.text.split(' ').next()?) {
            (Change::Barrier, _, name) => matches!(name, "s_barrier" | "s_barrier_wait").then_some(S_NOP),
            (Change::Vmcnt, Target::Gfx12, "s_wait_loadcnt_dscnt") => Some(word + (1 << 8)),
            (Change::Vmcnt, Target::Gfx12, name) => (name == "s_wait_loadcnt").then_some(word + 1),
            (Change::Lgkmcnt, Target::Gfx12, name) => {
                (name.starts_with("s_wait_") && name.ends_with("dscnt")).then_some(word + 1)
            }
            (Change::Vmcnt, Target::Gfx11, _) => self.count(line).map(|_| word + (1 << 10)),
            (Change::Lgkmcnt, Target::Gfx11, _) => self.count(line).map(|_| word + (1 << 4)),
            (Change::Vmcnt, ..) => {
                self.count(line).map(|count| word & !0xc00f | (count + 1) & 15 | (count + 1) >> 4 << 14)
            }
            (Change::Lgkmcnt, ..) => self.count(line).map(|count| word & !0xf00 | (count + 1) << 8),
        }
    }
}

struct Mutant {
    /// The instruction's place in the assembly.
    index: usize,
    change: Change,
    image: Vec<u8>,
}

fn mutants(target: Target, image: &[u8], assembly: &[AssemblyLine]) -> Vec<Mutant> {
    let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(image).unwrap();
    let text = file.section_by_name(".text").unwrap();
    let word_of = |line: &AssemblyLine| {
        let offset = (line.address - text.address() + text.file_range().unwrap().0) as usize;
        offset..offset + 4
    };
    let mutant = |index: usize, change: Change| {
        let line = &assembly[index];
        let word = change.apply(target, line, bytemuck::pod_read_unaligned(&image[word_of(line)]))?;
        let mut image = image.to_vec();
        image[word_of(line)].copy_from_slice(&word.to_le_bytes());
        // A signal that is left without its wait would be caught, whether or not the barrier is needed.
        if line.text.starts_with("s_barrier_wait") {
            let signal = assembly[..index].iter().rfind(|it| it.text.starts_with("s_barrier_signal")).unwrap();
            image[word_of(signal)].copy_from_slice(&S_NOP.to_le_bytes());
        }
        Some(Mutant { index, change, image })
    };
    let changes = [Change::Barrier, Change::Vmcnt, Change::Lgkmcnt];
    // Only firmware that cannot preload arguments runs what lies before the first branch.
    let start = assembly.iter().take(8).position(|line| line.text.starts_with("s_branch")).unwrap_or(0);
    // Nothing runs what LLVM puts after a trap on gfx11.
    let follows_a_trap = |index: usize| {
        index >= 3
            && assembly[index - 3].text.starts_with("s_trap")
            && assembly[index - 2].text.starts_with("s_sendmsg")
    };
    (start..assembly.len())
        .filter(|&index| !follows_a_trap(index))
        .flat_map(|index| changes.map(|change| mutant(index, change)))
        .flatten()
        .collect()
}

/// Each of `mutate`'s kernels. A folder of its own keeps this filter from making the whole build stale.
static BUILT: LazyLock<Vec<wavetile_build::Kernel>> = LazyLock::new(|| {
    let names = "m_f16_rc_64x64x64,m_f16_rc_16x64x64_,m_f16_rc_256x256x64_*e,m_f16_rc_128x192,m_f16_r?_32x64x128_*r";
    let on_radeon = "m_f16_rc_128x128x32_alt,m_f16_rc_16x64x128_decode,m_f32_rc_128x128x16_vector";
    let builder = || builder("wavetile-instances").target_dir(scratch().join("mutants"));
    let build = |(chips, names)| builder().arch(chips).kernels(names).compile().unwrap().kernels;
    [("gfx942,gfx950", names), ("gfx1100,gfx1201", on_radeon)].into_iter().flat_map(build).collect()
});

fn mutate(target: Target, name: &str) {
    let instance = wavetile_instances::instances(target).find(|instance| instance.name == name).unwrap();
    let image = &BUILT.iter().find(|it| it.name == name && it.arch.name() == target.name()).unwrap().image;
    let load = |image: &[u8]| CodeObject::parse(image).unwrap().kernel(name).unwrap().clone();
    let (original, problems, mut profiling) = (load(image), problem::problems(), checking());
    profiling.profile = true;
    let reached = Vec::from_iter(problems.iter().map(|problem| {
        let report =
            problem.run(instance, &original, &profiling).unwrap_or_else(|error| panic!("{problem:?}: {error}"));
        BTreeSet::from_iter(report.profile.unwrap().instructions.iter().map(|instruction| instruction.address))
    }));

    let assembly = original.inspect().unwrap().assembly;
    let mutants = mutants(target, image, &assembly);
    let (mut caught, mut passed) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, Vec<_>>::new());
    for mutant in &mutants {
        let (line, kernel) = (&assembly[mutant.index], load(&mutant.image));
        let mut reaching = problems.iter().zip(&reached).filter(|(_, reached)| reached.contains(&line.address));
        let Some(finding) =
            reaching.find_map(|(problem, _)| findings(problem.run(instance, &kernel, &checking())).pop())
        else {
            let source = line.source.as_ref().map(ToString::to_string).unwrap_or_default();
            let place = format!("{:?} in {:#x}: {} ({source})", mutant.change, line.address, line.text);
            let reason = harmless::reason(mutant.change, line, &assembly[mutant.index + 1]);
            let ran = reached.iter().any(|reached| reached.contains(&line.address));
            passed
                .entry(if ran { reason } else { harmless::unreached(mutant.change, line, instance.output.size() == 2) })
                .or_default()
                .push(place);
            continue;
        };
        let expected = match mutant.change {
            Change::Barrier => &[FindingKind::Race, FindingKind::MissingWait, FindingKind::BarrierMismatch][..],
            // A store that has not landed when its workgroup signals is a race with the reader.
            Change::Vmcnt => &[FindingKind::MissingWait, FindingKind::Race],
            Change::Lgkmcnt => &[FindingKind::MissingWait],
        };
        assert!(expected.contains(&finding.kind), "{:#x}: {finding}", line.address);
        *caught.entry(finding.kind).or_default() += 1;
    }

    let mut summary =
        format!("{name}: caught {} of {} mutants, as {caught:?}", caught.values().sum::<usize>(), mutants.len());
    for (reason, places) in &passed {
        summary += &format!("\n  {}:\n    {}", reason.unwrap_or("PASSED FOR NO KNOWN REASON"), places.join("\n    "));
    }
    println!("{summary}");
    assert!(
        !passed.contains_key(&None),
        "the checker misses a fault, no problem runs the mutant, or harmless.rs lacks a reason"
    );
    let excused = passed.get(&Some(harmless::STRICTER_THAN_NEEDED)).map_or(0, Vec::len);
    assert!(excused <= mutants.len() / 10, "so many of LLVM's waits seem needless that problem.rs must lack a path");
    assert!(caught.contains_key(&FindingKind::Race) && caught.contains_key(&FindingKind::MissingWait));
}

#[test]
fn four_waves() {
    mutate(Target::Gfx942, "gemm_f16_rc_64x64x64");
}

#[test]
fn decode() {
    mutate(Target::Gfx942, "gemm_f16_rc_16x64x64_decode");
    mutate(Target::Gfx11, "gemm_f16_rc_16x64x128_decode");
    mutate(Target::Gfx12, "gemm_f16_rc_16x64x128_decode");
}

#[test]
fn eight_waves() {
    mutate(Target::Gfx942, "gemm_f16_rc_256x256x64_eight_waves");
}

#[test]
fn direct() {
    mutate(Target::Gfx950, "gemm_f16_rc_256x256x64_direct");
}

#[test]
fn relay() {
    mutate(Target::Gfx950, "gemm_f16_rc_128x192x64_relay");
}

#[test]
fn ring() {
    mutate(Target::Gfx950, "gemm_f16_rc_32x64x128_ring");
}

#[test]
fn streamed() {
    mutate(Target::Gfx942, "gemm_f16_rp_32x64x128_streamed");
}

#[test]
fn alternating() {
    mutate(Target::Gfx11, "gemm_f16_rc_128x128x32_alternating");
    mutate(Target::Gfx12, "gemm_f16_rc_128x128x32_alternating");
}

#[test]
fn vector() {
    mutate(Target::Gfx12, "gemm_f32_rc_128x128x16_vector");
}
