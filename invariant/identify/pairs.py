"""Transitions in unit coordinates, which still know the runs that they came from."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from invariant.arrays import Array, row_max
from invariant.data import Transitions
from invariant.dynamics import FAR
from invariant.identify.base import Samples
from invariant.problem import Problem

_NEAR = 1.25  # pairs further outside X's box than this would only pull the model away from X
_BLOCKS = 100
_ENOUGH_RUNS = 15  # to hold out whole runs. Fewer are cut into blocks


@dataclass(frozen=True, eq=False)
class Pairs:
    """States z, actions a, moves z⁺ − z, and whether each row goes on from the row before."""

    problem: Problem
    z: Array
    a: Array
    moves: Array
    follows: Array

    @classmethod
    def near_X(cls, data: Transitions, problem: Problem) -> Pairs:
        """From transitions whose u holds the input and then the disturbance."""
        X, domains = problem.X, [domain for domain in (problem.U, problem.W) if domain]
        z, a = X.to_unit(data.x), np.empty((len(data), 0))
        if data.u is not None:
            parts = np.split(data.u, [domains[0].dim], axis=1)
            a = np.hstack([own.to_unit(part) for own, part in zip(domains, parts, strict=False)])
        near = row_max(np.maximum(z / X.reach[0], z / X.reach[1])) <= _NEAR
        if near.sum() < (fewest := fewest_pairs(X.dim + len(X.periodic) + a.shape[1])):
            raise ValueError(
                f"Only {near.sum():,} pairs lie in or near X, and a model needs at least {fewest}. "
                "Record more, or check X's bounds and units."
            )
        moves = X.unit.difference(X.to_unit(data.x_next).clip(-2 * FAR, 2 * FAR), z)
        follows = np.r_[False, (data.x[1:] == data.x_next[:-1]).all(axis=1)]
        return cls(problem, z, a, moves, follows)[near]

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, kept: Array) -> Pairs:
        """The rows of a mask. A run ends where one is left out."""
        follows = self.follows & np.roll(kept, 1)
        return Pairs(self.problem, self.z[kept], self.a[kept], self.moves[kept], follows[kept])

    @property
    def in_runs(self) -> bool:
        return bool(self.follows.mean() > 0.5)

    @cached_property
    def run(self) -> Array:
        """Each row's run, numbered from 0."""
        return np.cumsum(~self.follows) - 1

    def samples(self, free: tuple[int, ...] | None = None) -> Samples:
        """For a model of the moves that takes these axes of the actions, or all."""
        unit = self.run if self.run[-1] >= _ENOUGH_RUNS else np.arange(len(self))
        block = unit * min(_BLOCKS, unit[-1] + 1) // (unit[-1] + 1)
        a = self.a if free is None else self.a[:, list(free)]
        return Samples(self.problem.regressors(self.z, a), self.moves, block)


def fewest_pairs(regressors: int) -> int:
    return 5 * regressors + 10
