"""`wavetile.moe` on tensors, and its operator `wavetile::moe`."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from wavetile._moe import OPTIONAL, PROJECTIONS, Options, gating_of, layer
from wavetile._native import StackForm
from wavetile._quantized import Quantized
from wavetile.torch import _moe_gradient, _quantized
from wavetile.torch._dispatch import observer_of, require_operator
from wavetile.torch._operator import LIBRARY, define, require_one_device
from wavetile.torch._tensors import TORCH

# The operator takes this many tensors, then a form for each projection, which is empty for a plain one, then `Options`.
_TENSORS = 10
_form = functools.lru_cache(maxsize=1024)(StackForm)


def dispatch(
    x: Tensor,
    projections: Sequence[Any],
    weights: Any,
    ids: Any,
    optional: Sequence[Any],
    options: Options,
    device: Any,
) -> Tensor:
    plain = [None if isinstance(it, Quantized) else it for it in projections]
    tensors = (weights, ids, *optional, *plain)
    observer = "dispatcher" if torch.compiler.is_compiling() else observer_of((x, *tensors))
    if observer is None:
        return layer(TORCH, x, projections, weights, ids, optional, options, device)
    require_operator(observer, device, dict(zip(("weights", "ids", *OPTIONAL, *PROJECTIONS), tensors, strict=False)))
    if x.is_meta:
        return _fake(x, *tensors)
    arguments: list[tuple[Tensor | None, tuple[int, ...]]] = [(None, ())] * len(PROJECTIONS)
    for number, it in enumerate(projections):
        is_plain = plain[number] is not None
        arguments[number] = (
            (it, ()) if is_plain else _quantized.as_arguments(it, gating_of(number, options[1]), x.device)
        )
    arrays, forms = [it[0] for it in arguments], [it[1] for it in arguments]
    return torch.ops.wavetile.moe(x, weights, ids, *arrays, *optional, *forms, *options)


def _compute(x: Tensor, weights: Tensor, ids: Tensor, *rest: Any) -> Tensor:
    arrays, optional, forms, options = rest[:4], rest[4:7], rest[7:11], rest[11:]
    pairs = [pair for pair in zip(arrays, forms, strict=True) if pair[0] is not None]
    projections = [_quantized.from_arguments(array, _form(tuple(form))) if form else array for array, form in pairs]
    return layer(TORCH, x, projections, weights, ids, optional, options, None)


def _fake(x: Tensor, *rest: Any) -> Tensor:
    """The library makes every other check when the layer runs."""
    require_one_device(x, *rest)
    return x.new_empty(x.shape)


def _remember(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.options, ctx.is_quantized = tuple(inputs[-4:]), any(inputs[_TENSORS:-4])
    if ctx.is_quantized:
        _quantized.remember_kinds(ctx, inputs, output)
    else:
        ctx.save_for_backward(*inputs[:_TENSORS])


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    if ctx.is_quantized:
        return _quantized.refuse_gradients(ctx, gradient)
    return *_moe_gradient.gradients(ctx.saved_tensors, ctx.options, ctx.needs_input_grad, gradient), *[None] * 8


define(
    "moe",
    "(Tensor x, Tensor weights, Tensor ids, Tensor gate_up, Tensor down, Tensor? shared_gate_up, Tensor? shared_down, "
    "Tensor? gate_up_bias, Tensor? down_bias, Tensor? expert_map, int[] gate_up_form, int[] down_form, "
    "int[] shared_gate_up_form, int[] shared_down_form, str? activation, str gating, float? limit, "
    "SymInt? workspace_limit) -> Tensor",
    _compute,
    _fake,
)
torch.library.register_autograd("wavetile::moe", _backward, setup_context=_remember, lib=LIBRARY)
