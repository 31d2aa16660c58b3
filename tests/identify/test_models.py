import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from invariant.identify.base import Samples
from invariant.identify.coverage import PROBES, find_gaps
from invariant.identify.local import neighbours
from invariant.identify.monomials import Monomials
from invariant.identify.ridge import cascade_networks
from invariant.identify.selection import learn
from systems import cart_pole


def uniform(count, dim=2, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (count, dim))


def fitted(function, points, noise=0.0):
    rng = np.random.default_rng(1)
    targets = function(points)
    return learn(Samples.in_blocks(points, targets + noise * rng.normal(size=targets.shape)), rng)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 99))
def test_a_polynomial_is_recovered_with_its_degree(dim, degree, seed):
    directions = np.random.default_rng(seed).normal(size=(dim, 2))

    def function(x):
        return (1 + x @ directions) ** degree

    fit, fresh = fitted(function, uniform(1000, dim)), uniform(100, dim, seed=2)
    assert (fit.name, fit.members) == (f"polynomial of degree {degree}", [])
    assert fit.model(fresh) == pytest.approx(function(fresh), abs=1e-7)


def test_monomials_are_all_there_once():
    values = Monomials(3, 2).values(np.array([[2.0, 3, 5]]))[0]
    assert sorted(values) == [1, 2, 3, 4, 5, 6, 9, 10, 15, 25]


def test_a_switch_is_learned_in_pieces():
    def function(x):
        return np.where(x[:, :1] ** 2 + x[:, 1:] > 0.2, x, -0.5 * x[:, ::-1])

    fit, fresh = fitted(function, uniform(4000)), uniform(20_000, seed=2)
    assert fit.name == "piecewise polynomial with 2 pieces"
    assert (np.abs(fit.model(fresh) - function(fresh)).max(axis=1) < 1e-6).mean() > 0.998


def test_under_noise_the_members_bracket_the_truth():
    def function(x):
        return np.sin(2 * x) * x[:, ::-1]

    fit, fresh = fitted(function, uniform(5000), noise=0.02), uniform(500, seed=2)
    guesses, truth = np.array([member(fresh) for member in fit.members]), function(fresh)
    assert np.abs(fit.model(fresh) - truth).mean() < 0.003
    assert ((guesses.min(axis=0) <= truth) & (truth <= guesses.max(axis=0))).mean() > 0.9


def gaps_of(points, stray=None):
    stray = points[:0] if stray is None else stray
    return find_gaps(
        points, stray, len(points), uniform(PROBES, points.shape[1], 1), np.random.default_rng(0)
    )


@pytest.mark.parametrize(("count", "dim"), [(3000, 1), (3000, 2), (3000, 4), (3000, 10), (300, 10)])
def test_uniform_data_leave_no_gap(count, dim):
    assert gaps_of(uniform(count, dim)) is None


@pytest.mark.parametrize("dim", [2, 8])
def test_a_side_with_no_data_is_a_gap(dim):
    points, fresh = uniform(3000, dim), uniform(2000, dim, seed=2)
    gaps = gaps_of(points[points[:, 0] + points[:, 1] < 0.3])
    beyond = fresh[:, 0] + fresh[:, 1] - 0.3
    assert (gaps(fresh[beyond > 0.2]) > 0).mean() > 0.9
    assert (gaps(fresh[beyond < -0.2]) > 0).mean() < 0.1


def test_a_hole_in_the_data_is_found():
    points = uniform(5000)
    gaps = gaps_of(points[np.linalg.norm(points, axis=1) > 0.3])
    assert (gaps(np.array([[0, 0], [0.1, 0.1], [0.6, 0.6]]))[:, 0] > 0).tolist() == [1, 1, 0]


def switching(bend):
    return lambda x: np.where(x[:, :1] + bend * x[:, 1:] ** 2 > 0.3, x + 1, -0.5 * x)


def mistaken(model, function):
    fresh = uniform(200_000, seed=1000)
    return np.abs(model(fresh) - function(fresh)).max(axis=1) > 1e-6


def test_where_the_model_is_on_the_wrong_side_of_a_switch_a_member_is_mostly_right():
    """A single draw may leave a wide gap along the switch, so this is a sum over several."""
    wrong = all_wrong = 0
    for seed, bend in enumerate(np.linspace(-0.5, 0.5, 9)):
        fit = fitted(function := switching(bend), uniform(3000, seed=seed))
        best, *members = (mistaken(model, function) for model in (fit.model, *fit.members))
        wrong, all_wrong = wrong + best.sum(), all_wrong + np.all([best, *members], axis=0).sum()
        assert np.any(members, axis=0).mean() < 0.02
    assert all_wrong < wrong / 4


