//! Kernels of one instruction each, for `wavetile selftest`. They may change in any version.

use wavetile_kernel::arch::probe::{self, Instruction::*};
use wavetile_kernel::chip::Encoding;
use wavetile_kernel::launch::{Call, Pointer, PointerMut};
use wavetile_kernel::tile::Workgroup;
use wavetile_kernel::{DType, E4m3, E4m3Fnuz, E5m2, E5m2Fnuz, Element, Target, bf16, f16, kernel};

use crate::chips::{AMD, MFMA, WMMA, chips, has_mfma};
use crate::radeon::WMMA_FP8;

pub struct Probe {
    pub symbol: &'static str,
    /// How the instruction's mnemonic starts.
    pub mnemonic: &'static str,
    /// The types of `a` and `b`, and of `c`.
    pub types: [DType; 2],
    /// The words of `a` and `b`, and of `c`, that it may use.
    pub words: [usize; 2],
    /// It has the contract of [`probe::run`], for workgroups of one wave.
    pub launcher: unsafe fn(Pointer<u32>, PointerMut<u32>) -> Call<'static>,
}

macro_rules! probe {
    ($name:literal $mnemonic:literal $instruction:expr, $input:ty => $result:ty, $targets:expr) => {{
        #[kernel(name = concat!("probe_", $name), waves = 1, targets = *$targets)]
        unsafe fn launcher(_: Workgroup, operands: Pointer<u32>, results: PointerMut<u32>) {
            // SAFETY: the launcher's contract.
            unsafe { probe::run::<$input>($instruction, operands.as_ptr(), results.as_ptr()) }
        }

        Probe {
            symbol: concat!("probe_", $name),
            mnemonic: $mnemonic,
            types: [<$input>::DTYPE, <$result>::DTYPE],
            words: if let Matrix { bytes } = $instruction { [bytes as usize / 4, probe::RESULT_WORDS] } else { [1, 1] },
            // SAFETY: the caller's contract.
            launcher: |operands, results| unsafe { launcher(operands, results) },
        }
    }};
}

const fn multiplies(target: Target, dtype: DType) -> bool {
    has_mfma(target) && target.facts().product(dtype).is_some()
}

const FNUZ: &[Target] = chips!(|it| multiplies(it, DType::E4m3Fnuz));
const OCP: &[Target] = chips!(|it| multiplies(it, DType::E4m3));
const FP8: &[Target] =
    chips!(|it| it.is_amd() && it.facts().product(DType::E4m3).is_some() || multiplies(it, DType::E4m3Fnuz));
const PACKED_ATOMICS: &[Target] = chips!(|it| matches!(it.facts().encoding, Encoding::Cdna | Encoding::Rdna4));

pub const PROBES: &[Probe] = &[
    probe!("rcp" "v_rcp_f32" Reciprocal, f32 => f32, AMD),
    probe!("rsq" "v_rsq_f32" ReciprocalRoot, f32 => f32, AMD),
    probe!("sqrt" "v_sqrt_f32" Root, f32 => f32, AMD),
    probe!("exp" "v_exp_f32" Exponential, f32 => f32, AMD),
    probe!("log" "v_log_f32" Logarithm, f32 => f32, AMD),
    probe!("sin" "v_sin_f32" Sine, f32 => f32, AMD),
    probe!("cos" "v_cos_f32" Cosine, f32 => f32, AMD),
    probe!("add" "v_add_f32" Add, f32 => f32, AMD),
    probe!("max" "v_max_f32" Maximum, f32 => f32, AMD),
    probe!("to_f16" "v_cvt_f16_f32" ToF16, f32 => f16, AMD),
    probe!("dot2" "v_dot2" Dot2, f16 => f32, AMD),
    probe!("stochastic" "v_cvt_sr_fp8_f32" StochasticRounding, f32 => u8, FP8),
    probe!("atomic_add" "buffer_atomic_add_f32" AtomicAdd, f32 => f32, AMD),
    probe!("atomic_add_f16" "buffer_atomic_pk_add_f16" PackedAtomicAdd, f16 => f16, PACKED_ATOMICS),
    probe!("mfma_f32" "v_mfma_f32" Matrix { bytes: 4 }, f32 => f32, MFMA),
    probe!("mfma_f16" "v_mfma_f32" Matrix { bytes: 16 }, f16 => f32, MFMA),
    probe!("mfma_bf16" "v_mfma_f32" Matrix { bytes: 16 }, bf16 => f32, MFMA),
    probe!("mfma_e4m3fnuz" "v_mfma_f32" Matrix { bytes: 8 }, E4m3Fnuz => f32, FNUZ),
    probe!("mfma_e5m2fnuz" "v_mfma_f32" Matrix { bytes: 8 }, E5m2Fnuz => f32, FNUZ),
    probe!("mfma_e4m3_k32" "v_mfma_f32_16x16x32" Matrix { bytes: 8 }, E4m3 => f32, OCP),
    probe!("mfma_e4m3" "v_mfma_f32_16x16x128" Matrix { bytes: 32 }, E4m3 => f32, OCP),
    probe!("mfma_e5m2" "v_mfma_f32_16x16x128" Matrix { bytes: 32 }, E5m2 => f32, OCP),
    probe!("wmma_f16" "v_wmma_f32" Matrix { bytes: 32 }, f16 => f32, WMMA),
    probe!("wmma_bf16" "v_wmma_f32" Matrix { bytes: 32 }, bf16 => f32, WMMA),
    probe!("wmma_e4m3" "v_wmma_f32" Matrix { bytes: 8 }, E4m3 => f32, WMMA_FP8),
    probe!("wmma_e5m2" "v_wmma_f32" Matrix { bytes: 8 }, E5m2 => f32, WMMA_FP8),
];
