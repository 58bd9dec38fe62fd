//! A ring of LDS stages between one thread that fills them and warpgroups that multiply them.
//!
//! Each stage has two barriers in LDS. `full` ends a phase when the stage's bytes have landed, and `empty` when every
//! wave that reads them has handed the stage back, in each workgroup that shares loads with this one.

use super::{Cluster, Feeder, GROUP_ROWS, GROUP_WAVES, Grouping, LINE_BYTES, Outbox, Producer, lane, scale_bytes};
use crate::Target;
use crate::arch::{self, hopper as ptx, loops::unroll};
use crate::tile::{Operand, Shared, Team, Workgroup};
use core::{marker::PhantomData, mem::ManuallyDrop};

/// What a [`Ring`] holds: for each of two operands, some rows over [`LINE_BYTES`] of K.
pub trait Staging {
    /// The operand whose rows the warpgroups share out, 64 to each: f16, bf16, f32 or an OCP 8-bit float.
    type A: Operand<Acc = f32>;
    /// The operand that every warpgroup multiplies whole. Its rows become the columns of the sums.
    type B: Operand<Acc = f32>;
    /// The rows of each.
    const ROWS: [u32; 2];
    /// Whether K is the contiguous axis of each. If not, its elements have 16 bits or more, and its rows fill whole lines.
    const K_CONTIGUOUS: [bool; 2];
    /// Stages in the ring.
    const STAGES: u32;
    /// The size of each consumer wave's [`Outbox`]: a multiple of 1024.
    const OUTBOX_BYTES: u32;
    /// Whether each stage has room for a label.
    #[doc(hidden)]
    const HAS_LABELS: bool = false;
    /// The lines of K in a stage of B.
    #[doc(hidden)]
    const DEEP: u32 = 1;
    /// If A is compressed, the lines of a stage of it. Its tensor then has a matrix for each tile's rows, in which
    /// stage follows stage.
    #[doc(hidden)]
    const PACKED_LINES: u32 = 0;
    /// If each stage has scales, the operand that has one for each row. The other has one for each 128.
    #[doc(hidden)]
    const SCALED_ROWS: Option<usize> = None;
    /// Whether the producer needs 40 registers and not 24, which leaves each consumer 232 and not 240.
    #[doc(hidden)]
    const HAS_BUSY_PRODUCER: bool = false;
    /// The sets of A's rows in a stage. Each has sums of its own.
    #[doc(hidden)]
    const SETS: u32 = 1;
    /// The waves that pick B's rows for themselves, in the place of a producer.
    #[doc(hidden)]
    const FEEDERS: u32 = 0;
    /// Whether its two warpgroups multiply in turn. Where they work on their sums between products, they would otherwise
    /// multiply together and then leave the tensor cores at rest.
    #[doc(hidden)]
    const TAKES_TURNS: bool = false;
}

/// What the producer tells the consumers along with a stage.
pub(crate) type Label = [u32; 5];

/// The LDS of a ring. It must start on a multiple of 1024 bytes.
pub struct Ring<S> {
    pub(super) offset: u32,
    staging: PhantomData<S>,
}

// SAFETY: the stages with two barriers, any scales and any label each, and an outbox, a barrier and a note for each consumer wave.
unsafe impl<S: Staging> Shared for Ring<S> {
    const BYTES: u32 = S::STAGES * (Self::STAGE_BYTES + Self::SCALE_BYTES + 16 + Self::LABEL_BYTES)
        + Self::CONSUMER_WAVES * (S::OUTBOX_BYTES + 8 + 16);

    #[inline]
    unsafe fn at(offset: u32) -> Self {
        Self { offset, staging: PhantomData }
    }

    #[inline]
    fn offset(&self) -> u32 {
        self.offset
    }
}

