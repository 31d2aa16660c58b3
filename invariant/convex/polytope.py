"""The invariant polytope of a linear system: its model, its feedback and what disturbs it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, in_blocks
from invariant.convex import scope
from invariant.convex.admissible import Empty, admissible_set
from invariant.convex.plant import TIED, Linearization, Plant, spectral_radius
from invariant.convex.regions import directions, faces, support
from invariant.convex.results import NO_REST_POINT, common_fields
from invariant.domains import Box, Polytope
from invariant.dynamics import Modelled, Simulated
from invariant.identify import Identified
from invariant.policy.laws import saturate
from invariant.sets import InvariantPolytope

_SAMPLES = 1000  # of each kind: within the domains, and on their edges
_LINEAR = 1e-6  # half-widths: single precision passes, and the miss counts as a disturbance
_ROUNDING = 1e-11  # a smaller miss does not, or no system on the edge of stability would have a set
_ERROR_SPARE = 1.2  # times the sampled errors, as the worst state was probably not drawn
_ON_CIRCLE = 1e-9  # an eigenvalue so near the unit circle lies on it
_SPLIT = 1e-5  # by which rounding may move a repeated eigenvalue
_LONGEST_PERIOD = 720
_STEADY_SPARE = 1e-4  # of a limit, which the state that an orbit tends to must keep clear of
_LOOKS = 150  # at each limit along an orbit, when gains are compared
_ABOUT_AS_LARGE = 0.95  # of the best volume: the fastest such loop is taken, as it has fewer faces
_BULGE = 1e-4  # half-widths by which a flow may stray between the times at which it is checked
_NOISE_ROWS = 20_000  # of the recorded noise, which reach about four standard deviations
_DRIFTS = (
    "Nearly every orbit drifts for ever, as a mass without friction does, so the set has no "
    "volume. Add an input that steadies it, or give a gain that does."
)


def find_polytope(
    identified: Identified,
    gain: ArrayLike | None,
    center: ArrayLike | None,
    rng: np.random.Generator,
) -> InvariantPolytope:
    scope.require_linear_feedback(identified)
    scope.require_flat_faces(identified)
    z, a = _probes(identified, rng)
    weights = _linear_fit(identified, z, a)
    plant = Plant(identified, lambda z, a: _with_ones(z, a) @ weights)
    if not (rests := plant.rest_points(center, rng)):
        raise ValueError(NO_REST_POINT)
    linear = plant.linearized(rests[0], gain)
    if plant.tied:  # the model holds under the recorded feedback alone
        u = linear.input - (z - linear.center) @ linear.fixed_gain.T
        used = _covered(identified, z, a) & (np.abs(u).max(axis=1) <= 1)
        misses = plant.departure(z[used], u[used])
        scope.require_linear("The recorded feedback", misses.max(initial=0), TIED)
    w = a[:, len(linear.input) :]
    loops = [_Loop(plant, weights, linear, each, z, w) for each in linear.regulators()]
    loop = _largest(loops, rng)
    try:
        limits = [loop.limits(), *(loop.between(each) for each in _part_ways(identified, z, a))]
        rows, bounds = map(np.concatenate, zip(*limits, strict=True))
        rows, bounds = admissible_set(loop.A, rows, bounds, loop.push)
    except Empty:
        raise ValueError(_why_empty(identified)) from None
    _require_volume(rows, bounds)
    X, fields = plant.problem.X, common_fields(identified, linear, loop.gain, "polytope")
    return InvariantPolytope(
        **fields, A=rows / X.scale, b=bounds + rows / X.scale @ fields["center"]
    )


@dataclass(frozen=True, eq=False)
class _Loop:
    """The linear model under one gain. At the states z, the ensemble is compared with it."""

    plant: Plant
    weights: Array
    linear: Linearization
    gain: Array
    z: Array
    w: Array

    @cached_property
    def A(self) -> Array:
        """From the fit itself, which finite differences would blur."""
        return self._closed(self.weights)

    @cached_property
    def rows(self) -> Array:
        return self.linear.closed(self.gain)[1]

    @cached_property
    def settling(self) -> int:
        """The steps in which the slowest mode that decays does so by a factor of a thousand."""
        sizes = np.abs(np.linalg.eigvals(self.A))
        slowest = sizes[sizes < 1 - _ON_CIRCLE].max(initial=0.1)
        return len(self.A) + int(np.log(1e-3) / np.log(slowest))

    def push(self, rows: Array) -> Array:
        """The support function of the disturbances and the model's errors together."""
        worst = self._disturbed(rows, self.weights)
        if len(self._errors):
            worst += in_blocks(lambda some: (some @ self._errors.T).max(axis=1), rows, 64).clip(0)
        return worst

    def limits(self) -> tuple[Array, Array]:
        """The rows to carry back. Where orbits need not come to the rest point, there are more.

        Those keep the limit points a little inside, without which the rows would never end.
        """
        if (radius := spectral_radius(self.A)) > 1 + _ON_CIRCLE:
            if radius < 1 + _SPLIT:
                raise ValueError(_DRIFTS)
            raise ValueError(
                f"The loop is unstable: a mode grows by {radius:.6g} times at each step, so the "
                "set has no volume. Add an input that steadies it, or give a gain that does."
            )
        if radius < 1 - _ON_CIRCLE:
            if (self._along_orbits()[1] < -0.2 * self.linear.room.max()).any():
                raise Empty  # by far, and the exact answer may take very many rows
            return self.rows, self._room
        steady = self.rows @ self._limit()
        if self.push(steady).max() > _ROUNDING:  # such pushes add up for ever
            raise Empty
        return np.r_[self.rows, steady], np.r_[self._room, (1 - _STEADY_SPARE) * self._room]

    def between(self, weights: Array) -> tuple[Array, Array]:
        """X's limits on the state that a flow reaches with a part of its move."""
        rows, bounds = faces(self.plant.problem.X.unit)
        room = bounds - rows @ self.linear.center - self._disturbed(rows, weights)
        return rows @ self._closed(weights), room

    def size(self, rays: Array) -> float:
        """About the volume, from how far the set reaches along these uniform directions."""
        if spectral_radius(self.A) > 1 + _ON_CIRCLE:
            return -1.0
        rows, bounds = self._along_orbits()
        if bounds.min() < 0:
            return float(np.tanh(bounds.min())) / 2
        rows = rows / bounds.clip(1e-9)[:, None]
        # Rays through an ellipsoid of about the set's shape, or a thin set would be missed.
        sizes, axes = np.linalg.svd(rows, full_matrices=False)[1:]
        reach = 1 / (rays / sizes @ axes @ rows.T).max(axis=1)
        return float(np.mean(reach ** len(sizes)) / sizes.prod())

    def _closed(self, weights: Array) -> Array:
        n, m = len(self.linear.A), len(self.linear.input)
        return np.eye(n) + weights[:n].T - weights[n : n + m].T @ self._whole_gain

    def _disturbed(self, rows: Array, weights: Array) -> Array:
        if (W := self.plant.problem.W) is None:
            return np.zeros(len(rows))
        seen = rows @ weights[-1 - W.dim : -1].T
        return support(W.unit, seen) - seen @ self.plant.pushes.mean(axis=0)

    def _along_orbits(self) -> tuple[Array, Array]:
        """The limits at some steps of an orbit, with about the pushes that they have had."""
        stride = -(-self.settling // _LOOKS)
        leap, rows = np.linalg.matrix_power(self.A, stride), [self.rows]
        for _ in range(self.settling // stride):
            rows.append(rows[-1] @ leap)
        pushes = self.push(np.vstack(rows)).reshape(len(rows), -1)
        lost = stride * pushes.cumsum(axis=0) - (stride - 1) * pushes[0] - pushes
        return np.vstack(rows), (self._room - lost.clip(0)).ravel()

    def _limit(self) -> Array:
        """The limit of A's powers, in steps of the period of its modes on the unit circle."""
        modes = np.linalg.eigvals(self.A)
        lasting, periods = modes[np.abs(modes) > 1 - _ON_CIRCLE], np.arange(1, _LONGEST_PERIOD + 1)
        returns = np.abs(lasting ** periods[:, None] - 1).max(axis=1) < 1e-6
        if not returns.any():
            raise ValueError(
                "The system oscillates without damping, so its set is round and no polytope is "
                f"invariant. {scope.TRY_ELLIPSOID}"
            )
        turn = np.linalg.matrix_power(self.A, period := int(periods[returns][0]))
        limit = np.linalg.matrix_power(turn, 1 + 5 * self.settling // period)
        if np.abs(limit @ turn - limit).max() > 1e-7:
            raise ValueError(_DRIFTS)
        return limit

    @cached_property
    def _whole_gain(self) -> Array:
        return self.linear.whole(self.gain)

    @cached_property
    def _errors(self) -> Array:
        """Where the models' next states lie from the linear one's, at states within the limits."""
        linear, identified = self.linear, self.plant.identified
        d = self.z - linear.center
        d /= (d @ self.rows.T / linear.room.clip(1e-9)).max(axis=1, keepdims=True).clip(1)
        z, a = linear.center + d, np.c_[linear.input - d @ self._whole_gain.T, self.w]
        rest = np.r_[linear.input, self.plant.pushes.mean(axis=0)]
        fitted = self.plant.move(z, a) - self.plant.move(linear.center[None], rest[None])
        models = identified.nominal, *identified.members
        errors = np.vstack([each.move(z, a) - fitted for each in models])
        errors[:, np.abs(errors).max(axis=0) < _ROUNDING] = 0
        return _ERROR_SPARE * errors[errors.any(axis=1)]

    @cached_property
    def _room(self) -> Array:
        """Less the furthest that the recorded noise, replayed in its order, drives the loop."""
        record = self.plant.identified.record
        if record is None or record.noise is None or spectral_radius(self.A) > 1 + _ON_CIRCLE:
            return self.linear.room
        drift, span, power = record.noise[:_NOISE_ROWS].copy(), 1, self.A
        while span < min(self.settling, len(drift)):  # each pass doubles the steps summed
            drift[span:] += drift[:-span] @ power.T
            span, power = 2 * span, power @ power
        return self.linear.room - np.abs(drift @ self.rows.T).max(axis=0)


def _probes(identified: Identified, rng: np.random.Generator) -> tuple[Array, Array]:
    """Uniform states and actions, and others on the edges, where a saturation shows first."""
    problem = identified.nominal.problem
    z, a = problem.sample(2 * _SAMPLES, rng)
    parts = (problem.X, z), (problem.U, a[:, : problem.input_dim])
    for domain, points in parts:
        if domain:
            unit, middle = domain.unit, points.mean(axis=0)
            region = unit if isinstance(unit, Polytope) else Box(unit.lower, unit.upper)
            points[:_SAMPLES] = saturate(region, middle + 4 * (points[:_SAMPLES] - middle))
    return z, a


def _with_ones(*columns: Array) -> Array:
    return np.hstack([*columns, np.ones((len(columns[0]), 1))])


def _covered(identified: Identified, z: Array, a: Array) -> Array:
    """The probes at which there are data, if there are enough of those for a fit."""
    rows = np.ones(len(z), bool)
    if identified.gaps:
        problem, free = identified.nominal.problem, getattr(identified.nominal, "free", ())
        rows = identified.gaps(problem.regressors(z, a[:, list(free)]))[:, 0] <= 0
    return rows if rows.sum() > 5 * (z.shape[1] + a.shape[1]) else np.ones(len(z), bool)


def _linear_fit(identified: Identified, z: Array, a: Array) -> Array:
    """The weights of z, a and 1 in the move. Noise may leave a model some spurious terms."""
    rows = _covered(identified, z, a)
    points, moves = _with_ones(z, a)[rows], identified.nominal.move(z, a)[rows]
    weights = np.linalg.lstsq(points, moves)[0]
    noise = 0.0 if identified.error is None else float(identified.error.max())
    scope.require_linear("The system", np.abs(points @ weights - moves).max(), _LINEAR + noise)
    return weights


def _part_ways(identified: Identified, z: Array, a: Array) -> list[Array]:
    """For a flow: such weights for the moves up to some times within a step."""
    nominal = identified.nominal
    if isinstance(nominal, Simulated) and nominal.problem.continuous:
        moves = nominal.part(parts := nominal.parts(_BULGE)).move(z, a)
    elif isinstance(nominal, Modelled) and nominal.part:
        moves, parts = nominal.part.move(z, a), nominal.parts
    else:
        return []
    weights = np.linalg.lstsq(_with_ones(z, a), moves)[0]
    same = np.eye(len(weights))
    step = same + np.pad(weights, ((0, 0), (0, len(weights) - z.shape[1])))
    return [(np.linalg.matrix_power(step, k) - same)[:, : z.shape[1]] for k in range(1, parts)]


def _largest(loops: list[_Loop], rng: np.random.Generator) -> _Loop:
    if len(loops) == 1:
        return loops[0]
    rays = directions(2 * _SAMPLES, len(loops[0].A), rng)
    sizes = [loop.size(rays) for loop in loops]
    enough = min(max(sizes), _ABOUT_AS_LARGE * max(sizes))
    good = [loop for loop, size in zip(loops, sizes, strict=True) if size >= enough]
    return min(good, key=lambda loop: loop.settling)


def _require_volume(rows: Array, bounds: Array) -> None:
    """Where the rest point lies on a limit, the set may be flat."""
    from scipy.optimize import linprog

    if bounds.min() > _LINEAR:
        return
    cost, lifted = -np.eye(rows.shape[1] + 1)[-1], _with_ones(rows)
    deepest = linprog(cost, lifted, bounds, bounds=(None, None)).x
    if deepest is None or np.min(bounds - rows @ deepest[:-1]) <= _LINEAR:
        raise ValueError(
            "The set has no volume: the system rests on a limit, and nearly every orbit crosses "
            "it on the way. Widen that limit a little."
        )


def _why_empty(identified: Identified) -> str:
    problem, causes = identified.nominal.problem, []
    if problem.W:
        causes.append(("the disturbances", "narrow W"))
    if identified.members:
        causes.append(("the model's error", "record more data"))
    if identified.is_noisy:
        causes.append(("the noise", 'pass noise="sensor" if it is in the readings alone'))
    what, remedies = zip(*causes or [("a slow drift", "steady it with an input")], strict=True)
    under = " under every linear feedback tried" if problem.U else ""
    return (
        f"The polytope is empty{under}: {' and '.join(what)} can drive every state over a limit. "
        f"Widen the limits, or {', or '.join(remedies)}."
    )
