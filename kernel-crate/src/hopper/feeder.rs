//! Waves that fill a ring with chosen rows of B, which the copy engine cannot gather. It still brings A, and rows of B
//! that follow each other, since a row that it writes takes half as much of LDS's time from the tensor cores.

use super::ring::Turn;
use super::{Consumer, LINE_BYTES, Label, Ring, SPANS, Stage, Staging, Sums, Tensor, lane};
use crate::arch::loops::{rolled, unroll};
use crate::arch::{self, WAVE_SIZE, hopper as ptx};
use crate::tile::{Tile, View};

/// The bytes that a thread copies at once.
const PIECE: u32 = 16;
const PIECES: u32 = LINE_BYTES / PIECE;
/// The rows in a box of a [`Stretch`].
const BAND: u32 = 16;
/// The most rows that a thread has pieces of, and scales of.
const MOST_PASSES: [usize; 2] = [16, 2];

/// One thread of such waves. All of them make each call. Dropping it waits for its copies.
pub(crate) struct Feeder<S> {
    ring: Ring<S>,
    turn: Turn,
    wave: u32,
}

/// Where a tile's sets of A start: a matrix, and a row of each tensor. If A is packed, that row is a line.
#[derive(Clone, Copy)]
pub(crate) struct Sets<'a> {
    pub tensors: &'a [Tensor<'a>; 2],
    pub matrix: u32,
    pub rows: [u32; 2],
}

/// The rows of a tensor from its `first`, if a tile's picks are those.
#[derive(Clone, Copy)]
pub(crate) struct Stretch<'a> {
    pub tensor: Tensor<'a>,
    pub first: Option<u32>,
}

/// A thread's share of a tile's rows of B.
pub(crate) struct Picks<'a> {
    /// Its columns are whole, aligned pieces, and its rows are under 2^32 bytes apart.
    from: View<'a, u8>,
    count: u32,
    /// The rows of which it has a piece. They are inside.
    rows: [u32; MOST_PASSES[0]],
    /// Where the scales start of one row of A, and of some of B, or 0 for zeros. The bytes from each step's to the next.
    scales: (u64, [u64; MOST_PASSES[1]]),
    scale_pitches: [u32; 2],
    steps: u32,
}

impl<S: Staging> Feeder<S> {
    const THREADS: u32 = S::FEEDERS * WAVE_SIZE;
    const ROWS_IN_A_PASS: u32 = Self::THREADS / PIECES;
    const PASSES: [u32; 2] = [
        S::ROWS[1] / Self::ROWS_IN_A_PASS,
        if S::SCALED_ROWS.is_some() { S::ROWS[1].div_ceil(Self::THREADS) } else { 0 },
    ];
    /// The lines in a box of A, and the boxes in a set.
    const BOXES: [u32; 2] = match S::PACKED_LINES {
        0 => [Ring::<S>::panel_lines(0), S::ROWS[0] / Ring::<S>::panel_lines(0)],
        lines => [lines, 1],
    };

    #[inline]
    pub(super) fn new(ring: Ring<S>, wave: u32) -> Self {
        const { assert!(S::ROWS[1].is_multiple_of(BAND) && BAND.is_multiple_of(Self::ROWS_IN_A_PASS) && S::K_CONTIGUOUS[1]) };
        Self { ring, turn: Turn::FIRST, wave }
    }

    #[inline]
    fn thread(&self) -> u32 {
        self.wave * WAVE_SIZE + lane()
    }

    /// Has one thread do it.
    #[inline]
    fn once(&self, task: impl FnOnce()) {
        if self.wave == 0 && ptx::elect() {
            task();
        }
        arch::sync_wave();
    }

