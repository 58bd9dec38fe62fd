//! The thread that fills a ring's stages.

use super::ring::Turn;
use super::{Grouping, LINE_BYTES, Label, Ring, Staging, Strands, Tensor};
use crate::arch::{
    hopper as ptx,
    loops::{rolled, unroll},
};

/// The thread that fills a [`Ring`]. Dropping it waits for the other workgroups that still signal to this one.
pub struct Producer<S: Staging> {
    ring: Ring<S>,
    turn: Turn,
    grouping: Grouping,
    /// Whether it is a second one, which loads the scales and does nothing else.
    has_scales: bool,
}

/// What one workgroup loads of one operand.
#[derive(Clone, Copy)]
struct Share<'a> {
    tensor: &'a Tensor<'a>,
    matrix: u32,
    /// The line, and the place along it, of its first box in step 0; and where that lands in stage 0.
    at: [u32; 2],
    address: u32,
    /// As `load_box` takes them.
    ranks: u32,
}

impl<S: Staging> Producer<S> {
    #[inline]
    pub(super) fn new(ring: Ring<S>, grouping: Grouping, has_scales: bool) -> Self {
        Self { ring, turn: Turn::FIRST, grouping, has_scales }
    }

    /// What this workgroup loads of one operand, from `row` of a matrix.
    #[inline]
    fn share<'a>(&self, side: usize, tensor: &'a Tensor<'a>, matrix: u32, row: u32) -> Share<'a> {
        let first = self.grouping.place[1 - side] * tensor.shape[0];
        let ranks = if self.grouping.sharers(side) > 1 { self.grouping.mask(side) } else { 0 };
        let (matrix, row) = if is_packed::<S>(side) { (row / S::ROWS[0], 0) } else { (matrix, row) };
        let at = if S::K_CONTIGUOUS[side] { [row + first, 0] } else { [first, row] };
        Share { tensor, matrix, at, address: self.ring.address(0, side) + first * LINE_BYTES, ranks }
    }

    /// Calls `copy` for each box of a `share`, with its position and its offset in the stage.
    #[inline]
    fn boxes(side: usize, Share { at: [line, along], .. }: Share<'_>, step: u32, mut copy: impl FnMut([u32; 2], u32)) {
        let (lines, k) = (Ring::<S>::panel_lines(side), step * Ring::<S>::DEPTH);
        if is_packed::<S>(side) {
            return copy([line + step * S::PACKED_LINES, 0], 0);
        }
        let mut copy_panel = |panel: u32| {
            let at = if S::K_CONTIGUOUS[side] {
                [line, k + panel * Ring::<S>::DEPTH / S::DEEP]
            } else {
                [line + k, along + panel * lines]
            };
            copy(at, panel * lines * LINE_BYTES)
        };
        match S::DEEP * S::ROWS[side] / lines {
            panels @ ..=4 => unroll(panels, copy_panel),
            // Unrolled, the place of each would keep a register.
            panels => rolled(panels, (), |(), panel| copy_panel(panel)),
        }
    }

    /// Starts bringing into L2 what [`fill`](Self::fill) would load of one operand. It is harmless at any time.
    #[inline]
    pub fn prefetch(&self, side: usize, tensor: &Tensor<'_>, matrix: u32, row: u32, step: u32) {
        if !self.has_scales {
            Self::boxes(side, self.share(side, tensor, matrix, row), step, |at, _| tensor.prefetch(matrix, at));
        }
    }

