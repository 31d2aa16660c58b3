"""Rest points of a system, and its linearisations there. All is in unit coordinates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, as_floats, as_rows
from invariant.bases import embed
from invariant.convex.regions import faces
from invariant.domains import Finite
from invariant.dynamics import Modelled
from invariant.identify import Identified
from invariant.policy.choices import choices
from invariant.policy.gradients import slopes
from invariant.problem import Problem

TIED = 0.01  # of an input's half-range: a gain that comes so near a recorded feedback stands for it
_ON_EDGE = 1e-9  # a rest point this far beyond a limit lies on it
_STARTS = 48
_NEWTON_STEPS = 30
_NUDGE = 1e-4  # of finite differences: large enough for a map in single precision
_AT_REST = 1e-5  # of a typical move
_BLURS = (0.3, 0.1, 0.03, 0.01)  # of the rounds that look for a better rest point near the best
_APART = 0.1  # half-widths: rest points that lie nearer count as one
_INPUT_WEIGHTS = np.geomspace(1e-2, 1e4, 13)  # of the LQRs tried, against 1 for each state


@dataclass(frozen=True)
class Linearization:
    """d⁺ = A d + B v, for d = z − center and the part v of u − input that is free to choose.

    Attributes:
        fixed_gain: The part of the feedback that the user or the data have fixed. A includes it.
        steering: Takes v to the inputs.
        rows: With `room`, the limits: rows · (d, v) ≤ room.
    """

    center: Array
    input: Array
    A: Array
    B: Array
    fixed_gain: Array
    steering: Array
    rows: Array
    room: Array

    def whole(self, gain: Array) -> Array:
        """The gain of all the inputs, under v = −gain · d."""
        return self.fixed_gain + self.steering @ gain

    def closed(self, gain: Array) -> tuple[Array, Array]:
        """A and the rows, under v = −gain · d."""
        return self.A - self.B @ gain, self.rows @ np.vstack([np.eye(len(self.A)), -gain])

    def regulators(self, decay: float = 1.0) -> list[Array]:
        """LQR gains from firm to gentle, under which every mode shrinks by `decay` if it can."""
        from scipy.linalg import solve_discrete_are

        n, m = self.B.shape
        gains = []
        for weight in _INPUT_WEIGHTS if m else ():
            # A discount leaves alone the modes on the unit circle that no input moves.
            for discount in (1, 1 - 1e-3):
                A, B, R = discount / decay * self.A, discount / decay * self.B, weight * np.eye(m)
                try:
                    cost = solve_discrete_are(A, B, np.eye(n), R)
                except (np.linalg.LinAlgError, ValueError):
                    continue
                gains.append(np.linalg.solve(R + B.T @ cost @ B, B.T @ cost @ A))
                break
        return gains or [np.zeros((m, n))]


@dataclass(frozen=True, eq=False)
class Plant:
    """A system with its disturbance in the middle of W. Its points are z and the free inputs.

    Attributes:
        move: As for `Dynamics`.
    """

    identified: Identified
    move: Callable[[Array, Array], Array]

    @property
    def problem(self) -> Problem:
        return self.identified.nominal.problem

    @cached_property
    def tied(self) -> list[int]:
        """The inputs that the data tie to the state."""
        nominal, axes = self.identified.nominal, range(self.problem.input_dim)
        return [k for k in axes if isinstance(nominal, Modelled) and k not in nominal.free]

    @cached_property
    def free(self) -> list[int]:
        U = self.problem.U
        moving = np.flatnonzero(U.upper > U.lower).tolist() if U else []
        return [k for k in moving if k not in self.tied]

    @cached_property
    def pushes(self) -> Array:
        """Extreme disturbances."""
        return choices(W := self.problem.W, [2] * W.dim if W else [])

    @cached_property
    def limits(self) -> tuple[Array, Array]:
        """Rows on (z, u) with their bounds: X, U, and the region that the data cover."""
        X, U, identified = self.problem.X, self.problem.U, self.identified
        n, m = X.dim, self.problem.input_dim
        axes = np.eye(n + m)
        parts = [(*faces(X.unit), axes[:n])]
        parts += [(*faces(each), axes[n:]) for each in (U and U.unit, identified.inputs) if each]
        if (gaps := identified.gaps) and not X.periodic:
            seen = np.delete(axes, [n + k for k in self.tied], axis=0)
            parts.append((gaps.normals, gaps.offsets, seen))
        rows, bounds = np.vstack([A @ on for A, _, on in parts]), np.hstack([p[1] for p in parts])
        varies = rows[:, [*range(n), *(n + k for k in (*self.free, *self.tied))]].any(axis=1)
        return rows[varies], bounds[varies]

    def inputs(self, points: Array) -> Array:
        """All the inputs, with the tied ones as the recorded feedback gives them."""
        X, u = self.problem.X, np.zeros((len(points), self.problem.input_dim))
        u[:, self.free] = points[:, X.dim :]
        if self.tied and self.identified.feedback:
            u[:, self.tied] = self.identified.feedback(embed(points[:, : X.dim], X.periodic))
        return u

    def departure(self, z: Array, u: Array) -> Array:
        """How far the tied inputs among u are from the recorded feedback."""
        return np.abs(self.inputs(np.c_[z, u[:, self.free]]) - u).max(axis=1, initial=0)

    def rest_points(self, near: ArrayLike | None, rng: np.random.Generator) -> list[Array]:
        """Those within the limits, the deepest first; or the one found from `near`, a state x."""
        X, width = self.problem.X, self.problem.X.dim + len(self.free)
        if near is not None:
            x = as_rows(near, X.dim, "center")[0]
            if len(x) != 1 or not X.contains(x).all():
                raise ValueError(f"center must be one state in X, not {near!s}.")
            start = np.c_[X.to_unit(x), np.zeros((1, len(self.free)))]
            return list(self._ranked(self._settled(self._settled(start, X.dim))))
        z, a = self.problem.sample(_STARTS, rng)
        points = self._ranked(self._settled(np.r_[np.zeros((1, width)), np.c_[z, a[:, self.free]]]))
        for blur in _BLURS if len(points) else ():
            tries = rng.normal(points[0], blur, (_STARTS, width)).clip(-1, 1)
            points = self._ranked(np.r_[points, self._settled(tries)])
        distinct: list[Array] = []
        for point in points:
            if all(np.abs(point - other).max() > _APART for other in distinct):
                distinct.append(point)
        return distinct

    def linearized(self, point: Array, gain: ArrayLike | None) -> Linearization:
        """At a rest point. `gain` is the user's, in their units."""
        n, rows = self.problem.X.dim, self.limits[0]
        jacobian = slopes(self._calm_move, point[None], _NUDGE)[1][0]
        A, B, u = np.eye(n) + jacobian[:, :n], jacobian[:, n:], self.inputs(point[None])[0]
        fixed, steering = np.zeros((len(u), n)), np.eye(len(u))[:, self.free]
        if self.tied:
            fixed = -slopes(self.inputs, point[None], _NUDGE)[1][0, :, :n]
        if gain is not None:
            fixed = self._unit_gain(gain)
            A, B, steering = A - B @ fixed[self.free], B[:, :0], steering[:, :0]
        own = np.c_[rows[:, :n] - rows[:, n:] @ fixed, rows[:, n:] @ steering]
        room = self._slack(point[None])[0].clip(0)
        return Linearization(point[:n], u, A, B, fixed, steering, own, room)

    def _unit_gain(self, gain: ArrayLike) -> Array:
        X, U, matrix = self.problem.X, self.problem.U, np.atleast_2d(as_floats(gain, "gain"))
        if U is None or self.tied:
            cause = "the data tie the inputs to the state" if U else "this system has no inputs"
            raise ValueError(f"No gain can be chosen, as {cause}. Leave gain out.")
        if matrix.shape != (U.dim, X.dim) or not np.isfinite(matrix).all():
            raise ValueError(
                f"gain must be finite, with a row for each input and a column for each state: "
                f"shape {(U.dim, X.dim)}, not {matrix.shape}."
            )
        if matrix[U.upper == U.lower].any():
            raise ValueError("gain moves an input whose bounds coincide. Make that row 0.")
        return matrix * X.scale / U.scale[:, None]

    def _calm_move(self, points: Array) -> Array:
        z, u, W = points[:, : self.problem.X.dim], self.inputs(points), self.problem.W
        # The mean of a list of disturbances may be none that the map takes.
        calm = self.pushes if isinstance(W, Finite) else self.pushes.mean(axis=0)[None]
        return np.mean([self.move(z, np.c_[u, np.tile(w, (len(z), 1))]) for w in calm], axis=0)

    @cached_property
    def _tolerance(self) -> float:
        z, a = self.problem.sample(_STARTS, 0)
        return _AT_REST * float(np.median(np.abs(self.move(z, a)).max(axis=1))) + 1e-13

    def _settled(self, points: Array, first: int = 0) -> Array:
        """After Newton's method on the axes from `first` on, by steps of least length."""
        X = self.problem.X.unit
        for _ in range(_NEWTON_STEPS if first < points.shape[1] else 0):
            moves, jacobians = slopes(self._calm_move, points, _NUDGE)
            steps = (np.linalg.pinv(jacobians[..., first:], 1e-7) @ moves[..., None])[..., 0]
            before, points = points, points - np.pad(steps, ((0, 0), (first, 0)))
            points = np.c_[X.wrap(points[:, : X.dim]), points[:, X.dim :]].clip(-1, 1)
            if np.abs(points - before).max() < 1e-10:
                break
        return points

    def _slack(self, points: Array) -> Array:
        """An angle has half a turn of room either way, wherever it rests."""
        X, (rows, bounds) = self.problem.X, self.limits
        z = np.where(np.isin(np.arange(X.dim), X.periodic), 0, points[:, : X.dim])
        return bounds - np.c_[z, self.inputs(points)] @ rows.T

    def _ranked(self, points: Array) -> Array:
        """The rest points among these, by a logarithmic barrier for the limits."""
        X = self.problem.X.unit
        slack = np.c_[self._slack(points), -X.margin(points[:, : X.dim])]
        rests = np.abs(self._calm_move(points)).max(axis=1) <= self._tolerance
        kept = np.flatnonzero(rests & (slack.min(axis=1) >= -_ON_EDGE))
        barrier = -np.log(slack[kept].clip(_ON_EDGE)).sum(axis=1)
        return points[kept[np.argsort(barrier.round(6), kind="stable")]]


def spectral_radius(A: Array) -> float:
    return float(np.abs(np.linalg.eigvals(A)).max())
