//! The epilogue of the prebuilt kernels. Its parts are chosen at run time, so that they do not multiply the build.

use super::activation::activate;
use super::{Activation, Output, Spot, Sums};
use crate::arch::fma_f64;
use crate::launch::Argument;
use crate::layout::Distribution;
use crate::tile::{AnyBatch, AnyBatchMut, Batch, Geometry, Tile};
use crate::{DType, Element, Target, bf16, f16};
use core::marker::PhantomData;

/// `C = activation(alpha * scale_a * scale_b * AB + bias + beta * C)`, computed in f32 and rounded once.
///
/// The scales and the bias have C's shape, with strides of 0 where they repeat. With i32 sums and an i32 C the
/// arithmetic is wrapping i32 instead: alpha and beta are whole, there are no scales, and the only activation is ReLU.
/// With f64 sums it is f64, with those last two limits.
#[derive(Argument, Debug)]
pub struct Fused<'a> {
    pub(in crate::gemm) c: AnyBatchMut<'a>,
    pub(super) bias: AnyBatch<'a>,
    pub(super) scales: [Batch<'a, f32>; 2],
    pub(super) alpha: f32,
    pub(in crate::gemm) beta: f32,
    pub(super) activation: u32,
}

impl<'a> Fused<'a> {
    /// `C = AB`.
    #[inline]
    pub fn new(c: impl Into<AnyBatchMut<'a>>) -> Self {
        let none = Batch::empty();
        Self { c: c.into(), bias: none.into(), scales: [none; 2], alpha: 1.0, beta: 0.0, activation: 0 }
    }

    /// With a `beta` of 0, C is not read.
    #[inline]
    pub fn alpha_beta(self, alpha: f32, beta: f32) -> Self {
        Self { alpha, beta, ..self }
    }

    /// As [`alpha_beta`](Self::alpha_beta) for sums in f64, which have no scales.
    #[doc(hidden)]
    #[inline]
    pub fn alpha_beta_in_f64(self, alpha: f64, beta: f64) -> Self {
        // Kept kernels fix this type's fields, so the bits travel as the strides between no matrices.
        Self { scales: [alpha, beta].map(|it| Batch::empty_with_stride(it.to_bits())), ..self }.alpha_beta(0.0, 0.0)
    }

    /// Rules out the one route whose arithmetic differs from the others'. It is a beta of -0, which means none as well.
    #[doc(hidden)]
    #[inline]
    pub fn invariant(self) -> Self {
        let could_fuse = self.scales[1].count() > 0 && self.bias.count() > 0 && self.beta == 0.0;
        Self { beta: if could_fuse { -0.0 } else { self.beta }, ..self }
    }

    /// Adds `bias`, which is f16, bf16 or f32; or i32 or f64, if C is.
    #[inline]
    pub fn bias(self, bias: impl Into<AnyBatch<'a>>) -> Self {
        Self { bias: bias.into(), ..self }
    }

    /// Multiplies by the scales of A and of B. An empty batch means none.
    #[inline]
    pub fn scales(self, a: Batch<'a, f32>, b: Batch<'a, f32>) -> Self {
        Self { scales: [a, b], ..self }
    }

