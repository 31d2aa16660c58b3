"""The SOS set against sets that are known, and its check against certificates that are false."""

import re
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import invariant as inv
import systems
from invariant import limits
from invariant.methods.sum_of_squares import interior_point, method
from invariant.methods.sum_of_squares.certificate import Checker
from invariant.methods.sum_of_squares.cones import reach
from invariant.methods.sum_of_squares.polynomials import fit_map
from invariant.methods.sum_of_squares.program import assemble
from systems import henon, julia

SQUARE = inv.Box([-1, -1], [1, 1])
TRIANGLE = inv.Polytope([[-1, 0], [0, -1], [1, 1]], [1, 1, 0.8])
quick = settings(derandomize=True, deadline=None, max_examples=25, database=None)
seeds = st.integers(0, 2**32 - 1)


def errors(found, system):
    """Excess and missed, against plain simulation."""
    x = y = system.domain.sample(40_000, seed=7)
    alive = np.arange(len(x))
    for _ in range(300):
        y = system(y)
        inside = system.domain.contains(y)
        alive, y = alive[inside], y[inside]
    claimed = found.contains(x)
    hits = claimed[alive].sum()
    return 100 * (claimed.sum() - hits) / len(alive), 100 * (1 - hits / len(alive))


@pytest.mark.parametrize(
    ("system", "degree", "most"),
    [(julia, 10, 21), (julia, 14, 15), (julia, 18, 12), (henon, 6, 140)],
)
def test_published_systems_are_enclosed_tightly(system, degree, most):
    excess, missed = errors(inv.sos(system, system.domain, degree=degree), system)
    assert missed == 0
    assert excess < most


def test_squaring_keeps_the_unit_interval():
    found = inv.sos(lambda x: x * x, inv.Box([-2], [2]), degree=16)
    assert found.contains(np.linspace(-1, 1, 201)).all()
    assert not found.contains(np.r_[np.linspace(-2, -1.03), np.linspace(1.03, 2)]).any()


@pytest.mark.parametrize("X", [SQUARE, TRIANGLE], ids=["box", "polytope"])
def test_a_rotation_keeps_the_largest_disc_about_its_centre(X):
    radius = 1 if X is SQUARE else 0.8 / np.sqrt(2)
    found = inv.sos(lambda x: x @ np.array([[0.8, 0.6], [-0.6, 0.8]]), X, degree=10)
    assert found.contains(inv.Ball((0, 0), radius).sample(5000)).all()
    assert found.volume() < 1.3 * np.pi * radius**2


def test_a_set_that_fills_the_domain_keeps_its_edge():
    found = inv.sos(lambda x: 4 * x * (1 - x), inv.Box([0], [1]), degree=8)
    assert found.contains(np.linspace(0, 1, 1001)).all()


@pytest.mark.parametrize("shift", [0.5, 5])
def test_a_drift_gives_an_empty_set(shift):
    assert inv.sos(lambda x: x + shift, SQUARE, degree=10).volume().share < 1e-3


@quick
@given(seeds, st.integers(1, 3), st.booleans(), st.floats(0.2, 0.9))
def test_a_fixed_point_is_never_missed(seed, dim, ball, discount):
    """Most of these repel, so that sampling would never find them."""
    rng = np.random.default_rng(seed)
    X = inv.Ball(np.zeros(dim), 1) if ball else inv.Box([-1] * dim, [1] * dim)
    point = X.sample(1, rng)[0]
    A, B = rng.normal(size=(dim, dim)), rng.normal(size=(dim, dim))
    found = inv.sos(
        lambda x: point + (x - point) @ A + (x - point) ** 2 @ B, X, degree=4, discount=discount
    )
    assert found.contains(point)


def test_the_set_does_not_depend_on_units():
    scale = np.array([1e-3, 1e4])
    plain = inv.sos(julia, SQUARE, degree=10)
    X = inv.Box(200 - scale, 200 + scale)
    scaled = inv.sos(lambda x: 200 + scale * julia((x - 200) / scale), X, degree=10)
    z = SQUARE.sample(50_000)
    assert 0.3 < plain.volume().share < 0.5
    assert np.mean(plain.contains(z) != scaled.contains(200 + scale * z)) < 2e-4


def test_the_default_degree_falls_as_the_dimension_rises(tmp_path):
    found = inv.sos(julia, julia.domain)
    assert found.facts["degree"] == 10
    assert inv.sos(systems.julia_6d, systems.julia_6d.domain).facts["degree"] == 2
    found.save(tmp_path / "set.npz")
    x = julia.domain.sample(100)
    assert np.array_equal(inv.load(tmp_path / "set.npz").value(x), found.value(x))


