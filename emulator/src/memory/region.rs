//! One allocation: its bytes, and which of them have been written.

use super::Block;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(crate) struct Region {
    pub base: u64,
    pub bytes: Block,
    pub writable: bool,
    /// A bit for each byte, ignored once `all_written` is set.
    written: Block,
    all_written: AtomicBool,
    any_written: AtomicBool,
}

impl Region {
    pub fn new(base: u64, len: u64) -> Option<Region> {
        let written = Block::zeroed(len.div_ceil(64) * 8)?;
        let (all_written, any_written) = (false.into(), false.into());
        Some(Region { base, bytes: Block::zeroed(len)?, writable: true, written, all_written, any_written })
    }

    /// A region of `len` defined bytes that starts with `contents`.
    pub fn holding(base: u64, len: u64, contents: &[u8], writable: bool) -> Option<Region> {
        let bytes = Block::zeroed(len)?;
        bytes.write(0, contents)?;
        let (all_written, any_written) = (true.into(), true.into());
        Some(Region { base, bytes, writable, written: Block::zeroed(0)?, all_written, any_written })
    }

    #[inline(always)]
    pub fn contains(&self, address: u64, len: u64) -> bool {
        let offset = address.wrapping_sub(self.base);
        offset <= self.bytes.len() && len <= self.bytes.len() - offset
    }

    pub fn is_all_written(&self) -> bool {
        self.all_written.load(Relaxed)
    }

    /// Whether it still holds the zeros that it started with.
    pub fn is_untouched(&self) -> bool {
        !self.is_all_written() && !self.any_written.load(Relaxed)
    }

    pub fn mark_all_written(&self) {
        if !self.is_all_written() {
            self.all_written.store(true, Relaxed);
        }
    }

    /// The range must lie within the region.
    pub fn mark_written(&self, offset: u64, len: u64) {
        if len == self.bytes.len() {
            self.mark_all_written();
        }
        if self.is_all_written() {
            return;
        }
        self.any_written.store(true, Relaxed);
        let (mut at, end) = (offset, offset + len);
        while at < end {
            let count = (64 - at % 64).min(end - at);
            self.written.words()[(at / 64) as usize].fetch_or((u64::MAX >> (64 - count)) << (at % 64), Relaxed);
            at += count;
        }
    }

    /// A bit for each of up to 32 bytes within the region that nobody has written.
    pub fn unwritten(&self, offset: u64, len: u32) -> u32 {
        if self.is_all_written() {
            return 0;
        }
        let word = |index: u64| self.written.words().get(index as usize).map_or(0, |word| word.load(Relaxed));
        let pair = u128::from(word(offset / 64)) | u128::from(word(offset / 64 + 1)) << 64;
        !(pair >> (offset % 64)) as u32 & ((1u64 << len) - 1) as u32
    }
}
