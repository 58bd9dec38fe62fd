//! The registers that an instruction names, in one numbering: VGPRs, AGPRs, SGPRs and then SCC.

use crate::Chip;
use crate::decode::{EXEC, Instruction, Operand, Place, Trait, VCC};
use crate::exec::{Action, Condition, Current, Program, Step};
use std::ops::Range;

pub(super) const FIRST_SGPR: usize = 512;
pub(super) const SCC: usize = FIRST_SGPR + 128;
pub(super) const COUNT: usize = SCC + 1;
/// Those of `s_setreg` follow, for the wait states alone.
pub(super) const FIRST_HARDWARE_REGISTER: usize = COUNT;
pub(super) const MODE: usize = FIRST_HARDWARE_REGISTER + 1;

/// A bit for each register but SCC, which no load writes.
#[derive(Clone, Copy, Default)]
pub(crate) struct RegisterSet([u64; SCC / 64]);

impl RegisterSet {
    /// The registers of each step.
    pub(super) fn of_steps(program: &Program) -> &[RegisterSet] {
        let named = |(index, step): (usize, &Step)| {
            let Some(instruction) = &step.instruction else { return RegisterSet::default() };
            let mut set = RegisterSet::default();
            let all = read(Current { index, step, instruction }).into_iter().chain(written(instruction)).flatten();
            all.filter(|&register| register != SCC).for_each(|register| set.set(register, true));
            set
        };
        program.registers.get_or_init(|| program.steps.iter().enumerate().map(named).collect())
    }

    pub(super) fn set(&mut self, register: usize, member: bool) {
        let word = &mut self.0[register / 64];
        *word = *word & !(1 << (register % 64)) | u64::from(member) << (register % 64);
    }

    #[inline(always)]
    pub(super) fn meets(&self, other: &RegisterSet) -> bool {
        self.0.iter().zip(&other.0).fold(0, |shared, (ours, theirs)| shared | ours & theirs) != 0
    }
}

pub(super) fn sgprs(first: u16, count: usize) -> Range<usize> {
    FIRST_SGPR + usize::from(first)..FIRST_SGPR + usize::from(first) + count
}

#[inline(always)]
pub(super) fn of(operand: &Operand) -> Range<usize> {
    match operand.place {
        Place::Vector(first) => first.into()..usize::from(first) + usize::from(operand.ty.dwords),
        Place::Scalar(first) => sgprs(first, operand.ty.dwords.into()),
        Place::VccIsZero => sgprs(VCC, 2),
        Place::Scc => SCC..COUNT,
        _ => 0..0,
    }
}

#[inline(always)]
fn when(holds: bool, registers: Range<usize>) -> Range<usize> {
    if holds { registers } else { 0..0 }
}

#[inline(always)]
fn kept(Instruction { opcode, dst, .. }: &Instruction) -> Range<usize> {
    when(opcode.is(Trait::ReadsDst), of(dst))
}

#[inline(always)]
pub(super) fn read(Current { step, instruction, .. }: Current) -> [Range<usize>; 8] {
    if let Some([x, y]) = instruction.halves.as_deref() {
        let ([a, b, c, ..], [d, e, f, ..]) = (&x.src, &y.src);
        return [of(a), of(b), of(c), kept(x), of(d), of(e), of(f), kept(y)];
    }
    let Instruction { opcode, src: [a, b, c, d, e], .. } = instruction;
    let vcc = sgprs(VCC, opcode.mask().dwords.into());
    let implicit = match &step.action {
        Action::Branch(Condition::Vcc(_), _) => vcc,
        Action::Memory(op) => when(op.uses_m0(instruction), sgprs(crate::decode::M0, 1)),
        _ if opcode.is(Trait::ReadsVcc) => vcc,
        _ => when(opcode.is(Trait::ReadsScc), SCC..COUNT),
    };
    [of(a), of(b), of(c), of(d), of(e), kept(instruction), 0..0, implicit]
}

#[inline(always)]
pub(super) fn written(Instruction { opcode, src, dst, carry, .. }: &Instruction) -> [Range<usize>; 4] {
    let second = if opcode.is(Trait::WritesSrc) { &src[0] } else { carry };
    let exec = when(opcode.is(Trait::WritesExec), sgprs(EXEC, opcode.mask().dwords.into()));
    [of(dst), of(second), exec, when(opcode.is(Trait::WritesScc), SCC..COUNT)]
}

/// As assembly spells it.
pub(super) fn name(register: usize, chip: Chip) -> String {
    let place = match register {
        ..FIRST_SGPR => Place::Vector(register as u16),
        SCC => Place::Scc,
        FIRST_HARDWARE_REGISTER.. => return format!("hwreg({})", register - FIRST_HARDWARE_REGISTER),
        _ => Place::Scalar((register - FIRST_SGPR) as u16),
    };
    Operand { place, ty: crate::decode::Type::bits(1) }.text(chip)
}
