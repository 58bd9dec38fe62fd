//! What becomes of a group's sums: a bias, an activation, and the product of a gate with its up projection.

use crate::gemm::epilogue::activation::activate;
use crate::gemm::{Activation, Output, Spot, Sums};
use crate::launch::Argument;
use crate::layout::{Distribution, Interleaved, Map};
use crate::tile::{AnyBatchMut, Tile, View};
use crate::{DType, Element, bf16, f16};
use core::marker::PhantomData;

/// `activation(slope g) / slope * (u + offset)`, where g is at most `limit` and u is within it of 0. With no gate, it is
/// the activation of each sum.
#[derive(Argument, Clone, Copy, Debug)]
pub struct Gate {
    pub is_there: bool,
    /// Whether the first half of B's columns are the gates, and likewise of the bias's. If not, the even ones are.
    pub weights_in_halves: bool,
    pub bias_in_halves: bool,
    /// The discriminant of an [`Activation`].
    pub activation: u32,
    pub limit: f32,
    pub slope: f32,
    pub offset: f32,
}

impl Gate {
    pub const NONE: Gate = Gate {
        is_there: false,
        weights_in_halves: false,
        bias_in_halves: false,
        activation: Activation::None as u32,
        limit: f32::INFINITY,
        slope: 1.0,
        offset: 0.0,
    };

    #[inline]
    pub(super) fn apply<D: Distribution>(&self, gates: Tile<f32, D>, ups: Tile<f32, D>) -> Tile<f32, D> {
        // Unlike `min`, these keep a NaN.
        let capped = |value: f32| if value > self.limit { self.limit } else { value };
        let (mut gates, ups) = (gates.map(capped) * self.slope, ups.map(|up| -capped(-capped(up))) + self.offset);
        activate(self.activation, &mut gates);
        gates * (1.0 / self.slope) * ups
    }
}

/// Where column `col` lies among `cols` in halves. A tile always has a gate beside its up projection.
#[inline]
pub(super) fn in_halves(col: u32, cols: u32) -> u32 {
    col % 2 * (cols / 2) + col / 2
}

/// 16-bit floats of either type.
#[inline]
pub fn widen<D: Distribution>(bits: Tile<u16, D>, is_bf16: bool) -> Tile<f32, D> {
    if is_bf16 { bits.bitcast::<bf16>().cast() } else { bits.bitcast::<f16>().cast() }
}

/// The reverse of [`widen`].
#[inline]
pub fn narrow<D: Distribution>(values: Tile<f32, D>, is_bf16: bool) -> Tile<u16, D> {
    if is_bf16 { values.cast::<bf16>().bitcast() } else { values.cast::<f16>().bitcast() }
}

/// One of each pair of a block's columns.
struct Pairs<D>(PhantomData<D>);

impl<D: Distribution> Distribution for Pairs<D> {
    const MAP: Map = Map::coalesced(D::MAP.rows(), D::MAP.cols() / 2, 4, 1);
}

/// The output of one tile, whose sums are the bits of f32. A C of type `T` may take a quicker way.
pub(super) struct Ending<'a, T> {
    /// Of f16 or bf16, as the bias is.
    pub c: AnyBatchMut<'a>,
    /// The first of the tile's rows, and how many.
    pub rows: [u32; 2],
    pub bias: View<'a, u16>,
    pub gate: Gate,
    pub usual: PhantomData<T>,
}

impl<T> Ending<'_, T> {
    #[inline]
    fn store<D: Distribution>(&mut self, matrix: u32, at: [u32; 2], values: Tile<f32, D>) {
        let (bits, c) = (narrow(values, self.c.is(DType::Bf16)), self.c.reborrow().bits::<u16>().matrix(matrix));
        c.part([self.rows[0], 0], [self.rows[1], u32::MAX]).window(at).store(&bits);
    }
}

impl<Acc: Element, T: Element> Output<Acc> for Ending<'_, T> {
    #[inline]
    fn write<D: Distribution>(&mut self, Spot { matrix, at: [row, col] }: Spot, sums: &Tile<Acc, D>) {
        let (mut sums, Self { gate, bias, .. }) = (sums.bitcast::<f32>(), &*self);
        if bias.rows() > 0 {
            let place = |col: u32| if gate.bias_in_halves { in_halves(col, bias.cols()) } else { col };
            let places = Tile::<_, D>::from_fn(|[_, within]| (0, place(col + within)));
            sums += widen(bias.elements_at(&places).load(), self.c.is(DType::Bf16));
        }
        if !gate.is_there {
            activate(gate.activation, &mut sums);
            return self.store(matrix, [row, col], sums);
        }
        let [gates, ups] = sums.reshape::<Interleaved<Pairs<D>, 2>>().split();
        let results = gate.apply(gates, ups);
        self.store(matrix, [row, col / 2], results);
    }

    #[inline]
    fn take_whole<S: Sums<Acc>>(&mut self, matrix: u32, sums: S) -> Option<S> {
        let is_plain =
            (self.bias.rows() == 0) & !self.gate.is_there & (self.gate.activation == Activation::None as u32);
        if const { !Acc::DTYPE.is(DType::F32) } || !(is_plain & self.c.is(T::DTYPE)) {
            return Some(sums);
        }
        sums.round_into(self.c.reborrow().bits::<T>().matrix(matrix).part([self.rows[0], 0], [self.rows[1], u32::MAX]));
        None
    }
}
