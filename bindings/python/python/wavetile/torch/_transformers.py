"""The experts of a transformers model, for `experts_implementation="wavetile"`."""

from typing import Any

import torch
from torch import Tensor, nn

from wavetile._grouped import grouped_matmul
from wavetile._moe import moe
from wavetile._quantized import Quantized
from wavetile.torch._slots import Slots

# By the name of their class or function.
_ACTIVATIONS = {
    "silu": "silu",
    "SiLU": "silu",
    "SiLUActivation": "silu",
    "GELUActivation": "gelu",
    "GELUTanh": "gelu_tanh",
    "NewGELUActivation": "gelu_tanh",
    "ReLU": "relu",
}
# Gates that clamp both halves and then apply SiLU, with the attribute that holds the limit.
_CLAMPED = {
    "Glm5NextTextExperts._apply_gate": "swiglu_limit",
    "HYV4Experts._apply_gate": "swiglu_limit",
    "HYV4VLExperts._apply_gate": "swiglu_limit",
}


def forward(module: nn.Module, x: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
    first, kind = "gate_up_proj" if module.has_gate else "up_proj", x.device.type
    dtype = torch.get_autocast_dtype(kind) if kind != "meta" and torch.is_autocast_enabled(kind) else x.dtype
    if dtype not in (torch.float16, torch.bfloat16):
        raise TypeError(f"wavetile's experts are float16 or bfloat16, not {dtype}: load the model so, or use autocast")

    def projection(name: str) -> Any:
        weights = getattr(module, name)
        if isinstance(weights, Quantized):
            return weights
        return (weights.mT if module.is_transposed else weights).to(dtype)

    gate_up, down = projection(first), projection("down_proj")
    biases = [getattr(module, f"{name}_bias").to(dtype) if module.has_bias else None for name in (first, "down_proj")]
    options = fused_options(module)
    if options is None:
        if isinstance(gate_up, Quantized) or isinstance(down, Quantized):
            raise NotImplementedError(
                f"wavetile does not know the gate of {type(module).__name__}, so its experts cannot be quantised"
            )
        return _in_parts(module, x.to(dtype), (gate_up, down), biases, ids, weights).to(x.dtype)
    y = moe(x.to(dtype), gate_up, down, weights, ids, gate_up_bias=biases[0], down_bias=biases[1], **options)
    return y.to(x.dtype)


# Dynamo does not trace a function's name as the text that it is.
@torch.compiler.assume_constant_result
def _name_of_gate(kind: Any) -> str:
    return str(kind._apply_gate.__qualname__)


def fused_options(module: nn.Module) -> dict[str, Any] | None:
    """How `moe` computes what the module does between its projections, if it can."""
    gate = _name_of_gate(type(module))
    if getattr(module, "has_post_expert_norm", False):
        return None
    if gate == "GptOssExperts._apply_gate" and module.alpha == 1.702:
        return {"activation": "gpt_oss", "gating": "pairs", "limit": module.limit}
    if gate in _CLAMPED:
        return {"activation": "silu", "limit": getattr(module, _CLAMPED[gate])}
    function = getattr(module, "act_fn", None)
    activation = _ACTIVATIONS.get(getattr(function, "__name__", type(function).__name__))
    if activation is not None and gate == "DeepseekV4Experts._apply_gate":
        return {"activation": activation, "limit": module.limit}
    if activation is None or (module.has_gate and gate != "_default_apply_gate"):
        return None
    return {"activation": activation, "gating": "halves" if module.has_gate else "none"}


def _in_parts(
    module: nn.Module, x: Tensor, matrices: tuple[Tensor, Tensor], biases: list[Any], ids: Tensor, weights: Tensor
) -> Tensor:
    """Our sort and products, with the module's own functions between them."""
    slots = Slots(ids, matrices[0].shape[0])
    sums = grouped_matmul(slots.of_tokens(x), matrices[0].mT, slots.ends, biases[0])
    between = module._apply_gate(sums) if module.has_gate else module.act_fn(sums)
    rows = grouped_matmul(between.to(x.dtype), matrices[1].mT, slots.ends, biases[1])
    if getattr(module, "has_post_expert_norm", False):
        rows = module._apply_post_expert_norm(rows, slots.of_slots(ids).clamp(0, matrices[0].shape[0] - 1))
    return (slots.by_slot(rows).float() * torch.where(slots.places >= 0, weights, 0)[..., None]).sum(1)
