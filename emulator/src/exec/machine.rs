//! What one host thread needs to run workgroups, and the loop that runs them.

use super::matrix::Unpacked;
use super::{Action, Condition, Fault, GlobalMemory, Program, State, Step, Transfer, Wave};
use crate::alu::Workspace;
use crate::decode::{Instruction, VCC};
use crate::memory::map::IMAGE;
use crate::{FindingKind, Space};

/// Instructions that a wave runs before the next has a turn, so that one that spins cannot starve the others.
const TURN: u64 = 1 << 14;

/// Watches a workgroup run.
pub(crate) trait Observer {
    /// Must run the step, through [`Machine::execute`].
    fn step(&mut self, machine: &mut Machine, index: usize, wave: &mut Wave) -> Result<(), Box<Fault>>;

    /// Every wave has reached a barrier or ended.
    fn synchronise(&mut self, _waves: &[Box<Wave>]) {}
}

pub(crate) struct Unobserved;

impl Observer for Unobserved {
    #[inline(always)]
    fn step(&mut self, machine: &mut Machine, index: usize, wave: &mut Wave) -> Result<(), Box<Fault>> {
        machine.execute(index, wave)
    }
}

pub(crate) struct Machine<'a> {
    pub program: &'a Program,
    pub global: GlobalMemory<'a>,
    pub lds: Vec<u8>,
    /// The last memory instruction.
    pub transfer: Transfer,
    /// Instructions that the current workgroup has run.
    pub instructions: u64,
    workspace: Workspace,
    unpacked: Unpacked,
}

/// A fault, with the wave and the step that met it.
pub(crate) type Stopped = (Box<Fault>, usize, usize);

impl<'a> Machine<'a> {
    pub fn new(program: &'a Program, global: GlobalMemory<'a>, lds_bytes: usize) -> Box<Machine<'a>> {
        let (transfer, workspace, unpacked) = Default::default();
        Box::new(Machine { program, global, lds: vec![0; lds_bytes], transfer, instructions: 0, workspace, unpacked })
    }

    /// A barrier opens when every wave that has not ended is at one, whichever instruction that is.
    pub fn run(&mut self, waves: &mut [Box<Wave>], limit: u64, observer: &mut dyn Runner) -> Result<(), Stopped> {
        self.instructions = 0;
        loop {
            for wave in waves.iter_mut().filter(|wave| wave.state == State::Running) {
                observer.take_turn(self, wave, limit).map_err(|(fault, index)| (fault, wave.number, index))?;
            }
            if waves.iter().all(|wave| wave.state != State::Running) {
                observer.all_stopped(waves);
                if waves.iter().all(|wave| wave.state == State::Ended) {
                    return Ok(());
                }
                waves
                    .iter_mut()
                    .filter(|wave| wave.state == State::AtBarrier)
                    .for_each(|wave| wave.state = State::Running);
            }
        }
    }

    /// `wave.next` already points past the step.
    #[inline(always)]
    pub fn execute(&mut self, index: usize, wave: &mut Wave) -> Result<(), Box<Fault>> {
        let step = &self.program.steps[index];
        let Some(instruction) = &step.instruction else {
            return Err(Fault::new(
                FindingKind::Unsupported,
                format!("this is no instruction of {}", self.program.image.chip),
            ));
        };
        match &step.action {
            Action::Scalar(op) => op.run(instruction, wave),
            Action::Vector(op) => op.run(instruction, wave, &mut self.workspace),
            Action::CrossLane(op) => op.run(instruction, wave),
            Action::Matrix(op) => op.run(instruction, wave, &mut self.unpacked),
            Action::Memory(op) => {
                op.prepare(instruction, wave, &mut self.transfer)?;
                let (accesses, data) = self.transfer.parts();
                for access in accesses {
                    match access.space {
                        Space::Global => self.global.perform(access, data)?,
                        Space::Lds => access.perform_on(&mut self.lds, data)?,
                        Space::Scratch => access.perform_on(&mut wave.scratch, data)?,
                    }
                }
                op.finish(instruction, wave, data);
            }
            Action::Branch(condition, target) if condition.holds(wave) => wave.next = target.ok_or_else(wild_jump)?,
            Action::Jump => self.jump(step, instruction, wave)?,
            Action::Clock => {
                wave.clock += 1 << 10;
                wave.set_scalar(&instruction.dst, wave.clock);
            }
            Action::Barrier => wave.state = State::AtBarrier,
            Action::End => wave.state = State::Ended,
            Action::Trap => {
                let mut fault = Fault::new(FindingKind::Trap, "the kernel panicked or failed an assertion");
                fault.lane = super::active(wave.exec()).next();
                return Err(fault);
            }
            Action::Unsupported => {
                return Err(Fault::new(
                    FindingKind::Unsupported,
                    "the emulator does not run this instruction in this form",
                ));
            }
            Action::Branch(..) | Action::Wait | Action::Nothing => {}
        }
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

fn wild_jump() -> Box<Fault> {
    Fault::new(FindingKind::OutOfBounds, "control leaves the kernel's code, or lands inside an instruction")
}

impl Condition {
    pub fn holds(self, wave: &Wave) -> bool {
        match self {
            Condition::Always => true,
            Condition::Scc(set) => wave.scc == set,
            Condition::Vcc(any) => (wave.pair(VCC) != 0) == any,
            Condition::Exec(any) => (wave.exec() != 0) == any,
        }
    }
}

/// An [`Observer`] with the loop over steps compiled around it.
pub(crate) trait Runner {
    fn take_turn(&mut self, machine: &mut Machine, wave: &mut Wave, limit: u64) -> Result<(), (Box<Fault>, usize)>;
    fn all_stopped(&mut self, waves: &[Box<Wave>]);
}

impl<O: Observer> Runner for O {
    fn take_turn(&mut self, machine: &mut Machine, wave: &mut Wave, limit: u64) -> Result<(), (Box<Fault>, usize)> {
        let (end, steps) = (limit.min(machine.instructions + TURN), machine.program.steps.len());
        while wave.state == State::Running {
            let index = wave.next;
            if index >= steps {
                return Err((wild_jump(), steps - 1));
            }
            if machine.instructions == limit {
                let message = format!("the workgroup had not ended at the limit of {limit} instructions");
                return Err((Fault::new(FindingKind::Endless, message), index));
            }
            if machine.instructions == end {
                break;
            }
            (wave.next, machine.instructions) = (index + 1, machine.instructions + 1);
            self.step(machine, index, wave).map_err(|fault| (fault, index))?;
        }
        Ok(())
    }

    fn all_stopped(&mut self, waves: &[Box<Wave>]) {
        self.synchronise(waves);
    }
}
