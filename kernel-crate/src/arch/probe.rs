//! Instructions whose bits AMD's guides leave open, each by itself. They are for `wavetile selftest`, which compares a
//! GPU's bits with the emulator's, and may change in any version.

/// The words of `a` and of `b` in a lane, which the deepest matrix instruction needs.
pub const OPERAND_WORDS: usize = 8;
/// The words of `c`.
pub const RESULT_WORDS: usize = 8;

/// What becomes of `c`. All but the last use the first word of each operand.
#[derive(Clone, Copy)]
pub enum Instruction {
    Reciprocal,
    ReciprocalRoot,
    Root,
    Exponential,
    Logarithm,
    Sine,
    Cosine,
    Add,
    Maximum,
    ToF16,
    /// `c` plus two products of f16.
    Dot2,
    /// `a` as an 8-bit float, with `b` as the seed.
    StochasticRounding,
    AtomicAdd,
    PackedAtomicAdd,
    /// The deepest product that takes at most `bytes` of each operand from a lane.
    Matrix {
        bytes: u32,
    },
}

/// Runs `instruction`, which must fold to a constant, on this thread's `a`, `b` and `c`. `T` is the type of a product.
///
/// # Safety
/// The chip has the instruction, and the whole wave makes the call. For each thread of the launch, `operands` has `a`
/// and then `b`, and `results` has `c`. Both are aligned to 32 bytes.
#[inline]
#[cfg_attr(not(target_arch = "amdgpu"), allow(unused_variables, clippy::extra_unused_type_parameters))]
pub unsafe fn run<T: crate::Element>(instruction: Instruction, operands: *const u32, results: *mut u32) {
    cfg_select! {
        // SAFETY: the caller's contract.
        target_arch = "amdgpu" => { unsafe { amd::run::<T>(instruction, operands, results) } }
        _ => { unreachable!("these are AMD's instructions") }
    }
}

#[cfg(target_arch = "amdgpu")]
mod amd {
    use super::Instruction::{self, *};
    use super::{OPERAND_WORDS, RESULT_WORDS};
    use crate::arch::{self, Chunk, shared::bits};

    #[derive(Clone, Copy)]
    #[repr(simd)]
    struct F16x2([f16; 2]);

    unsafe extern "unadjusted" {
        #[link_name = "llvm.amdgcn.sqrt.f32"]
        safe fn root(x: f32) -> f32;
        #[link_name = "llvm.amdgcn.sin.f32"]
        safe fn sine(turns: f32) -> f32;
        #[link_name = "llvm.amdgcn.cos.f32"]
        safe fn cosine(turns: f32) -> f32;
        #[link_name = "llvm.maxnum.f32"]
        safe fn maximum(a: f32, b: f32) -> f32;
        #[link_name = "llvm.amdgcn.fdot2"]
        safe fn dot2(a: F16x2, b: F16x2, c: f32, clamp: bool) -> f32;
        #[link_name = "llvm.amdgcn.cvt.sr.fp8.f32"]
        safe fn round_stochastically(x: f32, seed: u32, old: u32, byte: u32) -> u32;
        #[link_name = "llvm.amdgcn.raw.buffer.atomic.fadd.f32"]
        fn atomic_add(x: f32, descriptor: Chunk, voffset: u32, soffset: u32, flags: u32) -> f32;
        #[link_name = "llvm.amdgcn.raw.buffer.atomic.fadd.v2f16"]
        fn packed_atomic_add(x: F16x2, descriptor: Chunk, voffset: u32, soffset: u32, flags: u32) -> F16x2;
    }

    #[inline]
    pub unsafe fn run<T: crate::Element>(instruction: Instruction, operands: *const u32, results: *mut u32) {
        let thread = (arch::workgroup_id()[0] * arch::threads() + arch::thread_id()) as usize;
        let (region, offset) = (arch::descriptor(results.cast(), true), (4 * RESULT_WORDS * thread) as u32);
        // SAFETY: the caller's contract.
        unsafe {
            let (a, c) = (operands.add(2 * OPERAND_WORDS * thread), results.add(RESULT_WORDS * thread));
            let b = a.add(OPERAND_WORDS);
            let (x, y) = (f32::from_bits(*a), f32::from_bits(*b));
            *c = match instruction {
                Reciprocal => arch::recip(x).to_bits(),
                ReciprocalRoot => arch::rsqrt(x).to_bits(),
                Root => root(x).to_bits(),
                Exponential => arch::exp2(x).to_bits(),
                Logarithm => arch::log2(x).to_bits(),
                Sine => sine(x).to_bits(),
                Cosine => cosine(x).to_bits(),
                Add => (x + y).to_bits(),
                Maximum => maximum(x, y).to_bits(),
                ToF16 => arch::narrow_f16(x).to_bits().into(),
                Dot2 => dot2(bits(*a), bits(*b), f32::from_bits(*c), false).to_bits(),
                StochasticRounding => round_stochastically(x, *b, 0, 0),
                AtomicAdd => {
                    atomic_add(x, region, offset, 0, 0);
                    return;
                }
                PackedAtomicAdd => {
                    packed_atomic_add(bits(*a), region, offset, 0, 0);
                    return;
                }
                Matrix { bytes } => {
                    return arch::mma::<T, T>(a.cast(), b.cast(), c.cast(), arch::mma_bytes(T::DTYPE, bytes));
                }
            };
        }
    }
}
