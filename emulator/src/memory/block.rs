//! Zeroed host bytes that many threads read and write: the only raw memory access in the crate.
//!
//! A kernel may race with itself, so no reference to these bytes is ever made except to atomics. A racing copy
//! yields unspecified bytes, as on a GPU, and every bit pattern is valid.

use memmap2::{MmapOptions, MmapRaw};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// Below this size the heap is cheaper than a mapping, of which a process may have only so many.
const MAP_FROM: usize = 256 << 10;

pub(crate) struct Block {
    start: *mut u8,
    len: usize,
    _owner: Owner,
}

#[expect(dead_code, reason = "held only to be dropped")]
enum Owner {
    Heap(Vec<AtomicU64>),
    Mapping(MmapRaw),
}

// SAFETY: `start` points into memory that the block owns, and all access is by copy or atomic.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    /// Large blocks cost nothing until their pages are touched.
    pub fn zeroed(len: u64) -> Option<Block> {
        let len = usize::try_from(len).ok()?;
        if len < MAP_FROM {
            let words: Vec<_> = (0..len.div_ceil(8)).map(|_| AtomicU64::new(0)).collect();
            return Some(Block { start: words.as_ptr() as *mut u8, len, _owner: Owner::Heap(words) });
        }
        let mapping = MmapRaw::from(MmapOptions::new().len(len).no_reserve_swap().map_anon().ok()?);
        Some(Block { start: mapping.as_mut_ptr(), len, _owner: Owner::Mapping(mapping) })
    }

    pub fn len(&self) -> u64 {
        self.len as u64
    }

    #[inline(always)]
    fn at(&self, offset: u64, len: usize) -> Option<*mut u8> {
        (offset <= self.len as u64 && len <= self.len - offset as usize)
            .then(|| self.start.wrapping_add(offset as usize))
    }

    #[inline(always)]
    pub fn read(&self, offset: u64, into: &mut [u8]) -> Option<()> {
        let from = self.at(offset, into.len())?;
        // SAFETY: `at` checked the range, and no slice can alias the block.
        unsafe { from.copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) };
        Some(())
    }

    #[inline(always)]
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Option<()> {
        let to = self.at(offset, bytes.len())?;
        // SAFETY: `at` checked the range, and no slice can alias the block.
        unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Some(())
    }

    pub fn fill(&self, offset: u64, len: u64, byte: u8) -> Option<()> {
        let len = usize::try_from(len).ok()?;
        let to = self.at(offset, len)?;
        // SAFETY: `at` checked the range.
        unsafe { to.write_bytes(byte, len) };
        Some(())
    }

    /// `None` if the offset is out of range or misaligned.
    pub fn atomic32(&self, offset: u64) -> Option<&AtomicU32> {
        let at = self.at(offset, 4).filter(|_| offset.is_multiple_of(4))?;
        // SAFETY: in range, aligned because the block starts 8-aligned, and alive as long as `self`.
        Some(unsafe { AtomicU32::from_ptr(at.cast()) })
    }

    /// The block's whole 8-byte words.
    #[inline(always)]
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the block starts 8-aligned, holds at least this many words and lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.len / 8) }
    }
}
