//! The bodies of wavetile's own quantised kernels, which are to [`run`](super::run) as
//! [`run_prebuilt`](crate::gemm::run_prebuilt) is to a plain GEMM.

pub use super::blocks::SIDE as BLOCK_SIDE;
pub use super::landing::Slots;

use super::blocks::Blocks;
use super::landing::Landing;
use super::microscaled::Microscaled;
use super::{Format, Weights, decoding};
use crate::Element;
use crate::gemm::prebuilt::{around, strips};
use crate::gemm::{Feeds, FusedInto, Gemm, Layer, Scalable, Work};
use crate::tile::{Operand, View, Workgroup};

/// What each ends with.
pub type Ending<'a, T, const ANY_HALF: bool> = (FusedInto<'a, T, ANY_HALF>, Work<'a>, Layer<'a>);

/// 16-bit activations by compressed weights.
///
/// # Safety
/// The work was [vetted](Work::vetted_alone), and the layer is [of](Layer::of) it and the output.
#[inline]
pub unsafe fn widened<P: Scalable<Gemm: Gemm<A: Operand<Acc = f32>>>, F: Format, T: Element, const ANY_HALF: bool>(
    wg: &Workgroup,
    lds: P::Lds,
    operands: (View<'_, <P::Gemm as Gemm>::A>, Weights<'_, F::Parameter>),
    (output, work, layer): Ending<'_, T, ANY_HALF>,
) {
    // SAFETY: the caller's contract.
    unsafe {
        around::<P, T, ANY_HALF>(wg, output, work, layer, |item, early| {
            decoding::multiply::<P, F>(wg, lds, operands, item, early)
        })
    }
}

macro_rules! scaled {
    ($(#[$attribute:meta])* $name:ident <$($word:ident)?> $scale:ty, |$scales:ident, $item:ident $(, $slots:ident: $lds:ty)?| $scaling:expr) => {
        $(#[$attribute])*
        ///
        /// # Safety
        /// As [`run_prebuilt`](crate::gemm::run_prebuilt).
        #[inline]
        pub unsafe fn $name<P: Scalable<Gemm: Gemm<A: Operand<Acc = f32>>>, $($word: Element + Into<u64>,)? T: Element, const ANY_HALF: bool>(
            wg: &Workgroup,
            (lds, $($slots)?): (P::Lds, $($lds)?),
            (a, b): (impl Feeds<<P::Gemm as Gemm>::A>, impl Feeds<<P::Gemm as Gemm>::B>),
            $scales: [View<'_, $scale>; 2],
            (output, work, layer): Ending<'_, T, ANY_HALF>,
        ) {
            // SAFETY: the caller's contract.
            unsafe {
                around::<P, T, ANY_HALF>(wg, output, work, layer, |$item, early| {
                    let (a, b) = strips::<P::Gemm, _, _, _, _, _>(a.input(), b.input(), $item, early);
                    P::multiply_scaled(wg, lds, $item.steps, &a, &b, &$scaling)
                })
            }
        }
    };
}

scaled! {
    /// 8-bit floats, with a scale for each 1x128 of A and each 128x128 of B. K is whole steps.
    in_blocks<> f32, |scales, item| Blocks::new(scales, item)
}

scaled! {
    /// MX by MX, with a word of scales for each 128 bytes of a row. K is a multiple of that.
    microscaled<W> W, |scales, item| Microscaled::new(scales, item)
}

scaled! {
    /// The same on `Ring` or `Relay`.
    landing<W> W, |scales, item, slots: Slots<P::Gemm, W>| Landing(Microscaled::new(scales, item), slots)
}
