//! The prebuilt kernels of grouped products. Each serves both products of an expert layer too.

use crate::Kind;
use crate::chips::*;
use crate::instance::instance;
use crate::list::FNUZ;
use crate::quantized::NO_FP8;
use crate::radeon::WMMA_NO_FP8;
use wavetile_kernel::gemm::Tiling;
use wavetile_kernel::gemm::Unchanged;
use wavetile_kernel::gemm::grouped::{Groups, Job, hopper, varied};
use wavetile_kernel::gemm::quantized::{Int4, Mxfp4, Mxfp8};
use wavetile_kernel::hopper::{FoldedFp4, GroupedInt4, Integer};
use wavetile_kernel::launch::Call;
use wavetile_kernel::prelude::*;
use wavetile_kernel::{E4m3, E4m3Fnuz};

/// What a kernel's B is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Of A's type, which has 16 bits.
    Plain,
    /// The same, in products that a table describes.
    Varied,
    /// Codes to widen to A's type.
    Int4,
    Mxfp4,
    Mxfp8,
    /// The same, in Hopper's units.
    Int4InUnits,
    Int4InUnitsOf32,
    Mxfp4InUnits,
    /// 8-bit codes with scales, as A is.
    Fp8,
    Int8,
}

/// What packs a kernel's arguments.
#[derive(Clone, Copy, Debug)]
pub enum Launcher {
    Job(for<'a> fn(Job<'a>) -> Call<'a>),
    Tensors(for<'a> fn(hopper::Job<'a>) -> Call<'a>),
    /// Its contract is that of [`varied::run`].
    Table(for<'a> unsafe fn(View<'a, u32>, Groups<'a>) -> Call<'a>),
}

#[derive(Clone, Copy, Debug)]
pub struct Grouped {
    pub name: &'static str,
    pub family: Family,
    /// What its matrix instructions multiply.
    pub dtype: DType,
    pub kind: Kind,
    pub tiling: Tiling,
    pub lds_bytes: u32,
    /// The lines of B in a step, if it is in Hopper's units.
    pub packed_lines: Option<u32>,
    pub targets: &'static [Target],
    pub launcher: Launcher,
}

/// Declares a kernel, and evaluates to its [`Grouped`]. After the targets may come `any_strides`.
macro_rules! grouped {
    ($types:tt $orders:ident $kind:ident $tile:tt $waves:tt $targets:ident) => {
        grouped!(@declare $types $orders $kind $tile $waves $targets, true, "")
    };
    ($types:tt $orders:ident $kind:ident $tile:tt $waves:tt $targets:ident, any_strides) => {
        grouped!(@declare $types $orders $kind $tile $waves $targets, false, "_any_strides")
    };
    (
        @declare ($name:literal, $a:ty, $family:ident $($form:ident)?) $orders:ident $kind:ident [$m:tt, $n:tt, $k:tt]
        [$down:tt, $across:tt] $targets:ident, $aligned:tt, $suffix:literal
    ) => {{
        use wavetile_kernel::gemm::{self, Gemm, Order::*, Pipeline};
        use wavetile_kernel::tile::Shared;

        instance!(@gemm $a, $a, $orders, Tiling::new($m, $n, $k).waves($down, $across), $aligned);
        type Loop = gemm::$kind<This>;
        type Stages = <Loop as Pipeline>::Lds;
        const NAME: &str =
            concat!("grouped_", $name, "_", stringify!($orders), "_", $m, "x", $n, "x", $k, instance!(@name $kind), $suffix);

        Grouped {
            name: NAME,
            family: Family::$family,
            dtype: <$a>::DTYPE,
            kind: Kind::$kind,
            tiling: This::TILING,
            lds_bytes: Stages::BYTES,
            packed_lines: None,
            targets: $targets,
            launcher: grouped!(@kernel $family $($form)?, ($down * $across), $targets),
        }
    }};
    (@kernel Varied, $waves:tt, $targets:ident) => {{
        #[kernel(name = NAME, waves = $waves, targets = *$targets, overlap)]
        unsafe fn launcher(wg: Workgroup, #[lds] lds: Stages, table: View<u32>, groups: Groups) {
            // SAFETY: the launcher's contract.
            unsafe { varied::run::<Loop, _>(&wg, lds, table, groups) }
        }
        // SAFETY: it has the same contract.
        Launcher::Table(|table, groups| unsafe { launcher(table, groups) })
    }};
    (@kernel $family:ident $($form:ident)?, $waves:tt, $targets:ident) => {{
        #[kernel(name = NAME, waves = $waves, targets = *$targets, overlap)]
        fn launcher(wg: Workgroup, #[lds] lds: Stages, job: Job) {
            grouped!(@body $family $($form)?, job, &wg, lds)
        }
        Launcher::Job(|job| launcher(job))
    }};
    (@body Plain, $job:ident, $wg:expr, $lds:ident) => { $job.plain::<Loop>($wg, $lds) };
    (@body Int8, $job:ident, $wg:expr, $lds:ident) => { $job.integers::<Loop, _>($wg, $lds) };
    (@body Fp8, $job:ident, $wg:expr, $lds:ident) => { $job.scaled::<Loop, _, <This as Gemm>::A>($wg, $lds, Unchanged) };
    (@body Fp8 widens, $job:ident, $wg:expr, $lds:ident) => {{
        let a = $job.a;
        $job.scaled::<Loop, _, u8>($wg, $lds, move |byte: u8| a.decode_fp8(byte))
    }};
    (@body $format:ident, $job:ident, $wg:expr, $lds:ident) => { $job.widened::<Loop, $format>($wg, $lds) };
}

