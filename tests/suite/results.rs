//! What may become of a product: other types of bias and result, another C to read, and the largest magnitude.

use wavetile::DType::{self, *};
use wavetile::gemm::{Activation, Bias, Operands, Plan, Problem, Scale, Strides};
use wavetile::reference::{Values, random};
use wavetile::{E4m3, bf16, f16};

use crate::support::case::Case;
use crate::support::sweep::{Form, failures, sweep, sweep_some};
use crate::support::{assert_refused, device, devices};

#[track_caller]
fn assert_right(problem: Problem) {
    for device in devices() {
        assert_eq!(failures(device, Case::from(problem), &[None]), [""; 0]);
    }
}

#[test]
fn a_bias_has_any_float_type() {
    let other = |form: Form| [F16, Bf16, F32].into_iter().cycle().skip_while(|&it| it != form.types[2]).nth(1);
    sweep_some(|form| {
        let bias_type = match form.types[2] {
            I32 => return None,
            F64 => Bf16,
            _ => other(form).unwrap(),
        };
        Some(form.padded(70, 136, 160).bias(Bias::PerColumn).bias_type(bias_type))
    });
    for (c, bias_type, bias) in [(F16, F32, Bias::PerRow), (F32, Bf16, Bias::Strided(Strides::row_major(33, 47)))] {
        assert_right(Problem::with_types([F16, F16, c], 33, 47, 900).bias(bias).bias_type(bias_type).split_k(3));
    }
}

#[test]
fn beta_may_read_another_matrix_than_c() {
    sweep(|form| form.padded(70, 136, 96).batch(2).c_in(Strides::row_major(70, 136)).beta(1.0));
    let broadcast = Strides { row: 0, col: 1, batch: 0 };
    for types in [[F16; 3], [I8, I8, I32], [F64; 3], [Bf16, Bf16, E4m3]] {
        for c_in in [Strides::row_major(70, 67), Strides::row_major(67, 70).transposed(), broadcast] {
            let problem = Problem::with_types(types, 70, 67, 48).batch(2).c_in(c_in);
            assert_right(problem.beta(-2.0));
            assert_right(problem.beta(1.0).bias(Bias::PerColumn).activation(Activation::Relu));
            assert_right(problem.beta(0.0));
        }
    }
}

#[test]
fn a_result_of_8_bits_is_scaled_and_saturates() {
    for (input, c) in [(F16, E4m3), (Bf16, E5m2), (E4m3, E4m3), (I8, E4m3Fnuz), (F32, E5m2Fnuz), (F16, F16)] {
        for column_major in [[false, true, false], [false, false, true]] {
            let problem = Form { types: [input, input, c], column_major }.padded(67, 130, 208).batch(2);
            assert_right(problem);
            // The second matrix's scale takes many of its elements past 448.
            assert_right(problem.scale_c(Scale::PER_TENSOR.batch_stride(1)).bias(Bias::PerColumn).split_k(2));
        }
    }
}

#[test]
fn amax_is_the_largest_magnitude_before_the_scale() {
    let (m, n, k) = (130, 70, 40);
    let problem = Problem::<f16, f16, E4m3>::new(m, n, k).scale_c(Scale::PER_TENSOR).amax(true);
    let [mut a, b] = [(m, 1), (n, 2)].map(|(rows, seed)| random::<f16>(rows * k, Values::Integers(3), seed));
    a[(m - 1) * k] = f16::from_f32(-1000.0);
    let element = |at: usize| (0..k).map(|i| a[at / n * k + i].to_f32() * b[i * n + at % n].to_f32()).sum::<f32>();
    let largest = (0..m * n).map(|at| element(at).abs()).fold(0.0, f32::max);
    for device in devices() {
        let (plan, stream) = (Plan::new(device, &problem).unwrap(), device.stream().unwrap());
        let (mut amax, scale) = (device.upload(&[f32::MAX]).unwrap(), device.upload(&[0.125]).unwrap());
        let mut run = |a: &[f16]| {
            let (a, b) = (device.upload(a).unwrap(), device.upload(&b).unwrap());
            let (mut c, mut workspace) = (device.alloc(m * n).unwrap(), device.alloc(plan.workspace_bytes()).unwrap());
            let operands = Operands::new(&a, &b, &mut c).scale_c(&scale).amax(&mut amax).workspace(&mut workspace);
            plan.launch(&stream, operands).unwrap();
            amax.to_vec().unwrap()[0]
        };
        assert!(run(&[&[f16::NAN], &a[1..]].concat()).is_nan());
        assert_eq!(run(&a), largest);
        assert_eq!(run(&vec![f16::ZERO; m * k]), 0.0);
    }
}

#[test]
fn f64_keeps_all_its_bits() {
    let (side, k, tiny) = (40, 35, 2f64.powi(-45));
    let (alpha, beta) = (1.0 + 2f64.powi(-30), 2f64.powi(-200));
    let problem = Problem::<f64>::new(side, side, k).alpha_f64(alpha).beta_f64(beta);
    let a: Vec<f64> = (0..side * k).map(|at| if at < k { 0.0 } else { 1.0 + tiny }).collect();
    for device in devices() {
        let [a, b, mut c] = [&a, &vec![1.0; k * side], &vec![3.0; side * side]].map(|it| device.upload(it).unwrap());
        Plan::new(device, &problem).unwrap().launch(&device.stream().unwrap(), Operands::new(&a, &b, &mut c)).unwrap();
        let c = c.to_vec().unwrap();
        assert_eq!(c[..side], vec![3.0 * beta; side]);
        assert!(c[side..].iter().all(|&it| it == k as f64 * (1.0 + tiny) * alpha), "{}", c[side]);
    }
}

#[test]
fn what_a_type_cannot_do_is_refused() {
    let of = |types: [DType; 3]| Problem::with_types(types, 8, 8, 8);
    for (problem, words) in [
        (of([F64, F64, F32]), "with f64 inputs C is f64"),
        (of([F64; 3]).scale_a(Scale::PER_TENSOR), "scales need an output of at most 32 bits"),
        (of([F64; 3]).activation(Activation::Gelu), "Gelu needs an output of at most 32 bits"),
        (of([I8, I8, I32]).amax(true), "amax needs a float output"),
        (of([I8, I8, I32]).bias_type(F32), "the bias must be i32"),
        (of([F16; 3]).bias_type(E4m3), "the bias must be f16, bf16 or f32"),
        (of([F16, F16, E4m3]).bias_type(E4m3), "the bias must be f16, bf16 or f32"),
        (of([F16, F16, E4m3]).beta(1.0), "give the values to add as c_in"),
        (of([F16, F16, E4m3]).scale_c(Scale::PER_CHANNEL), "one scale for a matrix"),
    ] {
        assert_refused(problem.describe(), words);
    }

    let (device, problem) = (device(), Problem::<f16>::new(8, 8, 8).bias(Bias::PerColumn).bias_type(F32));
    let (plan, stream) = (Plan::new(device, &problem).unwrap(), device.stream().unwrap());
    let (ab, mut c, bias) = (device.alloc(64).unwrap(), device.alloc(64).unwrap(), device.alloc::<bf16>(16).unwrap());
    assert_refused(plan.launch(&stream, Operands::new(&ab, &ab, &mut c).bias_as(&bias)), "must be f32, not bf16");
}