/// What a wave does with a [`Ring`].
pub enum Role<S: Staging> {
    /// It comes after the consumers. One thread among such waves gets the producer, and another a second for any scales.
    Producer(Option<Producer<S>>),
    /// It is in one of the first warpgroups.
    Consumer(Consumer<S>, Outbox<S>),
}

impl<S: Staging> Ring<S> {
    /// Waves that multiply. They are the workgroup's first, and at least one more must follow.
    pub const CONSUMER_WAVES: u32 = S::ROWS[0] / GROUP_ROWS * GROUP_WAVES;
    /// The waves that have a producer. One thread takes too long over a small stage and its scales.
    pub(crate) const PRODUCERS: u32 = if S::SCALED_ROWS.is_some() && S::FEEDERS == 0 { 2 } else { 1 };
    /// The lanes of a wave that hand back a stage which no cluster shares. Each that has read a feeder's scales does so
    /// itself, since racecheck does not see a wave's barrier.
    const RELEASING_LANES: u32 = if S::SCALED_ROWS.is_some() && S::FEEDERS > 0 { arch::WAVE_SIZE } else { 1 };
    /// Elements of K in a stage.
    pub const DEPTH: u32 = S::DEEP * LINE_BYTES / size_of::<S::A>() as u32;
    const LINES_OF_A: u32 =
        if S::PACKED_LINES > 0 { S::PACKED_LINES.next_multiple_of(8) } else { S::SETS * S::ROWS[0] };
    pub(crate) const STAGE_BYTES: u32 = (Self::LINES_OF_A + S::DEEP * S::ROWS[1]) * LINE_BYTES;
    const SCALE_BYTES: u32 = if let Some(side) = S::SCALED_ROWS { scale_bytes(S::SETS, S::ROWS[side]) } else { 0 };

    const LABEL_BYTES: u32 = if S::HAS_LABELS { 32 } else { 0 };

    /// Labels lie between the barriers and the notes.
    #[inline]
    pub(super) fn label(&self, stage: u32) -> *mut Label {
        const { assert!(S::HAS_LABELS) };
        arch::lds(self.note(Self::CONSUMER_WAVES - 1) - (stage + 1) * Self::LABEL_BYTES).cast()
    }

    /// An operand lies in panels of lines: one of all its rows, or one of all of K for as many rows as fill a line.
    #[inline]
    pub(super) const fn panel_lines(side: usize) -> u32 {
        if S::K_CONTIGUOUS[side] { S::ROWS[side] } else { Self::DEPTH }
    }

    #[inline]
    pub(super) fn address(&self, stage: u32, side: usize) -> u32 {
        ptx::address_of(self.offset) + stage * Self::STAGE_BYTES + side as u32 * Self::LINES_OF_A * LINE_BYTES
    }

    /// The offset of a stage's scales, which follow the outboxes.
    #[inline]
    pub(super) fn scales(&self, stage: u32) -> u32 {
        self.offset + S::STAGES * Self::STAGE_BYTES + Self::CONSUMER_WAVES * S::OUTBOX_BYTES + stage * Self::SCALE_BYTES
    }

    /// The `full` barriers, then the `empty` ones, then those of the consumer waves.
    #[inline]
    pub(super) fn barrier(&self, number: u32) -> u32 {
        ptx::address_of(self.scales(S::STAGES)) + 8 * number
    }

    /// The offset of 16 bytes after the barriers, where a wave learns what another workgroup adds up.
    #[inline]
    pub(super) fn note(&self, wave: u32) -> u32 {
        self.offset + Self::BYTES - 16 * (wave + 1)
    }

    /// Makes the barriers. The whole cluster must call it, with the same `shared`: the operand, if any, of which each
    /// workgroup loads a part for all of them. Meanwhile the producer calls `early`, which can only prefetch.
    #[inline]
    pub fn open(self, wg: &Workgroup, shared: Option<usize>, early: impl FnOnce(&Producer<S>)) -> OpenRing<S> {
        let span = [1, 0].map(|side| if shared == Some(side) { Cluster::of(wg).size } else { 1 });
        self.open_for(wg, Grouping::new(span), || (), early)
    }

