"""Linear layers of our own."""

import abc
import contextlib
from typing import Any, cast

import torch
import torch.fx
from torch import Tensor, nn
from torch.nn import functional

from wavetile._matmul import matmul
from wavetile._product import Activation
from wavetile.torch import _dynamo, _hooks, _kernels, _switch
from wavetile.torch._blas import REFUSALS, TYPES
from wavetile.torch._dispatch import activate, observer_of, through_pytorch


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None, activation: Activation | None = None) -> Tensor:
    """`torch.nn.functional.linear` on wavetile, and then `activation`. It obeys `torch.autocast`.

    They are one kernel unless autocast, a transform, a mode or a subclass must see PyTorch's own operators.
    """
    if not _kernels.ARE_POSSIBLE:
        return _fused(input, weight, bias, activation)
    if torch.compiler.is_dynamo_compiling():
        if _dynamo.can_use_operator(input, weight, bias):
            return _fused(input, weight, bias, activation)
    elif observer_of((input, weight, bias)) in _fusing_observers(activation):
        # PyTorch's way below gives the error or the warning.
        with contextlib.suppress(*REFUSALS):
            return matmul(input, weight.t(), bias=bias, activation=activation, batch_invariant=_is_invariant())
    # PyTorch gives other types for 8-bit inputs, and may give a real tensor for a meta one.
    if input.element_size() == 1 or input.is_meta != weight.is_meta:
        return _fused(input, weight, bias, activation)
    return activate(through_pytorch(functional.linear, input, weight, bias), activation)


def _scripted_linear(
    input: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    _hooks.warn_in_script()
    return activate(functional.linear(input, weight, bias), activation)


# Neither a symbolic trace nor TorchScript can follow the branches inside. The first records the call.
torch.fx.wrap("linear")
vars(linear)["__prepare_scriptable__"] = lambda: _scripted_linear


def _is_invariant() -> bool:
    return _switch.invariant_holds > 0


def _fusing_observers(activation: Activation | None) -> tuple[str | None, ...]:
    if torch._C._is_any_autocast_enabled() or torch.autograd._profiler_enabled():
        return ()
    return (None,) if activation is None else (None, "autograd")


def _fused(input: Tensor, weight: Tensor, bias: Tensor | None, activation: Activation | None) -> Tensor:
    device_type = input.device.type
    if device_type != "meta" and torch.is_autocast_enabled(device_type):
        dtype = torch.get_autocast_dtype(device_type)
        input, weight, bias = (x.to(dtype) if x is not None and x.dtype in TYPES else x for x in (input, weight, bias))
    return matmul(input, weight.t(), bias=bias, activation=activation, batch_invariant=_is_invariant())


class _CountsSwapped(abc.ABCMeta):
    """A swapped layer keeps its class, and `isinstance` still finds it by ours."""

    def __instancecheck__(cls, layer: Any) -> bool:
        if cls in (Linear, Conv1D) and _hooks.are_on(layer):
            return isinstance(layer, nn.Linear) == (cls is Linear)
        return super().__instancecheck__(layer)


class Linear(nn.Linear, metaclass=_CountsSwapped):
    """`torch.nn.Linear`, with the same parameters and state, and an optional activation in the same kernel."""

    # For a layer that got this class without `__init__`. TorchScript could not read an annotation here.
    activation = cast(Activation | None, None)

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


class Conv1D(nn.Module, metaclass=_CountsSwapped):
    """The `Conv1D` of transformers, on wavetile: a linear layer whose weight is (inputs, outputs)."""

    weight: nn.Parameter
    bias: nn.Parameter

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight.t(), self.bias)

    def extra_repr(self) -> str:
        return f"in_features={self.weight.shape[0]}, out_features={self.weight.shape[1]}, wavetile"
