//! The prebuilt kernels of quantised products.
//!
//! They have the launchers of any other GEMM, and take one product. Their own scales travel as 32-bit words, in the
//! place of the epilogue's. Where B is codes to widen, it is words too.

use crate::Instance;
use crate::chips::*;
use crate::hopper::hopper;
use crate::instance::instance;
use crate::list::{FNUZ, OCP};
use crate::radeon::{WMMA_FP8, WMMA_NO_FP8};
use wavetile_kernel::gemm::hopper::BlockScales;
use wavetile_kernel::gemm::quantized::{Int4, Mxfp4, Mxfp8};
use wavetile_kernel::hopper::{FoldedFp4, GroupedInt4};
use wavetile_kernel::tile::View;
use wavetile_kernel::{E4m3, E4m3Fnuz, Element, Target, bf16, f16};

/// The kernels that take one form of weights and of activations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    /// 16-bit activations, by rows of codes.
    Int4,
    Mxfp4,
    Mxfp8,
    /// 16-bit activations, by Hopper's units.
    Int4InUnits,
    Int4InUnitsOf32,
    Mxfp4InUnits,
    /// 8-bit floats by 8-bit floats in blocks.
    Blocks,
    /// MX by MX.
    Mxfp4Twice,
    Mxfp8Twice,
}