    /// As [`open`](Self::open), for a cluster that may share both operands. A third wave runs the `errand` first of all.
    #[inline]
    pub(crate) fn open_for(
        self,
        wg: &Workgroup,
        grouping: Grouping,
        errand: impl FnOnce(),
        early: impl FnOnce(&Producer<S>),
    ) -> OpenRing<S> {
        const {
            assert!(Target::CURRENT.facts().has_copy_engine, "a ring needs sm_90");
            assert!(S::ROWS[0].is_multiple_of(GROUP_ROWS) && S::ROWS[1].is_multiple_of(8) && S::STAGES >= 2);
            assert!(S::OUTBOX_BYTES.is_multiple_of(16), "the barriers after this outbox would be misaligned");
            let (narrow, [a, b]) = (size_of::<S::A>() == 1, S::K_CONTIGUOUS);
            assert!(
                b && (a || !narrow) || !narrow && S::ROWS[1].is_multiple_of(Self::DEPTH),
                "this operand needs K contiguous"
            );
        }
        assert!(self.offset.is_multiple_of(1024) && wg.waves() >= Self::CONSUMER_WAVES + Self::PRODUCERS);
        let (wave, readers) =
            (arch::uniform(wg.wave()), Self::CONSUMER_WAVES * (grouping.span[0] + grouping.span[1] - 1));
        let ring = OpenRing { ring: Ring { ..self }, wave, waves: wg.waves(), grouping };
        if wave == 2 {
            errand();
        }
        // An instruction makes one barrier however many lanes run it, and lanes that differ take turns, slowly. Wave 0
        // shares its scheduler with the producer's.
        if wave == 1 && ptx::elect() {
            unroll(2 * S::STAGES + Self::CONSUMER_WAVES, |number| {
                let arrivals = match number / S::STAGES {
                    0 => 1 + S::FEEDERS * arch::WAVE_SIZE,
                    1 => readers * Self::RELEASING_LANES,
                    _ => 1,
                };
                // SAFETY: `BYTES` counts these barriers.
                unsafe { ptx::make_barrier(self.barrier(number), arrivals) }
            });
        }
        arch::sync_wave();
        // Even with nothing shared, `add_up` signals to another workgroup's barrier before it multiplies.
        let has_others = ptx::cluster_size() > 1;
        if has_others {
            ptx::signal_cluster();
        }
        if (wave == Self::CONSUMER_WAVES || ring.loads_scales()) && ptx::elect() {
            early(&ManuallyDrop::new(ring.producer(ring.loads_scales())));
        }
        arch::sync_wave();
        if has_others {
            ptx::wait_for_cluster();
        }
        arch::sync_workgroup();
        ring
    }
}

/// A [`Ring`] whose barriers are made.
#[must_use = "the other waves wait for this one to play its role"]
pub struct OpenRing<S> {
    ring: Ring<S>,
    wave: u32,
    waves: u32,
    grouping: Grouping,
}

impl<S: Staging> OpenRing<S> {
    #[inline]
    fn producer(&self, has_scales: bool) -> Producer<S> {
        Producer::new(Ring { ..self.ring }, self.grouping, has_scales)
    }

    #[inline]
    fn loads_scales(&self) -> bool {
        Ring::<S>::PRODUCERS > 1 && self.wave == Ring::<S>::CONSUMER_WAVES + 1
    }

    /// As [`play`](Self::play), for a ring with feeders and no cluster.
    ///
    /// # Panics
    /// Unless all other waves are those.
    #[inline]
    pub(crate) fn play_fed(self, feed: impl FnOnce(Feeder<S>), consume: impl FnOnce(Consumer<S>, Outbox<S>)) {
        assert!((self.waves == Ring::<S>::CONSUMER_WAVES + S::FEEDERS) & (self.grouping.parts == 1));
        let (ring, wave) = (Ring { ..self.ring }, self.wave);
        self.play(|role| match role {
            Role::Producer(_) => feed(Feeder::new(ring, wave - Ring::<S>::CONSUMER_WAVES)),
            Role::Consumer(consumer, outbox) => consume(consumer, outbox),
        })
    }

