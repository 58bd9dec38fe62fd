//! What LLVM spells the same way for both GPU families.

/// Sixteen bytes in registers: what one lane moves with one instruction.
#[derive(Clone, Copy)]
#[repr(simd)]
pub struct Chunk([u32; 4]);

#[derive(Clone, Copy)]
#[repr(simd)]
pub(super) struct Pair([u32; 2]);

#[derive(Clone, Copy)]
#[repr(simd)]
pub(super) struct Halves([f16; 2]);

unsafe extern "C" {
    // The builder defines these for each kernel.
    safe fn __wavetile_lds() -> *mut u8;
    safe fn __wavetile_threads() -> u32;
    safe fn __wavetile_expect_threads(threads: u32);
    // The builder turns these calls into warnings. Their arguments are constants.
    #[link_name = "__wavetile_unasked_copies"]
    pub safe fn warn_of_copies(rows: u32, cols: u32, threads: u32, copies: u32, held: u32);
    // The family's .ll file defines these, since Rust has no `freeze`, address spaces or bfloat.
    #[link_name = "__wavetile_any_word"]
    pub safe fn any_word() -> u32;
    safe fn __wavetile_meeting(lanes: u32) -> *mut u32;
    safe fn __wavetile_to_bf16(value: f32) -> u16;
}

/// Reads a vector as another of the same size.
#[inline]
pub(super) fn bits<From: Copy, To: Copy>(from: From) -> To {
    const { assert!(size_of::<From>() == size_of::<To>()) };
    // SAFETY: the sizes match, and this module uses it only on numbers and vectors of them.
    unsafe { core::mem::transmute_copy(&from) }
}

#[inline]
pub fn zero_chunk() -> Chunk {
    Chunk([0; 4])
}

/// Moves `bytes` (1, 2, 4, 8 or 16) with one access.
///
/// # Safety
/// Both pointers are valid for `bytes`, and aligned to it.
#[inline]
pub unsafe fn copy(from: *const u8, to: *mut u8, bytes: u32) {
    // SAFETY: the caller's contract.
    unsafe {
        match bytes {
            16 => to.cast::<Chunk>().write(from.cast::<Chunk>().read()),
            8 => to.cast::<Pair>().write(from.cast::<Pair>().read()),
            4 => to.cast::<u32>().write(from.cast::<u32>().read()),
            2 => to.cast::<u16>().write(from.cast::<u16>().read()),
            _ => to.write(from.read()),
        }
    }
}

#[inline]
pub fn lds(offset: u32) -> *mut u8 {
    __wavetile_lds().wrapping_add(offset as usize)
}

/// LDS of the language's own, with [`MEETING_WORDS`](super::MEETING_WORDS) for each wave.
#[inline]
pub fn meeting() -> *mut u32 {
    __wavetile_meeting(super::WAVE_SIZE)
}

#[inline]
pub fn threads() -> u32 {
    __wavetile_threads()
}

#[inline]
pub fn expect_threads(threads: u32) {
    __wavetile_expect_threads(threads)
}

#[inline]
pub fn widen_f16(value: half::f16) -> f32 {
    f16::from_bits(value.to_bits()) as f32
}

#[inline]
pub fn narrow_f16(value: f32) -> half::f16 {
    half::f16::from_bits((value as f16).to_bits())
}

/// Two conversions in one word. Apart, NVIDIA's run at a quarter of the rate, and a third instruction joins them.
#[inline]
pub fn narrow_f16_pair(low: f32, high: f32) -> u32 {
    #[repr(simd)]
    struct Two<T>([T; 2]);
    // SAFETY: both are vectors of two floats, and two halves fill a word.
    unsafe { core::mem::transmute(core::intrinsics::simd::simd_cast::<Two<f32>, Two<f16>>(Two([low, high]))) }
}

#[inline]
pub fn subtract_f16_pairs(one: u32, other: u32) -> u32 {
    // SAFETY: both are vectors of floats.
    bits(unsafe { core::intrinsics::simd::simd_sub::<Halves>(bits(one), bits(other)) })
}

#[inline]
pub fn narrow_bf16(value: f32) -> half::bf16 {
    if const { crate::Target::CURRENT.facts().rounds_to_bf16 } {
        return half::bf16::from_bits(__wavetile_to_bf16(value));
    }
    // LLVM's own rounding spends one more instruction, to keep a NaN's payload.
    let rounded = value.to_bits().wrapping_add(value.to_bits() >> 16 & 1).wrapping_add(0x7fff);
    half::bf16::from_bits((core::hint::select_unpredictable(value.is_nan(), 0x7fff_0000, rounded) >> 16) as u16)
}

#[inline]
pub fn fma(a: f32, b: f32, c: f32) -> f32 {
    core::intrinsics::fmaf32(a, b, c)
}

#[inline]
pub fn fma_f64(a: f64, b: f64, c: f64) -> f64 {
    core::intrinsics::fmaf64(a, b, c)
}

macro_rules! exact {
    ($($name:ident $intrinsic:ident;)*) => {$(
        #[inline]
        pub fn $name(x: f32) -> f32 {
            core::intrinsics::$intrinsic(x)
        }
    )*};
}

exact! {
    sqrt sqrtf32;
    floor floorf32;
    ceil ceilf32;
    round round_ties_even_f32;
}
