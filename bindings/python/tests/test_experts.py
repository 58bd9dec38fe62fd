"""Grouped products, routing and expert layers on NumPy's arrays."""

from typing import Any

import numpy as np
import pytest
from quantized_support import BF16, FORMATS, reals
from support import Array, assert_same, exact, integers, run_python

import wavetile

ENDS = np.array([3, 3, 20], np.int32)
IDS = np.array([[2, 0], [1, -1], [1, 1], [3, 2], [0, 2]])
WEIGHTS = integers((5, 2), np.float32) / 2


def layer(x: Array, gate_up: Array, down: Array, ids: Array = IDS, activate: Any = lambda it: it.clip(0)) -> Array:
    """In float64, with x's rounding after each projection."""
    y = np.zeros(x.shape)
    for (token, slot), expert in np.ndenumerate(ids):
        if 0 <= expert < len(down):
            gate, up = np.split(exact(gate_up[expert], x[token]), 2)
            y[token] += WEIGHTS[token, slot] * exact(down[expert], (activate(gate) * up).astype(x.dtype)).astype(
                x.dtype
            )
    return y


def signs(*shape: int) -> Array:
    return np.sign(integers(shape))


@pytest.mark.parametrize("dtype", [np.float16, BF16])
def test_groups_of_rows_and_of_k(dtype: Any) -> None:
    a, b, bias = integers((22, 24), dtype), integers((3, 24, 9), dtype), integers((3, 9), dtype)
    expected = np.concatenate([exact(a[:3], b[0]) + bias[0], exact(a[3:20], b[2]) + bias[2], np.zeros((2, 9))])
    for same in b, np.ascontiguousarray(b.swapaxes(1, 2)).swapaxes(1, 2):
        assert_same(wavetile.grouped_matmul(a, same, ENDS, bias), expected, dtype)
    expected = np.stack([exact(a[start:end].T, a[start:end]) for start, end in ((0, 3), (3, 3), (3, 20))])
    assert_same(wavetile.grouped_matmul(a.T, a, ENDS), expected, dtype)
    assert wavetile.grouped_matmul(a[:0], b, ENDS).shape == (0, 9)


def test_lists_of_matrices() -> None:
    sizes = [(5, 9, 16), (1, 130, 8), (0, 3, 8), (4, 4, 3)]
    a, b = [integers((m, k)) for m, _, k in sizes], [integers((n, k), seed=1).T for _, n, k in sizes]
    for c, left, right in zip(wavetile.grouped_matmul(a, b), a, b, strict=True):
        assert_same(c, exact(left, right), np.float16)
    assert wavetile.grouped_matmul([], []) == []


def test_routing_is_the_softmax_of_the_best() -> None:
    logits = integers((2, 3, 40), np.float16)
    best = np.argsort(-logits, -1, kind="stable")[..., :5]
    scores = np.exp(logits.astype(np.float64))
    chosen = np.take_along_axis(scores, best, -1)
    for renormalize, among in (True, chosen), (False, scores):
        weights, ids = wavetile.route(logits, 5, renormalize)
        assert (weights.dtype, ids.dtype, ids.tolist()) == (np.float32, np.int32, best.tolist())
        np.testing.assert_allclose(weights, chosen / among.sum(-1, keepdims=True), rtol=1e-5)


def test_a_layer_takes_leading_axes_any_strides_and_a_shared_expert() -> None:
    x, gate_up, down = signs(5, 24), signs(3, 16, 24), signs(3, 24, 8)
    expected = layer(x, gate_up, down)
    assert_same(wavetile.moe(x, gate_up, down, WEIGHTS, IDS, "relu"), expected, np.float16)
    strided: Any = [np.asfortranarray(it) for it in (x[None], gate_up, down, WEIGHTS[None].astype(BF16), IDS[None])]
    strided.append("relu")
    assert_same(wavetile.moe(*strided, workspace_limit=1500), expected[None], np.float16)
    pairs = gate_up.reshape(3, 2, 8, 24).swapaxes(1, 2).reshape(gate_up.shape)
    mapped = wavetile.moe(x, pairs, down, WEIGHTS, IDS, "relu", gating="pairs", expert_map=np.arange(-1, 3, dtype="i4"))
    assert_same(mapped, layer(x, gate_up, down, IDS - 1), np.float16)
    alone = wavetile.moe(x, gate_up, down, np.ones((5, 1), np.float32), np.ones((5, 1), np.int32), "relu")
    both = wavetile.moe(x, gate_up, down, WEIGHTS, IDS, "relu", shared=(gate_up[1], down[1]))
    assert_same(both, expected + alone, np.float16)
    assert wavetile.moe(x[:0], gate_up, down, WEIGHTS[:0], IDS[:0]).shape == (0, 24)


