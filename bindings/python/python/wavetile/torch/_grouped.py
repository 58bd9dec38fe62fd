"""`wavetile.grouped_matmul` on tensors, and its operator `wavetile::grouped_matmul`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import flop_counter

from wavetile._grouped import each_product, grouped_product
from wavetile._matmul import matmul
from wavetile.torch._dispatch import observer_of, require_operator
from wavetile.torch._operator import LIBRARY, define, require_one_device
from wavetile.torch._tensors import TORCH

# A vector of 16-bit elements, which the fast kernels need.
_VECTOR = 8


def dispatch(a: Tensor, b: Any, offsets: Any, bias: Any, device: Any) -> Tensor:
    observer = "dispatcher" if torch.compiler.is_compiling() else observer_of((a, b, offsets, bias))
    if observer is None:
        return grouped_product(TORCH, a, b, offsets, bias, device)
    require_operator(observer, device, {"b": b, "offsets": offsets, "bias": bias})
    return torch.ops.wavetile.grouped_matmul(a, b, offsets, bias)


def dispatch_each(a: Sequence[Tensor], b: Sequence[Tensor], device: Any) -> list[Tensor]:
    """Where something must see them, they are products of their own."""
    if torch.compiler.is_compiling() or observer_of((*a, *b)):
        return [matmul(left, right, device=device) for left, right in zip(a, b, strict=True)]
    return each_product(TORCH, a, b, device)


def sum_groups(rows: Tensor, offsets: Tensor, factors: Tensor | None = None) -> Tensor:
    """The sum of each group's rows, each times its one of the [S, 1] `factors`."""
    factors = rows.new_ones(rows.shape[0], 1) if factors is None else factors
    return torch.ops.wavetile.grouped_matmul(factors.repeat(1, _VECTOR).T, rows, offsets)[:, 0]


def _compute(a: Tensor, b: Tensor, offsets: Tensor, bias: Tensor | None = None) -> Tensor:
    return grouped_product(TORCH, a, b, offsets, bias, None)


def _fake(a: Tensor, b: Tensor, offsets: Tensor, bias: Tensor | None = None) -> Tensor:
    """The library makes every other check when the product runs."""
    require_one_device(a, b, offsets, bias)
    torch._check_value(
        a.dim() == 2 and b.dim() in (2, 3) and offsets.dim() == 1 and a.shape[1] == b.shape[-2],
        lambda: f"cannot multiply the groups of {list(a.shape)} and {list(b.shape)}",
    )
    return a.new_empty((*(offsets.shape if b.dim() == 2 else ()), a.shape[0], b.shape[-1]))


def _remember(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    (a, b, offsets), gradient, product = ctx.saved_tensors, gradient.contiguous(), torch.ops.wavetile.grouped_matmul
    formulas: tuple[Callable[[], Tensor | None], ...] = (
        lambda: product(gradient, b.mT, offsets) if b.dim() == 3 else product(b, gradient.mT, offsets).T,
        lambda: product(a.T, gradient, offsets),
        lambda: None,
        lambda: sum_groups(gradient, offsets),
    )
    pairs = zip(formulas, ctx.needs_input_grad, strict=False)
    return tuple(formula() if is_needed else None for formula, is_needed in pairs)


define("grouped_matmul", "(Tensor a, Tensor b, Tensor offsets, Tensor? bias=None) -> Tensor", _compute, _fake)
torch.library.register_autograd("wavetile::grouped_matmul", _backward, setup_context=_remember, lib=LIBRARY)


@flop_counter.register_flop_formula(torch.ops.wavetile.grouped_matmul)
def _flops(a: Sequence[int], b: Sequence[int], *_: Any, **__: Any) -> int:
    return 2 * math.prod(a) * b[-1]
