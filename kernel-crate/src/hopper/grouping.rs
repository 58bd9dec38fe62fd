//! How the workgroups of a cluster divide one tile of a product.

use super::Cluster;
use crate::arch::hopper as ptx;

/// `span[0]` workgroups down, by `span[1]` across, by as many parts along K as the cluster then has. Ranks count them
/// in that order. Those of a row share the loads of the first operand, and those of a column the second's.
#[derive(Clone, Copy)]
pub(crate) struct Grouping {
    pub span: [u32; 2],
    /// This workgroup's row and column, and its part.
    pub place: [u32; 2],
    pub part: u32,
    pub parts: u32,
}

/// The quotient and remainder of `n`, under 16, by 1 to [`Cluster::MAX_SIZE`]. A division takes 130 cycles.
#[inline]
pub(super) const fn divide_small(n: u32, by: u32) -> (u32, u32) {
    const IN_128THS: [u8; Cluster::MAX_SIZE as usize] = [128, 64, 43, 32, 26, 22, 19, 16];
    let quotient = (n * entry(IN_128THS, by)) >> 7;
    (quotient, n - quotient * by)
}

/// The entry of a table for each size of cluster.
#[inline]
const fn entry(table: [u8; 8], size: u32) -> u32 {
    u64::from_le_bytes(table).wrapping_shr(8 * size.wrapping_sub(1)) as u32 & 0xff
}

impl Grouping {
    /// # Panics
    /// Unless the cluster is a whole number of spans.
    #[inline]
    pub fn new(span: [u32; 2]) -> Self {
        let (size, area) = (ptx::cluster_size(), span[0].wrapping_mul(span[1]));
        let (rest, row) = divide_small(ptx::cluster_rank(), span[0]);
        let ((part, col), parts) = (divide_small(rest, span[1]), divide_small(size, area).0);
        assert!((span[0].max(span[1]) <= size) & (size <= Cluster::MAX_SIZE) & (parts * area == size));
        Self { span, place: [row, col], part, parts }
    }

    /// The workgroups that each load a part of operand `side`.
    #[inline]
    pub fn sharers(&self, side: usize) -> u32 {
        self.span[1 - side]
    }

    /// A bit for the rank of each of those.
    #[inline]
    pub fn mask(&self, side: usize) -> u32 {
        const EVERY: [u8; 8] = [0xff, 0x55, 0x49, 0x11, 0x21, 0x41, 0x81, 0x01];
        let ([down, across], [row, col]) = (self.span, self.place);
        let within = match side {
            0 => (entry(EVERY, down) & ((1 << (down * across)) - 1)) << row,
            _ => ((1 << down) - 1) << (down * col),
        };
        within << (down * across * self.part)
    }

    /// The rank of the workgroup that has this one's place in `part`.
    #[inline]
    pub fn rank_in(&self, part: u32) -> u32 {
        self.place[0] + self.span[0] * (self.place[1] + self.span[1] * part)
    }
}

#[test]
fn small_divisions_and_masks_agree_with_counting() {
    for by in 1..=Cluster::MAX_SIZE {
        (0..16).for_each(|n| assert_eq!(divide_small(n, by), (n / by, n % by)));
    }
    for (down, across, parts) in [(1, 1, 8), (2, 1, 3), (1, 2, 4), (2, 2, 2), (3, 2, 1), (2, 4, 1), (1, 7, 1)] {
        let of = |rank| Grouping {
            span: [down, across],
            place: [rank % down, rank / down % across],
            part: rank / down / across,
            parts,
        };
        for (rank, side) in (0..down * across * parts).flat_map(|rank| [(rank, 0), (rank, 1)]) {
            let shares =
                |other: &u32| of(*other).part == of(rank).part && of(*other).place[side] == of(rank).place[side];
            assert_eq!(of(rank).mask(side), (0..8).filter(shares).map(|other| 1 << other).sum());
            assert_eq!(of(rank).rank_in(of(rank).part), rank);
        }
    }
}
