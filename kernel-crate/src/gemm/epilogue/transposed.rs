//! The route on which a wave finishes 16 columns of a small tile, whose transpose Hopper multiplied.
//!
//! Such a launch is short, and all that follows its last product adds to its time. So the addresses are worked out and
//! the terms are loaded before the first.

use super::activation::activate;
use super::fused::{Term, Terms, Unconverted};
use super::{Fused, FusedInto, Output, Spot};
use crate::arch::hopper::round_pair;
use crate::arch::loops::{rolled, unroll};
use crate::arch::uniform;
use crate::hopper::{Outbox, Staging, Sums, fragment, has_integers, lane, pinned};
use crate::layout::{Distribution, Map, Rows, Transposed, gcd};
use crate::tile::{BatchMut, Geometry, Tile};
use crate::{DType, Element, bf16, f16};
use core::marker::PhantomData;

/// A band of a tile with these `rows`, in f32.
pub(in crate::gemm) const fn band_bytes(rows: u32) -> u32 {
    gcd(rows, 32) * 16 * 4
}

const fn band_rows<S: Staging>() -> u32 {
    band_bytes(S::ROWS[1]) / (16 * 4)
}

/// The rows of C that are finished at once, by a wave's 16 columns, as they were multiplied.
pub(in crate::gemm) struct Band<S>(PhantomData<S>);

impl<S: Staging> Distribution for Band<S> {
    const MAP: Map = fragment(band_rows::<S>()).transposed();
}

/// The same, with eight neighbours of a row in each lane.
struct Block<S>(PhantomData<S>);

impl<S: Staging> Distribution for Block<S> {
    const MAP: Map = Map::coalesced(band_rows::<S>(), 16, 8, 1);
}

type Columns<S> = Rows<Transposed<Band<S>>>;

/// What a wave does with the sums of tile after tile.
pub(in crate::gemm) struct Ending<'a, T, S: Staging, const ANY_HALF: bool> {
    output: FusedInto<'a, T, ANY_HALF>,
    outbox: Outbox<S>,
    spot: Spot,
    /// Whether C has 16 bits, and the formula has only the terms below.
    is_quick: bool,
    /// Whether, besides, its only term is the bias, and C's rows are whole vectors.
    is_bare: bool,
    /// C's rows, of which `output` has those up to the tile's end.
    rows: u32,
    lines: Lines,
    /// Those of the first band.
    row_scales: Tile<f32, Rows<Band<S>>>,
    column_scales: Tile<f32, Columns<S>>,
    bias: Unconverted<Columns<S>>,
}

impl<'a, T: Element, S: Staging, const ANY_HALF: bool> Ending<'a, T, S, ANY_HALF> {
    #[inline]
    pub fn new(outbox: Outbox<S>, output: FusedInto<'a, T, ANY_HALF>) -> Self {
        let fused @ Fused { c, bias, beta, .. } = &output.0;
        let is_by_column = (bias.count() == 0) | (bias.geometry().row_stride == 0);
        let is_narrow = FusedInto::<T, ANY_HALF>::is_narrow(&c.as_batch());
        let is_quick = is_narrow & fused.has_only_vectors() & is_by_column & (*beta == 0.0);
        let (Geometry { rows, cols, row_stride, col_stride, .. }, (start, stride)) =
            (c.geometry(), c.as_batch().start_and_stride());
        let has_vectors = (col_stride == 1) & (start | (u64::from(cols) | row_stride | stride) << 1).is_multiple_of(16);
        let is_unscaled = (fused.scales[0].count() | fused.scales[1].count() == 0) & (fused.alpha == 1.0);
        Self {
            is_quick: pinned(is_quick.into()) != 0,
            is_bare: pinned((is_quick & has_vectors & is_unscaled & (fused.activation == 0)).into()) != 0,
            rows,
            output,
            outbox,
            spot: Spot { matrix: 0, at: [0; 2] },
            lines: Lines::NONE,
            row_scales: Tile::zero(),
            column_scales: Tile::zero(),
            bias: Unconverted::zero(),
        }
    }

    /// Comes before the products of the wave's columns that start at `spot` and have that many `rows`. It touches no
    /// memory, and gives the bands that are inside C.
    #[inline]
    pub fn begin(&mut self, spot: Spot, rows: u32) -> u32 {
        let end = self.rows.min(spot.at[0].saturating_add(rows));
        self.spot = spot;
        // SAFETY: C has those rows.
        unsafe { self.output.0.c.set_rows(end) };
        if self.is_quick {
            self.lines = Lines::new(self.output.0.c.reborrow().bits(), spot);
        }
        end.saturating_sub(spot.at[0]).div_ceil(const { band_rows::<S>() })
    }

