//! Matrix products of register tiles.

use super::Tile;
use crate::arch::{self, BLOCK_REGS, loops::unroll};
use crate::layout::{Distribution, Message, MmaRepeats, expect_eq};
use crate::{DType, E4m3, E4m3Fnuz, E5m2, E5m2Fnuz, Element, Target, bf16, f16};

/// An element type that matrix instructions multiply.
pub trait Operand: Element {
    /// What its products are summed in.
    type Acc: Element;
}

macro_rules! operands {
    ($($operand:ty => $acc:ty),*) => {$(
        impl Operand for $operand {
            type Acc = $acc;
        }
    )*};
}

operands!(f16 => f32, bf16 => f32, f32 => f32, i8 => i32, E4m3 => f32, E5m2 => f32, E4m3Fnuz => f32, E5m2Fnuz => f32);

/// Whether `target` has an instruction that multiplies `a` by `b`.
pub const fn has_mma(target: Target, a: DType, b: DType) -> bool {
    if a.is_fp8() && b.is_fp8() {
        let has_fp8 = !matches!(target, Target::Gfx908 | Target::Gfx90a);
        has_fp8 && a.is_fnuz() == target.uses_fnuz() && b.is_fnuz() == target.uses_fnuz()
    } else {
        a.is(b) && matches!(a, DType::F16 | DType::Bf16 | DType::F32 | DType::I8)
    }
}

impl<T: Element, D: Distribution> Tile<T, D> {
    /// Adds `a` (M x K) times the transpose of `b` (N x K). One [`MmaPlan`](crate::layout::MmaPlan) must give all
    /// three distributions, and the whole wave must make the call.
    #[inline]
    pub fn mma<A: Operand<Acc = T>, B: Operand<Acc = T>, DA: Distribution, DB: Distribution>(
        &mut self,
        a: &Tile<A, DA>,
        b: &Tile<B, DB>,
    ) {
        const {
            expect_eq("mma: rows of A", DA::MAP.rows(), D::MAP.rows());
            expect_eq("mma: rows of B, which is N x K", DB::MAP.rows(), D::MAP.cols());
        }
        self.mma_part([0, 0], a, b);
    }

    /// As [`mma`](Self::mma), into one of the equal parts that the accumulator divides into. `part` counts parts down
    /// and across, and must fold to a constant.
    #[inline]
    pub fn mma_part<A: Operand<Acc = T>, B: Operand<Acc = T>, DA: Distribution, DB: Distribution>(
        &mut self,
        part: [u32; 2],
        a: &Tile<A, DA>,
        b: &Tile<B, DB>,
    ) {
        let (blocks, bytes) = const {
            if !has_mma(Target::CURRENT, A::DTYPE, B::DTYPE) {
                let chip = Message::new(Target::CURRENT.name()).text(" has no instruction that multiplies ");
                chip.text(A::DTYPE.name()).text(" by ").text(B::DTYPE.name()).fail()
            }
            let blocks = MmaRepeats::of(A::DTYPE, &DA::MAP, &DB::MAP, &D::MAP);
            (blocks, arch::mma_bytes(A::DTYPE, blocks.k * 16))
        };
        assert!(part[0] < blocks.whole[0] / blocks.m && part[1] < blocks.whole[1] / blocks.n);
        let (held, taken) = (blocks.k * 16 / size_of::<A>() as u32, bytes / size_of::<A>() as u32);
        // K is outermost, so that no instruction waits for the result of the one before it.
        unroll(held / taken * blocks.m * blocks.n, |index| {
            let (k, i, j) = (index / (blocks.m * blocks.n) * taken, index / blocks.n % blocks.m, index % blocks.n);
            let block = (part[0] * blocks.m + i) * blocks.whole[1] + part[1] * blocks.n + j;
            let sum = self.address_mut(block * BLOCK_REGS);
            // SAFETY: `MmaRepeats::of` proved that the tiles hold these blocks in this order, and tiles are aligned.
            unsafe { arch::mma::<A, B>(a.address(i * held + k), b.address(j * held + k), sum, bytes) }
        });
    }
}
