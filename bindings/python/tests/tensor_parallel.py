"""A two-layer network split between two processes, beside the whole one. test_torch.py runs this."""

import os
import sys

import torch
from torch import distributed, nn

import wavetile.torch

WORLD, INPUTS, HIDDEN = 2, 24, 64


def run(rank: int, rendezvous: str) -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    distributed.init_process_group("gloo", init_method=f"file://{rendezvous}", rank=rank, world_size=WORLD)
    device = f"cuda:{rank % torch.cuda.device_count()}" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    up, down = nn.Linear(INPUTS, HIDDEN, device=device), nn.Linear(HIDDEN, INPUTS, bias=False, device=device)
    x = torch.randn(5, INPUTS, device=device, requires_grad=True)
    expected = down(up(x).relu())
    expected_grads = torch.autograd.grad(expected.square().sum(), (x, down.weight))

    # Each rank has some columns of the first layer's result, and so some terms of the second's sums.
    mine = slice(rank * HIDDEN // WORLD, (rank + 1) * HIDDEN // WORLD)
    first = wavetile.torch.Linear(INPUTS, HIDDEN // WORLD, device=device, activation="relu")
    second = wavetile.torch.Linear(HIDDEN // WORLD, INPUTS, bias=False, device=device)
    first.load_state_dict({"weight": up.weight[mine], "bias": up.bias[mine]})
    second.load_state_dict({"weight": down.weight[:, mine]})
    part = second(first(x))
    result = part.detach().clone()
    distributed.all_reduce(result)
    part.backward(2 * result)
    distributed.all_reduce(x.grad)

    torch.testing.assert_close(result, expected)
    torch.testing.assert_close((x.grad, second.weight.grad), (expected_grads[0], expected_grads[1][:, mine]))
    distributed.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.spawn(run, args=(sys.argv[1],), nprocs=WORLD)
