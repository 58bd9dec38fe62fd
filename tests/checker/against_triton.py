"""Runs kernels that Triton compiled through `wavetile run --check`: they must be right, and have no findings.

Usage: against_triton.py PATH_OF_WAVETILE [SHARED_FOLDER]

With the folder, its tuned GEMM is run too, and `wavetile inspect` is compared with its tools/hot-loop.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import triton
import triton.language as tl
from numpy.typing import NDArray
from triton.backends.compiler import GPUTarget

WAVETILE = Path(sys.argv[1]).resolve()
CHIPS = ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]
TYPES = {"float16": "fp16", "float32": "fp32", "int32": "i32"}
random = np.random.default_rng(0)


def softmax(x: tl.tensor, y: tl.tensor, n: int) -> None:
    """Lanes past the row's end hold undefined values until `where` drops them."""
    cols = tl.arange(0, 1024)
    at = tl.program_id(0) * n + cols
    row = tl.where(cols < n, tl.load(x + at, mask=cols < n), -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(y + at, powers / tl.sum(powers), mask=cols < n)


def count_and_scan(x: tl.tensor, counts: tl.tensor, sums: tl.tensor) -> None:
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    values = tl.load(x + at)
    tl.atomic_add(counts + tl.arange(0, 16), tl.histogram(values, 16))
    tl.store(sums + at, tl.cumsum(values))


def attention(q: tl.tensor, k: tl.tensor, v: tl.tensor, out: tl.tensor, n: int) -> None:
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    queries = tl.load(q + tl.program_id(0) * 4096 + tile)
    acc, total = tl.zeros((64, 64), tl.float32), tl.zeros((64,), tl.float32)
    for block in range(n // 64):
        weights = tl.exp(tl.dot(queries, tl.trans(tl.load(k + block * 4096 + tile))) / 8)
        total += tl.sum(weights, 1)
        acc = tl.dot(weights.to(tl.float16), tl.load(v + block * 4096 + tile), acc)
    tl.store(out + tl.program_id(0) * 4096 + tile, acc / total[:, None])


def run(code: Path, name: str, shape: str, args: list[Any]) -> list[NDArray[Any]]:
    """An argument is an array, an int, or the size of an output. Gives the buffers as the kernel left them."""
    words: list[str] = []
    files: list[Path] = []
    for arg in args:
        if isinstance(arg, int):
            words.append(f"i32:{arg}")
            continue
        files.append(code.with_name(f"{len(files)}.npy"))
        if isinstance(arg, str):
            words.append(f"out:{files[-1]}:{arg}")
        else:
            np.save(files[-1], arg)
            words.append(f"inout:{files[-1]}")
    command = [str(WAVETILE), "run", str(code), name, *shape.split(), "--check", "--device", "emu"]
    subprocess.run([*command, *words, "null", "null"], check=True)
    return [np.load(file) for file in files]


def wave_size(chip: str) -> int:
    return 64 if chip.startswith("gfx9") else 32


def run_own(folder: Path, chip: str, function: Callable[..., None], grid: int, args: list[Any]) -> list[NDArray[Any]]:
    def type_of(arg: Any) -> str:
        if isinstance(arg, int):
            return "i32"
        return "*" + (arg.rsplit("x", 1)[1].replace("f", "fp") if isinstance(arg, str) else TYPES[arg.dtype.name])

    kernel = triton.jit(function)
    aligned = {(i,): [["tt.divisibility", 16]] for i, arg in enumerate(args) if not isinstance(arg, int)}
    source = triton.compiler.ASTSource(
        kernel, dict(zip(kernel.arg_names, map(type_of, args), strict=True)), {}, aligned
    )
    compiled = triton.compile(source, GPUTarget("hip", chip, wave_size(chip)), {"num_warps": 4})
    code = folder / "own.hsaco"
    code.write_bytes(compiled.asm["hsaco"])
    shape = f"--grid {grid} --block {4 * wave_size(chip)} --lds {compiled.metadata.shared}"
    return run(code, function.__name__, shape, args)


def normalised(scores: NDArray[Any]) -> NDArray[Any]:
    powers = np.exp(scores.astype(np.float64))
    return np.asarray(powers / powers.sum(1, keepdims=True))


def check_own_kernels(folder: Path, chip: str) -> None:
    x = random.standard_normal((3, 777), np.float32)
    np.testing.assert_allclose(run_own(folder, chip, softmax, 3, [x, "3x777xf32", 777])[1], normalised(x), rtol=1e-5)

    values = random.integers(0, 16, (5, 512), np.int32)
    _, counts, sums = run_own(folder, chip, count_and_scan, 5, [values, np.zeros(16, np.int32), "5x512xi32"])
    np.testing.assert_array_equal(counts, np.bincount(values.ravel()))
    np.testing.assert_array_equal(sums, values.cumsum(1))

    q, k, v = random.standard_normal((3, 256, 64)).astype(np.float16)
    out = run_own(folder, chip, attention, 4, [q, k, v, "256x64xf32", 256])[3]
    np.testing.assert_allclose(out, normalised(q.astype(np.float64) @ k.T / 8) @ v, atol=1e-3)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def check_tuned_gemm(folder: Path, chip: str, shared: Path) -> None:
    code = folder / "gemm.hsaco"
    is_rdna = wave_size(chip) == 32
    side, depth, waves = (128, 32, 4) if is_rdna else (256, 64, 8)
    said = output_of(sys.executable, shared / "peers/triton_gemm.py", chip, *map(str, (side, side, depth, waves)), code)
    lds = said.split(": ")[1].split()[0]
    # gfx11 adds terms of both signs inexactly.
    a, b = random.integers(0 if chip.startswith("gfx11") else -3, 4, (2, 2, 512, 320)).astype(np.float16)
    shape = f"--grid {(512 // side) ** 2},2 --block {waves * wave_size(chip)} --lds {lds}"
    c = run(code, "gemm", shape, [a, b, "2x512x512xf16", 512, 512, 320])[2]
    np.testing.assert_array_equal(c, (a.astype(np.float32) @ b.astype(np.float32).mT).astype(np.float16))

    if is_rdna:
        return
    if shutil.which("llvm-objdump-22") is None:
        print("the comparison with hot-loop: skipped (needs llvm-22)")
        return
    theirs = json.loads(output_of(sys.executable, shared / "tools/hot-loop", code))
    ours = json.loads(output_of(WAVETILE, "inspect", code, "--brief", "--json"))["kernels"][0]
    np.testing.assert_equal({key: ours[key] for key in theirs}, theirs)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for chip in CHIPS:
            check_own_kernels(Path(folder), chip)
            if len(sys.argv) > 2:
                check_tuned_gemm(Path(folder), chip, Path(sys.argv[2]))


if __name__ == "__main__":
    main()
