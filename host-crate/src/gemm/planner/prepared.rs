//! The form that a constant B is prepared in. It depends on the chip, the types, N and K, and never on M.

use super::fit::{COPY_ALIGNMENT, MAX_LEADING_BYTES};
use super::instance;
use crate::Target;
use crate::gemm::problem::Description;
use crate::operator::Strides;

/// A block is this many columns of B by this many bytes of K: what one matrix instruction takes.
pub(in crate::gemm) const BLOCK_COLUMNS: usize = 16;
const BLOCK_BYTES: usize = 64;

impl Description {
    /// The problem that kernels on `target` see. Its B stays `prepared_b` if it is in blocks, and is otherwise a
    /// column-major copy whose columns start on cache lines.
    pub(in crate::gemm) fn on(self, target: Target) -> Description {
        let takes_blocks =
            |it: &instance::Instance| it.0.tiling.is_prepared && it.0.types == [self.a_type, self.b_type];
        self.in_form(self.prepared_b && instance::known(target).iter().any(takes_blocks))
    }

    pub(super) fn in_form(self, takes_blocks: bool) -> Description {
        if !self.prepared_b {
            return self;
        }
        let (size, bytes) = (self.b_type.size(), self.k * self.b_type.size());
        let in_blocks = takes_blocks && bytes.is_multiple_of(BLOCK_BYTES) && bytes < MAX_LEADING_BYTES;
        let (col, columns) = match in_blocks {
            true => (self.k, self.n.next_multiple_of(BLOCK_COLUMNS)),
            false => (bytes.next_multiple_of(COPY_ALIGNMENT) / size, self.n),
        };
        let batch = if self.b.batch == 0 || self.batch <= 1 { 0 } else { col.saturating_mul(columns) };
        Description { b: Strides { row: 1, col, batch }, unaligned_b: false, prepared_b: in_blocks, ..self }
    }
}
