"""Checking and timing one problem, by the method of `wavetile bench`, back to back."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import wavetile.torch
from wavetile.torch import _kernels

_GRAPH_US = 2000
_WARMUP_ROUNDS = 2
_MOST_COPIES = 2048
_MOST_PRODUCTS = 256
_CHECKED_LINES = 64
_EAGER_CALLS = 32

Operands = tuple[Tensor, Tensor, Tensor]
Product = Callable[..., Tensor]


@dataclass
class Record:
    """A problem and its results. Lists of three are for A, B and C."""

    name: str
    sizes: list[int]  # batch, m, n, k
    dtypes: list[str]
    strides: list[list[int]]  # batch, row, column
    split_k: int | None
    error: str | None = None
    time_us: float | None = None
    tflops: float | None = None
    host_us: float | None = None
    torch_error: str | None = None
    torch_time_us: float | None = None
    torch_host_us: float | None = None
    ratio: float | None = None
    enabled_host_us: float | None = None


class Bench:
    """One of PyTorch's GPUs, or else its CPU with the default device behind it."""

    def __init__(self, gpu: int, rounds: int) -> None:
        self.rounds, self.is_timed = rounds, bool(torch.cuda.is_available())
        if not 0 <= gpu < max(1, torch.cuda.device_count()):
            raise ValueError(f"there is no GPU {gpu}: PyTorch finds {torch.cuda.device_count()}")
        self.place = torch.device("cuda", gpu) if self.is_timed else torch.device("cpu")
        self.device = wavetile.Device(f"{'hip' if torch.version.hip else 'cuda'}:{gpu}" if self.is_timed else None)
        self.rotation_bytes = 0
        if self.is_timed:
            torch.cuda.set_device(gpu)
            last_level = self.device._last_cache_bytes
            self.rotation_bytes = 3 * max(torch.cuda.get_device_properties(gpu).L2_cache_size, last_level)

    def describe(self) -> dict[str, Any]:
        return {
            "torch": torch.__version__,
            "rocm": torch.version.hip,
            "cuda": torch.version.cuda,
            "chip": self.device.chip,
            "gpu": torch.cuda.get_device_name() if self.is_timed else None,
            "emulated": self.device.emulated,
        }

    def run(self, record: Record) -> Record:
        try:
            self._fill(record)
        except (ValueError, TypeError, RuntimeError, MemoryError) as error:
            record.error = _brief(error)
        return record

    def _fill(self, record: Record) -> None:
        def ours(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
            return wavetile.matmul(a, b, out=out, split_k=record.split_k)

        copies = self._operands(record)
        ours(*copies[0])
        record.error = fault(*copies[0])
        if record.error or not self.is_timed or 0 in record.sizes:
            return
        products: list[Product] = [ours]
        try:
            torch.matmul(*copies[0][:2], out=copies[0][2])
            products.append(torch.matmul)
        except RuntimeError as error:
            record.torch_error = _brief(error)

        graphs = [_capture(product, copies) for product in products]
        record.time_us, *theirs = _replay_in_turn(graphs, self.rounds)
        record.tflops = 2 * math.prod(record.sizes) / record.time_us / 1e6
        eager = [ours if record.split_k else wavetile.matmul, *products[1:]]
        record.host_us, *their_host = _host_times(eager, *copies[0][:2], self.rounds)
        if theirs:
            [record.torch_time_us], [record.torch_host_us] = theirs, their_host
            record.ratio = theirs[0] / record.time_us
            if _kernels.ARE_POSSIBLE and record.dtypes[0] == record.dtypes[2]:
                with wavetile.torch.enable():
                    [record.enabled_host_us] = _host_times([torch.matmul], *copies[0][:2], self.rounds)
        _poison(copies[-1][2])
        graphs[0][0].replay()
        record.error = fault(*copies[-1])

    def _operands(self, record: Record) -> list[Operands]:
        """Enough copies that none is in a cache when its turn comes again."""
        batch, m, n, k = record.sizes
        shapes, dtypes = [(batch, m, k), (batch, k, n), (batch, m, n)], [getattr(torch, name) for name in record.dtypes]
        spans = [_span(shape, strides) for shape, strides in zip(shapes, record.strides, strict=True)]
        size = sum(span * dtype.itemsize for span, dtype in zip(spans, dtypes, strict=True))
        count = min(max(1, math.ceil(self.rotation_bytes / size)), _MOST_COPIES)
        random = torch.Generator(self.place).manual_seed(0)
        operands = []
        for shape, strides, span, dtype in zip(shapes, record.strides, spans, dtypes, strict=True):
            values = torch.randn(count * span, device=self.place, generator=random)
            values = (values if dtype.is_floating_point else 16 * values).to(dtype)
            operands.append(values.as_strided((count, *shape), (span, *strides)))
        _poison(operands[2])
        # For a single product PyTorch should use its plain GEMM, not its batched one.
        return [(a[0], b[0], c[0]) if batch == 1 else (a, b, c) for a, b, c in zip(*operands, strict=True)]


def _brief(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__


def _span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """Elements from one copy to the next, which keep each aligned."""
    return sum(max(length - 1, 0) * stride for length, stride in zip(shape, strides, strict=True)) // 256 * 256 + 256


def _poison(c: Tensor) -> None:
    c.fill_(math.nan if c.is_floating_point() else -(2**31))


def fault(a: Tensor, b: Tensor, c: Tensor) -> str | None:
    """Looks for unwritten elements in all of C, and compares an even grid of them with a product in float64."""
    if c.isnan().any():
        return "wrong: C holds NaN"
    if c.numel() == 0:
        return None
    a, b, c = (operand if operand.dim() == 3 else operand[None] for operand in (a, b, c))
    batches, rows, cols = (
        torch.linspace(0, length - 1, min(length, most), dtype=torch.float64).round().long().to(c.device)
        for length, most in zip(c.shape, (4, _CHECKED_LINES, _CHECKED_LINES), strict=True)
    )
    sums = torch.float64 if a.dtype == torch.float64 else torch.float32
    share = (8 + math.sqrt(a.shape[-1])) * 2 * torch.finfo(sums).eps
    if a.element_size() == 1 and torch.version.cuda:
        share += 2.0**-10  # Hopper sums 8-bit floats in fewer bits than f32 has.
    for index in batches.tolist():
        left, right = a[index].to(sums)[rows].double(), b[index].to(sums)[:, cols].double()
        exact, allowed = left @ right, 0.0
        if c.is_floating_point():
            limits, slack = torch.finfo(c.dtype), share * (left.abs() @ right.abs())
            if c.element_size() == 1:
                exact = exact.clamp(limits.min, limits.max)
            allowed = limits.eps / 2 * (exact.abs() + slack).clamp(min=limits.smallest_normal) + slack
        if wrong := int(((c[index][rows][:, cols].double() - exact).abs() > allowed).sum()):
            return f"wrong: {wrong} of {exact.numel()} elements checked in matrix {index}"
    return None


def _mark() -> Any:
    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event


def _capture(product: Product, copies: list[Operands]) -> tuple[Any, int]:
    """A graph that goes through the copies a whole number of times, and the products in it."""

    def record(passes: int) -> tuple[Any, int]:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for a, b, c in copies * passes:
                product(a, b, out=c)
        return graph, passes * len(copies)

    # Timing an eager call would time Python, and give the graphs of small products too few of them.
    [estimate] = _replay_in_turn([record(1)], rounds=1)
    return record(math.ceil(min(_GRAPH_US / estimate, _MOST_PRODUCTS) / len(copies)))


def _replay_in_turn(graphs: list[tuple[Any, int]], rounds: int) -> list[float]:
    """Each graph's median microseconds a product. The order reverses each round, and nothing waits until the end."""
    sides = range(len(graphs))
    turns = [side for turn in range(_WARMUP_ROUNDS + rounds) for side in sides[:: -1 if turn % 2 else 1]]
    marks = [_mark()]
    for side in turns:
        graphs[side][0].replay()
        marks.append(_mark())
    marks[-1].synchronize()
    samples: list[list[float]] = [[] for _ in sides]
    for side, start, end in zip(turns, marks, marks[1:], strict=False):
        samples[side].append(1e3 * start.elapsed_time(end) / graphs[side][1])
    return [statistics.median(times[_WARMUP_ROUNDS:]) for times in samples]


def _host_times(products: list[Product], a: Tensor, b: Tensor, rounds: int) -> list[float]:
    """Median microseconds until an eager call returns a new tensor, in bursts too short to fill the driver's queue."""
    samples: list[list[float]] = [[] for _ in products]
    for _ in range(_WARMUP_ROUNDS + rounds):
        for product, times in zip(products, samples, strict=True):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(_EAGER_CALLS):
                product(a, b)
            times.append(1e6 * (time.perf_counter() - start) / _EAGER_CALLS)
    return [statistics.median(times[_WARMUP_ROUNDS:]) for times in samples]
