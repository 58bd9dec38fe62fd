"""Loading a quantised checkpoint of transformers.

transformers loads the model as if it were not quantised. For each quantised matrix it gets one element, repeated by
strides of 0. Wherever its rules for names put that, the address tells which layer to replace.
"""

import contextlib
import functools
import json
import os
import re
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from wavetile._quantized import Quantized
from wavetile.torch._checkpoint_experts import Experts
from wavetile.torch._checkpoint_schemes import for_layer
from wavetile.torch._quantized_layers import QuantizedLinear, replace
from wavetile.torch._swap import is_conv1d

_CODES = ("qweight", "weight_packed", "blocks")
# Without a `weight`, these are what is left of a layer that lacks its codes.
_BESIDE_CODES = {"qzeros", "weight_scale", "weight_scale_inv"}
_HALVES = (torch.float16, torch.bfloat16)


def load_quantized(
    name: str | os.PathLike[str], *, device: Any = None, dtype: torch.dtype | None = None, revision: str | None = None
) -> Any:
    """A transformers model from a quantised checkpoint, with a `QuantizedLinear` for each quantised layer.

    Quantised experts run on `wavetile.moe`, and are prepared by their first call on a device.

    It needs transformers, and not the library that wrote the checkpoint. The weights are never widened.

    Args:
        name: A folder or a name on the Hugging Face Hub, with safetensors files.
        device: Where to move the model, which otherwise stays on the CPU.
        dtype: float16 or bfloat16, for all that is not quantised. By default the checkpoint's, or else bfloat16.
        revision: The Hub's branch, tag or commit.

    Raises:
        ValueError: The checkpoint is not quantised, or a layer's tensors are wrong.
        NotImplementedError: It has a scheme that wavetile lacks, or quantised embeddings.
    """
    import transformers

    name = os.fspath(name)
    config = transformers.AutoConfig.from_pretrained(name, revision=revision)
    scheme = _take_scheme(config, name)
    dtype = dtype or (config.dtype if config.dtype in _HALVES else torch.bfloat16)
    if dtype not in _HALVES:
        raise TypeError(f"dtype must be torch.float16 or torch.bfloat16, not {dtype}")
    outline = _outline(config)
    state, layers = _split(_tensors(name, revision))
    if not layers:
        raise ValueError(f"{name} has a quantization_config, but none of its layers is quantised")
    experts = Experts(outline, layers, state, dtype, functools.partial(_read, scheme=scheme))
    options = {"experts_implementation": "wavetile"} if experts.pending else {}

    divisors = {name: state.pop(f"{name}.scales") for name in _scaled_activations(outline, state)}

    pending = {}
    for layer, tensors in layers.items():
        weight, own = _read(layer, tensors, scheme), _module(outline, layer)
        if own is not None:
            _require_linear(layer, own, weight)
        stand_in = torch.zeros(1, dtype=dtype)
        state[f"{layer}.weight"] = stand_in.expand(weight.shape[:: -1 if is_conv1d(own) else 1])
        # GPTQ's libraries write a bias of zeros for a layer that has none.
        bias = tensors.get("bias")
        if bias is not None and (own is None or own.bias is not None):
            state[f"{layer}.bias"] = bias
        pending[stand_in.data_ptr()] = layer, weight, bias
    model, report = type(outline).from_pretrained(
        None, config=config, state_dict=dict(state), dtype=dtype, output_loading_info=True, **options
    )

    found = {}
    for module in model.modules():
        if isinstance(held := getattr(module, "weight", None), Tensor) and held.data_ptr() in pending:
            layer, weight, bias = pending[held.data_ptr()]
            _require_linear(layer, module, weight)
            bias = bias.to(dtype) if module.bias is None and bias is not None and bias.any() else module.bias
            found[layer] = module, QuantizedLinear(weight, bias)
    # A model may drop a layer, such as one for speculation.
    dropped = [*report["unexpected_keys"], *(model._keys_to_ignore_on_load_unexpected or ())]
    for key in [*(f"{layer}.weight" for layer in sorted(layers.keys() - found.keys())), *experts.install(model)]:
        if not any(re.search(pattern, key) for pattern in dropped):
            raise NotImplementedError(f"{key} is quantised, but transformers converts it as it loads it")
    replace(model, dict(found.values()))
    for module, scales in divisors.items():
        parent, _, last = module.rpartition(".")
        setattr(_module(model, parent), last, _ScaledActivation(_module(model, module), scales.to(dtype)))
    model.name_or_path = model.config.name_or_path = name
    if model.can_generate():
        with contextlib.suppress(OSError):
            model.generation_config = transformers.GenerationConfig.from_pretrained(name, revision=revision)
    return model if device is None else model.to(device)


