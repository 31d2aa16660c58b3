"""A primal-dual interior-point method for identities imposed at nodes.

Each equation sees a Gram matrix through one vector p, so the normal matrix is a sum of entrywise
squares. With N nodes and a block of side s that costs N²s, where a general solver spends N²s².
The steps are Mehrotra's. Large arrays are reused, as fresh memory costs as much as the arithmetic.
"""

from __future__ import annotations

from collections import deque
from contextlib import suppress

import numpy as np
from scipy.linalg import blas, lapack

from invariant.arrays import Array
from invariant.methods.sum_of_squares.cones import Cone, reach, succeeded
from invariant.methods.sum_of_squares.program import Answer, Identity, Program, squares
from invariant.progress import progress

_MOST_STEPS = 80
_KEPT = 10  # iterates
_FEASIBLE = 1e-10
_NEARLY = 20  # within this factor of the gap, rounding may end progress
_TO_BOUNDARY = 0.95
_SMALL_COST = 0.05  # the cost is about the set's share of X; below this, the gap is absolute


@np.errstate(all="ignore")  # some BLAS libraries set the flags falsely, so test the values instead
def solve_interior_point(program: Program, gap: float = 5e-4) -> list[Answer]:
    """The last iterates on the way to a relative `gap`, newest first, for the caller to check.

    Rounding grows as the gap closes, so an earlier one may make the better certificate.
    """
    point = _Iterate(program)
    answers: deque[Answer] = deque(maxlen=_KEPT)
    least, stalled, last_off = np.inf, 0, np.inf
    with (
        progress("Solving the SDP", unit="steps") as bar,
        suppress(np.linalg.LinAlgError),
    ):
        for _ in range(_MOST_STEPS):
            excess, off = point.measure()
            if not np.isfinite([excess, off]).all():
                break
            grams = [[cone.gram() for cone in part.cones] for part in point.parts]
            answers.appendleft(Answer(point.y, grams, excess < _NEARLY * gap))
            # Exact steps only lower the residuals, so rounding rules once they rise.
            if excess <= gap and not _FEASIBLE < off < last_off:
                break
            stalled = stalled + 1 if least < _NEARLY * gap and excess > 0.9 * least else 0
            if stalled > 3:
                break
            least, last_off = min(least, excess), off
            point.step()
            bar.update()
    return list(answers)


