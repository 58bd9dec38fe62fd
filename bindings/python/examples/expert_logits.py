"""Runs a model from the Hugging Face Hub on wavetile's experts, and gives its logits' distance from PyTorch's.

usage: expert_logits.py [MODEL]
"""

import itertools
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import wavetile

PROMPT = "A mixture of experts sends each token to a few of its many small networks, so that"


def logits(name: str, dtype: torch.dtype, experts: str) -> torch.Tensor:
    place = "cuda" if torch.cuda.is_available() else "cpu"
    model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, experts_implementation=experts).to(place)
    with torch.no_grad():
        return model(**AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt").to(place)).logits[0].float()


if __name__ == "__main__":
    model = sys.argv[1] if len(sys.argv) > 1 else "ibm-granite/granite-3.1-1b-a400m-instruct"
    results = {
        "wavetile in bfloat16": logits(model, torch.bfloat16, "wavetile"),
        "PyTorch in bfloat16": logits(model, torch.bfloat16, "eager"),
        "PyTorch in float32": logits(model, torch.float32, "eager"),
    }
    print(f"{model} on {wavetile.default_device().name}")
    for (name, found), (other, expected) in itertools.combinations(results.items(), 2):
        distance, agreeing = (found - expected).norm() / expected.norm(), (found.argmax(1) == expected.argmax(1)).sum()
        print(
            f"{name} from {other}: {distance:.2%} by norm, {(found - expected).abs().max():.3f} at most, "
            f"the same best token at {agreeing} of {len(found)} places"
        )