    /// The same without its scales, and those. A quantised kernel's own scales travel in their place.
    #[doc(hidden)]
    #[inline]
    pub fn apart_from_scales(self) -> (Self, [Batch<'a, f32>; 2]) {
        let scales = self.scales;
        (Self { scales: [Batch::empty(); 2], ..self }, scales)
    }

    /// Applies `activation` last.
    #[inline]
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: activation as u32, ..self }
    }

    /// As [`Batch::fixed`], for C.
    #[inline]
    pub fn fixed(self, geometry: Geometry, count: u32, stride: u64) -> Self {
        Self { c: self.c.fixed(geometry, count, stride), ..self }
    }

    /// The [`Output`] for a C of type `T` or f32. The kernel traps on any other.
    #[inline]
    pub fn into_output<T: Element>(self) -> FusedInto<'a, T> {
        FusedInto(self, PhantomData)
    }

    /// As [`into_output`](Self::into_output), and with `ANY_HALF` also for a C of f16 or of bf16.
    #[doc(hidden)]
    #[inline]
    pub fn into_outputs<T: Element, const ANY_HALF: bool>(self) -> FusedInto<'a, T, ANY_HALF> {
        FusedInto(self, PhantomData)
    }

    /// Whether it does nothing but round and store.
    #[inline]
    pub fn is_plain(&self) -> bool {
        let extras = self.bias.count() | self.scales[0].count() | self.scales[1].count() | self.activation;
        (extras == 0) & (self.alpha == 1.0) & (self.beta == 0.0)
    }

    /// Whether A's scales go by row, B's by column, and the bias by either, if it has them.
    #[inline]
    pub(super) fn has_only_vectors(&self) -> bool {
        let ([a, b], bias) = (&self.scales, self.bias.geometry());
        let is_float = is_half(&self.bias) | self.bias.is(DType::F32);
        ((self.bias.count() == 0) | is_float & ((bias.row_stride == 0) | (bias.col_stride == 0)))
            & ((a.count() == 0) | (a.geometry().col_stride == 0))
            & ((b.count() == 0) | (b.geometry().row_stride == 0))
    }

    /// The block of an i32 C for these sums.
    #[inline]
    pub(super) fn integer_formula<D: Distribution>(&self, spot: Spot, sums: &Tile<i32, D>) -> Tile<i32, D> {
        let Fused { c, bias, alpha, beta, activation, .. } = self;
        let mut values = sums.map(|sum| sum.wrapping_mul(*alpha as i32));
        if bias.count() > 0 {
            values = values.zip(&gather(bias.typed(), spot), i32::wrapping_add);
        }
        if *beta != 0.0 {
            let old = gather(c.as_batch().typed::<i32>(), spot);
            values = values.zip(&old, |value, old| value.wrapping_add(old.wrapping_mul(*beta as i32)));
        }
        let floor = if *activation == Activation::Relu as u32 { 0 } else { i32::MIN };
        values.map(|value| value.max(floor))
    }

    /// Whether it has scales or a bias.
    #[inline]
    pub(super) fn has_terms(&self) -> bool {
        self.bias.count() | self.scales[0].count() | self.scales[1].count() > 0
    }

    /// Turns sums into values of C, before the activation.
    #[inline]
    pub(super) fn formula<D: Distribution>(&self, values: &mut Tile<f32, D>, terms: &mut impl Terms<D>) {
        if self.scales[0].count() > 0 {
            terms.combine(values, Term::Scale(0), |value, scale| value * (scale * self.alpha));
        } else if const { Target::CURRENT.is_amd() } || self.alpha != 1.0 {
            *values *= self.alpha;
        }
        if self.scales[1].count() > 0 {
            terms.combine(values, Term::Scale(1), |value, scale| value * scale);
        }
        if self.bias.count() > 0 {
            terms.combine(values, Term::Bias, |value, bias| value + bias);
        }
        if self.beta != 0.0 {
            terms.combine(values, Term::OldC, |value, old| crate::arch::math::fma(self.beta, old, value));
        }
    }
}

/// An operand of the formula that has C's shape.
#[derive(Clone, Copy)]
pub(super) enum Term {
    /// A's or B's.
    Scale(usize),
    Bias,
    OldC,
}

/// How the formula's operands reach values in the distribution `D`.
pub(super) trait Terms<D: Distribution> {
    /// Replaces each value with `op` of it and its element of `term`.
    fn combine(&mut self, values: &mut Tile<f32, D>, term: Term, op: impl Fn(f32, f32) -> f32);
}

/// The terms of the block at a spot, each loaded when it is needed. They may have any strides. The flag says
/// whether C is of bf16, which most kernels know as they are compiled.
pub(super) struct Loaded<'a>(pub &'a Fused<'a>, pub Spot, pub bool);

impl<D: Distribution> Terms<D> for Loaded<'_> {
    #[inline]
    fn combine(&mut self, values: &mut Tile<f32, D>, term: Term, op: impl Fn(f32, f32) -> f32) {
        let Loaded(fused, spot, c_is_bf16) = *self;
        let term = match term {
            Term::Scale(side) => gather(fused.scales[side], spot),
            Term::Bias => widened(fused.bias, fused.bias.is(DType::Bf16), spot),
            Term::OldC => widened(fused.c.as_batch(), c_is_bf16, spot),
        };
        *values = values.zip(&term, op);
    }
}