class _Iterate:
    """y and the identities' parts. Each `step` follows a `measure`."""

    def __init__(self, program: Program) -> None:
        self.cost, self.y = program.cost, np.zeros(len(program.cost))
        ends = np.cumsum([identity.count for identity in program.identities])
        self._whitened = np.empty((ends[-1], len(self.y)))
        self._packed = np.empty_like(self._whitened, order="F")
        shares = zip(program.identities, np.split(self._whitened, ends[:-1]), strict=True)
        self.parts = [_Part(identity.at_nodes(), rows) for identity, rows in shares]
        # Small blocks first: the limit that they set on a step often clears the large ones.
        self._cones = [cone for part in self.parts for cone in part.cones][::-1]

    def measure(self) -> tuple[float, float]:
        """How far the cost may be above the optimum, relatively, and the largest residual."""
        self._imbalance = self.cost + sum(part.dual @ part.identity.linear for part in self.parts)
        self._gap = sum(cone.gap() for cone in self._cones)
        excess = self._gap + abs(self._imbalance @ self.y)
        off = float(np.max([part.measure(self.y) for part in self.parts]))  # keeps a NaN
        return float(excess / (_SMALL_COST + abs(self.cost @ self.y))), off

    def step(self) -> None:
        for part in self.parts:
            part.linearise()
        self._packed[:] = self._whitened
        packed, _ = succeeded(*lapack.dgeqrt(min(16, len(self.y)), self._packed, overwrite_a=1))
        upper = np.asfortranarray(packed[: len(self.y)])
        _, primal, dual = self._direction(upper, refinements=0)
        centring = max(1 - min(primal, dual), 0.03) ** 2
        mean = centring * self._gap / sum(len(cone.spectrum) for cone in self._cones)
        for cone in self._cones:
            cone.recentre(mean)
        # Rounding matters only near the optimum.
        dy, primal, dual = self._direction(upper, refinements=0 if self._gap > 0.1 else 2)
        primal, dual = _TO_BOUNDARY * primal, _TO_BOUNDARY * dual
        for part in self.parts:
            part.advance(primal, dual)
        self.y = self.y + primal * dy

    def _direction(self, upper: Array, refinements: int) -> tuple[Array, float, float]:
        """Newton's step, refined against rounding, and how far each side can follow it."""
        dy, parts = np.zeros(len(self.y)), self.parts
        for part in parts:
            part.d_dual[:] = 0
        for _ in range(1 + refinements):
            missing = [part.shortfall(dy) for part in parts]
            if dy.any() and np.abs(np.concatenate(missing)).max() < _FEASIBLE / 10:
                break
            wanted = [part.whiten(rows) for part, rows in zip(parts, missing, strict=True)]
            force = self._imbalance + sum(part.d_dual @ part.identity.linear for part in parts)
            change = -lapack.dpotrs(upper, force + np.concatenate(wanted) @ self._whitened)[0]
            dy += change
            for part, rows in zip(parts, wanted, strict=True):
                part.correct(rows + part.whitened @ change)
        primal = reach(((cone.spectrum, cone.dQ) for cone in self._cones), 1 / _TO_BOUNDARY)
        dual = reach(((cone.spectrum, cone.dS) for cone in self._cones), 1 / _TO_BOUNDARY)
        return dy, primal, dual


class _Part:
    """One identity's duals and cones. It keeps its whitened linear part in the rows it is given."""

    def __init__(self, identity: Identity, whitened: Array) -> None:
        self.identity, self.whitened = identity, whitened
        self.cones = [Cone(g, p) for g, p in identity.blocks]
        self.dual, self.d_dual = np.zeros((2, identity.count))
        self._normal, self._term = np.empty((2, identity.count, identity.count))

    def measure(self, y: Array) -> float:
        left = self.identity.linear @ y + self.identity.constant
        self._residual = left - sum(cone.values() for cone in self.cones)
        return float(np.abs(self._residual).max())

    def linearise(self) -> None:
        normal, term = self._normal, self._term
        normal[:] = 0
        for cone in self.cones:
            cone.predict(self.dual)
            g, scaled = cone.block
            np.matmul(scaled, scaled.T, out=term)
            term *= term
            term *= g
            term *= g[:, None]
            normal += term
        normal.flat[:: len(normal) + 1] *= 1 + 1e-14  # keeps it definite despite rounding
        # Transposes are in Fortran's order, so LAPACK works on them in place.
        (self._root,) = succeeded(*lapack.dpotrf(normal.T, lower=1, clean=0, overwrite_a=1))
        self.whitened[:] = self.identity.linear
        self.whitened[:] = blas.dtrsm(
            1, self._root, self.whitened.T, side=1, lower=1, trans_a=1, overwrite_b=1
        ).T

    def shortfall(self, dy: Array) -> Array:
        moved = squares([cone.block for cone in self.cones], [cone.dQ for cone in self.cones])
        return self._residual + self.identity.linear @ dy - moved

    def whiten(self, rows: Array) -> Array:
        return blas.dtrsv(self._root, rows, lower=1)

    def correct(self, whitened: Array) -> None:
        self.d_dual += (change := blas.dtrsv(self._root, whitened, lower=1, trans=1))
        for cone in self.cones:
            cone.correct(change)

    def advance(self, primal: float, dual: float) -> None:
        self.dual += dual * self.d_dual
        for cone in self.cones:
            cone.advance(primal, dual)
