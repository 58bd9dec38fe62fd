//! A grouped product: everything but the data.

use wavetile_instances::grouped::Family;
use wavetile_kernel::gemm::grouped::Cut;

use super::planner::{Question, has_vectors};
use crate::error::require;
use crate::operator::{Access, Footprint, Requirement, Strides};
use crate::{DType, Result};

/// A, B, the groups' ends, the bias and C.
pub(crate) const OPERANDS: usize = 5;
pub(crate) const MOST_GROUPS: usize = 1 << 14;

/// Products of f16 or bf16, of which each is for one group. A group ends at its `i32` in device memory, and starts where
/// the one before it ends. Ends that fall, or lie outside, give unspecified values in C and touch nothing else.
///
/// Nothing is checked until it is planned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Problem {
    dtype: DType,
    pub(super) cuts_depth: bool,
    groups: usize,
    pub(super) size: [usize; 3],
    strides: [Strides; 3],
    has_bias: bool,
    unaligned: bool,
}

impl Problem {
    /// The groups share out the rows of A (M x K) and C (M x N), and each has a B (K x N) of its own. C's rows after the
    /// last group become zeros. All are packed and row-major.
    pub fn of_rows(dtype: DType, groups: usize, size @ [m, n, k]: [usize; 3]) -> Problem {
        let strides = [Strides::row_major(m, k), Strides::row_major(k, n), Strides::row_major(m, n)];
        Problem { dtype, cuts_depth: false, groups, size, strides, has_bias: false, unaligned: false }
    }

    /// The groups share out K, and each has a C of its own, which is zeros if it is empty. That is the gradient of the
    /// other's B. A is column-major, which with a row-major B is the fast layout here.
    pub fn of_depth(dtype: DType, groups: usize, size @ [m, _, k]: [usize; 3]) -> Problem {
        Problem { cuts_depth: true, ..Problem::of_rows(dtype, groups, size) }.a(Strides::column_major(m, k))
    }

    /// A's strides.
    pub fn a(mut self, strides: Strides) -> Problem {
        self.strides[0] = strides;
        self
    }

    /// B's strides. That of the batch goes from one group's to the next.
    pub fn b(mut self, strides: Strides) -> Problem {
        self.strides[1] = strides;
        self
    }

    /// C's strides, likewise.
    pub fn c(mut self, strides: Strides) -> Problem {
        self.strides[2] = strides;
        self
    }

    /// Adds to each row its group's N values, which are packed. Groups of K have no bias.
    pub fn bias(self, has_bias: bool) -> Problem {
        Problem { has_bias, ..self }
    }

    /// Whether A or B may start off a 16-byte boundary, which takes a slower kernel.
    pub fn unaligned(self, unaligned: bool) -> Problem {
        Problem { unaligned, ..self }
    }

    pub(crate) fn requirements(&self) -> [Requirement; OPERANDS] {
        let (Problem { dtype, groups, size: [m, n, k], strides: [a, b, c], .. }, read) = (*self, Access::Read);
        let [bs, cs] = if self.cuts_depth { [1, groups] } else { [groups, 1] };
        let bias = Footprint { dtype, strides: Strides::row_major(1, n), sizes: [groups, 1, n] };
        [
            Requirement::new("A", read, Footprint { dtype, strides: a, sizes: [1, m, k] }).in_vectors(self.unaligned),
            Requirement::new("B", read, Footprint { dtype, strides: b, sizes: [bs, k, n] }).in_vectors(self.unaligned),
            Requirement::new("the groups' ends", read, Footprint::packed(DType::I32, groups)),
            Requirement::new("the bias", read, self.has_bias.then_some(bias)),
            Requirement::new("C", Access::Overwrite, Footprint { dtype, strides: c, sizes: [cs, m, n] }),
        ]
    }

    pub(super) fn check(&self) -> Result<()> {
        let Problem { dtype, groups, size, .. } = *self;
        require!(matches!(dtype, DType::F16 | DType::Bf16), "a grouped product is of f16 or bf16, not {dtype}");
        require!(groups <= MOST_GROUPS, "a grouped product has at most {MOST_GROUPS} groups, not {groups}");
        require!(size.iter().all(|&it| it < 1 << 31), "M, N and K are under 2^31, not {size:?}");
        require!(!(self.cuts_depth && self.has_bias), "groups along K take no bias");
        self.requirements().iter().try_for_each(Requirement::check)
    }

    pub(super) fn question(&self) -> Question {
        let [a, b, .., c] = self.requirements().map(|it| it.footprint.at(0));
        Question {
            cut: if self.cuts_depth { Cut::Depth } else { Cut::RowsAndRest },
            family: Family::Plain,
            a,
            b: b.transposed(),
            is_aligned: !self.unaligned,
            picks: [false; 2],
            has_gate: false,
            has_lines: has_vectors(&c, true),
            rows: self.size[0] as u32,
            share: 1.0,
            groups: self.groups as u32,
            is_whole: false,
        }
    }
}
