//! Instinct's matrix instructions, all 16x16.

use super::shared::{Chunk, bits};
use crate::DType;

macro_rules! vectors {
    ($($name:ident [$element:ty; $len:literal];)*) => {$(
        #[derive(Clone, Copy)]
        #[repr(simd)]
        struct $name([$element; $len]);
    )*};
}

pub(super) use vectors;

vectors! {
    F16x4 [f16; 4];
    F16x8 [f16; 8];
    I16x2 [i16; 2];
    I16x4 [i16; 4];
    I32x8 [u32; 8];
    F32x4 [f32; 4];
    F64x4 [f64; 4];
}

macro_rules! instructions {
    ($($name:ident $llvm:literal $operand:ty => $acc:ty;)*) => {
        unsafe extern "unadjusted" {$(
            #[link_name = concat!("llvm.amdgcn.mfma.", $llvm)]
            safe fn $name(a: $operand, b: $operand, c: $acc, cbsz: u32, abid: u32, blgp: u32) -> $acc;
        )*}
    };
}

instructions! {
    f32_k4 "f32.16x16x4f32" f32 => F32x4;
    f64_k4 "f64.16x16x4f64" f64 => F64x4;
    f16_k16 "f32.16x16x16f16" F16x4 => F32x4;
    f16_k32 "f32.16x16x32.f16" F16x8 => F32x4;
    bf16_k8 "f32.16x16x8bf16" I16x2 => F32x4;
    bf16_k16 "f32.16x16x16bf16.1k" I16x4 => F32x4;
    i8_k16 "i32.16x16x16i8" u32 => Chunk;
    i8_k32 "i32.16x16x32.i8" u64 => Chunk;
    i8_k64 "i32.16x16x64.i8" Chunk => Chunk;
    fp8_fp8_k32 "f32.16x16x32.fp8.fp8" u64 => F32x4;
    fp8_bf8_k32 "f32.16x16x32.fp8.bf8" u64 => F32x4;
    bf8_fp8_k32 "f32.16x16x32.bf8.fp8" u64 => F32x4;
    bf8_bf8_k32 "f32.16x16x32.bf8.bf8" u64 => F32x4;
}

unsafe extern "unadjusted" {
    /// With all four scale arguments zero, LLVM emits the unscaled instruction.
    #[link_name = "llvm.amdgcn.mfma.scale.f32.16x16x128.f8f6f4.v8i32.v8i32"]
    safe fn f8_k128(a: I32x8, b: I32x8, c: F32x4, a_is_bf8: u32, b_is_bf8: u32, _: u32, _: u32, _: u32, _: u32) -> F32x4;
    #[link_name = "llvm.amdgcn.mfma.scale.f32.16x16x128.f8f6f4.v4i32.v4i32"]
    safe fn f4_k128(a: Chunk, b: Chunk, c: F32x4, a_format: u32, b_format: u32, a_byte: u32, a_scales: u32, b_byte: u32, b_scales: u32) -> F32x4;
    safe fn __wavetile_mfma_bf16_k32(a: Chunk, b: Chunk, c: F32x4) -> F32x4;
}

/// Adds the product of a block of A and one of B to the block at `c`, passing the operands swapped.
///
/// # Safety
/// `a` and `b` are `bytes` bytes from [`mma_bytes`](super::mma_bytes) of types `A` and `B`, and `c` is four accumulators; all aligned.
#[inline]
pub unsafe fn mma<A: crate::Element, B: crate::Element>(a: *const u8, b: *const u8, c: *mut u8, bytes: u32) {
    macro_rules! issue {
        ($instruction:ident $(, $flag:expr)*) => {
            // SAFETY: the caller's contract.
            unsafe {
                let sum = $instruction(read(b), read(a), bits(c.cast::<F32x4>().read()) $(, $flag)*);
                c.cast::<F32x4>().write(bits(sum))
            }
        };
    }
    /// SAFETY: `from` is a valid, aligned `T`.
    unsafe fn read<T>(from: *const u8) -> T {
        // SAFETY: the caller's contract.
        unsafe { from.cast::<T>().read() }
    }
    let a_is_bf8 = const { matches!(A::DTYPE, DType::E5m2 | DType::E5m2Fnuz) };
    let b_is_bf8 = const { matches!(B::DTYPE, DType::E5m2 | DType::E5m2Fnuz) };
    match (A::DTYPE, bytes, b_is_bf8, a_is_bf8) {
        (DType::F32, ..) => issue!(f32_k4, 0, 0, 0),
        // SAFETY: the caller's contract.
        (DType::F64, ..) => unsafe { c.cast::<F64x4>().write(f64_k4(read(b), read(a), read(c), 0, 0, 0)) },
        (DType::F16, 8, ..) => issue!(f16_k16, 0, 0, 0),
        (DType::F16, ..) => issue!(f16_k32, 0, 0, 0),
        (DType::Bf16, 4, ..) => issue!(bf16_k8, 0, 0, 0),
        (DType::Bf16, 8, ..) => issue!(bf16_k16, 0, 0, 0),
        (DType::Bf16, ..) => issue!(__wavetile_mfma_bf16_k32),
        (DType::I8, 4, ..) => issue!(i8_k16, 0, 0, 0),
        (DType::I8, 8, ..) => issue!(i8_k32, 0, 0, 0),
        (DType::I8, ..) => issue!(i8_k64, 0, 0, 0),
        _ if const { !A::DTYPE.is_fp8() } => unreachable!("a chip's row lists a type that has no arm here"),
        (_, 8, false, false) => issue!(fp8_fp8_k32, 0, 0, 0),
        (_, 8, false, true) => issue!(fp8_bf8_k32, 0, 0, 0),
        (_, 8, true, false) => issue!(bf8_fp8_k32, 0, 0, 0),
        (_, 8, true, true) => issue!(bf8_bf8_k32, 0, 0, 0),
        (_, _, false, false) => issue!(f8_k128, 0, 0, 0, 0, 0, 0),
        (_, _, false, true) => issue!(f8_k128, 0, 1, 0, 0, 0, 0),
        (_, _, true, false) => issue!(f8_k128, 1, 0, 0, 0, 0, 0),
        (_, _, true, true) => issue!(f8_k128, 1, 1, 0, 0, 0, 0),
    }
}

/// As [`mma`] over 128 of K, of e2m1 if `is_fp4` and else of e4m3. Each lane has the E8M0 scale of 32 of its row, in the
/// first or the `second` byte of its word of `scales`.
///
/// # Safety
/// `a` and `b` are 32 codes, and `c` is four accumulators; all aligned. The chip has microscaling.
#[inline]
pub unsafe fn mma_microscaled(is_fp4: bool, [a, b]: [*const u8; 2], scales: [u32; 2], second: bool, c: *mut u8) {
    const E2M1: u32 = 4;
    macro_rules! issue {
        ($instruction:ident $operand:ty, $format:expr, $byte:literal) => {
            // SAFETY: the caller's contract.
            unsafe {
                let (a, b, c) = (a.cast::<$operand>().read(), b.cast::<$operand>().read(), c.cast::<F32x4>());
                c.write($instruction(b, a, c.read(), $format, $format, $byte, scales[1], $byte, scales[0]))
            }
        };
    }
    match (is_fp4, second) {
        (true, false) => issue!(f4_k128 Chunk, E2M1, 0),
        (true, true) => issue!(f4_k128 Chunk, E2M1, 1),
        (false, _) => issue!(f8_k128 I32x8, 0, 0),
    }
}
