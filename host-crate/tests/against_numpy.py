"""Checks `wavetile matmul` against NumPy, on files that NumPy and the safetensors package wrote.

Usage: against_numpy.py PATH_OF_WAVETILE
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

# The input type, the output type, and the --dtype that a .npy file of it needs.
TYPES: list[tuple[Any, Any, str | None]] = [
    (np.float16, np.float16, None),
    (np.float32, np.float32, None),
    (np.int8, np.int32, None),
    (ml_dtypes.bfloat16, ml_dtypes.bfloat16, "bf16"),
    (ml_dtypes.float8_e4m3fn, np.float16, "e4m3"),
    (ml_dtypes.float8_e5m2, np.float16, "e5m2"),
    (ml_dtypes.float8_e4m3fnuz, np.float16, "e4m3fnuz"),
]
CASES = 140
random = np.random.default_rng(0)


def shapes() -> list[tuple[int, ...]]:
    m, n, k = (int(random.choice([0, 1, 3, 8, 17, 40], p=[0.04, 0.16, 0.2, 0.2, 0.2, 0.2])) for _ in range(3))
    batch = random.integers(1, 4, random.integers(0, 4))

    def one(matrix: tuple[int, int]) -> tuple[int, ...]:
        leading = [int(length) if random.random() < 0.7 else 1 for length in batch[random.integers(0, 2) :]]
        return (k,) if random.random() < 0.1 else (*leading, *matrix)

    return [one((m, k)), one((k, n))]


def save(folder: Path, name: str, array: NDArray[Any], native: bool) -> str:
    if random.random() < 0.3 and array.dtype != ml_dtypes.float8_e4m3fnuz:
        save_file({"other": np.ones(3), name: array}, folder / f"{name}.safetensors")
        return f"{name}.safetensors:{name}"
    if native and random.random() < 0.3:
        array = array.astype(array.dtype.newbyteorder(">"))
    with (folder / f"{name}.npy").open("wb") as file:
        ordered = np.asfortranarray(array) if random.random() < 0.5 else array
        np.lib.format.write_array(file, ordered, version=(int(random.integers(1, 4)), 0))
    return f"{name}.npy"


def check(program: Path, folder: Path, case: int) -> None:
    dtype, output, flag = TYPES[case % len(TYPES)]
    a, b = (random.integers(-7, 8, shape).astype(dtype) for shape in shapes())
    result = "c.safetensors" if random.random() < 0.3 else "c.npy"
    command = [save(folder, "a", a, not flag), save(folder, "b", b, not flag), "-o", result]
    command += ["--dtype", flag] if flag else []
    ran = subprocess.run([program, "matmul", *command], cwd=folder, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, (case, a.shape, b.shape, command, ran.stderr)
    c = np.load(folder / result) if result == "c.npy" else load_file(folder / result)["c"]
    expected = np.asarray(a.astype(np.float64) @ b.astype(np.float64)).astype(output)
    if result == "c.npy" and output is ml_dtypes.bfloat16:
        expected = expected.astype(np.float32)
    np.testing.assert_array_equal(c, expected, f"case {case}: {a.shape} by {b.shape}, {command}", strict=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(CASES):
            check(Path(sys.argv[1]).resolve(), Path(scratch), number)
    print(f"matmul equals NumPy on {CASES} seeded cases")
