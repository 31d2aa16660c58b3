"""What is asked: the states allowed, and what acts on them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from invariant.arrays import Array, Seed
from invariant.bases import embed
from invariant.domains import Domain, sample_jointly


@dataclass(frozen=True, eq=False)
class Problem:
    """The states X, inputs U and disturbances W, in the user's units.

    All work is done on states z in X's unit coordinates, and on actions a: an input followed by a
    disturbance, each in the unit coordinates of its domain.
    """

    X: Domain
    U: Domain | None = None
    W: Domain | None = None

    @cached_property
    def input_dim(self) -> int:
        return self.U.dim if self.U else 0

    @cached_property
    def action_dim(self) -> int:
        return self.input_dim + (self.W.dim if self.W else 0)

    def sample(self, count: int, seed: Seed, sobol: bool = False) -> tuple[Array, Array]:
        """Uniform states and actions."""
        domains = [domain.unit for domain in (self.X, self.U, self.W) if domain]
        z, *drawn = sample_jointly(domains, count, seed, sobol)
        return z, np.hstack([z[:, :0], *drawn])

    def arguments(self, z: Array, a: Array) -> list[Array]:
        """What the user's map takes: x, and u and w where there are any."""
        parts = (self.X, z), (self.U, a[:, : self.input_dim]), (self.W, a[:, self.input_dim :])
        return [domain.from_unit(part) for domain, part in parts if domain]

    def regressors(self, z: Array, a: Array) -> Array:
        """What a model sees of states and actions."""
        points = embed(z, self.X.periodic)
        return np.concatenate([points.T, a.T]).T if a.shape[1] else points