/// As [`grouped`], on one of Hopper's pipelines.
macro_rules! gathering {
    (($name:literal, $a:ty, $family:ident) $orders:ident $pipeline:ident $(<$packing:ty>)? [$m:tt, $n:tt, $k:tt]) => {{
        use wavetile_kernel::gemm::{Gemm, Order::*};
        use wavetile_kernel::hopper::{Ring, Staging};
        use wavetile_kernel::tile::Shared;

        instance!(@gemm $a, $a, $orders, Tiling::new($m, $n, $k), true);
        type Loop = hopper::$pipeline<This $(, $packing)?>;
        const NAME: &str = concat!("grouped_", $name, "_", stringify!($orders), "_", $m, "x", $n, "x", $k, "_gathering");

        #[kernel(name = NAME, waves = Loop::WAVES, occupancy = Loop::RESIDENT, targets = *HOPPER)]
        fn launcher(wg: Workgroup, #[lds] ring: Ring<Loop>, job: hopper::Job) {
            Loop::run(&wg, ring, job);
        }

        Grouped {
            name: NAME,
            family: Family::$family,
            dtype: <$a>::DTYPE,
            kind: Kind::Gathering,
            tiling: This::TILING,
            lds_bytes: Ring::<Loop>::BYTES,
            packed_lines: if Loop::PACKED_LINES > 0 { Some(Loop::PACKED_LINES) } else { None },
            targets: HOPPER,
            launcher: Launcher::Tensors(|job| launcher(job)),
        }
    }};
}

macro_rules! in_units {
    ($types:tt $packing:ty: $($tile:tt)*) => { &[$(gathering!($types rc GatheringUnits<$packing> $tile),)*] };
}

macro_rules! plain {
    ($types:tt $varied:tt) => {
        &[
            grouped!($types rc Decode [16, 32, 256] [1, 2] MFMA),
            grouped!($types rc Decode [16, 64, 128] [1, 4] ALL),
            grouped!($types rc Decode [16, 128, 64] [1, 4] MFMA),
            grouped!($types rc FourWaves [64, 128, 64] [1, 4] AMD),
            grouped!($types rc FourWaves [128, 128, 64] [2, 4] ALL),
            grouped!($types rc EightWaves [192, 256, 64] [2, 4] TURNS),
            grouped!($types rc Relay [192, 256, 64] [2, 4] DIRECT),
            grouped!($types rr Decode [16, 128, 64] [1, 4] ALL),
            grouped!($types rr FourWaves [128, 128, 64] [2, 4] ALL),
            grouped!($types cr FourWaves [128, 128, 64] [2, 4] ALL),
            grouped!($types rc FourWaves [64, 64, 32] [2, 2] ALL, any_strides),
            grouped!($varied rc FourWaves [128, 128, 64] [2, 4] ALL),
            gathering!($types rc Gathering [32, 128, 64]),
            gathering!($types rc Gathering [64, 128, 64]),
            gathering!($types rc Gathering [176, 256, 64]),
            gathering!($types rr Gathering [64, 128, 64]),
            gathering!($types rr Gathering [176, 256, 64]),
        ]
    };
}

/// `$line` is the K of a cache line of codes.
macro_rules! widened {
    ($types:tt $line:tt $($others:ident)?) => {
        &[
            grouped!($types rc Decode [16, 64, 128] [1, 4] MFMA),
            grouped!($types rc Decode [16, 64, $line] [1, 4] WMMA),
            grouped!($types rc FourWaves [96, 128, 64] [1, 4] MFMA),
            $(grouped!($types rc FourWaves [32, 64, 64] [1, 4] $others),)?
            grouped!($types rc FourWaves [96, 128, 64] [1, 8] WMMA),
        ]
    };
}

