"""The gradients of an expert layer. Only its inputs are kept, so the first projection is computed again."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from wavetile._moe import Options
from wavetile.torch._grouped import sum_groups
from wavetile.torch._slots import Slots

Pullback = Callable[[Tensor], Tensor]

_GPT_OSS_SLOPE, _GPT_OSS_LIMIT = 1.702, 7.0


def _activated(gate: Tensor, name: str | None) -> tuple[Tensor, Pullback]:
    aten = torch.ops.aten
    if name in ("silu", "gpt_oss"):
        slope = _GPT_OSS_SLOPE if name == "gpt_oss" else 1.0
        share = (slope * gate).sigmoid()
        return gate * share, lambda it: it * share * (1 + slope * gate * (1 - share))
    if name in ("gelu", "gelu_tanh"):
        kind = "tanh" if name == "gelu_tanh" else "none"
        return functional.gelu(gate, approximate=kind), lambda it: aten.gelu_backward(it, gate, approximate=kind)
    return (gate.relu(), lambda it: it * (gate > 0)) if name == "relu" else (gate, lambda it: it)


def _gated(sums: Tensor, options: Options) -> tuple[Tensor, Pullback]:
    """What lies between the projections, and the way from its gradient to that of the first one's sums."""
    name, gating, limit, _ = options
    if gating == "none":
        return _activated(sums, name)
    axis, is_gpt_oss = -2 if gating == "halves" else -1, name == "gpt_oss"
    gate, up = sums.unflatten(-1, (2, -1) if gating == "halves" else (-1, 2)).unbind(axis)
    limit = limit or (_GPT_OSS_LIMIT if is_gpt_oss else torch.inf)
    (activated, through), factor = _activated(gate.clamp(max=limit), name), up.clamp(-limit, limit) + int(is_gpt_oss)

    def pullback(gradient: Tensor) -> Tensor:
        both = through(gradient * factor) * (gate <= limit), gradient * activated * (up.abs() <= limit)
        return torch.stack(both, axis).flatten(-2)

    return activated * factor, pullback


def _of_rows(
    rows: tuple[Tensor, Tensor, Tensor],
    experts: Sequence[Tensor | None],
    ends: Tensor,
    options: Options,
    needs: Sequence[bool],
) -> list[Tensor | None]:
    """`rows` are x, the weight and y's gradient, and `experts` both projections and both biases.

    It gives the gradients of x and the weight for each row, and then those of `experts`, as far as `needs` has them.
    """
    (x, weight, of_y), (gate_up, down, first_bias, second_bias) = rows, experts
    assert gate_up is not None
    product = torch.ops.wavetile.grouped_matmul
    between, pullback = _gated(product(x, gate_up.mT, ends, first_bias).float(), options)
    unweighted = product(of_y, down, ends).float()
    of_sums = pullback(unweighted * weight).to(x.dtype)

    def of_weight() -> Tensor:
        sums = (unweighted * between).sum(-1, keepdim=True)
        return sums if second_bias is None else sums + product(of_y, second_bias[..., None], ends)

    formulas: tuple[Callable[[], Tensor], ...] = (
        lambda: product(of_sums, gate_up, ends),
        of_weight,
        lambda: product(of_sums.T, x, ends),
        lambda: product(of_y.T, (between * weight).to(x.dtype), ends),
        lambda: sum_groups(of_sums, ends),
        lambda: sum_groups(of_y, ends, weight.to(x.dtype)),
    )
    return [formula() if is_needed else None for formula, is_needed in zip(formulas, needs, strict=True)]


def gradients(inputs: Sequence[Tensor], options: Options, needs: Sequence[bool], of_y: Tensor) -> list[Tensor | None]:
    """One for each of the tensors that the operator `wavetile::moe` takes, in their order."""
    given, weights, ids, gate_up, down, shared_gate_up, shared_down, first_bias, second_bias, expert_map = inputs
    x, of_y, k = given.reshape(-1, given.shape[-1]), of_y.reshape(-1, given.shape[-1]).contiguous(), ids.shape[-1]
    slots = Slots(ids.reshape(-1, k), gate_up.shape[0], expert_map)
    rows = slots.of_tokens(x), slots.of_slots(weights).float()[:, None], slots.of_tokens(of_y)
    experts, wanted = (gate_up, down, first_bias, second_bias), [needs[at] for at in (0, 1, 3, 4, 7, 8)]
    of_x, of_weights, *of_experts = _of_rows(rows, experts, slots.ends, options, wanted)
    if of_x is not None:
        of_x = slots.by_slot(of_x).sum(1, dtype=torch.float32)
    if of_weights is not None:
        of_weights = slots.by_slot(of_weights).reshape(weights.shape).to(weights.dtype)

    of_shared: list[Tensor | None] = [None, None]
    if shared_gate_up is not None:
        both = [it.reshape(1, *it.shape[-2:]) for it in (shared_gate_up, shared_down)]
        ends, ones = slots.ends.new_full((1,), x.shape[0]), x.new_ones((x.shape[0], 1), dtype=torch.float32)
        wanted = [needs[0], False, needs[5], needs[6], False, False]
        own, _, *found = _of_rows((x, ones, of_y), (*both, None, None), ends, options, wanted)
        of_x = None if of_x is None else of_x + own
        pairs = zip(found, (shared_gate_up, shared_down), strict=False)
        of_shared = [None if it is None else it.reshape(like.shape) for it, like in pairs]
    of_x = None if of_x is None else of_x.to(x.dtype).reshape(given.shape)
    return [of_x, of_weights, None, *of_experts[:2], *of_shared, *of_experts[2:], None]
