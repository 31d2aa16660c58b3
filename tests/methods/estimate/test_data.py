"""What `estimate` claims, and does not claim, from imperfect data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariant as inv
from systems import flower, julia, van_der_pol

SQUARE = inv.Box([-1, -1], [1, 1])
SPIRAL = 0.97 * np.array([[np.cos(0.5), -1.5 * np.sin(0.5)], [np.sin(0.5) / 1.5, np.cos(0.5)]])


def spiral(x):
    return x @ SPIRAL.T


def survives(step, X, x, steps=400):
    alive, y = np.ones(len(x), bool), x.copy()
    for _ in range(steps):
        y[alive] = step(y[alive])
        alive &= X.contains(y)
    return alive


def wrong(found, step, X, count=40_000):
    """Excess and missed, in percent."""
    x = X.sample(count, seed=7)
    claimed, truth = found.contains(x), survives(step, X, x)
    return 100 * np.array([(claimed & ~truth).sum(), (truth & ~claimed).sum()]) / truth.sum()


def test_julia_from_a_thousand_pairs():
    result = inv.estimate(inv.sample(julia, julia.domain, 1000), julia.domain)
    assert result.summary()["model"] == "polynomial of degree 2"
    assert wrong(result, julia, julia.domain).sum() < 0.02
    assert (wrong(result.outer, julia, julia.domain) < [4, 0.03]).all()
    assert (wrong(result.inner, julia, julia.domain) < [0.05, 4]).all()
    assert result.undecided == 0


def test_inner_claims_nothing_that_needs_the_unseen_half():
    def step(x):  # everything above the axis drifts to (0.5, 0.5), and all else to (−0.5, −0.5)
        return (x + 0.5 * np.where(x[..., 1:] > 0, 1, -1)) / 2

    result = inv.estimate(inv.sample(step, inv.Box([-1, -1], [0, 1]), 5000), SQUARE)
    x = SQUARE.sample(20_000, seed=7)
    assert not result.inner.contains(x[(x > 0.005).any(axis=1)]).any()
    assert result.inner.contains(x[(x < -0.1).all(axis=1)]).mean() > 0.95
    assert result.outer.contains(x).all()
    assert result.undecided == pytest.approx(0.75, abs=0.03)
    assert "no data nearby" in str(result)


def test_an_empty_inner_says_why():
    result = inv.estimate(inv.sample(spiral, inv.Box([-1, -1], [0, 1]), 3000), SQUARE)
    assert result.inner.volume() == 0
    assert "pass where there are no data" in str(result)


@pytest.mark.parametrize("on_x", [0, 1])
def test_noise_needs_no_setting(on_x):
    data, rng = inv.sample(spiral, SQUARE, 20_000), np.random.default_rng(1)
    noise = 0.02 * rng.normal(size=(2, *data.x.shape))
    result = inv.estimate(inv.Transitions(data.x + on_x * noise[0], data.x_next + noise[1]), SQUARE)
    assert wrong(result, spiral, SQUARE).sum() < 0.5
    assert wrong(result.inner, spiral, SQUARE)[0] < 0.02
    assert wrong(result.outer, spiral, SQUARE)[1] < 0.02
    assert result.undecided > 0


def test_sensor_noise_is_not_taken_for_damping():
    """Least squares would shrink this growing spiral's matrix, and call a disc safe."""
    growing = 1.002 * np.array([[np.cos(0.3), -np.sin(0.3)], [np.sin(0.3), np.cos(0.3)]])
    rng, runs = np.random.default_rng(1), [SQUARE.sample(300, seed=1)]
    for _ in range(60):
        runs.append(runs[-1] @ growing.T)
    runs = np.stack(runs, axis=1)
    data = inv.Transitions.from_trajectories(runs + 0.04 * rng.normal(size=runs.shape))
    assert np.abs(np.linalg.eigvals(np.linalg.lstsq(data.x, data.x_next)[0])).max() < 1
    result = inv.estimate(data, SQUARE)
    assert result.inner.volume() == 0
    assert result.volume().share < 0.05


@pytest.mark.parametrize("size", [1, 1e6, np.inf])
def test_gross_outliers_do_not_move_the_set(size):
    data = inv.sample(julia, julia.domain, 5000)
    x_next = data.x_next.copy()
    x_next[::200] = size * julia.domain.sample(25, seed=3)
    result = inv.estimate(inv.Transitions(data.x, x_next), julia.domain)
    assert wrong(result, julia, julia.domain).sum() < 0.02


