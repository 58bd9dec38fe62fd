//! AMD's instructions, apart from matrix products, atomics and moves between lanes.

use super::{Caching, Region};
use super::shared::{Chunk, Halves, Pair, bits, zero_chunk};
use crate::chip::Encoding::{self, *};
use crate::{DType, Element, Target};
use core::arch::amdgpu;

#[derive(Clone, Copy)]
#[repr(simd)]
struct Floats([f32; 2]);

pub(super) const ENCODING: Encoding = Target::CURRENT.facts().encoding;
pub(super) const IS_RADEON: bool = matches!(ENCODING, Rdna3 | Rdna4);

/// A buffer instruction's flags: `slc dlc`, `TH_LOAD_NT` or `nt`, and then `sc1`.
const NON_TEMPORAL: u32 = match ENCODING {
    Rdna3 => 6,
    Rdna4 => 1,
    _ => 2,
};
const DEVICE_SCOPE: u32 = 16;
/// A descriptor's last word. On Radeon bits 28 and 29 choose the check of bytes, where 0 would check against the stride.
const RAW_BUFFER: u32 = if IS_RADEON { 0x3100_4000 } else { 0x0002_0000 };

unsafe extern "unadjusted" {
    #[link_name = "llvm.amdgcn.raw.buffer.load.v4i32"]
    fn buffer_load_16(descriptor: Chunk, voffset: u32, soffset: u32, flags: u32) -> Chunk;
    #[link_name = "llvm.amdgcn.raw.buffer.load.v2i32"]
    fn buffer_load_8(descriptor: Chunk, voffset: u32, soffset: u32, flags: u32) -> Pair;
    #[link_name = "llvm.amdgcn.raw.buffer.load.i32"]
    fn buffer_load_4(descriptor: Chunk, voffset: u32, soffset: u32, flags: u32) -> u32;
    #[link_name = "llvm.amdgcn.raw.buffer.load.i16"]
    fn buffer_load_2(descriptor: Chunk, voffset: u32, soffset: u32, flags: u32) -> u16;
    #[link_name = "llvm.amdgcn.raw.buffer.store.v4i32"]
    fn buffer_store_16(value: Chunk, descriptor: Chunk, voffset: u32, soffset: u32, flags: u32);
    #[link_name = "llvm.amdgcn.s.setprio"]
    safe fn s_setprio(level: u16);
    #[link_name = "llvm.amdgcn.s.waitcnt"]
    safe fn s_waitcnt(counts: u32);
    #[link_name = "llvm.amdgcn.s.wait.loadcnt"]
    safe fn s_wait_loadcnt(count: u16);
    #[link_name = "llvm.amdgcn.s.wait.dscnt"]
    safe fn s_wait_dscnt(count: u16);
    #[link_name = "llvm.amdgcn.fmed3.f32"]
    safe fn median(a: f32, b: f32, c: f32) -> f32;
    #[link_name = "llvm.amdgcn.cvt.pk.fp8.f32"]
    safe fn to_e4m3(first: f32, second: f32, word: u32, high: bool) -> u32;
    #[link_name = "llvm.amdgcn.cvt.pk.bf8.f32"]
    safe fn to_e5m2(first: f32, second: f32, word: u32, high: bool) -> u32;
    #[link_name = "llvm.amdgcn.cvt.pk.f32.fp8"]
    safe fn from_e4m3(word: u32, high: bool) -> Floats;
    #[link_name = "llvm.amdgcn.cvt.pk.f32.bf8"]
    safe fn from_e5m2(word: u32, high: bool) -> Floats;
    #[link_name = "llvm.amdgcn.cvt.scalef32.pk.f16.fp4"]
    safe fn fp4_to_f16(word: u32, scale: f32, byte: u32) -> Halves;
    #[link_name = "llvm.amdgcn.perm"]
    safe fn perm(high: u32, low: u32, selectors: u32) -> u32;
    #[link_name = "llvm.amdgcn.exp2.f32"]
    pub safe fn exp2(x: f32) -> f32;
    #[link_name = "llvm.amdgcn.log.f32"]
    pub safe fn log2(x: f32) -> f32;
    #[link_name = "llvm.amdgcn.rcp.f32"]
    pub safe fn recip(x: f32) -> f32;
    #[link_name = "llvm.amdgcn.rsq.f32"]
    pub safe fn rsqrt(x: f32) -> f32;

    // From amdgpu.ll.
    safe fn __wavetile_sync_workgroup();
    pub(super) safe fn __wavetile_sync_lds();
    safe fn __wavetile_sync_wave();
    safe fn __wavetile_fp4_to_bf16(byte: u32) -> u32;
    pub safe fn __wavetile_pin_value(value: u32) -> u32;
    safe fn __wavetile_trace(first: Chunk, second: Chunk);
    pub safe fn __wavetile_hide_value(value: u32) -> u32;
    fn __wavetile_workgroup_count(axis: u32) -> u32;
    fn __wavetile_read_transposed(from: *const u8) -> Pair;
    fn __wavetile_load_to_lds(descriptor: Chunk, offsets: Chunk, count: u32, shift: u32, once: u32, to: *mut u8);
    fn __wavetile_load_word_to_lds(descriptor: Chunk, offset: u32, shift: u32, to: *mut u8);
}

