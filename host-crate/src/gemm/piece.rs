//! The part of a problem that one launch takes, which is all of it unless it has millions of tiles, and its operands
//! in the form that kernels take.

use wavetile_kernel::gemm::Fused;
use wavetile_kernel::launch::{Pointer, PointerMut};
use wavetile_kernel::tile::{AnyBatch, AnyBatchMut, Batch, Geometry};

use super::intake::{Side, geometry};
use super::planner::MAX_ITEMS;
use super::{Addresses, Description, Scale, Strides};
use crate::DType;

/// Evenly spaced matrices at a device address.
#[derive(Clone, Copy)]
pub(super) struct Matrices {
    pub dtype: DType,
    pub address: u64,
    pub geometry: Geometry,
    pub count: u32,
    pub stride: u64,
}

impl Matrices {
    /// The `size` matrices, rows and columns from `start` of the operand at `address`.
    pub fn of(dtype: DType, address: u64, strides: Strides, start: [usize; 3], size: [usize; 3]) -> Matrices {
        // With K = 0 an input has no elements, and so nothing has bounded its strides.
        let skipped = start.into_iter().zip([strides.batch, strides.row, strides.col]);
        let skipped = skipped.fold(0usize, |sum, (index, stride)| sum.wrapping_add(index.wrapping_mul(stride)));
        let address = address.wrapping_add(skipped.wrapping_mul(dtype.size()) as u64);
        let (geometry, count) = (geometry(strides, size[1], size[2]), size[0] as u32);
        Matrices { dtype, address, geometry, count, stride: strides.batch as u64 }
    }

    pub fn transposed(self) -> Matrices {
        Matrices { geometry: self.geometry.transposed(), ..self }
    }

    /// # Safety
    /// Every element is device memory until the kernel that gets them ends.
    pub unsafe fn read(&self) -> AnyBatch<'static> {
        // SAFETY: the caller's contract.
        unsafe { AnyBatch::from_raw(self.dtype, Pointer::new(self.address), self.geometry, self.count, self.stride) }
    }

    /// # Safety
    /// As [`read`](Self::read).
    pub unsafe fn write(&self) -> AnyBatchMut<'static> {
        let Matrices { dtype, address, geometry, count, stride } = *self;
        // SAFETY: the caller's contract.
        unsafe { AnyBatchMut::from_raw(dtype, PointerMut::new(address), geometry, count, stride) }
    }
}

/// A block of C's matrices, rows and columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Piece {
    pub start: [usize; 3],
    pub size: [usize; 3],
}

impl Piece {
    /// The largest piece from the start of C that has at most [`MAX_ITEMS`] tiles.
    pub fn first(problem: &Description, tile: [u32; 3]) -> Piece {
        let (mut size, mut room) = ([problem.batch, problem.m, problem.n], MAX_ITEMS as usize);
        for (size, unit) in size.iter_mut().zip([1, tile[0] as usize, tile[1] as usize]).rev() {
            *size = (*size).min(room * unit);
            room /= size.div_ceil(unit);
        }
        Piece { start: [0; 3], size }
    }

    /// The piece after this one, when C is cut into pieces like `first`.
    pub fn next(&self, problem: &Description, first: &Piece) -> Option<Piece> {
        let (whole, mut start) = ([problem.batch, problem.m, problem.n], self.start);
        let axis = (0..3).rev().find(|&axis| start[axis] + self.size[axis] < whole[axis])?;
        start[axis] += self.size[axis];
        start[axis + 1..].fill(0);
        Some(Piece { start, size: std::array::from_fn(|axis| first.size[axis].min(whole[axis] - start[axis])) })
    }

    /// This piece's rows of A and columns of B, each by K.
    pub fn inputs(&self, problem: &Description, sides: &[Side; 2], addresses: &Addresses) -> [Matrices; 2] {
        std::array::from_fn(|side| {
            let (start, size) =
                ([self.start[0], self.start[1 + side], 0], [self.size[0], self.size[1 + side], problem.k]);
            Matrices::of(sides[side].dtype, [addresses.a, addresses.b][side], sides[side].strides, start, size)
        })
    }

    pub fn c(&self, problem: &Description, addresses: &Addresses) -> Matrices {
        Matrices::of(problem.c_type, addresses.c, problem.c, self.start, self.size)
    }

    /// This piece of C, with the operations on it.
    ///
    /// # Safety
    /// The addresses are the problem's operands, in device memory until the kernel ends.
    pub unsafe fn output(&self, problem: &Description, addresses: &Addresses) -> Fused<'static> {
        let like_c = |dtype, address, strides| Matrices::of(dtype, address, strides, self.start, self.size);
        // SAFETY: the caller's contract, and the piece lies inside each operand.
        unsafe {
            let scales = |address, strides: Option<Strides>| {
                strides.map_or(Batch::empty(), |strides| like_c(DType::F32, address, strides).read().typed())
            };
            let scale_a = scales(addresses.scale_a, problem.scale_a.map(Scale::strides));
            let scale_b = scales(addresses.scale_b, problem.scale_b.map(|scale| scale.strides().transposed()));
            let c = Fused::new(self.c(problem, addresses).write());
            let c = c.alpha_beta(problem.alpha, problem.beta).scales(scale_a, scale_b).activation(problem.activation);
            match problem.bias {
                Some(strides) => c.bias(like_c(problem.c_type, addresses.bias, strides).read()),
                None => c,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gemm::Problem;

    #[test]
    fn pieces_cover_c_and_each_fits_one_launch() {
        let huge = i32::MAX as usize;
        for [batch, m, n] in [[3, 100, 70], [1 << 33, 1, 1], [2, huge, 3], [1, 70, huge], [5, 70_000, 70_000]] {
            let problem = Problem::<f32>::new(m, n, 1).batch(batch).describe().unwrap();
            let first = Piece::first(&problem, [64, 32, 16]);
            let pieces: Vec<_> = std::iter::successors(Some(first), |piece| piece.next(&problem, &first)).collect();
            for Piece { start, size } in &pieces {
                assert!(size[0] * size[1].div_ceil(64) * size[2].div_ceil(32) <= MAX_ITEMS as usize);
                assert!(start[1] % 64 == 0 && start[2] % 32 == 0);
                assert!((0..3).all(|axis| start[axis] + size[axis] <= [batch, m, n][axis]));
            }
            assert!(pieces.is_sorted_by(|earlier, later| earlier.start < later.start));
            assert_eq!(pieces.iter().map(|piece| piece.size.iter().product::<usize>()).sum::<usize>(), batch * m * n);
        }
    }
}
