"""The program handed to any of cvxpy's SDP solvers. cvxpy is optional, and slow to import."""

from __future__ import annotations

import warnings
from importlib import import_module
from typing import Any

import numpy as np

from invariant.methods.sum_of_squares.program import TRACE_PRICE, Answer, Program
from invariant.solvers import SolverError

# SCS's own tolerances leave more over than the check allows.
_OPTIONS: dict[str, dict[str, Any]] = {"SCS": {"eps_abs": 1e-7, "eps_rel": 1e-7}}


def require_solver(solver: str) -> None:
    """Refuse a solver that cannot run, before any work is done."""
    name = solver.upper()
    cp = _imported("cvxpy", solver, "mosek" if name == "MOSEK" else "sos")
    if name == "MOSEK":
        _require_licence(_imported("mosek", solver, "mosek"))
    trial = cp.Problem(cp.Minimize(cp.trace(cp.Variable((3, 3), PSD=True))))
    try:
        trial.get_problem_data(name)
    except cp.SolverError:
        raise ValueError(
            f"solver must be auto, interior-point, or an SDP solver that is installed for cvxpy, "
            f"such as clarabel, scs or mosek, not {solver!r}."
        ) from None


def solve_cvxpy(program: Program, solver: str) -> list[Answer]:
    """The solver's answer, accurate or not. It is for the caller to check."""
    import cvxpy as cp

    y = cp.Variable(len(program.cost))
    grams, equations = [], []
    for nodes in (identity.at_nodes() for identity in program.identities):
        grams.append([cp.Variable((p.shape[1],) * 2, PSD=True) for _, p in nodes.blocks])
        squares = sum(
            np.einsum("k,ki,kj->kij", g, p, p).reshape(len(g), -1) @ cp.vec(Q, order="C")
            for (g, p), Q in zip(nodes.blocks, grams[-1], strict=True)
        )
        equations.append(nodes.linear @ y + nodes.constant == squares)
    traces = sum(cp.trace(Q) for part in grams for Q in part)
    problem = cp.Problem(cp.Minimize(program.cost @ y + TRACE_PRICE * traces), equations)
    name = solver.upper()  # always named: left to choose, cvxpy takes MOSEK even with no licence
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            problem.solve(solver=name, **_OPTIONS.get(name, {}))
    except cp.SolverError as error:
        raise SolverError(f"{name} broke down on the SDP.") from error
    if y.value is None:
        # The program always has an optimum, so a status such as "infeasible" would mislead.
        raise SolverError(f"{name} gave no solution of the SDP, although it has one.")
    values = [[np.asarray(Q.value) for Q in part] for part in grams]
    return [Answer(np.asarray(y.value), values, optimal=problem.status == cp.OPTIMAL)]


def _imported(module: str, solver: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"solver={solver!r} needs {module}: pip install 'invariant-sets[{extra}]'. "
            "The default solver needs nothing more."
        ) from error


def _require_licence(mosek: Any) -> None:
    try:
        with mosek.Env() as environment:
            environment.checkoutlicense(mosek.feature.pton)
    except mosek.Error as error:
        raise ValueError(
            f"MOSEK is installed, but has no working licence ({error.errno}). Put one in "
            "~/mosek/mosek.lic or name it in MOSEKLM_LICENSE_FILE, or use the default solver."
        ) from error
