"""What the model families share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from invariant.arrays import Array
from invariant.dynamics import Model


@dataclass(frozen=True)
class Samples:
    """Points and targets. Rows of a block may be correlated, so they are held out together."""

    points: Array
    targets: Array
    block: Array

    @classmethod
    def in_blocks(cls, points: Array, targets: Array) -> Samples:
        return cls(points, targets, np.arange(len(points)) * min(100, len(points)) // len(points))

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Array) -> Samples:
        return Samples(self.points[rows], self.targets[rows], self.block[rows])

    @property
    def dim(self) -> int:
        return self.points.shape[1]

    def thinned(self, most: int) -> Samples:
        if len(self) <= most:
            return self
        return self[np.sort(np.random.default_rng(0).choice(len(self), most, replace=False))]

    def residuals(self, model: Model) -> Array:
        return self.targets - model(self.points)

    def misses(self, model: Model) -> Array:
        """The length of each row's error."""
        return np.linalg.norm(self.residuals(model), axis=1)


@dataclass(frozen=True)
class Refitted:
    """A candidate fitted to all the samples, with what a bootstrap needs.

    Attributes:
        richer: A fit with some more freedom, as the model may lack terms that are hard to detect.
        samples: Those that `richer` was fitted to.
        fit_to: Fits the like of `richer` to other targets at the same points.
        members: Models that the samples allow, and that a bootstrap would not find.
    """

    model: Model
    richer: Model
    samples: Samples
    fit_to: Callable[[Array], Model]
    members: tuple[Model, ...] = ()


@dataclass(frozen=True)
class Candidate:
    """A model fitted to the training rows, and the way to fit its like to all rows."""

    name: str
    model: Model
    refit: Callable[[Samples], Refitted]


# A family is given the training rows, and the errors of the best model so far on held-out rows. It
# yields batches of candidates, each dearer than the last, until the caller has seen enough.
Family = Callable[[Samples, Array], Iterator[list[Candidate]]]
