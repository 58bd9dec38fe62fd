//! Emulated device memory.

mod block;
mod region;

pub(crate) use block::Block;
pub(crate) use region::Region;

use crate::{Error, Result};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

/// Where the things that are not allocations lie in a kernel's address space.
pub(crate) mod map {
    pub const IMAGE: u64 = 0x0100_0000_0000;
    pub const ARGUMENTS: u64 = 0x0200_0000_0000;
    pub const DISPATCH_PACKET: u64 = 0x0300_0000_0000;
    /// The base of the buffer descriptor through which gfx908 and gfx90a reach scratch.
    pub const SCRATCH_BUFFER: u64 = 0x0400_0000_0000;
    /// Just under a multiple of 4 GiB, so that a lost carry in address arithmetic shows early.
    pub const HEAP: u64 = 0x0fff_ffff_f000;
    /// Buffer descriptors hold 48 bits of address.
    pub const HEAP_END: u64 = 1 << 48;
    pub const LDS_APERTURE: u64 = 1 << 48;
    pub const SCRATCH_APERTURE: u64 = 2 << 48;
}

/// Unmapped bytes after each allocation, so that an overrun is caught rather than landing in a neighbour.
const GAP: u64 = 16 << 20;

/// Shared by every `Memory`, so that an address of one means nothing in another, nor after it is freed.
static NEXT_ADDRESS: AtomicU64 = AtomicU64::new(map::HEAP);

/// The memory of one emulated device.
///
/// Allocations read as zero until written, and untouched pages cost nothing. The checker treats bytes that neither
/// the host nor a kernel has written as uninitialised.
///
/// ```
/// let memory = wavetile_emulator::Memory::new();
/// let address = memory.alloc(4)?;
/// memory.write(address, &[1, 2, 3, 4])?;
/// assert!(memory.write(address + 1, &[0; 4]).is_err());
/// # Ok::<(), wavetile_emulator::Error>(())
/// ```
#[derive(Default)]
pub struct Memory {
    regions: RwLock<BTreeMap<u64, Arc<Region>>>,
}

impl Memory {
    /// A device memory with no allocations.
    pub fn new() -> Memory {
        Memory::default()
    }

    /// Allocates `bytes`, which may be zero, at a 256-aligned address that is never used again.
    pub fn alloc(&self, bytes: u64) -> Result<u64> {
        let refused = || Error::OutOfMemory { bytes };
        if bytes > 1 << 40 {
            return Err(refused());
        }
        let mut region = Region::new(0, bytes).ok_or_else(refused)?;
        let advance = |next: u64| Some(next + bytes.next_multiple_of(256) + GAP).filter(|&end| end < map::HEAP_END);
        let address = NEXT_ADDRESS.fetch_update(Relaxed, Relaxed, advance).map_err(|_| refused())?;
        region.base = address;
        self.regions.write().unwrap_or_else(PoisonError::into_inner).insert(address, Arc::new(region));
        Ok(address)
    }

    /// Frees the allocation that starts at `address`.
    pub fn free(&self, address: u64) -> Result<()> {
        let freed = self.regions.write().unwrap_or_else(PoisonError::into_inner).remove(&address);
        freed.map(drop).ok_or(Error::BadAddress { address, bytes: 0 })
    }

    /// Copies `bytes` from the host to `address`.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.access(address, bytes.len() as u64, |region, offset| {
            region.mark_written(offset, bytes.len() as u64);
            region.bytes.write(offset, bytes)
        })
    }

    /// Copies from `address` to the host.
    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        self.access(address, into.len() as u64, |region, offset| region.bytes.read(offset, into))
    }

    /// Sets `bytes` bytes from `address` to `value`.
    pub fn fill(&self, address: u64, value: u8, bytes: u64) -> Result<()> {
        self.access(address, bytes, |region, offset| {
            // Clearing a new allocation must not cost its pages.
            let needless = value == 0 && region.is_untouched();
            region.mark_written(offset, bytes);
            if needless { Some(()) } else { region.bytes.fill(offset, bytes, value) }
        })
    }

    fn access(&self, address: u64, bytes: u64, action: impl FnOnce(&Region, u64) -> Option<()>) -> Result<()> {
        self.region_before(address)
            .filter(|region| region.contains(address, bytes))
            .and_then(|region| action(&region, address - region.base))
            .ok_or(Error::BadAddress { address, bytes })
    }

    /// The allocation that `address` lies in, or that it missed by less than half of the gap to the next.
    pub(crate) fn region_near(&self, address: u64) -> Option<Arc<Region>> {
        let region = self.region_before(address.saturating_add(GAP / 2));
        region.filter(|region| address < region.base + region.bytes.len() + GAP / 2)
    }

    /// The last allocation that starts at or before `address`.
    pub(crate) fn region_before(&self, address: u64) -> Option<Arc<Region>> {
        let regions = self.regions.read().unwrap_or_else(PoisonError::into_inner);
        regions.range(..=address).next_back().map(|(_, region)| region.clone())
    }
}

impl std::fmt::Debug for Memory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Memory").finish_non_exhaustive()
    }
}
