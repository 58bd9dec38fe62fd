"""Checkpoints of random codes whose values are known, and the rules by which activations are quantised."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from support import Array

BF16, E4M3, E8M0 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
FORMATS: list[Any] = ["fp8_block", "fp8_channel", "int8_channel", "mxfp4", "mxfp8", "int4"]
FP8_BLOCK = {"quant_method": "fp8", "weight_block_size": [128, 128]}
STATIC_SCALE = 2.0**-6 * 1.25


class Layer(NamedTuple):
    tensors: dict[str, Array]
    config: dict[str, Any]
    values: Array
    format: str
    activations: str | float


def reals(*shape: int, dtype: Any = np.float16, seed: int = 0) -> Array:
    """Their sizes differ from row to row and along each, so that a misplaced scale shows."""
    random = np.random.default_rng([seed, *shape])
    sizes = random.uniform(0.2, 2, (*shape[:-1], 1)) * np.linspace(0.3, 2, shape[-1])
    return np.asarray(random.normal(size=shape) * sizes).astype(dtype)


def spread(scales: Array, group: int, length: int, axis: int = -1) -> Array:
    return np.repeat(scales.astype(np.float64), group, axis).take(range(length), axis)


def pack(codes: Array, order: tuple[int, ...] = tuple(range(8))) -> Array:
    """Eight nibbles of the last axis in each word."""
    eights = codes.astype(np.uint32).reshape(*codes.shape[:-1], -1, 8)[..., order]
    return np.ascontiguousarray((eights << np.arange(0, 32, 4, dtype=np.uint32)).sum(-1, np.uint32)).view(np.int32)


def pairs(codes: Array) -> Array:
    return np.asarray(codes[..., ::2] | codes[..., 1::2] << 4, np.uint8)


def compressed(weights: dict[str, Any], inputs: dict[str, Any] | None) -> dict[str, Any]:
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}}


def int4(method: str, codes: Array, zeros: Array, scales: Array, group: int, g_idx: Array | None = None) -> Layer:
    """The codes are [N, K], and the others [N, groups]."""
    of_column = np.arange(codes.shape[1]) // group if g_idx is None else g_idx
    values = (codes - zeros[:, of_column]) * scales[:, of_column].astype(np.float64)
    config: dict[str, Any] = {"quant_method": method[:4], "bits": 4, "group_size": group}
    if method == "awq":
        order = 0, 2, 4, 6, 1, 3, 5, 7
        tensors = {"qweight": pack(codes.T, order), "qzeros": pack(zeros.T, order)}
    else:
        tensors = {"qweight": pack(codes).T, "qzeros": pack(zeros.T - (method == "gptq")), "g_idx": of_column}
        config |= {"checkpoint_format": method, "desc_act": g_idx is not None}
    return Layer(tensors | {"scales": scales.T}, config, values, "int4", "unchanged")


def layer(kind: str, n: int, k: int, seed: int = 0) -> Layer:
    """One of `KINDS`. MX needs 32 to divide K, and int4 needs 8 to divide both."""
    random = np.random.default_rng([seed, n, k])
    format, _, variant = kind.partition("-")
    if format == "int4":
        method, _, size = variant.partition("/")
        group = int(size.removesuffix("s"))
        groups = n, -(-k // group)
        g_idx = random.permutation(k) // group if size.endswith("s") else None
        scales = random.uniform(0.005, 0.02, groups).astype(np.float16)
        return int4(method, random.integers(0, 16, (n, k)), random.integers(1, 16, groups), scales, group, g_idx)
    e4m3 = (random.normal(size=(n, k)) * 100).clip(-448, 448).astype(E4M3)
    if format.startswith("mx"):
        is_fp4, fp4 = format == "mxfp4", random.integers(0, 16, (n, k))
        exponents = random.integers(*(120, 124) if is_fp4 else (115, 119), (n, k // 32)).astype(np.uint8)
        values = (E2M1[fp4] if is_fp4 else e4m3.astype(np.float64)) * spread(exponents.view(E8M0), 32, k)
        if variant == "oss":
            tensors = {"blocks": pairs(fp4).reshape(n, -1, 16), "scales": exponents}
            return Layer(tensors, {"quant_method": "mxfp4"}, values, format, "unchanged")
        spec = {"dtype": "fp4" if is_fp4 else "fp8_e4m3", "qscheme": "per_group", "ch_axis": -1, "group_size": 32}
        scheme = {"weight": spec, "input_tensors": spec | {"is_dynamic": True} if variant else None}
        tensors = {"weight": pairs(fp4) if is_fp4 else e4m3, "weight_scale": exponents}
        quark = {"quant_method": "quark", "global_quant_config": scheme}
        return Layer(tensors, quark, values, format, variant or "unchanged")

    activations: str | float = STATIC_SCALE if variant == "static" else variant or "dynamic"
    tensors = {"input_scale": np.array([STATIC_SCALE], np.float32)} if variant == "static" else {}
    if format == "fp8_block":
        scales = random.uniform(0.0003, 0.001, (-(-n // 128), -(-k // 128))).astype(np.float32)
        scales = scales.astype(E8M0) if variant == "ue8m0" else scales
        values = e4m3.astype(np.float64) * spread(spread(scales, 128, k), 128, n, 0)
        extra = {"ue8m0": {"scale_fmt": "ue8m0"}, "static": {"activation_scheme": "static"}}.get(variant, {})
        config = FP8_BLOCK | extra
        return Layer(tensors | {"weight": e4m3, "weight_scale_inv": scales}, config, values, format, activations)
    codes = e4m3 if format == "fp8_channel" else random.integers(-128, 128, (n, k)).astype(np.int8)
    scales = random.uniform(0.0003, 0.001, (1,) if variant else (n, 1)).astype(np.float32)
    spec = {"num_bits": 8, "type": "float" if format == "fp8_channel" else "int"}
    config = compressed(spec | {"strategy": "tensor" if variant else "channel"}, spec | {"dynamic": not variant})
    tensors |= {"weight": codes, "weight_scale": scales}
    return Layer(tensors, config, codes.astype(np.float64) * scales, format, activations)


# After int4's slash is the group, with an s if its columns are shuffled.
KINDS = [
    *("fp8_block", "fp8_block-ue8m0", "fp8_block-static"),
    *("fp8_channel", "fp8_channel-static", "int8_channel", "int8_channel-static"),
    *("mxfp4", "mxfp4-dynamic", "mxfp4-oss", "mxfp8", "mxfp8-dynamic"),
    *("int4-gptq/128", "int4-gptq/32s", "int4-gptq_v2/24", "int4-awq/64"),
]


def quantized_x(x: Array, format: str, activations: str | float = "dynamic") -> tuple[Array, Array, Array]:
    """The codes and the scales that a layer makes of x, and their values."""
    k, wide = x.shape[-1], x.astype(np.float32)
    group = 32 if format.startswith("mx") else 128 if format == "fp8_block" else k
    amax = np.maximum.reduceat(np.abs(wide), range(0, k, group), axis=-1)
    if format.startswith("mx"):
        exponents = np.floor(np.log2(np.maximum(amax, 2.0**-126, dtype=np.float64))) - (2 if format == "mxfp4" else 8)
        scales = (np.maximum(exponents, -127) + 127).astype(np.uint8).view(E8M0)
    elif isinstance(activations, float):
        scales = np.full_like(amax, activations)
    else:
        scales = np.maximum(amax, np.float32(1e-10)) / np.float32(127 if format == "int8_channel" else 448)
        scales = np.exp2(np.ceil(np.log2(scales))) if activations == "ue8m0" else scales
    each = spread(scales, group, k)
    ratios = wide / each.astype(np.float32)
    if format == "mxfp4":
        codes = ratios.clip(-6, 6).astype(ml_dtypes.float4_e2m1fn)
        nibbles = np.pad(codes.view(np.uint8), [(0, 0)] * (x.ndim - 1) + [(0, k % 2)])
        return pairs(nibbles), scales, codes.astype(np.float64) * each
    is_int8 = format == "int8_channel"
    codes = ratios.round().clip(-128, 127).astype(np.int8) if is_int8 else ratios.clip(-448, 448).astype(E4M3)
    return codes, scales, codes.astype(np.float64) * each


def multiplied(x: Array, format: str, activations: str | float) -> Array:
    """The values of x that reach the product."""
    return x.astype(np.float64) if activations == "unchanged" else quantized_x(x, format, activations)[2]


def has_short_sums(format: str, chip: str) -> bool:
    return format.startswith("fp8") and chip in ("sm_90", "gfx950")


def assert_right(y: Array, x: Array, w: Array, bias: Array | None = None, short_sums: bool = False) -> None:
    """The project's standard: within half an ulp and (8 + sqrt K) 2^-22 sum|x w| of the product in float64.

    The fp8 instructions of sm_90 and gfx950 have `short_sums`, for which it allows 2^-10 sum|x w| more.
    """
    x, w, term = x.astype(np.float64), w.astype(np.float64), 0 if bias is None else bias.astype(np.float64)
    expected, size = x @ w.T + term, np.abs(x) @ np.abs(w).T + np.abs(term)
    assert y.shape == expected.shape
    facts = ml_dtypes.finfo(y.dtype)
    ulp = 2.0 ** (np.floor(np.log2(np.maximum(np.abs(expected), float(facts.tiny)))) - facts.nmant)
    share = (8 + w.shape[1] ** 0.5) * 2.0**-22 + short_sums * 2.0**-10
    excess = np.abs(y.astype(np.float64) - expected) / (ulp / 2 + share * size)
    assert np.all(excess <= 1), f"an error is {excess.max():.3g} times its bound"
