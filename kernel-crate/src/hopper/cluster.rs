//! Workgroups that run side by side and can write to each other's LDS.

use super::grouping::divide_small;
use super::{Columns, Consumer, Grouping, Ring, Staging, Sums, has_integers, lane, pinned, plus};
use crate::arch::loops::{rolled, unroll};
use crate::arch::{self, WAVE_SIZE, hopper as ptx};
use crate::layout::{Distribution, Owner};
use crate::tile::{Tile, Workgroup};
use core::marker::PhantomData;

/// A workgroup's place among the clusters along the grid's x. Without clusters, each workgroup is its own.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Cluster {
    /// Its cluster's number.
    pub index: u32,
    /// Clusters in the grid.
    pub count: u32,
    /// Its number within its cluster.
    pub rank: u32,
    /// Workgroups in a cluster.
    pub size: u32,
}

impl Cluster {
    /// The most workgroups that every Hopper GPU can make a cluster of.
    pub const MAX_SIZE: u32 = 8;

    /// The place of this workgroup.
    #[inline]
    pub fn of(_: &Workgroup) -> Self {
        Self {
            index: ptx::cluster_id(),
            count: ptx::cluster_count(),
            rank: ptx::cluster_rank(),
            size: ptx::cluster_size(),
        }
    }

    /// What the waves that are not consumers do while those call [`add_up`](Self::add_up).
    #[inline]
    pub fn stand_by(&self) {
        arch::sync_wave();
        ptx::sync_cluster();
    }

    /// Adds up the first `bands` bands of rows of what `multiply` gives this wave in each workgroup, in the order of
    /// their ranks. One of the workgroups calls `with` on each band's number and total.
    ///
    /// The sums travel through the ring's stages, so `multiply` must release every stage that is filled.
    ///
    /// # Panics
    /// Unless this wave has the same `bands` in each lane and in each workgroup.
    #[inline]
    pub fn add_up<S: Staging, D: Distribution, Band: Distribution>(
        &self,
        mut consumer: Consumer<S>,
        bands: u32,
        multiply: impl FnOnce(&mut Consumer<S>) -> Tile<f32, D>,
        mut with: impl FnMut(u32, &Tile<f32, Band>),
    ) {
        // All this is done before the products, while the first stage loads. What follows them adds to the kernel's time.
        // Workgroups that take different branches can differ in `Band` too.
        agree(&consumer, bands << 8 | Inbox::<Band>::PACKETS);
        // SAFETY: they agree, which has taken phase 0. The grouping is the hardware's, not a caller's `Cluster`.
        let inbox = unsafe { Inbox::<Band>::new::<S, D>(&consumer, Grouping::new([1, 1]), bands, 1) };
        let sums = multiply(&mut consumer);
        // SAFETY: the inbox is this wave's, and this is its one exchange.
        let owned = unsafe { inbox.exchange(&sums) };
        rolled(owned, (), |(), turn| {
            let (number, total) = inbox.total::<S>(turn);
            with(number, &total)
        });
    }
}

/// Whether `room` bytes hold a wave's [`Inbox`] for `parts` of that many `bands`, of `band_bytes` each.
#[inline]
pub(crate) const fn inbox_fits(room: u32, bands: u32, band_bytes: u32, parts: u32) -> bool {
    let owned = if bands <= 8 { divide_small(bands + parts - 1, parts).0 } else { bands.div_ceil(parts) };
    owned * parts * band_bytes <= room
}

impl Grouping {
    /// Whether a ring of `bytes` and of `waves` has room for [`add_up`](Self::add_up) of `parts` of `cols` columns.
    pub const fn has_room(bytes: u32, waves: u32, cols: u32, parts: u32) -> bool {
        waves.div_ceil(parts) * parts * cols / 8 * PACKET_BYTES <= bytes
    }

