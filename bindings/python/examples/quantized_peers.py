"""Times quantised layers on an NVIDIA GPU beside DeepGEMM's fp8 blocks and PyTorch's int4 kernel.

Each product follows another library's kernel, whose own time is taken off. The weights rotate through three times the
L2, and a time is the median of 7 replays of a graph, in turn with the peer's. `deep_gemm` must be importable.
"""

import importlib
import statistics
from collections.abc import Callable, Sequence
from functools import partial

import torch

import wavetile

DEEPSEEK_V3 = [(2112, 7168), (24576, 1536), (32768, 512), (7168, 16384), (4096, 7168), (7168, 2048)]
LLAMA_3 = [(28672, 4096), (8192, 14336), (8192, 28672)]
LEAST_PRODUCTS = 8

Product = Callable[[], torch.Tensor]


def copies_of(size: int) -> range:
    return range(-(-3 * int(torch.cuda.get_device_properties(0).L2_cache_size) // size))


def microseconds(sides: Sequence[Sequence[Product]]) -> list[float]:
    """The time of one product on each side, once their results agree."""
    ours, theirs = (side[0]().float() for side in sides)
    if not (ours - theirs).norm() < 0.01 * theirs.norm():
        raise SystemExit("the results differ")
    bystander, count = torch.zeros(256, device="cuda"), max(LEAST_PRODUCTS, len(sides[0]))
    graphs = []
    for side in [*sides, [lambda: bystander]]:
        for product in side:
            product()
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[-1]):
            for turn in range(count):
                bystander.add_(1)
                side[turn % len(side)]()

    def timed(graph: torch.cuda.CUDAGraph) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        # The first replay keeps the GPU busy while the host queues the second.
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3 / count

    *times, alone = map(statistics.median, zip(*([timed(graph) for graph in graphs] for _ in range(7)), strict=True))
    return [time - alone for time in times]


def report(name: str, sides: Sequence[Sequence[Product]]) -> float:
    ours, theirs = microseconds(sides)
    print(f"{name}: {ours:.1f} us, the peer {theirs:.1f}, ratio {theirs / ours:.2f}", flush=True)
    return theirs / ours


def fp8_blocks(n: int, k: int) -> list[float]:
    def deep_gemm(x: object, weights: object, y: torch.Tensor) -> torch.Tensor:
        importlib.import_module("deep_gemm").fp8_gemm_nt(x, weights, y)
        return y

    codes = torch.randn(n, k, device="cuda").to(torch.float8_e4m3fn)
    scales, copies = torch.rand(-(-n // 128), k // 128, device="cuda"), copies_of(n * k)
    config = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    ours = [wavetile.Quantized.from_checkpoint({"weight": codes, "weight_scale_inv": scales}, config) for _ in copies]
    theirs, ratios = [(codes.clone(), scales.clone()) for _ in copies], []
    for m in (1, 32, 128, 512, 2048, 8192):
        x = torch.randn(m, k, device="cuda").to(torch.float8_e4m3fn)
        x_scale = torch.rand(k // 128, -(-m // 4) * 4, device="cuda").T[:m]
        y = torch.empty(m, n, device="cuda", dtype=torch.bfloat16)
        linear = [partial(wavetile.linear, x, w, x_scale=x_scale, out_dtype=torch.bfloat16) for w in ours]
        ratios.append(
            report(f"fp8_block {m}x{n}x{k}", [linear, [partial(deep_gemm, (x, x_scale), w, y) for w in theirs]])
        )
    return ratios


def int4(n: int, k: int) -> list[float]:
    pairs = torch.randint(256, (n, k // 2), device="cuda", dtype=torch.uint8)
    scales, copies = torch.rand(k // 128, n, device="cuda", dtype=torch.bfloat16), copies_of(n * k // 2)
    # Both take 8 off each code. GPTQ has the even k in a byte's low half, and PyTorch in its high half.
    zeros = torch.full((k // 128, n // 8), 0x7777_7777, device="cuda", dtype=torch.int32)
    tensors = {"qweight": pairs.view(torch.int32).T.contiguous(), "scales": scales, "qzeros": zeros}
    config = {"quant_method": "gptq", "bits": 4, "group_size": 128}
    ours = [wavetile.Quantized.from_checkpoint(tensors, config) for _ in copies]
    theirs = [torch._convert_weight_to_int4pack(pairs << 4 | pairs >> 4, 8) for _ in copies]
    parameters, ratios = torch.stack([scales, torch.zeros_like(scales)], -1), []
    for m in (1, 16):
        x = torch.randn(m, k, device="cuda", dtype=torch.bfloat16)
        packed = [partial(torch._weight_int4pack_mm, x, w, 128, parameters) for w in theirs]
        ratios.append(report(f"int4 {m}x{n}x{k}", [[partial(wavetile.linear, x, w) for w in ours], packed]))
    return ratios


if __name__ == "__main__":
    for compare, shapes in [(int4, LLAMA_3), (fp8_blocks, DEEPSEEK_V3)]:
        found = [ratio for shape in shapes for ratio in compare(*shape)]
        print(f"{compare.__name__}: geometric mean {statistics.geometric_mean(found):.2f}, least {min(found):.2f}")
