from dataclasses import replace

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


def legend(owner):
    return [text.get_text() for text in owner.get_texts()]


def color_at(ax, point):
    ax.figure.canvas.draw()
    column, row = ax.transData.transform(point).astype(int)
    return np.asarray(ax.figure.canvas.buffer_rgba())[-row, column, :3].tolist()


def test_states_by_name_and_by_the_earlier_keyword():
    found = half_space(4, names=("a", "b", "c", "d"))
    for ax in (found.plot(states=["d", 0]), found.plot(axes=[3, 0])):
        assert (ax.get_xlabel()[0], ax.get_ylabel()) == ("d", "a")
        assert not filled(ax, (0.3, 0.3))


def test_a_second_set_hides_nothing_and_shares_the_legend():
    small, large = (replace(half_space(2), level=level) for level in (-0.5, 0.5))
    ax = large.plot(small.plot(color="red", label="small"), label="large")
    assert color_at(ax, (-0.8, -0.8)) == [255, 0, 0]
    assert color_at(ax, (0, 0)) == [255, 255, 255]
    large.plot(ax, color="blue", fill=True)
    assert color_at(ax, (-0.8, -0.8))[0] > 150
    assert color_at(ax, (-0.8, -0.8)) != color_at(ax, (0, 0)) != [255, 255, 255]
    ax.plot([0, 1], [0, 1], label="mine")
    assert legend(ax.legend()) == ["small", "large", "set", "mine"]


def test_the_resolution_is_the_grids():
    coarse, fine = (half_space(2).plot(fill=False, resolution=count) for count in (11, 101))
    assert len(fine.collections[0].get_paths()[0]) > 8 * len(coarse.collections[0].get_paths()[0])


def test_what_the_data_leave_undecided_is_marked():
    x = inv.Box([-1, -1], [1, 0.3]).sample(500)
    data = inv.Transitions(x, x / 2)
    ax = inv.estimate(data, inv.Box([-1, -1], [1, 1])).plot(data=data, resolution=51)
    assert legend(ax.get_legend())[-2:] == ["undecided", "data"]
    (hatched,) = ax.collections[-1].get_paths()
    area = sum(x[:-1] @ y[1:] - x[1:] @ y[:-1] for x, y in (p.T for p in hatched.to_polygons())) / 2
    assert abs(area) == pytest.approx(2 * 0.7, abs=0.25)
    assert hatched.contains_point((0, 0.8))


@pytest.mark.parametrize(("dim", "panels"), [(2, 1), (3, 4), (5, 10)])
def test_a_panel_for_each_pair(dim, panels):
    figure = half_space(dim).plot_pairs(label="first", resolution=41)
    assert half_space(dim).plot_pairs(figure, label="second", resolution=41) is figure
    figure.canvas.draw()
    assert len(figure.axes) == panels
    assert [legend(each) for each in figure.legends] == [["first", "second"]]
    assert not filled(figure.axes[dim - 2], (0.3, 0.3))  # the first state against the last


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"states": ["speed"]}, "names among x1"),
        ({"states": [0, 1, 2, 3]}, "plot_pairs"),
        ({"states": [0], "axes": [0]}, "only states"),
        ({"color": "reddish"}, "colour"),
        ({"resolution": 1}, "at least 2"),
        ({"resolution": 10**5}, "Lower the resolution"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        half_space(4).plot(**options)