    /// Waits for the next stage to be free, and starts loading step `step` along K of each operand, from these `rows`.
    ///
    /// # Panics
    /// Unless a tensor's box is one panel (all its rows, or a stage's depth in lines if K is not contiguous) over the workgroups that
    /// share it, in lines of [`LINE_BYTES`]. If K is contiguous it may have fewer rows, which is
    /// faster than having the engine write zeros; the sums of the other rows then mean nothing.
    #[inline]
    pub fn fill(&mut self, tensors: &[Tensor<'_>; 2], matrix: u32, rows: [u32; 2], step: u32) {
        self.filler(tensors, matrix, rows).fill(step)
    }

    /// Waits for the next stage to be free, and leaves `label` for the consumers to find when it is full.
    #[inline]
    pub(crate) fn label(&mut self, label: Label) {
        if self.has_scales {
            return;
        }
        let Turn { stage, parity } = self.turn;
        // SAFETY: `open` made the barrier, and every reader has then left the stage.
        unsafe {
            ptx::wait_for_phase(self.ring.barrier(S::STAGES + stage), parity ^ 1);
            self.ring.label(stage).write(label);
        }
    }

    /// [`fill`](Self::fill) for any step, with all else worked out once: one thread's time limits small stages.
    #[inline]
    pub(crate) fn filler<'a>(&'a mut self, tensors: &'a [Tensor<'_>; 2], matrix: u32, rows: [u32; 2]) -> Filler<'a, S> {
        let bytes = |side: usize| {
            let ([lines, line_bytes], sharers) = (tensors[side].shape, self.grouping.sharers(side));
            let (panel, panels) = match is_packed::<S>(side) {
                true => (S::PACKED_LINES, 1),
                false => (Ring::<S>::panel_lines(side), S::DEEP * S::ROWS[side] / Ring::<S>::panel_lines(side)),
            };
            let fits = if S::K_CONTIGUOUS[side] { lines * sharers <= panel } else { lines * sharers == panel };
            (fits & (line_bytes == LINE_BYTES), lines * sharers * panels * LINE_BYTES)
        };
        let ((a_fits, a_bytes), (b_fits, b_bytes)) = (bytes(0), bytes(1));
        assert!(a_fits & b_fits);
        let share = |side: usize| {
            let share @ Share { at, address, .. } = self.share(side, &tensors[side], matrix, rows[side]);
            let ranks = if self.grouping.span == [1, 1] { 0 } else { ptx::pinned(share.ranks) };
            Share { at: [ptx::pinned(at[0]), at[1]], address: ptx::pinned(address), ranks, ..share }
        };
        Filler { bytes: ptx::pinned(a_bytes + b_bytes), shares: [share(0), share(1)], scales: None, producer: self }
    }

    #[inline]
    fn next_free(&mut self) -> u32 {
        let Turn { stage, parity } = self.turn.take(S::STAGES);
        // SAFETY: `open` made it.
        unsafe { ptx::wait_for_phase(self.ring.barrier(S::STAGES + stage), parity ^ 1) };
        stage
    }
}

/// A producer that is ready for any step of the same rows.
pub(crate) struct Filler<'a, S: Staging> {
    producer: &'a mut Producer<S>,
    shares: [Share<'a>; 2],
    scales: Option<Strands<'a>>,
    bytes: u32,
}

impl<'a, S: Staging> Filler<'a, S> {
    /// Has each step bring its scales too, if there are any.
    #[inline]
    pub fn with(self, scales: Option<Strands<'a>>) -> Self {
        Self { bytes: self.bytes + scales.map_or(0, |it| it.bytes::<S>().iter().sum()), scales, ..self }
    }

    #[inline]
    pub fn fill(&mut self, step: u32) {
        let stage = self.producer.next_free();
        let (full, start) = (self.producer.ring.barrier(stage), stage * Ring::<S>::STAGE_BYTES);
        // SAFETY: every reader has left the stage, the boxes fit it, and the consumers wait for them before they end. The
        // phase cannot end before the first producer arrives, so the second's bytes may land earlier.
        unsafe {
            if self.producer.has_scales {
                let to = ptx::address_of(self.producer.ring.scales(stage));
                return self.scales.map_or((), |scales| scales.load::<S>(step, to, full));
            }
            ptx::arrive_expecting(full, self.bytes);
            unroll(2, |side| {
                let share @ Share { tensor, matrix, address, ranks, .. } = self.shares[side as usize];
                Producer::<S>::boxes(side as usize, share, step, |at, offset| {
                    tensor.load(matrix, at, address + start + offset, full, ranks)
                })
            });
        }
    }
}

const fn is_packed<S: Staging>(side: usize) -> bool {
    side == 0 && S::PACKED_LINES > 0
}

impl<S: Staging> Drop for Producer<S> {
    #[inline]
    fn drop(&mut self) {
        if self.grouping.span != [1, 1] {
            rolled(S::STAGES, (), |(), _| _ = self.next_free());
        }
    }
}
