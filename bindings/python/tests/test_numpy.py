"""`wavetile.matmul` against NumPy."""

import math
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Array, Shape, assert_same, broadcasting_to, exact, integers, placements, shapes

import wavetile

# Of A, of B, and of the result when none is asked for.
TYPES = [
    (np.float16, np.float16, np.float16),
    (np.float32, np.float32, np.float32),
    (np.int8, np.int8, np.int32),
    (ml_dtypes.bfloat16, ml_dtypes.bfloat16, ml_dtypes.bfloat16),
    (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, np.float16),
    (ml_dtypes.float8_e5m2fnuz, ml_dtypes.float8_e4m3fnuz, np.float16),
]


@st.composite
def views(draw: st.DrawFn, shape: Shape, dtype: Any) -> Array:
    """Any strides, zero among them, and memory that may be unaligned, byte-swapped or read-only."""
    stored = draw(st.one_of(st.just(shape), st.just(shape), broadcasting_to(shape)))
    placement = draw(placements(stored))
    flat = integers((placement.elements,), dtype, draw(st.integers(0, 9)))
    oddity = draw(st.sampled_from(["none", "none", "unaligned", "swapped", "record"]))
    if oddity == "unaligned":
        flat = np.frombuffer(b"\0" + flat.tobytes(), dtype, offset=1)
    elif oddity == "swapped" and dtype in (np.float16, np.float32):
        flat = flat.astype(flat.dtype.newbyteorder())
    elif oddity == "record":
        records = np.zeros(flat.shape, [("tag", "u1"), ("value", dtype)])
        records["value"] = flat
        flat = records["value"]
    return np.broadcast_to(placement.view(flat), shape)


@given(st.data(), shapes(), st.sampled_from(TYPES))
def test_shapes_types_and_views(data: st.DataObject, factors: tuple[Shape, Shape], types: tuple[Any, ...]) -> None:
    a, b = data.draw(views(factors[0], types[0])), data.draw(views(factors[1], types[1]))
    result = wavetile.matmul(a, b)
    assert isinstance(result, np.ndarray if a.ndim + b.ndim > 2 else np.generic)
    assert_same(result, exact(a, b), types[2])


@given(st.data(), shapes(), st.sampled_from(TYPES), st.booleans(), st.sampled_from([None, 1, 3]))
def test_out_and_fused_operations(
    data: st.DataObject, factors: tuple[Shape, Shape], types: tuple[Any, ...], wide: bool, split_k: int | None
) -> None:
    a, b, dtype = integers(factors[0], types[0]), integers(factors[1], types[1], 1), np.float32 if wide else types[2]
    product = exact(a, b)
    bias = data.draw(views(data.draw(broadcasting_to(product.shape)), dtype))
    placement, beta = data.draw(placements(product.shape)), data.draw(st.sampled_from([0, 3]))
    memory = integers((placement.elements,), dtype, 2)
    expected, out = memory.astype(np.float64), placement.view(memory)
    placement.view(expected)[...] = np.maximum(-2 * product + bias.astype(float) + beta * out.astype(float), 0)

    assert wavetile.matmul(a, b, out=out, bias=bias, activation="relu", alpha=-2, beta=beta, split_k=split_k) is out
    assert_same(memory, expected, dtype)


@given(st.data(), shapes().filter(lambda pair: min(map(len, pair)) > 1))
def test_scales(data: st.DataObject, factors: tuple[Shape, Shape]) -> None:
    a, b = integers(factors[0], np.int8), integers(factors[1], np.int8, 1)
    *batch, m, n = exact(a, b).shape
    scale_a = data.draw(views(data.draw(broadcasting_to((*batch, m, 1))), np.float32))
    scale_b = data.draw(views(data.draw(broadcasting_to((*batch, 1, n))), np.float32))
    result = wavetile.matmul(a, b, scale_a=scale_a, scale_b=scale_b, out_dtype=np.float32)
    assert_same(result, exact(a, b) * scale_a * scale_b, np.float32)


