"""Errors and times of `estimate` from uniform pairs.

The first table has the example systems, on which the method was tuned. `--unseen` runs systems
that, but for the Lozi map, had no part in that. Times are shares of one PIQP solve of the
400-function Julia LP.
"""

import sys

import numpy as np
from common import row, shown, survives, timed
from peers import yardstick

import invariant as inv
import systems


def cube(dim, reach=1.0):
    return inv.Box([-reach] * dim, [reach] * dim)


def swing(x):
    """A generator on an infinite bus, in radians and radians a second."""
    return np.stack([x[..., 1], 30 * (0.6 - np.sin(x[..., 0])) - 2 * x[..., 1]], axis=-1)


def lozi(x):
    return np.stack([1 - 1.4 * np.abs(x[..., 0]) + x[..., 1], 0.3 * x[..., 0]], axis=-1)


def reactor(x):
    """Concentration in mol/l and temperature in K, with an Arrhenius rate."""
    c, t = x[..., 0], x[..., 1]
    rate = 7.2e10 * np.exp(-8750 / t) * c
    return np.stack([1 - c - rate, 350 - t + 209 * rate + 2.09 * (295 - t)], axis=-1)


def lorenz(x):
    a, b, c = x[..., 0], x[..., 1], x[..., 2]
    return np.stack([10 * (b - a), a * (12 - c) - b, a * b - 8 / 3 * c], axis=-1)


def duffing(x):
    return np.stack([x[..., 1], x[..., 0] - x[..., 0] ** 3 - 0.5 * x[..., 1]], axis=-1)


def network(x):
    weights = np.random.default_rng(5).normal(size=(5, 5)) / 2.5
    return 0.6 * x + 0.7 * np.tanh(x @ weights)


# Name: the map, X, the pairs, the noise on x and x⁺ in half-widths, and the steps to simulate.
TUNED = {
    name: (system, system.domain, pairs, 0, 600)
    for name, pairs in {
        "julia": 30_000,
        "flower": 10_000,
        "flower_sin": 10_000,
        "van_der_pol": 10_000,
        "henon": 30_000,
        "cart_pole": 30_000,
        "julia_4d": 30_000,
        "julia_10d": 30_000,
    }.items()
    for system in [getattr(systems, name)]
}
UNSEEN = {
    "swing equation, 2 ms steps": (
        inv.discretize(swing, 0.002),
        inv.Box([-2, -12], [3, 12]),
        10_000,
        0,
        4000,
    ),
    "Lozi map, not smooth": (lozi, inv.Box([-1.5, -1], [1.5, 1]), 5000, 0, 500),
    "reactor, in mol/l and K": (
        inv.discretize(reactor, 0.02, 4),
        inv.Box([0.4, 300], [1, 345]),
        5000,
        0,
        1000,
    ),
    "Lorenz, 3 states": (
        inv.discretize(lorenz, 0.02),
        inv.Box([-12, -15, 0], [12, 15, 22]),
        20_000,
        0,
        1500,
    ),
    "Duffing, 1% sensor noise": (inv.discretize(duffing, 0.1), cube(2, 1.6), 20_000, 0.01, 600),
    "tanh network, 5 states": (network, cube(5, 1.5), 30_000, 0, 500),
}


def measure(name, step, X, pairs, noise, horizon, unit):
    data, rng = inv.sample(step, X, pairs, seed=1), np.random.default_rng(2)
    blur = noise * X.scale * rng.normal(size=(2, *data.x.shape))
    data = inv.Transitions(data.x + blur[0], data.x_next + blur[1])
    x = X.sample(100_000, seed=99)
    truth = survives(step, X.contains, x, horizon)
    result, fitting = timed(lambda: inv.estimate(data, X, noise="sensor" if noise else None))
    guess, asking = timed(lambda: result.contains(x))
    (outer, for_outer), (inner, for_inner) = (
        timed(lambda: result.outer),
        timed(lambda: result.inner),
    )
    figures = (shown(claimed, truth) for claimed in (guess, outer.contains(x), inner.contains(x)))
    times = (f"{seconds / unit:.2f}" for seconds in (fitting + asking, for_outer, for_inner))
    row(name, f"{pairs:,}", *figures, ", ".join(times))


if __name__ == "__main__":
    unit = yardstick()
    print(f"One PIQP solve takes {unit:.1f} s.")
    row("System", "Pairs", "Best guess", "Outer", "Inner", "Times")
    for name, problem in (UNSEEN if "--unseen" in sys.argv else TUNED).items():
        measure(name, *problem, unit)
