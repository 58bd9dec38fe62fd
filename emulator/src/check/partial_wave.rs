//! Instructions that need lanes which a branch has turned off.

use super::registers::{self, FIRST_SGPR};
use super::{Actor, Checker};
use crate::FindingKind;
use crate::decode::{EXEC, Place};
use crate::exec::{Action, Current, Program, Wave, active};

impl Checker<'_> {
    pub(super) fn report_unrepeated(&self, lane: usize, actor: Actor) {
        self.log.report(FindingKind::PartialWave, None, &[("reached", actor.in_lane(lane))], || {
            format!("both halves of the wave must hold all of A and B, and lane {lane} differs from lane {}", lane - 16)
        });
    }

    /// Some of the wave's lanes are on, and `off` are not.
    pub(super) fn inspect_partial_wave(&self, current: Current, wave: &Wave, off: u64, actor: Actor) {
        let (Current { step, instruction, .. }, on) = (current, wave.exec());
        // The language asks for the whole wave at every exchange. Other code may keep to the lanes that are on.
        if step.needs_every_lane() || step.exchanges && self.dispatch.program.image.is_wavetiles() {
            let sides = [("reached", actor.among(on)), ("skipped", actor.among(off))];
            return self.log.report(FindingKind::PartialWave, None, &sides, || {
                format!("this needs the whole wave, and {} of its lanes skip it", off.count_ones())
            });
        }
        let Some(sources) = step.lane_sources(instruction, wave) else { return };
        let taken = active(on).find_map(|lane| Some((lane, sources[lane].filter(|from| off >> from & 1 == 1)?)));
        let is_compilers = || {
            let register = instruction.src[0].vector_index().filter(|_| instruction.name() == "v_readlane_b32");
            register.is_some_and(|register| whole_wave_registers(self.dispatch.program)[register])
        };
        if let Some((lane, from)) = taken.filter(|_| !is_compilers()) {
            let sides = [("reached", actor.in_lane(lane)), ("skipped", actor.in_lane(from))];
            self.log.report(FindingKind::PartialWave, None, &sides, || {
                format!("lane {lane} takes a value from lane {from}, which is not active")
            });
        }
    }
}

/// The vector registers that a compiler fills whatever EXEC is: with spilled SGPRs, or in whole-wave mode.
fn whole_wave_registers(program: &Program) -> &[bool] {
    program.whole_wave_registers.get_or_init(|| {
        let (mut filled, mut all_on) = (vec![false; FIRST_SGPR], false);
        for step in &program.steps {
            let Some(instruction) = &step.instruction else { continue };
            if registers::written(instruction)
                .contains(&registers::sgprs(EXEC, instruction.opcode.mask().dwords.into()))
            {
                all_on = matches!(instruction.src[0].place, Place::Inline { value: u64::MAX, .. });
            } else if all_on || instruction.name() == "v_writelane_b32" {
                let written = registers::written(instruction).into_iter().flatten();
                written.filter(|&it| it < FIRST_SGPR).for_each(|it| filled[it] = true);
            }
            all_on &= !matches!(step.action, Action::End);
        }
        filled
    })
}
