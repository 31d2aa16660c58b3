"""Exact binomial bounds, and the levels of a formula that they allow."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv


def binomial_bound(failures: ArrayLike, trials: ArrayLike, confidence: float) -> Any:
    """Clopper and Pearson's exact upper bound on the chance of a failure."""
    passes = np.subtract(trials, failures)
    return np.where(passes > 0, betaincinv(np.add(failures, 1), passes.clip(1), confidence), 1)


def error_bound(error: str, wrong: ArrayLike, true: int, confidence: float) -> Any:
    """The bound on "excess" or "missed", as a share, from so many wrong and truly safe samples."""
    if error == "missed":
        return binomial_bound(wrong, true, confidence)
    bound = binomial_bound(wrong, np.add(true, wrong), confidence)
    return bound / (1 - bound + 1e-300)


def most_wrong(error: str, share: float, true: int, confidence: float) -> int:
    """How many wrong samples a level may leave, or −1 if even none would not show the target met.

    At a level whose error is just the target, the count of wrong samples is binomial. This is the
    highest count at which an exact test still rules that level out.
    """
    counts = np.arange(int(share * true) + 1)
    return int(np.count_nonzero(error_bound(error, counts, true, confidence) <= share)) - 1
