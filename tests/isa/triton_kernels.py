"""Runs Triton kernels that need less common instructions on the emulator, and compares them with NumPy.

pip install triton numpy
python tests/isa/triton_kernels.py target/debug/wavetile gfx942 [CASE...]
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import triton
import triton.language as tl
from numpy.typing import NDArray
from triton.backends.compiler import GPUTarget
from triton.language.extra import libdevice

Array: TypeAlias = NDArray[Any]
Run = Callable[..., list[Array]]
POINTERS = {"float16": "*fp16", "float32": "*fp32", "float64": "*fp64", "int32": "*i32", "int8": "*i8", "uint8": "*u8"}
random = np.random.default_rng(0)


def runner(wavetile: str, chip: str, folder: Path) -> Run:
    """A function that launches a kernel on arrays and integers, and returns the arrays as they end."""

    def run(kernel: Any, grid: int, *args: Array | int) -> list[Array]:
        types = ["i32" if isinstance(arg, int) else POINTERS[arg.dtype.name] for arg in args]
        aligned = {(index,): [["tt.divisibility", 16]] for index, name in enumerate(types) if name != "i32"}
        source = triton.compiler.ASTSource(kernel, dict(zip(kernel.arg_names, types, strict=True)), {}, aligned)
        # Fusing would reach into the exact sums of the math library, which then loses up to all its digits.
        compiled = triton.compile(source, GPUTarget("hip", chip, 64), {"num_warps": 4, "enable_fp_fusion": False})
        (folder / "k.hsaco").write_bytes(compiled.asm["hsaco"])
        paths = {index: folder / f"{index}.npy" for index, name in enumerate(types) if name != "i32"}
        for index, path in paths.items():
            np.save(path, args[index])
        words = [f"inout:{paths[index]}" if index in paths else f"i32:{arg}" for index, arg in enumerate(args)]
        flags = f"--check --grid {grid} --block 256 --lds {compiled.metadata.shared}".split()
        subprocess.run(
            [wavetile, "run", folder / "k.hsaco", kernel.__name__, *flags, *words, "null", "null"], check=True
        )
        return [np.load(path) for path in paths.values()]

    return run


def normal(*shape: int, dtype: str = "float32") -> Array:
    return np.asarray(random.standard_normal(shape), dtype)


def layernorm(run: Run) -> None:
    @triton.jit  # type: ignore[untyped-decorator]
    def kernel(x: tl.tensor, y: tl.tensor, n: tl.tensor) -> None:
        at = tl.arange(0, 512)
        row = tl.load(x + tl.program_id(0) * n + at, at < n, 0).to(tl.float32)
        centred = tl.where(at < n, row - tl.sum(row) / n, 0)
        scaled = centred * tl.rsqrt(tl.sum(centred * centred) / n + 1e-5)
        tl.store(y + tl.program_id(0) * n + at, scaled.to(tl.bfloat16).to(tl.float16), at < n)

    x = normal(2, 500, dtype="float16")
    wide = x.astype(float)
    expected = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(run(kernel, 2, x, 0 * x, 500)[1], expected, rtol=2**-8, atol=1e-6)


def scans(run: Run) -> None:
    @triton.jit  # type: ignore[untyped-decorator]
    def kernel(x: tl.tensor, y: tl.tensor) -> None:
        at = tl.arange(0, 512)
        row = tl.load(x + at)
        tl.store(y + at, tl.cumsum(row, 0))
        tl.store(y + 512 + at, tl.sort(row))
        tl.store(y + 1024 + at, tl.histogram(row, 512) + tl.argmax(row, 0))

    x = random.integers(0, 512, 512, "int32")
    expected = [x.cumsum(), np.sort(x), np.bincount(x, minlength=512) + x.argmax()]
    np.testing.assert_array_equal(run(kernel, 1, x, np.zeros((3, 512), "int32"))[1], expected)


def atomics(run: Run) -> None:
    @triton.jit  # type: ignore[untyped-decorator]
    def kernel(x: tl.tensor, sums: tl.tensor, halves: tl.tensor, most: tl.tensor, lock: tl.tensor) -> None:
        at = tl.arange(0, 512)
        row = tl.load(x + tl.program_id(0) * 512 + at)
        tl.atomic_add(sums + at % 7, row)
        tl.atomic_add(halves + at, row.to(tl.float16))
        tl.atomic_max(most + at, row)
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(lock + 1, tl.load(lock + 1) + 1)
        tl.debug_barrier()
        tl.atomic_xchg(lock, 0)

    x = random.integers(-9, 9, (5, 512)).astype("float32")
    starts: list[Array] = [np.zeros(7, "f4"), np.zeros(512, "f2"), np.full(512, -99, "f4"), np.zeros(2, "i4")]
    expected = np.bincount(np.arange(512) % 7, x.sum(0)), x.sum(0), x.max(0), [0, 5]
    for ours, theirs in zip(run(kernel, 5, x, *starts)[1:], expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def math_library(run: Run) -> None:
    @triton.jit  # type: ignore[untyped-decorator]
    def kernel(x: tl.tensor, y: tl.tensor) -> None:
        at = tl.arange(0, 256)
        a = tl.load(x + at)
        tl.store(y + at, tl.sin(a))
        tl.store(y + 256 + at, libdevice.tan(a))
        tl.store(y + 512 + at, libdevice.tanh(a))
        tl.store(y + 768 + at, libdevice.log1p(tl.abs(a)))
        tl.store(y + 1024 + at, libdevice.pow(tl.abs(a), tl.full([256], 0.75, a.dtype)))
        tl.store(y + 1280 + at, libdevice.atan(a))
        tl.store(y + 1536 + at, libdevice.expm1(-tl.abs(a)))
        tl.store(y + 1792 + at, libdevice.fmod(a, tl.full([256], 3, a.dtype)))

    for dtype, reach in ("float32", 100), ("float64", 1000):
        x = np.ldexp(
            normal(256, dtype=dtype), random.integers(-8, np.where(np.arange(256) % 2, 8, reach), dtype="int32")
        )
        a, size = x.astype(np.longdouble), abs(x.astype(np.longdouble))
        exact = [
            np.sin(a),
            np.tan(a),
            np.tanh(a),
            np.log1p(size),
            size**0.75,
            np.arctan(a),
            np.expm1(-size),
            np.fmod(a, 3),
        ]
        np.testing.assert_array_max_ulp(run(kernel, 1, x, np.zeros((8, 256), dtype))[1], np.array(exact, dtype), 2)


def products(run: Run) -> None:
    @triton.jit  # type: ignore[untyped-decorator]
    def kernel(a: tl.tensor, b: tl.tensor, c: tl.tensor) -> None:
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at), out_dtype=c.dtype.element_ty))

    for dtype, wide in ("int8", "int32"), ("float32", "float32"), ("float64", "float64"):
        a, b = random.integers(-99, 99, (2, 64, 64)).astype(dtype)
        np.testing.assert_array_equal(run(kernel, 1, a, b, np.zeros((64, 64), wide))[2], a.astype(float) @ b)


def fp8_casts(run: Run) -> None:
    @triton.jit  # type: ignore[untyped-decorator]
    def kernel(x: tl.tensor, y: tl.tensor) -> None:
        at = tl.arange(0, 1024)
        tl.store(y + at, tl.load(x + at).to(tl.float8e5).to(tl.float32))
        tl.store(y + 1024 + at, tl.load(x + at).to(tl.float16, fp_downcast_rounding="rtz").to(tl.float32))

    x = np.ldexp(1 + random.random(1024, "float32"), random.integers(-14, 14, 1024, "int32"))
    fraction, exponent = np.frexp(x)
    expected = [np.ldexp(np.round(fraction * 8), exponent - 3), np.ldexp(np.trunc(fraction * 2048), exponent - 11)]
    np.testing.assert_array_equal(run(kernel, 1, x, np.zeros((2, 1024), "float32"))[1], expected)


def scaled_product(run: Run) -> None:
    """fp8 by fp4 with block scales, which gfx950 has an instruction for and the other chips convert."""

    @triton.jit  # type: ignore[untyped-decorator]
    def kernel(a: tl.tensor, a_scales: tl.tensor, b: tl.tensor, b_scales: tl.tensor, c: tl.tensor) -> None:
        rows = tl.arange(0, 64)[:, None]
        left, right = (
            tl.load(a + rows * 128 + tl.arange(0, 128)[None, :]),
            tl.load(b + rows * 64 + tl.arange(0, 64)[None, :]),
        )
        blocks = rows * 4 + tl.arange(0, 4)[None, :]
        product = tl.dot_scaled(left, tl.load(a_scales + blocks), "e5m2", right, tl.load(b_scales + blocks), "e2m1")
        tl.store(c + rows * 64 + tl.arange(0, 64)[None, :], product)

    a, codes = random.integers(-7, 8, (64, 128)).astype("float16"), random.integers(0, 16, (128, 64), "uint8")
    scales = random.integers(126, 129, (2, 64, 4), "uint8")
    factors = np.repeat(2.0 ** (scales - 127.0), 32, 2)
    b = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes & 7] * np.where(codes & 8, -1, 1)
    args = (a.view("uint16") >> 8).astype("uint8"), scales[0], codes[0::2] | codes[1::2] << 4, scales[1], normal(64, 64)
    np.testing.assert_array_equal(run(kernel, 1, *args)[4], (a * factors[0]) @ (b * factors[1].T))


def main(wavetile: str, chip: str, *names: str) -> int:
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        for case in layernorm, scans, atomics, math_library, products, fp8_casts, scaled_product:
            if names and case.__name__ not in names:
                continue
            try:
                case(runner(wavetile, chip, Path(folder)))
                print(f"{chip} {case.__name__}: agrees")
            except (AssertionError, subprocess.CalledProcessError) as error:
                failures += 1
                print(f"{chip} {case.__name__}: FAILED\n{error}")
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