    /// Starts loading the scales and the bias.
    #[inline]
    pub fn load_terms(&mut self) {
        let (Fused { scales: [a, b], bias, .. }, Spot { matrix, at }) = (&self.output.0, self.spot);
        if self.is_quick & self.output.0.has_terms() {
            self.row_scales = a.matrix(matrix).window(at).load();
            self.column_scales = b.matrix(matrix).transposed().window([at[1], at[0]]).load();
            self.bias = Unconverted::load(*bias, true, self.spot);
        }
    }

    /// Finishes the first `count` bands of `sums` without a loop, if C is bare, and says whether it did.
    #[inline]
    pub fn write_all(&mut self, count: u32, sums: &Tile<f32, Transposed<Sums<S>>>) -> bool {
        if self.is_bare {
            let (bias, regs) = (self.bare_bias(), const { band_rows::<S>() / 2 });
            unroll(const { S::ROWS[1] / band_rows::<S>() }, |number| {
                // Most bands are always there, and overlap best with no branch between them.
                if (number + 1) * const { band_rows::<S>() } + 48 <= S::ROWS[1] || number < count {
                    self.write_bare((number, Tile::from_regs(|reg| sums.get(number * regs + reg))), &bias);
                }
            });
        }
        self.is_bare
    }

    /// Finishes `count` bands, each of which comes with its number.
    #[inline]
    pub fn write(&mut self, count: u32, band: impl Fn(u32) -> (u32, Tile<f32, Band<S>>)) {
        // In one loop, `ptxas` would hoist the long way's arithmetic into the path of the quick one.
        if self.is_bare {
            let bias = self.bare_bias();
            rolled(count, (), |(), turn| self.write_bare(band(turn), &bias))
        } else if self.is_quick {
            rolled(count, (), |(), turn| self.write_quickly(band(turn)))
        } else {
            rolled(count, (), |(), turn| self.write_any(band(turn)))
        }
    }

    /// Without one it is -0, which changes no sum.
    #[inline]
    fn bare_bias(&self) -> Tile<f32, Band<S>> {
        let bias = &self.output.0.bias;
        self.bias.values(bias).map(|it| if bias.count() > 0 { it } else { -0.0 }).transposed().broadcast()
    }

    #[inline]
    fn write_bare(&mut self, (number, sums): (u32, Tile<f32, Band<S>>), bias: &Tile<f32, Band<S>>) {
        self.store::<true>(number, &(Self::as_floats(sums) + *bias));
    }

    #[inline]
    fn as_floats(sums: Tile<f32, Band<S>>) -> Tile<f32, Band<S>> {
        if const { has_integers::<S>() } { sums.bitcast::<i32>().cast() } else { sums }
    }

    #[inline]
    fn spot_of(&self, number: u32) -> Spot {
        Spot { at: [self.spot.at[0] + number * const { band_rows::<S>() }, self.spot.at[1]], ..self.spot }
    }

    #[inline]
    fn write_quickly(&mut self, (number, sums): (u32, Tile<f32, Band<S>>)) {
        let (spot, fused, mut values) = (self.spot_of(number), &self.output.0, Self::as_floats(sums));
        if !fused.is_plain() {
            let rows = match number {
                0 => self.row_scales,
                _ => fused.scales[0].matrix(spot.matrix).window(spot.at).load(),
            };
            fused.formula(
                &mut values,
                &mut Preloaded { rows, columns: self.column_scales, bias: self.bias.values(&fused.bias) },
            );
            activate(fused.activation, &mut values);
        }
        self.store::<false>(number, &values);
    }

    #[inline]
    fn store<const IN_VECTORS: bool>(&mut self, number: u32, values: &Tile<f32, Band<S>>) {
        let (first, c) = (number * const { band_rows::<S>() }, self.output.0.c.as_batch());
        let is_bf16 = FusedInto::<T, ANY_HALF>::is_bf16(&c);
        unroll(const { band_rows::<S>() / 16 }, |block| {
            let pair = |word: u32| {
                let [one, other] = [0, 1].map(|i| values.get(8 * block + 2 * word + i));
                if is_bf16 { round_pair::<bf16>(one, other) } else { round_pair::<f16>(one, other) }
            };
            let line = self.outbox.turn(block, [pair(0), pair(1), pair(2), pair(3)]);
            // SAFETY: the lines are of this C, which is still borrowed, and only a bare one is `IN_VECTORS`.
            unsafe { self.lines.store::<IN_VECTORS>(c.geometry(), first + 16 * block, line) };
        });
    }

