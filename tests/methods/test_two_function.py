"""The two-function LP against known sets and its SOS counterpart."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariant as inv
import systems
from systems import julia

SQUARE = inv.Box([-1, -1], [1, 1])
SMALL = {"basis": inv.Polynomial(4), "pairs": 1500}


@pytest.mark.parametrize("basis", [inv.Polynomial(10), inv.ThinPlate(100), None], ids=repr)
def test_complex_squaring_keeps_the_unit_disc(basis):
    X = inv.Ball((0, 0), 1.3)
    found = inv.two_function_lp(inv.sample(systems.julia_map(0), X, 4000), X, basis=basis)
    x = X.sample(20_000, seed=5)
    radius, claimed = np.linalg.norm(x, axis=1), found.contains(x)
    assert claimed[radius <= 1].mean() > 0.98  # so few pairs leave gaps along the edge
    assert claimed[radius > 1.1].mean() < 0.001


def test_many_pairs_give_the_set_of_the_sos_program():
    sampled = inv.two_function_lp(julia, julia.domain, basis=inv.Polynomial(6), pairs=20_000)
    exact = inv.sos(julia, julia.domain, degree=6)
    x = julia.domain.sample(20_000, seed=5)
    assert np.mean(sampled.contains(x) != exact.contains(x)) < 0.04


@settings(derandomize=True, deadline=None, max_examples=15, database=None)
@given(st.integers(0, 2**32 - 1), st.floats(0.3, 0.7))
def test_a_recorded_cycle_is_in_the_set(seed, discount):
    """The rows round a cycle force v ≥ 0 on it, whatever the other pairs say."""
    x, cycle = SQUARE.sample(600, seed), SQUARE.sample(3, seed + 1) / 2
    data = inv.Transitions(np.r_[x, cycle], np.r_[x + 1, np.roll(cycle, 1, axis=0)])
    found = inv.two_function_lp(data, SQUARE, basis=inv.ThinPlate(30), discount=discount)
    assert found.contains(cycle).all()
    assert found.volume().share < 0.5


@pytest.mark.parametrize(
    ("step", "share"), [(lambda x: x / 2, 1), (lambda x: x + 0.5, 0), (lambda x: x + 5, 0)]
)
def test_all_or_nothing(step, share):
    assert inv.two_function_lp(step, SQUARE, **SMALL).volume().share == share


def test_solvers_agree():
    ours, highs = (
        inv.two_function_lp(julia, julia.domain, solver=solver, **SMALL).facts
        for solver in ("interior-point", "highs")
    )
    assert highs["solver"] == "highs"
    assert ours["objective"] == pytest.approx(highs["objective"], abs=1e-6)


def test_rows_that_do_not_fit_in_memory_give_the_same_optimum(monkeypatch):
    held = inv.two_function_lp(julia, julia.domain, **SMALL)
    monkeypatch.setattr(sys.modules["invariant.solvers.solve"], "_HELD_ENTRIES", 60_000)
    in_passes = inv.two_function_lp(julia, julia.domain, **SMALL)
    assert in_passes.facts["objective"] == pytest.approx(held.facts["objective"], abs=1e-6)


def test_the_set_does_not_depend_on_units():
    scale = np.array([1e-3, 1e4])
    X = inv.Box(200 - scale, 200 + scale)
    plain = inv.two_function_lp(julia, SQUARE, **SMALL)
    scaled = inv.two_function_lp(lambda x: 200 + scale * julia((x - 200) / scale), X, **SMALL)
    z = SQUARE.sample(10_000, seed=5)
    assert np.mean(plain.contains(z) != scaled.contains(200 + scale * z)) < 1e-3


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (systems.double_integrator, {}, "no inputs"),
        (inv.Transitions(*np.zeros((3, 9, 2))), {}, "no inputs"),
        (julia, {"pairs": 100, "basis": inv.ThinPlate(100)}, "cannot settle"),
        (inv.sample(julia, inv.Box([0, 0], [1, 1]), 2000), {}, "unseen"),
        (lambda x: 3 * x * x * np.sign(x), {"basis": inv.Polynomial(1)}, "says nothing"),
        (julia, {"discount": 0}, "discount"),
        (lambda x: x / 2, {"basis": 10}, "basis must be"),
    ],
)
def test_refusals(source, options, message):
    with pytest.raises(ValueError, match=message):
        inv.two_function_lp(source, SQUARE, **options)
