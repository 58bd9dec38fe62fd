//! What one prebuilt GEMM kernel is, and the macro that declares it.

use wavetile_kernel::gemm::hopper::{Job, RingFacts};
use wavetile_kernel::gemm::{Fused, StaticShape, Tiling, Work};
use wavetile_kernel::launch::Call;
use wavetile_kernel::tile::AnyBatch;
use wavetile_kernel::{DType, Target};

/// Which pipeline an instance runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// [`wavetile_kernel::gemm::EightWaves`].
    EightWaves,
    /// [`wavetile_kernel::gemm::Direct`].
    Direct,
    /// [`wavetile_kernel::gemm::FourWaves`].
    FourWaves,
    /// [`wavetile_kernel::gemm::Decode`].
    Decode,
    /// [`wavetile_kernel::gemm::hopper::Persistent`].
    Persistent,
    /// [`wavetile_kernel::gemm::hopper::Swapped`].
    Swapped,
    /// [`wavetile_kernel::gemm::Relay`].
    Relay,
    /// [`wavetile_kernel::gemm::Ring`].
    Ring,
    /// [`wavetile_kernel::gemm::Streamed`].
    Streamed,
    /// f32 or f64 on NVIDIA's f64 matrix instructions.
    Promoted,
    /// f32 or f64 on the vector unit.
    Vector,
    /// Hopper's transposed product, in tiles whose rows a launch chooses.
    Trimmed,
    /// The same, with 4-bit weights that are widened in registers.
    Widening,
    /// Hopper's transposed product of groups of rows, which it may gather.
    #[doc(hidden)]
    Gathering,
    /// [`wavetile_kernel::gemm::Alternating`].
    Alternating,
}

impl Kind {
    /// Workgroups that must fit on a CU. A single stage needs a second one to cover its barriers, and gfx908 has so few
    /// registers that the compiler must be told.
    pub(crate) const fn occupancy(self) -> u32 {
        if matches!(self, Kind::FourWaves) && Target::CURRENT.facts().sums_in_agprs { 2 } else { 1 }
    }
}

/// What packs an instance's arguments.
#[derive(Clone, Copy, Debug)]
pub enum Launcher {
    /// It takes A, B, the epilogue with C, and the work.
    Batches(for<'a> fn(AnyBatch<'a>, AnyBatch<'a>, Fused<'a>, Work<'a>) -> Call<'a>),
    /// It takes them as Hopper's copy engine does.
    Tensors(for<'a> fn(Job<'a>) -> Call<'a>),
}

/// A prebuilt GEMM kernel.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Instance {
    /// Its symbol.
    pub name: &'static str,
    /// Its pipeline.
    pub kind: Kind,
    /// What its matrix instructions multiply.
    pub types: [DType; 2],
    /// Whether it reads 8-bit floats of any format instead, and widens them on the way in.
    pub widens: bool,
    /// The type of C that it writes, besides f32 unless this is f64.
    pub output: DType,
    /// Its tile, for each team.
    pub tiling: Tiling,
    /// Teams in a workgroup, each with a tile of its own.
    pub teams: u32,
    /// The LDS of a workgroup.
    pub lds_bytes: u32,
    /// The one problem that it takes, if its sizes are compiled in.
    pub shape: Option<StaticShape>,
    /// The chips that it is built for.
    pub targets: &'static [Target],
    /// Its launcher.
    pub launcher: Launcher,
    #[doc(hidden)]
    pub ring: RingFacts,
    /// The bits of each element of B in memory, with its share of any scales, if B is widened from codes.
    #[doc(hidden)]
    pub coded_bits: Option<f32>,
}

impl Instance {
    /// Whether it can write a C of this type.
    #[doc(hidden)]
    pub fn writes(&self, c: DType) -> bool {
        let any_half = writes_any_half(self.types[0], self.output);
        c == self.output
            || c == DType::F32 && self.output != DType::F64
            || any_half && matches!(c, DType::F16 | DType::Bf16)
    }