    /// The tile has `count` rows, of which number `r` is row `row_of(r)` of `from`. Each wave of consumers gets, for
    /// each set, the scale of `scaled_row(wave, set)` of A. A row that is outside becomes any other. The `scales` of A's
    /// rows and of B's have a column for each of the `steps`.
    ///
    /// # Panics
    /// Unless the rows of `from` are contiguous, and start and end on 16 bytes.
    #[inline]
    pub fn pick<'a>(
        &self,
        (from, scales): (View<'a, u8>, [View<'a, f32>; 2]),
        ([count, steps], row_of): ([u32; 2], impl Fn(u32) -> u32),
        scaled_row: impl Fn(u32, u32) -> u32,
    ) -> Picks<'a> {
        let (geometry, thread) = (from.geometry(), self.thread());
        let is_aligned =
            (from.address([0, 0]) | geometry.row_stride | u64::from(geometry.cols)).is_multiple_of(PIECE.into());
        assert!(is_aligned & (geometry.col_stride == 1) & (geometry.row_stride >> 32 == 0) & (geometry.rows > 0));
        let (mut rows, mut scaled) = ([0; MOST_PASSES[0]], [0; MOST_PASSES[1]]);
        unroll(Self::PASSES[0], |pass| {
            rows[pass as usize] = row_of(pass * Self::ROWS_IN_A_PASS + thread / PIECES).min(geometry.rows - 1)
        });
        let start = |table: View<'_, f32>, row: u32| {
            let is_near = table.geometry().col_stride < 1 << 30;
            if (row < table.rows()) & (steps <= table.cols()) & is_near { table.address([row, 0]) } else { 0 }
        };
        unroll(Self::PASSES[1], |pass| scaled[pass as usize] = start(scales[1], row_of(pass * Self::THREADS + thread)));
        let scale_pitches = scales.map(|it| 4 * it.geometry().col_stride as u32);
        let scales = (start(scales[0], scaled_row(thread / S::SETS, thread % S::SETS)), scaled);
        Picks { from, count: count.min(S::ROWS[1]), rows, scales, scale_pitches, steps }
    }

    /// Calls `copy` for each box of a step, with its position and its offset in the stage.
    #[inline]
    fn boxes(sets: Sets<'_>, step: u32, mut copy: impl FnMut(&Tensor<'_>, [u32; 2], u32)) {
        let ([lines, boxes], k) = (Self::BOXES, step * Ring::<S>::DEPTH);
        let mut copy_box = |set: usize, number: u32| {
            let at = match S::K_CONTIGUOUS[0] {
                _ if S::PACKED_LINES > 0 => [sets.rows[set] + step * lines, 0],
                true => [sets.rows[set], k],
                false => [k, sets.rows[set] + number * lines],
            };
            copy(&sets.tensors[set], at, (set as u32 * boxes + number) * lines * LINE_BYTES)
        };
        // Unrolled, the place of each of a set's boxes would keep a register.
        unroll(S::SETS, |set| match boxes {
            1 => copy_box(set as usize, 0),
            _ => rolled(ptx::pinned(boxes), (), |(), number| copy_box(set as usize, number)),
        })
    }

    /// Starts bringing a step of A into L2. It is harmless at any time.
    #[inline]
    pub fn prefetch(&self, sets: Sets<'_>, step: u32) {
        self.once(|| Self::boxes(sets, step, |tensor, at, _| tensor.prefetch(sets.matrix, at)))
    }

    /// Waits for the next stage to be free, and leaves `label` for the consumers to find when it is full.
    #[inline]
    pub fn label(&mut self, label: Label) {
        let Turn { stage, parity } = self.turn;
        // SAFETY: `open` made the barrier, and every reader has then left the stage. The same thread arrives later.
        unsafe {
            ptx::wait_for_phase(self.ring.barrier(S::STAGES + stage), parity ^ 1);
            self.once(|| self.ring.label(stage).write(label));
        }
    }

    /// Hands over the stage that has just been labelled, with nothing in it. No other follows.
    #[inline]
    pub fn close(&mut self) {
        let full = self.ring.barrier(self.turn.take(S::STAGES).stage);
        // SAFETY: `open` made it.
        unsafe {
            self.once(|| ptx::arrive_expecting(full, 0));
            ptx::arrive_after_pieces(full);
        }
    }

    /// Loads each step along K into the next stage, once that is free.
    ///
    /// # Panics
    /// Unless each set's box is a whole panel, and any stretch's is 16 rows.
    #[inline]
    pub fn fill(&mut self, sets: Sets<'_>, picks: &Picks<'_>, stretch: Stretch<'_>) {
        assert!(sets.tensors.iter().all(|it| (it.shape[0] == Self::BOXES[0]) & (it.shape[1] == LINE_BYTES)));
        // Each way has a loop of its own, since the registers do not hold what both need.
        let Some(first) = stretch.first else {
            // SAFETY: it is given a free stage.
            return self.fill_with(sets, picks, 0, |this, step, stage| unsafe { this.load_rows(picks, step, stage) });
        };
        assert!(stretch.tensor.shape[0] == BAND);
        let bands = picks.count.div_ceil(BAND);
        // SAFETY: as above, and the picks fit it.
        self.fill_with(sets, picks, bands, |this, step, stage| unsafe {
            this.load_bands(&stretch.tensor, [first, bands], step, stage)
        })
    }

    /// `load_b` gets each step and its free stage, of which it has the copy engine fill that many `bands`.
    #[inline]
    fn fill_with(&mut self, sets: Sets<'_>, picks: &Picks<'_>, bands: u32, load_b: impl Fn(&Self, u32, u32)) {
        let [lines, boxes] = Self::BOXES;
        rolled(picks.steps, (), |(), step| {
            let Turn { stage, parity } = self.turn.take(S::STAGES);
            let (full, start) = (self.ring.barrier(stage), self.ring.address(stage, 0));
            // SAFETY: every reader has then left the stage, the boxes fit it, and the consumers wait for all that is
            // loaded before they end.
            unsafe {
                ptx::wait_for_phase(self.ring.barrier(S::STAGES + stage), parity ^ 1);
                self.once(|| {
                    ptx::arrive_expecting(full, (S::SETS * boxes * lines + S::DEEP * bands * BAND) * LINE_BYTES);
                    Self::boxes(sets, step, |tensor, at, offset| tensor.load(sets.matrix, at, start + offset, full, 0));
                });
                load_b(self, step, stage);
                if const { S::SCALED_ROWS.is_some() } {
                    self.load_scales(picks, step, stage);
                }
                ptx::arrive_after_pieces(full);
            }
        })
    }

    /// The last wave does it, since the first brings A.
    ///
    /// # Safety
    /// The stage is free, and has room for the `bands`, which are the tensor's boxes.
    #[inline]
    unsafe fn load_bands(&self, tensor: &Tensor<'_>, [first, bands]: [u32; 2], step: u32, stage: u32) {
        let (to, full) = (self.ring.address(stage, 1), self.ring.barrier(stage));
        if self.wave == S::FEEDERS - 1 && ptx::elect() {
            rolled(bands, (), |(), band| {
                let line = BAND * band;
                unroll(S::DEEP, |panel| {
                    let at = [first + line, (step * S::DEEP + panel) * (Ring::<S>::DEPTH / S::DEEP)];
                    // SAFETY: the caller's contract.
                    unsafe { tensor.load(0, at, to + (panel * S::ROWS[1] + line) * LINE_BYTES, full, 0) }
                })
            });
        }
        arch::sync_wave();
    }

    /// # Safety
    /// The stage is free.
    #[inline]
    unsafe fn load_rows(&self, Picks { from, count, rows, .. }: &Picks<'_>, step: u32, stage: u32) {
        let (line, piece) = (self.thread() / PIECES, self.thread() % PIECES);
        // Hidden, it stays a factor of 32 bits.
        let (to, pitch) =
            (self.ring.address(stage, 1) + line * LINE_BYTES, ptx::pinned(from.geometry().row_stride as u32));
        unroll(S::DEEP, |panel| {
            let byte = (step * S::DEEP + panel) * LINE_BYTES + piece * PIECE;
            unroll(Self::PASSES[0], |pass| {
                let (first, skipped) = (pass * Self::ROWS_IN_A_PASS, u64::from(rows[pass as usize]) * u64::from(pitch));
                let to = to + (panel * S::ROWS[1] + first) * LINE_BYTES + (piece ^ ((first + line) % 8)) * PIECE;
                let (wanted, start) = ((first as i32) < *count as i32 - line as i32, from.address([0, byte]));
                // SAFETY: the piece fits the stage, and is inside the view if it is present.
                unsafe { ptx::load_piece::<PIECE>(wanted, start + skipped, byte < from.cols(), to) }
            })
        })
    }

    /// # Safety
    /// The stage is free, and the step is one of the picks'.
    #[inline]
    unsafe fn load_scales(&self, picks: &Picks<'_>, step: u32, stage: u32) {
        let (thread, to) = (self.thread(), ptx::address_of(self.ring.scales(stage)));
        let load = |wanted: bool, (start, side): (u64, usize), index: u32| {
            let from = start + u64::from(step) * u64::from(picks.scale_pitches[side]);
            // SAFETY: the stage has the place of each that is wanted, and `pick` has seen that the row has this step.
            unsafe { ptx::load_piece::<4>(wanted, from, start != 0, to + 4 * index) }
        };
        load(thread < S::SETS * Ring::<S>::CONSUMER_WAVES, (picks.scales.0, 0), thread);
        unroll(Self::PASSES[1], |pass| {
            let row = pass * Self::THREADS + thread;
            load(row < picks.count, (picks.scales.1[pass as usize], 1), S::SETS * SPANS + row)
        })
    }
}