    #[inline]
    fn write_any(&mut self, (number, sums): (u32, Tile<f32, Band<S>>)) {
        // What depends on a shuffle stays here. `ptxas` would keep every address in registers through the products.
        let Spot { matrix, at } = self.spot_of(number);
        let (spot, block) =
            (Spot { matrix: uniform(matrix), at: at.map(uniform) }, self.outbox.exchange::<_, Block<S>>(&sums));
        let fused = &mut self.output.0;
        if const { !has_integers::<S>() } {
            self.output.write(spot, &block)
        } else if fused.c.is(DType::I32) {
            let values = fused.integer_formula(spot, &block.bitcast());
            fused.c.reborrow().typed().matrix(spot.matrix).window(spot.at).store(&values)
        } else {
            self.output.write(spot, &block.bitcast::<i32>().cast::<f32>())
        }
    }
}

struct Preloaded<S: Staging> {
    rows: Tile<f32, Rows<Band<S>>>,
    columns: Tile<f32, Columns<S>>,
    bias: Tile<f32, Columns<S>>,
}

impl<S: Staging> Terms<Band<S>> for Preloaded<S> {
    #[inline]
    fn combine(&mut self, values: &mut Tile<f32, Band<S>>, term: Term, op: impl Fn(f32, f32) -> f32) {
        *values = match term {
            Term::Scale(0) => values.zip(&self.rows.broadcast(), op),
            Term::Scale(_) => values.zip(&self.columns.transposed().broadcast(), op),
            Term::Bias => values.zip(&self.bias.transposed().broadcast(), op),
            // Such a formula does not come here.
            Term::OldC => *values,
        }
    }
}

/// A lane's eight columns of a 16-bit matrix, in its row of each block of 16.
struct Lines {
    address: [u32; 2],
    /// What the matrix has of rows from the lane's first, and of its columns.
    rows: u32,
    cols: u32,
}

impl Lines {
    const NONE: Lines = Lines { address: [0; 2], rows: 0, cols: 0 };
    /// In the place of `cols`: all eight, on a 16-byte boundary in every row.
    const VECTOR: u32 = u32::MAX;

    #[inline]
    fn new(c: BatchMut<'_, u16>, Spot { matrix, at }: Spot) -> Lines {
        let (geometry, at) = (c.geometry(), [at[0].saturating_add(lane() / 2), at[1].saturating_add(lane() % 2 * 8)]);
        let address = c.start_of(matrix).wrapping_add(geometry.index(at)) as u64;
        let (rows, cols) = (geometry.rows.saturating_sub(at[0]), geometry.cols.saturating_sub(at[1]));
        let is_vector =
            (cols >= 8) & (geometry.col_stride == 1) & (address | geometry.row_stride << 1).is_multiple_of(16);
        Lines {
            address: [address as u32, (address >> 32) as u32].map(pinned),
            rows: pinned(if (matrix < c.count()) & (cols > 0) { rows } else { 0 }),
            cols: pinned(if is_vector { Self::VECTOR } else { cols.min(8) }),
        }
    }

    /// Stores what is inside of the line that is `row` further down.
    ///
    /// # Safety
    /// The matrix is still writable, and has this geometry. With `IN_VECTORS`, its rows are whole, aligned vectors.
    #[inline]
    unsafe fn store<const IN_VECTORS: bool>(&self, geometry: Geometry, row: u32, words: [u32; 4]) {
        let start = u64::from(self.address[0]) | u64::from(self.address[1]) << 32;
        let at = |col: u32| start.wrapping_add(2 * geometry.index([row, col]) as u64);
        let is_vector = IN_VECTORS | (self.cols == Self::VECTOR);
        // SAFETY: the caller's contract, and the line is inside and aligned.
        unsafe { crate::arch::hopper::store_line(is_vector & (row < self.rows), at(0), words) };
        if !is_vector & (row < self.rows) {
            unroll(8, |col| {
                if col < self.cols {
                    // SAFETY: the caller's contract, and the element is inside.
                    unsafe { (at(col) as *mut u16).write((words[col as usize / 2] >> (16 * (col % 2))) as u16) }
                }
            })
        }
    }
}