class _ScaledActivation(nn.Module):
    """Where no layer before an activation can take its scales, AWQ divides the activation's result by them."""

    def __init__(self, act: nn.Module, scales: Tensor) -> None:
        super().__init__()
        self.act, self.scales = act, nn.Parameter(scales.flatten(), requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.act(x) / self.scales


def _scaled_activations(outline: Any, state: dict[str, Tensor]) -> list[str]:
    """The modules that the checkpoint has `scales` for, and the model no parameters."""
    modules = {it: _module(outline, it) for it in (key[: -len(".scales")] for key in state if key.endswith(".scales"))}
    return [name for name, it in modules.items() if it is not None and not it.state_dict()]


def _take_scheme(config: Any, name: str) -> Any:
    """Removes the `quantization_config`, for which transformers would want the library that wrote it."""
    holders = config, config.get_text_config(decoder=True)
    for scheme in [vars(holder).pop("quantization_config", None) for holder in holders]:
        if scheme is not None:
            return scheme
    raise ValueError(f"the config of {name} has no quantization_config: load it as usual, and use quantize_linear")


def _outline(config: Any) -> Any:
    """The model with no memory behind it."""
    import transformers

    kind = getattr(transformers, (config.architectures or [""])[0], None)
    with torch.device("meta"):
        return transformers.AutoModelForCausalLM.from_config(config) if kind is None else kind(config)


def _tensors(name: str, revision: str | None) -> dict[str, Tensor]:
    """They are mapped, so a page is read only when it is used."""
    from safetensors.torch import load_file
    from transformers.utils import cached_file

    index = cached_file(
        name, "model.safetensors.index.json", revision=revision, _raise_exceptions_for_missing_entries=False
    )
    files = {"model.safetensors"}
    if index is not None:
        with open(index, encoding="utf-8") as text:
            files = set(json.load(text)["weight_map"].values())
    paths = [cached_file(name, file, revision=revision) for file in sorted(files)]
    return {key: tensor for path in paths for key, tensor in load_file(path).items()}


def _split(tensors: dict[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, dict[str, Tensor]]]:
    """The tensors that are not quantised, and those of each layer that is, by their last names."""
    modules: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for key in tensors:
        # gpt-oss's names end in `_blocks`, `_scales` and `_bias`.
        has_stem = f"{key.rpartition('_')[0]}_blocks" in tensors
        module, _, last = key.rpartition("_" if has_stem else ".")
        modules[module.removesuffix(".weight")][last] = key

    def is_codes(last: str, tensor: Tensor) -> bool:
        is_narrow = tensor.is_floating_point() and tensor.element_size() == 1 and tensor.dim() > 1
        return last in _CODES or is_narrow or (last == "weight" and not tensor.is_floating_point())

    layers = {
        module: {last: tensors.pop(key) for last, key in keys.items()}
        for module, keys in modules.items()
        if any(is_codes(last, tensors[key]) for last, key in keys.items())
        or ("weight" not in keys and keys.keys() & _BESIDE_CODES)
    }
    return tensors, layers


def _read(layer: str, tensors: dict[str, Tensor], scheme: Any) -> Quantized:
    try:
        with contextlib.suppress(ValueError):
            return Quantized.from_checkpoint(tensors, for_layer(scheme, layer))
        # A layer may have had another name when it was quantised.
        return Quantized.from_checkpoint(tensors, scheme)
    except (ValueError, TypeError, NotImplementedError) as error:
        raise type(error)(f"{layer}: {error}") from None


def _module(model: Any, name: str) -> Any:
    """The module of a checkpoint's name, unless transformers renames it."""
    for root in model, model.base_model:
        with contextlib.suppress(AttributeError):
            return root.get_submodule(name)
    return None


def _require_linear(name: str, module: Any, weight: Quantized) -> None:
    kind = type(module)
    # Falcon's only spells the product in another way.
    if not (is_conv1d(module) or kind.forward is nn.Linear.forward or kind.__name__ == "FalconLinear"):
        raise NotImplementedError(f"{name} is quantised, but is a {kind.__name__} and no linear layer")
    shape = tuple(module.weight.shape[:: -1 if is_conv1d(module) else 1])
    if shape != weight.shape:
        raise ValueError(f"{name} has the shape {list(weight.shape)} in the checkpoint, and {list(shape)} in the model")
