//! Layers with quantised weights, against their dequantised operands in f64.

use wavetile::DType::{Bf16, F16, F32};
use wavetile::quantized::Format::{Fp8Block, Fp8Channel, Int4, Int8Channel, Mxfp4, Mxfp8};
use wavetile::quantized::{Activations, Format, Operands, Plan, Problem, Quantized, Tensor, linear};
use wavetile::{DType, Device, Target, bf16, f16};

use crate::support::child::{Child, in_child};
use crate::support::layer::{Call, Coded, Known, Lie, X};
use crate::support::{assert_refused, device, devices};

/// Those whose activations can have their codes.
const CODED: [Format; 5] = [Fp8Block, Fp8Channel, Int8Channel, Mxfp4, Mxfp8];
const E4M3_ONE: u8 = 0x38;
const E2M1_ONE: u8 = 2;

/// M, N and K.
const RAGGED: [[usize; 3]; 9] = [
    [3, 5, 0],
    [0, 5, 64],
    [3, 0, 64],
    [1, 1, 1],
    [17, 1, 33],
    [1, 130, 130],
    [70, 67, 257],
    [2, 24, 2880],
    [131, 19, 128],
];

#[track_caller]
fn check(call: &Call<'_>) {
    for device in devices() {
        call.check(device);
    }
}

#[track_caller]
fn assert_gives(call: &Call<'_>, expected: &[f32]) {
    for device in devices() {
        let y = call.check(device);
        let is_same = |(a, b): (&f32, &f32)| a == b || a.is_nan() && b.is_nan();
        assert!(y.len() == expected.len() && y.iter().zip(expected).all(is_same), "{}: {y:?}", device.info().id);
    }
}

/// One row of `value` in `dtype`, and a y of f32.
fn row_of(weights: &Known, value: f64, dtype: DType) -> Call<'_> {
    Call { x: X::Wide(dtype, vec![value; weights.matrix.shape()[1]]), ..Call::new(weights, 1, F32) }
}

/// Each format as it usually is, and MX with activations that the layer quantises.
fn every_kind(shape: [usize; 2]) -> impl Iterator<Item = Known> {
    let usual = Format::all().iter().map(move |&format| Known::random(format, shape));
    usual.chain([Mxfp4, Mxfp8].map(|format| Known::random(format, shape).with(Activations::Dynamic)))
}

#[test]
fn ragged_sizes() {
    for (turn, [m, n, k]) in RAGGED.into_iter().enumerate() {
        for weights in every_kind([n, k]) {
            check(&Call { bias: (k < 2).then_some(F32), ..Call::new(&weights, m, [Bf16, F16][turn % 2]) });
            // Its half ulp hides nothing.
            check(&Call { y_type: F32, ..Call::new(&weights, m, [F16, Bf16][turn % 2]) });
        }
    }
}

#[test]
fn ragged_sizes_with_an_x_that_is_quantised_already() {
    for format in CODED {
        for (turn, [m, n, k]) in RAGGED.into_iter().enumerate() {
            let (weights, x) = (Known::random(format, [n, k]), Coded::rows(format, [m, k], 5));
            check(&Call { y_type: [F32, Bf16, F32, F16][turn % 4], ..Call::coded(&weights, x) });
        }
    }
}

/// With a K of whole steps, an x that lies well is read in place.
#[test]
fn x_may_lie_in_any_way() {
    for k in [256, 200] {
        for lie in [Lie::Padded(16), Lie::Padded(3), Lie::ColumnMajor, Lie::ScalesColumnMajor, Lie::Unaligned] {
            if !matches!(lie, Lie::ScalesColumnMajor) {
                every_kind([9, k]).for_each(|weights| check(&Call { lie, y_type: F32, ..Call::new(&weights, 5, F16) }));
            }
            for format in CODED {
                let (weights, m) = (Known::random(format, [9, k]), if k == 256 { 8 } else { 5 });
                check(&Call { lie, ..Call::coded(&weights, Coded::rows(format, [m, k], 5)) });
            }
        }
    }
}

#[test]
fn only_gfx950_takes_scales_in_runs() {
    for device in devices() {
        for (format, m, k) in [(Mxfp4, 70, 768), (Mxfp4, 1, 256), (Mxfp8, 1, 384), (Mxfp8, 33, 256)] {
            let weights = Known::random(format, [67, k]);
            let call = Call { lie: Lie::ScalesInRuns, ..Call::coded(&weights, Coded::rows(format, [m, k], 5)) };
            if device.info().target == Target::Gfx950 {
                call.check(device);
            } else {
                let problem = Problem::new(&weights.matrix.prepare(device).unwrap(), m, Bf16);
                let codes = if format == Mxfp4 { DType::U8 } else { DType::E4m3 };
                assert_refused(Plan::new(device, &problem.quantized_x(codes, [0, 0]).x_scales_in_runs()), "gfx950");
            }
        }
    }
}

