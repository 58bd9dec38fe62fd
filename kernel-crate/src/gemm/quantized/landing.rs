//! MX's scales by way of LDS, for the pipelines that load straight into it.
//!
//! The compiler does not count those loads, so its wait for a scale in a register would drain them all. Here a step's
//! scales travel with the step: the pipeline waits for them, and passes a barrier, before it says that they have arrived.

use super::microscaled::{Both, LINE, LINES, Microscaled};
use crate::Element;
use crate::arch::{self, WAVE_SIZE, loops::unroll};
use crate::gemm::scaling::{Operands, Scaling};
use crate::gemm::{Accumulator, Gemm};
use crate::layout::Distribution;
use crate::tile::{Operand, Shared};
use core::marker::PhantomData;

/// Steps whose scales are in LDS or on their way there.
const SLOTS: u32 = 3;

/// The LDS of the scales. A slot has A's and then B's, each by line of K and by row.
pub struct Slots<G, W>(u32, PhantomData<(G, W)>);

impl<G: Gemm, W: Element> Slots<G, W> {
    const THREADS: u32 = G::TILING.wave_count() * WAVE_SIZE;
    const WORDS: u32 = size_of::<W>() as u32 / 4;
    const LOADS: [u32; 2] = [Self::loads(0), Self::loads(1)];
    const SLOT_BYTES: u32 = (Self::LOADS[0] + Self::LOADS[1]) * Self::THREADS * 4;

    const fn loads(side: usize) -> u32 {
        (G::TILING.tile[side] * Microscaled::<G, W>::DEEP * Self::WORDS).div_ceil(Self::THREADS)
    }

    #[inline]
    const fn start(side: usize) -> u32 {
        side as u32 * Self::LOADS[0] * Self::THREADS * 4
    }
}

// SAFETY: `Landing` touches only its slots, each of which has a word for each thread and load.
unsafe impl<G: Gemm, W: Element> Shared for Slots<G, W> {
    const BYTES: u32 = SLOTS * Self::SLOT_BYTES;

    #[inline]
    unsafe fn at(offset: u32) -> Self {
        Self(offset, PhantomData)
    }

    #[inline]
    fn offset(&self) -> u32 {
        self.0
    }
}

pub(super) struct Landing<'a, G, W>(pub Microscaled<'a, G, W>, pub Slots<G, W>);

impl<G: Gemm, W: Element> Landing<'_, G, W> {
    /// Gives the offset of the step's slot.
    #[inline]
    fn fetch(&self, step: u32, is_first: bool) -> u32 {
        let (Self(scales, slots), deep, words) = (self, Microscaled::<G, W>::DEEP, Slots::<G, W>::WORDS);
        let (slot, waves) = (slots.0 + step % SLOTS * Slots::<G, W>::SLOT_BYTES, G::TILING.wave_count());
        let wave = arch::uniform(arch::thread_id() / WAVE_SIZE) % waves;
        let lines = [if step < scales.item.steps { scales.first_line(step, is_first) } else { u32::MAX }, deep];
        unroll(2, |side| {
            let (side, rows) = (side as usize, G::TILING.tile[side as usize]);
            unroll(Slots::<G, W>::LOADS[side], |load| {
                let word = load * Slots::<G, W>::THREADS + arch::thread_id();
                let (line, row) = (word / words / rows, word / words % rows);
                let row = if line < deep { scales.item.origin[side] + row } else { u32::MAX };
                let to = arch::lds(slot + Slots::<G, W>::start(side) + (load * waves + wave) * WAVE_SIZE * 4);
                // SAFETY: the slot has a word for each lane.
                unsafe { scales.tables[side].load_to_lds([row, line % deep, word % words], lines, is_first, to) }
            })
        });
        slot
    }
}

impl<G: Gemm<A: Operand<Acc = f32>>, W: Element + Into<u64>> Scaling<G> for Landing<'_, G, W> {
    type Fetched = u32;
    type Scales = [Both<u32, G>; LINES];

    const LOADS: u32 = Slots::<G, W>::LOADS[0] + Slots::<G, W>::LOADS[1];
    const DEPTH: u32 = LINE;

    #[inline]
    fn fetch_first(&self) -> u32 {
        self.fetch(0, true)
    }

    #[inline]
    fn fetch_after(&self, step: u32) -> u32 {
        self.fetch(step + 1, false)
    }

    #[inline]
    fn arrived(slot: &u32) -> Self::Scales {
        Microscaled::<G, W>::arrived(&Microscaled::<G, W>::each(|side, row, line| {
            let (size, rows) = (size_of::<W>() as u32, G::TILING.tile[side]);
            let at = arch::lds(slot + Slots::<G, W>::start(side) + (line * rows + row) * size);
            // SAFETY: it is inside the slot, and any bits are scales.
            unsafe { at.cast::<W>().read() }
        }))
    }

    #[inline]
    fn add<DA: Distribution, DB: Distribution>(
        sums: &mut Accumulator<G>,
        part: [u32; 2],
        operands: Operands<'_, G, DA, DB>,
        slice: (&Self::Scales, u32),
    ) {
        Microscaled::<G, W>::add(sums, part, operands, slice)
    }
}
