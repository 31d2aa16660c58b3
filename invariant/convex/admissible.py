"""The maximal output admissible set of a linear system, by Gilbert and Tan's algorithm.

Each limit is carried back through the system, a step at a time, until the rows so far imply it. A
disturbance takes its worst push off the bound at each step.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from invariant.arrays import Array
from invariant.convex.scope import TRY_ELLIPSOID
from invariant.progress import progress

Support = Callable[[Array], Array]  # for each row r, the largest r · w over the disturbances w

_IMPLIED = 1e-9  # half-widths: a row that cuts off less is redundant
_MOST_LEAK = 1e-7  # by which a successor may pass a face, in the final check
_REACH = 4.0  # no state is further from the rest point on any axis, as X is 2 wide
_MOST_ROWS = 6000  # the time grows with their square, and no controller wants so many
_OPTIONS: dict[str, bool | float | str] = {
    "output_flag": False,
    "solver": "simplex",
    "presolve": "off",
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
}


class Empty(Exception):
    """No state keeps the limits under every disturbance."""


def admissible_set(A: Array, rows: Array, bounds: Array, push: Support) -> tuple[Array, Array]:
    """The largest invariant set of d⁺ = A d + w within rows · d ≤ bounds, with no redundant row.

    The disturbances must surround 0. The rows that come back have length 1.
    """
    region = _Region(len(A))
    with progress("Finding the polytope", unit="rows") as bar:
        while len(rows):
            if bounds.min() < -_IMPLIED:  # an invariant set holds the rest point
                raise Empty
            lengths = np.linalg.norm(rows, axis=1)
            cuts = lengths * _REACH * np.sqrt(len(A)) > np.maximum(bounds, _IMPLIED)
            first = len(region.bounds)
            for row, bound, length in zip(rows[cuts], bounds[cuts], lengths[cuts], strict=True):
                if region.highest(row / length) > (bound + _IMPLIED) / length:
                    region.add(row / length, max(bound / length, 0))
            # The successors of a redundant row follow from those of the rows that imply it.
            rows, bounds = region.rows[first:], region.bounds[first:]
            rows, bounds = rows @ A, bounds - push(rows)
            bar.update(len(rows))
            if len(region.bounds) > _MOST_ROWS:
                raise ValueError(
                    f"The polytope has more than {_MOST_ROWS:,} faces, as the system takes very "
                    f"many steps to settle. A longer time step would give fewer. {TRY_ELLIPSOID}"
                )
    rows, bounds = region.irredundant()
    reached = np.array([region.highest(row) for row in rows @ A]) + push(rows)
    if (leak := np.max(reached - bounds)) > _MOST_LEAK:
        raise ValueError(
            f"Rounding keeps the polytope from being shown invariant: it may leak by {leak:.2g} "
            f"half-widths. {TRY_ELLIPSOID}"
        )
    return rows, bounds


class _Region:
    """A polytope in one HiGHS model, so that each linear program starts from the last one's end."""

    def __init__(self, dim: int) -> None:
        import highspy

        self.rows, self.bounds, self._axes = np.empty((0, dim)), np.empty(0), np.arange(dim)
        self._kept = np.empty(0, bool)
        self._highs = highspy.Highs()
        for option, value in _OPTIONS.items():
            self._highs.setOptionValue(option, value)
        self._highs.addVars(dim, np.full(dim, -_REACH), np.full(dim, _REACH))

    def add(self, row: Array, bound: float) -> None:
        self._highs.addRow(-np.inf, bound, len(row), self._axes, row)
        self.rows, self.bounds = np.vstack([self.rows, row]), np.append(self.bounds, bound)
        self._kept = np.append(self._kept, True)

    def highest(self, row: Array) -> float:
        """An upper bound on row · d. It follows from weak duality, whatever the solver did."""
        self._highs.changeColsCost(len(row), self._axes, -row)
        self._highs.run()
        duals = -np.array(self._highs.getSolution().row_dual)
        weights = np.where(self._kept & (duals > 0), duals, 0)
        return float(weights @ self.bounds + _REACH * np.abs(row - weights @ self.rows).sum())

    def irredundant(self) -> tuple[Array, Array]:
        """Drop each row that the others imply."""
        for number, (row, bound) in enumerate(zip(self.rows, self.bounds, strict=True)):
            self._keep(number, False)
            if self.highest(row) > bound + _IMPLIED:
                self._keep(number, True)
        return self.rows[self._kept], self.bounds[self._kept]

    def _keep(self, number: int, kept: bool) -> None:
        self._kept[number] = kept
        self._highs.changeRowBounds(number, -np.inf, self.bounds[number] if kept else np.inf)
