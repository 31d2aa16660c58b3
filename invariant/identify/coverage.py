"""Where there are no data. There a model is a guess."""

from __future__ import annotations

from dataclasses import astuple, dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from invariant.arrays import Array, in_blocks, times
from invariant.domains import Domain
from invariant.dynamics import Model

PROBES = 30_000
_STEEPNESS = 5  # so that a tightening of X's limits keeps orbits only a little further from gaps
_MOST_POINTS = 60_000
_MOST_FACES = _MOST_BALLS = 64
_BY_CHANCE = 12  # times the share 1/K of a region that K uniform points leave beyond an edge
_WIDEST_GAP = 1.15  # times the widest gap of a uniform sample that is half as large


@dataclass(frozen=True, eq=False)
class Gaps(Model):
    """Positive beyond the faces of a polytope round the data, and in balls that hold no data."""

    normals: Array
    offsets: Array
    centers: Array
    radii: Array

    def __call__(self, points: Array) -> Array:
        heights = [(times(points, self.normals.T) - self.offsets).T] if len(self.offsets) else []
        if len(self.radii):  # (r² − d²) / 2r is about the depth in a ball
            room = self.radii**2 - np.square(self.centers).sum(axis=1)
            size = np.square(points).sum(axis=1)[:, None]
            heights.append(((times(points, 2 * self.centers.T) + room - size) / (2 * self.radii)).T)
        return _STEEPNESS * np.concatenate(heights).max(axis=0)[:, None]

    @classmethod
    def beyond(cls, X: Domain, ends: Array, width: int) -> Gaps:
        """Past these ends (2, n), wherever X goes on. The points have `width` axes."""
        sides = np.abs(X.unit_bounds).ravel() > np.abs(ends).ravel() + 1e-9
        normals = np.vstack([-np.eye(X.dim, width), np.eye(X.dim, width)])[sides]
        return cls(normals, np.abs(ends).ravel()[sides] + 1e-9, normals[:0], np.empty(0))

    def joined(self, other: Gaps | None) -> Gaps:
        if other is None:
            return self
        return Gaps(
            *(np.concatenate(both) for both in zip(astuple(self), astuple(other), strict=True))
        )

    @property
    def cost(self) -> float:
        return len(self.offsets) + 2.0 * len(self.radii)


def find_gaps(
    points: Array, stray: Array, distinct: int, uniform: Array, rng: np.random.Generator
) -> Gaps | None:
    """None if the points leave no gaps beyond those of a uniform sample, such as `uniform`.

    They count as `distinct` independent ones, since the rows of a run lie close together.

    The system was seen to act otherwise at the `stray` points. Where those lie at the rim of the
    others, all that could be of their kind is a gap.
    """
    dim, count = points.shape[1], len(points)
    reference, probes = uniform[: min(distinct // 2 + 1, 10_000)], uniform[10_000:]
    near = probes[: None if dim <= 4 else 2000]
    widest = _WIDEST_GAP * KDTree(reference).query(near, workers=-1)[0].max()
    some = _one_to_a_cell(points, widest / 8)
    distance, nearest = KDTree(some).query(near, workers=-1)

    far = np.argsort(-distance)[: len(near) // 4 : len(near) // 800]
    axes = np.vstack([np.eye(dim), np.linalg.eigh(np.atleast_2d(np.cov(points.T)))[1].T])
    normals = np.vstack([axes, -axes, near[far] - some[nearest[far]]])
    if len(stray):
        outward = np.vstack(
            [stray[:100], stray.mean(axis=0)[None].repeat(100, axis=0)]
        ) - some.mean(axis=0)
        normals = np.vstack([normals, rng.normal(rng.choice(outward, 600), 0.4 / dim**0.5)])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)
    offsets = in_blocks(lambda rows: (normals @ rows.T).max(axis=1)[None], some, 4096).max(axis=0)
    beyond = normals @ probes.T > offsets[:, None] + 1e-9
    wide = beyond.mean(axis=1) > _BY_CHANCE / min(count, len(probes) / 2)
    real = np.flatnonzero(wide | (normals @ stray[:1000].T > offsets[:, None]).any(axis=1))
    faces = real[_greedy(beyond[real], _MOST_FACES)]

    holes = np.flatnonzero((distance > widest) & ~beyond[faces, : len(near)].any(axis=0))[:2000]
    radii = distance[holes] - widest / 2  # the data speak for their surroundings
    balls = _greedy(cdist(near[holes], near[holes]) < radii[:, None], _MOST_BALLS)
    if not len(faces) + len(balls):
        return None
    return Gaps(normals[faces], offsets[faces] + 1e-9, near[holes[balls]], radii[balls])


def _greedy(covers: Array, most: int) -> Array:
    """Rows of a table, each of which covers the most columns that the ones before it left."""
    chosen: list[int] = []
    while len(chosen) < most and covers.any():
        chosen.append(best := int(np.count_nonzero(covers, axis=1).argmax()))
        covers = covers[:, ~covers[best]]
    return np.array(chosen, int)


def _one_to_a_cell(points: Array, width: float) -> Array:
    if len(points) <= _MOST_POINTS:
        return points
    cells = np.floor(points / width) @ np.random.default_rng(0).random(points.shape[1])
    return points[np.unique(cells, return_index=True)[1]]
