"""One trial of `estimate` for each seed: a problem, its simulated truth, and the errors."""

import hashlib
import inspect
import tempfile
import time
from pathlib import Path

import families
import numpy as np
from joblib import Memory

import invariant as inv

STATES = 20_000
SIZEABLE = 0.05  # of X: the errors of smaller sets are measured on too few states
# Simulating the truth takes longer than estimating, so it is kept until a family changes.
_VERSION = hashlib.sha256(inspect.getsource(families).encode()).hexdigest()[:12]
remember = Memory(Path(tempfile.gettempdir(), f"invariant-sweep-{_VERSION}"), verbose=0).cache


def plant_of(seed):
    family = families.FAMILIES[seed % len(families.FAMILIES)]
    return family.__name__, family(np.random.default_rng(seed))


@remember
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
