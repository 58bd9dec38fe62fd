//! fp8, int8 and MX.

use super::*;
use crate::quantized::Activations::{Dynamic, PowersOfTwo, Static, Unchanged};
use crate::{E4m3, E4m3Fnuz, E5m2, bf16, f16};

/// [[1, -2], [3, -0]] at a scale of 2.
fn fp8() -> Checkpoint {
    Checkpoint::new(json!({"quant_method": "fp8"}))
        .with("weight", &[2, 2], &[1.0, -2.0, 3.0, -0.0].map(E4m3::from_f32))
        .with("weight_scale", &[], &[2f32])
        .with("bias", &[7], &[0u16])
}
const DOUBLED: [f32; 4] = [2.0, -4.0, 6.0, 0.0];

/// A layer with the tensors of `fp8()`.
fn fp8_under(config: Checkpoint) -> Checkpoint {
    Checkpoint { tensors: fp8().tensors, ..config }
}

#[test]
fn partial_last_blocks_have_their_own_scales() {
    let expected = table([130, 192], |row, col| [[1.0, 2.0], [4.0, 8.0]][row / 128][col / 128]);
    let ones = fp8().set("weight_block_size", json!([128, 128])).with("weight", &[130, 192], &[0x38u8; 130 * 192]);
    let scales = [1f32, 2.0, 4.0, 8.0];
    ones.with("weight_scale_inv", &[2, 2], &scales).gives(Format::Fp8Block, Dynamic, &expected);
    ones.with("weight_scale_inv", &[2, 2], &scales.map(bf16::from_f32)).gives(Format::Fp8Block, Dynamic, &expected);
    let powers = ones.set("scale_fmt", "ue8m0").with("weight_scale_inv", &[2, 2], &[127u8, 128, 129, 130]);
    powers.gives(Format::Fp8Block, PowersOfTwo, &expected);
    let block = compressed_tensors(json!({"type": "float", "strategy": "block", "block_structure": [128, 128]}));
    let block = Checkpoint { tensors: ones.with("weight_scale", &[2, 2], &scales).tensors, ..block };
    block.gives(Format::Fp8Block, Dynamic, &expected);

    ones.with("weight_scale_inv", &[1, 1], &[1f32]).fails("`weight_scale_inv` has the shape [1, 1], expected [2, 2]");
    ones.set("weight_block_size", json!([1, 128])).fails("`weight_block_size` of [1,128]");
}

#[test]
fn fp8_has_a_scale_for_the_tensor_or_each_row() {
    fp8().gives(Format::Fp8Channel, Dynamic, &DOUBLED);
    assert_eq!(fp8().read().code(1, 1), 0);
    for (method, shape) in [("fp8", &[2][..]), ("fbgemm_fp8", &[2, 1])] {
        let by_row = fp8().set("quant_method", method).with("weight_scale", shape, &[2.0, 4.0].map(f16::from_f32));
        by_row.gives(Format::Fp8Channel, Dynamic, &[2.0, -4.0, 12.0, 0.0]);
    }
    let fixed = fp8().set("activation_scheme", "static");
    fixed.with("input_scale", &[1], &[0.25f32]).gives(Format::Fp8Channel, Static(0.25), &DOUBLED);
    fixed.fails("no tensor `input_scale`");
    fixed.with("input_scale", &[2], &[1f32; 2]).fails("expected one element");
    fixed.with("input_scale", &[], &[0f32]).fails("finite and positive");
    fixed.with("input_scale", &[], &[1f32]).survives_damage();
}

#[test]
fn a_wrong_tensor_is_named() {
    fp8().with("weight", &[2, 2], &[0u8, 0, 0xff, 0x7f]).fails("NaN in row 1, column 0 of `weight`");
    fp8().with("weight", &[1, 1], &[E5m2::from_bits(0)]).fails("`weight` is e5m2, expected e4m3");
    fp8().with("weight", &[2, 2], &[0u8; 3]).fails("the 3 bytes of `weight`");
    fp8().with("weight", &[4], &[0u8; 4]).fails("expected 2 axes");
    fp8().with("weight", &[1 << 30, 0], &[0u8; 0]).fails("no columns");
    fp8().with("weight_scale", &[1, 2], &[1f32; 2]).fails("[1, 2], expected [2, 1]");
    fp8().with("weight_scale", &[], &[1i32]).fails("`weight_scale` is i32");
    fp8().without("weight_scale").fails("`weight_scale`, only [\"weight\", \"bias\"]");
    fp8().with("input_rotation", &[1], &[0u8]).fails("rotates its inputs");
    Checkpoint { tensors: [fp8().tensors, fp8().tensors].concat(), ..fp8() }.fails("two tensors are named `weight`");
}

#[test]
fn fnuz_weights_keep_their_values_or_are_refused() {
    let codes: Vec<_> = (0..0x7f).chain(0x81..0xff).map(E4m3Fnuz::from_bits).collect();
    let expected: Vec<_> = codes.iter().map(|code| 2.0 * code.to_f32()).collect();
    let fnuz = fp8().with("weight", &[1, 253], &codes);
    let fixed = fnuz.set("activation_scheme", "static").with("input_scale", &[], &[3f32]);
    fixed.gives(Format::Fp8Channel, Static(1.5), &expected);
    let mx = quark(json!({"dtype": "fp8_e4m3", "qscheme": "per_group", "ch_axis": -1, "group_size": 32}));
    let mx = mx.with("weight", &[1, 253], &codes);
    mx.with("weight_scale", &[1, 8], &[128u8; 8]).gives(Format::Mxfp8, Unchanged, &expected);

    mx.with("weight_scale", &[1, 8], &[0u8; 8]).fails("too small to halve");
    fnuz.with("weight_scale", &[], &[f32::from_bits(3)]).fails("too small to halve");
    fnuz.with("weight", &[1, 1], &[E4m3Fnuz::from_f32(240.0)]).fails("240 in row 0, column 0");
    fnuz.with("weight", &[1, 1], &[E4m3Fnuz::from_bits(0x80)]).fails("there is a NaN");
}