@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.floats(-3, 4), st.floats(-3, 4), st.floats(-200, 200))
def test_units_do_not_matter(first, second, shift):
    scale, X = 10 ** np.array([first, second]), van_der_pol.domain
    data, x = inv.sample(van_der_pol, X, 2000), X.sample(3000, seed=7)
    moved = inv.Transitions(shift + scale * data.x, shift + scale * data.x_next)
    result = inv.estimate(moved, inv.Box(shift + scale * X.lower, shift + scale * X.upper))
    assert (result.contains(shift + scale * x) != survives(van_der_pol, X, x)).sum() <= 1


@pytest.mark.slow
def test_a_budget_is_kept_and_spent_better_than_uniformly():
    calls = []

    def counted(x):
        calls.append(len(np.atleast_2d(x)))
        return flower(x)

    X, spent, uniform = flower.domain, [], []
    x = X.sample(200_000, seed=7)
    truth = survives(flower, X, x, 80)
    for seed in range(3):
        calls.clear()
        spent.append(inv.estimate(counted, X, budget=2000, seed=seed).contains(x) != truth)
        assert sum(calls) <= 2000
        uniform.append(
            inv.estimate(inv.sample(flower, X, 10_000, seed=seed), X).contains(x) != truth
        )
    assert np.median(np.sum(spent, axis=1)) <= np.median(np.sum(uniform, axis=1))


def test_an_exact_model_leaves_the_rest_of_the_budget():
    result = inv.estimate(spiral, SQUARE, budget=1000)
    assert result.summary()["calls"] <= 300


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (inv.sample(spiral, SQUARE, 10), {}, "at least 20"),
        (inv.sample(spiral, SQUARE, 100), {"budget": 50}, "budget is for a map"),
        (inv.sample(spiral, SQUARE, 100), {"disturbances": [0]}, "adds to the next state"),
        (inv.sample(spiral, SQUARE, 100), {"inputs": [0, 1]}, "record 0 inputs"),
        (spiral, {"budget": 5}, "budget must be"),
        (np.eye(2), {}, "Transitions"),
    ],
)
def test_bad_input_names_its_cause(source, options, message):
    with pytest.raises(ValueError, match=message):
        inv.estimate(source, SQUARE, **options)


@pytest.mark.parametrize("seed", range(6))
def test_noise_does_not_empty_a_tank_that_drains_to_the_edge(seed):
    tanks, rng = inv.Box([0, 0], [1, 1]), np.random.default_rng(seed)
    x = tanks.sample(2000, rng)
    x_next = x @ np.array([[0.9, 0], [0.05, 0.8]]) + 1e-4 * rng.normal(size=x.shape)
    result = inv.estimate(inv.Transitions(x, x_next), tanks)
    assert result.volume() == result.outer.volume() == 1


def test_motion_below_the_step_of_a_reading_is_not_rest():
    line = inv.Box([-1], [1])
    x = np.round(line.sample(2000) / 0.05) * 0.05
    result = inv.estimate(inv.Transitions(x, x), line)
    assert result.inner.volume() == 0
    assert "creep" in str(result)


@pytest.mark.parametrize("seed", [0, 1])
def test_gaps_are_found_whichever_seed_drew_the_data(seed):
    X, half = inv.Box([-1] * 8, [1] * 8), inv.Box([-1] * 8, [0.2] + [1] * 7)
    result = inv.estimate(inv.sample(lambda x: x / 2, half, 1500, seed=seed), X)
    assert result.undecided == pytest.approx(0.4, abs=0.05)


def sticking(x):
    """An inverted pendulum whose friction holds it at rest within 0.4 of upright."""
    speed = x[:, 1] + 0.05 * x[:, 0]
    return np.c_[x[:, 0] + 0.05 * x[:, 1], speed - speed.clip(-0.02, 0.02)]


@pytest.mark.parametrize("seed", [2, 4])
@pytest.mark.slow
def test_the_switch_of_friction_is_placed_between_exact_pairs(seed):
    x = SQUARE.sample(10_000, seed=seed)
    result = inv.estimate(inv.Transitions(x, sticking(x)), SQUARE)
    assert (wrong(result.inner, sticking, SQUARE) < [0.02, 2]).all()
