//! Single instructions, per GPU family: the only place with intrinsics, assembly or `cfg` on the target.
//!
//! Each family has the same functions. Experts' scheduling controls and the fast math functions are public; the rest
//! is reached through [`tile`](crate::tile).

use crate::{DType, Target};

mod elementary;
pub(crate) mod hopper;
pub mod loops;
pub mod math;
#[doc(hidden)]
pub mod probe;

cfg_select! {
    target_arch = "amdgpu" => {
        mod amdgpu;
        mod amdgpu_atomics;
        mod amdgpu_lanes;
        mod mfma;
        mod shared;
        mod wmma;
        pub(crate) use {amdgpu::*, amdgpu_atomics::*, amdgpu_lanes::*, mfma::mma_microscaled, shared::*};
        pub(crate) use wmma::with_other_half;
    }
    target_arch = "nvptx64" => {
        mod mma_sync;
        mod nvptx;
        mod nvptx_atomics;
        mod nvptx_lanes;
        mod shared;
        pub(crate) use {mma_sync::*, nvptx::*, nvptx_atomics::*, nvptx_lanes::*, shared::*};
    }
    _ => {
        mod host;
        pub(crate) use host::*;
    }
}

/// Lanes in a wave of the target being compiled for.
pub const WAVE_SIZE: u32 = Target::CURRENT.wave_size();

/// Whether this code is being compiled for a GPU.
pub(crate) const ON_GPU: bool = cfg!(any(target_arch = "amdgpu", target_arch = "nvptx64"));

/// The words of LDS that each wave has in [`meeting`], as the `.ll` files lay it out.
pub(crate) const MEETING_WORDS: u32 = 4;

/// A move between lanes that DPP makes. A lane whose source would lie outside its row of 16, or the wave, gets any bits.
#[derive(Clone, Copy)]
pub(crate) enum Move {
    /// From this many lanes earlier in the row: 1, 2, 4 or 8.
    Up(#[cfg_attr(not(any(target_arch = "amdgpu", target_arch = "nvptx64")), expect(dead_code))] u32),
    /// From the lane before, across rows too.
    UpInWave,
    /// From the lane as far from the other end of its eight.
    MirrorEight,
    /// From the last lane of the row before.
    EndOfRow,
    /// From lane 31.
    EndOfHalf,
    /// From this lane of the row, a constant under 8. Of AMD's chips only Radeon has it.
    InRow(#[cfg_attr(not(any(target_arch = "amdgpu", target_arch = "nvptx64")), expect(dead_code))] u32),
}

/// An atomic operation on 4 or 8 bytes. amdgpu.ll goes by these numbers.
#[derive(Clone, Copy)]
pub(crate) enum Atomic {
    Swap = 0,
    Add = 1,
    And = 2,
    Or = 3,
    Xor = 4,
    SignedMin = 5,
    SignedMax = 6,
    UnsignedMin = 7,
    UnsignedMax = 8,
    AddFloat = 9,
    /// On a pair, in 4 bytes.
    AddF16 = 10,
    AddBf16 = 11,
}

/// Elements of a 16x16 accumulator in each lane.
pub(crate) const BLOCK_REGS: u32 = 256 / WAVE_SIZE;

/// Bytes of each operand that one matrix instruction takes from a lane that holds `held` bytes of a row.
pub(crate) const fn mma_bytes(dtype: DType, held: u32) -> u32 {
    match Target::CURRENT.facts().product(dtype) {
        Some(deepest) if held.is_multiple_of(deepest.bytes) => deepest.bytes,
        // Only fp8's can be deeper than a lane's 16 bytes, and then the older one serves.
        _ => 8,
    }
}

/// An offset that [`load_or_zero`] takes as outside any region.
pub(crate) const OUTSIDE: u32 = 1 << 31;

/// The bits that a GPU's address can have.
pub(crate) const ADDRESS_BITS: u64 = (1 << 48) - 1;

/// The global memory that [`load_or_zero`] counts its offsets from. The whole wave has the same one.
#[derive(Clone, Copy)]
#[cfg_attr(not(any(target_arch = "amdgpu", target_arch = "nvptx64")), expect(dead_code))]
pub(crate) struct Region {
    pub base: *const u8,
    /// Bytes added to every offset that is not outside. Moving it takes one instruction, where the base takes two.
    pub shift: u32,
    pub open: bool,
    /// It must fold to a constant, and only AMD heeds it.
    #[cfg_attr(target_arch = "nvptx64", expect(dead_code))]
    pub caching: Caching,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Caching {
    Usual,
    /// The caches need not keep what a load of 16 bytes reads.
    Once,
    /// An access of 8 or 16 bytes goes to where every workgroup sees it. It needs a chip that has scopes.
    Shared,
}

/// The address of byte `varying + fixed` of the LDS tile at `tile`, in a form that lets accesses with one `varying`
/// share a register and carry a constant `fixed` in the instruction.
#[inline]
pub(crate) fn lds_at(tile: u32, varying: u32, fixed: u32) -> *mut u8 {
    if const { Target::CURRENT.is_amd() && Target::CURRENT.lds_bytes() > 1 << 16 } {
        // An instruction's offset has 16 bits. Left to itself, LLVM gives each access past them a register.
        return lds(hide_value(varying + tile + (fixed & !0xffff))).wrapping_add(fixed as usize & 0xffff);
    }
    lds(varying).wrapping_add((tile + fixed) as usize)
}

/// As `sync_workgroup`, for LDS alone. Elsewhere than on Radeon, ordering global memory too costs nothing.
#[inline]
pub(crate) fn sync_lds() {
    cfg_select! {
        target_arch = "amdgpu" => { if IS_RADEON { __wavetile_sync_lds() } else { sync_workgroup() } }
        _ => { sync_workgroup() }
    }
}

/// One wait for all the reads of LDS so far, in place of one for each. AMD only.
#[inline]
pub(crate) fn settle_lds() {
    #[cfg(target_arch = "amdgpu")]
    wait_for_lds();
    schedule_fence();
}

/// `value`, but what is computed from it stays inside the enclosing loop rather than waiting in registers. AMD only.
#[inline]
pub(crate) fn pin_value(value: u32) -> u32 {
    cfg_select! {
        target_arch = "amdgpu" => { __wavetile_pin_value(value) }
        _ => { value }
    }
}

/// `value`, of which the optimiser then knows nothing. AMD only.
#[inline]
pub(crate) fn hide_value(value: u32) -> u32 {
    cfg_select! {
        target_arch = "amdgpu" => { __wavetile_hide_value(value) }
        _ => { value }
    }
}

/// Keeps the compiler from moving any instruction across this point. AMD only; elsewhere it does nothing.
#[inline]
pub fn schedule_fence() {
    pin_schedule();
}

/// Lets this wave issue ahead of the others on its SIMD, from 0 (the default) to 3. AMD only.
#[inline]
pub fn set_priority<const LEVEL: u16>() {
    const { assert!(LEVEL <= 3, "a priority is 0 to 3") };
    raise_priority::<LEVEL>();
}

/// Waits until at most `pending` of this wave's loads from global memory, the latest ones, are in flight. `pending`
/// must fold to a constant. The compiler adds the waits that registers need, so this is only for choosing their place.
#[inline]
pub fn wait_for_loads(pending: u32) {
    wait_loads(pending);
}