#[test]
fn int8_is_plain_or_packed_and_symmetric() {
    let scaled = compressed_tensors(json!({"type": "int", "num_bits": 8, "strategy": "channel"}));
    let scaled = scaled.with("weight_scale", &[2, 1], &[1f32, 2.0]);
    let plain = scaled.with("weight", &[2, 2], &[-128i8, 127, 3, -1]).with("weight_zero_point", &[2, 1], &[0i8; 2]);
    let packed = scaled.with("weight_packed", &[2, 1], &[0xff00, 0x7f83]).with("weight_shape", &[2], &[2i64, 2]);
    for layer in [&plain, &packed] {
        layer.gives(Format::Int8Channel, Dynamic, &[-128.0, 127.0, 6.0, -2.0]);
        layer.survives_damage();
    }
    plain.with("input_zero_point", &[1], &[3i8]).fails("`input_zero_point` that is not 0");
    plain.set("config_groups/a/input_activations/symmetric", false).fails("asymmetric inputs");
    packed.with("weight_shape", &[2], &[i32::MAX, 2]).fails("`weight_packed` has the shape [2, 1]");
    packed.with("weight_shape", &[2], &[-2, 2]).fails("which is no shape");
}

#[test]
fn mxfp4_is_the_same_from_every_library() {
    let codes: Vec<u8> = (0..32).map(|pair| 0x10 + pair % 8 * 0x22).collect();
    let sizes = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];
    let expected = table([2, 32], |row, col| sizes[col % 8] * [1.0, -1.0][col / 8 % 2] * [0.5, 4.0][row]);
    let gpt_oss = Checkpoint::new(json!({"quant_method": "mxfp4"})).with("down_proj_blocks", &[2, 1, 16], &codes).with(
        "down_proj_scales",
        &[2, 1],
        &[126u8, 129],
    );
    gpt_oss.gives(Format::Mxfp4, Unchanged, &expected);
    gpt_oss.with("down_proj_blocks", &[1, 2, 1, 16], &codes).fails("experts, index it");
    gpt_oss.with("gate_up_proj_blocks", &[2, 1, 16], &codes).fails("two matrices");
    gpt_oss.without("down_proj_blocks").fails("no tensor `*_blocks`");
    gpt_oss.survives_damage();

    let compressed = json!({"type": "float", "num_bits": 4, "strategy": "group", "group_size": 32});
    let amd = json!({"dtype": "fp4", "qscheme": "per_group", "ch_axis": -1, "group_size": 32});
    for (layer, name, inputs, spec) in [
        (compressed_tensors(compressed.clone()), "weight_packed", "config_groups/a/input_activations", compressed),
        (quark(amd.clone()), "weight", "global_quant_config/input_tensors", amd),
    ] {
        let layer = layer.with(name, &[2, 16], &codes).with("weight_scale", &[2, 1], &[126u8, 129]);
        layer.gives(Format::Mxfp4, Unchanged, &expected);
        let both = layer.set(inputs, spec);
        both.gives(Format::Mxfp4, Dynamic, &expected);
        let other = both.set(&format!("{inputs}/num_bits"), 8).set(&format!("{inputs}/dtype"), "fp8_e4m3");
        other.gives(Format::Mxfp4, Unchanged, &expected);
        layer.with("weight_scale", &[2, 1], &[1f32; 2]).fails("is f32, expected u8");
    }
}

#[test]
fn e8m0_runs_from_a_subnormal_to_nan() {
    let ones = Checkpoint::new(json!({"quant_method": "mxfp4"})).with("blocks", &[3, 1, 16], &[0x22u8; 48]);
    let matrix = ones.with("scales", &[3, 1], &[0u8, 254, 255]).read();
    let values = matrix.dequantize();
    assert_eq!([values[0] * 2f32.powi(127), values[32]], [1.0, 2f32.powi(127)]);
    assert!(values[64].is_nan() && matrix.exact(2, 0).is_nan());
}

#[test]
fn the_tensors_choose_among_schemes() {
    let (float, int) = (json!({"type": "float", "strategy": "tensor"}), json!({"type": "int", "strategy": "channel"}));
    let mixed = fp8_under(compressed_tensors(int))
        .set("config_groups/b/weights", float.clone())
        .set("config_groups/c/weights", json!({"type": "int", "num_bits": 2}))
        .set("config_groups/d", json!({"weights": float, "input_activations": float}));
    mixed.gives(Format::Fp8Channel, Dynamic, &DOUBLED);
    mixed.with("input_scale", &[], &[3f32]).gives(Format::Fp8Channel, Static(3.0), &DOUBLED);
    mixed.with("weight", &[1, 1], &[-3i8]).gives(Format::Int8Channel, Dynamic, &[-6.0]);
    mixed.with("weight", &[1, 1], &[1f32]).fails("as `a`, `weight` is f32, expected i8");

    let mx = json!({"dtype": "fp8_e4m3", "qscheme": "per_group", "ch_axis": 1, "group_size": 32});
    let either = fp8_under(quark(mx.clone())).set("layer_quant_config/mlp", json!({"weight": mx, "input_tensors": mx}));
    either.with("weight_scale", &[2, 1], &[127u8; 2]).fails("fit both `global_quant_config` and `mlp`");
    let other_scales = fp8_under(quark(mx)).set("global_quant_config/weight/scale_format", "e5m3");
    other_scales.with("weight_scale", &[2, 1], &[127u8; 2]).fails("`scale_format` e5m3");
}
