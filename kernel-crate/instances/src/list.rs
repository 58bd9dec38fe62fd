//! The list of prebuilt GEMM kernels.
//!
//! A line is: types, the orders of A and B (`r` for row-major), pipeline, tile, waves and chips. The list stays short
//! because a column-major C is the transposed problem, epilogues are chosen at run time, and an operand that no fast
//! kernel takes is packed first.

use crate::Instance;
use crate::chips::*;
use crate::instance::instance;
use wavetile_kernel::{E4m3, E4m3Fnuz, E5m2, E5m2Fnuz, Element, Target, bf16, f16};

pub(crate) const FNUZ: &[Target] = chips!(|it| has_mfma(it) && it.facts().product(E4m3Fnuz::DTYPE).is_some());
pub(crate) const OCP: &[Target] = chips!(|it| has_mfma(it) && it.facts().product(E4m3::DTYPE).is_some());
const DOUBLES: &[Target] = chips!(|it| has_mfma(it) && it.facts().product(f64::DTYPE).is_some());
const NO_DOUBLES: &[Target] = chips!(|it| it.facts().product(f64::DTYPE).is_none());

/// The large and the middle tile of one type and layout. `$k` is 128 bytes.
macro_rules! large {
    ($types:tt $orders:ident $k:tt) => {
        &[
            instance!($types $orders EightWaves [256, 256, $k] [2, 4] TURNS),
            instance!($types $orders Direct [256, 256, $k] [2, 4] DIRECT),
            instance!($types $orders FourWaves [128, 128, $k] [2, 2] MFMA),
        ]
    };
}

macro_rules! sixteen_bit {
    ($types:tt) => {
        &[
            large!($types rc 64),
            large!($types rr 64),
            large!($types cr 64),
            large!($types cc 64),
            &[
                // With 256 rows the sums would need one more AGPR than two workgroups on a CU leave each other.
                instance!($types rc FourWaves [192, 128, 32] [2, 2] FEW_REGISTERS),
                instance!($types rr FourWaves [192, 128, 32] [2, 2] FEW_REGISTERS),
                instance!($types rc EightWaves [192, 256, 64] [2, 4] TURNS),
                instance!($types rc Direct [192, 256, 64] [2, 4] DIRECT),
                instance!($types rc FourWaves [128, 96, 64] [2, 2] MFMA),
                instance!($types rc FourWaves [64, 64, 64] [2, 2] MFMA),
                instance!($types rr FourWaves [64, 64, 64] [2, 2] MFMA),
                instance!($types rc Decode [128, 64, 64] [2, 2] MFMA),
                instance!($types rc Decode [64, 64, 128] [2, 2] MFMA),
                instance!($types rc Decode [32, 64, 128] [1, 4] MFMA),
                instance!($types rc Decode [16, 64, 128] [1, 4] MFMA),
                instance!($types rc Decode [16, 64, 64] [1, 4] MFMA),
                instance!($types rr Decode [16, 64, 128] [1, 4] MFMA),
                instance!($types rr Decode [32, 128, 64] [1, 4] MFMA),
                instance!($types rr Decode [16, 128, 64] [1, 4] MFMA),
                // A column-major C makes few rows into few columns.
                instance!($types rc Decode [64, 32, 128] [4, 1] MFMA),
                instance!($types rc Decode [16, 32, 32] [1, 1] ALL, teams 4),
                instance!($types rc FourWaves [64, 64, 32] [2, 2] ALL, any_strides),
            ],
        ]
    };
}

/// One pair of 8-bit float formats, on the chips that multiply them by `$large`.
macro_rules! fp8 {
    ($types:tt $large:ident $chips:ident) => {
        &[
            instance!($types rc $large [256, 256, 128] [2, 4] $chips),
            instance!($types rc FourWaves [64, 64, 128] [2, 2] $chips),
            instance!($types rc Decode [16, 64, 128] [1, 4] $chips),
        ]
    };
}

/// Inference multiplies e4m3 by e4m3, so that pair gets more tiles.
macro_rules! e4m3 {
    ($types:tt $chips:ident) => {
        &[
            instance!($types rc FourWaves [128, 128, 128] [2, 2] $chips),
            instance!($types rc FourWaves [128, 96, 128] [2, 2] $chips),
            instance!($types rr FourWaves [128, 128, 128] [2, 2] $chips),
            instance!($types rc Decode [32, 64, 256] [1, 4] $chips),
            instance!($types rr Decode [16, 128, 128] [1, 4] $chips),
        ]
    };
}