@pytest.fixture(scope="module")
def certificate():
    """A checker, and the coefficients and Gram matrices of a true certificate."""
    rng = np.random.default_rng(0)
    f, features = fit_map(julia, julia.domain, rng), inv.Polynomial(6).bind(julia.domain, rng)
    program, to_v = assemble(f, julia.domain, features, 0.6, rng)
    answer = interior_point.solve_interior_point(program)[0]
    return Checker(f, 0.6, features, program.identities[0]), to_v @ answer.y, answer.grams[0]


def lowered(v, amount):
    """v less a constant, which cuts into the true set."""
    return v - amount * np.eye(len(v))[0]


def test_corrupted_certificates_are_rejected(certificate):
    checker, v, grams = certificate
    assert checker.level(v, grams) < 1e-6
    f, (first, *others) = checker.f, grams
    for check, *claim in [
        (checker, lowered(v, 0.05), grams),
        (checker, lowered(v, np.nan), grams),
        (checker, v, [first, *(-Q for Q in others)]),
        (checker, v, [np.full_like(first, np.inf), *others]),
        (replace(checker, f=replace(f, coefficients=-f.coefficients)), v, grams),
        (replace(checker, f=replace(f, misfit=1e-3)), v, grams),
    ]:
        with pytest.raises(inv.SolverError, match="fails its check"):
            check.level(*claim)


@quick
@given(seeds, st.floats(1e-4, 3e-4))
def test_the_level_covers_whatever_error_it_lets_pass(certificate, seed, size):
    (checker, v, grams), rng = certificate, np.random.default_rng(seed)
    wrong = lowered(v + 1e-3 * size * rng.normal(size=len(v)), size)
    x = julia.domain.sample(20_000, rng)
    x = x[julia.domain.contains(julia(x))]
    here, there = (checker.features.combine(at, wrong) for at in (x, julia(x)))
    assert checker.level(wrong, grams) >= (0.6 * there - here).max() / 0.4 > 0


def solving(monkeypatch, tamper):
    """Let `tamper` turn the solver's last iterate into the answers that sos sees."""
    solve = interior_point.solve_interior_point
    monkeypatch.setattr(method, "solve_interior_point", lambda program: tamper(solve(program)[0]))


def test_an_earlier_iterate_stands_in_for_a_spoilt_one(monkeypatch):
    expected = inv.sos(julia, julia.domain, degree=6).volume()
    solving(monkeypatch, lambda answer: [replace(answer, y=answer.y - 0.1), answer])
    assert inv.sos(julia, julia.domain, degree=6).volume() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("blurs", [[1e-6, 1e-6], [1e-6, 1e-5, 1e-5]], ids=["steady", "growing"])
def test_a_small_error_is_met_by_solving_again_with_a_margin(monkeypatch, blurs):
    expected, calls = inv.sos(julia, julia.domain, degree=6).volume(), []

    def blurred(answer):
        answer.grams[0][1] += blurs[len(calls)] * np.eye(len(answer.grams[0][1]))
        calls.append(answer)
        return [answer]

    solving(monkeypatch, blurred)
    monkeypatch.setattr("invariant.methods.sum_of_squares.certificate._LARGEST_LEVEL", 1e-8)
    found = inv.sos(julia, julia.domain, degree=6)
    assert len(calls) == len(blurs)
    assert found.level < 1e-8
    assert expected <= found.volume() < 1.02 * expected


@quick
@given(seeds, st.integers(1, 4))
def test_a_step_reaches_the_edge_of_the_nearest_cone(seed, count):
    rng, moves = np.random.default_rng(seed), []
    for side in rng.integers(1, 9, count):
        move = rng.normal(size=(side, side))
        moves.append((10 ** rng.uniform(-1, 1, side), move + move.T))
    step = reach(moves, 2.0)
    lowest = min(np.linalg.eigvalsh(np.diag(d) + step * move)[0] for d, move in moves)
    assert 0 < step <= 2
    assert lowest > -1e-12
    assert step == 2 or lowest < 1e-12


def test_the_set_is_the_same_for_any_number_of_threads_and_they_are_handed_back():
    sets = []
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            before = threadpool_info()
            sets.append(inv.sos(julia, julia.domain, degree=10))
            assert threadpool_info() == before
    assert sets[0].coefficients == pytest.approx(sets[1].coefficients, abs=1e-9)


def test_a_solver_that_claims_success_is_not_believed(monkeypatch):
    solving(monkeypatch, lambda answer: [replace(answer, y=np.roll(answer.y, 1), optimal=True)])
    with pytest.raises(inv.SolverError, match=r"fails its check.*Lower the degree"):
        inv.sos(julia, julia.domain, degree=6)


