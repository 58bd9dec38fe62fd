"""The quantised experts of a checkpoint, where transformers holds each projection of all of them in one tensor."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from wavetile._quantized import Quantized
from wavetile.torch._transformers import fused_options

Layers = dict[str, dict[str, Tensor]]

_APART = re.compile(r"(.*\bexperts)\.(\d+)\.(\w+)")
_TOGETHER = re.compile(r".*\bexperts\.(gate_up_proj|up_proj|down_proj)")
_MIXTRAL = {"w1": "gate_proj", "w3": "up_proj", "w2": "down_proj"}


class Experts:
    """Takes them out of `layers`, and puts stand-ins in `state`, by the names of the model's parameters."""

    def __init__(
        self, outline: Any, layers: Layers, state: dict[str, Tensor], dtype: torch.dtype, read: Callable[..., Quantized]
    ) -> None:
        # By the address of their stand-in.
        self.pending: dict[int, tuple[str, Quantized]] = {}
        holders = [it for it in outline.modules() if hasattr(it, "is_transposed")]
        shapes = {tuple(it.shape) for holder in holders for it in holder.parameters()}
        for name, weights in (_take(layers, state, read) if holders else {}).items():
            stand_in, (count, n, k) = torch.zeros(1, dtype=dtype), weights.shape
            state[name] = stand_in.expand((count, k, n) if holders[0].is_transposed else (count, n, k))
            if tuple(state[name].shape) not in shapes:
                raise ValueError(f"{name} has the shape {[count, n, k]} in the checkpoint, and another in the model")
            self.pending[stand_in.data_ptr()] = name, weights
        for name, tensors in layers.items():
            if any(it.dim() > (3 if last == "blocks" else 2) for last, it in tensors.items()):
                raise NotImplementedError(f"{name} is quantised in 3-D tensors, whose layout wavetile does not know")

    def install(self, model: nn.Module) -> list[str]:
        """Puts them in the places of their stand-ins, and gives the names of those that the model does not have."""
        for module in model.modules():
            for key, parameter in list(module.named_parameters(recurse=False)):
                if parameter.data_ptr() in self.pending:
                    name, weights = self.pending.pop(parameter.data_ptr())
                    if fused_options(module) is None:
                        raise NotImplementedError(f"{name} is quantised, and wavetile does not know its model's gate")
                    delattr(module, key)
                    setattr(module, key, weights)
                    module.register_state_dict_pre_hook(_warn)
        return [name for name, _ in self.pending.values()]


def _warn(*_: Any) -> None:
    warnings.warn("wavetile: a state_dict lacks the weights of quantised experts", stacklevel=1)


def _take(layers: Layers, state: dict[str, Tensor], read: Callable[..., Quantized]) -> dict[str, Quantized]:
    stacks: dict[str, Quantized] = {}
    apart: defaultdict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for name, tensors in list(layers.items()):
        if _TOGETHER.fullmatch(name) and "blocks" in tensors:
            stacks[name] = read(name, layers.pop(name))
            state |= {f"{name}_bias": tensors["bias"]} if "bias" in tensors else {}
        elif match := _APART.fullmatch(name):
            apart[match[1], _MIXTRAL.get(match[3], match[3])][int(match[2])] = name

    def expert(holder: str, kind: str, number: int) -> Quantized:
        name = apart.get((holder, kind), {}).get(number)
        if name is None:
            raise NotImplementedError(f"some of {holder} are quantised, but not the {kind} of expert {number}")
        if "bias" in layers[name] and layers[name]["bias"].any():
            raise NotImplementedError(f"{name} has a bias of its own")
        return read(name, layers.pop(name))

    def stack(name: str, experts: list[Any]) -> None:
        try:
            stacks[name] = Quantized.stack(experts)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None

    for (holder, kind), names in apart.items():
        numbers = range(max(names) + 1)
        if kind == "gate_proj":
            stack(
                f"{holder}.gate_up_proj", [(expert(holder, kind, it), expert(holder, "up_proj", it)) for it in numbers]
            )
        elif kind != "up_proj" or (holder, "gate_proj") not in apart:
            stack(f"{holder}.{kind}", [expert(holder, kind, it) for it in numbers])
    return stacks
