"""`wavetile.matmul`."""

from typing import Any

from wavetile._libraries import is_tensor, library_of
from wavetile._native import Device
from wavetile._product import Activation, product


def matmul(
    a: Any,
    b: Any,
    *,
    out: Any = None,
    bias: Any = None,
    activation: Activation | None = None,
    alpha: float = 1.0,
    beta: float | None = None,
    scale_a: Any = None,
    scale_b: Any = None,
    out_dtype: Any = None,
    split_k: int | None = None,
    device: str | Device | None = None,
    c_in: Any = None,
    scale_c: Any = None,
    amax: Any = None,
    batch_invariant: bool = False,
) -> Any:
    """`scale_c * activation(alpha * scale_a * scale_b * (a @ b) + bias + beta * out)`, rounded once.

    Sums have 32 or 64 bits. Shapes and broadcasting follow `numpy.matmul`, with any strides. All the arrays are of one
    library, as is the result. Arrays on a GPU are used where they lie, on the current stream; those on the host are
    copied to `device`.

    Args:
        a, b: Both float16, bfloat16, float32, float64 or int8, or 8-bit floats of one family.
        out: Where to write the result. It may share memory with the inputs.
        bias: float16, bfloat16, float32 or of the result's type if that has over 8 bits, and of a shape that
            broadcasts to the result's.
        activation: The function to apply last.
        alpha: The factor of the product.
        beta: The factor of the old value of `out`, or of `c_in`, which is not read if this is 0. The default is 0, or
            1 with `c_in`.
        scale_a: float32, of a shape that broadcasts to (..., M, 1).
        scale_b: float32, of a shape that broadcasts to (..., 1, N).
        out_dtype: float32, in place of the inputs' type, or of float16 for 8-bit floats, or of int32 for int8.
            8-bit inputs may also give float16 or bfloat16, and all but float64 an 8-bit float, which saturates.
        split_k: The most parts to split each sum into, in place of the planner's choice.
        device: For arrays on the host, such as "hip:1" or "emu:gfx950", in place of `default_device()`.
        c_in: What `beta` multiplies in the place of `out`, of a shape that broadcasts to the result's. It has the
            result's type, or the bias's if the result has 8 bits.
        scale_c: float32, of a shape that broadcasts to (..., 1, 1). It multiplies the result just before rounding.
        amax: One float32, which is set to the result's largest magnitude before `scale_c`, unless that is empty.
        batch_invariant: Makes each row's bits depend only on that row of `a` and on `b`.

    Raises:
        TypeError: The types do not go together, or the arrays are of different libraries.
        ValueError: The shapes or devices do not go together, or an option is wrong.
        RuntimeError: The device is missing, has no kernel for this, or failed.
    """
    if beta is None:
        beta = 0.0 if c_in is None else 1.0
    if is_tensor(a):
        import wavetile.torch._dispatch as tensors

        terms = (bias, scale_a, scale_b, c_in, scale_c, amax)
        return tensors.dispatch(a, b, out, terms, activation, alpha, beta, out_dtype, split_k, device, batch_invariant)
    named = {"bias": bias, "scale_a": scale_a, "scale_b": scale_b, "c_in": c_in, "scale_c": scale_c, "amax": amax}
    return product(
        library_of(a), a, b, out, activation, alpha, beta, out_dtype, split_k, device, batch_invariant, **named
    )
