"""The terminal set: ellipsoids round the places where safe orbits gather.

It need not be invariant. Its states must be safe, and safe orbits must pass through it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from invariant.arrays import Array, by_columns, in_blocks
from invariant.bases import embed
from invariant.domains import Domain
from invariant.dynamics import Model

_CANDIDATES = 300
_MOST_ELLIPSOIDS = 32
_SHRINK = 0.7  # an ellipsoid's radius, as a share of the way to the nearest unsafe state
_OVERHANG = 0.05  # half-widths beyond X's box, so that orbits may gather on X's edge
_WORTHWHILE = 0.03  # of the safe snapshots: an ellipsoid that adds fewer does not repay its cost
_PROBES = 1000  # states that are tried in each round
_ROUNDS = 8
_MOST_UNSAFE = 20_000


@dataclass(frozen=True, eq=False)
class TerminalSet:
    """The states z with |z·metric − center| ≤ radius for some centre. Angles lie on circles.

    Attributes:
        beyond: If given, the set also holds the states where this is positive.
    """

    metric: Array
    centers: Array
    radii: Array
    periodic: tuple[int, ...] = ()
    beyond: Model | None = None

    @classmethod
    def nowhere(cls, X: Domain) -> TerminalSet:
        """An empty one."""
        return cls(
            np.zeros((X.dim + len(X.periodic), 1)), np.ones((1, 1)), np.full(1, 1e-3), X.periodic
        )

    @cached_property
    def _lifted(self) -> tuple[Array, Array]:
        """Weights of y and y², and offsets, for each squared distance over the squared radius."""
        centers, squares = self.centers, self.radii[:, None] ** 2
        offsets = np.square(centers).sum(axis=1, keepdims=True)
        return np.c_[-2 * centers, np.ones(centers.shape)] / squares, offsets / squares

    def __call__(self, z: Array) -> Array:
        """g, which is −4 at a centre and 0 on the edge, and tends to 1 far away."""
        points = embed(z, self.periodic)
        y, (weights, offsets) = self.metric.T @ points.T, self._lifted
        squares = weights @ np.concatenate([y, y * y])
        squares += offsets
        nearest = squares.min(axis=0) if len(self.radii) > 1 else squares[0]
        g = (nearest - 1) / (nearest + 0.25)
        if self.beyond is None:
            return g
        return np.minimum(g, -by_columns(self.beyond(points)).max(axis=1))


def find_terminal_set(
    X: Domain,
    safe: Array,
    unsafe: Array,
    failures: Callable[[Array], Iterable[Array]],
    rng: np.random.Generator,
) -> TerminalSet | None:
    """Cover safe orbits with ellipsoids, and shrink them until no state tried in them is unsafe.

    Args:
        X: The states allowed, in unit coordinates.
        safe: Snapshots of safe orbits, shape (times, orbits, n).
        unsafe: States that are known to leave X.
        failures: Gives the unsafe ones among some states, for each of its tests in turn.
    """
    if X.is_windowed:  # orbits that go on for ever gather nowhere
        safe = safe[:, (np.abs(safe - safe.clip(*X.reach)) <= _OVERHANG).all(axis=(0, 2))]
    if not safe.size:
        return None
    points = embed(safe.reshape(-1, X.dim), X.periodic)
    # The covariance along orbits solves a Lyapunov equation, so its ellipsoids are near invariant.
    spread = np.atleast_2d(np.cov(points.T, bias=True))
    spread += (1e-3 * np.trace(spread) / len(spread) + 1e-8) * np.eye(len(spread))
    metric = np.linalg.inv(np.linalg.cholesky(spread)).T

    def measured(z: Array) -> Array:
        return embed(z, X.periodic) @ metric

    late = safe[-len(safe) // 3 :].reshape(-1, X.dim)
    spots = np.vstack([late.mean(axis=0), rng.permutation(late)[:_CANDIDATES]])
    spots = spots[np.unique(spots.round(2), axis=0, return_index=True)[1]]
    spots = spots[X.margin(spots) <= _OVERHANG]
    centers = measured(spots)
    room = np.minimum(spots - X.reach[0], X.reach[1] - spots) + _OVERHANG
    room /= np.sqrt(spread.diagonal()[: X.dim])
    room[:, X.periodic] = 100
    radii, gaps = room.min(axis=1), cdist(centers, points @ metric).reshape(-1, *safe.shape[:2])

    def shrunk(unsafe: Array) -> Array:
        reach = in_blocks(lambda z: cdist(measured(z), centers).min(axis=0)[None], unsafe, 4096)
        return np.minimum(radii, _SHRINK * reach.min(axis=0))

    if len(unsafe):
        radii = shrunk(unsafe[rng.permutation(len(unsafe))[:_MOST_UNSAFE]])
    for rounds_left in reversed(range(_ROUNDS)):
        if not len(chosen := _cover(gaps < radii[:, None, None])):
            return None
        found = TerminalSet(metric, centers[chosen], radii[chosen], X.periodic)
        order = np.argsort(in_blocks(found, unsafe, 4096))
        worst, unsafe = unsafe[order[:100]], unsafe[order[:_MOST_UNSAFE]]
        sound = np.ones(len(chosen), bool)
        for failed in chain([worst], failures(_probes(X, found, spots[chosen], worst, rng))):
            if len(failed):
                radii, unsafe = shrunk(failed), np.vstack([unsafe, failed])
            # Unsafe states a little nearer than before are no cause to doubt an ellipsoid.
            sound = radii[chosen] > 0.9 * found.radii
            if rounds_left and not sound.all():  # the ellipsoids that are kept must pass every test
                break
        if sound.all():
            break
    chosen = chosen[sound]
    return replace(found, centers=centers[chosen], radii=radii[chosen]) if len(chosen) else None


def _cover(holds: Array) -> Array:
    """A greedy choice of ellipsoids, from the snapshots (ellipsoids, times, orbits) in each."""
    late: Any = holds[:, -holds.shape[1] // 3 :].any(axis=1)
    holds = holds.reshape(len(holds), -1)
    chosen, total = list[int](), holds.shape[1]
    while len(chosen) < _MOST_ELLIPSOIDS and holds.size:
        orbits, snapshots = late.sum(axis=1), holds.sum(axis=1) / total
        best = int(np.argmax(orbits / max(late.shape[1], 1) + snapshots))
        if not orbits[best] and snapshots[best] < _WORTHWHILE:
            break
        chosen.append(best)
        late, holds = late[:, ~late[best]], holds[:, ~holds[best]]
    return np.array(chosen, int)


def _probes(
    X: Domain, found: TerminalSet, spots: Array, worst: Array, rng: np.random.Generator
) -> Array:
    """States in and round the ellipsoids: in all directions, and towards known unsafe states."""
    owner = rng.integers(len(spots), size=_PROBES)
    away = (rng.normal(size=(_PROBES, len(found.metric))) @ np.linalg.inv(found.metric))[:, : X.dim]
    if len(worst):
        aims = worst[rng.integers(len(worst), size=_PROBES // 2)]
        reach = cdist(embed(aims, X.periodic) @ found.metric, found.centers)
        owner[::2] = (reach / found.radii).argmin(axis=1)
        blur = reach.min(axis=1, keepdims=True) * rng.uniform(0, 0.5 / X.dim**0.5, (len(aims), 1))
        away[::2] = X.difference(aims, spots[owner[::2]]) + blur * away[::2]
    small = 1e-3  # along a chord, so that the length of a turn of an angle is measured well
    ends = embed(spots[owner] + small * away, X.periodic) @ found.metric
    length = np.linalg.norm(ends - found.centers[owner], axis=1) / small + 1e-12
    radius = found.radii[owner] / _SHRINK * rng.random(_PROBES) ** (1 / (X.dim + 1))
    return X.nearest(spots[owner] + away * (radius / length)[:, None])
