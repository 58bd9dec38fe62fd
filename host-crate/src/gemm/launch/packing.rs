//! Copying A, B or both into the workspace, in the form that the chosen instance reads.

use wavetile_instances::support::{self, Pack, PackBoth};
use wavetile_kernel::gemm::PACK_TILE;
use wavetile_kernel::tile::Geometry;

use super::MOST_ALONG_AN_AXIS;
use crate::gemm::planner::Packed;
use crate::operator::{Matrices, Workspace};
use crate::{DType, Device, Error, Kernel, Kernels, Result, Stream};

pub(in crate::gemm) struct Packing {
    /// The form of A's copy and of B's, and where each lies in the workspace.
    copies: [Option<(Packed, u64)>; 2],
    kernels: Packers,
}

enum Packers {
    Each([Option<(Kernel, Pack)>; 2]),
    /// A small copy takes as long as its launch.
    Both(Kernel, PackBoth),
}

impl Packing {
    pub fn new(
        device: &Device,
        from: [DType; 2],
        forms: [Option<Packed>; 2],
        workspace: &mut Workspace,
    ) -> Result<Packing> {
        let load = |symbol| Kernels::prebuilt().load(device, symbol);
        let one = |from: DType, form: Packed| {
            let missing = || Error::Unsupported(format!("no kernel packs {from} as {}", form.dtype));
            let (symbol, call) = support::packer(from, form.dtype).ok_or_else(missing)?;
            Ok::<_, Error>((load(symbol)?, call))
        };
        let kernels = match both(device, from, forms) {
            Some((symbol, call)) => Packers::Both(load(symbol)?, call),
            None => {
                let [a, b] = [0, 1].map(|side| forms[side].map(|form| one(from[side], form)).transpose());
                Packers::Each([a?, b?])
            }
        };
        Ok(Packing { copies: forms.map(|form| form.map(|form| (form, workspace.reserve(form.bytes)))), kernels })
    }

    /// The kernels that [`new`](Self::new) would load.
    #[cfg(feature = "cli")]
    pub fn symbols(device: &Device, from: [DType; 2], forms: [Option<Packed>; 2]) -> Vec<&'static str> {
        let each = from.into_iter().zip(forms).filter_map(|(from, form)| Some(support::packer(from, form?.dtype)?.0));
        both(device, from, forms).map_or_else(|| each.collect(), |(symbol, _)| vec![symbol])
    }

    /// Queues the copies of `inputs`, and gives the matrices to read in their place.
    ///
    /// # Safety
    /// They are device memory, no larger than the operands that this was planned for, and so is the workspace.
    pub unsafe fn launch(&self, stream: &Stream, inputs: [Matrices; 2], workspace: u64) -> Result<[Matrices; 2]> {
        // The kernels write rows.
        let turned = |side: usize, matrices: Matrices| match self.copies[side] {
            Some((Packed { along_k: false, .. }, _)) => matrices.transposed(),
            _ => matrices,
        };
        let from = [0, 1].map(|side| turned(side, inputs[side]));
        let to = [0, 1].map(|side| match self.copies[side] {
            Some((form, offset)) => copy_of(&from[side], form, workspace + offset),
            None => from[side],
        });
        let grid = |Matrices { geometry, count, .. }: &Matrices, most_rows: u32| {
            let [rows, cols] = geometry.shape().map(|size| size.div_ceil(PACK_TILE));
            [cols.min(MOST_ALONG_AN_AXIS), rows.min(most_rows), MOST_ALONG_AN_AXIS.min(*count)]
        };
        match &self.kernels {
            _ if inputs[0].geometry.cols == 0 => {}
            Packers::Both(kernel, call) => {
                let [a, b] = to.each_ref().map(|to| grid(to, MOST_ALONG_AN_AXIS / 2));
                // SAFETY: the caller's contract.
                let call = unsafe { call(a[1], from[0].read(), to[0].write(), from[1].read(), to[1].write()) };
                stream.launch(kernel, [a[0].max(b[0]), a[1] + b[1], a[2].max(b[2])], call)?;
            }
            Packers::Each(kernels) => {
                for (side, (kernel, call)) in (0..).zip(kernels).filter_map(|(side, it)| Some((side, it.as_ref()?))) {
                    // SAFETY: the caller's contract.
                    let call = unsafe { call(from[side].read(), to[side].write()) };
                    stream.launch(kernel, grid(&to[side], MOST_ALONG_AN_AXIS), call)?;
                }
            }
        }
        Ok([0, 1].map(|side| Matrices { count: inputs[side].count, ..turned(side, to[side]) }))
    }
}

/// The kernel that packs both operands, if both only change their layout, and the build has it.
fn both(device: &Device, from: [DType; 2], forms: [Option<Packed>; 2]) -> Option<(&'static str, PackBoth)> {
    let keep_types = forms.map(|form| form.map(|it| it.dtype)) == from.map(Some);
    let share_a_grid = keep_types && Packed::launches(&forms) == 1;
    support::packer_of_both(from[0])
        .filter(|it| share_a_grid && Kernels::prebuilt().contains(device.info().target, it.0))
}

fn copy_of(from: &Matrices, Packed { dtype, length, leading, .. }: Packed, address: u64) -> Matrices {
    let geometry = Geometry { cols: length as u32, row_stride: leading as u64, col_stride: 1, ..from.geometry };
    // A matrix that the batch shares is copied once.
    let (count, stride) =
        if from.stride == 0 { (1, 0) } else { (from.count, u64::from(geometry.rows) * geometry.row_stride) };
    Matrices { dtype, address, geometry, count, stride }
}
