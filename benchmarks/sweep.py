"""`estimate` on seeded random problems with simulated truth. The worst cases come first.

    python benchmarks/sweep.py [KIND] [--report] [--seeds 3,17] [--jobs 2]

Tune on the default seeds, and take figures for the docs from those of `--report`. Errors are in
percent of the true set's volume. Times are in units of one PIQP solve, and count with one job only.
"""

import argparse
import hashlib
import inspect
import tempfile
import time
import traceback
from pathlib import Path

import families
import numpy as np
from joblib import Memory, Parallel, delayed
from peers import yardstick

import invariant as inv

REPORTING = 10_000  # the first seed of the problems that nothing is tuned on
STATES = 20_000
SIZEABLE = 0.05  # of X: the errors of smaller sets are measured on too few states
# Simulating the truth takes longer than estimating, so it is kept until a family changes.
_VERSION = hashlib.sha256(inspect.getsource(families).encode()).hexdigest()[:12]
remember = Memory(Path(tempfile.gettempdir(), f"invariant-sweep-{_VERSION}"), verbose=0).cache


def plant_of(seed):
    family = families.FAMILIES[seed % len(families.FAMILIES)]
    return family.__name__, family(np.random.default_rng(seed))


@remember
@np.errstate(all="ignore")
def truth_of(seed):
    plant = plant_of(seed)[1]
    x = np.random.default_rng([seed, 1]).uniform(
        plant.lower, plant.upper, (STATES, len(plant.lower))
    )
    rows, y = np.arange(len(x)), np.asfortranarray(x)
    for _ in range(plant.horizon):
        if len(rows) and not (inside := plant.allowed(y := plant.step(y))).all():
            rows, y = rows[inside], y[inside]
    return x, np.isin(np.arange(len(x)), rows)


def source_of(seed):
    """The map or pairs, their description, and the settings that go with them."""
    (family, plant), rng = plant_of(seed), np.random.default_rng([seed, 2])
    n = len(plant.lower)
    kinds = {"false_rest": ["few noisy", "noisy", "map"], "hidden_switch": ["few", "few", "many"]}
    kind = rng.choice(
        kinds.get(family, ["map", "map", "many", "many", "few", "noisy", "few noisy"])
    )
    if kind == "map":
        return plant.step, "map", {}
    pairs = int(rng.uniform(60, 330) * n) if "few" in kind else rng.choice([5000, 30_000])
    x = rng.uniform(plant.lower, plant.upper, (pairs, n))
    x_next = plant.step(x)
    if "noisy" not in kind:
        return inv.Transitions(x, x_next), f"{pairs:,} pairs", {}
    # Noise is a share of a typical move, or a short time step would leave nothing to learn.
    noise = np.std(x_next - x, axis=0) * 10 ** rng.uniform(-2.5, -1.3)
    data = inv.Transitions(x, x_next + noise * rng.normal(size=x.shape))
    return data, f"{pairs:,} noisy pairs", {"noise": "sensor"}


def percent(wrong, truth):
    return 100 * wrong.sum() / max(truth.sum(), SIZEABLE * len(truth))


def autonomous(seed):
    (family, plant), (source, told, settings) = plant_of(seed), source_of(seed)
    (x, truth), start = truth_of(seed), time.perf_counter()
    result = inv.estimate(source, inv.Box(plant.lower, plant.upper), **settings)
    str(result)
    seconds = time.perf_counter() - start
    inner, outer = result.inner.contains(x), result.outer.contains(x)
    return {
        "problem": f"{family} {plant.label}, {x.shape[1]} states, {told}",
        "share": truth.mean(),
        "unsafe": percent(inner & ~truth, truth),
        "missed": percent(truth & ~inner, truth),
        "outer excess": percent(outer & ~truth, truth),
        "outer missed": percent(truth & ~outer, truth),
        "guess": percent(result.contains(x[:5000]) != truth[:5000], truth[:5000]),
        "seconds": seconds,
    }


KINDS = {"autonomous": (autonomous, 154)}


def attempt(kind, seed):
    try:
        return seed, KINDS[kind][0](seed)
    except Exception:
        problem = "raised " + traceback.format_exc(limit=-2)
        return seed, {"problem": problem, "share": 1, "unsafe": 0, "missed": 100, "seconds": 0}


def show(seed, row, unit):
    figures = "  ".join(
        f"{name} {value:6.2f}" for name, value in row.items() if name not in ("problem", "seconds")
    )
    print(f"{seed:5}  {figures}  time {row['seconds'] / unit:5.2f}  {row['problem']}", flush=True)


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
    rows = dict(Parallel(given.jobs, batch_size=1, verbose=5)(jobs))
    for seed in sorted(rows, key=lambda seed: (-rows[seed]["unsafe"], -rows[seed]["missed"])):
        show(seed, rows[seed], unit)
    summarise(list(rows.values()), unit)
