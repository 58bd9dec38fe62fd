"""`swap_linear`, which changes nothing that other libraries know a layer by."""

from collections.abc import Collection
from typing import TypeVar

from torch import nn

from wavetile.torch import _hooks, _kernels, _switch
from wavetile.torch._layers import Conv1D, Linear

Model = TypeVar("Model", bound=nn.Module)


def swap_linear(model: Model, *, skip: Collection[str] = ()) -> Model:
    """Makes every `torch.nn.Linear`, and every `Conv1D` of transformers, run on wavetile. It returns `model`.

    Each layer keeps its class, parameters and `forward`. Subclasses are left alone, and so are the modules that `skip`
    names, as `named_modules` does, with all that they hold. What wavetile cannot compute, PyTorch does, with a warning.
    """
    kept = skipped(model, skip)
    _switch.warn_afresh()
    for layer in model.modules():
        if layer in kept or _hooks.are_on(layer) or not (is_conv1d(layer) or type(layer) is nn.Linear):
            continue
        if _kernels.ARE_POSSIBLE:
            _hooks.add(layer)
        else:
            layer.__class__ = Conv1D if is_conv1d(layer) else Linear
    if not kept and not any(isinstance(layer, Linear | Conv1D) for layer in model.modules()):
        _switch.warn("swap_linear found no plain Linear or Conv1D, and wavetile.torch.enable needs none")
    return model


def skipped(model: nn.Module, skip: Collection[str]) -> set[nn.Module]:
    names = [skip] if isinstance(skip, str) else skip
    try:
        return {layer for name in names for layer in model.get_submodule(name).modules()}
    except AttributeError as error:
        raise ValueError(f"skip names a module that the model lacks: {error}") from None


def is_conv1d(layer: object) -> bool:
    return type(layer).__name__ == "Conv1D" and type(layer).__module__.startswith("transformers.")