    /// Adds up this wave's `sums` over the parts, in their order. The parts take turns to own a wave's rows, and this
    /// says whether this one does, and so now has their total. The other waves [stand by](Cluster::stand_by).
    ///
    /// # Safety
    /// The ring has room, and every stage that is filled has been released. The wave's barrier is used for nothing else.
    #[inline]
    pub unsafe fn add_up<S: Staging>(&self, consumer: &Consumer<S>, sums: &mut Tile<f32, Sums<S>>) -> bool {
        let ((row, owner), packets) = (divide_small(consumer.wave, self.parts), S::ROWS[1] / 8);
        let (barrier, part_bytes) = (consumer.barrier(), packets * PACKET_BYTES);
        let start = consumer.ring.offset + row * self.parts * part_bytes + 16 * lane();
        if owner == self.part && ptx::elect() {
            // SAFETY: `open` made it.
            unsafe { ptx::arrive_expecting(barrier, self.parts * part_bytes) }
        }
        let to = ptx::in_workgroup(ptx::address_of(start) + self.part * part_bytes, self.rank_in(owner));
        // Past this, each workgroup has left its stages.
        arch::sync_wave();
        ptx::sync_cluster();
        // SAFETY: by the caller's contract, and the owner waits for this.
        unsafe { send(sums, 0..packets, to, ptx::in_workgroup(barrier, self.rank_in(owner))) };
        if owner != self.part {
            return false;
        }
        // SAFETY: `open` made it, and the parts then lie here.
        *sums = unsafe {
            ptx::wait_for_phase(barrier, 0);
            received(start)
        };
        rolled(self.parts - 1, (), |(), number| {
            unroll(packets / 4, |batch| {
                // SAFETY: as above.
                let some =
                    unsafe { received::<Columns<S>>(start + (number + 1) * part_bytes + 4 * batch * PACKET_BYTES) };
                unroll(16, |reg| sums.set(16 * batch + reg, plus::<S>(sums.get(16 * batch + reg), some.get(reg))));
                // It keeps later loads from taking more registers than there are.
                if batch % 2 == 1 {
                    arch::sync_wave();
                }
            })
        });
        true
    }
}

/// Sends some `packets` of `sums`, which land one after another.
///
/// # Safety
/// As [`ptx::send`], for each.
#[inline]
unsafe fn send<D: Distribution>(sums: &Tile<f32, D>, packets: core::ops::Range<u32>, to: u32, barrier: u32) {
    unroll(packets.end - packets.start, |packet| {
        let sum = |i: u32| sums.get(4 * (packets.start + packet) + i);
        // SAFETY: the caller's contract.
        unsafe { ptx::send([sum(0), sum(1), sum(2), sum(3)], to + packet * PACKET_BYTES, barrier) }
    })
}

/// # Safety
/// The packets of such a tile have landed at this offset in LDS.
#[inline]
unsafe fn received<D: Distribution>(at: u32) -> Tile<f32, D> {
    let mut part = Tile::zero();
    // SAFETY: the caller's contract.
    unroll(const { D::MAP.count(Owner::Reg) / 4 }, |i| unsafe {
        arch::copy(arch::lds(at + i * PACKET_BYTES), part.address_mut(4 * i), 16)
    });
    part
}

/// Four sums from each lane.
const PACKET_BYTES: u32 = 16 * WAVE_SIZE;

/// Traps unless this wave has the same `value` in each lane, and in the workgroup before this one, round the cluster.
/// It takes phase 0 of the wave's barrier.
#[inline]
fn agree<S: Staging>(consumer: &Consumer<S>, value: u32) {
    let (note, barrier) = (consumer.ring.note(consumer.wave), consumer.barrier());
    let next = if ptx::cluster_rank() + 1 >= ptx::cluster_size() { 0 } else { ptx::cluster_rank() + 1 };
    // SAFETY: the cluster has opened the ring, which has 16 bytes for the note, and the next workgroup waits for them.
    let theirs = unsafe {
        if ptx::elect() {
            ptx::arrive_expecting(barrier, 16);
            let to = ptx::in_workgroup(ptx::address_of(note), next);
            ptx::send([f32::from_bits(value); 4], to, ptx::in_workgroup(barrier, next));
        }
        ptx::wait_for_phase(barrier, 0);
        arch::lds(note).cast::<u32>().read()
    };
    assert!(theirs == value);
    arch::sync_wave();
}

/// A wave's share of the stages, at the same place in each workgroup of the cluster.
///
/// The workgroups own the bands in turn. An owner's inbox has a row for each of its bands, with a share from each part.
pub(crate) struct Inbox<Band> {
    /// The offset in LDS of this lane's share of the first packet.
    start: u32,
    barrier: u32,
    phase: u32,
    grouping: Grouping,
    bands: u32,
    /// The part that owns band 0. Each wave starts with another.
    first_owner: u32,
    /// This workgroup's first band, and how many it has.
    first_owned: u32,
    owned: u32,
    band: PhantomData<Band>,
}

