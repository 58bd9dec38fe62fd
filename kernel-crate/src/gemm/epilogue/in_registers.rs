//! The route on which a wave finishes its 16 rows of a wide tile in the registers where Hopper multiplied them.

use super::activation::{activate, logistic};
use super::fused::{Loaded, Term, Terms, Unconverted, narrow};
use super::{Activation, Fused, FusedInto, Output, Spot};
use crate::arch::loops::{rolled, unroll};
use crate::arch::{sync_wave, uniform};
use crate::gemm::Work;
use crate::hopper::{
    BLOCK_COLS, Columns, Consumer, Delivery, Outbox, Parcel, Staging, Sums, TensorMut, has_integers, pinned,
    update_columns,
};
use crate::layout::{Axis, Distribution, Map, Owner, Rows, Transposed};
use crate::tile::{Batch, Tile};
use crate::{DType, Element, bf16, f16};
use core::marker::PhantomData;

/// [`Columns`] with neighbours of a row in neighbouring lanes, which coalesces at any alignment.
struct Block;

impl Distribution for Block {
    const MAP: Map = Map::coalesced(16, BLOCK_COLS, 1, 1);
}

/// A value for each column of the sums, as a column, with neighbours in neighbouring lanes.
struct PerColumn<S>(PhantomData<S>);

impl<S: Staging> Distribution for PerColumn<S> {
    const MAP: Map = Map::ONE.then(Owner::Lane, Axis::Row, 32).then(Owner::Reg, Axis::Row, S::ROWS[1] / 32);
}

/// Turns sums of f64 into the rows of C at `spot`.
#[inline]
pub(in crate::gemm) fn write_doubles<S: Staging>(
    output: &mut FusedInto<'_, f64>,
    spot: Spot,
    sums: &Tile<f64, Sums<S>>,
) {
    let sums = sums.transposed();
    rolled(S::ROWS[1] / BLOCK_COLS, (), |(), number| {
        let mut columns = Tile::<f64, Columns<S>>::zero();
        sums.with_band::<Transposed<Columns<S>>>(number, |band| columns = band.transposed().broadcast());
        output.write(Spot { at: [spot.at[0], spot.at[1] + pinned(number * BLOCK_COLS)], ..spot }, &columns);
    });
}

/// What a wave does with the sums of tile after tile.
pub(in crate::gemm) struct Ending<'a, T, S: Staging, const ANY_HALF: bool> {
    output: FusedInto<'a, T, ANY_HALF>,
    c: TensorMut<'a>,
    work: Work<'a>,
    outbox: Outbox<S>,
    /// The last tile's rounded sums while they leave. Its registers then take this tile's old C if the wave `receives`
    /// that, and else its [`Vectors`].
    parcel: Parcel<Sums<S>>,
    delivery: Delivery,
    /// Whether this tile's vectors are still to be loaded.
    lacks_vectors: bool,
    sends: bool,
    receives: bool,
}

impl<'a, T: Element, S: Staging, const ANY_HALF: bool> Ending<'a, T, S, ANY_HALF> {
    /// `c` is that of `output`, or none.
    ///
    /// # Safety
    /// If it `may_receive`, the wave's barrier is used for nothing else.
    #[inline]
    pub unsafe fn new(
        consumer: &Consumer<S>,
        outbox: Outbox<S>,
        output: FusedInto<'a, T, ANY_HALF>,
        c: TensorMut<'a>,
        work: Work<'a>,
        may_receive: bool,
    ) -> Self {
        let sends = !c.is_none() & FusedInto::<T, ANY_HALF>::is_narrow(&output.0.c.as_batch());
        let receives = may_receive & sends & (output.0.beta != 0.0) & !output.0.has_terms();
        // SAFETY: the caller's contract.
        let (parcel, delivery) = (Parcel::empty(), unsafe { Delivery::new(consumer) });
        Self { output, c, work, outbox, parcel, delivery, lacks_vectors: false, sends, receives }
    }

    /// Comes before the products of each tile.
    #[inline]
    pub fn begin(&mut self, is_partial: bool) {
        self.lacks_vectors = self.output.0.has_terms() & !is_partial;
        if self.receives & !is_partial {
            self.delivery.order::<Sums<S>>();
        }
    }

    /// Whether a tile takes long enough to finish that warpgroups should take turns at it.
    #[inline]
    pub fn is_long(&self) -> bool {
        // The shuffle keeps this from taking a register all through the loop.
        uniform(self.output.0.activation) > Activation::Relu as u32
    }

