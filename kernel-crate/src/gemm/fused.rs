//! The epilogue of the prebuilt kernels. Its parts are chosen at run time, so that they do not multiply the build.

use super::activation::activate;
use super::{Activation, Output, Spot, Sums};
use crate::launch::Argument;
use crate::layout::Distribution;
use crate::tile::{AnyBatch, AnyBatchMut, Batch, Geometry, Tile};
use crate::{DType, Element};
use core::marker::PhantomData;

/// `C = activation(alpha * scale_a * scale_b * AB + bias + beta * C)`, computed in f32 and rounded once.
///
/// The scales and the bias have C's shape, with strides of 0 where they repeat. With i32 sums and an i32 C the
/// arithmetic is wrapping i32 instead: alpha and beta are whole, there are no scales, and the only activation is ReLU.
#[derive(Argument, Debug)]
pub struct Fused<'a> {
    pub(super) c: AnyBatchMut<'a>,
    pub(super) bias: AnyBatch<'a>,
    pub(super) scales: [Batch<'a, f32>; 2],
    pub(super) alpha: f32,
    pub(super) beta: f32,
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

    /// Adds `bias`, which has C's type.
    #[inline]
    pub fn bias(self, bias: impl Into<AnyBatch<'a>>) -> Self {
        Self { bias: bias.into(), ..self }
    }

    /// Multiplies by the scales of A and of B. An empty batch means none.
    #[inline]
    pub fn scales(self, a: Batch<'a, f32>, b: Batch<'a, f32>) -> Self {
        Self { scales: [a, b], ..self }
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

    /// Whether it does nothing but round and store.
    #[inline]
    pub fn is_plain(&self) -> bool {
        let extras = self.bias.count() | self.scales[0].count() | self.scales[1].count() | self.activation;
        (extras == 0) & (self.alpha == 1.0) & (self.beta == 0.0)
    }
}

/// A [`Fused`] epilogue that writes `T` or f32.
pub struct FusedInto<'a, T>(pub(super) Fused<'a>, PhantomData<T>);

#[inline]
fn gather<T: Element, D: Distribution>(batch: Batch<'_, T>, spot: Spot) -> Tile<T, D> {
    batch.matrix(spot.matrix).window(spot.at).gather_or(T::zeroed())
}

impl<T: Element> FusedInto<'_, T> {
    /// Whether the float path has a type to handle besides f32.
    const NARROWS: bool = !matches!(T::DTYPE, DType::F32 | DType::I32);

    #[inline]
    fn widened<D: Distribution>(batch: AnyBatch<'_>, spot: Spot) -> Tile<f32, D> {
        if const { Self::NARROWS } && batch.is(T::DTYPE) {
            batch.typed::<T>().matrix(spot.matrix).window(spot.at).load().cast()
        } else {
            gather(batch.typed(), spot)
        }
    }

    /// The block of C for these sums, before rounding.
    #[inline]
    pub fn apply<D: Distribution>(&self, spot: Spot, sums: &Tile<f32, D>) -> Tile<f32, D> {
        let Fused { c, bias, scales, alpha, beta, activation } = &self.0;
        let mut values = sums.map(|sum| sum * alpha);
        let mut scale_by = |scale: Batch<'_, f32>| {
            if scale.count() > 0 {
                values = values.zip(&gather(scale, spot), |value, scale| value * scale);
            }
        };
        scale_by(scales[0]);
        scale_by(scales[1]);
        if bias.count() > 0 {
            values = values.zip(&Self::widened(*bias, spot), |value, bias| value + bias);
        }
        if *beta != 0.0 {
            values =
                values.zip(&Self::widened(c.as_batch(), spot), |value, old| crate::arch::math::fma(*beta, old, value));
        }
        activate(*activation, &mut values);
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

impl<T: Element> Output<f32> for FusedInto<'_, T> {
    #[inline]
    fn take_whole<S: Sums<f32>>(&mut self, matrix: u32, sums: S) -> Option<S> {
        self.take_if_plain(matrix, sums)
    }

    #[inline]
    fn write<D: Distribution>(&mut self, spot: Spot, sums: &Tile<f32, D>) {
        let values = if self.0.is_plain() { *sums } else { self.apply(spot, sums) };
        if const { Self::NARROWS } && self.0.c.is(T::DTYPE) {
            self.store(spot, &values.cast::<T>());
        } else {
            self.store(spot, &values);
        }
    }
}

impl Output<i32> for FusedInto<'_, i32> {
    #[inline]
    fn take_whole<S: Sums<i32>>(&mut self, matrix: u32, sums: S) -> Option<S> {
        self.take_if_plain(matrix, sums)
    }

    #[inline]
    fn write<D: Distribution>(&mut self, spot: Spot, sums: &Tile<i32, D>) {
        let Fused { c, bias, alpha, beta, activation, .. } = &self.0;
        if !c.is(DType::I32) {
            return self.write(spot, &sums.cast::<f32>());
        }
        let mut values = sums.map(|sum| sum.wrapping_mul(*alpha as i32));
        if bias.count() > 0 {
            values = values.zip(&gather(bias.typed(), spot), i32::wrapping_add);
        }
        if *beta != 0.0 {
            let old = gather(c.as_batch().typed::<i32>(), spot);
            values = values.zip(&old, |value, old| value.wrapping_add(old.wrapping_mul(*beta as i32)));
        }
        let floor = if *activation == Activation::Relu as u32 { 0 } else { i32::MIN };
        self.store(spot, &values.map(|value| value.max(floor)));
    }
}
