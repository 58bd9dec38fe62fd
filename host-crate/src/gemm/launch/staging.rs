//! The launches around a product that is not the whole of its problem: see [`Description::core`].

use wavetile_instances::result::pack_result;
use wavetile_kernel::gemm::PACK_TILE;
use wavetile_kernel::tile::{Batch, BatchMut};

use super::piece::{Addresses, Piece};
use crate::gemm::problem::{Description, Operand};
use crate::operator::{Matrices, Strides, Workspace};
use crate::{DType, Device, Kernel, Kernels, Result, Stream};

/// Each workgroup ends with an atomic on one address, and this many fill any GPU.
const MOST_WORKGROUPS: u32 = 4096;

pub(in crate::gemm) struct Staging {
    stated: Description,
    /// Where in the workspace the product goes, if not to C.
    offset: Option<u64>,
    /// `None` if nothing is copied.
    kernel: Option<Kernel>,
}

impl Staging {
    pub const SYMBOL: &str = "pack_result";

    /// `None` if the product is the whole of it.
    pub fn new(device: &Device, stated: &Description, workspace: &mut Workspace) -> Result<Option<Staging>> {
        if !stated.is_staged() && stated.c_in.is_none() {
            return Ok(None);
        }
        let offset = stated.is_staged().then(|| workspace.reserve(stated.core().footprint(Operand::C).bytes()));
        let copies = offset.is_some() || stated.copied_old_value().is_some();
        let kernel = copies.then(|| Kernels::prebuilt().load(device, Self::SYMBOL)).transpose()?;
        Ok(Some(Staging { stated: *stated, offset, kernel }))
    }

    /// Queues all that the problem needs, and in the middle has `product` queue its core on these addresses.
    ///
    /// # Safety
    /// As [`Sequence::launch`](crate::operator::Sequence::launch).
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        at: Addresses,
        workspace: u64,
        product: impl FnOnce(Addresses) -> Result<()>,
    ) -> Result<()> {
        let (stated, mut core) = (&self.stated, at);
        core[Operand::C as usize] = self.offset.map_or(at[Operand::C as usize], |offset| workspace + offset);
        if stated.takes_c_in_as_bias() {
            core[Operand::Bias as usize] = at[Operand::CIn as usize];
        }
        let whole = Piece { start: [0; 3], size: [stated.batch, stated.m, stated.n] };
        let operand = |operand| stated.strides(operand).map(|_| whole.like_c(stated, &at, operand));
        let sums = whole.like_c(&stated.core(), &core, Operand::C);
        let one = |address| Matrices::of(DType::F32, address, Strides::row_major(1, 1), [0; 3], [1; 3]);
        let amax = stated.amax.then(|| one(at[Operand::Amax as usize]));
        // SAFETY: the caller's contract covers the operands and the workspace.
        unsafe {
            if let Some(amax) = amax {
                // No matrix reads as zeros.
                self.convert(stream, Matrices { count: 0, ..amax }, amax, None, None)?;
            }
            if let Some(old) = stated.copied_old_value().and_then(operand) {
                self.convert(stream, old, sums, None, None)?;
            }
            product(core)?;
            match operand(Operand::C).filter(|_| self.offset.is_some()) {
                Some(c) => self.convert(stream, sums, c, operand(Operand::ScaleC), amax),
                None => Ok(()),
            }
        }
    }

    /// # Safety
    /// All are device memory until the kernel ends.
    unsafe fn convert(
        &self,
        stream: &Stream,
        from: Matrices,
        to: Matrices,
        scale: Option<Matrices>,
        amax: Option<Matrices>,
    ) -> Result<()> {
        let Some(kernel) = &self.kernel else { return Ok(()) };
        // The kernel writes along rows.
        let turns = to.geometry.rows > 1 && to.geometry.col_stride > to.geometry.row_stride;
        let [from, to] = [from, to].map(|it| if turns { it.transposed() } else { it });
        let ([rows, cols], mut room) = (to.geometry.shape().map(|size| size.div_ceil(PACK_TILE)), MOST_WORKGROUPS);
        let grid = [cols, rows, to.count].map(|wanted| {
            let given = wanted.min(room);
            room /= given;
            given
        });
        // SAFETY: the caller's contract.
        let call = unsafe {
            let scale = scale.map_or(Batch::empty(), |scale| scale.read().typed());
            let largest = amax.map_or(BatchMut::empty(), |amax| amax.write().bits()).matrix(0);
            pack_result(from.read(), to.write(), scale, largest)
        };
        stream.launch(kernel, grid, call)
    }
}