/// A [`Fused`] epilogue that writes `T` or f32.
pub struct FusedInto<'a, T, const ANY_HALF: bool = false>(pub(in crate::gemm) Fused<'a>, PhantomData<T>);

#[inline]
fn gather<T: Element, D: Distribution>(batch: Batch<'_, T>, spot: Spot) -> Tile<T, D> {
    batch.matrix(spot.matrix).window(spot.at).gather_or(T::zeroed())
}

#[inline]
pub(super) fn is_half(batch: &AnyBatch<'_>) -> bool {
    batch.is(DType::F16) | batch.is(DType::Bf16)
}

/// The block at `spot` of f16, bf16 or f32.
#[inline]
fn widened<D: Distribution>(batch: AnyBatch<'_>, is_bf16: bool, spot: Spot) -> Tile<f32, D> {
    // The size spares `bits` its trap, which would tangle the branches around it.
    if !((batch.size() == 2) & is_half(&batch)) {
        return gather(batch.typed(), spot);
    }
    let bits = batch.bits().matrix(spot.matrix).window(spot.at).load();
    if const { !Target::CURRENT.is_amd() } {
        return widen(&bits, is_bf16);
    }
    // After a branch here, LLVM would wait for the load again in every branch that follows.
    widen(&bits, true).zip(&widen(&bits, false), |brain, half| core::hint::select_unpredictable(is_bf16, brain, half))
}

/// Some values of a bias of f16, bf16 or f32 as they were loaded, so that nothing waits for them until they are used.
pub(super) struct Unconverted<D>(pub Tile<u32, D>);

impl<D: Distribution> Unconverted<D> {
    #[inline]
    pub fn zero() -> Self {
        Self(Tile::zero())
    }

    /// Those at `spot` of the bias, or of its transpose. It cannot trap.
    #[inline]
    pub fn load(bias: AnyBatch<'_>, transposed: bool, Spot { matrix, at }: Spot) -> Self {
        macro_rules! bits {
            ($bits:ty) => {{
                let view = bias.bits::<$bits>().matrix(matrix);
                if transposed { view.transposed().window([at[1], at[0]]) } else { view.window(at) }.load_widened()
            }};
        }
        match bias.size() {
            2 => Self(bits!(u16)),
            4 => Self(bits!(u32)),
            _ => Self::zero(),
        }
    }

    #[inline]
    pub fn values(&self, bias: &AnyBatch<'_>) -> Tile<f32, D> {
        if is_half(bias) { widen(&self.0.map(|bits| bits as u16), bias.is(DType::Bf16)) } else { self.0.bitcast() }
    }
}

/// The values of the bits of bf16, or else of f16.
#[inline]
pub(super) fn widen<D: Distribution>(bits: &Tile<u16, D>, is_bf16: bool) -> Tile<f32, D> {
    if is_bf16 { bits.bitcast::<bf16>().cast() } else { bits.bitcast::<f16>().cast() }
}

/// The reverse of [`widen`].
#[inline]
pub(super) fn narrow<D: Distribution>(values: &Tile<f32, D>, is_bf16: bool) -> Tile<u16, D> {
    if is_bf16 { values.cast::<bf16>().bitcast() } else { values.cast::<f16>().bitcast() }
}