    /// Calls `roles` with this wave's. If one whole warpgroup follows two of consumers, it gives them most of its
    /// registers, which is why each role has a call of its own.
    #[inline]
    pub fn play(self, roles: impl FnOnce(Role<S>)) {
        let (Self { wave, grouping, .. }, consumers) = (&self, Ring::<S>::CONSUMER_WAVES);
        let trades_registers = self.waves == 3 * GROUP_WAVES && consumers == 2 * GROUP_WAVES;
        if *wave >= consumers {
            match (trades_registers, S::HAS_BUSY_PRODUCER) {
                (true, false) => ptx::shed_registers::<24>(),
                (true, true) => ptx::shed_registers::<40>(),
                (false, _) => {}
            }
            // Each has code of its own, or `ptxas` forgets that one thread runs it, and makes a loop of every copy.
            if self.loads_scales() {
                return roles(Role::Producer(ptx::elect().then(|| self.producer(true))));
            }
            return roles(Role::Producer((*wave == consumers && ptx::elect()).then(|| self.producer(false))));
        }
        match (trades_registers, S::HAS_BUSY_PRODUCER) {
            (true, false) => ptx::claim_registers::<240>(),
            (true, true) => ptx::claim_registers::<232>(),
            (false, _) => {}
        }
        if S::TAKES_TURNS && *wave >= GROUP_WAVES {
            ptx::pass_turn(1);
        }
        let (empty, shares) = (self.ring.barrier(S::STAGES), grouping.span != [1, 1]);
        let releases = Ring::<S>::RELEASING_LANES > 1 || lane() == 0;
        let signals = if shares { (grouping.mask(0) | grouping.mask(1)) >> lane() & 1 == 1 } else { releases };
        let empty = if shares { ptx::in_workgroup(empty, if signals { lane() } else { 0 }) } else { empty };
        let outbox = Outbox::new(self.ring.offset + S::STAGES * Ring::<S>::STAGE_BYTES + wave * S::OUTBOX_BYTES);
        roles(Role::Consumer(Consumer { wave: *wave, ring: self.ring, turn: Turn::FIRST, empty, signals }, outbox))
    }
}

/// A place in the endless sequence of stages.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub stage: u32,
    pub parity: u32,
}

impl Turn {
    pub const FIRST: Turn = Turn { stage: 0, parity: 0 };

    /// Moves on, and gives the turn that it was.
    #[inline]
    pub fn take(&mut self, stages: u32) -> Turn {
        let Turn { stage, parity } = *self;
        *self =
            if stage + 1 == stages { Turn { stage: 0, parity: parity ^ 1 } } else { Turn { stage: stage + 1, parity } };
        Turn { stage, parity }
    }
}

/// One wave of a warpgroup that reads a [`Ring`]. Every consumer takes and releases each stage that is filled.
pub struct Consumer<S> {
    pub(super) ring: Ring<S>,
    turn: Turn,
    pub(super) wave: u32,
    /// The first `empty` barrier of the workgroup that this lane tells, if it `signals`.
    empty: u32,
    signals: bool,
}

/// A stage whose loads have landed.
#[must_use = "the producer waits until the stage is released"]
pub struct Stage<S> {
    pub(super) number: u32,
    /// This warpgroup's rows of A, and B.
    pub(super) addresses: [u32; 2],
    staging: PhantomData<S>,
}

impl<S: Staging> Stage<S> {
    /// The same, with set number `set` of A's rows. It is not released.
    #[inline]
    pub(crate) fn set(&self, set: u32) -> Self {
        Stage { addresses: [self.addresses[0] + set * S::ROWS[0] * LINE_BYTES, self.addresses[1]], ..*self }
    }
}

