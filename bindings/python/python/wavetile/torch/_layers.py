"""Linear layers."""

from collections.abc import Collection
from typing import Any, TypeVar

import torch
import torch.fx
from torch import Tensor, nn

from wavetile._matmul import matmul
from wavetile._product import Activation

Model = TypeVar("Model", bound=nn.Module)

_AUTOCAST_TYPES = (torch.float16, torch.bfloat16, torch.float32)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None, activation: Activation | None = None) -> Tensor:
    """`torch.nn.functional.linear`, and then `activation`, in one kernel. It obeys `torch.autocast`."""
    device_type = input.device.type
    if device_type != "meta" and torch.is_autocast_enabled(device_type):
        dtype = torch.get_autocast_dtype(device_type)
        input, weight, bias = (
            tensor.to(dtype) if tensor is not None and tensor.dtype in _AUTOCAST_TYPES else tensor
            for tensor in (input, weight, bias)
        )
    return matmul(input, weight.t(), bias=bias, activation=activation)


# A symbolic trace records the call, since it cannot follow the branches inside.
torch.fx.wrap("linear")


class Linear(nn.Linear):
    """`torch.nn.Linear`, with the same parameters and state, and an optional activation in the same kernel."""

    activation: Activation | None = None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        activation: Activation | None = None,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype)
        self.activation = activation

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias, self.activation)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, activation={self.activation}"


class Conv1D(nn.Module):
    """What `swap_linear` makes of the `Conv1D` of transformers: a linear layer whose weight is (inputs, outputs)."""

    weight: nn.Parameter
    bias: nn.Parameter

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight.t(), self.bias)

    def extra_repr(self) -> str:
        return f"in_features={self.weight.shape[0]}, out_features={self.weight.shape[1]}, wavetile"


def swap_linear(model: Model, *, skip: Collection[str] = ()) -> Model:
    """Makes every `torch.nn.Linear`, and every `Conv1D` of transformers, run on wavetile. It returns `model`.

    Each layer changes class in place, so its parameters, hooks, tied weights and optimiser state stay as they are.
    Subclasses are left alone, since they may compute something else, and so are the modules that `skip` names, as
    `named_modules` does, with all that they hold.
    """
    names = [skip] if isinstance(skip, str) else skip
    try:
        kept = {layer for name in names for layer in model.get_submodule(name).modules()}
    except AttributeError as error:
        raise ValueError(f"skip names a module that the model lacks: {error}") from None
    for layer in model.modules():
        kind = type(layer)
        if layer in kept:
            continue
        if kind is nn.Linear:
            layer.__class__ = Linear
        elif kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers."):
            layer.__class__ = Conv1D
    return model
