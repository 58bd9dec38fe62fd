//! The GPUs that kernels are built for, one table row each.

/// A GPU that kernels can be built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Target {
    /// AMD Instinct MI100.
    Gfx908,
    /// AMD Instinct MI200 series.
    Gfx90a,
    /// AMD Instinct MI300 series.
    Gfx942,
    /// AMD Instinct MI350 series.
    Gfx950,
    /// NVIDIA Hopper.
    Sm90,
}

struct Row {
    name: &'static str,
    wave_size: u32,
    lds_bytes: u32,
    dies: u32,
    fnuz: bool,
}

impl Target {
    /// Every target, AMD first.
    pub const ALL: [Target; 5] = [Self::Gfx908, Self::Gfx90a, Self::Gfx942, Self::Gfx950, Self::Sm90];

    /// The target being compiled for. On the host, where kernels are only type-checked, it is gfx942.
    pub const CURRENT: Target = crate::arch::TARGET;

    const fn row(self) -> Row {
        match self {
            Self::Gfx908 => Row { name: "gfx908", wave_size: 64, lds_bytes: 64 << 10, dies: 1, fnuz: true },
            Self::Gfx90a => Row { name: "gfx90a", wave_size: 64, lds_bytes: 64 << 10, dies: 1, fnuz: true },
            Self::Gfx942 => Row { name: "gfx942", wave_size: 64, lds_bytes: 64 << 10, dies: 8, fnuz: true },
            Self::Gfx950 => Row { name: "gfx950", wave_size: 64, lds_bytes: 160 << 10, dies: 8, fnuz: false },
            Self::Sm90 => Row { name: "sm_90", wave_size: 32, lds_bytes: 227 << 10, dies: 1, fnuz: false },
        }
    }

    /// The vendor's name for the chip, such as `gfx942`.
    pub const fn name(self) -> &'static str {
        self.row().name
    }

    /// The target with this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Target> {
        Self::ALL.into_iter().find(|target| target.name() == name)
    }

    /// Lanes in a wave.
    pub const fn wave_size(self) -> u32 {
        self.row().wave_size
    }

    /// The most LDS that one workgroup can have.
    pub const fn lds_bytes(self) -> u32 {
        self.row().lds_bytes
    }

    /// Dies of the whole chip. Each has its own L2, and workgroups go to them in turn.
    pub const fn dies(self) -> u32 {
        self.row().dies
    }

    /// Whether `fp8` and `bf8` mean the FNUZ formats here rather than the OCP ones.
    pub const fn uses_fnuz(self) -> bool {
        self.row().fnuz
    }

    /// Whether this is an AMD GPU.
    pub const fn is_amd(self) -> bool {
        !self.is(Self::Sm90)
    }

    /// `==`, for constants.
    pub const fn is(self, other: Target) -> bool {
        self as u8 == other as u8
    }
}

impl core::fmt::Display for Target {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.pad(self.name())
    }
}
