"""Where the data are. Elsewhere a model is a guess."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from invariant.arrays import Array, in_blocks, row_max
from invariant.storage import storable

_MOST_POINTS = 60_000
PROBES = 20_000


@storable
@dataclass(frozen=True, eq=False)
class Coverage:
    """The points within `radius` of a recorded one, and not beyond the data's straight edges."""

    points: Array
    radius: float
    normals: Array
    offsets: Array
    lower: Array  # the range of the data
    upper: Array

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)

    def __call__(self, points: Array) -> Array:
        covered = np.ones(len(points), bool)
        if len(self.offsets):
            covered = row_max((self.normals @ points.T).T - self.offsets) <= 0
        if np.isfinite(self.radius):
            # With eps the search stops at a near point, which need not be the nearest.
            gaps = self._tree.query(
                points[covered], eps=0.3, distance_upper_bound=1.3 * self.radius
            )[0]
            covered[covered] = gaps <= self.radius
        return covered


def find_coverage(points: Array, uniform: Array) -> Coverage | None:
    """None if the points leave no gaps beyond those of a uniform sample.

    `uniform` holds uniform points of the whole region: PROBES more than `needed(points)`.
    """
    probes, reference = uniform[:PROBES], uniform[PROBES:]
    dim = points.shape[1]
    axes = np.vstack([np.eye(dim), np.linalg.eigh(np.atleast_2d(np.cov(points.T)))[1].T])
    normals = np.vstack([axes, -axes])
    offsets = (
        in_blocks(lambda rows: (normals @ rows.T).max(axis=1)[None], points, 65_536).max(axis=0)
        + 1e-9
    )
    # A uniform sample would leave about 1 / K of the region beyond each edge.
    cut = (probes @ normals.T > offsets).mean(axis=0) > 12 / min(len(points), PROBES / 2)
    probes = probes[: PROBES if dim <= 4 else 2000]
    usual_gap = 1.15 * KDTree(reference).query(probes, workers=-1)[0].max()
    radius = min(usual_gap, 0.25 * np.sqrt(dim))
    # In many dimensions even a large uniform sample has wide gaps, which held-out pairs do test.
    harmless = usual_gap if len(points) >= 200 * dim else radius
    points = _one_to_a_cell(points, radius / 4)
    edges = normals[cut], offsets[cut], -offsets[2 * dim : 3 * dim] + 1e-9, offsets[:dim] - 1e-9
    inside = Coverage(points, np.inf, *edges)(probes)
    if KDTree(points).query(probes[inside], workers=-1)[0].max(initial=0) <= harmless:
        points, radius = points[:0], np.inf
    return Coverage(points, radius, *edges) if cut.any() or len(points) else None


def needed(points: Array) -> int:
    """Data count where they are at least half as dense as a uniform sample of their size."""
    return PROBES + min(len(points) // 2 + 1, 10_000)


def _one_to_a_cell(points: Array, width: float) -> Array:
    if len(points) <= _MOST_POINTS:
        return points
    cells = np.floor(points / width) @ np.random.default_rng(0).random(points.shape[1])
    return points[np.unique(cells, return_index=True)[1]]
