"""`wavetile.grouped_matmul`."""

from collections.abc import Sequence
from typing import Any

from wavetile import _devices, _native
from wavetile._libraries import Library, converted, is_tensor, library_of
from wavetile._native import Device


def grouped_matmul(a: Any, b: Any, offsets: Any = None, bias: Any = None, *, device: str | Device | None = None) -> Any:
    """A product for each group, in one launch. On tensors it has gradients.

    | a | b | The groups share out | The result |
    |---|---|---|---|
    | [S, K] | [E, K, N] | The rows | [S, N], with zeros after the last group |
    | [M, K] | [K, N] | K | [E, M, N], with zeros for an empty group |
    | A list of matrices | Another | Nothing: each has its own sizes | A list |

    The arrays are of one library, as is the result, and go where they do for `matmul`.

    Args:
        a: float16 or bfloat16, with any strides. Lists may have any type that `matmul` takes.
        b: Of a's type, with any strides.
        offsets: [E] of int32 or int64, with the end of each group. The host never reads it. Lists take none.
        bias: [E, N] of a's type, for groups of rows.
        device: For arrays on the host, in place of `default_device()`.

    Raises:
        TypeError: The types do not go together, or the arrays are of different libraries.
        ValueError: The shapes or devices do not go together.
    """
    if offsets is None:
        if not (isinstance(a, list | tuple) and isinstance(b, list | tuple)) or bias is not None:
            raise TypeError("without offsets, a and b must be lists of matrices, and there is no bias")
        if len(a) != len(b):
            raise ValueError(f"a has {len(a)} matrices, and b has {len(b)}")
        if a and is_tensor(a[0]):
            import wavetile.torch._grouped as tensors

            return tensors.dispatch_each(a, b, device)
        return each_product(library_of(a[0]), a, b, device) if a else []
    offsets = converted(offsets, ("int64",), "int32")
    if is_tensor(a):
        import wavetile.torch._grouped as tensors

        return tensors.dispatch(a, b, offsets, bias, device)
    return grouped_product(library_of(a), a, b, offsets, bias, device)


def grouped_product(library: Library, a: Any, b: Any, offsets: Any, bias: Any, device: Any) -> Any:
    """`grouped_matmul` with offsets, outside any autograd or tracing."""
    describe = library.describe
    left, right, ends = (
        describe(library.usable(a)),
        describe(library.accept("b", b)),
        library.packed("offsets", offsets),
    )
    c = library.empty(a, tuple(_native.grouped_shape(left, right, ends)), left.dtype)
    term = None if bias is None else library.packed("bias", bias)
    _native.multiply_groups(
        _devices.choose(device, left.gpu), (left, right, ends, describe(c)), term, library.stream(a)
    )
    return library.result(c, a)


def each_product(library: Library, a: Sequence[Any], b: Sequence[Any], device: Any) -> list[Any]:
    """The same for lists that are not empty."""
    describe, like = library.describe, a[0]
    pairs = [(describe(library.accept("a", x)), describe(library.accept("b", y))) for x, y in zip(a, b, strict=True)]
    results = [library.empty(like, (*x.shape[:1], *y.shape[-1:]), _native.usual_output(x.dtype)) for x, y in pairs]
    products = [(*pair, describe(c)) for pair, c in zip(pairs, results, strict=True)]
    chosen = _devices.choose(device, pairs[0][0].gpu)
    _native.multiply_each(chosen, products, library.stream(like), library.allocator(like))
    return [library.result(c, like) for c in results]
