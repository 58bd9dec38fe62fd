"""The derivatives of `wavetile.matmul`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from wavetile._matmul import matmul


class _Layout(NamedTuple):
    """What a factor's gradient needs of the factor itself."""

    shape: torch.Size
    is_column_major: bool

    @staticmethod
    def of(matrices: Tensor) -> "_Layout":
        return _Layout(matrices.shape, matrices.dim() > 1 and matrices.stride(-2) == 1 and matrices.stride(-1) != 1)


def record(compute: Callable[..., Tensor], a: Tensor, *inputs: Any) -> Tensor:
    """Calls `compute` on the inputs of `wavetile::matmul`, and tells autograd."""
    b, bias, _, _, activation = inputs[:5]
    if activation not in (None, "relu") and torch.is_grad_enabled() and not b.requires_grad:
        # The caller may change an input that only a frozen weight's gradient would need, but we multiply it again.
        a = a.clone() if a.requires_grad or (bias is not None and bias.requires_grad) else a
    return _Product.apply(a, *inputs, compute)


class _Product(torch.autograd.function._SingleLevelFunction):
    """Like PyTorch's own formulas this serves one level of `torch.func`, and the dispatcher sees to the others."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        *inputs, compute = arguments
        output = compute(*inputs)
        a, b, bias, scale_a, scale_b, ctx.activation, ctx.alpha, _, ctx.split_k, _ = inputs
        ctx.is_quantised = scale_a is not None or scale_b is not None or 1 in (a.element_size(), output.element_size())
        ctx.layouts, ctx.dtype, ctx.bias_shape = (_Layout.of(a), _Layout.of(b)), a.dtype, getattr(bias, "shape", None)
        ctx.bias_dtype = getattr(bias, "dtype", None)
        ctx.set_materialize_grads(False)
        ctx.save_for_forward(a, b, bias, output)
        if ctx.activation in (None, "relu"):
            needs_a, needs_b = ctx.needs_input_grad[:2]
            ctx.save_for_backward(a if needs_b else None, b if needs_a else None, None, ctx.activation and output)
        else:
            ctx.save_for_backward(a, b, bias, None)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        _require_plain(ctx)
        if grad is None:
            return (None,) * 11
        a, b, bias, output = ctx.saved_tensors
        needs_a, needs_b, needs_bias = ctx.needs_input_grad[:3]
        grad = _times_slope(ctx, grad, a, b, bias, output)
        grad_a = grad_b = None
        grad_bias = (
            grad.to(torch.promote_types(grad.dtype, ctx.bias_dtype)).sum_to_size(ctx.bias_shape) if needs_bias else None
        )

        # A vector is a row on the left and a column on the right.
        left, right = ctx.layouts
        shape_a, shape_b = left.shape, right.shape
        if len(shape_b) == 1:
            right, grad = _Layout(torch.Size((*shape_b, 1)), False), grad.unsqueeze(-1)
        if len(shape_a) == 1:
            left, grad = _Layout(torch.Size((1, *shape_a)), False), grad.unsqueeze(-2)
        # The gradient of a float32 result may not fit the factors' type, so they take its type.
        if needs_a:
            grad_a = _summed_product(grad, b.view(right.shape).to(grad.dtype).mT, left, ctx.alpha)
            grad_a = grad_a.reshape(shape_a).to(ctx.dtype)
        if needs_b:
            grad_b = _summed_product(a.view(left.shape).to(grad.dtype).mT, grad, right, ctx.alpha)
            grad_b = grad_b.reshape(shape_b).to(ctx.dtype)
        return grad_a, grad_b, grad_bias, *[None] * 8

    @staticmethod
    def jvp(ctx: Any, along_a: Tensor | None, along_b: Tensor | None, along_bias: Tensor | None, *_: Any) -> Tensor:
        _require_plain(ctx)
        # Outer levels of torch.func differentiate what follows, and this level must not.
        with forward_ad._set_fwd_grad_enabled(True):
            a, b, bias, output = (x if x is None else torch._unpack_dual(x, 0).primal for x in ctx.saved_tensors)
            dtype, total = ctx.saved_tensors[-1].dtype, torch.zeros_like(output, dtype=_wide(a))
            for x, y in (along_a, b), (a, along_b):
                if x is not None and y is not None:
                    total = total + matmul(x, y, alpha=ctx.alpha, out_dtype=_wide(a))
            if along_bias is not None:
                total = total + along_bias
            return _times_slope(ctx, total, a, b, bias, output).to(dtype)


def _wide(factor: Tensor) -> torch.dtype:
    return torch.promote_types(factor.dtype, torch.float32)


def _require_plain(ctx: Any) -> None:
    if ctx.is_quantised:
        raise NotImplementedError("wavetile.matmul has no gradient with scales or 8-bit types")


def _times_slope(ctx: Any, change: Tensor, a: Tensor, b: Tensor, bias: Tensor | None, output: Tensor) -> Tensor:
    """`change` times the activation's derivative."""
    if ctx.activation is None:
        return change
    if ctx.activation == "relu":
        return torch.ops.aten.threshold_backward(change, output.to(change.dtype), 0)
    # The forward pass never stored what the activation was applied to, and the result's type may not hold it.
    before = matmul(a, b, bias=bias, alpha=ctx.alpha, out_dtype=torch.float32, split_k=ctx.split_k)
    if ctx.activation == "silu":
        # PyTorch's fused form of this has no derivative of its own.
        gate = torch.sigmoid(before)
        return (change * gate * (1 + before * (1 - gate))).to(change.dtype)
    approximate = "none" if ctx.activation == "gelu" else "tanh"
    return torch.ops.aten.gelu_backward(change.float(), before, approximate=approximate).to(change.dtype)


def _summed_product(x: Tensor, y: Tensor, like: _Layout, alpha: float) -> Tensor:
    """`alpha * x @ y`, summed over the axes along which a factor was broadcast, and rounded at most once."""
    *batch, rows, columns = like.shape
    if like.is_column_major:
        # A gradient in its weight's own layout is stored without a copy.
        return _summed_product(y.mT, x.mT, _Layout(torch.Size((*batch, columns, rows)), False), alpha).mT
    if not batch:
        # Both have the whole batch, and the sum over it joins the sum over K.
        terms = math.prod(y.shape[:-1])
        return matmul(x.mT.reshape(terms, rows).mT, y.reshape(terms, columns), alpha=alpha)
    if torch.broadcast_shapes(x.shape[:-2], y.shape[:-2]) == like.shape[:-2]:
        return matmul(x, y, alpha=alpha)
    return matmul(x, y, alpha=alpha, out_dtype=_wide(x)).sum_to_size(like.shape)
