//! Instructions that move values between lanes, and DPP.

use crate::Chip;
use crate::decode::{Dpp, Instruction, Pattern};
use crate::exec::{Lanes, Wave, active};

#[derive(Clone, Copy)]
pub(crate) struct CrossLaneOp(fn(&Instruction, &mut Wave));

impl CrossLaneOp {
    pub fn bind(instruction: &Instruction) -> Option<CrossLaneOp> {
        Some(CrossLaneOp(match instruction.name() {
            "v_readfirstlane_b32" => |it, wave| {
                let lane = wave.exec().trailing_zeros() as usize % 64;
                wave.set_scalar(&it.dst, wave.lanes(&it.src[0], 0)[lane].into());
            },
            "v_readlane_b32" => |it, wave| {
                let lane = wave.scalar(&it.src[1]) as usize % wave.size();
                wave.set_scalar(&it.dst, wave.lanes(&it.src[0], 0)[lane].into());
            },
            "v_writelane_b32" => |it, wave| {
                let (value, lane) = (wave.scalar(&it.src[0]) as u32, wave.scalar(&it.src[1]) as usize % wave.size());
                if let Some(index) = it.dst.vector_index() {
                    wave.vgprs[index][lane] = value;
                }
            },
            "v_swap_b16" => swap_halves,
            "v_swap_b32" => |it, wave| swap(it, wave, 0),
            "v_permlane16_swap_b32" => |it, wave| swap(it, wave, 16),
            "v_permlane32_swap_b32" => |it, wave| swap(it, wave, 32),
            "v_permlane16_b32" | "v_permlanex16_b32" | "v_permlane16_var_b32" | "v_permlanex16_var_b32" => permute_rows,
            "ds_bpermute_b32" => |it, wave| {
                let (addresses, size) = (wave.lanes(&it.src[0], 0), wave.size());
                pull(it, wave, 1, |lane| addressed(it, addresses[lane], size));
            },
            "ds_bpermute_fi_b32" => |it, wave| {
                let (data, size) = (wave.lanes(&it.src[1], 0), wave.size());
                wave.write_vector(
                    &it.dst,
                    &[wave.lanes(&it.src[0], 0).map(|address| data[addressed(it, address, size)])],
                );
            },
            "ds_permute_b32" => |it, wave| {
                let (addresses, data, mut result) = (wave.lanes(&it.src[0], 0), wave.lanes(&it.src[1], 0), [0; 64]);
                for lane in active(wave.exec()) {
                    result[addressed(it, addresses[lane], wave.size())] = data[lane];
                }
                wave.write_vector(&it.dst, &[result]);
            },
            "ds_swizzle_b32" => |it, wave| pull(it, wave, 0, |lane| swizzled(it, lane)),
            _ => return None,
        }))
    }

    /// The lane whose value each lane is about to take, by one of these instructions or by DPP.
    pub fn sources(it: &Instruction, wave: &Wave) -> Option<[Option<usize>; 64]> {
        let each = |from: &dyn Fn(usize) -> usize| std::array::from_fn(|lane| Some(from(lane)));
        Some(match (it.form.dpp(), it.name()) {
            (Some(dpp), _) if dpp.fetches_inactive => return None,
            (Some(dpp), _) => {
                std::array::from_fn(|lane| dpp_source(dpp.pattern, lane).filter(|_| is_enabled(dpp, lane)))
            }
            (_, "v_readlane_b32") => [Some(wave.scalar(&it.src[1]) as usize % wave.size()); 64],
            (_, "v_permlane16_b32" | "v_permlanex16_b32" | "v_permlane16_var_b32" | "v_permlanex16_var_b32") => {
                return (it.modifiers.op_sel & FETCHES_INACTIVE == 0).then(|| row_sources(it, wave).map(Some));
            }
            (_, "v_permlane16_swap_b32") => each(&|lane| lane ^ 16),
            (_, "v_permlane32_swap_b32") => each(&|lane| lane ^ 32),
            (_, "ds_bpermute_b32") => {
                wave.lanes(&it.src[0], 0).map(|address| Some(addressed(it, address, wave.size())))
            }
            (_, "ds_swizzle_b32") => each(&|lane| swizzled(it, lane)),
            _ => return None,
        })
    }

