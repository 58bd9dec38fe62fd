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
    activation: str | None,
    alpha: float,
    beta: float,
    out_dtype: Any,
    split_k: int | None,
    device: str | Device | None,
    batch_invariant: bool = False,
    **optional: Any,
) -> Any:
    """`wavetile.matmul`, outside any autograd or tracing. `optional` has the further operands, such as `bias`.

    Every eager call pays for each line here.
    """
    describe, accept = library.describe, library.accept
    left, right = describe(library.usable(a)), describe(accept("b", b))
    terms = []
    for name, array in optional.items():
        if array is not None:
            if name == "amax":
                require_writable_kind(library, name, array)
                if library.usable(array) is not array:
                    raise ValueError("amax is written, so it must be a plain array of one float32")
            array = accept(name, array)
            terms.append((name, describe(library.contiguous(array) if name.startswith("scale") else array)))
    dtype = None if out_dtype is None else library.dtype_name(out_dtype)

    if out is None:
        if beta != 0 and optional.get("c_in") is None:
            raise ValueError("beta scales the old value of out, or c_in, and there is no out")
        target = library.empty(a, *result_of(left, right, dtype))
        result = describe(target)
    else:
        require_writable_kind(library, "out", out)
        target = accept("out", out)
        result = describe(target)
        if dtype not in (None, result.dtype):
            raise TypeError(f"out_dtype is {dtype}, but out is {result.dtype}")
        for other in left, right, *(term for _, term in terms):
            if result.overlaps(other):
                target = library.copy(target)
                result = describe(target)

    multiply(
        _devices.choose(device, left.gpu),
        left,
        right,
        result,
        terms,
        activation,
        alpha,
        beta,
        split_k,
        batch_invariant,
        library.stream(a),
        library.allocator(a),
    )
    if terms and (amax := optional.get("amax")) is not None:
        library.update(amax, amax)
    if out is None:
        return library.result(target, a)
    library.update(out, target)
    return out
