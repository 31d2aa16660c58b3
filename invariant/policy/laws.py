"""State feedbacks, for inputs and for disturbances. Their values are in unit coordinates."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from invariant.arrays import Array, chosen, clip, in_blocks, times
from invariant.domains import Ball, Box, Domain, Finite, Polytope
from invariant.dynamics import Model
from invariant.identify.linear import Linear
from invariant.identify.multiquadrics import Multiquadrics

OVERDRIVE = 1.04  # times tanh, so that a law reaches the very limits of its domain
_MANY = 100  # points, from which two passes over them pay
_BLOCK = 100_000  # values of a layer at a time, which then stay in the cache


@dataclass(frozen=True, eq=False)
class Network(Model):
    """middle + reach · tanh(an affine function + a network), kept in a domain.

    The hidden layers apply s / √(1 + s²), which without AVX-512 is eight times as fast as tanh.

    Attributes:
        direct: The affine function, shape (axes + 1, values), with the biases last.
        layers: Likewise for each layer of the network, if there is one. The last is affine.
    """

    domain: Domain
    middle: Array
    reach: Array
    direct: Array
    layers: tuple[Array, ...] = ()

    def __call__(self, points: Array) -> Array:
        last = in_blocks(lambda rows: self.activations(rows)[-1], points, self._block)
        squashed = clip(OVERDRIVE * last, -1.0, 1.0)
        return saturate(self.domain, self.middle + self.reach * squashed)

    def activations(self, points: Array) -> list[Array]:
        """The points, each hidden layer, and the last tanh."""
        seen, total = [points], _affine(points, self.direct)
        for layer in self.layers[:-1]:
            sums = _affine(seen[-1], layer)
            sizes = sums * sums
            sizes += 1
            sums /= np.sqrt(sizes, out=sizes)
            seen.append(sums)
        return [
            *seen,
            np.tanh(total + _affine(seen[-1], self.layers[-1]) if self.layers else total),
        ]

    @cached_property
    def _block(self) -> int:
        return _BLOCK // max(each.shape[1] for each in (self.direct, *self.layers))

    @property
    def cost(self) -> float:
        return sum(3 * each.shape[1] + 0.04 * each.size for each in (self.direct, *self.layers))


@dataclass(frozen=True, eq=False)
class Greedy(Model):
    """The row of `options` with the highest score, at a point that is kept within `reach`."""

    scores: Model
    options: Array
    reach: float = 1.0

    def __call__(self, points: Array) -> Array:
        points = clip(points, -self.reach, self.reach).real
        if len(points) < _MANY or self._in_single_precision is None:
            best = self.scores(points).T.argmax(axis=0)
        else:
            rough, error = self._in_single_precision
            best = (scores := rough(points.astype(np.float32)).T).argmax(axis=0)
            close = np.flatnonzero((scores >= scores.max(axis=0) - error).sum(axis=0) > 1)
            best[close] = self.scores(points[close]).argmax(axis=1)
        return chosen(self.options[:, :, None], best).T

    @cached_property
    def _in_single_precision(self) -> tuple[Model, float] | None:
        """Scores that are twice as quick, and a lead that their rounding cannot explain."""
        exact = self.scores
        if not (isinstance(exact, Linear) and isinstance(exact.terms, Multiquadrics)):
            return None
        rough = Linear(exact.terms, exact.coefficients.astype(np.float32))
        points = exact.terms.centers
        return rough, 4 * float(np.abs(rough(points.astype(np.float32)) - exact(points)).max())

    @property
    def cost(self) -> float:
        return self.scores.cost + len(self.options)


@dataclass(frozen=True, eq=False)
class Steady(Model):
    value: Array

    def __call__(self, points: Array) -> Array:
        return 0 * points[:, :1] + self.value

    @property
    def cost(self) -> float:
        return 1.0


@dataclass(frozen=True, eq=False)
class Tied(Model):
    """A policy whose inputs on some axes follow the feedback that the data were taken under."""

    policy: Model
    feedback: Model
    axes: tuple[int, ...]
    domain: Domain

    def __call__(self, points: Array) -> Array:
        return self.imposed(points, self.policy(points))

    def imposed(self, points: Array, u: Array) -> Array:
        u = u.copy(order="K")
        u[:, list(self.axes)] = self.feedback(points)
        return saturate(self.domain, u)

    @property
    def cost(self) -> float:
        return self.policy.cost + self.feedback.cost


def saturate(domain: Domain, u: Array) -> Array:
    """Rows brought into a domain in unit coordinates, by a formula that can be exported."""
    if isinstance(domain, Box):
        return clip(u, domain.lower, domain.upper)
    if isinstance(domain, Ball):
        return u / np.sqrt(np.maximum(np.square(u).sum(axis=1), 1))[:, None]
    if isinstance(domain, Polytope):  # along the ray from a point inside
        inside = domain.deepest_point
        overshoot = times(u - inside, (domain.A.T / (domain.b - domain.A @ inside))).max(axis=1)
        return inside + (u - inside) / np.maximum(overshoot, 1)[:, None]
    points = domain.points if isinstance(domain, Finite) else domain.sample(256, sobol=True)
    nearness = 2 * points @ u.T.real - np.square(points).sum(axis=1)[:, None]
    return chosen(points[:, :, None], nearness.argmax(axis=0)).T


def _affine(rows: Array, weights: Array) -> Array:
    sums = times(rows, weights[:-1])
    sums += weights[-1]
    return sums
