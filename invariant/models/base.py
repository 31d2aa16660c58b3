"""What the model families share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from invariant.arrays import Array


class Model(ABC):
    """A regression from rows of points to rows of targets."""

    @abstractmethod
    def __call__(self, points: Array) -> Array: ...


@dataclass(frozen=True)
class Samples:
    """Points and targets. Rows of a block may be correlated, so resampling keeps them together."""

    points: Array
    targets: Array
    block: Array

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

    def misses(self, model: Model) -> Array:
        """The length of each row's error."""
        return np.linalg.norm(model(self.points) - self.targets, axis=1)

    def coin_flips(self, rng: np.random.Generator) -> Array:
        """True for the rows of a random half of the blocks."""
        count = self.block.max() + 1
        return (rng.permutation(count) < count / 2)[self.block]


# A model fitted to all the samples, and rivals: models that the samples support about as well.
Refit = Callable[[Samples, np.random.Generator], tuple[Model, list[Model]]]


@dataclass(frozen=True)
class Candidate:
    """A model fitted to the training rows, and the way to fit its like to all rows."""

    name: str
    model: Model
    refit: Refit


@dataclass(frozen=True)
class Fit:
    """The model chosen, with its mean error on held-out rows."""

    name: str
    model: Model
    rivals: list[Model]
    misses: Array  # on the held-out rows
    notes: list[str] = field(default_factory=list)
