"""Set our estimates beside AMD's best measured times, and beside the estimates of Triton's GEMM.

    python against_best.py WAVETILE BEST.csv [--triton triton_gemm.py]

BEST.csv has the columns chip, cus, dtype, batch, m, n, k and us. WAVETILE must have the kernels of its chips. The Triton
script takes a chip, a tile, a count of waves and an output file, and prints the kernel's dynamic LDS. Its kernel takes
only whole tiles of 16-bit floats and has no split, so each row gets its best tile, with M and N rounded up for free.
"""

import argparse
import csv
import functools
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean

Row = dict[str, str]
FORMATS = ["bf16", "int8_channel", "fp8_channel", "fp8_block", "mxfp4"]
# M, N, K and waves.
TILES = [(256, 256, 64, 8), (256, 128, 64, 8), (128, 128, 64, 4), (64, 64, 128, 4), (32, 32, 256, 4), (16, 32, 256, 2)]
TILES_TRIED = 3


def ask(*command: str | Path, text: str = "") -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def ours(wavetile: Path, rows: list[Row]) -> list[dict[str, float]]:
    keys = ["batch", "m", "n", "k", "dtype"]
    shapes = "".join(",".join(cells) + "\n" for cells in [keys, *([row[key] for key in keys] for row in rows)])
    flags = ["--arch", rows[0]["chip"], "--cus", rows[0]["cus"], "--estimate", "--json"]
    plans = json.loads(ask(wavetile, "plan", "--shapes", "-", *flags, text=shapes))
    return [{"us": plan["estimated_us"], "launches": len(plan["estimates"])} for plan in plans]


def triton(wavetile: Path, kernels: dict[tuple[int, ...], tuple[Path, str]], row: Row) -> float | None:
    """Its least estimate, or None if its 32-bit offsets or its whole steps cannot take the row."""
    batch, m, n, k, cus = (int(row[key]) for key in ["batch", "m", "n", "k", "cus"])

    def count(tile: tuple[int, ...]) -> tuple[int, int]:
        return -(-m // tile[0]), -(-n // tile[1])

    def bytes_of_a_cu(tile: tuple[int, ...]) -> int:
        down, across = count(tile)
        return -(-batch * down * across // cus) * (tile[0] + tile[1])

    times = []
    for tile in sorted((tile for tile in kernels if k % tile[2] == 0), key=bytes_of_a_cu)[:TILES_TRIED]:
        (down, across), (code, lds) = count(tile), kernels[tile]
        rows, cols = down * tile[0], across * tile[1]
        sizes = [2 * batch * size for size in [rows * k, cols * k, rows * cols]]
        if max(sizes) < 2**31:
            flags = [
                "--grid",
                f"{down * across},{batch}",
                "--block",
                str(64 * tile[3]),
                "--lds",
                lds,
                "--cus",
                str(cus),
            ]
            values = [
                *(f"zeros:{size}" for size in sizes),
                *(f"i32:{size}" for size in [rows, cols, k]),
                "u64:0",
                "u64:0",
            ]
            times.append(
                json.loads(ask(wavetile, "run", code, "gemm", *flags, "--estimate", "--json", *values))["estimated_us"]
            )
    return min(times, default=None)


def compiled(script: Path, chip: str, folder: Path) -> dict[tuple[int, ...], tuple[Path, str]]:
    kernels: dict[tuple[int, ...], tuple[Path, str]] = {}
    for tile in TILES:
        code = folder / f"{chip}-{len(kernels)}.hsaco"
        lds = re.findall(r"(\d+) bytes of dynamic LDS", ask(sys.executable, script, chip, *map(str, tile), code))
        kernels[tile] = code, lds[0]
    return kernels


def summary(ratios: list[float]) -> str:
    return f"{geometric_mean(ratios):.2f} on {len(ratios)} rows, {sum(ratio < 0.8 for ratio in ratios)} under 0.8"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wavetile", type=Path)
    parser.add_argument("best", type=Path)
    parser.add_argument("--triton", type=Path)
    args = parser.parse_args()
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in csv.DictReader(args.best.read_text().splitlines()):
        if row["dtype"] in FORMATS:
            groups.setdefault((row["chip"], row["dtype"]), []).append(row)
    with ThreadPoolExecutor() as pool, tempfile.TemporaryDirectory() as folder:
        estimates = pool.map(functools.partial(ours, args.wavetile), groups.values())
        for ((chip, dtype), rows), plans in zip(groups.items(), estimates, strict=True):
            ratios = [float(row["us"]) / plan["us"] for row, plan in zip(rows, plans, strict=True)]
            twice = sum(plan["launches"] > 1 for plan in plans)
            print(f"{chip} {dtype}: AMD's time over our estimate is {summary(ratios)}; {twice} take several launches")
            if args.triton and dtype == "bf16":
                kernels = compiled(args.triton, chip, Path(folder))
                times = pool.map(functools.partial(triton, args.wavetile, kernels), rows)
                ratios = [time / plan["us"] for time, plan in zip(times, plans, strict=True) if time]
                print(f"{chip} {dtype}: Triton's estimate over ours is {summary(ratios)}")


if __name__ == "__main__":
    main()
