//! A kernel's code, decoded once and bound to what each instruction does.

use super::Wave;
use super::matrix::MatrixOp;
use super::memory_op::MemoryOp;
use super::wmma::WmmaOp;
use crate::alu::{CrossLaneOp, DualOp, ScalarOp, VectorOp};
use crate::check::{RegisterSet, Suspect};
use crate::decode::{Instruction, Place, decode};
use crate::object::Image;
use crate::{Chip, Kernel};
use std::sync::{Arc, OnceLock};

/// The most code that one kernel may reach, which bounds the memory that its decoded form takes.
const MAX_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    Always,
    Scc(bool),
    /// Whether any lane's bit is set.
    Vcc(bool),
    Exec(bool),
}

pub(crate) enum Action {
    Scalar(ScalarOp),
    Vector(VectorOp),
    Dual(DualOp),
    CrossLane(CrossLaneOp),
    Matrix(MatrixOp),
    Wmma(WmmaOp),
    Memory(MemoryOp),
    /// The target is `None` if it is not the start of an instruction.
    Branch(Condition, Option<usize>),
    /// Saves the next instruction's address if there is a result, and then jumps if there is a source or a target.
    Jump,
    Clock,
    Wait,
    /// The first half of gfx12's barrier.
    Signal,
    Barrier,
    Trap,
    /// Data for a trace, which is how a kernel shows a value.
    Trace,
    End,
    /// A hint, or control of a cache that the emulator does not have.
    Nothing,
    Unsupported,
}

impl Action {
    pub fn bind(instruction: &Instruction, chip: Chip) -> Action {
        let branch = |condition| Action::Branch(condition, None);
        match instruction.name() {
            _ if instruction.halves.is_some() => {
                DualOp::bind(instruction, chip).map_or(Action::Unsupported, Action::Dual)
            }
            name if chip.is_rdna()
                && let Some(action) = Action::of_rdna(name, instruction) =>
            {
                action
            }
            "s_branch" => branch(Condition::Always),
            "s_cbranch_scc0" => branch(Condition::Scc(false)),
            "s_cbranch_scc1" => branch(Condition::Scc(true)),
            "s_cbranch_vccz" => branch(Condition::Vcc(false)),
            "s_cbranch_vccnz" => branch(Condition::Vcc(true)),
            "s_cbranch_execz" => branch(Condition::Exec(false)),
            "s_cbranch_execnz" => branch(Condition::Exec(true)),
            "s_getpc_b64" | "s_setpc_b64" | "s_swappc_b64" | "s_call_b64" => Action::Jump,
            "s_memtime" | "s_memrealtime" => Action::Clock,
            "s_waitcnt" => Action::Wait,
            "s_barrier" => Action::Barrier,
            // Trap 3 is a breakpoint, which does nothing without a debugger.
            "s_trap" if instruction.immediate == 3 => Action::Nothing,
            "s_trap" => Action::Trap,
            "s_ttracedata" => Action::Trace,
            "s_endpgm" => Action::End,
            "s_dcache_discard" | "s_dcache_discard_x2" | "s_atc_probe" | "s_atc_probe_buffer" => Action::Nothing,
            // There is no debugger to ask for these branches, nor any record of exceptions to clear.
            name if name.starts_with("s_cbranch_cdbg") || name == "v_clrexcp" => Action::Nothing,
            "s_nop" | "v_nop" | "ds_nop" | "s_setprio" | "s_sleep" | "s_wakeup" | "s_icache_inv" | "s_incperflevel"
            | "s_decperflevel" | "s_dcache_inv" | "s_dcache_wb" | "s_dcache_inv_vol" | "s_dcache_wb_vol"
            | "buffer_wbl2" | "buffer_invl2" | "buffer_inv" | "buffer_wbinvl1" | "buffer_wbinvl1_vol" => {
                Action::Nothing
            }
            _ if instruction.form.dpp().is_some() => {
                VectorOp::bind(instruction, chip).map_or(Action::Unsupported, Action::Vector)
            }
            _ => (CrossLaneOp::bind(instruction).map(Action::CrossLane))
                .or_else(|| MatrixOp::bind(instruction, chip).map(Action::Matrix))
                .or_else(|| WmmaOp::bind(instruction, chip).map(Action::Wmma))
                .or_else(|| VectorOp::bind(instruction, chip).map(Action::Vector))
                .or_else(|| MemoryOp::bind(instruction, chip).map(Action::Memory))
                .or_else(|| ScalarOp::bind(instruction).map(Action::Scalar))
                .unwrap_or(Action::Unsupported),
        }
    }

    /// RDNA's own waits, barriers, messages and hints.
    fn of_rdna(name: &str, instruction: &Instruction) -> Option<Action> {
        /// The barrier of the whole workgroup, which is the only one that a compute kernel has.
        const WORKGROUP: i32 = -1;
        const FREE_VGPRS: i32 = 3;
        const REAL_TIME: i32 = 131;
        const CYCLES: i32 = 29;
        let (immediate, source) = (instruction.immediate, instruction.src[0].place);
        Some(match name {
            "s_barrier_signal" if matches!(source, Place::Inline { value, .. } if value as i32 == WORKGROUP) => {
                Action::Signal
            }
            "s_barrier_wait" if immediate == WORKGROUP => Action::Barrier,
            "s_sendmsg" if immediate == FREE_VGPRS => Action::Nothing,
            "s_sendmsg_rtn_b32" | "s_sendmsg_rtn_b64" if immediate == REAL_TIME => Action::Clock,
            "s_getreg_b32" if immediate & 63 == CYCLES => Action::Clock,
            "s_wait_alu"
            | "s_wait_event"
            | "s_delay_alu"
            | "s_clause"
            | "s_set_inst_prefetch_distance"
            | "s_version"
            | "s_sleep_var"
            | "s_ttracedata_imm"
            | "v_pipeflush"
            | "s_gl1_inv"
            | "buffer_gl0_inv"
            | "buffer_gl1_inv"
            | "global_inv"
            | "global_wb"
            | "global_wbinv" => Action::Nothing,
            // It swaps the halves of a wave of 64, and does nothing in one of 32.
            "v_permlane64_b32" => Action::Nothing,
            _ if name.contains("_prefetch_") => Action::Nothing,
            _ if name.starts_with("s_wait") && matches!(source, Place::None | Place::Null) => Action::Wait,
            _ => return None,
        })
    }