/// `words` as elements of another size, along the axis that is contiguous.
fn recut<T: Element>(words: View<'_, f32>) -> View<'_, T> {
    if words.geometry().col_stride == 1 { words.recut() } else { words.transposed().recut().transposed() }
}

/// Declares a kernel of a portable pipeline, and evaluates to its [`Instance`].
macro_rules! portable {
    (
        ($name:literal, $a:ty, $c:ty) $kind:ident [$m:tt, $n:tt, $k:tt] [$down:tt, $across:tt] $targets:expr, $widens:tt, $bits:expr,
        $lds_type:ty,
        |$wg:ident, $lds:ident, $ending:ident, $($argument:ident: $ty:ty),*| $body:expr,
        |$x:ident, $weights:ident, $scales:ident, $work:ident| $arguments:expr
    ) => {{
        use wavetile_kernel::gemm::quantized::prebuilt::*;
        use wavetile_kernel::gemm::{self, Fused, Gemm, Layer, Order::*, Pipeline, Tiling, Work};
        use wavetile_kernel::tile::{Shared, Workgroup};
        use wavetile_kernel::{DType, kernel};

        instance!(@gemm $a, $a, rc, Tiling::new($m, $n, $k).waves($down, $across), true);
        type Loop = gemm::$kind<This>;
        type Stages = <Loop as Pipeline>::Lds;
        type Lds = $lds_type;
        const NAME: &str = concat!("gemm_", $name, "_rc_", $m, "x", $n, "x", $k, instance!(@name $kind));
        const ANY_HALF: bool = $crate::instance::writes_any_half(<$a>::DTYPE, <$c>::DTYPE);

        #[kernel(name = NAME, waves = $down * $across, targets = *$targets, overlap)]
        fn launcher($wg: Workgroup, #[lds] $lds: Lds, $($argument: $ty,)* c: Fused, work: Work, layer: Layer) {
            let $ending = (c.into_outputs::<$c, ANY_HALF>(), work, layer);
            // SAFETY: the only caller is below, and vets the work.
            unsafe { $body }
        }

        Instance {
            name: NAME,
            kind: $crate::Kind::$kind,
            types: [<$a>::DTYPE; 2],
            widens: $widens,
            output: <$c>::DTYPE,
            tiling: This::TILING,
            teams: 1,
            lds_bytes: Lds::BYTES,
            shape: None,
            targets: $targets,
            ring: gemm::hopper::RingFacts::NONE,
            coded_bits: $bits,
            launcher: $crate::Launcher::Batches(|$x, $weights, c, $work| {
                let (c, $scales) = c.apart_from_scales();
                // SAFETY: it goes to this launch.
                let layer = unsafe { Layer::of(&c, &$work, if ANY_HALF { &[DType::F16, DType::Bf16] } else { &[<$c>::DTYPE] }) };
                let (($($argument,)*), work) = $arguments;
                launcher($($argument,)* c, work, layer)
            }),
        }
    }};
}

/// The words of A's scales are not read, and their rows are the size of a group.
macro_rules! widened {
    (($name:literal, $a:ty, $c:ty) $format:ident $parameter:ty: $kind:ident $tile:tt $waves:tt $targets:expr) => {{
        use wavetile_kernel::gemm::quantized::{Format, Weights};
        portable!(
            ($name, $a, $c) $kind $tile $waves $targets, false, Some(<$format>::BITS as f32 + 0.25), Stages,
            |wg, lds, ending, a: View<$a>, b: Weights<$parameter>| widened::<Loop, $format, _, _>(&wg, lds, (a, b), ending),
            |a, codes, scales, work| {
                let parameters = scales[1].matrix(0).transposed().recut().transposed();
                let b = Weights::new(codes.typed().matrix(0).transposed(), parameters, scales[0].geometry().rows);
                ((a.typed().matrix(0), b), work.vetted_alone(&This::TILING))
            }
        )
    }};
}

/// `$line` is the K of a cache line of codes. sm_90 is among the `$others` unless it takes all such weights in units.
macro_rules! weights_only {
    ($types:tt $format:ident $parameter:ty, $large:tt $line:tt $narrow:ident $($others:ident)?) => {
        &[
            widened!($types $format $parameter: FourWaves $large [1, 4] MFMA),
            widened!($types $format $parameter: Decode [16, 64, 128] [1, 4] MFMA),
            widened!($types $format $parameter: Decode [16, 64, $line] [1, 4] WMMA),
            widened!($types $format $parameter: FourWaves [128, 128, 64] [1, 8] WMMA),
            widened!($types $format $parameter: FourWaves [64, 64, 64] [1, 4] $narrow),
            $(widened!($types $format $parameter: Decode [16, 64, 64] [1, 4] $others),)?
        ]
    };
}

macro_rules! scaled {
    (@lds landing $word:ty) => { (Stages, Slots<This, $word>) };
    (@lds $body:ident $scale:ty) => { Stages };
    (@tuple landing $lds:ident) => { $lds };
    (@tuple $body:ident $lds:ident) => { ($lds,) };
    (($name:literal, $a:ty) $body:ident [$($word:ty)?] $scale:ty, $widens:tt: $kind:ident $tile:tt $waves:tt $targets:expr) => {{
        use wavetile_kernel::gemm::Input;
        use wavetile_kernel::tile::AnyBatch;
        portable!(
            ($name, $a, f16) $kind $tile $waves $targets, $widens, None, scaled!(@lds $body $scale),
            |wg, lds, ending, a: AnyBatch, b: AnyBatch, of_a: View<$scale>, of_b: View<$scale>| {
                let inputs = (instance!(@input $widens a $a), instance!(@input $widens b $a));
                $body::<Loop, $($word,)? _, _>(&wg, scaled!(@tuple $body lds), inputs, [of_a, of_b], ending)
            },
            |a, b, scales, work| {
                let [of_a, of_b] = scales.map(|it| recut(it.matrix(0)));
                ((a, b, of_a, of_b), work.vetted::<$a, $a>(&This::TILING, a, b, $widens))
            }
        )
    }};
}

/// Chips with no 8-bit floats widen them.
pub(crate) const NO_FP8: &[Target] = chips!(|it| has_mfma(it)
    && it.facts().product(E4m3::DTYPE).is_none()
    && it.facts().product(E4m3Fnuz::DTYPE).is_none());

macro_rules! in_blocks {
    ($types:tt $chips:ident) => {
        &[
            scaled!($types in_blocks [] f32, false: FourWaves [128, 128, 128] [2, 2] $chips),
            scaled!($types in_blocks [] f32, false: FourWaves [64, 64, 128] [2, 2] $chips),
            scaled!($types in_blocks [] f32, false: Decode [32, 64, 128] [1, 4] $chips),
        ]
    };
}

macro_rules! hopper_in_blocks {
    ($($kind:ident $tile:tt,)*) => {
        &[$(hopper!(
            ("fp8_block", E4m3, E4m3, f16) rc $kind $tile
            // SAFETY: only the host library's quantised plans launch it.
            const BLOCK_SCALES: Option<BlockScales> = Some(unsafe { BlockScales::promised() });
        ),)*]
    };
}

macro_rules! microscaled {
    ($types:tt $word:ty: $($kind:ident $tile:tt $waves:tt),*; $(Decode $small:tt $few:tt,)*) => {
        &[
            $(scaled!($types landing [$word] $word, false: $kind $tile $waves MICROSCALING),)*
            $(scaled!($types microscaled [$word] $word, false: Decode $small $few MICROSCALING),)*
        ]
    };
}

macro_rules! in_units {
    ($types:tt $packing:ty: $($tile:tt)*) => { &[$(hopper!($types rc Widening<$packing> $tile),)*] };
}

#[rustfmt::skip]
const LIST: &[(Family, &[&[Instance]])] = &[
    // Kernels for bf16 also write f16, since activations in MX are widened to bf16.
    (Family::Int4, &[
        weights_only!(("f16_int4", f16, f16) Int4 u32, [96, 128, 64] 256 WMMA),
        weights_only!(("bf16_int4", bf16, bf16) Int4 u32, [96, 128, 64] 256 WMMA),
    ]),
    (Family::Mxfp4, &[
        weights_only!(("f16_mxfp4", f16, f16) Mxfp4 u8, [128, 128, 64] 256 NARROW MMA_SYNC),
        weights_only!(("bf16_mxfp4", bf16, f16) Mxfp4 u8, [128, 128, 64] 256 NARROW MMA_SYNC),
    ]),
    (Family::Mxfp8, &[
        weights_only!(("f16_mxfp8", f16, f16) Mxfp8 u8, [128, 128, 64] 128 NARROW MMA_SYNC),
        weights_only!(("bf16_mxfp8", bf16, f16) Mxfp8 u8, [128, 128, 64] 128 NARROW MMA_SYNC),
    ]),
    (Family::Int4InUnits, &[
        in_units!(("f16_int4", f16, f16, f16) GroupedInt4<128>: [16, 128, 256] [32, 128, 128] [96, 128, 128] [160, 128, 128]),
        in_units!(("bf16_int4", bf16, bf16, bf16) GroupedInt4<128>: [16, 128, 256] [32, 128, 128] [96, 128, 128] [160, 128, 128]),
    ]),
    (Family::Int4InUnitsOf32, &[
        in_units!(("f16_int4g32", f16, f16, f16) GroupedInt4<32>: [16, 128, 256] [96, 128, 128] [160, 128, 128]),
        in_units!(("bf16_int4g32", bf16, bf16, bf16) GroupedInt4<32>: [16, 128, 256] [96, 128, 128] [160, 128, 128]),
    ]),
    (Family::Mxfp4InUnits, &[
        in_units!(("f16_mxfp4", f16, f16, f16) FoldedFp4: [16, 128, 256] [32, 128, 128] [96, 128, 128] [160, 128, 128] [256, 128, 128]),
        in_units!(("bf16_mxfp4", bf16, bf16, f16) FoldedFp4: [16, 128, 256] [32, 128, 128] [96, 128, 128] [160, 128, 128] [256, 128, 128]),
    ]),
    (Family::Blocks, &[
        hopper_in_blocks!(
            Swapped [16, 64, 128], Swapped [32, 64, 128], Swapped [64, 64, 128],
            Persistent [128, 256, 128], Persistent [128, 224, 128], Persistent [128, 192, 128], Persistent [128, 160, 128],
            Persistent [128, 128, 128], Persistent [128, 96, 128], Persistent [128, 64, 128], Persistent [64, 128, 128],
            Persistent [64, 64, 128],
        ),
        &[
            scaled!(("fp8_block_fnuz", E4m3Fnuz) in_blocks [] f32, false: EightWaves [192, 256, 128] [2, 4] FNUZ),
            scaled!(("fp8_block", E4m3) in_blocks [] f32, false: Relay [192, 128, 128] [2, 4] DIRECT),
            scaled!(("fp8_block", E4m3) in_blocks [] f32, false: FourWaves [128, 128, 128] [2, 4] WMMA_FP8),
            scaled!(("fp8_block", E4m3) in_blocks [] f32, false: Decode [16, 64, 128] [1, 4] WMMA_FP8),
            scaled!(("fp8_block_as_bf16", bf16) in_blocks [] f32, true: FourWaves [64, 64, 128] [2, 2] NO_FP8),
            scaled!(("fp8_block_as_bf16", bf16) in_blocks [] f32, true: FourWaves [64, 64, 128] [2, 4] WMMA_NO_FP8),
            scaled!(("fp8_block_as_bf16", bf16) in_blocks [] f32, true: FourWaves [16, 64, 128] [1, 4] WMMA_NO_FP8),
            scaled!(("fp8_block_as_bf16", bf16) in_blocks [] f32, true: Decode [16, 64, 128] [1, 4] NO_FP8),
        ],
        in_blocks!(("fp8_block_fnuz", E4m3Fnuz) FNUZ),
        in_blocks!(("fp8_block", E4m3) OCP),
    ]),
    (Family::Mxfp4Twice, &[microscaled!(("mxfp4", E4m3) u64:
        Direct [256, 256, 128] [2, 4], Relay [256, 192, 128] [2, 4], Relay [192, 256, 128] [2, 4],
        Relay [128, 256, 128] [2, 4], Relay [128, 192, 128] [2, 4],
        Ring [128, 128, 128] [2, 2], Ring [96, 128, 128] [2, 2], Ring [64, 128, 256] [2, 4], Ring [64, 64, 256] [2, 2],
        Ring [32, 64, 256] [2, 2]; Decode [16, 64, 128] [1, 4], Decode [16, 32, 128] [1, 2],
    )]),
    (Family::Mxfp8Twice, &[microscaled!(("mxfp8", E4m3) u32:
        Relay [192, 256, 128] [2, 4], Ring [128, 128, 128] [2, 4], Ring [64, 64, 128] [2, 2]; Decode [16, 64, 128] [1, 4],
    )]),
];

/// Those that are built for `target`.
pub fn instances(target: Target) -> impl Iterator<Item = (Family, &'static Instance)> {
    let all = LIST.iter().flat_map(|&(family, lists)| lists.iter().copied().flatten().map(move |it| (family, it)));
    all.filter(move |(_, instance)| instance.targets.contains(&target))
}
