//! NVIDIA's moves between the lanes of a wave. Every lane must be active.

use super::{Move, thread_id};

unsafe extern "unadjusted" {
    #[link_name = "llvm.nvvm.shfl.sync.idx.i32"]
    safe fn shfl_idx(lanes: u32, value: u32, from: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.bfly.i32"]
    safe fn shfl_bfly(lanes: u32, value: u32, mask: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.up.i32"]
    safe fn shfl_up(lanes: u32, value: u32, by: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.vote.ballot.sync"]
    safe fn vote_ballot(lanes: u32, vote: bool) -> u32;
    #[link_name = "llvm.nvvm.redux.sync.umax"]
    safe fn redux_max(value: u32, lanes: u32) -> u32;
}

#[inline]
pub fn shuffle(value: u32, lane: u32) -> u32 {
    shfl_idx(u32::MAX, value, lane, 31)
}

#[inline]
pub fn shuffle_xor(value: u32, mask: u32) -> u32 {
    shfl_bfly(u32::MAX, value, mask, 31)
}

#[inline]
pub fn move_lanes(value: u32, how: Move) -> u32 {
    match how {
        Move::Up(by) => shfl_up(u32::MAX, value, by, 0),
        Move::UpInWave => shfl_up(u32::MAX, value, 1, 0),
        Move::MirrorEight => shuffle(value, thread_id() ^ 7),
        Move::EndOfRow => shuffle(value, 15),
        Move::EndOfHalf => shuffle(value, 31),
        Move::InRow(lane) => shuffle(value, thread_id() & 16 | lane),
    }
}

#[inline]
pub fn read_lane(value: u32, lane: u32) -> u32 {
    shuffle(value, lane)
}

#[inline]
pub fn ballot(vote: bool) -> u64 {
    vote_ballot(u32::MAX, vote) as u64
}

#[inline]
pub fn wave_max(value: u32) -> u32 {
    redux_max(value, u32::MAX)
}
