"""An expert layer whose experts are shared out among the ranks of torch.distributed."""

from typing import Any

import torch
from torch import Tensor, distributed, nn

from wavetile._moe import moe, stacked


class _Exchange(torch.autograd.Function):
    """An all-to-all of rows. Its gradient is the one that sends them back."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, sent: list[int], received: list[int], group: Any) -> Tensor:
        ctx.way_back = received, sent, group
        arrived = rows.new_empty((sum(received), *rows.shape[1:]))
        distributed.all_to_all_single(arrived, rows.contiguous(), received, sent, group)
        return arrived

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _Exchange.apply(gradient, *ctx.way_back), None, None, None


class ExpertParallel(nn.Module):
    """`wavetile.moe` over the experts of all ranks, for each rank's own tokens.

    Each rank has E experts, and rank r's have the ids from r * E. A token goes once to each rank that has some of its
    experts, and their results are added in the order of the ranks. Every rank must call it, and run its backward pass,
    even with no tokens. The host waits once in a call, for the numbers of tokens that all-to-all needs.

    Args:
        gate_up: This rank's [E, 2I, H], as a tensor, which becomes a parameter, or quantised as for `wavetile.moe`.
        down: Its [E, H, I].
        group: The process group, in place of the default one.
        gate_up_bias: Its [E, 2I].
        down_bias: Its [E, H].
        **options: `activation`, `gating`, `limit` and `workspace_limit`, as for `wavetile.moe`.
    """

    def __init__(
        self,
        gate_up: Any,
        down: Any,
        group: Any = None,
        *,
        gate_up_bias: Tensor | None = None,
        down_bias: Tensor | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        if unknown := options.keys() - {"activation", "gating", "limit", "workspace_limit"}:
            raise TypeError(f"ExpertParallel does not take {', '.join(sorted(unknown))}")
        gate_up, down = stacked(gate_up), stacked(down)
        if len(gate_up.shape) != 3:
            raise ValueError(f"gate_up must be [E, 2I, H], not {list(gate_up.shape)}")
        self.group, self.options, self.local_experts = group, options, gate_up.shape[0]
        self.gate_up, self.down, self.gate_up_bias, self.down_bias = (
            nn.Parameter(it) if type(it) is Tensor else it for it in (gate_up, down, gate_up_bias, down_bias)
        )

    @torch.compiler.disable
    def forward(self, x: Tensor, weights: Tensor, ids: Tensor) -> Tensor:
        """x is [..., H], and the others [..., k]. An id that no rank has is skipped."""
        if weights.shape != ids.shape or ids.shape[:-1] != x.shape[:-1]:
            shapes = ", ".join(str(list(it.shape)) for it in (x, weights, ids))
            raise ValueError(f"x, weights and ids must be [..., H], [..., k] and [..., k], not {shapes}")
        rows, weights, ids = (it.reshape(-1, it.shape[-1]) for it in (x, weights, ids))
        ranks = torch.arange(distributed.get_world_size(self.group), device=x.device)
        goes = (ids // self.local_experts == ranks[:, None, None]).any(-1)
        sent, received = self._counts(goes.sum(1))
        tokens = torch.nonzero_static(goes, size=sum(sent))[:, 1]
        guests, shares, choices = (
            _Exchange.apply(it[tokens], sent, received, self.group) for it in (rows, weights, ids)
        )

        own = choices - distributed.get_rank(self.group) * self.local_experts
        biases: dict[str, Any] = {"gate_up_bias": self.gate_up_bias, "down_bias": self.down_bias}
        results = moe(guests, self.gate_up, self.down, shares, own, **biases, **self.options)
        results, y = _Exchange.apply(results, received, sent, self.group), torch.zeros_like(rows, dtype=torch.float32)
        # A rank has a token once, so no two additions race.
        for part, places in zip(results.split(sent), tokens.split(sent), strict=True):
            y.index_add_(0, places, part.float())
        return y.to(x.dtype).reshape(x.shape)

    def _counts(self, sent: Tensor) -> tuple[list[int], list[int]]:
        """The tokens for each rank, and those from each."""
        ours = torch.stack([sent, torch.full_like(sent, self.local_experts)], 1)
        distributed.all_to_all_single(theirs := torch.empty_like(ours), ours, group=self.group)
        to_each, _, from_each, experts = torch.cat([ours, theirs], 1).T.tolist()
        if len(set(experts)) > 1:
            raise ValueError(f"every rank must have the same number of experts, not {experts}")
        return to_each, from_each

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={it!r}" for name, it in {"local_experts": self.local_experts, **self.options}.items())
