//! What a load's address and result have to do with the instructions around it, in the order of the code.

use super::registers::{self, COUNT};
use crate::decode::Instruction;
use crate::exec::{Action, Condition, Current, Direction, MemoryOp, Program, Step};
use std::ops::Range;

fn instructions(program: &Program, steps: Range<usize>) -> impl DoubleEndedIterator<Item = Current<'_>> {
    steps.flat_map(|index| {
        let step = &program.steps[index];
        step.instruction.iter().flat_map(Instruction::parts).map(move |instruction| Current {
            index,
            step,
            instruction,
        })
    })
}

fn only(registers: Range<usize>) -> [bool; COUNT] {
    std::array::from_fn(|register| registers.contains(&register))
}

/// Whether what step `load` read is in the data of the later step `store`.
pub(super) fn feeds(program: &Program, load: usize, store: usize) -> bool {
    load < store && is_data_after(program, load, instructions(program, load + 1..store + 1), |it| it.index == store)
}

/// Whether what step `load` read is in the data of the first instruction of `path` that `is_wanted`.
fn is_data_after<'a>(
    program: &Program,
    load: usize,
    path: impl Iterator<Item = Current<'a>>,
    is_wanted: impl Fn(Current) -> bool,
) -> bool {
    let Some(Instruction { dst, .. }) = &program.steps[load].instruction else { return false };
    let mut derived = only(registers::of(dst));
    for current in path {
        if is_wanted(current) {
            return current.instruction.src[1..3].iter().flat_map(registers::of).any(|register| derived[register]);
        }
        let derives = registers::read(current).into_iter().flatten().any(|register| derived[register]);
        registers::written(current.instruction).into_iter().flatten().for_each(|register| derived[register] = derives);
    }
    false
}

/// Whether it is a compare-and-swap.
pub(super) fn compares(instruction: &Instruction) -> bool {
    ["cmpswap", "cmpst"].iter().any(|word| instruction.name().contains(word))
}

/// For each step, whether it is the load before a loop of compare-and-swap, which stands in for an atomic.
pub(super) fn guesses(program: &Program) -> &[bool] {
    const REACH: usize = 128;
    let next = |&index: &usize| match program.steps[index].action {
        Action::Branch(Condition::Always, target) => target,
        Action::End => None,
        _ => Some(index + 1).filter(|&next| next < program.steps.len()),
    };
    let is_guess = |load: usize| {
        let path = std::iter::successors(Some(load), next).skip(1).take(REACH);
        let path = path.flat_map(|index| instructions(program, index..index + 1));
        is_data_after(program, load, path, |it| compares(it.instruction))
    };
    program.guesses.get_or_init(|| {
        let has_loops = program.steps.iter().flat_map(|step| &step.instruction).any(compares);
        program.steps.iter().enumerate().map(|(index, step)| has_loops && is_load(step) && is_guess(index)).collect()
    })
}

fn is_load(step: &Step) -> bool {
    matches!(step.action, Action::Memory(MemoryOp { direction: Direction::Read, .. }))
}

/// Whether each lane selected its address for step `load`, as lanes do that have nothing to read and drop the result.
pub(super) fn selects_address(program: &Program, load: usize) -> bool {
    let Some(Instruction { src, .. }) = &program.steps[load].instruction else { return false };
    let mut needed = only(registers::of(&src[0]));
    instructions(program, 0..load).rev().any(|current| {
        let results = registers::of(&current.instruction.dst);
        if !results.clone().any(|register| needed[register]) {
            return false;
        }
        results.for_each(|register| needed[register] = false);
        // An index from memory is the kernel's own, however it was found.
        if !matches!(current.step.action, Action::Memory(_)) {
            let sources = registers::read(current).into_iter().flatten();
            sources.filter(|&it| it < registers::FIRST_SGPR).for_each(|register| needed[register] = true);
        }
        current.instruction.name() == "v_cndmask_b32"
    })
}