impl<S> Drop for Feeder<S> {
    #[inline]
    fn drop(&mut self) {
        ptx::wait_for_pieces();
    }
}

impl<S: Staging> Consumer<S> {
    /// The scale that feeders have brought for this wave's rows of a set.
    #[inline]
    pub(crate) fn scale_of_set(&self, stage: &Stage<S>, set: u32) -> f32 {
        assert!(S::SCALED_ROWS.is_some() && set < S::SETS);
        // SAFETY: a stage's scales start with those.
        unsafe { arch::lds(self.ring.scales(stage.number) + 4 * (S::SETS * self.wave + set)).cast::<f32>().read() }
    }

    /// Those that they have brought for the columns of its sums.
    #[inline]
    pub(crate) fn scales_of_picks(&self, stage: &Stage<S>) -> Tile<f32, Sums<S>> {
        assert!(S::SCALED_ROWS.is_some());
        let start = self.ring.scales(stage.number) + 4 * S::SETS * SPANS + lane() % 4 * 8;
        // SAFETY: each row of B has one, and a lane has two neighbours in each 8.
        let pair = |number: u32| unsafe { arch::lds(start + 32 * number).cast::<u64>().read() };
        Tile::from_regs(|reg| f32::from_bits((pair(reg / 4) >> (reg % 2 * 32)) as u32))
    }
}
