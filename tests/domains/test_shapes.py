"""What is special to each kind of domain, and what each refuses."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import spatial

import invariant as inv
from invariant.domains import input_domain, sample_jointly, state_domain

SQUARE = inv.Box([-1, -1], [1, 1])
FACES = np.r_[np.eye(2), -np.eye(2)]


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(2, 5), st.integers(0, 1000))
def test_a_turned_cube_projects_like_a_box(dim, seed):
    rng = np.random.default_rng(seed)
    turn = np.linalg.qr(rng.normal(size=(dim, dim)))[0]
    X = inv.Polytope(np.r_[turn.T, -turn.T], np.ones(2 * dim))
    x = 3 * rng.normal(size=(30, dim))
    assert np.allclose(X.project(x @ turn.T) @ turn, x.clip(-1, 1))
    assert X.volume() == pytest.approx(2**dim)


@settings(derandomize=True, deadline=None)
@given(st.floats(-1e6, 1e6))
def test_a_periodic_axis_wraps_into_its_range(angle):
    wrapped = inv.Box([-np.pi], [np.pi], periodic=[0]).project([angle])[0]
    assert -np.pi <= wrapped <= np.pi
    assert np.exp(1j * wrapped) == pytest.approx(np.exp(1j * angle), abs=1e-8)


def test_distances():
    assert SQUARE.distance([4, 5]) == 5
    assert inv.Ball([0, 0], 1).distance([3, 4]) == pytest.approx(4)
    assert SQUARE.without(inv.Ball([0, 0], 0.5)).distance([[0, 0.1], [0, 0]]) == pytest.approx(
        [0.4, 0.5]
    )


def test_the_distance_out_of_an_obstacle_may_cross_the_seam():
    X = inv.Box([0], [6], periodic=[0]).without(inv.Box([-0.5], [2]))
    assert X.project([0.25]) == pytest.approx([5.5])
    assert X.distance([0.25]) == pytest.approx(0.75)


def test_a_list_of_inputs_is_sampled_evenly():
    U = input_domain([-1, 0, 5])
    _, u = sample_jointly([SQUARE, U], 3000, 0)
    values, counts = np.unique(u, return_counts=True)
    assert values.tolist() == [-1, 0, 5]
    assert counts == pytest.approx(1000, abs=100)
    assert U.project([3.0]) == 5
    assert not U.contains([3.0])


def test_an_input_whose_bounds_coincide_is_fixed():
    U = inv.Box([0, 2], [1, 2])
    assert (U.from_unit(U.unit.sample(10))[:, 1] == 2).all()


def test_later_edits_do_not_change_a_domain():
    lower = np.zeros(2)
    X = inv.Box(lower, [1, 1])
    lower[0] = 0.9
    assert X.contains([0.5, 0.5])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: inv.Box([1, 0], [0, 1]), "empty: on axis 0.*Swap"),
        (lambda: inv.Box([0], [1, 1]), "one of each"),
        (lambda: inv.Box([0], [np.inf]).sample(1), "infinite"),
        (lambda: inv.Box([0], [1], periodic=[1]), "periodic"),
        (lambda: inv.Box([0, 0], [1, 1], periodic=[False, True]), "axis numbers"),
        (lambda: inv.Box([0], [0], periodic=[0]), "no width"),
        (lambda: inv.Ball([0, 0], -1), "positive"),
        (lambda: inv.Polytope(FACES, [1, 1, -2, 1]), "empty"),
        (lambda: inv.Polytope(FACES[:3], [1, 1, 1]), "unbounded"),
        (lambda: inv.Polytope(FACES, [1, 0, 1, 0]), "flat"),
        (lambda: inv.Polytope([*FACES, [1, 1], [-1, -1]], [1, 1, 1, 1, 0, 0]), "flat"),
        (lambda: inv.Polytope(FACES, [1, 1]), "one row for each"),
        (lambda: inv.Polytope([*FACES, [0, 0]], [1] * 5), "zeros"),
        (lambda: SQUARE.without(inv.Ball([0], 1)), "axes="),
        (lambda: SQUARE.without(SQUARE, axes=[0, 0]), "different"),
        (lambda: SQUARE.without([0, 1]), "obstacle must be"),
        (lambda: SQUARE.without(inv.Ball([0, 0], 2)).sample(1), "cannot be sampled"),
        (lambda: SQUARE.contains(np.zeros((2, 5))), "Transpose"),
        (lambda: SQUARE.sample(2.5), "whole number"),
        (lambda: state_domain(([0], [1])), r"Box\(lower, upper\)"),
        (lambda: state_domain(inv.Box([0] * 40, [1] * 40)), "limit"),
        (lambda: input_domain([np.nan]), "inputs"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("seed", [1, 3])
def test_the_volume_of_a_cube_with_many_cuts(seed):
    cuts = np.random.default_rng(seed).normal(size=(14, 6))
    cuts /= np.linalg.norm(cuts, axis=1, keepdims=True)
    X = inv.Polytope(np.r_[np.eye(6), -np.eye(6), cuts], np.ones(26))
    x = np.random.default_rng(5).uniform(-1, 1, (200_000, 6))
    assert X.volume() == pytest.approx(64 * (x @ cuts.T <= 1).all(axis=1).mean(), rel=0.01)


@pytest.mark.parametrize("routine", ["ConvexHull", "HalfspaceIntersection"])
def test_a_volume_survives_qhull_giving_up(monkeypatch, routine):
    original = getattr(spatial, routine)

    def fragile(*arguments, qhull_options=None):
        if qhull_options != "QJ":
            raise spatial.QhullError("wide merge")
        return original(*arguments, qhull_options=qhull_options)

    monkeypatch.setattr(spatial, routine, fragile)
    simplex = inv.Polytope(np.r_[-np.eye(5), np.ones((1, 5))], [0, 0, 0, 0, 0, 1])
    assert simplex.volume() == pytest.approx(1 / 120, rel=1e-3)


@pytest.mark.parametrize(
    "obstacle",
    [
        inv.Ball([0.1, 0], 0.4),
        inv.Box([0.1, -0.5], [0.15, np.inf]),
        inv.Polytope([[1, 1], [-1, 0], [0, -1]], [0.5, 0.2, 0.2]),
    ],
    ids=repr,
)
def test_the_deepest_point_of_a_chord_is_that_of_a_fine_search(obstacle):
    room = inv.Box([-1, -1], [1, 1])
    a, b = room.sample(100), room.sample(100, seed=1)
    depths = [-obstacle.margin(a + t * (b - a)) for t in np.linspace(0, 1, 2001)]
    found = room.without(obstacle).crossing(a, b - a)
    np.testing.assert_allclose(found, np.max(depths, axis=0), atol=1e-3)
