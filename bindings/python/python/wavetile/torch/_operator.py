"""The custom operators, and the choice between them and a direct call."""

from typing import Any

import torch
from torch import Tensor

from wavetile._native import Device, usual_output
from wavetile._product import product
from wavetile.torch._tensors import TORCH

_PLAIN = (Tensor, torch.nn.Parameter)


def dispatch(
    a: Tensor,
    b: Tensor,
    out: Tensor | None,
    bias: Tensor | None,
    scale_a: Tensor | None,
    scale_b: Tensor | None,
    activation: str | None,
    alpha: float,
    beta: float,
    out_dtype: Any,
    split_k: int | None,
    device: str | Device | None,
) -> Tensor:
    """`wavetile.matmul` on tensors. PyTorch's dispatcher costs more than a launch, so it is used only when needed."""
    tensors = (a, b, out, bias, scale_a, scale_b)
    if not torch.compiler.is_compiling() and _is_unobserved(tensors):
        return product(TORCH, *tensors, activation, alpha, beta, out_dtype, split_k, device)

    for name, value in zip(("a", "b", "out", "bias", "scale_a", "scale_b"), tensors, strict=True):
        if not isinstance(value, Tensor) and (value is not None or name == "b"):
            raise TypeError(f"{name} must be a torch.Tensor like the first array, not {type(value).__name__}")
    if device is not None:
        raise ValueError("device cannot be used under autograd or tracing: move the tensors, or set WAVETILE_DEVICE")
    if out_dtype is not None and not isinstance(out_dtype, torch.dtype):
        out_dtype = getattr(torch, TORCH.dtype_name(out_dtype))
    if out is None:
        if beta != 0:
            raise ValueError("beta scales the old value of out, and there is no out")
        return torch.ops.wavetile.matmul(a, b, bias, scale_a, scale_b, activation, alpha, out_dtype, split_k)
    if torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors):
        raise ValueError("a product with out has no gradient, but one of its tensors requires one")
    if out_dtype not in (None, out.dtype):
        raise TypeError(f"out_dtype is {out_dtype}, but out is {out.dtype}")
    torch.ops.wavetile.matmul_into(out, a, b, bias, scale_a, scale_b, activation, alpha, beta, split_k)
    return out


def _is_unobserved(tensors: tuple[Tensor | None, ...]) -> bool:
    """Whether neither autograd, a subclass, a mode, a transform nor a tracer needs to see the call."""
    recording = torch.is_grad_enabled()
    for tensor in tensors:
        if tensor is not None and (
            type(tensor) not in _PLAIN or tensor.is_meta or (recording and tensor.requires_grad)
        ):
            return False
    state = torch._C
    return not (
        state._len_torch_dispatch_stack() or state._are_functorch_transforms_active() or state._get_tracing_state()
    )


@torch.library.custom_op("wavetile::matmul", mutates_args=())
def _matmul(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    scale_a: Tensor | None = None,
    scale_b: Tensor | None = None,
    activation: str | None = None,
    alpha: float = 1.0,
    out_dtype: torch.dtype | None = None,
    split_k: int | None = None,
) -> Tensor:
    return product(TORCH, a, b, None, bias, scale_a, scale_b, activation, alpha, 0.0, out_dtype, split_k, None)


@torch.library.custom_op("wavetile::matmul_into", mutates_args=("out",))
def _matmul_into(
    out: Tensor,
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    scale_a: Tensor | None = None,
    scale_b: Tensor | None = None,
    activation: str | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    split_k: int | None = None,
) -> None:
    product(TORCH, a, b, out, bias, scale_a, scale_b, activation, alpha, beta, None, split_k, None)


@_matmul.register_fake
def _fake(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    scale_a: Tensor | None = None,
    scale_b: Tensor | None = None,
    activation: str | None = None,
    alpha: float = 1.0,
    out_dtype: torch.dtype | None = None,
    split_k: int | None = None,
) -> Tensor:
    """Sizes may be symbols here, which the library cannot take. It makes every other check when the product runs."""
    torch._check_value(
        a.dim() > 0 and b.dim() > 0 and a.shape[-1] == b.shape[-min(b.dim(), 2)],
        lambda: f"cannot multiply shapes {tuple(a.shape)} and {tuple(b.shape)}",
    )
    shape = (*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *b.shape[1:][-1:])
    return a.new_empty(shape, dtype=out_dtype or getattr(torch, usual_output(TORCH.dtype_name(a.dtype))))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, b, bias, scale_a, scale_b, ctx.activation, ctx.alpha, _, ctx.split_k = inputs
    ctx.is_quantised = scale_a is not None or scale_b is not None or a.element_size() == 1
    ctx.save_for_backward(a, b, bias, output if ctx.activation == "relu" else None)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    if ctx.is_quantised:
        raise NotImplementedError("wavetile.matmul has no gradient with scales or 8-bit inputs")
    a, b, bias, output = ctx.saved_tensors
    needs_a, needs_b, needs_bias = (*ctx.needs_input_grad, False)[:3]
    if ctx.activation == "relu":
        grad = torch.ops.aten.threshold_backward(grad, output, 0)
    elif ctx.activation is not None:
        # The forward pass never stored what the activation was applied to.
        before = _matmul(a, b, bias, alpha=ctx.alpha, out_dtype=grad.dtype, split_k=ctx.split_k)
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
        return _matmul(x.mT.flatten(0, -2).mT, y.flatten(0, -2), alpha=alpha)
    if torch.broadcast_shapes(x.shape[:-2], y.shape[:-2]) == like.shape[:-2]:
        return _matmul(x, y, alpha=alpha)
    return _matmul(x, y, alpha=alpha, out_dtype=torch.float32).sum_to_size(like.shape).to(like.dtype)


_matmul.register_autograd(_backward, setup_context=_save)
