"""Runs Triton kernels that need less common instructions on the emulator, and compares them with NumPy.

pip install triton numpy
python tests/isa/triton_kernels.py target/debug/wavetile gfx942 [CASE...]
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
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
POINTERS = {
    "float16": "*fp16",
    "float32": "*fp32",
    "float64": "*fp64",
    "int32": "*i32",
    "int8": "*i8",
    "uint8": "*u8",
    "uint16": "*u16",
}
# gfx11 adds products of both signs inexactly.
SIGNED = not sys.argv[2].startswith("gfx11")
random = np.random.default_rng(0)


def runner(wavetile: str, chip: str, folder: Path) -> Run:
    """A function that launches a kernel on arrays and integers, and returns the arrays as they end.

    `size` is the rows of its matrix instructions. On gfx950, its assembly must match each pattern in `uses`.
    """

    wave = 64 if chip.startswith("gfx9") else 32

    def run(
        kernel: Any, grid: int, *args: Array | int, size: int = 0, uses: Sequence[str] = (), **constants: Any
    ) -> list[Array]:
        types = ["i32" if isinstance(arg, int) else POINTERS[arg.dtype.name] for arg in args]
        aligned = {(index,): [["tt.divisibility", 16]] for index, name in enumerate(types) if name != "i32"}
        signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
        source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
        # Fusing would reach into the exact sums of the math library, which then loses up to all its digits.
        options = {"num_warps": 4, "enable_fp_fusion": False, "matrix_instr_nonkdim": size}
        compiled = triton.compile(source, GPUTarget("hip", chip, wave), options)
        for pattern in uses if chip == "gfx950" else ():
            assert re.search(pattern, compiled.asm["amdgcn"], re.MULTILINE), f"Triton's code has no {pattern}"
        (folder / "k.hsaco").write_bytes(compiled.asm["hsaco"])
        paths = {index: folder / f"{index}.npy" for index, name in enumerate(types) if name != "i32"}
        for index, path in paths.items():
            np.save(path, args[index])
        words = [f"inout:{paths[index]}" if index in paths else f"i32:{arg}" for index, arg in enumerate(args)]
        flags = f"--check --grid {grid} --block {4 * wave} --lds {compiled.metadata.shared}".split()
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


def small_floats(name: str, *shape: int) -> tuple[Array, Array]:
    """Random rows in one of `dot_scaled`'s formats: their bits, and their values. All are quarters, up to 7.5."""
    if name in ("bf16", "fp16"):
        values = random.integers(-30 if SIGNED else 0, 31, shape) / 4
        bits = values.astype("f2").view("u2") if name == "fp16" else values.astype("f4").view("u4") >> 16
        return bits.astype("uint16"), values
    exponents, mantissas = int(name[1]), int(name[3])
    exponent, fraction = np.divmod(np.arange(2 ** (exponents + mantissas)), 2**mantissas)
    sizes = (fraction / 2**mantissas + (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) + 1 - 2 ** (exponents - 1))
    table = np.concatenate([sizes, -sizes]) if SIGNED else sizes
    codes = random.choice(np.flatnonzero((abs(table) < 8) & (table % 0.25 == 0)), shape).astype("uint8")
    return codes[:, 0::2] | codes[:, 1::2] << 4 if name == "e2m1" else codes, table[codes]


def scaled_products(run: Run) -> None:
    """Products with block scales. gfx950 has instructions for two small formats, and for widening one to 16 bits."""

    @triton.jit  # type: ignore[untyped-decorator]
    def rows(x: tl.tensor, step: tl.tensor, width: tl.constexpr) -> tl.tensor:
        return tl.load(x + (2 * tl.arange(0, 64)[:, None] + step) * width + tl.arange(0, width)[None, :])

    @triton.jit  # type: ignore[untyped-decorator]
    def kernel(
        a: tl.tensor,
        a_scales: tl.tensor,
        b: tl.tensor,
        b_scales: tl.tensor,
        c: tl.tensor,
        a_format: tl.constexpr,
        b_format: tl.constexpr,
    ) -> None:
        sums = tl.zeros((64, 64), tl.float32)
        for step in range(2):
            left, left_scales = rows(a, step, 128 if a_format == "e2m1" else 256), None
            if a_format == "bf16" or a_format == "fp16":
                left = left.to(tl.bfloat16 if a_format == "bf16" else tl.float16, bitcast=True)
            else:
                left_scales = rows(a_scales, step, 8)
            right = rows(b, step, 128 if b_format == "e2m1" else 256).T
            sums = tl.dot_scaled(left, left_scales, a_format, right, rows(b_scales, step, 8), b_format, sums)
        tl.store(c + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :], sums)

    codes = {"e4m3": 0, "e5m2": 1, "e2m1": 4}
    for a_format, b_format, size in (
        ("e2m1", "e2m1", 16),
        ("e2m1", "e2m1", 32),
        ("e4m3", "e4m3", 16),
        ("e4m3", "e4m3", 32),
        ("e4m3", "e2m1", 16),
        ("e2m1", "e5m2", 32),
        ("bf16", "e2m1", 16),
        ("bf16", "e4m3", 32),
        ("fp16", "e2m1", 32),
        ("fp16", "e4m3", 16),
    ):
        (a, a_values), (b, b_values) = small_floats(a_format, 64, 512), small_floats(b_format, 64, 512)
        # Scales this close together keep every sum exact in f32.
        scales = random.integers(126, 129, (2, 64, 16), "uint8")
        a_factors, b_factors = np.repeat(2.0 ** (scales - 127.0), 32, 2)
        if a_format in codes:
            a_values *= a_factors
            # Triton passes B as the instruction's A.
            formats = "".join(
                f" {field}:{codes[it]}" for field, it in (("cbsz", b_format), ("blgp", a_format)) if codes[it]
            )
            uses = [rf"v_mfma_scale_f32_{size}x{size}x\d+_f8f6f4 .*\]{formats}$"]
        else:
            wide, small = a_format.replace("fp", "f"), "fp4" if b_format == "e2m1" else "fp8"
            uses = [f"v_cvt_scalef32_pk_{wide}_{small}", rf"v_mfma_f32_{size}x{size}x\d+_{wide}"]
        args = a, scales[0], b, scales[1], normal(64, 64)
        ours = run(kernel, 1, *args, size=size, uses=uses, a_format=a_format, b_format=b_format)[4]
        np.testing.assert_array_equal(ours, a_values @ (b_values * b_factors).T, f"{a_format} x {b_format}, {size}")


def main(wavetile: str, chip: str, *names: str) -> int:
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        for case in layernorm, scans, atomics, math_library, products, fp8_casts, scaled_products:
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
