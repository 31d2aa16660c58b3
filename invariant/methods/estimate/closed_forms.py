"""`inner` and `outer`: formulas fitted to states that look-ahead has labelled."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from invariant.arrays import Array
from invariant.bases import Splines
from invariant.domains import Domain
from invariant.methods.estimate.futures import Futures
from invariant.methods.estimate.separation import Pool, Separator, separate
from invariant.methods.estimate.verdicts import Verdicts
from invariant.sets import ClosedForm

_INSIDE = 120_000  # a pool is drawn until so many of its states lie in the set
_MOST_STATES = 600_000
_MOST_STEPS = 100_000_000  # that labelling a pool may take
_FEWEST = 200  # states inside, below which a formula would be a guess
_MOST_LEAK = 0.003
_MOST_WRONG = 3e-4  # of the set's volume: excess for inner, and missed for outer


def fit_outer(verdicts: Verdicts, rng: np.random.Generator) -> ClosedForm:
    """A set that holds the states which stay in X under any model that the data support."""
    X = verdicts.domain
    if verdicts.evidence.one_sided:
        return _constant(X, "outer", True, "The data say nothing of most inputs.")
    z = _states(verdicts, rng)
    lifetimes = verdicts.longest(z)
    # A set too small to be drawn still lies among the states that last longest.
    least = np.sort(lifetimes)[-_FEWEST]
    if least < np.inf and (lifetimes >= least).mean() > 0.01:  # so many end at once
        if least == lifetimes.max():
            return _constant(X, "outer", False, "Every state tried leaves X.")
        least += (lifetimes > least).sum() >= 10
    inside = lifetimes >= least
    if inside.all():
        return _constant(X, "outer", True)

    def outside(z: Array) -> Array:
        return verdicts.longest(z) < least

    g = separate(X, _pool(z, ~inside, inside.sum()), outside, None, _searches(verdicts), rng)
    z = _states(verdicts, rng)
    inside = ~outside(z)
    level = next(_levels(g, _pool(z, ~inside, inside.sum()), 300))
    return _closed_form(X, "outer", g, level, -1, z)


def fit_inner(verdicts: Verdicts, futures: Futures, rng: np.random.Generator) -> ClosedForm:
    """An invariant set of states which stay in X, and near the data, under every such model."""
    X = verdicts.domain
    if reason := verdicts.why_none_is_sure():
        return _constant(X, "inner", False, reason)
    z = _states(verdicts, rng)
    inside = verdicts.surely(z)
    if inside.all():
        return _constant(X, "inner", True)
    if inside.sum() < _FEWEST:
        return _constant(X, "inner", False, "Too few of the states tried surely stay in X.")
    pool = _pool(z, inside, inside.sum())
    # An invariant set must hold the places where orbits gather, however small they are.
    starts = pool.allowed[: len(pool.allowed) // 50 + 1]
    gathered = np.vstack([states for _, _, states in futures.loop.follow(starts, 16)])
    pool = replace(pool, allowed=rng.permutation(np.vstack([pool.allowed, gathered])))
    g = separate(X, pool, verdicts.surely, futures.successor, _searches(verdicts), rng)
    z = _states(verdicts, rng)
    inside = verdicts.surely(z)
    pool = _pool(z, inside, inside.sum())
    # The rows made the zero level invariant. Any level is taken only if a trial shows that it is.
    before, after = g(pool.allowed), futures.least_risk(pool.allowed, g)
    for level in _levels(g, pool, 100):
        leaks = after[before <= level] > level
        if len(leaks) >= _FEWEST and leaks.mean() <= _MOST_LEAK:
            found = _closed_form(X, "inner", g, level, 1, z)
            return replace(found, facts={**found.facts, "share_that_leaves": float(leaks.mean())})
    return _constant(X, "inner", False, "No formula was found that is itself invariant.")


def _states(verdicts: Verdicts, rng: np.random.Generator) -> Array:
    best = verdicts.best
    inside = _INSIDE // 3 if best.loop.steered else _INSIDE  # steered sets have smoother edges
    count = min(inside / max(best.share, 1e-9), _MOST_STATES, _MOST_STEPS / verdicts.effort)
    return verdicts.domain.unit.sample(int(max(count, 30_000)), rng)


def _searches(verdicts: Verdicts) -> int:
    """Round how many states to seek errors. A search takes the work of a hundred usual labels."""
    return int(np.clip(_MOST_STEPS / (100 * verdicts.effort), 200, 4000))


def _pool(z: Array, allowed: Array, size: int) -> Pool:
    """Errors on allowed states are common, so a share of those states measures them."""
    some = z[allowed][: 40_000 * int(np.clip(len(z) / size / 4, 1, 5))]
    return Pool(some, z[~allowed], size, allowed.sum() / max(len(some), 1))


def _levels(g: Separator, pool: Pool, price: float) -> Iterator[float]:
    """Levels with few wrong states in a fresh pool, best first, if each costs `price` lost ones."""
    allowed, forbidden = np.sort(g(pool.allowed)), np.sort(np.r_[g(pool.forbidden), np.inf])
    # Each level keeps clear of a forbidden state, since others like it were not drawn.
    ceilings = forbidden[: 1 + int(_MOST_WRONG * pool.size)]
    claimed = np.searchsorted(allowed, ceilings) - int(30 / pool.weight) - 1
    worth = pool.weight * claimed - price * np.arange(len(claimed))
    retreats = (claimed[0] * (1 - np.geomspace(1e-3, 0.9, 30))).astype(int)
    below_all = min(ceilings[0], allowed.min(initial=1)) - 1
    for last in (*claimed[np.argsort(-worth)], *retreats):
        yield float(allowed[last] if last >= 0 else below_all)


def _closed_form(
    X: Domain, name: str, g: Separator, level: float, sign: int, z: Array
) -> ClosedForm:
    """Scaled so that near its edge v is about a distance, in half-widths of X."""
    edge = z[np.argsort(np.abs(g(z[:10_000]) - level))[:100]]
    slope = np.median(np.linalg.norm(g.features.gradient(edge, g.coefficients), axis=1))
    scale = sign / max(slope, 1.0)
    return ClosedForm(X, g.features, scale * g.coefficients, scale * level, {"method": name})


def _constant(X: Domain, name: str, whole: bool, reason: str = "") -> ClosedForm:
    note = f"{name} is {'all of X' if whole else 'empty'}. {reason}".strip()
    facts = {"method": name, "notes": (note,)}
    nothing = Splines(np.empty((0, X.dim)))
    return ClosedForm(X, nothing, np.zeros(nothing.size), 1.0 if whole else -1.0, facts)
