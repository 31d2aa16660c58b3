"""One trial of `estimate` for each seed: a problem, its simulated truth, and the errors."""

import hashlib
import inspect
import tempfile
import time
from pathlib import Path

import families
import loops
import numpy as np
import rigs
import statements
from common import survives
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


def stays(plant, x):
    return survives(plant.step, plant.allowed, x, plant.horizon)


@remember
def truth_of(seed):
    plant = plant_of(seed)[1]
    x = np.random.default_rng([seed, 1]).uniform(
        plant.lower, plant.upper, (STATES, len(plant.lower))
    )
    return x, stays(plant, x)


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


def timed_estimate(source, X, **settings):
    """The result, and the seconds for all three answers and the summary."""
    start = time.perf_counter()
    str(result := inv.estimate(source, X, **settings))
    return result, time.perf_counter() - start


def autonomous(seed):
    (family, plant), (source, told, settings) = plant_of(seed), source_of(seed)
    x, truth = truth_of(seed)
    result, seconds = timed_estimate(source, inv.Box(plant.lower, plant.upper), **settings)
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


def stated(seed):
    rng, kind = np.random.default_rng(seed), statements.KINDS[seed % len(statements.KINDS)]
    problem = kind(rng)
    source, x = problem.source, problem.seen.sample(5000, rng)
    if from_data := kind is not statements.coarse_flow and rng.random() < 0.4:
        source = inv.sample(source, problem.seen, 5000, seed=seed)
    result, seconds = timed_estimate(source, problem.X, **problem.settings)
    truth, inner = np.isin(np.arange(len(x)), problem.truth(x)), result.inner.contains(x)
    return {
        "problem": f"{kind.__name__}, {x.shape[1]} states, {'pairs' if from_data else 'map'}",
        "share": truth.mean(),
        "unsafe": percent(inner & ~truth, truth),
        "missed": percent(truth & ~inner, truth),
        "outer missed": percent(truth & ~result.outer.contains(x), truth),
        "guess": percent(result.contains(x) != truth, truth),
        "seconds": seconds,
    }


def edge_seeking_wishes(result, step, x, rng):
    """Of the filtered runs from these states, the percentage that leave X.

    The wishes are extreme inputs that are held, or that lead furthest out in the next few steps.
    """
    X, U, W, left = result.domain, result.inputs, result.disturbances, np.zeros(len(x), bool)

    def extreme(domain):
        return domain.project(
            domain.origin + 9 * domain.scale * rng.normal(size=(len(x), domain.dim))
        )

    def ahead(u):
        return X.unit.margin(X.to_unit(step(step(step(x, u, *w), u, *w), u, *w)))

    for k in range(150):
        if k % 30 == 0:
            wanted, w = extreme(U), [W.project(W.sample(len(x), rng) + np.r_[9, 0])] if W else []
        other = extreme(U)
        worse = (ahead(other) > ahead(wanted)) & (np.arange(len(x)) % 2 == 0)
        wanted = np.where(worse[:, None], other, wanted)
        x = X.wrap(step(x, result.safe_input(x, wanted), *w))
        left |= ~X.contains(x)
    return 100 * left.mean()


def controlled(seed):
    """No truth is known. `missed` is what inner lacks of outer, which encloses the true set."""
    rng = np.random.default_rng(seed)
    vehicle = rigs.VEHICLES[seed % len(rigs.VEHICLES)](rng)
    source, X, settings = vehicle.step, vehicle.X, vehicle.settings
    if from_data := "disturbances" not in settings and rng.random() < 0.4:
        source = inv.sample(source, X, 10_000, inputs=settings["inputs"], seed=seed)
    result, seconds = timed_estimate(source, X, **settings)
    x = X.sample(5000, rng)
    inner, outer = result.inner.contains(x), result.outer.contains(x)
    return {
        "problem": f"{vehicle.label}, {X.dim} states, {'pairs' if from_data else 'map'}",
        "share": outer.mean(),
        "unsafe": edge_seeking_wishes(result, vehicle.step, x[inner][:20], rng)
        if inner.any()
        else 0,
        "missed": percent(outer & ~inner, outer),
        "seconds": seconds,
    }


