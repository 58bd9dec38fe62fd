//! The route of a linear layer: a row-major 16-bit C, and at most a scale for each row, a scale for each column and a
//! bias for each column. They are loaded beside the first step and applied to the whole tile, so nothing waits for memory.

use super::Fused;
use super::fused::{narrow, widen};
use super::through_lds::store_passes;
use crate::DType;
use crate::arch::{WAVE_SIZE, math::fma};
use crate::gemm::{Acc, Accumulator, Gemm, Item, Pipeline, Tiling, Work};
use crate::launch::{Argument, PointerMut};
use crate::layout::{Arrangement, Axis, Distribution, LdsLayout, Map, Owner, Rows, Swizzle, Transposed};
use crate::tile::{Geometry, Lds, Line, Team, Tile, ViewMut, Workgroup, lend, reuse};
use core::marker::PhantomData;

/// An epilogue in the terms of this route, which the host has worked out.
#[derive(Argument, Debug)]
pub struct Layer<'a> {
    c: PointerMut<u16>,
    /// Elements from one matrix of C to the next, and from one row to the next.
    stride: u64,
    leading: u32,
    shape: [u32; 2],
    /// [`TAKEN`] and the bits after it.
    flags: u32,
    alpha: f32,
    row_scales: Line<'a>,
    column_scales: Line<'a>,
    bias: Line<'a>,
}

const TAKEN: u32 = 1;
const BF16: u32 = 2;
const PLAIN: u32 = 4;

/// Whether a tiling has this route. Those that transpose have no registers to spare.
pub(in crate::gemm) const fn has_route(tiling: &Tiling) -> bool {
    tiling.k_is_contiguous(0) && tiling.k_is_contiguous(1)
}

impl Layer<'_> {
    /// It is not taken unless `fused` fits the route, with a C of one of the 16-bit types that the kernel `writes`.
    ///
    /// # Safety
    /// It goes only to the launch that `fused` goes to.
    pub unsafe fn of<'a>(fused: &Fused<'_>, work: &Work<'_>, writes: &[DType]) -> Layer<'a> {
        let (Fused { scales: [a, b], bias, alpha, .. }, c, count) =
            (fused, fused.c.as_batch(), work.schedule.matrices());
        let (geometry, (address, stride)) = (c.geometry(), c.start_and_stride());
        let lines = [a.transposed().into(), (*b).into(), *bias].map(|batch| Line::of(batch, count));
        let is_taken = [DType::F16, DType::Bf16].into_iter().any(|half| c.is(half) && writes.contains(&half))
            && (fused.beta.to_bits() == 0 && fused.activation == 0 && (bias.count() == 0 || bias.has_type_of(&c)))
            && (geometry.col_stride == 1 && geometry.row_stride <= u32::MAX.into())
            && (c.count() >= count && work.schedule.is_inside(geometry.shape()))
            && lines.iter().all(Option::is_some);
        let [row_scales, column_scales, bias] = lines.map(|line| line.filter(|_| is_taken).unwrap_or_default());
        let flags = [(is_taken, TAKEN), (c.is(DType::Bf16), BF16), (fused.is_plain(), PLAIN)];
        let (flags, leading) = (flags.into_iter().filter(|it| it.0).map(|it| it.1).sum(), geometry.row_stride as u32);
        let layer = Layer {
            c: PointerMut::new(address),
            stride,
            leading,
            shape: geometry.shape(),
            flags,
            alpha: *alpha,
            row_scales,
            column_scales,
            bias,
        };
        // SAFETY: only the lifetime changes, and by the caller's contract `fused` holds the borrows.
        unsafe { core::mem::transmute::<Layer<'_>, Layer<'a>>(layer) }
    }

    #[inline]
    pub(in crate::gemm) fn is_taken(&self) -> bool {
        self.flags & TAKEN != 0
    }

    #[inline]
    pub(in crate::gemm) fn is_bf16(&self) -> bool {
        self.flags & BF16 != 0
    }

    /// The scales and the bias as factors and an addend, whether or not there are any.
    #[inline]
    fn terms<R: Distribution, C: Distribution>(&self, loaded: &Terms<u16, R, C>, is_bf16: bool) -> Terms<f32, R, C> {
        let rows = if self.row_scales.is_there() { loaded.rows } else { Tile::splat(1.0) };
        let columns = if self.column_scales.is_there() { loaded.columns } else { Tile::splat(1.0) };
        // Adding a negative zero changes nothing, not even another.
        let bias = if self.bias.is_there() { widen(&loaded.bias, is_bf16) } else { Tile::splat(-0.0) };
        Terms { rows: rows * self.alpha, columns, bias }
    }
}

/// The scales of a tile's rows, in the distribution `R`, and the scales and the bias of its columns, in `C`.
struct Terms<Bias, R, C> {
    rows: Tile<f32, R>,
    columns: Tile<f32, C>,
    bias: Tile<Bias, C>,
}

impl<R: Distribution, C: Distribution> Terms<f32, R, C> {
    /// Some rows of the tile, given their scales.
    #[inline]
    fn applied<D: Distribution>(&self, values: &Tile<f32, D>, rows: &Tile<f32, Rows<D>>) -> Tile<f32, D> {
        let both = self.columns.zip(&self.bias, |scale, bias| (scale, bias)).transposed().broadcast();
        (*values * *rows).zip(&both, |value, (scale, bias)| fma(value, scale, bias))
    }
}

