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
from wavetile.torch._dispatch import observer_of, require_operator
from wavetile.torch._operator import LIBRARY, define, require_one_device
from wavetile.torch._tensors import TORCH

_NO_GRADIENT = "a quantised layer has no gradient: to train through one, use the weights of w.dequantize()"

# For a tensor of prepared bytes on the CPU, by its address, the copy that a device has already.
_uploaded: weakref.WeakValueDictionary[int, Prepared] = weakref.WeakValueDictionary()
_form = functools.lru_cache(maxsize=1024)(Form)


def dispatch(x: Tensor, w: Quantized, bias: Any, x_scale: Any, out_dtype: Any, device: Any) -> Tensor:
    """As for `matmul`, only a call that something must see pays for the dispatcher."""
    observer = "dispatcher" if torch.compiler.is_compiling() else observer_of((x, bias, x_scale))
    if observer is None:
        return layer(TORCH, x, w, bias, x_scale, out_dtype, device)
    require_operator(observer, device, {"bias": bias, "x_scale": x_scale})
    if out_dtype is not None and not isinstance(out_dtype, torch.dtype):
        out_dtype = TORCH.dtype(out_dtype)
    if x.is_meta:
        return _result(x, w.shape, bias, x_scale, out_dtype)
    weights, form = as_arguments(w, None, x.device)
    return torch.ops.wavetile.quantized_linear(x, weights, form, bias, x_scale, out_dtype)


def as_arguments(w: Quantized, gating: str | None, place: torch.device) -> tuple[Tensor, tuple[int, ...]]:
    """The bytes and the form that an operator takes. With a `gating` they are those of an expert layer."""
    if torch.compiler.is_dynamo_compiling():
        from torch._dynamo.comptime import comptime

        comptime(_provide_while_compiling)
    else:
        _provide(w if gating is None else w._role(gating), place)
    return (w if gating is None else w._roles[gating])._tensors[_index(place)]


def from_arguments(weights: Tensor, form: Any) -> Prepared:
    """The reverse, with the form read already."""
    operand = TORCH.describe(weights)
    device = _devices.choose(None, operand.gpu)
    held = None if weights.is_cuda else _uploaded.get(weights.data_ptr())
    if held is not None and held.device is device and held.operand.shape == operand.shape:
        operand = held.operand
    return Prepared(device, form, operand, weights)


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
            w._matrix.laid_out_for(device, w._gating).write((TORCH.describe(weights), None))
            _uploaded[weights.data_ptr()] = prepared
            weakref.finalize(weights, _uploaded.pop, weights.data_ptr(), None)
        else:
            # Another library may have been the first to use them on this GPU.
            weights = (prepared if isinstance(prepared.array, Tensor) else w._prepare(device, like)).array
    w._tensors[_index(place)] = weights, tuple(prepared.form.words)


def _provide_while_compiling(context: Any) -> None:
    w = context.get_local("w")._i_will_not_complain_if_bc_breaks_VariableTracker().realize().value
    gating, place = (context.get_local(name).as_python_constant() for name in ("gating", "place"))
    w = w if gating is None else w._role(gating)
    _provide(w, place)
    # Or else a CUDA graph would copy them before each replay.
    torch._dynamo.mark_static_address(w._tensors[_index(place)][0], guard=False)


def _compute(
    x: Tensor, weights: Tensor, form: Sequence[int], bias: Any = None, x_scale: Any = None, out_dtype: Any = None
) -> Tensor:
    return layer(TORCH, x, from_arguments(weights, _form(tuple(form))), bias, x_scale, out_dtype, None)


def _fake(
    x: Tensor, weights: Tensor, form: Sequence[int], bias: Any = None, x_scale: Any = None, out_dtype: Any = None
) -> Tensor:
    return _result(x, _form(tuple(form)).shape, bias, x_scale, out_dtype)


def _result(x: Tensor, shape: tuple[int, ...], bias: Any, x_scale: Any, out_dtype: Any) -> Tensor:
    """The library makes every other check when the layer runs."""
    require_one_device(x, bias, x_scale)
    torch._check_value(
        x.dim() > 0 and (x_scale is not None or x.shape[-1] == shape[1]),
        lambda: f"with weights of {list(shape)}, x must have the shape [..., {shape[1]}], not {list(x.shape)}",
    )
    return x.new_empty((*x.shape[:-1], shape[0]), dtype=out_dtype or (x.dtype if x_scale is None else torch.float16))


def remember_kinds(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.kinds = [(it.shape, it.dtype) if isinstance(it, Tensor) else None for it in inputs]


def refuse_gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """A compiler traces this whenever x requires a gradient, as it does in a model outside `no_grad`.

    So the refusal is an operator too, which fails only if it runs.
    """
    pairs = zip(ctx.needs_input_grad, ctx.kinds, strict=False)
    return tuple(torch.ops.wavetile.no_gradient(gradient, *kind) if is_needed else None for is_needed, kind in pairs)


def _refuse(gradient: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    raise NotImplementedError(_NO_GRADIENT)


define(
    "quantized_linear",
    "(Tensor x, Tensor weights, int[] form, Tensor? bias=None, Tensor? x_scale=None, ScalarType? out_dtype=None)"
    " -> Tensor",
    _compute,
    _fake,
)
define(
    "no_gradient",
    "(Tensor gradient, SymInt[] shape, ScalarType dtype) -> Tensor",
    _refuse,
    lambda gradient, shape, dtype: gradient.new_empty(shape, dtype=dtype),
)
torch.library.register_autograd(
    "wavetile::quantized_linear", refuse_gradients, setup_context=remember_kinds, lib=LIBRARY
)
