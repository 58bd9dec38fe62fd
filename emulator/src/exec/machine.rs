//! What one host thread needs to run workgroups, and the loop that runs them.

use super::unpack::Unpacked;
use super::{Action, Condition, Fault, GlobalMemory, MemoryOp, Program, State, Step, Transfer, Wave};
use crate::alu::Workspace;
use crate::decode::Instruction;
use crate::memory::map::IMAGE;
use crate::printout::Printer;
use crate::{FindingKind, Space};

/// Instructions that a wave runs before the next has a turn, so that one that spins cannot starve the others.
const TURN: u64 = 1 << 14;
/// What a memory instruction counts as towards the limit, which is about how much longer it takes to emulate.
const ACCESS_WEIGHT: u64 = 10;

/// The step that a wave is about to run.
#[derive(Clone, Copy)]
pub(crate) struct Current<'a> {
    pub index: usize,
    pub step: &'a Step,
    pub instruction: &'a Instruction,
}

/// Watches a workgroup run.
pub(crate) trait Observer {
    /// Must run the step, through [`Machine::execute`].
    fn step(&mut self, machine: &mut Machine, current: Current, wave: &mut Wave) -> Result<(), Box<Fault>>;

    /// VSKIP kept the step with this index from being issued.
    fn skip(&mut self, _index: usize, _wave: &Wave) {}

    /// Every wave has reached a barrier or ended.
    fn synchronise(&mut self, waves: &[Box<Wave>]);
}

pub(crate) struct Machine<'a> {
    pub program: &'a Program,
    pub global: GlobalMemory<'a>,
    pub lds: Vec<u8>,
    /// The last memory instruction.
    pub transfer: Transfer,
    /// Instructions that the current workgroup has run.
    pub instructions: u64,
    /// How many of them accessed memory.
    pub accesses: u64,
    pub printer: Printer,
    workspace: Workspace,
    unpacked: Unpacked,
}

/// A fault, with the wave and the step that met it.
pub(crate) type Stopped = (Box<Fault>, usize, usize);

