//! Radeon's matrix instructions, all 16x16x16, and the vector unit in their place for f32.

use super::amdgpu::ENCODING;
use super::amdgpu_lanes::{share_in_row, turn_upper_row};
use super::loops::unroll;
use super::mfma::vectors;
use super::shared::{Chunk, Pair, bits};
use super::{fma, shuffle_xor, thread_id};
use crate::chip::Encoding::Rdna3;
use crate::{DType, Element};
use core::hint::select_unpredictable;

vectors! {
    F16x8 [f16; 8];
    F16x16 [f16; 16];
    I16x8 [i16; 8];
    I16x16 [i16; 16];
    I32x8 [u32; 8];
    F32x8 [f32; 8];
}

macro_rules! instructions {
    ($($name:ident $llvm:literal $operand:ty;)*) => {
        unsafe extern "unadjusted" {$(
            #[link_name = concat!("llvm.amdgcn.wmma.f32.16x16x16.", $llvm)]
            safe fn $name(a: $operand, b: $operand, c: F32x8) -> F32x8;
        )*}
    };
}

instructions! {
    f16_whole "f16.v8f32.v16f16" F16x16;
    bf16_whole "bf16.v8f32.v16i16" I16x16;
    f16_half "f16.v8f32.v8f16" F16x8;
    bf16_half "bf16.v8f32.v8i16" I16x8;
    fp8_fp8 "fp8.fp8.v8f32.v2i32" Pair;
    fp8_bf8 "fp8.bf8.v8f32.v2i32" Pair;
    bf8_fp8 "bf8.fp8.v8f32.v2i32" Pair;
    bf8_bf8 "bf8.bf8.v8f32.v2i32" Pair;
}

unsafe extern "unadjusted" {
    // From amdgpu.ll.
    safe fn __wavetile_anchor_sums(sums: F32x8) -> F32x8;
    #[link_name = "llvm.amdgcn.wmma.i32.16x16x16.iu8.v8i32.v4i32"]
    safe fn i8_whole(a_is_signed: bool, a: Chunk, b_is_signed: bool, b: Chunk, c: I32x8, clamps: bool) -> I32x8;
    #[link_name = "llvm.amdgcn.wmma.i32.16x16x16.iu8.v8i32.v2i32"]
    safe fn i8_half(a_is_signed: bool, a: Pair, b_is_signed: bool, b: Pair, c: I32x8, clamps: bool) -> I32x8;
}

/// As [`arch::mma`](super::mma), passing the operands swapped.
///
/// # Safety
/// As that.
#[inline]
pub unsafe fn mma<A: Element, B: Element>(a: *const u8, b: *const u8, c: *mut u8) {
    macro_rules! issue {
        ($instruction:expr) => {
            // SAFETY: the caller's contract.
            unsafe { c.cast::<F32x8>().write_unaligned(__wavetile_anchor_sums(bits($instruction(read(b), read(a), read(c))))) }
        };
    }
    /// SAFETY: `from` is a valid `T`. A tile is aligned to 16 bytes or more.
    unsafe fn read<T>(from: *const u8) -> T {
        // SAFETY: the caller's contract.
        unsafe { from.cast::<T>().read_unaligned() }
    }
    match (A::DTYPE, B::DTYPE, ENCODING) {
        (DType::F32, ..) => issue!(on_the_vector_unit),
        (DType::F16, _, Rdna3) => issue!(f16_whole),
        (DType::F16, ..) => issue!(f16_half),
        (DType::Bf16, _, Rdna3) => issue!(bf16_whole),
        (DType::Bf16, ..) => issue!(bf16_half),
        (DType::I8, _, Rdna3) => issue!(|b, a, c| i8_whole(true, b, true, a, c, false)),
        (DType::I8, ..) => issue!(|b, a, c| i8_half(true, b, true, a, c, false)),
        (DType::E4m3, DType::E4m3, _) => issue!(fp8_fp8),
        (DType::E5m2, DType::E4m3, _) => issue!(fp8_bf8),
        (DType::E4m3, DType::E5m2, _) => issue!(bf8_fp8),
        (DType::E5m2, DType::E5m2, _) => issue!(bf8_bf8),
        _ => unreachable!("a chip's row lists a type that has no arm here"),
    }
}

/// Each lane takes its eight rows of B from the lanes of its own half. That costs no instruction, but keeps two from
/// issuing together.
#[inline]
fn on_the_vector_unit(b: [u32; 4], a: [u32; 4], mut sums: [f32; 8]) -> [f32; 8] {
    unroll(8, |k| {
        let of = |words: [u32; 4]| if k < 4 { words[k as usize % 4] } else { shuffle_xor(words[k as usize % 4], 16) };
        let (a, b) = (f32::from_bits(of(a)), turn_upper_row(of(b)));
        unroll(8, |col| sums[col as usize] = fma(f32::from_bits(share_in_row(b, col)), a, sums[col as usize]));
    });
    sums
}

/// The 16 bytes of a lane in the first half of the wave, and then those of its twin in the second.
///
/// # Safety
/// `own` is 16 aligned bytes, and every lane is active.
#[inline]
pub unsafe fn with_other_half(own: *const u8) -> [Chunk; 2] {
    // SAFETY: the caller's contract.
    let (own, is_second) = (unsafe { own.cast::<[u32; 4]>().read() }, thread_id() & 16 != 0);
    let pick = |is_other: bool| own.map(|word| select_unpredictable(is_other, shuffle_xor(word, 16), word));
    [is_second, !is_second].map(|is_other| bits(pick(is_other)))
}