#[test]
fn each_bias_and_a_strided_y() {
    for weights in every_kind([40, 96]) {
        for (bias, y_type, y_padding) in [(F16, Bf16, 1), (Bf16, F32, 8), (F32, Bf16, 24)] {
            check(&Call { bias: Some(bias), y_type, y_padding, ..Call::new(&weights, 6, Bf16) });
        }
    }
}

#[test]
fn split_sums_are_right_and_repeat_bit_for_bit() {
    for device in devices() {
        for weights in every_kind([20, 2100]) {
            let call = Call { split_k: Some(4), bias: Some(F16), y_type: F32, ..Call::new(&weights, 3, F16) };
            let once = call.check_with(device, |stream, launch| {
                let plan = launch(stream).unwrap();
                // Hopper's planner may keep to its own choice.
                assert!(plan.split_k() <= 4 && (plan.split_k() > 1 || !device.info().target.is_amd()), "{plan:?}");
            });
            // The second launch finds what the first left in the workspace.
            let again = call.check_with(device, |stream, launch| (0..2).for_each(|_| drop(launch(stream).unwrap())));
            assert!(once.iter().zip(&again).all(|(a, b)| a.to_bits() == b.to_bits()), "{:?}", weights.matrix);
        }
    }
    every_kind([20, 40]).for_each(|weights| check(&Call { split_k: Some(8), ..Call::new(&weights, 3, Bf16) }));
}

#[test]
fn static_and_power_of_two_scales() {
    // The smaller scale saturates the largest activations.
    let fixed = |format| [0.03, 0.003].map(|scale| (format, Activations::Static(scale)));
    let kinds = [Fp8Block, Fp8Channel, Int8Channel].into_iter().flat_map(fixed);
    for (format, activations) in kinds.chain([(Fp8Block, Activations::PowersOfTwo)]) {
        let weights = Known::random(format, [10, 300]).with(activations);
        check(&Call { y_type: F32, ..Call::new(&weights, 7, Bf16) });
        // A scale that is a power of two already stays, and one just over it is doubled.
        [448.0, 450.0].into_iter().for_each(|value| check(&row_of(&weights, value, Bf16)));
    }
}

#[test]
fn gptq_in_groups_of_any_size_and_order() {
    for size in [16, 32, 48, 64, 128, -1] {
        for (k, is_shuffled, dtype) in [(384, false, F16), (384, true, Bf16), (203, false, Bf16), (203, true, F16)] {
            check(&Call { y_type: F32, ..Call::new(&Known::gptq([21, k], size, is_shuffled), 3, dtype) });
        }
    }
}

/// Each row of x sees one block alone, so that the larger cannot hide the smaller.
#[test]
fn mxfp4_scales_may_lie_far_apart_in_a_row() {
    for apart in [23.0, 24.0, 60.0] {
        let mut coded = Coded::weights(Mxfp4, [3, 64]);
        coded.scales = vec![130.0, 130.0 - apart, 100.0, 100.0 + apart, 127.0, 127.0];
        let weights = coded.read();
        for dtype in [F16, Bf16] {
            let mut call = Call { y_type: F32, ..Call::new(&weights, 2, dtype) };
            let X::Wide(_, x) = &mut call.x else { unreachable!() };
            x[32..96].fill(0.0);
            check(&call);
        }
    }
}

#[test]
fn a_nan_in_x_spoils_its_own_row_and_no_other() {
    for weights in every_kind([9, 200]) {
        let mut call = Call::new(&weights, 3, Bf16);
        let X::Wide(_, x) = &mut call.x else { unreachable!() };
        x[200] = f64::NAN;
        check(&call);
    }
}

#[test]
fn a_first_plan_and_launch_are_captured() {
    in_child(Child::new, || {
        for device in devices() {
            for weights in every_kind([9, 520]) {
                Call { split_k: Some(2), ..Call::new(&weights, 2, Bf16) }.check_with(device, |stream, launch| {
                    let graph = stream.capture(|stream| launch(stream).map(drop)).unwrap();
                    (0..2).for_each(|_| stream.replay(&graph).unwrap());
                    stream.synchronize().unwrap();
                });
            }
        }
    });
}