    pub fn is_matrix(&self) -> bool {
        matches!(self, Action::Matrix(_) | Action::Wmma(_))
    }
}

pub(crate) struct Step {
    pub address: u64,
    /// `None` for a word that is no instruction.
    pub instruction: Option<Instruction>,
    pub action: Action,
    /// The code object lists a barrier within the wave just before it.
    pub follows_wave_barrier: bool,
    /// Its lanes take values from each other.
    pub exchanges: bool,
}

impl Step {
    fn new(address: u64, image: &Image) -> Step {
        let instruction = decode(image.chip, image.words_at(address));
        let action = instruction.as_ref().map_or(Action::Unsupported, |it| Action::bind(it, image.chip));
        let listed = image.wave_barriers.as_deref().unwrap_or_default();
        let follows_wave_barrier = listed.binary_search(&address).is_ok();
        let permutes = |it: &Instruction| {
            it.form.dpp().is_some()
                || ["perm", "swizzle"].iter().any(|word| it.name().contains(word))
                    && matches!(action, Action::CrossLane(_))
        };
        let exchanges = action.is_matrix() || instruction.as_ref().is_some_and(permutes);
        Step { address, instruction, action, follows_wave_barrier, exchanges }
    }

    /// Whether it takes operands from all lanes, whatever EXEC is.
    pub fn needs_every_lane(&self) -> bool {
        self.action.is_matrix() || matches!(self.action, Action::Memory(op) if op.transposes())
    }

    /// The lane that each lane is about to take a value from, if it is an instruction that names them.
    pub fn lane_sources(&self, instruction: &Instruction, wave: &Wave) -> Option<[Option<usize>; 64]> {
        match (&self.action, instruction.form.dpp()) {
            (Action::CrossLane(_), _) | (Action::Vector(_), Some(_)) => CrossLaneOp::sources(instruction, wave),
            _ => None,
        }
    }

    pub fn is_call_or_return(&self) -> bool {
        matches!(self.action, Action::Jump) && self.instruction.as_ref().is_some_and(|it| it.name() != "s_getpc_b64")
    }
}

pub(crate) struct Program {
    pub steps: Vec<Step>,
    pub image: Arc<Image>,
    /// The registers that each step names, once the checker has worked them out.
    pub registers: OnceLock<Vec<RegisterSet>>,
    /// The steps that may lack wait states, likewise.
    pub suspects: OnceLock<Vec<Suspect>>,
    /// The vector registers that are filled whatever EXEC is, likewise.
    pub whole_wave_registers: OnceLock<Vec<bool>>,
    /// The loads that start a loop of compare-and-swap, likewise.
    pub guesses: OnceLock<Vec<bool>>,
}

impl Program {
    /// Decodes the kernel's own function, or all the code if it may call others.
    pub fn new(kernel: &Kernel) -> Result<Program, String> {
        let (image, entry) = (&kernel.image, kernel.descriptor.entry);
        if image.chip.is_rdna() && !kernel.descriptor.has_waves_of_32() {
            return Err(format!("it is built for waves of 64, and the emulator runs {} in waves of 32", image.chip));
        }
        let own = Program::sweep(image, entry, kernel.code_bytes)?;
        let leaves = |step: &Step| step.is_call_or_return() || matches!(step.action, Action::Branch(_, None));
        if own.steps.is_empty() || own.steps.iter().any(leaves) {
            return Program::sweep(image, image.code_start, u64::MAX);
        }
        Ok(own)
    }

    fn sweep(image: &Arc<Image>, start: u64, bytes: u64) -> Result<Program, String> {
        let bytes = bytes.min(4 * image.words_at(start).len() as u64);
        if bytes > MAX_BYTES {
            return Err(format!("it can reach {bytes} bytes of code, and the limit is {MAX_BYTES}"));
        }
        let (steps, registers, suspects, whole_wave_registers, guesses) = Default::default();
        let mut program = Program { steps, image: image.clone(), registers, suspects, whole_wave_registers, guesses };
        let mut address = start;
        while address < start + bytes {
            let step = Step::new(address, image);
            address += u64::from(step.instruction.as_ref().map_or(4, |it| it.bytes));
            program.steps.push(step);
        }
        for index in 0..program.steps.len() {
            if let Step { address, instruction: Some(it), action: Action::Branch(condition, _), .. } =
                &program.steps[index]
            {
                let target = it.branch_target(*address).and_then(|target| program.index_of(target));
                program.steps[index].action = Action::Branch(*condition, target);
            }
        }
        Ok(program)
    }

    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.steps.binary_search_by_key(&address, |step| step.address).ok()
    }

    pub fn text(&self, step: &Step) -> String {
        match &step.instruction {
            Some(instruction) => instruction.text(self.image.chip),
            None => format!(".long {:#010x}", self.image.words_at(step.address).first().unwrap_or(&0)),
        }
    }
}
