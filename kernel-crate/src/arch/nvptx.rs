//! NVIDIA's instructions, apart from the matrix ones, atomics and moves between lanes.

use super::Region;
use super::shared::{Chunk, bits, copy, zero_chunk};
use crate::DType;
use core::arch::asm;

unsafe extern "unadjusted" {
    #[link_name = "llvm.nvvm.read.ptx.sreg.tid.x"]
    pub safe fn thread_id() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ctaid.x"]
    safe fn block_x() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ctaid.y"]
    safe fn block_y() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ctaid.z"]
    safe fn block_z() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.nctaid.x"]
    safe fn blocks_x() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.nctaid.y"]
    safe fn blocks_y() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.nctaid.z"]
    safe fn blocks_z() -> u32;
    #[link_name = "llvm.nvvm.barrier.cta.sync.aligned.all"]
    safe fn bar_sync(id: u32);
    #[link_name = "llvm.nvvm.bar.warp.sync"]
    safe fn bar_warp_sync(lanes: u32);

    // From nvptx.ll.
    safe fn __wavetile_lds_address(at: *const u8) -> u32;
    safe fn __wavetile_wait_loads(pending: u32);
}

macro_rules! approximations {
    ($($name:ident $instruction:literal;)*) => {$(
        #[inline]
        pub fn $name(x: f32) -> f32 {
            let y;
            // SAFETY: arithmetic on registers.
            unsafe {
                asm!(concat!($instruction, ".approx.ftz.f32 {}, {};"), out(reg32) y, in(reg32) x, options(pure, nomem, nostack))
            };
            y
        }
    )*};
}

approximations! {
    exp2 "ex2";
    log2 "lg2";
    recip "rcp";
    rsqrt "rsqrt";
}

#[inline]
pub fn workgroup_id() -> [u32; 3] {
    [block_x(), block_y(), block_z()]
}

#[inline]
pub fn workgroup_count() -> [u32; 3] {
    [blocks_x(), blocks_y(), blocks_z()]
}

/// The first lane's value, which `ptxas` then knows to be uniform. The optimiser cannot see through it. Every lane must
/// be active.
#[inline]
pub fn uniform(value: u32) -> u32 {
    super::shuffle(value, 0)
}

#[inline]
pub fn scalar(value: u32) -> u32 {
    value
}

/// `word` with two of the chip's own 8-bit floats in its `high` or its low half.
#[inline]
pub fn narrow_fp8_pair(dtype: DType, [first, second]: [f32; 2], word: u32, high: bool) -> u32 {
    let pair: u16;
    macro_rules! convert {
        ($text:literal) => {
            // SAFETY: arithmetic on registers.
            unsafe { asm!($text, out(reg16) pair, in(reg32) second, in(reg32) first, options(pure, nomem, nostack)) }
        };
    }
    match dtype {
        DType::E4m3 => convert!("cvt.rn.satfinite.e4m3x2.f32 {}, {}, {};"),
        _ => convert!("cvt.rn.satfinite.e5m2x2.f32 {}, {}, {};"),
    }
    if high { word & 0xffff | (pair as u32) << 16 } else { word & !0xffff | pair as u32 }
}

#[inline]
pub fn widen_fp8_pair(dtype: DType, word: u32, high: bool) -> [f32; 2] {
    let (pair, halves): (u16, u32);
    pair = if high { word >> 16 } else { word } as u16;
    macro_rules! convert {
        ($text:literal) => {
            // SAFETY: arithmetic on registers.
            unsafe { asm!($text, out(reg32) halves, in(reg16) pair, options(pure, nomem, nostack)) }
        };
    }
    match dtype {
        DType::E4m3 => convert!("cvt.rn.f16x2.e4m3x2 {}, {};"),
        _ => convert!("cvt.rn.f16x2.e5m2x2 {}, {};"),
    }
    [f16::from_bits(halves as u16) as f32, f16::from_bits((halves >> 16) as u16) as f32]
}