    /// What a step hides. If the wave `keeps_parcel`, a box of that leaves, and after the last come the loads of the old
    /// C or of the vectors. The last step does all that is left.
    #[inline]
    pub fn meanwhile(&mut self, spot: Spot, keeps_parcel: bool, is_last: bool) {
        let is_free = is_last | keeps_parcel & self.parcel.is_sent();
        if keeps_parcel {
            self.outbox.send(&mut self.parcel, &mut self.c, if is_last { u32::MAX } else { 1 });
        }
        if is_free & self.lacks_vectors {
            // What depends on a shuffle stays here. `ptxas` would keep every address in registers all through the loop.
            let spot = Spot { matrix: uniform(spot.matrix), at: spot.at.map(uniform) };
            (self.parcel, self.lacks_vectors) = (Vectors::<S>::load(&self.output.0, spot), false);
        } else if is_free & keeps_parcel {
            let (delivery, at) = ((&mut self.delivery, &mut self.parcel), (spot.matrix, spot.at));
            self.outbox.receive(delivery, &self.c, at, is_last);
        } else if is_free {
            // Or the last tile's would keep its registers through these products.
            self.parcel = Parcel::empty();
        }
    }

    /// Turns `sums` into the rows of C at `spot`, or keeps them there in the partial sums. They may leave during the
    /// next tile, unless they must go `at_once`.
    ///
    /// # Safety
    /// Once some have gone at once, all later ones do.
    #[inline]
    pub unsafe fn finish(&mut self, spot: Spot, is_partial: bool, mut sums: Tile<f32, Sums<S>>, at_once: bool) {
        let is_integer = const { has_integers::<S>() } && self.output.0.c.is(DType::I32);
        if !is_partial {
            self.apply(spot, &mut sums, is_integer);
        }
        let is_bf16 = FusedInto::<T, ANY_HALF>::is_bf16(&self.output.0.c.as_batch());
        if self.sends & !is_partial {
            self.parcel = match is_bf16 {
                true => Parcel::new::<bf16>(&sums, &self.c, spot.matrix, spot.at),
                false => Parcel::new::<f16>(&sums, &self.c, spot.matrix, spot.at),
            };
            if at_once {
                // SAFETY: the caller's contract.
                unsafe { self.outbox.send_whole(&mut self.parcel, &mut self.c) };
            }
            return;
        }
        let is_wide = is_partial | is_integer | self.output.0.c.is(DType::F32);
        let mut c = if is_partial { self.work.partials.reborrow().into() } else { self.output.0.c.reborrow() };
        let Spot { matrix, at } = spot;
        assert!(is_wide | FusedInto::<T, ANY_HALF>::is_narrow(&c.as_batch()));
        if !(is_wide && c.reborrow().bits::<u32>().matrix(matrix).window(at).store_runs(&sums.bitcast())) {
            let sums = sums.transposed();
            rolled(S::ROWS[1] / BLOCK_COLS, (), |(), number| {
                let mut columns = Tile::<f32, Columns<S>>::zero();
                sums.with_band::<Transposed<Columns<S>>>(number, |band| columns = band.transposed().broadcast());
                let (block, at) =
                    (self.outbox.exchange::<_, Block>(&columns), [at[0], at[1] + pinned(number * BLOCK_COLS)]);
                match is_wide {
                    true => c.reborrow().bits::<u32>().matrix(matrix).window(at).store(&block.bitcast()),
                    false => c.reborrow().bits().matrix(matrix).window(at).store(&narrow(&block, is_bf16)),
                }
            });
        }
        // Unless the lanes meet first, `ptxas` takes the parcel's state to differ among them, and the whole loop with it.
        sync_wave();
        self.parcel = Parcel::empty();
    }

    /// Turns `sums` into values of C, before rounding.
    #[inline]
    fn apply(&mut self, spot: Spot, sums: &mut Tile<f32, Sums<S>>, is_integer: bool) {
        let fused = &self.output.0;
        if const { has_integers::<S>() } && !is_integer {
            *sums = sums.bitcast::<i32>().cast();
        }
        if fused.is_plain() {
            return;
        }
        let is_bf16 = FusedInto::<T, ANY_HALF>::is_bf16(&fused.c.as_batch());
        if self.receives {
            fused.formula(sums, &mut Received(&self.parcel, is_bf16));
        } else if !is_integer & fused.has_only_vectors() & (fused.beta == 0.0) {
            fused.formula(sums, &mut Vectors { held: &self.parcel, fused, outbox: &mut self.outbox });
        } else {
            update_columns::<_, Columns<S>>(sums, |col, block| {
                let spot = Spot { at: [spot.at[0], pinned(spot.at[1] + col)], ..spot };
                match is_integer {
                    true => *block = fused.integer_formula(spot, &block.bitcast()).bitcast(),
                    false => fused.formula(block, &mut Loaded(fused, spot, is_bf16)),
                }
            });
        }
        let code = if is_integer { Activation::None as u32 } else { fused.activation };
        if code == Activation::Relu as u32 {
            activate(Activation::Relu as u32, sums);
        } else if code == Activation::Gelu as u32 {
            update_columns::<_, Columns<S>>(sums, |_, block| activate(Activation::Gelu as u32, block));
        } else if code != Activation::None as u32 {
            logistic(code, sums);
        }
    }
}

