//! The further tiles that gfx942 and gfx950 have for a linear layer: 16-bit floats, i8 or e4m3, with K contiguous.
//!
//! A CU's bytes in flight bound all but the largest tiles, so the best tile is the squarest that gives each CU one.
//! These are the ones that gain most by the estimate, on random shapes. `$k` is 128 bytes.

use crate::Instance;
use crate::chips::*;
use crate::instance::instance;
use wavetile_kernel::{E4m3, E4m3Fnuz, bf16, f16};

/// What every form of B gets on gfx950.
macro_rules! coarse {
    ($types:tt $orders:ident $k:tt $twice:tt) => {
        &[
            instance!($types $orders Relay [256, 256, $k] [2, 4] DIRECT),
            instance!($types $orders Relay [128, 192, $k] [2, 4] DIRECT),
            instance!($types $orders Ring [128, 96, $k] [2, 2] DIRECT),
            instance!($types $orders Ring [64, 64, $twice] [2, 2] DIRECT),
        ]
    };
}

/// The tiles between those, for the form that a type usually has.
macro_rules! fine {
    ($types:tt $orders:ident $k:tt $twice:tt) => {
        &[
            instance!($types $orders Relay [192, 256, $k] [2, 4] DIRECT),
            instance!($types $orders Relay [256, 192, $k] [2, 4] DIRECT),
            instance!($types $orders Relay [192, 192, $k] [2, 4] DIRECT),
            instance!($types $orders Relay [128, 256, $k] [2, 4] DIRECT),
            instance!($types $orders Ring [128, 128, $k] [2, 4] DIRECT),
            instance!($types $orders Ring [64, 128, $k] [2, 2] DIRECT),
            instance!($types $orders Ring [96, 128, $k] [2, 2] DIRECT),
            instance!($types $orders Ring [96, 64, $twice] [2, 4] DIRECT),
            instance!($types $orders Ring [64, 96, $k] [2, 2] DIRECT),
        ]
    };
}

/// Few rows on gfx950, for a B that is not prepared.
macro_rules! few_rows {
    ($types:tt $twice:tt $deep:tt) => {
        &[
            instance!($types rc Ring [48, 64, $twice] [1, 4] DIRECT),
            instance!($types rc Ring [32, 64, $twice] [2, 2] DIRECT),
            instance!($types rc Ring [32, 32, $deep] [2, 2] DIRECT),
            instance!($types rc Ring [16, 32, $deep] [1, 2] DIRECT),
            instance!($types rc Decode [16, 32, $twice] [1, 2] DIRECT),
        ]
    };
}

/// The rest of what a prepared B gets, on the chips `$all`, of which `$turns` stage through registers.
macro_rules! prepared {
    ($types:tt $k:tt $twice:tt $all:ident $turns:ident) => {
        &[
            instance!($types rp EightWaves [256, 256, $k] [2, 4] $turns),
            instance!($types rp EightWaves [192, 256, $k] [2, 4] $turns),
            instance!($types rp FourWaves [128, 128, $k] [2, 2] $turns),
            instance!($types rp Streamed [64, 128, $k] [1, 4] $turns),
            instance!($types rp Streamed [64, 64, $twice] [1, 4] $turns),
            instance!($types rp Streamed [32, 128, $k] [1, 4] $all),
            instance!($types rp Streamed [32, 64, $twice] [1, 4] $all),
            instance!($types rp Streamed [16, 64, $twice] [1, 4] $all),
            instance!($types rp Streamed [16, 32, $twice] [1, 2] $all),
        ]
    };
}

/// gfx942's tiles between those, for 8-bit types.
macro_rules! fine_turns {
    ($types:tt) => {
        &[
            instance!($types rp Streamed [96, 128, 128] [1, 4] LEAN_TURNS),
            instance!($types rp Streamed [96, 64, 128] [1, 4] LEAN_TURNS),
            instance!($types rp Streamed [96, 192, 128] [1, 4] LEAN_TURNS),
        ]
    };
}

macro_rules! list {
    ([$($sixteen:tt),*] [$($eight:tt),*] $($more:expr),*) => {
        &[
            $(
                coarse!($sixteen rc 64 128),
                fine!($sixteen rc 64 128),
                few_rows!($sixteen 128 256),
                coarse!($sixteen rp 64 128),
                prepared!($sixteen 64 128 LEAN LEAN_TURNS),
            )*
            $(coarse!($eight rc 128 256), few_rows!($eight 256 512), coarse!($eight rp 128 256), fine!($eight rp 128 256),)*
            $($more,)*
        ]
    };
}

const NONE: &[wavetile_kernel::Target] = &[];

pub(crate) const LIST: &[&[Instance]] = list!(
    [("f16", f16, f16, f16), ("bf16", bf16, bf16, bf16)]
    [("i8", i8, i8, i32), ("e4m3", E4m3, E4m3, f16)]
    prepared!(("i8", i8, i8, i32) 128 256 LEAN LEAN_TURNS),
    prepared!(("e4m3", E4m3, E4m3, f16) 128 256 DIRECT NONE),
    prepared!(("e4m3fnuz", E4m3Fnuz, E4m3Fnuz, f16) 128 256 LEAN_TURNS LEAN_TURNS),
    fine_turns!(("i8", i8, i8, i32)),
    fine_turns!(("e4m3fnuz", E4m3Fnuz, E4m3Fnuz, f16))
);