#[test]
fn a_block_of_zeros() {
    let values: Vec<f64> = (0..256).map(|col| f64::from(col / 128)).collect();
    for format in [Fp8Block, Fp8Channel, Mxfp4, Mxfp8] {
        let [zeros_first, ones] = [values.clone(), vec![1.0; 256]]
            .map(|values| Known::of(Quantized::quantize(&values, [1, 256], format).unwrap()));
        assert_gives(&Call { y_type: Bf16, ..row_of(&zeros_first, 1.0, Bf16) }, &[128.0]);
        let ones = ones.with(Activations::Dynamic);
        assert_gives(&Call { x: X::Wide(Bf16, values.clone()), ..Call::new(&ones, 1, Bf16) }, &[128.0]);
        assert_gives(&row_of(&ones, 0.0, F16), &[0.0]);
    }
}

#[test]
fn a_partial_last_scale_block() {
    let weights = Coded::weights(Fp8Block, [130, 192]).filled(E4M3_ONE, &[1.0, 2.0, 4.0, 8.0]).read();
    let expected = [&[256.0; 128][..], &[1024.0; 2]].concat();
    assert_gives(&Call { y_type: Bf16, ..row_of(&weights, 1.0, Bf16) }, &expected);
    assert_gives(&Call::coded(&weights, Coded::rows(Fp8Block, [1, 192], 0).filled(E4M3_ONE, &[1.0; 2])), &expected);
}

#[test]
fn no_layout_of_scales_is_assumed() {
    let weights = Coded::weights(Fp8Block, [1, 256]).filled(E4M3_ONE, &[1.0; 2]).read();
    let x = Coded::rows(Fp8Block, [2, 256], 0).filled(E4M3_ONE, &[1.0, 2.0, 4.0, 8.0]);
    for lie in [Lie::Packed, Lie::ScalesColumnMajor] {
        assert_gives(&Call { lie, ..Call::coded(&weights, x.clone()) }, &[384.0, 1536.0]);
    }
}

#[test]
fn the_ends_of_e8m0() {
    for (format, one) in [(Mxfp4, E2M1_ONE), (Mxfp8, E4M3_ONE)] {
        for (byte, expected) in [(0.0, 2f32.powi(-22)), (255.0, f32::NAN)] {
            let weights = Coded::weights(format, [1, 32]).filled(one, &[byte]).read();
            assert_gives(&row_of(&weights, 2f64.powi(100), Bf16), &[expected]);
            // The same with the two exchanged, and both in MX.
            let weights = Coded::weights(format, [1, 32]).filled(one, &[227.0]).read();
            for device in devices() {
                // gfx90a and gfx11 read bf16's subnormals as zero, so their least scale of x is the next.
                let least: f64 = if matches!(device.info().target, Target::Gfx90a | Target::Gfx11) { 1.0 } else { 0.0 };
                let x = Coded::rows(format, [1, 32], 0).filled(one, &[f64::max(byte, least)]);
                let (y, expected) = (Call::coded(&weights, x).check(device)[0], expected * least.exp2() as f32);
                assert!(y == expected || y.is_nan() && expected.is_nan(), "{}: {y}", device.info().id);
            }
        }
    }
}

