"""What every domain must do, against membership, volumes and centroids worked out on paper."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from scipy.spatial import KDTree

import invariant as inv
from invariant import storage
from invariant.domains import Domain


class Case(NamedTuple):
    X: Domain
    inside: Callable
    volume: float
    centroid: tuple


def simplex(dim):
    X = inv.Polytope(np.r_[-np.eye(dim), np.ones((1, dim))], np.r_[np.zeros(dim), 1])
    return Case(
        X,
        lambda x: (x >= 0).all(axis=1) & (x.sum(axis=1) <= 1),
        1 / math.factorial(dim),
        (1 / (dim + 1),) * dim,
    )


def ball(dim, volume):
    X = inv.Ball([1] * dim, 2)
    return Case(X, lambda x: np.linalg.norm(x - 1, axis=1) <= 2, volume, (1,) * dim)


def in_box(x, *half_widths):
    return (np.abs(x[:, : len(half_widths)]) <= half_widths).all(axis=1)


CASES = {
    "box": Case(inv.Box([-1, 2], [1, 8]), lambda x: in_box(x - [0, 5], 1, 3), 12, (0, 5)),
    "interval": Case(inv.Box(-2, 2), lambda x: in_box(x, 2), 4, (0,)),
    "cylinder": Case(inv.Box([-1, 0], [1, 6], periodic=[1]), lambda x: in_box(x, 1), 12, (0, 3)),
    "disc": ball(2, 4 * np.pi),
    "ball in ten": ball(10, np.pi**5 / 120 * 2**10),
    "segment": simplex(1),
    "triangle": simplex(2),
    "simplex in eight": simplex(8),
    "thin strip": Case(
        inv.Polytope([[1, -1], [-1, 1], [1, 0], [-1, 0]], [0.01, 0.01, 1, 1]),
        lambda x: in_box(np.c_[x[:, 0], x[:, 0] - x[:, 1]], 1, 0.01),
        0.04,
        (0, 0),
    ),
    "diamond in mixed units": Case(
        inv.Polytope([[a * 1e3, b * 1e-4] for a in (1, -1) for b in (1, -1)], [1] * 4),
        lambda x: np.abs(x) @ [1e3, 1e-4] <= 1,
        20,
        (0, 0),
    ),
    "room with a pillar": Case(
        inv.Box([-2, -4, 0], [2, 4, 1], periodic=[2]).without(inv.Ball([0, 0], 1), axes=[0, 1]),
        lambda x: in_box(x, 2, 4) & (np.hypot(x[:, 0], x[:, 1]) >= 1),
        32 - np.pi,
        (0, 0, 0.5),
    ),
    "obstacle across the seam": Case(
        inv.Box([-2, 0], [2, 6], periodic=[1]).without(inv.Box([-1, -1], [1, 1])),
        lambda x: in_box(x, 2) & ~in_box(np.c_[x[:, 0], (x[:, 1] + 3) % 6 - 3], 1, 1),
        20,
        (0, 3),
    ),
    "two obstacles, one in a wall": Case(
        inv.Box([-2, -2], [2, 2]).without(inv.Ball([2, 0], 1)).without(simplex(2).X),
        lambda x: in_box(x, 2, 2) & (np.hypot(x[:, 0] - 2, x[:, 1]) >= 1) & ~simplex(2).inside(x),
        (area := 15.5 - np.pi / 2),
        (-(np.pi - 2 / 3 + 1 / 6) / area, -1 / 6 / area),
    ),
}


@pytest.fixture(params=CASES.values(), ids=CASES)
def case(request):
    return request.param


@pytest.fixture
def around(case):
    """Points inside X and all round it."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(300, case.X.dim)) * rng.choice([0.01, 0.3, 2], (300, 1))
    return case.X.sample(300) + noise * case.X.scale


def test_membership(case, around):
    expected = case.inside(around)
    assert 0 < expected.mean() < 1
    assert np.array_equal(case.X.contains(around), expected)
    assert np.array_equal(case.X.unit.contains(case.X.to_unit(around)), expected)
    assert case.X.contains(around[0]) == expected[0]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_states_that_are_not_finite_are_outside(case, bad):
    x = np.where(np.eye(case.X.dim), bad, case.X.sample(1))
    assert not case.X.contains(x).any()
    assert not case.X.unit.contains(case.X.to_unit(x)).any()


def test_volume(case):
    assert case.X.volume() == pytest.approx(case.volume, rel=1e-3)


@pytest.mark.parametrize("sobol", [False, True])
def test_samples_are_uniform(case, sobol):
    x = case.X.sample(8000, 1, sobol=sobol)
    assert x.shape == (8000, case.X.dim)
    assert case.inside(x).all()
    assert (np.abs(x.mean(axis=0) - case.centroid) < 4 * x.std(axis=0) / np.sqrt(len(x))).all()
    if not case.X.periodic and not hasattr(case.X, "obstacle"):
        # A convex set, shrunk about a point of its own to half its volume, holds half the samples.
        grown = case.centroid + (x - case.centroid) * 2 ** (1 / case.X.dim)
        assert case.inside(grown).mean() == pytest.approx(0.5, abs=0.025)


def test_the_seed_fixes_the_samples(case):
    assert np.array_equal(case.X.sample(50, 3), case.X.sample(500, 3)[:50])
    assert not np.array_equal(case.X.sample(50, 3), case.X.sample(50, 4))


def test_no_point_of_the_domain_is_nearer_than_the_projection(case, around):
    X = case.X
    nearest, distance = X.project(around), X.distance(around)
    assert X.unit.margin(X.to_unit(nearest)).max() < 1e-8
    assert np.array_equal(distance > 0, ~case.inside(around))
    rivals = KDTree(X.sample(3000, 5)).query(X.wrap(around))[0]
    assert (distance <= rivals + 0.02 * hasattr(X, "obstacle")).all()


def test_overflowed_states_project_onto_the_edge(case):
    X = case.X
    far = np.random.default_rng(0).choice([-np.inf, np.inf, 1e300, -1e18, 3e9], (40, X.dim))
    margin = X.unit.margin(X.unit.project(far))
    assert np.abs(margin).max() < 1e-8
    assert np.isinf(X.distance(np.full(X.dim, np.inf)))
    with pytest.raises(ValueError, match="NaN"):
        X.project(np.full(X.dim, np.nan))


def test_unit_coordinates_fill_the_cube(case):
    X = case.X
    assert np.allclose([-X.unit.lower, X.unit.upper], 1)
    assert np.allclose(X.from_unit(X.to_unit(x := X.sample(20))), x)


def test_no_states_give_no_answers(case):
    none = np.empty((0, case.X.dim))
    assert case.X.contains(none).shape == case.X.distance(none).shape == (0,)


def test_saving_keeps_the_domain(case, around, tmp_path):
    storage.write(tmp_path / "X.npz", case.X)
    again = storage.read(tmp_path / "X.npz")
    assert np.array_equal(again.contains(around), case.inside(around))
    assert repr(again) == repr(case.X)
