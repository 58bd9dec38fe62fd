//! The kernels that run before and after a GEMM: packing, summing split tiles, and the naive check.

use wavetile_kernel::gemm::{self, Fused, PACK_WAVES, PackLds, SUM_WAVES, Work};
use wavetile_kernel::launch::Call;
use wavetile_kernel::prelude::*;
use wavetile_kernel::tile::{AnyBatch, AnyBatchMut};
use wavetile_kernel::with_element;

/// Left to itself, `ptxas` takes so many registers for addresses that too few loads are in flight.
const fn pack_occupancy<T>() -> u32 {
    if Target::CURRENT.is_amd() {
        1
    } else if size_of::<T>() < 4 {
        4
    } else {
        3
    }
}

/// The launchers of the kernels that pack, and of those that add up parts.
#[doc(hidden)]
pub type Pack = for<'a> fn(AnyBatch<'a>, AnyBatchMut<'a>) -> Call<'a>;
#[doc(hidden)]
pub type PackBoth = for<'a> fn(u32, AnyBatch<'a>, AnyBatchMut<'a>, AnyBatch<'a>, AnyBatchMut<'a>) -> Call<'a>;
#[doc(hidden)]
pub type Sum = for<'a> fn(Fused<'a>, Work<'a>) -> Call<'a>;

macro_rules! packs_of_both {
    ($($both:ident $bits:ty;)*) => {
        $(/// Copies A and B in one launch: see [`gemm::pack_both`].
        #[doc(hidden)]
        #[kernel(waves = PACK_WAVES, occupancy = pack_occupancy::<$bits>(), overlap)]
        pub fn $both(
            wg: Workgroup,
            #[lds] lds: PackLds<$bits>,
            rows: u32,
            a: AnyBatch,
            to_a: AnyBatchMut,
            b: AnyBatch,
            to_b: AnyBatchMut,
        ) {
            gemm::pack_both(&wg, lds, rows, [(a.bits(), to_a.bits()), (b.bits(), to_b.bits())]);
        })*

        /// The symbol and the launcher of the kernel that packs both operands as they are.
        #[doc(hidden)]
        pub fn packer_of_both(dtype: DType) -> Option<(&'static str, PackBoth)> {
            match dtype.size() {
                $(size if size == size_of::<$bits>() => {
                    Some((stringify!($both), |rows, a, to_a, b, to_b| $both(rows, a, to_a, b, to_b)))
                })*
                _ => None,
            }
        }
    };
}

packs_of_both! {
    pack_both_8_bit u8;
    pack_both_16_bit f16;
    pack_both_32_bit u32;
}

macro_rules! packs {
    ($($name:ident $bits:ty;)*) => {
        $(/// Copies elements of one size, whatever their type: see [`gemm::pack`].
        #[kernel(waves = PACK_WAVES, occupancy = pack_occupancy::<$bits>(), overlap)]
        pub fn $name(wg: Workgroup, #[lds] lds: PackLds<$bits>, from: AnyBatch, to: AnyBatchMut) {
            gemm::pack(&wg, lds, from.bits(), to.bits(), |bits| bits);
        })*

        /// The symbol and the launcher of the kernel that packs `from` as `to`.
        #[doc(hidden)]
        pub fn packer(from: DType, to: DType) -> Option<(&'static str, Pack)> {
            match to {
                $(_ if from == to && to.size() == size_of::<$bits>() => Some((stringify!($name), |from, to| $name(from, to))),)*
                DType::Bf16 if from.is_fp8() => Some(("pack_fp8_as_bf16", |from, to| pack_fp8_as_bf16(from, to))),
                _ => None,
            }
        }
    };
}

packs! {
    pack_8_bit u8;
    pack_16_bit f16;
    pack_32_bit u32;
    pack_64_bit f64;
}

/// Threads in a workgroup of the kernels that prepare B.
#[doc(hidden)]
pub const PREPARE_THREADS: u32 = 256;

macro_rules! prepares {
    ($($name:ident $bits:ty;)*) => {
        $(/// Prepares elements of one size, whatever their type: see [`gemm::prepare`].
        #[doc(hidden)]
        #[kernel(waves = PREPARE_THREADS / WAVE_SIZE, targets = *crate::chips::LEAN)]
        pub fn $name(wg: Workgroup, from: AnyBatch, to: AnyBatchMut) {
            gemm::prepare::<$bits>(&wg, from.bits(), to.bits());
        })*

        /// The symbol and the launcher of the kernel that prepares a B of `dtype`.
        #[doc(hidden)]
        pub fn preparer(dtype: DType) -> Option<(&'static str, Pack)> {
            match dtype.size() {
                $(size if size == size_of::<$bits>() => Some((stringify!($name), |from, to| $name(from, to))),)*
                _ => None,
            }
        }
    };
}

