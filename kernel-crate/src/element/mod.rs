//! The types that tiles and buffers hold.

pub(crate) mod fp8;

use crate::arch;

pub use fp8::{E4m3, E4m3Fnuz, E5m2, E5m2Fnuz};
pub use half::{bf16, f16};

/// A type that tiles and buffers can hold.
pub trait Element: bytemuck::Pod + Default + PartialEq + core::fmt::Debug + Send + Sync {
    /// This type, as a value.
    const DTYPE: DType;

    /// The same value: exact for every type but `f64` and the 32-bit integers.
    fn to_f32(self) -> f32;

    /// The nearest value, ties to even. Integers truncate and saturate as `as` does, and 8-bit floats saturate.
    fn from_f32(value: f32) -> Self;

    /// Converts through `f32`, with the GPU's own instructions. A cast to the same type changes nothing.
    ///
    /// In a kernel, use this rather than the methods and operators of `f16` and `bf16`, which are software there.
    ///
    /// ```
    /// use wavetile_kernel::{Element, f16};
    ///
    /// assert_eq!(2049.0f32.cast::<f16>().cast::<i32>(), 2048);
    /// ```
    #[inline]
    fn cast<U: Element>(self) -> U {
        if const { Self::DTYPE.is(U::DTYPE) } { bytemuck::cast(self) } else { U::from_f32(self.to_f32()) }
    }
}

macro_rules! elements {
    ($($variant:ident $name:literal $ty:ty, $widen:expr, $narrow:expr;)*) => {
        /// An element type, as a value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($ty), "`.")] $variant,)*
        }

        impl DType {
            /// Every element type, in the order of their discriminants.
            pub const ALL: &[DType] = &[$(Self::$variant),*];

            /// The name in kernel symbols and messages, such as `f16` or `e4m3fnuz`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Bytes in one element.
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<$ty>(),)* }
            }
        }

        $(impl Element for $ty {
            const DTYPE: DType = DType::$variant;

            #[inline]
            fn to_f32(self) -> f32 {
                $widen(self)
            }

            #[inline]
            fn from_f32(value: f32) -> Self {
                $narrow(value)
            }
        })*
    };
}

elements! {
    F16 "f16" f16, arch::widen_f16, arch::narrow_f16;
    Bf16 "bf16" bf16, |x: bf16| f32::from_bits((x.to_bits() as u32) << 16), arch::narrow_bf16;
    F32 "f32" f32, |x| x, |x| x;
    E4m3 "e4m3" E4m3, E4m3::to_f32, E4m3::from_f32;
    E5m2 "e5m2" E5m2, E5m2::to_f32, E5m2::from_f32;
    E4m3Fnuz "e4m3fnuz" E4m3Fnuz, E4m3Fnuz::to_f32, E4m3Fnuz::from_f32;
    E5m2Fnuz "e5m2fnuz" E5m2Fnuz, E5m2Fnuz::to_f32, E5m2Fnuz::from_f32;
    I8 "i8" i8, |x| x as f32, |x| x as i8;
    U8 "u8" u8, |x| x as f32, |x| x as u8;
    I32 "i32" i32, |x| x as f32, |x| x as i32;
    U32 "u32" u32, |x| x as f32, |x| x as u32;
    F64 "f64" f64, |x| x as f32, |x| x as f64;
}

impl DType {
    /// `==`, for constants.
    pub const fn is(self, other: DType) -> bool {
        self as u8 == other as u8
    }

    /// Whether this is one of the four 8-bit floats.
    pub const fn is_fp8(self) -> bool {
        matches!(self, Self::E4m3 | Self::E5m2 | Self::E4m3Fnuz | Self::E5m2Fnuz)
    }

    /// Whether this is an 8-bit float of the FNUZ family.
    pub const fn is_fnuz(self) -> bool {
        matches!(self, Self::E4m3Fnuz | Self::E5m2Fnuz)
    }
}

impl core::fmt::Display for DType {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.pad(self.name())
    }
}
