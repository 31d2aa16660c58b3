"""Which rows make a pair. The state is the row's number, so each pair shows where it came from."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariant as inv


def log(path, **columns):
    frame = pd.DataFrame(columns)
    frame.assign(row=frame.index).to_csv(path, index=False)
    return path


def pairs(data):
    return list(zip(data.x[:, 0], data.x_next[:, 0], strict=True))


def test_gaps_and_restarts_split_runs_and_are_counted(tmp_path):
    data = inv.read(log(tmp_path / "a.csv", t=[0, 1, 2, 4, 5, 40, 0, 1, 2, 3]))
    assert pairs(data) == [(0, 1), (1, 2), (3, 4), (6, 7), (7, 8), (8, 9)]
    assert "dropped 1 row with no neighbour" in data.notes[0]
    assert "The time step is 1; no pair spans 2 gaps, 1 restart." in data.notes


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    lost=st.sets(st.integers(0, 99), max_size=12),
    step=st.sampled_from([1e-3, 0.02, 60]),
    start=st.sampled_from([0, -5, 1.8e9]),
)
def test_lost_samples_are_found_through_jitter(tmp_path_factory, lost, step, start):
    ticks = np.setdiff1d(np.arange(100), list(lost))
    time = start + step * (ticks + np.random.default_rng(0).uniform(-0.03, 0.03, len(ticks)))
    data = inv.read(log(tmp_path_factory.mktemp("time") / "a.csv", time=time))
    assert pairs(data) == [(k, k + 1) for k in np.flatnonzero(np.diff(ticks) == 1)]


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([0.01] * 60 + [0.02] * 30, r"differ \(0.01, 0.02\)"),
        ([0.01] * 100 + [0.011] * 100, r"differ \(0.01, 0.011\)"),
        (np.random.default_rng(0).uniform(0.01, 0.05, 80), "differ"),
        ([0, 0, 1] * 10, "stands still"),
        ([-1] * 10, "oldest first"),
    ],
)
def test_steps_that_really_differ_are_shown(tmp_path, steps, cause):
    with pytest.raises(ValueError, match=cause):
        inv.read(log(tmp_path / "a.csv", time=np.cumsum(steps)))


def test_a_run_column_splits_runs(tmp_path):
    data = inv.read(log(tmp_path / "a.csv", episode=list("aabbbaa")))
    assert pairs(data) == [(0, 1), (2, 3), (3, 4), (5, 6)]


def test_runs_that_take_turns_come_out_one_after_the_other(tmp_path):
    path = log(tmp_path / "a.csv", t=[0, 0, 1, 1, 2, 2], robot=[7, 8] * 3)
    assert pairs(inv.read(path, run="robot")) == [(0, 2), (2, 4), (1, 3), (3, 5)]


def test_no_pair_spans_two_files(tmp_path):
    paths = [log(tmp_path / "a.csv", t=[0, 1, 2]), log(tmp_path / "b.csv", t=[3, 4])]
    assert pairs(inv.read(paths)) == [(0, 1), (1, 2), (0, 1)]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [({"t": range(0, 12, 2)}, r"differ \(1, 2\)"), ({"t": [0, 1], "b": 0}, "files of one kind")],
)
def test_files_must_agree(tmp_path, columns, cause):
    with pytest.raises(ValueError, match=cause):
        inv.read([log(tmp_path / "a.csv", t=range(9)), log(tmp_path / "b.csv", **columns)])


def test_a_file_counts_once(tmp_path):
    with pytest.raises(ValueError, match="each file once"):
        inv.read([log(tmp_path / "a.csv", t=range(9))] * 2)


def test_files_with_their_columns_in_two_orders(tmp_path):
    (tmp_path / "a.csv").write_text("p,v\n1,2\n3,4\n")
    (tmp_path / "b.csv").write_text("V,P\n6,5\n8,7\n")
    assert inv.read([tmp_path / "a.csv", tmp_path / "b.csv"]).x.tolist() == [[1, 2], [5, 6]]
