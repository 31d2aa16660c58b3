import numpy as np
import pytest
from scipy.special import xlogy

import invariant as inv
from invariant.bases import Splines, farthest_points

BOX = inv.Box([-1, 10], [3, 11])
TORUS = inv.Box([0, -1, 0], [6, 1, 1], periodic=[0, 2])
CUSTOM = inv.Custom(
    lambda x: np.c_[np.ones(len(x)), np.sin(x[:, 0]) * x[:, 1]],
    lambda x: np.stack([0 * x, np.c_[np.cos(x[:, 0]) * x[:, 1], np.sin(x[:, 0])]], axis=1),
)


def bind(basis, X=BOX):
    return basis.bind(X, np.random.default_rng(0))


@pytest.fixture(
    params=[
        (inv.Polynomial(5), BOX),
        (inv.Polynomial(1), inv.Box(0, 1)),
        (inv.Polynomial(3), TORUS),
        (inv.ThinPlate(30), BOX),
        (inv.ThinPlate(30), TORUS),
        (CUSTOM, BOX),
    ],
    ids=str,
)
def bound(request):
    basis, X = request.param
    features = bind(basis, X)
    return features, X.unit.sample(200, 1), np.random.default_rng(1).normal(size=features.size)


def test_gradients_match_differences(bound):
    features, z, c = bound
    steps = 1e-6 * np.eye(z.shape[1])
    slopes = [(features.combine(z + h, c) - features.combine(z - h, c)) / 2e-6 for h in steps]
    assert np.allclose(features.gradient(z, c), np.transpose(slopes), atol=1e-5)


def test_functions_are_independent_and_span_the_constant(bound):
    features, z, _ = bound
    table = features(z)
    assert np.linalg.matrix_rank(table) == features.size
    assert np.allclose(table @ np.linalg.lstsq(table, np.ones(len(z)))[0], 1)


def test_blocks_do_not_change_the_answer(bound):
    features, z, c = bound
    copies = features.block // len(z) + 2
    many = np.tile(z, (copies, 1))
    assert np.allclose(features.combine(many, c), np.tile(features(z) @ c, copies))
    assert features.combine(z[:0], c).shape == (0,)


def test_polynomials_of_degree_18_are_orthonormal():
    nodes, weights = np.polynomial.legendre.leggauss(19)
    table = bind(inv.Polynomial(18))(np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2))
    assert np.allclose(table.T * np.outer(weights, weights).ravel() / 4 @ table, np.eye(190))


def test_splines_are_thin_plates_round_the_users_centres():
    features = bind(inv.ThinPlate(centers=[[1, 10.5], [3, 11]]))
    z = np.array([[0, 0], [1, 1], [0.3, -0.4]])
    squares = np.array([[0, 2], [2, 0], [0.25, 2.45]])
    assert np.allclose(features(z), np.c_[np.ones(3), z, xlogy(squares, squares)], atol=1e-11)
    assert np.allclose(features.gradient(z[:1], np.eye(5)[3]), 0)


def test_splines_without_centres_are_affine():
    z, c = np.array([[0.5, -1]]), np.array([1, 2, 3])
    assert Splines(np.empty((0, 2))).combine(z, c) == pytest.approx([-1])
    assert Splines(np.empty((0, 2))).gradient(z, c).tolist() == [[2, 3]]


@pytest.mark.parametrize("basis", [inv.ThinPlate(30), inv.Polynomial(3)])
def test_functions_join_up_across_a_seam(basis):
    features = bind(basis, TORUS)
    ends, c = np.array([[-1, 0.3, 1], [1, 0.3, -1]]), np.arange(features.size)
    assert np.allclose(*features(ends))
    assert np.allclose(*features.gradient(ends, c))


def test_the_count_includes_the_affine_functions():
    assert bind(inv.ThinPlate(30)).size == bind(inv.ThinPlate(30), TORUS).size == 30


def test_farthest_points_spread_out_and_never_repeat():
    points = np.array([[0], [0], [1], [4], [10]], float)
    assert farthest_points(points, 9).ravel().tolist() == [0, 10, 4, 1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: inv.ThinPlate(), "either a count"),
        (lambda: inv.ThinPlate(10**6), "limit"),
        (lambda: inv.ThinPlate(centers=[[np.nan, 0]]), "finite"),
        (lambda: bind(inv.ThinPlate(3)), "at least 4"),
        (lambda: bind(inv.ThinPlate(centers=np.zeros((2, 5)))), "Transpose"),
        (lambda: inv.Polynomial(2.5), "whole number"),
        (lambda: bind(inv.Polynomial(200)), "Lower the degree"),
        (lambda: bind(inv.Custom(lambda x: x.T))(np.zeros((5, 2))), "a row for each state"),
        (lambda: bind(inv.Custom(np.sin)).gradient(np.zeros((1, 2)), np.ones(2)), "no gradients"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
