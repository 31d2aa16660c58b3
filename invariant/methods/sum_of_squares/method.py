"""From a map to a checked set."""

from __future__ import annotations

from contextlib import nullcontext
from functools import partial

import numpy as np

from invariant.arrays import whole_number
from invariant.bases import Legendre
from invariant.bases.polynomial import exponents
from invariant.cores import one_blas_thread
from invariant.data import Map, Transitions
from invariant.domains import Ball, Box, Domain, Polytope, state_domain
from invariant.methods.pairs import checked_discount, require_autonomous
from invariant.methods.sum_of_squares.certificate import Checker
from invariant.methods.sum_of_squares.interior_point import solve_interior_point
from invariant.methods.sum_of_squares.polynomials import fit_map
from invariant.methods.sum_of_squares.program import assemble
from invariant.methods.sum_of_squares.search import certify
from invariant.methods.sum_of_squares.size import default_degree, require_room
from invariant.methods.sum_of_squares.with_cvxpy import require_solver, solve_cvxpy
from invariant.sets import ClosedForm
from invariant.solvers import SolverError

_LOOSE = "The solver stopped short of the optimum. The set is checked, but may be loose."


@np.errstate(all="ignore")  # Apple's BLAS sets the flags falsely; the check refuses NaN and inf
def sos(
    step: Map,
    X: Domain,
    *,
    degree: int | None = None,
    discount: float = 0.6,
    solver: str = "auto",
    workers: int = 1,
) -> ClosedForm:
    """An outer approximation of a polynomial map's maximum invariant set, by sums of squares.

    The solver's certificate is checked, and the set is widened by what the check leaves over. It
    then encloses the true set, provided that the map is the polynomial which matches it at 20,000
    states, and that rounding in the check is as small as it is measured to be.

    Args:
        step: A polynomial map without inputs. It is only evaluated.
        X: A Box, Ball or Polytope.
        degree: That of v. By default the highest, up to 10, that solves in seconds.
        discount: α, between 0 and 1.
        solver: "auto" or "interior-point" for the built-in one, or the name of one of cvxpy's,
            such as "clarabel", "scs" or "mosek".
        workers: How many joblib workers share a slow map.

    Raises:
        SolverError: No certificate was found that passes the check.
    """
    X, discount = state_domain(X), checked_discount(discount)
    _require_model(step, X)
    solver = "interior-point" if solver == "auto" else str(solver).lower()
    if not (built_in := solver == "interior-point"):
        require_solver(solver)
    f = fit_map(step, X, np.random.default_rng(0), workers)
    degree = default_degree(X.dim, f.degree) if degree is None else whole_number(degree, "degree")
    require_room(X, degree, f.degree, solver)
    solve = solve_interior_point if built_in else partial(solve_cvxpy, solver=solver)
    features = Legendre(exponents(X.dim, degree))
    try:
        # NumPy and SciPy each bring a pool of threads, and the two fight over the cores.
        with one_blas_thread() if built_in else nullcontext():
            program, to_v = assemble(f, X, features, discount, np.random.default_rng(1))
            checker = Checker(f, discount, features, program.identities[0])
            answer, level = certify(program, to_v, checker, solve)
    except SolverError as error:
        other = "" if built_in else ", or use the default solver"
        raise SolverError(f"{error} Lower the degree from {degree}{other}.") from error
    facts = {
        "method": "sum of squares",
        "degree": degree,
        "pairs": 0,
        "map_degree": f.degree,
        "discount": discount,
        "solver": solver,
        "widened_by": level,
        "notes": () if answer.optimal else (_LOOSE,),
    }
    return ClosedForm(X, features, -(to_v @ answer.y), level, facts)


def _require_model(step: Map, X: Domain) -> None:
    if isinstance(step, Transitions):
        raise ValueError("sos needs a polynomial map, not data. Use estimate or bellman_lp.")
    require_autonomous(step, "sos")
    if X.periodic or not isinstance(X, Box | Ball | Polytope):
        raise ValueError(
            "sos needs a Box, Ball or Polytope with no periodic axis or obstacle. Use estimate."
        )
