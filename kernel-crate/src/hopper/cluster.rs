//! Workgroups that run side by side and can write to each other's LDS.

use super::{Consumer, Ring, Staging, lane, pinned};
use crate::arch::loops::{rolled, unroll};
use crate::arch::{self, WAVE_SIZE, hopper as ptx};
use crate::layout::{Distribution, Owner};
use crate::tile::{Tile, Workgroup};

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
    #[inline]
    pub fn add_up<S: Staging, D: Distribution, Band: Distribution>(
        &self,
        mut consumer: Consumer<S>,
        bands: u32,
        multiply: impl FnOnce(&mut Consumer<S>) -> Tile<f32, D>,
        mut with: impl FnMut(u32, &Tile<f32, Band>),
    ) {
        const PACKET_BYTES: u32 = 16 * WAVE_SIZE;
        let (all_bands, packets) = const { (D::MAP.rows() / Band::MAP.rows(), Band::MAP.count(Owner::Reg) / 4) };
        // Not the fields, which the caller could have changed.
        let (wave, rank, size) = (consumer.wave, ptx::cluster_rank(), ptx::cluster_size().max(1));
        let (room, band_bytes) =
            (S::STAGES * Ring::<S>::STAGE_BYTES / Ring::<S>::CONSUMER_WAVES, packets * PACKET_BYTES);
        assert!(bands <= all_bands && all_bands.next_multiple_of(size) * band_bytes <= room);

        // Workgroups own the bands in turn, from the wave's number on. Each keeps a row of parts for each that it owns.
        // All this is settled before the products, since whatever follows them adds to the kernel's time.
        let (barrier, inbox) = (consumer.ring.barrier(2 * S::STAGES + wave), wave * room + 16 * lane());
        let first_owner = pinned(wave % size);
        let first_owned = pinned((rank + size - first_owner) % size);
        let owned = pinned(bands.saturating_sub(first_owned).div_ceil(size));
        if ptx::elect() {
            // SAFETY: `open` made it.
            unsafe { ptx::arrive_expecting(barrier, owned * size * band_bytes) }
        }

        let sums = multiply(&mut consumer);
        ptx::sync_cluster();
        let (mut owner, mut place) = (first_owner, consumer.ring.address(0, 0) + inbox + rank * band_bytes);
        unroll(all_bands, |band| {
            if band < bands {
                let (to, barrier) = (ptx::in_workgroup(place, owner), ptx::in_workgroup(barrier, owner));
                unroll(packets, |packet| {
                    let sum = |i: u32| sums.get(4 * (band * packets + packet) + i);
                    // SAFETY: that is in this wave's share of the owner's stages, and the owner waits for it.
                    unsafe { ptx::send([sum(0), sum(1), sum(2), sum(3)], to + packet * PACKET_BYTES, barrier) }
                })
            }
            owner = if owner + 1 == size { 0 } else { owner + 1 };
            place += if owner == first_owner { size * band_bytes } else { 0 };
        });
        // SAFETY: `open` made it.
        unsafe { ptx::wait_for_phase(barrier, 0) };

        rolled(owned, (), |(), turn| {
            let part = |from: u32| {
                let (mut part, at) =
                    (Tile::<f32, Band>::zero(), consumer.ring.offset + inbox + (turn * size + from) * band_bytes);
                if from < size {
                    // SAFETY: it is where the sums were sent, and the tile has that many packets.
                    unroll(packets, |i| unsafe {
                        arch::copy(arch::lds(at + i * PACKET_BYTES), part.address_mut(4 * i), 16)
                    });
                }
                part
            };
            let add_four = |total, round: u32| {
                total + part(4 * round) + part(4 * round + 1) + part(4 * round + 2) + part(4 * round + 3)
            };
            with(first_owned + turn * size, &rolled(size.div_ceil(4), Tile::<f32, Band>::zero(), add_four))
        });
    }
}
