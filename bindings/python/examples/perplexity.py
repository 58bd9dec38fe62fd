"""A small model's perplexity in each quantised format, beside that of the same weights dequantised in PyTorch.

    python perplexity.py [FORMAT ...]

The model is in bfloat16, and every linear layer but the head is rounded to the nearest codes, with no calibration.
PyTorch multiplies the dequantised weights in float32 and never quantises activations, as fp8 and int8 here do.
"""

import copy
import sys
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer

import wavetile.torch

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
FORMATS = ["fp8_block", "fp8_channel", "int8_channel", "mxfp8", "mxfp4", "int4"]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TEXT = (
    "The river rises in the hills to the north of the town and reaches the sea about forty miles later. For most of "
    "the year it is shallow enough to cross on foot, but in the spring, when the snow melts, the water can rise by "
    "several feet in a single night. The first bridge was built of wood and was washed away twice. The people of the "
    "town then decided to build a new one of stone, which took them eleven years and is still in use today. Farmers "
    "once carried their grain across it to the mill on the other side. The mill has since closed, and the building is "
    "now a small museum."
)


class Dequantized(nn.Module):
    def __init__(self, layer: wavetile.torch.QuantizedLinear) -> None:
        super().__init__()
        self.weight = layer.weight.dequantize()

    def forward(self, x: Tensor) -> Tensor:
        return (x.float() @ self.weight.T).to(x.dtype)


@torch.no_grad()
def perplexity(model: Any, tokens: Tensor) -> float:
    return float(model(tokens, labels=tokens).loss.exp())


def main(formats: list[Any]) -> None:
    tokens = AutoTokenizer.from_pretrained(NAME)(TEXT, return_tensors="pt").input_ids.to(DEVICE)
    original = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.bfloat16).to(DEVICE)
    print(
        f"{tokens.numel()} tokens on {wavetile.default_device().name}: {perplexity(original, tokens):.2f} unquantised"
    )
    for format in formats:
        model = wavetile.torch.quantize_linear(copy.deepcopy(original), format, skip=["lm_head"])
        ours = perplexity(model, tokens)
        for name, layer in list(model.named_modules()):
            if isinstance(layer, wavetile.torch.QuantizedLinear):
                model.set_submodule(name, Dequantized(layer))
        print(f"{format:12} {ours:6.2f} on wavetile, {perplexity(model, tokens):6.2f} dequantised", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or FORMATS)
