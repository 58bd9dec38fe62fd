//! The GPUs that kernels are built for, one table row each.

use crate::DType::*;
use crate::chip::{BlockRead::*, Encoding::*, Matrix::*, Vendor::*, *};

macro_rules! chips {
    ($(
        $(#[$doc:meta])*
        $chip:ident { name: $name:literal, vendor: $vendor:ident, llvm: $llvm:literal, version: $version:literal, $($rest:tt)* }
    )*) => {
        /// A GPU that kernels can be built for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Target {
            $($(#[$doc])* $chip,)*
        }

        $(#[allow(non_upper_case_globals)]
        const $chip: Facts = Facts { name: $name, vendor: $vendor, llvm: $llvm, $($rest)* };)*

        const ROWS: &[Facts] = &[$($chip),*];
        const TARGETS: &[Target] = &[$(Target::$chip),*];
        /// The one that the builder names, if this is its build.
        const BUILDING: &[Target] = &[$(#[cfg(wavetile_target = $name)] Target::$chip),*];
    };
}

macro_rules! members {
    ($($target:ident $_name:literal { $($name:literal $_version:literal $card:expr, $bytes_in_a_cycle:expr;)* })*) => {
        impl Target {
            /// The chips that share this target, unless it is one chip's.
            pub(crate) const fn members(self) -> &'static [Model] {
                match self {
                    $(Target::$target => const {
                        &[$(Model {
                            name: $name,
                            target: Target::$target,
                            card: &$card,
                            memory_bytes: $bytes_in_a_cycle / $card.compute_units as f32,
                        }),*]
                    },)*
                    _ => &[],
                }
            }
        }
    };
}

include!("chip/table.rs");

impl Target {
    /// The first five targets.
    #[deprecated(note = "this never grows; use `Target::all()`")]
    pub const ALL: [Target; 5] = *TARGETS.first_chunk().unwrap();

    /// The target being compiled for. On the host, where kernels are only type-checked, it is gfx942.
    pub const CURRENT: Target = match BUILDING {
        [target] => *target,
        _ if cfg!(any(target_arch = "amdgpu", target_arch = "nvptx64")) => {
            panic!("wavetile-kernel does not know this GPU: build with wavetile-build of the same version")
        }
        _ => Self::DEFAULT,
    };

    /// The chip that stands in where none is named.
    #[doc(hidden)]
    pub const DEFAULT: Target = Self::Gfx942;

    /// Every target, in the order of their discriminants. Later versions add to the end.
    pub const fn all() -> &'static [Target] {
        TARGETS
    }

    #[doc(hidden)]
    pub const fn facts(self) -> &'static Facts {
        &ROWS[self as usize]
    }

    /// The vendor's name for the chip, such as `gfx942`, or for a family that shares its code, such as `gfx12-generic`.
    pub const fn name(self) -> &'static str {
        self.facts().name
    }

    /// The target with this [`name`](Self::name), or of the chip that has it, such as `gfx1201`.
    pub fn from_name(name: &str) -> Option<Target> {
        Model::from_name(name).map(|chip| chip.target)
    }

    /// Lanes in a wave.
    pub const fn wave_size(self) -> u32 {
        self.facts().wave_size
    }

    /// The most LDS that one workgroup can have.
    pub const fn lds_bytes(self) -> u32 {
        self.facts().lds_bytes
    }

    /// Dies of the whole chip. Each has its own L2, and workgroups go to them in turn.
    pub const fn dies(self) -> u32 {
        self.facts().dies
    }

    /// Whether `fp8` and `bf8` mean the FNUZ formats here rather than the OCP ones.
    pub const fn uses_fnuz(self) -> bool {
        self.facts().fnuz
    }

    /// Whether this is an AMD GPU. That says nothing of its wave size or its matrix instructions.
    pub const fn is_amd(self) -> bool {
        matches!(self.facts().vendor, Amd)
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
