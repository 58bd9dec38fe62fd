"""Quantised layers on NumPy's arrays."""

from types import SimpleNamespace
from typing import Any
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from quantized_support import (
    BF16,
    E4M3,
    E8M0,
    FORMATS,
    FP8_BLOCK,
    KINDS,
    assert_right,
    has_short_sums,
    int4,
    layer,
    multiplied,
    quantized_x,
    reals,
)
from support import Array, placements

import wavetile
from wavetile import Quantized, linear, quantize

FNUZ = ml_dtypes.float8_e4m3fnuz


def assert_right_for(format: str, y: Array, x: Array, w: Array, bias: Array | None = None) -> None:
    assert_right(y, x, w, bias, has_short_sums(format, wavetile.default_device().chip))


def ones(*shape: int, dtype: Any = np.float16) -> Array:
    return np.ones(shape, dtype)


def fp8_block(codes: Array, scales: Any) -> Quantized:
    return Quantized.from_checkpoint({"weight": codes, "weight_scale_inv": np.array(scales, np.float32)}, FP8_BLOCK)


@pytest.mark.parametrize("kind", KINDS)
def test_checkpoints(kind: str) -> None:
    tensors, config, values, format, activations = layer(kind, 136, 288)
    w = Quantized.from_checkpoint(tensors, config)
    assert (w.format, w.shape, w.activations) == (format, (136, 288), activations)
    np.testing.assert_array_equal(w.dequantize(), values.astype(np.float32), strict=True)
    for m, dtype, out_dtype in (1, np.float16, None), (19, BF16, None), (70, np.float16, np.float32):
        x, bias = reals(m, 288, dtype=dtype), reals(136, dtype=dtype) if m > 1 else None
        y = linear(x, w, bias, out_dtype=out_dtype)
        assert y.dtype == (out_dtype or dtype)
        assert_right_for(format, y, multiplied(x, format, activations), values, bias)


@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 1), (3, 131, 77), (33, 7, 259)])
@pytest.mark.parametrize("format", FORMATS)
def test_ragged_sizes(format: Any, m: int, n: int, k: int) -> None:
    w, x, bias = quantize(reals(n, k), format), reals(m, k, dtype=BF16, seed=1), reals(n, dtype=np.float32)
    assert_right_for(format, linear(x, w, bias), multiplied(x, format, w.activations), w.dequantize(), bias)


@pytest.mark.parametrize("format", FORMATS)
def test_empty_sizes(format: Any) -> None:
    assert linear(ones(2, 0, 8), quantize(ones(3, 8), format)).shape == (2, 0, 3)
    assert linear(ones(2, 8), quantize(ones(0, 8), format)).shape == (2, 0)
    assert linear(ones(2, 0), quantize(ones(3, 0), format), 7 * ones(3)).tolist() == [[7] * 3] * 2


@pytest.mark.parametrize("dtype", [np.float16, BF16, np.float32, np.float64])
@pytest.mark.parametrize("format", ["fp8_channel", "int8_channel", "mxfp4", "mxfp8"])
def test_quantize_rounds_weights_as_activations_are(format: Any, dtype: Any) -> None:
    weight = reals(70, 9, dtype=dtype).T[::-1]
    np.testing.assert_array_equal(quantize(weight, format).dequantize(), np.float32(quantized_x(weight, format)[2]))


@pytest.mark.parametrize("format", FORMATS)
def test_weights_stay_compressed(format: Any) -> None:
    bits = quantize(ones(256, 512), format).nbytes * 8 / (256 * 512)
    assert 0 < bits - (4 if format.endswith("4") else 8) < 1


@settings(max_examples=40)
@given(st.data(), st.sampled_from(FORMATS), st.sampled_from([(), (3,), (2, 3), (2, 1, 2)]))
def test_any_axes_and_strides(data: st.DataObject, format: Any, leading: tuple[int, ...]) -> None:
    shapes = (*leading, 64), (5,)
    x, bias = (it.view(reals(it.elements)) for it in (data.draw(placements(shape)) for shape in shapes))
    w = quantize(reals(5, 64), format)
    assert_right_for(format, linear(x, w, bias), multiplied(x, format, w.activations), w.dequantize(), bias)


@pytest.mark.parametrize("format", FORMATS[:-1])
def test_activations_that_are_quantised_already(format: Any) -> None:
    w, bias = quantize(reals(21, 300), format), reals(21)
    codes, scales, values = quantized_x(reals(2, 3, 300), format)
    for own in scales, np.asfortranarray(scales), np.repeat(scales, 2, -1)[..., ::2]:
        assert_right_for(format, linear(codes, w, bias, x_scale=own, out_dtype=BF16), values, w.dequantize(), bias)
    y = linear(np.asfortranarray(codes[0]), w, x_scale=scales[0])
    assert y.dtype == np.float16
    assert_right_for(format, y, values[0], w.dequantize())


