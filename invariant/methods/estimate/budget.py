"""Spending few calls of a costly map, in rounds, where the answer is least settled."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from invariant.arrays import Array, whole_number
from invariant.data import Simulator, Transitions
from invariant.identify import Identified, fewest_pairs, identify
from invariant.limits import MAX_PAIRS, require_at_most
from invariant.policy import Planner, close_loop
from invariant.problem import Problem
from invariant.progress import progress

_SHARES = (0.3, 0.44, 0.58, 0.72, 0.86, 1.0)  # of the budget, spent by the end of each round


def spend(
    simulator: Simulator, budget: int, problem: Problem, rng: np.random.Generator
) -> Identified:
    """A Sobol sample first, and then the states at which the models so far disagree most."""
    X = problem.X
    fewest = fewest_pairs(X.dim + problem.action_dim + len(X.periodic))
    require_at_most(whole_number(budget, "budget", fewest + 1), MAX_PAIRS, "calls", "Lower it.")
    points, results = np.empty((0, X.dim + problem.action_dim)), np.empty((0, X.dim))
    fits: list[Identified] = []
    with progress("Spending the budget", budget, "calls") as bar:
        for share in _SHARES:
            # One call is kept back at first, since finding out how to call the map can waste one.
            count = max(int(share * budget), fewest + 1) - max(simulator.calls, 1)
            if count <= 0:
                continue
            if fits:
                new = _least_settled(fits[-1], points, count, rng)
            else:
                new = np.hstack(problem.sample(count, rng, sobol=True))
            points = np.vstack([points, new])
            x, *others = problem.arguments(*np.split(points, [X.dim], axis=1))
            results = np.vstack([results, simulator(*(rows[-len(new) :] for rows in (x, *others)))])
            order = rng.permutation(len(x))  # in the order of the rounds, blocks would not be alike
            data = Transitions(
                x[order], results[order], np.hstack(others)[order] if others else None
            )
            fits.append(identify(data, problem, rng, "called"))
            bar.update(len(new))
            if not fits[-1].members:
                break  # the model is exact, so that further calls would be wasted

    def error(fit: Identified) -> float:
        ahead = fit.nominal.step(points[:, : X.dim], points[:, X.dim :]).clip(-2, 2)
        return float(np.abs(X.unit.wrap(ahead - X.to_unit(results).clip(-2, 2))).mean())

    # An earlier model that beats the last one even on the last one's own data is the better.
    chosen = min(reversed(fits), key=error)
    return replace(chosen, facts={**chosen.facts, "pairs": len(points), "calls": simulator.calls})


def _least_settled(
    identified: Identified, known: Array, count: int, rng: np.random.Generator
) -> Array:
    """Points where members differ, far from the known ones, on orbits that pass near X's edge."""
    nominal, problem = identified.nominal, identified.nominal.problem
    loop = close_loop(nominal, rng, quick=True)[0]
    run = Planner(nominal).run(
        problem.X.unit.sample(max(count, 15_000), rng), lambda _, z: loop.action(z)
    )
    inside = np.maximum.accumulate(np.r_[0 * run.margins[:1], run.margins[:-1]]) <= 0
    margins = np.where(inside, run.margins, -np.inf)
    # Only the way up to an orbit's peak margin decides whether it stays.
    decides = np.arange(len(margins))[:, None] <= margins.argmax(axis=0)
    stakes = np.where(decides, 0.02 + np.exp(-np.abs(margins.max(axis=0)) / 0.03), 0.002)[inside]
    rows = rng.choice(len(stakes), max(20 * count, 60_000), p=stakes / stakes.sum())
    z = run.states[:-1][inside][np.unique(rows)]
    a = problem.sample(len(z), rng)[1]
    doubt = np.max(
        [np.abs(each.move(z, a) - nominal.move(z, a)).sum(axis=1) for each in identified.members], 0
    )
    points = np.c_[z, a]
    chance = (
        np.unique(rows, return_counts=True)[1]
        * np.sqrt(doubt.clip(1e-12, 0.1))
        * (KDTree(known).query(points)[0] + 1e-9)
    )
    return points[rng.choice(len(z), count, replace=False, p=chance / chance.sum())]
