"""Pairs from arrays and from trajectories, and their checks against a domain."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariant as inv
import systems
from invariant.data.wraps import unmarked_wraps

SQUARE = inv.Box([-1, -1], [1, 1])
STATES = SQUARE.sample(10)
from_trajectories = inv.Transitions.from_trajectories


def test_runs_of_unequal_length():
    assert len(from_trajectories([np.zeros((size, 2)) for size in (50, 73, 2, 1)])) == 122


def test_a_missing_row_takes_two_pairs_and_is_noted():
    run = STATES.copy()
    run[4, 1] = np.nan
    data = from_trajectories([run])
    assert len(data) == 7
    assert data.notes == ("Dropped 2 pairs with a missing value.",)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.floats(-9, 9) | st.just(np.nan), max_size=8), max_size=5))
def test_pairs_are_the_complete_neighbours_in_order(runs):
    runs = [[1.0, 2.0], *runs]
    pairs = [pair for run in runs for pair in itertools.pairwise(run) if np.isfinite(pair).all()]
    data = from_trajectories(runs)
    np.testing.assert_array_equal(np.c_[data.x, data.x_next], pairs)


@pytest.mark.parametrize("shape", [(4,), (3,), (4, 1), (4, 2), (3, 2)])
def test_an_input_acts_from_its_own_row(shape):
    u = np.arange(np.prod(shape)).reshape(shape)
    data = from_trajectories([STATES[:4], STATES[4:8]], inputs=[u, -u])
    np.testing.assert_array_equal(data.u, np.r_[u[:3], -u[:3]].reshape(6, -1))


def test_one_bare_run_is_not_taken_for_many():
    np.testing.assert_array_equal(from_trajectories(STATES).x_next, STATES[1:])


def test_later_edits_do_not_reach_the_data():
    data = inv.Transitions(x := np.ones((3, 2)), x)
    x[:] = 0
    assert data.x.all()


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: from_trajectories([]), "one array"),
        (lambda: from_trajectories([STATES[:1]]), "no pairs"),
        (lambda: from_trajectories([STATES.T, STATES[:7].T]), "transpose"),
        (lambda: from_trajectories([STATES], [np.ones(8)]), "10 states and 8 inputs"),
        (lambda: from_trajectories([STATES] * 2, [np.ones(9)]), "2 runs and inputs for 1"),
        (lambda: inv.Transitions(STATES, STATES[1:]), "one row for each pair"),
        (lambda: inv.Transitions(STATES, STATES, np.ones((1, 10))), "transpose"),
        (lambda: inv.Transitions([0, 1], [0, np.nan]), "NaN in 1 rows, first in row 1"),
        (lambda: inv.Transitions([np.inf, 1], [0, 1]), "inf"),
        (lambda: inv.Transitions(STATES, STATES, names=["a"]), "1 names for 2"),
        (lambda: inv.Transitions(STATES.T, STATES.T).check(SQUARE), r"x\.T"),
        (lambda: inv.Transitions(STATES + 5, STATES).check(SQUARE), "No recorded state"),
        (lambda: inv.Transitions(STATES, STATES).check(SQUARE, SQUARE), "record 0 inputs"),
    ],
)
def test_bad_data_name_their_cause(attempt, cause):
    with pytest.raises(ValueError, match=cause):
        attempt()


def spinning(turn, step):
    """An angle that wraps at half a turn, and advances by `step` turns at a time."""
    return from_trajectories([((0.013 + step * np.arange(200) + 0.5) % 1 - 0.5) * turn])


@pytest.mark.parametrize("turn", [2 * np.pi, 360])
@pytest.mark.parametrize("step", [0.004, -0.03, 0.21, 0.33])
def test_a_wrap_inside_the_domain_must_be_marked(turn, step):
    data, X = spinning(turn, step), inv.Box(-turn / 2, turn / 2)
    with pytest.raises(ValueError, match=r"jumps by .*periodic=\[0\]"):
        data.without_wraps(X).check(X)
    marked = inv.Box(X.lower, X.upper, periodic=[0])
    data.check(marked)
    assert len(data.without_wraps(marked)) == 199


def test_a_noisy_swing_across_the_seam_is_a_wrap():
    angle = np.sin(1.8 * np.arange(300)) % (2 * np.pi)  # most steps cross it
    data = from_trajectories([angle + np.random.default_rng(0).normal(0, 0.03, 300)])
    with pytest.raises(ValueError, match="jumps by 2π"):
        data.check(inv.Box(0, 2 * np.pi))


def test_wraps_outside_the_domain_can_be_dropped():
    data, X = spinning(2 * np.pi, 0.03), inv.Box(-1, 1)
    with pytest.raises(ValueError, match="without_wraps"):
        data.check(X)
    kept = data.without_wraps(X)
    assert len(kept) == 199 - 6
    np.testing.assert_allclose(kept.x_next - kept.x, 0.06 * np.pi)
    assert "6 pairs" in kept.notes[-1]


@pytest.mark.parametrize("step", [np.negative, np.square, lambda x: 1.5 * x, lambda x: 0 * x])
@pytest.mark.parametrize("reach", [3, 7, 200, 400])
def test_long_steps_of_a_map_are_not_wraps(step, reach):
    X = inv.Box(-reach, reach)
    data = inv.sample(step, X, 2000)
    data.check(X)
    assert data.without_wraps(X) is data


@pytest.mark.parametrize("system", [systems.julia_4d, systems.julia_10d, systems.henon])
@pytest.mark.parametrize("pairs", [30, 300, 3000])
def test_the_tail_of_long_steps_is_not_a_wrap(system, pairs):
    data = inv.sample(system, system.domain, pairs)
    assert not list(unmarked_wraps(data.x, data.x_next, system.domain))
