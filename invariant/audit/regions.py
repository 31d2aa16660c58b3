"""Where a set fails: boxes found on one half of the trials, and measured on the other."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from invariant.arrays import Array
from invariant.audit.bounds import Bounded, binomial_bound, rate
from invariant.audit.trials import Trials
from invariant.domains import Domain

_MOST_CUTS = 15
_FEWEST_ROWS = 10
_LEAST_GAIN = 1e-9  # less is rounding


@dataclass(frozen=True, eq=False)
class Region:
    """The part of a set between two corners.

    Attributes:
        share: The share of the set's states that lie in it, from 0 to 1.
        failing: The percentage of its trials that fail.
    """

    lower: Array
    upper: Array
    share: float
    failing: Bounded


@dataclass(frozen=True)
class Regions:
    """The worst box of a partition, and the variances between the means of all its boxes."""

    worst: Region
    failure_variance: float
    loss_variance: float


def find_regions(trials: Trials, X: Domain, confidence: float) -> Regions | None:
    """None if the first half has no failure to look for."""
    labels = np.unique(trials.label)
    first = np.isin(trials.label, labels[: len(labels) // 2])
    search, test = trials[first], trials[~first]
    if not search.failed.any():
        return None
    boxes = _partition(X.wrap(search.x), search.failed, X)
    passes, sizes = np.transpose([((~search.failed[rows]).sum(), len(rows)) for _, rows in boxes])
    # The fewest passes by their upper bound, so that a lucky handful of states does not win.
    chosen = int(binomial_bound(passes, sizes, confidence).argmin())
    x = X.wrap(test.x)
    members = [
        (((x > lower) | (lower == X.lower)) & (x <= upper)).all(axis=1)
        for (lower, upper), _ in boxes
    ]
    there = test[members[chosen]]
    worst = Region(
        lower=boxes[chosen][0][0],
        upper=boxes[chosen][0][1],
        share=float(members[chosen].mean()),
        failing=rate(there.worst(there.failed), confidence),
    )

    def between(values: Array) -> float:
        gaps = (m.mean() * (values[m].mean() - values.mean()) ** 2 for m in members if m.any())
        return float(sum(gaps))

    return Regions(worst, between(test.failed), between(test.loss))


def _partition(x: Array, failed: Array, X: Domain) -> list[tuple[Array, Array]]:
    """A regression tree, grown by its best cut first. Gives each box's corners and rows.

    scikit-learn's tree would add a large dependency to save about ten lines, since the boxes would
    still have to be read out of its nodes. It also rounds states to single precision, which blurs
    an X that is narrow and far from the origin.
    """
    boxes = [(np.array([X.lower, X.upper]), np.arange(len(x)))]
    cuts = [_best_cut(x, failed)]
    while len(boxes) <= _MOST_CUTS and max(cuts)[0] > _LEAST_GAIN:
        at = cuts.index(max(cuts))
        (corners, rows), (_, axis, place) = boxes.pop(at), cuts.pop(at)
        for end, part in [(1, rows[x[rows, axis] <= place]), (0, rows[x[rows, axis] > place])]:
            narrowed = corners.copy()
            narrowed[end, axis] = place
            boxes.append((narrowed, part))
            cuts.append(_best_cut(x[part], failed[part]))
    return boxes


def _best_cut(x: Array, failed: Array) -> tuple[float, int, float]:
    """The largest fall in the sum of squares that one cut gives, with its axis and place."""
    count = len(x)
    below = np.arange(_FEWEST_ROWS, count - _FEWEST_ROWS + 1)
    if not below.size or not failed.any():
        return 0.0, 0, 0.0
    order = x.argsort(axis=0)
    ranked = np.take_along_axis(x, order, axis=0)
    surplus = (failed[order] - failed.mean()).cumsum(axis=0)[below - 1]
    gain = surplus**2 * (count / below / (count - below))[:, None]
    gain *= ranked[below - 1] < ranked[below]
    row, axis = np.unravel_index(gain.argmax(), gain.shape)
    return float(gain[row, axis]), int(axis), float(ranked[below[row] - 1, axis])
