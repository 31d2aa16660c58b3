"""Logs with the flaws of a rig, judged by runs of that rig."""

from dataclasses import replace
from itertools import accumulate

import numpy as np
import pytest
from scipy.linalg import expm

import invariant as inv
from invariant.identify import identify
from invariant.methods.estimate.replay import Replay
from invariant.methods.estimate.reserve import error_with_reserve
from invariant.problem import Problem
from invariant.rollout import Loop

SQUARE = inv.Box([-1, -1], [1, 1])
SWING = np.array([[0.985, -0.1], [0.1, 0.96]])


def record(rng, starts, gust=0.0, sensor=0.0, steps=120):
    states = [starts]
    for _ in range(steps):
        states.append(states[-1] @ SWING + [0, gust] * rng.normal(size=starts.shape))
    runs = np.stack(states, axis=1)
    return runs + sensor * rng.normal(size=runs.shape)


def leaves(runs):
    return (np.abs(runs) > 1).any(axis=(1, 2))


def logged(runs, **settings):
    return inv.estimate(inv.Transitions.from_trajectories(runs), SQUARE, **settings)


def test_sensor_noise_costs_little():
    rng, x = np.random.default_rng(0), SQUARE.sample(10_000)
    result = logged(record(rng, 1.2 * SQUARE.sample(50, rng), sensor=0.005))
    safe, claimed = ~leaves(record(rng, x)), result.inner.contains(x)
    assert (claimed & ~safe).sum() <= 0.002 * safe.sum()
    assert claimed.sum() > 0.9 * safe.sum()


def test_inner_allows_for_process_noise_and_states_its_risk():
    rng, x = np.random.default_rng(1), SQUARE.sample(10_000)
    result = logged(record(rng, 1.2 * SQUARE.sample(50, rng), gust=0.025))
    lost, claimed = leaves(record(rng, x, gust=0.025, steps=300)), result.inner.contains(x)
    assert lost[~leaves(record(rng, x))].mean() > 0.01
    assert lost[claimed].mean() < 0.005
    assert claimed.mean() > 0.5
    assert "of runs leave X within" in result.summary()["inner_promise"]


def buffeted(rng, starts, growth=0.08, gust=0.0):
    states = [starts]
    for _ in range(300):
        x = states[-1] @ SWING
        states.append(x + [0, 1] * (gust + growth * x) * rng.normal(size=x.shape))
    return np.stack(states, axis=1)


def identified(runs):
    data, rng = inv.Transitions.from_trajectories(runs), np.random.default_rng(0)
    return identify(data, Problem(SQUARE, None, None), rng)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_replays_of_noise_that_grows_with_the_speed_leave_as_often_as_real_runs(seed):
    rng, x = np.random.default_rng(seed), inv.Box([-0.8, -0.8], [0.8, 0.8]).sample(5000)
    found = identified(buffeted(rng, 0.6 * SQUARE.sample(60, rng)))
    replayed = ~Replay(Loop(found.nominal), found.record, 300)(x)
    assert 0.8 < replayed.mean() / leaves(buffeted(rng, x)).mean() < 2


def test_noise_that_is_the_same_everywhere_is_not_scaled():
    rng = np.random.default_rng(0)
    assert identified(buffeted(rng, SQUARE.sample(40, rng), 0, 0.02)).record.variance is None


FALSE_STARTS = {
    "a row of zeros": lambda run, rng: 0 * run[:1],
    "rows of zeros": lambda run, rng: 0 * run[:5],
    "held": lambda run, rng: run[0] + 0.002 * rng.normal(size=(rng.integers(10, 90), 2)),
    "struck": lambda run, rng: 0.002 * rng.normal(size=(rng.integers(10, 90), 2)),
}


@pytest.mark.parametrize("before", FALSE_STARTS)
def test_rows_before_a_run_really_starts_cost_little(before):
    rng, x = np.random.default_rng(8), SQUARE.sample(10_000)
    runs = record(rng, 1.2 * SQUARE.sample(50, rng), sensor=0.002)
    result = logged([np.r_[FALSE_STARTS[before](run, rng), run] for run in runs])
    safe, claimed = ~leaves(record(rng, x)), result.inner.contains(x)
    assert "before a run starts" in str(result)
    assert not (claimed & ~safe).any()
    assert claimed.sum() > 0.9 * safe.sum()


def test_blows_that_also_come_later_are_no_false_starts():
    rng, states = np.random.default_rng(9), [np.zeros((40, 2))]
    for _ in range(300):
        blows = [0, 0.3] * rng.normal(size=(40, 1)) * (rng.random((40, 1)) < 0.01)
        states.append(states[-1] @ SWING + blows)
    runs = np.stack(states, axis=1)
    result = logged(runs + 0.002 * rng.normal(size=runs.shape))
    assert "before a run starts" not in str(result)
    assert not result.inner.contains([0.6, 0.6])


