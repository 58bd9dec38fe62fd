//! What a wave does with the transposed sums of its columns of a tile.

use super::{BAND_ROWS, alternates, column};
use crate::arch::hopper::{round_pair, store_line};
use crate::arch::{loops::unroll, math::fma, uniform};
use crate::gemm::Activation;
use crate::gemm::epilogue::activation::activate;
use crate::gemm::grouped::ending::in_halves;
use crate::gemm::grouped::{Gate, Job};
use crate::hopper::{Outbox, Staging, Sums, fragment, lane, update_columns};
use crate::layout::{Distribution, Map};
use crate::tile::{AnyBatch, Batch, Geometry, Tile};
use crate::{DType, Element, bf16, f16};
use core::marker::PhantomData;

/// The sums of a band of rows. The map depends on `S`, or a build for a chip with waves of 64 would check it.
struct Band<S>(PhantomData<S>);

impl<S: Staging> Distribution for Band<S> {
    const MAP: Map = fragment(crate::layout::gcd(S::ROWS[1], BAND_ROWS));
}

pub(super) struct Output<'a> {
    /// C, whose rows are whole, aligned vectors.
    address: u64,
    geometry: Geometry,
    is_bf16: bool,
    /// A column for each group, unless there are none.
    factors: Option<AnyBatch<'a>>,
    bias: Batch<'a, u16>,
    gate: Gate,
}

/// The place of a lane's eight columns in its row of the first band, and the rows that there are from that one.
#[derive(Clone, Copy)]
struct Lines(u64, u32);

/// Calls `write` with the number of each band that has some of the `rows`.
#[inline]
fn for_each_band<S: Staging>(rows: u32, mut write: impl FnMut(u32)) {
    unroll(S::ROWS[1] / BAND_ROWS, |number| {
        if number * BAND_ROWS < rows {
            write(number)
        }
    })
}

impl<'a> Output<'a> {
    /// # Panics
    /// Unless C is as a Hopper job has it.
    #[inline]
    pub fn new(job: &mut Job<'a>, has_factors: bool) -> Self {
        let (c, is_bf16) = (job.c.as_batch(), job.c.is(DType::Bf16));
        let (address, geometry @ Geometry { cols, row_stride, col_stride, .. }) =
            (c.start_and_stride().0, c.geometry());
        let has_vectors = (col_stride == 1) & (address | (u64::from(cols) | row_stride) << 1).is_multiple_of(16);
        assert!(has_vectors & (is_bf16 | c.is(DType::F16)) & (c.count() > 0));
        Self {
            address,
            geometry,
            is_bf16,
            factors: has_factors.then_some(job.scales_of_b),
            bias: job.bias,
            gate: job.gate,
        }
    }