@pytest.mark.parametrize(
    ("activation", "gate"),
    [
        ("gelu", np.vectorize(lambda x: (1 + math.erf(x / math.sqrt(2))) / 2)),
        ("gelu_tanh", lambda x: (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2),
        ("silu", lambda x: 1 / (1 + np.exp(-x))),
    ],
)
def test_activations(activation: wavetile.Activation, gate: Any) -> None:
    a, b = integers((20, 9)), integers((9, 30))
    x = exact(a, b) / 8
    result = wavetile.matmul(a, b, alpha=1 / 8, activation=activation, out_dtype="float32")
    np.testing.assert_allclose(result, x * gate(x), rtol=2e-6, atol=2e-6)


def test_the_main_job(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("WAVETILE_CHECK", "0")
    a, b = integers((8, 512, 2048), np.float32), integers((8, 1024, 2048), np.float32).swapaxes(1, 2)
    assert_same(
        wavetile.matmul(a.astype(np.float16), b.astype(np.float16), device=wavetile.Device()), a @ b, np.float16
    )


def test_out_may_be_an_input() -> None:
    a = integers((3, 70, 70))
    expected = exact(a, a[::-1]) + a
    wavetile.matmul(a, a[::-1], bias=a, out=a)
    assert_same(a, expected, np.float16)


def test_out_may_be_byte_swapped_or_have_more_leading_axes() -> None:
    a, b, out = integers((4, 5)), integers((5, 6)), np.ones((2, 4, 6), ">f4")
    wavetile.matmul(a, b, out=out, beta=1)
    assert_same(out, np.stack([exact(a, b) + 1] * 2), ">f4")


def test_a_repeated_array_is_not_spread_out() -> None:
    a = np.broadcast_to(np.float16(1), (1 << 20, 1 << 20, 4, 5))
    assert wavetile.matmul(a, np.ones((5, 0), np.float16)).shape == (1 << 20, 1 << 20, 4, 0)


def test_an_object_with_only_dlpack() -> None:
    a = integers((4, 4))

    class Wrapper:
        __dlpack__, __dlpack_device__ = a.__dlpack__, a.__dlpack_device__

    assert_same(wavetile.matmul(Wrapper(), a), exact(a, a), np.float16)


def test_float64_is_as_exact_as_numpy() -> None:
    a, b, bias = (np.random.default_rng(0).normal(size=shape) for shape in [(2, 33, 70), (70, 17), (17,)])
    np.testing.assert_allclose(wavetile.matmul(a, b, bias=bias, alpha=0.1), 0.1 * (a @ b) + bias, rtol=0, atol=1e-14)


def test_a_wider_bias_and_another_c_are_added_before_rounding() -> None:
    a, b, c_in = integers((5, 8)), integers((8, 3)), integers((2, 5, 3))[:, :1]
    bias, before = np.array([0.1, 2049, -0.3], np.float32), c_in.copy()
    result = wavetile.matmul(np.stack([a, a]), b, bias=bias, c_in=c_in, beta=2)
    assert_same(result, exact(a, b) + bias + 2 * c_in, np.float16)
    assert (c_in == before).all()
    assert_same(wavetile.matmul(a, b, c_in=c_in[0]), exact(a, b) + c_in[0], np.float16)


def test_a_result_of_8_bits_saturates_and_reports_its_largest_magnitude() -> None:
    a, b, amax, dtype = integers((9, 64)), integers((64, 20)), np.full(1, 1e9, np.float32), ml_dtypes.float8_e4m3fn
    result = wavetile.matmul(a, b, out_dtype=dtype, scale_c=np.float32(8), amax=amax)
    assert 8 * amax[0] == 8 * abs(exact(a, b)).max() > 448
    assert_same(result, np.clip(8 * exact(a, b), -448, 448), dtype)


def test_batch_invariant_rows_keep_their_bits() -> None:
    x, w = (np.random.default_rng(0).normal(size=shape).astype(np.float16) for shape in [(2, 70, 2304), (40, 2304)])
    whole, one = (wavetile.matmul(it, w.T, out_dtype=np.float32, batch_invariant=True) for it in (x, x[1, 69]))
    assert whole[1, 69].tobytes() == one.tobytes()


def ones(*shape: int, dtype: Any = np.float16) -> Array:
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"b": ones(4, 5)}, ValueError, r"shapes \(2, 3\) and \(4, 5\)"),
        ({"a": ones(2, 2, 3), "b": ones(5, 3, 4), "out": None}, ValueError, "2 and 5 do not broadcast"),
        ({"a": ones()}, ValueError, "scalar"),
        ({"b": ones(3, 4, dtype=np.float32)}, TypeError, "float16 by float32"),
        ({"a": ones(2, 3, dtype=float), "b": ones(3, 4, dtype=float)}, TypeError, "float64 into float16"),
        ({"a": [[1, 2, 3]]}, TypeError, "int64"),
        ({"a": ones(2, 3, dtype=np.complex64)}, TypeError, "complex64"),
        ({"b": None}, TypeError, "object"),
        ({"out": ones(4, 2)}, ValueError, r"give \(2, 4\), but the output has shape \(4, 2\)"),
        ({"out": ones(2, 4, dtype=np.int32)}, TypeError, "into int32"),
        ({"out": np.broadcast_to(ones(4), (2, 4))}, ValueError, "read-only"),
        ({"out": np.lib.stride_tricks.as_strided(ones(4), (2, 4), (0, 2))}, ValueError, "overlaps itself"),
        ({"out": [[0.0] * 4] * 2}, TypeError, "ndarray, not list"),
        ({"out_dtype": np.float32}, TypeError, "out_dtype is float32, but out is float16"),
        ({"out": None, "beta": 1}, ValueError, "no out"),
        ({"bias": ones(2)}, ValueError, r"bias from shape \(2,\) to \(2, 4\)"),
        ({"bias": ones(4, dtype=np.int32)}, TypeError, "bias must be f16, bf16 or f32"),
        ({"c_in": ones(4, dtype=np.float32), "beta": 1}, TypeError, "c_in must be float16, not float32"),
        ({"amax": ones(2, dtype=np.float32)}, ValueError, r"amax from shape \(2,\)"),
        ({"amax": 0.0}, TypeError, "amax"),
        ({"scale_a": ones(2, dtype=np.float32)}, ValueError, r"\(2,\) to \(2, 1\)"),
        ({"activation": "tanh"}, ValueError, "'silu', not 'tanh'"),
        ({"split_k": -1}, ValueError, "at least 1"),
        ({"alpha": "2"}, TypeError, "str"),
        ({"device": "tpu"}, ValueError, "unknown device"),
        ({"device": 0}, TypeError, "hip:0"),
        ({"device": "hip:999"}, RuntimeError, "hip:999"),
    ],
)
def test_a_bad_call_names_its_fault_and_writes_nothing(
    changes: dict[str, Any], error: type[Exception], words: str
) -> None:
    out = ones(2, 4)
    with pytest.raises(error, match=words):
        wavetile.matmul(**{"a": ones(2, 3), "b": ones(3, 4), "out": out, **changes})
    assert (out == 1).all()
