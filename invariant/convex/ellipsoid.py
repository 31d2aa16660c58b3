"""An invariant ellipsoid within `inner`.

The linearisation proposes shapes and gains. Each is shrunk until the system itself keeps sampled
states in it, and the largest until a search finds no state that it fails for.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array
from invariant.convex import scope
from invariant.convex.plant import TIED, Linearization, Plant
from invariant.convex.regions import directions
from invariant.convex.results import NO_REST_POINT, common_fields
from invariant.convex.shapes import shapes
from invariant.dynamics import ROUNDING, worst_of
from invariant.identify import Identified
from invariant.policy.laws import saturate
from invariant.sets import Formula, InvariantEllipsoid

_MOST_CENTERS = 3
_TRIALS = 1000  # on which shapes are compared
_SEARCHED = 6000  # trials that a search starts from
_CLIMBERS, _TRIES, _CLIMBS = 30, 12, 16  # the worst trials, the tries round each, and the rounds
_SHRINK, _SMALLEST = 0.8, 1e-3  # of the radius, on the way down to one that passes
_HALVINGS = 6
_SPARE = 0.996  # of a radius that passed, for the failures that the search overlooks
_MOST_SEARCHES = 30
_RESHAPES, _MOST_SLOW_TESTS = 600, 40  # random changes tried, and of those how many against inner
_NEAR = 0.2  # of its radius, at which a shape is mended: there curvature matters little
_WORTHWHILE = 0.03  # of the volume: a smaller gain does not repay a second search

# A trial is a point of the unit ball, followed by a disturbance before its saturation.
Test = Callable[["_Ellipsoid", Array], Array]  # positive for the trials that fail


@dataclass(frozen=True, eq=False)
class _Ellipsoid:
    """The states center + axes · p for |p| ≤ 1, under v = −gain · d."""

    plant: Plant
    inner: Formula
    linear: Linearization
    axes: Array
    gain: Array

    @property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.axes)[1])

    def scaled(self, factor: float) -> _Ellipsoid:
        return replace(self, axes=factor * self.axes)

    def varied(self, blur: float, rng: np.random.Generator) -> _Ellipsoid:
        """One of the same volume, with a random change of shape and gain."""
        n, push = len(self.axes), blur / 2 * rng.normal(size=self.gain.shape)
        change = np.eye(n) + blur * rng.normal(size=(n, n))
        axes = self.axes @ change / abs(np.linalg.det(change)) ** (1 / n)
        return replace(self, axes=axes, gain=self.gain + push @ np.linalg.inv(self.axes))

    def passes(self, trials: Array, tests: Sequence[Test]) -> bool:
        """The tests run in their order, so a map is only called within the limits."""
        return all((test(self, trials) <= 0).all() for test in tests)

    def breaks_limits(self, trials: Array) -> Array:
        (z, a), problem = self._points(trials), self.plant.problem
        u, excess = a[:, : problem.input_dim], [problem.X.unit.margin(z)]
        if problem.U:
            excess.append(problem.U.unit.margin(u))
        if self.plant.tied:
            excess.append(self.plant.departure(z, u) - TIED)
        return worst_of(*excess, self.plant.identified.nominal.violation(z, a)) - ROUNDING

    def strays(self, trials: Array) -> Array:
        """For a flow, between the time steps."""
        (z, a), dynamics = self._points(trials), self.plant.identified.nominal
        flows = dynamics.problem.continuous
        between = dynamics.on_the_way(z, a, dynamics.move(z, a)) if flows else None
        return worst_of(np.full(len(z), -1.0), between) - ROUNDING

    def leaks(self, trials: Array) -> Array:
        (z, a), identified = self._points(trials), self.plant.identified
        d, inverse = trials[:, : len(self.axes)] @ self.axes.T, np.linalg.inv(self.axes)
        ends = (d + each.move(z, a) for each in (identified.nominal, *identified.members))
        radii = [np.linalg.norm(end @ inverse.T, axis=1) for end in ends]
        return np.max(radii, axis=0) - 1 - ROUNDING

    def leaves_inner(self, trials: Array) -> Array:
        return self.inner._unit_value(self._points(trials)[0])

    def _points(self, trials: Array) -> tuple[Array, Array]:
        problem, linear, n = self.plant.problem, self.linear, len(self.axes)
        d = trials[:, :n] @ self.axes.T
        w = saturate(problem.W.unit, trials[:, n:]) if problem.W else trials[:, n:]
        u = linear.input - d @ linear.whole(self.gain).T
        return problem.X.unit.wrap(linear.center + d), np.c_[u, w]


_QUICK: tuple[Test, ...] = (_Ellipsoid.breaks_limits, _Ellipsoid.leaks, _Ellipsoid.strays)
_ALL = (*_QUICK, _Ellipsoid.leaves_inner)


def find_ellipsoid(
    identified: Identified,
    get_inner: Callable[[], Formula],
    gain: ArrayLike | None,
    center: ArrayLike | None,
    rng: np.random.Generator,
) -> InvariantEllipsoid:
    scope.require_linear_feedback(identified)
    plant = Plant(identified, identified.nominal.move)
    X, trials = plant.problem.X, _trials(plant, _TRIALS, rng)
    if not (rests := plant.rest_points(center, rng)):
        raise ValueError(NO_REST_POINT)
    linears, inner = [plant.linearized(rest, gain) for rest in rests], get_inner()
    held = inner._holds(np.array([each.center for each in linears]))
    groups = (_proposed(plant, inner, linears[k]) for k in np.flatnonzero(held))
    proposed = [each for group in islice(filter(None, groups), _MOST_CENTERS) for each in group]
    if not proposed:
        reason = " ".join(inner.facts.get("notes", ()))
        raise ValueError(
            "No stable rest point with room for the disturbances was found within inner, so there "
            f"is no ellipsoid. {reason or 'Use inner itself, or give a center= or a gain=.'}"
        )
    mended = (_largest_first([_mended(each, trials, rng)], trials) for each in proposed[-1:])
    for ellipsoid in chain(_largest_first(proposed, trials), chain.from_iterable(mended)):
        # A reshaped one may only have learned to dodge the trials, so it is not the only one tried.
        starts = dict.fromkeys([ellipsoid, _reshaped(ellipsoid, trials, rng)])
        if passed := [found for each in starts if (found := _searched(each, trials, rng))]:
            found = max(passed, key=lambda each: each.log_volume)
            inverse = np.linalg.inv(found.axes) / X.scale
            fields = common_fields(identified, found.linear, found.gain, "ellipsoid")
            return InvariantEllipsoid(**fields, P=inverse.T @ inverse)
    raise ValueError(
        "No ellipsoid round a rest point is invariant: large ones leave inner or meet curvature, "
        "and disturbances, switches or the model's error push states out of small ones. "
        "Use inner itself, narrow W or record more data."
    )


def _proposed(plant: Plant, inner: Formula, linear: Linearization) -> list[_Ellipsoid]:
    """The shapes at one rest point, for the least ellipsoid of their spread round the pushes."""
    count = len(plant.pushes)
    z, u = (np.tile(each, (count, 1)) for each in (linear.center, linear.input))
    effects = plant.move(z, np.c_[u, plant.pushes]) if plant.problem.W else 0 * z
    spread = effects.T @ effects / count
    D = spread * ((effects @ np.linalg.pinv(spread)) * effects).sum(axis=1).max()
    return [
        _Ellipsoid(plant, inner, linear, np.linalg.cholesky(Q), gain)
        for Q, gain in shapes(linear, D)
        if np.linalg.eigvalsh(Q)[0] > 1e-14
    ]


def _trials(plant: Plant, count: int, rng: np.random.Generator) -> Array:
    """Most lie on the rim, with an extreme disturbance."""
    points = directions(count, n := plant.problem.X.dim, rng)
    points[::4] *= rng.random((len(points[::4]), 1)) ** (1 / min(n, 3))
    return np.c_[points, 2 * rng.normal(size=(count, plant.pushes.shape[1]))]


def _largest_first(proposed: list[_Ellipsoid], trials: Array) -> Iterator[_Ellipsoid]:
    """Shrunk to pass all tests. The slow one is run only where it could change the order."""
    waiting = [(found, False) for each in proposed if (found := _shrunk(each, trials, _QUICK))]
    while waiting:
        waiting.sort(key=lambda entry: entry[0].log_volume)
        ellipsoid, tested = waiting.pop()
        if tested:
            yield ellipsoid
        elif found := _shrunk(ellipsoid, trials, _ALL):
            waiting.append((found, True))


def _shrunk(ellipsoid: _Ellipsoid, trials: Array, tests: Sequence[Test]) -> _Ellipsoid | None:
    """The largest copy that passes. Under disturbances small ones fail too, so it goes down."""

    def passes(factor: float) -> bool:
        return ellipsoid.scaled(factor).passes(trials, tests)

    low = high = 1.0
    while not passes(low):
        # Short steps at first, as the radii that withstand a disturbance may be few.
        low, high = low * max(_SHRINK, 0.98 * low), low
        if low < _SMALLEST:
            return None
    for _ in range(_HALVINGS if low < high else 0):
        middle = (low + high) / 2
        low, high = (middle, high) if passes(middle) else (low, middle)
    return ellipsoid.scaled(low)


def _mended(start: _Ellipsoid, trials: Array, rng: np.random.Generator) -> _Ellipsoid:
    """A shape that leaks least. At a switch or a kink, no one linearisation tells which that is."""
    best = start.scaled(_NEAR)
    least = best.leaks(trials).max()
    for blur in np.geomspace(0.5, 0.02, _RESHAPES) / len(start.axes):
        tried = best.varied(blur, rng)
        if tried.passes(trials, [_Ellipsoid.breaks_limits]):
            leak = tried.leaks(trials).max()
            best, least = (tried, leak) if leak < least else (best, least)
    return best.scaled(2 / _NEAR)


def _reshaped(start: _Ellipsoid, trials: Array, rng: np.random.Generator) -> _Ellipsoid:
    """A larger one by random changes of shape and gain, as curvature may call for other ones."""
    best, n, slow_tests = start, len(start.axes), 0
    for blur in np.geomspace(0.3, 0.03, _RESHAPES) / n:
        tried = best.varied(blur, rng).scaled(1 + blur * rng.random() / 2)
        if tried.passes(trials, _QUICK):
            best = tried if tried.passes(trials, [_Ellipsoid.leaves_inner]) else best
            if (slow_tests := slow_tests + 1) == _MOST_SLOW_TESTS:
                break
    return best if best.log_volume > start.log_volume + _WORTHWHILE else start


def _searched(start: _Ellipsoid, trials: Array, rng: np.random.Generator) -> _Ellipsoid | None:
    """Shrink it until two searches in a row, the second a little further in, find no failure."""
    ellipsoid, passed = start, False
    for _ in range(_MOST_SEARCHES):
        failures = np.vstack([_failures(ellipsoid, test, rng) for test in _ALL])
        if passed and not len(failures):
            return ellipsoid
        passed, trials = not len(failures), np.r_[trials, failures]
        if not (smaller := _shrunk(ellipsoid.scaled(_SPARE), trials, _ALL)):
            return None
        ellipsoid = smaller
    return None


def _failures(ellipsoid: _Ellipsoid, test: Test, rng: np.random.Generator) -> Array:
    """The trials that fail, after the worst of many have climbed by random steps."""
    n, trials = len(ellipsoid.axes), _trials(ellipsoid.plant, _SEARCHED, rng)
    worst = np.argsort(-(excess := test(ellipsoid, trials)))[:_CLIMBERS]
    trials, excess, rows = trials[worst], excess[worst], np.arange(_CLIMBERS)
    for blur in np.geomspace(0.6, 0.01, _CLIMBS + 2 * n) / np.sqrt(n):
        tries = rng.normal(trials.repeat(_TRIES, axis=0), blur)
        radii = np.linalg.norm(tries[:, :n], axis=1, keepdims=True)
        # Every other try is put on the rim, where most failures are.
        tries[:, :n] /= np.where(np.arange(len(tries))[:, None] % 2, radii, radii.clip(1))
        tries = np.concatenate([trials[:, None], tries.reshape(_CLIMBERS, _TRIES, -1)], axis=1)
        values = test(ellipsoid, tries.reshape(-1, trials.shape[1])).reshape(_CLIMBERS, -1)
        trials, excess = tries[rows, values.argmax(axis=1)], values.max(axis=1)
    return trials[~(excess <= 0)]
