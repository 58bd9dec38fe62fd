"""Times expert layers and grouped products on an NVIDIA GPU beside PyTorch's `_grouped_mm`.

Usage: expert_peers.py LAYERS.csv, with the columns of `wavetile bench`'s expert layers. The peer of a whole layer is
two bare products in bf16, on rows that are gathered already. That of a quantised layer is our own in bf16.
"""

import csv
import statistics
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from triton.testing import do_bench

import wavetile

# The groups, their rows in all, N and K.
PRODUCTS = [
    (8, 8192, 14336, 4096),
    (8, 8192, 4096, 14336),
    (128, 65536, 1536, 2048),
    (128, 65536, 2048, 768),
    (64, 16384, 2816, 2048),
    (256, 8192, 512, 7168),
    (32, 4096, 1024, 1024),
    (32, 256, 5760, 2880),
]
# Quantised experts take turns among this many matrices, since rounding them takes the host's time.
DISTINCT = 3
CHECKED_TOKENS = 8


class Layer(NamedTuple):
    name: str
    dtype: str
    experts: int
    top_k: int
    hidden: int
    intermediate: int
    tokens: int


def read(path: Path) -> list[Layer]:
    rows = csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())
    return [Layer(row["name"], row["dtype"], *(int(row[key]) for key in Layer._fields[2:])) for row in rows]


def normal(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, device="cuda", dtype=torch.bfloat16)


def microseconds(sides: Sequence[Callable[[], object]], rounds: int = 3) -> list[float]:
    """The median time of each side's graph, with L2 flushed before each replay. The sides take turns."""
    graphs = [torch.cuda.CUDAGraph() for _ in sides]
    for side, graph in zip(sides, graphs, strict=True):
        side()
        with torch.cuda.graph(graph):
            side()
    times = [[do_bench(it.replay, warmup=2, rep=15, return_mode="median") for it in graphs] for _ in range(rounds)]
    return [1e3 * statistics.median(each) for each in zip(*times, strict=True)]


def require_near(found: torch.Tensor, expected: torch.Tensor, share: float) -> None:
    error = float(((found.float() - expected).norm(dim=-1) / expected.float().norm(dim=-1)).max())
    if not error < share:
        raise SystemExit(f"a row is off by {error:.3f} of its norm")


class Inputs:
    """A layer's random operands. Each token's experts are drawn evenly."""

    def __init__(self, layer: Layer) -> None:
        self.layer, self.x = layer, normal(layer.tokens, layer.hidden)
        self.weights, ids = torch.rand(layer.tokens, layer.experts, device="cuda").topk(layer.top_k)
        self.ids, shapes = ids.int(), [(2 * layer.intermediate, layer.hidden), (layer.hidden, layer.intermediate)]
        self.plain = [normal(layer.experts, n, k).mul_(k**-0.5) for n, k in shapes]
        self.matrices: list[Any] = self.plain
        if layer.dtype != "bf16":
            form: Any = layer.dtype
            each = [[wavetile.quantize(it.cpu(), form) for it in matrices[:DISTINCT]] for matrices in self.plain]
            turns = [expert % DISTINCT for expert in range(layer.experts)]
            self.matrices = [wavetile.Quantized.stack(few[turn] for turn in turns) for few in each]
            self.plain = [torch.stack([it.dequantize() for it in few]).cuda().bfloat16()[turns] for few in each]

    def ours(self, matrices: Sequence[Any]) -> Any:
        return wavetile.moe(self.x, matrices[0], matrices[1], self.weights, self.ids)

    def check(self) -> None:
        found = self.ours(self.matrices)
        for token in torch.randperm(self.layer.tokens)[:CHECKED_TOKENS]:
            gate_up, down = (it[self.ids[token]].float() for it in self.plain)
            gate, up = (gate_up @ self.x[token].float()).chunk(2, -1)
            slots = (down @ (torch.nn.functional.silu(gate) * up)[..., None])[..., 0]
            # Formats of 8 bits also round the activations.
            require_near(found[token], self.weights[token] @ slots, 0.07 if "8_" in self.layer.dtype else 0.01)

    def bare(self) -> Callable[[], object]:
        ends = self.ids.flatten().bincount(minlength=self.layer.experts).cumsum(0).int()
        pairs = [(normal(self.ids.numel(), it.shape[2]), it.mT) for it in self.plain]
        return lambda: [torch._grouped_mm(a, b, offs=ends) for a, b in pairs]

    def used_bytes(self) -> float:
        """Those of the experts that some token has, in their format."""
        bits = {"bf16": 16, "int4": 4 + 20 / 128, "mxfp4": 4.25, "mxfp8": 8.25}.get(self.layer.dtype, 8)
        return len(self.ids.unique()) * 3 * self.layer.hidden * self.layer.intermediate * bits / 8


def time_layer(layer: Layer) -> float:
    inputs = Inputs(layer)
    inputs.check()
    peer = inputs.bare() if layer.dtype == "bf16" else partial(inputs.ours, inputs.plain)
    ours, theirs = microseconds([partial(inputs.ours, inputs.matrices), peer])
    print(
        f"{layer.name} in {layer.dtype}: {ours:.1f} us, {inputs.used_bytes() / ours / 1e6:.2f} TB/s of "
        f"{inputs.used_bytes() / 1e6:.0f} MB, the peer {theirs:.1f}, ratio {theirs / ours:.2f}",
        flush=True,
    )
    return theirs / ours


def time_product(sizes: tuple[int, int, int, int], is_skewed: bool, k_is_contiguous: bool) -> float:
    """Skewed groups have shares of 1, 1/2, 1/3 and so on, in a random order."""
    groups, rows, n, k = sizes
    shares = (torch.randperm(groups) + 1.0) ** -int(is_skewed)
    ends = (shares.cumsum(0) / shares.sum() * rows).round().int().cuda()
    operands = normal(rows, k), normal(groups, n, k).mT if k_is_contiguous else normal(groups, k, n)
    sides = [partial(wavetile.grouped_matmul, *operands, ends), partial(torch._grouped_mm, *operands, offs=ends)]
    require_near(sides[0](), sides[1](), 0.01)
    ours, theirs = microseconds(sides)
    name = f"{groups} {'skewed' if is_skewed else 'even'} groups of {rows}x{n}x{k}, {'RC' if k_is_contiguous else 'RR'}"
    print(f"{name}: {ours:.1f} us, the peer {theirs:.1f}, ratio {theirs / ours:.2f}", flush=True)
    return theirs / ours


def summarise(name: str, ratios: Sequence[float]) -> None:
    if ratios:
        print(f"{name}: geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    torch.manual_seed(0)
    timed = [(layer.dtype, time_layer(layer)) for layer in read(Path(sys.argv[1]))]
    summarise("layers in bf16", [ratio for dtype, ratio in timed if dtype == "bf16"])
    for skewed in (False, True):
        found = [time_product(sizes, skewed, contiguous) for sizes in PRODUCTS for contiguous in (True, False)]
        summarise("skewed groups" if skewed else "even groups", found)