@pytest.mark.parametrize("format", FORMATS)
def test_quantised_experts_are_their_dequantised_weights(format: Any) -> None:
    x, plain = reals(5, 160), [reals(3, 80, 160) / 8, reals(3, 160, 40) / 8]
    gate_up, down = (wavetile.quantize(it, format) for it in plain)
    assert (gate_up.shape, down.dequantize().shape) == ((3, 80, 160), (3, 160, 40))
    assert gate_up.nbytes < plain[0].nbytes
    y = wavetile.moe(x, gate_up, down, WEIGHTS, IDS)
    expected = layer(x, gate_up.dequantize(), down.dequantize(), activate=lambda it: it / (1 + np.exp(-it)))
    # Quantising x twice costs up to two of e4m3's steps. The Rust tests hold each element to the standard.
    bound = 0.002 if gate_up.activations == "unchanged" else 0.07
    assert np.linalg.norm(y - expected) < bound * np.linalg.norm(expected)
    lists = [[wavetile.quantize(expert, format) for expert in it] for it in plain]
    np.testing.assert_array_equal(wavetile.moe(x, lists[0], wavetile.Quantized.stack(lists[1]), WEIGHTS, IDS), y)
    alone = wavetile.moe(x, gate_up, down, np.ones((5, 1), np.float32), np.ones((5, 1), np.int32))
    np.testing.assert_array_equal(
        wavetile.moe(x, gate_up, down, WEIGHTS, 0 * IDS - 1, shared=(lists[0][1], lists[1][1])), alone
    )


@pytest.mark.parametrize("format", FORMATS)
def test_a_gate_and_its_up_projection_are_joined(format):
    gate, up = (wavetile.quantize(it, format) for it in np.split(reals(256, 160), 2))
    stack = wavetile.Quantized.stack([(gate, up), (up, gate)])
    rows = [gate.dequantize(), up.dequantize()]
    np.testing.assert_array_equal(stack.dequantize(), [np.concatenate(rows), np.concatenate(rows[::-1])])


@pytest.mark.parametrize(
    ("gate", "up", "message"),
    [
        (((8, 32), "int4"), ((8, 64), "int4"), "cannot be joined"),
        (((8, 32), "mxfp4"), ((8, 32), "mxfp8"), "cannot be joined"),
        (((8, 32), "fp8_block"), ((8, 32), "fp8_block"), "multiple of 128, not after 8"),
        (((8, 32), "int4"), ((24, 32), "int4"), r"same shape, not \[8, 32\] and \[24, 32\]"),
        (((2, 8, 32), "int4"), ((2, 8, 32), "int4"), r"must each be \[N, K\]"),
    ],
)
def test_what_cannot_be_joined_is_refused(gate, up, message):
    pair = tuple(wavetile.quantize(reals(*shape), format) for shape, format in (gate, up))
    with pytest.raises(ValueError, match=message):
        wavetile.Quantized.stack([pair])


