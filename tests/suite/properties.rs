//! Random problems: type, layout, size, stride, alignment, split and operation together.

use proptest::prelude::*;
use proptest::sample::select;
use wavetile::DType;
use wavetile::gemm::{Activation, Bias, Problem, Scale, Strides};

use crate::support::case::Case;
use crate::support::sweep::{Form, TYPES, is_thorough, on_every_instance};
use crate::support::{device, devices, seeded};

/// Small, on a tile's edge, beside one, or anything.
fn size() -> impl Strategy<Value = usize> {
    prop_oneof![2 => 0..10usize, 3 => (1..10usize).prop_map(|n| 16 * n), 1 => select(vec![63, 65, 127, 129, 255, 257]), 2 => 1..200usize]
}

/// How one matrix departs from being packed.
#[derive(Clone, Copy, Debug)]
struct Storage {
    step: usize,
    /// Rows and matrices start at multiples of this.
    align: usize,
    padding: usize,
    batch_inside: bool,
    broadcast: bool,
    offset: usize,
}

fn storage(aligned: bool) -> impl Strategy<Value = Storage> {
    let rare = || prop::bool::weighted(0.15);
    (rare(), select(vec![1, 1, 2, 4, 16]), 0..3usize, rare(), rare(), select(vec![0, 0, 0, 1, 2, 3, 4, 8])).prop_map(
        move |(gaps, align, padding, batch_inside, broadcast, offset)| {
            let (step, align, offset) = if aligned { (1, 16, 0) } else { (1 + usize::from(gaps), align, offset) };
            Storage { step, align, padding, batch_inside, broadcast, offset }
        },
    )
}

fn strides(form: Form, sizes: [usize; 3], batch: usize, which: usize, storage: Storage) -> Strides {
    let [lines, length] = form.lines(sizes, which);
    let pad = |span: usize| (span + storage.padding).next_multiple_of(storage.align);
    let line = pad(length * storage.step);
    let (row, next) = if storage.batch_inside { (line * batch, line) } else { (line, pad(line * lines)) };
    let strides = Strides { row, col: storage.step, batch: if storage.broadcast && which != 2 { 0 } else { next } };
    if form.column_major[which] { strides.transposed() } else { strides }
}

prop_compose! {
    fn shapes()(aligned in any::<bool>())(
        types in prop_oneof![select(&TYPES[..9]), select(&TYPES[..])],
        column_major in any::<[bool; 3]>(),
        sizes in [size(), size(), size()],
        batch in select(vec![1, 1, 1, 2, 3]),
        storage in [storage(aligned), storage(aligned), storage(aligned)],
        split in prop::option::of(1..10u32),
    ) -> (Problem, [usize; 4]) {
        let [a, b, c] = [0, 1, 2].map(|which| strides(Form { types, column_major }, sizes, batch, which, storage[which]));
        let problem = Problem::with_types(types, sizes[0], sizes[1], sizes[2]).batch(batch).a(a).b(b).c(c).split_k(split);
        (problem, [storage[0].offset, storage[1].offset, storage[2].offset, storage[0].padding])
    }
}

fn scales() -> impl Strategy<Value = Option<Scale>> {
    let shapes = [
        Scale::PER_TENSOR,
        Scale::PER_CHANNEL,
        Scale::PER_TENSOR.batch_stride(2),
        Scale::PER_CHANNEL.batch_stride(301),
    ];
    prop::option::weighted(0.4, select(shapes.to_vec()))
}

prop_compose! {
    fn cases()(
        (problem, offsets) in shapes(),
        plain in prop::bool::weighted(0.3),
        (alpha, beta) in (select(vec![1.0, -2.0, 3.0]), select(vec![0.0, 0.0, 1.0, -2.0])),
        bias in prop::option::of(select(vec![Bias::PerColumn, Bias::PerRow, Bias::Strided(Strides { row: 3, col: 2, batch: 5 })])),
        activation in select(vec![Activation::None, Activation::None, Activation::Relu, Activation::Gelu, Activation::GeluTanh, Activation::Silu]),
        [scale_a, scale_b] in [scales(), scales()],
        reals in any::<bool>(),
        seed in 0..1000u64,
    ) -> Case {
        let whole = problem.alpha(alpha).beta(beta).bias(bias);
        let problem = match (plain, problem.describe().unwrap().c_type) {
            (true, _) => problem,
            (_, DType::I32 | DType::F64) if activation == Activation::None => whole,
            (_, DType::I32 | DType::F64) => whole.activation(Activation::Relu),
            _ => whole.activation(activation).scale_a(scale_a).scale_b(scale_b),
        };
        let case = Case { seed, ..Case::from(problem).offsets(offsets) };
        if reals { case.reals() } else { case }
    }
}

proptest! {
    #![proptest_config(seeded(if is_thorough(device()) { 1500 } else { 120 }))]

    #[test]
    fn random_problems_are_right_on_every_instance(case in cases()) {
        for device in devices() {
            on_every_instance(device, case).map_err(TestCaseError::fail)?;
        }
    }
}
