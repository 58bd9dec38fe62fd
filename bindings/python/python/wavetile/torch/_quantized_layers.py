"""A linear layer whose weights stay compressed, and moving a model's layers to it."""

import copy
import warnings
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor, nn

from wavetile._quantized import Activations, Format, Quantized, quantize
from wavetile.torch._quantized import dispatch
from wavetile.torch._swap import Model, is_conv1d, skipped


class QuantizedLinear(nn.Module):
    """`wavetile.linear` as a layer. It follows `.to(device)` and autocast, and has no gradient.

    Its `weight` is a `wavetile.Quantized`, so it is no parameter and is not in the `state_dict`.
    """

    def __init__(self, weight: Quantized, bias: Tensor | None = None) -> None:
        super().__init__()
        if not isinstance(weight, Quantized):
            raise TypeError(f"weight must be a wavetile.Quantized, not {type(weight).__name__}")
        if len(weight.shape) != 2:
            raise ValueError(f"a linear layer takes [N, K] weights, not {list(weight.shape)}")
        self.out_features, self.in_features = weight.shape
        # Moving the layer must not move the caller's weights.
        self.weight = copy.deepcopy(weight)
        if not isinstance(weight._like, Tensor):
            self.weight._like = torch.empty(1, dtype=torch.uint8, device="cpu")
        self.bias = None if bias is None else nn.Parameter(bias.detach(), requires_grad=False)

    def forward(self, input: Tensor) -> Tensor:
        if torch._C._is_any_autocast_enabled() and not input.is_meta and torch.is_autocast_enabled(input.device.type):
            input = input.to(torch.get_autocast_dtype(input.device.type))
        return dispatch(input, self.weight, self.bias, None, None, None)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """Every way to move a module comes here, and only its effect on a tensor tells where to."""
        place = fn(self.weight._like).device
        if place != self.weight._like.device:
            self.weight.to(place)
        return super()._apply(fn, recurse)

    def _save_to_state_dict(self, *arguments: Any) -> None:
        warnings.warn("wavetile: a state_dict lacks the weights of QuantizedLinear layers", stacklevel=1)
        super()._save_to_state_dict(*arguments)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}, format={self.weight.format}"


def quantize_linear(
    model: Model, format: Format, *, skip: Collection[str] = (), activations: Activations | None = None
) -> Model:
    """Replaces each `torch.nn.Linear`, and each `Conv1D` of transformers, with a `QuantizedLinear`. It returns `model`.

    `format` and `activations` are those of `wavetile.quantize`, and `skip` is that of `swap_linear`. Subclasses are
    left alone. If one layer cannot be quantised, none is replaced.
    """
    kept, layers = skipped(model, skip), {}
    for name, layer in model.named_modules():
        if layer not in kept and (type(layer) is nn.Linear or is_conv1d(layer)):
            if layer is model:
                raise ValueError("a model cannot replace itself: use QuantizedLinear(quantize(weight, format), bias)")
            try:
                weight = quantize(layer.weight.T if is_conv1d(layer) else layer.weight, format, activations=activations)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
            layers[layer] = QuantizedLinear(weight, layer.bias)
    if not layers and not skip:
        warnings.warn("wavetile: quantize_linear found no plain Linear or Conv1D", stacklevel=2)
    replace(model, layers)
    return model


def replace(model: nn.Module, layers: dict[nn.Module, QuantizedLinear]) -> None:
    """Puts each new layer in every place that the old one has."""
    for name, layer in list(model.named_modules(remove_duplicate=False)):
        if layer in layers:
            parent, _, last = name.rpartition(".")
            setattr(model.get_submodule(parent), last, layers[layer].train(layer.training))
            # transformers would tie the embeddings to a weight that is no tensor.
            if hasattr(model, "all_tied_weights_keys") and model.all_tied_weights_keys.pop(f"{name}.weight", None):
                model.config.tie_word_embeddings = False
