//! Pairs of instructions that the hardware does not keep apart by itself.
//!
//! Between them a program must put some wait states: an instruction is one, and `s_nop N` is N + 1. The emulator
//! finishes each instruction at once, so it gets the right answer without them.
//!
//! A matrix instruction also waits for the passes of the one before it. The guides do not count that, but AMD's
//! hand-written kernels do.
//!
//! A program is searched once for pairs that are too close on any path. Sound code has none, and then a launch pays
//! nothing. Otherwise a pair is reported when a wave takes such a path.

mod rules;
mod sorts;

use super::{Actor, Log, registers};
use crate::exec::{Action, Condition, Program, Step};
use crate::{Chip, FindingKind};
use rules::{MOST_STATES, Need};
use sorts::{Sorted, matrix_sort};
use std::collections::VecDeque;

/// The passes of four cycles that a matrix instruction takes.
pub(crate) fn matrix_passes(instruction: &crate::decode::Instruction, chip: Chip) -> Option<u8> {
    matrix_sort(instruction, chip).map(|(_, passes)| passes)
}

/// Such arithmetic cannot run beside a matrix instruction.
pub(crate) fn is_packed_f32(instruction: &crate::decode::Instruction) -> bool {
    instruction.name().starts_with("v_pk_") && instruction.name().ends_with("_f32")
}

/// The wait states after a matrix instruction's last pass in which it still cannot issue: the estimate's 7 cycles.
const PACKED_GAP: u64 = 2;

/// Steps that are searched after one. Only a tree of branches has this many within reach.
const MOST_SEARCHED: usize = 256;

/// Two steps that are too close on some path.
pub(crate) struct Suspect {
    first: usize,
    second: usize,
    need: Need,
}

/// The fewest wait states that a wave can have spent.
#[derive(Clone, Copy, Default)]
struct Clock {
    now: u64,
    /// When the matrix unit can take another instruction.
    matrix_free: u64,
}

impl Clock {
    fn after(self, step: &Step, chip: Chip) -> Clock {
        match (&step.instruction, &step.action) {
            (Some(instruction), Action::Matrix(_)) => {
                let (start, passes) =
                    (self.now.max(self.matrix_free), matrix_sort(instruction, chip).map_or(0, |it| it.1));
                Clock { now: start + 1, matrix_free: start + u64::from(passes) }
            }
            (Some(nop), _) if nop.name() == "s_nop" => {
                Clock { now: self.now + (nop.immediate & 15) as u64 + 1, ..self }
            }
            (Some(packed), _) if is_packed_f32(packed) && self.matrix_free > 0 => {
                Clock { now: self.now.max(self.matrix_free + PACKED_GAP) + 1, ..self }
            }
            _ => Clock { now: self.now + 1, ..self },
        }
    }
}

/// One wave's last steps, each with the time of its end.
#[derive(Clone, Default)]
struct Trail {
    clock: Clock,
    steps: VecDeque<(usize, u64)>,
}

pub(super) struct WaitStates<'a> {
    chip: Chip,
    /// In the order of their second steps.
    suspects: &'a [Suspect],
    trails: Vec<Trail>,
}

impl<'a> WaitStates<'a> {
    pub fn new(program: &'a Program, waves: usize) -> WaitStates<'a> {
        let suspects = program.suspects.get_or_init(|| search(program));
        WaitStates { chip: program.image.chip, suspects, trails: vec![Trail::default(); waves] }
    }

    pub fn start_workgroup(&mut self) {
        self.trails.fill_with(Trail::default);
    }

    #[inline(always)]
    pub fn step(&mut self, step: &Step, actor: Actor, log: &Log) {
        if !self.suspects.is_empty() {
            self.follow(Some(step), actor, log);
        }
    }

    /// A skipped instruction uses no register but MODE, which says to skip it.
    pub fn skip(&mut self, actor: Actor, log: &Log) {
        self.follow(None, actor, log);
    }

    #[cold]
    fn follow(&mut self, issued: Option<&Step>, actor: Actor, log: &Log) {
        let trail = &mut self.trails[actor.wave];
        let from_here = &self.suspects[self.suspects.partition_point(|suspect| suspect.second < actor.step)..];
        for Suspect { first, need, .. } in from_here.iter().take_while(|suspect| suspect.second == actor.step) {
            let since = trail.steps.iter().find(|(step, _)| step == first).map(|(_, end)| trail.clock.now - end);
            let applies = issued.is_some() || need.register == registers::MODE;
            let Some(passed) = since.filter(|&passed| applies && passed < need.states.into()) else { continue };
            let sides = [("too soon", actor), ("after", Actor { step: *first, ..actor })];
            log.report(FindingKind::MissingWaitState, None, &sides, || {
                let (what, states) = (need.what.replace("{}", &registers::name(need.register, self.chip)), need.states);
                format!("{what}, which needs {states} between them and has {passed}")
            });
        }
        let Some(step) = issued else { return trail.clock.now += 1 };
        trail.clock = trail.clock.after(step, self.chip);
        trail.steps.push_front((actor.step, trail.clock.now));
        trail.steps.truncate(MOST_STATES.into());
    }
}

fn search(program: &Program) -> Vec<Suspect> {
    let chip = program.image.chip;
    if chip.is_rdna() {
        return Vec::new();
    }
    let sorted: Vec<_> = program.steps.iter().enumerate().map(|(index, step)| Sorted::of(index, step, chip)).collect();
    let mut suspects = Vec::new();
    for (first, earlier) in sorted.iter().enumerate() {
        let Some(earlier) = earlier else { continue };
        let (reach, start) = (rules::reach(earlier, chip).into(), Clock::default().after(&program.steps[first], chip));
        // Nearest first, so that a step is met by its shortest path.
        let mut queue = VecDeque::from_iter(successors(program, first).map(|next| (start, next)));
        let mut seen = Vec::new();
        while let Some((clock, second)) = queue.pop_front() {
            let passed = clock.now - start.now;
            if passed >= reach || seen.len() == MOST_SEARCHED {
                break;
            }
            let Some(Some(later)) = sorted.get(second).filter(|_| !seen.contains(&second)) else { continue };
            seen.push(second);
            let need = rules::need(earlier, later, chip).filter(|need| passed < need.states.into());
            suspects.extend(need.map(|need| Suspect { first, second, need }));
            let clock = clock.after(&program.steps[second], chip);
            for next in successors(program, second) {
                queue.insert(queue.partition_point(|(nearer, _)| nearer.now <= clock.now), (clock, next));
            }
        }
    }
    suspects.sort_by_key(|suspect| suspect.second);
    suspects
}

/// Calls and returns are not followed: compilers count no wait states across them.
fn successors(program: &Program, index: usize) -> impl Iterator<Item = usize> {
    let step = &program.steps[index];
    let (goes_on, target) = match step.action {
        Action::Branch(condition, target) => (condition != Condition::Always, target),
        Action::End | Action::Trap => (false, None),
        _ => (!step.is_call_or_return(), None),
    };
    goes_on.then_some(index + 1).into_iter().chain(target)
}
