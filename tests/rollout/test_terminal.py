import numpy as np
import pytest
from scipy.linalg import expm
from scipy.stats import ortho_group

import invariant as inv
from invariant.rollout.terminal import find_terminal_set

SQUARE = inv.Box([-1, -1], [1, 1])


def test_harmless_failures_of_one_test_do_not_hide_those_of_the_next():
    rng, disc = np.random.default_rng(0), inv.Ball([0, 0], 0.3)

    def failures(z):
        yield np.array([[1.0, 1.0]])
        yield z[~disc.contains(z)]

    safe = 0.02 * rng.normal(size=(6, 100, 2))
    terminal = find_terminal_set(SQUARE, safe, np.empty((0, 2)), failures, rng)
    z = SQUARE.sample(20_000)
    assert terminal(np.zeros((1, 2))) < 0
    assert disc.contains(z[terminal(z) <= 0]).all()


@pytest.mark.parametrize("seed", range(3))
def test_two_undamped_modes_are_not_called_safe_before_their_peaks_meet(seed):
    rng = np.random.default_rng(seed)
    modes, rates = ortho_group.rvs(2, random_state=seed), rng.uniform(1, 2.3, 2)
    K = modes * rates**2 @ modes.T
    A = expm(0.1 * np.block([[np.zeros((2, 2)), np.eye(2)], [-K, np.zeros((2, 2))]]))
    X = inv.Box([-1, -1, -1.7, -1.7], [1, 1, 1.7, 1.7])
    x = X.sample(4000)
    amplitudes = np.hypot(x[:, :2] @ modes, x[:, 2:] @ modes / rates)
    peaks = np.c_[amplitudes @ np.abs(modes.T), amplitudes * rates @ np.abs(modes.T) / 1.7].max(1)
    claimed = inv.estimate(lambda x: x @ A.T, X).contains(x)
    assert peaks[claimed].max() < 1.005
    assert claimed[peaks <= 1].all()


def test_one_unsafe_state_among_very_many_is_kept_out():
    rng = np.random.default_rng(0)
    safe, rare = 0.05 * rng.normal(size=(6, 100, 2)), np.array([[0.3, 0.0]])
    unsafe = np.vstack([rng.uniform(0.9, 1, (400_000, 2)), rare])
    terminal = find_terminal_set(SQUARE, safe, unsafe, lambda z: [], rng)
    assert terminal(np.zeros((1, 2))) < 0
    assert terminal(rare) > 0
