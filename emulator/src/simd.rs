//! Chooses vector instructions at run time.

use crate::exec::Lanes;

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn has_avx2() -> bool {
    // Every processor that has these two also has F16C, but a virtual one may hide it.
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c")
}

/// Runs `fast` compiled for the host's wide vectors, or `plain` on an x86 that has none.
///
/// `fast` must be `#[inline(always)]`, as must whatever it calls, or it is compiled for the baseline.
#[inline(always)]
pub(crate) fn choose<T, R>(input: T, fast: impl FnOnce(T) -> R, plain: impl FnOnce(T) -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn wide<T, R>(input: T, body: impl FnOnce(T) -> R) -> R {
            body(input)
        }
        // SAFETY: the processor has the features that `wide` enables.
        if has_avx2() { unsafe { wide(input, fast) } } else { plain(input) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        let _ = plain;
        fast(input)
    }
}

#[inline(always)]
pub(crate) fn either<R>(body: impl FnOnce() -> R) -> R {
    choose(
        body,
        #[inline(always)]
        |body| body(),
        |body| body(),
    )
}

/// Compiles a block both for the baseline and for the host's wide vectors, and runs the better.
macro_rules! vectorised {
    ($body:expr) => {
        $crate::simd::either(
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use vectorised;

/// Widens the low and the high f16 of the first `LANES` lanes.
pub(crate) fn widen_f16<const LANES: usize>(register: &Lanes, low: &mut [f32; 64], high: &mut [f32; 64]) {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        // SAFETY: the processor has the features that the function enables.
        return unsafe { widen_f16_avx2::<LANES>(register, low, high) };
    }
    for lane in 0..LANES {
        low[lane] = crate::alu::float::F16.widen(register[lane] & 0xffff);
        high[lane] = crate::alu::float::F16.widen(register[lane] >> 16);
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,f16c")]
fn widen_f16_avx2<const LANES: usize>(register: &Lanes, low: &mut [f32; 64], high: &mut [f32; 64]) {
    use bytemuck::cast;
    use std::arch::x86_64::*;
    let lows_then_highs =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
    let outputs = low.as_chunks_mut::<8>().0.iter_mut().zip(high.as_chunks_mut::<8>().0);
    for (&pairs, (low, high)) in register[..LANES].as_chunks::<8>().0.iter().zip(outputs) {
        let sorted = _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_shuffle_epi8(cast(pairs), lows_then_highs));
        *low = cast(_mm256_cvtph_ps(_mm256_castsi256_si128(sorted)));
        *high = cast(_mm256_cvtph_ps(_mm256_extracti128_si256::<1>(sorted)));
    }
}