#[inline]
pub fn sync_workgroup() {
    bar_sync(0)
}

#[inline]
pub fn sync_wave() {
    bar_warp_sync(u32::MAX)
}

#[inline]
pub fn trace(_: [u32; 4], _: [u32; 4]) {}

#[inline]
pub fn pin_schedule() {}

#[inline]
pub fn raise_priority<const LEVEL: u16>() {}

/// The 32-bit address that instructions on shared memory take.
#[inline]
pub fn lds_address(at: *const u8) -> u32 {
    __wavetile_lds_address(at)
}

/// Reads `bytes` (2, 4, 8 or 16) at `base + offset`, or gives zeros if `offset` is `OUTSIDE` or the region is not `open`.
///
/// # Safety
/// What is read is valid, and aligned to `bytes`.
#[inline]
pub unsafe fn load_or_zero(from: Region, offset: u32, bytes: u32) -> Chunk {
    let (base, mut chunk) = (from.base.wrapping_add(from.shift as usize), zero_chunk());
    if from.open & (offset != super::OUTSIDE) {
        // SAFETY: the caller's contract.
        unsafe { copy(base.add(offset as usize), (&raw mut chunk).cast(), bytes) };
    }
    chunk
}

/// Only AMD's chips call these five.
#[inline]
pub fn select_bytes(_: [u32; 2], _: u32) -> u32 {
    unreachable!()
}

#[inline]
pub unsafe fn with_other_half(_: *const u8) -> [Chunk; 2] {
    unreachable!()
}

#[inline]
pub fn widen_fp4_pair(_: DType, _: u32) -> u32 {
    unreachable!()
}

#[inline]
pub unsafe fn load_word_to_lds(_: Region, _: u32, _: *mut u8) {
    unreachable!()
}

#[inline]
pub unsafe fn mma_microscaled(_: bool, _: [*const u8; 2], _: [u32; 2], _: bool, _: *mut u8) {
    unreachable!()
}

/// # Safety
/// Only chips that have scopes call this.
#[inline]
pub unsafe fn store_shared(_: Region, _: u32, _: Chunk) {
    unreachable!()
}

/// Starts [`load_or_zero`] of 16 bytes a lane straight into LDS, for the first `count` of `offsets`. They land lane
/// after lane and load after load from `to`.
///
/// # Safety
/// As `load_or_zero`, and `to` is the same in every lane and starts `count` times 512 bytes of LDS.
#[inline]
pub unsafe fn load_to_lds(from: Region, offsets: [u32; 4], count: u32, to: *mut u8) {
    super::loops::unroll(count, |index| {
        let offset = offsets[index as usize];
        let bytes = if from.open & (offset != super::OUTSIDE) { 16u32 } else { 0 };
        // SAFETY: the caller's contract; with a size of 0 nothing is read. A group for each load lets waits count loads.
        unsafe {
            asm!(
                "cp.async.cg.shared.global [{}], [{}], 16, {}; cp.async.commit_group;",
                in(reg32) lds_address(to) + index * 512 + thread_id() % 32 * 16,
                in(reg64) from.base.wrapping_add(from.shift as usize).wrapping_add((offset % super::OUTSIDE) as usize),
                in(reg32) bytes,
                options(nostack),
            )
        }
    })
}

#[inline]
pub fn wait_loads(pending: u32) {
    __wavetile_wait_loads(pending)
}

/// `ldmatrix`: each lane names a 16-byte line of one of four 8x8 blocks, and gets four bytes of each block.
///
/// # Safety
/// `from` is 16 aligned bytes of LDS, and every lane is active.
#[inline]
pub unsafe fn read_block(from: *const u8, transposed: bool) -> Chunk {
    // SAFETY: the caller's contract.
    bits(unsafe { super::hopper::read_block(lds_address(from), transposed) })
}