@pytest.mark.parametrize("format", ["fp8_block", "fp8_channel"])
@pytest.mark.parametrize("shape", [(), (3, 1), (2, 1, 1)])
def test_scales_of_x_broadcast(format: Any, shape: tuple[int, ...]) -> None:
    w, codes = quantize(reals(5, 256), format), reals(2, 3, 256, dtype=E4M3)
    scales = np.random.default_rng(0).uniform(1, 2, shape).astype(np.float32)
    y = linear(codes, w, x_scale=scales, out_dtype=np.float32)
    assert_right_for(format, y, codes.astype(np.float64) * scales, w.dequantize())


@pytest.mark.parametrize(
    ("format", "activations"), [("mxfp4", "dynamic"), ("fp8_block", "ue8m0"), ("int8_channel", 0.015625)]
)
def test_choosing_how_activations_are_treated(format: Any, activations: Any) -> None:
    tensors, config, values, *_ = layer(format, 8, 64)
    x = reals(3, 64)
    read = Quantized.from_checkpoint(tensors, config, activations=activations)
    for w in read, quantize(values, format, activations=activations):
        assert w.activations == activations
        assert_right_for(format, linear(x, w), multiplied(x, format, activations), w.dequantize())


def test_weights_are_prepared_once_for_each_device() -> None:
    w, x, other = quantize(ones(4, 32), "mxfp4"), ones(32), wavetile.Device("emu:gfx942")
    with mock.patch.object(w, "_prepare", wraps=w._prepare) as prepare:
        for device in None, other, None, other:
            assert linear(x, w, device=device).tolist() == [32] * 4
        assert w.to(other) is w
        linear(x, w, device=other)
        assert prepare.call_count == 2
        linear(x, w)
        assert prepare.call_count == 3


def test_a_config_may_be_an_object_that_holds_one() -> None:
    tensors, config, values, *_ = layer("int4-awq/64", 8, 64)
    whole = SimpleNamespace(to_dict=lambda: {"dtype": np.float16, "quantization_config": config})
    np.testing.assert_array_equal(Quantized.from_checkpoint(tensors | {"bias": None}, whole).dequantize(), values)


@pytest.mark.parametrize("format", ["fp8_block", "fp8_channel", "mxfp4", "mxfp8"])
def test_a_block_of_zeros(format: Any) -> None:
    half = np.repeat(np.array([[0, 1], [0, 0]], np.float16), 128, axis=1)
    assert linear(half, quantize(ones(1, 256), format, activations="dynamic")).tolist() == [[128], [0]]
    assert linear(ones(256), quantize(half, format)).tolist() == [128, 0]


def test_a_partial_last_scale_block() -> None:
    w = fp8_block(ones(130, 192, dtype=E4M3), [[1, 2], [4, 8]])
    assert linear(ones(192), w).tolist() == [256] * 128 + [1024] * 2


@pytest.mark.parametrize("order", ["C", "F"])
def test_scale_layout(order: Any) -> None:
    w, scales = fp8_block(ones(1, 256, dtype=E4M3), [[1, 1]]), np.array([[1, 2], [4, 8]], np.float32, order=order)
    assert linear(ones(2, 256, dtype=E4M3), w, x_scale=scales).tolist() == [[384], [1536]]


@pytest.mark.parametrize(("byte", "expected"), [(0, 2.0**-22), (255, np.nan)])
def test_the_ends_of_e8m0(byte: int, expected: float) -> None:
    tensors = {"blocks": np.full((1, 1, 16), 0x22, np.uint8), "scales": np.full((1, 1), byte, np.uint8).view(E8M0)}
    w = Quantized.from_checkpoint(tensors, {"quant_method": "mxfp4"})
    np.testing.assert_array_equal(linear(np.full(32, 2.0**100, BF16), w, out_dtype=np.float32), [expected])


@pytest.mark.parametrize("method", ["awq", "gptq_v2"])
def test_an_int4_zero_point_does_not_wrap(method: str) -> None:
    zeros = np.array([[0], [15]] * 4)
    tensors, config, *_ = int4(method, np.repeat(15 - zeros, 128, axis=1), zeros, ones(8, 1), 128)
    assert linear(ones(128), Quantized.from_checkpoint(tensors, config)).tolist() == [1920, -1920] * 4


def test_fp8_formats_are_not_mixed_up() -> None:
    codes, one = np.array([[0x40], [0x80]], np.uint8), np.float32(1)
    w = fp8_block(codes.view(E4M3), [[1]])
    assert linear(codes.view(E4M3), w, x_scale=one, device="emu:gfx942").tolist() == [[4, 0], [0, 0]]
    assert linear(codes[0].view(FNUZ), w, x_scale=one, device="emu:gfx942").tolist() == [2, 0]
    w = fp8_block(codes[:1].view(FNUZ), [[1]])
    np.testing.assert_array_equal(linear(codes.view(FNUZ), w, x_scale=one, device="emu:gfx942"), [[1], [np.nan]])


