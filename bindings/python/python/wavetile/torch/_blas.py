"""PyTorch's `mm`, `addmm`, `bmm` and `baddbmm`, in terms of our product."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from wavetile import _devices
from wavetile._product import product
from wavetile.torch import _switch
from wavetile.torch._tensors import TORCH

# PyTorch's products of 8-bit types, where it has them, give other types than ours do.
TYPES = (torch.float16, torch.bfloat16, torch.float32)
REFUSALS = (TypeError, ValueError, NotImplementedError)

_LARGEST_FACTOR = torch.finfo(torch.float32).max
_CAN_BE_NAMED = hasattr(Tensor, "has_names")


class RefusedError(Exception):
    """We do not compute this. Nothing was written, so PyTorch can compute it or raise an error of its own."""


def multiply(
    rank: int,
    addend: Tensor | None,
    a: Tensor,
    b: Tensor,
    out_dtype: torch.dtype | None = None,
    *,
    beta: Any = 1,
    alpha: Any = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`beta * addend + alpha * a @ b`, of matrices at rank 2 and of batches at rank 3. Every eager call pays for it."""
    if _CAN_BE_NAMED and (a.has_names() or b.has_names() or (addend is not None and addend.has_names())):
        raise RefusedError("it does not keep the names of axes")
    dtype = a.dtype
    if dtype not in TYPES:
        raise RefusedError(f"it does not take over products of {dtype}")
    if a.dim() != rank or b.dim() != rank or (rank == 3 and a.shape[0] != b.shape[0]):
        raise RefusedError("the factors' shapes do not go together")
    if (alpha != 1 or beta != 1) and not all(
        type(x) is not complex and abs(x) <= _LARGEST_FACTOR for x in (alpha, beta)
    ):
        raise RefusedError("alpha or beta is not a finite float32")
    try:
        if out is None and out_dtype is None and beta == 1 and (addend is None or addend.dtype is dtype):
            return product(
                TORCH, a, b, None, None, alpha, 0.0, None, None, None, _switch.invariant_holds > 0, bias=addend
            )
        return _multiply_into(addend, a, b, out_dtype or dtype, beta, alpha, out)
    except REFUSALS as error:
        # A device that cannot be opened stays an error, whatever its type.
        _devices.choose(None, TORCH.describe(a).gpu)
        raise RefusedError(error) from None


def _multiply_into(
    addend: Tensor | None, a: Tensor, b: Tensor, dtype: torch.dtype, beta: float, alpha: float, out: Tensor | None
) -> Tensor:
    shape = (*a.shape[:-1], b.shape[-1])
    if out is not None and (out.dtype is not dtype or out.device != a.device):
        raise TypeError("out is not of the result's type and device")
    if addend is not None:
        lengths = zip(reversed(addend.shape), reversed(shape), strict=False)
        broadcasts = addend.dim() <= len(shape) and all(length in (1, wanted) for length, wanted in lengths)
        if not broadcasts or addend.dtype not in (a.dtype, dtype) or addend.device != a.device:
            raise ValueError("the addend is not of the result's shape, type and device")
    fits = out is not None and out.shape == shape
    if out is not None and not fits and out.numel():
        raise ValueError("out has elements, and would have to be resized")
    target: Tensor = out if fits else a.new_empty(shape, dtype=dtype)

    if addend is None or beta == 0:
        addend, beta = None, 0
    elif addend is target:
        addend = None
    elif beta == 1 and addend.dtype is dtype:
        beta = 0
    else:
        # Only the result's old value has a factor. A refusal must find `out` as it was.
        target = a.new_empty(shape, dtype=dtype) if fits else target
        target.copy_(TORCH.checked(addend))
        addend = None
    product(TORCH, a, b, target, None, alpha, beta, None, None, None, _switch.invariant_holds > 0, bias=addend)
    return target if out is None or out is target else TORCH.checked(out.resize_(shape)).copy_(target)


def _update(rank: int, out: Tensor, a: Tensor, b: Tensor, **scalars: Any) -> Tensor:
    if out.shape != a.shape[:-1] + b.shape[-1:]:
        raise RefusedError("the tensor to update is not of the result's shape")
    return multiply(rank, out, a, b, out=out, **scalars)


# Each takes the arguments of every form of that operator.
OPERATORS: dict[str, Callable[..., Tensor]] = {
    "mm": functools.partial(multiply, 2, None),
    "bmm": functools.partial(multiply, 3, None),
    "addmm": functools.partial(multiply, 2),
    "baddbmm": functools.partial(multiply, 3),
    "addmm_": functools.partial(_update, 2),
    "baddbmm_": functools.partial(_update, 3),
}
