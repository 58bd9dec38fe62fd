//! An access as runs of bytes rather than lanes, which is quicker to check and to count.

use super::Access;

/// Bytes that consecutive lanes cover without a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Run {
    pub start: u64,
    pub end: u64,
    /// The lane that has the first byte.
    pub lane: usize,
}

impl Access {
    /// Replaces `runs` with this access's. One that repeats the run before it is left out.
    pub fn runs(&self, runs: &mut Vec<Run>) {
        runs.clear();
        let mut finish = |run: Run| {
            if run.start != run.end && runs.last().is_none_or(|last| (last.start, last.end) != (run.start, run.end)) {
                runs.push(run);
            }
        };
        let (mut run, mut next_lane) = (Run { start: 0, end: 0, lane: 0 }, usize::MAX);
        for (lane, address, len) in self.pieces() {
            if lane != next_lane || address != run.end {
                finish(run);
                run = Run { start: address, end: address, lane };
            }
            run.end = address.saturating_add(len as u64);
            next_lane = if len == self.width.into() { lane + 1 } else { usize::MAX };
        }
        finish(run);
    }
}
