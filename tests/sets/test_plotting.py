import matplotlib.pyplot as plt
import numpy as np
import pytest

import invariant as inv
from invariant.bases import Splines


@pytest.fixture(autouse=True)
def _no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def half_space(dim, names=()):
    """x₁ + x_dim ≤ 0.5 in the cube."""
    weights = np.r_[0, np.eye(dim)[0] + np.eye(dim)[-1]]
    cube = inv.Box([-1] * dim, [1] * dim)
    return inv.ClosedForm(cube, Splines(np.empty((0, dim))), weights, 0.5, names=names)


def filled(ax, point):
    return any(path.contains_point(point) for path in ax.collections[0].get_paths())


def test_the_region_is_drawn_on_the_callers_axes():
    _, ax = plt.subplots()
    assert half_space(2).plot(ax) is ax
    assert filled(ax, (0.2, 0.2))
    assert not filled(ax, (0.3, 0.3))


def test_a_slice_and_a_projection():
    found = half_space(4)
    assert not filled(found.plot(), (0.6, 0))
    assert filled(found.plot(at=[0, 0, 0, -0.3]), (0.6, 0))
    assert filled(found.plot(project=True), (0.9, 0))


@pytest.mark.parametrize(("dim", "kind"), [(1, "rectilinear"), (3, "3d")])
def test_one_and_three_states(dim, kind):
    ax = half_space(dim).plot()
    assert (ax.name, len(ax.collections)) == (kind, 1)


def test_names_stay_text():
    ax = half_space(2, names=(r"$\nosuch{$", "rate")).plot()
    ax.figure.canvas.draw()
    assert ax.get_xlabel() == r"$\nosuch{$"


def test_an_estimate_shows_its_three_answers_with_the_truth_and_the_data():
    X, step = inv.Box([-1, -1], [1, 1]), lambda x: x / 2
    ax = inv.estimate(step, X).plot(truth=step, data=inv.sample(step, X, 50))
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == ["outer", "best guess", "inner", "simulated", "data"]


def test_axes_must_exist():
    with pytest.raises(ValueError, match="from 0 to 1"):
        half_space(2).plot(axes=[0, 2])
