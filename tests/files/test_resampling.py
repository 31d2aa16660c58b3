"""`dt` and `rates`, on signals whose values are known at every time."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariant as inv

T = np.arange(201) / 20


@pytest.fixture
def log(tmp_path):
    def log(name="a", index=False, **columns):
        pd.DataFrame(columns).to_csv(tmp_path / f"{name}.csv", index=index)
        return tmp_path / f"{name}.csv"

    return log


@settings(derandomize=True, deadline=None, max_examples=25)
@given(seed=st.integers(0, 999), start=st.sampled_from([0, -7, 1.8e9]))
def test_random_stamps_give_one_even_run(tmp_path_factory, seed, start):
    t = np.r_[0, np.sort(np.random.default_rng(seed).uniform(0, 10, 600)), 10]
    path = tmp_path_factory.mktemp("uneven") / "a.csv"
    pd.DataFrame({"time": start + t, "p": np.sin(t)}).to_csv(path, index=False)
    data = inv.read(path, dt=0.05)
    np.testing.assert_allclose(data.x[:, 0], np.sin(T[:-1]), atol=3e-3)
    np.testing.assert_array_equal(data.x[1:], data.x_next[:-1])


def test_a_solver_that_starts_slowly_and_logs_an_event_twice(log):
    t = np.r_[0, 0.2 / 5.0 ** np.arange(9, 0, -1), np.arange(1, 26) / 5, np.arange(25, 51) / 5]
    data = inv.read(log(tout=t, p=np.exp(-t / 3)), dt=0.05)
    np.testing.assert_allclose(data.x[:, 0], np.exp(-T[:-1] / 3), atol=1e-4)


@pytest.mark.parametrize("second", [T + 10.3, T + 1e9, T], ids=["dropout", "pause", "restart"])
def test_nothing_is_made_up_across_a_break(log, second):
    data = inv.read(log(time=np.r_[T, second], p=np.r_[T, T + 50]), dt=0.1)
    np.testing.assert_allclose(data.x_next - data.x, np.full((200, 1), 0.1), atol=1e-6)
    assert "202 rows in 2 runs" in data.notes[-1]


def test_signals_that_take_turns_in_one_file(log):
    turn = np.arange(201) % 2 == 1
    data = inv.read(log(t=T, p=np.where(turn, T, np.nan), v=np.where(turn, np.nan, -T)), dt=0.1)
    np.testing.assert_allclose(data.x, T[1:-3:2, None] * [1, -1])


def test_an_angle_is_not_interpolated_through_its_wrap(log):
    data = inv.read(log(t=T, angle=np.angle(np.exp(3j * T))), dt=0.03, rates="angle")
    np.testing.assert_allclose(np.exp(1j * data.x[:, 0]), np.exp(0.09j * np.arange(333)))
    np.testing.assert_allclose(data.x[:, 1], 3)
    assert np.abs(data.x[:, 0]).max() < np.pi + 0.1


@pytest.mark.parametrize("changes", [[-1], [0, 0.3, 4, 4.1, 9], np.arange(20) / 2])
def test_files_are_joined_by_their_dates_with_inputs_held(log, changes):
    def dated(seconds):
        return pd.Timestamp("2030-01-31 23:59:55") + pd.to_timedelta(seconds, unit="s")

    files = [
        log("u", time=dated(changes), u=np.arange(len(changes))),
        log("v", stamp=dated(T[::2] - 0.03), v=0.03 - T[::2]),
        log("p", time=dated(T), p=T, spare=0),
    ]
    data = inv.read(files, states=["p", "v"], inputs="u", dt=0.1)
    t = np.arange(99) / 10
    np.testing.assert_allclose(data.x, t[:, None] * [1, -1], atol=1e-5)
    assert data.u[:, 0].tolist() == [sum(np.array(changes) <= now) - 1 for now in t]
    assert "States: p; time: time; unused: spare." in data.notes


def test_an_input_is_not_held_past_the_end_of_its_log(log):
    data = inv.read([log(t=T, p=T), log("b", t=T[:100], u=1)], states="p", inputs="u", dt=0.1)
    assert len(data) == 50
    assert "cover 50% of the recorded time" in data.notes[-1]


@pytest.mark.parametrize(("clock", "scale"), [("t", 1), ("time_ms", 1e3), ("Time [µs]", 1e6)])
def test_rates_are_by_the_second_and_stop_at_gaps(log, clock, scale):
    path = log(**{clock: np.r_[T, T + 30] * scale}, u=0, p=np.r_[T**2, -T])
    data = inv.read(path, states=[2], rates=[2], dim=2)
    np.testing.assert_allclose(data.x[:, 1], np.r_[2 * T[:-1], [-1] * 200], atol=1e-9)
    assert data.names == ("p", "p rate")


@pytest.mark.parametrize("index", [False, True])
def test_without_a_clock_dt_is_the_step_between_rows(log, index):
    path = log(index=index, p=3 * T)
    data = inv.read(path, rates="p", dt=0.05)
    np.testing.assert_allclose(data.x, np.c_[3 * T[:-1], [3] * 200])
    with pytest.raises(ValueError, match="needs the time step"):
        inv.read(path, rates="p")


@pytest.mark.parametrize(
    ("second", "options", "cause"),
    [
        ({"t": T, "u": T}, {"dt": None}, "give --dt"),
        ({"t": T, "u": T, "p": T}, {}, r"p is in .*a\.csv, .*b\.csv"),
        ({"t": T, "w": T}, {"inputs": None, "states": ["p", "q"]}, "q is in none"),
        ({"t": T + 99, "u": T}, {}, "share a clock"),
        ({"t": T % 5, "u": T}, {}, "u needs a time that rises"),
        ({"u": T}, {}, "u needs a time"),
        ({"t": T, "u": T}, {"dt": 1e-5}, "unit of the time column"),
        ({"t": T, "u": T}, {"dt": -1}, "positive"),
        ({"t": T, "u": T}, {"rates": "u"}, "Choose from p"),
    ],
)
def test_doubt_is_refused_with_its_cause(log, second, options, cause):
    options = {"states": "p", "inputs": "u", "dt": 0.1} | options
    with pytest.raises(ValueError, match=cause):
        inv.read([log(t=T, p=T), log("b", **second)], **options)


def test_seconds_are_not_taken_for_milliseconds(log):
    with pytest.raises(ValueError, match="recorded step is 1, so"):
        inv.read(log(time=np.arange(201), p=T), dt=0.02)
