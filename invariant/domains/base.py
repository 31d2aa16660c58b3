"""What every domain can do, and the change to coordinates in which its box is [−1, 1]ⁿ."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, Seed, clip, finite_rows, per_state, whole_number
from invariant.limits import MAX_DIMENSION, require_at_most

_MOST_DRAWS = 2**18  # at a time
_BEYOND_A_WINDOW = 3.0  # half-widths from its centre, up to which models are learned
_MOST_TURNS = 1e15  # that are taken off an angle, so that inf stays inf


class Domain(ABC):
    """A region. Methods take one point (n,) or many (K, n).

    Attributes:
        lower: The lower corner of the bounding box.
        upper: The upper corner of the bounding box.
        periodic: The axes that wrap round instead of ending.
    """

    lower: Array
    upper: Array
    periodic: tuple[int, ...] = ()

    @abstractmethod
    def margin(self, x: Array) -> Array:
        """For rows x, a measure of distance to the edge: at most 0 inside, positive outside."""

    @abstractmethod
    def nearest(self, x: Array) -> Array:
        """For finite rows x, the nearest points of the domain."""

    @abstractmethod
    def _in_unit_coordinates(self) -> Domain: ...

    @abstractmethod
    def volume(self) -> float:
        """The domain's volume."""

    @property
    def dim(self) -> int:
        """The number of axes."""
        return len(self.lower)

    def contains(self, x: ArrayLike) -> Any:
        """Whether x lies in the domain. Points with inf or NaN do not."""

        def inside(rows: Array) -> Array:
            with np.errstate(invalid="ignore", over="ignore"):
                return (self.margin(rows) <= 0) & finite_rows(rows)

        return per_state(inside, x, self.dim)

    def project(self, x: ArrayLike) -> Any:
        """The point of the domain nearest to x."""
        return per_state(lambda rows: self.nearest(self._tamed(rows)), x, self.dim)

    def distance(self, x: ArrayLike) -> Any:
        """The Euclidean distance from x to the domain: zero inside."""

        def gap(rows: Array) -> Array:
            away = self.wrap(self._tamed(rows))
            length = np.linalg.norm(self.difference(away, self.nearest(away)), axis=1)
            return np.where(finite_rows(rows), length, np.inf)

        return per_state(gap, x, self.dim)

    def sample(self, count: int, seed: Seed = 0, *, sobol: bool = False) -> Array:
        """`count` uniform points: independent ones, or a scrambled Sobol sequence."""
        return sample_jointly([self], count, seed, sobol)[0]

    def without(self, obstacle: Domain, axes: Sequence[int] | None = None) -> Domain:
        """This domain with an obstacle cut out of it.

        Args:
            obstacle: A Box, Ball or Polytope.
            axes: The axes that the obstacle lies in, if not all. It spans the others whole.
        """
        from invariant.domains.obstacles import Obstructed  # itself a Domain

        return Obstructed(self, obstacle, tuple(range(self.dim) if axes is None else axes))

    def pushed_out(self, x: Array) -> Array:
        """For rows x inside the domain, the nearest points of its edge."""
        raise ValueError("An obstacle must be a Box, Ball or Polytope.")

    def crossing(self, x: Array, moves: Array) -> Array | None:
        """The worst margin of any obstacle on the way from rows x to x + moves, if there is one."""
        return None

    def least_margin(self, x: Array, moves: Array) -> Array:
        """For an obstacle with flat faces: the least `margin` on the way from rows x to x + moves.

        By Helly's theorem on the line, it is the largest of the least values of two faces.
        """
        start = self._heights(x).T
        rise = self._heights(x + moves).T - start
        one, other = np.triu_indices(len(start))
        gain = rise[one] - rise[other]
        meeting = clip((start[other] - start[one]) * gain / (gain * gain + 1e-30), 0.0, 1.0)
        heights = [
            np.maximum(start[one] + t * rise[one], start[other] + t * rise[other])
            for t in (0.0, meeting, 1.0)
        ]
        return np.stack(heights).min(axis=0).max(axis=0)

    def _heights(self, x: Array) -> Array:
        """For rows x, the height above each flat face."""
        raise NotImplementedError

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite([self.lower, self.upper]).all())

    @property
    def unit_bounds(self) -> tuple[Any, Any]:
        """The bounds on the states allowed, in unit coordinates. A window lies within them."""
        return -1.0, 1.0

    @cached_property
    def is_windowed(self) -> bool:
        return np.ndim(self.unit_bounds[0]) > 0

    @cached_property
    def reach(self) -> tuple[Any, Any]:
        """The part of those bounds in which models are learned."""
        low, high = self.unit_bounds
        return np.maximum(low, -_BEYOND_A_WINDOW), np.minimum(high, _BEYOND_A_WINDOW)

    @property
    def cube_dim(self) -> int:
        """How many uniform numbers `spread` turns into one point."""
        return self.dim

    def spread(self, cube: Array) -> Array:
        """Turn uniform points of [0, 1)^cube_dim into uniform points of a cover of the domain."""
        return self.lower + cube * (self.upper - self.lower)

    def keeps(self, spread: Array) -> Array:
        """Which of the points from `spread` lie in the domain."""
        return self.contains(spread)

    def wrap(self, x: Array) -> Array:
        """Rows x with each periodic axis brought into its range."""
        if not self.periodic:
            return x
        x = x.copy(order="K")
        for axis in self.periodic:
            period = self.upper[axis] - self.lower[axis]
            turns = np.floor((x[:, axis].real - self.lower[axis]) / period)
            x[:, axis] -= period * clip(turns, -_MOST_TURNS, _MOST_TURNS)
        return x

    def difference(self, a: Array, b: Array) -> Array:
        """Rows a − b, taken the short way round on each periodic axis."""
        gap = a - b
        for axis in self.periodic:
            period = self.upper[axis] - self.lower[axis]
            gap[:, axis] -= period * np.round(gap[:, axis] / period)
        return gap

    @cached_property
    def origin(self) -> Array:
        """The bounding box's centre; on an axis with an infinite bound, the point nearest to 0."""
        finite = np.isfinite(self.upper - self.lower)
        lower, upper = np.where(finite, [self.lower, self.upper], clip(0, self.lower, self.upper))
        return (lower + upper) / 2

    @cached_property
    def scale(self) -> Array:
        """Half the bounding box's widths; 1 on an axis whose bounds coincide or are infinite."""
        widths = self.upper - self.lower
        return np.where((widths > 0) & (widths < np.inf), widths / 2, 1.0)

    @cached_property
    def unit(self) -> Domain:
        """This domain in unit coordinates, where all methods work."""
        return self._in_unit_coordinates()

    def to_unit(self, x: Array) -> Array:
        with np.errstate(over="ignore"):
            return (self.wrap(x) - self.origin) / self.scale

    def from_unit(self, z: Array) -> Array:
        return self.origin + self.scale * z

    def _tamed(self, x: Array) -> Array:
        """Overflowed coordinates brought in to where their squares are finite."""
        if np.isnan(x).any():
            raise ValueError("x holds NaN, which has no distance or projection. Remove those rows.")
        far = 1e30 * self.scale
        return np.clip(x, self.origin - far, self.origin + far)


