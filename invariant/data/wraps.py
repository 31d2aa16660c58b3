"""Recognising an angle that wraps round where X does not."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from invariant.arrays import Array
from invariant.domains import Domain

_TURNS = {"2π": 2 * np.pi, "360": 360.0}


def unmarked_wraps(x: Array, x_next: Array, X: Domain) -> Iterator[tuple[int, str, Array]]:
    """Each axis that jumps by a turn which is not its period, the turn, and the pairs that jump."""
    for axis in range(X.dim):
        for name, turn in _TURNS.items():
            periods = turn / (2 * X.scale[axis])
            if axis in X.periodic and abs(periods - round(periods)) < 0.01 * periods:
                continue
            if (rows := _jumps(x[:, axis], x_next[:, axis], turn)).size:
                yield axis, name, rows


def whole_turns(values: Array, linked: Array) -> Array:
    """What to take from a signal to undo its wraps between linked rows. Zero if it is no angle."""
    rows, jumps = np.flatnonzero(linked), np.zeros(len(values))
    for turn in _TURNS.values():
        wraps = rows[_jumps(values[rows], values[rows + 1], turn)]
        jumps[wraps + 1] = turn * np.sign(values[wraps + 1] - values[wraps])
    return jumps.cumsum()


def _jumps(before: Array, after: Array, turn: float) -> Array:
    """Steps of one turn, give or take an ordinary step, that stand well apart from the others.

    A map that really takes long steps takes them in many lengths, or in one that is not a turn.
    """
    with np.errstate(over="ignore"):
        steps = np.abs(after - before) / turn
    long = np.flatnonzero((steps > 0.5) & np.isfinite(steps))
    short = steps[steps <= 0.5]
    if not len(long) or 4 * len(short) < len(long):
        return long[:0]
    ordinary = np.quantile(short, 0.99, method="higher")
    jumps = long[np.abs(steps[long] - 1) <= 2 * ordinary + 1e-3]
    if np.ptp(np.r_[before, after[jumps]]) <= 1.1 * turn:  # as a wrapped, noisy angle is
        # The tail of a map's long steps thins out, where wraps leave a gap round half a turn.
        halfway, beyond = np.sum(np.abs(steps - 0.5) < 0.1), np.sum(steps[jumps] > 0.65)
        longest = 0.4 if beyond > 2 else 0.2  # a fast angle wraps often
        return jumps if beyond > 3 * halfway and ordinary < longest else long[:0]
    return jumps if ordinary < 0.03 and len(jumps) > 0.8 * len(long) else long[:0]
