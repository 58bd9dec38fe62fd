//! GEMM whose B stays compressed in memory.
//!
//! A [`Format`] says what a code is worth, and what scales a group of them. [`run`] widens the codes on their way into
//! LDS, and scales each 32 of K in f32, so the result is that of the dequantised weights. The pipeline and the output
//! are those of any other GEMM.

mod blocks;
pub(super) mod decoding;
mod formats;
mod landing;
mod microscaled;
#[doc(hidden)]
pub mod prebuilt;

#[doc(hidden)]
pub use formats::{Int4, Mxfp4, Mxfp8, e8m0};

use super::driver::item_of;
use super::epilogue::through_lds::Sum;
use super::{Gemm, Output, Scalable, Work, finish};
use crate::Element;
use crate::launch::Argument;
use crate::tile::{Operand, Team, View};

/// The K that is scaled at once. A group is this times a power of two.
pub const BLOCK: u32 = 32;

/// What the codes of compressed weights mean. A weight is its code's [`value`](Self::value) times its group's
/// [`scale`](Self::scale).
pub trait Format {
    /// The bits in a code: 4 or 8.
    const BITS: u32;
    /// What each group has in memory, of at most 4 bytes.
    type Parameter: Element;
    /// Whether a value depends on the parameter, which then has 2 or 4 bytes. If not, `value` is given zeros.
    const HAS_ZERO_POINTS: bool = false;

    /// It is finite, and is rounded to the activations' type.
    fn value(code: u32, parameter: Self::Parameter) -> f32;

    /// It multiplies sums in f32.
    fn scale(parameter: Self::Parameter) -> f32;

    /// The values of a word's codes as `T`, two to a word. wavetile's own formats have quicker ways.
    #[doc(hidden)]
    #[inline]
    fn pairs<T: Element>(word: u32, parameter: Self::Parameter) -> [u32; 4] {
        formats::one_by_one::<T>(word, Self::BITS, |code| Self::value(code, parameter).cast())
    }
}

/// A compressed matrix of N x K, where K is a multiple of [`BLOCK`].
#[derive(Argument, Clone, Copy, Debug)]
pub struct Weights<'a, P: Element> {
    codes: View<'a, u32>,
    parameters: View<'a, P>,
    group_bits: u32,
}

impl<'a, P: Element> Weights<'a, P> {
    /// `codes` is row-major, with the first of a word's codes in its lowest bits. `parameters` is N by the groups, and
    /// column-major, with rows added up to a multiple of 16. Both start on 16 bytes.
    ///
    /// # Panics
    /// Unless `group` is a power of two, and at least a [`BLOCK`].
    #[inline]
    pub fn new(codes: View<'a, u32>, parameters: View<'a, P>, group: u32) -> Self {
        assert!(group.is_power_of_two() && group >= BLOCK, "a group is 32 times a power of two");
        Self { codes, parameters, group_bits: group.trailing_zeros() }
    }
}

/// As [`gemm::run`](super::run) for one product of `a`, which is M x K, and the transpose of `weights`. The tiling is
/// [aligned](super::Tiling::aligned), with A row-major and B column-major, and its types have 16 bits.
///
/// # Panics
/// As that, and if the weights do not lie as [`Weights::new`] says.
#[inline]
pub fn run<P: Scalable<Gemm: Gemm<A: Operand<Acc = f32>>>, F: Format>(
    team: &impl Team,
    lds: P::Lds,
    a: View<'_, <P::Gemm as Gemm>::A>,
    weights: Weights<'_, F::Parameter>,
    output: impl Output<Sum<P::Gemm>>,
    work: Work<'_>,
) {
    let Some(item) = item_of::<P::Gemm>(team, &work) else { return };
    let (sums, lds) = decoding::multiply::<P, F>(team, lds, (a, weights), item, ());
    finish::<P>(team, lds, &sums, item, output, work);
}
