"""Upper confidence bounds that hold for any number of independent trials."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from invariant.arrays import Array
from invariant.confidence import binomial_bound

# Excess rests on two bounds. This share of the risk goes to the one that matters most.
_MAIN_RISK = 0.9


@dataclass(frozen=True, eq=False)
class Bounded(float):
    """A measured figure. It is a float, with an upper confidence `bound` on the true one."""

    value: float
    bound: float

    def __new__(cls, value: float, bound: float) -> Bounded:
        return super().__new__(cls, value)

    def __reduce__(self) -> tuple[type, tuple[float, float]]:
        return Bounded, (self.value, self.bound)

    __str__ = float.__repr__


def checked_confidence(confidence: float) -> float:
    if not 0.5 <= confidence < 1:
        raise ValueError(f"confidence must be from 0.5 to below 1, not {confidence}. Try 0.95.")
    return float(confidence)


def checked_percent(percent: float, name: str) -> float:
    """A percentage, as a share."""
    if not 0 < percent < math.inf:
        raise ValueError(f"{name} must be a positive percentage, not {percent}. Try 1.")
    return percent / 100


def rate(failed: Array, confidence: float) -> Bounded:
    """The percentage of trials that fail. With no trial it is NaN."""
    share = float(failed.mean()) if len(failed) else math.nan
    return Bounded(100 * share, 100 * float(binomial_bound(failed.sum(), len(failed), confidence)))


def excess(false: Array, found: Array, volumes: float, confidence: float) -> Bounded:
    """vol(claimed, not true) / vol(true), as the odds of a false claim times the share found.

    Args:
        false: For uniform states of the claimed set, whether each is outside the true one.
        found: For uniform states of the true set, whether each is claimed.
        volumes: An estimate of vol(claimed) / vol(true), for sets that were not seen to meet.
    """
    risk = 1 - confidence
    most_false = float(binomial_bound(false.sum(), len(false), 1 - _MAIN_RISK * risk))
    most_found = float(binomial_bound(found.sum(), len(found), 1 - (1 - _MAIN_RISK) * risk))
    meet = found.any() and not false.all()
    value = false.sum() / (~false).sum() * found.mean() if meet else volumes if false.any() else 0
    bound = most_false / (1 - most_false) * most_found if most_false < 1 else math.inf
    return Bounded(100 * float(value), 100 * bound)


def trials_needed(percent: float, confidence: float) -> int:
    """So many trials without a failure bring `rate` and `excess` down to a bound."""
    share = checked_percent(percent, "The wanted bound")
    return math.ceil(-math.log(_MAIN_RISK * (1 - confidence)) / math.log1p(share))


def shifted(percent: float, chi2: float) -> float:
    """The worst failure rate q within a χ² distance of a rate p: (q − p)² ≤ χ²·p·(1 − p)."""
    if not 0 <= chi2 < math.inf:
        raise ValueError(f"The χ² distance must be a number of at least 0, not {chi2}. Try 1.")
    return min(percent + math.sqrt(chi2 * percent * (100 - percent)), 100.0)


@dataclass(frozen=True, eq=False)
class Losses:
    """The distribution of a loss from 0 to 1, in a Dvoretzky-Kiefer-Wolfowitz band.

    All bounds are those of the worst distribution in that one band, so they hold together.

    Attributes:
        values: The losses of independent trials, in rising order.
    """

    values: Array
    confidence: float

    @property
    def band(self) -> float:
        """The most by which the true distribution function differs from the measured one."""
        trials = len(self.values)
        return min(math.sqrt(math.log(2 / (1 - self.confidence)) / 2 / trials), 1) if trials else 1

    @property
    def mean(self) -> Bounded:
        return self.cvar(0)

    def quantile(self, level: float) -> Bounded:
        """The least loss that a share `level` of the trials stay at or below."""
        ranks = np.ceil(len(self.values) * (_level(level) + np.array([0, self.band])) - 1e-9) - 1
        value, bound = np.r_[self.values, 1][ranks.clip(0, len(self.values)).astype(int)]
        return Bounded(float(value) if len(self.values) else math.nan, float(bound))

    def cvar(self, level: float) -> Bounded:
        """The conditional value at risk: the mean of the worst share 1 − `level` of the losses."""
        tail = 1 - _level(level)
        if not len(self.values):
            return Bounded(math.nan, 1.0)
        widths = np.diff(self.values, prepend=0, append=1)
        beyond = np.linspace(1, 0, len(widths))
        return Bounded(
            *(float(widths @ np.minimum((beyond + extra) / tail, 1)) for extra in (0, self.band))
        )


def _level(level: float) -> float:
    if not 0 <= level < 1:
        raise ValueError(f"level must be a share from 0 to below 1, not {level}. Try 0.95.")
    return level
