"""Readings that a slow sensor repeats, against the signal that it read."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariant as inv

ROWS = np.arange(600)


def circling(rows, phase=0.0):
    return np.c_[np.cos(0.03 * rows + phase), np.sin(0.03 * rows + phase)]


def slowly_read(run, period):
    fresh = np.ceil(ROWS // period * period).astype(int)
    return np.c_[run[:, 0], run[fresh, 1]]


def radius_error(data):
    return np.abs(np.linalg.norm(data.x, axis=1) - 1).max()


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.floats(1.7, 8), st.lists(st.floats(0, 6), min_size=1, max_size=3))
def test_repeats_give_way_to_the_signal(period, phases):
    runs = [slowly_read(circling(ROWS, phase), period) for phase in phases]
    data = inv.Transitions.from_trajectories(runs)
    assert radius_error(data) < 0.0012 * period
    assert len(data) >= len(runs) * (len(ROWS) - 2 * np.ceil(period) - 2)
    assert "State 1 is read anew" in data.notes[0]


@pytest.mark.parametrize("options", [{}, {"dt": 0.025}, {"time": "", "states": ["x", "y"]}])
def test_a_file_is_treated_alike(tmp_path, options):
    x, y = slowly_read(circling(ROWS), 5).T
    pd.DataFrame({"time": ROWS / 100, "x": x, "y": y}).to_csv(tmp_path / "log.csv", index=False)
    data = inv.read(tmp_path / "log.csv", **options)
    assert radius_error(data) < 0.006
    assert any("y is read anew only every 5 rows" in note for note in data.notes)


def test_a_slowly_read_angle_may_wrap():
    run = np.c_[ROWS, (1e-4 * ROWS**2 + np.pi) % (2 * np.pi) - np.pi]
    row, angle = inv.Transitions.from_trajectories([slowly_read(run, 4)]).x.T
    np.testing.assert_allclose(np.exp(1j * angle), np.exp(1e-4j * row**2), atol=1e-3)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.floats(-3, -0.5), st.floats(0, 3), st.integers(0, 999))
def test_rounded_readings_are_left_alone(exponent, noise, seed):
    step, rng = 10**exponent, np.random.default_rng(seed)
    run = circling(ROWS) * np.exp(-ROWS / 150)[:, None] / step + noise * rng.normal(size=(600, 2))
    assert not inv.Transitions.from_trajectories([step * run.round()]).notes


def test_a_command_that_is_held_and_a_speed_that_sticks_are_left_alone():
    command = np.random.default_rng(0).uniform(-1, 1, 120).repeat(5)
    speed = np.sin(0.2 * ROWS).clip(0)
    assert not inv.Transitions.from_trajectories([np.c_[command, speed]]).notes
