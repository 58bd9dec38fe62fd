//! The GEMM kernels that only Radeon has.
//!
//! A lane has 256 registers, of which a wave's 64x64 sums take half. `$k` is 64 bytes, so that two stages of the large
//! tile leave room for four workgroups on a pair of CUs.

use crate::Instance;
use crate::chips::*;
use crate::instance::instance;
use wavetile_kernel::{E4m3, E5m2, Element, Target, bf16, f16};

pub(crate) const WMMA_FP8: &[Target] = chips!(|it| it.facts().has_wmma() && it.facts().product(E4m3::DTYPE).is_some());
pub(crate) const WMMA_NO_FP8: &[Target] =
    chips!(|it| it.facts().has_wmma() && it.facts().product(E4m3::DTYPE).is_none());

/// What a linear layer needs.
macro_rules! layer {
    ($types:tt $k:tt $twice:tt $chips:ident) => {
        &[
            instance!($types rc Alternating [128, 128, $k] [2, 2] $chips),
            instance!($types rc FourWaves [64, 64, $twice] [2, 2] $chips),
        ]
    };
}

macro_rules! sixteen_bit {
    ($types:tt) => {
        &[
            instance!($types rr Alternating [128, 128, 32] [2, 2] WMMA),
            instance!($types cr Alternating [128, 128, 32] [2, 2] WMMA),
            instance!($types cc Alternating [128, 128, 32] [2, 2] WMMA),
            instance!($types rr FourWaves [64, 64, 64] [2, 2] WMMA),
            instance!($types rc Decode [32, 64, 64] [1, 4] WMMA),
            instance!($types rc Decode [16, 64, 128] [1, 4] WMMA),
            instance!($types rr Decode [16, 128, 64] [1, 4] WMMA),
            // A column-major C makes few rows into few columns.
            instance!($types rc Decode [64, 32, 64] [4, 1] WMMA),
        ]
    };
}

pub(crate) const LIST: &[&[Instance]] = &[
    layer!(("f16", f16, f16, f16) 32 64 WMMA),
    sixteen_bit!(("f16", f16, f16, f16)),
    layer!(("bf16", bf16, bf16, bf16) 32 64 WMMA),
    sixteen_bit!(("bf16", bf16, bf16, bf16)),
    layer!(("i8", i8, i8, i32) 64 128 WMMA),
    layer!(("e4m3", E4m3, E4m3, f16) 64 128 WMMA_FP8),
    &[
        instance!(("e4m3", E4m3, E4m3, f16) rc Decode [16, 64, 128] [1, 4] WMMA_FP8),
        instance!(("e5m2", E5m2, E5m2, f16) rc Alternating [128, 128, 64] [2, 2] WMMA_FP8),
        instance!(("e4m3_e5m2", E4m3, E5m2, f16) rc Alternating [128, 128, 64] [2, 2] WMMA_FP8),
        instance!(("e5m2_e4m3", E5m2, E4m3, f16) rc Alternating [128, 128, 64] [2, 2] WMMA_FP8),
        instance!(("fp8_as_bf16", bf16, bf16, f16) rc Decode [16, 64, 64] [1, 4] WMMA, widens),
        instance!(("f32", f32, f32, f32) rc Vector [128, 128, 16] [1, 4] WMMA),
        instance!(("f32", f32, f32, f32) rr Vector [128, 128, 16] [1, 4] WMMA),
        instance!(("f32", f32, f32, f32) rc Vector [16, 64, 32] [1, 4] WMMA),
        instance!(("f32", f32, f32, f32) rc Vector [64, 64, 16] [1, 4] WMMA, any_strides),
    ],
];