@pytest.mark.parametrize("scale_type", [np.float32, BF16, E8M0])
def test_to_fnuz_keeps_every_value(scale_type: Any) -> None:
    codes, scales = np.arange(256, dtype=np.uint8).view(E4M3).reshape(2, 128).T, np.array([0.25, 8], scale_type)
    halves, doubled = wavetile.to_fnuz(codes, scales)
    assert (halves.dtype, doubled.dtype, doubled.tolist()) == (FNUZ, np.float32, [0.5, 16])
    np.testing.assert_array_equal(halves.astype(np.float32) * doubled, codes.astype(np.float32) * [0.25, 8])


def read(kind: str, config: dict[str, Any] | None = None, **changes: Any) -> Quantized:
    tensors, usual, *_ = layer(kind, 8, 64)
    return Quantized.from_checkpoint(tensors | changes, usual | (config or {}))


CODES, SCALE = ones(2, 64, dtype=E4M3), ones(2, 1, dtype=np.float32)
MISTAKES = [
    (ValueError, "no tensor `qzeros`", lambda: read("int4-awq/64", qzeros=None)),
    (ValueError, r"`scales` has the shape \[2, 8\], expected \[1, 8\]", lambda: read("int4-awq/64", scales=ones(2, 8))),
    (TypeError, "scales: the type complex64", lambda: read("int4-awq/64", scales=ones(1, 8, dtype=np.complex64))),
    (NotImplementedError, "bitsandbytes", lambda: read("fp8_block", {"quant_method": "bitsandbytes"})),
    (NotImplementedError, "gptq of 3 bits", lambda: read("int4-gptq/128", {"bits": 3})),
    (ValueError, "no tensor `weight", lambda: Quantized.from_checkpoint({}, FP8_BLOCK)),
    (TypeError, "config must be a dict", lambda: Quantized.from_checkpoint({}, "fp8")),
    (TypeError, "comes from Quantized.from_checkpoint", Quantized),
    (ValueError, "no format 'nvfp4', only fp8_block", lambda: quantize(ones(1, 1), "nvfp4")),
    (ValueError, r"\[N, K\] or \[E, N, K\], not \[4\]", lambda: quantize(ones(4), "int4")),
    (TypeError, "not int8", lambda: quantize(ones(1, 1, dtype=np.int8), "int4")),
    (ValueError, "row 0, column 1 is inf", lambda: quantize([[0, np.inf]], "int4")),
    (ValueError, "not a bool", lambda: quantize(ones(1, 1), "fp8_block", activations=True)),
    (ValueError, "int4 weights do not take", lambda: quantize(ones(1, 1), "int4", activations="dynamic")),
    (ValueError, "not 'fp8'", lambda: quantize(ones(1, 1), "int4", activations="fp8")),
    (TypeError, "w must be a wavetile.Quantized", lambda: linear(ones(1), ones(1, 1))),
    (ValueError, r"\[\.\.\., 64\], not \[2, 63\]", lambda: linear(ones(2, 63), read("mxfp4"))),
    (ValueError, r"\[\.\.\., 64\], not \[\]", lambda: linear(ones(), read("mxfp4"))),
    (TypeError, "not float32 without x_scale", lambda: linear(ones(64, dtype=np.float32), read("mxfp4"))),
    (TypeError, "not float8_e4m3fn without x_scale", lambda: linear(CODES, read("fp8_block"))),
    (TypeError, "not float16 with x_scale", lambda: linear(ones(2, 64), read("fp8_block"), x_scale=SCALE)),
    (TypeError, "must be i8", lambda: linear(CODES, read("int8_channel"), x_scale=SCALE)),
    (TypeError, "x_scale must be E8M0 or uint8", lambda: linear(CODES, read("mxfp8"), x_scale=SCALE)),
    (ValueError, r"to \[2, 1\], not be \[1, 2\]", lambda: linear(CODES, read("fp8_block"), x_scale=SCALE.T)),
    (ValueError, r"bias must have the shape \[8\], not \[7\]", lambda: linear(ones(64), read("mxfp4"), ones(7))),
    (TypeError, "the bias must be", lambda: linear(ones(64), read("mxfp4"), ones(8, dtype=np.int8))),
    (TypeError, "y must be f32 or", lambda: linear(ones(64), read("mxfp4"), out_dtype=BF16)),
    (TypeError, "codes must be float8_e4m3fn", lambda: wavetile.to_fnuz(CODES.view(FNUZ), SCALE)),
    (ValueError, "twice the scale 3e38", lambda: wavetile.to_fnuz(CODES, np.float32(3e38))),
]


@pytest.mark.parametrize(("error", "message", "call"), MISTAKES, ids=[it[1] for it in MISTAKES])
def test_mistakes(error: type[Exception], message: str, call: Any) -> None:
    with pytest.raises(error, match=message):
        call()
