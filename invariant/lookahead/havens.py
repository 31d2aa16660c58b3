"""Regions where a look-ahead may stop, because no orbit of the pilot left X from near them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter

from invariant.arrays import Array
from invariant.domains import Domain
from invariant.lookahead.guide import Guide
from invariant.storage import storable

_SHRINK = 0.8
_WITNESSES = 30
_GRID_UP_TO = 4  # dimensions


@storable
@dataclass(frozen=True, eq=False)
class Havens:
    """The ellipsoid |shape·(z − center)| < radius, the marked cells of a grid, and where the
    guide's V is below `level`.
    """

    center: Array
    shape: Array
    radius: float
    cells: Array
    guide: Guide | None
    level: float

    def __call__(self, z: Array) -> Array:
        safe = _reach(z, self.center, self.shape) < self.radius**2
        if self.cells.size:
            safe |= self.cells.ravel()[_cell(z, len(self.cells))]
        if self.guide is not None:
            safe[~safe] = self.guide.value(z[~safe]) < self.level
        return safe


def find_havens(
    X: Domain,
    drawn: Array,
    stayed: Array,
    ends: Array,
    doomed: Iterable[Array],
    guide: Guide | None,
) -> Havens:
    """From the pilot's starts, those that stayed, their last states, and the others' orbits."""
    dim, center = X.dim, ends.mean(axis=0)
    spread = np.atleast_2d(np.cov(stayed.T, bias=True)) + 1e-6 * np.eye(dim)
    shape = np.linalg.inv(np.linalg.cholesky(spread))
    side = int((len(drawn) / 3) ** (1 / dim)) if dim <= _GRID_UP_TO else 0
    visited, risky = np.zeros((2, side**dim), bool)
    margins = X.margin(drawn)
    edge = drawn[margins > np.quantile(margins, 0.97)]  # escapes too rare to be drawn start there
    nearest = lowest = np.inf
    for states in (part for parts in ([edge], doomed) for part in parts):
        nearest = min(nearest, _reach(states, center, shape).min(initial=1e6))
        if guide is not None:
            lowest = min(lowest, guide.value(states).min(initial=1e6))
        if side:
            risky[_cell(states, side)] = True
    if side:
        visited[_cell(np.vstack([stayed, ends]), side)] = True
    grid = (side,) * dim
    near_risk = maximum_filter(risky.reshape(grid), 3, mode="constant", cval=True)
    radius = _SHRINK * np.sqrt(nearest)
    if np.count_nonzero(_reach(ends, center, shape) < radius**2) < _WITNESSES:
        radius = 0  # it may be no more than a gap between the orbits that left
    level = 0.0
    if guide is not None:
        values = guide.value(ends)
        level = float(_SHRINK * lowest + (1 - _SHRINK) * values.min())
        if np.count_nonzero(values < min(level, lowest)) < _WITNESSES:
            guide = None
    cells = visited.reshape(grid) & ~near_risk
    return Havens(center, shape, float(radius), cells, guide, level)


def _reach(z: Array, center: Array, shape: Array) -> Array:
    return np.square(shape @ (z - center).T).sum(axis=0)


def _cell(z: Array, side: int) -> Array:
    index = ((z.T + 1) * (side / 2)).astype(np.intp)
    return np.ravel_multi_index(tuple(index), (side,) * z.shape[1], mode="clip")