def test_a_transient_in_the_first_rows_is_no_outlier():
    rng = np.random.default_rng(10)
    runs = record(rng, 1.1 * SQUARE.sample(35, rng), sensor=0.001)
    for k in range(1, runs.shape[1]):  # the speed is logged through a low-pass filter
        runs[:, k, 1] += 0.7 * (runs[:, k - 1, 1] - runs[:, k, 1])
    result, x = logged(runs), SQUARE.sample(10_000)
    assert "left out" not in str(result)
    assert leaves(record(rng, x))[result.inner.contains(x)].mean() < 0.0025


def test_a_random_map_is_recognised():
    rng = np.random.default_rng(2)
    result = inv.estimate(lambda x: 0.8 * x + 0.05 * rng.normal(size=x.shape), SQUARE)
    assert "random answers" in str(result)
    assert result.inner.contains([0.5, 0.5])


def test_a_missing_speed_is_named_and_nothing_false_is_claimed():
    rng = np.random.default_rng(3)
    runs = record(rng, inv.Box([-1, -3], [1, 3]).sample(60, rng))
    result = inv.estimate(inv.Transitions.from_trajectories(runs[..., :1]), inv.Box([-1], [1]))
    assert "was not logged" in str(result)
    doomed = (np.abs(runs[..., 0]) > 1).any(axis=1)
    assert doomed.sum() > 20
    assert not result.inner.contains(runs[doomed, 0, :1]).any()


def lagging(rng, starts, steps=120):
    """A force that is not logged starts anywhere, and dies away in about eight steps."""
    states, force = [starts], rng.uniform(-0.015, 0.015, (len(starts), 1))
    for k in range(steps):
        states.append(states[-1] @ SWING + [0, 1] * force * 0.88**k)
    return np.stack(states, axis=1)


def test_a_lag_that_shows_only_as_runs_start_is_named_and_keeps_within_the_risk():
    rng, x = np.random.default_rng(6), SQUARE.sample(40_000)
    runs = lagging(rng, 1.1 * SQUARE.sample(40, rng))
    result = logged(runs + 0.004 * rng.normal(size=runs.shape))
    lost, claimed = leaves(lagging(rng, x)), result.inner.contains(x)
    assert "was not logged" in str(result)
    assert lost[claimed].mean() < 0.0025
    assert claimed.sum() > 0.85 * (~lost).sum()


def test_the_noise_of_rates_from_positions_costs_little():
    rng, dt = np.random.default_rng(7), 0.02
    step = expm(dt * np.array([[0, -1], [1, -0.4]]))

    def runs(starts):
        return np.stack([*accumulate([step] * 300, np.matmul, initial=starts)], axis=1)

    positions = runs(1.1 * SQUARE.sample(30, rng))[..., 0]
    readings = positions + 0.002 * rng.normal(size=positions.shape)
    result = inv.estimate(inv.Transitions.from_trajectories([*readings], dt=dt, rates=[0]), SQUARE)
    safe, claimed = ~leaves(runs(x := SQUARE.sample(5000))), result.inner.contains(x)
    assert "was not logged" not in str(result)
    assert not (claimed & ~safe).any()
    assert claimed.sum() > 0.92 * safe.sum()


def test_a_late_input_is_named():
    rng = np.random.default_rng(4)
    u, states = rng.uniform(-1, 1, (101, 30, 1)), [SQUARE.sample(30, rng)]
    for late in u[:-1]:
        states.append(states[-1] @ SWING + [0, 0.05] * late)
    data = inv.Transitions.from_trajectories(np.stack(states, axis=1), [*u[1:].swapaxes(0, 1)])
    assert "act 1 step late" in str(inv.estimate(data, SQUARE, inputs=inv.Box([-1], [1])))


def test_a_hole_that_safe_states_surround_is_harmless():
    x = SQUARE.sample(6000)
    x = x[np.hypot(*x.T) > 0.3]
    assert inv.estimate(inv.Transitions(x, x @ SWING), SQUARE).inner.contains([0.6, 0])


def test_suggested_runs_enlarge_inner_more_than_random_ones():
    rng = np.random.default_rng(5)
    first = record(rng, 0.3 * SQUARE.sample(4, rng))
    result = logged(first)
    assert "for want of data" in str(result)
    more = [result.suggest(2).states, *(SQUARE.sample(2, rng) for _ in range(3))]
    suggested, *others = (logged(np.r_[first, record(rng, x)]).inner.volume() for x in more)
    assert suggested > np.median(others)
    assert suggested > 3 * result.inner.volume()