/// The one term of a formula that has only an old C: in a parcel, of bf16 or else of f16.
struct Received<'a, S>(&'a Parcel<Sums<S>>, bool);

impl<S: Staging> Terms<Sums<S>> for Received<'_, S> {
    #[inline]
    fn combine(&mut self, sums: &mut Tile<f32, Sums<S>>, term: Term, op: impl Fn(f32, f32) -> f32) {
        match term {
            Term::OldC if self.1 => *sums = sums.zip(&self.0.bits(), |sum, old| op(sum, bf16::from_bits(old).cast())),
            Term::OldC => *sums = sums.zip(&self.0.bits(), |sum, old| op(sum, f16::from_bits(old).cast())),
            _ => {}
        }
    }
}

/// The scales and the bias of a wave's rows of C, if each has one value for a row or for a column.
struct Vectors<'a, S: Staging> {
    held: &'a Parcel<Sums<S>>,
    fused: &'a Fused<'a>,
    outbox: &'a mut Outbox<S>,
}

impl<S: Staging> Vectors<'_, S> {
    /// The first register of each.
    const SCALES: [u32; 2] = [0, 2];
    const BIAS: u32 = 4 + S::ROWS[1] / 32;

    /// Starts loading them, so that the products hide the latency.
    #[inline]
    fn load(Fused { scales: [a, b], bias, .. }: &Fused<'_>, spot: Spot) -> Parcel<Sums<S>> {
        let mut held = Parcel::empty();
        if a.count() > 0 {
            held.hold(Self::SCALES[0], &by_row::<_, S>(*a, spot).bitcast());
        }
        if b.count() > 0 && b.geometry().col_stride == 0 {
            held.hold(Self::SCALES[1], &by_row::<_, S>(*b, spot).bitcast());
        } else if b.count() > 0 {
            held.hold(Self::SCALES[1], &by_column::<_, S>(*b, spot).bitcast());
        }
        if bias.count() > 0 {
            match bias.geometry().col_stride {
                0 => held.hold(Self::BIAS, &Unconverted::<Rows<Sums<S>>>::load(*bias, false, spot).0),
                _ => held.hold(Self::BIAS, &Unconverted::<PerColumn<S>>::load(*bias, true, spot).0),
            }
        }
        sync_wave();
        held
    }

    /// Goes block by block, so that few registers hold the values.
    #[inline]
    fn across(&mut self, sums: &mut Tile<f32, Sums<S>>, values: Tile<f32, PerColumn<S>>, op: impl Fn(f32, f32) -> f32) {
        self.outbox.share::<_, Rows<Transposed<Sums<S>>>, _>(&values, |values| {
            unroll(S::ROWS[1] / BLOCK_COLS, |block| {
                let values = values.load::<Rows<Transposed<Columns<S>>>>([block * BLOCK_COLS, 0]);
                let (values, regs): (Tile<f32, Columns<S>>, _) = (values.transposed().broadcast(), BLOCK_COLS / 2);
                unroll(regs, |reg| sums.set(block * regs + reg, op(sums.get(block * regs + reg), values.get(reg))));
            })
        })
    }
}

impl<S: Staging> Terms<Sums<S>> for Vectors<'_, S> {
    #[inline]
    fn combine(&mut self, sums: &mut Tile<f32, Sums<S>>, term: Term, op: impl Fn(f32, f32) -> f32) {
        let (Fused { scales: [_, b], bias, .. }, held) = (self.fused, self.held);
        let by_row = |values: Tile<f32, Rows<Sums<S>>>| sums.zip(&values.broadcast(), &op);
        match term {
            Term::Scale(1) if b.geometry().col_stride != 0 => {
                self.across(sums, held.held(Self::SCALES[1]).bitcast(), op)
            }
            Term::Scale(side) => *sums = by_row(held.held(Self::SCALES[side]).bitcast()),
            Term::Bias if bias.geometry().col_stride != 0 => {
                self.across(sums, Unconverted(held.held(Self::BIAS)).values(bias), op)
            }
            Term::Bias => *sums = by_row(Unconverted(held.held(Self::BIAS)).values(bias)),
            // Such a formula does not come here.
            Term::OldC => {}
        }
    }
}

#[inline]
fn by_row<T: Element, S: Staging>(values: Batch<'_, T>, spot: Spot) -> Tile<T, Rows<Sums<S>>> {
    values.matrix(spot.matrix).window(spot.at).load()
}

#[inline]
fn by_column<T: Element, S: Staging>(values: Batch<'_, T>, spot: Spot) -> Tile<T, PerColumn<S>> {
    values.matrix(spot.matrix).transposed().window([spot.at[1], spot.at[0]]).load()
}