    /// The tile is of a group, has some `rows` from its `first`, and starts at `col` of B. The wave has each set's rows
    /// from `own` on.
    #[inline]
    pub fn write<S: Staging>(
        &mut self,
        outbox: &mut Outbox<S>,
        (group, [first, rows], [col, own]): (u32, [u32; 2], [u32; 2]),
        mut sums: [Tile<f32, Sums<S>>; 2],
    ) {
        // What depends on a shuffle stays here. `ptxas` would keep every address in registers through the products.
        let own = uniform(own);
        if self.factors.is_some() | (self.bias.count() > 0) {
            unroll(S::SETS, |set| {
                let at = |half: u32| column::<S>(&self.gate, col, set, own + 8 * half + lane() / 4);
                let (terms, sums) = ([0, 1].map(|half| self.terms(group, at(half))), &mut sums[set as usize]);
                let term = |reg: u32| terms[reg as usize / 2 % 2];
                *sums = Tile::from_regs(|reg| fma(sums.get(reg), term(reg).0, term(reg).1));
            });
        }
        if !self.gate.is_there & (self.gate.activation != Activation::None as u32) {
            unroll(S::SETS, |set| {
                update_columns::<_, Band<S>>(&mut sums[set as usize], |_, band| activate(self.gate.activation, band))
            });
        }
        let rows = rows.min(self.geometry.rows.saturating_sub(first));
        // Each row has some `lanes`, of which the first few are `used`.
        let lines = |col: u32, [used, lanes]: [u32; 2]| {
            let (row, part) = (lane() / lanes, lane() % lanes);
            let is_inside = (part < used) & (col + 8 * part < self.geometry.cols);
            let offset = 2 * self.geometry.index([first + row, col + 8 * part]) as u64;
            Lines(self.address.wrapping_add(offset), if is_inside { rows.saturating_sub(row) } else { 0 })
        };
        let band =
            |set: u32, number: u32| Tile::<_, Band<S>>::from_regs(|reg| sums[set as usize].get(8 * number + reg));
        if self.gate.is_there {
            let lines = lines(col / 2 + own * S::SETS / 2, [S::SETS, 2]);
            return for_each_band::<S>(rows, |number| {
                // A set alone has the gates in a lane's upper row, and so gives half a line.
                let half = |which: u32| Tile::from_regs(|reg| band(0, number).get(reg & !2 | which << 1));
                let [gates, ups] = [0, 1].map(|which| if S::SETS == 2 { band(which, number) } else { half(which) });
                let line = outbox.turn(number % 2, self.rounded(self.gate.apply(gates, ups)));
                self.store(lines, number * BAND_ROWS, line);
            });
        }
        let blocks = |number: u32| [0, S::SETS - 1].map(|set| self.rounded(band(set, number)));
        if const { alternates::<S>() } {
            let (lines, mut turn) = (lines(col + 2 * own, [4, 4]), outbox.alternating_turner());
            return for_each_band::<S>(rows, |number| {
                let turned = turn(blocks(number));
                unroll(2, |half| self.store(lines, number * BAND_ROWS + 8 * half, turned[half as usize]))
            });
        }
        let lines = [0, 1].map(|set| lines(col + set * S::ROWS[0] + own, [2, 2]));
        for_each_band::<S>(rows, |number| {
            let blocks = blocks(number);
            unroll(S::SETS, |set| {
                let line = outbox.turn((S::SETS * number + set) % 2, blocks[set as usize]);
                self.store(lines[set as usize], number * BAND_ROWS, line)
            })
        })
    }

    /// The factor and the bias of a column of a group's B. Without them they are 1 and -0, which change no sum.
    #[inline]
    fn terms(&self, group: u32, col: u32) -> (f32, f32) {
        let (bias, factors) = (self.bias.matrix(group), self.factors.map(|it| it.bits().matrix(group)));
        let bits = bias.get([0, if self.gate.bias_in_halves { in_halves(col, bias.cols()) } else { col }]);
        let widened = |bits| if self.is_bf16 { bf16::from_bits(bits).cast() } else { f16::from_bits(bits).cast() };
        (factors.and_then(|it| it.get([col, 0])).unwrap_or(1.0), bits.map_or(-0.0, widened))
    }

    /// In pairs of C's elements.
    #[inline]
    fn rounded<S: Staging>(&self, values: Tile<f32, Band<S>>) -> [u32; 4] {
        // 16-bit rows by 16-bit weights give their own type.
        let is_bf16 =
            if size_of::<S::B>() == 2 && S::PACKED_LINES == 0 { S::B::DTYPE.is(DType::Bf16) } else { self.is_bf16 };
        let pair = |word: u32| {
            let [one, other] = [0, 1].map(|i| values.get(2 * word + i));
            if is_bf16 { round_pair::<bf16>(one, other) } else { round_pair::<f16>(one, other) }
        };
        [pair(0), pair(1), pair(2), pair(3)]
    }

    /// Stores a lane's eight columns, `down` rows from its first place.
    #[inline]
    fn store(&self, Lines(address, rows): Lines, down: u32, line: [u32; 4]) {
        // SAFETY: the line is then inside C, which the job has lent, and `new` has seen that it is aligned.
        unsafe { store_line(down < rows, address.wrapping_add(2 * self.geometry.index([down, 0]) as u64), line) }
    }
}
