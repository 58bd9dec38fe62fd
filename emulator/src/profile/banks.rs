//! Which lanes of an LDS instruction compete for the banks.

use crate::Chip;
use crate::chip::Family;
use crate::exec::{Access, Direction, active};

/// How a chip serves one LDS access of a wave: in phases, within each of which a bank gives one dword a cycle.
///
/// ```
/// use wavetile_emulator::{Banks, Chip};
///
/// let banks = Banks::new(Chip::Gfx942, false, 16); // ds_read_b128
/// assert_eq!((banks.count, banks.phases.len(), banks.assumed), (32, 8, false));
/// assert_eq!(banks.phases[0], 0xf0_000f); // lanes 0 to 3 and 20 to 23
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Banks {
    /// The number of banks. The dword at byte `address` lies in bank `address / 4 % count`.
    pub count: u32,
    /// The lanes of each phase, a bit for each.
    pub phases: Vec<u64>,
    /// Nobody has published a measurement, so the phases are taken to be runs of lanes that fill the banks once.
    pub assumed: bool,
}

impl Banks {
    /// The phases of a read or a write of 1 to 16 bytes a lane.
    pub fn new(chip: Chip, is_write: bool, bytes_per_lane: u32) -> Banks {
        let size = chip.wave_size();
        let runs = |lanes: u32| (0..size / lanes).map(|run| (u64::MAX >> (64 - lanes)) << (run * lanes)).collect();
        let both_halves =
            |low: &[u64]| (0..size).step_by(32).flat_map(|half| low.iter().map(move |lanes| lanes << half)).collect();
        let (count, phases, assumed) = match (chip.isa().lds_banks, is_write, bytes_per_lane) {
            (32, true, 16) => (32, runs(8), chip.is_rdna()),
            (32, false, 16) if chip.family() == Family::Gfx12 => (32, runs(8), false),
            (32, false, 16) => (32, both_halves(&[0x00f0_000f, 0x000f_00f0, 0xf000_0f00, 0x0f00_f000]), false),
            (64, false, 16) => (64, both_halves(&[0x0ff0_f00f, 0xf00f_0ff0]), false),
            (64, false, 8) => (64, runs(32), false),
            (64, true, 8) => (32, runs(16), false),
            (count, _, bytes) => (count, runs(4 * count / bytes.clamp(4, 16).next_power_of_two()), true),
        };
        Banks { count, phases, assumed }
    }

    /// The cycles that an access takes, and how many of them are due to conflicts.
    pub(crate) fn cycles(&self, access: &Access) -> (u64, u64) {
        let (mut cycles, mut phases) = (0, 0);
        for lanes in self.phases.iter().map(|phase| phase & access.lanes).filter(|&lanes| lanes != 0) {
            let dwords = || {
                let end = |lane: usize| (access.address[lane] + u64::from(access.width)).div_ceil(4);
                active(lanes).flat_map(move |lane| access.address[lane] / 4..end(lane))
            };
            let bank = |dword: u64| dword & u64::from(self.count - 1);
            let (hit, count) = dwords().fold((0u64, 0), |(hit, count), dword| (hit | 1 << bank(dword), count + 1));
            phases += 1;
            if hit.count_ones() == count {
                cycles += 1;
                continue;
            }
            let mut dwords: Vec<_> = dwords().collect();
            // Lanes share a dword for nothing, unless each must update it.
            if !matches!(access.direction, Direction::Atomic(_)) {
                dwords.sort_unstable();
                dwords.dedup();
            }
            let mut loads = [0; 64];
            dwords.into_iter().for_each(|dword| loads[bank(dword) as usize] += 1);
            cycles += loads.into_iter().max().unwrap_or(1);
        }
        (cycles, cycles - phases)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Space;

    fn conflicts(chip: Chip, direction: Direction, width: u8, address: impl Fn(u64) -> u64) -> u64 {
        let address = std::array::from_fn(|lane| address(lane as u64));
        let access = Access { space: Space::Lds, direction, lanes: !0, address, len: [width; 64], width, at: 0 };
        Banks::new(chip, !matches!(direction, Direction::Read), width.into()).cycles(&access).1
    }

    #[test]
    fn every_lane_is_in_one_phase_and_adjacent_lanes_never_conflict() {
        for (chip, width) in Chip::all().iter().copied().flat_map(|chip| [1, 2, 4, 8, 16].map(|width| (chip, width))) {
            for direction in [Direction::Read, Direction::Write] {
                let phases = Banks::new(chip, matches!(direction, Direction::Write), width.into()).phases;
                assert_eq!(phases.iter().map(|&lanes| u128::from(lanes)).sum::<u128>(), (1 << chip.wave_size()) - 1);
                assert_eq!(conflicts(chip, direction, width, |lane| lane * u64::from(width)), 0);
            }
        }
    }

    #[test]
    fn one_pattern_conflicts_differently_in_each_chips_phases() {
        // Each four lanes have a row, and every other sixteen are 64 bytes along it.
        let pattern = |lane| lane / 4 * 256 + lane / 16 % 2 * 64 + lane % 4 * 16;
        assert_eq!(conflicts(Chip::Gfx942, Direction::Read, 16, pattern), 0);
        assert_eq!(conflicts(Chip::Gfx942, Direction::Write, 16, pattern), 8);
        assert_eq!(conflicts(Chip::Gfx950, Direction::Read, 16, pattern), 4);
    }

    #[test]
    fn lanes_share_a_dword_unless_they_update_it() {
        assert_eq!(conflicts(Chip::Gfx942, Direction::Read, 4, |_| 0), 0);
        assert_eq!(conflicts(Chip::Gfx942, Direction::Atomic(|old, _, _| old), 4, |_| 0), 62);
    }
}
