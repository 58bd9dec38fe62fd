"""Fail if the estimate of a headline shape has got worse than its line in headline.csv.

    python headline.py WAVETILE CHIP [--bless]
    python headline.py --kernels CHIP       # what WAVETILE_KERNELS must include

Besides the manual's headline shapes, the file has a large and a small layer in each 8-bit format.
"""

import argparse
import csv
import json
import subprocess
import sys
from pathlib import Path

RECORD = Path(__file__).with_name("headline.csv")
PROBLEM = ["name", "batch", "m", "n", "k", "b_layout", "dtype"]
# Moving code by a few bytes changes an estimate by less than this.
SLACK = 1.01


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wavetile", nargs="?")
    parser.add_argument("chip")
    parser.add_argument("--bless", action="store_true")
    parser.add_argument("--kernels", action="store_true")
    args = parser.parse_args()
    record = list(csv.DictReader(RECORD.read_text().splitlines()))
    rows = [row for row in record if row["chip"] == args.chip] or sys.exit(f"no row is for {args.chip}")
    if args.kernels:
        return print(",".join(sorted({row["kernel"] for row in rows})))

    shapes = "".join(",".join(cells) + "\n" for cells in [PROBLEM, *([row[key] for key in PROBLEM] for row in rows)])
    command = [args.wavetile, "plan", "--shapes", "-", "--arch", args.chip, "--estimate", "--json"]
    plans = json.loads(subprocess.run(command, input=shapes, stdout=subprocess.PIPE, text=True, check=True).stdout)
    worse = []
    for row, plan in zip(rows, plans, strict=True):
        if plan["estimated_us"] > SLACK * float(row["estimated_us"]):
            worse.append(f"{row['name']}: estimated at {plan['estimated_us']} us, from {row['estimated_us']}")
        row.update(kernel=plan["kernel"], estimated_us=plan["estimated_us"])
    if args.bless:
        with RECORD.open("w") as file:
            writer = csv.DictWriter(file, list(record[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(record)
    elif worse:
        sys.exit("\n".join([*worse, "If that is intended, run again with --bless"]))
    print(f"{args.chip}: {len(rows)} estimates of headline shapes")


if __name__ == "__main__":
    main()
