"""`inner` and `outer`: formulas fitted to states that look-ahead has labelled."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from invariant.arrays import Array
from invariant.bases import Splines
from invariant.domains import Domain
from invariant.methods.estimate.futures import Futures
from invariant.methods.estimate.separation import Pool, Separator, separate
from invariant.methods.estimate.verdicts import Verdicts
from invariant.sets import ClosedForm

_INSIDE = 60_000  # a pool is drawn until so many of its states lie in the set
_MOST_STATES = 600_000
_MOST_STEPS = 100_000_000  # that labelling a pool may take
_FEWEST = 200  # states inside, below which a formula would be a guess
_MOST_LEAK = 0.003
_MOST_WRONG = 3e-4  # of the set's volume: excess for inner, and missed for outer
_PRICE = 400  # below that, one such error is worth this many of the other kind


def fit_outer(verdicts: Verdicts, rng: np.random.Generator) -> ClosedForm:
    """A set that holds the states which stay in X under any model that the data support."""
    X = verdicts.domain
    if verdicts.evidence.one_sided:
        return _constant(X, "outer", True, "The data say nothing of most inputs.")
    z = _states(verdicts, rng)
    lifetimes = verdicts.longest(z)
    # A set too small to be drawn still lies among the states that last longest.
    least = np.sort(lifetimes)[-_FEWEST]
    inside = lifetimes >= least
    if inside.mean() > 0.01 and lifetimes.max() < np.inf and least == lifetimes.max():
        return _constant(X, "outer", False, "Every state tried leaves X.")
    if inside.all():
        return _constant(X, "outer", True)

    def outside(z: Array) -> Array:
        return verdicts.longest(z) < least

    g = separate(X, _pool(z, ~inside, inside.sum()), outside, None, rng)
    z = _states(verdicts, rng)
    inside = ~outside(z)
    pool = _pool(z, ~inside, inside.sum())
    level = _level(g(pool.allowed), g(pool.forbidden), pool)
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
    g = separate(X, _pool(z, inside, inside.sum()), verdicts.surely, futures.likeliest, rng)
    z = _states(verdicts, rng)
    inside = verdicts.surely(z)
    pool = _pool(z, inside, inside.sum())
    values = g(pool.allowed)
    level = _level(values, g(pool.forbidden), pool)
    # The rows made the zero level invariant. Others are, too, only if a trial shows it.
    values, ahead = values[:20_000], futures.least_risk(pool.allowed[:20_000], g)
    import os
    if os.environ.get("V"): print([(round(l,1), round(100*(values>l).mean(),2), round(100*(ahead[values<=l]>l).mean(),2), int((g(pool.forbidden[:100000])<l).sum())) for l in (level,-3,-1,0,1,3)])
    claimed = np.sort(values[values <= level])
    for lower in claimed[(len(claimed) * (1 - np.r_[0, np.geomspace(1e-3, 0.9, 40)])).astype(int) - 1] if len(claimed) >= _FEWEST else ():
        leak = float((ahead[values <= lower] > lower).mean())
        if leak <= _MOST_LEAK:
            found = _closed_form(X, "inner", g, lower, 1, z)
            return replace(found, facts={**found.facts, "share_that_leaves_in_one_step": leak})
    return _constant(X, "inner", False, "No formula was found that is itself invariant.")


def _states(verdicts: Verdicts, rng: np.random.Generator) -> Array:
    best = verdicts.best
    count = min(_INSIDE / max(best.share, 1e-9), _MOST_STATES, _MOST_STEPS / best.effort)
    return verdicts.domain.unit.sample(int(max(count, 30_000)), rng)


def _pool(z: Array, allowed: Array, size: int) -> Pool:
    """Errors on allowed states are common, so a share of those states measures them."""
    some = z[allowed][: 40_000 * int(np.clip(len(z) / size / 4, 1, 5))]
    return Pool(some, z[~allowed], size, allowed.sum() / max(len(some), 1))


def _level(allowed: Array, forbidden: Array, pool: Pool) -> float:
    """The level of least cost on fresh states, less a margin for those that were not drawn."""
    allowed, levels = np.sort(allowed), np.sort(np.r_[forbidden, np.inf])
    levels = levels[: 1 + int(_MOST_WRONG * pool.size)]
    claimed = np.searchsorted(allowed, levels)
    best = claimed[np.argmax(pool.weight * claimed - _PRICE * np.arange(len(levels)))]
    last = best - 1 - int(_PRICE / 4 / pool.weight)
    return float(allowed[last]) if last >= 0 else float(min(levels[0], allowed.min(initial=1)) - 1)


def _closed_form(X: Domain, name: str, g: Separator, level: float, sign: int, z: Array) -> ClosedForm:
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
