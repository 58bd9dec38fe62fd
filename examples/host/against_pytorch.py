"""Times PyTorch's flash attention back end on each attention problem in the benchmark's output.

Usage: cargo run --release -p example-host | python3 examples/host/against_pytorch.py
"""

import re
import statistics
import sys

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

ROUNDS = 9
LAUNCHES = 10
TYPES = {"f16": torch.float16, "bf16": torch.bfloat16}
PROBLEM = re.compile(r"attention (f16|bf16) heads=(\d+)/(\d+) tokens=(\d+) size=(\d+) causal=(true|false): ([\d.]+) us")


def flash_microseconds(dtype: torch.dtype, heads: list[int], tokens: int, size: int, causal: bool) -> float:
    """The median time of one call, on the same kind of data as the benchmark's. `heads` counts those of Q, K and V."""
    q, k, v = (torch.empty(1, n, tokens, size, dtype=dtype, device="cuda").uniform_(-(3**0.5), 3**0.5) for n in heads)

    def one_round() -> float:
        start, end = (torch.Event(device="cuda", enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(LAUNCHES):
            torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1000 / LAUNCHES

    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        one_round()
        return statistics.median(one_round() for _ in range(ROUNDS))


def main() -> None:
    # Reading to the end first leaves the GPU to the benchmark while that runs.
    lines = sys.stdin.read().splitlines()
    if not any(PROBLEM.match(line) for line in lines):
        sys.exit("error: the input has no attention problem; pipe the benchmark's output into this script")
    for line in lines:
        if problem := PROBLEM.match(line):
            name, heads, shared, tokens, size, causal, ours = problem.groups()
            counts = [int(heads), int(shared), int(shared)]
            theirs = flash_microseconds(TYPES[name], counts, int(tokens), int(size), causal == "true")
            line += f", {theirs / float(ours):.2f} of PyTorch {torch.__version__} ({theirs:.1f} us)"
        print(line)


if __name__ == "__main__":
    main()
