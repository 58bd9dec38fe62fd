//! Copying A or B into the workspace, in the form that the chosen instance reads.

use wavetile_instances::support::{self, Pack};
use wavetile_kernel::gemm::PACK_TILE;
use wavetile_kernel::tile::Geometry;

use super::MOST_ALONG_AN_AXIS;
use crate::gemm::planner::Packed;
use crate::operator::{Matrices, Workspace};
use crate::{DType, Device, Error, Kernel, Kernels, Result, Stream};

pub(super) struct Packing {
    form: Packed,
    offset: u64,
    kernel: Kernel,
    call: Pack,
}

impl Packing {
    pub fn new(device: &Device, from: DType, form: Packed, workspace: &mut Workspace) -> Result<Packing> {
        let missing = || Error::Unsupported(format!("no kernel packs {from} as {}", form.dtype));
        let (symbol, call) = support::packer(from, form.dtype).ok_or_else(missing)?;
        let kernel = Kernels::prebuilt().load(device, symbol)?;
        Ok(Packing { form, offset: workspace.reserve(form.bytes), kernel, call })
    }

    /// Queues the copy of `from`, and gives the matrices to read in its place.
    ///
    /// # Safety
    /// `from` is device memory, no larger than the operand that this was planned for, and so is the workspace.
    pub unsafe fn launch(&self, stream: &Stream, from: &Matrices, workspace: u64) -> Result<Matrices> {
        let Packed { dtype, k, row_stride, .. } = self.form;
        let geometry = Geometry { cols: k as u32, row_stride: row_stride as u64, col_stride: 1, ..from.geometry };
        // A matrix that the batch shares is copied once.
        let (distinct, stride) =
            if from.stride == 0 { (1, 0) } else { (from.count, u64::from(geometry.rows) * geometry.row_stride) };
        let to = Matrices { dtype, address: workspace + self.offset, geometry, count: distinct, stride };
        if k > 0 {
            let grid = [geometry.cols.div_ceil(PACK_TILE), geometry.rows.div_ceil(PACK_TILE), distinct];
            // SAFETY: the caller's contract.
            let call = unsafe { (self.call)(from.read(), to.write()) };
            stream.launch(&self.kernel, grid.map(|count| count.min(MOST_ALONG_AN_AXIS)), call)?;
        }
        Ok(Matrices { count: from.count, ..to })
    }
}
