"""What both back ends must do. The reference is one direct call of SciPy's `linprog`."""

import importlib
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

from invariant import limits
from invariant.solvers import LinearProgram, SolverError, solve

dispatch = importlib.import_module("invariant.solvers.solve")
both = pytest.mark.parametrize("solver", ["interior-point", "highs"])


def random_program(seed, count, size, soft=0.0):
    """Feasible and bounded by construction. A share `soft` of the rows may be broken."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, size))
    bounds = rows @ rng.normal(size=size) + rng.random(count)
    is_soft = rng.random(count) < soft
    weights = np.where(is_soft, 10 * rng.random(count) / count, np.inf)
    return LinearProgram(-rng.random(count) @ rows / count, rows, bounds - 0.2 * is_soft, weights)


def hard(cost, rows, bounds):
    arrays = (np.array(part, float) for part in (cost, rows, bounds))
    return LinearProgram(*arrays, np.full(len(bounds), np.inf))


def reference(program):
    soft = np.flatnonzero(program.soft)
    found = linprog(
        np.r_[program.cost, program.weights[soft]],
        sparse.hstack([program.rows, -sparse.eye(len(program.limits), format="csc")[:, soft]]),
        program.limits,
        bounds=[(None, None)] * len(program.cost) + [(0, None)] * len(soft),
    )
    assert found.success
    return pytest.approx(found.fun, rel=1e-6, abs=1e-6)


@dataclass
class Watched:
    """Rows on demand, which note how many were asked for at once."""

    matrix: np.ndarray
    most: int = 0

    def __getitem__(self, index):
        assert (np.diff(index) > 0).all()
        self.most = max(self.most, len(index))
        return self.matrix[index]

    def __matmul__(self, x):
        return self.matrix @ x


@both
def test_a_vertex_known_by_hand(solver):
    found = solve(hard([-3, -5], [[1, 0], [0, 2], [3, 2]], [4, 12, 18]), solver)
    assert found.x == pytest.approx([2, 6], abs=1e-5)
    assert (found.objective, found.solver) == (pytest.approx(-36), solver)


@both
def test_soft_rows_give_a_quantile(solver):
    values = np.arange(1001.0)
    rows, weights = np.repeat([[1.0], [-1.0]], 1001, axis=0), np.repeat([1.0, 3.0], 1001)
    found = solve(LinearProgram(np.zeros(1), rows, np.r_[values, -values], weights), solver)
    assert found.x == pytest.approx([750], abs=0.05)


@both
@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.integers(0, 10**6), st.integers(40, 1200), st.integers(1, 15), st.sampled_from([0, 0.5, 1])
)
def test_random_programs(solver, seed, count, size, soft):
    program = random_program(seed, count, size, soft)
    found = solve(program, solver)
    assert found.objective == reference(program)
    assert (program.rows @ found.x - program.limits)[~program.soft].max(initial=0) < 1e-6


@both
def test_the_units_of_the_columns_do_not_matter(solver):
    program, units = random_program(0, 800, 9), np.logspace(-12, 16, 9)
    scaled = replace(program, cost=program.cost * units, rows=program.rows * units)
    assert solve(scaled, solver).objective == reference(program)


@both
def test_repeated_and_empty_columns(solver):
    program = random_program(0, 800, 6)
    widen = np.c_[np.eye(6), np.eye(6)[:, :2], np.zeros(6)]
    wide = replace(program, cost=program.cost @ widen, rows=program.rows @ widen)
    assert solve(wide, solver).objective == reference(program)


@pytest.mark.parametrize("row", [7, 4321])
def test_a_column_that_one_row_alone_bounds(row):
    program = random_program(0, 6000, 4)
    rare = replace(
        program, cost=np.r_[program.cost, -1], rows=np.c_[program.rows, np.arange(6000) == row]
    )
    assert solve(rare).objective == reference(rare)


@both
@pytest.mark.parametrize(
    "program",
    [hard([1], [[1], [-1]], [0, -1]), hard([1, 0], [[1, 0], [0, 1], [0, -1]], [1, 1, 1])],
    ids=["infeasible", "unbounded"],
)
def test_a_program_without_an_optimum_is_refused(solver, program):
    with pytest.raises(SolverError, match="not solved"):
        solve(program, solver)


@both
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_entries_that_are_not_finite_are_refused(solver, bad):
    with pytest.raises(ValueError, match="NaN or inf"):
        solve(hard([1], [[bad], [-1]], [1, 1]), solver)


@both
@pytest.mark.parametrize("soft", [0, 0.5])
def test_more_rows_than_fit_are_solved_in_passes(solver, soft, monkeypatch):
    monkeypatch.setattr(dispatch, "_HELD_ENTRIES", 8 * 600)
    program = random_program(1, 8000, 8, soft)
    program = replace(program, limits=program.limits + 0.18 * program.soft)
    rows = Watched(program.rows)
    found = solve(replace(program, rows=rows), solver)
    assert found.objective == reference(program)
    assert (program.rows @ found.x - program.limits)[~program.soft].max() < 1e-6
    assert rows.most < 2000


@both
def test_passes_with_soft_rows_that_are_mostly_broken(solver, monkeypatch):
    monkeypatch.setattr(dispatch, "_HELD_ENTRIES", 4 * 300)
    program = random_program(2, 1500, 4, soft=1)
    program = replace(program, limits=program.limits - 1)
    found = solve(replace(program, rows=Watched(program.rows)), solver)
    assert found.objective == reference(program)


@pytest.mark.parametrize("fault", ["gives up", "infeasible", "not optimal", "NaN"])
def test_a_wrong_answer_is_caught_and_highs_takes_over(fault, monkeypatch):
    def faulty(program, tolerance):
        if fault == "gives up":
            raise SolverError("it did not converge")
        x = {"infeasible": [3, 5.4], "not optimal": [1, 1], "NaN": [np.nan, 6]}[fault]
        return np.array(x), np.array([0, 1.5, 1])

    program = hard([-3, -5], [[1, 0], [0, 2], [3, 2]], [4, 12, 18])
    assert solve(program).solver == "interior-point"
    monkeypatch.setitem(dispatch.BACK_ENDS, "interior-point", faulty)
    found = solve(program)
    assert (found.solver, found.objective) == ("highs", pytest.approx(-36))
    with pytest.raises(SolverError, match="with interior-point"):
        solve(program, "interior-point")


def test_an_unknown_solver_is_refused():
    with pytest.raises(ValueError, match="auto, interior-point, highs"):
        solve(random_program(0, 50, 2), "simplex")


def test_work_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 100)
    with pytest.raises(ValueError, match=r"GB are free\. Use fewer"):
        solve(random_program(0, 50, 2))