#[test]
fn an_int4_zero_point_does_not_wrap() {
    let scales = [f16::ONE; 8];
    for (config, shape) in [
        (r#"{"quant_method": "awq", "bits": 4, "group_size": 128}"#, [128, 1]),
        (r#"{"quant_method": "gptq", "bits": 4, "group_size": 128, "checkpoint_format": "gptq_v2"}"#, [16, 8]),
    ] {
        for (codes, zeros, expected) in [([0xff; 512], [0; 4], 1920.0), ([0; 512], [0xff; 4], -1920.0)] {
            let tensors = [
                Tensor::new("qweight", DType::I32, &shape, &codes),
                Tensor::new("qzeros", DType::I32, &[1, 1], &zeros),
                Tensor::new("scales", F16, &[1, 8], bytemuck::cast_slice(&scales)),
            ];
            let weights = Known::of(Quantized::from_checkpoint(&tensors, config).unwrap());
            [F16, Bf16].into_iter().for_each(|dtype| assert_gives(&row_of(&weights, 1.0, dtype), &[expected; 8]));
        }
    }
}

/// Weights are always OCP's, and so is x unless it says otherwise, whatever the chip multiplies.
#[test]
fn fp8_formats_are_not_mixed_up() {
    for (format, one) in [(Fp8Block, 1.0), (Fp8Channel, 1.0), (Mxfp8, 127.0)] {
        let mut coded = Coded::weights(format, [2, 1]);
        (coded.codes, coded.scales) = (vec![0x40, 0x80], vec![one; coded.scales.len()]);
        let (weights, mut x) = (coded.read(), Coded::rows(format, [4, 1], 0).filled(0, &[one; 4]));
        x.codes = vec![0x40, 0x80, 0x7f, 0xff];
        let nan = f32::NAN;
        assert_gives(&Call::coded(&weights, x.clone()), &[4.0, 0.0, 0.0, 0.0, nan, nan, nan, nan]);

        let call = Call::coded(&weights, Coded { dtype: DType::E4m3Fnuz, ..x });
        for device in devices().iter().filter(|device| format != Mxfp8 && device.info().target == Target::Gfx942) {
            let y = call.check(device);
            assert!(y[2].is_nan() && [y[0], y[4], y[6]] == [2.0, 480.0, -480.0], "{y:?}");
        }
    }
}

#[test]
fn linear_takes_slices_at_any_address() {
    for device in devices() {
        let weights = Quantized::quantize(&[1.5f32; 2 * 64], [2, 64], Mxfp4).unwrap().prepare(device).unwrap();
        let (x, bias) = (device.upload(&[f16::ONE; 193]).unwrap(), device.upload(&[f16::ONE, f16::ZERO]).unwrap());
        let (stream, mut y) = (device.stream().unwrap(), device.upload(&[f16::NAN; 6]).unwrap());
        linear(&stream, x.slice(1..).unwrap(), &weights, Some(bias.as_slice()), &mut y).unwrap();
        assert_eq!(y.to_vec().unwrap(), [97.0, 96.0].map(f16::from_f32).repeat(3));
        assert_refused(linear(&stream, &x, &weights, None, &mut y), "x of 193 and y of 6 elements");
    }
}

#[test]
fn problems_that_make_no_sense_are_refused() {
    let [int4, mxfp4] = [Int4, Mxfp4].map(|format| Known::random(format, [8, 64]).matrix.prepare(device()).unwrap());
    let problem = Problem::new(&int4, 2, Bf16);
    for (problem, words) in [
        (Problem::new(&int4, 2, F32), "must be f16 or bf16, not f32"),
        (Problem::new(&int4, usize::MAX, Bf16), "2^31 rows"),
        (problem.quantized_x(DType::U8, [2, 1]), "with no scales"),
        (Problem::new(&mxfp4, 2, Bf16).quantized_x(DType::E4m3, [2, 1]), "must be u8"),
        (problem.y(F16, 8), "not f16 beside bf16"),
        (problem.y(Bf16, 7), "rows overlap"),
        (problem.y(Bf16, usize::MAX), "2^56"),
        (problem.x_strides([usize::MAX, 1]), "2^56"),
        (problem.bias(DType::I32), "the bias must be"),
        (problem.split_k(0), "at least 1 part"),
    ] {
        assert_refused(Plan::new(device(), &problem), words);
    }
    let other = if device().info().target == Target::Gfx908 { "emu:gfx942" } else { "emu:gfx908" };
    assert_refused(Plan::new(&Device::open(other).unwrap(), &problem), "were prepared for");
}

#[test]
fn a_launch_with_the_wrong_buffers_writes_nothing() {
    let (device, stream) = (device(), device().stream().unwrap());
    let [weights, others] = [64, 96].map(|k| Known::random(Fp8Block, [8, k]).matrix.prepare(device).unwrap());
    let plan = Plan::new(device, &Problem::new(&weights, 2, Bf16)).unwrap();
    let (x, halves) = (device.alloc::<bf16>(129).unwrap(), device.alloc::<f16>(128).unwrap());
    let (mut y, mut room) = (device.upload(&[bf16::ONE; 16]).unwrap(), device.alloc(plan.workspace_bytes()).unwrap());
    assert_refused(plan.launch(&stream, Operands::new(&x, &weights, &mut y)), "for the workspace");
    let mut refuse =
        |operands: Operands<'_>, words| assert_refused(plan.launch(&stream, operands.workspace(&mut room)), words);
    refuse(Operands::new(&x, &others, &mut y), "the plan is for");
    refuse(Operands::new(&halves, &weights, &mut y), "x must be bf16");
    refuse(Operands::new(x.slice(..127).unwrap(), &weights, &mut y), "too short");
    refuse(Operands::new(x.slice(1..).unwrap(), &weights, &mut y), "Problem::unaligned");
    refuse(Operands::new(&x, &weights, y.slice_mut(1..).unwrap()), "too short");
    refuse(Operands::new(&x, &weights, &mut y).bias(&x), "which the problem does not have");
    assert_eq!(y.to_vec().unwrap(), [bf16::ONE; 16]);
    plan.launch(&stream, Operands::new(&x, &weights, &mut y).workspace(&mut room)).unwrap();
    assert_eq!(y.to_vec().unwrap(), [bf16::ZERO; 16]);
}
