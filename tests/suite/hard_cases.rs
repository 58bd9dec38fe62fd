//! Kinds of fault that other GEMM libraries have shipped: in sizes, strides and values. In every case the padding is
//! NaN, and the bytes around and between C's rows are guarded.

use wavetile::gemm::{Activation, Bias, Layout, Problem, Scale, Strides};
use wavetile::reference::Values;
use wavetile::{DType, Target};

use crate::support::case::Case;
use crate::support::devices;
use crate::support::operand::{Fill, Spread};
use crate::support::sweep::{Form, is_thorough, sweep, sweep_on, sweep_some, tile};

const ONES: Fill = Fill::Cycle(&[1.0]);

#[test]
fn k_off_the_tile() {
    sweep(|form| form.packed(128, 128, 133));
    sweep(|form| form.padded(16, 48, 133));
    sweep(|form| form.packed(1024, 128, 1));
}

#[test]
fn odd_sizes_under_vector_loads() {
    sweep(|form| form.packed(5, 7, 8));
    sweep(|form| form.packed(5, 7, 9).batch(3));
}

#[test]
fn misaligned_data() {
    sweep(|form| Case::from(form.packed(2, 4, 3)).offsets([1; 4]));
    // With aligned sizes and strides only the one pointer stands between the kernel and its vectors.
    for offsets in [[1, 0, 0, 0], [0, 3, 0, 0], [0, 0, 1, 1]] {
        sweep(|form| Case::from(form.packed(16, 32, 128).bias(Bias::PerColumn).beta(1.0)).offsets(offsets));
    }
}

#[test]
fn every_count_of_k_tiles() {
    for device in devices() {
        let deepest = if is_thorough(device) { 13 } else { 5 };
        for count in 1..=deepest {
            sweep_on(device, |form, instance| {
                // Odd counts end in a part of a tile where the layout allows.
                let step = instance.map_or(64, |instance| tile(instance)[2]);
                let tail = if count % 2 == 1 && step > 16 && form.column_major[2] { 16 } else { 0 };
                Some(form.packed(16, 16, count * step - tail).split_k(1))
            });
        }
    }
}

#[test]
fn several_tiles_each_way_with_ragged_edges() {
    for device in devices() {
        sweep_on(device, |form, instance| {
            let [m, n, k] = instance.map_or([64; 3], tile);
            let (m, n) = if form.column_major[2] { (n + 3, m + 5) } else { (m + 5, n + 3) };
            Some(form.padded(m, n, k + 16))
        });
    }
}

#[test]
fn padding_never_reaches_the_result() {
    sweep(|form| form.padded(13, 19, 71).batch(2));
    sweep(|form| form.strided(9, 10, 11, |_, length| length + 2).batch(2));
}

#[test]
fn no_k_leaves_only_the_operations() {
    let sevens = |problem: Problem| Case::from(problem).old_c(Fill::Cycle(&[7.0]));
    sweep(|form| sevens(form.packed(2, 2, 0)).expect(0.0));
    sweep(|form| sevens(form.packed(2, 2, 0).beta(2.0)).expect(14.0));
    // With no elements, nothing bounds an input's strides.
    sweep(|form| form.packed(16, 16, 0).batch(2).a(form.layout(0).batch_stride(1 << 62)));
    sweep(|form| form.padded(3, 5, 0).batch(2).split_k(4).bias(Bias::PerRow).activation(Activation::Relu));
}

#[test]
fn empty_outputs_succeed_and_write_nothing() {
    for [batch, m, n] in [[0, 4, 4], [1, 0, 4], [1, 4, 0]] {
        sweep(|form| form.padded(m, n, 4).batch(batch).split_k(2));
    }
}

#[test]
fn beta_zero_does_not_read_c() {
    sweep(|form| Case::from(form.packed(1, 1, 1)).inputs(ONES, ONES).old_c(Fill::Poison).expect(1.0));
    sweep(|form| Case::from(form.packed(16, 16, 16).alpha(2.0).beta(-0.0)).inputs(ONES, ONES).expect(32.0));
}

#[test]
fn split_k_needs_no_clean_memory() {
    sweep(|form| form.padded(13, 40, 528).batch(2).split_k(4));
}

#[test]
fn splits_with_no_work() {
    sweep(|form| form.packed(16, 16, 16).split_k(8));
    sweep(|form| form.packed(3, 3, 200).split_k(u32::MAX));
}

#[test]
fn split_k_rounds_once_and_applies_operations_once() {
    // The partial sums pass 2048, where neither 16-bit type holds every integer.
    let wide = Fill::Random(Values::Integers(24));
    sweep_some(|form| {
        (form.types[0].size() == 2).then(|| Case::from(form.packed(16, 16, 1024).split_k(4)).inputs(wide, wide))
    });
    sweep(|form| {
        let scale = form.takes_every_operation().then_some(Scale::PER_CHANNEL);
        let problem = form.packed(16, 16, 512).split_k(3).alpha(2.0).beta(-1.0).scale_a(scale).scale_b(scale);
        problem.bias(Bias::PerColumn).activation(Activation::Relu)
    });
}