impl<S: Staging> Consumer<S> {
    /// The first of this wave's 16 rows of A.
    #[inline]
    pub fn row(&self) -> u32 {
        self.wave * (GROUP_ROWS / GROUP_WAVES)
    }

    /// This wave's own barrier.
    #[inline]
    pub(crate) fn barrier(&self) -> u32 {
        self.ring.barrier(2 * S::STAGES + self.wave)
    }

    /// Waits for the next stage, and reads its label.
    ///
    /// # Safety
    /// The producer gives it one.
    #[inline]
    pub(crate) unsafe fn label(&self) -> Label {
        let Turn { stage, parity } = self.turn;
        // SAFETY: `open` made the barrier, and the label was written before the producer arrived at it.
        let label = unsafe {
            ptx::wait_for_phase(self.ring.barrier(stage), parity);
            // With feeders, only a lane that hands the stage back reads it.
            if S::FEEDERS == 0 || lane() == 0 { self.ring.label(stage).read() } else { [0; 5] }
        };
        label.map(arch::uniform)
    }

    /// Waits for the next stage.
    #[inline]
    pub fn take(&mut self) -> Stage<S> {
        let Turn { stage, parity } = self.turn.take(S::STAGES);
        // SAFETY: `open` made it.
        unsafe { ptx::wait_for_phase(self.ring.barrier(stage), parity) };
        if const { S::FEEDERS > 0 } {
            // The tensor cores read as the copy engine does, and a feeder's pieces are ordinary writes.
            ptx::show_to_copies();
        }
        let ours = self.wave / GROUP_WAVES * GROUP_ROWS * LINE_BYTES;
        let addresses = [self.ring.address(stage, 0) + ours, self.ring.address(stage, 1)];
        Stage { number: stage, addresses, staging: PhantomData }
    }

    /// In the second of two warpgroups, waits until the first has called [`lead`](Self::lead). Each must call its
    /// own once in a kernel, or neither.
    #[inline]
    pub fn trail(&self) {
        if self.wave >= GROUP_WAVES {
            ptx::wait_for_warpgroup();
        }
    }

    /// In the first of two warpgroups, lets the second go on from [`trail`](Self::trail).
    #[inline]
    pub fn lead(&self) {
        if self.wave < GROUP_WAVES {
            ptx::signal_warpgroup();
        }
    }

    /// Waits until it is this warpgroup's turn to multiply, if they take turns.
    #[inline]
    pub(crate) fn wait_for_turn(&self) {
        if S::TAKES_TURNS {
            ptx::wait_for_turn(self.wave / GROUP_WAVES);
        }
    }

    #[inline]
    pub(crate) fn pass_turn(&self) {
        if S::TAKES_TURNS {
            ptx::pass_turn(self.wave / GROUP_WAVES);
        }
    }

    /// Calls `start` in this warpgroup's turn.
    #[inline]
    pub(crate) fn in_turn<R>(&self, start: impl FnOnce() -> R) -> R {
        self.wait_for_turn();
        let started = start();
        self.pass_turn();
        started
    }

    /// Hands back a stage that the lanes have read themselves.
    #[inline]
    pub(crate) fn release_after_reads(&self, stage: Stage<S>) {
        // A barrier alone does not keep the copy engine behind reads that are still queued (deepseek-ai/DeepEP#642).
        ptx::show_to_copies();
        arch::sync_wave();
        self.release(stage);
    }

    /// Hands back a stage whose products have been waited for.
    #[inline]
    pub fn release(&self, stage: Stage<S>) {
        if self.signals {
            // SAFETY: `open` made it, and dropping that workgroup's producer waits for this.
            unsafe { ptx::arrive(self.empty + 8 * stage.number) }
        }
    }
}