    /// The parts of a split tile that it loads at once to add them up itself, or 0 if that takes another launch.
    #[doc(hidden)]
    pub fn parts_at_once(&self, target: Target) -> u32 {
        if self.teams == 1 { self.tiling.parts_at_once(target) } else { 0 }
    }
}

/// The results of 8-bit inputs have no type of their own, so the kernel chooses it at run time.
pub(crate) const fn writes_any_half(input: DType, output: DType) -> bool {
    !input.is(output)
}

/// Declares a kernel and evaluates to its [`Instance`].
///
/// The order `rp` is a row-major A and a prepared B. After the targets may come `any_strides`, `widens`, both, `teams N`, or `static M N K split PARTS`.
macro_rules! instance {
    ($types:tt $orders:ident $kind:ident $tile:tt $waves:tt $targets:expr $(, $($options:tt)*)?) => {
        instance!(@options [$($($options)*)?] $types $orders $kind $tile $waves $targets)
    };
    (@options [] $($line:tt)*) => { instance!(@declare $($line)*, "", true, false, 1, None) };
    (@options [any_strides] $($line:tt)*) => { instance!(@declare $($line)*, "_any_strides", false, false, 1, None) };
    (@options [widens] $($line:tt)*) => { instance!(@declare $($line)*, "", true, true, 1, None) };
    (@options [widens any_strides] $($line:tt)*) => { instance!(@declare $($line)*, "_any_strides", false, true, 1, None) };
    (@options [teams $teams:tt] $($line:tt)*) => { instance!(@declare $($line)*, "_per_wave", true, false, $teams, None) };
    (@options [static $m:tt $n:tt $k:tt split $parts:tt] $($line:tt)*) => {
        instance!(
            @declare $($line)*, concat!("_static_m", $m, "_n", $n, "_k", $k, "_split", $parts),
            true, false, 1, Some(([$m, $n, $k], $parts))
        )
    };
    (
        @declare ($name:literal, $a:ty, $b:ty, $c:ty) $orders:ident $kind:ident [$m:tt, $n:tt, $k:tt]
        [$down:tt, $across:tt] $targets:expr, $suffix:expr, $aligned:tt, $widens:tt, $teams:tt, $static:expr
    ) => {{
        use wavetile_kernel::gemm::{self, Fused, Gemm, Input, Layer, Order::*, Pipeline, StaticShape, Tiling, Work};
        use wavetile_kernel::tile::{AnyBatch, Shared, Workgroup};
        use wavetile_kernel::{Element, kernel};

        instance!(@gemm $a, $b, $orders, Tiling::new($m, $n, $k).waves($down, $across), $aligned);
        type Loop = gemm::$kind<This>;
        type Lds = instance!(@lds $teams <Loop as Pipeline>::Lds);

        const NAME: &str =
            concat!("gemm_", $name, "_", stringify!($orders), "_", $m, "x", $n, "x", $k, instance!(@name $kind), $suffix);
        const SHAPE: Option<StaticShape> = match $static {
            Some((size, parts)) => Some(StaticShape::new(&This::TILING, size, parts)),
            None => None,
        };

        #[kernel(name = NAME, waves = $down * $across * $teams, occupancy = $crate::Kind::$kind.occupancy(), targets = *$targets, overlap)]
        fn launcher(wg: Workgroup, #[lds] lds: Lds, a: AnyBatch, b: AnyBatch, c: Fused, work: Work, layer: Layer) {
            let (a, b, c, work) = match SHAPE {
                Some(s) => (a.fixed(s.a, 1, 0), b.fixed(s.b, 1, 0), c.fixed(s.c, 1, 0), work.fixed(s.schedule)),
                None => (a, b, c, work),
            };
            let (team, lds) = instance!(@team $teams wg lds);
            // SAFETY: the only caller is below, and vets the work.
            let (a, b) = unsafe { (instance!(@input $widens a $a), instance!(@input $widens b $b)) };
            let c = c.into_outputs::<$c, { $crate::instance::writes_any_half(<$a>::DTYPE, <$c>::DTYPE) }>();
            instance!(@run $teams Loop layer (&team, lds, a, b, c, work));
        }

        $crate::Instance {
            name: NAME,
            kind: $crate::Kind::$kind,
            types: [<$a>::DTYPE, <$b>::DTYPE],
            widens: $widens,
            output: <$c>::DTYPE,
            tiling: This::TILING,
            teams: $teams,
            lds_bytes: Lds::BYTES,
            shape: SHAPE,
            targets: $targets,
            ring: wavetile_kernel::gemm::hopper::RingFacts::NONE,
            coded_bits: None,
            launcher: $crate::Launcher::Batches(|a, b, c, work| {
                let writes: &[_] = match $crate::instance::writes_any_half(<$a>::DTYPE, <$c>::DTYPE) {
                    true => &[wavetile_kernel::DType::F16, wavetile_kernel::DType::Bf16],
                    false => &[<$c>::DTYPE],
                };
                // SAFETY: it goes to this launch.
                let layer = unsafe { Layer::of(&c, &work, writes) };
                launcher(a, b, c, work.vetted::<$a, $b>(&This::TILING, a, b, $widens), layer)
            }),
        }
    }};
    (@gemm $a:ty, $b:ty, $orders:ident, $tiling:expr, $aligned:tt $($more:tt)*) => {
        struct This;
        impl Gemm for This {
            type A = $a;
            type B = $b;
            const TILING: Tiling = {
                let [a, b] = instance!(@orders $orders);
                let tiling = if $aligned { $tiling.orders(a, b).aligned() } else { $tiling.orders(a, b) };
                let tiling = if instance!(@prepared $orders) { tiling.prepared() } else { tiling };
                // A wide tile of so few rows is chosen where it spans M.
                if tiling.tile[0] <= 32 && tiling.tile[1] >= 64 { tiling.streaming() } else { tiling }
            };
            $($more)*
        }
    };
    (@orders rc) => { [RowMajor, ColMajor] };
    (@orders rp) => { [RowMajor, ColMajor] };
    (@orders rr) => { [RowMajor, RowMajor] };
    (@orders cr) => { [ColMajor, RowMajor] };
    (@orders cc) => { [ColMajor, ColMajor] };
    (@prepared rp) => { true };
    (@prepared $orders:ident) => { false };
    (@run 1 $pipeline:ident $layer:ident ($($argument:expr),*)) => {
        // SAFETY: the work was vetted.
        unsafe { gemm::run_prebuilt::<$pipeline, _, _>($($argument,)* $layer) }
    };
    (@run $teams:tt $pipeline:ident $layer:ident $arguments:tt) => {{ let _ = $layer; gemm::run::<$pipeline> $arguments }};
    (@name Alternating) => { "_alternating" };
    (@name Relay) => { "_relay" };
    (@name Promoted) => { "_promoted" };
    (@name Vector) => { "_vector" };
    (@name Ring) => { "_ring" };
    (@name Streamed) => { "_streamed" };
    (@name EightWaves) => { "_eight_waves" };
    (@name Direct) => { "_direct" };
    (@name FourWaves) => { "" };
    (@name Decode) => { "_decode" };
    (@name Persistent) => { "_persistent" };
    (@name Trimmed) => { "_trimmed" };
    (@name Widening) => { "_widening" };
    (@name Swapped) => { "_swapped" };
    (@lds 1 $lds:ty) => { $lds };
    (@lds $teams:tt $lds:ty) => { wavetile_kernel::tile::PerWave<$lds, $teams> };
    (@team 1 $wg:ident $lds:ident) => { ($wg, $lds) };
    (@team $teams:tt $wg:ident $lds:ident) => { $lds.split(&$wg) };
    (@input false $batch:ident $type:ty) => { Input::new($batch.bits_unchecked::<$type>()) };
    (@input true $batch:ident $type:ty) => {
        Input::new($batch.bits_unchecked::<u8>()).map(move |byte: u8| $batch.decode_fp8(byte))
    };
}

pub(crate) use instance;
