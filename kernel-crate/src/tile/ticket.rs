//! Finding the last of some workgroups, on a counter that nobody has cleared.
//!
//! A counter in use holds a tag above its count. Whoever finds anything else there swaps in the tag and a count of 0,
//! which succeeds once. The last to arrive wipes the tag again. The tag is 56 bits made from the counter's address, so
//! random data has it once in 2^56 times, and a copy of another counter never.

use super::lanes::read_lane;
use super::{Shared, Slot, Team, Workgroup};
use crate::arch::{self, Caching, Region};
use core::hint::select_unpredictable;

const COUNT_BITS: u32 = 8;

/// What a workgroup found at a counter. It needs a chip that has scopes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ticket(u64);

impl Ticket {
    /// The most workgroups that may share a counter.
    pub const MOST: u32 = 1 << COUNT_BITS;

    /// Starts looking at the counter, if it is `wanted`. It is best called early, to hide the latency.
    ///
    /// # Safety
    /// If it is wanted, `counter` is writable, and is used for nothing else during the launch.
    #[inline]
    pub unsafe fn take(counter: *mut u64, wanted: bool) -> Self {
        let from = Region {
            base: (counter as u64 & arch::ADDRESS_BITS) as _,
            shift: 0,
            open: wanted,
            caching: Caching::Shared,
        };
        // SAFETY: the caller's contract.
        Self(unsafe { core::ptr::from_ref(&arch::load_or_zero(from, 0, 8)).cast::<u64>().read() })
    }

    /// Whether this is the last of `workgroups` to arrive. If so, its shared loads see the others' shared stores.
    /// None waits for another. The whole workgroup must make the call, and the answer passes through `lds`.
    ///
    /// # Safety
    /// The ticket was wanted, and is of this counter.
    #[inline]
    pub unsafe fn is_last<S: Shared>(self, wg: &Workgroup, counter: *mut u64, lds: &mut S, workgroups: u32) -> bool {
        const { assert!(S::BYTES >= 4) };
        let (tag, answer) =
            ((counter as u64 >> 3 << COUNT_BITS) ^ 0x7fa5_c96e_3b1d_8700, arch::lds(lds.offset()).cast::<u32>());
        // Knowing that all lanes have one address, LLVM would gather their operands and wait for each result.
        // SAFETY: the caller's contract.
        let counter = unsafe { Slot::new(counter.wrapping_byte_add(arch::hide_value(0) as usize), true) };
        // Swapping the tag for itself changes nothing, and spares a branch on what may never have been written.
        let expected = select_unpredictable((self.0 ^ tag) >> COUNT_BITS == 0, tag, self.0);
        // Stores count as loads do.
        arch::wait_for_loads(0);
        wg.barrier(());
        if wg.thread() == 0 {
            counter.compare_and_swap(expected, tag);
            let is_last = counter.atomic_add(1) == tag + u64::from(workgroups) - 1;
            // SAFETY: `lds` is borrowed, and writable.
            unsafe { answer.write(is_last.into()) };
        }
        wg.barrier(());
        // SAFETY: as above, and a barrier lies between the write and this.
        let is_last = read_lane(unsafe { answer.read() }, 0) != 0;
        if is_last {
            if wg.thread() == 0 {
                counter.atomic_swap(0);
            }
            wg.barrier(());
        }
        is_last
    }
}
