//! Copying a constant B, once, into the form that the fastest kernels read.

use wavetile_instances::support::{self, PREPARE_THREADS};
use wavetile_kernel::gemm::PACK_TILE;
use wavetile_kernel::tile::Geometry;

use super::MOST_ALONG_AN_AXIS;
use crate::gemm::planner::BLOCK_COLUMNS;
use crate::gemm::problem::{Description, Operand};
use crate::operator::{Alignment, Footprint, Matrices, Requirement};
use crate::{Error, Kernels, Result, Stream, Target};

/// B as it was stated and as it is launched.
pub(in crate::gemm) struct Preparation {
    stated: Description,
    launched: Description,
}

/// B, as N x K, in the shape in which its blocks are stored.
pub(super) fn in_blocks(b: Matrices) -> Matrices {
    let (Geometry { rows, cols, .. }, folded) = (b.geometry, BLOCK_COLUMNS as u32);
    Matrices { geometry: Geometry::row_major(rows.div_ceil(folded), cols * folded), ..b }
}

impl Preparation {
    /// `None` if the problem's B is not prepared.
    pub fn of(stated: &Description, target: Target) -> Option<Preparation> {
        stated.prepared_b.then(|| Preparation { stated: *stated, launched: stated.on(target) })
    }

    fn count(&self) -> usize {
        if self.launched.b.batch == 0 { self.stated.batch.min(1) } else { self.stated.batch }
    }

    /// What a launch asks of the prepared B.
    pub fn requirement(&self) -> Requirement {
        let Description { n, b, b_type, prepared_b, .. } = self.launched;
        let columns = if prepared_b { n.next_multiple_of(BLOCK_COLUMNS) } else { n };
        Requirement {
            name: "the prepared B",
            footprint: Footprint::packed(b_type, self.count().saturating_mul(columns).saturating_mul(b.col)),
            alignment: Alignment::Vector { advice: "" },
            ..self.stated.requirements()[Operand::B as usize]
        }
    }

    /// Queues the copy.
    ///
    /// # Safety
    /// `from` is the stated B and `to` meets the requirement, in the stream's device until the work has finished.
    pub unsafe fn launch(&self, stream: &Stream, from: u64, to: u64) -> Result<()> {
        let (Description { n, k, b_type, .. }, count) = (self.stated, self.count());
        if count == 0 || n == 0 || k == 0 {
            return Ok(());
        }
        let count =
            u32::try_from(count).map_err(|_| Error::Unsupported("a prepared B has under 2^32 matrices".into()))?;
        let matrices = |problem: &Description, at| {
            Matrices::of(b_type, at, problem.b.transposed(), [0; 3], [count as usize, n, k])
        };
        let (from, to) = (matrices(&self.stated, from), matrices(&self.launched, to));
        let (copier, to, tile) = match self.launched.prepared_b {
            true => (support::preparer(b_type), in_blocks(to), [PREPARE_THREADS, 1]),
            false => (support::packer(b_type, b_type), to, [PACK_TILE; 2]),
        };
        let (symbol, call) = copier.ok_or_else(|| Error::Unsupported(format!("no kernel prepares {b_type}")))?;
        let [down, deep] = [to.geometry.rows.div_ceil(tile[1]), count].map(|it| it.min(MOST_ALONG_AN_AXIS));
        // Packing goes round a grid that is too narrow. Blocks have too short a K to need that.
        let across = to.geometry.cols.div_ceil(tile[0]).min(1 << 20);
        // SAFETY: the caller's contract.
        let call = unsafe { call(from.read(), to.write()) };
        stream.launch(&Kernels::prebuilt().load(stream.device(), symbol)?, [across, down, deep], call)
    }
}
