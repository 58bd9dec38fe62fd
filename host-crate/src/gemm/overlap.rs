//! Whether strided matrices share a byte.
//!
//! Comparing their first and last addresses would refuse two column blocks of one array. The exact question is whether
//! `stride_1 * x_1 + ... + stride_n * x_n = distance` has a solution with each `x` within its axis. That is hard in
//! general, but views of one array settle it in a few steps. So the search has a fixed budget, and a layout that
//! outlasts it counts as overlapping.

use super::Strides;

const BUDGET: u32 = 4096;

/// The memory that an operand covers, apart from where it starts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Footprint {
    pub element_bytes: usize,
    pub strides: Strides,
    pub batch: usize,
    pub rows: usize,
    pub cols: usize,
}

/// `step * x`, for any `x` from 0 to `last`.
#[derive(Clone, Copy, Default)]
pub(super) struct Term {
    pub step: u64,
    pub last: u64,
}

impl Footprint {
    pub fn bytes(count: usize) -> Footprint {
        Footprint { element_bytes: 1, strides: Strides::row_major(1, count), batch: 1, rows: 1, cols: count }
    }

    /// In elements.
    pub fn span(&self) -> Option<usize> {
        self.strides.span(self.batch, self.rows, self.cols)
    }

    /// The rest needs a span that has been checked to be far from overflow.
    pub fn span_bytes(&self) -> u64 {
        (self.span().unwrap_or(0) * self.element_bytes) as u64
    }

    fn axes(&self) -> [Term; 3] {
        let axes = [(self.batch, self.strides.batch), (self.rows, self.strides.row), (self.cols, self.strides.col)];
        axes.map(|(length, stride)| match length {
            0 | 1 => Term::default(),
            _ => Term { step: (stride * self.element_bytes) as u64, last: length as u64 - 1 },
        })
    }

    pub fn may_overlap_itself(&self) -> bool {
        self.span_bytes() != 0 && may_repeat(&self.axes(), &mut [Term::default(); 3])
    }

    /// Whether this, at `address`, may share a byte with `other` at `other_address`. Neither is empty, and their first
    /// and last addresses interleave.
    pub fn may_overlap(&self, address: u64, other: &Footprint, other_address: u64) -> bool {
        // Count this one's offsets forward from its first byte, and the other's back from its last.
        let within_elements = Term { step: 1, last: (self.element_bytes + other.element_bytes - 2) as u64 };
        let ([a, b, c], [d, e, f]) = (self.axes(), other.axes());
        let distance = (other_address + other.span_bytes() - 1).checked_sub(address);
        distance.is_some_and(|distance| may_sum_to(&mut [within_elements, a, b, c, d, e, f], distance))
    }
}

/// Whether two different positions along `axes` give one sum. `terms` is room for as many terms.
pub(super) fn may_repeat(axes: &[Term], terms: &mut [Term]) -> bool {
    if axes.iter().any(|axis| axis.last > 0 && axis.step == 0) {
        return true;
    }
    // Two different indices first differ along some axis. Move forward along that one, and either way along the
    // later ones, whose moves are shifted to start from 0.
    (0..axes.len()).filter(|&first| axes[first].last > 0).any(|first| {
        let mut shift = 0;
        terms[first] = Term { last: axes[first].last - 1, ..axes[first] };
        for later in first + 1..axes.len() {
            terms[later] = Term { last: 2 * axes[later].last, ..axes[later] };
            shift += axes[later].step * axes[later].last;
        }
        shift >= axes[first].step && may_sum_to(&mut terms[first..], shift - axes[first].step)
    })
}

pub(super) fn may_sum_to(terms: &mut [Term], target: u64) -> bool {
    terms.sort_unstable_by_key(|term| term.step);
    // A term whose step another term reaches without gaps only extends that one. Packed axes vanish here.
    let mut kept = 0;
    for next in 0..terms.len() {
        let term = terms[next];
        if term.step == 0 || term.last == 0 {
            continue;
        }
        let reaches = |fine: &&mut Term| term.step.is_multiple_of(fine.step) && term.step / fine.step <= fine.last + 1;
        if let Some(fine) = terms[..kept].iter_mut().find(reaches) {
            fine.last += term.step / fine.step * term.last;
        } else {
            terms[kept] = term;
            kept += 1;
        }
    }
    search(&terms[..kept], target, &mut { BUDGET })
}

/// Tries each count of the coarsest term that leaves the others something that they can make.
fn search(terms: &[Term], target: u64, budget: &mut u32) -> bool {
    let Some((coarsest, finer)) = terms.split_last() else { return target == 0 };
    if !target.is_multiple_of(terms.iter().fold(0, |divisor, term| gcd(divisor, term.step))) {
        return false;
    }
    let reach: u64 = finer.iter().map(|term| term.step * term.last).sum();
    let mut counts = target.saturating_sub(reach).div_ceil(coarsest.step)..=coarsest.last.min(target / coarsest.step);
    counts.any(|count| {
        *budget = budget.saturating_sub(1);
        *budget == 0 || search(finer, target - count * coarsest.step, budget)
    })
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn footprints() -> impl Strategy<Value = Footprint> {
        (0..3u32, [1..4usize, 1..5, 1..5], [0..30usize, 0..30, 0..60]).prop_map(
            |(log, [batch, rows, cols], [row, col, next])| Footprint {
                element_bytes: 1 << log,
                strides: Strides { row, col, batch: next },
                batch,
                rows,
                cols,
            },
        )
    }

    fn bytes(of: &Footprint, address: u64) -> HashSet<u64> {
        let Footprint { element_bytes: size, strides, batch, rows, cols } = *of;
        let offset = |at| at / (rows * cols) * strides.batch + at / cols % rows * strides.row + at % cols * strides.col;
        (0..batch * rows * cols * size)
            .map(|byte| address + (offset(byte / size) * size + byte % size) as u64)
            .collect()
    }

    proptest! {
        #![proptest_config(Config { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_search_agrees_with_listing_every_byte(a in footprints(), b in footprints(), at in [0..100u64, 0..100]) {
            prop_assert_eq!(a.may_overlap(at[0], &b, at[1]), !bytes(&a, at[0]).is_disjoint(&bytes(&b, at[1])));
        }
    }

    #[test]
    fn large_views_of_one_array_are_settled_within_the_budget() {
        let view = |row, col, batch, cols| Footprint {
            element_bytes: 2,
            strides: Strides { row, col, batch },
            batch: 999,
            rows: 70_001,
            cols,
        };
        let (left, right) = (view(9000, 1, 9000 * 70_001 + 8, 4000), view(9000, 1, 9000 * 70_001 + 8, 5000));
        assert!(!left.may_overlap(0, &right, 8000) && !right.may_overlap(8000, &left, 0));
        assert!(left.may_overlap(0, &right, 7998) && left.may_overlap(0, &right, 8002));
        let every_other = view(9001, 2, 9001 * 70_003, 4000);
        assert!(!every_other.may_overlap(2, &every_other, 0) && every_other.may_overlap(4, &every_other, 0));
    }
}
