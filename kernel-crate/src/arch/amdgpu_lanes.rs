//! AMD's moves between the lanes of a wave. Every lane must be active.

use super::amdgpu::IS_RADEON;
use super::{Move, WAVE_SIZE, thread_id};
use crate::Target;

unsafe extern "unadjusted" {
    #[link_name = "llvm.amdgcn.ds.bpermute"]
    safe fn ds_bpermute(byte_lane: u32, value: u32) -> u32;
    #[link_name = "llvm.amdgcn.update.dpp.i32"]
    safe fn update_dpp(old: u32, value: u32, control: u32, rows: u32, banks: u32, zero_outside: bool) -> u32;
    #[link_name = "llvm.amdgcn.permlanex16.i32"]
    safe fn from_other_row(old: u32, value: u32, low: u32, high: u32, reads_inactive: bool, zeroes: bool) -> u32;
    #[link_name = "llvm.amdgcn.readlane.i32"]
    safe fn v_readlane(value: u32, lane: u32) -> u32;
    #[link_name = "llvm.amdgcn.ballot.i64"]
    pub safe fn ballot(vote: bool) -> u64;

    // From amdgpu.ll.
    safe fn __wavetile_swap_rows(value: u32, take_first: bool) -> u32;
    safe fn __wavetile_swap_halves(value: u32, take_first: bool) -> u32;
}

/// With no mask and zeros from outside, LLVM folds the move into the instruction that uses it.
#[inline]
fn dpp<const CONTROL: u32>(value: u32) -> u32 {
    update_dpp(0, value, CONTROL, 0xf, 0xf, true)
}

#[inline]
pub fn shuffle(value: u32, lane: u32) -> u32 {
    ds_bpermute(lane % WAVE_SIZE * 4, value)
}

/// `mask` is a constant power of two.
#[inline]
pub fn shuffle_xor(value: u32, mask: u32) -> u32 {
    let swaps = const { Target::CURRENT.facts().swaps_rows_of_lanes };
    match mask {
        1 => dpp::<0b10_11_00_01>(value),
        2 => dpp::<0b01_00_11_10>(value),
        // Reversing eight and then each four exchanges the fours.
        4 => dpp::<0b00_01_10_11>(move_lanes(value, Move::MirrorEight)),
        8 => dpp::<0x128>(value),
        16 if IS_RADEON => from_other_row(0, value, 0x7654_3210, 0xfedc_ba98, false, true),
        16 if swaps => __wavetile_swap_rows(value, thread_id() & 16 != 0),
        32 if swaps => __wavetile_swap_halves(value, thread_id() & 32 != 0),
        _ => shuffle(value, thread_id() ^ mask),
    }
}

#[inline]
pub fn move_lanes(value: u32, how: Move) -> u32 {
    match how {
        Move::Up(1) => dpp::<0x111>(value),
        Move::Up(2) => dpp::<0x112>(value),
        Move::Up(4) => dpp::<0x114>(value),
        Move::Up(_) => dpp::<0x118>(value),
        Move::InRow(lane) => share_in_row(value, lane),
        Move::UpInWave if IS_RADEON => shuffle(value, thread_id().wrapping_sub(1)),
        Move::EndOfRow if IS_RADEON => from_other_row(0, value, !0, !0, false, true),
        Move::UpInWave => dpp::<0x138>(value),
        Move::MirrorEight => dpp::<0x141>(value),
        Move::EndOfRow => dpp::<0x142>(value),
        Move::EndOfHalf => dpp::<0x143>(value),
    }
}

/// The value of `lane`, a constant under 8, of this lane's row of 16. Radeon only.
#[inline]
pub(super) fn share_in_row(value: u32, lane: u32) -> u32 {
    macro_rules! lanes {
        ($($lane:literal)*) => {
            match lane {
                $($lane => dpp::<{ 0x150 + $lane }>(value),)*
                _ => unreachable!(),
            }
        };
    }
    lanes!(0 1 2 3 4 5 6 7)
}

/// Exchanges the eights of the second row of 16.
#[inline]
pub(super) fn turn_upper_row(value: u32) -> u32 {
    update_dpp(value, value, 0x128, 0b10, 0xf, false)
}

/// `lane` is the same in the whole wave.
#[inline]
pub fn read_lane(value: u32, lane: u32) -> u32 {
    v_readlane(value, lane)
}

/// No instruction of AMD's finds the largest of a wave's values, and so none is asked to.
#[inline]
pub fn wave_max(_: u32) -> u32 {
    unreachable!()
}
