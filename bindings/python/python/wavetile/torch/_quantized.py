"""`wavetile.linear` on tensors, and its operator `wavetile::quantized_linear`."""

import functools
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from wavetile import _devices
from wavetile._linear import layer
from wavetile._native import Form
from wavetile._quantized import Prepared, Quantized
from wavetile.torch._dispatch import observer_of
from wavetile.torch._operator import LIBRARY, require_one_device
from wavetile.torch._tensors import TORCH

_NO_GRADIENT = "wavetile.linear has no gradient: to train through a layer, use torch's own on w.dequantize()"

# For a tensor of prepared bytes on the CPU, by its address, the copy that a device has already.
_uploaded: weakref.WeakValueDictionary[int, Prepared] = weakref.WeakValueDictionary()
_form = functools.lru_cache(maxsize=1024)(Form)


def dispatch(x: Tensor, w: Quantized, bias: Any, x_scale: Any, out_dtype: Any, device: Any) -> Tensor:
    """As for `matmul`, only a call that something must see pays for the dispatcher."""
    observer = "dispatcher" if torch.compiler.is_compiling() else observer_of((x, bias, x_scale))
    if observer is None:
        return layer(TORCH, x, w, bias, x_scale, out_dtype, device)
    for name, value in ("bias", bias), ("x_scale", x_scale):
        if value is not None and not isinstance(value, Tensor):
            raise TypeError(f"{name} must be a torch.Tensor like the first array, not {type(value).__name__}")
    if observer == "transform":
        raise NotImplementedError(f"torch.func and forward mode cannot be used, since {_NO_GRADIENT}")
    if device is not None:
        raise ValueError("device cannot be used under autograd or tracing: move the tensors, or set WAVETILE_DEVICE")
    if out_dtype is not None and not isinstance(out_dtype, torch.dtype):
        out_dtype = TORCH.dtype(out_dtype)
    place = x.device
    if torch.compiler.is_dynamo_compiling():
        from torch._dynamo.comptime import comptime

        comptime(_provide_while_compiling)
    elif place.type == "meta":
        return _result(x, w.shape, bias, x_scale, out_dtype)
    else:
        _provide(w, place)
    weights, form = w._tensors[_index(place)]
    return torch.ops.wavetile.quantized_linear(x, weights, form, bias, x_scale, out_dtype)


def _index(place: torch.device) -> int:
    return place.index if place.type == "cuda" else -1


def _provide(w: Quantized, place: torch.device) -> None:
    """Makes the operator's arguments for tensors on that device."""
    if _index(place) in w._tensors:
        return
    with _disable_current_modes(), TORCH.preparing(like := torch.empty(1, dtype=torch.uint8, device=place)):
        device = _devices.choose(None, TORCH.describe(like).gpu)
        prepared = w._on(device, like)
        if place.type == "cpu":
            weights = like.new_empty(prepared.form.nbytes)
            w._matrix.laid_out_for(device).write((TORCH.describe(weights), None))
            _uploaded[weights.data_ptr()] = prepared
            weakref.finalize(weights, _uploaded.pop, weights.data_ptr(), None)
        else:
            # Another library may have been the first to use them on this GPU.
            weights = (prepared if isinstance(prepared.array, Tensor) else w._prepare(device, like)).array
    w._tensors[_index(place)] = weights, tuple(prepared.form.words)


def _provide_while_compiling(context: Any) -> None:
    w = context.get_local("w")._i_will_not_complain_if_bc_breaks_VariableTracker().realize().value
    place = context.get_local("place").as_python_constant()
    _provide(w, place)
    # Or else a CUDA graph would copy them before each replay.
    torch._dynamo.mark_static_address(w._tensors[_index(place)][0], guard=False)


def _compute(
    x: Tensor, weights: Tensor, form: Sequence[int], bias: Any = None, x_scale: Any = None, out_dtype: Any = None
) -> Tensor:
    operand = TORCH.describe(weights)
    device = _devices.choose(None, operand.gpu)
    held = None if weights.is_cuda else _uploaded.get(weights.data_ptr())
    if held is not None and held.device is device and held.operand.shape == operand.shape:
        operand = held.operand
    return layer(TORCH, x, Prepared(device, _form(tuple(form)), operand, weights), bias, x_scale, out_dtype, None)


def _fake(
    x: Tensor, weights: Tensor, form: Sequence[int], bias: Any = None, x_scale: Any = None, out_dtype: Any = None
) -> Tensor:
    return _result(x, _form(tuple(form)).shape, bias, x_scale, out_dtype)


def _result(x: Tensor, shape: tuple[int, int], bias: Any, x_scale: Any, out_dtype: Any) -> Tensor:
    """The library makes every other check when the layer runs."""
    require_one_device(x, bias, x_scale)
    torch._check_value(
        x.dim() > 0 and (x_scale is not None or x.shape[-1] == shape[1]),
        lambda: f"with weights of {list(shape)}, x must have the shape [..., {shape[1]}], not {list(x.shape)}",
    )
    return x.new_empty((*x.shape[:-1], shape[0]), dtype=out_dtype or (x.dtype if x_scale is None else torch.float16))


def _remember(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.kinds = [(it.shape, it.dtype) if isinstance(it, Tensor) else None for it in inputs]


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """A compiler traces this whenever x requires a gradient, as it does in a model outside `no_grad`.

    So the refusal is an operator too, which fails only if it runs.
    """
    pairs = zip(ctx.needs_input_grad, ctx.kinds, strict=False)
    return tuple(torch.ops.wavetile.no_gradient(gradient, *kind) if is_needed else None for is_needed, kind in pairs)


def _refuse(gradient: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    raise NotImplementedError(_NO_GRADIENT)


def _define(name: str, signature: str, real: Any, fake: Any) -> None:
    LIBRARY.define(name + signature, tags=[torch.Tag.pt2_compliant_tag])
    for key in "CPU", "CUDA":
        LIBRARY.impl(name, torch._disable_dynamo(real), key)
    torch.library.register_fake(f"wavetile::{name}", fake, lib=LIBRARY)


_define(
    "quantized_linear",
    "(Tensor x, Tensor weights, int[] form, Tensor? bias=None, Tensor? x_scale=None, ScalarType? out_dtype=None)"
    " -> Tensor",
    _compute,
    _fake,
)
_define(
    "no_gradient",
    "(Tensor gradient, SymInt[] shape, ScalarType dtype) -> Tensor",
    _refuse,
    lambda gradient, shape, dtype: gradient.new_empty(shape, dtype=dtype),
)
torch.library.register_autograd("wavetile::quantized_linear", _backward, setup_context=_remember, lib=LIBRARY)