/// Spreads one matrix's rows, or its batch, `far` elements apart.
fn far_apart(form: Form, [batch, m, n, k]: [usize; 4], which: usize, far: usize) -> Case {
    let [lines, length] = form.lines([m, n, k], which);
    let near = if batch > 1 { lines * length } else { length }.next_multiple_of(16) + 512;
    let with = |stride| {
        let layout =
            if batch > 1 { form.layout(which).batch_stride(stride) } else { form.layout(which).stride(stride) };
        let set: [fn(Problem, Layout) -> Problem; 3] = [Problem::a, Problem::b, Problem::c];
        set[which](form.padded(m, n, k).batch(batch), layout)
    };
    Case { far: Some((with(far), which, Spread { near, far })), ..with(near).into() }
}

#[test]
fn offsets_past_32_bits() {
    for which in 0..3 {
        // f64 goes half as many elements, since an operand would span 32 GiB.
        let far = |form: Form, elements: usize| elements / form.types[which].size().div_ceil(4);
        sweep(|form| far_apart(form, [1, 5, 5, 5], which, far(form, 1 << 30)));
        sweep(|form| far_apart(form, [2, 16, 16, 16], which, far(form, 1 << 32) + 16));
    }
}

#[test]
fn offsets_that_fit_32_bits_only_within_a_tile() {
    for which in 0..3 {
        sweep(|form| {
            // The axis that is spread is M, N or K, whichever the leading stride steps along.
            let mut sizes = [1, 16, 16, 16];
            sizes[form.lines([1, 2, 3], which)[0]] = 1040;
            far_apart(form, sizes, which, (4 << 20) / form.types[which].size())
        });
    }
}

#[test]
fn results_round_to_nearest_even() {
    // Each sum is an odd integer between two values of the output, so truncating fails one and rounding up the other.
    let ties: [(DType, &[f32], f32); 4] = [
        (DType::Bf16, &[256.0, 3.0], 260.0),
        (DType::Bf16, &[256.0, 1.0], 256.0),
        (DType::F16, &[2048.0, 3.0], 2052.0),
        (DType::F16, &[-2048.0, -1.0], -2048.0),
    ];
    for (dtype, b, sum) in ties {
        let case = |form: Form| Case::from(form.padded(1, 1, 2)).inputs(ONES, Fill::Cycle(b)).expect(sum);
        for device in devices().iter().filter(|device| sum > 0.0 || crate::support::is_exact_with_signs(device)) {
            sweep_on(device, |form, _| (form.types == [dtype; 3]).then(|| case(form)));
        }
    }
}

#[test]
fn subnormal_f16() {
    const TINY: Fill = Fill::Cycle(&[1.0 / 32768.0]);
    const LARGE: Fill = Fill::Cycle(&[1024.0]);
    for device in devices() {
        let product = if device.info().target == Target::Gfx90a { 0.0 } else { 1.0 / 32.0 };
        for (a, b) in [(TINY, LARGE), (LARGE, TINY)] {
            let case = |form: Form| Case::from(form.padded(1, 1, 1)).inputs(a, b).expect(product);
            sweep_on(device, |form, _| (form.types[0] == DType::F16).then(|| case(form)));
        }
    }
}

#[test]
fn fp8_formats_are_not_mixed_up() {
    let bytes = |form: Form, a, b| Case::from(form.padded(1, 1, 1)).inputs(Fill::Byte(a), Fill::Byte(b));
    let fp8 = |form: Form| form.types[0].is_fp8().then_some(form.types[0].is_fnuz());
    sweep_some(|form| Some(bytes(form, 0x40, 0x40).expect(if fp8(form)? { 1.0 } else { 4.0 })));
    sweep_some(|form| Some(bytes(form, 0x80, 0x40).expect(if fp8(form)? { f32::NAN } else { 0.0 })));
    // A subnormal times a large value, which differ in all four formats.
    sweep_some(|form| fp8(form).map(|_| bytes(form, 0x03, 0x76)));
}

#[test]
fn strides_say_where_the_result_lands() {
    let (batch, m, n) = (2, 2, 8);
    for c in [Strides { row: batch * n, col: 1, batch: n }, Strides { row: 2 * batch * n, col: 3, batch: 1 }] {
        sweep(|form| form.packed(m, n, 8).batch(batch).c(c));
    }
    // Inputs that are broadcast, and that have no unit stride.
    sweep(|form| form.packed(16, 16, 32).batch(3).b(form.layout(1).batch_stride(0)));
    sweep(|form| form.packed(5, 6, 7).a(Strides { row: 0, col: 2, batch: 0 }).b(Strides { row: 3, col: 22, batch: 0 }));
}

#[test]
fn reals_are_within_the_bound_under_every_activation() {
    for activation in [Activation::None, Activation::Gelu, Activation::GeluTanh, Activation::Silu] {
        sweep_some(|form| {
            let problem = form.padded(16, 24, 96).alpha(0.25).activation(activation);
            let is_plain_f64 = form.types[2] == DType::F64 && activation == Activation::None;
            (form.takes_every_operation() || is_plain_f64).then(|| Case::from(problem).reals())
        });
    }
}

#[test]
fn integer_sums_are_exact_past_24_bits_and_wrap() {
    let extreme = Fill::Cycle(&[127.0, -127.0, 125.0]);
    let case = |form: Form| Case::from(form.packed(3, 3, 2048).alpha(1001.0)).inputs(extreme, Fill::Cycle(&[127.0]));
    sweep_some(|form| (form.types[2] == DType::I32).then(|| case(form)));
}