def test_a_disturbance_on_data_adds_to_the_next_state():
    """|0.5x + w| ≤ 1 for all |w| ≤ 0.6 fails at once beyond 0.8, and later from anywhere."""
    line = inv.Box([-1], [1])
    data = inv.sample(lambda x: x / 2, line, 200)
    assert inv.estimate(data, line, disturbances=inv.Box([-0.6], [0.6])).inner.volume() == 0
    mild = inv.estimate(data, line, disturbances=inv.Box([-0.4], [0.4]))
    assert mild.inner.volume() == pytest.approx(2, abs=0.02)


def test_suggestions_reach_beyond_a_model_that_fails_away_from_the_data():
    """The spiral has a term that is slight in the data, and that the fit carries on for ever."""
    x = inv.Ball([0, 0], 0.25).sample(2000)
    size = np.square(x).sum(axis=1, keepdims=True)
    result = inv.estimate(inv.Transitions(x, x @ SWING * (1 + 20 * size**4)), SQUARE)
    assert not result.contains([0.7, 0])
    assert np.linalg.norm(result.suggest(3).states, axis=1).min() > 0.7


def test_noise_that_no_state_withstands_is_named_with_its_remedy():
    rng = np.random.default_rng(9)
    assert leaves(record(rng, np.zeros((200, 2)), gust=0.17, steps=500)).mean() > 0.5
    result = logged(record(rng, SQUARE.sample(50, rng), gust=0.17))
    assert not result.inner.volume()
    assert "Widen X" in str(result)
    assert "for want of data" not in str(result)


def balanced(rng, x, u):
    """Beyond 0.83 the input cannot hold it, and near there it recovers only slowly."""
    return x + 0.1 * np.c_[x[:, 1], 1.2 * x[:, :1] + u] + [0, 0.03] * rng.normal(size=x.shape)


@pytest.fixture(scope="module")
def balancing():
    rng, U = np.random.default_rng(0), inv.Box([-1], [1])
    x, u = SQUARE.sample(5000, rng), U.sample(5000, rng)
    return inv.estimate(inv.Transitions(x, balanced(rng, x, u), u), SQUARE, inputs=U)


def test_the_filter_passes_no_input_that_leads_out_of_inner(balancing):
    x = SQUARE.sample(5000)
    passed = x[balancing.is_safe(x, [0.3], rate=1)]
    assert len(passed) > 1500
    assert balancing.inner.contains(balancing.model(passed, [0.3])).all()


def test_under_noise_the_filter_withstands_a_steady_push(balancing):
    rng, x = np.random.default_rng(1), np.zeros((100, 2))
    for _ in range(50):
        x = balanced(rng, x, balancing.safe_input(x, wanted=[1.0]))
    assert SQUARE.contains(x).all()
    assert np.median(x[:, 0]) > 0.4


def test_the_filter_keeps_further_from_the_edge_if_noise_piles_up_over_many_steps(balancing):
    labels, found = balancing._answers.labels, balancing._identified
    louder = replace(found, record=replace(found.record, noise=2 * found.record.noise))
    usual, wider = (
        error_with_reserve(replace(labels, identified=each), balancing._filter.value)[1]
        for each in (found, louder)
    )
    assert found.error[1] <= usual < wider


def test_an_edge_between_the_few_runs_of_a_saturated_loop_is_in_doubt(tmp_path):
    rng, X = np.random.default_rng(3), inv.Box([-1, -3], [1, 3])
    weights, (biases, outputs) = rng.normal(size=(2, 10)), 0.5 * rng.normal(size=(2, 10))

    def runs_from(x, steps):
        rows = [x]
        for _ in range(steps):
            learned = ((x @ weights + biases).clip(0) - biases.clip(0)) @ outputs
            turn = 9.8 * np.sin(x[:, 0]) + (learned - x @ [14, 4]).clip(-5, 5)
            rows.append(x := (x + 0.03 * np.c_[x[:, 1] + 0.015 * turn, turn]).clip(-9, 9))
        return np.stack(rows, axis=1)

    runs = runs_from(X.sample(12, rng := np.random.default_rng(3)), 79)
    runs += 0.001 * X.scale * rng.normal(size=runs.shape)
    runs = [run[np.logical_and.accumulate((abs(run) < 1.3 * X.scale).all(axis=1))] for run in runs]
    inv.estimate(inv.Transitions.from_trajectories(runs), X).save(tmp_path / "loop.npz")
    inner, x = inv.load(tmp_path / "loop.npz").inner, X.sample(5000)
    safe, claimed = (abs(runs_from(x, 300)) <= X.scale).all(axis=(1, 2)), inner.contains(x)
    assert (claimed & ~safe).sum() <= 0.0025 * safe.sum()
    assert claimed.sum() > 0.4 * safe.sum()