    pub fn run(self, instruction: &Instruction, wave: &mut Wave) {
        (self.0)(instruction, wave);
    }
}

/// The lane that a permute's address names, in a wave of `size`.
fn addressed(instruction: &Instruction, address: u32, size: usize) -> usize {
    (address.wrapping_add(instruction.immediate as u32) as usize / 4) & (size - 1)
}

/// The bits of `op_sel` that `v_permlane16` has in place of DPP's two.
const FETCHES_INACTIVE: u8 = 1;
const BOUND_CONTROL: u8 = 2;

/// The lane that each lane of `v_permlane16` reads in its own row of sixteen, or of `v_permlanex16` in the other.
fn row_sources(instruction: &Instruction, wave: &Wave) -> [usize; 64] {
    let [_, low, high, ..] = &instruction.src;
    let other = if instruction.name().starts_with("v_permlanex") { 16 } else { 0 };
    let (selects, own) = (wave.scalar(low) | wave.scalar(high) << 32, wave.lanes(low, 0));
    let column = |lane: usize| if high.exists() { (selects >> (4 * (lane % 16))) as usize } else { own[lane] as usize };
    std::array::from_fn(|lane| (lane & !15 ^ other) | column(lane) & 15)
}

fn permute_rows(instruction: &Instruction, wave: &mut Wave) {
    let (op_sel, from) = (instruction.modifiers.op_sel, row_sources(instruction, wave));
    let (data, old) = (wave.lanes(&instruction.src[0], 0), wave.lanes(&instruction.dst, 0));
    let readable = if op_sel & FETCHES_INACTIVE != 0 { u64::MAX } else { wave.exec() };
    let result = std::array::from_fn(|lane| match readable >> from[lane] & 1 == 1 {
        true => data[from[lane]],
        false if op_sel & BOUND_CONTROL != 0 => 0,
        false => old[lane],
    });
    wave.write_vector(&instruction.dst, &[result]);
}

/// `v_swap_b16`, whose halves may be those of one register.
fn swap_halves(instruction: &Instruction, wave: &mut Wave) {
    let places = [(&instruction.dst, 3), (&instruction.src[0], 0)];
    let places = places.map(|(operand, slot)| (operand, 16 * (instruction.modifiers.op_sel >> slot & 1)));
    let values = places.map(|(operand, shift)| wave.lanes(operand, 0).map(|bits| bits >> shift & 0xffff));
    for ((operand, shift), new) in places.into_iter().zip(values.iter().rev()) {
        let old = wave.lanes(operand, 0);
        wave.write_vector(operand, &[std::array::from_fn(|lane| old[lane] & !(0xffff << shift) | new[lane] << shift)]);
    }
}

fn swizzled(instruction: &Instruction, lane: usize) -> usize {
    lane & 32 | swizzle(instruction.immediate as usize, lane & 31)
}

/// The lane, within a half of the wave, that `ds_swizzle_b32` reads.
fn swizzle(pattern: usize, lane: usize) -> usize {
    let (low, middle) = (pattern & 31, pattern >> 5 & 31);
    match pattern {
        // The bit reversal of an FFT.
        0xe000.. => usize::from((lane as u8).reverse_bits() >> 3) >> low.count_ones() | lane & low,
        // A rotation, either way, that leaves the bits in `low` alone.
        0xc000.. => lane & low | (lane + if pattern & 1 << 10 == 0 { middle } else { 32 - middle }) & !low & 31,
        0x8000.. => lane & !3 | pattern >> (2 * (lane & 3)) & 3,
        _ => (lane & low | middle) ^ pattern >> 10,
    }
}