def sample_jointly(
    domains: Sequence[Domain], count: int, seed: Seed, sobol: bool = False
) -> list[Array]:
    """Uniform points of a product of domains. A larger count extends a smaller one's points."""
    count = whole_number(count, "The number of samples")
    if not all(domain.is_bounded for domain in domains):
        raise ValueError("A domain with an infinite bound cannot be sampled. Give a finite Box.")
    edges = np.cumsum([domain.cube_dim for domain in domains])
    draw = _cube_source(int(edges[-1]), np.random.default_rng(seed), sobol)
    batches: list[list[Array]] = []
    found = tried = 0
    while found < count:
        cube = draw(min(max((count - found) * (tried + 1) // (found + 1), 64), _MOST_DRAWS))
        parts = [
            domain.spread(part)
            for domain, part in zip(domains, np.split(cube, edges[:-1], axis=1), strict=True)
        ]
        kept = np.all([d.keeps(part) for d, part in zip(domains, parts, strict=True)], axis=0)
        batches.append(parts if kept.all() else [part.compress(kept, axis=0) for part in parts])
        found, tried = found + int(kept.sum()), tried + len(cube)
        if tried > 2e6 and found < 1e-5 * tried:
            raise ValueError(
                "The domain fills under 0.001% of the region round it, so it cannot "
                "be sampled. Check its constraints and obstacles."
            )
    return [np.concatenate(parts)[:count] for parts in zip(*batches, strict=True)]


def _cube_source(dim: int, rng: np.random.Generator, sobol: bool) -> Callable[[int], Array]:
    """A function that gives at least so many further uniform points of the unit cube."""
    if not sobol:
        return lambda count: rng.random((count, dim))
    from scipy.stats import qmc  # slow to import

    engine = qmc.Sobol(dim, rng=rng)
    return lambda count: engine.random(1 << (count - 1).bit_length())


def state_domain(X: object, endless: bool = False) -> Domain:
    """Check that X can hold the states of a system. Only an `endless` one may lack bounds."""
    if not isinstance(X, Domain):
        raise ValueError(
            f"X must be a Box, Ball or Polytope, not a {type(X).__name__}. "
            "For bounds, pass Box(lower, upper)."
        )
    require_at_most(X.dim, MAX_DIMENSION, "state dimensions", "Reduce the model first.")
    if (flat := np.flatnonzero(X.upper <= X.lower)).size:
        raise ValueError(
            f"X is empty: its bounds coincide on axis {flat[0]}. "
            "Widen them, or leave that state out."
        )
    if not endless and (X.is_windowed or not X.is_bounded):
        raise ValueError(
            "Only estimate takes infinite bounds or a window. Use that, or give finite bounds."
        )
    return X
