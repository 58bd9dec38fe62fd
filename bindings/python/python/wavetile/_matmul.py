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
    beta: float = 0.0,
    scale_a: Any = None,
    scale_b: Any = None,
    out_dtype: Any = None,
    split_k: int | None = None,
    device: str | Device | None = None,
) -> Any:
    """`activation(alpha * scale_a * scale_b * (a @ b) + bias + beta * out)`, summed in 32 bits and rounded once.

    Shapes and broadcasting follow `numpy.matmul`, with any strides. All the arrays are of one library, as is the
    result. Arrays on a GPU are used where they lie, on the current stream; those on the host are copied to `device`.

    Args:
        a, b: Both float16, bfloat16, float32 or int8, or 8-bit floats of one family.
        out: Where to write the result. It may share memory with the inputs.
        bias: Of the result's type, and of a shape that broadcasts to the result's.
        activation: The function to apply last.
        alpha: The factor of the product.
        beta: The factor of the old value of `out`, which is not read if this is 0.
        scale_a: float32, of a shape that broadcasts to (..., M, 1).
        scale_b: float32, of a shape that broadcasts to (..., 1, N).
        out_dtype: float32, in place of the inputs' type, or of float16 for 8-bit floats, or of int32 for int8.
            8-bit inputs may also give float16 or bfloat16.
        split_k: The most parts to split each sum into, in place of the planner's choice.
        device: For arrays on the host, such as "hip:1" or "emu:gfx950", in place of `default_device()`.

    Raises:
        TypeError: The types do not go together, or the arrays are of different libraries.
        ValueError: The shapes or devices do not go together, or an option is wrong.
        RuntimeError: The device is missing, has no kernel for this, or failed.
    """
    if is_tensor(a):
        import wavetile.torch._dispatch as tensors

        return tensors.dispatch(a, b, out, bias, scale_a, scale_b, activation, alpha, beta, out_dtype, split_k, device)
    terms = {"bias": bias, "scale_a": scale_a, "scale_b": scale_b}
    return product(library_of(a), a, b, out, activation, alpha, beta, out_dtype, split_k, device, **terms)
