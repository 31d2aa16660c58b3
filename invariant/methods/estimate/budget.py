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

_SHARES = (0.3, 0.44, 0.58, 0.72, 0.86, 1.0)  # of the budget, spent by the end of each round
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
    fits: list[Evidence] = []
    with progress("Spending the budget", budget, "calls") as bar:
        for share in _SHARES:
            # One call is kept back at first, since finding out how to call the map can waste one.
            count = max(int(share * budget), fewest + 1) - max(simulator.calls, 1)
            if count <= 0:
                continue
            if fits:
                new = _least_settled(fits[-1], points, count, rng)
            else:
                new = np.hstack(sample_jointly([d.unit for d in domains], count, rng, sobol=True))
            points = np.vstack([points, new])
            parts = zip(domains, np.split(points, edges[:-1], axis=1), strict=True)
            x, *others = (domain.from_unit(part) for domain, part in parts)
            results = np.vstack([results, simulator(*(rows[-len(new) :] for rows in (x, *others)))])
            order = rng.permutation(len(x))  # in the order of the rounds, blocks would not be alike
            data = Transitions(
                x[order], results[order], np.hstack(others)[order] if others else None
            )
            fits.append(weigh(data, X, U, W, rng, even=True))
            bar.update(len(new))
            if not fits[-1].rivals:
                break  # the model is exact, so that further calls would be wasted

    def error(fit: Evidence) -> float:
        ahead = fit.best.step(*np.split(points, [X.dim], axis=1)).clip(-2, 2)
        return float(np.abs(X.unit.wrap(ahead - X.to_unit(results).clip(-2, 2))).mean())

    # An earlier model that beats the last one even on the last one's own data is the better.
    chosen = min(reversed(fits), key=error)
    return replace(chosen, facts={**chosen.facts, "pairs": len(points), "calls": simulator.calls})


def _least_settled(evidence: Evidence, known: Array, count: int, rng: np.random.Generator) -> Array:
    """Points where rivals differ, far from the known ones, on orbits that pass near X's edge."""
    best = evidence.best
    loop = close_loop(best, rng)
    starts = best.X.unit.sample(max(4 * count, 30_000), rng)
    peak, peak_leg = np.full(len(starts), -np.inf), np.zeros(len(starts), int)
    rows, z, trail = np.arange(len(starts)), starts, []
    for leg in range(_LEGS):
        trail.append((rows, z))
        z, worst = loop.advance(z)
        higher = worst > peak[rows]
        peak[rows[higher]], peak_leg[rows[higher]] = worst[higher], leg
        rows, z = rows[worst <= 0], z[worst <= 0]
        if not len(rows):
            break
    # Only the way up to an orbit's closest call decides whether it stays.
    close = 0.02 + np.exp(-np.abs(peak) / 0.03)
    stakes = np.concatenate(
        [np.where(peak_leg[rows] >= leg, close[rows], 0.002) for leg, (rows, _) in enumerate(trail)]
    )
    z = np.vstack([z for _, z in trail])
    a = np.hstack([z[:, :0], *(d.unit.sample(len(z), rng) for d in (best.U, best.W) if d)])
    ahead = best.step(z, a)
    doubt = np.max([np.abs(rival.step(z, a) - ahead).sum(axis=1) for rival in evidence.rivals], 0)
    points = np.c_[z, a]
    chance = stakes * np.sqrt(doubt.clip(1e-12, 0.1)) * (KDTree(known).query(points)[0] + 1e-9)
    return points[rng.choice(len(z), count, replace=False, p=chance / chance.sum())]