def test_a_checkpoint_may_have_an_axis_of_experts() -> None:
    random, config = np.random.default_rng(0), {"quant_method": "mxfp4"}
    tensors = {"blocks": random.integers(256, size=(2, 6, 2, 16), dtype=np.uint8)}
    tensors["scales"] = random.integers(120, 130, (2, 6, 2), np.uint8)
    each = [wavetile.Quantized.from_checkpoint({name: it[at] for name, it in tensors.items()}, config) for at in (0, 1)]
    whole = wavetile.Quantized.from_checkpoint(tensors, config)
    np.testing.assert_array_equal(whole.dequantize(), np.stack([it.dequantize() for it in each]))
    with pytest.raises(ValueError, match=r"linear layer takes \[N, K\]"):
        wavetile.linear(integers((1, 64)), whole)
    with pytest.raises(ValueError, match="expert 1 is int4"):
        wavetile.Quantized.stack([each[0], wavetile.quantize(each[0].dequantize(), "int4")])


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"x": signs(5, 24).astype(np.float32)}, TypeError, "x must be float16 or bfloat16"),
        ({"down": signs(3, 24, 8).astype(BF16)}, TypeError, "down must be float16"),
        ({"down": signs(3, 8, 24)}, ValueError, r"down \[E, 24, I\], not \[3, 16, 24\] and \[3, 8, 24\]"),
        ({"gate_up": signs(16, 24)}, ValueError, "gate_up must have 3 axes"),
        ({"gate_up": list(signs(3, 16, 24))}, TypeError, "stack plain arrays"),
        ({"ids": WEIGHTS}, TypeError, "ids must be int32 or int64"),
        ({"ids": IDS[:4]}, ValueError, r"ids must have the shape \[5, 2\]"),
        ({"down_bias": signs(24)}, ValueError, r"down_bias must have the shape \[3, 24\]"),
        ({"activation": "swish"}, ValueError, "not 'swish'"),
        ({"gating": "odd"}, ValueError, "not 'odd'"),
        ({"workspace_limit": 10}, ValueError, "one token needs"),
        ({"workspace_limit": 1e9}, TypeError, "workspace_limit must be an int"),
        ({"activation": np.tanh}, TypeError, "activation must be a str"),
        ({"shared": (None, None)}, TypeError, "shared must be a pair"),
        ({"shared": (signs(24, 16), signs(24, 8))}, ValueError, r"down \[24, I\], not \[24, 16\] and \[24, 8\]"),
        ({"gate_up": [(wavetile.quantize(reals(8, 24), "int4"),) * 2] * 3, "gating": "pairs"}, ValueError, "'halves'"),
    ],
)
def test_a_wrong_layer_is_refused_by_name(change: dict[str, Any], error: Any, words: str) -> None:
    sound: Any = {
        "x": signs(5, 24),
        "gate_up": signs(3, 16, 24),
        "down": signs(3, 24, 8),
        "weights": WEIGHTS,
        "ids": IDS,
    }
    with pytest.raises(error, match=words):
        wavetile.moe(**sound | change)


def test_the_usual_types_of_offsets_maps_and_biases_are_converted() -> None:
    a, b, bias = signs(22, 24), signs(3, 24, 9), integers((24,)).astype(BF16)
    for ends in np.cumsum([3, 0, 17]), [3, 3, 20]:
        assert_same(wavetile.grouped_matmul(a, b, ends), wavetile.grouped_matmul(a, b, ENDS), a.dtype)
    assert_same(wavetile.route(a, 2, bias=bias)[1], wavetile.route(a, 2, bias=bias.astype(np.float32))[1], np.int32)
    x, gate_up, down = signs(5, 24), signs(3, 16, 24), signs(3, 24, 8)
    y = wavetile.moe(x, gate_up, down, WEIGHTS, IDS, "relu", expert_map=np.arange(3)[::-1])
    assert_same(y, wavetile.moe(x, gate_up[::-1], down[::-1], WEIGHTS, IDS, "relu"), x.dtype)


def test_wrong_groups_and_routings_are_refused_by_name() -> None:
    a, b = integers((22, 24)), integers((3, 24, 9))
    with pytest.raises(TypeError, match="offsets must be int32, not float32"):
        wavetile.grouped_matmul(a, b, ENDS.astype(np.float32))
    with pytest.raises(TypeError, match="groups must be an int, not None"):
        wavetile.route(a, 2, groups=None)
    with pytest.raises(ValueError, match=r"not \[22, 24\], \[3, 24, 9\] and \[2\]"):
        wavetile.grouped_matmul(a, b, ENDS[:2])
    with pytest.raises(TypeError, match="without offsets"):
        wavetile.grouped_matmul(a, b)
    with pytest.raises(ValueError, match=r"a\[1\] is 22x24, and b\[1\] is 22x24"):
        wavetile.grouped_matmul([a, a], [b[0], a])
    with pytest.raises(ValueError, match="at least k = 25"):
        wavetile.route(a, 25)
    with pytest.raises(ValueError, match="equal groups"):
        wavetile.route(a, 2, groups=5)


def test_none_of_this_imports_pytorch_or_transformers() -> None:
    child = run_python("-c", "import sys, wavetile; assert not {'torch', 'transformers'} & set(sys.modules)")
    assert child.returncode == 0, child.stderr