#[inline]
pub fn thread_id() -> u32 {
    amdgpu::workitem_id_x()
}

#[inline]
pub fn workgroup_id() -> [u32; 3] {
    [amdgpu::workgroup_id_x(), amdgpu::workgroup_id_y(), amdgpu::workgroup_id_z()]
}

#[inline]
pub fn workgroup_count() -> [u32; 3] {
    // SAFETY: there are three axes.
    unsafe { [__wavetile_workgroup_count(0), __wavetile_workgroup_count(1), __wavetile_workgroup_count(2)] }
}

/// The first lane's value, in a scalar register. The optimiser cannot see through it.
#[inline]
pub fn uniform(value: u32) -> u32 {
    amdgpu::readfirstlane_u32(value)
}

/// Moves a value that the whole wave shares to a scalar register, where a buffer's descriptor must be.
#[inline]
pub fn scalar(value: u32) -> u32 {
    uniform(value)
}

/// `word` with two of the chip's own 8-bit floats in its `high` or its low half.
#[inline]
pub fn narrow_fp8_pair(dtype: DType, values: [f32; 2], word: u32, high: bool) -> u32 {
    // The instruction does not saturate, and the median of a NaN is a number.
    let most = crate::element::fp8::largest(dtype);
    let clamped = |x: f32| if x.is_nan() { x } else { median(x, -most, most) };
    let (first, second) = (clamped(values[0]), clamped(values[1]));
    match (dtype, high) {
        (DType::E4m3 | DType::E4m3Fnuz, false) => to_e4m3(first, second, word, false),
        (DType::E4m3 | DType::E4m3Fnuz, true) => to_e4m3(first, second, word, true),
        (_, false) => to_e5m2(first, second, word, false),
        (_, true) => to_e5m2(first, second, word, true),
    }
}

#[inline]
pub fn widen_fp8_pair(dtype: DType, word: u32, high: bool) -> [f32; 2] {
    bits(match (dtype, high) {
        (DType::E4m3 | DType::E4m3Fnuz, false) => from_e4m3(word, false),
        (DType::E4m3 | DType::E4m3Fnuz, true) => from_e4m3(word, true),
        (_, false) => from_e5m2(word, false),
        (_, true) => from_e5m2(word, true),
    })
}

/// The two e2m1 in the low byte of `word`, as a pair of `dtype`, which is f16 or bf16. It needs microscaling.
#[inline]
pub fn widen_fp4_pair(dtype: DType, word: u32) -> u32 {
    if dtype.is(DType::F16) { bits(fp4_to_f16(word, 1.0, 0)) } else { __wavetile_fp4_to_bf16(word) }
}

/// For each byte of `selectors`, that one of the eight `bytes`, or 0 for 12. AMD only.
#[inline]
pub fn select_bytes([low, high]: [u32; 2], selectors: u32) -> u32 {
    perm(high, low, selectors)
}

#[inline]
pub fn sync_workgroup() {
    __wavetile_sync_workgroup()
}

#[inline]
pub fn sync_wave() {
    __wavetile_sync_wave()
}

/// Hands eight words of each lane to the emulator.
#[inline]
pub fn trace(first: [u32; 4], second: [u32; 4]) {
    __wavetile_trace(bits(first), bits(second))
}

#[inline]
pub fn pin_schedule() {
    // SAFETY: it only restricts the compiler.
    unsafe { amdgpu::sched_barrier::<0>() }
}

#[inline]
pub fn raise_priority<const LEVEL: u16>() {
    s_setprio(LEVEL)
}

/// A raw buffer with no stride. A GPU address has 48 bits, so the stride's bits above them are zero.
#[inline]
pub fn descriptor(base: *const u8, open: bool) -> Chunk {
    let address = base as u64;
    bits([address as u32, (address >> 32) as u32, if open { super::OUTSIDE } else { 0 }, RAW_BUFFER])
}

/// Reads `bytes` (2, 4, 8 or 16) at `offset`, or gives zeros if that is `OUTSIDE` or the region is not open.
///
/// # Safety
/// What is read is valid, aligned to `bytes`, and ends within `OUTSIDE` bytes of the region's base.
#[inline]
pub unsafe fn load_or_zero(from: Region, offset: u32, bytes: u32) -> Chunk {
    let (region, mut chunk) = (descriptor(from.base, from.open), zero_chunk());
    let (to, shift) = ((&raw mut chunk).cast::<u8>(), from.shift);
    // SAFETY: the caller's contract; the hardware's range check does the rest.
    unsafe {
        match (bytes, from.caching) {
            (16, Caching::Usual) => return buffer_load_16(region, offset, shift, 0),
            (16, Caching::Once) => return buffer_load_16(region, offset, shift, NON_TEMPORAL),
            (16, Caching::Shared) => return buffer_load_16(region, offset, shift, DEVICE_SCOPE),
            (8, Caching::Shared) => to.cast::<Pair>().write(buffer_load_8(region, offset, shift, DEVICE_SCOPE)),
            (8, _) => to.cast::<Pair>().write(buffer_load_8(region, offset, shift, 0)),
            (4, _) => to.cast::<u32>().write(buffer_load_4(region, offset, shift, 0)),
            _ => to.cast::<u16>().write(buffer_load_2(region, offset, shift, 0)),
        }
    }
    chunk
}