/// Exchanges the first operand's lanes that have the bit `distance` with the second's that lack it.
fn swap(instruction: &Instruction, wave: &mut Wave, distance: usize) {
    let (first, second) = (wave.lanes(&instruction.dst, 0), wave.lanes(&instruction.src[0], 0));
    let new_first =
        std::array::from_fn(|lane| if lane & distance == distance { second[lane ^ distance] } else { first[lane] });
    let new_second =
        std::array::from_fn(|lane| if lane & distance == 0 { first[lane ^ distance] } else { second[lane] });
    wave.write_vector(&instruction.dst, &[new_first]);
    wave.write_vector(&instruction.src[0], &[new_second]);
}

/// Each lane reads a source from the lane that `from` names, or zero if that lane is off.
fn pull(instruction: &Instruction, wave: &mut Wave, slot: usize, from: impl Fn(usize) -> usize) {
    let (data, exec) = (wave.lanes(&instruction.src[slot], 0), wave.exec());
    let result = std::array::from_fn(|lane| if exec >> from(lane) & 1 == 1 { data[from(lane)] } else { 0 });
    wave.write_vector(&instruction.dst, &[result]);
}

pub(super) fn is_valid(dpp: Dpp, chip: Chip) -> bool {
    match dpp.pattern {
        // Only CDNA moves values across rows, and only RDNA has `row_xmask`.
        Pattern::Control(0x130..0x140 | 0x142 | 0x143) if chip.is_rdna() => false,
        Pattern::Control(0x160..) if !chip.is_rdna() => false,
        pattern => (0..64).any(|lane| dpp_source(pattern, lane).is_some()),
    }
}

fn dpp_source(pattern: Pattern, lane: usize) -> Option<usize> {
    let control = match pattern {
        Pattern::Control(control) => control,
        Pattern::Selects(selects) => return Some(lane & !7 | selects as usize >> (3 * (lane & 7)) & 7),
    };
    let (row, column, amount) = (lane & !15, lane & 15, usize::from(control & 15));
    match control {
        0..=0xff => Some(lane & !3 | usize::from(control) >> (2 * (lane & 3)) & 3),
        0x101..=0x10f => (column + amount < 16).then_some(lane + amount),
        0x111..=0x11f => column.checked_sub(amount).map(|column| row + column),
        0x121..0x130 => Some(row + (column + 16 - amount) % 16),
        0x130 => (lane < 63).then_some(lane + 1),
        0x134 => Some((lane + 1) % 64),
        0x138 => lane.checked_sub(1),
        0x13c => Some((lane + 63) % 64),
        0x140 => Some(lane ^ 15),
        0x141 => Some(lane ^ 7),
        0x142 => row.checked_sub(1),
        0x143 => (lane >= 32).then_some(31),
        0x150..0x160 => Some(row + amount),
        0x160..0x170 => Some(lane ^ amount),
        _ => None,
    }
}

fn is_enabled(dpp: Dpp, lane: usize) -> bool {
    dpp.row_mask >> (lane / 16) & dpp.bank_mask >> (lane / 4 % 4) & 1 == 1
}

/// Moves a source between lanes, and returns the lanes that write their result.
pub(super) fn shuffle(dpp: Dpp, wave: &Wave, dwords: &mut [Lanes]) -> u64 {
    let exec = wave.exec();
    let readable = if dpp.fetches_inactive { u64::MAX } else { exec };
    let from: [_; 64] =
        std::array::from_fn(|lane| dpp_source(dpp.pattern, lane).filter(|from| readable >> from & 1 == 1));
    for dword in dwords {
        *dword = from.map(|from| from.map_or(0, |from| dword[from]));
    }
    active(exec)
        .filter(|&lane| is_enabled(dpp, lane) && (dpp.bound_control || from[lane].is_some()))
        .map(|lane| 1 << lane)
        .sum()
}