impl<Band: Distribution> Inbox<Band> {
    const PACKETS: u32 = Band::MAP.count(Owner::Reg) / 4;
    const PART_BYTES: u32 = Self::PACKETS * PACKET_BYTES;

    /// Has the next `phase` of the wave's barrier wait for the parts of the bands that this workgroup owns.
    ///
    /// # Safety
    /// This wave makes the same call in each part.
    #[inline]
    pub unsafe fn new<S: Staging, D: Distribution>(
        consumer: &Consumer<S>,
        grouping: Grouping,
        bands: u32,
        phase: u32,
    ) -> Self {
        let (wave, rank, size) = (consumer.wave, grouping.part, grouping.parts);
        let most = const { D::MAP.rows() / Band::MAP.rows() };
        let room = S::STAGES * Ring::<S>::STAGE_BYTES / Ring::<S>::CONSUMER_WAVES;
        let rounded_up =
            |count: u32| if most <= 8 { divide_small(count + size - 1, size).0 } else { count.div_ceil(size) };
        assert!(bands <= most && inbox_fits(room, most, Self::PART_BYTES, size));
        let (start, barrier) = (consumer.ring.offset + wave * room + 16 * lane(), consumer.barrier());
        let first_owner = pinned(divide_small(wave, size).1);
        let first_owned = pinned(if rank < first_owner { rank + size } else { rank } - first_owner);
        let owned = pinned(rounded_up(bands.saturating_sub(first_owned)));
        if ptx::elect() {
            // SAFETY: `open` made it.
            unsafe { ptx::arrive_expecting(barrier, owned * size * Self::PART_BYTES) }
        }
        Self { start, barrier, phase, grouping, bands, first_owner, first_owned, owned, band: PhantomData }
    }

    /// Sends each band to its owner, waits for this workgroup's own, and counts those.
    ///
    /// # Safety
    /// It was made by [`new`](Self::new), and has not been used.
    #[inline]
    pub unsafe fn exchange<D: Distribution>(&self, sums: &Tile<f32, D>) -> u32 {
        // Past this, each workgroup has left its stages.
        ptx::sync_cluster();
        let Grouping { part: rank, parts: size, .. } = self.grouping;
        let (mut owner, mut part) = (self.first_owner, ptx::address_of(self.start) + rank * Self::PART_BYTES);
        unroll(const { D::MAP.rows() / Band::MAP.rows() }, |band| {
            if band < self.bands {
                let [to, barrier] = [part, self.barrier].map(|it| ptx::in_workgroup(it, self.grouping.rank_in(owner)));
                // SAFETY: `new` found room for every row, and all agree, so the owner waits for just what the others send.
                unsafe { send(sums, band * Self::PACKETS..(band + 1) * Self::PACKETS, to, barrier) }
            }
            owner = if owner + 1 == size { 0 } else { owner + 1 };
            part += if owner == self.first_owner { size * Self::PART_BYTES } else { 0 };
        });
        // SAFETY: `open` made it.
        unsafe { ptx::wait_for_phase(self.barrier, self.phase) };
        self.owned
    }

    /// The number of this workgroup's band number `turn`, and its sum in the order of the ranks.
    #[inline]
    pub fn total<S: Staging>(&self, turn: u32) -> (u32, Tile<f32, Band>) {
        // Adding a negative zero changes nothing, not even another.
        let nothing = Tile::splat(if const { has_integers::<S>() } { 0.0 } else { -0.0 });
        let size = self.grouping.parts;
        let part = |rank: u32| match rank < size {
            // SAFETY: `new` found room for every row.
            true => unsafe { received(self.start + (turn * size + rank) * Self::PART_BYTES) },
            false => nothing,
        };
        let total = rolled(size.div_ceil(4), nothing, |total, round| {
            let with = |total: Tile<f32, Band>, rank| total.zip(&part(4 * round + rank), plus::<S>);
            with(with(with(with(total, 0), 1), 2), 3)
        });
        (self.first_owned + turn * size, total)
    }
}