macro_rules! eight_bit {
    ($types:tt $chips:ident $large:tt) => {
        &[grouped!($types rc Decode [16, 64, 128] [1, 4] $chips), grouped!($types rc FourWaves $large [2, 4] $chips)]
    };
}

const OCP_IN_64_LANES: &[Target] = chips!(|it| it.facts().product(E4m3::DTYPE).is_some() && it.wave_size() == 64);
const OCP_IN_32_LANES: &[Target] = chips!(|it| it.facts().product(E4m3::DTYPE).is_some() && it.wave_size() == 32);

#[rustfmt::skip]
const LIST: &[&[Grouped]] = &[
    plain!(("f16", f16, Plain) ("varied_f16", f16, Varied)),
    plain!(("bf16", bf16, Plain) ("varied_bf16", bf16, Varied)),
    widened!(("f16_int4", f16, Int4) 256),
    widened!(("bf16_int4", bf16, Int4) 256),
    widened!(("f16_mxfp4", f16, Mxfp4) 256 MMA_SYNC),
    widened!(("bf16_mxfp4", bf16, Mxfp4) 256 MMA_SYNC),
    widened!(("f16_mxfp8", f16, Mxfp8) 128 MMA_SYNC),
    widened!(("bf16_mxfp8", bf16, Mxfp8) 128 MMA_SYNC),
    eight_bit!(("i8", i8, Int8) ALL [128, 128, 128]),
    eight_bit!(("e4m3fnuz", E4m3Fnuz, Fp8) FNUZ [128, 128, 128]),
    eight_bit!(("e4m3", E4m3, Fp8) OCP_IN_64_LANES [128, 128, 128]),
    // Fewer lanes have no room for the scales of a larger tile.
    eight_bit!(("e4m3", E4m3, Fp8) OCP_IN_32_LANES [64, 64, 128]),
    &[
        grouped!(("fp8_as_bf16", bf16, Fp8 widens) rc Decode [16, 64, 128] [1, 4] NO_FP8),
        grouped!(("fp8_as_bf16", bf16, Fp8 widens) rc FourWaves [64, 64, 128] [2, 2] NO_FP8),
        grouped!(("fp8_as_bf16", bf16, Fp8 widens) rc FourWaves [16, 64, 128] [1, 4] WMMA_NO_FP8),
        grouped!(("fp8_as_bf16", bf16, Fp8 widens) rc FourWaves [64, 64, 128] [2, 4] WMMA_NO_FP8),
        gathering!(("e4m3", E4m3, Fp8) rc Gathering [32, 128, 128]),
        gathering!(("e4m3", E4m3, Fp8) rc Gathering [64, 128, 128]),
        gathering!(("e4m3", E4m3, Fp8) rc Gathering [96, 256, 128]),
        gathering!(("i8", Integer, Int8) rc Gathering [64, 128, 128]),
        gathering!(("i8", Integer, Int8) rc Gathering [128, 256, 128]),
    ],
    in_units!(("f16_int4", f16, Int4InUnits) GroupedInt4<128>: [16, 128, 256] [32, 128, 128] [144, 128, 128]),
    in_units!(("bf16_int4", bf16, Int4InUnits) GroupedInt4<128>: [16, 128, 256] [32, 128, 128] [144, 128, 128]),
    in_units!(("f16_int4g32", f16, Int4InUnitsOf32) GroupedInt4<32>: [16, 128, 256] [144, 128, 128]),
    in_units!(("bf16_int4g32", bf16, Int4InUnitsOf32) GroupedInt4<32>: [16, 128, 256] [144, 128, 128]),
    in_units!(("f16_mxfp4", f16, Mxfp4InUnits) FoldedFp4: [16, 128, 256] [32, 128, 128] [144, 128, 128]),
    in_units!(("bf16_mxfp4", bf16, Mxfp4InUnits) FoldedFp4: [16, 128, 256] [32, 128, 128] [144, 128, 128]),
];

/// Those that are built for `target`.
pub fn instances(target: Target) -> impl Iterator<Item = &'static Grouped> {
    LIST.iter().copied().flatten().filter(move |instance| instance.targets.contains(&target))
}

/// The rows of a table of [`varied`] products that one launch of [`describe_groups`] writes.
pub const DESCRIBED: usize = 15;

/// Writes the `words` of some rows. A table that a launch brings is one that a graph can replay.
#[kernel(waves = 1, overlap)]
pub fn describe_groups(wg: Workgroup, words: [[u32; varied::WORDS]; DESCRIBED], mut table: ViewMut<u32>) {
    unroll(DESCRIBED as u32, |row| {
        let mut own = 0;
        unroll(varied::WORDS as u32, |col| {
            own = if wg.lane() == col { words[row as usize][col as usize] } else { own }
        });
        table.set([row, wg.lane()], own);
    });
}
