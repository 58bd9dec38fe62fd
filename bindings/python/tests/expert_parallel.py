"""An expert layer on four processes, and on two, beside the whole one. test_torch_experts.py runs this."""

import os
import sys
from typing import Any

import torch
from torch import Tensor, distributed

import wavetile
from wavetile.torch import ExpertParallel

WORLD, EXPERTS, HIDDEN = 4, 8, 16
# One rank has no tokens, and no token chooses the last rank's experts.
TOKENS, CHOSEN = [5, 0, 3, 1], 6


def signs(*shape: int) -> Tensor:
    """On these, float16 holds every sum exactly."""
    return torch.randint(-1, 2, shape).half().requires_grad_()


def check(group: Any) -> None:
    rank, ranks = distributed.get_rank(group), distributed.get_world_size(group)
    torch.manual_seed(0)
    tokens, each = sum(TOKENS[:ranks]), EXPERTS // ranks
    experts = [signs(EXPERTS, 16, HIDDEN), signs(EXPERTS, HIDDEN, 8), signs(EXPERTS, HIDDEN)]
    x, weights, of_y, ids = (
        signs(tokens, HIDDEN),
        signs(tokens, 3),
        signs(tokens, HIDDEN),
        torch.randint(-1, CHOSEN, (tokens, 3)),
    )
    ids[0, 0] = EXPERTS
    whole = wavetile.moe(x, experts[0], experts[1], weights, ids, "relu", down_bias=experts[2])
    expected = whole, *torch.autograd.grad(whole, [x, weights, *experts], of_y)

    rows, own = slice(sum(TOKENS[:rank]), sum(TOKENS[: rank + 1])), slice(rank * each, (rank + 1) * each)
    layer = ExpertParallel(experts[0][own], experts[1][own], group, down_bias=experts[2][own], activation="relu")
    inputs = x[rows], weights[rows]
    y = layer(*inputs, ids[rows])
    found = y, *torch.autograd.grad(y, [*inputs, *layer.parameters()], of_y[rows])
    for ours, theirs, part in zip(found, expected, [rows] * 3 + [own] * 3, strict=True):
        torch.testing.assert_close(ours, theirs[part], rtol=0, atol=0)

    gate_up, down = (
        wavetile.quantize(experts[0][own], "mxfp4"),
        [wavetile.quantize(it, "mxfp4") for it in experts[1][own]],
    )
    with torch.no_grad():
        quantized = ExpertParallel(gate_up, down, group, down_bias=experts[2][own], activation="relu")
        torch.testing.assert_close(quantized(*inputs, ids[rows]), y, rtol=0, atol=0)


def run(rank: int, rendezvous: str) -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    distributed.init_process_group("gloo", init_method=f"file://{rendezvous}", rank=rank, world_size=WORLD)
    check(None)
    check(distributed.new_subgroups(2)[0])
    distributed.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(run, args=(sys.argv[1],), nprocs=WORLD, start_method="fork")
