"""Every kind of model, policy and domain in a look-ahead formula, in every language."""

import runpy
from dataclasses import replace

import numpy as np
import pytest

import invariant as inv
from invariant.domains import input_domain
from invariant.dynamics import Modelled
from invariant.identify.coverage import Gaps
from invariant.identify.linear import Linear
from invariant.identify.monomials import Monomials, SomeMonomials
from invariant.identify.multiquadrics import Multiquadrics
from invariant.identify.noise import Offset
from invariant.identify.piecewise import Piecewise
from invariant.identify.ridge import Ridge
from invariant.policy.laws import Greedy, Network, Steady, Tied
from invariant.problem import Problem
from invariant.rollout import Loop, Rollout, TerminalSet
from invariant.sets import LookaheadForm

rng = np.random.default_rng(0)
BOX, SQUARE = inv.Box([0, -3], [4, 1]), inv.Box([-1, 0], [1, 5])
TRIANGLE = inv.Polytope([[-1, 0], [0, -1], [1, 2]], [0, 0, 2])
YARD = inv.Box([-3, -2], [3, 2], periodic=[0]).without(inv.Ball([2.8, 0], 0.7)).without(TRIANGLE)


def linear(terms, outputs=2, size=0.05):
    return Linear(terms, size * rng.normal(size=(terms.size, outputs)))


def network(U, dim=2, width=11):
    layers = (
        rng.normal(size=s) / 3 for s in [(dim + 1, width), (width + 1, width), (width + 1, 2)]
    )
    return Network(U.unit, np.zeros(2), np.full(2, 2), rng.normal(size=(dim + 1, 2)), tuple(layers))


def piecewise(order=(0, 1, 2), **options):
    different = [linear(Monomials(2, degree)) for degree in (1, 3, 2)]
    pieces = tuple(different[k] for k in order)
    ranges = np.tile([[-0.1], [0.1]], (3, 1, 2))
    return Piecewise(pieces, linear(Monomials(2, 2), 3, 1), ranges, **options)


def loop(model=None, X=BOX, U=None, W=None, limits=(), continuous=False, **options):
    problem = Problem(X, U, W, continuous=continuous)
    model = model or linear(Monomials(2 + len(X.periodic) + problem.action_dim, 2))
    return Loop(Modelled(problem, model, tuple(range(problem.action_dim)), limits), **options)


def formula(*loops, steps=6, **options):
    X = loops[0].dynamics.problem.X
    dim = 2 + len(X.periodic)
    terminal = TerminalSet(np.eye(dim), rng.normal(size=(3, dim)) / 3, np.full(3, 0.4), X.periodic)
    found = LookaheadForm(X, Rollout(loops, steps, terminal, 3, **options))
    return replace(found, level=float(np.median(found.value(X.sample(101)))) + 1e-4)


LIST, DISC = input_domain([[0, 1], [2, 1], [1, 3]]), inv.Ball([1, 1], 2)
GAPS = Gaps(np.array([[0.6, 0.8]]), np.array([0.9]), np.array([[-0.5, 0.5]]), np.array([0.2]))
SMALL = {"small": (1,), "boxes": np.array([[[-0.5, -1], [0.7, 0.4]]])}
RIDGE = Ridge((rng.normal(size=(3, 4)), rng.normal(size=(7, 2))), rng.normal(size=(9, 2)) / 100)
SPARSE = linear(SomeMonomials.with_factors(np.array([[3, 1], [0, 4]])))
GREEDY = Greedy(linear(Multiquadrics(rng.normal(size=(5, 2)), 0.2), 3, 1), LIST.unit.points, 0.9)
TIED = Tied(network(SQUARE), linear(Monomials(2, 2), 1, 1), (1,), SQUARE.unit)
SETS = {
    "piecewise": formula(loop(piecewise())),
    "leaning pieces": formula(loop(piecewise(lean=0.1, **SMALL)), loop(piecewise(lean=-0.1))),
    "a repeated piece": formula(loop(piecewise((0, 1, 1), lean=0.1))),
    "ridge": formula(loop(Offset(RIDGE, np.zeros(1), np.eye(2) / 50)), must_arrive=True),
    "gaps": formula(loop(SPARSE, limits=(GAPS,))),
    "greedy": formula(loop(U=LIST, policy=GREEDY)),
    "listed inputs": formula(loop(U=LIST, policy=network(LIST))),
    "polytope of inputs": formula(loop(X=TRIANGLE, U=TRIANGLE, policy=network(TRIANGLE))),
    "ball of inputs": formula(loop(X=DISC, U=DISC, policy=network(DISC))),
    "tied": formula(loop(U=SQUARE, policy=TIED)),
    "obstacles on a cylinder": formula(loop(X=YARD, U=SQUARE, policy=network(SQUARE, 3))),
    "flow round obstacles": formula(loop(X=YARD, continuous=True)),
    "strides": formula(loop(linear(Monomials(2, 3), size=0.005), stride=12, cautious=True)),
    "disturbed": formula(
        *(loop(W=DISC, disturbance=w) for w in (Steady(np.array([0, 1.0])), network(DISC))),
        delayed=1,
    ),
    "best case": formula(loop(), loop(), loop(), worst_case=False),
    "no steps": formula(loop(), steps=0),
}
each_set = pytest.mark.parametrize("found", SETS.values(), ids=SETS)


def states(found, count):
    return found.domain.from_unit(np.random.default_rng(1).uniform(-1.1, 1.1, (count, 2)))


@each_set
def test_the_gradient_matches_finite_differences(found):
    x = states(found, 200)
    slopes = [(found.value(x + h) - found.value(x - h)) / 2e-7 for h in 1e-7 * np.eye(2)]
    assert found.gradient(x) == pytest.approx(np.transpose(slopes), abs=1e-5)


@each_set
def test_python(found, tmp_path):
    found.to_python(tmp_path / "safe.py")
    module, x = runpy.run_path(tmp_path / "safe.py"), states(found, 300)
    assert module["value"](x) == pytest.approx(found.value(x), abs=1e-9)
    assert module["gradient"](x) == pytest.approx(found.gradient(x), abs=1e-8)
    assert (module["contains"](x) == found.contains(x)).all()


@each_set
def test_casadi(found):
    casadi = pytest.importorskip("casadi")
    symbol, x = casadi.MX.sym("x", 2), states(found, 40)
    v = found.to_casadi()(symbol)
    values, gradients = casadi.Function("f", [symbol], [v, casadi.gradient(v, symbol)])(x.T)
    assert values.full()[0] == pytest.approx(found.value(x), abs=1e-9)
    assert pytest.approx(found.gradient(x), abs=1e-8) == gradients.full().T


@each_set
def test_c(found, compiled):
    code, x = compiled(found), states(found, 300)
    assert code.value(x) == pytest.approx(found.value(x), abs=1e-9)
    assert (code.contains(x) == found.contains(x)).all()
    assert 0 < code.contains(x).sum() < len(x)
