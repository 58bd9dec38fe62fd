"""`wavetile.matmul` on tensors: the choice between a direct call, the operators, and PyTorch's own."""

import sys
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import functional

from wavetile._native import Device
from wavetile._product import product
from wavetile.torch import _dynamo, _gradient, _kernels, _operator, _switch
from wavetile.torch._blas import TYPES
from wavetile.torch._tensors import TORCH, is_plain

_TERMS = ("bias", "scale_a", "scale_b", "c_in", "scale_c", "amax")


def dispatch(
    a: Tensor,
    b: Tensor,
    out: Tensor | None,
    terms: tuple[Tensor | None, ...],
    activation: str | None,
    alpha: float,
    beta: float,
    out_dtype: Any,
    split_k: int | None,
    device: str | Device | None,
    invariant: bool,
) -> Tensor:
    """PyTorch's dispatcher costs more than a launch, so it is used only when needed. `terms` are those of `_TERMS`."""
    tensors = (a, b, out, *terms)
    observer = "dispatcher" if torch.compiler.is_compiling() else observer_of(tensors)
    if observer is None:
        named = {name: term for name, term in zip(_TERMS, terms, strict=True) if term is not None}
        return product(TORCH, a, b, out, activation, alpha, beta, out_dtype, split_k, device, invariant, **named)
    bias, scale_a, scale_b, c_in, scale_c, amax = terms
    is_bare = out is None and beta == 0 and scale_c is None and amax is None
    if observer == "autograd" and b is not None and is_bare and device is None:
        options = (bias, scale_a, scale_b, activation, alpha, out_dtype, split_k, invariant)
        return _gradient.record(_operator.compute, a, b, *options)

    for name, value in zip(("a", "b", "out", *_TERMS), tensors, strict=True):
        if not isinstance(value, Tensor) and (value is not None or name == "b"):
            raise TypeError(f"{name} must be a torch.Tensor like the first array, not {type(value).__name__}")
    if device is not None:
        raise ValueError("device cannot be used under autograd or tracing: move the tensors, or set WAVETILE_DEVICE")
    if out_dtype is not None and not isinstance(out_dtype, torch.dtype):
        out_dtype = TORCH.dtype(out_dtype)
    if not torch.compiler.is_dynamo_compiling():
        _operator.inform_counters()
    if out is None and beta != 0 and c_in is None:
        raise ValueError("beta scales the old value of out, or c_in, and there is no out")
    if out is None and (scale_c is not None or amax is not None):
        out = _operator.result_for(a, b, out_dtype)
    if out is None:
        if c_in is not None and beta != 0:
            bias = _joined(bias, beta, c_in, out_dtype or _operator.usual_dtype(a.dtype))
        if scale_a is None and scale_b is None and a.dtype in TYPES and _lacks_our_operator(a, b, bias):
            return _in_parts(a, b, bias, activation, alpha, out_dtype or a.dtype)
        return torch.ops.wavetile.matmul(a, b, bias, scale_a, scale_b, activation, alpha, out_dtype, split_k, invariant)
    if observer == "transform":
        raise ValueError("out cannot be used under torch.func or forward-mode differentiation")
    if out_dtype not in (None, out.dtype):
        raise TypeError(f"out_dtype is {out_dtype}, but out is {out.dtype}")
    rest = (activation, alpha, beta, split_k, invariant, c_in, scale_c, amax)
    torch.ops.wavetile.matmul_into(out, a, b, bias, scale_a, scale_b, *rest)
    return out


def _joined(bias: Tensor | None, beta: float, c_in: Tensor, result: torch.dtype) -> Tensor:
    """Both as one bias, which has a gradient. It is wide enough that the result is still rounded once."""
    if c_in.dtype != result and result.itemsize > 1:
        raise TypeError(f"c_in must be {result}, not {c_in.dtype}")
    if not c_in.is_floating_point() and beta != int(beta):
        raise ValueError(f"with int32 output beta must be whole, not {beta}")
    if bias is None and beta == 1:
        return c_in
    if c_in.is_floating_point():
        term = beta * c_in.to(torch.promote_types(c_in.dtype, torch.float32))
    else:
        term = int(beta) * c_in
    return term if bias is None else term + bias


def observer_of(tensors: tuple[Tensor | None, ...]) -> str | None:
    """Who must see a call: nobody, "autograd", a "transform", or the "dispatcher" for any other tensor or mode."""
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return "transform"
    if torch._C._len_torch_dispatch_stack() or torch._C._get_tracing_state():
        return "dispatcher"
    needs_grad = False
    for tensor in tensors:
        if tensor is not None:
            if not is_plain(tensor):
                return "dispatcher"
            needs_grad = needs_grad or tensor.requires_grad
    return "autograd" if needs_grad and torch.is_grad_enabled() else None


def require_operator(observer: str, device: Any, tensors: dict[str, Any]) -> None:
    """Refuses a call that an operator which has no rules for transforms cannot take."""
    for name, value in tensors.items():
        if value is not None and not isinstance(value, Tensor):
            raise TypeError(f"{name} must be a torch.Tensor like the first array, not {type(value).__name__}")
    if observer == "transform":
        raise NotImplementedError("of wavetile's operators, only matmul can be used under torch.func or forward mode")
    if device is not None:
        raise ValueError("device cannot be used under autograd or tracing: move the tensors, or set WAVETILE_DEVICE")


def _lacks_our_operator(*tensors: Tensor | None) -> bool:
    """Sparse, nested and distributed tensors, and ONNX, each have a fixed list of operators."""
    if not torch.compiler.is_dynamo_compiling() and "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export():
        return True
    return any(
        tensor is not None and (tensor.layout != torch.strided or tensor.is_nested or hasattr(tensor, "device_mesh"))
        for tensor in tensors
    )


def _in_parts(a: Tensor, b: Tensor, bias: Tensor | None, activation: Any, alpha: float, dtype: torch.dtype) -> Tensor:
    if a.dtype != b.dtype or dtype not in (a.dtype, torch.float32):
        raise TypeError(f"cannot multiply {a.dtype} by {b.dtype} into {dtype}")
    if alpha != 1 or dtype != a.dtype:
        # The bare product may not fit the factors' type.
        a, b = a.float(), b.float()
    with torch.autocast(a.device.type, enabled=False):
        result = through_pytorch(torch.matmul, a, b)
    result = result if alpha == 1 else alpha * result
    return activate(result if bias is None else result + bias, activation).to(dtype)


def through_pytorch(function: Any, *args: Any) -> Tensor:
    """Calls one of PyTorch's functions, with its products and their gradients on wavetile if they reach a kernel."""
    if torch.compiler.is_dynamo_compiling():
        _dynamo.warn_while_compiling()
        return function(*args)
    output = None
    _kernels.enter_layer(args[0])
    try:
        output = function(*args)
    finally:
        _switch.leave_layer(output)
    return output


def activate(x: Tensor, activation: str | None) -> Tensor:
    if activation is None:
        return x
    if activation == "relu":
        return functional.relu(x)
    if activation == "silu":
        return functional.silu(x)
    if activation in ("gelu", "gelu_tanh"):
        return functional.gelu(x, approximate="none" if activation == "gelu" else "tanh")
    raise ValueError(f"activation is None, 'relu', 'gelu', 'gelu_tanh' or 'silu', not '{activation}'")
