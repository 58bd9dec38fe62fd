//! An operand as every operator has it: the memory that it covers, and what a launch asks of its address.

use super::Strides;
use super::overlap::{Term, may_repeat, may_sum_to};
use crate::DType;

/// The alignment that fast loads need, and that a workspace must have.
pub(crate) const VECTOR_BYTES: u64 = 16;
/// Far above any device's memory, and low enough that sums of a few offsets cannot overflow.
pub(crate) const MAX_BYTES: usize = 1 << 56;

/// What a problem asks of one operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Requirement {
    /// What messages call it.
    pub name: &'static str,
    pub footprint: Footprint,
    pub access: Access,
    pub alignment: Alignment,
}

#[cfg(feature = "moe")]
impl Requirement {
    /// An operand that is aligned to its elements. With no footprint, the problem lacks it.
    pub fn new(name: &'static str, access: Access, footprint: impl Into<Option<Footprint>>) -> Requirement {
        let (footprint, access) =
            footprint.into().map_or((Footprint::packed(DType::U8, 0), Access::Absent), |it| (it, access));
        Requirement { name, footprint, access, alignment: Alignment::Element }
    }

    /// The same on a 16-byte boundary, unless the problem has said that it may be `unaligned`.
    pub fn in_vectors(self, unaligned: bool) -> Requirement {
        let advice = ": say so with Problem::unaligned before planning";
        Requirement { alignment: if unaligned { Alignment::Unaligned } else { Alignment::Vector { advice } }, ..self }
    }

    /// Refuses an operand that is too large, or that is written and overlaps itself.
    pub fn check(&self) -> crate::Result<()> {
        let Requirement { name, footprint, access, .. } = self;
        crate::error::require!(footprint.bytes() <= MAX_BYTES, "{name} would span more than 2^56 bytes");
        crate::error::require!(!(access.writes() && footprint.may_overlap_itself()), "the elements of {name} overlap");
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Access {
    /// This problem lacks it, and its footprint is empty.
    Absent,
    /// The problem has it, but no result depends on it. Any buffer or none will do.
    Ignored,
    Read,
    Overwrite,
    /// It is read, and then written.
    Update,
}

impl Access {
    pub fn reads(self) -> bool {
        matches!(self, Access::Read | Access::Update)
    }

    pub fn writes(self) -> bool {
        matches!(self, Access::Overwrite | Access::Update)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Alignment {
    /// To [`VECTOR_BYTES`]. `advice` ends the message that refuses another address.
    Vector { advice: &'static str },
    /// To its elements.
    Element,
    /// To its elements, and the caller has said to expect no more.
    Unaligned,
}

/// The memory that a batch of matrices covers, apart from where it starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Footprint {
    pub dtype: DType,
    pub strides: Strides,
    /// The batch count, rows and columns.
    pub sizes: [usize; 3],
}

impl Footprint {
    pub fn packed(dtype: DType, count: usize) -> Footprint {
        Footprint { dtype, strides: Strides::row_major(1, count), sizes: [1, 1, count] }
    }

    /// One matrix whose rows are contiguous.
    #[cfg(feature = "moe")]
    pub fn of_rows(dtype: DType, [rows, cols]: [usize; 2], row: usize) -> Footprint {
        Footprint { dtype, strides: Strides { row, col: 1, batch: 0 }, sizes: [1, rows, cols] }
    }

    /// All of it at `address`, with the strides that suit kernels where an axis has one element. Its sizes are below 2^32.
    #[cfg(feature = "moe")]
    pub fn at(&self, address: u64) -> super::Matrices {
        let [count, rows, cols] = self.sizes;
        super::Matrices::of(self.dtype, address, self.strides.normalized(count, rows, cols), [0; 3], self.sizes)
    }

    /// The elements from the first to the last. It saturates, as [`bytes`](Self::bytes) does.
    pub fn span(&self) -> usize {
        let [batch, rows, cols] = self.sizes;
        self.strides.span(batch, rows, cols).unwrap_or(usize::MAX)
    }

    pub fn bytes(&self) -> usize {
        self.span().saturating_mul(self.dtype.size())
    }

    /// This and what follows need at most [`MAX_BYTES`].
    fn axes(&self) -> [Term; 3] {
        let strides = [self.strides.batch, self.strides.row, self.strides.col];
        std::array::from_fn(|axis| match self.sizes[axis] {
            0 | 1 => Term::default(),
            length => Term { step: (strides[axis] * self.dtype.size()) as u64, last: length as u64 - 1 },
        })
    }

    pub fn may_overlap_itself(&self) -> bool {
        self.span() != 0 && may_repeat(&self.axes(), &mut [Term::default(); 3])
    }

    /// Whether this, at `address`, may share a byte with `other` at `other_address`. Neither is empty.
    pub fn may_overlap(&self, address: u64, other: &Footprint, other_address: u64) -> bool {
        // Count this one's offsets forward from its first byte, and the other's back from its last.
        let within_elements = Term { step: 1, last: (self.dtype.size() + other.dtype.size() - 2) as u64 };
        let ([a, b, c], [d, e, f]) = (self.axes(), other.axes());
        let distance = (other_address + other.bytes() as u64 - 1).checked_sub(address);
        distance.is_some_and(|distance| may_sum_to(&mut [within_elements, a, b, c, d, e, f], distance))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn footprints() -> impl Strategy<Value = Footprint> {
        let dtypes = prop::sample::select(&[DType::U8, DType::F16, DType::F32]);
        (dtypes, [1..4usize, 1..5, 1..5], [0..30usize, 0..30, 0..60]).prop_map(|(dtype, sizes, [row, col, batch])| {
            Footprint { dtype, strides: Strides { row, col, batch }, sizes }
        })
    }

    fn bytes(of: &Footprint, address: u64) -> HashSet<u64> {
        let (Footprint { strides, sizes: [batch, rows, cols], .. }, size) = (*of, of.dtype.size());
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
            dtype: DType::F16,
            strides: Strides { row, col, batch },
            sizes: [999, 70_001, cols],
        };
        let (left, right) = (view(9000, 1, 9000 * 70_001 + 8, 4000), view(9000, 1, 9000 * 70_001 + 8, 5000));
        assert!(!left.may_overlap(0, &right, 8000) && !right.may_overlap(8000, &left, 0));
        assert!(left.may_overlap(0, &right, 7998) && left.may_overlap(0, &right, 8002));
        let every_other = view(9001, 2, 9001 * 70_003, 4000);
        assert!(!every_other.may_overlap(2, &every_other, 0) && every_other.may_overlap(4, &every_other, 0));
    }
}