impl<T: Element, const ANY_HALF: bool> FusedInto<'_, T, ANY_HALF> {
    /// Whether the float path has a type to handle besides f32.
    const NARROWS: bool = ANY_HALF || !matches!(T::DTYPE, DType::F32 | DType::I32 | DType::F64);

    /// Whether `batch` has one of the 16-bit types that this handles.
    #[inline]
    pub(super) fn is_narrow(batch: &AnyBatch<'_>) -> bool {
        (const { Self::NARROWS }) && if ANY_HALF { is_half(batch) } else { batch.is(T::DTYPE) }
    }

    /// Whether such a batch is of bf16, and not of f16.
    #[inline]
    pub(super) fn is_bf16(batch: &AnyBatch<'_>) -> bool {
        if ANY_HALF { batch.is(DType::Bf16) } else { T::DTYPE.is(DType::Bf16) }
    }

    /// The block of C for these sums, before rounding.
    #[inline]
    pub fn apply<D: Distribution>(&self, spot: Spot, sums: &Tile<f32, D>) -> Tile<f32, D> {
        let mut values = *sums;
        self.0.formula(&mut values, &mut Loaded(&self.0, spot, Self::is_bf16(&self.0.c.as_batch())));
        activate(self.0.activation, &mut values);
        values
    }

    #[inline]
    fn take_if_plain<Acc, S: Sums<Acc>>(&mut self, matrix: u32, sums: S) -> Option<S> {
        if !(self.0.is_plain() & self.0.c.is(T::DTYPE)) {
            return Some(sums);
        }
        sums.round_into(self.0.c.reborrow().typed::<T>().matrix(matrix));
        None
    }

    #[inline]
    fn store<U: Element, D: Distribution>(&mut self, spot: Spot, values: &Tile<U, D>) {
        self.0.c.reborrow().typed().matrix(spot.matrix).window(spot.at).store(values);
    }
}

impl<T: Element, const ANY_HALF: bool> Output<f32> for FusedInto<'_, T, ANY_HALF> {
    #[inline]
    fn take_whole<S: Sums<f32>>(&mut self, matrix: u32, sums: S) -> Option<S> {
        self.take_if_plain(matrix, sums)
    }

    #[inline]
    fn write<D: Distribution>(&mut self, spot: Spot, sums: &Tile<f32, D>) {
        let values = if self.0.is_plain() { *sums } else { self.apply(spot, sums) };
        let (is_narrow, is_bf16) = (Self::is_narrow(&self.0.c.as_batch()), Self::is_bf16(&self.0.c.as_batch()));
        if ANY_HALF && is_narrow {
            self.0.c.reborrow().bits().matrix(spot.matrix).window(spot.at).store(&narrow(&values, is_bf16));
        } else if is_narrow {
            self.store(spot, &values.cast::<T>());
        } else {
            self.store(spot, &values);
        }
    }
}

impl<const ANY_HALF: bool> Output<i32> for FusedInto<'_, i32, ANY_HALF> {
    #[inline]
    fn take_whole<S: Sums<i32>>(&mut self, matrix: u32, sums: S) -> Option<S> {
        self.take_if_plain(matrix, sums)
    }

    #[inline]
    fn write<D: Distribution>(&mut self, spot: Spot, sums: &Tile<i32, D>) {
        if !self.0.c.is(DType::I32) {
            return self.write(spot, &sums.cast::<f32>());
        }
        self.store(spot, &self.0.integer_formula(spot, sums));
    }
}

impl Output<f64> for FusedInto<'_, f64> {
    #[inline]
    fn write<D: Distribution>(&mut self, spot: Spot, sums: &Tile<f64, D>) {
        let ([alpha, beta], Fused { c, bias, activation, .. }) = (self.factors(), &self.0);
        let mut values = sums.map(|sum| sum * alpha);
        if bias.count() > 0 {
            values += if bias.is(DType::F64) {
                gather(bias.typed(), spot)
            } else {
                widened::<D>(*bias, bias.is(DType::Bf16), spot).cast::<f64>()
            };
        }
        if beta != 0.0 {
            values = values.zip(&gather(c.as_batch().typed(), spot), |value, old| fma_f64(beta, old, value));
        }
        let floor = if *activation == Activation::Relu as u32 { 0.0 } else { f64::NEG_INFINITY };
        self.store(spot, &values.map(|value| if value < floor { floor } else { value }));
    }
}

impl FusedInto<'_, f64> {
    /// Alpha and beta, in whichever form they were given.
    #[inline]
    fn factors(&self) -> [f64; 2] {
        let Fused { scales, alpha, beta, .. } = &self.0;
        assert!(scales[0].count() | scales[1].count() == 0);
        [(0, *alpha), (1, *beta)].map(|(side, narrow)| f64::from_bits(scales[side].stride()) + f64::from(narrow))
    }
}
