"""Spending few calls of a costly map, in rounds, where the answer is least settled."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from invariant.arrays import Array, whole_number
from invariant.data import Simulator, Transitions
from invariant.domains import Domain, sample_jointly
from invariant.limits import MAX_PAIRS, require_at_most
from invariant.lookahead import close_loop
from invariant.methods.estimate.evidence import Evidence, fewest_pairs, weigh
from invariant.progress import progress

_SHARES = (0.4, 0.55, 0.7, 0.85, 1.0)  # of the budget, spent by the end of each round
_LEGS = 12


def spend(
    simulator: Simulator,
    budget: int,
    X: Domain,
    U: Domain | None,
    W: Domain | None,
    rng: np.random.Generator,
) -> Evidence:
    """A Sobol sample first, and then the states at which the models so far disagree most."""
    domains = [domain for domain in (X, U, W) if domain]
    fewest = fewest_pairs(sum(domain.dim for domain in domains) + len(X.periodic))
    require_at_most(whole_number(budget, "budget", fewest + 1), MAX_PAIRS, "calls", "Lower it.")
    edges = np.cumsum([domain.dim for domain in domains])
    points, results = np.empty((0, edges[-1])), np.empty((0, X.dim))  # states with their actions
    evidence = None
    with progress("Spending the budget", budget, "calls") as bar:
        for share in _SHARES:
            # One call is kept back, since finding out how to call the map can waste one.
            count = max(int(share * budget), fewest + 1) - max(simulator.calls, 1)
            if count <= 0:
                continue
            if evidence is None:
                new = np.hstack(sample_jointly([d.unit for d in domains], count, rng, sobol=True))
            else:
                new = _least_settled(evidence, points, count, rng)
            points = np.vstack([points, new])
            parts = zip(domains, np.split(points, edges[:-1], axis=1), strict=True)
            x, *others = (domain.from_unit(part) for domain, part in parts)
            results = np.vstack([results, simulator(*(rows[-len(new) :] for rows in (x, *others)))])
            # In the order of the rounds, blocks of rows would not be alike.
            order = rng.permutation(len(x))
            actions = np.hstack(others)[order] if others else None
            evidence = weigh(
                Transitions(x[order], results[order], actions), X, U, W, rng, even=True
            )
            bar.update(len(new))
            if not evidence.rivals:
                break  # the model is exact, so that further calls would be wasted
    assert evidence is not None
    return replace(evidence, facts={**evidence.facts, "calls": simulator.calls})


def _least_settled(evidence: Evidence, known: Array, count: int, rng: np.random.Generator) -> Array:
    """Points where rivals differ, far from the known ones, on orbits that pass near X's edge."""
    best = evidence.best
    loop = close_loop(best, rng)
    starts = best.X.unit.sample(max(4 * count, 5000), rng)
    peak = best.X.unit.margin(starts)
    rows, z, trail = np.arange(len(starts)), starts, []
    for _ in range(_LEGS):
        trail.append((rows, z))
        z, worst = loop.advance(z)
        peak[rows] = np.maximum(peak[rows], worst)
        rows, z = rows[worst <= 0], z[worst <= 0]
        if not len(rows):
            break
    z = np.vstack([z for _, z in trail])
    stakes = 0.05 + np.exp(-np.abs(peak[np.concatenate([rows for rows, _ in trail])]) / 0.05)
    a = np.hstack([z[:, :0], *(d.unit.sample(len(z), rng) for d in (best.U, best.W) if d)])
    ahead = best.step(z, a)
    doubt = np.max([np.abs(rival.step(z, a) - ahead).sum(axis=1) for rival in evidence.rivals], 0)
    points = np.c_[z, a]
    chance = stakes * np.sqrt(doubt.clip(1e-12, 0.1)) * (KDTree(known).query(points)[0] + 1e-9)
    return points[rng.choice(len(z), count, replace=False, p=chance / chance.sum())]
