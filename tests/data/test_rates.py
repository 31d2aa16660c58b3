"""Rates from positions, against derivatives that are known."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import savgol_filter

import invariant as inv

from_trajectories = inv.Transitions.from_trajectories
T = np.arange(400) * 0.02


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.integers(0, 30), max_size=5), st.integers(0, 999))
def test_a_quartic_is_exact_to_the_ends_of_every_run_that_is_long_enough(lengths, seed):
    lengths, rng = [*lengths, 5], np.random.default_rng(seed)
    curves = [np.polynomial.Polynomial(rng.normal(size=5)) for _ in lengths]
    runs = [np.c_[p(T[:n]), p.deriv()(T[:n])] for p, n in zip(curves, lengths, strict=True)]
    data = from_trajectories([run[:, 0] for run in runs], dt=0.02, rates=[0])
    pairs = [pair for run in runs if len(run) >= 5 for pair in pairwise(run)]
    np.testing.assert_allclose(np.stack([data.x, data.x_next], axis=1), pairs, atol=1e-8)


def test_an_encoder_is_smoothed_and_its_pairs_still_chain():
    counts = np.round(np.sin(2 * T) * 1024) / 1024
    data = from_trajectories([counts], [T], names=["angle"], dt=0.02, rates="angle")
    np.testing.assert_array_equal(data.x[1:], data.x_next[:-1])
    np.testing.assert_array_equal(np.c_[data.x[:, 0], data.u], np.c_[counts, T][:-1])
    expected = savgol_filter(counts, 11, 4, deriv=1, delta=0.02)
    np.testing.assert_allclose(data.x[:, 1], expected[:-1], atol=1e-9)
    assert data.names == ("angle", "angle rate")
    assert "Savitzky-Golay filter (11 rows, degree 4)" in data.notes[0]


@pytest.mark.parametrize("rows_a_period", [10, 14, 20, 40])
def test_fast_motion_is_not_flattened(rows_a_period):
    speed = 2 * np.pi / rows_a_period / 0.02
    data = from_trajectories([np.sin(speed * T)], dt=0.02, rates=[0])
    assert np.abs(data.x[:, 1] / speed - np.cos(speed * T[:-1]))[5:-5].max() < 0.02


def test_no_fit_spans_a_missing_position():
    run = np.r_[T[:20], np.nan, 1, 2, np.nan, -3 * T[:20]]
    data = from_trajectories([run], dt=0.02, rates=[0])
    np.testing.assert_allclose(data.x[:, 1], np.repeat([1, -3], 19))
    assert "Runs under 5 rows give no rate: 2 rows in all." in data.notes


@pytest.mark.parametrize(("turn", "low"), [(2 * np.pi, -np.pi), (2 * np.pi, 0), (360, -180)])
def test_an_angle_that_wraps_has_a_steady_rate(turn, low):
    angle = (0.7 * turn * T) % turn + low
    data = from_trajectories([np.c_[T, angle], np.c_[T, angle][::-1]], dt=0.02, rates=[1])
    np.testing.assert_allclose(data.x[:, 2], np.repeat([0.7, -0.7], 399) * turn)
    np.testing.assert_array_equal(data.x[:399, 1], angle[:-1])


@pytest.mark.parametrize(
    ("run", "options", "cause"),
    [
        (T, {"rates": [0]}, "Give it as dt"),
        (T, {"rates": [0], "dt": 0}, "positive"),
        (T, {"rates": [1], "dt": 1}, "Choose from 0"),
        (T, {"rates": [0, 0], "dt": 1}, "twice"),
        (T[:4], {"rates": [0], "dt": 1}, "5 rows in a row"),
    ],
)
def test_what_gives_no_rate_is_refused(run, options, cause):
    with pytest.raises(ValueError, match=cause):
        from_trajectories([run], **options)
