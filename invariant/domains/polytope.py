"""A bounded polytope, given by inequalities."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, as_vector, frozen, in_blocks, row_max, set_fields
from invariant.domains.base import Domain

_EXACT_VOLUME_UP_TO = 6  # dimensions; above, the hull of the vertices has too many faces


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Polytope(Domain):
    """The points with A x ≤ b. They must form a bounded region with some volume."""

    A: Array
    b: Array

    def __init__(self, A: ArrayLike, b: ArrayLike) -> None:
        matrix, limits = frozen(A, "A"), as_vector(np.ravel(b), "b")
        if matrix.ndim != 2 or len(matrix) != len(limits) or not np.isfinite(matrix).all():
            raise ValueError(
                f"A must be finite, with one row for each of the {len(limits)} "
                f"entries of b; it has shape {matrix.shape}."
            )
        if not matrix.any(axis=1).all():
            raise ValueError("A has a row of zeros, which bounds nothing. Remove it.")
        length = np.linalg.norm(matrix, axis=1)
        set_fields(self, A=matrix, b=limits)
        self._normals: Array
        self._offsets: Array
        set_fields(self, _normals=matrix / length[:, None], _offsets=limits / length)
        ends = [
            _extreme(matrix, limits, axis, sign)
            for sign in (1, -1)
            for axis in range(matrix.shape[1])
        ]
        lower, upper = frozen(ends, "The bounds").reshape(2, -1)
        set_fields(self, lower=lower, upper=upper)
        if (upper <= lower).any() or self._deepest[1] < 1e-9:
            raise ValueError("The polytope is flat: it has no volume. Loosen b.")

    def __repr__(self) -> str:
        return f"Polytope({len(self.b)} faces in {self.dim} dimensions)"

    def margin(self, x: Array) -> Array:
        return in_blocks(lambda rows: row_max(self._heights(rows)), x, 8192)

    def nearest(self, x: Array) -> Array:
        outside = np.flatnonzero(self.margin(x) > 0)
        # From much further away, rounding would swamp the polytope.
        away = x[outside] - self.origin
        reach = np.abs(away).max(axis=1, keepdims=True) / (1e5 * self.scale.max())
        points = self.origin + away / reach.clip(1)
        projected = self.pushed_out(points)  # enough where the worst face alone decides
        for row in np.flatnonzero(self.margin(projected) > 1e-12 * self.scale.min()):
            projected[row] = self._onto_corner(points[row])
        result = x.copy()
        result[outside] = projected
        return result

    def _onto_corner(self, point: Array) -> Array:
        """Lawson and Hanson's least-distance problem names the faces that hold the projection."""
        from scipy.optimize import nnls

        heights = self._heights(point[None])[0]
        system = np.vstack([-self._normals.T, heights / heights.max()])
        faces = nnls(system, np.eye(self.dim + 1)[-1], maxiter=100 * len(heights))[0] > 0
        inverse = np.linalg.pinv(self._normals[faces])
        for _ in range(2):  # the second pass removes the rounding of the first
            point = point - inverse @ self._heights(point[None])[0, faces]
        return point

    def pushed_out(self, x: Array) -> Array:
        heights = self._heights(x)
        return x - heights.max(axis=1)[:, None] * self._normals[heights.argmax(axis=1)]

    def volume(self) -> float:
        """Exact up to six dimensions, and estimated from a million points above that.

        The estimate also serves where faces are too nearly coplanar for Qhull.
        """
        from scipy.spatial import ConvexHull, QhullError

        if 1 < self.dim <= _EXACT_VOLUME_UP_TO:
            with suppress(QhullError):
                return float(ConvexHull(self.to_unit(self.vertices)).volume * self.scale.prod())
        cover = (self.upper - self.lower).prod() if self._cells is None else self._cells[1][-1]
        points = self.spread(np.random.default_rng(0).random((1_000_000, self.cube_dim)))
        return float(cover * self.contains(points).mean())

    @cached_property
    def vertices(self) -> Array:
        from scipy.spatial import HalfspaceIntersection, QhullError

        if self.dim == 1:
            return np.array([self.lower, self.upper])
        normals, offsets = self._unit_faces()
        faces, inside = np.c_[normals, -offsets], self._deepest[0]
        try:
            corners = HalfspaceIntersection(faces, inside).intersections
        except QhullError:  # nearly coincident faces, which a joggle of rounding size separates
            corners = HalfspaceIntersection(faces, inside, qhull_options="QJ").intersections
        return self.from_unit(corners[np.unique(corners.round(9), axis=0, return_index=True)[1]])

    @property
    def cube_dim(self) -> int:
        return self.dim + (self._cells is not None)

    def spread(self, cube: Array) -> Array:
        if self._cells is None:
            return super().spread(cube)
        corners, running_volume = self._cells
        cell = np.searchsorted(running_volume, cube[:, 0] * running_volume[-1])
        weights = np.diff(np.sort(cube[:, 1:], axis=1), prepend=0, append=1)
        return reduce(np.add, (weights[:, [k]] * corners[cell, k] for k in range(self.dim + 1)))

    @cached_property
    def _cells(self) -> tuple[Array, Array] | None:
        """Simplices to sample from and their running volume, where the box is mostly empty."""
        from scipy.spatial import Delaunay

        filled = self.contains(super().spread(np.random.default_rng(0).random((4096, self.dim))))
        if filled.mean() > 0.02 or (self.dim > _EXACT_VOLUME_UP_TO and len(self.b) > self.dim + 3):
            return None
        corners = self.vertices[None]
        if len(self.vertices) > self.dim + 1:
            mesh = Delaunay(self.to_unit(self.vertices), qhull_options="QJ")
            corners = self.vertices[mesh.simplices]
        volumes = np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])) / math.factorial(self.dim)
        return corners, volumes.cumsum()

    @property
    def deepest_point(self) -> Array:
        return self.from_unit(self._deepest[0])

    @cached_property
    def _deepest(self) -> tuple[Array, float]:
        """Centre and radius, in unit coordinates, of the largest ball inside."""
        from scipy.optimize import linprog

        normals, offsets = self._unit_faces()
        best = linprog(
            np.r_[np.zeros(self.dim), -1],
            np.c_[normals, np.ones(len(offsets))],
            offsets,
            bounds=(None, None),
        ).x
        return best[:-1], float(best[-1])

    def _unit_faces(self) -> tuple[Array, Array]:
        length = np.linalg.norm(self.A * self.scale, axis=1)
        return self.A * self.scale / length[:, None], (self.b - self.A @ self.origin) / length

    def _in_unit_coordinates(self) -> Polytope:
        return Polytope(*self._unit_faces())

    def _heights(self, x: Array) -> Array:
        return (self._normals @ x.T).T - self._offsets


def _extreme(A: Array, b: Array, axis: int, sign: int) -> float:
    """The least (sign 1) or greatest (sign −1) value of one coordinate."""
    from scipy.optimize import linprog

    # HiGHS drops tiny entries, so take the units out of the columns and rows first.
    size = np.abs(A).max(axis=0).clip(1e-300)
    length = np.abs(A / size).max(axis=1)
    found = linprog(
        sign * np.eye(A.shape[1])[axis],
        A / size / length[:, None],
        b / length,
        bounds=(None, None),
        options={"presolve": False},
    )
    if found.status == 2:
        raise ValueError("The polytope is empty: no point has A x ≤ b. Check the signs.")
    if found.status != 0:
        raise ValueError(f"The polytope is unbounded on axis {axis}. Add rows that bound it.")
    return float(found.x[axis] / size[axis])
