//! The host's side of `arch`. Kernels are type-checked here and never run, so only conversions do any work.

use super::{Atomic, Move, Region};
use crate::{DType, Element, bf16, f16};

#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Chunk([u32; 4]);

macro_rules! gpu_only {
    ($($($word:ident)+ ($($argument:ty),*) $(-> $result:ty)?;)*) => {$(
        #[track_caller]
        pub $($word)+($(_: $argument),*) $(-> $result)? {
            panic!("this function runs only in a kernel, on a GPU or the emulator")
        }
    )*};
}

gpu_only! {
    fn thread_id() -> u32;
    fn threads() -> u32;
    fn expect_threads(u32);
    fn warn_of_copies(u32, u32, u32, u32, u32);
    fn workgroup_id() -> [u32; 3];
    fn workgroup_count() -> [u32; 3];
    fn uniform(u32) -> u32;
    fn scalar(u32) -> u32;
    fn shuffle(u32, u32) -> u32;
    fn shuffle_xor(u32, u32) -> u32;
    fn move_lanes(u32, Move) -> u32;
    fn read_lane(u32, u32) -> u32;
    fn ballot(bool) -> u64;
    fn wave_max(u32) -> u32;
    fn any_word() -> u32;
    fn meeting() -> *mut u32;
    fn release();
    fn acquire();
    fn sync_workgroup();
    fn sync_wave();
    fn zero_chunk() -> Chunk;
    fn lds(u32) -> *mut u8;
    fn wait_loads(u32);
    fn exp2(f32) -> f32;
    fn log2(f32) -> f32;
    fn recip(f32) -> f32;
    fn rsqrt(f32) -> f32;
    fn narrow_f16_pair(f32, f32) -> u32;
    fn narrow_fp8_pair(DType, [f32; 2], u32, bool) -> u32;
    fn widen_fp8_pair(DType, u32, bool) -> [f32; 2];
    fn widen_fp4_pair(DType, u32) -> u32;
    fn select_bytes([u32; 2], u32) -> u32;
    fn subtract_f16_pairs(u32, u32) -> u32;
    unsafe fn with_other_half(*const u8) -> [Chunk; 2];
    unsafe fn mma_microscaled(bool, [*const u8; 2], [u32; 2], bool, *mut u8);
    fn fma(f32, f32, f32) -> f32;
    fn fma_f64(f64, f64, f64) -> f64;
    fn sqrt(f32) -> f32;
    fn floor(f32) -> f32;
    fn ceil(f32) -> f32;
    fn round(f32) -> f32;
    unsafe fn atomic(*mut u8, usize, Atomic, u64) -> u64;
    unsafe fn add_half(*mut u8, DType, u16) -> u16;
    unsafe fn compare_swap(*mut u8, usize, u64, u64) -> u64;
    unsafe fn count_to(*mut u8, u32) -> u32;
    unsafe fn copy(*const u8, *mut u8, u32);
    unsafe fn load_or_zero(Region, u32, u32) -> Chunk;
    unsafe fn store_shared(Region, u32, Chunk);
    unsafe fn load_to_lds(Region, [u32; 4], u32, *mut u8);
    unsafe fn load_word_to_lds(Region, u32, *mut u8);
    unsafe fn read_block(*const u8, bool) -> Chunk;
}

pub fn trace(_: [u32; 4], _: [u32; 4]) {}

pub fn pin_schedule() {}

pub fn raise_priority<const LEVEL: u16>() {}

pub unsafe fn mma<A: Element, B: Element>(_: *const u8, _: *const u8, _: *mut u8, _: u32) {
    panic!("a product of {} and {} runs only in a kernel", A::DTYPE, B::DTYPE)
}

#[inline]
pub fn widen_f16(value: f16) -> f32 {
    value.to_f32()
}

#[inline]
pub fn narrow_f16(value: f32) -> f16 {
    f16::from_f32(value)
}

#[inline]
pub fn narrow_bf16(value: f32) -> bf16 {
    bf16::from_f32(value)
}
