"""Tokens' slots in the order of their experts, for the parts of an expert layer that are not fused."""

import torch
from torch import Tensor

import wavetile.torch._route  # noqa: F401


class Slots:
    """Each slot that counts is a row. The rows after the last expert's have values that mean nothing."""

    def __init__(self, ids: Tensor, experts: int, expert_map: Tensor | None = None) -> None:
        self.ends, order, self.places = torch.ops.wavetile.sort_slots(ids, experts, expert_map)
        self.order = order.clamp(min=0)

    def of_tokens(self, values: Tensor) -> Tensor:
        """From [T, ...], each row's."""
        return values.index_select(0, self.order // self.places.shape[1])

    def of_slots(self, values: Tensor) -> Tensor:
        """From [T, k], each row's."""
        return values.flatten().index_select(0, self.order)

    def by_slot(self, rows: Tensor) -> Tensor:
        """From [rows, N] to [T, k, N], with zeros for a slot that is skipped."""
        return torch.where((self.places >= 0)[..., None], rows[self.places.clamp(min=0)], 0)
