"""Local polynomials, each fitted to the neighbours of one recorded point."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from invariant.arrays import Array, blocks, in_blocks
from invariant.dynamics import Model
from invariant.identify.base import Samples
from invariant.identify.monomials import Monomials

_TREE_AXES = 8  # with more, a tree looks at most of the points anyway, and more slowly


@dataclass(frozen=True, eq=False)
class Local(Model):
    anchors: Array
    terms: Monomials
    coefficients: Array  # (anchors, terms, targets), for offsets from the anchor

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.anchors)

    def __call__(self, points: Array) -> Array:
        return in_blocks(self._predict, points, 16_384)

    @property
    def cost(self) -> float:
        return 1000.0

    def _predict(self, points: Array) -> Array:
        nearest = self._tree.query(points, workers=-1 if len(points) > 4000 else 1)[1]
        values = self.terms.values(points - self.anchors[nearest])
        return np.einsum("kt,ktn->kn", values, self.coefficients[nearest])


def neighbours(points: Array, anchors: Array, count: int) -> tuple[Array, Array]:
    """The distances and the numbers of the points nearest to each anchor, the nearest first."""
    if points.shape[1] <= _TREE_AXES:
        return KDTree(points, balanced_tree=False).query(anchors, count)
    sizes = np.square(points).sum(axis=1)
    near = in_blocks(
        lambda some: (sizes - 2 * some @ points.T).argpartition(count - 1)[:, :count], anchors, 64
    )
    distances = np.linalg.norm(points[near] - anchors[:, None], axis=2)
    return np.sort(distances), np.take_along_axis(near, distances.argsort(), axis=1)


def spacing(points: Array, some: Array) -> float:
    """The usual distance from some of the points to the next one."""
    return float(np.median(neighbours(points, some, 2)[0][:, 1]))


def fit_local(
    samples: Samples, anchors: Array, terms: Monomials, count: int
) -> tuple[Local, Array]:
    """The model, and the numbers of the samples that each anchor's polynomial is fitted to."""
    coefficients = np.empty((len(anchors), terms.size, samples.targets.shape[1]))
    distances, nearby = neighbours(samples.points, anchors, count)
    for rows in blocks(len(anchors), 1000):
        distance, near = distances[rows], nearby[rows]
        reach = distance[:, -1:].clip(1e-9)
        offsets = (samples.points[near] - anchors[rows, None]) / reach[..., None]
        values = terms.values(offsets.reshape(-1, samples.dim)).reshape(*near.shape, -1)
        weighted = (values * np.exp(-3 * (distance / reach) ** 2)[..., None]).transpose(0, 2, 1)
        ridge = np.diag(np.r_[0, np.full(terms.size - 1, 1e-7)])
        fits = np.linalg.solve(weighted @ values + ridge, weighted @ samples.targets[near])
        coefficients[rows] = fits / terms.values(np.tile(reach, samples.dim))[..., None]
    return Local(anchors, terms, coefficients), nearby
