import pickle
import tracemalloc

import numpy as np
import pytest

import invariant as inv
from invariant.bases import Legendre

X = inv.Box([0, -30], [4, 10])


@pytest.fixture
def ellipse():
    """v = |z|² − 1/4 in unit coordinates: half-axes 1 and 10 round (2, −10)."""
    features = Legendre(np.array([[0, 0], [2, 0], [0, 2]]))
    weight = 2 / (3 * np.sqrt(5))
    return inv.ClosedForm(X, features, [2 / 3, weight, weight], 0.25, {"method": "a"}, ("p", "q"))


def test_value_and_gradient_are_in_the_users_units(ellipse):
    x = X.sample(100)
    z = (x - [2, -10]) / [2, 20]
    assert np.allclose(ellipse.value(x), (z**2).sum(axis=1) - 0.25)
    assert np.allclose(ellipse.gradient(x), 2 * z / [2, 20])
    assert np.array_equal(ellipse.contains(x), np.hypot(*z.T) <= 0.5)


def test_one_state_gives_one_answer(ellipse):
    assert ellipse.value([2, -10]) == pytest.approx(-0.25)
    assert ellipse.gradient([2, 0]) == pytest.approx([0, 0.05])
    assert ellipse.contains([2, -10]).shape == ()
    with pytest.raises(ValueError, match="Transpose"):
        ellipse.value(np.zeros((2, 3)))


def test_states_outside_the_domain_are_never_members(ellipse):
    everything = inv.ClosedForm(X, ellipse.features, [-1, 0, 0])
    x = [[2, 0], [5, 0], [np.nan, 0], [2, np.inf]]
    assert everything.contains(x).tolist() == [True, False, False, False]


def test_volume_has_an_honest_error(ellipse):
    assert ellipse.volume() == pytest.approx(10 * np.pi, rel=0.02)
    volumes = [ellipse.volume(1000, seed) for seed in range(100)]
    assert np.std(volumes) == pytest.approx(volumes[0].error, rel=0.25)


def test_the_summary_prints(ellipse):
    method, functions, volume = str(ellipse).splitlines()
    assert (method.split(), functions.split()) == (["method", "a"], ["functions", "3"])
    assert "±" in volume


def test_copies_are_the_same_set(ellipse, tmp_path):
    ellipse.save(tmp_path / "set.npz")
    x = X.sample(50)
    for again in inv.load(tmp_path / "set.npz"), pickle.loads(pickle.dumps(ellipse)):
        assert np.array_equal(again.value(x), ellipse.value(x))
        assert (again.names, again.facts) == (("p", "q"), {"method": "a"})


def test_a_set_cannot_be_changed(ellipse):
    with pytest.raises(AttributeError):
        ellipse.level = 1
    with pytest.raises(ValueError, match="read-only"):
        ellipse.coefficients[0] = 1


@pytest.mark.parametrize("coefficients", [[1, 2], [1, 2, np.nan]])
def test_coefficients_must_fit_the_functions(ellipse, coefficients):
    with pytest.raises(ValueError, match="3 finite coefficients"):
        inv.ClosedForm(X, ellipse.features, coefficients)


def test_a_million_states_take_little_memory():
    features = inv.ThinPlate(400).bind(X, np.random.default_rng(0))
    found, x = inv.ClosedForm(X, features, np.eye(400)[1]), X.sample(1_000_000)
    tracemalloc.start()
    inside = found.contains(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(inside, x[:, 0] <= 2)
    assert peak < 50e6
