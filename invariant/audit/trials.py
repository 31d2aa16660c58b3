"""States of a set and what became of them, drawn afresh or taken from recordings."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from invariant.arrays import Array, Seed, whole_number
from invariant.data import Transitions
from invariant.domains import Domain
from invariant.progress import progress
from invariant.sets import StateSet

_BATCH = 2**18
_ENOUGH_RUNS = 20  # fewer cannot bring a bound under 14%


@dataclass(frozen=True, eq=False)
class Trials:
    """States x of a set, whether each failed, and its loss.

    Rows with the same rising `label` depend on each other, and count as one trial.
    """

    x: Array
    failed: Array
    loss: Array
    label: Array

    def __getitem__(self, rows: Array) -> Trials:
        return Trials(self.x[rows], self.failed[rows], self.loss[rows], self.label[rows])

    def worst(self, values: Array) -> Array:
        """For each trial, the largest of the values of its rows."""
        return np.maximum.reduceat(values, np.flatnonzero(np.diff(self.label, prepend=-1)))


def own_stream(seed: Seed, purpose: str) -> np.random.Generator:
    """Draws that are independent of those which fitted the set, even under the same seed."""
    return np.random.default_rng([*purpose.encode(), np.random.default_rng(seed).integers(2**63)])


def draw_inside(
    holds: Callable[[Array], Array], X: Domain, count: int, most: int, rng: np.random.Generator
) -> tuple[Array, float]:
    """Up to `count` members among at most `most` draws from X, and their share of the draws.

    Rejection is what makes them independent and uniform, and so the bounds exact.
    """
    parts, found, tried = [], 0, 0
    with progress("Sampling inside the set", count) as bar:
        while found < count and tried < most:
            wanted = (count - found) * (tried + 1) // (found + 1)
            x = X.sample(min(max(wanted, 64), _BATCH, most - tried), rng)
            parts.append(x[holds(x)])
            found, tried = found + len(parts[-1]), tried + len(x)
            bar.update(len(parts[-1]))
    return np.concatenate(parts)[:count], found / tried


def overshoot(X: Domain, x: Array) -> Array:
    """The distance from X in half-widths of its box, capped at 1."""
    return X.unit.distance(X.to_unit(x)).clip(max=1)


def recorded_trials(
    found: StateSet, data: Transitions, block: int | None
) -> tuple[Trials, tuple[str, ...]]:
    """The pairs that start in the set, which fail if they end outside it; and what is assumed."""
    data.check(found.domain)
    opens = np.r_[True, (data.x[1:] != data.x_next[:-1]).any(axis=1)]
    firsts = np.flatnonzero(opens)
    if block is None and (len(firsts) >= _ENOUGH_RUNS or opens.all()):
        note = "Each run is one trial, and the bounds assume that runs are independent and alike."
    else:
        block = _block_length(data.x) if block is None else whole_number(block, "block")
        opens = (np.arange(len(data)) - firsts[opens.cumsum() - 1]) % block == 0
        note = (
            f"Each block of {block:,} pairs is one trial. The bounds assume that blocks are "
            "independent and alike, which those of one run are only roughly."
        )
    inside = found.contains(data.x)
    after = data.x_next[inside]
    trials = Trials(
        data.x[inside],
        ~found.contains(after),
        overshoot(found.domain, after),
        opens.cumsum()[inside],
    )
    scope = "A trial fails if any of its pairs leaves the set"
    scope += "." if data.u is None else ", under the recorded inputs."
    return trials, (*data.notes, scope, note)


def _block_length(x: Array) -> int:
    """The root of the number of rows, or four times the lag at which the states decorrelate."""
    x = x - x.mean(axis=0)
    power, lag = np.square(x).sum(axis=0), 1
    while lag < len(x) and ((x[lag:] * x[:-lag]).sum(axis=0) > power / math.e).any():
        lag *= 2
    return max(math.isqrt(len(x)), 4 * lag)
