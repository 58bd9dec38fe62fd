//! One-tile products that between them take every path of a prebuilt GEMM kernel.

use std::sync::LazyLock;
use wavetile_emulator::{Error, Kernel, Launch, Memory, Options, Report, launch};
use wavetile_instances::Instance;
use wavetile_kernel::DType;
use wavetile_kernel::gemm::Activation::{self, Gelu, GeluTanh, Relu, Silu};
use wavetile_kernel::gemm::{Fused, Schedule, Work};
use wavetile_kernel::launch::{Pointer, PointerMut};
use wavetile_kernel::tile::{AnyBatch, AnyBatchMut, Batch, BatchMut, Geometry, ViewMut};

#[derive(Clone, Copy, Debug)]
pub struct Problem {
    steps: u32,
    c_type: DType,
    /// If it is not C's.
    bias_type: Option<DType>,
    /// One row leaves most waves nothing to store.
    one_row: bool,
    /// Which of the two scales, the bias, beta and alpha it has, a bit for each.
    extras: u8,
    activation: Activation,
    /// Whether the rows of C, or of the partial sums, miss 16-byte boundaries.
    unaligned: bool,
    split: bool,
    /// Whether the scales and the bias repeat a row or a column, and the parts of a split are joined where they can be.
    as_a_layer: bool,
}

/// Finite in f16 and in f32, and distinct, so that no race hides among stores of equal values.
static VALUES: LazyLock<Vec<u32>> =
    LazyLock::new(|| (0..1 << 18).map(|index: u32| index.wrapping_mul(0x9e37_79b9) & 0xbbff_bbff).collect());

const SHORT: Problem = Problem {
    steps: 1,
    c_type: DType::F16,
    bias_type: None,
    one_row: false,
    extras: 0,
    activation: Activation::None,
    unaligned: false,
    split: false,
    as_a_layer: false,
};

/// The likeliest to show a fault come first. With no steps, the first loads are still in flight in the epilogue.
pub fn problems() -> Vec<Problem> {
    let layer = Problem { extras: 7, as_a_layer: true, ..SHORT };
    let mut all = vec![Problem { steps: 4, ..SHORT }, layer, Problem { steps: 2, split: true, ..layer }];
    all.push(Problem { steps: 2, split: true, extras: 15, ..layer });
    all.extend([DType::Bf16, DType::F16].map(|it| Problem { extras: 12, bias_type: Some(it), ..SHORT }));
    all.extend([Problem { steps: 0, ..layer }, Problem { steps: 8, one_row: true, ..SHORT }]);
    for (steps, one_row) in [(1, false), (0, true)] {
        for unaligned in [false, true] {
            let base = Problem { steps, one_row, unaligned, ..SHORT };
            all.extend(
                [DType::F16, DType::F32]
                    .into_iter()
                    .flat_map(|c_type| [0, 15].map(|extras| Problem { c_type, extras, ..base })),
            );
            all.push(Problem { steps: 2, split: true, ..base });
        }
    }
    let empty = Problem { steps: 0, one_row: true, ..SHORT };
    // Each operation alone is the first to meet those loads. A C of f32 keeps it off the layer's short path.
    for (c_type, unaligned) in [(DType::F16, false), (DType::F16, true), (DType::F32, false)] {
        let empty = Problem { c_type, unaligned, ..empty };
        all.extend([1, 2, 4, 8, 16].map(|extras| Problem { extras, ..empty }));
        all.extend([DType::Bf16, DType::F32].map(|it| Problem { extras: 4, bias_type: Some(it), ..empty }));
        all.extend([Relu, Gelu, GeluTanh, Silu].map(|activation| Problem { activation, ..empty }));
    }
    all
}

impl Problem {
    pub fn run(mut self, instance: &Instance, kernel: &Kernel, options: &Options) -> Result<Report, Error> {
        if !instance.writes(self.c_type) {
            self.c_type = instance.output;
        }
        let (memory, tile) = (Memory::new(), instance.tiling.tile);
        let [m, n, k] =
            [if self.one_row { 1 } else { tile[0] }, tile[1] - u32::from(self.unaligned), tile[2] * self.steps];
        let filled = |bytes: usize| {
            let address = memory.alloc(bytes as u64).unwrap();
            memory.write(address, &bytemuck::cast_slice(&VALUES)[..bytes]).unwrap();
            address
        };
        let buffer = |dtype: DType, shape: Geometry| filled((shape.rows * shape.cols) as usize * dtype.size());
        let schedule = Schedule::new(tile, 1, [m, n, k]).split_after(0, if self.split { 2 } else { 1 });
        let ([rows, cols], c_shape) = (schedule.partial_shape(), Geometry::row_major(m, n));
        // SAFETY: each view has an allocation of its size, and only the emulator uses them.
        let call = unsafe {
            let input = |dtype, shape| AnyBatch::from_raw(dtype, Pointer::new(buffer(dtype, shape)), shape, 1, 0);
            let c = PointerMut::new(buffer(self.c_type, c_shape));
            let mut c = Fused::new(AnyBatchMut::from_raw(self.c_type, c, c_shape, 1, 0));
            let has = |bit: u8| self.extras >> bit & 1 == 1;
            let repeating = |row_stride, col_stride| {
                if self.as_a_layer { Geometry { row_stride, col_stride, ..c_shape } } else { c_shape }
            };
            let scale = |bit| {
                if has(bit) {
                    input(DType::F32, repeating((1 - bit).into(), bit.into())).typed()
                } else {
                    Batch::empty()
                }
            };
            c = c
                .scales(scale(0), scale(1))
                .alpha_beta(if has(4) { 2.0 } else { 1.0 }, u8::from(has(3)).into())
                .activation(self.activation);
            if has(2) {
                c = c.bias(input(self.bias_type.unwrap_or(self.c_type), repeating(0, 1)));
            }
            let joins = self.as_a_layer && instance.parts_at_once(instance.targets[instance.targets.len() - 1]) > 0;
            let count = schedule.partials() + if joins { schedule.split_tiles() } else { 0 };
            let partials =
                PointerMut::new(filled((4 * count * rows * cols + 4) as usize) + 4 * u64::from(self.unaligned));
            let partials = ViewMut::from_raw(partials, Geometry::row_major(rows, cols));
            let partials = BatchMut::from_raw(partials, count, (rows * cols).into());
            let work = if joins { Work::joined(schedule, partials) } else { Work::with_partials(schedule, partials) };
            let b = if instance.tiling.is_prepared {
                Geometry::col_major(16 * k, tile[1] / 16)
            } else {
                Geometry::col_major(k, n)
            };
            let [a, b] = [Geometry::row_major(m, k), b].map(|shape| input(instance.types[0], shape));
            let wavetile_instances::Launcher::Batches(launcher) = instance.launcher else {
                panic!("not an AMD kernel")
            };
            launcher(a, b, c, work)
        };
        let (grid, block) = ([schedule.items(), 1, 1], [kernel.metadata().max_threads, 1, 1]);
        launch(&memory, kernel, &Launch { grid, block, dynamic_lds: 0, args: call.arguments() }, options)
    }
}
