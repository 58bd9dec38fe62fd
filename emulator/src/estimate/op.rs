//! What each instruction asks of a compute unit, whatever its operands hold.

use super::constants::{ISSUE, QUARTER_RATE, SECTOR_BYTES, SLEEP};
use crate::check::{is_packed_f32, matrix_passes};
use crate::decode::{Encoding, Form, Instruction};
use crate::exec::{Action, Direction, Program, Step};
use crate::launch::Dispatch;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Op {
    Scalar,
    /// It holds its wave for this many cycles, and needs no unit.
    Idle(f64),
    Vector(f64),
    /// Vector arithmetic that cannot run beside a matrix instruction.
    Packed,
    Matrix {
        cycles: f64,
        /// A prefix names its scales, and issues as an instruction of its own.
        scaled: bool,
        integer: bool,
    },
    /// With the cycles that it takes on the bus between LDS and a pair of SIMDs.
    Lds(f64),
    ScalarMemory,
    Load,
    Store,
    Atomic,
    /// A write-back or an invalidation of the caches.
    Fence,
    /// How many vector memory and LDS instructions may stay in flight.
    Wait([usize; 2]),
    Barrier,
    Priority(u8),
    End,
}

/// A step of the program, as the model sees it.
pub(super) struct Timed {
    pub op: Op,
    /// Its line in the instruction cache, counted from the program's first.
    pub line: usize,
}

const SLOW: [&str; 12] = [
    "v_exp_",
    "v_log_",
    "v_rcp_",
    "v_rsq_",
    "v_sqrt_",
    "v_sin_",
    "v_cos_",
    "v_mul_lo_u32",
    "v_mul_hi_u32",
    "v_mul_hi_i32",
    "v_mad_u64",
    "v_mad_i64",
];

pub(super) fn classify(dispatch: &Dispatch) -> Vec<Timed> {
    let program = dispatch.program;
    let first = program.steps.first().map_or(0, |step| step.address / SECTOR_BYTES);
    let timed = |step: &Step| Timed {
        op: step.instruction.as_ref().map_or(Op::End, |instruction| op(step, instruction, program)),
        line: (step.address / SECTOR_BYTES - first) as usize,
    };
    let mut timed: Vec<_> = program.steps.iter().map(timed).collect();
    // Preloading earns nothing, and costs nothing: its loads share the wait of those that the kernel starts with.
    let is_quiet = |step: usize| {
        let is_branch = matches!(program.steps[step].action, Action::Branch(..));
        !is_branch && matches!(timed[step].op, Op::Scalar | Op::ScalarMemory | Op::Vector(_) | Op::Idle(_))
    };
    let prologue = dispatch.preload_prologue();
    if (prologue.end..timed.len())
        .find(|&step| !is_quiet(step))
        .is_some_and(|at| matches!(timed[at].op, Op::Wait([_, 0])))
    {
        timed[prologue].iter_mut().filter(|it| matches!(it.op, Op::Wait(_))).for_each(|it| it.op = Op::Idle(0.0));
    }
    timed
}

fn op(step: &Step, instruction: &Instruction, program: &Program) -> Op {
    let (name, immediate, chip) = (instruction.name(), instruction.immediate, program.image.chip);
    if let Some(passes) = matrix_passes(instruction, chip) {
        let (scaled, integer) = (instruction.form == Form::Scaled, name.ends_with("i8"));
        return Op::Matrix { cycles: ISSUE * f64::from(passes), scaled, integer };
    }
    match (&step.action, instruction.opcode.encoding) {
        (Action::Wait, _) => {
            let [vector, _, lds] = instruction.wait_counts();
            Op::Wait([vector as usize, lds as usize])
        }
        (Action::Barrier, _) => Op::Barrier,
        (Action::End, _) => Op::End,
        (_, Encoding::Ds) => {
            let stored: u8 = instruction.src[1..3].iter().filter(|it| it.exists()).map(|it| it.ty.dwords).sum();
            // A pair of SIMDs has half of the banks' width. A store sends its address and each dword in turn.
            let back = f64::from(instruction.dst.ty.dwords) * 128.0 / f64::from(chip.isa().lds_banks);
            Op::Lds(back.max(if stored > 0 { ISSUE * f64::from(1 + stored) } else { 0.0 }))
        }
        (Action::Memory(op), _) if op.is_scalar() => Op::ScalarMemory,
        (Action::Memory(op), _) => match op.direction {
            Direction::Read => Op::Load,
            Direction::Write => Op::Store,
            Direction::Atomic(_) => Op::Atomic,
        },
        _ if name.starts_with("buffer_") => Op::Fence,
        _ if name == "s_nop" => Op::Idle(ISSUE * f64::from(1 + (immediate & 15))),
        _ if name == "s_sleep" => Op::Idle(ISSUE.max(SLEEP * f64::from(immediate & 127))),
        _ if name == "s_setprio" => Op::Priority((immediate & 3) as u8),
        _ if name.starts_with("s_") => Op::Scalar,
        _ if is_packed_f32(instruction) => Op::Packed,
        _ if SLOW.iter().any(|start| name.starts_with(start)) && !name.ends_with("24") => Op::Vector(QUARTER_RATE),
        _ => Op::Vector(ISSUE),
    }
}