prepares! {
    pack_prepared_8_bit u8;
    pack_prepared_16_bit u16;
}

/// Widens 8-bit floats of any format to bf16, which holds them all exactly.
#[kernel(waves = PACK_WAVES, occupancy = pack_occupancy::<u8>(), overlap)]
pub fn pack_fp8_as_bf16(wg: Workgroup, #[lds] lds: PackLds<u8>, from: AnyBatch, to: AnyBatchMut) {
    gemm::pack(&wg, lds, from.bits(), to.typed::<bf16>(), |byte| from.decode_fp8(byte));
}

macro_rules! sums {
    ($($name:ident $acc:ty => $c:ty;)*) => {
        $(/// Adds the parts of split tiles and finishes C: see [`gemm::sum_partials`].
        #[kernel(waves = SUM_WAVES, overlap)]
        pub fn $name(wg: Workgroup, c: Fused, work: Work) {
            gemm::sum_partials::<$acc>(&wg, c.into_output::<$c>(), work);
        })*

        /// The symbol and the launcher of the kernel that finishes a C of type `c` for an instance whose `output` is given.
        #[doc(hidden)]
        pub fn summer(output: DType, c: DType) -> Option<(&'static str, Sum)> {
            match output {
                DType::I32 if c != DType::I32 => Some(("sum_i32_to_f32", |c, work| sum_i32_to_f32(c, work))),
                DType::F16 if c == DType::Bf16 => summer(c, c),
                $(_ if output == <$c>::DTYPE || output == <$acc>::DTYPE => Some((stringify!($name), |c, work| $name(c, work))),)*
                _ => None,
            }
        }
    };
}

sums! {
    sum_to_f16 f32 => f16;
    sum_to_bf16 f32 => bf16;
    sum_to_i32 i32 => i32;
}

/// As [`sum_to_i32`] for a C of floats, whose total may not wrap.
#[doc(hidden)]
#[kernel(waves = SUM_WAVES, overlap)]
pub fn sum_i32_to_f32(wg: Workgroup, c: Fused, work: Work) {
    gemm::sum_partials_in_64_bits(&wg, c.into_outputs::<f32, true>(), work);
}

/// Adds 1 to the first row of `counts`. Benchmarks put it between launches, where a model has other libraries' kernels.
#[doc(hidden)]
#[kernel(waves = 1)]
pub fn bystander(wg: Workgroup, mut counts: ViewMut<u32>) {
    let at = [0, wg.thread()];
    let count = counts.as_view().get(at).unwrap_or(0);
    counts.set(at, count.wrapping_add(1));
}

/// Rows and columns of C for one workgroup of [`naive_product`] to start from.
pub const NAIVE_TILE: [u32; 2] = [4, 32];

/// `A B` and `|A| |B|` in f64, one thread to an element. It shares no tile, LDS or matrix instruction with the GEMMs
/// that it checks. The grid's x counts tiles, and its y shares out the matrices.
#[kernel(waves = NAIVE_TILE[0] * NAIVE_TILE[1] / WAVE_SIZE)]
pub fn naive_product(
    wg: Workgroup,
    a: AnyBatch,
    b: AnyBatch,
    mut products: BatchMut<f64>,
    mut magnitudes: BatchMut<f64>,
) {
    let origin = wg.tile_origin(NAIVE_TILE, products.geometry().shape());
    let at = [origin[0] + wg.thread() / NAIVE_TILE[1], origin[1] + wg.thread() % NAIVE_TILE[1]];
    let mut matrix = wg.id()[1];
    while matrix < products.count() {
        let (product, magnitude) = with_element!(
            T if const { size_of::<T>() > 1 && T::DTYPE.facts().product.is_some() } && a.is(T::DTYPE)
                => dot::<T>([a, b], matrix, at, |_, x| x.cast()),
            // A and B may have different formats of one byte.
            else dot::<u8>([a, b], matrix, at, |of, x| {
                if of.is(DType::I8) { x as i8 as f64 } else { of.decode_fp8(x).cast() }
            })
        );
        products.reborrow().matrix(matrix).set(at, product);
        magnitudes.reborrow().matrix(matrix).set(at, magnitude);
        matrix = matrix.saturating_add(wg.count()[1]);
    }
}

fn dot<T: Element>(
    [a, b]: [AnyBatch; 2],
    matrix: u32,
    at: [u32; 2],
    value: impl Fn(&AnyBatch, T) -> f64,
) -> (f64, f64) {
    let element = |of: &AnyBatch, at| value(of, of.bits::<T>().matrix(matrix).get(at).unwrap_or_default());
    (0..a.geometry().cols).fold((0.0, 0.0), |(sum, magnitude), k| {
        let term = element(&a, [at[0], k]) * element(&b, [k, at[1]]);
        (sum + term, magnitude + term.abs())
    })
}
