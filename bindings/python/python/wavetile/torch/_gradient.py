"""The backward pass of a product."""

from typing import Any

import torch
from torch import Tensor

from wavetile._matmul import matmul


def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    """Keeps what `backward` needs of the operator's inputs."""
    a, b, bias, scale_a, scale_b, ctx.activation, ctx.alpha, _, ctx.split_k = inputs
    ctx.is_quantised = scale_a is not None or scale_b is not None or a.element_size() == 1
    ctx.save_for_backward(a, b, bias, output if ctx.activation == "relu" else None)


def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    if ctx.is_quantised:
        raise NotImplementedError("wavetile.matmul has no gradient with scales or 8-bit inputs")
    a, b, bias, output = ctx.saved_tensors
    needs_a, needs_b, needs_bias = (*ctx.needs_input_grad, False)[:3]
    if ctx.activation == "relu":
        grad = torch.ops.aten.threshold_backward(grad, output, 0)
    elif ctx.activation is not None:
        # The forward pass never stored what the activation was applied to.
        before = matmul(a, b, bias=bias, alpha=ctx.alpha, out_dtype=grad.dtype, split_k=ctx.split_k)
        if ctx.activation == "silu":
            # PyTorch's fused form of this has no derivative of its own.
            gate = torch.sigmoid(before.float())
            grad = (grad * gate * (1 + before * (1 - gate))).to(grad.dtype)
        else:
            grad = torch.ops.aten.gelu_backward(
                grad, before, approximate="none" if ctx.activation == "gelu" else "tanh"
            )
    grad_bias = grad.sum_to_size(bias.shape) if needs_bias else None

    left, right, grad = a, b, grad.to(a.dtype)
    if b.dim() == 1:
        right, grad = b.unsqueeze(-1), grad.unsqueeze(-1)
    if a.dim() == 1:
        left, grad = a.unsqueeze(0), grad.unsqueeze(-2)
    grad_a = _summed_product(grad, right.mT, left, ctx.alpha).reshape(a.shape) if needs_a else None
    grad_b = _summed_product(left.mT, grad, right, ctx.alpha).reshape(b.shape) if needs_b else None
    return grad_a, grad_b, grad_bias, *[None] * 6


def _summed_product(x: Tensor, y: Tensor, like: Tensor, alpha: float) -> Tensor:
    """`alpha * x @ y`, summed over the axes along which `like` was broadcast, and rounded once."""
    if like.stride(-2) == 1 and like.stride(-1) != 1:
        # A gradient in its weight's own layout is stored without a copy.
        return _summed_product(y.mT, x.mT, like.mT, alpha).mT
    if like.dim() == 2:
        # Both have the whole batch, and the sum over it joins the sum over K.
        return matmul(x.mT.flatten(0, -2).mT, y.flatten(0, -2), alpha=alpha)
    if torch.broadcast_shapes(x.shape[:-2], y.shape[:-2]) == like.shape[:-2]:
        return matmul(x, y, alpha=alpha)
    return matmul(x, y, alpha=alpha, out_dtype=torch.float32).sum_to_size(like.shape).to(like.dtype)
