"""What each heuristic of `estimate` pays: the sweep's tuning problems, with it and without.

    python benchmarks/ablation.py [--seeds 66] [--jobs 2]

A problem is run again without a heuristic only if that acted on it. Five families that the sweep
lacks are added, as some heuristics are meant for them. Errors are in percent of X, but
`unsafe on edge` is in percent of points on the edge of inner, where an optimiser would go.
"""

import argparse
import pkgutil
import sys
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from common import row
from families import Plant, flow, rotation, with_radius
from joblib import Parallel, delayed
from trials import plant_of, source_of, stays

import invariant as inv

STATES, EDGE_STATES, EACH = 3000, 200, 4
# The function that holds each heuristic, and its result with the heuristic taken out.
HEURISTICS = {
    "drift test": ("rollout.drift._is_drifting", lambda _: False),
    "creeping members": ("identify.identification.creeping", lambda _: []),
    "relaxation": ("methods.estimate.guess._relaxation", lambda _: 0.0),
    "edge search": ("methods.estimate.formulas._edge_states", lambda states: states[:0]),
    "bracketing models": ("methods.estimate.answers.Answers._brackets", lambda _: []),
    "samples at kinks": ("identify.pieces.kinks", lambda samples: samples[np.arange(0)]),
}


def draining(rng):
    """Tanks that empty into each other, so that orbits come to rest in a corner of X."""
    n = rng.choice([2, 3, 4])
    A = np.diag(rng.uniform(0.7, 0.92, n)) + np.diag(rng.uniform(0.03, 0.15, n - 1), 1)
    plant = Plant(lambda x: x @ A, np.zeros(n), np.ones(n), 300)
    x = rng.random((3000, n))
    noise = 10 ** rng.uniform(-4.5, -3.5) * rng.normal(size=x.shape)
    return plant, inv.Transitions(x, plant.step(x) + noise), {"noise": "sensor"}


def wearing(rng, least=-6.5):
    """A stable system beside a state that rises very slowly, and so leaves X in the end."""
    n, rate = rng.choice([2, 3]), 10 ** rng.uniform(least, least + 1)
    A = np.pad(with_radius(rotation(rng, n - 1), 0.6), (0, 1)) + np.diag(np.arange(n) == n - 1)
    plant = Plant(lambda x: x @ A + rate * np.eye(n)[-1], -np.ones(n), np.ones(n), np.inf)
    return plant, plant.step, {}


def coarsely_read(rng):
    """The same, from readings of the slow state that are too coarse to show it rise."""
    plant = wearing(rng, least=-7.5)[0]
    x = rng.uniform(-1, 1, (2000, len(plant.lower)))
    both, step = np.array([x, plant.step(x)]), rng.uniform(0.01, 0.05)
    both[..., -1] = np.round(both[..., -1] / step) * step
    return plant, inv.Transitions(*both), {}


def sticking(rng):
    """An inverted pendulum that dry friction holds at rest near upright."""
    friction = rng.uniform(0.01, 0.03)

    def step(x):
        speed = x[:, 1] + 0.05 * x[:, 0]
        return np.c_[x[:, 0] + 0.05 * x[:, 1], speed - speed.clip(-friction, friction)]

    x = rng.uniform(-1, 1, (10_000, 2))
    return Plant(step, -np.ones(2), np.ones(2), 2000), inv.Transitions(x, step(x)), {}


def two_wells(rng):
    """Only one well lies well within X, so the set ends at the orbits that rest on the hump."""
    damping, stiffness = rng.uniform(0.05, 0.15), rng.uniform(0.7, 1.3)

    def field(x):
        return np.c_[x[:, 1], stiffness * (x[:, 0] - x[:, 0] ** 3) - damping * x[:, 1]]

    plant = flow(field, 0.02, np.array([-rng.uniform(1.2, 1.35), -1]), np.array([1.55, 1]), 60)
    return plant, plant.step, {}


def problem_of(family, seed):
    if family:
        return family(np.random.default_rng(seed))
    source, _, settings = source_of(seed)
    return plant_of(seed)[1], source, settings


def edge_of(inner, x, rng):
    held = inner.contains(x)
    if held.all() or not held.any():
        return x[:0]
    near, far = (rng.choice(x[side], EDGE_STATES) for side in (held, ~held))
    for _ in range(16):
        inside = inner.contains(middle := (near + far) / 2)[:, None]
        near, far = np.where(inside, middle, near), np.where(inside, far, middle)
    return near


def share(wrong):
    return 100 * wrong.mean()


def trial(family, seed):
    """The errors with all heuristics, under None, and without each one that acted."""
    plant, source, settings = problem_of(family, seed)
    X, rng, acted = inv.Box(plant.lower, plant.upper), np.random.default_rng(0), set()

    def safe(x):
        return stays(plant, x) if plant.horizon < np.inf else np.zeros(len(x), bool)

    def replacement(name, taken_out):
        real, without = (
            pkgutil.resolve_name(f"invariant.{HEURISTICS[name][0]}"),
            HEURISTICS[name][1],
        )

        def watched(*arguments):
            result = real(*arguments)
            if len(result) if hasattr(result, "__len__") else result:
                acted.add(name)
            return without(result) if taken_out else result

        return watched

    def errors(left_out):
        with ExitStack() as stack:
            for name, (place, _) in HEURISTICS.items():
                stack.enter_context(
                    patch(f"invariant.{place}", replacement(name, name == left_out))
                )
            inner = (result := inv.estimate(source, X, **settings)).inner
        claimed, edge = inner.contains(x), edge_of(inner, x, np.random.default_rng(1))
        return {
            "unsafe": share(claimed & ~truth),
            "unsafe on edge": 100 * (~safe(edge)).sum() / EDGE_STATES,
            "missed": share(truth & ~claimed),
            "guess": share(result.contains(x) != truth),
        }

    truth = safe(x := X.sample(STATES, rng))
    found = {None: errors(None)}
    found |= {name: errors(name) for name in sorted(acted)}
    print(family.__name__ if family else "sweep", seed, found, file=sys.stderr, flush=True)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=33, help="how many of the sweep's to run")
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    added = (draining, wearing, coarsely_read, sticking, two_wells)
    problems = [(family, seed) for family in added for seed in range(EACH)]
    problems += [(None, seed) for seed in range(given.seeds)]
    trials = Parallel(given.jobs, batch_size=1)(delayed(trial)(*each) for each in problems)
    columns = list(trials[0][None])
    print("Means over the problems that each acted on, with it → without it.\n")
    row("Heuristic", f"Problems, of {len(trials)}", *columns)
    for name in HEURISTICS:
        acted = [each for each in trials if name in each]
        means = (
            " → ".join(f"{np.mean([each[k][column] for each in acted]):.2f}" for k in (None, name))
            for column in columns
        )
        row(name, len(acted), *means if acted else ())