def test_a_solver_that_stops_early_gives_a_sound_set_and_says_so(monkeypatch):
    monkeypatch.setattr(interior_point, "_MOST_STEPS", 6)
    found = inv.sos(julia, julia.domain, degree=6)
    assert "may be loose" in str(found)
    assert errors(found, julia)[1] == 0


@pytest.mark.parametrize("solver", ["clarabel", "SCS"])
def test_cvxpy_solvers_find_the_same_set(solver):
    pytest.importorskip("cvxpy")
    ours, theirs = (inv.sos(julia, julia.domain, degree=4, solver=s) for s in ("auto", solver))
    x = julia.domain.sample(20_000)
    assert theirs.facts["solver"] == solver.lower()
    assert np.mean(ours.contains(x) != theirs.contains(x)) < 1e-3


@pytest.mark.parametrize("solver", ["highs", "no-such-solver"])
def test_a_solver_must_take_semidefinite_programs(solver):
    pytest.importorskip("cvxpy")
    with pytest.raises(ValueError, match="SDP solver"):
        inv.sos(julia, julia.domain, solver=solver)


def test_mosek_without_a_licence_says_so(monkeypatch, tmp_path):
    pytest.importorskip("mosek")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("MOSEKLM_LICENSE_FILE", str(tmp_path / "none.lic"))
    with pytest.raises(ValueError, match="no working licence") as refusal:
        inv.sos(julia, julia.domain, solver="mosek")
    assert "infeasible" not in str(refusal.value)


@pytest.mark.parametrize(
    ("module", "solver", "extra"), [("cvxpy", "scs", "sos"), ("mosek", "mosek", "mosek")]
)
def test_a_missing_extra_gets_its_install_command(monkeypatch, module, solver, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=re.escape(f"pip install 'invariant-sets[{extra}]'")):
        inv.sos(julia, julia.domain, solver=solver)
    assert inv.sos(julia, julia.domain, degree=2).facts["solver"] == "interior-point"


def test_too_high_a_degree_names_the_largest_that_fits(monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 20_000_000)
    with pytest.raises(ValueError, match="largest degree that fits") as refusal:
        inv.sos(julia, julia.domain, degree=40)
    largest = int(re.search(r"fits is (\d+)", str(refusal.value))[1])
    assert inv.sos(julia, julia.domain, degree=largest).facts["degree"] == largest
    for degree in (largest + 1, 10**200):
        with pytest.raises(ValueError, match=f"fits is {largest}"):
            inv.sos(julia, julia.domain, degree=degree)


@pytest.mark.parametrize(
    ("step", "X", "options", "message"),
    [
        (np.sin, SQUARE, {}, "not a polynomial"),
        (lambda x: np.clip(2 * x, -1.9, 1.9), SQUARE, {}, "not a polynomial"),
        (lambda x: x / 2 + 1e-7 * np.abs(x), SQUARE, {}, "not a polynomial"),
        (lambda x: 1e9 * x, SQUARE, {}, "million times"),
        (lambda x: x, inv.Box([1e9], [1e9 + 1]), {}, "from X's centre"),
        (inv.sample(julia, SQUARE, 10), SQUARE, {}, "not data"),
        (systems.double_integrator, SQUARE, {}, "no inputs"),
        (julia, inv.Box([-1, -1], [1, 1], periodic=[0]), {}, "periodic"),
        (julia, SQUARE.without(inv.Ball((0, 0), 0.1)), {}, "obstacle"),
        (julia, SQUARE, {"degree": 2.5}, "whole number"),
        (julia, SQUARE, {"discount": 1}, "discount"),
    ],
)
def test_refusals(step, X, options, message):
    with pytest.raises(ValueError, match=message):
        inv.sos(step, X, **options)


def test_floating_point_flags_beside_finite_values_change_nothing(monkeypatch):
    expected = inv.sos(julia, julia.domain, degree=6).coefficients
    squares = interior_point.squares

    def flagged(*arguments):
        np.array([1e300, 1, 0]) / np.array([1e-300, 0, 0])
        return squares(*arguments)

    monkeypatch.setattr(interior_point, "squares", flagged)
    monkeypatch.setattr("invariant.methods.sum_of_squares.certificate.squares", flagged)
    np.testing.assert_array_equal(inv.sos(julia, julia.domain, degree=6).coefficients, expected)


def test_the_solver_stops_at_its_last_finite_iterate(monkeypatch):
    step, steps = interior_point._Iterate.step, []

    def overflowing(point):
        step(point)
        steps.append(point)
        if len(steps) == 7:
            point.y = point.y * np.inf

    monkeypatch.setattr(interior_point._Iterate, "step", overflowing)
    found = inv.sos(julia, julia.domain, degree=6)
    assert "may be loose" in str(found)
    assert errors(found, julia)[1] == 0
