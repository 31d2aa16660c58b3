import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from invariant.audit.bounds import Losses, binomial_bound, excess, rate, shifted, trials_needed

seeded = settings(derandomize=True, deadline=None, max_examples=40)


@seeded
@given(st.integers(0, 300), st.integers(0, 300), st.floats(0.5, 0.999))
def test_the_binomial_bound_is_that_of_the_exact_test(failures, passes, confidence):
    trials = max(failures + passes, 1)
    interval = stats.binomtest(failures, trials, alternative="less").proportion_ci(confidence)
    assert binomial_bound(failures, trials, confidence) == pytest.approx(interval.high)


def test_no_failure_gives_the_rule_of_three():
    figure = rate(np.zeros(3000, bool), 0.95)
    assert (figure, figure.bound) == (0, pytest.approx(0.1, rel=0.01))
    assert pickle.loads(pickle.dumps(figure)).bound == figure.bound


@pytest.mark.parametrize("percent", [10, 1, 0.01])
def test_the_trials_needed_are_just_enough(percent):
    count = trials_needed(percent, 0.95)
    enough, too_few = (
        excess(np.zeros(n, bool), np.ones(n, bool), 1, 0.95).bound for n in (count, count - 1)
    )
    assert enough <= percent < too_few


@seeded
@given(st.floats(0.001, 0.999), st.floats(0, 20))
def test_the_shifted_rate_is_the_worst_within_the_distance(p, chi2):
    q = np.linspace(p, 1, 100_001)
    within = (q - p) ** 2 / p + (p - q) ** 2 / (1 - p) <= chi2
    assert shifted(100 * p, chi2) == pytest.approx(100 * q[within].max(), abs=2e-3)


def test_the_figures_of_ten_losses():
    losses = Losses(np.arange(10) / 10, 1 - 2 * np.exp(-2 * 10 * 0.3**2))
    assert losses.band == pytest.approx(0.3)
    # The worst distribution in the band moves the three smallest losses to 1.
    for figure, expected in [
        (losses.mean, (0.45, 0.72)),
        (losses.quantile(0.5), (0.4, 0.7)),
        (losses.quantile(0.8), (0.7, 1)),
        (losses.cvar(0.5), (0.7, 0.94)),
    ]:
        assert (figure, figure.bound) == pytest.approx(expected)
    with pytest.raises(ValueError, match="level"):
        losses.cvar(95)