def rig_of(seed, flaws=rigs.FLAWS, masses=(1, 1, 1, 2)):
    rng = np.random.default_rng(seed)
    flaw, steered = flaws[seed % len(flaws)]
    return rigs.Rig(rng, flaw, steered, 1 if steered else rng.choice(masses)), rng


def logs(seed):
    """`unsafe` is the percentage of the real rig's runs from inner that leave X in 15 seconds."""
    rig, rng = rig_of(seed)
    starts = 1.1 * rig.X.sample(int(rng.uniform(25, 50)) * rig.masses**2, rng)
    settings = {"inputs": inv.Box([-0.4], [0.4])} if rig.steered else {}
    result, seconds = timed_estimate(rig.transitions(*rig.record(starts, rng)), rig.X, **settings)
    x, trials = (
        rig.X.sample(3000, rng),
        1 if rig.flaw in ("sensor noise", "cut off", "positions only") else 8,
    )
    y, left = rig.start(np.tile(x, (trials, 1)), rng), np.zeros(trials * len(x), bool)
    for _ in range(round(15 / rig.dt)):
        u = result.policy(rig.read(y, rng)) if rig.steered else np.zeros((len(y), 1))
        left |= ~rig.X.contains((y := rig.step(y, u, rng))[:, : rig.X.dim])
    risk, inner = left.reshape(trials, -1).mean(axis=0), result.inner.contains(x)
    row = {
        "problem": f"{rig.flaw}{', with an input' * rig.steered}, {rig.X.dim} states, dt={rig.dt}",
        "share": np.mean(risk == 0),
        "unsafe": 100 * risk[inner].sum() / max(inner.sum(), 1),
        "missed": percent((risk == 0) & ~inner, risk == 0),
        "seconds": seconds,
    }
    return (
        row | {"missed if sensor noise": row["missed"]}
        if rig.flaw == "sensor noise" and not rig.steered
        else row
    )


def sparse(seed):
    """Few runs of a saturated loop."""
    family, rng = loops.LOOPS[seed % len(loops.LOOPS)], np.random.default_rng(seed)
    plant = family(rng)
    X, runs = inv.Box(plant.lower, plant.upper), int(rng.uniform(5, 20) * len(plant.lower))
    noise = rng.choice([0, 0.001, 0.003])
    result, seconds = timed_estimate(loops.record(plant, runs, noise, rng), X)
    truth, inner = stays(plant, x := X.sample(STATES, rng)), result.inner.contains(x)
    return {
        "problem": f"{family.__name__}, {runs} runs, noise {noise:g}",
        "share": truth.mean(),
        "unsafe": percent(inner & ~truth, truth),
        "missed": percent(truth & ~inner, truth),
        "seconds": seconds,
    }


def suggestions(seed):
    """How much ten suggested runs, and ten from random states, enlarge inner on a sparse log."""
    rig, rng = rig_of(seed, [("sensor noise", False)], masses=(1, 2, 2, 3))
    first = rig.record(0.4 * rig.X.sample(3 * rig.masses, rng), rng)
    result, seconds = timed_estimate(rig.transitions(*first), rig.X)

    def gain(starts):
        data = rig.transitions(
            *(old + new for old, new in zip(first, rig.record(starts, rng), strict=True))
        )
        return 100 * (inv.estimate(data, rig.X).inner.volume().share - result.inner.volume().share)

    suggested, random = gain(result.suggest(10).states), gain(rig.X.sample(10, rng))
    return {
        "problem": f"{rig.X.dim} states",
        "share": 1,
        "unsafe": 0,
        "missed": 100 * (1 - result.inner.volume() / max(result.volume(), 1e-9)),
        "suggested": suggested,
        "random": random,
        "ratio": suggested / max(random, 0.01),
        "seconds": seconds,
    }
