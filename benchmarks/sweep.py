"""`estimate` on seeded random problems with simulated truth. The worst cases come first.

    python benchmarks/sweep.py [KIND] [--report] [--seeds 3,17] [--jobs 2]

Tune on the default seeds, and take figures for the docs from those of `--report`. Errors are in
percent of the true set's volume. Times are in units of one PIQP solve, and count with one job only.
Standard error shows each problem as it ends.
"""

import argparse
import sys
import traceback

import numpy as np
from joblib import Parallel, delayed
from peers import yardstick
from trials import SIZEABLE, autonomous, controlled, logs, sparse, stated, suggestions

REPORTING = 10_000  # the first seed of the problems that nothing is tuned on
KINDS = {
    "autonomous": (autonomous, 154),
    "controlled": (controlled, 50),
    "stated": (stated, 40),
    "logs": (logs, 60),
    "sparse": (sparse, 48),
    "suggestions": (suggestions, 20),
}


def attempt(kind, seed):
    try:
        return seed, KINDS[kind][0](seed)
    except Exception:
        problem = "raised " + traceback.format_exc(limit=-2)
        return seed, {"problem": problem, "share": 1, "unsafe": 0, "missed": 100, "seconds": 0}


def show(seed, row, unit, file=None):
    figures = "  ".join(
        f"{name} {value:6.2f}" for name, value in row.items() if name not in ("problem", "seconds")
    )
    print(f"{seed:5}  {figures}  time {row['seconds'] / unit:5.2f}  {row['problem']}", file=file)


def summarise(rows, unit):
    sizeable = [row for row in rows if row["share"] >= SIZEABLE]
    print(
        f"\n{len(rows)} problems, of which {len(sizeable)} have a set of a twentieth of X or more."
    )
    print(f"Of those, inner is not empty on {np.mean([r['missed'] < 100 for r in sizeable]):.1%}.")
    for name in [name for name in max(rows, key=len) if name not in ("problem", "share")]:
        values = np.array(
            [row.get(name, np.nan) for row in (sizeable if name == "missed" else rows)]
        )
        name, values = ("time", values / unit) if name == "seconds" else (name, values)
        middle, high, most = np.nanquantile(values, [0.5, 0.9, 1])
        print(f"{name:14} median {middle:7.3f}   90% {high:7.3f}   most {most:7.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", nargs="?", choices=KINDS, default="autonomous")
    parser.add_argument("--report", action="store_true", help="use the reporting seeds")
    parser.add_argument("--seeds", type=lambda text: [int(seed) for seed in text.split(",")])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--unit", type=float, help="the seconds in a unit; by default measured")
    given = parser.parse_args()
    first, unit = REPORTING * given.report, given.unit or yardstick()
    seeds = given.seeds or range(first, first + KINDS[given.kind][1])
    jobs = (delayed(attempt)(given.kind, seed) for seed in seeds)
    rows = {}
    for seed, row in Parallel(given.jobs, batch_size=1, return_as="generator")(jobs):
        rows[seed] = row
        show(seed, row, unit, sys.stderr)
    for seed in sorted(rows, key=lambda seed: (-rows[seed]["unsafe"], -rows[seed]["missed"])):
        show(seed, rows[seed], unit)
    summarise(list(rows.values()), unit)
