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


def fit_local(samples: Samples, anchors: Array, terms: Monomials, count: int) -> Local:
    tree = KDTree(samples.points)
    coefficients = np.empty((len(anchors), terms.size, samples.targets.shape[1]))
    for rows in blocks(len(anchors), 1000):
        distance, near = tree.query(anchors[rows], count, workers=-1)
        reach = distance[:, -1:].clip(1e-9)
        offsets = (samples.points[near] - anchors[rows, None]) / reach[..., None]
        values = terms.values(offsets.reshape(-1, samples.dim)).reshape(*near.shape, -1)
        weighted = (values * np.exp(-3 * (distance / reach) ** 2)[..., None]).transpose(0, 2, 1)
        ridge = np.diag(np.r_[0, np.full(terms.size - 1, 1e-7)])
        fits = np.linalg.solve(weighted @ values + ridge, weighted @ samples.targets[near])
        coefficients[rows] = fits / terms.values(np.tile(reach, samples.dim))[..., None]
    return Local(anchors, terms, coefficients)
