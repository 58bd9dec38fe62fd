"""`wavetile.route` on tensors, and the operators `wavetile::route` and `wavetile::sort_slots`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from wavetile import _devices, _native
from wavetile._route import Rule, choose
from wavetile.torch._dispatch import observer_of, require_operator
from wavetile.torch._operator import LIBRARY, define, require_one_device
from wavetile.torch._tensors import TORCH


def dispatch(logits: Tensor, k: int, bias: Any, rule: Rule, device: Any) -> tuple[Tensor, Tensor]:
    observer = "dispatcher" if torch.compiler.is_compiling() else observer_of((logits, bias))
    if observer is None:
        return choose(TORCH, logits, k, bias, rule, device)
    require_operator(observer, device, {"bias": bias})
    weights, ids = torch.ops.wavetile.route(logits, k, bias, *rule)
    return weights, ids


def _compute(logits: Tensor, k: int, bias: Tensor | None, *rule: Any) -> tuple[Tensor, Tensor]:
    return choose(TORCH, logits, k, bias, rule, None)


def _fake(logits: Tensor, k: int, bias: Tensor | None, *rule: Any) -> tuple[Tensor, ...]:
    require_one_device(logits, bias)
    return tuple(logits.new_empty((*logits.shape[:-1], k), dtype=dtype) for dtype in (torch.float32, torch.int32))


def _remember(ctx: Any, inputs: Sequence[Any], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(inputs[0], *output)
    ctx.rule = inputs[3:6]


def _backward(ctx: Any, gradient: Tensor, _: Any) -> tuple[Tensor | None, ...]:
    (logits, weights, ids), (score, renormalize, scale) = ctx.saved_tensors, ctx.rule
    scores = logits.float().softmax(-1) if score == "softmax" else logits.float().sigmoid()
    of_chosen, ids = gradient * scale, ids.long()
    if renormalize:
        total = scores.gather(-1, ids).sum(-1, keepdim=True) + 1e-20
        of_chosen = (of_chosen - (gradient * weights).sum(-1, keepdim=True)) / total
    terms = torch.zeros_like(scores).scatter(-1, ids, of_chosen) * scores
    of_logits = terms - scores * (terms.sum(-1, keepdim=True) if score == "softmax" else terms)
    return of_logits.to(logits.dtype), *[None] * 7


def _sorted_like(ids: Tensor, experts: int, expert_map: Tensor | None) -> tuple[Tensor, ...]:
    require_one_device(ids, expert_map)
    return tuple(ids.new_empty(shape, dtype=torch.int32) for shape in ((experts,), (ids.numel(),), ids.shape))


def _sort(ids: Tensor, experts: int, expert_map: Tensor | None) -> tuple[Tensor, ...]:
    """Where each expert's rows end, the slot of each row, and the row of each slot. There -1 stands for none."""
    given, outputs = TORCH.packed("ids", ids), _sorted_like(ids, experts, expert_map)
    mapped = None if expert_map is None else TORCH.packed("expert_map", expert_map)
    device, described = _devices.choose(None, given.gpu), [TORCH.describe(it) for it in outputs]
    _native.sort_slots(device, given, mapped, described, TORCH.stream(ids), TORCH.allocator(ids))
    return outputs


define(
    "route",
    "(Tensor logits, SymInt k, Tensor? bias, str score, bool renormalize, float scale, SymInt groups, SymInt kept)"
    " -> (Tensor, Tensor)",
    _compute,
    _fake,
)
define(
    "sort_slots", "(Tensor ids, SymInt experts, Tensor? expert_map) -> (Tensor, Tensor, Tensor)", _sort, _sorted_like
)
torch.library.register_autograd("wavetile::route", _backward, setup_context=_remember, lib=LIBRARY)
