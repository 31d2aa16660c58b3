"""The default back end: Mehrotra's predictor-corrector method on a changing set of rows.

Few rows of a tall program matter at its optimum. The method starts on a sample, takes in the rows
that its iterate comes near, and lets go of those that have become slack. Its time is in forming
AᵀDA, which single precision does well enough until the last iterations. All threaded work goes
through NumPy's BLAS, because alternating it with SciPy's own copy thrashes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsv

from invariant.arrays import Array
from invariant.progress import progress
from invariant.solvers.program import LinearProgram, SolverError

_MOST_ITERATIONS = 150
_ENDGAME = 1e-5  # the relative gap below which work is in double precision
_CORRECTORS = 3
_TO_BOUNDARY = 0.95  # a well-centred iterate takes new rows in its stride


def solve_interior_point(program: LinearProgram, tolerance: float) -> tuple[Array, Array]:
    point = _Iterate(program)
    with progress("Solving the LP", unit="iterations") as bar, np.errstate(all="ignore"):
        for iteration in range(_MOST_ITERATIONS):
            x = program.whitening @ point.x
            scale = 1 + abs(point.dual[0] @ program.limits[point.index])
            gap = point.gap / scale
            if not np.isfinite(gap) or np.abs(point.x).max() > 1e12:
                break
            near = point.tight_slack / 2 if iteration > 2 and gap > _ENDGAME else -tolerance / 10
            entered = point.exchange_rows(program.limits - program.rows @ x, near)
            unmet, imbalance = point.residuals()
            force = np.linalg.norm(point.cost) + point.dual[0].sum()
            if not entered and tolerance > max(
                gap,
                np.abs(unmet).max(),
                np.abs(imbalance).max() / force,
                abs(imbalance @ point.x) / scale,
            ):
                duals = np.zeros(len(program.limits))
                duals[point.index] = point.dual[0]
                return x, duals
            # Slow progress may come from rounding, so late iterations use double precision too.
            point.step(unmet, imbalance, single=gap > _ENDGAME and iteration < 60)
            bar.update()
    raise SolverError("it did not converge")


class _Move(NamedTuple):
    x: Array
    primal: Array
    dual: Array
    lengths: Array  # how far the primal and the dual variables can go and stay positive


class _Iterate:
    """A point on the rows in work, which are whitened, with A x + s − t = b and z + y = w.

    `primal` stacks the slacks s and the overshoots t, and `dual` their multipliers z and y. A hard
    row has t = 0 and y = 1 throughout, and `live` masks that pair out.
    """

    def __init__(self, program: LinearProgram) -> None:
        self.program, self.size = program, len(program.cost)
        self.cost = program.cost @ program.whitening
        self.x = np.zeros(self.size)
        self.index = np.empty(0, int)
        self._single_will_do = True
        self.primal, self.dual, self.live = np.empty((3, 2, 0))
        self._store = np.empty((len(program.limits), self.size))  # only touched pages take memory
        self._dropped = np.zeros(len(program.limits), bool)
        # With no cost the rows only balance each other, and x is large next to the limits.
        self._costless = not program.cost.any()
        first = program.spread_rows(4 * self.size + 500)
        prices = program.weights[first][program.soft[first]]
        force = 30 * np.linalg.norm(self.cost) + (
            np.median(prices) * len(prices) if prices.size else 0
        )
        reach = (0.02 if self._costless else 0.3) * np.abs(program.limits[first]).max() or 1.0
        self._add(first, program.limits[first], (force or 1) * reach / len(first), reach)

    @property
    def A(self) -> Array:
        return self._store[: len(self.index)]

    @property
    def gap(self) -> float:
        return float(np.vdot(self.primal, self.dual))

    @property
    def mu(self) -> float:
        return self.gap / self.live.sum()

    @property
    def tight_slack(self) -> float:
        """The slack of the loosest row that may be active, of which there are `size` at most."""
        spare = self.primal.sum(axis=0)
        rank = min(self.size, len(spare) // 2)
        return float(np.partition(spare, rank)[rank])

    def exchange_rows(self, slack: Array, near: float) -> bool:
        """Drop idle rows, each once at most, and add the tightest with less slack than `near`."""
        slack[self.index] = np.inf
        s, z = self.primal[0], self.dual[0]
        loosest = np.argsort(-s)[: max(len(s) - 3 * self.size - 200, 0)]
        if loosest.size:
            light = z[loosest] < 0.01 * np.sort(z)[-self.size // 2]
            idle = loosest[light & ~self._dropped[self.index[loosest]]]
            if len(idle) > len(s) / 10:
                self._drop(idle)
        entering = np.flatnonzero(slack < near)
        if entering.size:
            # Violated soft rows can stay violated, so they may far outnumber the columns.
            most = self.size // 2 + 100 + int((self.primal[1] > self.primal[0]).sum())
            entering = entering[np.argsort(slack[entering])[:most]]
            self._add(entering, slack[entering], self.mu, self.tight_slack)
        return bool(entering.size)

    def _add(self, index: Array, slack: Array, mu: float, least: float) -> None:
        """Take rows in, centred at mu, with slacks that the next steps will make good."""
        soft, w = self.program.soft[index], self.program.weights[index]
        z = np.minimum(mu / (np.abs(slack) + least), w / 2)
        y = np.where(soft, w - z, 1)
        count = len(self.index)
        self._store[count : count + len(index)] = self.program.rows[index] @ self.program.whitening
        self.index = np.r_[self.index, index]
        self.primal = np.hstack([self.primal, [mu / z, soft * mu / y]])
        self.dual = np.hstack([self.dual, [z, y]])
        self.live = np.hstack([self.live, [np.ones(len(index)), soft]])

    def _drop(self, places: Array) -> None:
        self._dropped[self.index[places]] = True
        order = np.arange(len(self.index) - len(places))
        holes = places[places < len(order)]
        order[holes] = np.setdiff1d(np.arange(len(order), len(self.index)), places)
        self._store[holes] = self._store[order[holes]]
        self.index = self.index[order]
        self.primal, self.dual, self.live = (
            part[:, order] for part in (self.primal, self.dual, self.live)
        )

    def residuals(self) -> tuple[Array, Array]:
        s, t = self.primal
        return (
            self.program.limits[self.index] - self.A @ self.x - s + t,
            -self.cost - self.dual[0] @ self.A,
        )

    def step(self, unmet: Array, imbalance: Array, single: bool) -> None:
        stiffness = 1 / (self.primal / self.dual).sum(axis=0)
        single = single and self._single_will_do
        factor = _factor(self.A, stiffness, np.float32 if single else np.float64)
        signs = np.array([[1.0], [-1.0]]) * self.live

        def newton(change: Array) -> _Move:
            """The step that meets the equations and alters primal·dual by `change`."""
            pull = unmet - (signs * change / self.dual).sum(axis=0)
            dx = dtrsv(factor, dtrsv(factor, imbalance + (stiffness * pull) @ self.A, trans=1))
            dual = signs * (stiffness * (self.A @ dx - pull))
            primal = self.live * (change - self.primal * dual) / self.dual
            shrink = -np.array(
                [(primal / self.primal.clip(1e-300)).min(), (dual / self.dual).min()]
            )
            return _Move(dx, primal, dual, 1 / shrink.clip(_TO_BOUNDARY))

        def products_after(move: _Move, extra: float = 0) -> Array:
            forward, back = np.minimum(move.lengths + extra, 1)
            return (self.primal + forward * move.primal) * (self.dual + back * move.dual)

        products = self.primal * self.dual
        move = newton(-products)
        lag, size = np.linalg.norm(imbalance), 1 + np.linalg.norm(self.x)
        error = np.linalg.norm(imbalance - move.dual[0] @ self.A)
        if single and error > max(0.2 * lag, 0.01 * self.gap / size):
            self._single_will_do = False
            return self.step(unmet, imbalance, single=False)
        target = self.mu * (products_after(move).sum() / products.sum()) ** 3
        if self._costless:  # a gap that closes before the duals balance jams the method
            target = max(target, self.mu * min(1, 0.1 * lag * size / self.gap))
        change = target - products - move.primal * move.dual
        move = newton(change)
        for _ in range(_CORRECTORS):  # Gondzio's, which lengthen the step
            if move.lengths.min() > 0.9:
                break
            trial = products_after(move, 0.25)
            change = change + (trial.clip(target / 10, target * 10) - trial).clip(-10 * target)
            longer = newton(change)
            if longer.lengths.sum() < move.lengths.sum() + 0.02:
                break
            move = longer
        forward, back = _TO_BOUNDARY * move.lengths
        self.x = self.x + forward * move.x
        self.primal = self.primal + forward * move.primal
        self.dual = self.dual + back * move.dual


def _factor(A: Array, stiffness: Array, kind: type[np.floating]) -> Array:
    """The upper Cholesky factor of AᵀDA, shifted as little as rounding allows."""
    scaled = np.multiply(A, np.sqrt(stiffness)[:, None], out=np.empty(A.shape, kind))
    normal = (scaled.T @ scaled).astype(float, copy=False)
    diagonal = normal.diagonal().copy()
    for shift in np.finfo(kind).eps * np.array([1, 1e1, 1e3, 1e6]):
        np.fill_diagonal(normal, diagonal * (1 + shift) + 1e-16 * diagonal.mean())
        try:
            return np.linalg.cholesky(normal).T
        except np.linalg.LinAlgError:
            continue
    raise SolverError("its normal equations became singular")
