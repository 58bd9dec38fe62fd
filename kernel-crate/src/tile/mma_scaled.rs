//! Matrix products whose operands have a scale for each group of K.

use super::mma::{issue, prove, taken};
use super::{Operand, Tile};
use crate::arch::{self, BLOCK_REGS, loops::unroll, math::fma, schedule_fence};
use crate::layout::Distribution;

/// The blocks by which scaling follows multiplying, so that it never waits for the matrix unit.
const LAG: u32 = 2;

impl<D: Distribution> Tile<f32, D> {
    /// As [`mma_part`](Self::mma_part), but each element of the product is first multiplied by its own of `scales`, in f32.
    #[inline]
    pub fn mma_scaled<A: Operand<Acc = f32>, B: Operand<Acc = f32>, DA: Distribution, DB: Distribution>(
        &mut self,
        part: [u32; 2],
        (a, b): (&Tile<A, DA>, &Tile<B, DB>),
        scales: &Self,
    ) {
        let blocks = const { prove(A::DTYPE, B::DTYPE, &DA::MAP, &DB::MAP, &D::MAP) };
        assert!(part[0] < blocks.whole[0] / blocks.m && part[1] < blocks.whole[1] / blocks.n);
        let (len, taken, count) = (blocks.k * blocks.held[1], const { taken::<A, DB>() }, blocks.m * blocks.n);
        let first_reg = |n: u32| BLOCK_REGS * blocks.number(part, [n / blocks.n, n % blocks.n]);
        let (mut fresh, turns) = (Self::zero(), len / taken);
        // The vector unit works in the shadow of each matrix instruction.
        unroll((count + LAG) * turns, |index| {
            let (n, turn) = (index / turns, index % turns);
            if n < count {
                let [in_a, in_b] = [n / blocks.n, n % blocks.n].map(|row| row * len + turn * taken);
                let operands = [a.address(blocks.in_a(in_a)), b.address(in_b)];
                // SAFETY: by the proof the tiles hold these blocks in this order, and tiles are aligned.
                unsafe { issue::<A, B>(blocks, operands, fresh.address_mut(first_reg(n)), taken) }
            }
            unroll(BLOCK_REGS, |reg| {
                if n >= LAG && reg * turns / BLOCK_REGS == turn {
                    let reg = first_reg(n - LAG) + reg;
                    self.set(reg, fma(fresh.get(reg), scales.get(reg), self.get(reg)));
                }
            });
            if count > LAG {
                schedule_fence();
            }
        });
    }

    /// As [`mma_part`](Self::mma_part) on gfx950, over 128 bytes of e4m3 or, if `is_fp4`, of pairs of e2m1. The four
    /// lanes of a row have a word of E8M0 scales each, whose bytes are for their 32 of each 128 of K.
    /// The words are for all the rows of A and of B.
    #[inline]
    pub(crate) fn mma_microscaled<T: Operand<Acc = f32>, U: Operand<Acc = f32>, DA: Distribution, DB: Distribution>(
        &mut self,
        part: [u32; 2],
        (a, b): (&Tile<T, DA>, &Tile<U, DB>),
        (rows, columns): (&Tile<u32, impl Distribution>, &Tile<u32, impl Distribution>),
        is_fp4: bool,
    ) {
        let blocks = const {
            assert!(crate::Target::CURRENT.facts().has_microscaling && size_of::<T>() == 1 && DA::MAP.cols() == 128);
            prove(T::DTYPE, U::DTYPE, &DA::MAP, &DB::MAP, &D::MAP)
        };
        assert!(part[0] < blocks.whole[0] / blocks.m && part[1] < blocks.whole[1] / blocks.n);
        let count = blocks.m * blocks.n;
        unroll(count * if is_fp4 { 2 } else { 1 }, |index| {
            let (half, i, j) = (index / count, index % count / blocks.n, index % blocks.n);
            let operands = [a.address(32 * i + 16 * half), b.address(32 * j + 16 * half)];
            let scales = [rows.get(part[0] * blocks.m + i), columns.get(part[1] * blocks.n + j)];
            let sums = self.address_mut(BLOCK_REGS * blocks.number(part, [i, j]));
            // SAFETY: by the proof the tiles hold these blocks in this order, and tiles are aligned.
            unsafe { arch::mma_microscaled(is_fp4, operands, scales, half == 1, sums) }
        });
    }
}