impl<R: Distribution, C: Distribution> Terms<u16, R, C> {
    #[inline]
    fn zero() -> Self {
        Self { rows: Tile::zero(), columns: Tile::zero(), bias: Tile::zero() }
    }

    /// # Safety
    /// As [`Vectors::load`].
    #[inline]
    unsafe fn load(layer: &Layer<'_>, Item { matrix, origin: [row, col], .. }: Item) -> Self {
        // SAFETY: `Layer::of` checked the matrices and the types.
        unsafe {
            let (rows, columns) = (layer.row_scales.load(matrix, row), layer.column_scales.load(matrix, col));
            Self { rows, columns, bias: layer.bias.load(matrix, col) }
        }
    }
}

/// A value for each row or for each column of a tile, spread over all the threads.
struct Spread<P>(PhantomData<P>);

impl<P: Pipeline> Distribution for Spread<P> {
    const MAP: Map = {
        let tiling = <P::Gemm as Gemm>::TILING;
        let longer = if tiling.tile[0] > tiling.tile[1] { tiling.tile[0] } else { tiling.tile[1] };
        let threads =
            Map::ONE.then(Owner::Lane, Axis::Row, WAVE_SIZE).then(Owner::Wave, Axis::Row, tiling.wave_count());
        threads.then(Owner::Reg, Axis::Row, longer.div_ceil(threads.rows()))
    };
}

impl<P: Pipeline> Arrangement for Spread<P> {
    const LAYOUT: LdsLayout = LdsLayout::new(Self::MAP.rows(), 3, Axis::Row).swizzled(Swizzle::NONE);
}

type ByRow<P> = Rows<Acc<<P as Pipeline>::Gemm>>;
type ByColumn<P> = Rows<Transposed<Acc<<P as Pipeline>::Gemm>>>;

/// A tile's scales and bias as they wait through the products: in three registers, or if it is tiny, beside its sums.
pub(in crate::gemm) struct Vectors<P: Pipeline> {
    spread: Terms<u16, Spread<P>, Spread<P>>,
    beside: Terms<u16, ByRow<P>, ByColumn<P>>,
}

impl<P: Pipeline> Vectors<P> {
    /// With one block to a wave, going through LDS costs more than wide accesses save.
    const IS_TINY: bool = Acc::<P::Gemm>::MAP.count(Owner::Reg) <= 4;

    #[inline]
    pub fn none() -> Self {
        Self { spread: Terms::zero(), beside: Terms::zero() }
    }

    /// Starts loading them.
    ///
    /// # Safety
    /// `item` is of the work that `layer` was made for.
    #[inline]
    pub unsafe fn load(layer: &Layer<'_>, item: Item) -> Self {
        // SAFETY: the caller's contract.
        unsafe {
            match Self::IS_TINY {
                true => Self { beside: Terms::load(layer, item), spread: Terms::zero() },
                false => Self { spread: Terms::load(layer, item), beside: Terms::zero() },
            }
        }
    }

    /// Writes the tile of `item`.
    ///
    /// # Safety
    /// As [`load`](Self::load), and the layer is taken.
    #[inline]
    pub unsafe fn finish(
        &self,
        wg: &Workgroup,
        mut lds: P::Lds,
        sums: &Accumulator<P::Gemm>,
        item: Item,
        layer: Layer<'_>,
        is_bf16: bool,
    ) {
        let ([m, n, _], [row, col], is_plain) = (<P::Gemm as Gemm>::TILING.tile, item.origin, layer.flags & PLAIN != 0);
        let mut terms = layer.terms(&self.beside, is_bf16);
        if !Self::IS_TINY && !is_plain {
            lds = lend(lds, |all| {
                let (mut lines, spread): (Lds<f32, Spread<P>>, _) = (reuse(all), layer.terms(&self.spread, is_bf16));
                lines.store_at([0, 0], &spread.rows);
                lines.store_at([0, 1], &spread.columns);
                lines.store_at([0, 2], &spread.bias);
                let ready = wg.barrier(lines);
                terms = Terms { rows: ready.load([0, 0]), columns: ready.load([0, 1]), bias: ready.load([0, 2]) };
                wg.barrier(ready)
            });
        }
        let (rows, cols, row_stride) =
            ((layer.shape[0] - row).min(m), (layer.shape[1] - col).min(n), u64::from(layer.leading));
        let skipped = u64::from(item.matrix)
            .wrapping_mul(layer.stride)
            .wrapping_add(u64::from(row) * row_stride + u64::from(col));
        let start = PointerMut::from_ptr(layer.c.as_ptr().wrapping_add(skipped as usize));
        // SAFETY: `Layer::of` checked that the tile starts inside C, and this is the part of it that is inside.
        let mut c = unsafe { ViewMut::from_raw(start, Geometry { rows, cols, row_stride, col_stride: 1 }) };
        if Self::IS_TINY {
            return c.window([0, 0]).store(&narrow(&terms.applied(&sums.cast(), &terms.rows), is_bf16));
        }
        store_passes::<P, _, u16>(wg, lds, sums, c, |index, sums| {
            let mut values = sums.cast();
            if !is_plain {
                terms.rows.with_band(index, |rows| values = terms.applied(&values, rows));
            }
            narrow(&values, is_bf16)
        });
    }
}