/// Writes 16 bytes at `offset` where every workgroup sees them, unless that is `OUTSIDE` or the region is not open.
///
/// # Safety
/// As [`load_or_zero`], and the bytes are writable.
#[inline]
pub unsafe fn store_shared(to: Region, offset: u32, value: Chunk) {
    // SAFETY: the caller's contract; the hardware's range check does the rest.
    unsafe { buffer_store_16(value, descriptor(to.base, to.open), offset, to.shift, DEVICE_SCOPE) }
}

/// Starts [`load_or_zero`] of 16 bytes a lane straight into LDS, for the first `count` (1, 2 or 4) of `offsets`. They
/// land lane after lane and load after load from `to`. gfx950 only.
///
/// # Safety
/// As `load_or_zero` with 3 KiB to spare, and `to` is the same in every lane and starts `count` KiB of LDS.
#[inline]
pub unsafe fn load_to_lds(from: Region, offsets: [u32; 4], count: u32, to: *mut u8) {
    // The loads share one write of M0, and differ in the instruction's offset. That moves the source too, so it is
    // taken off again, from a base low enough for no offset to be negative.
    let lead = (count - 1) * 1024;
    let base = if lead == 0 { from.base } else { ((from.base as u64).wrapping_sub(lead.into()) & super::ADDRESS_BITS) as _ };
    let offset = |index: u32| offsets[index as usize] + lead.saturating_sub(index * 1024);
    let offsets = bits([offset(0), offset(1), offset(2), offset(3)]);
    // SAFETY: the caller's contract.
    unsafe { __wavetile_load_to_lds(descriptor(base, from.open), offsets, count, from.shift, (from.caching == Caching::Once) as u32, to) }
}

/// As one load of [`load_to_lds`], of 4 bytes a lane.
///
/// # Safety
/// As [`load_or_zero`], and `to` is the same in every lane and starts 256 bytes of LDS.
#[inline]
pub unsafe fn load_word_to_lds(from: Region, offset: u32, to: *mut u8) {
    // SAFETY: the caller's contract.
    unsafe { __wavetile_load_word_to_lds(descriptor(from.base, from.open), offset, from.shift, to) }
}

/// The count is an immediate. In `s_waitcnt`, the other bits say not to wait for anything else.
#[inline]
fn wait_for<const PENDING: u32>() {
    match ENCODING {
        Rdna4 => s_wait_loadcnt(const { PENDING as u16 }),
        Rdna3 => s_waitcnt(const { 0x3f7 | PENDING << 10 }),
        _ => s_waitcnt(const { 0xf70 | (PENDING % 16) | (PENDING / 16) << 14 }),
    }
}

#[inline]
pub(super) fn wait_for_lds() {
    match ENCODING {
        Rdna4 => s_wait_dscnt(0),
        Rdna3 => s_waitcnt(0xfc07),
        _ => s_waitcnt(0xc07f),
    }
}

#[inline]
pub fn wait_loads(pending: u32) {
    macro_rules! counts {
        ($($count:literal)*) => {
            match pending {
                $($count => wait_for::<$count>(),)*
                _ => wait_for::<31>(),
            }
        };
    }
    counts!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30)
}

/// Each 16 lanes read a 4x16 block of 16-bit elements, 8 bytes apiece, and each gets a column of it. gfx950 only.
///
/// # Safety
/// `from` is 8 aligned bytes of LDS, and every lane is active.
#[inline]
pub unsafe fn read_block(from: *const u8, _transposed: bool) -> Chunk {
    // SAFETY: the caller's contract.
    let [low, high]: [u32; 2] = bits(unsafe { __wavetile_read_transposed(from) });
    bits([low, high, 0, 0])
}

/// Adds the product of a block of A and one of B to the block at `c`.
///
/// # Safety
/// `a` and `b` are `bytes` bytes from [`mma_bytes`](super::mma_bytes) of types `A` and `B`, and `c` is a block's
/// accumulators; all aligned.
#[inline]
pub unsafe fn mma<A: Element, B: Element>(a: *const u8, b: *const u8, c: *mut u8, bytes: u32) {
    // SAFETY: the caller's contract.
    unsafe { if IS_RADEON { super::wmma::mma::<A, B>(a, b, c) } else { super::mfma::mma::<A, B>(a, b, c, bytes) } }
}
