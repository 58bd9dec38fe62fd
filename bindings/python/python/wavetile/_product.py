"""A product of one library's arrays."""

from typing import Any, Literal

from wavetile import _devices
from wavetile._libraries import Library, require_writable_kind
from wavetile._native import Device, multiply, result_of

Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]


def product(
    library: Library,
    a: Any,
    b: Any,
    out: Any,
    bias: Any,
    scale_a: Any,
    scale_b: Any,
    activation: str | None,
    alpha: float,
    beta: float,
    out_dtype: Any,
    split_k: int | None,
    device: str | Device | None,
) -> Any:
    """`wavetile.matmul`, outside any autograd or tracing. Every eager call pays for each line here."""
    describe, accept = library.describe, library.accept
    left, right = describe(library.usable(a)), describe(accept("b", b))
    bias = None if bias is None else describe(accept("bias", bias))
    scale_a = None if scale_a is None else describe(library.contiguous(accept("scale_a", scale_a)))
    scale_b = None if scale_b is None else describe(library.contiguous(accept("scale_b", scale_b)))
    dtype = None if out_dtype is None else library.dtype_name(out_dtype)

    if out is None:
        if beta != 0:
            raise ValueError("beta scales the old value of out, and there is no out")
        target = library.empty(a, *result_of(left, right, dtype))
        result = describe(target)
    else:
        require_writable_kind(library, "out", out)
        target = accept("out", out)
        result = describe(target)
        if dtype not in (None, result.dtype):
            raise TypeError(f"out_dtype is {dtype}, but out is {result.dtype}")
        for other in left, right, bias, scale_a, scale_b:
            if other is not None and result.overlaps(other):
                target = library.copy(target)
                result = describe(target)

    multiply(
        _devices.choose(device, left.gpu),
        left,
        right,
        result,
        bias,
        scale_a,
        scale_b,
        activation,
        alpha,
        beta,
        split_k,
        library.stream(a),
        lambda size: describe(library.empty(a, (size,), "uint8")),
    )
    if out is None:
        return library.result(target, a)
    library.update(out, target)
    return out
