"""`wavetile.linear`."""

from typing import Any

from wavetile import _devices
from wavetile._libraries import Library, is_tensor, library_of
from wavetile._native import Device, Operand
from wavetile._quantized import Prepared, Quantized


def linear(
    x: Any,
    w: Quantized,
    bias: Any = None,
    *,
    x_scale: Any = None,
    out_dtype: Any = None,
    device: str | Device | None = None,
) -> Any:
    """`x @ w.dequantize().T + bias`, with the weights still compressed. It has no gradient.

    The arrays are of one library, as is the result, and go where they do for `matmul`. The first call on a device that
    does not have the weights prepares them there, and waits.

    Args:
        x: [..., K] of float16 or bfloat16, with any strides. It is first quantised if `w.activations` says so.
        w: [N, K].
        bias: [N] of float16, bfloat16 or float32.
        x_scale: The scales of an `x` that has the weights' codes already: for fp8_block float32 that broadcasts to
            [..., K/128], for the channel formats to [..., 1], and for MX E8M0 or uint8 that broadcasts to [..., K/32].
            An `x` of mxfp4 is [..., K/2] of uint8. The quotients round up.
        out_dtype: float32, in place of the type of `x`. Codes give float16, unless this is bfloat16 or float32.
        device: For arrays on the host, in place of `default_device()`.

    Raises:
        TypeError: The types do not go together, or the arrays are of different libraries.
        ValueError: The shapes or devices do not go together.
        RuntimeError: The device is missing, has no kernel for this, or failed.
    """
    if not isinstance(w, Quantized):
        raise TypeError(f"w must be a wavetile.Quantized, not {type(w).__name__}: matmul takes plain arrays")
    if is_tensor(x):
        import wavetile.torch._quantized as tensors

        return tensors.dispatch(x, w, bias, x_scale, out_dtype, device)
    return layer(library_of(x), x, w, bias, x_scale, out_dtype, device)


def layer(
    library: Library, x: Any, w: Quantized | Prepared, bias: Any, x_scale: Any, out_dtype: Any, device: Any
) -> Any:
    """`linear`, outside any autograd or tracing. Every eager call pays for each line here."""
    describe = library.describe
    x, rows = _as_rows(library, library.usable(x))
    scales = None if x_scale is None else library.describe_codes(library.accept("x_scale", x_scale))
    term = None if bias is None else library.packed("bias", bias)
    chosen = _devices.choose_for(device, "x", rows.gpu)
    prepared = w._on(chosen, x) if isinstance(w, Quantized) else w
    dtype = None if out_dtype is None else library.dtype_name(out_dtype)
    y = library.empty(x, *prepared.form.result_of(rows, scales is not None, dtype))
    prepared.form.linear(
        chosen,
        rows,
        scales,
        prepared.operand,
        term,
        describe(y),
        library.stream(x),
        library.allocator(x),
    )
    return library.result(y, x)


def _as_rows(library: Library, x: Any) -> tuple[Any, Operand]:
    """A copy costs less than reading the weights again for each position along an axis that does not merge."""
    rows = library.describe_codes(x)
    if rows.has_even_rows:
        return x, rows
    x = library.contiguous(x)
    return x, library.describe_codes(x)