impl<'a> Machine<'a> {
    pub fn new(program: &'a Program, global: GlobalMemory<'a>, lds_bytes: usize) -> Box<Machine<'a>> {
        let (transfer, printer, workspace, unpacked) = Default::default();
        Box::new(Machine {
            program,
            global,
            lds: vec![0; lds_bytes],
            transfer,
            instructions: 0,
            accesses: 0,
            printer,
            workspace,
            unpacked,
        })
    }

    /// Gives each running wave a turn, and says whether the workgroup has ended.
    ///
    /// A barrier opens when every wave that has not ended is at one, whichever instruction that is.
    pub fn round(
        &mut self,
        waves: &mut [Box<Wave>],
        limit: u64,
        observer: &mut impl Observer,
    ) -> Result<bool, Stopped> {
        // The round goes on after a fault, whose cause may be a race with a wave that has yet to run.
        let mut stopped = None;
        for wave in waves.iter_mut().filter(|wave| wave.state == State::Running) {
            if let Err((fault, index)) = self.take_turn(wave, limit, observer) {
                stopped.get_or_insert((fault, wave.number, index));
            }
        }
        if let Some(stopped) = stopped {
            return Err(stopped);
        }
        if waves.iter().all(|wave| wave.state != State::Running) {
            observer.synchronise(waves);
            waves.iter_mut().filter(|wave| wave.state == State::AtBarrier).for_each(|wave| wave.state = State::Running);
        }
        Ok(waves.iter().all(|wave| wave.state == State::Ended))
    }

    fn take_turn(
        &mut self,
        wave: &mut Wave,
        limit: u64,
        observer: &mut impl Observer,
    ) -> Result<(), (Box<Fault>, usize)> {
        let (end, program) = (self.instructions + TURN, self.program);
        while wave.state == State::Running && self.instructions < end {
            let index = wave.next;
            let step = program.steps.get(index).ok_or_else(|| (wild_jump(), program.steps.len() - 1))?;
            if self.instructions + (ACCESS_WEIGHT - 1) * self.accesses >= limit {
                return Err((endless(limit, wave), index));
            }
            let Some(instruction) = &step.instruction else {
                return Err((Fault::unsupported(format!("this is no instruction of {}", program.image.chip)), index));
            };
            (wave.next, self.instructions) = (index + 1, self.instructions + 1);
            if wave.mode & Wave::SKIPS_VECTORS != 0 && instruction.opcode.encoding.is_vector() {
                observer.skip(index, wave);
                continue;
            }
            let indexed = wave.indexed(instruction);
            let instruction = indexed.as_ref().unwrap_or(instruction);
            observer.step(self, Current { index, step, instruction }, wave).map_err(|fault| (fault, index))?;
        }
        Ok(())
    }

    /// `wave.next` already points past the step.
    pub fn execute(&mut self, current: Current, wave: &mut Wave) -> Result<(), Box<Fault>> {
        let Current { step, instruction, .. } = current;
        match &step.action {
            Action::Scalar(op) => op.run(instruction, wave),
            Action::Vector(op) => op.run(instruction, wave, &mut self.workspace),
            Action::Dual(op) => op.run(instruction, wave, &mut self.workspace),
            Action::CrossLane(op) => op.run(instruction, wave),
            Action::Matrix(op) => op.run(instruction, wave, &mut self.unpacked),
            Action::Wmma(op) => op.run(instruction, wave, &mut self.unpacked),
            Action::Memory(op) => {
                op.prepare(instruction, wave, &mut self.transfer)?;
                self.complete(op, instruction, wave)?;
            }
            Action::Branch(condition, target) if condition.holds(wave) => wave.next = target.ok_or_else(wild_jump)?,
            Action::Jump => self.jump(step, instruction, wave)?,
            Action::Clock => {
                wave.clock += 1 << 10;
                wave.set_scalar(&instruction.dst, wave.clock);
            }
            Action::Trace => self.printer.record(wave, &mut self.global),
            Action::Signal if wave.has_signalled => Err(Fault::new(
                FindingKind::BarrierMismatch,
                "the wave signals a barrier twice without waiting for it",
            ))?,
            Action::Signal => wave.has_signalled = true,
            Action::Barrier if instruction.name() == "s_barrier_wait" && !wave.has_signalled => {
                Err(Fault::new(FindingKind::BarrierMismatch, "the wave waits for a barrier that it has not signalled"))?
            }
            Action::Barrier => (wave.state, wave.has_signalled) = (State::AtBarrier, false),
            Action::End => wave.state = State::Ended,
            Action::Trap => {
                let mut fault = Fault::new(FindingKind::Trap, "the kernel panicked or failed an assertion");
                fault.lane = super::active(wave.exec()).next();
                return Err(fault);
            }
            Action::Unsupported => Err(Fault::unsupported("the emulator does not run this instruction in this form"))?,
            Action::Branch(..) | Action::Wait | Action::Nothing => {}
        }
        Ok(())
    }

    /// Carries out the transfer that `op` has prepared.
    pub fn complete(&mut self, op: &MemoryOp, instruction: &Instruction, wave: &mut Wave) -> Result<(), Box<Fault>> {
        self.accesses += 1;
        let (accesses, data) = self.transfer.parts();
        for access in accesses {
            match access.space {
                Space::Global => self.global.perform(access, data)?,
                Space::Lds => access.perform_on(&mut self.lds, data)?,
                Space::Scratch => access.perform_on(&mut wave.scratch, data)?,
            }
        }
        op.finish(instruction, wave, data);
        Ok(())
    }

    fn jump(&self, step: &Step, instruction: &Instruction, wave: &mut Wave) -> Result<(), Box<Fault>> {
        let source = &instruction.src[0];
        let indirect = source.exists().then(|| wave.scalar(source).wrapping_sub(IMAGE));
        wave.set_scalar(&instruction.dst, IMAGE + step.address + 4);
        if let Some(target) = indirect.or(instruction.branch_target(step.address)) {
            wave.next = self.program.index_of(target).ok_or_else(wild_jump)?;
        }
        Ok(())
    }
}

fn endless(limit: u64, wave: &Wave) -> Box<Fault> {
    let message = format!("the workgroup never ends, or needs more than the limit of {limit} instructions");
    Box::new(Fault { lane: super::active(wave.exec()).next(), ..*Fault::new(FindingKind::Endless, message) })
}

fn wild_jump() -> Box<Fault> {
    Fault::new(FindingKind::OutOfBounds, "control leaves the kernel's code, or lands inside an instruction")
}

impl Condition {
    pub fn holds(self, wave: &Wave) -> bool {
        match self {
            Condition::Always => true,
            Condition::Scc(set) => wave.scc == set,
            Condition::Vcc(any) => (wave.vcc() != 0) == any,
            Condition::Exec(any) => (wave.exec() != 0) == any,
        }
    }
}