@pytest.mark.parametrize(("bend", "seed", "most"), [(0, 0, 5e-4), (-0.03, 476, 1.5e-3)])
def test_a_switch_bends_no_more_and_no_less_than_the_samples_demand(bend, seed, most):
    fit = fitted(switching(bend), uniform(3000, seed=seed))
    assert mistaken(fit.model, switching(bend)).mean() < most


def test_members_stay_near_the_switches_where_those_cross():
    def function(x):
        return np.where(np.abs(x[:, :1]) < np.abs(x[:, 1:]), x + 1, -0.5 * x)

    fit, fresh = fitted(function, uniform(10_000)), uniform(200_000, seed=1000)
    doubted = np.any([mistaken(member, function) for member in fit.members], axis=0)
    assert 0 < np.ptp(np.abs(fresh[doubted]), axis=1).max() < 0.02


UNIONS = {
    "two half-spaces": lambda x: np.maximum(x[:, 0] + x[:, 1], x[:, 2] - x[:, 1]) > 0.5,
    "outside a box": lambda x: np.abs(x[:, :2]).max(axis=1) > 0.6,
}


@pytest.mark.parametrize("region", UNIONS.values(), ids=UNIONS)
def test_a_piece_that_applies_in_a_union_of_half_spaces_gets_flat_switches(region):
    def function(x):
        return np.where(region(x)[:, None], x + 1, -0.5 * x)

    fit, fresh = fitted(function, uniform(5000, 4)), uniform(100_000, 4, seed=2)
    best, *members = (
        np.abs(model(fresh) - function(fresh)).max(axis=1) > 1e-6
        for model in (fit.model, *fit.members)
    )
    assert (fit.name, fit.model.gate.terms.degree) == ("piecewise polynomial with 2 pieces", 1)
    assert best.mean() < 0.004
    assert np.all([best, *members], axis=0).sum() < best.sum() / 10


def test_the_last_fit_of_a_gate_gives_no_samples_to_a_wild_piece():
    """Each Runge-Kutta stage saturates in its own place, which leaves thin pieces between."""
    X = cart_pole.domain

    def function(z):
        return X.to_unit(cart_pole(X.from_unit(z))) - z

    fit = fitted(function, points := uniform(20_000, 4, seed=9))
    assert np.abs(fit.model(points) - function(points)).max() < 0.05


def test_a_smooth_map_gets_only_the_terms_that_it_needs():
    def function(x):
        return np.c_[np.sin(x[:, 0]) * x[:, 1], x[:, 2] * x[:, 3]]

    points, fresh = uniform(6000, 4), uniform(200, 4, seed=1)
    samples = Samples.in_blocks(points, function(points))
    fit = learn(samples, np.random.default_rng(0), tolerance=3e-5)
    assert fit.model.terms.size < Monomials(4, 8).size / 4
    assert fit.model(fresh) == pytest.approx(function(fresh), abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_a_model_does_not_swing_in_a_gap_for_a_slight_gain(seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform(0.85, 1, (4000, 1)) * rng.choice([-1, 1], (4000, 1))
    targets = points + 0.03 * np.sin(90 * points) + 0.05 * rng.normal(size=points.shape)
    fit = learn(Samples.in_blocks(points, targets), rng, between=(between := uniform(500, 1)))
    assert np.abs(fit.model(between)).max() < 3


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(1, 14), st.integers(2, 30), st.integers(0, 99))
def test_neighbours_are_the_nearest_in_order(dim, count, seed):
    points, anchors = uniform(200, dim, seed), uniform(70, dim, seed + 1)
    every = np.linalg.norm(anchors[:, None] - points, axis=2)
    distances, near = neighbours(points, anchors, count)
    assert distances == pytest.approx(np.sort(every)[:, :count])
    assert (near == every.argsort()[:, :count]).all()


def test_a_cascade_follows_nested_saturations():
    def servo(x):
        speed = np.clip(-2.4 * x[:, 0], -1, 1)
        force = np.clip(3 * (speed - 1.6 * x[:, 1]), -2, 2)
        return np.c_[np.clip(6 * (force - 2.5 * x[:, 2]), -8, 8) / 8, np.sin(2 * x[:, 0])]

    points, fresh = uniform(2000, 3), uniform(2000, 3, seed=2)
    samples = Samples.in_blocks(points, servo(points))
    *_, batch = cascade_networks(samples, misses=np.ones(1))
    assert np.abs(batch[-1].model(fresh) - servo(fresh)).mean() < 1e-3
