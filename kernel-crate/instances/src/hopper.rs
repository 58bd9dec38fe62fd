//! The prebuilt GEMM kernels that use Hopper's copy engine and warpgroup products.
//!
//! A line is: types, the orders of A and B, pipeline and tile. The planner is quickest when the best comes early,
//! so the small tiles, which rule out most others for a small problem, stand first.

use crate::Instance;
use crate::instance::instance;
use wavetile_kernel::hopper::{Double, Integer};
use wavetile_kernel::{E4m3, E5m2, bf16, f16};

/// Declares a kernel and evaluates to its [`Instance`].
macro_rules! hopper {
    (@bits) => { None };
    (@bits $packing:ty) => { Some(4.0 + 32.0 / <$packing as wavetile_kernel::hopper::Packing>::GROUP as f32) };
    (($name:literal, $a:ty, $b:ty, $c:ty) $orders:ident $kind:ident $(<$packing:ty>)? [$m:tt, $n:tt, $k:tt] $($more:tt)*) => {{
        use wavetile_kernel::gemm::hopper::{Job, $kind};
        use wavetile_kernel::gemm::{Gemm, Order::*, Tiling};
        use wavetile_kernel::tile::{Shared, Workgroup};
        use wavetile_kernel::{Element, hopper::Ring, kernel};

        instance!(@gemm $a, $b, $orders, Tiling::new($m, $n, $k), true $($more)*);
        type Loop = $kind<This $(, $packing)?>;
        const NAME: &str = concat!("gemm_", $name, "_", stringify!($orders), "_", $m, "x", $n, "x", $k, instance!(@name $kind));

        #[kernel(name = NAME, waves = Loop::WAVES, occupancy = Loop::RESIDENT, targets = *$crate::chips::HOPPER)]
        fn launcher(wg: Workgroup, #[lds] ring: Ring<Loop>, job: Job) {
            Loop::run_for::<$c, { $crate::instance::writes_any_half(<$a>::DTYPE, <$c>::DTYPE) }>(&wg, ring, job);
        }

        Instance {
            name: NAME,
            kind: $crate::Kind::$kind,
            types: [<$a>::DTYPE, <$b>::DTYPE],
            widens: false,
            output: <$c>::DTYPE,
            tiling: This::TILING,
            teams: 1,
            lds_bytes: Ring::<Loop>::BYTES,
            shape: None,
            targets: $crate::chips::HOPPER,
            ring: Loop::FACTS,
            coded_bits: hopper!(@bits $($packing)?),
            launcher: $crate::Launcher::Tensors(|job| launcher(job)),
        }
    }};
}

pub(crate) use hopper;

macro_rules! sixteen_bit {
    ($types:tt) => {
        &[
            hopper!($types rc Swapped [16, 64, 64]),
            hopper!($types rr Swapped [16, 64, 64]),
            hopper!($types rc Swapped [32, 64, 64]),
            hopper!($types rr Swapped [32, 64, 64]),
            hopper!($types rc Swapped [64, 64, 64]),
            hopper!($types rr Swapped [64, 64, 64]),
            hopper!($types rc Persistent [128, 256, 64]),
            hopper!($types rr Persistent [128, 256, 64]),
            hopper!($types cr Persistent [128, 256, 64]),
            hopper!($types cc Persistent [128, 256, 64]),
            hopper!($types rc Persistent [128, 224, 64]),
            hopper!($types rc Persistent [128, 192, 64]),
            hopper!($types rr Persistent [128, 192, 64]),
            hopper!($types rc Persistent [128, 160, 64]),
            hopper!($types rc Persistent [128, 128, 64]),
            hopper!($types rr Persistent [128, 128, 64]),
            hopper!($types cr Persistent [128, 128, 64]),
            hopper!($types cc Persistent [128, 128, 64]),
            hopper!($types rc Persistent [128, 96, 64]),
            hopper!($types rc Persistent [128, 64, 64]),
            hopper!($types rr Persistent [128, 64, 64]),
            hopper!($types rc Persistent [64, 128, 64]),
            hopper!($types rr Persistent [64, 128, 64]),
            hopper!($types rc Persistent [64, 96, 64]),
            hopper!($types rc Persistent [64, 192, 64]),
            hopper!($types rc Persistent [64, 64, 64]),
            hopper!($types rr Persistent [64, 64, 64]),
            hopper!($types cr Persistent [64, 64, 64]),
            hopper!($types cc Persistent [64, 64, 64]),
            hopper!($types cr Persistent [128, 192, 64]),
            hopper!($types cc Persistent [128, 192, 64]),
            hopper!($types cr Persistent [64, 128, 64]),
            hopper!($types cc Persistent [64, 128, 64]),
            hopper!($types cr Persistent [128, 64, 64]),
            hopper!($types rc Trimmed [64, 64, 64]),
            hopper!($types rr Trimmed [64, 64, 64]),
            hopper!($types rc Trimmed [128, 64, 64]),
            hopper!($types rr Trimmed [128, 64, 64]),
            hopper!($types rc Trimmed [192, 64, 64]),
            hopper!($types rr Trimmed [192, 64, 64]),
            hopper!($types rc Trimmed [144, 128, 64]),
            hopper!($types rr Trimmed [144, 128, 64]),
            hopper!($types rc Trimmed [208, 128, 64]),
            hopper!($types rr Trimmed [208, 128, 64]),
        ]
    };
}

