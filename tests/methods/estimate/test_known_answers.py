"""Sets that are known without simulation, from a map and from 5,000 pairs."""

import numpy as np
import pytest

import invariant as inv

SQUARE = inv.Box([-1, -1], [1, 1])
TURN = np.array([[np.cos(1), -np.sin(1)], [np.sin(1), np.cos(1)]])
STABLE = np.array([[0.9, 0.6], [-0.3, 0.7]])
FACES = np.array([[1, 0], [-1, 0], [0, 1], [0, -1], [1, 1], [-1, 0.5]])
LIMITS = np.array([2, 1, 1, 1.5, 2, 1.2])


@pytest.fixture(params=["map", "pairs"])
def find(request):
    def estimate(step, X):
        return inv.estimate(step if request.param == "map" else inv.sample(step, X, 5000), X)

    return estimate


def polytope_iteration(x):
    powers = (np.linalg.matrix_power(STABLE, k) for k in range(100))
    return np.all([(x @ (FACES @ power).T <= LIMITS).all(axis=1) for power in powers], axis=0)


def test_a_shift_leaves_nothing_and_says_so(find):
    result = find(lambda x: x + 0.5, SQUARE)
    assert result.volume() == result.outer.volume() == result.inner.volume() == 0
    assert "The set is empty" in str(result)


def test_doubling_keeps_only_the_origin(find):
    result = find(lambda x: 2 * x, SQUARE)
    assert result.volume() == result.inner.volume() == 0
    assert result.outer.contains([0, 0])
    assert result.outer.volume().share < 0.005


def test_a_tiny_set_that_all_else_leaves_at_once_has_a_tiny_outer():
    def step(x):
        return np.where(np.abs(x).max(axis=-1, keepdims=True) < 0.01, x / 2, 9.0)

    outer = inv.estimate(step, SQUARE).outer
    assert outer.contains([0, 0])
    assert outer.volume().share < 0.01


def test_slow_growth_is_not_taken_for_rest(find):
    result = find(lambda x: 1.001 * x, SQUARE)
    assert result.volume().share < 0.001
    assert result.inner.volume() == 0
    assert result.horizon > 3000


@pytest.mark.parametrize(
    ("step", "X"),
    [
        (lambda x: 0.999 * x, SQUARE),
        (lambda x: x, SQUARE),
        (inv.discretize(lambda x: x - x * x * x, 0.05), inv.Box([-2] * 3, [2] * 3)),
    ],
)
def test_the_whole_box(find, step, X):
    result = find(step, X)
    assert result.volume().share == result.outer.volume().share == result.inner.volume().share == 1


@pytest.mark.parametrize(
    ("step", "X", "truth"),
    [
        (lambda x: x @ TURN.T, SQUARE, lambda x: (x * x).sum(axis=1) <= 1),
        (lambda x: x @ STABLE.T, inv.Polytope(FACES, LIMITS), polytope_iteration),
        (lambda x: x * x * x, inv.Box([-2], [2]), lambda x: np.abs(x[:, 0]) <= 1),
        (  # the first state must not grow, and it shrinks only near ±1
            lambda x: np.stack([1 + (x[..., 0] ** 2 - 1) ** 2, x[..., 1] / 2], axis=-1),
            inv.Box([-1.5, -1], [1.5, 1]),
            # y ↦ 1 + (y² − 1)² has its unstable fixed point at the root of y³ + y² − y − 2.
            lambda x: np.abs(x[:, 0] ** 2 - 1) <= 1.2055694**2 - 1,
        ),
    ],
    ids=["rotation", "linear in a polytope", "one state", "two pieces"],
)
def test_all_three_answers(find, step, X, truth):
    result, x = find(step, X), X.sample(40_000, seed=7)
    true, outer, inner = truth(x), result.outer.contains(x), result.inner.contains(x)
    assert (result.contains(x) != true).sum() <= 0.0005 * true.sum()
    assert (true & ~outer).sum() <= 2
    assert (inner & ~true).sum() <= 2
    assert (outer & ~true).sum() < 0.005 * true.sum()
    assert 0.005 * true.sum() > (true & ~inner).sum()
    assert result.inner.contains(step(x[inner])).mean() > 0.995


@pytest.mark.slow
def test_a_periodic_axis_wraps_and_an_obstacle_blocks_its_lanes(find):
    room = inv.Box([0, -1], [2 * np.pi, 1], periodic=[0])
    X = room.without(inv.Ball([6.2, 0], 0.4))  # it lies across the seam
    result, x = find(lambda x: x + np.array([0.1, 0]), X), X.sample(20_000, seed=7)
    clear = np.abs(np.abs(x[:, 1]) - 0.4) > 0.01
    assert np.array_equal(result.contains(x[clear]), np.abs(x[clear, 1]) > 0.4)
    assert not result.inner.contains(x[np.abs(x[:, 1]) < 0.399]).any()
    assert result.inner.contains(x[np.abs(x[:, 1]) > 0.42]).mean() > 0.99


def test_overflow_counts_as_leaving(find):
    def step(x):
        return np.where((x * x).sum(axis=-1, keepdims=True) > 0.5, np.inf, x / 2)

    result = find(step, SQUARE)
    assert result.volume() == pytest.approx(np.pi / 2, rel=0.02)