/// `$half` is half of `$k`, which is 128 bytes. `$side` makes as large a tile as fits the registers of sm_90.
macro_rules! other {
    ($types:tt $k:tt $half:tt $side:tt $chips:ident) => {
        &[
            large!($types rc $k),
            &[
                instance!($types rc FourWaves [$side, $side, $k] [2, 4] MMA_SYNC),
                instance!($types rc Decode [16, 64, $k] [1, 4] $chips),
                instance!($types rr Decode [16, 128, $k] [1, 4] MFMA),
                instance!($types rc FourWaves [64, 64, $half] [2, 2] $chips, any_strides),
            ],
        ]
    };
}

#[rustfmt::skip]
const LIST: &[&[&[Instance]]] = &[
    crate::hopper::LIST,
    crate::radeon::LIST,
    sixteen_bit!(("f16", f16, f16, f16)),
    sixteen_bit!(("bf16", bf16, bf16, bf16)),
    other!(("f32", f32, f32, f32) 32 16 64 NO_WMMA),
    &[&[
        // On sm_90 these spare small unaligned problems their copies.
        instance!(("f32", f32, f32, f32) rc Promoted [32, 32, 32] [2, 2] MMA_SYNC, any_strides),
        instance!(("f32", f32, f32, f32) rr Promoted [64, 32, 16] [2, 1] MMA_SYNC, any_strides),
        instance!(("f32", f32, f32, f32) cr Promoted [64, 32, 16] [2, 1] MMA_SYNC, any_strides),
        instance!(("f32", f32, f32, f32) cc Promoted [64, 32, 16] [2, 1] MMA_SYNC, any_strides),
        instance!(("f64", f64, f64, f64) rc Promoted [64, 64, 16] [2, 2] MMA_SYNC, any_strides),
        instance!(("f64", f64, f64, f64) rc FourWaves [128, 128, 16] [2, 4] DOUBLES, any_strides),
        instance!(("f64", f64, f64, f64) rc FourWaves [64, 64, 16] [2, 2] DOUBLES, any_strides),
        instance!(("f64", f64, f64, f64) rc Vector [64, 64, 16] [2, 2] NO_DOUBLES, any_strides),
    ]],
    other!(("i8", i8, i8, i32) 128 64 128 ALL),
    &[
        fp8!(("e4m3fnuz", E4m3Fnuz, E4m3Fnuz, f16) EightWaves FNUZ),
        fp8!(("e5m2fnuz", E5m2Fnuz, E5m2Fnuz, f16) EightWaves FNUZ),
        fp8!(("e4m3fnuz_e5m2fnuz", E4m3Fnuz, E5m2Fnuz, f16) EightWaves FNUZ),
        fp8!(("e5m2fnuz_e4m3fnuz", E5m2Fnuz, E4m3Fnuz, f16) EightWaves FNUZ),
        e4m3!(("e4m3fnuz", E4m3Fnuz, E4m3Fnuz, f16) FNUZ),
        fp8!(("e4m3", E4m3, E4m3, f16) Direct OCP),
        fp8!(("e5m2", E5m2, E5m2, f16) Direct OCP),
        fp8!(("e4m3_e5m2", E4m3, E5m2, f16) Direct OCP),
        fp8!(("e5m2_e4m3", E5m2, E4m3, f16) Direct OCP),
        e4m3!(("e4m3", E4m3, E4m3, f16) OCP),
        // Every 8-bit float is a normal f16 but the smallest e5m2, which gfx90a would flush; bf16 holds them all.
        &[
            instance!(("fp8_as_bf16", bf16, bf16, f16) rc FourWaves [64, 64, 32] [2, 2] ALL, widens any_strides),
            instance!(("fp8_as_bf16", bf16, bf16, f16) rc Decode [16, 64, 64] [1, 4] MFMA, widens),
            instance!(("fp8_as_bf16", bf16, bf16, f16) rc Decode [32, 64, 64] [1, 4] MFMA, widens),
            instance!(("bf16_to_f16", bf16, bf16, f16) rc FourWaves [128, 128, 64] [2, 4] ALL),
            instance!(("bf16_to_f16", bf16, bf16, f16) rc EightWaves [256, 256, 64] [2, 4] TURNS),
        ],
    ],
    crate::inference::LIST,
    // Static shapes: one line declares another.
    &[&[
        instance!(("f16", f16, f16, f16) rr Decode [16, 128, 64] [1, 4] ALL, static 16 1152 5120 split 8),
        instance!(("f16", f16, f16, f16) rr Decode [16, 128, 64] [1, 4] ALL, static 16 5120 384 split 4),
        instance!(("f16", f16, f16, f16) rr Decode [16, 128, 64] [1, 4] ALL, static 16 1280 5120 split 8),
        instance!(("f16", f16, f16, f16) rr Decode [16, 128, 64] [1, 4] ALL, static 16 5120 1280 split 5),
    ]],
];

/// The instances that are built for `target`.
pub fn instances(target: Target) -> impl Iterator<Item = &'static Instance> {
    LIST.iter().copied().flatten().copied().flatten().filter(move |instance| instance.targets.contains(&target))
}
