"""Ensemble members for the space between the runs of a log.

A bootstrap varies the weights of one model. Where the runs lie far apart, the model's form is in
doubt too, and other candidates that fit about as well show by how much.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from invariant.arrays import Array
from invariant.dynamics import Model
from invariant.identify.base import Candidate

_RUNNERS_UP = 5
_AS_GOOD = 2.5  # times the least held-out error
_AS_SIMPLE = 3  # times the cost of the model chosen: the data gave no cause for a richer one
_BEYOND = 1.5  # times a runner-up's distance, as the truth need not lie between the candidates
_NOTABLE = 0.15  # of the ensemble's mean spread, which a further pair of members must add
_PAIRS = 2  # each member takes the time of two models


@dataclass(frozen=True, eq=False)
class Blend(Model):
    """model + share · (other − model)."""

    model: Model
    other: Model
    share: float

    def __call__(self, points: Array) -> Array:
        return (1 - self.share) * self.model(points) + self.share * self.other(points)

    @property
    def cost(self) -> float:
        return self.model.cost + self.other.cost


def alternatives(
    model: Model,
    members: list[Model],
    tried: list[tuple[Candidate, Array]],
    recorded: Array,
    between: Array,
) -> list[Model]:
    """Members on both sides of the model, towards the runners-up that differ most from it.

    Args:
        model: The one chosen.
        members: Its ensemble so far.
        tried: All candidates, with their errors on held-out rows.
        recorded: The points that they were fitted to.
        between: Points all over the range of those.
    """
    ranked = sorted(tried, key=lambda entry: entry[1].mean())
    others = [
        candidate.model
        for candidate, misses in ranked
        if misses.mean() <= _AS_GOOD * ranked[0][1].mean()
        and candidate.model.cost <= _AS_SIMPLE * model.cost
    ][:_RUNNERS_UP]
    # Most rows lie where the runs end up, so the chords are drawn from all over their range.
    ends = recorded[KDTree(recorded, balanced_tree=False).query(between, eps=0.5)[1]]
    usual = model(points := (ends + np.roll(ends, 1, axis=0)) / 2)

    def distance(other: Model) -> Array:
        return np.linalg.norm(other(points) - usual, axis=1)

    spread, found = np.max([*map(distance, members)], axis=0), list[Model]()
    for _ in range(_PAIRS if others else 0):
        widened = np.maximum(spread, [_BEYOND * distance(other) for other in others])
        if widened[most := widened.mean(axis=1).argmax()].mean() < (1 + _NOTABLE) * spread.mean():
            break
        found += [Blend(model, others[most], share) for share in (_BEYOND, -_BEYOND)]
        spread = widened[most]
    return found
