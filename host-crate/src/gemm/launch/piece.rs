//! The part of a problem that one launch takes, which is all of it unless it has millions of tiles, and its operands
//! in the form that kernels take.

use wavetile_kernel::gemm::Fused;
use wavetile_kernel::tile::Batch;

use super::preparing::in_blocks;
use crate::DType;
use crate::gemm::problem::{Axis, Description, Operand};
use crate::operator::{Matrices, Strides};

/// The address of each operand.
pub(super) type Addresses = [u64; Operand::COUNT];

/// A block of C's matrices, rows and columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Piece {
    pub start: [usize; 3],
    pub size: [usize; 3],
}

impl Piece {
    /// The largest piece from the start of C that has at most `most_tiles`.
    pub fn first(problem: &Description, tile: [u32; 3], most_tiles: u64) -> Piece {
        let (mut size, mut room) = ([problem.batch, problem.m, problem.n], most_tiles as usize);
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

    /// This piece's share of an operand that the problem has, as matrices along `axes`.
    #[inline]
    fn share(&self, problem: &Description, at: &Addresses, operand: Operand, axes: [Axis; 2]) -> Matrices {
        let strides = problem.strides_along(operand, axes).unwrap_or(Strides { row: 0, col: 0, batch: 0 });
        let [(top, rows), (left, cols)] = axes.map(|axis| match axis {
            Axis::M => (self.start[1], self.size[1]),
            Axis::N => (self.start[2], self.size[2]),
            whole => (0, problem.length(whole)),
        });
        let (start, size) = ([self.start[0], top, left], [self.size[0], rows, cols]);
        Matrices::of(problem.dtype(operand), at[operand as usize], strides, start, size)
    }

    /// This piece's rows of A and columns of B, each by K.
    pub fn inputs(&self, problem: &Description, at: &Addresses) -> [Matrices; 2] {
        let [a, b] = [(Operand::A, Axis::M), (Operand::B, Axis::N)]
            .map(|(side, rows)| self.share(problem, at, side, [rows, Axis::K]));
        [a, if problem.prepared_b { in_blocks(b) } else { b }]
    }

    pub fn like_c(&self, problem: &Description, at: &Addresses, operand: Operand) -> Matrices {
        self.share(problem, at, operand, [Axis::M, Axis::N])
    }

    /// This piece of C, with the operations on it.
    ///
    /// # Safety
    /// The addresses are the problem's operands, in device memory until the kernel ends.
    pub unsafe fn output(&self, problem: &Description, at: &Addresses) -> Fused<'static> {
        // SAFETY: the caller's contract, and the piece lies inside each operand.
        let term = |operand| problem.strides(operand).map(|_| unsafe { self.like_c(problem, at, operand).read() });
        let scales = |operand| term(operand).map_or(Batch::empty(), |scales| scales.typed());
        // SAFETY: as above.
        let fused = Fused::new(unsafe { self.like_c(problem, at, Operand::C).write() })
            .alpha_beta(problem.alpha, problem.beta)
            .scales(scales(Operand::ScaleA), scales(Operand::ScaleB))
            .bias(term(Operand::Bias).unwrap_or(Batch::<f32>::empty().into()))
            .activation(problem.activation);
        match problem.factors {
            [alpha, beta] if problem.c_type == DType::F64 => fused.alpha_beta_in_f64(alpha, beta),
            _ if problem.batch_invariant => fused.invariant(),
            _ => fused,
        }
    }
}