macro_rules! fp8 {
    ($types:tt) => {
        &[hopper!($types rc Persistent [128, 128, 128]), hopper!($types rc Swapped [32, 64, 128])]
    };
}

/// Inference multiplies e4m3 by e4m3, so that pair gets more tiles.
macro_rules! e4m3 {
    ($types:tt) => {
        &[
            hopper!($types rc Persistent [128, 256, 128]),
            hopper!($types rc Persistent [128, 224, 128]),
            hopper!($types rc Persistent [128, 192, 128]),
            hopper!($types rc Persistent [128, 160, 128]),
            hopper!($types rc Persistent [128, 64, 128]),
            hopper!($types rc Persistent [64, 128, 128]),
            hopper!($types rc Swapped [16, 64, 128]),
            hopper!($types rc Swapped [64, 64, 128]),
            hopper!($types rc Persistent [64, 64, 128]),
        ]
    };
}

macro_rules! i8 {
    ($types:tt) => {
        &[
            hopper!($types rc Swapped [16, 64, 128]),
            hopper!($types rc Swapped [32, 64, 128]),
            hopper!($types rc Swapped [64, 64, 128]),
            hopper!($types rc Persistent [128, 256, 128]),
            hopper!($types rc Persistent [128, 192, 128]),
            hopper!($types rc Persistent [128, 128, 128]),
            hopper!($types rc Persistent [128, 64, 128]),
            hopper!($types rc Persistent [64, 64, 128]),
        ]
    };
}

/// f32 and f64 take so long to multiply that small tiles cost little.
macro_rules! wide {
    ($($orders:ident)*) => {
        &[$(
            hopper!(("f32", f32, f32, f32) $orders Persistent [64, 32, 32]),
            hopper!(("f32", f32, f32, f32) $orders Persistent [64, 64, 32]),
            hopper!(("f32", f32, f32, f32) $orders Persistent [128, 128, 32]),
            hopper!(("f64", Double, Double, f64) $orders Persistent [64, 64, 16]),
            hopper!(("f64", Double, Double, f64) $orders Persistent [128, 128, 16]),
        )*]
    };
}

pub(crate) const LIST: &[&[Instance]] = &[
    sixteen_bit!(("f16", f16, f16, f16)),
    sixteen_bit!(("bf16", bf16, bf16, bf16)),
    e4m3!(("e4m3", E4m3, E4m3, f16)),
    fp8!(("e4m3", E4m3, E4m3, f16)),
    i8!(("i8", Integer, Integer, i32)),
    &[
        hopper!(("f32", f32, f32, f32) rc Swapped [16, 64, 32]),
        hopper!(("f32", f32, f32, f32) rr Swapped [16, 64, 32]),
        hopper!(("f32", f32, f32, f32) rc Swapped [32, 64, 32]),
        hopper!(("f32", f32, f32, f32) rr Swapped [32, 64, 32]),
    ],
    wide!(rc rr cr cc),
    fp8!(("e5m2", E5m2, E5m2, f16)),
    fp8!(("e4m3_e5m2", E4m3, E5m2, f16)),
    fp8!(("e5m2_e4m3", E5m2, E4m3, f16)),
];
