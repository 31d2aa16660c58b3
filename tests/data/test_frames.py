"""DataFrames are matched by the names of their columns, never by their order."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import invariant as inv
from invariant.bases import Splines

ROWS = np.arange(12.0).reshape(6, 2)
FRAME = pd.DataFrame(ROWS, columns=["p", "v"])
SWAPPED = FRAME[["v", "p"]]
LEFT_HALF = inv.ClosedForm(
    inv.Box([-1, -3], [1, 3]), Splines(np.zeros((1, 2))), [0, 1, 0, 0], names=("p", "v")
)


def test_runs_and_their_inputs():
    data = inv.Transitions.from_trajectories([FRAME, SWAPPED], [SWAPPED, FRAME])
    np.testing.assert_array_equal(data.x, np.tile(ROWS[:-1], (2, 1)))
    np.testing.assert_array_equal(data.u, data.x[:, ::-1])
    assert data.names == ("p", "v")


@pytest.mark.parametrize(
    "successors", [SWAPPED, SWAPPED.add_suffix("_next"), FRAME.set_axis(["a", "b"], axis=1), ROWS]
)
def test_successors(successors):
    np.testing.assert_array_equal(inv.Transitions(FRAME, successors).x_next, ROWS)


@pytest.mark.parametrize(
    ("names", "columns"), [(["v", "p"], [1, 0]), (["v"], [1]), (["θ", "v"], [0, 1])]
)
def test_names_pick_columns_or_relabel_them(names, columns):
    data = inv.Transitions(FRAME, SWAPPED, names=names)
    np.testing.assert_array_equal([data.x, data.x_next], [ROWS[:, columns]] * 2)
    assert data.names == tuple(names)


def test_queries():
    x = np.array([[-0.5, 2.0], [2.0, -0.5]])
    query = pd.DataFrame({"note": "a", "V": x[:, 1], "p (m)": x[:, 0]})
    assert LEFT_HALF.contains(query).tolist() == [True, False]
    assert LEFT_HALF.contains(query.iloc[0])
    np.testing.assert_array_equal(LEFT_HALF.value(query), LEFT_HALF.value(x))
    np.testing.assert_array_equal(LEFT_HALF.gradient(query), LEFT_HALF.gradient(x))


@pytest.mark.parametrize("names", [(), ("Y[0]", "Y[1]")])
def test_without_names_the_order_counts(names):
    assert replace(LEFT_HALF, names=names).contains(pd.DataFrame({"b": [-0.5], "a": [2]}))[0]


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: LEFT_HALF.contains(FRAME.rename(columns={"v": "w"})),
        lambda: inv.Transitions(FRAME, SWAPPED.rename(columns={"v": "w"})),
        lambda: inv.Transitions.from_trajectories([FRAME, FRAME.assign(w=0)]),
    ],
)
def test_columns_that_do_not_match_are_refused(attempt):
    with pytest.raises(ValueError, match=r"has the columns .*, but needs p, v"):
        attempt()
